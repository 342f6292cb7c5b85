from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from treelearn._runtime.memory cimport Arena

cdef enum:
    # A panel has at most this many columns.
    PANEL_WIDTH = 32
    # A panel's rows are padded to a multiple of this many bytes.
    BLOCK_WIDTH = 8
    BYTE_VALUES = 256


# This is a C view of `BinScheme` in bins.py, which explains the fields.
cdef struct Scheme:
    Py_ssize_t n_columns
    const int32_t* n_categories
    const int32_t* n_bins
    const int64_t* bin_start
    const double* edges
    const uint32_t* bin_of_category
    const int64_t* category_start


# This is a C view of `SparseBins` in bundles.py. `start` is NULL if the array is absent.
cdef struct SparseBins:
    const int64_t* start
    const uint32_t* indices
    const uint32_t* global_bins


# This is a C view of `BinnedTable` in bins.py, including its `Bundles`.
cdef struct Binned:
    Py_ssize_t n_rows, n_panel_columns, n_wide_columns, n_bundles
    Scheme scheme
    const uint8_t* panels
    const int32_t* panel_columns
    const int32_t* wide_columns
    const int32_t* n_bundle_codes
    const int64_t* bundle_start
    const uint32_t* bundle_codes
    const uint32_t* bundle_bins
    SparseBins by_row
    SparseBins by_column
    const int32_t* default_bin
    const uint8_t* codes
    const int64_t* code_start


cdef Binned view_binned(table, Arena arena) except *
cdef SparseBins view_sparse_bins(sparse_bins, Arena arena) except *


cdef inline Py_ssize_t panel_stride(Py_ssize_t n_columns) noexcept nogil:
    """Return the bytes per row of the next panel, when `n_columns` columns remain to be stored."""
    return min(<Py_ssize_t>PANEL_WIDTH, (n_columns + BLOCK_WIDTH - 1) // BLOCK_WIDTH * BLOCK_WIDTH)


cdef inline Py_ssize_t count_below(
    const uint32_t* items, Py_ssize_t n, int64_t limit
) noexcept nogil:
    """Return how many of the sorted items are below `limit`, by a branch-free binary search."""
    cdef Py_ssize_t half, low = 0
    while n > 1:
        half = n // 2
        low += half * (items[low + half - 1] < limit)
        n -= half
    return low + (n > 0 and items[low] < limit)
