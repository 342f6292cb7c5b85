cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t

from treelearn._train.hist.binning cimport Binned
from treelearn._train.hist.bin_stats cimport Stats
from treelearn._train.hist.gradients cimport RowStats
from treelearn._train.hist.histogram_pool cimport Histogram
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.thread_pool cimport ThreadPool


@cython.final
cdef class HistogramBuilder:
    cdef Arena arena
    cdef ThreadPool thread_pool
    cdef Binned table
    cdef RowStats row_stats
    cdef Py_ssize_t total_bins, max_partials, max_column_bins
    # This estimates the cost of summing one row, in updates from a panel.
    cdef double updates_per_row
    # If this is true, the first `n_deferred` panels, which hold no bundle, are each summed just
    # before their columns are searched.
    cdef bint defers_panels
    cdef Py_ssize_t n_panels, n_deferred
    # This is each column's panel. A sparsely stored column has the panel of the column before it.
    cdef const int32_t* panel_of
    # Only multivalued columns need the second plane. If they are few, they are summed one by one.
    cdef const uint8_t* is_multivalued
    cdef bint has_few_multivalued
    cdef const uint8_t* is_bundled
    # `drop_untouched_columns` marks columns here. Bundled columns are always marked.
    cdef uint8_t* is_touched

    # The fields below describe the histogram that is being built.
    cdef const uint32_t* rows
    cdef Py_ssize_t n_rows, n_partials
    cdef bint sums_by_column
    cdef Histogram* target
    # If this is not NULL, it holds the bin stats, which other machines have already summed.
    cdef const void* remote_sum
    # These are the partial histograms after the first, which is summed straight into `target`.
    cdef Stats* partial_stats
    # Each thread has its own section of these three work arrays.
    cdef void* chunks
    cdef Stats* bundle_stats
    cdef Stats* whole_columns

    cdef void add_rows(
        self, Histogram* target, const uint32_t* rows, Py_ssize_t n_rows
    ) noexcept nogil
    cdef void drop_untouched_columns(self) noexcept nogil
    cdef void clear(self, Stats* stats) noexcept nogil
    cdef void add_partial(self, Py_ssize_t partial, int thread) noexcept nogil
    cdef void add_panel(
        self, Py_ssize_t panel, Stats* stats, const Stats* row_stats, const uint32_t* rows,
        Py_ssize_t n_rows, int thread
    ) noexcept nogil
    cdef void add_multivalued(
        self, Stats* stats, const uint32_t* rows, Py_ssize_t n_rows
    ) noexcept nogil
    cdef void add_deferred(self, Py_ssize_t panel, int thread) noexcept nogil
    cdef Py_ssize_t task_start(self, Py_ssize_t at) noexcept nogil
    cdef void finish_column(self, Py_ssize_t column, Histogram* parent) noexcept nogil
    cdef const Stats* read_column(
        self, const Histogram* histogram, Py_ssize_t column, Stats total, int thread
    ) noexcept nogil
