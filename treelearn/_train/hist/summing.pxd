from libc.stdint cimport int64_t, uint8_t, uint32_t

from treelearn._train.hist.bin_stats cimport Cell


cdef extern from "treelearn/_train/hist/summing.h" nogil:
    enum: ROWS_AHEAD "TL_ROWS_AHEAD"
    void prefetch_far "TL_PREFETCH_FAR"(const void* address)
    ctypedef struct TlChunk:
        pass
    void tl_add_panel(
        const uint8_t* panel, int n_columns, const Cell* cells, const uint32_t* rows,
        Py_ssize_t n_rows, Cell** columns, TlChunk* chunk
    )
    void tl_add_listed(
        const int64_t* row_start, const uint32_t* listed, const Cell* cells, const uint32_t* rows,
        Py_ssize_t n_rows, Cell* histogram
    )
    void tl_add_column(
        const uint8_t* codes, const Cell* cells, const uint32_t* rows, Py_ssize_t n_rows, Cell* bins
    )
    void tl_add_entries(
        const uint32_t* rows, const uint32_t* places, Py_ssize_t n, const Cell* cells,
        Cell* histogram
    )
