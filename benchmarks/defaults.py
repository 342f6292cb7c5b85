"""Measure HistGBDT's defaults on one thread: beside CatBoost's, or without each ingredient.

Figures are ratios of held-out log loss or RMSE, and of seconds. The groups "real" and "classic"
need TREELEARN_DATA.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from statistics import geometric_mean
from typing import Any
from unittest.mock import patch

import catboost
import tables
import tasks
from report import time_calls
from tasks import Task

from treelearn import HistGBDTClassifier, HistGBDTRegressor
from treelearn._train.boosting import growers, presets, tuning
from treelearn._train.features import combinations, ordered_statistics, selection

GROUPS = {
    "real": tasks.real,
    "further": tables.further,
    "unseen": tables.unseen,
    "classic": tables.classic,
}
_NEVER = 10**12
#: The parameters, and the private constants, that take an ingredient away.
WITHOUT: dict[str, tuple[dict[str, Any], list[tuple[Any, str, Any]]]] = {
    "tuning": ({"n_estimators": 100}, []),
    "oblivious trees": (
        {},
        [
            (
                presets,
                "PRESETS",
                {
                    name: presets.PRESETS[name.replace("smooth", "usual")][-1:]
                    for name in presets.PRESETS
                },
            )
        ],
    ),
    "leaf-wise trees": (
        {},
        [(presets, "PRESETS", {name: mix[:1] for name, mix in presets.PRESETS.items()})],
    ),
    "a choice of presets": (
        {},
        [(tuning, "_MIN_DEEP_ROWS", _NEVER), (tuning, "_MAX_SMOOTH_ROWS", 0)],
    ),
    "column sampling": ({"max_features": 1.0}, []),
    "noise in scores": ({}, [(growers, "_NOISE", 0)]),
    "vector leaves": ({}, [(growers, "_MIN_VECTOR_CLASSES", _NEVER)]),
    "ordered statistics": ({"categorical_method": "partition"}, []),
    "combinations": (
        {},
        [(combinations, "_MAX_CHOSEN", 0), (selection, "_MAX_PAIRED_COLUMNS", 0)],
    ),
    "several orders": ({}, [(ordered_statistics, "_N_ORDERS", 1)]),
}


def fit_timed(model: Any, task: Task) -> float:
    start = time.perf_counter()
    model.fit(task.X, task.y)
    return time.perf_counter() - start


def ours(task: Task, **parameters: Any) -> Any:
    make = HistGBDTClassifier if task.is_classification else HistGBDTRegressor
    return make(n_jobs=1, random_state=0, **parameters)


def compare(task: Task) -> tuple[float, float, float, float]:
    """Our loss over CatBoost's, how many times as fast we fit and predict, and our seconds."""
    text, model = task.as_text(), ours(task)
    make = catboost.CatBoostClassifier if task.is_classification else catboost.CatBoostRegressor
    categorical = list(text.X.select_dtypes(exclude=["number", "bool"]))
    peer = make(cat_features=categorical, thread_count=1, verbose=0, allow_writing_files=False)
    seconds, peer_seconds = fit_timed(model, task), fit_timed(peer, text)
    predictions = time_calls(
        {
            "ours": partial(model.predict, text.X_test),
            "peer": partial(peer.predict, text.X_test, thread_count=1),
        }
    )
    gain = predictions["peer"] / predictions["ours"]
    return task.loss(model) / text.loss(peer), peer_seconds / seconds, gain, seconds


def beside_catboost(chosen: Sequence[Task]) -> Iterator[str]:
    line, results = "{:<22}{:>8.3f}{:>8.1f}x{:>8.1f}x{:>8.2f} s", []
    yield f"{'table':<22}{'loss':>8}{'fit':>9}{'predict':>9}{'our fit':>10}"
    for task in chosen:
        results.append(compare(task))
        yield line.format(task.name, *results[-1])
    yield line.format("geometric mean", *map(geometric_mean, zip(*results, strict=True)))


def without_each(chosen: Sequence[Task], names: Sequence[str]) -> Iterator[str]:
    """The mean is over the tables whose model the ingredient changes."""
    full = [task.loss(ours(task).fit(task.X, task.y)) for task in chosen]
    yield f"{'without':<22}{'tables':>7}{'loss':>8}  most"
    for name in names or WITHOUT:
        parameters, constants = WITHOUT[name]
        with ExitStack() as stack:
            for constant in constants:
                stack.enter_context(patch.object(*constant))
            losses = [task.loss(ours(task, **parameters).fit(task.X, task.y)) for task in chosen]
        ratios = {t.name: a / b for t, a, b in zip(chosen, losses, full, strict=True) if a != b}
        if ratios:
            most = max(ratios, key=ratios.__getitem__)
            mean = geometric_mean(ratios.values())
            yield f"{name:<22}{len(ratios):>7}{mean:>8.3f}  {ratios[most]:.3f} on {most}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="+", choices=GROUPS)
    parser.add_argument("--ingredients", nargs="*", choices=WITHOUT, help="to take away, or all")
    parser.add_argument("--seed", type=int, default=0, help="of the split into training and test")
    parser.add_argument("--max-rows", type=int, default=_NEVER, help="skip larger tables")
    parser.add_argument("--tables", nargs="+", help="only those of these names")
    options = parser.parse_args()
    found = [task for group in options.groups for task in GROUPS[group](options.seed)]
    found = [task for task in found if task.name in (options.tables or [task.name])]
    if not (found := [task for task in found if len(task.y) <= options.max_rows]):
        parser.error("no table was found. Is TREELEARN_DATA set?")
    names = options.ingredients
    for row in beside_catboost(found) if names is None else without_each(found, names):
        print(row, flush=True)
