"""Compute exact SHAP values of trees, in one pass over each tree for each tile of rows.

A *feature* is what gets a SHAP value: a column, or several columns that stand for the same thing.
For one leaf and one feature, let z be the fraction of the training weight that passes the feature's
tests on the path to the leaf, let o be the fraction of the row that passes them, and let
f(t) = z + (o - z) t. The leaf gives the feature its value times the integral, over t from 0 to 1,
of (o - z) times the product of the other features' f. The integrand is a polynomial, so
Gauss-Legendre quadrature is exact. The products of f are carried down the tree, and their sums over
the leaves are carried back up.

The interaction of two features is the same integral with (o - z) in place of f for both. A node
therefore pairs the terms of its own feature with the ratio (o - z) / f of each feature above it.
Against a background row, z is the fraction of that row that passes, and nothing else changes.

Each thread walks a tree depth first with a stack of frames, one for each depth. It accumulates the
totals of its tile by feature, then by output, then by row, and transposes them at the end.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from treelearn._data.views cimport TileReader
from treelearn._model.predict.child_selection cimport BLEND, choose_child, find_high_fraction
from treelearn._model.nodes cimport LEAF, ALL_CHILDREN, STAY, THRESHOLD, ForestView, view_forest
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.thread_pool cimport ThreadPool

import functools

import numpy as np


cdef extern from "treelearn/inspection/shapley.h" nogil:
    enum: ROWS "TL_TILE_ROWS"
    ctypedef struct Edge "TlEdge":
        double unknown
        double known[ROWS]
        double* products
        double* slopes
        double* sums
        double* ratios
        double* terms
    void tl_go_down(
        const Edge* above, const Edge* earlier, Edge* edge, const double* points, Py_ssize_t n
    )
    void tl_go_up(
        Edge* above, const Edge* edge, const double* leaf_values, Py_ssize_t n_values,
        Py_ssize_t n_points, double* shap_values
    )
    void tl_find_ratios(Edge* edge, const double* points, Py_ssize_t n_points)
    void tl_add_interaction(
        const Edge* edge, const Edge* other, Py_ssize_t n_values, Py_ssize_t n_points,
        Py_ssize_t n_rows, double* totals
    )


# A node on the current path, with the edge that leads to it.
cdef struct Frame:
    Edge edge
    Py_ssize_t node, next_child, feature
    Py_ssize_t earlier  # This is the depth of the last edge above with the same feature, or 0.
    int32_t chosen[ROWS]  # Each row goes to this child, or to ALL_CHILDREN, STAY or BLEND.
    int32_t unknown_choice  # A row goes here if the node's feature is left out.
    bint is_undivided  # This is true if each row goes to exactly one child.


# A tile of rows from a TileReader, and the background row that they are compared with, or NULL.
cdef struct Rows:
    const double* tile
    Py_ssize_t stride, n_rows
    const double* background


cdef struct Job:
    ForestView forest
    void* reader  # This is a TileReader.
    const double* branch_fractions
    const int32_t* slot_of  # This gives each column's position in a tile.
    const int32_t* feature_of  # This gives each column's feature.
    const int64_t* point_start  # Each tree's quadrature points start here in `points`.
    const int64_t* n_points  # Each tree needs this many points.
    const double* points
    const double* background
    Py_ssize_t n_background_rows
    bint has_interactions
    Py_ssize_t n_features, n_outputs, n_frames
    Py_ssize_t width, stride  # A row has `width` results, which lie `stride` apart in `totals`.
    double* results
    # Each thread has its own section of the following arrays.
    Frame* frames
    Py_ssize_t* last_depths  # Each feature was last tested at this depth of the path, or 0.
    double* totals


cdef void enter_node(
    const Job* job, Frame* frame, const Rows* rows, Py_ssize_t n_points
) noexcept nogil:
    """Clear the sums of a frame whose node is set, and choose each row's child."""
    cdef const ForestView* forest = &job.forest
    cdef Py_ssize_t row, node = frame.node, slot = job.slot_of[forest.column[node]]
    cdef const double* values = rows.tile + slot * rows.stride
    cdef double threshold = forest.threshold[node]
    cdef int32_t missing = forest.missing_child[node], lowest = 0
    frame.next_child = 0
    memset(frame.edge.sums, 0, forest.n_values * n_points * ROWS * sizeof(double))
    if job.has_interactions:
        memset(frame.edge.terms, 0, forest.n_values * n_points * ROWS * sizeof(double))
    if forest.kind[node] == THRESHOLD:
        for row in range(rows.n_rows):
            frame.chosen[row] = values[row] > threshold if values[row] == values[row] else missing
    else:
        for row in range(rows.n_rows):
            frame.chosen[row] = choose_child(forest, node, values[row])
    frame.unknown_choice = ALL_CHILDREN
    if rows.background != NULL:
        lowest = frame.unknown_choice = choose_child(forest, node, rows.background[slot])
    for row in range(rows.n_rows):
        lowest = min(lowest, frame.chosen[row])
    frame.is_undivided = lowest >= 0


