"""A forest whose leaves hold survival curves.

A leaf keeps only the steps of its own curve: the times of its events, and the hazard at each, which
is the weight of those events over the weight at risk. The Nelson-Aalen cumulative hazard and the
Kaplan-Meier survival both follow from these. The forest averages each of the two by itself.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from treelearn._data.table import Table
from treelearn._model.leaf_arrays import LeafArrays, ModelWithLeafArrays
from treelearn._model.predict.mixtures import find_survival_drops
from treelearn._model.validation import is_array, require

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class LeafCurves(LeafArrays):
    """The steps of each leaf's curve, in ascending order of time."""

    #: These are the distinct times of the training events, in ascending order.
    times: Floats
    #: For each entry, these are the position of its time in `times`, and its hazard.
    ranks: NDArray[np.int32]
    hazards: Floats

    def extend(self, later: Self) -> Self:
        times = np.union1d(self.times, later.times)
        ranks = [times.searchsorted(each.times)[each.ranks] for each in (self, later)]
        return type(self)(
            np.r_[self.n_entries, later.n_entries],
            times,
            np.concatenate(ranks, dtype=np.int32),
            np.r_[self.hazards, later.hazards],
        )

    def check(self, is_leaf: NDArray[np.bool_]) -> None:
        require(is_array(self.times, "f8", None) and np.isfinite(self.times), "the event times")
        require(self.times[1:] > self.times[:-1], "the event times")
        self.check_entries(is_leaf, self.ranks, len(self.times), self.hazards)


@dataclass(frozen=True, kw_only=True)
class SurvivalForestModel(ModelWithLeafArrays):
    """A forest of survival curves. The value of a node is its risk."""

    stored_type, leaves_class = "survival_trees", LeafCurves
    leaves: LeafCurves

    def predict_cumulative_hazard(self, table: Table, times: Floats, n_jobs: int | None) -> Floats:
        """Return a column for each time."""
        return self._sum_steps(table, self.leaves.hazards, times, n_jobs)

    def predict_survival(self, table: Table, times: Floats, n_jobs: int | None) -> Floats:
        """Return a column for each time."""
        sums = self._sum_steps(table, self._drops, times, n_jobs)
        return np.maximum(np.subtract(1, sums, out=sums), 0, out=sums)

    def _sum_steps(self, table: Table, steps: Floats, times: Floats, n_jobs: int | None) -> Floats:
        """Return the mean over the trees of the sum of a row's leaf's steps up to each time."""
        leaves, n_nodes = self.leaves, len(self.leaves.n_entries)
        ascending, positions = np.unique(times, return_inverse=True)
        # A step counts from the first of the wanted times that is not before it. The steps after
        # all of them go to a spare last column.
        columns = ascending.searchsorted(leaves.times)[leaves.ranks]
        shape = n_nodes, len(ascending) + 1
        by_node = csr_array((steps / self.forest.n_trees, columns, leaves.starts()), shape)
        by_node.sum_duplicates()
        result, start = np.empty((table.n_rows, len(times))), 0
        for starts, nodes in self.list_leaves(table, n_jobs):
            reached = csr_array((np.ones(len(nodes)), nodes, starts), (len(starts) - 1, n_nodes))
            sums = (reached @ by_node).toarray()
            sums.cumsum(axis=1, out=sums).take(positions, 1, result[start:][: len(sums)], "clip")
            start += len(sums)
        return result

    @cached_property
    def _drops(self) -> Floats:
        return find_survival_drops(self.leaves.starts(), self.leaves.hazards.astype(np.float64))
