cimport cython
from libc.stdint cimport uint8_t, uint32_t

from treelearn._data.views cimport ColumnView, Entries
from treelearn._train.hist.binning cimport Binned
from treelearn._train.hist.splits cimport Split
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.thread_pool cimport ThreadPool


cdef struct Span:
    Py_ssize_t start
    Py_ssize_t stop


# A stretch of the rows that one task partitions.
cdef struct Piece:
    Span span
    Py_ssize_t n_left
    Py_ssize_t left_goal
    Py_ssize_t right_goal


@cython.final
cdef class LeafRows:
    cdef Arena arena
    cdef ThreadPool thread_pool
    cdef Binned table
    cdef uint32_t* rows
    cdef uint32_t* lefts
    cdef uint32_t* rights
    cdef Piece* pieces
    # For an exact search, the table's own values: dense or CSC.
    cdef bint is_exact
    cdef ColumnView* views
    cdef Entries entries
    # The split in progress.
    cdef Py_ssize_t column
    cdef double threshold
    cdef uint8_t* goes_right  # by bin

    cdef Py_ssize_t start_tree(self, const uint8_t* is_left_out) noexcept nogil
    cdef void aim(self, const Split* split) noexcept nogil
    cdef double read_value(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil
    cdef void read_values(
        self, const uint32_t* rows, Py_ssize_t n, Py_ssize_t column, double* values
    ) noexcept nogil
    cdef void look_up(
        self, const uint32_t* rows, Py_ssize_t n, Py_ssize_t column, const uint8_t* by_bin,
        uint8_t* found
    ) noexcept nogil
    cdef Py_ssize_t pick(
        self, Span span, Py_ssize_t column, const uint8_t* is_wanted, uint32_t* picked
    ) noexcept nogil
    cdef Py_ssize_t partition(self, Span span) noexcept nogil
    cdef void split_piece(self, Py_ssize_t index) noexcept nogil
    cdef void move_piece(self, Py_ssize_t index) noexcept nogil
    cdef void add_value(self, Span span, Span block, double value, double* scores) noexcept nogil
    cdef void mark(self, Span span, uint32_t leaf, uint32_t* leaf_of) noexcept nogil
