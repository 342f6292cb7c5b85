cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from treelearn._runtime.memory cimport Arena, Growable

# These must match `NodeKind`, `ALL_CHILDREN` and `STAY` in forest.py, which documents them.
cdef enum:
    LEAF = 0
    THRESHOLD = 1
    CATEGORIES = 2
    CUTS = 3
    SOFT = 4
    ALL_CHILDREN = -1
    STAY = -2


# This is a node under construction. Its fields are those of `Forest`, except for `first_key`.
cdef struct Node:
    uint8_t kind
    int32_t column
    int32_t first_child
    int32_t n_children
    int32_t missing_child
    int32_t default_child
    int32_t n_keys
    int64_t first_key  # The node's keys start at this position in the builder's `branches`.
    double threshold
    double weight
    double impurity
    double gain


# This is one entry of a node's list of keys: a category or a cut point, and its child.
cdef struct Branch:
    double key
    int32_t child


cdef struct TreeStart:
    int64_t root  # This counts from the first node of the forest.
    int32_t first_output


@cython.final
cdef class ForestBuilder:
    # These hold a Node and `n_values` doubles per node, a Branch per key and a TreeStart per tree.
    cdef Growable nodes, values, branches, trees
    cdef Py_ssize_t n_values, n_nodes, n_branches, n_trees, root  # `root` is the current tree's.

    cdef int start_tree(self, int first_output) except -1 nogil
    cdef int add_leaves(self, Py_ssize_t count) except -1 nogil
    cdef int add_children(self, int parent, int count) except -1 nogil
    cdef int add_branch(self, int node, double key, int child) except -1 nogil

    # `index` counts from the current tree's root. Adding nodes invalidates these pointers.
    cdef inline Node* node(self, Py_ssize_t index) noexcept nogil:
        return <Node*>self.nodes.items + self.root + index

    cdef inline double* value(self, Py_ssize_t index) noexcept nogil:
        return <double*>self.values.items + (self.root + index) * self.n_values

    cdef inline double last_key(self) noexcept nogil:
        return (<Branch*>self.branches.items)[self.n_branches - 1].key


# This points into the arrays of a `Forest`, so that they can be read without the GIL.
cdef struct ForestView:
    Py_ssize_t n_trees, n_nodes, n_values
    const int64_t* roots  # Each tree starts here, and one more entry ends the last.
    const int32_t* first_output
    const uint8_t* kind
    const int32_t* column
    const double* threshold
    const int32_t* first_child
    const int32_t* n_children
    const int32_t* missing_child
    const int32_t* default_child
    const int64_t* key_start  # Each node's keys start here, and one more entry ends the last.
    const double* key
    const int32_t* key_child
    const double* weight
    const double* value


cdef ForestView view_forest(forest, Arena arena) except *
