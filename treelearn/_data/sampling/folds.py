"""The folds on which a booster compares its settings and learns its out-of-fold columns.

They are random, unless the user's ``cv`` gives them. If its splits go forward in time, no fold
trains on a row that is later than one it holds out. Every fold keeps each group on one side.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.errors import InputError
from treelearn._data.groups import check_several_groups
from treelearn._data.heavy_rows import clip_sizes
from treelearn._data.sampling.duplicates import find_originals, with_copies_grouped
from treelearn._data.sampling.splitting import (
    Folds,
    Holdout,
    Rows,
    Splits,
    UserSplits,
    find_first_rows,
    split_rows,
)
from treelearn._data.training import TrainingData

N_FOLDS = 5
# A column is cross-fitted on the user's folds only if they are this few. More would take long, and
# would approach leave-one-out, whose values give away each row's own target.
_MAX_CROSS_FITTING_FOLDS = 10
# The first rows of a time series are cut into blocks at these fractions. The earliest block has
# nothing to learn from, so it is the smallest.
_EARLY_CUTS = np.square(np.arange(1, 5) / 4)


@dataclass(frozen=True, slots=True)
class Fold:
    """One split of the rows. A row may be on neither side, as later rows are in a time series."""

    is_training: NDArray[np.bool_]
    is_held: NDArray[np.bool_]

    @classmethod
    def from_rows(cls, training: Rows, held: Rows, n_rows: int) -> Self:
        return cls(*(np.bincount(rows, minlength=n_rows) > 0 for rows in (training, held)))

    def to_rows(self) -> tuple[Rows, Rows]:
        return np.flatnonzero(self.is_training), np.flatnonzero(self.is_held)

    @property
    def has_both_sides(self) -> bool:
        return bool(self.is_training.any() and self.is_held.any())


def read_cv(data: TrainingData, given: UserSplits, seed: int) -> TrainingData:
    """Return the data with the splits of ``cv``, which may also be None or a number of folds."""
    if (cv := given.cv) is None:
        return data
    if isinstance(cv, int | np.integer):
        data = with_copies_grouped(data)
        pairs = [fold.to_rows() for fold in _draw_validation_folds(data, int(cv), seed)]
        splits = Splits.from_rows(pairs, data.table.n_rows)
    else:
        pairs = list(split_rows(data.n_input_rows, given))
        splits = Splits.from_rows(pairs, data.n_input_rows)
        splits = splits if data.kept_rows is None else splits.take(data.kept_rows)
    data = replace(data, splits=splits)
    if not any(fold.has_both_sides for fold in _list_folds(splits)):
        raise InputError(
            "cv must give a split with rows of positive weight on both sides, but it gives none "
            f"(n_samples={data.table.n_rows}). Note that a generator can be read only once."
        )
    if data.groups is None and data.clusters is None and not splits.is_forward:
        return replace(data, clusters=_find_implied_groups(data, splits))
    return data


def make_validation_folds(data: TrainingData, seed: int) -> list[Fold]:
    """Return the folds that validate a model. A caller that needs fewer takes the first ones.

    In a time series, the latest fold comes first.
    """
    if data.splits is None:
        return _draw_validation_folds(data, N_FOLDS, seed)
    check_several_groups(data.groups)
    folds = _list_folds(data.splits)
    if data.is_time_series and not any(fold.has_both_sides for fold in folds):
        # These are the training rows of the first split, which no other split divides.
        return _make_forward_folds(data, seed, 1)[::-1]
    if data.groups is not None and (originals := find_originals(data)) is not None:
        parts = keep_groups_together(data.splits, originals, seed)
        folds = [each[index % len(each)] for index, each in enumerate(parts) if each]
    folds = folds[::-1] if data.is_time_series else folds
    if folds := [fold for fold in folds if fold.has_both_sides]:
        return folds
    raise InputError(
        "No split in cv has rows on both sides once each of the groups is kept on one side. Use a "
        "splitter that takes groups, such as GroupKFold, or leave out groups."
    )


def take_enough_folds(folds: list[Fold], n_held_rows: float) -> list[Fold]:
    """Return as many of the first folds as it takes to hold out this many rows, or else all."""
    n_held = np.cumsum([np.count_nonzero(fold.is_held) for fold in folds])
    return folds[: n_held.searchsorted(n_held_rows) + 1]


def make_cross_fitting_folds(data: TrainingData, seed: int, n_blocks: int = 1) -> list[Fold]:
    """Return folds that give each row a value learned from other rows' targets.

    No row is held out twice. In a time series, the earliest rows are held out by no fold. If
    the table is in the order of time, each split gives `n_blocks` folds, of which the later ones
    learn from more recent rows.
    """
    if data.is_time_series:
        return _make_forward_folds(data, seed, n_blocks)
    if (splits := data.splits) is not None and len(splits.is_held) <= _MAX_CROSS_FITTING_FOLDS:
        folds = make_validation_folds(data, seed)
        if (np.sum([fold.is_held for fold in folds], axis=0) == 1).all():
            return folds
    return _draw_folds(data, N_FOLDS, seed)


def keep_groups_together(splits: Splits, groups: Rows, seed: int) -> list[list[Fold]]:
    """Return, for each split, the folds that stand for it and that divide no group.

    A group moves to the side on which a random one of its rows is. In a time series no row can
    change sides, so the earlier rows of a held-out group are left out of training instead.
    """
    folds = _list_folds(splits)
    if splits.is_forward:
        return [_separate_groups(fold, groups) for fold in folds]
    order, leaders = np.random.default_rng(seed).permutation(len(groups)), np.empty_like(groups)
    leaders[order] = order[find_first_rows(groups[order])]
    return [[Fold(fold.is_training[leaders], fold.is_held[leaders])] for fold in folds]


def hold_out(data: TrainingData, fraction: float, seed: int) -> tuple[TrainingData, TrainingData]:
    """Return the training rows and the validation rows of `draw_holdout`, or raise if it fails."""
    if not (fold := draw_holdout(data, fraction, seed)).has_both_sides:
        n_rows = data.table.n_rows
        few = f"rows (n_samples={n_rows})" if data.groups is None else "groups in each class"
        raise ValueError(
            f"There are too few {few} to set validation_fraction={fraction} aside. Give X_val and "
            "y_val, or set early_stopping=False."
        )
    return take_sides(data, fold)


def draw_holdout(data: TrainingData, fraction: float, seed: int) -> Fold:
    """Split the rows at random, stratified by class. Groups and copies stay on one side."""
    check_several_groups(data.groups)
    n_rows, strata = data.table.n_rows, data.strata
    rng = np.random.RandomState(seed)
    splits = split_rows(n_rows, Holdout(fraction), rng, strata=strata, groups=find_originals(data))
    return Fold.from_rows(*next(splits), n_rows)


def hold_out_groups(data: TrainingData, fraction: float) -> NDArray[np.float64]:
    """Return 1 for each row of the groups that a learner without a seed holds out, and else 0."""
    if not (fold := draw_holdout(data, fraction, 0)).has_both_sides:
        raise InputError("There are too few groups in each class to hold out whole groups.")
    return fold.is_held.astype(np.float64)


def take_sides(data: TrainingData, fold: Fold) -> tuple[TrainingData, TrainingData]:
    """Return a fold's training rows, and its held-out rows with any outlying weights lowered."""
    training, held = map(data.take, fold.to_rows())
    if not data.is_time_series:
        # What is left of the splits would not cover these rows. A time series keeps its order.
        training = replace(training, splits=None)
    return training, clip_sizes(held)


