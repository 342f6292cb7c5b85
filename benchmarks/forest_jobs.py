"""Compare the quantile and survival forests with quantile-forest and scikit-survival.

Every model runs at its defaults on one thread, and times are processor seconds. The tables come
from $TREELEARN_DATA. scikit-survival needs gigabytes for a few thousand rows, so see ``--rows``.
"""

import argparse
import os
import pickle
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from quantile_forest import RandomForestQuantileRegressor
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import train_test_split
from sksurv.ensemble import RandomSurvivalForest as PeerSurvivalForest
from sksurv.util import Surv

from treelearn import QuantileForestRegressor, RandomSurvivalForest

QUANTILES = [0.05, 0.5, 0.95]
REGRESSION_TABLES = [
    *("bench/ames", "bench/california-housing", "bench/cpu-act", "bench/diamonds"),
    *("suite/abalone", "suite/elevators", "suite/kin8nm", "suite/pol", "suite/stock"),
]
SURVIVAL_TABLES = ["tasks/survival-gbsg", "tasks/survival-rotterdam", "tasks/survival-flchain"]


def read_table(name: str, max_rows: int | None, seed: int) -> pd.DataFrame:
    table = pd.read_parquet(Path(os.environ["TREELEARN_DATA"], f"{name}.parquet"))
    return table.sample(frac=1, random_state=seed)[:max_rows]


def as_numbers(X: pd.DataFrame) -> pd.DataFrame:
    """Replace each category by its code, for the peers."""
    texts = X.select_dtypes(exclude="number")
    return X.assign(**{name: texts[name].astype("category").cat.codes for name in texts})


def measure_quantiles(model: Any, X: pd.DataFrame, y: pd.Series) -> dict[str, float]:
    X_train, X_test, y_train, y_test = train_test_split(X, y, shuffle=False)
    start = time.process_time()
    found = model.fit(X_train, y_train).predict(X_test, quantiles=QUANTILES).T
    seconds = time.process_time() - start
    pairs = zip(found, QUANTILES, strict=True)
    return {
        "seconds": seconds,
        "pinball": np.mean([mean_pinball_loss(y_test, at, alpha=q) for at, q in pairs]),
        "coverage": y_test.between(found[0], found[-1]).mean(),
    }


def measure_survival(model: Any, X: pd.DataFrame, y: Any) -> dict[str, float]:
    X_train, X_test, y_train, y_test = train_test_split(X, y, shuffle=False)
    start = time.process_time()
    model.fit(X_train, y_train)
    seconds = time.process_time() - start
    # Arrays that are pickled out of band are counted without being copied.
    arrays: list[pickle.PickleBuffer] = []
    n_bytes = len(pickle.dumps(model, 5, buffer_callback=arrays.append))
    n_bytes += sum(each.raw().nbytes for each in arrays)
    return {"seconds": seconds, "MB": n_bytes / 1e6, "concordance": model.score(X_test, y_test)}


def compare_quantiles(X: pd.DataFrame, seed: int) -> dict[str, dict[str, float]]:
    y = X.pop("target")
    # The peer refuses missing values.
    filled = as_numbers(X).fillna(X.median(numeric_only=True))
    return {
        "ours": measure_quantiles(QuantileForestRegressor(random_state=seed, n_jobs=1), X, y),
        "peer": measure_quantiles(RandomForestQuantileRegressor(random_state=seed), filled, y),
    }


def compare_survival(X: pd.DataFrame, seed: int) -> dict[str, dict[str, float]]:
    y = Surv.from_arrays(X.pop("event"), X.pop("target"))
    return {
        "ours": measure_survival(RandomSurvivalForest(random_state=seed, n_jobs=1), X, y),
        "peer": measure_survival(PeerSurvivalForest(random_state=seed), as_numbers(X), y),
    }


def main() -> None:
    jobs = {
        "quantiles": (compare_quantiles, REGRESSION_TABLES),
        "survival": (compare_survival, SURVIVAL_TABLES),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--tables", default="", help="run only the tables whose name has this text")
    parser.add_argument("--rows", type=int, help="use at most this many rows of each table")
    parser.add_argument("--splits", type=int, default=3, help="the number of random splits")
    options = parser.parse_args()
    compare, names = jobs[options.job]
    for name in (name for name in names if options.tables in name):
        runs = [compare(read_table(name, options.rows, at), at) for at in range(options.splits)]
        means = sum(map(pd.DataFrame, runs)) / len(runs)
        means["peer / ours"] = means["peer"] / means["ours"]
        print(f"{name}\n{means.round(4).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
