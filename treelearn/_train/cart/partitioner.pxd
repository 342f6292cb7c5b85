cimport cython
from libc.stdint cimport uint8_t, uint32_t

from treelearn._train.cart.search cimport SplitSearch
from treelearn._train.cart.criterion cimport NodeSummary
from treelearn._train.rows cimport Keys, NodeRows
from treelearn._model.nodes cimport ForestBuilder, Node
from treelearn._runtime.memory cimport Arena

# In place of a child for missing values, until the children's sizes are known.
cdef enum:
    TO_LARGER = -9


# Values that a node never saw go to the larger side, or right if there is none.
cdef inline bint is_right_larger(double right_size, double size) noexcept nogil:
    return 2 * right_size >= size * (1 - 1e-12)


@cython.final
cdef class Partitioner:
    cdef Arena arena
    cdef SplitSearch search
    cdef NodeRows rows
    cdef NodeSummary node
    cdef uint8_t* category_goes_right

    cdef int apply(self, ForestBuilder builder, int index) except -1 nogil
    cdef void route_by_threshold(self, Node* node) noexcept nogil
    cdef void cut_order(self, const uint32_t* order, Py_ssize_t n) noexcept nogil
    cdef void choose_category_sides(self) noexcept nogil
    cdef int list_categories(
        self, ForestBuilder builder, int index, const uint32_t* categories, Py_ssize_t n
    ) except -1 nogil
    cdef bint choose_default_side(self) noexcept nogil