def _list_folds(splits: Splits) -> list[Fold]:
    return list(map(Fold, splits.is_training, splits.is_held))


def _find_implied_groups(data: TrainingData, splits: Splits) -> Rows | None:
    """Return the codes of the coarsest categorical column that no split divides, if there is one.

    Splits that were made by group say what the groups are, and statistics must respect those too.
    """
    n_categories, folds = data.schema.n_categories, _list_folds(splits)
    repeats = np.flatnonzero((n_categories > 1) & (2 * n_categories <= data.table.n_rows))
    for column in sorted(repeats.tolist(), key=n_categories.__getitem__):
        codes = np.nan_to_num(data.table.column(column) + 1).astype(np.intp)
        if not any(np.isin(codes[each.is_held], codes[each.is_training]).any() for each in folds):
            return codes
    return None


def _draw_folds(data: TrainingData, n_folds: int, seed: int) -> list[Fold]:
    """Return random folds that have similar targets. There are no more of them than groups."""
    check_several_groups(data.groups)
    n_rows, strata = data.table.n_rows, data.targets[:, 0]
    if data.groups is not None:
        means = np.bincount(data.groups, strata) / np.bincount(data.groups).clip(min=1)
        strata = means[data.groups]
    scheme = Folds(min(n_folds, n_rows))
    splits = split_rows(n_rows, scheme, seed, strata=strata, groups=find_originals(data))
    return [Fold.from_rows(training, held, n_rows) for training, held in splits if len(held)]


