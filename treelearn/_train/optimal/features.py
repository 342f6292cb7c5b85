"""Turn each column into features, whose thresholds are the splits that are searched.

A numeric column without missing values is one feature. Missing values add a second, which has them
on the other side. Nested subsets of a column's categories form a feature too, so that they bound
each other's costs as thresholds do.

A split and its mirror image are the same, so one rank of each column never has to go left, and its
rows need no entries. That rank is the most common one if many rows have it, which keeps a sparse
column sparse and makes a column of few values quick to scan.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import starts_of
from treelearn._train.optimal.objective import Objective
from treelearn._train.optimal.trees import RankedColumns, Split

# Every subset is searched of a column with at most this many categories. Missing counts as one.
_MAX_EXHAUSTIVE_CATEGORIES = 6
# A numeric column is divided at its most common value if this fraction of the rows has that value.
_MIN_COMMON_FRACTION = 0.25

#: For each entry of a feature, its row and the id of the first threshold that sends it left.
Entries = tuple[NDArray[np.int32], NDArray[np.int32]]


class Feature(NamedTuple):
    """A threshold that sends the ranks `first` left, and one more for each rank of `rest`."""

    column: int
    first: tuple[int, ...]
    rest: range | tuple[int, ...] = ()

    def split(self, threshold: int) -> Split:
        if isinstance(self.rest, range):
            return Split(self.column, self.first, self.rest[:threshold])
        return Split(self.column, self.first + self.rest[:threshold])


class Features:
    """The features of a table, whose thresholds are numbered one feature after another."""

    def __init__(self, objective: Objective, columns: RankedColumns) -> None:
        self.objective, self.columns = objective, columns
        self._features: list[Feature] = []
        self._first_ids = [0]
        self._position_of = np.full(columns.ranks.n_rows, -1, np.int32)
        self._position_of[objective.rows] = np.arange(len(objective.rows))

    def split(self, threshold_id: int) -> Split:
        index = bisect_right(self._first_ids, threshold_id) - 1
        return self._features[index].split(threshold_id - self._first_ids[index])

    def add_column(self, column: int, subsets: Iterable[tuple[int, ...]]) -> Iterator[Entries]:
        """Add the features of a column, and yield their entries.

        A column of many categories also gets the given `subsets`.
        """
        positions, ranks, counts = self._sort_cells(column)
        starts = starts_of(np.bincount(ranks, minlength=len(counts)))
        if self.columns.ranks.n_categories[column] < 0:
            features = _list_numeric_features(column, counts)
        else:
            features = _list_categorical_features(column, counts, subsets)
        for feature in features:
            first_id = self._first_ids[-1]
            rows = [positions[starts[rank] : starts[rank + 1]] for rank in feature.first]
            ids = [np.full(len(part), first_id, np.int32) for part in rows]
            if isinstance(feature.rest, tuple):
                for threshold_id, rank in enumerate(feature.rest, first_id + 1):
                    rows.append(positions[starts[rank] : starts[rank + 1]])
                    ids.append(np.full(len(rows[-1]), threshold_id, np.int32))
            elif feature.rest:
                lowest, highest = sorted((feature.rest[0], feature.rest[-1]))
                cells, step = slice(starts[lowest], starts[highest + 1]), feature.rest.step
                rows.append(positions[cells][::step])
                ids.append(first_id + 1 + step * (ranks[cells][::step] - feature.rest[0]))
            if rows:
                self._features.append(feature)
                self._first_ids.append(first_id + 1 + len(feature.rest))
                yield np.concatenate(rows), np.concatenate(ids)

    def _sort_cells(
        self, column: int
    ) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.intp]]:
        """Return the cells' positions and ranks in order of rank and class, and each rank's count.

        The absent cells of a sparse column are left out if they are the majority.
        """
        table, n_rows = self.columns.ranks, len(self.objective.rows)
        if table.by_row is not None and 2 * len(self.columns.read_stored(column)[0]) < n_rows:
            rows, ranks = self.columns.read_stored(column)
            positions = self._position_of[rows]
            order = np.lexsort((positions, ranks))
            order = order[positions[order] >= 0]
            positions, ranks = positions[order], ranks[order]
        else:
            ranks = self.columns.read(column, self.objective.rows)
            positions = ranks.argsort(kind="stable").astype(np.int32)
            ranks = ranks[positions]
        counts = np.bincount(ranks, minlength=table.n_ranks[column] + 1)
        counts[table.common[column]] += n_rows - len(ranks)
        return positions, ranks.astype(np.int32), counts


def _list_numeric_features(column: int, counts: NDArray[np.intp]) -> list[Feature]:
    """Return features for every threshold, with the missing values on either side.

    The last rank is that of a missing value.
    """
    missing, common = len(counts) - 1, int(counts.argmax())
    if common == missing or counts[common] < _MIN_COMMON_FRACTION * counts.sum():
        if not counts[missing]:
            return [Feature(column, (), range(missing - 1))]
        return [Feature(column, (), range(missing)), Feature(column, (), range(missing - 1, 0, -1))]
    spans = range(common), range(missing - 1, common, -1)
    firsts = [(), (missing,)] if counts[missing] else [()]
    return [Feature(column, first, span) for first in firsts for span in spans]


def _list_categorical_features(
    column: int, counts: NDArray[np.intp], subsets: Iterable[tuple[int, ...]]
) -> list[Feature]:
    """Return features for every subset of a few categories, or else for each one and `subsets`."""
    present, common = np.flatnonzero(counts).tolist(), int(counts.argmax())
    others = [rank for rank in present if rank != common]
    if len(present) > _MAX_EXHAUSTIVE_CATEGORIES:
        sides = {(rank,) for rank in present}.union(subsets)
        # A sparse column has no cells of its most common rank, so a side with it is mirrored.
        mirrored = {
            tuple(sorted(set(others).difference(side))) if common in side else side
            for side in sides
        }
        return [Feature(column, side) for side in sorted(mirrored)]
    # The symmetric chain decomposition covers every subset once, with the fewest nested sequences.
    chains: list[tuple[tuple[int, ...], tuple[int, ...]]] = [((), ())]
    for rank in others:
        longer = [(first, (*rest, rank)) for first, rest in chains]
        chains = longer + [((*first, rank), rest[:-1]) for first, rest in chains if rest]
    return [Feature(column, first, rest) for first, rest in chains]
