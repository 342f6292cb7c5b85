cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from treelearn._train.cart.split_scorer cimport Bounds, SplitScorer
from treelearn._train.cart.small_node_search cimport SmallNodeSearch
from treelearn._train.cart.held_out_search cimport HeldOutSearch
from treelearn._train.cart.rank_histogram cimport RankHistogram
from treelearn._train.cart.random_splits cimport RandomSplit, WaitingColumn
from treelearn._train.cart.bounded_search cimport BoundedSearch
from treelearn._train.cart.category_order cimport CategoryOrder
from treelearn._train.cart.criterion cimport Criterion
from treelearn._train.rows cimport Keys, NodeRows
from treelearn._runtime.memory cimport Arena


@cython.final
cdef class Splitter:
    cdef Arena arena
    cdef NodeRows rows
    cdef Criterion criterion
    cdef SplitScorer scorer
    cdef RankHistogram histogram
    cdef CategoryOrder categories
    cdef Py_ssize_t max_features
    cdef SmallNodeSearch small_search  # Both fast paths are None if splits are random or monotonic.
    cdef BoundedSearch bounded_search
    cdef HeldOutSearch held_out_search  # This is None if no column needs it.
    cdef bint may_skip_columns  # This is true if a node may stop once no column can do better.
    cdef bint is_small_node  # This is true if `small_search` handles the current node.
    cdef RandomSplit* random_splits  # This holds each column's latest draw, or is NULL.
    # These hold every so many of each column's values, or NULL. See `random_splits.pxd`.
    cdef const double** sampled_values
    # The random splits of these `n_waiting` columns are drawn once their values are prefetched.
    cdef WaitingColumn* waiting
    cdef Py_ssize_t n_waiting
    cdef bint skips_scoring  # See `CartSettings.skips_scoring`.
    cdef uint64_t random_state
    cdef Py_ssize_t n_allowed_columns
    cdef bint in_forest
    # This lists the allowed columns, or is NULL if all are scanned in order.
    cdef int32_t* shuffled
    cdef Py_ssize_t unpolled  # This counts the work done since the last check for Ctrl-C.
    # `scan_category_histogram` records how it ordered the node's categories, for the partitioner. A
    # column's order has `n_ordered[column]` categories and starts at `order_start[column]`.
    cdef uint32_t* orders
    cdef const int64_t* order_start
    cdef uint32_t* n_ordered

    cdef prepare_random_splits(self, ranks)
    cdef int find_split(self, uint64_t* constant, Bounds bounds) except -1 nogil
    cdef int scan_last_columns(self, uint64_t* constant) except -1 nogil
    cdef int visit_column(self, Py_ssize_t column, uint64_t* constant) except -1 nogil
    cdef bint scan_column(self, Py_ssize_t column) noexcept nogil
    cdef bint scan_codes(self, Py_ssize_t column) noexcept nogil
    cdef void queue_random(self, Py_ssize_t column, const Keys* keys) noexcept nogil
    cdef void scan_waiting(self) noexcept nogil
    cdef void scan_random(self, Py_ssize_t column, Keys* keys) noexcept nogil
    cdef bint needs_all_keys(self, Py_ssize_t column) noexcept nogil
    cdef bint tries_all_subsets(self) noexcept nogil
    cdef void scan_ranks(self, Py_ssize_t column, Keys* keys, uint32_t missing) noexcept nogil
    cdef bint suits_bounded_search(self, const Keys* keys) noexcept nogil
    cdef void scan_histogram(self, Py_ssize_t column, bint has_missing) noexcept nogil
    cdef void scan_category_histogram(self, Py_ssize_t column) noexcept nogil
    cdef void scan_sorted(
        self, Py_ssize_t column, const Keys* keys, bint has_missing
    ) noexcept nogil
    cdef void add_sorted(
        self, const uint64_t* items, Py_ssize_t n, const double* omitted_stats,
        uint32_t omitted_rank
    ) noexcept nogil
    cdef void scan_medians(
        self, Py_ssize_t column, const Keys* keys, bint has_missing
    ) noexcept nogil
    cdef void scan_categories(self, Py_ssize_t column, Keys* keys) noexcept nogil
    cdef void scan_subsets(self, const Keys* keys) noexcept nogil
    cdef void score_pending(self) noexcept nogil

    cdef inline bint holds_out(self, Py_ssize_t column) noexcept nogil:
        """Return whether `held_out_search` handles a column."""
        return self.held_out_search is not None and self.held_out_search.handles(column)
