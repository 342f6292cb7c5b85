"""A bounded stock of histograms, made as they are needed."""

cimport cython
from libc.stdlib cimport free, malloc

cdef enum:
    LINE = 64


@cython.final
cdef class HistogramPool:
    def __init__(self, table, Py_ssize_t n_planes, settings):
        self.arena = Arena()
        self.n_cells = n_planes * table.scheme.bin_start[len(table.common)]
        self.n_columns = len(table.common)
        self.n_ceilings = 0 if table.by_column is None else self.n_columns
        affordable = settings.max_histogram_bytes // (self.n_cells * sizeof(Cell))
        self.capacity = max(3, min((settings.max_leaves or table.n_rows) + 2, affordable))
        self.histograms = <Histogram*>self.arena.zeros(self.capacity, sizeof(Histogram))
        self.unused = <Histogram**>self.arena.empty(self.capacity, sizeof(Histogram*))
        self.blocks = <void**>malloc(self.capacity * sizeof(void*))
        if self.blocks == NULL:
            raise MemoryError

    def __dealloc__(self):
        for index in range(self.n_made):
            free(self.blocks[index])
        free(self.blocks)

    cdef Histogram* take(self) except NULL nogil:
        if self.n_unused:
            self.n_unused -= 1
            return self.unused[self.n_unused]
        cdef Histogram* made = self.histograms + self.n_made
        cdef void* block = malloc(
            LINE + self.n_cells * sizeof(Cell) + self.n_ceilings * sizeof(Ceiling)
            + self.n_columns * sizeof(int32_t)
        )
        if block == NULL:
            with gil:
                raise MemoryError
        self.blocks[self.n_made] = block
        self.n_made += 1
        made.cells = <Cell*>((<size_t>block + LINE - 1) // LINE * LINE)
        made.ceilings = <Ceiling*>(made.cells + self.n_cells)
        made.live = <int32_t*>(made.ceilings + self.n_ceilings)
        return made

    cdef void give_back(self, Histogram* histogram) noexcept nogil:
        if histogram:
            histogram.n_rows = 0
            self.unused[self.n_unused] = histogram
            self.n_unused += 1

    cdef Py_ssize_t evict(self) noexcept nogil:
        """Free the waiting histogram that is quickest to sum again, and return its owner."""
        cdef Histogram* smallest = NULL
        cdef Histogram* each
        cdef Py_ssize_t index
        for index in range(self.n_made):
            each = self.histograms + index
            if each.n_rows and (smallest == NULL or each.n_rows < smallest.n_rows):
                smallest = each
        self.give_back(smallest)
        return smallest.owner
