cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from treelearn._data.views cimport SparseView
from treelearn._runtime.memory cimport Arena


# These are the keys of one column at one node.
cdef struct Keys:
    uint64_t* items
    Py_ssize_t n
    # This range of ranks includes the omitted rows, so its ends are equal only if the column is
    # constant in the node.
    uint32_t lowest, highest
    int64_t omitted  # The rows of this rank have no key. It is -1 if every row has one.
    bint is_sorted


cdef inline bint has_column(const uint64_t* columns, Py_ssize_t column) noexcept nogil:
    """Return whether a column is in a set of columns, which has one bit for each."""
    return (columns[column >> 6] >> (column & 63)) & 1


cdef inline void add_column(uint64_t* columns, Py_ssize_t column) noexcept nogil:
    columns[column >> 6] |= <uint64_t>1 << (column & 63)


@cython.final
cdef class NodeRows:
    cdef Arena arena
    cdef Py_ssize_t n_columns, max_rows
    # These point into the fields of `Ranks`, which documents them.
    cdef const int32_t* n_categories
    cdef const int32_t* n_ranks
    cdef const int32_t* common
    cdef const uint8_t* codes
    cdef const int64_t* code_start
    cdef const uint8_t* code_width
    cdef const int64_t* value_start
    cdef const double* lowest
    cdef const double* highest
    cdef SparseView by_row
    cdef bint is_sparse

    cdef uint32_t* all_rows  # Each node owns a slice of this array of row numbers.
    # Each column has NULL, or keys that are sorted within each node's slice.
    cdef uint64_t** presorted
    cdef uint64_t* keys  # Keys are gathered here, and sorted between this buffer and `spare`.
    cdef uint64_t* spare
    cdef uint8_t* goes_right  # The caller marks each position's side here before `partition`.
    # This maps each position to its position in its child, with the top bit set for the right
    # child. It is NULL unless columns are kept sorted.
    cdef uint32_t* moved_to
    cdef uint32_t* listed_ranks  # `list_ranks` returns this buffer.

    # The current node is the slice of `all_rows` that `open` last chose.
    cdef Py_ssize_t start, n_rows
    cdef uint32_t* rows
    # In a sparse table, `group_entries` lists the current node's stored entries as keys, grouped by
    # column. A column has `n_entries[column]` of them, which end at `entry_stop[column]`.
    cdef uint64_t* entries
    cdef int64_t* entry_stop
    cdef uint32_t* n_entries
    # The high halves of these keys are the `n_stored` columns that have any entries, in order.
    cdef uint64_t* stored
    cdef uint64_t* stored_spare
    cdef Py_ssize_t n_stored

    cdef int presort(self, Py_ssize_t column) except -1
    cdef void open(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void group_entries(self) noexcept nogil
    cdef void gather(self, Py_ssize_t column, bint omit_common, Keys* keys) noexcept nogil
    cdef void gather_sparse(self, Py_ssize_t column, bint omit_common, Keys* keys) noexcept nogil
    cdef void read_ranks(self, Py_ssize_t column, uint32_t* ranks) noexcept nogil
    cdef const uint32_t* list_ranks(self, Py_ssize_t column) noexcept nogil
    cdef uint32_t look_up_rank(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil
    cdef void sort(self, Keys* keys) noexcept nogil
    cdef Py_ssize_t partition(self, uint64_t* constant) noexcept nogil
    cdef void partition_presorted(self, Py_ssize_t n_left, uint64_t* constant) noexcept nogil

    cdef inline uint64_t* other_buffer(self, const Keys* keys) noexcept nogil:
        """Return a buffer for keys that does not hold these keys."""
        return self.keys if keys.items == self.spare else self.spare
