"""A tree while it is grown and pruned. It has no empty branches, and node 0 is its root."""

cimport cython
from libc.math cimport NAN
from libc.stdint cimport INT32_MAX
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from treelearn._data.ranks.sorting cimport make_key
from treelearn._runtime.memory cimport reserve

import numpy as np

cdef WorkingNode NEW_TWIG = WorkingNode(
    NO_TEST, -1, 0, 0, NO_CHILD, NO_CHILD, 0, 0, 0, NAN, NAN, NAN, 0, 0, False
)


@cython.final
cdef class WorkingTree:
    def __cinit__(self, Py_ssize_t n_classes):
        self.n_classes = n_classes
        self.add_twigs(1)

    def __dealloc__(self):
        free(self.twigs.items)
        free(self.all_counts.items)
        free(self.all_keys.items)

    cdef int add_twigs(self, Py_ssize_t count) except -1 nogil:
        """Add adjacent leaves, and return the first."""
        cdef Py_ssize_t node, first = self.n_twigs
        if first + count > INT32_MAX:
            with gil:
                raise MemoryError("A tree cannot have more than 2**31 - 1 nodes.")
        reserve(&self.twigs, first + count, sizeof(WorkingNode))
        reserve(&self.all_counts, first + count, self.n_classes * sizeof(double))
        self.n_twigs += count
        for node in range(first, first + count):
            self.twig(node)[0] = NEW_TWIG
        memset(self.counts(first), 0, count * self.n_classes * sizeof(double))
        return first

    cdef int set_test(self, int node, Test test, int column, int n_children) except -1 nogil:
        """Give a node a test without keys, and new leaves as its children."""
        cdef int first = self.add_twigs(n_children)
        cdef WorkingNode* twig = self.twig(node)
        cdef double weight = twig.weight
        twig[0] = NEW_TWIG
        twig.test, twig.column, twig.weight = test, column, weight
        twig.first_child, twig.n_children = first, n_children
        return 0

    cdef int add_key(self, int node, uint32_t category, int child) except -1 nogil:
        """A node's categories come in ascending order, with no other node's between."""
        cdef uint64_t* keys = <uint64_t*>reserve(&self.all_keys, self.n_keys + 1, sizeof(uint64_t))
        if self.twig(node).n_keys == 0:
            self.twig(node).first_key = self.n_keys
        self.twig(node).n_keys += 1
        keys[self.n_keys] = make_key(category, child)
        self.n_keys += 1
        return 0

    cdef void copy_twig(self, int source, int goal) noexcept nogil:
        if source != goal:
            self.twig(goal)[0] = self.twig(source)[0]
            memcpy(self.counts(goal), self.counts(source), self.n_classes * sizeof(double))

    cdef int32_t[::1] list_nodes(self):
        """The twigs that are still part of the tree, category by category."""
        cdef int32_t[::1] nodes = np.zeros(self.n_twigs, np.int32)
        cdef Py_ssize_t child, at = 0, n = 1
        cdef const WorkingNode* twig
        while at < n:
            twig = self.twig(nodes[at])
            for child in range(twig.n_children):
                nodes[n + child] = twig.first_child + child
            at, n = at + 1, n + twig.n_children
        return nodes[:n]
