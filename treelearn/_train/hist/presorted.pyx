"""The exact search on presorted columns, which finds the same splits in a small numeric table.

In a table of a few thousand rows, a histogram has nearly as many bins as a leaf has cells, and
clearing, summing and bounding those bins costs more than reading the cells in order.

Each leaf has its own *entries*, sorted by value within each column. An entry is a rank in the high
16 bits and a row in the low 16. The cells of a column's lowest value, which are the zeros of counts
and flags, have no entries. A search therefore starts from the leaf's total at the highest value,
and subtracts its way down. The cuts are scored by `SplitFinder`, as those of a histogram are.

With histograms instead, RGF takes twice as long to fit 3,500 rows of 57 columns that are 74% zero.
"""

cimport cython
from libc.stdint cimport UINT32_MAX
from libc.string cimport memcpy, memset

from treelearn._train.hist.bin_stats cimport minus, plus

import numpy as np


# A pair holds one `Stats` in a vector register.
cdef extern from "treelearn/_train/hist/bin_stats.h" nogil:
    ctypedef struct Pair "TlPair":
        pass
    Pair subtract "TL_SUBTRACT"(Pair first, Pair second)

cdef enum:
    ROW_BITS = 16
    ROW_MASK = 0xFFFF
    MISSING_RANK = 0xFFFF

MAX_ROWS = MISSING_RANK


cdef Stats* list_cuts(
    const uint32_t* entries, Py_ssize_t n, const Stats* row_stats, Stats* end
) noexcept nogil:
    """Write the stats at or below each distinct value, in order up to `end`, and return the first.

    ``end[-1]`` must hold the sum of the entries and of the cells that have the lowest value.
    """
    cdef Pair remaining = (<Pair*>end)[-1]
    cdef uint32_t entry, previous = UINT32_MAX
    cdef Py_ssize_t at
    for at in range(n - 1, -1, -1):
        # The cut is always written but only sometimes kept, which avoids a branch.
        entry = entries[at]
        (<Pair*>end)[-1] = remaining
        end -= (entry ^ previous) > ROW_MASK
        remaining, previous = subtract(remaining, (<Pair*>row_stats)[entry & ROW_MASK]), entry
    (<Pair*>end)[-1] = remaining
    return end - (end[-1].hessian_size != 0)


@cython.final
cdef class SortedEntries:
    """The entries of one leaf."""

    def __init__(self, Py_ssize_t n_entries, Py_ssize_t n_columns):
        self.arena = Arena()
        self.entries = <uint32_t*>self.arena.empty(n_entries + 1, sizeof(uint32_t))
        self.starts = <Py_ssize_t*>self.arena.zeros(n_columns + 1, sizeof(Py_ssize_t))


cdef SortedEntries copy_entries(SortedEntries given, Py_ssize_t n_columns):
    cdef SortedEntries copy = SortedEntries(given.starts[n_columns], n_columns)
    memcpy(copy.entries, given.entries, given.starts[n_columns] * sizeof(uint32_t))
    memcpy(copy.starts, given.starts, (n_columns + 1) * sizeof(Py_ssize_t))
    return copy


