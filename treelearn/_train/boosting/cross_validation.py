"""Boost on the training rows of a fold, while its held-out rows are scored.

Held-out rows stay in the binned table, as rows that are never drawn. One table therefore serves all
folds, and the trees of a fold are never kept or traversed.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from treelearn._data.heavy_rows import clip_sizes
from treelearn._data.sampling.folds import Fold
from treelearn._data.training import TrainingData
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.boosting.callbacks import LossHistory
from treelearn._train.boosting.loop import Plan, boost
from treelearn._train.losses.base import Loss, ScoredRows


def start_fold(data: TrainingData, loss: Loss, fold: Fold, thread_pool: ThreadPool) -> ScoredRows:
    """Return all the rows at their initial scores, with the loss measured on the held-out ones."""
    rows = ScoredRows.from_base(data, loss, thread_pool)
    if data.is_time_series:
        # The initial scores of all the rows would tell the level of a trend's future.
        with np.errstate(all="ignore"):
            base = loss.initial_scores(data.take(fold.to_rows()[0]).y)
        rows.scores += np.where(np.isfinite(base), base - loss.base, 0)[:, None]
    # One very heavy row would otherwise decide the held-out loss alone.
    weights = clip_sizes(data).weights
    weights = np.where(fold.is_held, 1.0 if weights is None else weights, 0)
    rows.y, rows.is_training = replace(rows.y, weights=weights), fold.is_training
    return rows


def boost_fold(plan: Plan, rows: ScoredRows, seed: int) -> Iterator[float]:
    """Yield the held-out loss of rows from `start_fold`, before the first round and after each."""
    history = LossHistory(rows.update())
    yield history.losses[0]
    for _ in boost(plan, rows, lambda index: seed | index + 1, [history]):
        yield history.losses[-1]


def fold_seed(seed: int, fold: int) -> int:
    """Return the seed of a fold's rounds, which differ from those of the final fit."""
    return seed << 32 | (fold + 1) << 28
