cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from treelearn._train.cart.criterion cimport Criterion
from treelearn._runtime.memory cimport Arena


@cython.final
cdef class CategoryOrder:
    cdef Arena arena
    cdef Criterion criterion
    cdef Py_ssize_t n_categories  # The node has this many of the column's categories.
    cdef int64_t* first_key  # Each category's run of the sorted keys starts here.
    cdef double* weights  # This holds the weight of each category.
    # These three arrays are a CSR matrix of categories by target sums.
    cdef int64_t* first_entry
    cdef int32_t* indices
    cdef double* amounts
    cdef double* stats  # One category is summed here at a time. It is zero in between.
    cdef double* axis  # This is the current estimate of the principal component.
    cdef double center  # This is the node's mean, projected onto the axis.
    cdef double* scores  # A category's score is its projected mean less `center`.
    cdef uint64_t* order  # These keys list the categories in order of their scores.
    cdef uint64_t* spare

    cdef void find_categories(self, const uint64_t* keys) noexcept nogil
    cdef void sum_categories(self, const uint64_t* keys) noexcept nogil
    cdef void init_axis(self) noexcept nogil
    cdef void project(self) noexcept nogil
    cdef void update_axis(self) noexcept nogil
    cdef void arrange(self, const uint64_t* keys, uint64_t* arranged) noexcept nogil
