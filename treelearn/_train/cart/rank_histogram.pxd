cimport cython
from libc.stdint cimport uint32_t, uint64_t

from treelearn._train.rows cimport Keys, NodeRows
from treelearn._train.cart.criterion cimport NodeSummary
from treelearn._runtime.memory cimport Arena


@cython.final
cdef class RankHistogram:
    cdef Arena arena
    cdef NodeSummary node
    cdef Py_ssize_t size
    cdef double* cells  # all zero between columns
    cdef uint32_t base  # the rank in slot 0
    cdef uint64_t* slots  # keys whose low halves are the slots in use
    cdef uint64_t* spare
    cdef Py_ssize_t n_groups
    cdef double* remainder

    cdef bint suits(self, const Keys* keys) noexcept nogil
    cdef void count(self, const Keys* keys) noexcept nogil
    cdef bint suits_column(self, NodeRows rows, Py_ssize_t column) noexcept nogil
    cdef void count_column(self, NodeRows rows, Py_ssize_t column) noexcept nogil
    cdef void list_slots(self, const Keys* keys) noexcept nogil
    cdef void sort_slots(self, uint32_t lowest, uint32_t highest) noexcept nogil
    cdef void sort_by_mean(self) noexcept nogil
    cdef void clear(self) noexcept nogil
    cdef double* sum_omitted(self, const Keys* keys) noexcept nogil
