"""Keep track of each node's rows, and list their keys in any column.

A node's rows are a slice of one array of row numbers, which a split partitions in place. A row's
position is its index within that slice. A key is a 64-bit integer with the row's rank in its high
half and its position in its low half, so sorting keys sorts the rows by value.

A column's keys come from one of three places: its dense codes, the entries of a sparse table, or a
presorted copy that follows every partition. The CART and multiway growers both use this.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport UINT32_MAX, uint16_t
from libc.string cimport memcpy

from treelearn._data.ranks.sorting cimport make_key, rank_of, row_of, sort_keys
from treelearn._data.views cimport entry_index, view_sparse

import numpy as np

# Keeping a column sorted pays only if it has too many ranks for a histogram in small nodes. In a
# larger table, histograms serve more of the depths, so the limit rises with the number of rows.
# Against a fixed limit, trees on the adult and diamonds tables grow 1.13 times as fast.
cdef enum:
    MIN_PRESORTED_RANKS = 64
    ROWS_PER_PRESORTED_RANK = 10
    ALWAYS_PRESORTED_RANKS = 8192

cdef extern from "treelearn/_runtime/partition.h" nogil:
    Py_ssize_t tl_partition(
        const uint32_t* rows, const uint8_t* goes_right, Py_ssize_t n, uint32_t* lefts,
        uint32_t* rights
    )

cdef extern from "treelearn/_train/list_keys.h" nogil:
    Py_ssize_t tl_list_keys(
        const uint32_t* ranks, Py_ssize_t n, uint32_t omitted, uint64_t* keys, uint32_t* rank_range
    )

cdef extern from *:
    # This bit marks the right child in `moved_to`.
    const uint32_t RIGHT "0x80000000u"

ctypedef fused Code:
    uint8_t
    uint16_t
    uint32_t


cdef inline void copy_codes(
    const Code* codes, const uint32_t* rows, Py_ssize_t n_rows, uint32_t* ranks
) noexcept nogil:
    """Copy the listed rows' codes to `ranks`, in a loop that is unrolled four times."""
    cdef Py_ssize_t position, quad, step
    for quad in range(n_rows // 4):
        for step in range(4):
            ranks[4 * quad + step] = codes[rows[4 * quad + step]]
    for position in range(n_rows - n_rows % 4, n_rows):
        ranks[position] = codes[rows[position]]


@cython.final
cdef class NodeRows:
    """The rows of all the nodes of a growing tree, one of which is the current node."""

    def __init__(self, ranks, rows):
        cdef Arena arena = Arena()
        self.arena, self.n_columns, self.max_rows = arena, len(ranks.n_ranks), len(rows)
        self.n_categories = <const int32_t*>arena.keep(ranks.n_categories)
        self.n_ranks = <const int32_t*>arena.keep(ranks.n_ranks)
        self.common = <const int32_t*>arena.keep(ranks.common)
        self.codes = <const uint8_t*>arena.keep(ranks.codes)
        self.code_start = <const int64_t*>arena.keep(ranks.code_start)
        self.code_width = <const uint8_t*>arena.keep(ranks.code_width)
        self.value_start = <const int64_t*>arena.keep(ranks.value_start)
        self.lowest = <const double*>arena.keep(ranks.lowest)
        self.highest = <const double*>arena.keep(ranks.highest)
        self.all_rows = <uint32_t*>arena.keep(rows.astype(np.uint32))
        self.keys = <uint64_t*>arena.empty(self.max_rows, sizeof(uint64_t))
        self.spare = <uint64_t*>arena.empty(self.max_rows, sizeof(uint64_t))
        self.goes_right = <uint8_t*>arena.empty(self.max_rows, sizeof(uint8_t))
        self.listed_ranks = <uint32_t*>arena.empty(self.max_rows, sizeof(uint32_t))
        self.presorted = <uint64_t**>arena.zeros(self.n_columns, sizeof(uint64_t*))
        self.is_sparse = ranks.by_row is not None
        if self.is_sparse:
            self.by_row = view_sparse(ranks.by_row, np.empty(0), arena)
            self.entries = <uint64_t*>arena.empty(ranks.by_row.nnz, sizeof(uint64_t))
            self.entry_stop = <int64_t*>arena.zeros(self.n_columns, sizeof(int64_t))
            self.n_entries = <uint32_t*>arena.zeros(self.n_columns, sizeof(uint32_t))
            self.stored = <uint64_t*>arena.empty(self.n_columns + 1, sizeof(uint64_t))
            self.stored_spare = <uint64_t*>arena.empty(self.n_columns + 1, sizeof(uint64_t))

    def presort_columns(self):
        """Sort the dense numeric columns that have many ranks, and keep them sorted.

        Afterwards, only `partition` may move the rows.
        """
        if self.is_sparse:
            return
        self.open(0, self.max_rows)
        cdef Py_ssize_t column, min_ranks = self.max_rows // ROWS_PER_PRESORTED_RANK
        min_ranks = min(max(min_ranks, MIN_PRESORTED_RANKS), ALWAYS_PRESORTED_RANKS)
        for column in range(self.n_columns):
            if self.n_categories[column] < 0 and self.n_ranks[column] >= min_ranks:
                self.presort(column)

    def borrow_sorted(self, sorted_keys):
        """Use keys already sorted for all the rows. Only the root can then be searched."""
        for column, keys in sorted_keys.items():
            self.presorted[<Py_ssize_t>column] = <uint64_t*>self.arena.keep(keys)

    cdef int presort(self, Py_ssize_t column) except -1:
        cdef uint64_t* items = <uint64_t*>self.arena.empty(self.max_rows, sizeof(uint64_t))
        cdef Keys keys
        with nogil:
            self.gather(column, False, &keys)
            self.sort(&keys)
            memcpy(items, keys.items, keys.n * sizeof(uint64_t))
        self.presorted[column] = items
        if not self.moved_to:
            self.moved_to = <uint32_t*>self.arena.empty(self.max_rows, sizeof(uint32_t))
        return PyErr_CheckSignals()

    cdef void open(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Make a slice of the rows the current node."""
        self.start, self.n_rows, self.rows = start, stop - start, self.all_rows + start

    cdef void group_entries(self) noexcept nogil:
        """Group a sparse node's entries by column, in a time independent of the table's width."""
        cdef const int64_t* row_start = self.by_row.indptr
        cdef const uint32_t* ranks = <const uint32_t*>self.by_row.values
        cdef Py_ssize_t position, i, column, n_stored = 0, n_placed = 0
        for i in range(self.n_stored):
            self.n_entries[rank_of(self.stored[i])] = 0
        for position in range(self.n_rows):
            for i in range(row_start[self.rows[position]], row_start[self.rows[position] + 1]):
                column = entry_index(&self.by_row, i)
                self.stored[n_stored] = make_key(column, 0)
                n_stored += self.n_entries[column] == 0
                self.n_entries[column] += 1
        self.n_stored = n_stored
        if sort_keys(self.stored, self.stored_spare, n_stored, 0, self.n_columns) != self.stored:
            self.stored, self.stored_spare = self.stored_spare, self.stored
        for i in range(n_stored):
            column = rank_of(self.stored[i])
            self.entry_stop[column] = n_placed
            n_placed += self.n_entries[column]
        for position in range(self.n_rows):
            for i in range(row_start[self.rows[position]], row_start[self.rows[position] + 1]):
                column = entry_index(&self.by_row, i)
                self.entries[self.entry_stop[column]] = make_key(ranks[i], position)
                self.entry_stop[column] += 1

    cdef void gather(self, Py_ssize_t column, bint omit_common, Keys* keys) noexcept nogil:
        """List a column's keys at the current node.

        With `omit_common`, the rows of the column's most common rank may get no key. Keys that come
        back sorted may be the presorted column itself, so the caller must not write to them.
        """
        cdef Py_ssize_t n = self.n_rows
        cdef uint64_t* items = self.presorted[column]
        if items:
            items += self.start
            keys[0] = Keys(items, n, rank_of(items[0]), rank_of(items[n - 1]), -1, True)
            return
        if self.is_sparse:
            self.gather_sparse(column, omit_common, keys)
            return
        cdef int64_t omitted = self.common[column] if omit_common else -1
        cdef uint32_t[2] rank_range
        n = tl_list_keys(self.list_ranks(column), n, <uint32_t>omitted, self.keys, rank_range)
        keys[0] = Keys(
            self.keys, n, rank_range[0], rank_range[1], omitted if n < self.n_rows else -1, False
        )

    cdef void gather_sparse(self, Py_ssize_t column, bint omit_common, Keys* keys) noexcept nogil:
        """Do what `gather` does for a sparse table, whose entries must be grouped."""
        cdef Py_ssize_t i, n = 0, stop = self.entry_stop[column]
        cdef Py_ssize_t start = stop - self.n_entries[column]
        cdef int64_t common = self.common[column]
        cdef uint32_t rank, lowest = UINT32_MAX, highest = 0
        for i in range(start, stop):
            rank = rank_of(self.entries[i])
            self.keys[n] = self.entries[i]
            n += rank != common
            lowest, highest = min(lowest, rank), max(highest, rank)
        if n < self.n_rows:
            lowest, highest = min(lowest, <uint32_t>common), max(highest, <uint32_t>common)
        if n < self.n_rows and not omit_common and lowest < highest:
            n = self.n_rows
            for i in range(n):
                self.keys[i] = make_key(common, i)
            for i in range(start, stop):
                self.keys[row_of(self.entries[i])] = self.entries[i]
        keys[0] = Keys(self.keys, n, lowest, highest, common if n < self.n_rows else -1, False)

    cdef void read_ranks(self, Py_ssize_t column, uint32_t* ranks) noexcept nogil:
        """Write each row's rank to `ranks`, by position. Sparse entries need not be grouped."""
        cdef Py_ssize_t position
        cdef const uint8_t* codes = self.codes + self.code_start[column]
        if self.is_sparse:
            for position in range(self.n_rows):
                ranks[position] = self.look_up_rank(self.rows[position], column)
        elif self.code_width[column] == 1:
            copy_codes(codes, self.rows, self.n_rows, ranks)
        elif self.code_width[column] == 2:
            copy_codes(<const uint16_t*>codes, self.rows, self.n_rows, ranks)
        else:
            copy_codes(<const uint32_t*>codes, self.rows, self.n_rows, ranks)

    cdef const uint32_t* list_ranks(self, Py_ssize_t column) noexcept nogil:
        """Return the ranks by position, in a reused buffer. Sparse entries must be grouped."""
        cdef uint32_t* ranks = self.listed_ranks
        cdef Py_ssize_t i
        if not self.is_sparse:
            self.read_ranks(column, ranks)
            return ranks
        for i in range(self.n_rows):
            ranks[i] = self.common[column]
        for i in range(self.entry_stop[column] - self.n_entries[column], self.entry_stop[column]):
            ranks[row_of(self.entries[i])] = rank_of(self.entries[i])
        return ranks

    cdef uint32_t look_up_rank(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        """Return the rank of one cell of a sparse table, by a binary search of its row."""
        cdef Py_ssize_t middle, found
        cdef Py_ssize_t start = self.by_row.indptr[row], stop = self.by_row.indptr[row + 1]
        while start < stop:
            middle = (start + stop) // 2
            found = entry_index(&self.by_row, middle)
            if found == column:
                return (<const uint32_t*>self.by_row.values)[middle]
            start, stop = (middle + 1, stop) if found < column else (start, middle)
        return self.common[column]

    cdef void sort(self, Keys* keys) noexcept nogil:
        """Sort the keys, which may move them to the other buffer."""
        if not keys.is_sorted:
            keys.items = sort_keys(
                keys.items, self.other_buffer(keys), keys.n, keys.lowest, keys.highest
            )
            keys.is_sorted = True

    cdef Py_ssize_t partition(self, uint64_t* constant) noexcept nogil:
        """Move the rows marked in `goes_right` after the others, and return how many go left.

        The presorted columns are partitioned too, unless `constant`, the set of constant columns,
        is NULL.
        """
        cdef uint32_t* rights = <uint32_t*>self.spare
        cdef uint32_t* moved_to = self.moved_to
        cdef const uint8_t* goes_right = self.goes_right
        cdef uint32_t position, side, n_left = 0
        cdef uint32_t n_right = tl_partition(self.rows, goes_right, self.n_rows, self.rows, rights)
        memcpy(self.rows + self.n_rows - n_right, rights, n_right * sizeof(uint32_t))
        if not (moved_to and constant):
            return self.n_rows - n_right
        for position in range(<uint32_t>self.n_rows):
            side = goes_right[position]
            # This selects the left or the right position with no branch.
            moved_to[position] = n_left ^ ((n_left ^ ((position - n_left) | RIGHT)) & (0 - side))
            n_left += 1 - side
        self.partition_presorted(n_left, constant)
        return n_left

    cdef void partition_presorted(self, Py_ssize_t n_left, uint64_t* constant) noexcept nogil:
        """Partition the presorted keys like the rows, except in constant columns.

        A column that turns out to be constant is added to `constant`.
        """
        cdef Py_ssize_t column, i, n_right, n = self.n_rows
        cdef const uint32_t* moved_to = self.moved_to
        cdef uint64_t* rights = self.spare
        cdef uint64_t* items
        cdef uint32_t moved
        for column in range(self.n_columns):
            if not self.presorted[column] or has_column(constant, column):
                continue
            items, n_right = self.presorted[column] + self.start, 0
            if rank_of(items[0]) == rank_of(items[n - 1]):
                add_column(constant, column)
                continue
            for i in range(n):
                moved = moved_to[row_of(items[i])]
                items[i - n_right] = rights[n_right] = make_key(rank_of(items[i]), moved & ~RIGHT)
                n_right += moved >> 31
            memcpy(items + n_left, rights, n_right * sizeof(uint64_t))
