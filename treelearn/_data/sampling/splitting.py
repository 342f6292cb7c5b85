"""Split rows into those that train a model and those that validate it.

Every inner split of a fit goes through `split_rows`: early stopping, tuning, CART's pruning,
`CatEncoder`, deep forests and Dask. A scheme says how to split, and `groups` says which rows must
stay on the same side.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.random import Generator, RandomState
from numpy.typing import NDArray
from sklearn.model_selection import check_cv

from treelearn._data.errors import InputError
from treelearn._data.ranks.ranks import starts_of
from treelearn._data.targets import open_vectors

Rows = NDArray[np.intp]


@dataclass(frozen=True, slots=True)
class Holdout:
    """One split, which holds out a fraction of each stratum and leaves each a training row."""

    fraction: float


@dataclass(frozen=True, slots=True)
class BernoulliHoldout:
    """One split, in which each row is held out with some probability, whatever its stratum.

    It suits a partition of a larger table, since its rounding errors do not add up.
    """

    probability: float


@dataclass(frozen=True, slots=True)
class Folds:
    """K-fold cross-validation. If there are fewer rows than folds, the last folds are empty."""

    n_folds: int


@dataclass(frozen=True, slots=True)
class UserSplits:
    """The splits of a user's ``cv``, which is given the arguments as the user passed them."""

    cv: Any
    X: Any
    y: Any
    groups: Any = None


@dataclass(frozen=True, slots=True)
class Splits:
    """Splits as masks of the shape (n_splits, n_rows), with what they show about time."""

    is_training: NDArray[np.bool_]
    is_held: NDArray[np.bool_]
    #: This is true if the rows can be put in an order in which every split trains on earlier rows
    #: than it holds out. The splits are then listed from the earliest to the latest.
    is_forward: bool
    #: This is true if the table has its rows in such an order.
    is_in_row_order: bool

    @classmethod
    def from_rows(cls, pairs: Sequence[tuple[Rows, Rows]], n_rows: int) -> Self:
        """Keep those of the pairs of training and held-out rows in which neither is empty."""
        pairs = [(training, held) for training, held in pairs if len(training) and len(held)]
        is_training, is_held = np.zeros((2, len(pairs), n_rows), bool)
        for index, (training, held) in enumerate(pairs):
            is_training[index, training] = is_held[index, held] = True
        if (is_training & is_held).any():
            raise InputError("A split in cv has a row on both sides, which would leak.")
        if (order := _order_in_time(is_training, is_held)) is None:
            return cls(is_training, is_held, False, False)
        is_in_row_order = all(training.max() < held.min() for training, held in pairs)
        return cls(is_training[order], is_held[order], True, is_in_row_order)

    def take(self, rows: NDArray[np.integer]) -> Self:
        return replace(
            self,
            is_training=self.is_training.take(rows, axis=1),
            is_held=self.is_held.take(rows, axis=1),
            is_in_row_order=self.is_in_row_order and bool((rows[1:] >= rows[:-1]).all()),
        )


def _order_in_time(is_training: NDArray[np.bool_], is_held: NDArray[np.bool_]) -> Rows | None:
    """Return the splits from the earliest to the latest, or None if they have no such order.

    A split is among the latest if no other trains on a row that it holds out. Those are set aside
    again and again. In K-fold cross-validation there is none to begin with.
    """
    remaining, order = np.argsort(is_training.sum(axis=1), kind="stable"), np.empty(0, np.intp)
    n_trainers = is_training.sum(axis=0)
    while len(remaining):
        is_latest = ~(is_held[remaining] & (n_trainers > 0)).any(axis=1)
        if not is_latest.any():
            return None
        n_trainers -= is_training[remaining[is_latest]].sum(axis=0)
        remaining, order = remaining[~is_latest], np.r_[remaining[is_latest], order]
    return order


