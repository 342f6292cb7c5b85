"""Measure boosting on a local Dask cluster of two workers with one thread each.

Run this file to compare one fit with those of LightGBM and XGBoost.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import dask.array
import dask.dataframe
import lightgbm.dask
import numpy as np
import pandas as pd
import tasks
import xgboost.dask
from boosters import BOOSTERS, ours
from distributed import Client, LocalCluster, wait
from report import HEADER, Row, time_calls

from treelearn.dask import DaskHistGBDTClassifier
from treelearn.dask._coordinator import Coordinator

ON_DASK = {
    "treelearn": DaskHistGBDTClassifier,
    "LightGBM": lightgbm.dask.DaskLGBMClassifier,
    "XGBoost": xgboost.dask.DaskXGBClassifier,
}
_FIT_ROWS, _WORKER_BYTES, _FILE_ROWS = 4_000_000, 10**9, 200_000


@contextmanager
def _cluster(**options: Any) -> Iterator[Client]:
    options |= {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, **options)
    with cluster, Client(cluster) as client:
        yield client


@contextmanager
def _count_traffic() -> Iterator[list[int]]:
    """Yield a list that records the bytes of integers that a worker sends in each round trip."""
    run_step, sizes = Coordinator.run_step, []

    def counted(coordinator: Coordinator, *arguments: Any) -> Any:
        reply = run_step(coordinator, *arguments)
        sizes.append(getattr(reply.integers, "nbytes", 0))
        return reply

    with patch.object(Coordinator, "run_step", counted):
        yield sizes


def dask_fit() -> Iterator[Row]:
    """Compare with the peers on Dask, and then with two local threads."""
    task = tasks.dense(_FIT_ROWS)
    yield from (rows := _compare_with_peers(task))
    local, last = ours(True, 2), rows[-1]
    fits = time_calls({"local": partial(local.fit, task.X, task.y)}, 1)
    losses = {**(last.losses or {}), "local": task.loss(local)}
    yield Row(last.job, 2, fits | {"treelearn": last.figures["treelearn"]}, None, losses)


def _compare_with_peers(task: tasks.Task) -> list[Row]:
    """Time one fit in each library, on arrays that the workers already hold."""
    models = {name: ON_DASK[name](**make(True, 1).get_params()) for name, make in BOOSTERS.items()}
    with _cluster() as client, _count_traffic() as sizes:
        X, y = (_spread(client, array) for array in (task.X, task.y))
        fits = time_calls({name: partial(model.fit, X, y) for name, model in models.items()}, 1)
    plain = xgboost.XGBClassifier()
    plain.load_model(models["XGBoost"].get_booster().save_raw())
    losses = {name: task.loss(models[name].to_local()) for name in ("treelearn", "LightGBM")}
    losses["XGBoost"] = task.loss(plain)
    print(
        f"A tree: {len(sizes) / 100:.1f} round trips, {sum(sizes) / 1e8:.1f} MB from each worker."
    )
    pairs = [{name: fits[name] for name in ("treelearn", peer)} for peer in ("LightGBM", "XGBoost")]
    return [Row(f"Dask fit, {task.name}", 2, pair, 2, losses) for pair in pairs]


def _spread(client: Client, array: Any) -> Any:
    """Return a Dask array of 16 blocks, which alternate between the two workers."""
    workers, pieces = sorted(client.nthreads()), []
    for index, piece in enumerate(np.array_split(array, 16)):
        future = client.scatter(piece, workers=workers[index % 2], hash=False)
        pieces.append(dask.array.from_delayed(future, piece.shape, piece.dtype))
    wait(whole := dask.array.concatenate(pieces).persist())
    return whole


def dask_memory() -> Iterator[Row]:
    """Measure a worker's peak memory on Parquet files of twice the workers' total memory limit."""
    task = tasks.dense(_FILE_ROWS)
    table = pd.DataFrame(task.X).add_prefix("x").assign(target=task.y.astype(np.int8))
    n_files = -(-4 * _WORKER_BYTES // table.memory_usage().sum())
    with tempfile.TemporaryDirectory() as folder, _cluster(memory_limit=_WORKER_BYTES) as client:
        table.to_parquet(first := Path(folder, "0.parquet"))
        for index in range(1, n_files):
            Path(folder, f"{index}.parquet").hardlink_to(first)
        frame, workers = dask.dataframe.read_parquet(folder), client.nthreads()
        model = DaskHistGBDTClassifier(**ours(True, 1).get_params() | {"n_estimators": 10})
        start = time.perf_counter()
        model.fit(frame.drop(columns="target"), frame["target"])
        seconds, n_lost = time.perf_counter() - start, len(workers.keys() - client.nthreads())
        peaks = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000)
    figures = {"treelearn": max(peaks.values()), "its limit": _WORKER_BYTES / 1e6}
    yield Row(f"Dask worker, {n_files * _FILE_ROWS // 10**6}M rows", 2, figures, 1, unit="MB")
    print(f"It took {seconds:.0f} s, and lost {n_lost} workers.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=_FIT_ROWS, help="of the training table")
    print(HEADER, *_compare_with_peers(tasks.dense(parser.parse_args().rows)), sep="\n")
