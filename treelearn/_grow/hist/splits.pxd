cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from treelearn._grow.hist.binning cimport Scheme
from treelearn._grow.hist.cells cimport Cell, Rules
from treelearn._grow.hist.gradients cimport RowCells
from treelearn._runtime.memory cimport Arena

# Taking only the most extreme levels at each split overfits less than halving them all.
cdef enum:
    MAX_LEFT_LEVELS = 16


cdef struct Split:
    double gain  # in the units of cells; negative if there is no split
    Cell left
    int32_t column
    bint missing_goes_right
    int32_t last_left  # the last bin on the left, in a numeric column
    int32_t n_left_bins  # in a categorical one
    int32_t left_bins[MAX_LEFT_LEVELS]


cdef struct Scratch:
    double* scores
    uint64_t* order
    uint64_t* spare
    Cell* cuts


@cython.final
cdef class SplitFinder:
    cdef Arena arena
    cdef Scheme scheme
    cdef RowCells cells
    cdef Scratch* scratch
    cdef double l1, l2, min_leaf_hessian, min_leaf_size, min_level_size
    # In the units of the current tree's cells:
    cdef Rules rules
    cdef int64_t min_level

    cdef void start_tree(self) noexcept nogil
    cdef bint is_large_enough(self, Cell total) noexcept nogil
    cdef double score_of(self, Cell total) noexcept nogil
    cdef bint try_column(
        self, Py_ssize_t column, const Cell* histogram, Cell total, int thread, Split* best
    ) noexcept nogil
    cdef bint try_thresholds(
        self, Py_ssize_t column, const Cell* bins, Cell total, Scratch* scratch, Split* best
    ) noexcept nogil
    cdef bint try_levels(
        self, Py_ssize_t column, const Cell* bins, Cell total, Scratch* scratch, Split* best
    ) noexcept nogil
    cdef Py_ssize_t order_levels(
        self, const Cell* bins, Py_ssize_t n_bins, double smoothing, Scratch* scratch
    ) noexcept nogil


cdef inline bint beats(double gain, Py_ssize_t column, const Split* best) noexcept nogil:
    """Of equal gains the lower column wins, whichever thread finds it."""
    return gain > best.gain or (gain == best.gain and column < best.column)
