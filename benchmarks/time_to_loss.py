"""Measure how soon each booster reaches a held-out loss on dense-1M, on one thread.

Run as a script, this writes the points of the manual's chart of loss against time as CSV.
"""

import csv
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import catboost
import tasks
import xgboost
from boosters import in_lightgbm, in_xgboost, ours
from report import Row, time_calls
from sklearn.metrics import log_loss
from tasks import Task

from treelearn import HistGBDTClassifier

SAMPLED = {"subsample": 0.1, "sampling_method": "gradient"}
GOSS = {"data_sample_strategy": "goss", "top_rate": 0.05, "other_rate": 0.05}
BAGGING = {"subsample": 0.1, "subsample_freq": 1}
ROUNDS = (25, 50, 100, 200, 400)

Point = tuple[str, int, float, float]


def sampled_dense() -> Iterator[Row]:
    """Compare with the quickest sampling peer that comes within 0.5% of plain LightGBM's loss."""
    task = tasks.dense(1_000_000)
    plain_loss = task.loss(in_lightgbm(True, 1).fit(task.X, task.y))
    models = {
        "treelearn": ours(True, 1).set_params(**SAMPLED),
        "LGB GOSS": in_lightgbm(True, 1).set_params(use_quantized_grad=True, **GOSS),
        "LGB bagging": in_lightgbm(True, 1).set_params(use_quantized_grad=True, **BAGGING),
        "XGB sampled": in_xgboost(True, 1).set_params(subsample=0.1),
    }
    fits = time_calls({name: partial(model.fit, task.X, task.y) for name, model in models.items()})
    losses = {name: task.loss(model) for name, model in models.items()}
    for name, loss in losses.items():
        print(f"{name}: {fits[name]:.3g} s, {loss / plain_loss:.4f} of plain LightGBM's loss")
        if loss > 1.005 * plain_loss and name != "treelearn":
            del fits[name]
    yield Row(f"Sampled fit, {task.name}", 1, fits, 8, losses)


def _time_treelearn(task: Task) -> Iterator[Point]:
    """Time a whole fit for each point."""
    fits = [
        ("treelearn, sampled", ours(True, 1).set_params(n_estimators=n, **SAMPLED)) for n in ROUNDS
    ]
    for effort in ("fast", "balanced"):
        model = HistGBDTClassifier(effort=effort, n_jobs=1, random_state=0)
        fits.append(("treelearn, tuned", model))
    for name, model in fits:
        start = time.perf_counter()
        model.fit(task.X, task.y)
        yield name, model.n_estimators_, time.perf_counter() - start, task.loss(model)


class _Clock(xgboost.callback.TrainingCallback):
    """Notes the seconds from its creation to the end of each round of a peer."""

    def __init__(self) -> None:
        self.start, self.seconds = time.perf_counter(), [0.0]

    def after_iteration(self, *_: Any) -> bool:
        self.seconds.append(time.perf_counter() - self.start)
        return False

    def list_points(
        self, name: str, task: Task, predict: Callable[[int], Any], rounds: tuple[int, ...]
    ) -> list[Point]:
        return [(name, n, self.seconds[n], log_loss(task.y_test, predict(n))) for n in rounds]


def _time_peers(task: Task) -> Iterator[Point]:
    """Fit each peer once, and score its first rounds."""
    X, clock = task.X_test, _Clock()
    model = in_lightgbm(True, 1).set_params(
        n_estimators=ROUNDS[-1], use_quantized_grad=True, **GOSS
    )
    model.fit(task.X, task.y, callbacks=[lambda _: clock.after_iteration()])
    predict = model.predict_proba
    yield from clock.list_points(
        "LightGBM, GOSS", task, lambda n: predict(X, num_iteration=n), ROUNDS
    )

    clock = _Clock()
    model = in_xgboost(True, 1).set_params(
        n_estimators=ROUNDS[-1], subsample=0.1, callbacks=[clock]
    )
    predict = model.fit(task.X, task.y).predict_proba
    yield from clock.list_points(
        "XGBoost, sampled", task, lambda n: predict(X, iteration_range=(0, n)), ROUNDS
    )

    clock = _Clock()
    model = catboost.CatBoostClassifier(thread_count=1, verbose=0, allow_writing_files=False)
    # CatBoost goes on for as long as its callback returns True.
    callback = SimpleNamespace(after_iteration=lambda _: not clock.after_iteration())
    predict = model.fit(task.X, task.y, callbacks=[callback]).predict_proba
    yield from clock.list_points(
        "CatBoost, defaults", task, lambda n: predict(X, ntree_end=n), (*ROUNDS, 1000)
    )


if __name__ == "__main__":
    dense, writer = tasks.dense(1_000_000), csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["Model", "Rounds", "Seconds", "Log loss"])
    for name, n_rounds, seconds, loss in (*_time_treelearn(dense), *_time_peers(dense)):
        writer.writerow([name, n_rounds, f"{seconds:.2f}", f"{loss:.5f}"])
