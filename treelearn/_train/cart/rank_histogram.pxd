cimport cython
from libc.stdint cimport uint32_t, uint64_t

from treelearn._train.rows cimport Keys, NodeRows
from treelearn._train.cart.criterion cimport Criterion
from treelearn._runtime.memory cimport Arena


@cython.final
cdef class RankHistogram:
    cdef Arena arena
    cdef Criterion criterion
    cdef Py_ssize_t size  # The histogram has room for this many doubles.
    cdef double* stats  # Each slot holds the stats of one rank. All are zero between columns.
    cdef uint32_t base  # Slot 0 holds this rank.
    cdef uint64_t* slots  # The low halves of these keys are the occupied slots, in scan order.
    cdef uint64_t* spare  # Sorting the slots needs this second buffer.
    cdef Py_ssize_t n_occupied
    cdef double* remainder  # `sum_omitted` writes its result here.

    cdef bint suits(self, const Keys* keys) noexcept nogil
    cdef void fill(self, const Keys* keys) noexcept nogil
    cdef bint suits_column(self, NodeRows rows, Py_ssize_t column) noexcept nogil
    cdef void fill_from_codes(self, NodeRows rows, Py_ssize_t column) noexcept nogil
    cdef void list_slots(self, const Keys* keys) noexcept nogil
    cdef void sort_slots(self, uint32_t lowest, uint32_t highest) noexcept nogil
    cdef void sort_by_mean(self) noexcept nogil
    cdef void clear(self) noexcept nogil
    cdef double* sum_omitted(self, const Keys* keys) noexcept nogil
