"""Exact Shapley values of trees, in one pass over each tree for a tile of rows.

A player is a column, or several that stand for one. Of a leaf's path, let z be the share of the
training weight that passes a player's tests, o the share of the row that does, and
f(t) = z + (o - z) t. The leaf gives the player its value times the integral, over t from 0 to 1, of
(o - z) times the other players' f. That is a polynomial, which Gauss-Legendre points integrate
exactly. Products of f are carried down the tree, and their sums over the leaves back up.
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
        Py_ssize_t n_points, double* credit
    )


# A node on the current path.
cdef struct Frame:
    Edge edge
    Py_ssize_t node, next_child, player
    Py_ssize_t earlier  # the depth of the last edge above of the same player, or 0
    int32_t chosen[ROWS]
    bint is_plain  # whether every row goes to one child


cdef struct Job:
    ForestView forest
    void* reader
    const double* branch_fractions
    const int32_t* slot_of
    const int32_t* player_of
    const int64_t* point_start  # by tree
    const int64_t* n_points
    const double* points
    Py_ssize_t n_players, n_outputs, n_frames
    double* results
    # By thread:
    Frame* frames
    Py_ssize_t* last_depths
    double* credits


cdef void enter(
    const Job* job, Frame* frame, const double* tile, Py_ssize_t stride, Py_ssize_t n_rows,
    Py_ssize_t n_points
) noexcept nogil:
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
    frame.is_plain = lowest == 0


cdef void send_rows(
    const Job* job, const Frame* frame, int32_t child, double share, const double* values,
    Py_ssize_t n_rows, const double* before, double* known
) noexcept nogil:
    cdef Py_ssize_t row
    cdef double high
    for row in range(ROWS):
        known[row] = before[row] if frame.chosen[row] == child else 0
    for row in range(0 if frame.is_plain or child == STAY else n_rows):
        if frame.chosen[row] == ALL_CHILDREN:
            known[row] = before[row] * share
        elif frame.chosen[row] == BLEND and child < 2:
            high = find_high_fraction(&job.forest, frame.node, values[row])
            known[row] = before[row] * (high if child else 1 - high)


cdef void explain_tree(
    const Job* job, Py_ssize_t tree, const double* tile, Py_ssize_t stride, Py_ssize_t n_rows,
    Frame* frames, Py_ssize_t* last_depth, double* credits
) noexcept nogil:
    cdef const ForestView* forest = &job.forest
    cdef Py_ssize_t root = forest.roots[tree], n_points = job.n_points[tree], depth = 0, column
    cdef int32_t child
    cdef double share
    cdef Frame* frame
    cdef Frame* below
    cdef const Edge* earlier
    credits += forest.first_output[tree] * ROWS
    frames.node = root
    enter(job, frames, tile, stride, n_rows, n_points)
    while True:
        frame = frames + depth
        # Rows that end at an inner node are given one more child, which has no weight.
        if frame.next_child == forest.n_children[frame.node] + (not frame.is_plain):
            if depth == 0:
                return
            depth, last_depth[frame.player] = depth - 1, frame.earlier
            tl_go_up(
                &frames[depth].edge, &frame.edge, NULL, forest.n_values, n_points,
                credits + frame.player * job.n_outputs * ROWS
            )
            continue
        below, column = frame + 1, forest.column[frame.node]
        child, below.node, share = STAY, frame.node, 0
        if frame.next_child < forest.n_children[frame.node]:
            child = frame.next_child
            below.node = root + forest.first_child[frame.node] + child
            share = job.branch_fractions[below.node]
        frame.next_child += 1
        below.player = job.player_of[column]
        below.earlier = last_depth[below.player]
        earlier = &frames[below.earlier].edge
        below.edge.unknown = earlier.unknown * share
        send_rows(
            job, frame, child, share, tile + job.slot_of[column] * stride, n_rows, earlier.known,
            below.edge.known
        )
        tl_go_down(&frame.edge, earlier, &below.edge, job.points + job.point_start[tree], n_points)
        if child == STAY or forest.kind[below.node] == LEAF:
            tl_go_up(
                &frame.edge, &below.edge, forest.value + below.node * forest.n_values,
                forest.n_values, n_points, credits + below.player * job.n_outputs * ROWS
            )
        else:
            depth = last_depth[below.player] = depth + 1
            enter(job, below, tile, stride, n_rows, n_points)


cdef void explain_tile(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const double* tile = (<TileReader>job.reader).load(index, thread)
    cdef Py_ssize_t tree, row, at, n_rows = (<TileReader>job.reader).rows_in(index)
    cdef Py_ssize_t width = job.n_players * job.n_outputs
    cdef double* credits = job.credits + thread * width * ROWS
    memset(credits, 0, width * ROWS * sizeof(double))
    for tree in range(job.forest.n_trees):
        if job.forest.kind[job.forest.roots[tree]] != LEAF:
            explain_tree(
                job, tree, tile, (<TileReader>job.reader).stride, n_rows,
                job.frames + thread * job.n_frames, job.last_depths + thread * job.n_players,
                credits
            )
    for row in range(n_rows):
        for at in range(width):
            job.results[(index * ROWS + row) * width + at] = credits[at * ROWS + row]


cdef Frame* make_frames(
    Arena arena, int n_threads, Py_ssize_t n_frames, Py_ssize_t n_points, Py_ssize_t n_values
) except NULL:
    cdef Frame* frames = <Frame*>arena.zeros(n_threads * n_frames, sizeof(Frame))
    cdef Py_ssize_t at, cell, size = n_points * ROWS
    cdef double* room = <double*>arena.empty(
        n_threads * n_frames * (2 + n_values) * size, sizeof(double)
    )
    cdef Edge* edge
    for at in range(n_threads * n_frames):
        edge = &frames[at].edge
        edge.products, edge.slopes, edge.sums = room, room + size, room + 2 * size
        room += (2 + n_values) * size
        for cell in range(0 if at % n_frames else size):
            edge.unknown = edge.known[cell % ROWS] = edge.products[cell] = 1
    return frames


def credit_players(forest, table, columns, players, Py_ssize_t n_outputs, ThreadPool thread_pool):
    """By row, player and output. `players` numbers from 0 the player of each tested column."""
    cdef Arena arena = Arena()
    cdef TileReader reader = TileReader(table, columns, thread_pool.size, ROWS, ROWS)
    cdef Py_ssize_t n_players = players.max() + 1
    slot_of, player_of = np.zeros((2, columns.max() + 1), np.int32)
    slot_of[columns], player_of[columns] = np.arange(len(columns)), players
    depths = np.maximum.reduceat(forest.depths(), forest.roots()[:forest.n_trees])
    n_points = (depths.clip(1, n_players) + 1) // 2
    counts, rule_of = np.unique(n_points, return_inverse=True)
    rules = map(np.polynomial.legendre.leggauss, counts)
    points = np.concatenate([np.r_[nodes + 1, weights] / 2 for nodes, weights in rules])
    results = np.empty((table.n_rows, n_players, n_outputs))
    cdef Py_ssize_t n_frames = depths.max() + 1
    cdef Job job = Job(
        view_forest(forest, arena), <void*>reader,
        <const double*>arena.keep(forest.branch_fractions()), <const int32_t*>arena.keep(slot_of),
        <const int32_t*>arena.keep(player_of),
        <const int64_t*>arena.keep(2 * (counts.cumsum() - counts)[rule_of]),
        <const int64_t*>arena.keep(n_points), <const double*>arena.keep(points), n_players,
        n_outputs, n_frames, <double*>arena.keep(results),
        make_frames(arena, thread_pool.size, n_frames, counts.max(), forest.value.shape[1]),
        <Py_ssize_t*>arena.zeros(thread_pool.size * n_players, sizeof(Py_ssize_t)),
        <double*>arena.empty(thread_pool.size * n_players * n_outputs * ROWS, sizeof(double)),
    )
    thread_pool.run_interruptibly(reader.count_tiles(), explain_tile, &job, ROWS * job.forest.n_nodes)
    return results
