cimport cython
from libc.stdint cimport uint8_t

from treelearn._train.hist.bin_stats cimport Cell
from treelearn._train.hist.leaf cimport Leaf
from treelearn._train.hist.search cimport LeafSearch
from treelearn._train.hist.splits cimport Split
from treelearn._runtime.memory cimport Arena


@cython.final
cdef class ObliviousSearch:
    cdef Arena arena
    cdef LeafSearch search
    cdef Split shared
    cdef double noise  # as a standard deviation of the root of a level's score

    cdef void begin(self) noexcept nogil
    cdef void set_noise(self, double strength) noexcept nogil
    cdef void add_noise(self, double* gains, Py_ssize_t n, double unsplit) noexcept nogil
    cdef bint choose(self, double unsplit) noexcept nogil
    cdef void offer(self, Leaf* leaves, Py_ssize_t n_nodes) noexcept nogil
    cdef Cell sum_left(self, Leaf* leaf) noexcept nogil
