"""The rows of every leaf, as spans of one array, like LightGBM's DataPartition.

The array holds the in-bag rows first, and the out-of-bag rows after them if they are needed.
Splitting a leaf partitions its span in place. The partition is stable, so the rows of a leaf's span
are in ascending order. A split is applied through a table that gives the side for each bin of its
column.
"""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from treelearn._data.views cimport FLOAT32, entry_value, read_column, view_columns, view_sparse
from treelearn._train.hist.binning cimport BYTE_VALUES, count_below, view_binned
from treelearn._train.hist.summing cimport ROWS_AHEAD, prefetch_far

import numpy as np


cdef extern from "treelearn/_runtime/partition.h" nogil:
    Py_ssize_t tl_partition(
        const uint32_t* rows, const uint8_t* goes_right, Py_ssize_t n, uint32_t* lefts,
        uint32_t* rights
    )

cdef enum:
    BATCH_ROWS = 512
    # A column's codes are prefetched this many rows ahead.
    CODES_AHEAD = 4096
    # Rows are scattered if their numbers are further apart than this, on average.
    SCATTERED_STEP = 16
    # Handing fewer rows than this to another core costs more than it saves.
    MIN_SEGMENT_ROWS = 4096
    # This marks the bin that contains an exact threshold, where each row's value decides its side.
    BY_VALUE = 2

ctypedef fused Code:
    uint8_t
    uint32_t


cdef inline void look_up_codes(
    const Code* codes, const uint8_t* goes_right, const uint32_t* rows, Py_ssize_t n, uint8_t* sides
) noexcept nogil:
    """Set `sides[i]` to the item of `goes_right` for the code of row `rows[i]`."""
    cdef Py_ssize_t at, step, group, n_groups = n // 8
    if n and rows[n - 1] - rows[0] > SCATTERED_STEP * n:
        # Few rows share a cache line, so the lines of all of them are requested first.
        for at in range(n):
            prefetch_far(codes + rows[at])
        n_groups = 0
    for group in range(n_groups):
        prefetch_far(codes + rows[8 * group] + CODES_AHEAD)
        for step in range(8):
            sides[8 * group + step] = goes_right[codes[rows[8 * group + step]]]
    for at in range(8 * n_groups, n):
        sides[at] = goes_right[codes[rows[at]]]


cdef void look_up_bins(
    const Binned* table, Py_ssize_t column, const uint8_t* goes_right, const uint32_t* rows,
    Py_ssize_t n, uint8_t* sides
) noexcept nogil:
    """Set `sides[i]` to the item of `goes_right` for the bin of row `rows[i]` in a column.

    The table may be dense or sparse. The rows must be in ascending order.
    """
    cdef const uint8_t* codes
    if table.codes:
        codes = table.codes + table.code_start[column]
        if table.scheme.n_bins[column] < BYTE_VALUES:
            look_up_codes(codes, goes_right, rows, n, sides)
        else:
            look_up_codes(<const uint32_t*>codes, goes_right, rows, n, sides)
        return
    cdef int64_t first = table.by_column.start[column], first_bin = table.scheme.bin_start[column]
    cdef Py_ssize_t at, found, n_entries = table.by_column.start[column + 1] - first
    first += count_below(table.by_column.indices + first, n_entries, rows[0])
    cdef const uint32_t* stored = table.by_column.indices + first
    cdef const uint32_t* global_bins = table.by_column.global_bins + first
    n_entries = count_below(stored, table.by_column.start[column + 1] - first, rows[n - 1] + 1)
    memset(sides, goes_right[table.default_bin[column]], n)
    # Each item of the shorter list is found in the longer one by binary search.
    if n_entries < n:
        for at in range(n_entries):
            found = count_below(rows, n, stored[at])
            if rows[found] == stored[at]:
                sides[found] = goes_right[global_bins[at] - first_bin]
    else:
        for at in range(n):
            found = count_below(stored, n_entries, rows[at])
            if found < n_entries and stored[found] == rows[at]:
                sides[at] = goes_right[global_bins[found] - first_bin]


