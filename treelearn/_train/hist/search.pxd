cimport cython
from libc.stdint cimport int32_t, uint8_t, uint64_t

from treelearn._train.hist.exact cimport ExactCuts
from treelearn._train.hist.gradients cimport RowCells
from treelearn._train.hist.histograms cimport Histograms
from treelearn._train.hist.leaf cimport Leaf
from treelearn._train.hist.leaf_rows cimport LeafRows
from treelearn._train.hist.histogram_pool cimport Histogram, HistogramPool
from treelearn._train.hist.splits cimport Split, SplitFinder
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.thread_pool cimport Task, ThreadPool


# What one of two siblings needs while its columns are examined.
cdef struct Side:
    Leaf* leaf
    uint8_t* is_chosen  # by column
    uint8_t* is_live  # by place in the list of live columns
    Split* best  # by thread


@cython.final
cdef class LeafSearch:
    cdef Arena arena
    cdef ThreadPool thread_pool
    cdef LeafRows rows
    cdef RowCells cells
    cdef HistogramPool histogram_pool
    cdef Histograms histograms
    cdef SplitFinder finder
    cdef ExactCuts exact
    cdef bint is_sparse, is_narrowed
    cdef bint has_own_rules  # the caller sets terms in them for which ceilings do not hold
    cdef Py_ssize_t n_columns, max_features, n_allowed, n_tasks, unpolled
    cdef int32_t* allowed
    cdef int32_t* shuffled
    cdef uint64_t random_state
    cdef Side sides[2]
    # In an oblivious tree: each cut's gain over all leaves, with missing values right, then left.
    cdef double* depth_gains
    cdef const uint8_t* has_missing
    cdef Side* side  # in a pass over one side's columns

    cdef void allow(self, const int32_t[::1] columns, bint is_narrowed) noexcept
    cdef int examine_alone(self, Leaf* leaf) except -1 nogil
    cdef int examine_pair(self, Leaf* left, Leaf* right, Histogram* parent) except -1 nogil
    cdef int examine_again(self, Leaf* leaf) except -1 nogil
    cdef void keep_allowed(self, Histogram* histogram) noexcept nogil
    cdef int examine(self, Leaf* summed, Leaf* sibling) except -1 nogil
    cdef int run(self, Task task, const Histogram* histogram) except -1 nogil
    cdef void choose_columns(self, Side* side) noexcept nogil
    cdef void examine_columns(self, Py_ssize_t task, int thread) noexcept nogil
    cdef void set_ceiling(self, Leaf* leaf, Py_ssize_t column, int thread) noexcept nogil
    cdef void sift_columns(self, Py_ssize_t task, int thread) noexcept nogil
    cdef void open_bins(self, Py_ssize_t task, int thread) noexcept nogil
    cdef bint try_column(self, Side* side, Py_ssize_t column, int thread) noexcept nogil
    cdef bint add_to_depth(self, const Leaf* leaf, Py_ssize_t column, int thread) noexcept nogil
    cdef int conclude(self, Side* side) except -1 nogil
    cdef void take_best(self, Side* side) noexcept nogil
    cdef void settle(self, Leaf* leaf) noexcept nogil

    cdef inline bint is_mixed(self, Py_ssize_t column) noexcept nogil:
        return self.cells.n_planes > 1 and self.exact.is_mixed[column]

    cdef inline bint is_chosen(self, const Side* side, Py_ssize_t column) noexcept nogil:
        return self.max_features >= self.n_allowed or side.is_chosen[column]
