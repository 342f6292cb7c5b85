"""Grow one binary tree, depth first or best first."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from treelearn._train.cart.cuts cimport Bounds, Cut
from treelearn._train.cart.subtree_cache cimport SubtreeCache
from treelearn._train.cart.partitioner cimport TO_LARGER, Partitioner, is_right_larger
from treelearn._train.cart.search cimport SplitSearch
from treelearn._train.cart.criterion cimport NodeSummary
from treelearn._train.numerics cimport round_off
from treelearn._train.queue cimport Queue, pop, push
from treelearn._train.rows cimport NodeRows
from treelearn._model.nodes cimport ForestBuilder, Node
from treelearn._runtime.memory cimport Arena, Growable, reserve

import numpy as np

from treelearn._model.compact_forest import CompactForest

# A smaller subtree would not read most of what a nest copies.
cdef enum:
    MIN_NESTED_ROWS = 64

# Limits on sums of weights allow for their rounding.
cdef double NEARLY = 1 - 1e-12


# A node that has a split and partitioned rows, but no children yet.
cdef struct Bud:
    int32_t node, depth
    Py_ssize_t start, middle, stop
    Bounds left, right
    double size


@cython.final
cdef class Grower:
    cdef Arena arena
    cdef NodeRows rows
    cdef NodeSummary summary
    cdef SplitSearch search
    cdef Partitioner router
    cdef ForestBuilder builder
    cdef SubtreeCache nest  # or None
    # If leaves' values are listed as a `CompactForest` has them:
    cdef bint lists_shares
    cdef Growable shares
    cdef Py_ssize_t n_listed
    cdef bint is_best_first
    cdef double max_depth, max_leaves, min_split_size, min_impurity, min_gain
    cdef double min_leaf_fraction, min_gain_fraction
    cdef Queue queue
    # Buds, and the set of each one's constant columns, by their item in the queue:
    cdef Growable buds, constant_sets
    cdef Py_ssize_t n_words, n_budded
    cdef uint64_t* inherited

    def __init__(self, ranks, targets, weights, sizes, rows, settings, uint64_t seed, bint is_lean):
        self.arena = Arena()
        self.rows = NodeRows(ranks, rows)
        # A sorted column costs a pass at every split, whether or not it is examined.
        if not (
            settings.has_random_cuts
            or 3 * settings.max_features < self.rows.n_columns
            or settings.max_depth == 1
        ):
            self.rows.presort_columns()
        elif ranks.sorted_keys and settings.max_depth == 1 and len(rows) == ranks.n_rows:
            self.rows.borrow_sorted(ranks.sorted_keys)
        self.summary = NodeSummary(targets, weights, sizes, len(rows), settings)
        self.search = SplitSearch(self.rows, self.summary, ranks, settings, seed)
        self.router = Partitioner(self.search, ranks.n_categories.max())
        self.lists_shares = is_lean and len(settings.n_classes)
        self.builder = ForestBuilder(1 if self.lists_shares else self.summary.n_values)
        self.is_best_first = settings.max_leaves is not None
        if ranks.codes_by_row is not None and not self.is_best_first:
            self.nest = SubtreeCache(self.rows, self.summary, ranks.codes_by_row)
        self.max_depth = min(settings.max_depth or INFINITY, len(rows))
        self.max_leaves = min(settings.max_leaves or INFINITY, len(rows))
        self.min_split_size = max(settings.min_split_size, 2 * settings.min_leaf_size)
        self.min_impurity = settings.min_impurity
        self.min_leaf_fraction, self.min_gain_fraction = settings.min_leaf_fraction, settings.min_gain_fraction
        # A sparse node finds the columns that vary from its entries.
        self.n_words = 1 if self.rows.is_sparse else (self.rows.n_columns + 63) // 64
        self.inherited = <uint64_t*>self.arena.zeros(self.n_words, sizeof(uint64_t))

    def __dealloc__(self):
        free(self.queue.heap.items)
        free(self.buds.items)
        free(self.shares.items)
        free(self.constant_sets.items)

    cdef int grow(self) except -1 nogil:
        cdef Py_ssize_t item, left, n_leaves = 1, n_outside = -1
        cdef Bud bud
        self.builder.start_tree(0)
        self.add_node(0, 0, 0, self.rows.max_rows, Bounds(-INFINITY, INFINITY))
        while self.queue.size and n_leaves < self.max_leaves:
            item = pop(&self.queue).item
            bud = (<Bud*>self.buds.items)[item]
            # Depth first, a subtree is finished when the buds that were waiting have their turn.
            if self.queue.size < n_outside:
                self.nest.move_out()
                n_outside = -1
            if n_outside < 0 and self.nest is not None and (
                MIN_NESTED_ROWS <= bud.stop - bud.start <= self.nest.capacity
            ):
                self.nest.move_in(bud.start, bud.stop)
                n_outside = self.queue.size
            memcpy(self.inherited, self.constant_set(item), self.n_words * sizeof(uint64_t))
            left = self.builder.add_children(bud.node, 2)
            self.add_node(left, bud.depth + 1, bud.start, bud.middle, bud.left)
            self.add_node(left + 1, bud.depth + 1, bud.middle, bud.stop, bud.right)
            self.finish_split(&bud, left)
            n_leaves += 1
        return 0

    cdef void finish_split(self, const Bud* bud, int left) noexcept nogil:
        """Fill in what the children tell, the right one of which has just been measured."""
        cdef Node* node = self.builder.node(bud.node)
        cdef const Node* children = self.builder.node(left)
        if node.missing_child == TO_LARGER:
            node.missing_child = is_right_larger(self.summary.size, bud.size)
        if self.search.is_blind:
            node.gain = children[0].weight * (node.impurity - children[0].impurity)
            node.gain += children[1].weight * (node.impurity - children[1].impurity)
            node.gain = node.gain if node.gain > 1e-12 * node.weight * node.impurity else 0

    cdef inline uint64_t* constant_set(self, Py_ssize_t item) noexcept nogil:
        return <uint64_t*>self.constant_sets.items + item * self.n_words

    cdef int add_node(
        self, int node, int depth, Py_ssize_t start, Py_ssize_t stop, Bounds bounds
    ) except -1 nogil:
        """Fill in a node as a leaf, and queue it if it has a split."""
        self.rows.open(start, stop)
        self.summary.measure(self.rows.rows, stop - start)
        cdef bint is_bud = self.find_bud(node, depth, start, stop, bounds)
        self.builder.node(node).weight = self.summary.weight
        self.builder.node(node).impurity = self.summary.impurity
        if not self.lists_shares:
            self.write_value(node, bounds)
        elif self.is_best_first or not is_bud:
            self.list_shares(node)
        return 0

    cdef int find_bud(
        self, int node, int depth, Py_ssize_t start, Py_ssize_t stop, Bounds bounds
    ) except -1 nogil:
        if node == 0:
            self.search.cuts.min_leaf_weight = self.min_leaf_fraction * self.summary.weight
            self.min_gain = self.min_gain_fraction * self.summary.weight
        if not self.may_split(depth):
            return 0

        # Depth first, the queue is a stack and its items can be reused.
        cdef Py_ssize_t item = self.n_budded if self.is_best_first else self.queue.size
        reserve(&self.buds, item + 1, sizeof(Bud))
        reserve(&self.constant_sets, item + 1, self.n_words * sizeof(uint64_t))
        cdef uint64_t* constant = self.constant_set(item)
        memcpy(constant, self.inherited, self.n_words * sizeof(uint64_t))
        if not self.search.find(constant, bounds):
            return 0
        cdef Cut cut = self.search.cuts.best
        if (cut.gain + self.summary.tolerance) * self.summary.gain_unit < self.min_gain:
            return 0
        cdef double gain = cut.gain * self.summary.gain_unit * (cut.gain > self.summary.tolerance)
        self.builder.node(node).gain = gain
        self.router.apply(self.builder, node)
        cdef bint reads_sorted = depth + 1 < self.max_depth and not self.search.has_few_rows
        cdef Py_ssize_t n_left = self.rows.partition(constant if reads_sorted else NULL)

        cdef double size = self.summary.size
        cdef Bud bud = Bud(node, depth, start, start + n_left, stop, bounds, bounds, size)
        cdef int direction = 0
        if self.search.cuts.directions:
            direction = self.search.cuts.directions[cut.column]
        if direction > 0:
            bud.left.upper = bud.right.lower = cut.middle
        elif direction < 0:
            bud.left.lower = bud.right.upper = cut.middle
        (<Bud*>self.buds.items)[item] = bud
        self.n_budded += 1
        push(&self.queue, round_off(gain) if self.is_best_first else <double>item, item)
        return 1

    cdef bint may_split(self, int depth) noexcept nogil:
        return (
            not self.summary.is_pure
            and depth < self.max_depth
            and self.summary.size >= NEARLY * self.min_split_size
            and self.summary.weight >= NEARLY * 2 * self.search.cuts.min_leaf_weight
            and (self.min_impurity == 0 or NEARLY * self.summary.impurity > self.min_impurity)
        )

    cdef void write_value(self, int node, Bounds bounds) noexcept nogil:
        cdef double* value = self.builder.value(node)
        cdef Py_ssize_t last = self.summary.n_values - 1
        memcpy(value, self.summary.value, self.summary.n_values * sizeof(double))
        if not bounds.lower <= value[last] <= bounds.upper:
            value[last] = min(max(value[last], bounds.lower), bounds.upper)
            if last:
                value[0] = 1 - value[last]

    cdef int list_shares(self, int node) except -1 nogil:
        cdef Py_ssize_t n_values = self.summary.n_values, size = n_values * sizeof(double)
        if self.summary.is_pure:
            self.builder.value(node)[0] = self.summary.class_at(0, 0)
            return 0
        reserve(&self.shares, self.n_listed + 1, size)
        memcpy(<double*>self.shares.items + self.n_listed * n_values, self.summary.value, size)
        self.builder.value(node)[0] = n_values + self.n_listed
        self.n_listed += 1
        return 0


def grow_tree(ranks, targets, weights, sizes, rows, settings, seed):
    """A forest of one tree, grown on some distinct rows. Weights and sizes may be None."""
    cdef Grower grower = Grower(ranks, targets, weights, sizes, rows, settings, seed, False)
    with nogil:
        grower.grow()
    return grower.builder.to_forest()


def grow_compact_forest(ranks, targets, weights, sizes, rows, settings, seed):
    """The same tree as a grove. It has one output, and no column has a direction."""
    cdef Grower grower = Grower(ranks, targets, weights, sizes, rows, settings, seed, True)
    with nogil:
        grower.grow()
    if not grower.lists_shares:
        return CompactForest(grower.builder.to_forest())
    shares = np.empty((grower.n_listed, grower.summary.n_values))
    if grower.n_listed:
        memcpy(grower.arena.keep(shares), grower.shares.items, shares.nbytes)
    return CompactForest(grower.builder.to_forest(), shares)
