cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t

from treelearn._train.cart.cuts cimport CutList
from treelearn._train.cart.criterion cimport NodeSummary
from treelearn._train.rows cimport NodeRows

cdef enum:
    LANES = 8
    # The work grows with the square of the rows, and past this many a sort is quicker.
    FEW_ROWS = 32
    # With more rows, a column seldom cuts them as well as they can be cut.
    MAX_SETTLED_ROWS = 8


cdef struct Lane:
    Py_ssize_t column
    bint missing_goes_left


@cython.final
cdef class SmallNodeSearch:
    cdef NodeRows rows
    cdef NodeSummary node
    cdef CutList cuts
    cdef Py_ssize_t n_lanes
    cdef bint has_categories
    cdef double ceiling  # on the open node's gains; negative until it is needed
    cdef Lane lanes[LANES]
    cdef int64_t keys[FEW_ROWS * LANES]
    cdef double gains[FEW_ROWS * LANES]
    cdef double weights[FEW_ROWS * LANES]

    cdef bint add(self, Py_ssize_t column) noexcept nogil
    cdef int64_t* open_lane(self, Py_ssize_t column, bint missing_goes_left) noexcept nogil
    cdef void score(self) noexcept nogil
    cdef bint settles(self) noexcept nogil
    cdef void order_categories(self) noexcept nogil
    cdef void keep(self, Py_ssize_t lane, double least_gain) noexcept nogil
