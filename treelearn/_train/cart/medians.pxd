cimport cython
from libc.stdint cimport uint32_t, uint64_t

from treelearn._runtime.memory cimport Arena


cdef struct WeightedSum:
    double weight
    double moment  # This is the sum of weight times value.


@cython.final
cdef class Medians:
    cdef Arena arena
    cdef Py_ssize_t n_outputs, n_rows
    cdef double* weights  # This holds the rows' scaled weights, by position.
    cdef uint32_t* order  # This holds each row's index in `values`, by output and position.
    cdef double* values  # Each output's targets are sorted here, then centred and scaled.
    cdef double* unsorted  # This buffer and the next two serve the sort.
    cdef uint64_t* keys
    cdef uint64_t* spare
    cdef WeightedSum* tree  # The Fenwick tree is indexed like one output's `values`, but from 1.
    # Element i of these arrays describes the split after key i. The deviation is the absolute error
    # of both children together. The medians are set only if there is one output.
    cdef double* deviation
    cdef double* left_median
    cdef double* right_median

    cdef double sort_output(
        self, Py_ssize_t output, const double* targets, const uint32_t* rows
    ) noexcept nogil
    cdef double center(self, const double* medians, double scale) noexcept nogil
    cdef void evaluate_splits(self, const uint64_t* keys) noexcept nogil
    cdef void sweep(
        self, Py_ssize_t output, const uint64_t* keys, Py_ssize_t step, double* medians
    ) noexcept nogil
