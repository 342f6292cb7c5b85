cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t

from treelearn._train.cart.split_scorer cimport SplitScorer
from treelearn._train.cart.criterion cimport Criterion
from treelearn._train.rows cimport NodeRows
from treelearn._runtime.memory cimport Arena

cdef enum:
    # A batch has this many scans. The number must equal TL_MAX_SCANS in the header.
    MAX_SCANS = 8
    # The work grows with the square of the rows, and above this many a sort is quicker.
    MAX_SMALL_NODE_ROWS = 32
    # With more rows than this, a column seldom reaches the highest possible gain.
    MAX_EARLY_EXIT_ROWS = 8


# A scan is one ordering of the node's rows. A numeric column with missing values has two.
cdef struct Scan:
    Py_ssize_t column
    bint missing_goes_left


@cython.final
cdef class SmallNodeSearch:
    cdef Arena arena
    cdef NodeRows rows
    cdef Criterion criterion
    cdef SplitScorer scorer
    cdef Py_ssize_t n_scans  # The batch holds this many scans that are not scored yet.
    cdef double gain_bound  # No split of the node gains more. It is negative until it is computed.
    cdef Scan scans[MAX_SCANS]
    # These arrays are indexed by position and then by scan. A key here is any integer that orders
    # the rows.
    cdef int64_t keys[MAX_SMALL_NODE_ROWS * MAX_SCANS]
    cdef double gains[MAX_SMALL_NODE_ROWS * MAX_SCANS]
    cdef double* category_sums  # This holds a pair for each category, while they are ordered.

    cdef bint add_column(self, Py_ssize_t column) noexcept nogil
    cdef int64_t* start_scan(self, Py_ssize_t column, bint missing_goes_left) noexcept nogil
    cdef void score(self) noexcept nogil
    cdef bint has_reached_bound(self) noexcept nogil
    cdef void order_categories(self, Py_ssize_t column, int64_t* keys) noexcept nogil
    cdef void keep_best(self, Py_ssize_t scan, double min_gain) noexcept nogil
