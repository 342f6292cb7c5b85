"""Predict with many small binary trees, using one byte for each value and each row's current node.

A tile of 256 rows is first coded as byte columns (see `byte_layout.py`). Each node's test is then
applied to the whole tile at once, and moves only the rows that are at that node. This makes far
more comparisons than following each row's path, but one vector instruction makes 16 to 64 of them.

With 200 boosted trees of 31 leaves on 10 columns, this predicts 20,000 rows 13 times as fast as
`TreePredictor` does. With 100 trees on 28 columns and 50,000 rows, it is 4 times as fast on trees
of about 370 nodes, and 10 times on oblivious trees of depth 10. At depth 6, coding the columns by
byte_codes.h makes it 1.5 times as fast as it is with edges.h alone.
"""

cimport cython
from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from treelearn._data.ranks.edges cimport EdgeTrees, count_edges_below, build_edge_trees
from treelearn._data.views cimport TileReader
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.thread_pool cimport ThreadPool

from treelearn._data.ranks.ranks import starts_of


cdef extern from "treelearn/_model/predict/bytewise.h" nogil:
    enum: TILE_ROWS "TL_TILE_ROWS"
    enum: TREES_AT_ONCE "TL_TREES_AT_ONCE"
    ctypedef struct TlByteTest:
        pass
    void find_leaves "tl_find_leaves"(const TlByteTest*, Py_ssize_t, const uint8_t*, uint8_t*)
    void find_patterns "tl_find_patterns"(const TlByteTest*, Py_ssize_t, const uint8_t*, uint8_t*)
    void add_vectors "tl_add_vectors"(
        const double** values, const uint8_t* leaves, int n_trees, Py_ssize_t n_rows,
        Py_ssize_t width, double* sums
    )

cdef extern from "treelearn/_model/predict/byte_codes.h" nogil:
    enum: MISSING "TL_MISSING_BYTE"
    bint code_by_float32 "tl_code_by_float32"(
        const float* tree, const double* edges, int n_edges, const double* values, Py_ssize_t n,
        uint8_t* codes
    )

cdef enum:
    TESTS_PER_BYTE = 8


# These are the arrays of a `ByteLayout`, which documents them.
cdef struct Layout:
    Py_ssize_t n_byte_columns, n_threshold_columns, n_pieces
    const int32_t* slot
    const double* thresholds
    EdgeTrees edges
    const float* float32_trees
    const int64_t* float32_start
    const uint8_t* category_bytes
    const int64_t* category_start
    const int32_t* output
    const TlByteTest* tests
    const int64_t* test_start
    const uint8_t* is_oblivious
    const double* values
    const int64_t* value_start
    Py_ssize_t width  # Each leaf stores this many values, padding included.


# The tiles of one call read this record.
cdef struct Job:
    const Layout* layout
    void* reader  # This is a TileReader.
    double* sums  # Its shape is (rows, outputs).
    Py_ssize_t n_outputs
    uint8_t* tile_bytes  # Each thread has room here for the byte columns of one tile.
    double* tile_sums  # Each thread has room here for the sums of one tile.


cdef void fill_byte_columns(
    const Layout* layout, const double* tile, Py_ssize_t stride, Py_ssize_t n_rows,
    uint8_t* tile_bytes
) noexcept nogil:
    """Code a tile's values as byte columns."""
    cdef uint32_t position[TILE_ROWS]
    cdef Py_ssize_t column, row
    cdef const double* values
    cdef const int64_t* start
    cdef const uint8_t* category_bytes
    cdef uint8_t* codes
    cdef const double* next_thresholds = layout.thresholds
    cdef int unlisted, n_edges
    for column in range(layout.n_byte_columns):
        values, codes = tile + layout.slot[column] * stride, tile_bytes + column * TILE_ROWS
        if column < layout.n_threshold_columns:
            start, n_edges = layout.float32_start + column, layout.edges.n_edges[column]
            if start[0] < 0 or not code_by_float32(
                layout.float32_trees + start[0], next_thresholds, n_edges, values, n_rows, codes
            ):
                count_edges_below(&layout.edges, column, values, n_rows, MISSING, position)
                for row in range(n_rows):
                    codes[row] = position[row]
            next_thresholds += n_edges
            continue
        start = layout.category_start + column - layout.n_threshold_columns
        # The byte columns of one categorical column use the same positions. Missing is position 0.
        if column == layout.n_threshold_columns or layout.slot[column] != layout.slot[column - 1]:
            unlisted = start[1] - start[0] - 1
            for row in range(n_rows):
                position[row] = 0 if isnan(values[row]) else min(<int>values[row] + 1, unlisted)
        category_bytes = layout.category_bytes + start[0]
        for row in range(n_rows):
            codes[row] = category_bytes[position[row]]


