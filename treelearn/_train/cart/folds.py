"""Make the folds that choose a tree's pruning.

A fold gives each row's part in training and its part in validation. A part is a mask, or the
fraction of each row's weight if the rows stand for many observations that are dealt out singly.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from treelearn._data.group_by import is_group_by
from treelearn._data.groups import check_several_groups
from treelearn._data.sampling.duplicates import find_originals
from treelearn._data.sampling.folds import make_validation_folds, read_cv
from treelearn._data.sampling.splitting import Folds, Rows, UserSplits, split_rows
from treelearn._data.training import TrainingData
from treelearn._data.weights import clip_outliers

Part = NDArray[np.bool_] | NDArray[np.float64]
Fold = tuple[Part, Part]


def draw_folds(data: TrainingData, n_folds: int, seed: int) -> Iterator[Fold]:
    """Yield random folds, which keep a row on the same side as its group and its copies."""
    check_several_groups(data.groups)
    counts = data.counts
    if counts is not None and data.groups is None and is_group_by(data.table, data.targets):
        return _deal_counts(counts, n_folds, seed)
    n_rows, rng = data.table.n_rows, np.random.RandomState(seed)
    splits = split_rows(n_rows, Folds(min(n_folds, n_rows)), rng, groups=find_originals(data))
    return _mask_splits(splits, data)


def read_folds(data: TrainingData, cv: UserSplits, seed: int) -> Iterator[Fold]:
    """Yield the folds of a user's ``cv``, changed where they would divide one of the groups."""
    if data.groups is not None:
        folds = make_validation_folds(read_cv(data, cv, seed), seed)
        return _mask_splits((fold.to_rows() for fold in folds), data)
    splits = split_rows(data.n_input_rows, cv)
    return _mask_splits(
        ((data.positions_of(train), data.positions_of(test)) for train, test in splits), data
    )


def scale_by_part(amounts: NDArray[np.float64] | None, part: Part) -> NDArray[np.float64] | None:
    """Return the weights or sizes of the rows in a part. Those of other rows are unused."""
    return amounts if amounts is None or part.dtype == bool else amounts * part


def _deal_counts(counts: NDArray[np.float64], n_folds: int, seed: int) -> Iterator[Fold]:
    """Deal the observations of a group-by into folds, as the rows that it came from would be."""
    remaining, rng = counts.astype(np.int64), np.random.default_rng(seed)
    for n_left in range(min(n_folds, int(counts.sum())), 0, -1):
        held_out = rng.binomial(remaining, 1 / n_left)
        remaining -= held_out
        yield (counts - held_out) / counts, held_out / counts


def _mask_splits(splits: Iterable[tuple[Rows, Rows]], data: TrainingData) -> Iterator[Fold]:
    """Turn row numbers into masks, with each row of outlying size moved to the training side.

    Such a row's own loss would choose the pruning, and a tree without it has alphas on another
    scale.
    """
    is_outlier = np.False_ if data.sizes is None else clip_outliers(data.sizes) < data.sizes
    for train, test in splits:
        is_training, is_held_out = np.zeros((2, data.table.n_rows), bool)
        is_training[train] = is_held_out[test] = True
        yield is_training | is_outlier, is_held_out & ~is_outlier
