"""Measure how each family's time and memory grow with ten times as many rows."""

import math
import tracemalloc
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import tasks
from report import Row, time_calls

import treelearn as tl

_FEW, _MANY = 10_000, 100_000
_MODELS = {
    "ID3": tl.ID3Classifier(),
    "C4.5": tl.C45Classifier(),
    "C5.0": tl.C50Classifier(),
    "CART": tl.CARTClassifier(),
    # A finished search grows faster than n log n, so this one is bounded by its budget.
    "Optimal tree": tl.OptimalTreeClassifier(max_work=1, n_jobs=1),
    "Forest": tl.RandomForestClassifier(5, n_jobs=1),
    "Extra trees": tl.ExtraTreesClassifier(5, n_jobs=1),
    "AdaBoost": tl.AdaBoostClassifier(n_estimators=10, n_jobs=1),
    "GBDT": tl.GBDTClassifier(10, n_jobs=1),
    "HistGBDT": tl.HistGBDTClassifier(20, n_jobs=1),
    "RGF": tl.RGFClassifier(100, n_jobs=1),
    "Deep forest": tl.DeepForestClassifier(n_estimators=3, max_layers=1, n_jobs=1),
    "Isolation forest": tl.IsolationForest(n_estimators=20, max_samples=1.0, n_jobs=1),
    "Quantile forest": tl.QuantileForestRegressor(2, n_jobs=1),
    "Survival forest": tl.RandomSurvivalForest(3, n_jobs=1),
    "Survival booster": tl.HistGBDTSurvival(20, n_jobs=1),
    "Ranker": tl.HistGBDTRanker(20, n_jobs=1),
}


def scaling() -> Iterator[Row]:
    """Compare the large fit with the small one, extrapolated as n log n in time and n in memory."""
    task = tasks.dense(_MANY)
    for name, model in _MODELS.items():
        fits = {str(n): _prepare_fit(model, task.X[:n], task.y[:n]) for n in (_FEW, _MANY)}
        few, many = time_calls(fits).values()
        allowed = few * _MANY * math.log(_MANY) / (_FEW * math.log(_FEW))
        yield Row(f"{name}, 10x the rows", 1, {"treelearn": many, "n log n": allowed}, 1)
        few, many = map(_trace_megabytes, fits.values())
        peaks = {"treelearn": many, "n": few * _MANY / _FEW}
        yield Row(f"{name}, 10x the rows", 1, peaks, 1, unit="MB")


def _prepare_fit(model: Any, X: Any, labels: Any) -> partial:
    """Return the call that fits a model, with the labels turned into its kind of target."""
    rng = np.random.default_rng(0)
    times = rng.exponential(1 + labels)
    if isinstance(model, tl.HistGBDTRanker):
        return partial(model.fit, X, labels, groups=np.arange(len(X)) // 20)
    if isinstance(model, tl.RandomSurvivalForest | tl.HistGBDTSurvival):
        outcomes = np.rec.fromarrays([rng.random(len(X)) < 0.7, times], names="event,time")
        return partial(model.fit, X, outcomes)
    return partial(model.fit, X, times if isinstance(model, tl.QuantileForestRegressor) else labels)


def _trace_megabytes(fit: partial) -> float:
    """Return the peak that Python and NumPy allocate, which omits only the growing node lists."""
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6