cdef inline Py_ssize_t count_tests(const Layout* layout, Py_ssize_t piece) noexcept nogil:
    return layout.test_start[piece + 1] - layout.test_start[piece]


cdef inline bint has_two_bytes(const Layout* layout, Py_ssize_t piece) noexcept nogil:
    """Return whether a piece is an oblivious tree whose patterns do not fit in one byte."""
    return layout.is_oblivious[piece] and count_tests(layout, piece) > TESTS_PER_BYTE


cdef inline bint can_add_at_once(const Layout* layout, Py_ssize_t first) noexcept nogil:
    """Return whether TREES_AT_ONCE pieces of one byte start at `first`, and have one output."""
    cdef Py_ssize_t piece
    if first + TREES_AT_ONCE > layout.n_pieces:
        return False
    for piece in range(first, first + TREES_AT_ONCE):
        if layout.output[piece] != layout.output[first] or has_two_bytes(layout, piece):
            return False
    return True


cdef void add_deep_oblivious(
    const Layout* layout, Py_ssize_t piece, const uint8_t* tile_bytes, Py_ssize_t n_rows,
    double* totals
) noexcept nogil:
    """Add the values of a piece whose patterns have two bytes."""
    cdef uint8_t low[TILE_ROWS]
    cdef uint8_t high[TILE_ROWS]
    cdef Py_ssize_t row, at, pattern, width = layout.width
    cdef const TlByteTest* tests = layout.tests + layout.test_start[piece]
    cdef const double* values = layout.values + layout.value_start[piece] * width
    cdef Py_ssize_t n_high = count_tests(layout, piece) - TESTS_PER_BYTE
    find_patterns(tests, TESTS_PER_BYTE, tile_bytes, low)
    find_patterns(tests + TESTS_PER_BYTE, n_high, tile_bytes, high)
    if width == 1:
        for row in range(n_rows):
            totals[row] += values[high[row] << TESTS_PER_BYTE | low[row]]
        return
    for row in range(n_rows):
        pattern = high[row] << TESTS_PER_BYTE | low[row]
        for at in range(width):
            totals[row * width + at] += values[pattern * width + at]


cdef void add_pieces(
    const Layout* layout, const uint8_t* tile_bytes, Py_ssize_t n_rows, double* tile_sums
) noexcept nogil:
    """Add every piece's values to a tile's sums, several at a time if they have the same output."""
    cdef uint8_t leaves[TREES_AT_ONCE][TILE_ROWS]
    cdef const double* values[TREES_AT_ONCE]
    cdef const int64_t* start
    cdef Py_ssize_t at, count, row, piece = 0
    cdef double* totals
    cdef double total
    while piece < layout.n_pieces:
        totals = tile_sums + layout.output[piece] * TILE_ROWS
        if has_two_bytes(layout, piece):
            add_deep_oblivious(layout, piece, tile_bytes, n_rows, totals)
            piece += 1
            continue
        count = TREES_AT_ONCE if can_add_at_once(layout, piece) else 1
        for at in range(count):
            start = layout.test_start + piece + at
            if layout.is_oblivious[piece + at]:
                find_patterns(layout.tests + start[0], start[1] - start[0], tile_bytes, leaves[at])
            else:
                find_leaves(layout.tests + start[0], start[1] - start[0], tile_bytes, leaves[at])
            values[at] = layout.values + layout.value_start[piece + at] * layout.width
        if layout.width > 1:
            add_vectors(values, leaves[0], count, n_rows, layout.width, tile_sums)
        elif count == TREES_AT_ONCE:
            for row in range(n_rows):
                total = totals[row]
                for at in range(TREES_AT_ONCE):
                    total += values[at][leaves[at][row]]
                totals[row] = total
        else:
            for row in range(n_rows):
                totals[row] += values[0][leaves[0][row]]
        piece += count