@cython.final
cdef class PresortedSearch:
    """The entries of a whole table, with the means to search and to partition those of any leaf."""

    def __init__(self, ranks):
        """Take the exact ranks of a numeric table of at most `MAX_ROWS` rows."""
        self.arena, self.n_rows, self.n_columns = Arena(), ranks.n_rows, len(ranks.n_ranks)
        lists = []
        for column, n_ranks in enumerate(ranks.n_ranks.tolist()):
            codes = ranks.dense_codes(column).astype(np.uint32)
            codes[codes == n_ranks] = MISSING_RANK
            rows = np.flatnonzero(codes).astype(np.uint32)
            lists.append(np.sort(codes[rows] << ROW_BITS | rows))
        self.root = SortedEntries(0, 0)
        self.root.entries = <uint32_t*>self.arena.keep(np.concatenate(lists))
        self.root.starts = <Py_ssize_t*>self.arena.keep(
            np.cumsum([0, *map(len, lists)], dtype=np.intp)
        )
        self.left = SortedEntries(self.n_entries, self.n_columns)
        self.right = SortedEntries(self.n_entries, self.n_columns)
        self.values = <const double*>self.arena.keep(ranks.lowest)
        self.value_start = <const int64_t*>self.arena.keep(ranks.value_start)
        self.cuts = <Stats*>self.arena.empty(self.n_rows + 1, sizeof(Stats))
        self.ratings = <double*>self.arena.empty(self.n_rows + 1, sizeof(double))
        self.goes_right = <uint8_t*>self.arena.empty(self.n_rows, sizeof(uint8_t))

    @property
    def n_entries(self):
        return self.root.starts[self.n_columns]

    cdef void search(self, Leaf* leaf, SortedEntries own, SplitFinder finder) noexcept nogil:
        """Set the best split of a leaf whose `total` and `params` are set."""
        cdef const Stats* row_stats = finder.row_stats.stats
        cdef Stats* end = self.cuts + self.n_rows + 1
        cdef Stats* cuts
        cdef Stats missing
        cdef Py_ssize_t column, start, stop, found, n_above = -1
        leaf.split.gain, leaf.split.column = -1, -1
        for column in range(self.n_columns if leaf.may_split else 0):
            start, stop, missing = own.starts[column], own.starts[column + 1], Stats(0, 0)
            if start == stop:
                continue
            while stop > start and own.entries[stop - 1] >> ROW_BITS == MISSING_RANK:
                stop -= 1
                missing = plus(missing, row_stats[own.entries[stop] & ROW_MASK])
            end[-1] = minus(leaf.total, missing)
            cuts = list_cuts(own.entries + start, stop - start, row_stats, end)
            found = finder.try_cuts(
                column, cuts, end - cuts, missing, leaf.total, &leaf.params, 0, self.ratings,
                &leaf.split
            )
            if found >= 0:
                n_above = end - cuts - 1 - found
        if n_above >= 0:
            self.place_cut(leaf, own, n_above, finder)

    cdef void place_cut(
        self, Leaf* leaf, SortedEntries own, Py_ssize_t n_above, SplitFinder finder
    ) noexcept nogil:
        """Find the values on each side of a cut that has `n_above` distinct values above it.

        The split is described as one inside bin 0. The partition finds the true bin from there.
        """
        cdef Py_ssize_t at, column = leaf.split.column, n_passed = 0
        cdef uint32_t rank, above = MISSING_RANK, below = 0
        for at in range(own.starts[column + 1] - 1, own.starts[column] - 1, -1):
            rank = own.entries[at] >> ROW_BITS
            if rank != above and n_passed == n_above:
                below = rank
                break
            n_passed, above = n_passed + (rank != above), rank
        leaf.split.bin_below = 0
        leaf.split.bin_above = 0 if n_above else finder.scheme.n_bins[column]
        leaf.split.below = self.values[self.value_start[column] + below]
        leaf.split.above = self.values[self.value_start[column] + (above if n_above else below)]

    cdef tuple partition(self, SortedEntries own, const uint32_t[::1] right_rows):
        """Return the entries of a leaf's left child and of its right child."""
        cdef const uint32_t* entries = own.entries
        cdef uint32_t* left = self.left.entries
        cdef uint32_t* right = self.right.entries
        cdef uint8_t* goes_right = self.goes_right
        cdef Py_ssize_t at, column, n_right = 0
        cdef uint32_t entry
        with nogil:
            memset(goes_right, False, self.n_rows)
            for at in range(right_rows.shape[0]):
                goes_right[right_rows[at]] = True
            for column in range(self.n_columns):
                for at in range(own.starts[column], own.starts[column + 1]):
                    left[at - n_right] = right[n_right] = entry = entries[at]
                    n_right += goes_right[entry & ROW_MASK]
                self.left.starts[column + 1] = own.starts[column + 1] - n_right
                self.right.starts[column + 1] = n_right
        return copy_entries(self.left, self.n_columns), copy_entries(self.right, self.n_columns)
