cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from treelearn._train.hist.bin_stats cimport Cell
from treelearn._train.hist.histograms cimport Histograms
from treelearn._train.hist.leaf cimport Leaf
from treelearn._train.hist.leaf_rows cimport LeafRows
from treelearn._train.hist.splits cimport Split, SplitFinder
from treelearn._runtime.memory cimport Arena


# Some rows' cell, and the sum of their gradients' magnitudes.
cdef struct Slice:
    Cell cell
    int64_t spread


# One thread's room.
cdef struct Bench:
    uint32_t* rows
    uint8_t* suspect_of
    double* values
    uint64_t* keys
    uint64_t* spare
    Cell* cuts
    double* ratings
    Slice* slices


# The bins of a column that may hide a better cut.
cdef struct Suspects:
    Py_ssize_t n
    int32_t bins[256]
    int64_t counts[256]
    Cell befores[256]
    Slice slices[256]


@cython.final
cdef class ExactCuts:
    cdef Arena arena
    cdef LeafRows rows
    cdef Histograms histograms
    cdef SplitFinder finder
    cdef const uint8_t* is_mixed
    cdef const int64_t* value_start
    cdef const double* lowest
    cdef const double* highest
    cdef Bench* benches

    cdef void try_inside(
        self, const Leaf* leaf, Py_ssize_t column, int thread, Split* best
    ) noexcept nogil
    cdef void list_mixed(
        self, const Leaf* leaf, Py_ssize_t column, const Cell* bins, Suspects* suspects
    ) noexcept nogil
    cdef Py_ssize_t slice_suspects(
        self, const Leaf* leaf, Py_ssize_t column, const Cell* bins, double gain,
        Suspects* suspects, Py_ssize_t n_rows, Bench* bench
    ) noexcept nogil
    cdef Py_ssize_t read_bins(
        self, const Leaf* leaf, Py_ssize_t column, const int32_t* bins, Py_ssize_t n, Bench* bench
    ) noexcept nogil
    cdef double find_end(self, const Leaf* leaf, int32_t index, bint is_top) noexcept nogil
    cdef double place_threshold(self, const Leaf* leaf) noexcept nogil