cdef void predict_tile(void* context, Py_ssize_t index, int thread) noexcept nogil:
    """Add all the trees to the sums of one tile. This is the thread pool's task."""
    cdef const Job* job = <Job*>context
    cdef const Layout* layout = job.layout
    cdef Py_ssize_t n_rows = (<TileReader>job.reader).rows_in(index)
    cdef Py_ssize_t n_outputs = job.n_outputs, row, output
    cdef uint8_t* tile_bytes = job.tile_bytes + thread * layout.n_byte_columns * TILE_ROWS
    cdef double* sums = job.sums + index * TILE_ROWS * n_outputs
    cdef double* tile_sums = job.tile_sums + thread * TILE_ROWS * max(n_outputs, layout.width)
    # The tile's sums are stored row by row if leaves hold vectors, and otherwise output by output.
    cdef Py_ssize_t output_stride = 1 if layout.width > 1 else TILE_ROWS

    cdef const double* tile = (<TileReader>job.reader).load(index, thread)
    fill_byte_columns(layout, tile, (<TileReader>job.reader).stride, n_rows, tile_bytes)
    for row in range(n_rows):
        for output in range(n_outputs):
            tile_sums[output * output_stride + row * layout.width] = sums[row * n_outputs + output]
    add_pieces(layout, tile_bytes, n_rows, tile_sums)
    for row in range(n_rows):
        for output in range(n_outputs):
            sums[row * n_outputs + output] = tile_sums[output * output_stride + row * layout.width]


@cython.final
cdef class BytewisePredictor:
    """A forest with its byte layout. Its sums equal those of `TreePredictor` bit for bit."""

    cdef Arena arena
    cdef Layout layout
    cdef readonly object columns  # These are the columns of the table that the trees test.

    def __init__(self, forest, layout):
        cdef Arena arena = Arena()
        self.arena, self.columns = arena, layout.columns
        # The arena aligns its own blocks, so in this copy a vector spans the fewest cache lines.
        cdef void* values = arena.empty(layout.values.size, sizeof(double))
        cdef const double[:, ::1] given = layout.values
        memcpy(values, &given[0, 0], layout.values.nbytes)
        self.layout = Layout(
            len(layout.slot),
            len(layout.n_edges),
            len(layout.tree),
            <const int32_t*>arena.keep(layout.slot),
            <const double*>arena.keep(layout.edges),
            build_edge_trees(layout.edges, starts_of(layout.n_edges), layout.n_edges, arena),
            <const float*>arena.keep(layout.float32_trees),
            <const int64_t*>arena.keep(layout.float32_start),
            <const uint8_t*>arena.keep(layout.category_bytes),
            <const int64_t*>arena.keep(layout.category_start),
            <const int32_t*>arena.keep(forest.first_output[layout.tree]),
            <const TlByteTest*>arena.keep(layout.tests),
            <const int64_t*>arena.keep(layout.test_start),
            <const uint8_t*>arena.keep(layout.is_oblivious),
            <const double*>values,
            <const int64_t*>arena.keep(layout.value_start),
            layout.values.shape[1],
        )

    def add_values(self, table, double[:, ::1] sums, ThreadPool thread_pool):
        """Add each tree's values to `sums`, whose shape is (rows, outputs)."""
        cdef int n_threads = thread_pool.size
        cdef TileReader reader = TileReader(table, self.columns, n_threads, TILE_ROWS, TILE_ROWS)
        cdef Job job = Job(
            &self.layout,
            <void*>reader,
            &sums[0, 0],
            sums.shape[1],
            <uint8_t*>reader.arena.zeros(n_threads * self.layout.n_byte_columns, TILE_ROWS),
            <double*>reader.arena.zeros(
                n_threads * max(sums.shape[1], self.layout.width), TILE_ROWS * sizeof(double)
            ),
        )
        thread_pool.run_interruptibly(
            reader.count_tiles(), predict_tile, &job,
            TILE_ROWS * (reader.n_slots + self.layout.n_pieces) // 8
        )
