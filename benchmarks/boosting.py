"""Time exact boosting, RGF, unusual table shapes and each loss against other libraries."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import rgf.sklearn
import tasks
import xgboost
from boosters import BOOSTERS, in_lightgbm, ours
from report import Row, time_calls
from sklearn import metrics
from tasks import Task

from treelearn import GBDTClassifier, RGFClassifier


def _compare_fits(
    job: str, models: Mapping[str, Any], task: Task, target: float, n_runs: int | None = None
) -> Row:
    """Time the fit of each model, and compute its held-out loss."""
    fits = time_calls({name: partial(m.fit, task.X, task.y) for name, m in models.items()}, n_runs)
    losses = {name: task.loss(model) for name, model in models.items()}
    return Row(f"{job} fit, {task.name}", 1, fits, target, losses)


def gbdt() -> Iterator[Row]:
    peer = xgboost.XGBClassifier(tree_method="exact", learning_rate=0.1, n_estimators=100, n_jobs=1)
    models = {"treelearn": GBDTClassifier(n_jobs=1), "XGBoost": peer}
    yield _compare_fits("GBDT", models, tasks.dense(200_000), 3, n_runs=1)


def greedy_forest() -> Iterator[Row]:
    """Time RGF. Both libraries get one-hot columns, because the peer takes only numbers."""
    for task in tasks.named("adult"):
        models = {"treelearn": RGFClassifier(n_jobs=1), "rgf_python": rgf.sklearn.RGFClassifier()}
        yield _compare_fits("RGF", models, task.as_one_hot(), 3)


def hist_shapes() -> Iterator[Row]:
    """Time ten rounds, once, on wide, many-class and sparse tables.

    LightGBM is left out on the sparse tables, where it takes far longer.
    """
    for make_task in (tasks.wide, tasks.many_classes):
        yield _compare_ten_rounds(make_task(), BOOSTERS)
    for is_skewed in (False, True):
        yield _compare_ten_rounds(tasks.sparse(is_skewed=is_skewed), ["treelearn", "XGBoost"])


def _compare_ten_rounds(task: Task, names: Iterable[str]) -> Row:
    # Each task needs new models, because XGBoost's keeps the objective of its last fit.
    models = {name: BOOSTERS[name](True, 1).set_params(n_estimators=10) for name in names}
    return _compare_fits("HistGBDT", models, task, 1.5, n_runs=1)


def _huber_loss(y: Any, predicted: Any, delta: float) -> float:
    errors = np.abs(y - predicted)
    return float(np.mean(np.minimum(errors, delta) * (errors - np.minimum(errors, delta) / 2)))


def hist_losses() -> Iterator[Row]:
    """Time each regression loss, and report that same loss on the held-out rows.

    The targets are divided by their standard deviation.
    """
    cases = [
        ({"loss": "absolute_error"}, {"objective": "l1"}, metrics.mean_absolute_error),
        (
            {"loss": "huber", "huber_delta": 0.9},
            {"objective": "huber", "alpha": 0.9},
            partial(_huber_loss, delta=0.9),
        ),
        (
            {"loss": "quantile", "quantile": 0.9},
            {"objective": "quantile", "alpha": 0.9},
            partial(metrics.mean_pinball_loss, alpha=0.9),
        ),
        *(
            ({"loss": name}, {"objective": name}, partial(metrics.mean_tweedie_deviance, power=p))
            for name, p in (("poisson", 1), ("gamma", 2), ("tweedie", 1.5))
        ),
    ]
    for task in tasks.real():
        if task.is_classification or task.y.min() <= 0:
            continue
        y, y_test = task.y / task.y.std(), task.y_test / task.y.std()
        for own, theirs, measure in cases:
            models = {
                "treelearn": ours(False, 1).set_params(**own),
                "LightGBM": in_lightgbm(False, 1).set_params(**theirs),
            }
            fits = time_calls({name: partial(m.fit, task.X, y) for name, m in models.items()}, 1)
            losses = {name: measure(y_test, m.predict(task.X_test)) for name, m in models.items()}
            yield Row(f"{own['loss']}, {task.name}", 1, fits, None, losses)
