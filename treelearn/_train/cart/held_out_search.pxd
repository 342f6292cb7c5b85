cimport cython
from libc.stdint cimport int32_t, uint8_t, uint64_t

from treelearn._train.cart.split_scorer cimport Bounds, Split, SplitScorer
from treelearn._train.cart.held_out_histogram cimport HeldOutHistogram
from treelearn._train.cart.category_order cimport CategoryOrder
from treelearn._train.cart.criterion cimport MAX_EXHAUSTIVE_CATEGORIES, Criterion
from treelearn._train.rows cimport Keys, NodeRows
from treelearn._runtime.memory cimport Arena


@cython.final
cdef class HeldOutSearch:
    cdef Arena arena
    cdef NodeRows rows
    cdef Criterion criterion
    cdef CategoryOrder categories
    cdef SplitScorer scorer  # This scores the cuts of one order at a time.
    cdef SplitScorer rival  # This holds the best split of the node's other columns.
    cdef const double* row_counts  # These are indexed by row. NULL means that all are 1.
    cdef HeldOutHistogram histogram
    cdef bint uses_histogram  # This is true if `histogram` serves the current node.
    cdef bint grows_fully
    # If a node tries every column, it tries these `n_last` after the others, since the gain of the
    # others often rules them out.
    cdef const int32_t* last_columns
    cdef Py_ssize_t n_last
    # This is the node's best split so far, whose gain is the held-out one. Its column is -1 if
    # there is none. `goes_right` holds its sides by rank if `uses_histogram`, or else by position.
    cdef Split best
    cdef uint8_t* goes_right
    # These describe the split that is being tried. The first two are indexed by category.
    cdef double* counts
    cdef uint8_t* sides
    cdef double cut  # Categories that score above this go right.
    cdef double* difference  # This is the right child's mean less the left's, indexed as stats are.
    cdef double middle  # This is the point halfway between the means, projected onto `difference`.

    cdef void start_node(self, Bounds bounds) noexcept nogil
    cdef bint add_column(self, Py_ssize_t column) noexcept nogil
    cdef void finish_node(self) noexcept nogil
    cdef void count_categories(self, const Keys* keys) noexcept nogil
    cdef bint pool_categories(self, Keys* keys, double min_count) noexcept nogil
    cdef void scan_keys(self, const Keys* keys) noexcept nogil
    cdef double find_lost_fraction(self, const Keys* keys, double min_count) noexcept nogil
    cdef bint try_split(self, Py_ssize_t column, const Keys* keys, double min_count) noexcept nogil
    cdef void mark_sides(self, const Keys* keys) noexcept nogil
    cdef double compare_children(self) noexcept nogil
    cdef double sum_added_losses(self, const Keys* keys, double min_count) noexcept nogil

    cdef inline bint handles(self, Py_ssize_t column) noexcept nogil:
        return self.rows.n_categories[column] > MAX_EXHAUSTIVE_CATEGORIES

    cdef inline double count_at(self, Py_ssize_t position) noexcept nogil:
        """Return the number of observations that a row stands for."""
        return self.row_counts[self.rows.rows[position]] if self.row_counts else 1
