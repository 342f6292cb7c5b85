from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from treelearn._runtime.memory cimport Arena

cdef enum:
    PANEL_WIDTH = 32
    BLOCK_WIDTH = 8
    BYTE_VALUES = 256


# The fields of `BinScheme`.
cdef struct Scheme:
    Py_ssize_t n_columns
    const int32_t* n_categories
    const int32_t* n_bins
    const int64_t* bin_start
    const double* edges
    const uint32_t* bin_of_category
    const int64_t* category_start


# A CSR or CSC array of places in a histogram. `start` is NULL if there is none.
cdef struct Listing:
    const int64_t* start
    const uint32_t* indices
    const uint32_t* places


# The fields of `BinnedTable`.
cdef struct Binned:
    Py_ssize_t n_rows, n_panel_columns, n_bundles
    Scheme scheme
    const uint8_t* panels
    const int32_t* panel_columns
    const uint8_t* bundles
    const int64_t* bundle_start
    const uint32_t* bundle_places
    Listing by_row
    Listing by_column
    const int32_t* common
    const uint8_t* codes
    const int64_t* code_start


cdef Binned view_binned(table, Arena arena) except *
cdef Listing view_listing(listing, Arena arena) except *


cdef inline Py_ssize_t panel_stride(Py_ssize_t n_columns) noexcept nogil:
    """The bytes in a row of the first panel of so many columns."""
    return min(<Py_ssize_t>PANEL_WIDTH, (n_columns + BLOCK_WIDTH - 1) // BLOCK_WIDTH * BLOCK_WIDTH)


cdef inline Py_ssize_t count_below(
    const uint32_t* items, Py_ssize_t n, int64_t limit
) noexcept nogil:
    cdef Py_ssize_t half, low = 0
    while n > 1:
        half = n // 2
        low += half * (items[low + half - 1] < limit)
        n -= half
    return low + (n > 0 and items[low] < limit)
