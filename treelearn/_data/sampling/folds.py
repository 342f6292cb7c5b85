"""The folds on which a booster compares its settings and learns its out-of-fold columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.sampling.duplicates import find_originals
from treelearn._data.sampling.splitting import Folds, Rows, split_rows
from treelearn._data.training import TrainingData

N_FOLDS = 5


@dataclass(frozen=True, slots=True)
class Fold:
    """One split of the rows. A row may be on neither side, as later rows are in a time series."""

    is_training: NDArray[np.bool_]
    is_held: NDArray[np.bool_]

    @classmethod
    def from_rows(cls, training: Rows, held: Rows, n_rows: int) -> Self:
        return cls(*(np.bincount(rows, minlength=n_rows) > 0 for rows in (training, held)))


def make_validation_folds(data: TrainingData, seed: int) -> list[Fold]:
    """Return the folds that validate a model. A caller that needs fewer takes the first ones."""
    folds = make_cross_fitting_folds(data, seed)
    # Rows are assigned in order of their targets, so the middle fold is the most typical one.
    return folds[N_FOLDS // 2 :] + folds[: N_FOLDS // 2]


def make_cross_fitting_folds(data: TrainingData, seed: int) -> list[Fold]:
    """Return folds that give each row a value learned from other rows' targets.

    No row is held out twice. The folds have similar targets, and keep each group together.
    """
    n_rows, strata = data.table.n_rows, data.targets[:, 0]
    splits = split_rows(n_rows, Folds(N_FOLDS), seed, strata=strata, groups=find_originals(data))
    return [Fold.from_rows(*split, n_rows) for split in splits]
