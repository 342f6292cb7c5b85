cimport cython
from libc.stdint cimport int32_t, uint8_t, uint64_t

from treelearn._train.hist.exact cimport ExactSearch
from treelearn._train.hist.gradients cimport RowStats
from treelearn._train.hist.histograms cimport HistogramBuilder
from treelearn._train.hist.leaf cimport Leaf
from treelearn._train.hist.data_partition cimport DataPartition
from treelearn._train.hist.histogram_pool cimport Histogram, HistogramPool
from treelearn._train.hist.splits cimport SplitInfo, SplitFinder
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.thread_pool cimport Task, ThreadPool


# This is the state of the search in one of two siblings.
cdef struct ChildSearch:
    Leaf* leaf
    # For each column, this tells whether `max_features` sampled it for this leaf.
    uint8_t* is_sampled
    # For each position in the list of active columns, this tells whether the column stays active.
    uint8_t* is_active
    # Each thread keeps the best split that it has found.
    SplitInfo* best


@cython.final
cdef class LeafSearch:
    cdef Arena arena
    cdef ThreadPool thread_pool
    cdef DataPartition partition
    cdef RowStats row_stats
    cdef HistogramPool histogram_pool
    cdef HistogramBuilder histograms
    cdef SplitFinder finder
    cdef ExactSearch exact
    # `is_narrowed` is true if the parent may have active columns that are no longer allowed.
    cdef bint is_sparse, is_narrowed
    # RGF and oblivious trees set this, because the gain bounds do not hold for their searches.
    cdef bint ignores_gain_bounds
    # `unpolled` counts the work since the last check for an interrupt.
    cdef Py_ssize_t n_columns, max_features, n_allowed, n_tasks, unpolled
    # The next leaves may split on these columns. `shuffled` is a copy that is used for sampling.
    cdef int32_t* allowed
    cdef int32_t* shuffled
    cdef uint64_t random_state
    # The first child is the one that is summed, and the second is found by subtraction.
    cdef ChildSearch children[2]
    # In an oblivious tree, this holds each cut's gain summed over the leaves: first for all bins
    # with missing values on the right, then with them on the left. Otherwise it is NULL.
    cdef double* depth_gains
    cdef const uint8_t* has_missing
    # This is the child whose columns `finish_search` is processing.
    cdef ChildSearch* child

    cdef void allow(self, const int32_t[::1] columns, bint is_narrowed) noexcept
    cdef int search_leaf(self, Leaf* leaf) except -1 nogil
    cdef int search_siblings(self, Leaf* left, Leaf* right, Histogram* parent) except -1 nogil
    cdef int search_again(self, Leaf* leaf) except -1 nogil
    cdef void keep_allowed(self, Histogram* histogram) noexcept nogil
    cdef int build_and_search(self, Leaf* summed, Leaf* sibling) except -1 nogil
    cdef int run(self, Task task, const Histogram* histogram) except -1 nogil
    cdef void sample_columns(self, ChildSearch* child) noexcept nogil
    cdef void search_columns(self, Py_ssize_t task, int thread) noexcept nogil
    cdef void set_gain_bound(self, Leaf* leaf, Py_ssize_t column, int thread) noexcept nogil
    cdef void search_bounded_columns(self, Py_ssize_t task, int thread) noexcept nogil
    cdef void search_inside_bins(self, Py_ssize_t task, int thread) noexcept nogil
    cdef bint try_column(self, ChildSearch* child, Py_ssize_t column, int thread) noexcept nogil
    cdef bint add_depth_gains(self, const Leaf* leaf, Py_ssize_t column, int thread) noexcept nogil
    cdef int finish_search(self, ChildSearch* child) except -1 nogil
    cdef void take_best(self, ChildSearch* child) noexcept nogil
    cdef void prepare_partition(self, Leaf* leaf) noexcept nogil

    cdef inline bint is_multivalued(self, Py_ssize_t column) noexcept nogil:
        return self.row_stats.n_planes > 1 and self.exact.is_multivalued[column]

    cdef inline bint is_sampled(self, const ChildSearch* child, Py_ssize_t column) noexcept nogil:
        return self.max_features >= self.n_allowed or child.is_sampled[column]
