"""Write and read a `Forest` from compiled code.

A `Forest` has one NumPy array for each field of a node. Growers do not know the number of nodes in
advance, so they append `Node` structs to a `ForestBuilder`, which copies them into those arrays at
the end. Predictors read the arrays through the raw pointers of a `ForestView`.
"""

cimport cython
from libc.math cimport NAN
from libc.stdint cimport INT32_MAX
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from treelearn._runtime.memory cimport reserve

import numpy as np

from treelearn._data.ranks.ranks import starts_of
from treelearn._model.forest import Forest

cdef Node NEW_LEAF = Node(LEAF, -1, 0, 0, 0, 0, 0, 0, NAN, 0, NAN, 0)


@cython.final
cdef class ForestBuilder:
    """Trees under construction. A node that gets a test but no children becomes a leaf."""

    def __cinit__(self, Py_ssize_t n_values):
        self.n_values = n_values

    def __dealloc__(self):
        free(self.nodes.items)
        free(self.values.items)
        free(self.branches.items)
        free(self.trees.items)

    cdef int start_tree(self, int first_output) except -1 nogil:
        """Begin a new tree, whose only node is the leaf numbered 0."""
        cdef TreeStart* trees = <TreeStart*>reserve(
            &self.trees, self.n_trees + 1, sizeof(TreeStart)
        )
        self.root = self.n_nodes
        trees[self.n_trees] = TreeStart(self.root, first_output)
        self.n_trees += 1
        return self.add_leaves(1)

    cdef int add_leaves(self, Py_ssize_t count) except -1 nogil:
        """Append leaves to the current tree, and return the number of the first."""
        cdef Py_ssize_t index, first = self.n_nodes - self.root
        if first + count > INT32_MAX:
            with gil:
                raise MemoryError("A tree cannot have more than 2**31 - 1 nodes.")
        reserve(&self.nodes, self.n_nodes + count, sizeof(Node))
        reserve(&self.values, self.n_nodes + count, self.n_values * sizeof(double))
        self.n_nodes += count
        for index in range(first, first + count):
            self.node(index)[0] = NEW_LEAF
        memset(self.value(first), 0, count * self.n_values * sizeof(double))
        return first

    cdef int add_children(self, int parent, int count) except -1 nogil:
        """Give a node its children, and return the number of the first."""
        cdef int first = self.add_leaves(count)
        self.node(parent).first_child = first
        self.node(parent).n_children = count
        return first

    cdef int add_branch(self, int node, double key, int child) except -1 nogil:
        """Append a key and its child to a node's list.

        A node's keys must be added in ascending order, with no other node's keys in between.
        """
        cdef Branch* branches = <Branch*>reserve(
            &self.branches, self.n_branches + 1, sizeof(Branch)
        )
        if self.node(node).n_keys == 0:
            self.node(node).first_key = self.n_branches
        self.node(node).n_keys += 1
        branches[self.n_branches] = Branch(key, child)
        self.n_branches += 1
        return 0

    def to_forest(self):
        """Copy all the trees into a new `Forest`."""
        cdef Py_ssize_t n = self.n_nodes, index, at, n_keys = 0
        cdef Node* nodes = <Node*>self.nodes.items
        cdef TreeStart* trees = <TreeStart*>self.trees.items
        for index in range(n):
            if nodes[index].n_children == 0:
                make_leaf(&nodes[index])
            n_keys += nodes[index].n_keys
        forest = empty_forest(self.n_trees, n, n_keys, self.n_values)

        cdef Arena arena = Arena()
        cdef int64_t* n_nodes = <int64_t*>arena.keep(forest.n_nodes)
        cdef int32_t* first_output = <int32_t*>arena.keep(forest.first_output)
        for index in range(self.n_trees):
            at = trees[index + 1].root if index + 1 < self.n_trees else n
            n_nodes[index], first_output[index] = at - trees[index].root, trees[index].first_output

        cdef double* key = <double*>arena.keep(forest.key)
        cdef int32_t* key_child = <int32_t*>arena.keep(forest.key_child)
        cdef Branch* branches = <Branch*>self.branches.items
        for index in range(n):
            for at in range(nodes[index].first_key, nodes[index].first_key + nodes[index].n_keys):
                key[0], key_child[0] = branches[at].key, branches[at].child
                key, key_child = key + 1, key_child + 1

        if n:
            copy_nodes(nodes, n, forest, arena)
            memcpy(arena.keep(forest.value), self.values.items, n * self.n_values * sizeof(double))
        return forest


