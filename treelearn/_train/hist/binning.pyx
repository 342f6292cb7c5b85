"""The loops over rows that build a `BinnedTable`.

A dense table is read in tiles of rows, and each value's bin number, its *code*, is written column
by column. Codes are then copied into panels, or into a CSC array if the column is stored sparsely.
A sparse table keeps its CSC structure, and each entry's value is replaced by its global bin.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport isnan

from treelearn._data.ranks.edges cimport EdgeTrees, count_edges_below, build_edge_trees
from treelearn._data.ranks.sorting cimport midpoint
from treelearn._data.views cimport SparseView, TileReader, entry_value, view_sparse
from treelearn._runtime.thread_pool cimport ThreadPool

import numpy as np

cdef enum:
    MIN_TILE_ROWS = 32
    MAX_TILE_ROWS = 512
    # This many evenly spaced rows are read to find a column's most frequent bin.
    N_SAMPLES = 256


cdef Scheme view_scheme(scheme, Arena arena) except *:
    return Scheme(
        len(scheme.n_bins),
        <const int32_t*>arena.keep(scheme.n_categories),
        <const int32_t*>arena.keep(scheme.n_bins),
        <const int64_t*>arena.keep(scheme.bin_start),
        <const double*>arena.keep(scheme.edges),
        <const uint32_t*>arena.keep(scheme.bin_of_category),
        <const int64_t*>arena.keep(scheme.category_start),
    )


cdef SparseBins view_sparse_bins(sparse_bins, Arena arena) except *:
    if sparse_bins is None:
        return SparseBins(NULL, NULL, NULL)
    return SparseBins(
        <const int64_t*>arena.keep(sparse_bins.start),
        <const uint32_t*>arena.keep(sparse_bins.indices),
        <const uint32_t*>arena.keep(sparse_bins.global_bins),
    )


cdef Binned view_binned(table, Arena arena) except *:
    return Binned(
        table.n_rows,
        len(table.panel_columns),
        len(table.wide_columns),
        len(table.bundles.n_codes),
        view_scheme(table.scheme, arena),
        <const uint8_t*>arena.keep(table.panels),
        <const int32_t*>arena.keep(table.panel_columns),
        <const int32_t*>arena.keep(table.wide_columns),
        <const int32_t*>arena.keep(table.bundles.n_codes),
        <const int64_t*>arena.keep(table.bundles.start),
        <const uint32_t*>arena.keep(table.bundles.listed_codes),
        <const uint32_t*>arena.keep(table.bundles.global_bins),
        view_sparse_bins(table.by_row, arena),
        view_sparse_bins(table.by_column, arena),
        <const int32_t*>arena.keep(table.default_bin),
        <const uint8_t*>arena.keep(table.codes),
        <const int64_t*>arena.keep(table.code_start),
    )


def place_edges(ranks, const int64_t[::1] bin_start, double[::1] edges):
    """Put an edge midway between each two neighbouring bins of every numeric column."""
    cdef const int32_t[::1] n_categories = ranks.n_categories, n_ranks = ranks.n_ranks
    cdef const int64_t[::1] value_start = ranks.value_start
    cdef const double[::1] lowest = ranks.lowest, highest = ranks.highest
    cdef Py_ssize_t column, rank, first
    for column in range(len(n_categories)):
        first = value_start[column]
        for rank in range(n_ranks[column] - 1 if n_categories[column] < 0 else 0):
            edges[bin_start[column] + rank] = midpoint(
                highest[first + rank], lowest[first + rank + 1]
            )


cdef EdgeTrees make_edge_trees(scheme, Arena arena) except *:
    """Arrange each numeric column's edges for a fast binary search."""
    n_edges = (scheme.n_bins - 1) * (scheme.n_categories < 0)
    return build_edge_trees(scheme.edges, scheme.bin_start, n_edges, arena)


