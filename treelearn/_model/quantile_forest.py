"""A forest whose leaves keep their training rows, and so can predict any quantile.

The distribution of a new row is the mean, over the trees, of that of the targets in its leaf
(Meinshausen, 2006). A quantile is the least target at which that distribution reaches it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from treelearn._data.table import Table
from treelearn._model.leaf_arrays import LeafArrays, ModelWithLeafArrays
from treelearn._model.predict.mixtures import LeafMixtures
from treelearn._model.validation import is_array, require
from treelearn._runtime.threads import thread_pool_for

Floats = NDArray[np.float64]

# The calibration divides the probabilities from 0 to 1 into this many bins.
_N_BINS = 1000
# It adds this many rows that need no correction, so that a small table is corrected less.
_PRIOR_ROWS = 50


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
        quantiles = _invert(self._coverage, quantiles) if calibrate else quantiles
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
            quantiles = _invert(self._measure_coverage(None), quantiles)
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

    def _measure_coverage(self, n_trees: int | None) -> Floats:
        """Return the fraction of held-out targets below the quantile at each edge of the bins.

        Each training row is ranked in its own out-of-bag distribution, and a row that ties with
        others is spread evenly over their ranks. With `n_trees`, the result is for rows that so
        many trees predict, and otherwise for the out-of-bag predictions themselves.
        """
        n_left_out, below, through = self._mixtures.rank_own_targets()
        is_ranked = n_left_out > 0
        n_left_out, weights = n_left_out[is_ranked], self.leaves.weights[is_ranked]
        # A target is beyond the leaves of a few trees more often than beyond those of many. Among
        # n trees, counting the row itself as one more makes up for that.
        own = 0 if n_trees is None else 1 / (n_left_out + 1) - 1 / (n_trees + 1)
        lowest = below[is_ranked] / n_left_out * (1 - own)
        highest = through[is_ranked] / n_left_out * (1 - own) + own
        # The margin keeps rounding from deciding about a rank that is exactly at an edge.
        first, last = (
            np.clip(ranks * _N_BINS + 1e-6, 0, _N_BINS - 1).astype(np.intp)
            for ranks in (lowest, np.maximum(lowest, highest))
        )
        weights = weights / (last - first + 1)
        changes = np.bincount(first, weights, _N_BINS + 1) - np.bincount(
            last + 1, weights, _N_BINS + 1
        )
        totals = np.cumsum(np.maximum(changes.cumsum()[:-1], 0) + _PRIOR_ROWS / _N_BINS)
        return np.r_[0, totals / totals[-1]]

    @cached_property
    def _coverage(self) -> Floats:
        return self._measure_coverage(self.forest.n_trees)

    @cached_property
    def _mixtures(self) -> LeafMixtures:
        return LeafMixtures(self.leaves)


def _invert(coverage: Floats, quantiles: Floats) -> Floats:
    """Return the quantiles of the forest's distributions that cover the wanted fractions."""
    return np.interp(quantiles, coverage, np.linspace(0, 1, len(coverage)))
