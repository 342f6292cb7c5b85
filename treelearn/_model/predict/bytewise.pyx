"""Predict with many small binary trees: one vector pass per node moves a whole tile of rows."""

cimport cython
from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from treelearn._data.ranks.edges cimport EdgeTrees, count_edges_below, plant_edge_trees
from treelearn._data.views cimport TileReader
from treelearn._model.nodes cimport ForestView, view_forest
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.thread_pool cimport ThreadPool

from treelearn._data.ranks.ranks import starts_of


cdef extern from "treelearn/_model/predict/bytewise.h" nogil:
    enum: TILE_ROWS "TL_TILE_ROWS"
    enum: TREES_AT_ONCE "TL_TREES_AT_ONCE"
    ctypedef struct TlByteTest:
        pass
    void route "tl_route"(const TlByteTest*, Py_ssize_t, const uint8_t* lanes, uint8_t* leaves)
    void answer "tl_answer"(const TlByteTest*, Py_ssize_t, const uint8_t* lanes, uint8_t* patterns)
    void add_vectors "tl_add_vectors"(
        const double** values, const uint8_t* leaves, int n_trees, Py_ssize_t n_rows,
        Py_ssize_t width, double* sums
    )

cdef enum:
    MISSING = 255


# The arrays of `ByteLayout`.
cdef struct Layout:
    Py_ssize_t n_lanes, n_threshold_lanes
    const int32_t* slot
    EdgeTrees edges
    const uint8_t* lookup
    const int64_t* lookup_start
    const TlByteTest* tests
    const int64_t* test_start
    const uint8_t* is_oblivious
    const double* values
    const int64_t* value_start
    Py_ssize_t width


cdef struct Job:
    const ForestView* forest
    const Layout* layout
    void* reader
    double* sums
    Py_ssize_t n_outputs
    uint8_t* lanes
    double* tile_sums


cdef void fill_lanes(
    const Layout* layout, const double* tile, Py_ssize_t stride, Py_ssize_t n_rows, uint8_t* lanes
) noexcept nogil:
    cdef uint32_t position[TILE_ROWS]
    cdef Py_ssize_t lane, row
    cdef const double* values
    cdef const int64_t* start
    cdef const uint8_t* lookup
    cdef uint8_t* codes
    cdef int unlisted
    for lane in range(layout.n_lanes):
        values, codes = tile + layout.slot[lane] * stride, lanes + lane * TILE_ROWS
        if lane < layout.n_threshold_lanes:
            count_edges_below(&layout.edges, lane, values, n_rows, MISSING, position)
            for row in range(n_rows):
                codes[row] = position[row]
            continue
        start = layout.lookup_start + lane - layout.n_threshold_lanes
        if lane == layout.n_threshold_lanes or layout.slot[lane] != layout.slot[lane - 1]:
            unlisted = start[1] - start[0] - 1
            for row in range(n_rows):
                position[row] = 0 if isnan(values[row]) else min(<int>values[row] + 1, unlisted)
        lookup = layout.lookup + start[0]
        for row in range(n_rows):
            codes[row] = lookup[position[row]]


cdef inline bint add_to_one_output(const ForestView* forest, Py_ssize_t first) noexcept nogil:
    cdef Py_ssize_t tree
    if first + TREES_AT_ONCE > forest.n_trees:
        return False
    for tree in range(first + 1, first + TREES_AT_ONCE):
        if forest.first_output[tree] != forest.first_output[first]:
            return False
    return True


