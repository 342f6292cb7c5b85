"""Compare HistGBDTRanker with LGBMRanker and with HistGBDTRegressor, on one thread.

Each cell has the held-out NDCG at 10 ranks, and the seconds of the fits. "equal" is LambdaMART at
LightGBM's settings. MQ2008 needs TREELEARN_DATA, and the other tables are generated.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

from treelearn import HistGBDTRanker, HistGBDTRegressor
from treelearn.metrics import ndcg_score

_GRADES, _CLICKS = [0.5, 0.82, 0.95, 0.985], [0.93]


@dataclass(frozen=True)
class Queries:
    """A ranking table in the order of its queries, with a mask of the test rows of each fold."""

    name: str
    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray
    folds: list[np.ndarray]

    def cross_validate(self, fit: Callable[..., Any]) -> tuple[float, float]:
        """Return the NDCG of all the test queries, and the processor seconds of all the fits."""
        scores, seconds = np.zeros(len(self.y)), 0.0
        for is_test in self.folds:
            training = [each[~is_test] for each in (self.X, self.y, self.groups)]
            start = time.process_time()
            model = fit(*training)
            seconds += time.process_time() - start
            scores[is_test] = model.predict(self.X[is_test])
        rows = np.any(self.folds, axis=0)
        return ndcg_score(self.y[rows], scores[rows], self.groups[rows]), seconds


def generate(
    name: str, n_queries: int, length: int, cuts: list[float], noise: float, is_relative: bool
) -> Queries:
    """Cut a noisy merit into grades, at quantiles of the whole table or of each query."""
    rng, n_all = np.random.default_rng(0), n_queries + max(n_queries, 50_000 // length)
    groups = np.repeat(np.arange(n_all), rng.integers(length // 2, length * 3 // 2, n_all))
    X = rng.normal(size=(len(groups), 20)) + 0.7 * rng.normal(size=(n_all, 20))[groups]
    merit = X @ 0.7 ** np.arange(20) + X[:, 0] * X[:, 1] / 2 + np.sin(2 * X[:, 2])
    merit = pd.Series(merit / merit.std() + noise * rng.normal(size=len(X)))
    quantiles = (merit.groupby(groups) if is_relative else merit).rank(pct=True)
    return Queries(name, X, np.digitize(quantiles, cuts), groups, [groups >= n_queries])


def list_tables() -> Iterator[Queries]:
    if folder := os.environ.get("TREELEARN_DATA"):
        table = pd.read_parquet(Path(folder, "tasks", "ranking-mq2008.parquet"))
        table = table.sort_values("group", kind="stable")
        y, groups, folds = (table.pop(name).to_numpy() for name in ("target", "group", "fold"))
        masks = [folds == fold for fold in np.unique(folds)]
        yield Queries("mq2008", table.to_numpy(float), y, groups, masks)
    yield generate("few", 100, 20, _GRADES, 1.0, is_relative=False)
    yield generate("long", 50, 500, _GRADES, 0.7, is_relative=False)
    yield generate("relative", 500, 40, _GRADES, 0.3, is_relative=True)
    yield generate("clicks", 2000, 10, _CLICKS, 1.0, is_relative=False)
    yield generate("sparse", 200, 200, [0.98, 0.995], 0.2, is_relative=True)


def fit_ranker(X: Any, y: Any, groups: Any, **parameters: Any) -> Any:
    return HistGBDTRanker(n_jobs=1, random_state=0, **parameters).fit(X, y, groups=groups)


def fit_regressor(X: Any, y: Any, groups: Any) -> Any:
    return HistGBDTRegressor(n_jobs=1, random_state=0).fit(X, y)


def fit_lightgbm(X: Any, y: Any, groups: Any) -> Any:
    lengths = np.unique(groups, return_counts=True)[1]
    return lightgbm.LGBMRanker(n_jobs=1, verbose=-1).fit(X, y, group=lengths)


FITS: dict[str, Callable[..., Any]] = {
    "ranker": fit_ranker,
    "squared_error": partial(fit_ranker, loss="squared_error"),
    "lambdamart": partial(fit_ranker, loss="lambdamart"),
    "softmax": partial(fit_ranker, loss="softmax"),
    "regressor": fit_regressor,
    "LightGBM": fit_lightgbm,
    # Plain boosting has LightGBM's defaults: 31 leaves of 20 rows or more, at a rate of 0.1.
    "equal": partial(fit_ranker, n_estimators=100, loss="lambdamart"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", nargs="+", choices=FITS, default=list(FITS))
    parser.add_argument("--tables", nargs="+", help="only those of these names")
    options = parser.parse_args()
    print(f"{'table':<10}", *(f"{name:>15}" for name in options.fits))
    for queries in list_tables():
        if queries.name in (options.tables or [queries.name]):
            results = (queries.cross_validate(FITS[name]) for name in options.fits)
            cells = (f"{ndcg:8.4f}{seconds:6.2f}s" for ndcg, seconds in results)
            print(f"{queries.name:<10}", *cells, flush=True)
