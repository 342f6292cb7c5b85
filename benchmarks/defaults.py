"""Measure HistGBDT's defaults on one thread: beside CatBoost's, or without each ingredient.

Figures are ratios of held-out log loss or RMSE, and of processor seconds. The groups "real",
"suite" and "classic" need TREELEARN_DATA.
"""

import argparse
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from statistics import geometric_mean
from typing import Any
from unittest.mock import patch

import catboost
import tables
import tasks
from tasks import Task

from treelearn import HistGBDTClassifier, HistGBDTRegressor
from treelearn._train.boosting import growers, presets, probing
from treelearn._train.boosting.tuning import EFFORTS
from treelearn._train.features import ordered_statistics, selection

GROUPS = {
    "real": tasks.real,
    "suite": tables.suite,
    "further": tables.further,
    "unseen": tables.unseen,
    "classic": tables.classic,
}
_NEVER = 10**12
_LEAFWISE = presets.PRESETS["usual"][-1:]
# A ratio of losses is clipped to this range in a mean, so that one table cannot decide it.
_LOWEST_RATIO, _HIGHEST_RATIO = 0.8, 1.25


def _without_kind(kind: str) -> tuple[dict[str, Any], list[tuple[Any, str, Any]]]:
    return {"derived_features": [each for each in selection.DERIVERS if each != kind]}, []


def _take_best_alone(prober: Any, probes: Any, least_gain: float) -> list[float]:
    best = min(probes, key=lambda probe: probe.loss)
    return [float(probe is best) for probe in probes]


#: The parameters, and the private constants, that take an ingredient away.
WITHOUT: dict[str, tuple[dict[str, Any], list[tuple[Any, str, Any]]]] = {
    "tuning": ({"n_estimators": 100}, []),
    "averaging": ({}, [(probing.Prober, "choose_weights", _take_best_alone)]),
    "linear score": _without_kind("linear"),
    "arithmetic": _without_kind("arithmetic"),
    "combinations": _without_kind("combinations"),
    "ordered statistics": ({"categorical_method": "partition"}, []),
    "several orders": ({}, [(ordered_statistics, "_N_ORDERS", 1)]),
    "oblivious trees": (
        {},
        [(presets, "PRESETS", presets.PRESETS | dict.fromkeys(("usual", "smooth"), _LEAFWISE))],
    ),
    "leaf-wise trees": (
        {},
        [(presets, "PRESETS", {name: mix[:1] for name, mix in presets.PRESETS.items()})],
    ),
    "column sampling": ({"max_features": 1.0}, []),
    "noise in scores": ({}, [(growers, "_NOISE", 0)]),
    "vector leaves": ({}, [(growers, "_MIN_VECTOR_CLASSES", _NEVER)]),
}


def fit_timed(model: Any, task: Task) -> float:
    start = time.process_time()
    model.fit(task.X, task.y)
    return time.process_time() - start


def ours(task: Task, **parameters: Any) -> Any:
    make = HistGBDTClassifier if task.is_classification else HistGBDTRegressor
    return make(n_jobs=1, random_state=0, **parameters)


def clipped_mean(ratios: Iterable[float]) -> float:
    return geometric_mean(min(max(each, _LOWEST_RATIO), _HIGHEST_RATIO) for each in ratios)


def compare(task: Task, efforts: Sequence[str]) -> list[tuple[float, float]]:
    """Return, for each effort, our loss over CatBoost's and how many times as fast we fit."""
    text = task.as_text()
    make = catboost.CatBoostClassifier if task.is_classification else catboost.CatBoostRegressor
    categorical = list(text.X.select_dtypes(exclude=["number", "bool"]))
    peer = make(cat_features=categorical, thread_count=1, verbose=0, allow_writing_files=False)
    peer_seconds, models = fit_timed(peer, text), [ours(task, effort=each) for each in efforts]
    speeds = [peer_seconds / fit_timed(model, task) for model in models]
    return list(zip([task.loss(model) / text.loss(peer) for model in models], speeds, strict=True))


def beside_catboost(chosen: Sequence[Task], efforts: Sequence[str]) -> Iterator[str]:
    def line(name: str, cells: Iterable[tuple[float, float]]) -> str:
        return f"{name:<28}" + "".join(f"{loss:>9.3f}{speed:>7.1f}x" for loss, speed in cells)

    yield f"{'table':<28}" + "".join(f"{effort:>17}" for effort in efforts)
    results = []
    for task in chosen:
        results.append(compare(task, efforts))
        yield line(task.name, results[-1])
    by_effort = [list(zip(*column, strict=True)) for column in zip(*results, strict=True)]
    yield line("geometric mean", ((clipped_mean(a), geometric_mean(b)) for a, b in by_effort))
    yield line("worst", ((max(losses), min(speeds)) for losses, speeds in by_effort))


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
            mean = clipped_mean(ratios.values())
            yield f"{name:<22}{len(ratios):>7}{mean:>8.3f}  {ratios[most]:.3f} on {most}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="+", choices=GROUPS)
    parser.add_argument("--ingredients", nargs="*", choices=WITHOUT, help="to take away, or all")
    parser.add_argument("--efforts", nargs="+", choices=EFFORTS, default=["balanced"])
    parser.add_argument("--seed", type=int, default=0, help="of the split into training and test")
    parser.add_argument("--max-rows", type=int, default=_NEVER, help="skip larger tables")
    parser.add_argument("--tables", nargs="+", help="only those of these names")
    options = parser.parse_args()
    found = [task for group in options.groups for task in GROUPS[group](options.seed)]
    found = [task for task in found if task.name in (options.tables or [task.name])]
    if not (found := [task for task in found if len(task.y) <= options.max_rows]):
        parser.error("no table was found. Is TREELEARN_DATA set?")
    names = options.ingredients
    rows = beside_catboost(found, options.efforts) if names is None else without_each(found, names)
    for row in rows:
        print(row, flush=True)