cdef inline void find_bins(
    const Scheme* scheme, const EdgeTrees* trees, Py_ssize_t column, const double* values,
    Py_ssize_t n, uint32_t* bins
) noexcept nogil:
    """Write the bin of each of a column's values. NaN gets the bin for missing values."""
    cdef uint32_t missing = scheme.n_bins[column]
    cdef const uint32_t* bin_of_category = scheme.bin_of_category + scheme.category_start[column]
    cdef Py_ssize_t at
    if scheme.n_categories[column] < 0:
        count_edges_below(trees, column, values, n, missing, bins)
    else:
        for at in range(n):
            bins[at] = missing if isnan(values[at]) else bin_of_category[<Py_ssize_t>values[at]]


cdef inline uint32_t code_at(const uint8_t* codes, bint is_wide, Py_ssize_t row) noexcept nogil:
    """Return a row's code. A wide column takes four bytes a row, and any other takes one."""
    return (<const uint32_t*>codes)[row] if is_wide else codes[row]


cdef TileReader read_all_columns(table, int n_threads):
    columns = np.arange(table.n_columns, dtype=np.int32)
    return TileReader(table, columns, n_threads, MIN_TILE_ROWS, MAX_TILE_ROWS)


cdef struct ColumnJob:
    Scheme scheme
    EdgeTrees trees
    void* reader
    uint8_t* codes
    const int64_t* code_start


cdef void code_tile(void* context, Py_ssize_t tile, int thread) noexcept nogil:
    """Write the codes of one tile of rows."""
    cdef ColumnJob* job = <ColumnJob*>context
    cdef const double* values = (<TileReader>job.reader).load(tile, thread)
    cdef Py_ssize_t column, row, n_rows = (<TileReader>job.reader).rows_in(tile)
    cdef Py_ssize_t start = tile * (<TileReader>job.reader).tile_rows
    cdef uint32_t bins[MAX_TILE_ROWS]
    cdef uint8_t* codes
    for column in range(job.scheme.n_columns):
        codes = job.codes + job.code_start[column]
        if job.scheme.n_bins[column] >= BYTE_VALUES:
            find_bins(&job.scheme, &job.trees, column, values, n_rows, <uint32_t*>codes + start)
        else:
            find_bins(&job.scheme, &job.trees, column, values, n_rows, bins)
            for row in range(n_rows):
                codes[start + row] = bins[row]
        values += (<TileReader>job.reader).stride


def code_columns(scheme, table, codes, code_start, ThreadPool thread_pool):
    """Fill `codes` with the bins of a dense table.

    Return each column's most frequent bin and the fraction of rows in its other bins. Both are
    estimated from a sample.
    """
    cdef TileReader reader = read_all_columns(table, thread_pool.size)
    cdef Arena arena = reader.arena
    cdef ColumnJob job = ColumnJob(
        view_scheme(scheme, arena), make_edge_trees(scheme, arena), <void*>reader,
        <uint8_t*>arena.keep(codes), <const int64_t*>arena.keep(code_start)
    )
    thread_pool.run_interruptibly(
        reader.count_tiles(), code_tile, &job, reader.tile_rows * reader.n_slots
    )

    default_bin, other_fraction = np.zeros(table.n_columns, np.int32), np.empty(table.n_columns)
    cdef int32_t[::1] most_frequent = default_bin
    cdef int32_t[::1] counts = np.empty(scheme.n_bins.max() + 1, np.int32)
    cdef double[::1] fractions = other_fraction
    cdef Py_ssize_t column, sample, code, n_samples = min(<Py_ssize_t>N_SAMPLES, reader.n_rows)
    for column in range(job.scheme.n_columns):
        counts[:job.scheme.n_bins[column] + 1] = 0
        for sample in range(n_samples):
            code = code_at(
                job.codes + job.code_start[column], job.scheme.n_bins[column] >= BYTE_VALUES,
                sample * reader.n_rows // n_samples
            )
            counts[code] += 1
            if counts[code] > counts[most_frequent[column]]:
                most_frequent[column] = code
        fractions[column] = 1 - <double>counts[most_frequent[column]] / n_samples
    return default_bin, other_fraction


cdef struct RangeJob:
    void* reader
    double* lows
    double* highs
    uint8_t* is_outside


