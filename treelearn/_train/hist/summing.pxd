# This file declares summing.h, which holds the loops that add row stats to a histogram.

from libc.stdint cimport int64_t, uint8_t, uint32_t

from treelearn._train.hist.bin_stats cimport Stats


cdef extern from "treelearn/_train/hist/summing.h" nogil:
    enum: ROWS_AHEAD "TL_ROWS_AHEAD"
    void prefetch_far "TL_PREFETCH_FAR"(const void* address)
    ctypedef struct TlChunk:
        pass
    void tl_add_panel(
        const uint8_t* panel, int n_columns, const Stats* row_stats, const uint32_t* rows,
        Py_ssize_t n_rows, Stats** columns, TlChunk* chunk
    )
    void tl_add_sparse_rows(
        const int64_t* row_start, const uint32_t* global_bins, const Stats* row_stats,
        const uint32_t* rows, Py_ssize_t n_rows, Stats* histogram
    )
    void tl_add_column(
        const uint8_t* codes, const Stats* row_stats, const uint32_t* rows, Py_ssize_t n_rows,
        Stats* bins
    )
    void tl_add_wide_column(
        const uint32_t* codes, const Stats* row_stats, const uint32_t* rows, Py_ssize_t n_rows,
        Stats* bins
    )
    void tl_add_entries(
        const uint32_t* rows, const uint32_t* global_bins, Py_ssize_t n, const Stats* row_stats,
        Stats* histogram
    )
