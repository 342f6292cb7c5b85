"""Histogram building: sum the smaller child's rows, and subtract the result from the parent.

A histogram is one array of stats, indexed by global bin. `add_rows` gives each thread a range of
the rows to sum into a partial histogram. `finish_column` then merges the partial histograms for one
column, makes a numeric column cumulative, and subtracts it from the parent's.

A column's default bin is left empty, and `read_column` fills it in on demand. Removing rows that
have no entry in a column therefore leaves that column's stats unchanged.

Four special cases give the same trees sooner:

- In a wide table, each panel is summed just before its columns are searched, while its bins are
  still in the cache. Without that, fitting 12 trees to 500 rows of 2,000 columns takes 1.1 times as
  long.
- A small node of a sparse table skips the columns in which its rows have no entry. Without that,
  fitting 3 trees of 255 leaves to 5,000 rows of 20,000 columns, with 20 entries a row, takes 2.9
  times as long.
- The root of a sparse table with many bins is summed column by column. Row by row, fitting 20 trees
  of depth 3 to 50,000 rows of 20,000 columns, with 50 entries a row, takes 1.25 times as long.
- If few columns are multivalued, the second plane is summed for those alone. Without that, fitting
  30 exact trees to 50,000 rows of 70 flags and one normal column takes 1.4 times as long.
"""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from treelearn._train.hist.binning cimport BYTE_VALUES, PANEL_WIDTH, view_binned
from treelearn._train.hist.bin_stats cimport accumulate, minus, plus
from treelearn._train.hist.summing cimport (
    TlChunk, tl_add_column, tl_add_entries, tl_add_panel, tl_add_sparse_rows, tl_add_wide_column
)

import numpy as np

cdef enum:
    # Clearing and merging one bin of a partial histogram costs about as much as this many updates.
    UPDATES_PER_PARTIAL_BIN = 4
    MIN_PARTIAL_UPDATES = 8192
    # Panels are deferred if there are more than one, plus this many for each thread after the
    # first.
    PANELS_PER_EXTRA_THREAD = 4
    # A histogram with more bins than this is assumed not to fit in the cache.
    CACHED_BINS = 1 << 17


cdef void add_partial(void* context, Py_ssize_t partial, int thread) noexcept nogil:
    (<HistogramBuilder>context).add_partial(partial, thread)


