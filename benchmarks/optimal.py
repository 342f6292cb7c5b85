"""Compare optimal trees with pycontree's in errors and speed, and with CART's in held-out accuracy.

Usage: ``python benchmarks/optimal.py [speed] [accuracy] [rows] [--tables NAME ...]``, with
``$TREELEARN_DATA`` set. Everything runs on one thread, and times are CPU seconds.
"""

import argparse
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pycontree import ConTree
from sklearn.model_selection import KFold, cross_val_score

from treelearn import CARTClassifier, OptimalTreeClassifier

NUMERIC_TABLES = [
    *("iris", "glass", "sonar", "diabetes", "vehicle", "yeast", "segment", "wilt", "page-blocks"),
    "qsar-biodegradation",
]
# A fit is repeated until it has taken this long in all, and its quickest run counts.
_MIN_SECONDS = 0.5


def read_table(name: str) -> tuple[pd.DataFrame, pd.Series]:
    (path,) = Path(os.environ["TREELEARN_DATA"]).glob(f"*/{name}.parquet")
    X = pd.read_parquet(path)
    return X, X.pop("target")


def time_fit(model: Any, X: Any, y: Any) -> tuple[float, int]:
    """Return the seconds of a fit, and its training errors."""
    seconds: list[float] = []
    while sum(seconds) < _MIN_SECONDS:
        start = time.process_time()
        model.fit(X, y)
        seconds.append(time.process_time() - start)
    return min(seconds), int((model.predict(X) != y).sum())


def compare_speed(names: list[str] | None) -> Iterator[dict[str, Any]]:
    """Fit both solvers at depths 2 and 3, on the float32 values that pycontree trains on."""
    for name in names or NUMERIC_TABLES:
        table, labels = read_table(name)
        X, y = table.to_numpy(np.float32).astype(float), pd.factorize(labels)[0]
        for depth in (2, 3):
            seconds, errors = time_fit(OptimalTreeClassifier(max_depth=depth, n_jobs=1), X, y)
            peer_seconds, peer_errors = time_fit(ConTree(max_depth=depth, time_limit=120), X, y)
            yield {
                "table": name,
                "depth": depth,
                "errors": errors,
                "pycontree's": peer_errors,
                "CART's": (CARTClassifier(max_depth=depth).fit(X, y).predict(X) != y).sum(),
                "seconds": seconds,
                "pycontree's seconds": peer_seconds,
                "ratio": peer_seconds / seconds,
            }


def compare_accuracy(names: list[str] | None) -> Iterator[dict[str, Any]]:
    """Cross-validate trees of depth 3 on the raw classic tables of 150 rows or more."""
    models = {
        "CART": CARTClassifier(max_depth=3),
        "optimal": OptimalTreeClassifier(n_jobs=1),
        "complexity_cost=0.01": OptimalTreeClassifier(complexity_cost=0.01, n_jobs=1),
    }
    paths = sorted(Path(os.environ["TREELEARN_DATA"]).glob("classic/*.parquet"))
    folds, rows = KFold(10, shuffle=True, random_state=0), {}
    for name in names or [path.stem for path in paths]:
        X, y = read_table(name)
        if len(X) >= 150:
            rows[name] = {
                label: 100 * cross_val_score(model, X, y, cv=folds, error_score="raise").mean()
                for label, model in models.items()
            }
            yield {"table": name, **rows[name]}
    yield {"table": "mean", **pd.DataFrame(rows).mean(axis=1)}


def measure_rows(names: list[str] | None) -> Iterator[dict[str, Any]]:
    """Time the default fit on ever more of the rows of a noisy table."""
    for name in names or ["magic"]:
        X, y = read_table(name)
        for fraction in (1 / 16, 1 / 4, 1):
            part, model = X.sample(frac=fraction, random_state=0), OptimalTreeClassifier(n_jobs=1)
            seconds, _ = time_fit(model, part, y[part.index])
            yield {
                "table": name,
                "rows": len(part),
                "seconds": seconds,
                "proved": model.is_optimal_,
            }


JOBS = {"speed": compare_speed, "accuracy": compare_accuracy, "rows": measure_rows}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--tables", nargs="+")
    arguments = parser.parse_args()
    for job in arguments.jobs:
        results = pd.DataFrame(JOBS[job](arguments.tables))
        print(results.to_string(index=False, float_format="{:.4g}".format), end="\n\n")
