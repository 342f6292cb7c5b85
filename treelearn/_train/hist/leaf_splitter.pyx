"""The split search for any set of rows, for a learner that decides itself which leaf to split.

RGF keeps each leaf's rows in an array of its own. Every call copies such an array to the start of
the `DataPartition` and treats it as a single leaf. No histogram is kept between calls. A
small table of numbers may be searched in presorted columns instead.
"""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from treelearn._train.hist.bin_stats cimport GAIN_TOLERANCE, Stats, minus, plus, value_of
from treelearn._train.hist.leaf cimport Leaf
from treelearn._train.hist.data_partition cimport Span
from treelearn._train.hist.presorted cimport PresortedSearch, SortedEntries
from treelearn._train.hist.search cimport LeafSearch
from treelearn._model.nodes cimport ForestBuilder
from treelearn._runtime.thread_pool cimport ThreadPool

import numpy as np


@cython.final
cdef class SplitCandidate:
    """A leaf's best split, with its gain and the step that each child adds to the leaf's value.

    The gain and the steps are on the scale of the gradients, not on that of the integer stats.
    """

    cdef Leaf leaf
    cdef readonly double gain
    cdef readonly tuple steps


@cython.final
cdef class LeafRows:
    """The rows of a leaf in ascending order, and their entries if the columns are presorted."""

    cdef readonly object indices
    cdef SortedEntries entries

    def __init__(self, indices, SortedEntries entries):
        self.indices, self.entries = indices, entries


@cython.final
cdef class LeafSplitter:
    """The operations that RGF needs: finding a split, partitioning rows and building a tree."""

    cdef LeafSearch search
    cdef PresortedSearch presorted  # This is None if histograms are searched.
    cdef readonly LeafRows all_rows

    def __init__(self, table, data, settings, ThreadPool thread_pool, PresortedSearch presorted):
        self.presorted = presorted
        self.all_rows = LeafRows(
            np.arange(table.n_rows, dtype=np.uint32), presorted.root if presorted else None
        )
        self.search = LeafSearch(table, data.weights, data.sizes, settings, thread_pool)
        self.search.allow(np.arange(len(table.scheme.n_bins), dtype=np.int32), False)
        self.search.ignores_gain_bounds = True

    def load(self, const float[::1] gradients, const float[::1] hessians):
        """Set the gradients and hessians of all rows for the searches that follow."""
        with nogil:
            self.search.row_stats.load(&gradients[0], &hessians[0])
            self.search.finder.start_tree(1)

    def find_split(self, LeafRows own, double slope, double curvature, double cross, double cost):
        """Return the best split of a leaf's rows, or None if none gains.

        Steps a and b in the two children add ``cost + slope (a + b) + curvature (a**2 + b**2) / 2 +
        cross a b`` to the penalty. The gain is twice the decrease in loss plus penalty.
        """
        cdef const uint32_t[::1] rows = own.indices
        cdef SplitCandidate candidate = SplitCandidate()
        cdef Leaf* leaf = &candidate.leaf
        cdef double gradient_scale = self.search.row_stats.scales.gradient_scale
        cdef double hessian_scale = self.search.row_stats.scales.hessian_scale
        cdef Py_ssize_t at
        with nogil:
            leaf.in_bag = self.set_rows(rows)
            leaf.total = self.search.row_stats.total
            leaf.split.gain = -1
            if rows.shape[0] < self.search.row_stats.n_rows:
                leaf.total = Stats(0, 0)
                for at in range(rows.shape[0]):
                    leaf.total = plus(leaf.total, self.search.row_stats.stats[rows[at]])
            leaf.may_split = self.search.finder.is_large_enough(leaf.total)
            leaf.params = self.search.finder.params_for(leaf.total, -INFINITY, INFINITY)
            leaf.params.l2, leaf.params.cross = curvature * hessian_scale, cross * hessian_scale
            leaf.params.offset = slope * gradient_scale
            leaf.params.parent_score = 2 * cost / self.search.row_stats.gain_unit()
            leaf.params.is_unconstrained = slope == 0 and cross == 0
            if self.presorted is None:
                self.search.search_leaf(leaf)
                self.search.histogram_pool.release(leaf.histogram)
            else:
                self.presorted.search(leaf, own.entries, self.search.finder)
        if not leaf.split.gain > GAIN_TOLERANCE * fabs(leaf.params.parent_score):
            return None
        candidate.gain = leaf.split.gain * self.search.row_stats.gain_unit()
        candidate.steps = (
            value_of(leaf.split.left, &leaf.params) * hessian_scale / gradient_scale,
            value_of(minus(leaf.total, leaf.split.left), &leaf.params) * hessian_scale
            / gradient_scale,
        )
        return candidate

    def partition_rows(self, LeafRows own, SplitCandidate candidate):
        """Return the left and the right rows under a candidate that was found for these rows."""
        cdef const uint32_t[::1] rows = own.indices
        cdef Py_ssize_t middle
        cdef uint32_t[::1] partitioned = np.empty(len(rows), np.uint32)
        with nogil:
            self.set_rows(rows)
            self.search.prepare_partition(&candidate.leaf)
            middle = self.search.partition.split_span(candidate.leaf.in_bag)
            memcpy(&partitioned[0], self.search.partition.rows, rows.shape[0] * sizeof(uint32_t))
            if candidate.leaf.split.follows_majority:
                candidate.leaf.split.missing_goes_right = (
                    self.search.row_stats.sum_weights(&partitioned[0], middle)
                    <= self.search.row_stats.sum_weights(&partitioned[middle], len(rows) - middle)
                )
        sides, entries = (partitioned.base[:middle], partitioned.base[middle:]), (None, None)
        if self.presorted is not None:
            entries = self.presorted.partition(own.entries, sides[1])
        return LeafRows(sides[0], entries[0]), LeafRows(sides[1], entries[1])

    def build_tree(self, splits, int output):
        """Return the tree made by pairs of a node and its split. It has gains but no values."""
        cdef ForestBuilder builder = ForestBuilder(1)
        cdef SplitCandidate candidate
        cdef Py_ssize_t node
        builder.start_tree(output)
        for node, candidate in splits:
            builder.add_children(node, 2)
            self.search.finder.write_split(&candidate.leaf.split, builder, node)
            builder.node(node).gain = candidate.gain
        return builder.to_forest()

    cdef Span set_rows(self, const uint32_t[::1] rows) noexcept nogil:
        """Copy rows to the start of the partition, and return their span."""
        memcpy(self.search.partition.rows, &rows[0], rows.shape[0] * sizeof(uint32_t))
        return Span(0, rows.shape[0])
