from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from treelearn._runtime.memory cimport Arena

cdef enum:
    PANEL_WIDTH = 32
    BLOCK_WIDTH = 8
    BYTE_VALUES = 256


# The fields of `BinScheme`.
cdef struct Scheme:
    Py_ssize_t n_columns
    const int32_t* n_levels
    const int32_t* n_bins
    const int64_t* bin_start
    const double* edges
    const uint32_t* bin_of_level
    const int64_t* level_start


# The fields of `BinnedTable`.
cdef struct Binned:
    Py_ssize_t n_rows, n_panel_columns
    Scheme scheme
    const uint8_t* panels
    const int32_t* panel_columns
    const int64_t* row_start
    const uint32_t* listed
    const int32_t* common
    const uint8_t* codes
    const int64_t* code_start


cdef Binned view_binned(table, Arena arena) except *


cdef inline Py_ssize_t panel_stride(Py_ssize_t n_columns) noexcept nogil:
    """The bytes in a row of the first panel of so many columns."""
    return min(<Py_ssize_t>PANEL_WIDTH, (n_columns + BLOCK_WIDTH - 1) // BLOCK_WIDTH * BLOCK_WIDTH)
