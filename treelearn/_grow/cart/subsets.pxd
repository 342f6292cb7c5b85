cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from treelearn._grow.cart.summary cimport NodeSummary
from treelearn._runtime.memory cimport Arena


@cython.final
cdef class LevelOrder:
    cdef Arena arena
    cdef NodeSummary node
    cdef Py_ssize_t n_levels
    cdef int64_t* first_key  # per level that is present, in ascending order
    # The levels' cells, as a sparse matrix:
    cdef double* weights
    cdef int64_t* first_entry
    cdef int32_t* places
    cdef double* amounts
    cdef double* cell
    cdef double* axis
    cdef double* scores
    cdef uint64_t* order
    cdef uint64_t* spare

    cdef void find_levels(self, const uint64_t* keys) noexcept nogil
    cdef void sum_levels(self, const uint64_t* keys) noexcept nogil
    cdef void aim_at_farthest(self) noexcept nogil
    cdef void project(self) noexcept nogil
    cdef void reaim(self) noexcept nogil
    cdef void arrange(self, const uint64_t* keys, uint64_t* arranged) noexcept nogil