cdef void add_trees(
    const ForestView* forest, const Layout* layout, const uint8_t* lanes, Py_ssize_t n_rows,
    double* by_output
) noexcept nogil:
    """Trees that add to one output share a pass over its sums."""
    cdef uint8_t leaves[TREES_AT_ONCE][TILE_ROWS]
    cdef const double* values[TREES_AT_ONCE]
    cdef const int64_t* start
    cdef Py_ssize_t at, count, row, tree = 0
    cdef double* totals
    cdef double total
    while tree < forest.n_trees:
        count = TREES_AT_ONCE if add_to_one_output(forest, tree) else 1
        for at in range(count):
            start = layout.test_start + tree + at
            if layout.is_oblivious[tree + at]:
                answer(layout.tests + start[0], start[1] - start[0], lanes, leaves[at])
            else:
                route(layout.tests + start[0], start[1] - start[0], lanes, leaves[at])
            values[at] = layout.values + layout.value_start[tree + at] * layout.width
        totals = by_output + forest.first_output[tree] * TILE_ROWS
        if layout.width > 1:
            add_vectors(values, leaves[0], count, n_rows, layout.width, by_output)
        elif count == TREES_AT_ONCE:
            for row in range(n_rows):
                total = totals[row]
                for at in range(TREES_AT_ONCE):
                    total += values[at][leaves[at][row]]
                totals[row] = total
        else:
            for row in range(n_rows):
                totals[row] += values[0][leaves[0][row]]
        tree += count


cdef void predict_tile(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const Layout* layout = job.layout
    cdef Py_ssize_t n_rows = (<TileReader>job.reader).rows_in(index)
    cdef Py_ssize_t n_outputs = job.n_outputs, row, output
    cdef uint8_t* lanes = job.lanes + thread * layout.n_lanes * TILE_ROWS
    cdef double* sums = job.sums + index * TILE_ROWS * n_outputs
    cdef double* by_output = job.tile_sums + thread * TILE_ROWS * max(n_outputs, layout.width)
    # Vectors are added row by row, and single values output by output.
    cdef Py_ssize_t output_step = 1 if layout.width > 1 else TILE_ROWS

    cdef const double* tile = (<TileReader>job.reader).load(index, thread)
    fill_lanes(layout, tile, (<TileReader>job.reader).stride, n_rows, lanes)
    for row in range(n_rows):
        for output in range(n_outputs):
            by_output[output * output_step + row * layout.width] = sums[row * n_outputs + output]
    add_trees(job.forest, layout, lanes, n_rows, by_output)
    for row in range(n_rows):
        for output in range(n_outputs):
            sums[row * n_outputs + output] = by_output[output * output_step + row * layout.width]


@cython.final
cdef class BytewisePredictor:
    """A forest with its lanes. It adds the same values in the same order as the tree_predictor."""

    cdef Arena arena
    cdef ForestView forest
    cdef Layout layout
    cdef readonly object columns

    def __init__(self, forest, lanes):
        cdef Arena arena = Arena()
        self.arena, self.columns = arena, lanes.columns
        self.forest = view_forest(forest, arena)
        # In a block of the arena's own, a vector lies on as few cache lines as it can.
        cdef void* values = arena.empty(lanes.values.size, sizeof(double))
        cdef const double[:, ::1] given = lanes.values
        memcpy(values, &given[0, 0], lanes.values.nbytes)
        self.layout = Layout(
            len(lanes.slot),
            len(lanes.n_edges),
            <const int32_t*>arena.keep(lanes.slot),
            plant_edge_trees(lanes.edges, starts_of(lanes.n_edges), lanes.n_edges, arena),
            <const uint8_t*>arena.keep(lanes.lookup),
            <const int64_t*>arena.keep(lanes.lookup_start),
            <const TlByteTest*>arena.keep(lanes.tests),
            <const int64_t*>arena.keep(lanes.test_start),
            <const uint8_t*>arena.keep(lanes.is_oblivious),
            <const double*>values,
            <const int64_t*>arena.keep(lanes.value_start),
            lanes.values.shape[1],
        )

    def add_values(self, table, double[:, ::1] sums, ThreadPool thread_pool):
        cdef TileReader reader = TileReader(table, self.columns, thread_pool.size, TILE_ROWS, TILE_ROWS)
        cdef Job job = Job(
            &self.forest,
            &self.layout,
            <void*>reader,
            &sums[0, 0],
            sums.shape[1],
            <uint8_t*>reader.arena.zeros(thread_pool.size * self.layout.n_lanes, TILE_ROWS),
            <double*>reader.arena.zeros(
                thread_pool.size * max(sums.shape[1], self.layout.width), TILE_ROWS * sizeof(double)
            ),
        )
        thread_pool.run_interruptibly(
            reader.count_tiles(), predict_tile, &job,
            TILE_ROWS * (reader.n_slots + self.forest.n_trees) // 8
        )
