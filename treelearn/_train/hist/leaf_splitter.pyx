"""Search and divide any set of rows, for a learner that steers the growth itself."""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from treelearn._train.hist.bin_stats cimport NOISE, Cell, minus, plus, value_of
from treelearn._train.hist.leaf cimport Leaf
from treelearn._train.hist.leaf_rows cimport Span
from treelearn._train.hist.search cimport LeafSearch
from treelearn._model.nodes cimport ForestBuilder
from treelearn._runtime.thread_pool cimport ThreadPool

import numpy as np


@cython.final
cdef class Offer:
    """A split, with its gain and each side's step, on the scale of the derivatives."""

    cdef Leaf leaf
    cdef readonly double gain
    cdef readonly tuple steps


@cython.final
cdef class LeafSplitter:
    cdef LeafSearch search

    def __init__(self, table, data, settings, ThreadPool thread_pool):
        self.search = LeafSearch(table, data.weights, data.sizes, settings, thread_pool)
        self.search.allow(np.arange(len(table.common), dtype=np.int32), False)
        self.search.has_own_rules = True

    def load(self, const float[::1] gradients, const float[::1] hessians):
        with nogil:
            self.search.cells.fill(&gradients[0], &hessians[0])
            self.search.finder.start_tree(1)

    def offer(
        self, const uint32_t[::1] rows, double slope, double curvature, double cross, double cost
    ):
        """The best split of some rows in ascending order, or None if none gains.

        Steps a and b add ``cost + slope (a + b) + curvature (a**2 + b**2) / 2 + cross a b`` to the
        penalty. The gain is twice the fall in loss and penalty.
        """
        cdef Offer offer = Offer()
        cdef Leaf* leaf = &offer.leaf
        cdef double gradient_scale = self.search.cells.scales.gradient_scale
        cdef double hessian_scale = self.search.cells.scales.hessian_scale
        cdef Py_ssize_t at
        with nogil:
            leaf.drawn, leaf.total, leaf.split.gain = self.put(rows), self.search.cells.total, -1
            leaf.depth = rows.shape[0] < self.search.cells.n_rows
            if leaf.depth:
                leaf.total = Cell(0, 0)
                for at in range(rows.shape[0]):
                    leaf.total = plus(leaf.total, self.search.cells.cells[rows[at]])
            leaf.may_split = self.search.finder.is_large_enough(leaf.total)
            leaf.rules = self.search.finder.rules_for(leaf.total, -INFINITY, INFINITY)
            leaf.rules.l2, leaf.rules.cross = curvature * hessian_scale, cross * hessian_scale
            leaf.rules.offset = slope * gradient_scale
            leaf.rules.unsplit = 2 * cost / self.search.cells.gain_unit()
            leaf.rules.is_plain = slope == 0 and cross == 0
            self.search.examine_alone(leaf)
            self.search.histogram_pool.give_back(leaf.histogram)
        if not leaf.split.gain > NOISE * fabs(leaf.rules.unsplit):
            return None
        offer.gain = leaf.split.gain * self.search.cells.gain_unit()
        offer.steps = (
            value_of(leaf.split.left, &leaf.rules) * hessian_scale / gradient_scale,
            value_of(minus(leaf.total, leaf.split.left), &leaf.rules) * hessian_scale
            / gradient_scale,
        )
        return offer

    def divide(self, const uint32_t[::1] rows, Offer offer):
        """Take an offer that was made for these rows. Returns those of each side."""
        cdef Py_ssize_t middle
        cdef uint32_t[::1] parted = np.empty(len(rows), np.uint32)
        with nogil:
            self.put(rows)
            self.search.settle(&offer.leaf)
            middle = self.search.rows.partition(offer.leaf.drawn)
            memcpy(&parted[0], self.search.rows.rows, rows.shape[0] * sizeof(uint32_t))
        return parted.base[:middle], parted.base[middle:]

    def write(self, taken, int output):
        """The tree made by pairs of a node and the offer that it took, with gains but no values."""
        cdef ForestBuilder builder = ForestBuilder(1)
        cdef Offer offer
        cdef Py_ssize_t node
        builder.start_tree(output)
        for node, offer in taken:
            builder.add_children(node, 2)
            self.search.finder.write_test(&offer.leaf.split, builder, node)
            builder.node(node).gain = offer.gain
        return builder.to_forest()

    cdef Span put(self, const uint32_t[::1] rows) noexcept nogil:
        memcpy(self.search.rows.rows, &rows[0], rows.shape[0] * sizeof(uint32_t))
        return Span(0, rows.shape[0])
