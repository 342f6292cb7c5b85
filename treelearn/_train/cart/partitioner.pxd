cimport cython
from libc.stdint cimport uint8_t, uint32_t

from treelearn._train.cart.splitter cimport Splitter
from treelearn._train.cart.criterion cimport Criterion
from treelearn._train.rows cimport Keys, NodeRows
from treelearn._model.nodes cimport ForestBuilder, Node
from treelearn._runtime.memory cimport Arena

# This stands in for a node's `missing_child` until the sizes of its children are known.
cdef enum:
    TO_LARGER = -9


cdef inline bint is_right_larger(double right_size, double size) noexcept nogil:
    """Return whether the right child is the larger one. A tie counts as larger."""
    return 2 * right_size >= size * (1 - 1e-12)


@cython.final
cdef class Partitioner:
    cdef Arena arena
    cdef Splitter splitter
    cdef NodeRows rows
    cdef Criterion criterion
    # This holds each category's side. The missing rank has one too.
    cdef uint8_t* category_goes_right
    # This says whether float32 would merge the values on either side of the last split.
    cdef bint needs_float64

    cdef int apply(self, ForestBuilder builder, int index) except -1 nogil
    cdef void route_by_threshold(self, Node* node) noexcept nogil
    cdef void split_category_order(self, const uint32_t* order, Py_ssize_t n) noexcept nogil
    cdef void choose_category_sides(self) noexcept nogil
    cdef int list_categories(
        self, ForestBuilder builder, int index, const uint32_t* categories, Py_ssize_t n
    ) except -1 nogil
    cdef bint choose_default_side(self) noexcept nogil
