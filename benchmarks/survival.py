"""Compare HistGBDTSurvival with scikit-survival's boosting, at their defaults and on one thread.

Each cell has the held-out concordance, the integrated Brier score and the seconds of a fit, as
means over the splits. Three tables need TREELEARN_DATA, and the others ship with the peer.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedStratifiedKFold
from sksurv import datasets
from sksurv.ensemble import GradientBoostingSurvivalAnalysis
from sksurv.util import Surv

from treelearn import HistGBDTSurvival
from treelearn.metrics import integrated_brier_score

# A smaller table is split twice, because its scores are noisy.
_ENOUGH_ROWS = 1000
PEER = "sksurv"
MODELS: dict[str, Callable[[], Any]] = {
    "cox": partial(HistGBDTSurvival, n_jobs=1, random_state=0),
    "aft": partial(HistGBDTSurvival, loss="aft", n_jobs=1, random_state=0),
    PEER: partial(GradientBoostingSurvivalAnalysis, random_state=0),
}


def list_tables() -> Iterator[tuple[str, pd.DataFrame, np.ndarray]]:
    if folder := os.environ.get("TREELEARN_DATA"):
        for name in ("gbsg", "flchain", "rotterdam"):
            X = pd.read_parquet(Path(folder, "tasks", f"survival-{name}.parquet"))
            yield name, X, Surv.from_arrays(X.pop("event"), X.pop("target"))
    for name in ("whas500", "veterans_lung_cancer", "aids", "breast_cancer"):
        X, y = getattr(datasets, f"load_{name}")()
        yield name, X, Surv.from_arrays(*(y[field] for field in y.dtype.names))


def cross_validate(name: str, X: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    """Return a model's mean concordance, Brier score and processor seconds."""
    if name == PEER:
        # The peer takes neither text nor missing values.
        X = pd.get_dummies(X).astype(float)
        X = X.fillna(X.median())
    n_repeats, results = 1 if len(y) > _ENOUGH_ROWS else 2, []
    splitter = RepeatedStratifiedKFold(n_splits=4, n_repeats=n_repeats, random_state=0)
    for training, test in splitter.split(X, y["event"]):
        start = time.process_time()
        model = MODELS[name]().fit(X.iloc[training], y[training])
        seconds = time.process_time() - start
        X_test, y_test = X.iloc[test], y[test]
        times = np.linspace(*np.quantile(y_test["time"][y_test["event"]], [0.1, 0.85]), 20)
        survival = [curve(times) for curve in model.predict_survival_function(X_test)]
        brier = integrated_brier_score(y_test, survival, times)
        results.append((model.score(X_test, y_test), brier, seconds))
    return np.mean(results, axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--tables", nargs="+", help="only those of these names")
    options = parser.parse_args()
    print(f"{'table':<20}", *(f"{name:>23}" for name in options.models))
    for table, X, y in list_tables():
        if table in (options.tables or [table]):
            results = (cross_validate(name, X, y) for name in options.models)
            cells = ("{:8.4f}{:7.4f}{:7.2f}s".format(*each) for each in results)
            print(f"{table:<20}", *cells, flush=True)