@cython.final
cdef class HistogramBuilder:
    """The builder of one histogram at a time, with its work arrays."""

    def __init__(self, table, RowStats row_stats, Py_ssize_t max_bytes, ThreadPool thread_pool):
        cdef Arena arena = Arena()
        self.arena, self.thread_pool, self.row_stats = arena, thread_pool, row_stats
        self.table = view_binned(table, arena)
        self.total_bins = self.table.scheme.bin_start[self.table.scheme.n_columns]
        self.updates_per_row = self.table.n_panel_columns + self.table.n_bundles
        self.n_panels = (<Py_ssize_t>self.updates_per_row + PANEL_WIDTH - 1) // PANEL_WIDTH
        self.updates_per_row += 2 * self.table.n_wide_columns
        if table.by_row is not None:
            self.updates_per_row += 2.0 * len(table.by_row.global_bins) / table.n_rows
        self.defers_panels = (
            self.table.n_panel_columns
            > PANEL_WIDTH * (1 + PANELS_PER_EXTRA_THREAD * (thread_pool.size - 1))
        )
        if self.defers_panels:
            self.n_deferred = (
                self.table.n_panel_columns // PANEL_WIDTH if self.table.n_bundles else self.n_panels
            )
        if row_stats.n_planes > 1:
            self.is_multivalued = <const uint8_t*>arena.keep(table.raw.is_multivalued)
            self.has_few_multivalued = (
                table.codes is not None
                and 2 * table.raw.is_multivalued.sum() < self.updates_per_row
            )
        slots = np.maximum(np.cumsum(table.default_bin < 0, dtype=np.int32) - 1, 0)
        self.panel_of = <const int32_t*>arena.keep(slots // PANEL_WIDTH)
        self.is_bundled = <const uint8_t*>arena.keep(table.bundles.is_bundled)
        self.is_touched = <uint8_t*>arena.keep(table.bundles.is_bundled.copy())

        cdef Py_ssize_t partial_size = row_stats.n_planes * self.total_bins
        cdef Py_ssize_t affordable = max_bytes // (partial_size * sizeof(Stats))
        self.max_partials = 1 if self.defers_panels else max(1, min(thread_pool.size, affordable))
        self.partial_stats = <Stats*>arena.empty(
            (self.max_partials - 1) * partial_size, sizeof(Stats)
        )
        self.chunks = arena.empty(thread_pool.size, sizeof(TlChunk))
        self.bundle_stats = <Stats*>arena.empty(
            thread_pool.size * PANEL_WIDTH * BYTE_VALUES, sizeof(Stats)
        )
        self.max_column_bins = table.scheme.n_bins.max() + 1
        self.whole_columns = <Stats*>arena.empty(
            thread_pool.size * self.max_column_bins, sizeof(Stats)
        )

    cdef void add_rows(
        self, Histogram* target, const uint32_t* rows, Py_ssize_t n_rows
    ) noexcept nogil:
        """Start to build a histogram. Each of its active columns then needs `finish_column`."""
        self.target, self.rows, self.n_rows, self.n_partials = target, rows, n_rows, 1
        if self.remote_sum:
            memcpy(target.stats, self.remote_sum, self.total_bins * sizeof(Stats))
            return
        cdef bint is_sparse = self.table.by_column.start != NULL
        self.sums_by_column = (
            is_sparse and n_rows == self.table.n_rows and self.total_bins > CACHED_BINS
        )
        if self.sums_by_column:
            return
        if is_sparse and n_rows * self.updates_per_row < 4 * self.table.scheme.n_columns:
            self.drop_untouched_columns()
        cdef double least = max(
            <Py_ssize_t>MIN_PARTIAL_UPDATES, UPDATES_PER_PARTIAL_BIN * self.total_bins
        )
        self.n_partials = <Py_ssize_t>max(
            1, min(self.max_partials, n_rows * self.updates_per_row / least)
        )
        self.thread_pool.run(self.n_partials, add_partial, <void*>self)

    cdef void drop_untouched_columns(self) noexcept nogil:
        """Deactivate the unbundled columns in which none of the rows has an entry."""
        cdef const int64_t* row_start = self.table.by_row.start
        cdef const uint32_t* columns = self.table.by_row.indices
        cdef uint8_t* is_touched = self.is_touched
        cdef int32_t* active = self.target.active
        cdef Py_ssize_t at, entry, column, n_active = 0
        for at in range(self.n_rows if row_start else 0):
            for entry in range(row_start[self.rows[at]], row_start[self.rows[at] + 1]):
                is_touched[columns[entry]] = True
        for at in range(self.target.n_active):
            active[n_active] = column = active[at]
            n_active += is_touched[column]
            is_touched[column] = self.is_bundled[column]
        self.target.n_active = n_active

    cdef void clear(self, Stats* stats) noexcept nogil:
        """Zero the bins of the active columns, except those of deferred panels.

        Neighbouring columns are cleared together.
        """
        cdef const int64_t* bin_start = self.table.scheme.bin_start
        cdef Py_ssize_t at, column, start = 0, stop = 0
        for at in range(self.target.n_active):
            column = self.target.active[at]
            if self.defers_panels and self.table.default_bin[column] < 0:
                continue
            if bin_start[column] != stop:
                memset(stats + start, 0, (stop - start) * sizeof(Stats))
                start = bin_start[column]
            stop = bin_start[column + 1]
        memset(stats + start, 0, (stop - start) * sizeof(Stats))

    cdef void add_partial(self, Py_ssize_t partial, int thread) noexcept nogil:
        """Sum one range of the rows into its partial histogram."""
        cdef const Binned* table = &self.table
        cdef Py_ssize_t _, panel, at, n_planes = self.row_stats.n_planes
        cdef Py_ssize_t start = self.n_rows * partial // self.n_partials
        cdef Py_ssize_t n_rows = self.n_rows * (partial + 1) // self.n_partials - start
        cdef const uint32_t* rows = self.rows + start
        cdef const Stats* row_stats = self.row_stats.stats
        cdef Stats* stats = (
            self.partial_stats + (partial - 1) * n_planes * self.total_bins
            if partial else self.target.stats
        )
        if self.has_few_multivalued:
            self.add_multivalued(stats + self.total_bins, rows, n_rows)
        for _ in range(n_planes - self.has_few_multivalued):
            self.clear(stats)
            for panel in range(self.n_deferred, self.n_panels):
                self.add_panel(panel, stats, row_stats, rows, n_rows, thread)
            for at in range(table.n_wide_columns):
                tl_add_wide_column(
                    <const uint32_t*>(table.codes + table.code_start[table.wide_columns[at]]),
                    row_stats, rows, n_rows, stats + table.scheme.bin_start[table.wide_columns[at]]
                )
            if table.by_row.start:
                tl_add_sparse_rows(
                    table.by_row.start, table.by_row.global_bins, row_stats, rows, n_rows, stats
                )
            stats, row_stats = stats + self.total_bins, row_stats + table.n_rows

    cdef void add_panel(
        self, Py_ssize_t panel, Stats* stats, const Stats* row_stats, const uint32_t* rows,
        Py_ssize_t n_rows, int thread
    ) noexcept nogil:
        """Add rows to the bins of one panel's columns, which are cleared first if panels defer.

        A bundle is summed by its own codes, and those sums are added to the bins they stand for.
        """
        cdef const Binned* table = &self.table
        cdef Py_ssize_t at, column, bundle, listed, first = panel * PANEL_WIDTH
        cdef Py_ssize_t n_left = table.n_panel_columns + table.n_bundles - first
        cdef Py_ssize_t width = min(<Py_ssize_t>PANEL_WIDTH, n_left)
        cdef Py_ssize_t n_plain = max(0, min(width, table.n_panel_columns - first))
        cdef Stats* by_code = self.bundle_stats + thread * PANEL_WIDTH * BYTE_VALUES
        cdef Stats* columns[PANEL_WIDTH]
        for at in range(n_plain):
            column = table.panel_columns[first + at]
            columns[at] = stats + table.scheme.bin_start[column]
            if self.defers_panels:
                memset(columns[at], 0, (table.scheme.n_bins[column] + 1) * sizeof(Stats))
        for at in range(n_plain, width):
            columns[at], bundle = by_code, first + at - table.n_panel_columns
            memset(by_code, 0, table.n_bundle_codes[bundle] * sizeof(Stats))
            by_code += table.n_bundle_codes[bundle]
        tl_add_panel(
            table.panels + first * table.n_rows, width, row_stats, rows, n_rows, columns,
            <TlChunk*>self.chunks + thread
        )
        for at in range(n_plain, width):
            bundle = first + at - table.n_panel_columns
            listed = table.bundle_start[bundle]
            tl_add_entries(
                table.bundle_codes + listed, table.bundle_bins + listed,
                table.bundle_start[bundle + 1] - listed, columns[at], stats
            )

    cdef void add_multivalued(
        self, Stats* stats, const uint32_t* rows, Py_ssize_t n_rows
    ) noexcept nogil:
        """Sum the second plane for the active multivalued columns, one column at a time."""
        cdef Py_ssize_t at, column
        cdef Stats* bins
        for at in range(self.target.n_active):
            column = self.target.active[at]
            if self.is_multivalued[column]:
                bins = stats + self.table.scheme.bin_start[column]
                memset(bins, 0, (self.table.scheme.n_bins[column] + 1) * sizeof(Stats))
                tl_add_column(
                    self.table.codes + self.table.code_start[column],
                    self.row_stats.stats + self.table.n_rows, rows, n_rows, bins
                )

    cdef void add_deferred(self, Py_ssize_t panel, int thread) noexcept nogil:
        """Sum all the rows for one panel, if `add_rows` left it out."""
        cdef Py_ssize_t plane
        if panel >= self.n_deferred:
            return
        for plane in range(self.row_stats.n_planes - self.has_few_multivalued):
            self.add_panel(
                panel, self.target.stats + plane * self.total_bins,
                self.row_stats.stats + plane * self.table.n_rows, self.rows, self.n_rows, thread
            )

    cdef Py_ssize_t task_start(self, Py_ssize_t at) noexcept nogil:
        """Return the first position among the active columns, from `at`, where a task may start.

        A deferred panel's columns must all belong to one task.
        """
        cdef const int32_t* active = self.target.active
        while self.defers_panels and 0 < at < self.target.n_active and (
            self.panel_of[active[at]] == self.panel_of[active[at - 1]]
        ):
            at += 1
        return at

    cdef void finish_column(self, Py_ssize_t column, Histogram* parent) noexcept nogil:
        """Complete one column of the histogram that is being built.

        If `parent` is given, the column is subtracted from it, which leaves the sibling's stats.
        """
        cdef const Binned* table = &self.table
        cdef Py_ssize_t plane, partial, at, start, first, n_known = table.scheme.n_bins[column]
        cdef Py_ssize_t n_cumulative = n_known if table.scheme.n_categories[column] < 0 else 0
        cdef Stats* stats
        cdef Stats* others
        cdef Py_ssize_t n_planes = 1 + self.is_multivalued[column] if self.is_multivalued else 1
        for plane in range(n_planes):
            start = plane * self.total_bins + table.scheme.bin_start[column]
            stats = self.target.stats + start
            if self.sums_by_column:
                memset(stats, 0, (n_known + 1) * sizeof(Stats))
                first = table.by_column.start[column]
                tl_add_entries(
                    table.by_column.indices + first, table.by_column.global_bins + first,
                    table.by_column.start[column + 1] - first,
                    self.row_stats.stats + plane * table.n_rows,
                    self.target.stats + plane * self.total_bins
                )
            for partial in range(self.n_partials - 1):
                others = (
                    self.partial_stats + partial * self.row_stats.n_planes * self.total_bins + start
                )
                for at in range(n_known + 1):
                    stats[at] = plus(stats[at], others[at])
            if table.default_bin[column] >= 0:
                stats[table.default_bin[column]] = Stats(0, 0)
            others = parent.stats + start if parent else NULL
            accumulate(stats, others, n_cumulative)
            if parent:
                for at in range(n_cumulative, n_known + 1):
                    others[at] = minus(others[at], stats[at])

    cdef const Stats* read_column(
        self, const Histogram* histogram, Py_ssize_t column, Stats total, int thread
    ) noexcept nogil:
        """Return a column's bin stats with the default bin filled in from the node's `total`.

        The result is valid until the same thread reads another column.
        """
        cdef const Stats* stats = histogram.stats + self.table.scheme.bin_start[column]
        cdef Py_ssize_t at, default_bin = self.table.default_bin[column]
        if default_bin < 0:
            return stats
        cdef Py_ssize_t n_known = self.table.scheme.n_bins[column]
        cdef bint is_cumulative = self.table.scheme.n_categories[column] < 0
        cdef Stats* whole = self.whole_columns + thread * self.max_column_bins
        memcpy(whole, stats, (n_known + 1) * sizeof(Stats))
        for at in range(n_known - 1 if is_cumulative else 0, n_known + 1):
            total = minus(total, stats[at])
        for at in range(
            default_bin, n_known if is_cumulative and default_bin < n_known else default_bin + 1
        ):
            whole[at] = plus(whole[at], total)
        return whole