def split_rows(
    n_rows: int,
    scheme: Holdout | BernoulliHoldout | Folds | UserSplits,
    rng: Generator | RandomState | int = 0,
    *,
    strata: NDArray[Any] | None = None,
    groups: NDArray[np.integer] | None = None,
) -> Iterator[tuple[Rows, Rows]]:
    """Yield the training rows and the held-out rows of each split.

    Parameters
    ----------
    n_rows
        The number of rows to split.
    scheme
        How to split them.
    rng
        The source of random numbers, or a seed for one.
    strata
        A value for each row by which the splits are balanced. `Holdout` takes class codes, and
        `Folds` also takes a numeric target. A group belongs to the stratum of its first row.
    groups
        An integer for each row. Rows with the same one are never on both sides of a split.
    """
    if isinstance(scheme, UserSplits):
        for train, test in _read_user_splits(scheme, n_rows):
            yield (train if groups is None else train[~np.isin(groups[train], groups[test])]), test
        return
    rng = rng if isinstance(rng, RandomState) else np.random.default_rng(rng)
    first_of = None if groups is None else find_first_rows(groups)
    if isinstance(scheme, BernoulliHoldout):
        fold_of = np.where(rng.random(n_rows) < scheme.probability, 0, -1)
    else:
        # Only the first row of each group is assigned here. The others follow it below.
        order = rng.permutation(n_rows)
        order = order if first_of is None else order[first_of[order] == order]
        fold_of = np.empty(n_rows, np.intp)
        if isinstance(scheme, Holdout):
            _assign_holdout(fold_of, order, scheme.fraction, strata)
        elif strata is None and first_of is None:
            fold_of = order % scheme.n_folds
        else:
            fold_of[_sort_by(order, strata)] = np.arange(len(order)) % scheme.n_folds
    fold_of = fold_of if first_of is None else fold_of[first_of]
    for fold in range(scheme.n_folds if isinstance(scheme, Folds) else 1):
        yield np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)


def find_first_rows(groups: NDArray[np.integer]) -> Rows:
    """Return, for each row, the first row of its group."""
    _, firsts, group_of = np.unique(groups, return_index=True, return_inverse=True)
    return firsts[group_of]


def _assign_holdout(
    fold_of: Rows, order: Rows, fraction: float, strata: NDArray[Any] | None
) -> None:
    """Put the first rows of each stratum, in a random `order`, in fold 0 and the rest in none."""
    counts = np.array([len(order)]) if strata is None else np.bincount(strata[order])
    order, starts = _sort_by(order, strata), starts_of(counts)
    # Rounding the running total lets many small classes give their fraction between them.
    n_held = np.diff(np.ceil(starts * fraction - 1e-9)).clip(max=counts - 1)
    fold_of[order] = np.where(np.arange(len(order)) < (starts[:-1] + n_held).repeat(counts), 0, -1)


def _sort_by(rows: Rows, strata: NDArray[Any] | None) -> Rows:
    return rows if strata is None else rows[np.argsort(strata[rows], kind="stable")]


def _read_user_splits(scheme: UserSplits, n_rows: int) -> Iterator[tuple[Rows, Rows]]:
    """Yield each split as row numbers, whether ``cv`` gives those or masks."""
    rows = np.arange(n_rows)
    # A splitter of the user's own need not take groups.
    groups = [] if scheme.groups is None else open_vectors(scheme.groups, "groups")[0]
    try:
        with warnings.catch_warnings():
            # The caller keeps the groups together where the splitter does not.
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            splits = check_cv(scheme.cv).split(scheme.X, scheme.y, *groups)
        for train, test in splits:
            train, test = (rows[np.asarray(side) if len(side) else []] for side in (train, test))
            yield train, test
    except TypeError as error:
        raise InputError(f"cv must give (train, test) pairs of indices: {error}") from None
    except IndexError as error:
        raise InputError(f"A split in cv does not fit the rows of X: {error}") from None
