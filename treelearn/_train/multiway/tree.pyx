"""The mutable tree that growing builds and pruning rewrites in place.

Three growable arrays hold the nodes, their class counts and their keys. Node 0 is the root, and a
node's children are adjacent. A *key* packs a category and the position of its child into 64 bits,
in the places of a sort key's rank and row, so `rank_of` and `row_of` read them. The tree has no
empty branches. Nodes that pruning cuts off stay in the arrays, unreachable.
"""

cimport cython
from libc.math cimport NAN
from libc.stdint cimport INT32_MAX
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from treelearn._data.ranks.sorting cimport make_key
from treelearn._runtime.memory cimport reserve

import numpy as np

cdef WorkingNode NEW_LEAF = WorkingNode(
    NO_SPLIT, -1, 0, 0, NO_CHILD, NO_CHILD, 0, 0, 0, NAN, NAN, NAN, 0, 0, False, 0, NAN, NAN
)


@cython.final
cdef class WorkingTree:
    def __cinit__(self, Py_ssize_t n_classes):
        self.n_classes = n_classes
        self.add_leaves(1)

    def __dealloc__(self):
        free(self.nodes.items)
        free(self.all_counts.items)
        free(self.all_keys.items)

    cdef int add_leaves(self, Py_ssize_t count) except -1 nogil:
        """Append adjacent leaves, and return the index of the first."""
        cdef Py_ssize_t node, first = self.n_nodes
        if first + count > INT32_MAX:
            with gil:
                raise MemoryError("A tree cannot have more than 2**31 - 1 nodes.")
        reserve(&self.nodes, first + count, sizeof(WorkingNode))
        reserve(&self.all_counts, first + count, self.n_classes * sizeof(double))
        self.n_nodes += count
        for node in range(first, first + count):
            self.node_at(node)[0] = NEW_LEAF
        memset(self.counts(first), 0, count * self.n_classes * sizeof(double))
        return first

    cdef int set_split(self, int node, SplitKind kind, int column, int n_children) except -1 nogil:
        """Give a node a split that has no keys yet, with new leaves as its children."""
        cdef int first = self.add_leaves(n_children)
        cdef WorkingNode* split = self.node_at(node)
        cdef double weight = split.weight
        split[0] = NEW_LEAF
        split.kind, split.column, split.weight = kind, column, weight
        split.first_child, split.n_children = first, n_children
        return 0

    cdef int add_key(self, int node, uint32_t category, int child) except -1 nogil:
        """Send a category to one of a node's children.

        A node's keys must be added in ascending order, with no other node's keys in between.
        """
        cdef uint64_t* keys = <uint64_t*>reserve(&self.all_keys, self.n_keys + 1, sizeof(uint64_t))
        if self.node_at(node).n_keys == 0:
            self.node_at(node).first_key = self.n_keys
        self.node_at(node).n_keys += 1
        keys[self.n_keys] = make_key(category, child)
        self.n_keys += 1
        return 0

    cdef void copy_node(self, int source, int target) noexcept nogil:
        if source != target:
            self.node_at(target)[0] = self.node_at(source)[0]
            memcpy(self.counts(target), self.counts(source), self.n_classes * sizeof(double))

    cdef int32_t[::1] list_nodes(self):
        """Return the nodes that are still part of the tree, in breadth-first order."""
        cdef int32_t[::1] nodes = np.zeros(self.n_nodes, np.int32)
        cdef Py_ssize_t child, at = 0, n = 1
        cdef const WorkingNode* parent
        while at < n:
            parent = self.node_at(nodes[at])
            for child in range(parent.n_children):
                nodes[n + child] = parent.first_child + child
            at, n = at + 1, n + parent.n_children
        return nodes[:n]
