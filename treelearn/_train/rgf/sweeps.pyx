"""The passes over the rows by which RGF changes the values of its leaves.

A sweep takes one step of coordinate descent on each leaf of each tree. For each tree, one pass over
the rows sums their gradients and hessians by leaf, and another adds the steps to their raw scores.
Each leaf has `N_PARTIAL_SUMS` pairs of sums, which its step adds up.
"""

from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.string cimport memset

from treelearn._runtime.memory cimport Arena
from treelearn._train.leaf_sums cimport N_PARTIAL_SUMS, add_steps, sum_by_leaf

import numpy as np


# These are the arrays of a `GrowingTree`. An item of `leaf_of` has `width` bytes.
cdef struct Tree:
    void* leaf_of
    int width
    Py_ssize_t n_nodes, n_leaves
    const Py_ssize_t* leaves
    double* values
    const double* matrix
    bint is_diagonal


# These are the arrays of a `ScoredRows`. `weights` may be NULL.
cdef struct Rows:
    Py_ssize_t n
    double* scores
    const float* gradients
    const float* hessians
    const double* weights


cdef Tree view_tree(tree, Arena arena) except *:
    return Tree(
        arena.keep(tree.leaf_of),
        tree.leaf_of.itemsize,
        len(tree.values),
        len(tree.leaves),
        <const Py_ssize_t*>arena.keep(np.array(tree.leaves, np.intp)),
        <double*>arena.keep(tree.values),
        <const double*>arena.keep(tree.matrix),
        tree.matrix.ndim == 1,
    )


cdef Rows view_rows(rows, Arena arena) except *:
    return Rows(
        rows.scores.size,
        <double*>arena.keep(rows.scores),
        <const float*>arena.keep(rows.gradients),
        <const float*>arena.keep(rows.hessians),
        <const double*>arena.keep(rows.data.weights),
    )


cdef void add_by_leaf(const Tree* tree, const double* amounts, Rows rows) noexcept nogil:
    """Add to each row's raw score the amount of its leaf."""
    if tree.width == 1:
        add_steps(<const uint8_t*>tree.leaf_of, rows.n, amounts, rows.scores)
    elif tree.width == 2:
        add_steps(<const uint16_t*>tree.leaf_of, rows.n, amounts, rows.scores)
    else:
        add_steps(<const uint32_t*>tree.leaf_of, rows.n, amounts, rows.scores)


cdef void sum_leaves(const Tree* tree, Rows rows, double* sums) noexcept nogil:
    cdef const void* leaves = tree.leaf_of
    memset(sums, 0, tree.n_nodes * N_PARTIAL_SUMS * 2 * sizeof(double))
    if tree.width == 1:
        sum_by_leaf(<uint8_t*>leaves, rows.n, rows.gradients, rows.hessians, rows.weights, sums)
    elif tree.width == 2:
        sum_by_leaf(<uint16_t*>leaves, rows.n, rows.gradients, rows.hessians, rows.weights, sums)
    else:
        sum_by_leaf(<uint32_t*>leaves, rows.n, rows.gradients, rows.hessians, rows.weights, sums)


cdef void step_leaves(
    const Tree* tree, const double* sums, double strength, double rate, double max_step,
    double* steps
) noexcept nogil:
    """Take a Newton step on each leaf in turn, and record it in `steps`."""
    cdef Py_ssize_t at, other, lane, leaf, n = tree.n_leaves
    cdef double slope, curvature
    for at in range(n):
        leaf = tree.leaves[at]
        curvature = strength * tree.matrix[at if tree.is_diagonal else at * n + at]
        slope = curvature * tree.values[leaf] if tree.is_diagonal else 0
        for other in range(0 if tree.is_diagonal else n):
            slope += strength * tree.matrix[at * n + other] * tree.values[tree.leaves[other]]
        for lane in range(leaf * N_PARTIAL_SUMS, (leaf + 1) * N_PARTIAL_SUMS):
            slope += sums[2 * lane]
            curvature += sums[2 * lane + 1]
        steps[leaf] = 0
        if curvature > 0:
            steps[leaf] = min(max(-rate * slope / curvature, -max_step), max_step)
        tree.values[leaf] += steps[leaf]


def correct_leaves(trees, rows, update_gradients, settings):
    """Sweep the trees `n_sweeps` times, and update their values and the rows' raw scores."""
    cdef Arena arena = Arena()
    cdef Rows view = view_rows(rows, arena)
    cdef Tree* views = <Tree*>arena.empty(len(trees), sizeof(Tree))
    cdef Py_ssize_t at, n_nodes = 0
    for at, tree in enumerate(trees):
        views[at] = view_tree(tree, arena)
        n_nodes = max(n_nodes, views[at].n_nodes)
    cdef double* sums = <double*>arena.empty(n_nodes * N_PARTIAL_SUMS * 2, sizeof(double))
    cdef double* steps = <double*>arena.empty(n_nodes, sizeof(double))
    cdef double strength = settings.strength, rate = settings.learning_rate
    cdef double max_step = settings.max_step
    for _ in range(settings.n_sweeps):
        for at in range(len(trees)):
            update_gradients()
            with nogil:
                sum_leaves(views + at, view, sums)
                step_leaves(views + at, sums, strength, rate, max_step, steps)
                add_by_leaf(views + at, steps, view)


def restore_scores(trees, rows):
    """Recompute the rows' raw scores from the values of all trees."""
    cdef Arena arena = Arena()
    cdef Rows view = view_rows(rows, arena)
    cdef Tree own
    memset(view.scores, 0, view.n * sizeof(double))
    for tree in trees:
        own = view_tree(tree, arena)
        with nogil:
            add_by_leaf(&own, own.values, view)


def move_rows(const uint32_t[::1] moved, uint32_t child, double step, leaf_of, scores):
    """Put some rows into a new leaf, and add its step to their raw scores."""
    cdef Arena arena = Arena()
    cdef double* raw_scores = <double*>arena.keep(scores)
    cdef void* leaves = arena.keep(leaf_of)
    cdef int width = leaf_of.itemsize
    cdef Py_ssize_t at
    with nogil:
        for at in range(moved.shape[0]):
            raw_scores[moved[at]] += step
            if width == 1:
                (<uint8_t*>leaves)[moved[at]] = child
            elif width == 2:
                (<uint16_t*>leaves)[moved[at]] = child
            else:
                (<uint32_t*>leaves)[moved[at]] = child
