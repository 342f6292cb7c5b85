"""Measure treelearn beside its peers, and print one table.

Reading the table and binning are inside each timed fit. The groups on real tables need
TREELEARN_DATA to name a folder with bench/*.parquet.
"""

import argparse
import statistics
import sys
from collections.abc import Iterable, Iterator
from functools import partial

import joblib
import tasks
from boosters import BOOSTERS
from memory import TREES, peak_megabytes
from report import HEADER, Row, race
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tasks import Task

from treelearn import CARTClassifier, CARTRegressor

THREAD_COUNTS = sorted({1, joblib.cpu_count()})


def race_boosters(task: Task, n_threads: int, target: float | None) -> tuple[Row, Row]:
    models = {name: make(task.is_classification, n_threads) for name, make in BOOSTERS.items()}
    fits = race({name: partial(model.fit, task.X, task.y) for name, model in models.items()})
    losses = {name: task.loss(model) for name, model in models.items()}
    method = "predict_proba" if task.is_classification else "predict"
    predictions = race(
        {n: partial(getattr(models[n], method), task.X_test) for n in ("treelearn", "XGBoost")}
    )
    return (
        Row(f"HistGBDT fit, {task.name}", n_threads, fits, target, losses),
        Row(f"HistGBDT predict, {len(task.y_test) // 1000}k", n_threads, predictions, 5),
    )


def race_trees(task: Task, target: float) -> tuple[Row, Row]:
    """treelearn reads the raw table. The peer gets float32 codes, made outside its time."""
    if task.is_classification:
        ours, peer = CARTClassifier(), DecisionTreeClassifier(random_state=0)
    else:
        ours, peer = CARTRegressor(), DecisionTreeRegressor(random_state=0)
    entries = {"treelearn": (ours, task), "sklearn.tree": (peer, task.as_codes())}
    fits = race({name: partial(m.fit, t.X, t.y) for name, (m, t) in entries.items()})
    predictions = race({name: partial(m.predict, t.X_test) for name, (m, t) in entries.items()})
    errors = {name: t.error(m) for name, (m, t) in entries.items()}
    return (
        Row(f"CART fit, {task.name}", 1, fits, target, errors),
        Row(f"CART predict, {task.name}", 1, predictions, target),
    )


def with_mean(rows: Iterable[Row], job: str, target: float) -> Iterator[Row]:
    """The rows, and then their geometric mean."""
    seen = []
    for row in rows:
        seen.append(row)
        yield row
    if not seen:
        print(f"Skipped {job}: TREELEARN_DATA has no bench/*.parquet.", file=sys.stderr)
        return
    means = {
        "treelearn": statistics.geometric_mean(row.figures["treelearn"] for row in seen),
        "(geom. mean)": statistics.geometric_mean(row.figures[row.peer] for row in seen),
    }
    yield Row(job, seen[0].n_threads, means, target)


def hist_dense() -> Iterator[Row]:
    for n_threads in THREAD_COUNTS:
        yield from race_boosters(tasks.dense(1_000_000), n_threads, 2.5)


def hist_memory() -> Iterator[Row]:
    for n_threads in THREAD_COUNTS:
        peaks = {name: peak_megabytes(name, n_threads) for name in ("treelearn", "LightGBM")}
        yield Row("HistGBDT memory, dense-1M", n_threads, peaks, 1, unit="MB")


def hist_real() -> Iterator[Row]:
    for n_threads in THREAD_COUNTS:
        rows = (race_boosters(task, n_threads, None)[0] for task in tasks.real())
        yield from with_mean(rows, "HistGBDT fit, real tables", 2)


def cart_dense() -> Iterator[Row]:
    yield race_trees(tasks.dense(200_000), 5)[0]
    yield from race_trees(tasks.small(), 1)


def cart_real() -> Iterator[Row]:
    rows = (race_trees(task, 3)[0] for task in tasks.real())
    yield from with_mean(rows, "CART fit, real tables", 3)


def quinlan() -> Iterator[Row]:
    """The peer gets one-hot columns, made outside its time."""
    for task in tasks.named("adult"):
        peer, one_hot = DecisionTreeClassifier(random_state=0), task.as_one_hot()
        for name, model in TREES.items():
            entries = {"treelearn": (model, task), "sklearn.tree": (peer, one_hot)}
            fits = race({name: partial(m.fit, t.X, t.y) for name, (m, t) in entries.items()})
            errors = {name: t.error(m) for name, (m, t) in entries.items()}
            yield Row(f"{name} fit, adult", 1, fits, 1, errors)
        peaks = {"treelearn": peak_megabytes("C5.0"), "our C4.5": peak_megabytes("C4.5")}
        yield Row("C5.0 memory, adult", 1, peaks, 1, unit="MB")
    task = tasks.many_levels()
    for name, model in TREES.items():
        fits = race(
            {
                "treelearn": partial(model.fit, task.X, task.y),
                "our CART": partial(CARTClassifier().fit, task.X, task.y),
            }
        )
        yield Row(f"{name} fit, {task.name}", 1, fits)


GROUPS = {
    group.__name__.replace("_", "-"): group
    for group in (hist_dense, hist_memory, hist_real, cart_dense, cart_real, quinlan)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; by default all")
    chosen = parser.parse_args().groups or list(GROUPS)
    if unknown := set(chosen) - GROUPS.keys():
        parser.error(f"unknown group: {', '.join(sorted(unknown))}")
    print(HEADER)
    for name in chosen:
        for row in GROUPS[name]():
            print(row, flush=True)