cdef inline void gather_column(
    const ColumnView* view, const uint32_t* rows, Py_ssize_t n, double* values
) noexcept nogil:
    """Copy the values of some rows from a dense numeric column."""
    cdef Py_ssize_t at
    cdef const char* cell
    for at in range(n):
        cell = view.data + rows[at] * view.stride
        values[at] = (<const float*>cell)[0] if view.cell_type == FLOAT32 else (<double*>cell)[0]


cdef void count_segment(void* context, Py_ssize_t index, int thread) noexcept nogil:
    (<DataPartition>context).count_segment(index)


cdef void list_segment(void* context, Py_ssize_t index, int thread) noexcept nogil:
    (<DataPartition>context).list_segment(index)


cdef void split_segment(void* context, Py_ssize_t index, int thread) noexcept nogil:
    (<DataPartition>context).split_segment(index)


cdef void move_segment(void* context, Py_ssize_t index, int thread) noexcept nogil:
    (<DataPartition>context).move_segment(index)


@cython.final
cdef class DataPartition:
    """The assignment of the training rows to the leaves of the current tree."""

    def __init__(self, table, ThreadPool thread_pool):
        cdef Arena arena = Arena()
        self.arena, self.thread_pool, self.table = arena, thread_pool, view_binned(table, arena)
        self.rows = <uint32_t*>arena.zeros(table.n_rows + ROWS_AHEAD, sizeof(uint32_t))
        self.lefts = <uint32_t*>arena.empty(table.n_rows, sizeof(uint32_t))
        self.rights = <uint32_t*>arena.empty(table.n_rows, sizeof(uint32_t))
        self.segments = <Segment*>arena.empty(thread_pool.size, sizeof(Segment))
        self.goes_right = <uint8_t*>arena.empty(table.scheme.n_bins.max() + 1, sizeof(uint8_t))
        self.is_exact = table.raw is not None
        if self.is_exact and table.by_column is None:
            columns = np.arange(self.table.scheme.n_columns, dtype=np.int32)
            self.views = view_columns(table.raw.table, columns, arena)
        elif self.is_exact:
            self.entries = view_sparse(table.raw.table.matrix, table.raw.table.fill, arena)

    cdef Py_ssize_t start_tree(self, const uint8_t* is_left_out) noexcept nogil:
        """List the in-bag rows at the start of the array, and return their number."""
        return self.list_rows(is_left_out, 0, 0)

    cdef Span list_out_of_bag(self, const uint8_t* is_left_out, Py_ssize_t start) noexcept nogil:
        """List the out-of-bag rows from the position `start`, and return their span."""
        return Span(start, self.list_rows(is_left_out, 1, start) if is_left_out else start)

    cdef Py_ssize_t list_rows(
        self, const uint8_t* marks, uint8_t wanted_mark, Py_ssize_t start
    ) noexcept nogil:
        """List the rows that have a mark from the position `start`, and return where they stop."""
        cdef Py_ssize_t index, n_segments = self.divide(Span(0, self.table.n_rows))
        self.marks, self.wanted_mark = marks, wanted_mark
        self.thread_pool.run(n_segments, count_segment, <void*>self)
        for index in range(n_segments):
            self.segments[index].left_start = start
            start += self.segments[index].n_left
        self.thread_pool.run(n_segments, list_segment, <void*>self)
        return start

    cdef Py_ssize_t divide(self, Span span) noexcept nogil:
        """Divide a span into a segment for each thread that it is worth, and return their number.
        """
        cdef Py_ssize_t index, n = span.stop - span.start
        cdef Py_ssize_t n_segments = max(1, min(self.thread_pool.size, n // MIN_SEGMENT_ROWS))
        for index in range(n_segments):
            self.segments[index].span = Span(
                span.start + n * index // n_segments, span.start + n * (index + 1) // n_segments
            )
        return n_segments

    cdef void count_segment(self, Py_ssize_t index) noexcept nogil:
        """Set a segment's `n_left` to the number of its rows that have the wanted mark."""
        cdef Span span = self.segments[index].span
        cdef const uint8_t* marks = self.marks
        cdef uint32_t n_marked = 0
        cdef Py_ssize_t row
        for row in range(span.start, span.stop if marks else span.start):
            n_marked += marks[row]
        self.segments[index].n_left = (
            n_marked if self.wanted_mark else span.stop - span.start - n_marked
        )

    cdef void list_segment(self, Py_ssize_t index) noexcept nogil:
        """Write a segment's rows that have the wanted mark to their final positions."""
        cdef Span span = self.segments[index].span
        cdef uint32_t* listed = self.rows + self.segments[index].left_start
        cdef uint32_t by_mark[2][BATCH_ROWS]
        cdef uint32_t at, n, first = span.start
        cdef Py_ssize_t n_wanted
        while first < span.stop:
            n_wanted = n = min(<Py_ssize_t>BATCH_ROWS, span.stop - first)
            for at in range(n):
                by_mark[0][at] = first + at
            if self.marks:
                n_wanted = tl_partition(by_mark[0], self.marks + first, n, by_mark[0], by_mark[1])
                n_wanted = n_wanted if self.wanted_mark else n - n_wanted
            memcpy(listed, by_mark[self.wanted_mark], n_wanted * sizeof(uint32_t))
            listed, first = listed + n_wanted, first + n

    cdef void set_split(self, const SplitInfo* split) noexcept nogil:
        """Fill `goes_right` for a split. This routes the training rows, missing values included."""
        cdef const double* edges = self.table.scheme.edges
        cdef Py_ssize_t at, missing = self.table.scheme.n_bins[split.column]
        self.column, self.threshold = split.column, split.threshold
        memset(self.goes_right, True, missing)
        if self.table.scheme.n_categories[split.column] >= 0:
            for at in range(split.n_left_bins):
                self.goes_right[split.left_bins[at]] = False
        else:
            at = split.bin_below
            while edges[self.table.scheme.bin_start[split.column] + at] < split.threshold:
                at += 1
            memset(self.goes_right, False, at)
            self.goes_right[at], self.last_left_bin = BY_VALUE * self.is_exact, at
        self.goes_right[missing] = split.missing_goes_right

    cdef double read_value(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        """Return the unbinned value of one cell."""
        cdef double value = 0
        if self.views:
            read_column(self.views + column, row, 1, &value)
            return value
        cdef const uint32_t* stored = self.table.by_column.indices
        cdef int64_t first = self.entries.indptr[column]
        cdef int64_t stop = self.entries.indptr[column + 1]
        first += count_below(stored + first, stop - first, row)
        if first < stop and stored[first] == row:
            return entry_value(&self.entries, first)
        return self.entries.fill[column]

    cdef void read_values(
        self, const uint32_t* rows, Py_ssize_t n, Py_ssize_t column, double* values
    ) noexcept nogil:
        """Copy the unbinned values of some rows from a numeric column."""
        cdef Py_ssize_t at
        if self.views:
            gather_column(self.views + column, rows, n, values)
        for at in range(0 if self.views else n):
            values[at] = self.read_value(rows[at], column)

    cdef void look_up(
        self, const uint32_t* rows, Py_ssize_t n, Py_ssize_t column, const uint8_t* by_bin,
        uint8_t* found
    ) noexcept nogil:
        """Write to `found` the item of `by_bin` for each row's bin in a column."""
        look_up_bins(&self.table, column, by_bin, rows, n, found)

    cdef void look_up_range(
        self, Py_ssize_t start, Py_ssize_t n, Py_ssize_t column, const uint8_t* by_bin,
        uint8_t* found
    ) noexcept nogil:
        """Do the work of `look_up` for `n` consecutive rows of a dense table."""
        cdef const uint8_t* codes = self.table.codes + self.table.code_start[column]
        cdef Py_ssize_t at
        if self.table.scheme.n_bins[column] < BYTE_VALUES:
            for at in range(n):
                found[at] = by_bin[codes[start + at]]
        else:
            for at in range(n):
                found[at] = by_bin[(<const uint32_t*>codes)[start + at]]

    cdef Py_ssize_t select_rows(
        self, Span span, Py_ssize_t column, const uint8_t* is_wanted, uint32_t* selected
    ) noexcept nogil:
        """List a span's rows that are in the wanted bins, and return their number.

        `selected` must be as long as the whole span.
        """
        cdef uint8_t sides[BATCH_ROWS]
        cdef uint32_t others[BATCH_ROWS]
        cdef Py_ssize_t count, at = span.start, n = 0
        while at < span.stop:
            count = min(<Py_ssize_t>BATCH_ROWS, span.stop - at)
            look_up_bins(&self.table, column, is_wanted, self.rows + at, count, sides)
            n += tl_partition(self.rows + at, sides, count, others, selected + n)
            at += count
        return n

    cdef Py_ssize_t split_span(self, Span span) noexcept nogil:
        """Partition a span by the split that was set, and return where its right rows start."""
        cdef Py_ssize_t index, position = span.start, n_segments = self.divide(span)
        cdef Segment* segments = self.segments
        self.thread_pool.run(n_segments, split_segment, <void*>self)
        for index in range(n_segments):
            segments[index].left_start = position
            position += segments[index].n_left
        cdef Py_ssize_t middle = position
        for index in range(n_segments):
            segments[index].right_start = position
            position += (
                segments[index].span.stop - segments[index].span.start - segments[index].n_left
            )
        self.thread_pool.run(n_segments, move_segment, <void*>self)
        return middle

    cdef void split_segment(self, Py_ssize_t index) noexcept nogil:
        """Separate one segment's rows into a left list and a right list."""
        cdef Segment* segment = self.segments + index
        cdef Py_ssize_t start = segment.span.start, n = segment.span.stop - start
        cdef uint32_t* rows = self.rows + start
        # The first segment's left rows can be written straight to their final positions.
        cdef uint32_t* lefts = self.lefts + start if index else rows
        cdef uint32_t* rights = self.rights + start if index else self.rights
        cdef uint8_t sides[BATCH_ROWS]
        cdef Py_ssize_t count, offset, at = 0, n_right = 0
        while at < n:
            count = min(<Py_ssize_t>BATCH_ROWS, n - at)
            look_up_bins(&self.table, self.column, self.goes_right, rows + at, count, sides)
            for offset in range(count if self.is_exact else 0):
                if sides[offset] == BY_VALUE:
                    sides[offset] = self.read_value(rows[at + offset], self.column) > self.threshold
            n_right += tl_partition(rows + at, sides, count, lefts + at - n_right, rights + n_right)
            at += count
        segment.n_left = n - n_right

    cdef void move_segment(self, Py_ssize_t index) noexcept nogil:
        """Copy one segment's left and right lists to their final positions."""
        cdef Segment* segment = self.segments + index
        cdef Py_ssize_t start = segment.span.start if index else 0
        cdef Py_ssize_t n_right = segment.span.stop - segment.span.start - segment.n_left
        if index:
            memcpy(
                self.rows + segment.left_start, self.lefts + start,
                segment.n_left * sizeof(uint32_t)
            )
        memcpy(self.rows + segment.right_start, self.rights + start, n_right * sizeof(uint32_t))

    cdef void add_value(self, Span span, Span block, double value, double* scores) noexcept nogil:
        """Add `value` to the raw scores of a span's rows whose row numbers lie within `block`."""
        cdef const uint32_t* rows = self.rows + span.start
        cdef Py_ssize_t at, n = span.stop - span.start
        for at in range(count_below(rows, n, block.start), count_below(rows, n, block.stop)):
            scores[rows[at]] += value

    cdef void label_rows(self, Span span, uint32_t leaf, uint32_t* leaf_of) noexcept nogil:
        """Set `leaf_of` to `leaf` for each row of a span."""
        cdef const uint32_t* rows = self.rows
        cdef Py_ssize_t at
        for at in range(span.start, span.stop):
            leaf_of[rows[at]] = leaf
