cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from treelearn._train.cart.cuts cimport Bounds, CutList
from treelearn._train.cart.small_node_search cimport SmallNodeSearch
from treelearn._train.cart.rank_histogram cimport RankHistogram
from treelearn._train.cart.random_cuts cimport RandomTest
from treelearn._train.cart.bounded_search cimport BoundedSearch
from treelearn._train.cart.subsets cimport CategoryOrder
from treelearn._train.cart.criterion cimport NodeSummary
from treelearn._train.rows cimport Keys, NodeRows
from treelearn._runtime.memory cimport Arena


@cython.final
cdef class SplitSearch:
    cdef Arena arena
    cdef NodeRows rows
    cdef NodeSummary node
    cdef CutList cuts
    cdef RankHistogram table
    cdef CategoryOrder categories
    cdef Py_ssize_t max_features
    cdef SmallNodeSearch few  # or None
    cdef BoundedSearch sieve  # or None
    cdef bint has_few_rows  # so that `few` searches the open node
    cdef RandomTest* tests  # the latest of each column; NULL unless cuts are random
    cdef bint is_blind
    cdef uint64_t random_state
    cdef Py_ssize_t n_candidates
    cdef bint is_one_of_many
    cdef int32_t* shuffled
    cdef Py_ssize_t unpolled
    # By categorical column, the open node's categories as `scan_counted_categories` ordered them:
    cdef uint32_t* orders
    cdef const int64_t* order_start
    cdef uint32_t* n_ordered

    cdef int find(self, uint64_t* constant, Bounds bounds) except -1 nogil
    cdef bint examine(self, Py_ssize_t column) noexcept nogil
    cdef bint scan_codes(self, Py_ssize_t column) noexcept nogil
    cdef void scan_random(self, Py_ssize_t column, Keys* keys) noexcept nogil
    cdef bint needs_all_keys(self, Py_ssize_t column) noexcept nogil
    cdef bint has_exact_order(self) noexcept nogil
    cdef bint tries_all_subsets(self) noexcept nogil
    cdef void scan_ranks(self, Py_ssize_t column, Keys* keys, uint32_t missing) noexcept nogil
    cdef bint suits_sieve(self, const Keys* keys) noexcept nogil
    cdef void scan_counted(self, Py_ssize_t column, bint has_missing) noexcept nogil
    cdef void scan_counted_categories(self, Py_ssize_t column) noexcept nogil
    cdef void scan_sorted(
        self, Py_ssize_t column, const Keys* keys, bint has_missing
    ) noexcept nogil
    cdef void add_sorted(
        self, const uint64_t* items, Py_ssize_t n, const double* rest, uint32_t rest_rank
    ) noexcept nogil
    cdef void scan_medians(
        self, Py_ssize_t column, const Keys* keys, bint has_missing
    ) noexcept nogil
    cdef void scan_categories(self, Py_ssize_t column, Keys* keys) noexcept nogil
    cdef void scan_subsets(self, const Keys* keys) noexcept nogil
