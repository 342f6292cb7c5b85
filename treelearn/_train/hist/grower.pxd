from libc.stdint cimport uint8_t, uint64_t

from treelearn._train.hist.bin_stats cimport Cell
from treelearn._train.hist.leaf cimport Leaf
from treelearn._train.hist.leaf_rows cimport Span
from treelearn._train.hist.leaf_values cimport LeafValues
from treelearn._train.hist.oblivious_search cimport ObliviousSearch
from treelearn._train.hist.search cimport LeafSearch
from treelearn._train.queue cimport Queue
from treelearn._model.nodes cimport ForestBuilder
from treelearn._runtime.memory cimport Growable


cdef class HistGrower:
    cdef LeafSearch search
    cdef ObliviousSearch levels
    cdef LeafValues values
    cdef object column_rules
    cdef const double[::1] gradient_units
    cdef double min_gain, noise
    cdef Py_ssize_t max_leaves, max_depth
    cdef bint is_depthwise, has_leaf_limit, limits_interactions, is_oblivious

    # The tree in progress.
    cdef object columns
    cdef set path  # the columns of an oblivious tree
    cdef Growable leaves
    cdef Queue queue
    cdef Py_ssize_t n_nodes, n_categories
    cdef double needed_gain

    # Only these touch the rows.
    cdef int load(
        self, Py_ssize_t output, const float* gradients, const float* hessians,
        const uint8_t* is_left_out, Span* drawn, Span* undrawn
    ) except -1 nogil
    cdef int divide(
        self, Py_ssize_t node, Py_ssize_t* drawn_middle, Py_ssize_t* undrawn_middle
    ) except -1 nogil
    cdef int finish(self, Py_ssize_t output, double* scores, ForestBuilder builder) except -1 nogil

    cdef int grow_tree(
        self, ForestBuilder builder, Py_ssize_t output, const float* gradients,
        const float* hessians, double* scores, const uint8_t[::1] is_left_out, uint64_t seed
    ) except -1
    cdef int plant(self, Span drawn, Span undrawn) except -1 nogil
    cdef int add_depth(self) except -1 nogil
    cdef void set_leaf(
        self, Py_ssize_t node, Py_ssize_t parent, Span drawn, Span undrawn, Cell total
    ) noexcept nogil
    cdef int enqueue(self, Py_ssize_t node) except -1 nogil
    cdef int split(self, Py_ssize_t node) except -1 nogil
    cdef void release(self, Leaf* leaf) noexcept nogil
    cdef void make_room(self, Leaf* leaf, Py_ssize_t n_more) noexcept nogil
    cdef void pass_rules(self, const Leaf* parent, Leaf* children) noexcept nogil
    cdef int allow_below(self, Py_ssize_t node) except -1

    cdef inline Leaf* leaf(self, Py_ssize_t node) noexcept nogil:
        return <Leaf*>self.leaves.items + node

    cdef inline bint is_full(self) noexcept nogil:
        return (self.n_nodes + 1) // 2 >= self.max_leaves
