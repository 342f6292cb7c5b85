cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from treelearn._train.multiway.information cimport find_majority
from treelearn._runtime.memory cimport Growable


# As in columns.py.
cdef enum Role:
    IGNORED, NUMERIC, NOMINAL, ORDERED, BINNED

cdef enum Test:
    NO_TEST
    CUT  # child 0 up to the rank `cut`, else child 1
    EACH_CATEGORY  # a child for each key, in their order
    SUBSETS  # the child listed for the category, else `default_child`

cdef enum:
    NO_CHILD = -1


cdef struct WorkingNode:
    Test test
    int32_t column
    int32_t first_child
    int32_t n_children
    # Positions among the children, or NO_CHILD while no row has needed one.
    int32_t missing_child
    int32_t default_child
    uint32_t cut
    int32_t n_keys
    int64_t first_key  # a key holds a category and its child's position
    double threshold, lower, upper  # the bounds are NaN unless the threshold is soft
    double weight
    # Set by pruning: the subtree's estimated errors, and whether it could share a row.
    double estimate
    bint may_share


@cython.final
cdef class WorkingTree:
    cdef Growable twigs, all_counts, all_keys
    cdef Py_ssize_t n_classes, n_twigs, n_keys

    cdef int add_twigs(self, Py_ssize_t count) except -1 nogil
    cdef int set_test(self, int node, Test test, int column, int n_children) except -1 nogil
    cdef int add_key(self, int node, uint32_t category, int child) except -1 nogil
    cdef void copy_twig(self, int source, int goal) noexcept nogil
    cdef int32_t[::1] list_nodes(self)

    # Adding twigs or keys may move them.
    cdef inline WorkingNode* twig(self, Py_ssize_t node) noexcept nogil:
        return <WorkingNode*>self.twigs.items + node

    cdef inline double* counts(self, Py_ssize_t node) noexcept nogil:
        return <double*>self.all_counts.items + node * self.n_classes

    cdef inline uint64_t* keys(self, Py_ssize_t node) noexcept nogil:
        return <uint64_t*>self.all_keys.items + self.twig(node).first_key

    cdef inline bint is_leaf(self, Py_ssize_t node) noexcept nogil:
        return self.twig(node).test == NO_TEST

    cdef inline void make_leaf(self, Py_ssize_t node) noexcept nogil:
        self.twig(node).test, self.twig(node).n_children = NO_TEST, 0

    cdef inline Py_ssize_t majority(self, Py_ssize_t node) noexcept nogil:
        return find_majority(self.counts(node), self.n_classes)

    cdef inline double errors(self, Py_ssize_t node) noexcept nogil:
        """The weight that the node would get wrong as a leaf."""
        return max(self.twig(node).weight - self.counts(node)[self.majority(node)], 0)
