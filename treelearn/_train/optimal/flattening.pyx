"""Store a tree of the search as a `Forest`, with the thresholds and the statistics of CART.

A threshold lies midway between the node's own values. What a node has not seen, whether a missing
value or a category, goes to its larger child. Impurities and gains are Gini's.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from treelearn._data.ranks.sorting cimport midpoint
from treelearn._model.nodes cimport CATEGORIES, THRESHOLD, ForestBuilder, Node
from treelearn._train.cart.partitioner cimport is_right_larger

import numpy as np


def flatten_tree(tree, columns, data):
    """Send all the training rows through a tree, and return it as a forest of one tree."""
    cdef Flattener flattener = Flattener(columns, data)
    flattener.builder.start_tree(0)
    flattener.add_tree(0, tree, np.arange(data.table.n_rows))
    return flattener.builder.to_forest()


cdef class Flattener:
    cdef ForestBuilder builder
    cdef object columns
    cdef const int32_t[:] labels
    cdef const double[:] sizes, weights

    def __init__(self, columns, data):
        self.builder, self.columns = ForestBuilder(data.labels.n_classes[0]), columns
        self.labels, self.sizes = data.targets[:, 0], data.sizes_or_ones()
        self.weights = self.sizes if data.weights is None else data.weights

    cdef double add_tree(self, int index, tree, rows) except -1:
        """Fill in a node and its descendants, and return its size."""
        cdef double size = self.describe_rows(index, rows)
        if tree.split is None:
            return size
        cdef int column = tree.split.column, child
        cdef int missing = self.columns.ranks.n_ranks[column]
        cdef bint is_numeric = self.columns.ranks.n_categories[column] < 0
        ranks = self.columns.read(column, rows)
        goes_left, children = tree.split.sends_left(ranks), tree.children
        if not goes_left[ranks.argmin()]:
            goes_left, children = ~goes_left, children[::-1]
        goes_right = ~goes_left
        cdef int left = self.builder.add_children(index, 2)
        self.add_tree(left, children[0], rows[goes_left])
        cdef int larger = is_right_larger(
            self.add_tree(left + 1, children[1], rows[goes_right]), size
        )

        cdef Node* node = self.builder.node(index)
        cdef const Node* sides = self.builder.node(left)
        for child in range(2):
            node.gain += sides[child].weight * (node.impurity - sides[child].impurity)
        node.gain = node.gain if node.gain > 1e-12 * node.weight * node.impurity else 0
        node.column, top = column, ranks.argmax()
        node.missing_child = int(goes_right[top]) if ranks[top] == missing else larger
        if is_numeric:
            values, above = self.columns.values(column), ranks[goes_right].min()
            node.kind, node.threshold = THRESHOLD, INFINITY
            if above != missing:
                node.threshold = midpoint(values[ranks[ranks < above].max()], values[above])
            return size
        node.kind, node.default_child = CATEGORIES, larger
        for category in np.unique(ranks[(goes_left if larger else goes_right) & (ranks < missing)]):
            self.builder.add_branch(index, category, 1 - larger)
        return size

    cdef double describe_rows(self, int index, const Py_ssize_t[::1] rows) noexcept:
        """Set a node's weight, probabilities and impurity, and return its size."""
        cdef Node* node = self.builder.node(index)
        cdef double* value = self.builder.value(index)
        cdef double size = 0
        cdef Py_ssize_t i
        for i in range(rows.shape[0]):
            value[self.labels[rows[i]]] += self.weights[rows[i]]
            size += self.sizes[rows[i]]
        for i in range(self.builder.n_values):
            node.weight += value[i]
        node.impurity = 0
        for i in range(self.builder.n_values):
            value[i] /= node.weight
            node.impurity += value[i] * (1 - value[i])
        return size
