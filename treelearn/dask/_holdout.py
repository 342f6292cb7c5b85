"""Choose the rows that early stopping holds out, so that their copies do not stay in training.

A table that is small enough is searched for copies and near-copies as on one machine. In a larger
one, equal rows are held out together by their fingerprints, and near-copies are searched for only
within each partition. If the user gave groups, those are held out whole instead.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.sampling.duplicates import find_originals
from treelearn._data.sampling.fingerprints import add_targets
from treelearn._data.sampling.folds import hold_out
from treelearn._data.sampling.splitting import BernoulliHoldout, split_rows
from treelearn._data.training import TrainingData
from treelearn.dask._dataset import Dataset
from treelearn.dask._samples import examine_sample, fingerprint_rows


@dataclass(frozen=True)
class HoldoutRule:
    """What a worker needs in order to tell which rows of a partition are held out."""

    fraction: float
    seed: int
    #: Whether the whole table has been searched for copies, and not just a sample.
    is_whole: bool
    #: If the searched rows have copies, these are the fingerprints of those held out among them.
    held: NDArray[np.uint64] | None

    @classmethod
    def learn(cls, dataset: Dataset, sample_fraction: float, fraction: float, seed: int) -> Self:
        held = examine_sample(dataset, sample_fraction, partial(_hold_out_copies, fraction, seed))
        return cls(fraction, seed, sample_fraction == 1, held)

    def mark_held(self, data: TrainingData, partition_seed: int) -> NDArray[np.bool_]:
        n_rows = data.table.n_rows
        originals = None if self.is_whole else find_originals(data)
        if self.held is None:
            # Rows that are equal only by chance must fall on both sides, so no hash is used.
            scheme, is_held = BernoulliHoldout(self.fraction), np.zeros(n_rows, bool)
            is_held[next(split_rows(n_rows, scheme, partition_seed, groups=originals))[1]] = True
            return is_held
        fingerprints = _fingerprint_with_targets(data)
        if self.is_whole:
            return np.isin(fingerprints, self.held)
        draws = add_targets(fingerprints, np.full((n_rows, 1), self.seed))
        is_held = draws < self.fraction * 2.0**64
        return is_held if originals is None else is_held[originals]


@dataclass(frozen=True)
class GroupHoldoutRule:
    """A rule that holds out whole groups, wherever their rows are."""

    fraction: float
    seed: int
    #: These are the keys of the groups in a sample, and of those held out among them. They are
    #: chosen as on one machine, so that a few large groups are divided properly too.
    sampled: NDArray[np.intp]
    held: NDArray[np.intp]

    @classmethod
    def learn(cls, dataset: Dataset, sample_fraction: float, fraction: float, seed: int) -> Self:
        keys = examine_sample(dataset, sample_fraction, partial(_hold_out_groups, fraction, seed))
        return cls(fraction, seed, *(keys or np.empty((2, 0), np.intp)))

    def mark_held(self, data: TrainingData, partition_seed: int) -> NDArray[np.bool_]:
        keys = data.groups
        assert keys is not None
        draws = add_targets(keys.astype(np.uint64), np.full((len(keys), 1), self.seed))
        is_drawn = draws < self.fraction * 2.0**64
        return np.where(np.isin(keys, self.sampled), np.isin(keys, self.held), is_drawn)


def _hold_out_groups(fraction: float, seed: int, data: TrainingData) -> tuple[Any, Any]:
    """Return the keys of all the groups in a sample, and of those that are held out."""
    assert data.groups is not None
    keys, codes = np.unique(data.groups, return_inverse=True)
    _, held = hold_out(replace(data, groups=codes), fraction, seed)
    return keys, np.unique(keys[held.groups])


def _hold_out_copies(fraction: float, seed: int, data: TrainingData) -> NDArray[np.uint64] | None:
    if (originals := find_originals(data)) is None:
        return None
    _, held = hold_out(replace(data, clusters=originals), fraction, seed)
    return np.unique(_fingerprint_with_targets(held))


def _fingerprint_with_targets(data: TrainingData) -> NDArray[np.uint64]:
    return add_targets(fingerprint_rows(data), data.targets)
