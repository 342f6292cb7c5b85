cimport cython
from libc.stdint cimport uint32_t

from treelearn._grow.hist.cells cimport Cell, Scales
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.team cimport Team


cdef struct Sums:
    double gradient
    double hessian
    double weight


@cython.final
cdef class RowCells:
    cdef Arena arena
    cdef Team team
    cdef Py_ssize_t n_rows, n_chunks
    cdef const double* weights
    cdef const uint32_t* sizes
    cdef double size_scale
    cdef const float* gradients
    cdef const float* hessians
    cdef Sums* chunk_sums
    cdef Cell* chunk_totals

    cdef Scales scales
    cdef Cell* cells
    cdef Cell total

    cdef void fill(self, const float* gradients, const float* hessians) noexcept nogil
    cdef Sums sum_rows(self, Cell total, const uint32_t* rows, Py_ssize_t n) noexcept nogil
