"""The rows of each leaf, in ascending order, as spans of one array."""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from treelearn._grow.hist.binning cimport BYTE_VALUES, view_binned
from treelearn._runtime.seeded cimport draw_uniform


cdef extern from "treelearn/_grow/hist/summing.h":
    enum: ROWS_AHEAD "TL_ROWS_AHEAD"
    void prefetch_far "TL_PREFETCH_FAR"(const void* address) nogil

cdef extern from "treelearn/_grow/partition.h" nogil:
    Py_ssize_t tl_partition(
        const uint32_t* rows, const uint8_t* goes_right, Py_ssize_t n, uint32_t* lefts,
        uint32_t* rights
    )

cdef enum:
    BATCH_ROWS = 512
    CODES_AHEAD = 4096
    # Below this, handing rows to another core costs more than it saves.
    MIN_PIECE_ROWS = 4096

ctypedef fused Code:
    uint8_t
    uint32_t


cdef inline Py_ssize_t count_below(
    const uint32_t* items, Py_ssize_t n, int64_t limit
) noexcept nogil:
    cdef Py_ssize_t half, low = 0
    while n > 1:
        half = n // 2
        low += half * (items[low + half - 1] < limit)
        n -= half
    return low + (n > 0 and items[low] < limit)


cdef inline void look_up_codes(
    const Code* codes, const uint8_t* goes_right, const uint32_t* rows, Py_ssize_t n, uint8_t* sides
) noexcept nogil:
    cdef Py_ssize_t at, step, eighth
    for eighth in range(n // 8):
        prefetch_far(codes + rows[8 * eighth] + CODES_AHEAD)
        for step in range(8):
            sides[8 * eighth + step] = goes_right[codes[rows[8 * eighth + step]]]
    for at in range(n - n % 8, n):
        sides[at] = goes_right[codes[rows[at]]]


cdef void find_sides(
    const Binned* table, Py_ssize_t column, const uint8_t* goes_right, const uint32_t* rows,
    Py_ssize_t n, uint8_t* sides
) noexcept nogil:
    cdef const uint8_t* codes
    if table.codes:
        codes = table.codes + table.code_start[column]
        if table.scheme.n_bins[column] < BYTE_VALUES:
            look_up_codes(codes, goes_right, rows, n, sides)
        else:
            look_up_codes(<const uint32_t*>codes, goes_right, rows, n, sides)
        return
    cdef int64_t first = table.scheme.bin_start[column], stop = table.scheme.bin_start[column + 1]
    cdef Py_ssize_t at, n_entries, found, code
    cdef const uint32_t* entries
    for at in range(n):
        entries = table.listed + table.row_start[rows[at]]
        n_entries = table.row_start[rows[at] + 1] - table.row_start[rows[at]]
        found, code = count_below(entries, n_entries, first), table.common[column]
        if found < n_entries and entries[found] < stop:
            code = entries[found] - first
        sides[at] = goes_right[code]


cdef void split_piece(void* context, Py_ssize_t index, int thread) noexcept nogil:
    (<LeafRows>context).split_piece(index)


cdef void move_piece(void* context, Py_ssize_t index, int thread) noexcept nogil:
    (<LeafRows>context).move_piece(index)


@cython.final
cdef class LeafRows:
    """To partition, the caller sets `column` and `goes_right`."""

    def __init__(self, table, Team team):
        cdef Arena arena = Arena()
        self.arena, self.team, self.table = arena, team, view_binned(table, arena)
        self.rows = <uint32_t*>arena.zeros(table.n_rows + ROWS_AHEAD, sizeof(uint32_t))
        self.lefts = <uint32_t*>arena.empty(table.n_rows, sizeof(uint32_t))
        self.rights = <uint32_t*>arena.empty(table.n_rows, sizeof(uint32_t))
        self.pieces = <Piece*>arena.empty(team.size, sizeof(Piece))
        self.goes_right = <uint8_t*>arena.empty(table.scheme.n_bins.max() + 1, sizeof(uint8_t))

    cdef Py_ssize_t draw(self, double share, uint64_t seed) noexcept nogil:
        """Start a tree: put first, and count, the rows drawn with this probability."""
        cdef uint32_t row, n_rows = self.table.n_rows, n_drawn = 0
        cdef uint32_t* rows = self.rows
        if share >= 1:
            for row in range(n_rows):
                rows[row] = row
            return n_rows
        for row in range(n_rows):
            rows[n_drawn] = self.rights[row - n_drawn] = row
            n_drawn += draw_uniform(&seed) < share
        memcpy(rows + n_drawn, self.rights, (n_rows - n_drawn) * sizeof(uint32_t))
        return n_drawn

    cdef Py_ssize_t partition(self, Span span) noexcept nogil:
        """Put the rows that go left first, and return where the others start."""
        cdef Py_ssize_t index, n = span.stop - span.start, goal = span.start
        cdef Py_ssize_t n_pieces = max(1, min(self.team.size, n // MIN_PIECE_ROWS))
        cdef Piece* pieces = self.pieces
        for index in range(n_pieces):
            pieces[index].span = Span(
                span.start + n * index // n_pieces, span.start + n * (index + 1) // n_pieces
            )
        self.team.run(n_pieces, split_piece, <void*>self)
        for index in range(n_pieces):
            pieces[index].left_goal = goal
            goal += pieces[index].n_left
        cdef Py_ssize_t middle = goal
        for index in range(n_pieces):
            pieces[index].right_goal = goal
            goal += pieces[index].span.stop - pieces[index].span.start - pieces[index].n_left
        self.team.run(n_pieces, move_piece, <void*>self)
        return middle

    cdef void split_piece(self, Py_ssize_t index) noexcept nogil:
        cdef Piece* piece = self.pieces + index
        cdef Py_ssize_t start = piece.span.start, n = piece.span.stop - start
        cdef uint32_t* rows = self.rows + start
        # The first piece's left rows can go straight to their places.
        cdef uint32_t* lefts = self.lefts + start if index else rows
        cdef uint32_t* rights = self.rights + start if index else self.rights
        cdef uint8_t sides[BATCH_ROWS]
        cdef Py_ssize_t count, at = 0, n_right = 0
        while at < n:
            count = min(<Py_ssize_t>BATCH_ROWS, n - at)
            find_sides(&self.table, self.column, self.goes_right, rows + at, count, sides)
            n_right += tl_partition(rows + at, sides, count, lefts + at - n_right, rights + n_right)
            at += count
        piece.n_left = n - n_right

    cdef void move_piece(self, Py_ssize_t index) noexcept nogil:
        cdef Piece* piece = self.pieces + index
        cdef Py_ssize_t start = piece.span.start if index else 0
        cdef Py_ssize_t n_right = piece.span.stop - piece.span.start - piece.n_left
        if index:
            memcpy(self.rows + piece.left_goal, self.lefts + start, piece.n_left * sizeof(uint32_t))
        memcpy(self.rows + piece.right_goal, self.rights + start, n_right * sizeof(uint32_t))

    cdef void add_value(self, Span span, Span block, double value, double* scores) noexcept nogil:
        """Add to the scores of those of a span's rows whose numbers lie in a block."""
        cdef const uint32_t* rows = self.rows + span.start
        cdef Py_ssize_t at, n = span.stop - span.start
        for at in range(count_below(rows, n, block.start), count_below(rows, n, block.stop)):
            scores[rows[at]] += value
