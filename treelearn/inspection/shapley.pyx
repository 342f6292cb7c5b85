"""Compute exact SHAP values of trees, in one pass over each tree for each tile of rows.

A *feature* is what gets a SHAP value: a column, or several columns that stand for the same thing.
For one leaf and one feature, let z be the fraction of the training weight that passes the feature's
tests on the path to the leaf, let o be the fraction of the row that passes them, and let
f(t) = z + (o - z) t. The leaf gives the feature its value times the integral, over t from 0 to 1,
of (o - z) times the product of the other features' f. The integrand is a polynomial, so
Gauss-Legendre quadrature is exact. The products of f are carried down the tree, and their sums over
the leaves are carried back up.

Each thread walks a tree depth first with a stack of frames, one for each depth. It accumulates the
SHAP values of its tile by feature, then by output, then by row, and transposes them at the end.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from treelearn._data.views cimport TileReader
from treelearn._model.predict.child_selection cimport BLEND, choose_child, find_high_fraction
from treelearn._model.nodes cimport LEAF, ALL_CHILDREN, STAY, THRESHOLD, ForestView, view_forest
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.thread_pool cimport ThreadPool

import numpy as np


cdef extern from "treelearn/inspection/shapley.h" nogil:
    enum: ROWS "TL_TILE_ROWS"
    ctypedef struct Edge "TlEdge":
        double unknown
        double known[ROWS]
        double* products
        double* slopes
        double* sums
    void tl_go_down(
        const Edge* above, const Edge* earlier, Edge* edge, const double* points, Py_ssize_t n
    )
    void tl_go_up(
        Edge* above, const Edge* edge, const double* leaf_values, Py_ssize_t n_values,
        Py_ssize_t n_points, double* shap_values
    )


# A node on the current path, with the edge that leads to it.
cdef struct Frame:
    Edge edge
    Py_ssize_t node, next_child, feature
    Py_ssize_t earlier  # This is the depth of the last edge above with the same feature, or 0.
    int32_t chosen[ROWS]  # Each row goes to this child, or to ALL_CHILDREN, STAY or BLEND.
    bint is_undivided  # This is true if each row goes to exactly one child.


cdef struct Job:
    ForestView forest
    void* reader  # This is a TileReader.
    const double* branch_fractions
    const int32_t* slot_of  # This gives each column's position in a tile.
    const int32_t* feature_of  # This gives each column's feature.
    const int64_t* point_start  # Each tree's quadrature points start here in `points`.
    const int64_t* n_points  # Each tree needs this many points.
    const double* points
    Py_ssize_t n_features, n_outputs, n_frames
    double* results
    # Each thread has its own section of the following arrays.
    Frame* frames
    Py_ssize_t* last_depths  # Each feature was last tested at this depth of the path, or 0.
    double* shap_values


cdef void enter_node(
    const Job* job, Frame* frame, const double* tile, Py_ssize_t stride, Py_ssize_t n_rows,
    Py_ssize_t n_points
) noexcept nogil:
    """Clear the sums of a frame whose node is set, and choose each row's child."""
    cdef const ForestView* forest = &job.forest
    cdef Py_ssize_t row, node = frame.node
    cdef const double* values = tile + job.slot_of[forest.column[node]] * stride
    cdef double threshold = forest.threshold[node]
    cdef int32_t missing = forest.missing_child[node], lowest = 0
    frame.next_child = 0
    memset(frame.edge.sums, 0, forest.n_values * n_points * ROWS * sizeof(double))
    if forest.kind[node] == THRESHOLD:
        for row in range(n_rows):
            frame.chosen[row] = values[row] > threshold if values[row] == values[row] else missing
    else:
        for row in range(n_rows):
            frame.chosen[row] = choose_child(forest, node, values[row])
    for row in range(n_rows):
        lowest = min(lowest, frame.chosen[row])
    frame.is_undivided = lowest == 0


cdef void find_known_fractions(
    const Job* job, const Frame* frame, int32_t child, double fraction, const double* values,
    Py_ssize_t n_rows, const double* before, double* known
) noexcept nogil:
    """Set `known` to `before` times the fraction of each row that goes to `child`."""
    cdef Py_ssize_t row
    cdef double high
    for row in range(ROWS):
        known[row] = before[row] if frame.chosen[row] == child else 0
    for row in range(0 if frame.is_undivided or child == STAY else n_rows):
        if frame.chosen[row] == ALL_CHILDREN:
            known[row] = before[row] * fraction
        elif frame.chosen[row] == BLEND and child < 2:
            high = find_high_fraction(&job.forest, frame.node, values[row])
            known[row] = before[row] * (high if child else 1 - high)


