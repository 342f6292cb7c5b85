cimport cython
from libc.stdint cimport int32_t

from treelearn._train.hist.bin_stats cimport Stats
from treelearn._runtime.memory cimport Arena


# These two numbers bound a sparse column's gain. gain_bounds.pxd gives the formula.
cdef struct GainBound:
    # This is sqrt(M). It is negative if the entries are too few for a leaf, and infinite if the
    # bound does not apply to the column.
    double sqrt_score
    # This is C, the hessian of all the column's entries.
    double hessian


cdef struct Histogram:
    # This array holds the stats of every global bin, one plane after another.
    Stats* stats
    # A sparse table has one bound for each column.
    GainBound* gain_bounds
    # These are the active columns, in ascending order. The other columns' stats are undefined.
    int32_t* active
    Py_ssize_t n_active
    # While the histogram's node waits to be split, these are that node and its number of rows.
    # `n_rows` is 0 while the histogram is free or in use, and it then cannot be evicted.
    Py_ssize_t owner, n_rows


@cython.final
cdef class HistogramPool:
    cdef Arena arena
    cdef Py_ssize_t n_stats, n_gain_bounds, n_columns, capacity, n_allocated, n_unused
    cdef Histogram* histograms
    # This list of allocations is not in the arena, which may be gone by the time they are freed.
    cdef void** blocks
    cdef Histogram** unused

    cdef Histogram* take(self) except NULL nogil
    cdef void release(self, Histogram* histogram) noexcept nogil
    cdef Py_ssize_t evict(self) noexcept nogil

    cdef inline Py_ssize_t count_available(self) noexcept nogil:
        return self.capacity - self.n_allocated + self.n_unused
