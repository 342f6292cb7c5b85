"""Sum histograms, and subtract them.

A column's common bin is left empty, so a column in which some rows have no entry is not changed by
taking those rows away.
"""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from treelearn._train.hist.binning cimport BYTE_VALUES, PANEL_WIDTH, view_binned
from treelearn._train.hist.bin_stats cimport accumulate, minus, plus
from treelearn._train.hist.summing cimport (
    TlChunk, tl_add_column, tl_add_entries, tl_add_listed, tl_add_panel
)

import numpy as np

cdef enum:
    # Clearing and merging a part's cell costs about as much as this many updates.
    UPDATES_PER_PART_CELL = 4
    MIN_PART_UPDATES = 8192
    PANELS_PER_HELPER = 4
    CACHED_CELLS = 1 << 17


cdef void add_part(void* context, Py_ssize_t part, int thread) noexcept nogil:
    (<Histograms>context).add_part(part, thread)


@cython.final
cdef class Histograms:
    def __init__(self, table, RowCells cells, Py_ssize_t max_bytes, ThreadPool thread_pool):
        cdef Arena arena = Arena()
        self.arena, self.thread_pool, self.cells = arena, thread_pool, cells
        self.table = view_binned(table, arena)
        self.n_cells = self.table.scheme.bin_start[self.table.scheme.n_columns]
        self.updates_per_row = self.table.n_panel_columns + self.table.n_bundles
        if table.by_row is not None:
            self.updates_per_row += 2.0 * len(table.by_row.places) / table.n_rows
        self.defers_panels = (
            self.table.n_panel_columns > PANEL_WIDTH * (1 + PANELS_PER_HELPER * (thread_pool.size - 1))
        )
        if cells.n_planes > 1:
            self.is_mixed = <const uint8_t*>arena.keep(table.raw.is_mixed)
            self.has_few_mixed = (
                table.codes is not None and 2 * table.raw.is_mixed.sum() < self.updates_per_row
            )
        slots = np.maximum(np.cumsum(table.common < 0, dtype=np.int32) - 1, 0)
        self.panel_of = <const int32_t*>arena.keep(slots // PANEL_WIDTH)
        self.is_bundled = <const uint8_t*>arena.keep(table.bundles.is_bundled)
        self.is_touched = <uint8_t*>arena.keep(table.bundles.is_bundled.copy())

        cdef Py_ssize_t part_size = cells.n_planes * self.n_cells
        cdef Py_ssize_t affordable = max_bytes // (part_size * sizeof(Cell))
        self.max_parts = 1 if self.defers_panels else max(1, min(thread_pool.size, affordable))
        self.part_cells = <Cell*>arena.empty((self.max_parts - 1) * part_size, sizeof(Cell))
        self.chunks = arena.empty(thread_pool.size, sizeof(TlChunk))
        self.bundle_cells = <Cell*>arena.empty(thread_pool.size * PANEL_WIDTH * BYTE_VALUES, sizeof(Cell))
        self.longest = table.scheme.n_bins.max() + 1
        self.whole_columns = <Cell*>arena.empty(thread_pool.size * self.longest, sizeof(Cell))

    cdef void add_rows(
        self, Histogram* target, const uint32_t* rows, Py_ssize_t n_rows, bint is_root
    ) noexcept nogil:
        """Begin a histogram. Each of its live columns then needs `finish_column`."""
        self.target, self.rows, self.n_rows, self.n_parts = target, rows, n_rows, 1
        if self.given:
            memcpy(target.cells, self.given, self.n_cells * sizeof(Cell))
            return
        cdef bint is_sparse = self.table.by_column.start != NULL
        self.goes_by_column = is_sparse and is_root and self.n_cells > CACHED_CELLS
        if self.goes_by_column:
            return
        if is_sparse and n_rows * self.updates_per_row < 4 * self.table.scheme.n_columns:
            self.keep_touched()
        cdef double least = max(<Py_ssize_t>MIN_PART_UPDATES, UPDATES_PER_PART_CELL * self.n_cells)
        self.n_parts = <Py_ssize_t>max(
            1, min(self.max_parts, n_rows * self.updates_per_row / least)
        )
        self.thread_pool.run(self.n_parts, add_part, <void*>self)

    cdef void keep_touched(self) noexcept nogil:
        """A column in which the rows have no entry is not live."""
        cdef const int64_t* row_start = self.table.by_row.start
        cdef const uint32_t* columns = self.table.by_row.indices
        cdef uint8_t* is_touched = self.is_touched
        cdef int32_t* live = self.target.live
        cdef Py_ssize_t at, entry, column, n_live = 0
        for at in range(self.n_rows if row_start else 0):
            for entry in range(row_start[self.rows[at]], row_start[self.rows[at] + 1]):
                is_touched[columns[entry]] = True
        for at in range(self.target.n_live):
            live[n_live] = column = live[at]
            n_live += is_touched[column]
            is_touched[column] = self.is_bundled[column]
        self.target.n_live = n_live

    cdef void clear(self, Cell* cells) noexcept nogil:
        cdef const int64_t* bin_start = self.table.scheme.bin_start
        cdef Py_ssize_t at, column, start = 0, stop = 0
        for at in range(self.target.n_live):
            column = self.target.live[at]
            if self.defers_panels and self.table.common[column] < 0:
                continue
            if bin_start[column] != stop:
                memset(cells + start, 0, (stop - start) * sizeof(Cell))
                start = bin_start[column]
            stop = bin_start[column + 1]
        memset(cells + start, 0, (stop - start) * sizeof(Cell))

    cdef void add_part(self, Py_ssize_t part, int thread) noexcept nogil:
        cdef const Binned* table = &self.table
        cdef Py_ssize_t _, panel, n_planes = self.cells.n_planes
        cdef Py_ssize_t n_panels = (table.n_panel_columns + PANEL_WIDTH - 1) // PANEL_WIDTH
        cdef Py_ssize_t start = self.n_rows * part // self.n_parts
        cdef Py_ssize_t n_rows = self.n_rows * (part + 1) // self.n_parts - start
        cdef const uint32_t* rows = self.rows + start
        cdef const Cell* row_cells = self.cells.cells
        cdef Cell* cells = (
            self.part_cells + (part - 1) * n_planes * self.n_cells if part else self.target.cells
        )
        if self.has_few_mixed:
            self.add_mixed(cells + self.n_cells, rows, n_rows)
        for _ in range(n_planes - self.has_few_mixed):
            self.clear(cells)
            for panel in range(0 if self.defers_panels else n_panels):
                self.add_panel(panel, cells, row_cells, rows, n_rows, thread)
            self.add_bundles(cells, row_cells, rows, n_rows, thread)
            if table.by_row.start:
                tl_add_listed(
                    table.by_row.start, table.by_row.places, row_cells, rows, n_rows, cells
                )
            cells, row_cells = cells + self.n_cells, row_cells + table.n_rows

    cdef void add_panel(
        self, Py_ssize_t panel, Cell* cells, const Cell* row_cells, const uint32_t* rows,
        Py_ssize_t n_rows, int thread
    ) noexcept nogil:
        cdef const Binned* table = &self.table
        cdef Py_ssize_t at, column, first = panel * PANEL_WIDTH
        cdef Py_ssize_t width = min(<Py_ssize_t>PANEL_WIDTH, table.n_panel_columns - first)
        cdef Cell* columns[PANEL_WIDTH]
        for at in range(width):
            column = table.panel_columns[first + at]
            columns[at] = cells + table.scheme.bin_start[column]
            if self.defers_panels:
                memset(columns[at], 0, (table.scheme.n_bins[column] + 1) * sizeof(Cell))
        tl_add_panel(
            table.panels + first * table.n_rows, width, row_cells, rows, n_rows, columns,
            <TlChunk*>self.chunks + thread
        )

    cdef void add_bundles(
        self, Cell* cells, const Cell* row_cells, const uint32_t* rows, Py_ssize_t n_rows,
        int thread
    ) noexcept nogil:
        cdef const Binned* table = &self.table
        cdef Cell* by_code = self.bundle_cells + thread * PANEL_WIDTH * BYTE_VALUES
        cdef Cell* columns[PANEL_WIDTH]
        cdef const int64_t* start
        cdef Py_ssize_t at, code, width, first = 0
        while first < table.n_bundles:
            width = min(<Py_ssize_t>PANEL_WIDTH, table.n_bundles - first)
            start = table.bundle_start + first
            memset(by_code, 0, (start[width] - start[0]) * sizeof(Cell))
            for at in range(width):
                columns[at] = by_code + start[at] - start[0]
            tl_add_panel(
                table.bundles + first * table.n_rows, width, row_cells, rows, n_rows, columns,
                <TlChunk*>self.chunks + thread
            )
            for at in range(width):
                for code in range(start[at] + 1, start[at + 1]):
                    cells[table.bundle_places[code]] = by_code[code - start[0]]
            first += width

    cdef void add_mixed(self, Cell* cells, const uint32_t* rows, Py_ssize_t n_rows) noexcept nogil:
        cdef Py_ssize_t at, column
        cdef Cell* bins
        for at in range(self.target.n_live):
            column = self.target.live[at]
            if self.is_mixed[column]:
                bins = cells + self.table.scheme.bin_start[column]
                memset(bins, 0, (self.table.scheme.n_bins[column] + 1) * sizeof(Cell))
                tl_add_column(
                    self.table.codes + self.table.code_start[column],
                    self.cells.cells + self.table.n_rows, rows, n_rows, bins
                )

    cdef void add_deferred(self, Py_ssize_t panel, int thread) noexcept nogil:
        cdef Py_ssize_t plane
        for plane in range(self.cells.n_planes - self.has_few_mixed):
            self.add_panel(
                panel, self.target.cells + plane * self.n_cells,
                self.cells.cells + plane * self.table.n_rows, self.rows, self.n_rows, thread
            )

    cdef Py_ssize_t align(self, Py_ssize_t at) noexcept nogil:
        """The first place among the live columns, from this on, at which a task may start."""
        cdef const int32_t* live = self.target.live
        while self.defers_panels and 0 < at < self.target.n_live and (
            self.panel_of[live[at]] == self.panel_of[live[at - 1]]
        ):
            at += 1
        return at

    cdef void finish_column(self, Py_ssize_t column, Histogram* parent) noexcept nogil:
        """Complete a column of the sum in progress. A parent's becomes the sibling's."""
        cdef const Binned* table = &self.table
        cdef Py_ssize_t plane, part, at, start, first, n_known = table.scheme.n_bins[column]
        cdef Py_ssize_t first_plain = n_known if table.scheme.n_categories[column] < 0 else 0
        cdef Cell* cells
        cdef Cell* others
        cdef Py_ssize_t n_planes = 1 + self.is_mixed[column] if self.is_mixed else 1
        for plane in range(n_planes):
            start = plane * self.n_cells + table.scheme.bin_start[column]
            cells = self.target.cells + start
            if self.goes_by_column:
                memset(cells, 0, (n_known + 1) * sizeof(Cell))
                first = table.by_column.start[column]
                tl_add_entries(
                    table.by_column.indices + first, table.by_column.places + first,
                    table.by_column.start[column + 1] - first,
                    self.cells.cells + plane * table.n_rows,
                    self.target.cells + plane * self.n_cells
                )
            for part in range(self.n_parts - 1):
                others = self.part_cells + part * self.cells.n_planes * self.n_cells + start
                for at in range(n_known + 1):
                    cells[at] = plus(cells[at], others[at])
            if table.common[column] >= 0:
                cells[table.common[column]] = Cell(0, 0)
            others = parent.cells + start if parent else NULL
            accumulate(cells, others, first_plain)
            if parent:
                for at in range(first_plain, n_known + 1):
                    others[at] = minus(others[at], cells[at])

    cdef const Cell* read_column(
        self, const Histogram* histogram, Py_ssize_t column, Cell total, int thread
    ) noexcept nogil:
        """A column's cells with the common bin filled in, until this thread reads the next."""
        cdef const Cell* cells = histogram.cells + self.table.scheme.bin_start[column]
        cdef Py_ssize_t at, common = self.table.common[column]
        if common < 0:
            return cells
        cdef Py_ssize_t n_known = self.table.scheme.n_bins[column]
        cdef bint is_cumulative = self.table.scheme.n_categories[column] < 0
        cdef Cell* whole = self.whole_columns + thread * self.longest
        memcpy(whole, cells, (n_known + 1) * sizeof(Cell))
        for at in range(n_known - 1 if is_cumulative else 0, n_known + 1):
            total = minus(total, cells[at])
        for at in range(common, n_known if is_cumulative and common < n_known else common + 1):
            whole[at] = plus(whole[at], total)
        return whole
