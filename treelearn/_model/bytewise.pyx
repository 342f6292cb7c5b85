"""Predict with many small binary trees: one vector pass per node moves a whole tile of rows."""

cimport cython
from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from treelearn._data.sorting cimport count_edges_below
from treelearn._data.views cimport TileReader
from treelearn._model.nodes cimport ForestView, view_forest
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.team cimport Team


cdef extern from "treelearn/_model/bytewise.h" nogil:
    enum: TILE_ROWS "TL_TILE_ROWS"
    ctypedef struct TlByteTest:
        pass
    void route "tl_route"(const TlByteTest*, Py_ssize_t, const uint8_t* lanes, uint8_t* leaves)

cdef enum:
    MISSING = 255
    EDGES_PER_LANE = 255


# The arrays of `Lanes`.
cdef struct Layout:
    Py_ssize_t n_lanes, n_threshold_lanes
    const int32_t* slot
    const double* edges
    const int32_t* depth
    const uint8_t* lookup
    const int64_t* lookup_start
    const TlByteTest* tests
    const int64_t* test_start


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
            count_edges_below(
                layout.edges + lane * EDGES_PER_LANE, layout.depth[lane], values, n_rows, MISSING,
                position
            )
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


cdef void predict_tile(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const ForestView* forest = job.forest
    cdef const Layout* layout = job.layout
    cdef Py_ssize_t n_rows = (<TileReader>job.reader).rows_in(index)
    cdef Py_ssize_t n_outputs = job.n_outputs, n_values = forest.n_values, tree, row, output
    cdef uint8_t* lanes = job.lanes + thread * layout.n_lanes * TILE_ROWS
    cdef double* sums = job.sums + index * TILE_ROWS * n_outputs
    cdef double* by_output = job.tile_sums + thread * TILE_ROWS * n_outputs
    cdef uint8_t leaves[TILE_ROWS]
    cdef const double* values
    cdef double* totals

    cdef const double* tile = (<TileReader>job.reader).load(index, thread)
    fill_lanes(layout, tile, (<TileReader>job.reader).stride, n_rows, lanes)
    for row in range(n_rows):
        for output in range(n_outputs):
            by_output[output * TILE_ROWS + row] = sums[row * n_outputs + output]
    for tree in range(forest.n_trees):
        route(
            layout.tests + layout.test_start[tree],
            layout.test_start[tree + 1] - layout.test_start[tree], lanes, leaves
        )
        for output in range(n_values):
            values = forest.value + forest.roots[tree] * n_values + output
            totals = by_output + (forest.first_output[tree] + output) * TILE_ROWS
            for row in range(n_rows):
                totals[row] += values[leaves[row] * n_values]
    for row in range(n_rows):
        for output in range(n_outputs):
            sums[row * n_outputs + output] = by_output[output * TILE_ROWS + row]


@cython.final
cdef class BytewisePredictor:
    """A forest with its lanes. It adds the same values in the same order as the walker."""

    cdef Arena arena
    cdef ForestView forest
    cdef Layout layout
    cdef readonly object columns

    def __init__(self, forest, lanes):
        cdef Arena arena = Arena()
        self.arena, self.columns = arena, lanes.columns
        self.forest = view_forest(forest, arena)
        self.layout = Layout(
            len(lanes.slot),
            len(lanes.edges),
            <const int32_t*>arena.keep(lanes.slot),
            <const double*>arena.keep(lanes.edges),
            <const int32_t*>arena.keep(lanes.depth),
            <const uint8_t*>arena.keep(lanes.lookup),
            <const int64_t*>arena.keep(lanes.lookup_start),
            <const TlByteTest*>arena.keep(lanes.tests),
            <const int64_t*>arena.keep(lanes.test_start),
        )

    def add_values(self, table, double[:, ::1] sums, Team team):
        cdef TileReader reader = TileReader(table, self.columns, team.size, TILE_ROWS, TILE_ROWS)
        cdef Job job = Job(
            &self.forest,
            &self.layout,
            <void*>reader,
            &sums[0, 0],
            sums.shape[1],
            <uint8_t*>reader.arena.zeros(team.size * self.layout.n_lanes, TILE_ROWS),
            <double*>reader.arena.empty(team.size * sums.shape[1], TILE_ROWS * sizeof(double)),
        )
        team.run_interruptibly(
            reader.count_tiles(), predict_tile, &job,
            TILE_ROWS * (reader.n_slots + self.forest.n_trees) // 8
        )