cdef void measure_tile(void* context, Py_ssize_t tile, int thread) noexcept nogil:
    """Widen a thread's own range of each column to include one tile of rows."""
    cdef const RangeJob* job = <RangeJob*>context
    cdef const double* values = (<TileReader>job.reader).load(tile, thread)
    cdef Py_ssize_t at, row, n_columns = (<TileReader>job.reader).n_slots
    cdef Py_ssize_t n_rows = (<TileReader>job.reader).rows_in(tile)
    cdef double low, high
    for at in range(thread * n_columns, (thread + 1) * n_columns):
        low, high = job.lows[at], job.highs[at]
        for row in range(n_rows):
            low = values[row] if values[row] < low else low
            high = values[row] if values[row] > high else high
        job.lows[at], job.highs[at] = low, high
        values += (<TileReader>job.reader).stride


def find_ranges(table, ThreadPool thread_pool):
    """Return each column's lowest and highest known value in a dense table.

    They are inf and -inf in a column that has none.
    """
    cdef TileReader reader = read_all_columns(table, thread_pool.size)
    lows = np.full((thread_pool.size, table.n_columns), np.inf)
    highs = -lows
    cdef RangeJob job = RangeJob(
        <void*>reader, <double*>reader.arena.keep(lows), <double*>reader.arena.keep(highs), NULL
    )
    thread_pool.run_interruptibly(
        reader.count_tiles(), measure_tile, &job, reader.tile_rows * reader.n_slots
    )
    return lows.min(axis=0), highs.max(axis=0)


cdef void mark_tile(void* context, Py_ssize_t tile, int thread) noexcept nogil:
    """Mark the rows of one tile that have a value outside its column's range."""
    cdef const RangeJob* job = <RangeJob*>context
    cdef const double* values = (<TileReader>job.reader).load(tile, thread)
    cdef Py_ssize_t column, row, n_rows = (<TileReader>job.reader).rows_in(tile)
    cdef uint8_t* is_outside = job.is_outside + tile * (<TileReader>job.reader).tile_rows
    cdef double low, high
    for column in range((<TileReader>job.reader).n_slots):
        low, high = job.lows[column], job.highs[column]
        for row in range(n_rows):
            if values[row] < low or values[row] > high:
                is_outside[row] = True
        values += (<TileReader>job.reader).stride


def mark_outside(table, lows, highs, ThreadPool thread_pool):
    """Return a mask of a dense table's rows in which some value is outside its column's range."""
    cdef TileReader reader = read_all_columns(table, thread_pool.size)
    is_outside = np.zeros(table.n_rows, bool)
    cdef RangeJob job = RangeJob(
        <void*>reader, <double*>reader.arena.keep(lows),
        <double*>reader.arena.keep(highs), <uint8_t*>reader.arena.keep(is_outside)
    )
    thread_pool.run_interruptibly(
        reader.count_tiles(), mark_tile, &job, reader.tile_rows * reader.n_slots
    )
    return is_outside


cdef struct EntryJob:
    Scheme scheme
    EdgeTrees trees
    SparseView entries
    uint32_t* global_bins
    uint32_t* default_bin


cdef void code_column_entries(void* context, Py_ssize_t column, int thread) noexcept nogil:
    """Find one sparse column's default bin and the global bin of each of its entries."""
    cdef EntryJob* job = <EntryJob*>context
    cdef Py_ssize_t at, n, start = job.entries.indptr[column]
    cdef double values[MAX_TILE_ROWS]
    find_bins(
        &job.scheme, &job.trees, column, job.entries.fill + column, 1, job.default_bin + column
    )
    while start < job.entries.indptr[column + 1]:
        n = min(<Py_ssize_t>MAX_TILE_ROWS, job.entries.indptr[column + 1] - start)
        for at in range(n):
            values[at] = entry_value(&job.entries, start + at)
        find_bins(&job.scheme, &job.trees, column, values, n, job.global_bins + start)
        for at in range(n):
            job.global_bins[start + at] += job.scheme.bin_start[column]
        start += n


