cimport cython
from libc.stdint cimport uint8_t

from treelearn._train.cart.cuts cimport CutList
from treelearn._train.cart.criterion cimport NodeSummary
from treelearn._train.rows cimport Keys, NodeRows
from treelearn._runtime.memory cimport Arena

cdef enum:
    MIN_SIFTED_ROWS = 48


@cython.final
cdef class BoundedSearch:
    cdef Arena arena
    cdef NodeRows rows
    cdef NodeSummary node
    cdef CutList cuts
    cdef double* buckets
    cdef double* lefts
    cdef double* gains
    cdef double* bounds
    cdef uint8_t* is_open

    cdef void scan(self, Keys* keys) noexcept nogil
    cdef bint open_buckets(self, Py_ssize_t n_buckets) noexcept nogil
    cdef void add_open(self, Keys* keys, int shift) noexcept nogil
