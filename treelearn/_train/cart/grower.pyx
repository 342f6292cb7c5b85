"""Grow one binary tree, depth first or best first. `TreeGrower.grow` is the main loop.

A node's rows are a slice of one shared array. When a node is created, it is evaluated, searched and
partitioned at once, and if it has a split it waits in a priority queue for its children. The
priority is the gain if the number of leaves is limited. Otherwise the queue acts as a stack.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from treelearn._train.cart.split_scorer cimport Bounds, Split
from treelearn._train.cart.subtree_cache cimport SubtreeCache
from treelearn._train.cart.partitioner cimport TO_LARGER, Partitioner, is_right_larger
from treelearn._train.cart.splitter cimport Splitter
from treelearn._train.cart.criterion cimport Criterion
from treelearn._train.numerics cimport round_off
from treelearn._train.queue cimport Queue, pop, push
from treelearn._train.rows cimport NodeRows
from treelearn._model.nodes cimport ForestBuilder, Node
from treelearn._runtime.memory cimport Arena, Growable, reserve

from dataclasses import replace

import numpy as np

from treelearn._data.ranks.ranks import starts_of, with_codes_by_row
from treelearn._model.compact_forest import CompactForest
from treelearn._model.sparse_values import SparseValues

# A subtree with fewer rows would not read most of what `SubtreeCache` copies.
cdef enum:
    MIN_CACHED_ROWS = 64
    # A single tree uses the cache only if it exceeds this depth and this number of rows.
    MAX_UNCACHED_DEPTH = 10
    MAX_UNCACHED_ROWS = 100_000

# Growing a tree takes about this much memory for each row. The C library learns to keep freed
# memory only from blocks up to the second size.
cdef enum:
    BYTES_PER_ROW = 512
    MAX_KEPT_BYTES = 30 << 20

cdef extern from *:
    """
    static void allocate_and_free(size_t size) {
        void *volatile block = malloc(size);
        free(block);
    }
    """
    void allocate_and_free(size_t size)

# Limits on sums of weights are multiplied by this, to allow for rounding.
cdef double ALMOST_ONE = 1 - 1e-12


# This is a node that has a split and partitioned rows, but no children yet.
cdef struct PendingSplit:
    int32_t node, depth
    Py_ssize_t start, middle, stop  # The left child's rows end, and the right's begin, at `middle`.
    Bounds left, right  # These bound the children's values under monotonic constraints.
    double size


# These are a node's entries in the two arrays of a `Forest` that only this grower fills.
cdef struct NodeRecord:
    int32_t n_rows, needs_float64


@cython.final
cdef class TreeGrower:
    """The state of one growing tree. It plays the part of scikit-learn's `TreeBuilder`."""

    cdef Arena arena
    cdef NodeRows rows
    cdef Criterion criterion
    cdef Splitter splitter
    cdef Partitioner partitioner
    cdef ForestBuilder builder
    cdef SubtreeCache cache  # This is None if no subtree is cached.
    # A compact classifier stores one number in each leaf, as `CompactForest` describes. The class
    # probabilities of its `n_mixed` impure nodes are listed apart.
    cdef bint stores_class_ids
    cdef Growable probabilities
    cdef Py_ssize_t n_mixed
    # These hold the entries of `SparseValues`, or are NULL. Each row has a place for each output, a
    # leaf fills the first of its rows' places, and a node's value is the range of its rows' places.
    cdef int32_t* entry_classes
    cdef double* entry_weights
    cdef Growable records  # This holds a `NodeRecord` for each node.
    # A row stands for this many equal rows of the table, or for one if these are NULL. The second
    # array is numbered as the rows of the cached subtree are.
    cdef const int32_t* n_merged
    cdef int32_t* cached_n_merged
    cdef bint is_cached
    cdef bint is_best_first
    cdef double max_depth, max_leaves, min_split_size, min_impurity, min_gain
    cdef double min_leaf_fraction, min_gain_fraction
    cdef Queue queue
    # An item of the queue indexes both of these: a pending split, and the bit set of the columns
    # that are constant in its node. Each set has `n_words` words.
    cdef Growable pending_splits, constant_sets
    cdef Py_ssize_t n_words, n_queued
    cdef uint64_t* parent_constant  # This is the set of the node whose children are being added.

    def __init__(
        self, ranks, targets, weights, sizes, counts, rows, settings, uint64_t seed, bint is_compact
    ):
        # Once glibc has freed a large block, it keeps that much memory for the next tree, and does
        # not return it to the system. A forest on the adult table then has 70% fewer page faults.
        allocate_and_free(min(BYTES_PER_ROW * len(rows), MAX_KEPT_BYTES))
        self.arena = Arena()
        self.rows = NodeRows(ranks, rows)
        # A presorted column costs a pass at every split, even if it is not scanned there, so
        # columns are presorted only when many of them are scanned at more than one depth.
        if not (
            settings.has_random_splits
            or 3 * settings.max_features < self.rows.n_columns
            or settings.max_depth == 1
        ):
            self.rows.presort_columns()
        elif ranks.sorted_keys and settings.max_depth == 1 and len(rows) == ranks.n_rows:
            self.rows.borrow_sorted(ranks.sorted_keys)
        self.criterion = Criterion(targets, weights, sizes, len(rows), settings)
        self.splitter = Splitter(self.rows, self.criterion, ranks, counts, settings, seed)
        self.partitioner = Partitioner(self.splitter, ranks.n_categories.max())
        self.stores_class_ids = is_compact and len(settings.n_classes)
        cdef Py_ssize_t n_values = self.criterion.n_values, n_places = len(rows) * targets.shape[1]
        if self.stores_class_ids:
            n_values = 1
        elif settings.has_sparse_values:
            n_values = 2
            self.entry_classes = <int32_t*>self.arena.empty(n_places, sizeof(int32_t))
            self.entry_weights = <double*>self.arena.empty(n_places, sizeof(double))
        self.builder = ForestBuilder(n_values)
        self.is_best_first = settings.max_leaves is not None
        if self.suits_own_cache(counts, settings):
            ranks = with_codes_by_row(ranks)
        if ranks.codes_by_row is not None and not self.is_best_first:
            self.cache = SubtreeCache(self.rows, self.criterion, ranks.codes_by_row)
        self.max_depth = min(settings.max_depth or INFINITY, len(rows))
        self.max_leaves = min(settings.max_leaves or INFINITY, len(rows))
        self.min_split_size = max(settings.min_split_size, 2 * settings.min_leaf_size)
        self.min_impurity = settings.min_impurity
        self.min_leaf_fraction = settings.min_leaf_fraction
        self.min_gain_fraction = settings.min_gain_fraction
        # A sparse node needs no set, since its entries show which columns can vary.
        self.n_words = 1 if self.rows.is_sparse else (self.rows.n_columns + 63) // 64
        self.parent_constant = <uint64_t*>self.arena.zeros(self.n_words, sizeof(uint64_t))

    cdef bint suits_own_cache(self, counts, settings) except -1:
        """Return whether a single tree reads its codes often enough to repay a row-major copy.

        With the copy, CART fits the flights table 1.26 times as fast.
        """
        # The cache renumbers the rows, which `HeldOutSearch` could not follow in `counts`.
        if settings.in_forest or self.is_best_first or counts is not None:
            return False
        cdef Py_ssize_t column, n_read = min(settings.max_features, self.rows.n_columns)
        for column in range(self.rows.n_columns):
            n_read -= self.rows.presorted[column] != NULL
        is_deep = (settings.max_depth or INFINITY) > MAX_UNCACHED_DEPTH
        is_large = self.rows.max_rows > MAX_UNCACHED_ROWS
        return is_deep and is_large and 2 * n_read >= self.rows.n_columns

    def __dealloc__(self):
        free(self.queue.heap.items)
        free(self.pending_splits.items)
        free(self.probabilities.items)
        free(self.constant_sets.items)
        free(self.records.items)

    cdef int grow(self) except -1 nogil:
        """Split the queued nodes until none is left or the tree has enough leaves."""
        cdef Py_ssize_t i, item, left, n_leaves = 1, n_outside = -1
        cdef PendingSplit pending
        self.builder.start_tree(0)
        self.add_node(0, 0, 0, self.rows.max_rows, Bounds(-INFINITY, INFINITY))
        while self.queue.size and n_leaves < self.max_leaves:
            item = pop(&self.queue).item
            pending = (<PendingSplit*>self.pending_splits.items)[item]
            # `n_outside` counts the nodes that were waiting when the cache was loaded, and is -1 if
            # it is not loaded. The cached subtree is finished once one of those nodes is popped.
            if self.queue.size < n_outside:
                self.cache.unload()
                n_outside, self.is_cached = -1, False
            if n_outside < 0 and self.cache is not None and (
                MIN_CACHED_ROWS <= pending.stop - pending.start <= self.cache.capacity
            ):
                for i in range(pending.stop - pending.start if self.n_merged else 0):
                    self.cached_n_merged[i] = self.n_merged[self.rows.all_rows[pending.start + i]]
                self.cache.load(pending.start, pending.stop)
                n_outside, self.is_cached = self.queue.size, True
            memcpy(self.parent_constant, self.constant_set(item), self.n_words * sizeof(uint64_t))
            left = self.builder.add_children(pending.node, 2)
            self.add_node(left, pending.depth + 1, pending.start, pending.middle, pending.left)
            self.add_node(left + 1, pending.depth + 1, pending.middle, pending.stop, pending.right)
            self.finish_split(&pending, left)
            n_leaves += 1
        return 0

    cdef void finish_split(self, const PendingSplit* pending, int left) noexcept nogil:
        """Fill in the parts of a split that depend on its children.

        The criterion must still hold the right child.
        """
        cdef Node* node = self.builder.node(pending.node)
        cdef const Node* children = self.builder.node(left)
        if node.missing_child == TO_LARGER:
            node.missing_child = is_right_larger(self.criterion.size, pending.size)
        if self.splitter.skips_scoring:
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
        self.criterion.evaluate(self.rows.rows, stop - start)
        cdef bint has_split = self.try_split(node, depth, start, stop, bounds)
        self.builder.node(node).weight = self.criterion.weight
        self.builder.node(node).impurity = self.criterion.impurity
        cdef bint may_stay_leaf = self.is_best_first or not has_split
        reserve(&self.records, node + 1, sizeof(NodeRecord))
        (<NodeRecord*>self.records.items)[node] = NodeRecord(
            self.count_rows(start, stop) if may_stay_leaf else 0, self.partitioner.needs_float64
        )
        if self.entry_classes:
            self.write_entries(node, start, stop, may_stay_leaf)
        elif not self.stores_class_ids:
            self.write_value(node, bounds)
        elif may_stay_leaf:
            self.write_class_id(node)
        return 0

    cdef int try_split(
        self, int node, int depth, Py_ssize_t start, Py_ssize_t stop, Bounds bounds
    ) except -1 nogil:
        """Search the current node, and return whether it has a split.

        If it has, the rows are partitioned and the node is queued.
        """
        if node == 0:
            self.splitter.scorer.min_leaf_weight = self.min_leaf_fraction * self.criterion.weight
            self.min_gain = self.min_gain_fraction * self.criterion.weight
        if not self.may_split(depth):
            return 0

        # In depth-first growth the queue is a stack, so its items can be reused.
        cdef Py_ssize_t item = self.n_queued if self.is_best_first else self.queue.size
        reserve(&self.pending_splits, item + 1, sizeof(PendingSplit))
        reserve(&self.constant_sets, item + 1, self.n_words * sizeof(uint64_t))
        cdef uint64_t* constant = self.constant_set(item)
        memcpy(constant, self.parent_constant, self.n_words * sizeof(uint64_t))
        if not self.splitter.find_split(constant, bounds):
            return 0
        cdef Split split = self.splitter.scorer.best
        cdef double training_gain = split.gain + split.optimism
        if (training_gain + self.criterion.tolerance) * self.criterion.gain_unit < self.min_gain:
            return 0
        self.builder.node(node).gain = self.unscale(training_gain)
        self.partitioner.apply(self.builder, node)
        cdef bint reads_sorted = depth + 1 < self.max_depth and not self.splitter.is_small_node
        cdef Py_ssize_t n_left = self.rows.partition(constant if reads_sorted else NULL)

        cdef double size = self.criterion.size
        cdef PendingSplit pending = PendingSplit(
            node, depth, start, start + n_left, stop, bounds, bounds, size
        )
        cdef int direction = 0
        if self.splitter.scorer.directions:
            direction = self.splitter.scorer.directions[split.column]
        if direction > 0:
            pending.left.upper = pending.right.lower = split.middle_value
        elif direction < 0:
            pending.left.lower = pending.right.upper = split.middle_value
        (<PendingSplit*>self.pending_splits.items)[item] = pending
        self.n_queued += 1
        cdef double priority = round_off(self.unscale(split.gain)) if self.is_best_first else item
        push(&self.queue, priority, item)
        return 1

    cdef int32_t count_rows(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Return the number of the table's rows in a node."""
        if not self.n_merged:
            return stop - start
        cdef const int32_t* n_merged = self.cached_n_merged if self.is_cached else self.n_merged
        cdef Py_ssize_t i
        cdef int32_t n_rows = 0
        for i in range(start, stop):
            n_rows += n_merged[self.rows.all_rows[i]]
        return n_rows

    cdef with_records(self, tree):
        """Return the tree with its `n_rows` and `needs_float64`."""
        records, is_leaf = np.empty((len(tree.kind), 2), np.int32), tree.kind == 0
        memcpy(self.arena.keep(records), self.records.items, records.nbytes)
        return replace(tree, n_rows=records[:, 0] * is_leaf, needs_float64=records[:, 1] > is_leaf)

    cdef inline double unscale(self, double gain) noexcept nogil:
        """Return a scaled gain in the user's units, or 0 if it is only a rounding error."""
        return gain * self.criterion.gain_unit * (gain > self.criterion.tolerance)

    cdef bint may_split(self, int depth) noexcept nogil:
        """Return whether no stopping rule makes the current node a leaf."""
        return (
            not self.criterion.is_pure
            and depth < self.max_depth
            and self.criterion.size >= ALMOST_ONE * self.min_split_size
            and self.criterion.weight >= ALMOST_ONE * 2 * self.splitter.scorer.min_leaf_weight
            and (self.min_impurity == 0 or ALMOST_ONE * self.criterion.impurity > self.min_impurity)
        )

    cdef void write_value(self, int node, Bounds bounds) noexcept nogil:
        """Store the current node's value, clipped to its monotonic bounds."""
        cdef double* value = self.builder.value(node)
        cdef Py_ssize_t last = self.criterion.n_values - 1
        memcpy(value, self.criterion.value, self.criterion.n_values * sizeof(double))
        if not bounds.lower <= value[last] <= bounds.upper:
            value[last] = min(max(value[last], bounds.lower), bounds.upper)
            if last:
                value[0] = 1 - value[last]

    cdef void write_entries(
        self, int node, Py_ssize_t start, Py_ssize_t stop, bint may_stay_leaf
    ) noexcept nogil:
        """Store the range of the current node's places, and a leaf's classes and their weights."""
        cdef Py_ssize_t i, index
        start, stop = start * self.criterion.n_outputs, stop * self.criterion.n_outputs
        self.builder.value(node)[0], self.builder.value(node)[1] = start, stop
        if not may_stay_leaf:
            return
        memset(self.entry_weights + start, 0, (stop - start) * sizeof(double))
        # A search of two classes leaves only one target sum.
        for i in range(max(self.criterion.n_target_sums, 2 - self.criterion.is_pure)):
            index = self.entry_classes[start + i] = self.criterion.present_classes[i]
            self.entry_weights[start + i] = self.criterion.class_weights[index]

    cdef with_sparse_values(self, tree):
        """Return the tree with the filled places as its `SparseValues`."""
        cdef Py_ssize_t n_places = self.rows.max_rows * self.criterion.n_outputs
        classes, weights = np.empty(n_places, np.int32), np.empty(n_places)
        memcpy(self.arena.keep(classes), self.entry_classes, classes.nbytes)
        memcpy(self.arena.keep(weights), self.entry_weights, weights.nbytes)
        is_filled = weights > 0
        start, stop = starts_of(is_filled).take(tree.value.T.astype(np.intp))
        value = SparseValues(
            self.criterion.n_values, start, (stop - start).astype(np.int32), tree.weight,
            classes[is_filled], weights[is_filled]
        )
        return replace(tree, value=value)

    cdef int write_class_id(self, int node) except -1 nogil:
        """Store a pure node's class, or a reference to an impure node's probabilities."""
        cdef Py_ssize_t n_values = self.criterion.n_values, size = n_values * sizeof(double)
        if self.criterion.is_pure:
            self.builder.value(node)[0] = self.criterion.class_at(0, 0)
            return 0
        reserve(&self.probabilities, self.n_mixed + 1, size)
        memcpy(
            <double*>self.probabilities.items + self.n_mixed * n_values, self.criterion.value, size
        )
        self.builder.value(node)[0] = n_values + self.n_mixed
        self.n_mixed += 1
        return 0


def grow_tree(ranks, targets, weights, sizes, rows, settings, seed, counts=None, n_merged=None):
    """Grow a tree on the given distinct rows, and return it as a forest of one tree.

    `counts` holds the whole number of observations that each row stands for, of which
    `HeldOutSearch` leaves out one at a time. `n_merged` holds the number of equal rows of the table
    that were merged into each row. Either may be None, as may `weights` and `sizes`, which stands
    for all ones.
    """
    cdef TreeGrower grower = TreeGrower(
        ranks, targets, weights, sizes, counts, rows, settings, seed, False
    )
    if n_merged is not None:
        grower.n_merged = <const int32_t*>grower.arena.keep(n_merged)
        grower.cached_n_merged = <int32_t*>grower.arena.empty(len(rows), sizeof(int32_t))
    with nogil:
        grower.grow()
    tree = grower.with_records(grower.builder.to_forest())
    return grower.with_sparse_values(tree) if grower.entry_classes else tree


def grow_compact_forest(ranks, targets, weights, sizes, rows, settings, seed):
    """Grow the tree that `grow_tree` would, and return it as a `CompactForest`.

    There must be one output and no monotonic constraint.
    """
    cdef TreeGrower grower = TreeGrower(
        ranks, targets, weights, sizes, None, rows, settings, seed, True
    )
    with nogil:
        grower.grow()
    if not grower.stores_class_ids:
        return CompactForest(grower.builder.to_forest())
    probabilities = np.empty((grower.n_mixed, grower.criterion.n_values))
    if grower.n_mixed:
        memcpy(grower.arena.keep(probabilities), grower.probabilities.items, probabilities.nbytes)
    return CompactForest(grower.builder.to_forest(), probabilities)
