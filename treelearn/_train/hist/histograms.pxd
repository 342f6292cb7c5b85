cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t

from treelearn._train.hist.binning cimport Binned
from treelearn._train.hist.bin_stats cimport Cell
from treelearn._train.hist.gradients cimport RowCells
from treelearn._train.hist.histogram_pool cimport Histogram
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.thread_pool cimport ThreadPool


@cython.final
cdef class Histograms:
    cdef Arena arena
    cdef ThreadPool thread_pool
    cdef Binned table
    cdef RowCells cells
    cdef Py_ssize_t n_cells, max_parts, longest
    cdef double updates_per_row
    # In a wide table, each panel is summed just before its columns are searched, while in cache.
    cdef bint defers_panels
    cdef const int32_t* panel_of  # by column; a listed one has that of the column before
    # Only mixed columns need the second plane. If they are few, they are summed one by one.
    cdef const uint8_t* is_mixed
    cdef bint has_few_mixed
    cdef const uint8_t* is_bundled
    cdef uint8_t* is_touched

    # The sum in progress. Each part after the first has cells of its own.
    cdef const uint32_t* rows
    cdef Py_ssize_t n_rows, n_parts
    cdef bint goes_by_column
    cdef Histogram* target
    cdef const void* given  # the sum, if it was made elsewhere
    cdef Cell* part_cells
    # By thread:
    cdef void* chunks
    cdef Cell* bundle_cells
    cdef Cell* whole_columns

    cdef void add_rows(
        self, Histogram* target, const uint32_t* rows, Py_ssize_t n_rows, bint is_root
    ) noexcept nogil
    cdef void keep_touched(self) noexcept nogil
    cdef void clear(self, Cell* cells) noexcept nogil
    cdef void add_part(self, Py_ssize_t part, int thread) noexcept nogil
    cdef void add_panel(
        self, Py_ssize_t panel, Cell* cells, const Cell* row_cells, const uint32_t* rows,
        Py_ssize_t n_rows, int thread
    ) noexcept nogil
    cdef void add_bundles(
        self, Cell* cells, const Cell* row_cells, const uint32_t* rows, Py_ssize_t n_rows,
        int thread
    ) noexcept nogil
    cdef void add_mixed(self, Cell* cells, const uint32_t* rows, Py_ssize_t n_rows) noexcept nogil
    cdef void add_deferred(self, Py_ssize_t panel, int thread) noexcept nogil
    cdef Py_ssize_t align(self, Py_ssize_t at) noexcept nogil
    cdef void finish_column(self, Py_ssize_t column, Histogram* parent) noexcept nogil
    cdef const Cell* read_column(
        self, const Histogram* histogram, Py_ssize_t column, Cell total, int thread
    ) noexcept nogil
