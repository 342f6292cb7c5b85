cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from treelearn._train.cart.criterion cimport NodeSummary
from treelearn._train.rows cimport NodeRows
from treelearn._runtime.memory cimport Arena


# Where the grower reads a row's ranks, targets and weights.
cdef struct Sources:
    const uint8_t* codes
    const int64_t* code_start
    const uint8_t* code_width
    const int32_t* classes
    const double* numbers
    const double* weights
    const double* sizes


@cython.final
cdef class SubtreeCache:
    cdef Arena arena
    cdef NodeRows rows
    cdef NodeSummary summary
    cdef const uint8_t* by_row
    cdef Py_ssize_t capacity, width
    cdef Sources whole, own

    cdef void move_in(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void move_out(self) noexcept nogil
    cdef void read_from(self, const Sources* sources) noexcept nogil
