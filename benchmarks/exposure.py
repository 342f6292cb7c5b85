"""Compare Poisson models with an offset on the car claims, at the defaults and on one thread.

Usage: ``python benchmarks/exposure.py``, with ``$TREELEARN_DATA`` set.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.metrics import mean_poisson_deviance

from treelearn import GBDTRegressor, HistGBDTRegressor


def main() -> None:
    X = pd.read_parquet(Path(os.environ["TREELEARN_DATA"], "tasks", "exposure-car-claims.parquet"))
    y, is_test, offsets = X.pop("target"), X.pop("test"), np.log(X.pop("exposure"))
    X, is_train = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category")), ~is_test

    # LightGBM neither fits a start given the offsets nor adds them in predict, so both happen here.
    start = offsets + np.log(y[is_train].sum() / np.exp(offsets[is_train]).sum())
    peer = LGBMRegressor(objective="poisson", verbose=-1, n_jobs=1)
    peer.fit(X[is_train], y[is_train], init_score=start[is_train])
    predictions = {
        "one rate for all": np.exp(start),
        "LightGBM": np.exp(start + peer.predict(X, raw_score=True)),
    }
    X = X.assign(log_exposure=offsets)
    for cls in (HistGBDTRegressor, GBDTRegressor):
        model = cls(loss="poisson", offset="log_exposure", random_state=0, n_jobs=1)
        predictions[cls.__name__] = model.fit(X[is_train], y[is_train]).predict(X)

    print(f"{'':<20}{'held-out deviance':>20}{'training total / claims':>26}")
    for name, predicted in predictions.items():
        deviance = mean_poisson_deviance(y[is_test], predicted[is_test])
        print(f"{name:<20}{deviance:>20.4f}{predicted[is_train].sum() / y[is_train].sum():>26.4f}")


if __name__ == "__main__":
    main()
