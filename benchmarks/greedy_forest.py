"""Time RGF against rgf_python on numeric tables of a few thousand rows, on one thread.

Usage: ``python benchmarks/greedy_forest.py [table ...]``. The real tables need ``$TREELEARN_DATA``.
"""

import os
import resource
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import rgf.sklearn
from sklearn.metrics import log_loss

from treelearn import RGFClassifier

REAL_TABLES = ["ozone-eighthr", "qsar-biodegradation", "wilt", "ringnorm"]
_MAX_ROWS, _N_RUNS = 4660, 3


def make_word_counts():
    """Return a table shaped like spambase: 54 percentages, mostly 0, and 3 skewed amounts."""
    rng = np.random.default_rng(0)
    y, lengths = rng.random(_MAX_ROWS) < 0.4, rng.lognormal(5, 0.9, (_MAX_ROWS, 1))
    log_rates = rng.normal(-7, 1.2, 54) + np.outer(y - 0.5, rng.normal(0, 1, 54))
    rates = np.exp(log_rates) * rng.gamma(0.5, 3, log_rates.shape)
    shares = 100 * rng.poisson(lengths * rates) / lengths
    amounts = rng.lognormal([0.8, 2.5, 4.5] + 0.6 * y[:, None], 1)
    parts = shares[:, :48].round(2), shares[:, 48:].round(3), amounts[:, :1].round(3)
    return np.hstack([*parts, amounts[:, 1:].round()]), y


def load(name):
    if name == "word-counts":
        return make_word_counts()
    X = pd.read_parquet(Path(os.environ["TREELEARN_DATA"], "suite", f"{name}.parquet"))
    X = X.sample(min(len(X), _MAX_ROWS), random_state=0)
    y = X.pop("target").factorize()[0]
    return X.to_numpy(float), y


def count_seconds():
    """Return the processor time so far, with that of the peer, which runs as a child process."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def compare(name):
    """Return the figures of one table. The two libraries take turns."""
    (X, y), seconds = load(name), []
    n_test, models = len(X) // 4, [RGFClassifier(n_jobs=1), rgf.sklearn.RGFClassifier(n_jobs=1)]
    for model in models * _N_RUNS:
        start = count_seconds()
        model.fit(X[n_test:], y[n_test:])
        seconds.append(count_seconds() - start)
    ours, peer = np.median(np.reshape(seconds, (-1, 2)), axis=0)
    losses = [log_loss(y[:n_test], model.predict_proba(X[:n_test])) for model in models]
    return {
        "shape": X[n_test:].shape,
        "zeros": np.mean(X == 0),
        "seconds": ours,
        "speedup": peer / ours,
        "loss": losses[0],
        "peer's loss": losses[1],
    }


if __name__ == "__main__":
    names = sys.argv[1:] or ["word-counts", *REAL_TABLES * ("TREELEARN_DATA" in os.environ)]
    print(
        pd.DataFrame.from_dict({name: compare(name) for name in names}, "index")
        .round(4)
        .to_string()
    )
