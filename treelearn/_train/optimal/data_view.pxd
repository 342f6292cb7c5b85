cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from treelearn._runtime.memory cimport Growable


cdef extern from "treelearn/_train/optimal/depth_two.h" nogil:
    enum:
        TL_ENTRIES_AHEAD

    ctypedef struct Entry "tl_entry":
        int32_t row
        int32_t threshold

    ctypedef struct Run "tl_run":
        int64_t weight
        int32_t stop
        int32_t label


cdef struct Threshold:
    int64_t weight  # This is the weight that the threshold sends left.
    int32_t stop  # The entries that it sends left end here.
    int32_t id  # This is the same in every view.


# A feature starts at these positions, and ends where the next one starts.
cdef struct Feature:
    int32_t entry, threshold, run


# Two sums of hashes over a set of rows.
cdef struct RowSetHash:
    uint64_t first, second


@cython.final
cdef class DataView:
    cdef Growable memory  # The arrays below are parts of this.
    cdef readonly Py_ssize_t n_rows, n_entries
    cdef Py_ssize_t n_classes, n_features, n_thresholds, n_runs
    cdef int64_t weight, size
    cdef RowSetHash hash
    cdef int64_t* class_weights
    cdef int64_t* weights
    cdef int64_t* sizes
    cdef uint64_t* hashes
    cdef int32_t* labels
    cdef Feature* features
    cdef Entry* entries
    cdef Threshold* thresholds
    cdef Run* runs
    cdef int32_t* position_of  # This is the position here of each row of the parent, or -1.

    cdef int make_room(
        self, Py_ssize_t n_rows, Py_ssize_t n_features, Py_ssize_t n_entries,
        Py_ssize_t n_thresholds, Py_ssize_t n_runs
    ) except -1 nogil
    cdef int64_t take_rows(
        self, DataView parent, const uint32_t* goes_left, bint is_left
    ) except -1 nogil
    cdef int64_t take_entries(self, DataView parent) noexcept nogil
    cdef void sum_rows(self) noexcept nogil
    cdef void find_thresholds_and_runs(self) noexcept nogil
