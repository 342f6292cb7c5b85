cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from treelearn._data.views cimport Entries
from treelearn._runtime.memory cimport Arena


# One column at one node.
cdef struct Keys:
    uint64_t* items
    Py_ssize_t n
    uint32_t lowest, highest  # over all the node's rows, so they are equal in a constant column
    int64_t omitted  # the rank of the rows that have no key; -1 if all have one
    bint is_sorted


# A set of columns, a bit for each.
cdef inline bint has_column(const uint64_t* columns, Py_ssize_t column) noexcept nogil:
    return (columns[column >> 6] >> (column & 63)) & 1


cdef inline void add_column(uint64_t* columns, Py_ssize_t column) noexcept nogil:
    columns[column >> 6] |= <uint64_t>1 << (column & 63)


@cython.final
cdef class NodeRows:
    cdef Arena arena
    cdef Py_ssize_t n_columns, max_rows
    # The fields of `Ranks`:
    cdef const int32_t* n_categories
    cdef const int32_t* n_ranks
    cdef const int32_t* common
    cdef const uint8_t* codes
    cdef const int64_t* code_start
    cdef const uint8_t* code_width
    cdef const int64_t* value_start
    cdef const double* lowest
    cdef const double* highest
    cdef Entries by_row
    cdef bint is_sparse

    cdef uint32_t* all_rows
    cdef uint64_t** presorted  # per column, or NULL
    cdef uint64_t* keys
    cdef uint64_t* spare
    cdef uint8_t* goes_right
    cdef uint32_t* moved_to  # NULL unless columns are kept sorted
    cdef uint32_t* listed_ranks

    # The open node:
    cdef Py_ssize_t start, n_rows
    cdef uint32_t* rows
    # Its stored entries by column, and the columns that have any, if the table is sparse:
    cdef uint64_t* entries
    cdef int64_t* entry_stop
    cdef uint32_t* n_entries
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
        return self.keys if keys.items == self.spare else self.spare
