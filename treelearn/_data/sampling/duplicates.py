"""Find copies of rows, so that validation can keep them on the same side of a split.

Holding out a row without its copies would leak its target: they either repeat the target, or reveal
what it is not. There are two policies. `find_originals` reports exact copies only if chance does
not explain them. `DuplicateGroups` always groups the rows that no tree can tell apart. Both also
keep together the user's groups or, without those, the rows that `near_copies` finds.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from treelearn._data.free_text import with_texts_as_categories
from treelearn._data.groups import check_several_groups
from treelearn._data.sampling.bootstrap import BootstrapSampler
from treelearn._data.sampling.column_blocks import ColumnBlock, read_column_blocks
from treelearn._data.sampling.fingerprints import add_targets, fingerprint_cells
from treelearn._data.sampling.near_copies import group_near_copies
from treelearn._data.sampling.splitting import Folds, UserSplits, find_first_rows, split_rows
from treelearn._data.table import Table
from treelearn._data.training import TrainingData

#: Two masks of shape (n_folds, n_groups): the groups that each fold holds out, and those that it
#: may train on.
GroupFolds = tuple[NDArray[np.bool_], NDArray[np.bool_]]

# Copies do no harm if they make up less than this fraction of the rows.
_MIN_REPEATED_FRACTION = 0.01
# Repeated rows count as copies only if chance explains at most this fraction of them.
_MAX_CHANCE_FRACTION = 0.1


def group_equal_rows(
    fingerprints: NDArray[np.uint64],
) -> tuple[NDArray[np.uint64], NDArray[np.intp], NDArray[np.intp]]:
    """Return each group's fingerprint, each group's first row, and each row's group.

    Groups are numbered in the order of their fingerprints, so the order of the rows has no effect.
    """
    return np.unique(fingerprints, return_index=True, return_inverse=True)


def group_equal_cells(table: Table) -> NDArray[np.intp]:
    """Return each row's group among the rows whose cells are all equal."""
    return group_equal_rows(fingerprint_cells(table, np.arange(table.n_columns, dtype=np.int32)))[2]


def find_originals(data: TrainingData) -> NDArray[np.intp] | None:
    """Return for each row the first row of its cluster, or None if every row is on its own.

    A cluster holds a row with its copies and near-copies, or with its group and that group's
    copies if the user gave groups.
    """
    clusters = _find_clusters(data) if data.clusters is None else data.clusters
    if clusters is None or (clusters[1:] > clusters[:-1]).all():
        return None
    originals = find_first_rows(clusters)
    return originals if (originals != np.arange(len(clusters))).any() else None


def with_copies_grouped(data: TrainingData) -> TrainingData:
    """Return the data with its `clusters`, so that no later step searches for them."""
    if data.clusters is not None:
        return data
    clusters = _find_clusters(data)
    return replace(data, clusters=np.arange(data.table.n_rows) if clusters is None else clusters)


def _find_clusters(data: TrainingData) -> NDArray[np.intp] | None:
    """Return a cluster number for each row, or None if each row is on its own.

    Near-copies are only a guess at the groups, which is not needed where the user names them. In a
    time series, it is no leak to learn from an earlier copy.
    """
    if data.is_time_series:
        return data.groups
    if data.groups is None:
        return _group_copies(data)
    equal = _group_exact_copies(data)
    return data.groups if equal is None else _join_groups(data.groups, equal)


