cimport cython
from libc.stdint cimport uint8_t, uint32_t

from treelearn._data.views cimport ColumnView, SparseView
from treelearn._train.hist.binning cimport Binned
from treelearn._train.hist.splits cimport SplitInfo
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.thread_pool cimport ThreadPool


# A span is a half-open range of positions in `DataPartition.rows`.
cdef struct Span:
    Py_ssize_t start
    Py_ssize_t stop


# A segment is the range of a leaf's rows that one task partitions.
cdef struct Segment:
    Span span
    Py_ssize_t n_left
    # The segment's left and right rows are finally copied to these positions.
    Py_ssize_t left_start
    Py_ssize_t right_start


@cython.final
cdef class DataPartition:
    cdef Arena arena
    cdef ThreadPool thread_pool
    cdef Binned table
    cdef uint32_t* rows
    # These two work arrays hold each side's rows during a partition.
    cdef uint32_t* lefts
    cdef uint32_t* rights
    cdef Segment* segments
    # An exact search reads unbinned values, from `views` if they are dense and else from `entries`.
    cdef bint is_exact
    cdef ColumnView* views
    cdef SparseView entries
    # `set_split` stores the split to apply in these three fields.
    cdef Py_ssize_t column
    cdef double threshold
    # For each bin of the column, this is 0 for left, 1 for right, or `BY_VALUE`.
    cdef uint8_t* goes_right
    # In a numeric column, this is the last bin that may hold rows of the left side.
    cdef Py_ssize_t last_left_bin
    # `list_rows` lists the rows that have this mark. All rows do if `marks` is NULL.
    cdef const uint8_t* marks
    cdef uint8_t wanted_mark

    cdef Py_ssize_t start_tree(self, const uint8_t* is_left_out) noexcept nogil
    cdef Span list_out_of_bag(self, const uint8_t* is_left_out, Py_ssize_t start) noexcept nogil
    cdef Py_ssize_t list_rows(
        self, const uint8_t* marks, uint8_t wanted_mark, Py_ssize_t start
    ) noexcept nogil
    cdef Py_ssize_t divide(self, Span span) noexcept nogil
    cdef void count_segment(self, Py_ssize_t index) noexcept nogil
    cdef void list_segment(self, Py_ssize_t index) noexcept nogil
    cdef void set_split(self, const SplitInfo* split) noexcept nogil
    cdef double read_value(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil
    cdef void read_values(
        self, const uint32_t* rows, Py_ssize_t n, Py_ssize_t column, double* values
    ) noexcept nogil
    cdef void look_up(
        self, const uint32_t* rows, Py_ssize_t n, Py_ssize_t column, const uint8_t* by_bin,
        uint8_t* found
    ) noexcept nogil
    cdef void look_up_range(
        self, Py_ssize_t start, Py_ssize_t n, Py_ssize_t column, const uint8_t* by_bin,
        uint8_t* found
    ) noexcept nogil
    cdef Py_ssize_t select_rows(
        self, Span span, Py_ssize_t column, const uint8_t* is_wanted, uint32_t* selected
    ) noexcept nogil
    cdef Py_ssize_t split_span(self, Span span) noexcept nogil
    cdef void split_segment(self, Py_ssize_t index) noexcept nogil
    cdef void move_segment(self, Py_ssize_t index) noexcept nogil
    cdef void add_value(self, Span span, Span block, double value, double* scores) noexcept nogil
    cdef void label_rows(self, Span span, uint32_t leaf, uint32_t* leaf_of) noexcept nogil
