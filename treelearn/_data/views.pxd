from libc.stdint cimport int32_t, int64_t

from treelearn._runtime.memory cimport Arena

cdef enum CellType:
    FLOAT32, FLOAT64, CATEGORY_CODE


cdef struct ColumnView:
    const char* data
    Py_ssize_t stride
    CellType cell_type


# A CSR or CSC array. A line is a row of the one and a column of the other.
cdef struct Entries:
    const int64_t* line_start
    const void* indices
    const void* values
    const double* fill
    bint has_wide_indices
    bint has_wide_values


cdef inline Py_ssize_t entry_index(const Entries* entries, Py_ssize_t at) noexcept nogil:
    if entries.has_wide_indices:
        return (<const int64_t*>entries.indices)[at]
    return (<const int32_t*>entries.indices)[at]


cdef inline double entry_value(const Entries* entries, Py_ssize_t at) noexcept nogil:
    if entries.has_wide_values:
        return (<const double*>entries.values)[at]
    return (<const float*>entries.values)[at]


cdef ColumnView* view_columns(table, const int32_t[::1] columns, Arena arena) except NULL
cdef Entries view_entries(matrix, fill, Arena arena) except *
cdef void read_column(
    const ColumnView* view, Py_ssize_t start, Py_ssize_t count, double* values
) noexcept nogil


cdef class TileReader:
    cdef Arena arena
    cdef Py_ssize_t n_rows, n_slots, tile_rows, stride
    cdef ColumnView* views
    cdef Entries entries
    cdef int32_t* slot_of
    cdef double* tiles
    cdef Py_ssize_t* loaded

    cdef const double* load(self, Py_ssize_t tile, int thread) noexcept nogil
    cdef Py_ssize_t rows_in(self, Py_ssize_t tile) noexcept nogil
    cdef Py_ssize_t count_tiles(self) noexcept nogil
    cdef void scatter(self, Py_ssize_t tile, double* values, bint erase) noexcept nogil
