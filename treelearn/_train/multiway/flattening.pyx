"""Write a working tree as a `Forest`, with class counts as its values.

The nodes are written in breadth-first order, which leaves out those that pruning cut off. Ranks
become thresholds, categories or bin edges. A split with a branch per category gains an empty leaf
for each category that had no rows at the node, which the working tree omits.
"""

cimport cython
from libc.math cimport INFINITY, isnan
from libc.stdint cimport int32_t, uint32_t, uint64_t

from treelearn._data.ranks.sorting cimport midpoint, rank_of, row_of
from treelearn._model.nodes cimport (
    ALL_CHILDREN, CATEGORIES, CUTS, SOFT, STAY, THRESHOLD, ForestBuilder, Node
)
from treelearn._train.multiway.row_cursor cimport RowCursor
from treelearn._train.multiway.tree cimport (
    BINNED, CUT, EACH_CATEGORY, NO_CHILD, NUMERIC, ORDERED, WorkingNode, WorkingTree
)
from treelearn._train.numerics cimport round_off
from treelearn._train.rows cimport NodeRows

import numpy as np

cdef enum:
    # A tree that would have more empty leaves than this gets none, since their number grows as
    # categories times splits.
    MAX_EMPTY_LEAVES = 10_000
    # This marks an empty leaf in `source_of`.
    EMPTY = -1


def write_tree(RowCursor cursor, columns, settings):
    return TreeWriter(cursor, columns, settings).write()


def write_gain_details(WorkingTree tree):
    """Return the `Model.gain_details` of the splits, in the order of `write_tree`."""
    cdef int32_t[::1] nodes = tree.list_nodes()
    cdef double[:, ::1] details = np.empty((len(nodes), 3))
    cdef Py_ssize_t at, n = 0
    cdef const WorkingNode* split
    for at in range(len(nodes)):
        if not tree.is_leaf(nodes[at]):
            split = tree.node_at(nodes[at])
            details[n, 0], details[n, 1] = split.known_weight, split.known_decrease
            details[n, 2] = split.penalty
            n += 1
    return np.array(details[:n])