cdef inline double find_fraction(
    const Job* job, Py_ssize_t node, int32_t choice, const double* value, int32_t child,
    Py_ssize_t child_node
) noexcept nogil:
    """Return the fraction of a row that goes to `child`, given the result of `choose_child`."""
    cdef double high
    if choice == ALL_CHILDREN and child != STAY:
        return job.branch_fractions[child_node]
    if choice == BLEND and 0 <= child < 2:
        high = find_high_fraction(&job.forest, node, value[0])
        return high if child else 1 - high
    return choice == child


cdef bint find_fractions(
    const Job* job, const Frame* frame, int32_t child, const Rows* rows, const Edge* earlier,
    Frame* below
) noexcept nogil:
    """Set z and o on the edge to `child`, and return whether any of them is more than 0."""
    cdef Py_ssize_t row, slot = job.slot_of[job.forest.column[frame.node]]
    cdef const double* values = rows.tile + slot * rows.stride
    cdef const double* before = earlier.known
    cdef double* known = below.edge.known
    cdef const double* unknown = rows.background + slot if rows.background != NULL else NULL
    below.edge.unknown = earlier.unknown * find_fraction(
        job, frame.node, frame.unknown_choice, unknown, child, below.node
    )
    for row in range(ROWS):
        known[row] = before[row] if frame.chosen[row] == child else 0
    for row in range(0 if frame.is_undivided else rows.n_rows):
        known[row] = before[row] * find_fraction(
            job, frame.node, frame.chosen[row], values + row, child, below.node
        )
    if below.edge.unknown > 0:
        return True
    for row in range(rows.n_rows):
        if known[row] > 0:
            return True
    return False


cdef void add_interactions(
    const Job* job, const Frame* frames, Py_ssize_t depth, const Py_ssize_t* last_depth,
    Py_ssize_t n_points, double* totals
) noexcept nogil:
    """Add a finished node's part of its feature's SHAP value, and of that feature's interactions.

    The ratios of the root's frame are 1, so pairing the node with it gives the SHAP value.
    """
    cdef Py_ssize_t above, other, feature = job.feature_of[job.forest.column[frames[depth].node]]
    for above in range(depth + 1):
        other = frames[above].feature if above else feature
        if above == 0 or (other != feature and last_depth[other] == above):
            tl_add_interaction(
                &frames[depth].edge, &frames[above].edge, job.forest.n_values, n_points, job.stride,
                totals + (feature * job.n_features + other) * job.n_outputs * job.stride
            )


cdef void explain_tree(
    const Job* job, Py_ssize_t tree, const Rows* rows, Frame* frames, Py_ssize_t* last_depth,
    double* totals
) noexcept nogil:
    """Add one tree's part of the results for a tile of rows to `totals`."""
    cdef const ForestView* forest = &job.forest
    cdef Py_ssize_t root = forest.roots[tree], n_points = job.n_points[tree], depth = 0
    cdef const double* points = job.points + job.point_start[tree]
    cdef const double* leaf_values
    cdef int32_t child
    cdef Frame* frame
    cdef Frame* below
    totals += forest.first_output[tree] * job.stride
    frames.node = root
    enter_node(job, frames, rows, n_points)
    while True:
        frame = frames + depth
        # Rows that end at an inner node are given one more child, which has no weight.
        if frame.next_child == forest.n_children[frame.node] + (not frame.is_undivided):
            if job.has_interactions:
                add_interactions(job, frames, depth, last_depth, n_points, totals)
            if depth == 0:
                return
            below, leaf_values = frame, NULL
            depth, last_depth[frame.feature] = depth - 1, frame.earlier
        else:
            below = frame + 1
            child, below.node = STAY, frame.node
            if frame.next_child < forest.n_children[frame.node]:
                child = frame.next_child
                below.node = root + forest.first_child[frame.node] + child
            frame.next_child += 1
            below.feature = job.feature_of[forest.column[frame.node]]
            below.earlier = last_depth[below.feature]
            if not find_fractions(job, frame, child, rows, &frames[below.earlier].edge, below):
                continue
            tl_go_down(&frame.edge, &frames[below.earlier].edge, &below.edge, points, n_points)
            if child != STAY and forest.kind[below.node] != LEAF:
                depth = last_depth[below.feature] = depth + 1
                enter_node(job, below, rows, n_points)
                if job.has_interactions:
                    tl_find_ratios(&below.edge, points, n_points)
                continue
            leaf_values = forest.value + below.node * forest.n_values
        tl_go_up(
            &frames[depth].edge, &below.edge, leaf_values, forest.n_values, n_points,
            NULL if job.has_interactions else totals + below.feature * job.n_outputs * ROWS
        )


