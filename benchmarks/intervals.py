"""Measure the coverage and the pinball loss of 90% intervals, at the defaults and on one thread.

Usage: ``python benchmarks/intervals.py [table ...]``, with ``$TREELEARN_DATA`` set.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tables
from lightgbm import LGBMRegressor
from sklearn.metrics import mean_pinball_loss
from tasks import Task, split

from treelearn import HistGBDTRegressor
from treelearn.metrics import interval_coverage

QUANTILES = [0.05, 0.5, 0.95]
_MIN_ROWS, _LARGE_ROWS = 1000, 5000


def load_tasks() -> list[Task]:
    """Return the regression tables of 1,000 rows or more, from the smallest to the largest."""
    tasks = [*tables.further(0), *tables.unseen(0)]
    for folder in ("bench", "suite"):
        for path in Path(os.environ["TREELEARN_DATA"], folder).glob("*.parquet"):
            X = pd.read_parquet(path)
            tasks.append(split(path.stem, X.drop(columns="target"), X["target"], 0))
    tasks = [task for task in tasks if not task.is_classification and count_rows(task) >= _MIN_ROWS]
    return sorted(tasks, key=count_rows)


def count_rows(task: Task) -> int:
    return len(task.y) + len(task.y_test)


def measure(task: Task, models: list[Any]) -> dict[str, float]:
    """Fit models that predict `QUANTILES` between them, and score them on the held-out rows."""
    start = time.process_time()
    predicted = np.column_stack([each.fit(task.X, task.y).predict(task.X_test) for each in models])
    pairs = zip(predicted.T, QUANTILES, strict=True)
    return {
        "seconds": time.process_time() - start,
        "coverage": 100 * interval_coverage(task.y_test, predicted[:, [0, -1]]),
        "pinball": sum(mean_pinball_loss(task.y_test, each, alpha=q) for each, q in pairs),
    }


def compare(task: Task) -> dict[str, Any]:
    """Compare one model of all the quantiles with three of ours, and with three of LightGBM."""
    ours = {"loss": "quantile", "random_state": 0, "n_jobs": 1}
    peer = {"objective": "quantile", "verbose": -1, "n_jobs": 1}
    one = measure(task, [HistGBDTRegressor(quantile=QUANTILES, **ours)])
    three = measure(task, [HistGBDTRegressor(quantile=q, **ours) for q in QUANTILES])
    lightgbm = measure(task, [LGBMRegressor(alpha=q, **peer) for q in QUANTILES])
    return {
        "rows": count_rows(task),
        "coverage": one["coverage"],
        "LightGBM's": lightgbm["coverage"],
        "pinball / three models": one["pinball"] / three["pinball"],
        "/ LightGBM": one["pinball"] / lightgbm["pinball"],
        "seconds": one["seconds"],
    }


if __name__ == "__main__":
    chosen = [task for task in load_tasks() if task.name in (sys.argv[1:] or [task.name])]
    results = pd.DataFrame([compare(task) for task in chosen], [task.name for task in chosen])
    print(results.round(3).to_string())
    sizes = np.where(results["rows"] < _LARGE_ROWS, "mean, small", "mean, large")
    print(results.groupby(sizes).mean().round(3).to_string())