def code_entries(scheme, table, ThreadPool thread_pool):
    """Return the global bin of each entry of a CSC table, and each column's default bin."""
    cdef Arena arena = Arena()
    global_bins = np.empty(table.matrix.nnz, np.uint32)
    default_bin = np.empty(table.n_columns, np.int32)
    cdef EntryJob job = EntryJob(
        view_scheme(scheme, arena), make_edge_trees(scheme, arena),
        view_sparse(table.matrix, table.fill, arena), <uint32_t*>arena.keep(global_bins),
        <uint32_t*>arena.keep(default_bin)
    )
    thread_pool.run_interruptibly(
        len(default_bin), code_column_entries, &job, len(global_bins) // len(default_bin) + 1
    )
    return global_bins, default_bin


cdef struct PanelJob:
    const uint8_t** codes
    Py_ssize_t n_rows, n_columns
    uint8_t* panels


cdef void pack_tile(void* context, Py_ssize_t tile, int thread) noexcept nogil:
    """Copy one tile of rows from the columns of codes into the panels."""
    cdef PanelJob job = (<PanelJob*>context)[0]
    cdef Py_ssize_t column, first, stride, row, start = tile * MAX_TILE_ROWS
    cdef const uint8_t* codes
    cdef uint8_t* panel
    for column in range(job.n_columns):
        first = column // PANEL_WIDTH * PANEL_WIDTH
        stride, codes = panel_stride(job.n_columns - first), job.codes[column]
        panel = job.panels + first * job.n_rows + column - first
        for row in range(start, min(start + MAX_TILE_ROWS, job.n_rows)):
            panel[row * stride] = codes[row]


def pack_panels(columns, ThreadPool thread_pool):
    """Copy a list of columns of one-byte codes into consecutive panels."""
    cdef Arena arena = Arena()
    cdef Py_ssize_t n_columns = len(columns), n_rows = len(columns[0]) if columns else 0
    cdef const uint8_t** codes = <const uint8_t**>arena.empty(n_columns, sizeof(uint8_t*))
    for at, column in enumerate(columns):
        codes[at] = <const uint8_t*>arena.keep(column)
    cdef Py_ssize_t size = n_rows * ((n_columns + BLOCK_WIDTH - 1) // BLOCK_WIDTH * BLOCK_WIDTH)
    # The panels are aligned, so that a row of 32 bytes never straddles two cache lines.
    buffer = np.zeros(size + 2 * PANEL_WIDTH, np.uint8)
    panels = buffer[(0 - <size_t>arena.keep(buffer)) % PANEL_WIDTH:]
    cdef PanelJob job = PanelJob(codes, n_rows, n_columns, <uint8_t*>arena.keep(panels))
    thread_pool.run_interruptibly(
        n_rows // MAX_TILE_ROWS + 1, pack_tile, &job, MAX_TILE_ROWS * n_columns
    )
    return panels


def list_entries(
    scheme, const uint8_t[::1] codes, const int64_t[::1] code_start, const int32_t[::1] default_bin,
    Py_ssize_t n_rows
):
    """Return the cells outside their column's default bin, as the three arrays of a CSC matrix.

    A column whose default bin is -1 gets no entries.
    """
    cdef const int32_t[::1] n_bins = scheme.n_bins
    cdef const int64_t[::1] bin_start = scheme.bin_start
    cdef int64_t[::1] start = np.zeros(len(default_bin) + 1, np.int64)
    cdef Py_ssize_t column, row, n = 0
    cdef int32_t code
    for column in range(len(default_bin)):
        for row in range(n_rows if default_bin[column] >= 0 else 0):
            code = code_at(&codes[code_start[column]], n_bins[column] >= BYTE_VALUES, row)
            n += code != default_bin[column]
        start[column + 1] = n
        PyErr_CheckSignals()
    cdef uint32_t[::1] rows = np.empty(n + 1, np.uint32), global_bins = np.empty(n + 1, np.uint32)
    n = 0
    for column in range(len(default_bin)):
        for row in range(n_rows if default_bin[column] >= 0 else 0):
            code = code_at(&codes[code_start[column]], n_bins[column] >= BYTE_VALUES, row)
            rows[n], global_bins[n] = row, bin_start[column] + code
            n += code != default_bin[column]
        PyErr_CheckSignals()
    return np.asarray(start), np.asarray(rows)[:n], np.asarray(global_bins)[:n]
