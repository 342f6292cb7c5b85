from libc.stdint cimport int32_t, int64_t

from treelearn._runtime.memory cimport Arena

cdef enum CellType:
    FLOAT32, FLOAT64, CATEGORY_CODE


# One column of a dense table. The cell of row `r` is at `data + r * stride`, counted in bytes.
cdef struct ColumnView:
    const char* data
    Py_ssize_t stride
    CellType cell_type


# A view of a CSR or CSC array. A line is a row of a CSR array, or a column of a CSC array.
cdef struct SparseView:
    const int64_t* indptr  # Line i has the entries from indptr[i] to indptr[i + 1].
    const void* indices
    const void* values
    const double* fill  # An absent entry of column j stands for fill[j].
    bint has_wide_indices  # The indices are int64 rather than int32.
    bint has_wide_values  # The values are float64 rather than float32.


cdef inline Py_ssize_t entry_index(const SparseView* entries, Py_ssize_t at) noexcept nogil:
    if entries.has_wide_indices:
        return (<const int64_t*>entries.indices)[at]
    return (<const int32_t*>entries.indices)[at]


cdef inline double entry_value(const SparseView* entries, Py_ssize_t at) noexcept nogil:
    if entries.has_wide_values:
        return (<const double*>entries.values)[at]
    return (<const float*>entries.values)[at]


cdef ColumnView* view_columns(table, const int32_t[::1] columns, Arena arena) except NULL
cdef SparseView view_sparse(matrix, fill, Arena arena) except *
cdef void read_column(
    const ColumnView* view, Py_ssize_t start, Py_ssize_t count, double* values
) noexcept nogil


cdef class TileReader:
    cdef Arena arena
    cdef Py_ssize_t n_rows, n_slots, tile_rows, stride
    cdef ColumnView* views  # A dense table has one view per slot. For a sparse table this is NULL.
    cdef SparseView entries
    cdef int32_t* slot_of  # For a sparse table, this is each column's slot, or -1.
    cdef double* tiles  # Each thread has its own buffer of n_slots * stride values.
    cdef Py_ssize_t* loaded  # For a sparse table, this is the tile in each thread's buffer, or -1.

    cdef const double* load(self, Py_ssize_t tile, int thread) noexcept nogil
    cdef Py_ssize_t rows_in(self, Py_ssize_t tile) noexcept nogil
    cdef Py_ssize_t count_tiles(self) noexcept nogil
    cdef void scatter(self, Py_ssize_t tile, double* values, bint erase) noexcept nogil
