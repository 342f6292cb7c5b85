cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from treelearn._train.hist.bin_stats cimport Stats
from treelearn._train.hist.histograms cimport HistogramBuilder
from treelearn._train.hist.leaf cimport Leaf
from treelearn._train.hist.data_partition cimport DataPartition
from treelearn._train.hist.splits cimport SplitInfo, SplitFinder
from treelearn._runtime.memory cimport Arena


# A slice is a range of values: a whole bin, or one of the equal intervals into which a bin is cut.
cdef struct Slice:
    Stats stats
    # This is the sum of the absolute gradients of the slice's rows.
    int64_t magnitude


# Each thread has these work arrays.
cdef struct ExactScratch:
    # These three hold the rows that are being examined, their candidate bins and their values.
    uint32_t* rows
    uint8_t* candidate_of
    double* values
    # The keys give the rows' sorted order. After the sort, `spare` holds each cut's position in
    # that order, shifted left by 8 bits, and its bin.
    uint64_t* keys
    uint64_t* spare
    Stats* cuts
    double* ratings
    Slice* slices


# These are the bins of one column that may contain a better cut than the best so far.
cdef struct CandidateBins:
    Py_ssize_t n
    int32_t bins[256]
    # Each bin has this many of the leaf's rows.
    int64_t counts[256]
    # These are the summed stats of all the lower bins.
    Stats stats_below[256]
    Slice slices[256]


@cython.final
cdef class ExactSearch:
    cdef Arena arena
    cdef DataPartition partition
    cdef HistogramBuilder histograms
    cdef SplitFinder finder
    cdef const uint8_t* is_multivalued
    # The values in bin b of column j range from `lowest` to `highest` at `value_start[j] + b`.
    cdef const int64_t* value_start
    cdef const double* lowest
    cdef const double* highest
    cdef ExactScratch* scratches

    cdef void try_inside_bins(
        self, const Leaf* leaf, Py_ssize_t column, int thread, SplitInfo* best
    ) noexcept nogil
    cdef void list_multivalued(
        self, const Leaf* leaf, Py_ssize_t column, const Stats* bins, CandidateBins* candidates
    ) noexcept nogil
    cdef Py_ssize_t filter_by_slices(
        self, const Leaf* leaf, Py_ssize_t column, const Stats* bins, double gain,
        CandidateBins* candidates, Py_ssize_t n_rows, ExactScratch* scratch
    ) noexcept nogil
    cdef Py_ssize_t read_bins(
        self, const Leaf* leaf, Py_ssize_t column, const int32_t* bins, Py_ssize_t n,
        ExactScratch* scratch
    ) noexcept nogil
    cdef double find_extreme(self, const Leaf* leaf, int32_t index, bint is_highest) noexcept nogil
    cdef double place_threshold(self, const Leaf* leaf) noexcept nogil
