cimport cython
from libc.stdint cimport uint8_t

from treelearn._train.cart.split_scorer cimport SplitScorer
from treelearn._train.cart.criterion cimport Criterion
from treelearn._train.rows cimport Keys, NodeRows
from treelearn._runtime.memory cimport Arena

cdef enum:
    # A node with fewer rows is sorted whole.
    MIN_BOUNDED_ROWS = 48


@cython.final
cdef class BoundedSearch:
    cdef Arena arena
    cdef NodeRows rows
    cdef Criterion criterion
    cdef SplitScorer scorer
    # Each bucket has a pair for its rows up to the mean, and one for those above.
    cdef double* buckets
    cdef double* lefts  # This holds the pair of all the rows that precede each bucket.
    cdef double* gains  # This holds the gain of the split just before each bucket.
    cdef double* bounds  # No split within a bucket gains more than its bound.
    cdef uint8_t* is_promising  # This marks the buckets that may hold the best split.

    cdef void scan(self, Keys* keys) noexcept nogil
    cdef bint mark_promising(self, Py_ssize_t n_buckets) noexcept nogil
    cdef void add_promising(self, Keys* keys, int shift) noexcept nogil
