"""Time the batch prediction of imported boosters against their own libraries.

Run it as ``python benchmarks/imported.py``. Each model has its library's default settings, except
that CatBoost grows 300 trees, and both sides get the same table. The real tables need
TREELEARN_DATA.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from typing import Any

import catboost
import joblib
import lightgbm
import numpy as np
import report
import tasks
import xgboost
from report import HEADER, Row, time_calls
from tasks import Task

import treelearn

TARGETS = {"XGBoost": 5, "LightGBM": 5, "CatBoost": 1}


def fit_original(library: str, task: Task, depth: int | None) -> Any:
    """Fit a library's model. With `depth`, LightGBM gets as many leaves as a full tree has."""
    kind = "Classifier" if task.is_classification else "Regressor"
    if library == "XGBoost":
        model = getattr(xgboost, "XGB" + kind)(enable_categorical=True, max_depth=depth)
    elif library == "LightGBM":
        model = getattr(lightgbm, "LGBM" + kind)(verbose=-1, num_leaves=2 ** (depth or 5) - 1)
    else:
        names = task.X.select_dtypes(exclude="number") if hasattr(task.X, "columns") else []
        model = getattr(catboost, "CatBoost" + kind)(
            300, depth=depth, cat_features=list(names), verbose=0, allow_writing_files=False
        )
    y = np.unique(task.y, return_inverse=True)[1] if task.is_classification else task.y
    return model.fit(task.X, y)


def compare(library: str, task: Task, options: argparse.Namespace) -> Iterator[Row]:
    task = task.as_text() if library == "CatBoost" and hasattr(task.X, "columns") else task
    few = slice(options.training_rows)
    task = Task(task.name, task.is_classification, task.X[few], task.y[few], task.X_test, None)
    original = fit_original(library, task, options.depth)
    rows = task.X_test.take(np.arange(options.rows) % len(task.X_test), axis=0)
    if library == "CatBoost" and hasattr(rows, "columns"):
        # CatBoost reads a categorical type far faster than it reads text.
        rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
    model = treelearn.import_model(original)
    method = "predict_proba" if task.is_classification else "predict"
    for n_threads in options.threads:
        peer = partial(getattr(original, method), rows)
        if library == "CatBoost":
            peer = partial(peer, thread_count=n_threads)
        else:
            original.set_params(n_jobs=n_threads)
        ours = partial(getattr(model.set_params(n_jobs=n_threads), method), rows)
        np.testing.assert_allclose(ours(), peer(), 1e-4, 1e-5 * np.abs(ours()).max())
        seconds = time_calls({"treelearn": ours, library: peer})
        yield Row(f"Imported, {task.name}", n_threads, seconds, TARGETS[library])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--libraries", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--tables", nargs="+", default=["dense", "adult", "diamonds", "letter"])
    parser.add_argument("--threads", nargs="+", type=int, default=sorted({1, joblib.cpu_count()}))
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--training-rows", type=int, default=20_000)
    parser.add_argument("--depth", type=int)
    parser.add_argument("--seconds", type=float, default=report.MIN_SECONDS)
    options = parser.parse_args()
    report.MIN_SECONDS = options.seconds
    print(HEADER)
    for name in options.tables:
        for task in [tasks.dense(20_000)] if name == "dense" else tasks.named(name):
            for library in options.libraries:
                for row in compare(library, task, options):
                    print(row, flush=True)


if __name__ == "__main__":
    main()
