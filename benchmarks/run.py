"""Measure treelearn beside its peers, and print one table.

Reading the table and binning are inside each timed fit. --quick takes a few minutes, and needs only
the extra "bench". In the full run, the groups on real tables need TREELEARN_DATA to name a folder
with bench/*.parquet, and --sources says where to get those.
"""

import argparse
import pickle
import statistics
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import quick
import report
import sklearn.ensemble
import sources
import tasks
from boosters import BOOSTERS
from boosting import gbdt, greedy_forest, hist_losses, hist_shapes
from cascades import deep_forest, scanner
from clusters import dask_fit, dask_memory
from memory import TREES, peak_megabytes
from report import HEADER, Row, time_calls
from scaling import scaling
from shipping import duckdb_planning, one_row, pipeline_row, shap_values
from sklearn.preprocessing import TargetEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tasks import Task
from time_to_loss import sampled_dense

import treelearn
from treelearn import CARTClassifier, CARTRegressor

THREAD_COUNTS = sorted({1, joblib.cpu_count()})
QUICK_CHART = Path("build", "quick.png")


def compare_boosters(task: Task, n_threads: int, target: float | None) -> tuple[Row, Row]:
    models = {name: make(task.is_classification, n_threads) for name, make in BOOSTERS.items()}
    fits = time_calls({name: partial(model.fit, task.X, task.y) for name, model in models.items()})
    losses = {name: task.loss(model) for name, model in models.items()}
    method = "predict_proba" if task.is_classification else "predict"
    predictions = time_calls(
        {n: partial(getattr(models[n], method), task.X_test) for n in ("treelearn", "XGBoost")}
    )
    return (
        Row(f"HistGBDT fit, {task.name}", n_threads, fits, target, losses),
        Row(f"HistGBDT predict, {len(task.y_test) // 1000}k", n_threads, predictions, 5),
    )


def compare_with_peer(
    ours: Any, task: Task, peer: Any, peer_task: Task, peer_name: str
) -> tuple[dict[str, float], dict[str, float], dict[str, float]]:
    """Return the seconds of fit, the seconds of predict and the held-out error, by library."""
    entries = {"treelearn": (ours, task), peer_name: (peer, peer_task)}
    fits = time_calls({name: partial(m.fit, t.X, t.y) for name, (m, t) in entries.items()})
    predictions = time_calls(
        {name: partial(m.predict, t.X_test) for name, (m, t) in entries.items()}
    )
    return fits, predictions, {name: t.error(m) for name, (m, t) in entries.items()}


def compare_trees(task: Task, target: float) -> tuple[Row, Row]:
    """Time CART on the raw table. The peer gets float32 codes, whose making is not timed."""
    if task.is_classification:
        ours, peer = CARTClassifier(), DecisionTreeClassifier(random_state=0)
    else:
        ours, peer = CARTRegressor(), DecisionTreeRegressor(random_state=0)
    fits, predictions, errors = compare_with_peer(ours, task, peer, task.as_codes(), "sklearn.tree")
    return (
        Row(f"CART fit, {task.name}", 1, fits, target, errors),
        Row(f"CART predict, {task.name}", 1, predictions, target),
    )


def with_mean(rows: Iterable[Row], job: str, target: float) -> Iterator[Row]:
    """Yield the rows, and then a row with their geometric mean."""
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
        yield from compare_boosters(tasks.dense(1_000_000), n_threads, 3)


def hist_rivals() -> Iterator[Row]:
    """Time HistGBDT against LightGBM's quantized gradients, and against itself on one thread."""
    task, most = tasks.dense(1_000_000), THREAD_COUNTS[-1]
    models = {
        "one": BOOSTERS["treelearn"](True, 1),
        "all": BOOSTERS["treelearn"](True, most),
        "quantized": BOOSTERS["LightGBM"](True, 1).set_params(use_quantized_grad=True),
    }
    fits = time_calls({name: partial(model.fit, task.X, task.y) for name, model in models.items()})
    job, rival = f"HistGBDT fit, {task.name}", {"treelearn": "one", "quantized": "quantized"}
    losses = {name: task.loss(models[each]) for name, each in rival.items()}
    yield Row(job, 1, {name: fits[each] for name, each in rival.items()}, 1.5, losses)
    yield Row(job, most, {"treelearn": fits["all"], "one thread": fits["one"]}, 1.7)


def hist_memory() -> Iterator[Row]:
    for n_threads in THREAD_COUNTS:
        peaks = {name: peak_megabytes(name, n_threads) for name in ("treelearn", "LightGBM")}
        yield Row("HistGBDT memory, dense-1M", n_threads, peaks, 1, unit="MB")


def hist_real() -> Iterator[Row]:
    for n_threads in THREAD_COUNTS:
        rows = (compare_boosters(task, n_threads, None)[0] for task in tasks.real())
        yield from with_mean(rows, "HistGBDT fit, real tables", 3)


def cart_dense() -> Iterator[Row]:
    yield compare_trees(tasks.dense(200_000), 5)[0]
    yield from compare_trees(tasks.small(), 1)


def cart_real() -> Iterator[Row]:
    rows = (compare_trees(task, 3)[0] for task in tasks.real())
    yield from with_mean(rows, "CART fit, real tables", 3)


