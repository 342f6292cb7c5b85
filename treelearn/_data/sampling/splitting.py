"""Split rows into those that train a model and those that validate it.

Every inner split of a fit goes through `split_rows`: early stopping, tuning, CART's pruning,
`CatEncoder`, deep forests and Dask. A scheme says how to split, and `groups` says which rows must
stay on the same side.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator, RandomState
from numpy.typing import NDArray
from sklearn.model_selection import check_cv

from treelearn._data.errors import InputError
from treelearn._data.ranks.ranks import starts_of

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
    """The splits of a user's ``cv``, which is given `X` and `y` as the user passed them."""

    cv: Any
    X: Any
    y: Any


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
    try:
        for train, test in check_cv(scheme.cv).split(scheme.X, scheme.y):
            train, test = (rows[np.asarray(side) if len(side) else []] for side in (train, test))
            yield train, test
    except TypeError as error:
        raise InputError(f"cv must give (train, test) pairs of indices: {error}") from None
    except IndexError as error:
        raise InputError(f"A split in cv does not fit the rows of X: {error}") from None