def _draw_validation_folds(data: TrainingData, n_folds: int, seed: int) -> list[Fold]:
    folds = _draw_folds(data, n_folds, seed)
    # Rows are assigned in order of their targets, so the middle fold is the most typical one.
    return folds[len(folds) // 2 :] + folds[: len(folds) // 2]


def _separate_groups(fold: Fold, groups: Rows) -> list[Fold]:
    """Return folds that hold out the same rows between them, and train on none of their groups.

    Where most groups go on from the training rows into the held-out ones, only some of them can be
    held out at once.
    """

    def holding(is_held: NDArray[np.bool_]) -> Fold:
        return Fold(fold.is_training & ~np.isin(groups, groups[is_held]), is_held)

    folds = [holding(fold.is_held)]
    if 2 * folds[0].is_training.sum() < fold.is_training.sum():
        distinct, codes = np.unique(groups, return_inverse=True)
        part_of = np.random.default_rng(0).permutation(len(distinct))[codes] % N_FOLDS
        folds = [holding(fold.is_held & (part_of == part)) for part in range(N_FOLDS)]
    return [each for each in folds if each.has_both_sides]


def _cut_into_blocks(fold: Fold, n_blocks: int) -> Iterator[Fold]:
    """Cut a fold's held-out rows into blocks, and move the end of its training rows with each.

    The gap between the training rows and the held-out ones stays the same.
    """
    (training, held), n_rows = fold.to_rows(), len(fold.is_held)
    for block in filter(len, np.array_split(held, n_blocks)):
        added = training[-1] + 1 + np.arange(block[0] - held[0])
        yield Fold.from_rows(np.r_[training, added], block, n_rows)


def _make_forward_folds(data: TrainingData, seed: int, n_blocks: int) -> list[Fold]:
    """Return folds in which a row learns from what the earliest split that holds it out trains on.

    The rows that no split holds out are cut into blocks if the table is in the order of time. If it
    is not, their order is unknown, and they are split at random.
    """
    assert data.splits is not None
    n_rows, originals, folds = data.table.n_rows, find_originals(data), []
    is_left = np.ones(n_rows, bool)
    for fold in _list_folds(data.splits):
        if fold.has_both_sides:
            folds.append(Fold(fold.is_training, fold.is_held & is_left))
            is_left &= ~fold.is_held
    if data.splits.is_in_row_order:
        folds = [block for fold in folds for block in _cut_into_blocks(fold, n_blocks)]
        left = np.flatnonzero(is_left)
        for start, stop in pairwise((_EARLY_CUTS * len(left)).astype(int).tolist()):
            if start < stop:
                folds.append(Fold.from_rows(np.arange(left[start]), left[start:stop], n_rows))
    else:
        is_early = folds[0].is_training & is_left if folds else is_left
        early = np.flatnonzero(is_early)
        groups = None if originals is None else originals[early]
        for training, held in split_rows(len(early), Folds(N_FOLDS), seed, groups=groups):
            folds.append(Fold.from_rows(early[training], early[held], n_rows))
        folds.append(Fold(is_early, is_left & ~is_early))
    if originals is not None:
        return [part for fold in folds for part in _separate_groups(fold, originals)]
    return [fold for fold in folds if fold.has_both_sides]
