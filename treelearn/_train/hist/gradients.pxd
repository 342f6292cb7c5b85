cimport cython
from libc.stdint cimport uint32_t

from treelearn._train.hist.bin_stats cimport Cell, Scales
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.thread_pool cimport ThreadPool


cdef struct Sums:
    double gradient
    double hessian


@cython.final
cdef class RowCells:
    cdef Arena arena
    cdef ThreadPool thread_pool
    cdef Py_ssize_t n_rows, n_chunks, n_planes
    cdef const double* weights
    cdef const uint32_t* sizes
    cdef double size_scale
    cdef const float* gradients
    cdef const float* hessians
    cdef Sums* chunk_sums
    cdef Cell* chunk_totals

    cdef Scales scales
    cdef Cell* cells  # plane by plane
    cdef Cell total

    cdef void fill(self, const float* gradients, const float* hessians) noexcept nogil
    cdef Sums measure(self, const float* gradients, const float* hessians) noexcept nogil
    cdef void set_scales(self, Sums magnitudes) noexcept nogil
    cdef void make(self) noexcept nogil
    cdef void leave_out(self, const uint32_t* rows, Py_ssize_t n) noexcept nogil
    cdef Sums sum_rows(self, Cell total, const uint32_t* rows, Py_ssize_t n) noexcept nogil
    cdef double weigh_rows(self, const uint32_t* rows, Py_ssize_t n) noexcept nogil

    cdef inline double gain_unit(self) noexcept nogil:
        """What a gain of 1 among cells is among the derivatives."""
        return self.scales.hessian_scale / self.scales.gradient_scale / self.scales.gradient_scale
