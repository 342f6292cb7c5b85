cimport cython
from libc.stdint cimport uint32_t, uint64_t

from treelearn._runtime.memory cimport Arena


cdef struct Mass:
    double weight
    double moment  # the sum of weight times value


@cython.final
cdef class Medians:
    cdef Arena arena
    cdef Py_ssize_t n_outputs, n_rows
    cdef double* weights  # by position
    cdef uint32_t* order  # by output and position: the row's place among the sorted values
    cdef double* values  # by output and place: sorted, less the median, and scaled
    cdef double* unsorted
    cdef uint64_t* keys
    cdef uint64_t* spare
    cdef Mass* tree
    # By key, for the cut that follows it:
    cdef double* deviation
    cdef double* left_median
    cdef double* right_median

    cdef double sort_output(
        self, Py_ssize_t output, const double* targets, const uint32_t* rows
    ) noexcept nogil
    cdef double center(self, const double* medians, double scale) noexcept nogil
    cdef void measure_cuts(self, const uint64_t* keys) noexcept nogil
    cdef void sweep(
        self, Py_ssize_t output, const uint64_t* keys, Py_ssize_t step, double* medians
    ) noexcept nogil
