"""Sum histograms, subtract them, and keep a bounded pool of them."""

cimport cython
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from treelearn._grow.hist.binning cimport PANEL_WIDTH, view_binned
from treelearn._grow.hist.cells cimport accumulate, minus, plus


cdef extern from "treelearn/_grow/hist/summing.h" nogil:
    ctypedef struct TlChunk:
        pass
    void tl_add_panel(
        const uint8_t* panel, int n_columns, const Cell* cells, const uint32_t* rows,
        Py_ssize_t n_rows, Cell** columns, TlChunk* chunk
    )
    void tl_add_listed(
        const int64_t* row_start, const uint32_t* listed, const Cell* cells, const uint32_t* rows,
        Py_ssize_t n_rows, Cell* histogram
    )

cdef enum:
    LINE = 64
    # Clearing and merging a part's cell costs about as much as this many updates.
    UPDATES_PER_PART_CELL = 4
    MIN_PART_UPDATES = 8192


cdef void add_part(void* context, Py_ssize_t part, int thread) noexcept nogil:
    (<Histograms>context).add_part(part, thread)


@cython.final
cdef class Histograms:
    def __init__(self, table, Py_ssize_t max_leaves, Py_ssize_t max_bytes, Team team):
        cdef Arena arena = Arena()
        self.arena, self.team, self.table = arena, team, view_binned(table, arena)
        self.n_cells = self.table.scheme.bin_start[self.table.scheme.n_columns]
        self.updates_per_row = self.table.n_panel_columns
        if table.listed is not None:
            self.updates_per_row += 2.0 * len(table.listed) / table.n_rows
        cdef Py_ssize_t affordable = max_bytes // (self.n_cells * sizeof(Cell))
        self.capacity = max(3, min(max_leaves + 2, affordable))
        self.pool = <Histogram*>arena.zeros(self.capacity, sizeof(Histogram))
        self.blocks = <void**>malloc(self.capacity * sizeof(void*))
        if self.blocks == NULL:
            raise MemoryError
        self.unused = <Histogram**>arena.empty(self.capacity, sizeof(Histogram*))
        self.max_parts = max(1, min(team.size, affordable))
        self.part_cells = <Cell*>arena.empty((self.max_parts - 1) * self.n_cells, sizeof(Cell))
        self.chunks = arena.empty(team.size, sizeof(TlChunk))

    def __dealloc__(self):
        for index in range(self.n_made):
            free(self.blocks[index])
        free(self.blocks)

    cdef Histogram* take(self) except NULL nogil:
        if self.n_unused:
            self.n_unused -= 1
            return self.unused[self.n_unused]
        cdef Histogram* made = self.pool + self.n_made
        cdef void* block = malloc(
            LINE + self.n_cells * sizeof(Cell) + self.table.scheme.n_columns * sizeof(int32_t)
        )
        if block == NULL:
            with gil:
                raise MemoryError
        self.blocks[self.n_made] = block
        self.n_made += 1
        made.cells = <Cell*>((<size_t>block + LINE - 1) // LINE * LINE)
        made.live = <int32_t*>(made.cells + self.n_cells)
        return made

    cdef void give_back(self, Histogram* histogram) noexcept nogil:
        if histogram:
            self.unused[self.n_unused] = histogram
            self.n_unused += 1

    cdef void add_rows(
        self, Histogram* target, const Cell* row_cells, const uint32_t* rows, Py_ssize_t n_rows
    ) noexcept nogil:
        """Begin a histogram. Each of its live columns then needs `finish_column`."""
        self.target, self.row_cells, self.rows, self.n_rows = target, row_cells, rows, n_rows
        cdef double least = max(<Py_ssize_t>MIN_PART_UPDATES, UPDATES_PER_PART_CELL * self.n_cells)
        self.n_parts = <Py_ssize_t>max(
            1, min(self.max_parts, n_rows * self.updates_per_row / least)
        )
        self.team.run(self.n_parts, add_part, <void*>self)

    cdef void clear(self, Cell* cells) noexcept nogil:
        cdef const int64_t* bin_start = self.table.scheme.bin_start
        cdef const int32_t* live = self.target.live
        cdef Py_ssize_t at, first = 0
        for at in range(self.target.n_live):
            if at + 1 == self.target.n_live or live[at + 1] != live[at] + 1:
                memset(
                    cells + bin_start[live[first]], 0,
                    (bin_start[live[at] + 1] - bin_start[live[first]]) * sizeof(Cell)
                )
                first = at + 1

    cdef void add_part(self, Py_ssize_t part, int thread) noexcept nogil:
        cdef const Binned* table = &self.table
        cdef Cell* cells = (
            self.part_cells + (part - 1) * self.n_cells if part else self.target.cells
        )
        cdef Py_ssize_t start = self.n_rows * part // self.n_parts
        cdef Py_ssize_t n_rows = self.n_rows * (part + 1) // self.n_parts - start
        cdef Py_ssize_t at, width, first = 0
        cdef Cell* columns[PANEL_WIDTH]
        self.clear(cells)
        while first < table.n_panel_columns:
            width = min(<Py_ssize_t>PANEL_WIDTH, table.n_panel_columns - first)
            for at in range(width):
                columns[at] = cells + table.scheme.bin_start[table.panel_columns[first + at]]
            tl_add_panel(
                table.panels + first * table.n_rows, width, self.row_cells, self.rows + start,
                n_rows, columns, <TlChunk*>self.chunks + thread
            )
            first += width
        if table.row_start:
            tl_add_listed(
                table.row_start, table.listed, self.row_cells, self.rows + start, n_rows, cells
            )

    cdef void finish_column(self, Py_ssize_t column, Cell total, Histogram* parent) noexcept nogil:
        """Complete a column of the sum in progress. A parent's becomes the sibling's."""
        cdef Py_ssize_t part, at, start = self.table.scheme.bin_start[column]
        cdef Py_ssize_t n_known = self.table.scheme.n_bins[column], first_plain = 0
        cdef Cell* cells = self.target.cells + start
        cdef Cell* others
        for part in range(self.n_parts - 1):
            others = self.part_cells + part * self.n_cells + start
            for at in range(n_known + 1):
                cells[at] = plus(cells[at], others[at])
        cdef Py_ssize_t common = self.table.common[column]
        if common >= 0:
            for at in range(n_known + 1):
                total = minus(total, cells[at])
            cells[common] = plus(cells[common], total)
        others = parent.cells + start if parent else NULL
        if self.table.scheme.n_levels[column] < 0:
            accumulate(cells, others, n_known)
            first_plain = n_known
        if parent:
            for at in range(first_plain, n_known + 1):
                others[at] = minus(others[at], cells[at])
