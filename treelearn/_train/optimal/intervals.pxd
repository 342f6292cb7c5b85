cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t

from treelearn._runtime.memory cimport Growable
from treelearn._train.optimal.data_view cimport DataView


# What is known of one threshold. Its position is the cost of misclassifying all of its left side,
# and `left` and `right` are lower bounds for the best tree on each side.
cdef struct Bounds:
    int64_t position, left, right


# The thresholds from `first` to `last` of a feature, which lie between two with known bounds.
cdef struct Interval:
    int32_t feature, first, last
    Bounds below, above


# A threshold that is to be evaluated. Its evaluation raises `bounds`. If leaves have limits, it
# also sets `relaxed`, which are the bounds for trees without those limits.
cdef struct Candidate:
    Py_ssize_t threshold
    Bounds bounds, relaxed
    Interval interval


@cython.final
cdef class IntervalQueue:
    cdef int shift  # Shifting a weight left by this many bits makes it a cost.
    cdef int64_t min_leaf_weight, min_leaf_size
    cdef Growable queue, chosen
    cdef Py_ssize_t head, tail  # The waiting intervals lie between these positions of the queue.
    cdef Candidate* candidates
    cdef Py_ssize_t n_candidates

    cdef int start(self, DataView view, int64_t shallower_cost) except -1 nogil
    cdef Py_ssize_t choose(
        self, DataView view, int64_t upper_bound, Py_ssize_t batch_size, Py_ssize_t max_batches
    ) except -1 nogil
    cdef int push(self, Interval interval) except -1 nogil
    cdef int divide_intervals(self) except -1 nogil
    cdef bint shrink(self, DataView view, Interval* interval, int64_t upper_bound) noexcept nogil


cdef int64_t mark_left_rows(
    DataView view, const Candidate* candidates, Py_ssize_t n, uint32_t* goes_left
) noexcept nogil
