cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t

from treelearn._runtime.memory cimport Arena
from treelearn._train.hist.bin_stats cimport Stats
from treelearn._train.hist.leaf cimport Leaf
from treelearn._train.hist.splits cimport SplitFinder


@cython.final
cdef class SortedEntries:
    cdef Arena arena
    cdef uint32_t* entries
    cdef Py_ssize_t* starts  # Column j has the entries from starts[j] to starts[j + 1].


@cython.final
cdef class PresortedSearch:
    cdef Arena arena
    cdef SortedEntries root
    cdef Py_ssize_t n_rows, n_columns
    # Rank r of column j has the value `values[value_start[j] + r]`.
    cdef const double* values
    cdef const int64_t* value_start
    # These are scratch arrays.
    cdef Stats* cuts
    cdef double* ratings
    cdef uint8_t* goes_right
    cdef SortedEntries left, right

    cdef void search(self, Leaf* leaf, SortedEntries own, SplitFinder finder) noexcept nogil
    cdef void place_cut(
        self, Leaf* leaf, SortedEntries own, Py_ssize_t n_above, SplitFinder finder
    ) noexcept nogil
    cdef tuple partition(self, SortedEntries own, const uint32_t[::1] right_rows)
