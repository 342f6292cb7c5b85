"""A forest whose leaves keep their training rows, and so can predict any quantile.

The distribution of a new row is the mean, over the trees, of that of the targets in its leaf
(Meinshausen, 2006). A quantile is the least target at which that distribution reaches it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from treelearn._data.table import Table
from treelearn._model.coverage import correct_quantiles, extrapolate_coverage, measure_coverage
from treelearn._model.leaf_arrays import LeafArrays, ModelWithLeafArrays
from treelearn._model.predict.mixtures import LeafMixtures
from treelearn._model.validation import is_array, require
from treelearn._runtime.threads import thread_pool_for

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class LeafRows(LeafArrays):
    """The distinct training rows in ascending order of target, and the leaves that they reach.

    Attributes
    ----------
    targets, weights, copies
        For each row, its target, its size, and the number of its copies that a tree leaves out one
        by one.
    row_of_input
        For each row of the last ``fit``, its position here, or -1 if it had no weight.
    rows, left_out
        For each entry, its row, and the fraction of that row's copies that the tree did not draw.
        The rows of a leaf are in ascending order.
    """

    targets: Floats
    weights: Floats
    copies: Floats
    row_of_input: NDArray[np.int32]
    rows: NDArray[np.int32]
    left_out: Floats

    def extend(self, later: Self) -> Self:
        """Return these trees followed by those of a warm start, whose rows may be other ones."""
        last_rows = np.unique(self.row_of_input[self.row_of_input >= 0])
        by_row = "targets", "weights", "copies"
        if np.array_equal(self.row_of_input, _renumber(later.row_of_input, last_rows)) and all(
            np.array_equal(getattr(self, name)[last_rows], getattr(later, name)) for name in by_row
        ):
            joined, own_rows, later_rows = self, np.arange(len(self.targets)), last_rows
        else:
            order = np.r_[self.targets, later.targets].argsort(kind="stable")
            arrays = {
                name: np.r_[getattr(self, name), getattr(later, name)][order] for name in by_row
            }
            joined = replace(self, **arrays)
            own_rows, later_rows = np.split(order.argsort(), [len(self.targets)])
        return replace(
            joined,
            row_of_input=_renumber(later.row_of_input, later_rows),
            n_entries=np.r_[self.n_entries, later.n_entries],
            rows=np.r_[_renumber(self.rows, own_rows), _renumber(later.rows, later_rows)],
            left_out=np.r_[self.left_out, later.left_out],
        )

    def check(self, is_leaf: NDArray[np.bool_]) -> None:
        require(is_array(self.targets, "f8", None), "the training rows")
        n_rows = len(self.targets)
        for array in (self.targets, self.weights, self.copies):
            require(is_array(array, "f8", n_rows) and np.isfinite(array), "the training rows")
        require((self.weights > 0) & (self.copies >= 1), "the training rows")
        require(self.targets[1:] >= self.targets[:-1], "the training rows")
        require(is_array(self.row_of_input, "i4", None), "the training rows")
        require((self.row_of_input >= -1) & (self.row_of_input < n_rows), "the training rows")
        self.check_entries(is_leaf, self.rows, n_rows, self.left_out)
        require(self.n_entries[is_leaf] > 0, "the entries of the leaves")


def _renumber(rows: NDArray[np.int32], numbers: NDArray[np.integer]) -> NDArray[np.int32]:
    """Return the new number of each row. A row of -1, or one that has no number, gets -1."""
    return np.r_[-1, numbers, -1].astype(np.int32).take(rows + 1, mode="clip")


@dataclass(frozen=True, kw_only=True)
class QuantileModel(ModelWithLeafArrays):
    """A forest that predicts quantiles. The values of its nodes only describe the trees."""

    stored_type, leaves_class = "quantile_trees", LeafRows
    leaves: LeafRows

    def predict_quantiles(
        self, table: Table, quantiles: Floats, *, calibrate: bool, n_jobs: int | None
    ) -> Floats:
        """Return a column for each quantile."""
        quantiles = correct_quantiles(quantiles, self._coverage) if calibrate else quantiles
        return np.vstack(
            [
                self._find_quantiles(starts, nodes, None, quantiles, n_jobs)
                for starts, nodes in self.list_leaves(table, n_jobs)
            ]
        )

    def predict_out_of_bag(
        self, quantiles: Floats, *, calibrate: bool, n_jobs: int | None
    ) -> Floats:
        """Return the quantiles of the last fit's rows, from the trees that left them out."""
        leaves = self.leaves
        if calibrate:
            rank_sums = self._mixtures.rank_own_targets(0, len(leaves.n_entries))
            quantiles = correct_quantiles(quantiles, measure_coverage(rank_sums, leaves.weights))
        shape = len(leaves.targets), len(leaves.n_entries)
        by_row = csc_array((leaves.left_out, leaves.rows, leaves.starts()), shape).tocsr()
        by_row.eliminate_zeros()
        found = self._find_quantiles(by_row.indptr, by_row.indices, by_row.data, quantiles, n_jobs)
        return np.vstack([found, np.full(len(quantiles), np.nan)])[leaves.row_of_input]

    def _find_quantiles(
        self,
        starts: NDArray[np.integer],
        nodes: NDArray[np.integer],
        fractions: Floats | None,
        quantiles: Floats,
        n_jobs: int | None,
    ) -> Floats:
        """Call `LeafMixtures.find_quantiles` with quantiles that may be in any order."""
        ascending, positions = np.unique(quantiles, return_inverse=True)
        with thread_pool_for(n_jobs, len(nodes)) as thread_pool:
            found = self._mixtures.find_quantiles(starts, nodes, fractions, ascending, thread_pool)
        return found[:, positions]

    @cached_property
    def _coverage(self) -> Floats:
        """The coverage curve for new rows."""
        n_trees = self.forest.n_trees
        ends = self.forest.roots()[[0, n_trees // 2, n_trees]]
        halves = [self._mixtures.rank_own_targets(*nodes) for nodes in pairwise(ends)]
        return extrapolate_coverage(halves, self.leaves.weights, n_trees)

    @cached_property
    def _mixtures(self) -> LeafMixtures:
        return LeafMixtures(self.leaves)
