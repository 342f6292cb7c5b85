cimport cython
from libc.stdint cimport int32_t, uint32_t

from treelearn._grow.hist.binning cimport Binned
from treelearn._grow.hist.cells cimport Cell
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.team cimport Team


cdef struct Histogram:
    Cell* cells
    # The columns that can still split the node, in order. The others' cells are junk.
    int32_t* live
    Py_ssize_t n_live


@cython.final
cdef class Histograms:
    cdef Arena arena
    cdef Team team
    cdef Binned table
    cdef Py_ssize_t n_cells, max_parts
    cdef double updates_per_row

    cdef Histogram* pool
    cdef void** blocks  # not in the arena, which may be gone when they are freed
    cdef Histogram** unused
    cdef Py_ssize_t capacity, n_made, n_unused

    # The sum in progress. Each part after the first has cells of its own.
    cdef const Cell* row_cells
    cdef const uint32_t* rows
    cdef Py_ssize_t n_rows, n_parts
    cdef Histogram* target
    cdef Cell* part_cells
    cdef void* chunks

    cdef Histogram* take(self) except NULL nogil
    cdef void give_back(self, Histogram* histogram) noexcept nogil
    cdef void add_rows(
        self, Histogram* target, const Cell* row_cells, const uint32_t* rows, Py_ssize_t n_rows
    ) noexcept nogil
    cdef void clear(self, Cell* cells) noexcept nogil
    cdef void add_part(self, Py_ssize_t part, int thread) noexcept nogil
    cdef void finish_column(self, Py_ssize_t column, Cell total, Histogram* parent) noexcept nogil

    cdef inline Py_ssize_t count_available(self) noexcept nogil:
        return self.capacity - self.n_made + self.n_unused
