"""Compare C4.5 and C5.0 with the recorded results of Weka's J48 and of R's C50.

It needs $TREELEARN_DATA/classic/*.parquet, and $TREELEARN_DATA/../reference/classic.csv.
"""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from treelearn import C45Classifier, C50Classifier

PROGRAMS = {
    "j48": C45Classifier(),
    "c50_tree": C50Classifier(),
    "c50_tree_nosubset": C50Classifier(subsets=False),
    "c50_rules": C50Classifier(rules=True),
    "c50_boost10": C50Classifier(n_estimators=10),
}
N_FOLDS = 10
# In a data set with fewer rows than this, a single row moves the mean accuracy too much.
LARGE_SET_ROWS = 150
SIZES = ["leaves", "nodes", "train_correct"]


def measure(model: Any, X: pd.DataFrame, y: pd.Series) -> dict[str, int]:
    """Count the correct predictions in cross-validation and in training, and the model's size."""
    order, cv_correct = np.random.RandomState(0).permutation(len(X)), 0
    for fold in range(N_FOLDS):
        is_test = np.isin(np.arange(len(X)), order[fold::N_FOLDS])
        cv_correct += (model.fit(X[~is_test], y[~is_test]).predict(X[is_test]) == y[is_test]).sum()
    result = {"cv_correct": cv_correct, "train_correct": (model.fit(X, y).predict(X) == y).sum()}
    if hasattr(model, "rules_"):
        return result | {"leaves": len(model.rules_), "nodes": 0}
    return result | {"leaves": model.get_n_leaves(), "nodes": model.decision_path(X[:1]).shape[1]}


def compare(folder: Path) -> pd.DataFrame:
    """Return a row for each program and data set, with our figures and the reference's."""
    reference = pd.read_csv(folder.resolve().parent / "reference" / "classic.csv")
    # Our C5.0 has no empty branches, and a rule set's size is its number of rules.
    is_c50 = reference["program"].str.startswith("c50")
    empty = (reference["leaves"] - reference["nonempty_leaves"]).where(is_c50).fillna(0)
    reference["leaves"] = (reference["leaves"] - empty).fillna(reference["rules"]).astype(int)
    reference["nodes"] = (reference["nodes"] - empty).fillna(0).astype(int)
    rows = []
    for path in sorted(folder.glob("classic/*.parquet")):
        X = pd.read_parquet(path)
        y = X.pop("target")
        for program, model in PROGRAMS.items():
            rows.append({"program": program, "dataset": path.stem, **measure(model, X, y)})
    return pd.DataFrame(rows).merge(reference, on=["program", "dataset"], suffixes=("", "_ref"))


def summarise(results: pd.DataFrame) -> pd.Series:
    large, summary = results[results["rows"] >= LARGE_SET_ROWS], {}
    summary["same fit"] = f"{results['is_same'].sum()} of {len(results)}"
    for title, sets, column in [
        ("CV %, all sets", results, "cv_correct"),
        ("CV %, large sets", large, "cv_correct"),
        ("size, large sets", large, "leaves"),
    ]:
        scale = 100 / sets["rows"] if column == "cv_correct" else 1
        ours, theirs = ((sets[name] * scale).mean() for name in (column, f"{column}_ref"))
        summary[title] = f"{ours:.2f} / {theirs:.2f}"
    return pd.Series(summary)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", action="store_true", help="list each set on which a fit differs")
    lists_sets = parser.parse_args().sets
    if "TREELEARN_DATA" not in os.environ:
        sys.exit("Set TREELEARN_DATA to the folder of data sets.")
    results = compare(Path(os.environ["TREELEARN_DATA"]))
    results["is_same"] = np.all([results[name] == results[f"{name}_ref"] for name in SIZES], axis=0)
    print("Ours / the reference's. A fit is the same in leaves, nodes and training accuracy.")
    print(results.groupby("program", sort=False)[results.columns].apply(summarise).to_string())
    if lists_sets:
        differing = results[
            ~results["is_same"] | (results["cv_correct"] != results["cv_correct_ref"])
        ]
        pairs = {
            name: differing[name].astype(str) + " / " + differing[f"{name}_ref"].astype(str)
            for name in [*SIZES, "cv_correct"]
        }
        table = (
            differing[["program", "dataset"]].assign(**pairs).sort_values(["program", "dataset"])
        )
        print(f"\n{table.to_string(index=False)}")


if __name__ == "__main__":
    main()
