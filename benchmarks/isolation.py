"""Compare IsolationForest with scikit-learn's on the anomaly sets, on one thread.

    TREELEARN_DATA=... python benchmarks/isolation.py [--seeds 10]

Each forest is fitted on all the rows of ``tasks/anomaly-*.parquet``, without their labels, and then
scores those rows for the first time. AUC is the mean over the seeds, and times are medians.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest as PeerForest
from sklearn.metrics import roc_auc_score

from treelearn import IsolationForest


def measure(forest, X, is_anomaly):
    """Return the AUC, and the milliseconds of the fit and of the scoring."""
    start = time.process_time()
    forest.fit(X)
    fitted = time.process_time()
    scores = forest.score_samples(X)
    scored = time.process_time()
    return roc_auc_score(is_anomaly, -scores), 1000 * (fitted - start), 1000 * (scored - fitted)


def compare(path, n_seeds):
    """Return the figures of one set. The two forests take turns."""
    X = pd.read_parquet(path)
    is_anomaly = X.pop("target")
    runs = np.array(
        [
            [
                measure(cls(n_jobs=1, random_state=seed), X, is_anomaly)
                for cls in (IsolationForest, PeerForest)
            ]
            for seed in range(n_seeds)
        ]
    )
    (auc, peer_auc), (ours, peer) = runs[:, :, 0].mean(axis=0), np.median(runs[:, :, 1:], axis=0)
    return {
        "rows": len(X),
        "AUC": auc,
        "peer's AUC": peer_auc,
        "fit ms": ours[0],
        "score ms": ours[1],
        "fit speedup": peer[0] / ours[0],
        "score speedup": peer[1] / ours[1],
        "total speedup": peer.sum() / ours.sum(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=10)
    n_seeds = parser.parse_args().seeds
    paths = sorted(Path(os.environ["TREELEARN_DATA"], "tasks").glob("anomaly-*.parquet"))
    results = {path.stem.removeprefix("anomaly-"): compare(path, n_seeds) for path in paths}
    table = pd.DataFrame.from_dict(results, orient="index")
    print(table.round(3).to_string())
    print("Mean AUC: {:.4f}, against {:.4f}".format(*table[["AUC", "peer's AUC"]].mean()))


if __name__ == "__main__":
    main()
