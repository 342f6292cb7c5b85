"""Trees as the search builds them: nested tuples, whose splits test the ranks of a column."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import Ranks


class Split(NamedTuple):
    """A test that sends the `listed` ranks left, and those of a `span` of either direction."""

    column: int
    listed: tuple[int, ...]
    span: range = range(0)

    def sends_left(self, ranks: NDArray[np.integer]) -> NDArray[np.bool_]:
        if len(self.listed) > 1:
            goes_left = np.isin(ranks, self.listed)
        else:
            goes_left = ranks == self.listed[0] if self.listed else np.zeros(len(ranks), bool)
        if self.span:
            lowest, highest = sorted((self.span[0], self.span[-1]))
            goes_left |= (ranks >= lowest) & (ranks <= highest)
        return goes_left


class Tree(NamedTuple):
    """A leaf, or a split with the trees of its left and right sides."""

    cost: int
    n_splits: int = 0
    split: Split | None = None
    children: tuple["Tree", ...] = ()

    @classmethod
    def join(cls, split: Split, left: "Tree", right: "Tree", split_cost: int) -> "Tree":
        cost, n_splits = left.cost + right.cost + split_cost, left.n_splits + right.n_splits + 1
        return cls(cost, n_splits, split, (left, right))


def cheapest(*trees: Tree) -> Tree:
    """Return the first of the trees that cost least."""
    return min(trees, key=lambda tree: tree.cost)


class RankedColumns:
    """The ranks of a dense or a sparse table, read a column at a time."""

    def __init__(self, ranks: Ranks) -> None:
        self.ranks = ranks

    def read(self, column: int, rows: NDArray[np.intp]) -> NDArray[np.integer]:
        """Return the ranks of some rows."""
        if self.ranks.by_row is None:
            return self.ranks.dense_codes(column)[rows]
        stored_rows, stored = self.read_stored(column)
        common = np.uint32(max(self.ranks.common[column], 0))
        at = stored_rows.searchsorted(rows)
        return np.where(
            np.append(stored_rows, [-1])[at] == rows, np.append(stored, common)[at], common
        )

    def read_stored(self, column: int) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
        """Return the rows and the ranks of the entries of a sparse column."""
        entries = slice(*self._by_column.indptr[column : column + 2])
        return self._by_column.indices[entries], self._by_column.data[entries]

    def values(self, column: int) -> NDArray[np.float64]:
        """Return the value of each rank of a numeric column."""
        return self.ranks.lowest[self.ranks.value_start[column] :][: self.ranks.n_ranks[column]]

    @cached_property
    def _by_column(self) -> Any:
        return self.ranks.by_row.tocsc()
