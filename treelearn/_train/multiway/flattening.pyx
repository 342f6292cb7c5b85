"""Turn a working tree into the tree record, with class counts as its values."""

cimport cython
from libc.math cimport INFINITY, isnan
from libc.stdint cimport int32_t, uint32_t, uint64_t

from treelearn._data.ranks.sorting cimport midpoint, rank_of, row_of
from treelearn._train.multiway.row_cursor cimport RowCursor
from treelearn._train.multiway.tree cimport (
    BINNED, CUT, EACH_CATEGORY, NO_CHILD, NUMERIC, ORDERED, WorkingNode, WorkingTree
)
from treelearn._train.numerics cimport round_off
from treelearn._train.rows cimport NodeRows
from treelearn._model.nodes cimport CUTS, CATEGORIES, ALL_CHILDREN, SOFT, STAY, THRESHOLD, ForestBuilder, Node

import numpy as np

cdef enum:
    # Past this many, empty branches are left out: their number grows as categories times tests.
    MAX_EMPTY_LEAVES = 10_000
    EMPTY = -1


def write_tree(RowCursor descent, columns, settings):
    return Writer(descent, columns, settings).write()


@cython.final
cdef class Writer:
    cdef RowCursor descent
    cdef WorkingTree tree
    cdef NodeRows rows
    cdef ForestBuilder builder
    cdef object category_orders
    cdef int32_t[::1] twig_of  # by node of the record
    cdef bint has_empty_leaves, observes_thresholds
    cdef int unmet_missing

    def __init__(self, RowCursor descent, columns, settings):
        self.descent, self.tree, self.rows = descent, descent.tree, descent.rows
        self.builder, self.category_orders = ForestBuilder(self.tree.n_classes), columns.category_orders
        self.observes_thresholds = settings.observes_thresholds
        self.unmet_missing = STAY if settings.algorithm == "id3" else ALL_CHILDREN
        cdef int32_t[::1] nodes = self.tree.list_nodes()
        cdef Py_ssize_t at, n_empty = 0
        cdef const WorkingNode* twig
        for at in range(len(nodes)):
            twig = self.tree.twig(nodes[at])
            if twig.test == EACH_CATEGORY:
                n_empty += self.count_categories(twig) - twig.n_children
        self.has_empty_leaves = n_empty <= MAX_EMPTY_LEAVES
        self.twig_of = np.full(len(nodes) + n_empty * self.has_empty_leaves, EMPTY, np.int32)

    cdef Py_ssize_t count_categories(self, const WorkingNode* twig) noexcept:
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
        cdef const WorkingNode* twig = self.tree.twig(source)
        cdef bint is_full = twig.test == EACH_CATEGORY and self.has_empty_leaves
        cdef int n_children = self.count_categories(twig) if is_full else twig.n_children
        cdef int child, first = self.builder.add_children(index, n_children)
        cdef const uint64_t* keys = self.tree.keys(source)
        for child in range(twig.n_children):
            self.twig_of[first + (rank_of(keys[child]) if is_full else <uint32_t>child)] = (
                twig.first_child + child
            )
        cdef Node* node = self.builder.node(index)
        node.kind, node.column = CATEGORIES, twig.column
        node.default_child = STAY if twig.default_child == NO_CHILD else twig.default_child
        node.missing_child = n_children - 1 if is_full else twig.missing_child
        if twig.missing_child == NO_CHILD:
            node.missing_child = self.unmet_missing

        cdef uint32_t category, n_categories = self.rows.n_ranks[twig.column]
        if self.descent.roles[twig.column] == NUMERIC:
            self.write_threshold(index, twig)
        elif self.descent.roles[twig.column] == ORDERED and twig.test == CUT:
            self.write_ordered_cut(index, twig)
        elif is_full:
            for category in range(n_categories):
                self.write_category(index, category, category)
        else:
            for child in range(twig.n_keys):
                if rank_of(keys[child]) < n_categories:
                    self.write_category(index, rank_of(keys[child]), row_of(keys[child]))
        return 0

    cdef int write_threshold(self, int index, const WorkingNode* twig) except -1:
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

    cdef int write_ordered_cut(self, int index, const WorkingNode* twig) except -1:
        """List the categories of the side that has fewer."""
        order = self.category_orders[twig.column]
        cdef bint lists_high = 2 * (twig.cut + 1) > len(order)
        self.builder.node(index).default_child = not lists_high
        for category in np.sort(order[twig.cut + 1:] if lists_high else order[:twig.cut + 1]).tolist():
            self.builder.add_branch(index, category, lists_high)
        return 0

    cdef int write_category(self, int index, uint32_t category, int child) except -1:
        cdef Node* node = self.builder.node(index)
        if self.descent.roles[node.column] != BINNED:
            return self.builder.add_branch(index, category, child)
        node.kind = CUTS
        cdef double below
        if category:
            below = self.find_upper_edge(node.column, category - 1)
            if node.n_keys == 0 or self.builder.last_key() != below:
                self.builder.add_branch(index, below, STAY)
        return self.builder.add_branch(index, self.find_upper_edge(node.column, category), child)

    cdef double find_upper_edge(self, int column, uint32_t category) noexcept:
        if category + 1 == <uint32_t>self.rows.n_ranks[column]:
            return INFINITY
        cdef Py_ssize_t at = self.rows.value_start[column] + category
        return midpoint(self.rows.highest[at], self.rows.lowest[at + 1])