cdef void explain_tile(void* context, Py_ssize_t index, int thread) noexcept nogil:
    """Explain one tile of rows, and write its totals to the results."""
    cdef const Job* job = <Job*>context
    cdef Rows rows = Rows(
        (<TileReader>job.reader).load(index, thread), (<TileReader>job.reader).stride,
        (<TileReader>job.reader).rows_in(index), NULL
    )
    cdef Py_ssize_t tree, row, at
    cdef double* totals = job.totals + thread * job.width * job.stride
    memset(totals, 0, job.width * job.stride * sizeof(double))
    for row in range(max(job.n_background_rows, 1)):
        if job.n_background_rows:
            rows.background = job.background + row * (<TileReader>job.reader).n_slots
        for tree in range(job.forest.n_trees):
            if job.forest.kind[job.forest.roots[tree]] != LEAF:
                explain_tree(
                    job, tree, &rows, job.frames + thread * job.n_frames,
                    job.last_depths + thread * job.n_features, totals
                )
    for row in range(rows.n_rows):
        for at in range(job.width):
            job.results[(index * ROWS + row) * job.width + at] = totals[at * job.stride + row]


cdef Frame* make_frames(
    Arena arena, int n_threads, Py_ssize_t n_frames, Py_ssize_t n_points, Py_ssize_t n_values,
    bint has_interactions
) except NULL:
    """Allocate a stack of frames for each thread. Every factor in a root's frame is 1."""
    cdef Frame* frames = <Frame*>arena.zeros(n_threads * n_frames, sizeof(Frame))
    cdef Py_ssize_t at, entry, size = n_points * ROWS
    cdef Py_ssize_t n_arrays = 2 + n_values + has_interactions * (1 + n_values)
    cdef double* buffer = <double*>arena.empty(
        n_threads * n_frames * n_arrays * size, sizeof(double)
    )
    cdef Edge* edge
    for at in range(n_threads * n_frames):
        edge = &frames[at].edge
        edge.products, edge.slopes, edge.sums = buffer, buffer + size, buffer + 2 * size
        if has_interactions:
            edge.ratios = edge.sums + n_values * size
            edge.terms = edge.ratios + size
        buffer += n_arrays * size
        for entry in range(0 if at % n_frames else size):
            edge.unknown = edge.known[entry % ROWS] = edge.products[entry] = 1
            if has_interactions:
                edge.ratios[entry] = 1
    return frames


@functools.cache
def list_points(count):
    """Return the points of Gauss-Legendre quadrature from 0 to 1, followed by their weights."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return np.r_[nodes + 1, weights] / 2


def explain_features(
    forest, table, columns, features, Py_ssize_t n_outputs, ThreadPool thread_pool, *,
    bint interactions=False, background=None
):
    """Return the SHAP values, with or without interactions, as the package's docstring lays out.

    `columns` lists the tested columns, and `features` gives the feature of each, counting from 0.
    `background` has a row for each background row and a cell for each of `columns`. The result is
    then the sum over those rows.
    """
    cdef Arena arena = Arena()
    cdef TileReader reader = TileReader(table, columns, thread_pool.size, ROWS, ROWS)
    cdef Py_ssize_t n_features = features.max() + 1
    cdef int n_threads = thread_pool.size
    slot_of, feature_of = np.zeros((2, columns.max() + 1), np.int32)
    slot_of[columns], feature_of[columns] = np.arange(len(columns)), features
    depths = np.maximum.reduceat(forest.depths(), forest.roots()[:forest.n_trees])
    # The polynomial's degree is less than the number of features on a path, and n points are exact
    # up to the degree 2 n - 1.
    n_points = (depths.clip(1, n_features) + 1) // 2
    counts, grid_of = np.unique(n_points, return_inverse=True)
    points = np.concatenate([list_points(count) for count in counts.tolist()])
    results = np.empty((table.n_rows, *[n_features] * (1 + interactions), n_outputs))
    background = np.ascontiguousarray(np.empty(0) if background is None else background, float)
    cdef Py_ssize_t n_frames = depths.max() + 1, width = results[0].size
    # A tile of interactions can be large, so it has no room for more rows than the table has.
    cdef Py_ssize_t stride = min(table.n_rows, ROWS) if interactions else ROWS
    cdef Job job = Job(
        view_forest(forest, arena), <void*>reader,
        <const double*>arena.keep(forest.branch_fractions()), <const int32_t*>arena.keep(slot_of),
        <const int32_t*>arena.keep(feature_of),
        <const int64_t*>arena.keep(2 * (counts.cumsum() - counts)[grid_of]),
        <const int64_t*>arena.keep(n_points), <const double*>arena.keep(points),
        <const double*>arena.keep(background), len(background), interactions, n_features,
        n_outputs, n_frames, width, stride, <double*>arena.keep(results),
        make_frames(arena, n_threads, n_frames, counts.max(), forest.value.shape[1], interactions),
        <Py_ssize_t*>arena.zeros(n_threads * n_features, sizeof(Py_ssize_t)),
        <double*>arena.empty(n_threads * width * stride, sizeof(double)),
    )
    thread_pool.run_interruptibly(
        reader.count_tiles(), explain_tile, &job,
        ROWS * job.forest.n_nodes * max(len(background), 1) * (n_frames if interactions else 1)
    )
    return results
