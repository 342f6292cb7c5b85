cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from treelearn._runtime.memory cimport Growable
from treelearn._train.multiway.information cimport find_majority


# These values repeat those of `Role` in columns.py, which documents them.
cdef enum Role:
    IGNORED, NUMERIC, NOMINAL, ORDERED, BINNED

cdef enum SplitKind:
    # The node is a leaf.
    NO_SPLIT
    # Ranks up to and including `cut` go to child 0, and higher ones go to child 1.
    CUT
    # Each key has a child of its own, in the order of the keys.
    EACH_CATEGORY
    # A category goes to the child that its key names, or to `default_child` if it has no key.
    SUBSETS

cdef enum:
    NO_CHILD = -1


cdef struct WorkingNode:
    SplitKind kind
    int32_t column
    int32_t first_child
    int32_t n_children
    # These two are positions among the children, or NO_CHILD while no row has needed one.
    int32_t missing_child
    int32_t default_child
    # This is the highest rank that goes to child 0 of a CUT.
    uint32_t cut
    int32_t n_keys
    int64_t first_key
    # The bounds `lower` and `upper` are NaN unless the threshold is soft.
    double threshold, lower, upper
    double weight
    # Pruning sets these two: the pessimistic error of the subtree, and whether any of its splits is
    # on a column with missing values to distribute.
    double estimate
    bint has_fractional
    # These three only serve to show a split. Penalties took the first off its weighted gain. If it
    # distributes rows, the others are the weight of the rest, and their fall in weighted entropy.
    double penalty, known_weight, known_decrease


@cython.final
cdef class WorkingTree:
    cdef Growable nodes, all_counts, all_keys
    cdef Py_ssize_t n_classes, n_nodes, n_keys

    cdef int add_leaves(self, Py_ssize_t count) except -1 nogil
    cdef int set_split(self, int node, SplitKind kind, int column, int n_children) except -1 nogil
    cdef int add_key(self, int node, uint32_t category, int child) except -1 nogil
    cdef void copy_node(self, int source, int target) noexcept nogil
    cdef int32_t[::1] list_nodes(self)

    # Adding nodes or keys may invalidate the pointers that the next three methods return.
    cdef inline WorkingNode* node_at(self, Py_ssize_t node) noexcept nogil:
        return <WorkingNode*>self.nodes.items + node

    cdef inline double* counts(self, Py_ssize_t node) noexcept nogil:
        return <double*>self.all_counts.items + node * self.n_classes

    cdef inline uint64_t* keys(self, Py_ssize_t node) noexcept nogil:
        return <uint64_t*>self.all_keys.items + self.node_at(node).first_key

    cdef inline bint is_leaf(self, Py_ssize_t node) noexcept nogil:
        return self.node_at(node).kind == NO_SPLIT

    cdef inline void make_leaf(self, Py_ssize_t node) noexcept nogil:
        self.node_at(node).kind, self.node_at(node).n_children = NO_SPLIT, 0

    cdef inline Py_ssize_t majority(self, Py_ssize_t node) noexcept nogil:
        return find_majority(self.counts(node), self.n_classes)

    cdef inline double errors(self, Py_ssize_t node) noexcept nogil:
        """Return the weight that the node would get wrong as a leaf."""
        return max(self.node_at(node).weight - self.counts(node)[self.majority(node)], 0)