def _join_groups(groups: NDArray[np.intp], equal: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return each row's cluster, in which the groups that have `equal` rows are joined.

    Such links can form a chain through most of the table, which would leave too little to validate
    on. The groups of that chain stay apart.
    """
    n_groups = int(groups.max()) + 1
    ends = groups, groups[find_first_rows(equal)]
    links = coo_array((np.ones(len(groups), bool), ends), shape=(n_groups, n_groups))
    joined = connected_components(links, directed=False)[1][groups].astype(np.intp)
    return np.where(2 * np.bincount(joined)[joined] > len(groups), n_groups + groups, joined)


def _group_copies(data: TrainingData) -> NDArray[np.intp] | None:
    """Return a group number for each row, or None if no rows seem to be copies or near-copies."""
    equal, data = _group_exact_copies(data), with_texts_as_categories(data)
    if equal is None:
        return group_near_copies(data)
    _, first_rows, group_of = np.unique(equal, return_index=True, return_inverse=True)
    near = group_near_copies(data.take(first_rows))
    return equal if near is None else near[group_of]


def _group_exact_copies(data: TrainingData) -> NDArray[np.intp] | None:
    """Return for each row the first row that equals it, or None if no rows seem to be copies.

    Rows may also be equal by chance. Copies differ from those in two ways: they agree in their
    targets, and there are far more of them than independent columns would produce.
    """
    # Free texts that seldom repeat, and so are not categories, are never equal by chance.
    may_be_chance = all(data.schema.n_categories[at] >= 0 for at in data.schema.text_columns)
    data = with_texts_as_categories(data)
    table, n_rows = data.table, data.table.n_rows
    fingerprints = fingerprint_cells(table, np.arange(table.n_columns, dtype=np.int32))
    n_repeats = _count_repeats(fingerprints)
    if n_repeats < _MIN_REPEATED_FRACTION * n_rows:
        return None
    # A conflict is a row that repeats the cells of another, but with a new target.
    n_conflicts = n_repeats - _count_repeats(add_targets(fingerprints, data.targets))
    if n_conflicts > _MAX_CHANCE_FRACTION * n_repeats * (1 - _chance_of_match(data.targets[:, 0])):
        return None
    # Estimate how many pairs of rows would be equal if the columns were independent.
    n_expected = n_rows * n_rows / 2 if may_be_chance else 0
    for block in read_column_blocks(table):
        n_expected *= _chance_of_matching_row(block)
        if n_expected < _MAX_CHANCE_FRACTION * n_repeats:
            _, first_rows, group_of = group_equal_rows(fingerprints)
            return first_rows[group_of]
    return None


def _count_repeats(fingerprints: NDArray[np.uint64]) -> int:
    """Count the rows that equal an earlier one. This needs only a sort, unlike grouping them."""
    return int(np.count_nonzero(np.diff(np.sort(fingerprints)) == 0))


def _chance_of_match(values: NDArray[np.number]) -> float:
    """Return the probability that two values drawn at random are equal."""
    return float(np.square(np.unique(values, return_counts=True)[1] / len(values)).sum())


def _chance_of_matching_row(block: ColumnBlock) -> float:
    """Return the probability that two random rows are equal, if the columns are independent."""
    distinct, codes = np.unique(block.values, return_inverse=True)
    columns = np.arange(len(block.starts)).repeat(block.lengths)
    keys, key_of = np.unique(columns * len(distinct) + codes, return_inverse=True)
    fractions = np.bincount(key_of, block.count_cells()) / block.n_rows
    return float(np.bincount(keys // len(distinct), np.square(fractions)).prod())


@dataclass(frozen=True, slots=True)
class KnownRows:
    """The distinct rows of a training table, as sorted fingerprints of their cells in `columns`."""

    columns: NDArray[np.int32]
    fingerprints: NDArray[np.uint64]

    def find(self, table: Table) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the rows of a table that were in the training table, and the group of each."""
        fingerprints = fingerprint_cells(table, self.columns)
        groups = np.searchsorted(self.fingerprints, fingerprints)
        rows = np.flatnonzero(self.fingerprints.take(groups, mode="clip") == fingerprints)
        return rows, groups[rows]

    def to_state(self) -> dict[str, Any]:
        return {"columns": self.columns, "prints": self.fingerprints}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(state["columns"], state["prints"])


@dataclass(frozen=True, slots=True)
class DuplicateGroups:
    """The groups of training rows that are equal in some columns, whatever their targets.

    Those that are near-copies of each other, or are in one of the user's groups, form a *cluster*,
    which is only ever held out whole.
    """

    known: KnownRows
    #: The group of each row.
    group_of: NDArray[np.intp]
    #: The first row of each group.
    first_rows: NDArray[np.intp]
    #: Folds are stratified by this: the lowest class code in each group, or 0 in regression.
    strata: NDArray[np.int32]
    #: The cluster of each group, or None if each is on its own.
    cluster_of: NDArray[np.intp] | None

    @classmethod
    def of(cls, data: TrainingData, columns: NDArray[np.int32]) -> Self:
        distinct, first_rows, group_of = group_equal_rows(fingerprint_cells(data.table, columns))
        if data.groups is not None:
            check_several_groups(data.groups)
            clusters = _join_groups(data.groups, group_of)
            # Equal rows in clusters that stay apart are listed once for each of those clusters.
            keys = group_of * (clusters.max() + 1) + clusters
            _, first_rows, listed_as = np.unique(keys, return_index=True, return_inverse=True)
            distinct, group_of = distinct[group_of[first_rows]], listed_as
            cluster_of: NDArray[np.intp] | None = clusters[first_rows]
        else:
            cluster_of = group_near_copies(data.take(first_rows))
        strata = np.zeros(len(distinct), np.int32)
        if data.labels is not None:
            strata = data.targets[first_rows, 0]
            np.minimum.at(strata, group_of, data.targets[:, 0])
        return cls(KnownRows(columns, distinct), group_of, first_rows, strata, cluster_of)

    def __len__(self) -> int:
        return len(self.first_rows)

    def make_sampler(self, targets: NDArray[Any]) -> BootstrapSampler:
        """Build a sampler for which rows are equal if their groups and their targets are."""
        fingerprints = self.known.fingerprints[self.group_of]
        return BootstrapSampler.from_fingerprints(add_targets(fingerprints, targets))

    def containing(self, rows: NDArray[Any]) -> NDArray[np.bool_]:
        """Return a mask of the groups whose cluster has any of `rows` (indices or a mask)."""
        has_any = np.zeros(len(self), bool)
        has_any[self.group_of[rows]] = True
        if self.cluster_of is None:
            return has_any
        return np.bincount(self.cluster_of, has_any)[self.cluster_of] > 0

    def make_folds(self, groups: NDArray[np.intp], n_folds: int, seed: int) -> GroupFolds:
        """Return stratified folds of some groups. Each may train on all it does not hold out."""
        clusters = None if self.cluster_of is None else self.cluster_of[groups]
        n_folds = min(n_folds, len(groups if clusters is None else np.unique(clusters)))
        is_held, strata = np.zeros((n_folds, len(self)), bool), self.strata[groups]
        splits = split_rows(len(groups), Folds(n_folds), seed, strata=strata, groups=clusters)
        for fold, (_, held) in enumerate(splits):
            is_held[fold, groups[held]] = True
        return is_held, ~is_held

    def read_folds(self, cv: UserSplits, data: TrainingData) -> GroupFolds:
        """Return the folds of a user's ``cv``.

        A cluster is held out whole, by the first split that holds out any of its rows.
        """
        splits = split_rows(data.n_input_rows, cv)
        folds, is_unassigned = [], np.ones(len(self), bool)
        for train, test in splits:
            is_held = self.containing(data.positions_of(test)) & is_unassigned
            may_train = self.containing(data.positions_of(train)) & ~is_held
            if is_held.any() and may_train.any():
                folds.append((is_held, may_train))
                is_unassigned &= ~is_held
        if n_missed := np.count_nonzero(is_unassigned[self.group_of]):
            raise ValueError(
                "cv must hold out every row in a split that leaves other rows to train on, but it "
                f"misses {n_missed:,} of the {data.table.n_rows:,}."
            )
        is_held, may_train = np.array(folds).swapaxes(0, 1)
        return is_held, may_train