@cython.final
cdef class TreeWriter:
    """The state of `write_tree`, where `index` is an output node and `source` a working node."""

    cdef RowCursor cursor
    cdef WorkingTree tree
    cdef NodeRows rows
    cdef ForestBuilder builder
    cdef object category_orders
    # Each node of the output comes from this node of the working tree.
    cdef int32_t[::1] source_of
    cdef bint has_empty_leaves, observes_thresholds
    # This routes missing values at a split that has no child for them. ID3 stops at the node, and
    # the others follow all the children.
    cdef int default_missing_child

    def __init__(self, RowCursor cursor, columns, settings):
        self.cursor, self.tree, self.rows = cursor, cursor.tree, cursor.rows
        self.builder = ForestBuilder(self.tree.n_classes)
        self.category_orders = columns.category_orders
        self.observes_thresholds = settings.observes_thresholds
        self.default_missing_child = STAY if settings.algorithm == "id3" else ALL_CHILDREN
        cdef int32_t[::1] nodes = self.tree.list_nodes()
        cdef Py_ssize_t at, n_empty = 0
        cdef const WorkingNode* split
        for at in range(len(nodes)):
            split = self.tree.node_at(nodes[at])
            if split.kind == EACH_CATEGORY:
                n_empty += self.count_categories(split) - split.n_children
        self.has_empty_leaves = n_empty <= MAX_EMPTY_LEAVES
        self.source_of = np.full(len(nodes) + n_empty * self.has_empty_leaves, EMPTY, np.int32)

    cdef Py_ssize_t count_categories(self, const WorkingNode* split) noexcept:
        """Return the number of children of a split by category, including the empty ones."""
        return self.rows.n_ranks[split.column] + (split.missing_child != NO_CHILD)

    def write(self):
        cdef int index = 0
        self.builder.start_tree(0)
        self.source_of[0] = 0
        while index < self.builder.n_nodes:
            if self.source_of[index] != EMPTY:
                self.write_counts(index, self.source_of[index])
                if not self.tree.is_leaf(self.source_of[index]):
                    self.write_split(index, self.source_of[index])
            index += 1
        return self.builder.to_forest()

    cdef void write_counts(self, int index, int source) noexcept:
        """Write a node's class counts and weight, without the scaling by costs."""
        cdef Py_ssize_t label
        cdef double count, weight = 0
        for label in range(self.tree.n_classes):
            count = self.tree.counts(source)[label]
            if self.cursor.class_scales:
                count /= self.cursor.class_scales[label]
            self.builder.value(index)[label] = round_off(count)
            weight += count
        self.builder.node(index).weight = round_off(weight)

    cdef int write_split(self, int index, int source) except -1:
        """Write a node's split, and add its children to the output."""
        cdef const WorkingNode* split = self.tree.node_at(source)
        cdef bint is_full = split.kind == EACH_CATEGORY and self.has_empty_leaves
        cdef int n_children = self.count_categories(split) if is_full else split.n_children
        cdef int child, first = self.builder.add_children(index, n_children)
        cdef const uint64_t* keys = self.tree.keys(source)
        for child in range(split.n_children):
            self.source_of[first + (rank_of(keys[child]) if is_full else <uint32_t>child)] = (
                split.first_child + child
            )
        cdef Node* node = self.builder.node(index)
        node.kind, node.column = CATEGORIES, split.column
        node.default_child = STAY if split.default_child == NO_CHILD else split.default_child
        node.missing_child = n_children - 1 if is_full else split.missing_child
        if split.missing_child == NO_CHILD:
            node.missing_child = self.default_missing_child

        cdef uint32_t category, n_categories = self.rows.n_ranks[split.column]
        if self.cursor.roles[split.column] == NUMERIC:
            self.write_threshold(index, split)
        elif self.cursor.roles[split.column] == ORDERED and split.kind == CUT:
            self.write_ordered_cut(index, split)
        elif is_full:
            for category in range(n_categories):
                self.write_category(index, category, category)
        else:
            for child in range(split.n_keys):
                if rank_of(keys[child]) < n_categories:
                    self.write_category(index, rank_of(keys[child]), row_of(keys[child]))
        return 0

    cdef int write_threshold(self, int index, const WorkingNode* split) except -1:
        """Write a split on a numeric column. One of known from missing values cuts at infinity."""
        cdef Node* node = self.builder.node(index)
        node.kind, node.threshold, node.default_child = THRESHOLD, split.threshold, 0
        if split.kind != CUT:
            node.threshold = INFINITY
        elif not isnan(split.lower):
            node.kind = SOFT
            self.builder.add_branch(index, split.lower, 0)
            self.builder.add_branch(index, split.upper, 1)
        elif self.observes_thresholds:
            node.threshold = self.rows.lowest[self.rows.value_start[split.column] + split.cut]
        return 0

    cdef int write_ordered_cut(self, int index, const WorkingNode* split) except -1:
        """Write a cut of ordered categories, by listing the categories of the side with fewer."""
        order = self.category_orders[split.column]
        cdef bint lists_high = 2 * (split.cut + 1) > len(order)
        self.builder.node(index).default_child = not lists_high
        listed = order[split.cut + 1:] if lists_high else order[:split.cut + 1]
        for category in np.sort(listed).tolist():
            self.builder.add_branch(index, category, lists_high)
        return 0

    cdef int write_category(self, int index, uint32_t category, int child) except -1:
        """Send one category, or one bin of a numeric column, to a child.

        If the bins just below it have no child, their values stop at the node.
        """
        cdef Node* node = self.builder.node(index)
        if self.cursor.roles[node.column] != BINNED:
            return self.builder.add_branch(index, category, child)
        node.kind = CUTS
        cdef double below
        if category:
            below = self.find_upper_edge(node.column, category - 1)
            if node.n_keys == 0 or self.builder.last_key() != below:
                self.builder.add_branch(index, below, STAY)
        return self.builder.add_branch(index, self.find_upper_edge(node.column, category), child)

    cdef double find_upper_edge(self, int column, uint32_t category) noexcept:
        """Return the midpoint between a bin and the next one, or infinity for the last bin."""
        if category + 1 == <uint32_t>self.rows.n_ranks[column]:
            return INFINITY
        cdef Py_ssize_t at = self.rows.value_start[column] + category
        return midpoint(self.rows.highest[at], self.rows.lowest[at + 1])
