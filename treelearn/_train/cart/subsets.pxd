cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from treelearn._train.cart.criterion cimport NodeSummary
from treelearn._runtime.memory cimport Arena


@cython.final
cdef class CategoryOrder:
    cdef Arena arena
    cdef NodeSummary node
    cdef Py_ssize_t n_categories
    cdef int64_t* first_key  # per category that is present, in ascending order
    # The categories' cells, as a sparse matrix:
    cdef double* weights
    cdef int64_t* first_entry
    cdef int32_t* places
    cdef double* amounts
    cdef double* cell
    cdef double* axis
    cdef double* scores
    cdef uint64_t* order
    cdef uint64_t* spare

    cdef void find_categories(self, const uint64_t* keys) noexcept nogil
    cdef void sum_categories(self, const uint64_t* keys) noexcept nogil
    cdef void aim_at_farthest(self) noexcept nogil
    cdef void project(self) noexcept nogil
    cdef void reaim(self) noexcept nogil
    cdef void arrange(self, const uint64_t* keys, uint64_t* arranged) noexcept nogil
