"""A pool of histograms whose total memory is limited.

Each histogram is allocated on first use, as one block: its bin stats, aligned to a cache line, then
its gain bounds, then its list of active columns. A leaf whose histogram is evicted loses only
histogram subtraction, so both its children are summed from their rows.
"""

cimport cython
from libc.stdlib cimport free, malloc

cdef enum:
    CACHE_LINE = 64


@cython.final
cdef class HistogramPool:
    """The histograms of one grower, which are reused across nodes and trees."""

    def __init__(self, table, Py_ssize_t n_planes, settings):
        self.arena = Arena()
        self.n_stats = n_planes * table.scheme.bin_start[len(table.scheme.n_bins)]
        self.n_columns = len(table.scheme.n_bins)
        self.n_gain_bounds = 0 if table.by_column is None else self.n_columns
        affordable = settings.max_histogram_bytes // (self.n_stats * sizeof(Stats))
        self.capacity = max(3, min((settings.max_leaves or table.n_rows) + 2, affordable))
        self.histograms = <Histogram*>self.arena.zeros(self.capacity, sizeof(Histogram))
        self.unused = <Histogram**>self.arena.empty(self.capacity, sizeof(Histogram*))
        self.blocks = <void**>malloc(self.capacity * sizeof(void*))
        if self.blocks == NULL:
            raise MemoryError

    def __dealloc__(self):
        for index in range(self.n_allocated):
            free(self.blocks[index])
        free(self.blocks)

    cdef Histogram* take(self) except NULL nogil:
        """Return a histogram with undefined contents. `count_available` must be positive."""
        if self.n_unused:
            self.n_unused -= 1
            return self.unused[self.n_unused]
        cdef Histogram* histogram = self.histograms + self.n_allocated
        cdef void* block = malloc(
            CACHE_LINE + self.n_stats * sizeof(Stats) + self.n_gain_bounds * sizeof(GainBound)
            + self.n_columns * sizeof(int32_t)
        )
        if block == NULL:
            with gil:
                raise MemoryError
        self.blocks[self.n_allocated] = block
        self.n_allocated += 1
        histogram.stats = <Stats*>((<size_t>block + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE)
        histogram.gain_bounds = <GainBound*>(histogram.stats + self.n_stats)
        histogram.active = <int32_t*>(histogram.gain_bounds + self.n_gain_bounds)
        return histogram

    cdef void release(self, Histogram* histogram) noexcept nogil:
        """Return a histogram to the pool. NULL is ignored."""
        if histogram:
            histogram.n_rows = 0
            self.unused[self.n_unused] = histogram
            self.n_unused += 1

    cdef Py_ssize_t evict(self) noexcept nogil:
        """Release the histogram of the waiting leaf with the fewest rows, and return that leaf."""
        cdef Histogram* smallest = NULL
        cdef Histogram* each
        cdef Py_ssize_t index
        for index in range(self.n_allocated):
            each = self.histograms + index
            if each.n_rows and (smallest == NULL or each.n_rows < smallest.n_rows):
                smallest = each
        self.release(smallest)
        return smallest.owner
