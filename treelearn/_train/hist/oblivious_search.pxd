cimport cython
from libc.stdint cimport uint8_t

from treelearn._train.hist.bin_stats cimport Stats
from treelearn._train.hist.leaf cimport Leaf
from treelearn._train.hist.search cimport LeafSearch
from treelearn._train.hist.splits cimport SplitInfo
from treelearn._runtime.memory cimport Arena


@cython.final
cdef class ObliviousSearch:
    cdef Arena arena
    cdef LeafSearch search
    # This is the split that was chosen for the current depth.
    cdef SplitInfo best
    # This is the standard deviation of the noise on the square root of a depth's total score.
    cdef double noise

    cdef void begin(self) noexcept nogil
    cdef void set_noise(self, double strength, Py_ssize_t n_in_bag) noexcept nogil
    cdef void add_noise(self, double* gains, Py_ssize_t n, double parent_score) noexcept nogil
    cdef bint choose(self, double parent_score) noexcept nogil
    cdef void assign_split(self, Leaf* leaves, Py_ssize_t n_nodes) noexcept nogil
    cdef Stats sum_left(self, Leaf* leaf) noexcept nogil
