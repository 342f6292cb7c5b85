from libc.stdint cimport uint64_t

from treelearn._train.hist.bin_stats cimport Stats
from treelearn._train.hist.leaf cimport Leaf
from treelearn._train.hist.data_partition cimport Span
from treelearn._train.hist.leaf_values cimport LeafValues
from treelearn._train.hist.oblivious_search cimport ObliviousSearch
from treelearn._train.hist.search cimport LeafSearch
from treelearn._train.queue cimport Queue
from treelearn._model.nodes cimport ForestBuilder
from treelearn._runtime.memory cimport Growable


cdef class HistGrower:
    cdef LeafSearch search
    cdef ObliviousSearch oblivious_search
    cdef LeafValues values
    cdef object constraints, leaf_sizes
    # Each output's gradients are given in multiples of its unit.
    cdef const double[::1] gradient_units
    cdef double min_gain, noise
    cdef Py_ssize_t max_leaves, max_depth
    cdef bint is_depthwise, has_leaf_limit, limits_interactions, is_oblivious

    # This is the `RowSample` of the current round, or None, and its probabilities, or NULL.
    cdef object sample
    cdef const float* probabilities

    # The fields below describe the current tree. `columns` holds the columns that it sampled.
    cdef object columns
    # An oblivious tree has split on these columns so far.
    cdef set path
    # This array has a `Leaf` for every node, in order of creation. The root is node 0.
    cdef Growable leaves
    # The leaves that have a useful split wait in this priority queue.
    cdef Queue queue
    cdef Py_ssize_t n_nodes, oblivious_depth
    # This is `min_gain` on the scale of the integer stats.
    cdef double needed_gain

    # Only these three methods touch the rows, so `RemoteGrower` overrides them.
    cdef Py_ssize_t load_gradients(
        self, Py_ssize_t output, const float* gradients, const float* hessians
    ) except -1 nogil
    cdef Py_ssize_t partition_leaf(self, Py_ssize_t node) except -1 nogil
    cdef int finish(self, Py_ssize_t output, double* scores, ForestBuilder builder) except -1 nogil

    cdef int set_sample(self, sample) except -1
    cdef int grow_tree(
        self, ForestBuilder builder, Py_ssize_t output, const float* gradients,
        const float* hessians, double* scores, uint64_t seed
    ) except -1
    cdef int add_root(self, Span in_bag) except -1 nogil
    cdef int add_depth(self) except -1 nogil
    cdef void set_leaf(
        self, Py_ssize_t node, Py_ssize_t parent, Span in_bag, Stats total
    ) noexcept nogil
    cdef int enqueue(self, Py_ssize_t node) except -1 nogil
    cdef int split(self, Py_ssize_t node) except -1 nogil
    cdef void release_histogram(self, Leaf* leaf) noexcept nogil
    cdef void reserve_histograms(self, Leaf* leaf, Py_ssize_t n_more) noexcept nogil
    cdef void set_child_params(self, const Leaf* parent, Leaf* children) noexcept nogil
    cdef int restrict_columns_below(self, Py_ssize_t node) except -1

    cdef inline Leaf* leaf(self, Py_ssize_t node) noexcept nogil:
        return <Leaf*>self.leaves.items + node

    cdef inline bint is_full(self) noexcept nogil:
        """Return whether the tree has reached its limit on leaves."""
        return (self.n_nodes + 1) // 2 >= self.max_leaves