def quinlan() -> Iterator[Row]:
    """Measure C4.5 and C5.0. The peer gets one-hot columns, whose making is not timed."""
    for task in tasks.named("adult"):
        peer, one_hot = DecisionTreeClassifier(random_state=0), task.as_one_hot()
        for name, model in TREES.items():
            fits, _, errors = compare_with_peer(model, task, peer, one_hot, "sklearn.tree")
            yield Row(f"{name} fit, adult", 1, fits, 1, errors)
        peaks = {"treelearn": peak_megabytes("C5.0"), "our C4.5": peak_megabytes("C4.5")}
        yield Row("C5.0 memory, adult", 1, peaks, 1, unit="MB")
    task = tasks.many_categories()
    for name, model in TREES.items():
        fits = time_calls(
            {
                "treelearn": partial(model.fit, task.X, task.y),
                "our CART": partial(CARTClassifier().fit, task.X, task.y),
            }
        )
        yield Row(f"{name} fit, {task.name}", 1, fits)


def compare_forests(
    task: Task, target: float, n_trees: int = 10, **options: int
) -> tuple[Row, Row, Row]:
    """Measure fit, predict and pickled size on one thread. The peer gets codes, as for CART."""
    name = "RandomForestClassifier" if task.is_classification else "RandomForestRegressor"
    ours = getattr(treelearn, name)(n_trees, n_jobs=1, random_state=0, **options)
    peer = getattr(sklearn.ensemble, name)(n_trees, random_state=0)
    fits, predictions, errors = compare_with_peer(ours, task, peer, task.as_codes(), "scikit-learn")
    sizes = {
        "treelearn": len(pickle.dumps(ours)) / 1e6,
        "scikit-learn": len(pickle.dumps(peer)) / 1e6,
    }
    job = "Binned forest" if options else "Forest"
    return (
        Row(f"{job} fit, {task.name}", 1, fits, target, errors),
        Row(f"{job} predict, {task.name}", 1, predictions, 2),
        Row(f"{job} pickle, {task.name}", 1, sizes, 3, unit="MB"),
    )


def forest_dense() -> Iterator[Row]:
    task = tasks.dense(200_000)
    yield from compare_forests(task, 6)
    yield compare_forests(task, 12, max_bins=255)[0]
    forests = {"treelearn": THREAD_COUNTS[-1], "one thread": 1}
    fits = time_calls(
        {
            name: partial(treelearn.RandomForestClassifier(10, n_jobs=n).fit, task.X, task.y)
            for name, n in forests.items()
        }
    )
    yield Row(f"Forest fit, {task.name}", THREAD_COUNTS[-1], fits, 1.7)


def forest_real() -> Iterator[Row]:
    results = [compare_forests(task, 5) for task in tasks.real()]
    yield from with_mean((rows[0] for rows in results), "Forest fit, real tables", 5)
    yield from list(with_mean((rows[1] for rows in results), "Forest predict, real tables", 4))[-1:]


def encoder() -> Iterator[Row]:
    """Time the encoders on a million rows of four text columns, with 10 to 10,000 categories."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({f"c{n}": rng.integers(0, 10**n, 10**6).astype(str) for n in range(1, 5)})
    y = rng.integers(0, 2, len(X))
    encoders = {"treelearn": treelearn.CatEncoder(), "TargetEncoder": TargetEncoder()}
    fits = time_calls({name: partial(each.fit_transform, X, y) for name, each in encoders.items()})
    yield Row("CatEncoder, 1M rows of text", 1, fits, 3)


def adaboost() -> Iterator[Row]:
    task, ours = tasks.dense(200_000), treelearn.AdaBoostClassifier(n_jobs=1)
    peer = sklearn.ensemble.AdaBoostClassifier(random_state=0)
    fits, _, errors = compare_with_peer(ours, task, peer, task, "scikit-learn")
    yield Row(f"AdaBoost fit, {task.name}", 1, fits, 10, errors)


GROUPS = {
    group.__name__.replace("_", "-"): group
    for group in (
        hist_dense,
        hist_rivals,
        hist_memory,
        hist_real,
        hist_shapes,
        hist_losses,
        sampled_dense,
        encoder,
        gbdt,
        greedy_forest,
        cart_dense,
        cart_real,
        quinlan,
        forest_dense,
        forest_real,
        adaboost,
        deep_forest,
        scanner,
        shap_values,
        one_row,
        pipeline_row,
        duckdb_planning,
        dask_fit,
        dask_memory,
        scaling,
    )
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; by default all")
    add("--quick", action="store_true", help="run a short comparison in place of the groups")
    add("--sources", action="store_true", help="only say where the tables come from")
    add("--runs", type=int, help="the least number for each timed call: 3, or 1 with --quick")
    add("--threads", type=int, nargs="+", help="of HistGBDT, or of every ensemble with --quick")
    add("--chart", type=Path, help=f"where --quick saves its chart; by default {QUICK_CHART}")
    add("--max-rows", type=int, help="shorten the tables of --quick")
    options = parser.parse_args()
    if unknown := set(options.groups) - GROUPS.keys():
        parser.error(f"unknown group: {', '.join(sorted(unknown))}")
    if options.quick and (options.groups or len(options.threads or []) > 1):
        parser.error("--quick takes no groups, and only one number of threads")
    if not options.quick and (options.chart or options.max_rows):
        parser.error("--chart and --max-rows need --quick")
    return options


if __name__ == "__main__":
    options = parse_options()
    if options.sources:
        print(*sources.describe(), sep="\n")
    elif options.quick:
        (n_threads,) = options.threads or [1]
        quick.run(options.chart or QUICK_CHART, n_threads, options.runs or 1, options.max_rows)
    else:
        report.MIN_RUNS = options.runs or report.MIN_RUNS
        THREAD_COUNTS = options.threads or THREAD_COUNTS
        print(HEADER)
        for name in options.groups or GROUPS:
            for row in GROUPS[name]():
                print(row, flush=True)
        if not options.groups:
            print("", *sources.describe(["bench"]), sep="\n")
        else:
            print("\nRun this script with --sources to see where the tables come from.")
