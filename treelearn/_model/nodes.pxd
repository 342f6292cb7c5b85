cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from treelearn._runtime.memory cimport Arena, Growable

# As in forest.py, which documents the record.
cdef enum:
    LEAF = 0
    THRESHOLD = 1
    CATEGORIES = 2
    CUTS = 3
    SOFT = 4
    ALL_CHILDREN = -1
    STAY = -2


cdef struct Node:
    uint8_t kind
    int32_t column
    int32_t first_child
    int32_t n_children
    int32_t missing_child
    int32_t default_child
    int32_t n_keys
    int64_t first_key
    double threshold
    double weight
    double impurity
    double gain


cdef struct Branch:
    double key
    int32_t child


cdef struct TreeStart:
    int64_t root
    int32_t first_output


@cython.final
cdef class ForestBuilder:
    cdef Growable nodes, values, branches, trees
    cdef Py_ssize_t n_values, n_nodes, n_branches, n_trees, root

    cdef int start_tree(self, int first_output) except -1 nogil
    cdef int add_leaves(self, Py_ssize_t count) except -1 nogil
    cdef int add_children(self, int parent, int count) except -1 nogil
    cdef int add_branch(self, int node, double key, int child) except -1 nogil

    # Nodes are numbered within the current tree. Adding nodes may move them.
    cdef inline Node* node(self, Py_ssize_t index) noexcept nogil:
        return <Node*>self.nodes.items + self.root + index

    cdef inline double* value(self, Py_ssize_t index) noexcept nogil:
        return <double*>self.values.items + (self.root + index) * self.n_values

    cdef inline double last_key(self) noexcept nogil:
        return (<Branch*>self.branches.items)[self.n_branches - 1].key


cdef struct ForestView:
    Py_ssize_t n_trees, n_nodes, n_values
    const int64_t* roots
    const int32_t* first_output
    const uint8_t* kind
    const int32_t* column
    const double* threshold
    const int32_t* first_child
    const int32_t* n_children
    const int32_t* missing_child
    const int32_t* default_child
    const int64_t* key_start
    const double* key
    const int32_t* key_child
    const double* weight
    const double* value


cdef ForestView view_forest(forest, Arena arena) except *
