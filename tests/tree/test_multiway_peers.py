"""Compare with the recorded results of Weka's J48 and R's C50, and run them where installed."""

import functools
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from classic_tables import CATEGORICAL, N_CATEGORIES, count_nodes, data_file, draw_mixed
from numpy.testing import assert_allclose, assert_array_equal

from treelearn import C45Classifier, C50Classifier

WEKA = Path("/usr/share/java/weka.jar")


@pytest.mark.parametrize(
    ("program", "model", "size", "differing"),
    [
        # J48 never cuts between values less than 1e-5 apart.
        ("j48", C45Classifier(), "leaves", ["glass"]),
        ("c50_tree", C50Classifier(), "nonempty_leaves", []),
        ("c50_tree_nosubset", C50Classifier(subsets=False), "nonempty_leaves", ["soybean"]),
        ("c50_rules", C50Classifier(rules=True), "rules", []),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_recorded_sizes_and_training_accuracies(program, model, size, differing):
    results = pd.read_csv(data_file("..", "reference", "classic.csv"), index_col="dataset")
    found = []
    for name, result in results[results["program"] == program].iterrows():
        X = pd.read_parquet(data_file("classic", f"{name}.parquet"))
        y = X.pop("target")
        n_right = (model.fit(X, y).predict(X) == y).sum()
        n_parts = len(model.rules_) if size == "rules" else model.get_n_leaves()
        if (n_parts, n_right) != (result[size], result["train_correct"]):
            found.append(name)
    assert found == differing


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def write_arff(path, X, y):
    def kind(n_categories):
        return "{" + ",".join(map(str, range(n_categories))) + "}" if n_categories else "numeric"

    header = [f"@attribute c{at} {kind(n)}" for at, n in enumerate([*N_CATEGORIES, y.max() + 1])]
    rows = pd.DataFrame(np.c_[X, y]).to_csv(
        index=False, header=False, na_rep="?", float_format="%g"
    )
    path.write_text("\n".join(["@relation drawn", *header, "@data", rows]))


@pytest.mark.skipif(not (WEKA.exists() and shutil.which("java")), reason="needs Weka")
@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("-U", {"pruning": None}),
        ("-R", {"pruning": "reduced_error"}),
        ("-R -N 5", {"pruning": "reduced_error", "validation_fraction": 0.2}),
        ("-B", {"binary_splits": True}),
        ("-A", {"laplace": True}),
        ("-S -C 0.05 -M 4", {"subtree_raising": False, "confidence": 0.05, "min_samples_leaf": 4}),
    ],
    ids=str,
)
def test_j48_predicts_the_same(tmp_path, missing, flags, options):
    X, y = draw_mixed(0, 600, missing)
    write_arff(path := tmp_path / "drawn.arff", X, y)
    j48 = ["java", "-cp", WEKA, "weka.classifiers.trees.J48", "-t", path, "-T", path]
    lines = run(*j48, *flags.split(), "-p", "0", "-distribution").strip().splitlines()[-len(y) :]
    expected = np.array([line.split()[-1].replace("*", "").split(",") for line in lines], float)
    model = C45Classifier(categorical_features=CATEGORICAL, **options).fit(X, y)
    assert_allclose(model.predict_proba(X), expected, atol=6e-4)
    assert count_nodes(model) > 20


@functools.cache
def has_c50():
    check = ["Rscript", "-e", "library(C50)"]
    return shutil.which("Rscript") and not subprocess.run(check, capture_output=True).returncode


LOCAL = "C50::C5.0Control(noGlobalPruning = TRUE"
C50_SCRIPT = """
d <- read.csv("{path}")
for (j in 4:7) d[[j]] <- factor(d[[j]], ordered = {ordered} && j < 7)
costs <- matrix(c({costs}), nlevels(d$y), dimnames = list(levels(d$y), levels(d$y)))
model <- C50::C5.0(d[1:6], d$y, {arguments})
cat(as.integer(predict(model, d[1:6])) - 1)
if (is.null(model$costMatrix)) cat("", t(predict(model, d[1:6], type = "prob")))
"""


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("trials = 1", {}),
        # With missing values, the original's float32 sums break ties in global pruning by chance.
        (f"control = {LOCAL})", {"ordered": True, "global_pruning": False}),
        ("rules = TRUE", {"rules": True}),
        ("trials = 4", {"n_estimators": 4}),
        ("costs = costs", {"cost_matrix": True}),
        ("control = C50::C5.0Control(winnow = TRUE)", {"winnow": True}),
        (f"control = {LOCAL})", {"global_pruning": False}),
        (f"control = {LOCAL}, subset = FALSE)", {"subsets": False, "global_pruning": False}),
        ("control = C50::C5.0Control(CF = 0.05)", {"confidence": 0.05}),
    ],
    ids=str,
)
def test_c50_predicts_the_same(tmp_path, n_classes, arguments, options):
    if not has_c50():
        pytest.skip("needs R with C50")
    X, y = draw_mixed(1, 400, 0.05, n_classes)
    options, X = dict(options), pd.DataFrame(X)
    X.assign(y=y).to_csv(path := tmp_path / "drawn.csv", index=False, na_rep="NA")
    ordered = options.pop("ordered", False)
    costs = np.array([[0, 3, 1], [1, 0, 2], [4, 1, 0]])[:n_classes, :n_classes]
    if "cost_matrix" in options:
        options["cost_matrix"] = costs
    script = C50_SCRIPT.format(
        path=path,
        ordered=str(ordered).upper(),
        costs=",".join(map(str, costs.ravel())),
        arguments=arguments,
    )
    labels, probabilities = np.split(
        np.array(run("Rscript", "-e", script).split(), float), [len(y)]
    )
    X = X.astype({c: pd.CategoricalDtype(range(N_CATEGORIES[c]), ordered) for c in CATEGORICAL})
    model = C50Classifier(**options).fit(X, y)
    assert_array_equal(model.predict(X), labels)
    if len(probabilities) and not model.rules:
        assert_allclose(model.predict_proba(X).ravel(), probabilities, atol=1e-4)
