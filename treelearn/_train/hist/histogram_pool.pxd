cimport cython
from libc.stdint cimport int32_t

from treelearn._train.hist.bin_stats cimport Cell
from treelearn._runtime.memory cimport Arena


# See ceilings.pxd.
cdef struct Ceiling:
    double root
    double hessian


cdef struct Histogram:
    Cell* cells  # plane by plane
    Ceiling* ceilings  # by column, in a sparse table
    # The columns that can still split the node, in order. The others' cells are junk.
    int32_t* live
    Py_ssize_t n_live
    # The node that waits to be split, and its rows. 0 while the histogram is free or in use.
    Py_ssize_t owner, n_rows


@cython.final
cdef class HistogramPool:
    cdef Arena arena
    cdef Py_ssize_t n_cells, n_ceilings, n_columns, capacity, n_made, n_unused
    cdef Histogram* histograms
    cdef void** blocks  # not in the arena, which may be gone when they are freed
    cdef Histogram** unused

    cdef Histogram* take(self) except NULL nogil
    cdef void give_back(self, Histogram* histogram) noexcept nogil
    cdef Py_ssize_t evict(self) noexcept nogil

    cdef inline Py_ssize_t count_available(self) noexcept nogil:
        return self.capacity - self.n_made + self.n_unused