cdef void make_leaf(Node* node) noexcept:
    """Reset a node to a leaf, keeping only its weight and impurity."""
    cdef double weight = node.weight, impurity = node.impurity
    node[0] = NEW_LEAF
    node.weight, node.impurity = weight, impurity


cdef copy_nodes(const Node* nodes, Py_ssize_t n_nodes, forest, Arena arena):
    cdef uint8_t* kind = <uint8_t*>arena.keep(forest.kind)
    cdef int32_t* column = <int32_t*>arena.keep(forest.column)
    cdef double* threshold = <double*>arena.keep(forest.threshold)
    cdef int32_t* first_child = <int32_t*>arena.keep(forest.first_child)
    cdef int32_t* n_children = <int32_t*>arena.keep(forest.n_children)
    cdef int32_t* missing_child = <int32_t*>arena.keep(forest.missing_child)
    cdef int32_t* default_child = <int32_t*>arena.keep(forest.default_child)
    cdef int32_t* n_keys = <int32_t*>arena.keep(forest.n_keys)
    cdef double* weight = <double*>arena.keep(forest.weight)
    cdef double* impurity = <double*>arena.keep(forest.impurity)
    cdef double* gain = <double*>arena.keep(forest.gain)
    cdef Py_ssize_t at
    cdef Node node
    for at in range(n_nodes):
        node = nodes[at]
        kind[at], column[at], threshold[at] = node.kind, node.column, node.threshold
        first_child[at], n_children[at], n_keys[at] = node.first_child, node.n_children, node.n_keys
        missing_child[at], default_child[at] = node.missing_child, node.default_child
        weight[at], impurity[at], gain[at] = node.weight, node.impurity, node.gain


cdef empty_forest(Py_ssize_t n_trees, Py_ssize_t n_nodes, Py_ssize_t n_keys, Py_ssize_t n_values):
    empty, int32 = np.empty, np.int32
    return Forest(
        n_nodes=empty(n_trees, np.int64),
        first_output=empty(n_trees, int32),
        kind=empty(n_nodes, np.uint8),
        column=empty(n_nodes, int32),
        threshold=empty(n_nodes),
        first_child=empty(n_nodes, int32),
        n_children=empty(n_nodes, int32),
        missing_child=empty(n_nodes, int32),
        default_child=empty(n_nodes, int32),
        n_keys=empty(n_nodes, int32),
        key=empty(n_keys),
        key_child=empty(n_keys, int32),
        weight=empty(n_nodes),
        impurity=empty(n_nodes),
        gain=empty(n_nodes),
        value=empty((n_nodes, n_values)),
    )


cdef void* keep_as(array, dtype, Arena arena) except? NULL:
    """Return an array's data in the given dtype. A pickle may have a foreign byte order."""
    return arena.keep(np.ascontiguousarray(array, dtype))


cdef ForestView view_forest(forest, Arena arena) except *:
    """Return pointers into a forest's arrays, which stay valid as long as the arena lives."""
    cdef ForestView view
    view.n_trees = len(forest.n_nodes)
    view.n_nodes, view.n_values = forest.value.shape
    view.roots = <const int64_t*>arena.keep(forest.roots())
    view.key_start = <const int64_t*>arena.keep(starts_of(forest.n_keys))
    view.first_output = <const int32_t*>keep_as(forest.first_output, np.int32, arena)
    view.kind = <const uint8_t*>keep_as(forest.kind, np.uint8, arena)
    view.column = <const int32_t*>keep_as(forest.column, np.int32, arena)
    view.threshold = <const double*>keep_as(forest.threshold, np.float64, arena)
    view.first_child = <const int32_t*>keep_as(forest.first_child, np.int32, arena)
    view.n_children = <const int32_t*>keep_as(forest.n_children, np.int32, arena)
    view.missing_child = <const int32_t*>keep_as(forest.missing_child, np.int32, arena)
    view.default_child = <const int32_t*>keep_as(forest.default_child, np.int32, arena)
    view.key = <const double*>keep_as(forest.key, np.float64, arena)
    view.key_child = <const int32_t*>keep_as(forest.key_child, np.int32, arena)
    view.weight = <const double*>keep_as(forest.weight, np.float64, arena)
    view.value = <const double*>keep_as(forest.value, np.float64, arena)
    return view
