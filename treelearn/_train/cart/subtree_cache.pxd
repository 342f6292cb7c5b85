cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from treelearn._train.cart.criterion cimport Criterion
from treelearn._train.rows cimport NodeRows
from treelearn._runtime.memory cimport Arena


# These pointers say where the grower reads a row's ranks, targets and weights.
cdef struct RowData:
    const uint8_t* codes
    const int64_t* code_start
    const uint8_t* code_width
    const int32_t* classes
    const double* targets
    const double* weights
    const double* sizes


@cython.final
cdef class SubtreeCache:
    cdef Arena arena
    cdef NodeRows rows
    cdef Criterion criterion
    cdef const uint8_t* by_row  # This is the whole table's ranks in row-major order.
    # The cache holds `capacity` rows, at `width` bytes for each rank.
    cdef Py_ssize_t capacity, width
    cdef RowData original, cached

    cdef void load(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void unload(self) noexcept nogil
    cdef void read_from(self, const RowData* data) noexcept nogil
