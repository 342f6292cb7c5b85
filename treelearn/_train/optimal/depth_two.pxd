cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t

from treelearn._runtime.memory cimport Arena
from treelearn._train.optimal.data_view cimport DataView
from treelearn._train.optimal.intervals cimport Candidate
from treelearn._train.optimal.preorder cimport Preorder
from treelearn._train.optimal.work_counter cimport WorkCounter


cdef extern from "treelearn/_train/optimal/depth_two.h" nogil:
    ctypedef struct Lanes "tl_lanes":
        Py_ssize_t n_classes
        void* left_weights
        void* totals
        void* scratch
        void* correct

    ctypedef struct Limit "tl_limit":
        const int64_t* amounts
        const void* totals
        int64_t minimum

    int tl_count_lanes(int64_t weight)


cdef inline int count_lanes(DataView view) noexcept nogil:
    """Return how many thresholds of a view one pass can evaluate."""
    return tl_count_lanes(max(view.weight, view.size))


# The state of `DepthTwoSolver.scan` for one class, as ``depth_two.h`` describes it.
cdef struct ClassScan:
    int64_t before, gain
    int32_t stop  # The left side of the split that gave `gain` ends at this entry.


# A stump gets this much weight right, and its left side ends at this entry.
cdef struct Stump:
    int64_t correct
    int32_t stop


@cython.final
cdef class DepthTwoSolver:
    cdef Arena arena
    cdef int shift
    cdef int64_t split_cost, min_leaf_weight, min_leaf_size
    cdef Lanes lanes
    cdef void* size_totals  # These are like `lanes.totals`, but sum the rows' sizes.
    cdef ClassScan* scans

    cdef int64_t find_stump(self, DataView view, Preorder* best, WorkCounter* work) except -1 nogil
    cdef int64_t scan(self, DataView view, Py_ssize_t feature, Stump* best) noexcept nogil
    cdef int64_t scan_limited(self, DataView view, Py_ssize_t feature, Stump* best) noexcept nogil
    cdef int64_t evaluate(
        self, DataView view, Candidate* candidates, Py_ssize_t n, const uint32_t* goes_left,
        int64_t upper_bound, Preorder* best, WorkCounter* work
    ) except -1 nogil
    cdef int fill_lanes(
        self, DataView view, const uint32_t* goes_left, Limit* limits
    ) noexcept nogil
    cdef int64_t read_side(
        self, int n_lanes, Py_ssize_t index, int64_t weight, int32_t* id
    ) noexcept nogil
