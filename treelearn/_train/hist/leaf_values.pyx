"""Finish a grown tree: prune it, give its nodes their values, and add those to the scores."""

cimport cython
from libc.math cimport INFINITY, copysign, fabs
from libc.stdint cimport uint32_t
from libc.stdlib cimport free

from treelearn._train.hist.leaf_rows cimport Span
from treelearn._train.quantiles cimport find_quantile
from treelearn._runtime.memory cimport reserve

import numpy as np

# The scores of this many rows stay in the second-level cache while every leaf adds to them.
cdef enum:
    BLOCK_ROWS = 32768


cdef void add_values(void* context, Py_ssize_t block, int thread) noexcept nogil:
    (<LeafValues>context).add_values(block)


cdef void take_quantile(void* context, Py_ssize_t node, int thread) noexcept nogil:
    (<LeafValues>context).take_quantile(node)


@cython.final
cdef class LeafValues:
    def __init__(self, LeafSearch search, targets, settings, loss):
        self.arena, self.search = Arena(), search
        self.learning_rate, self.min_kept_gain = settings.learning_rate, settings.min_kept_gain
        self.max_step = loss.max_step
        self.error_unit = loss.error_unit
        if loss.leaf_quantile is not None:
            self.quantile = loss.leaf_quantile
            self.targets = <const double*>self.arena.keep(np.ascontiguousarray(targets.T))
            self.residuals = <Weighted*>self.arena.empty(len(targets), sizeof(Weighted))

    def __dealloc__(self):
        free(self.room.items)

    cdef int finish(
        self, const Leaf* leaves, Py_ssize_t n_nodes, Py_ssize_t output, double gradient_unit,
        double* scores, ForestBuilder builder
    ) except -1 nogil:
        cdef Py_ssize_t node, mark, n_rows = self.search.cells.n_rows
        self.outcomes = <Outcome*>reserve(&self.room, n_nodes, sizeof(Outcome))
        self.leaves, self.n_nodes = leaves, n_nodes
        self.gradient_unit, self.scores = gradient_unit, scores
        self.sum_and_prune()
        if self.targets:
            self.own_targets = self.targets + output * n_rows
            self.search.thread_pool.run(n_nodes, take_quantile, <void*>self)
            self.average_children()
        builder.start_tree(output)
        self.write(builder)
        if self.given_weights:
            return 0
        if not self.leaf_of:
            self.search.thread_pool.run(n_rows // BLOCK_ROWS + 1, add_values, <void*>self)
            return 0
        for node in range(n_nodes):
            if self.outcomes[node].is_kept and not self.outcomes[node].is_inner:
                mark = 2 * self.outcomes[node].index
                self.search.rows.mark(leaves[node].drawn, mark, self.leaf_of)
                self.search.rows.mark(leaves[node].undrawn, mark + 1, self.leaf_of)
        return 0

    cdef void sum_and_prune(self) noexcept nogil:
        """A weak split stays only above a strong one."""
        cdef const uint32_t* rows = self.search.rows.rows
        cdef double min_gain = self.min_kept_gain / self.gradient_unit / self.gradient_unit
        cdef Py_ssize_t node, n_drawn
        cdef const Leaf* leaf
        cdef Outcome* own
        cdef Outcome* left
        for node in range(self.n_nodes - 1, -1, -1):
            leaf, own = self.leaves + node, self.outcomes + node
            left = self.outcomes + leaf.first_child
            if leaf.first_child:
                own.sums.gradient = left.sums.gradient + left[1].sums.gradient
                own.sums.hessian = left.sums.hessian + left[1].sums.hessian
                own.weight = left.weight + left[1].weight
                own.is_inner = left.is_kept = left[1].is_kept = (
                    left.is_inner or left[1].is_inner
                    or leaf.split.gain * self.search.cells.gain_unit() >= min_gain
                )
            else:
                n_drawn = leaf.drawn.stop - leaf.drawn.start
                own.sums = self.search.cells.sum_rows(leaf.total, rows + leaf.drawn.start, n_drawn)
                own.weight = self.search.cells.weigh_rows(rows + leaf.drawn.start, n_drawn)
                own.weight += self.search.cells.weigh_rows(
                    rows + leaf.undrawn.start, leaf.undrawn.stop - leaf.undrawn.start
                )
                if self.given_weights:
                    own.weight = self.given_weights[node]
                own.is_inner = False
            own.value = self.step_for(own.sums, node == 0)
        self.outcomes.is_kept = True

    cdef double step_for(self, Sums sums, bint is_root) noexcept nogil:
        # Only the root can lack the hessian that a leaf needs.
        if sums.hessian <= 0 or (is_root and sums.hessian < self.search.finder.min_leaf_hessian):
            return 0
        cdef double l1 = self.search.finder.l1 / self.gradient_unit
        cdef double shrunk = max(fabs(sums.gradient) - l1, 0)
        cdef double step = self.learning_rate * shrunk / (sums.hessian + self.search.finder.l2)
        return copysign(min(step * self.gradient_unit, self.max_step), -sums.gradient)

    cdef void take_quantile(self, Py_ssize_t node) noexcept nogil:
        """Of all the leaf's rows, because a sample by gradient would shift it.

        Only rows that are held out have no hessian.
        """
        if self.outcomes[node].is_inner or not self.outcomes[node].is_kept:
            return
        if self.given_quantiles:
            self.outcomes[node].value = self.learning_rate * self.given_quantiles[node]
            return
        cdef const double* weights = self.search.cells.weights
        cdef Span[2] spans = [self.leaves[node].drawn, self.leaves[node].undrawn]
        cdef Weighted* residuals = (
            self.residuals + spans[0].start + spans[1].start - self.leaves.undrawn.start
        )
        cdef Py_ssize_t span, at, row, n = 0
        for span in range(2):
            for at in range(spans[span].start, spans[span].stop):
                row = self.search.rows.rows[at]
                residuals[n] = Weighted(
                    self.own_targets[row] - self.scores[row], weights[row] if weights else 1
                )
                n += self.search.cells.hessians[row] > 0
        self.outcomes[node].value = self.learning_rate * find_quantile(residuals, n, self.quantile)

    cdef void average_children(self) noexcept nogil:
        cdef Py_ssize_t node
        cdef Outcome* left
        for node in range(self.n_nodes - 1, -1, -1):
            if self.outcomes[node].is_inner:
                left = self.outcomes + self.leaves[node].first_child
                self.outcomes[node].value = left.value + (left[1].value - left.value) * (
                    left[1].weight / self.outcomes[node].weight
                )

    cdef void pass_bounds(self, Py_ssize_t node) noexcept nogil:
        """The search keeps to bounds too, but it sees rounded Newton steps, not these values."""
        cdef Outcome* own = self.outcomes + node
        cdef Outcome* children = self.outcomes + self.leaves[node].first_child
        cdef int side, direction = self.search.finder.order_of(&self.leaves[node].split)
        for side in range(2):
            children[side].lowest, children[side].highest = own.lowest, own.highest
            children[side].value = min(max(children[side].value, own.lowest), own.highest)
        cdef double middle = children.value / 2 + children[1].value / 2
        if direction:
            middle = min(max(middle, own.lowest), own.highest)
            children[direction < 0].highest = children[direction > 0].lowest = middle

    cdef int write(self, ForestBuilder builder) except -1 nogil:
        cdef double unit = self.gradient_unit / self.error_unit
        cdef double gain_unit = self.search.cells.gain_unit() * unit
        cdef Py_ssize_t node
        cdef const Leaf* leaf
        cdef Outcome* own = self.outcomes
        own.index, own.lowest, own.highest = 0, -INFINITY, INFINITY
        for node in range(self.n_nodes):
            leaf, own = self.leaves + node, self.outcomes + node
            if not own.is_kept:
                own.value = self.outcomes[leaf.parent].value
                continue
            own.value = min(max(own.value, own.lowest), own.highest)
            builder.node(own.index).weight, builder.value(own.index)[0] = own.weight, own.value
            if own.is_inner:
                self.outcomes[leaf.first_child].index = builder.add_children(own.index, 2)
                self.outcomes[leaf.first_child + 1].index = builder.node(own.index).first_child + 1
                self.search.finder.write_test(&leaf.split, builder, own.index)
                builder.node(own.index).gain = leaf.split.gain * gain_unit * unit
                self.pass_bounds(node)
        return 0

    cdef void add_values(self, Py_ssize_t block) noexcept nogil:
        cdef Span rows = Span(block * BLOCK_ROWS, (block + 1) * BLOCK_ROWS)
        cdef Py_ssize_t node
        cdef double value
        for node in range(self.n_nodes):
            if not self.leaves[node].first_child:
                value = self.outcomes[node].value
                self.search.rows.add_value(self.leaves[node].drawn, rows, value, self.scores)
                self.search.rows.add_value(self.leaves[node].undrawn, rows, value, self.scores)