cdef void explain_tree(
    const Job* job, Py_ssize_t tree, const double* tile, Py_ssize_t stride, Py_ssize_t n_rows,
    Frame* frames, Py_ssize_t* last_depth, double* shap_values
) noexcept nogil:
    """Add one tree's SHAP values for a tile of rows to `shap_values`."""
    cdef const ForestView* forest = &job.forest
    cdef Py_ssize_t root = forest.roots[tree], n_points = job.n_points[tree], depth = 0, column
    cdef int32_t child
    cdef double fraction
    cdef Frame* frame
    cdef Frame* below
    cdef const Edge* earlier
    shap_values += forest.first_output[tree] * ROWS
    frames.node = root
    enter_node(job, frames, tile, stride, n_rows, n_points)
    while True:
        frame = frames + depth
        # Rows that end at an inner node are given one more child, which has no weight.
        if frame.next_child == forest.n_children[frame.node] + (not frame.is_undivided):
            if depth == 0:
                return
            depth, last_depth[frame.feature] = depth - 1, frame.earlier
            tl_go_up(
                &frames[depth].edge, &frame.edge, NULL, forest.n_values, n_points,
                shap_values + frame.feature * job.n_outputs * ROWS
            )
            continue
        below, column = frame + 1, forest.column[frame.node]
        child, below.node, fraction = STAY, frame.node, 0
        if frame.next_child < forest.n_children[frame.node]:
            child = frame.next_child
            below.node = root + forest.first_child[frame.node] + child
            fraction = job.branch_fractions[below.node]
        frame.next_child += 1
        below.feature = job.feature_of[column]
        below.earlier = last_depth[below.feature]
        earlier = &frames[below.earlier].edge
        below.edge.unknown = earlier.unknown * fraction
        find_known_fractions(
            job, frame, child, fraction, tile + job.slot_of[column] * stride, n_rows,
            earlier.known, below.edge.known
        )
        tl_go_down(&frame.edge, earlier, &below.edge, job.points + job.point_start[tree], n_points)
        if child == STAY or forest.kind[below.node] == LEAF:
            tl_go_up(
                &frame.edge, &below.edge, forest.value + below.node * forest.n_values,
                forest.n_values, n_points, shap_values + below.feature * job.n_outputs * ROWS
            )
        else:
            depth = last_depth[below.feature] = depth + 1
            enter_node(job, below, tile, stride, n_rows, n_points)


cdef void explain_tile(void* context, Py_ssize_t index, int thread) noexcept nogil:
    """Compute the SHAP values of one tile of rows, and write them to the results."""
    cdef const Job* job = <Job*>context
    cdef const double* tile = (<TileReader>job.reader).load(index, thread)
    cdef Py_ssize_t tree, row, at, n_rows = (<TileReader>job.reader).rows_in(index)
    cdef Py_ssize_t width = job.n_features * job.n_outputs
    cdef double* shap_values = job.shap_values + thread * width * ROWS
    memset(shap_values, 0, width * ROWS * sizeof(double))
    for tree in range(job.forest.n_trees):
        if job.forest.kind[job.forest.roots[tree]] != LEAF:
            explain_tree(
                job, tree, tile, (<TileReader>job.reader).stride, n_rows,
                job.frames + thread * job.n_frames, job.last_depths + thread * job.n_features,
                shap_values
            )
    for row in range(n_rows):
        for at in range(width):
            job.results[(index * ROWS + row) * width + at] = shap_values[at * ROWS + row]


cdef Frame* make_frames(
    Arena arena, int n_threads, Py_ssize_t n_frames, Py_ssize_t n_points, Py_ssize_t n_values
) except NULL:
    """Allocate a stack of frames for each thread. Every factor in a root's frame is 1."""
    cdef Frame* frames = <Frame*>arena.zeros(n_threads * n_frames, sizeof(Frame))
    cdef Py_ssize_t at, entry, size = n_points * ROWS
    cdef double* buffer = <double*>arena.empty(
        n_threads * n_frames * (2 + n_values) * size, sizeof(double)
    )
    cdef Edge* edge
    for at in range(n_threads * n_frames):
        edge = &frames[at].edge
        edge.products, edge.slopes, edge.sums = buffer, buffer + size, buffer + 2 * size
        buffer += (2 + n_values) * size
        for entry in range(0 if at % n_frames else size):
            edge.unknown = edge.known[entry % ROWS] = edge.products[entry] = 1
    return frames


def explain_features(
    forest, table, columns, features, Py_ssize_t n_outputs, ThreadPool thread_pool
):
    """Return the SHAP values, with the shape (n_rows, n_features, n_outputs).

    `columns` lists the tested columns, and `features` gives the feature of each, counting from 0.
    """
    cdef Arena arena = Arena()
    cdef TileReader reader = TileReader(table, columns, thread_pool.size, ROWS, ROWS)
    cdef Py_ssize_t n_features = features.max() + 1
    slot_of, feature_of = np.zeros((2, columns.max() + 1), np.int32)
    slot_of[columns], feature_of[columns] = np.arange(len(columns)), features
    depths = np.maximum.reduceat(forest.depths(), forest.roots()[:forest.n_trees])
    # The polynomial's degree is less than the number of features on a path, and n points are exact
    # up to the degree 2 n - 1.
    n_points = (depths.clip(1, n_features) + 1) // 2
    counts, grid_of = np.unique(n_points, return_inverse=True)
    grids = map(np.polynomial.legendre.leggauss, counts)
    points = np.concatenate([np.r_[nodes + 1, weights] / 2 for nodes, weights in grids])
    results = np.empty((table.n_rows, n_features, n_outputs))
    cdef Py_ssize_t n_frames = depths.max() + 1
    cdef Job job = Job(
        view_forest(forest, arena), <void*>reader,
        <const double*>arena.keep(forest.branch_fractions()), <const int32_t*>arena.keep(slot_of),
        <const int32_t*>arena.keep(feature_of),
        <const int64_t*>arena.keep(2 * (counts.cumsum() - counts)[grid_of]),
        <const int64_t*>arena.keep(n_points), <const double*>arena.keep(points), n_features,
        n_outputs, n_frames, <double*>arena.keep(results),
        make_frames(arena, thread_pool.size, n_frames, counts.max(), forest.value.shape[1]),
        <Py_ssize_t*>arena.zeros(thread_pool.size * n_features, sizeof(Py_ssize_t)),
        <double*>arena.empty(thread_pool.size * n_features * n_outputs * ROWS, sizeof(double)),
    )
    thread_pool.run_interruptibly(
        reader.count_tiles(), explain_tile, &job, ROWS * job.forest.n_nodes
    )
    return results
