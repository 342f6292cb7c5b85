"""Turn a working tree into the tree record, with class counts as its values."""

cimport cython
from libc.math cimport INFINITY, isnan
from libc.stdint cimport int32_t, uint32_t, uint64_t

from treelearn._data.sorting cimport midpoint, rank_of, row_of
from treelearn._grow.multiway.descent cimport Descent
from treelearn._grow.multiway.tree cimport (
    BINNED, CUT, EACH_LEVEL, NO_CHILD, NUMERIC, ORDERED, Twig, WorkingTree
)
from treelearn._grow.numerics cimport round_off
from treelearn._grow.rows cimport NodeRows
from treelearn._model.nodes cimport CUTS, LEVELS, SHARES, SOFT, STAY, THRESHOLD, ForestBuilder, Node

import numpy as np

cdef enum:
    # Past this many, empty branches are left out: their number grows as levels times tests.
    MAX_EMPTY_LEAVES = 10_000
    EMPTY = -1


def write_tree(Descent descent, columns, settings):
    return Writer(descent, columns, settings).write()


@cython.final
cdef class Writer:
    cdef Descent descent
    cdef WorkingTree tree
    cdef NodeRows rows
    cdef ForestBuilder builder
    cdef object level_orders
    cdef int32_t[::1] twig_of  # by node of the record
    cdef bint has_empty_leaves, observes_thresholds
    cdef int unmet_missing

    def __init__(self, Descent descent, columns, settings):
        self.descent, self.tree, self.rows = descent, descent.tree, descent.rows
        self.builder, self.level_orders = ForestBuilder(self.tree.n_classes), columns.level_orders
        self.observes_thresholds = settings.observes_thresholds
        self.unmet_missing = STAY if settings.algorithm == "id3" else SHARES
        cdef int32_t[::1] nodes = self.tree.list_nodes()
        cdef Py_ssize_t at, n_empty = 0
        cdef const Twig* twig
        for at in range(len(nodes)):
            twig = self.tree.twig(nodes[at])
            if twig.test == EACH_LEVEL:
                n_empty += self.count_levels(twig) - twig.n_children
        self.has_empty_leaves = n_empty <= MAX_EMPTY_LEAVES
        self.twig_of = np.full(len(nodes) + n_empty * self.has_empty_leaves, EMPTY, np.int32)

    cdef Py_ssize_t count_levels(self, const Twig* twig) noexcept:
        return self.rows.n_ranks[twig.column] + (twig.missing_child != NO_CHILD)

    def write(self):
        cdef int index = 0
        self.builder.start_tree(0)
        self.twig_of[0] = 0
        while index < self.builder.n_nodes:
            if self.twig_of[index] != EMPTY:
                self.write_counts(index, self.twig_of[index])
                if not self.tree.is_leaf(self.twig_of[index]):
                    self.write_test(index, self.twig_of[index])
            index += 1
        return self.builder.to_forest()

    cdef void write_counts(self, int index, int source) noexcept:
        cdef Py_ssize_t label
        cdef double count, weight = 0
        for label in range(self.tree.n_classes):
            count = self.tree.counts(source)[label]
            if self.descent.class_scales:
                count /= self.descent.class_scales[label]
            self.builder.value(index)[label] = round_off(count)
            weight += count
        self.builder.node(index).weight = round_off(weight)

    cdef int write_test(self, int index, int source) except -1:
        cdef const Twig* twig = self.tree.twig(source)
        cdef bint is_full = twig.test == EACH_LEVEL and self.has_empty_leaves
        cdef int n_children = self.count_levels(twig) if is_full else twig.n_children
        cdef int child, first = self.builder.add_children(index, n_children)
        cdef const uint64_t* keys = self.tree.keys(source)
        for child in range(twig.n_children):
            self.twig_of[first + (rank_of(keys[child]) if is_full else <uint32_t>child)] = (
                twig.first_child + child
            )
        cdef Node* node = self.builder.node(index)
        node.kind, node.column = LEVELS, twig.column
        node.default_child = STAY if twig.default_child == NO_CHILD else twig.default_child
        node.missing_child = n_children - 1 if is_full else twig.missing_child
        if twig.missing_child == NO_CHILD:
            node.missing_child = self.unmet_missing

        cdef uint32_t level, n_levels = self.rows.n_ranks[twig.column]
        if self.descent.roles[twig.column] == NUMERIC:
            self.write_threshold(index, twig)
        elif self.descent.roles[twig.column] == ORDERED and twig.test == CUT:
            self.write_ordered_cut(index, twig)
        elif is_full:
            for level in range(n_levels):
                self.write_level(index, level, level)
        else:
            for child in range(twig.n_keys):
                if rank_of(keys[child]) < n_levels:
                    self.write_level(index, rank_of(keys[child]), row_of(keys[child]))
        return 0

    cdef int write_threshold(self, int index, const Twig* twig) except -1:
        cdef Node* node = self.builder.node(index)
        node.kind, node.threshold, node.default_child = THRESHOLD, twig.threshold, 0
        if twig.test != CUT:
            node.threshold = INFINITY
        elif not isnan(twig.lower):
            node.kind = SOFT
            self.builder.add_branch(index, twig.lower, 0)
            self.builder.add_branch(index, twig.upper, 1)
        elif self.observes_thresholds:
            node.threshold = self.rows.lowest[self.rows.value_start[twig.column] + twig.cut]
        return 0

    cdef int write_ordered_cut(self, int index, const Twig* twig) except -1:
        """List the levels of the side that has fewer."""
        order = self.level_orders[twig.column]
        cdef bint lists_high = 2 * (twig.cut + 1) > len(order)
        self.builder.node(index).default_child = not lists_high
        for level in np.sort(order[twig.cut + 1:] if lists_high else order[:twig.cut + 1]).tolist():
            self.builder.add_branch(index, level, lists_high)
        return 0

    cdef int write_level(self, int index, uint32_t level, int child) except -1:
        cdef Node* node = self.builder.node(index)
        if self.descent.roles[node.column] != BINNED:
            return self.builder.add_branch(index, level, child)
        node.kind = CUTS
        cdef double below
        if level:
            below = self.find_upper_edge(node.column, level - 1)
            if node.n_keys == 0 or self.builder.last_key() != below:
                self.builder.add_branch(index, below, STAY)
        return self.builder.add_branch(index, self.find_upper_edge(node.column, level), child)

    cdef double find_upper_edge(self, int column, uint32_t level) noexcept:
        if level + 1 == <uint32_t>self.rows.n_ranks[column]:
            return INFINITY
        cdef Py_ssize_t at = self.rows.value_start[column] + level
        return midpoint(self.rows.highest[at], self.rows.lowest[at + 1])
