cimport cython
from libc.stdint cimport int32_t, uint8_t, uint64_t

from treelearn._grow.hist.cells cimport Cell
from treelearn._grow.hist.gradients cimport RowCells
from treelearn._grow.hist.histograms cimport Histogram, Histograms
from treelearn._grow.hist.leaf_rows cimport LeafRows, Span
from treelearn._grow.hist.splits cimport Split, SplitFinder
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.team cimport Team


cdef struct Leaf:
    Span drawn
    Span undrawn  # rows that do not shape the tree, but need its prediction
    Cell total
    int32_t depth
    bint may_split
    Histogram* histogram
    Split split


# What one of two siblings needs while its columns are examined.
cdef struct Side:
    Leaf* leaf
    uint8_t* is_chosen  # by column
    uint8_t* is_live  # by place in the list of live columns
    Split* best  # by thread


@cython.final
cdef class LeafSearch:
    cdef Arena arena
    cdef Team team
    cdef LeafRows rows
    cdef RowCells cells
    cdef Histograms histograms
    cdef SplitFinder finder
    cdef Py_ssize_t n_columns, max_features, n_tasks, unpolled
    cdef int32_t* shuffled
    cdef uint64_t random_state
    cdef Side sides[2]

    cdef void start_tree(self, uint64_t seed) noexcept nogil
    cdef int examine_alone(self, Leaf* leaf) except -1 nogil
    cdef int examine_pair(self, Leaf* left, Leaf* right, Histogram* parent) except -1 nogil
    cdef int examine(self, Leaf* summed, Leaf* sibling) except -1 nogil
    cdef void choose_columns(self, Side* side) noexcept nogil
    cdef void examine_columns(self, Py_ssize_t task, int thread) noexcept nogil
    cdef void conclude(self, Side* side) noexcept nogil
