"""Compute exact interventional SHAP values, where a tested column depends on several features.

A *hybrid* takes a coalition of features from an explained row, and the others from a background
row. A column that is derived from s features has a value for each of their 2^s coalitions. Bit j of
a coalition's number says whether the j-th of those features is in it.

The walk of a tree starts with no feature decided. Where the coalitions that are still possible go
to different children, it decides one more of the column's features, in both ways. At a leaf, the
decided features divide the value as `interventional` describes. Those amounts are summed on the way
up, and a feature gets its sum when its decision is undone. One walk serves 64 background rows,
which are the bits of a word. Every inner node must send each row to one of two children.
"""

from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t

from treelearn._model.nodes cimport LEAF, THRESHOLD, ForestView, view_forest
from treelearn._model.predict.child_selection cimport choose_child
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.thread_pool cimport ThreadPool

import numpy as np

from treelearn._data.ranks.ranks import starts_of


cdef extern from "treelearn/inspection/shapley_weights.h" nogil:
    void tl_fill_weights()
    double tl_weight(Py_ssize_t p, Py_ssize_t q)
    int tl_count_bits(uint64_t word)
    int tl_lowest_bit(uint64_t word)
    void tl_mark_above(const double* values, Py_ssize_t count, double bound, bint nan, uint64_t* to)

#: The most background rows that one call takes.
MAX_BACKGROUND_ROWS = 64

cdef enum:
    # A feature is undecided, or it is taken from one of the two rows.
    UNDECIDED = 0
    BACKGROUND = 1
    EXPLAINED = 2
    # Ctrl-C is checked after the trees that together have this many nodes.
    NODES_PER_RUN = 2000

tl_fill_weights()


# A part of the walk that is still to be done. It keeps the first `n_decided` decisions, decides
# `feature` unless `side` is UNDECIDED, and then goes on at `node` with the background `rows`.
cdef struct Step:
    uint64_t rows
    Py_ssize_t node, feature, n_decided
    int8_t side


# The scratch space of one thread.
cdef struct Workspace:
    Step* steps
    uint64_t* goes_high  # For each node and coalition, these background rows go to child 1.
    int8_t* sides  # This has an entry for each feature.
    Py_ssize_t* decided  # This lists the decided features in their order.
    # For each number of decided features, and then for each side, these are the sums over the
    # leaves that have been reached since the last of those features was decided.
    double* sums
    Py_ssize_t n_decided, n_explained  # Of those, this many are taken from the explained row.


cdef struct Job:
    ForestView forest
    const int32_t* slot_of  # This gives each column's position among the tested columns.
    const int64_t* feature_start  # Each tested column's features start here in `features`.
    const int64_t* features
    const int64_t* hybrid_start  # Each tested column starts here in a row's `hybrids`.
    const int64_t* word_start  # Each node's words start here in `goes_high`, less the root's start.
    const double* cells
    const double* background
    const double* hybrids
    const int64_t* trees  # The current run explains `n_trees` trees, which are listed here.
    Py_ssize_t n_trees, n_rows, n_background_rows, n_hybrids, n_features, n_outputs, width
    bint has_interactions
    double* results
    uint64_t* background_goes_high  # For each node of the forest, these rows go to child 1.
    Workspace* workspaces


cdef uint64_t find_high_rows(
    const ForestView* forest, Py_ssize_t node, const double* values, Py_ssize_t n_rows
) noexcept nogil:
    """Return a word with a bit for each of the values that goes to child 1."""
    cdef uint64_t word = 0
    cdef Py_ssize_t row
    if forest.kind[node] == THRESHOLD:
        tl_mark_above(values, n_rows, forest.threshold[node], forest.missing_child[node], &word)
        return word
    for row in range(n_rows):
        word |= <uint64_t>choose_child(forest, node, values[row]) << row
    return word


cdef void route_hybrids(
    const Job* job, Py_ssize_t tree, Py_ssize_t row, uint64_t* goes_high
) noexcept nogil:
    """Fill a workspace's `goes_high` for one tree and one explained row."""
    cdef const ForestView* forest = &job.forest
    cdef Py_ssize_t node, slot, coalition, last, n_rows = job.n_background_rows
    cdef const double* values
    for node in range(forest.roots[tree], forest.roots[tree + 1]):
        if forest.kind[node] == LEAF:
            continue
        slot, last = job.slot_of[forest.column[node]], job.word_start[node + 1] - 1
        last -= job.word_start[node]
        values = job.hybrids + (row * job.n_hybrids + job.hybrid_start[slot]) * n_rows
        goes_high[0] = job.background_goes_high[node]
        for coalition in range(1, last):
            goes_high[coalition] = find_high_rows(forest, node, values, n_rows)
            values += n_rows
        goes_high[last] = -<uint64_t>choose_child(forest, node, job.cells[slot * job.n_rows + row])
        goes_high += last + 1


cdef void add_interactions(
    const Job* job, const Workspace* workspace, const double* values, int count, double* results
) noexcept nogil:
    """Add what a leaf's values, times `count`, give to each pair of decided features."""
    cdef Py_ssize_t a = workspace.n_explained, c = workspace.n_decided - a, at, other, i, j, k
    cdef double weights[5]  # These are indexed by the sum of the two features' sides.
    weights[2 * EXPLAINED] = count * tl_weight(a - 2, c)
    weights[EXPLAINED + BACKGROUND] = -count * tl_weight(a - 1, c - 1)
    weights[2 * BACKGROUND] = count * tl_weight(a, c - 2)
    for k in range(job.forest.n_values):
        for at in range(workspace.n_decided if values[k] != 0 else 0):
            for other in range(at):
                i, j = workspace.decided[at], workspace.decided[other]
                results[(i * job.n_features + j) * job.n_outputs + k] += (
                    values[k] * weights[workspace.sides[i] + workspace.sides[j]]
                )


cdef inline void add_leaf(
    Workspace* workspace, const double* values, Py_ssize_t n_values, int count
) noexcept nogil:
    """Add what a leaf's values, times `count`, give to a feature of each side to the sums."""
    cdef Py_ssize_t k, a = workspace.n_explained, c = workspace.n_decided - a
    cdef double loss = count * tl_weight(a, c - 1), gain = count * tl_weight(a - 1, c)
    cdef double* sums = workspace.sums + workspace.n_decided * 2 * n_values
    for k in range(n_values):
        sums[k] -= values[k] * loss
        sums[n_values + k] += values[k] * gain


cdef inline void decide(
    Workspace* workspace, Py_ssize_t feature, int8_t side, Py_ssize_t n_values
) noexcept nogil:
    cdef Py_ssize_t k
    workspace.sides[feature], workspace.decided[workspace.n_decided] = side, feature
    workspace.n_decided += 1
    workspace.n_explained += side == EXPLAINED
    for k in range(2 * n_values):
        workspace.sums[workspace.n_decided * 2 * n_values + k] = 0


cdef inline void undo_decisions(
    const Job* job, Workspace* workspace, Py_ssize_t n_kept, Py_ssize_t n_values, double* results
) noexcept nogil:
    """Undo all but the first `n_kept` decisions, and give each of their features its sum."""
    cdef Py_ssize_t k, feature, stride = (1 + job.has_interactions * job.n_features) * job.n_outputs
    cdef double* sums
    cdef bint is_explained
    while workspace.n_decided > n_kept:
        sums = workspace.sums + workspace.n_decided * 2 * n_values
        workspace.n_decided -= 1
        feature = workspace.decided[workspace.n_decided]
        is_explained = workspace.sides[feature] == EXPLAINED
        workspace.n_explained -= is_explained
        workspace.sides[feature] = UNDECIDED
        for k in range(n_values):
            results[feature * stride + k] += sums[is_explained * n_values + k]
        for k in range(2 * n_values):
            sums[k - 2 * n_values] += sums[k]


cdef inline Step* push(
    Step* top, uint64_t rows, Py_ssize_t node, Py_ssize_t n_decided, Py_ssize_t feature, int8_t side
) noexcept nogil:
    """Put a step on the stack if it has any rows, and return the new top."""
    top[0] = Step(rows, node, feature, n_decided, side)
    return top + (rows != 0)


cdef inline Step* push_children(
    Step* top, const Step* step, Py_ssize_t low, const uint64_t* words, Py_ssize_t feature,
    int8_t side
) noexcept nogil:
    """Push what follows a step at a node of one feature, whose side may be decided already."""
    cdef Py_ssize_t own = low + (words[1] & 1), other = low + 1 - (words[1] & 1)
    cdef uint64_t parting = step.rows & (words[0] ^ words[1]) & -<uint64_t>(side != EXPLAINED)
    cdef bint is_new = side == UNDECIDED
    top = push(top, step.rows ^ parting, own, step.n_decided, feature, UNDECIDED)
    top = push(top, parting, other, step.n_decided, feature, is_new * BACKGROUND)
    return push(top, parting & -<uint64_t>is_new, own, step.n_decided, feature, EXPLAINED)


cdef inline Step* push_next_steps(
    const Job* job, const Workspace* workspace, Py_ssize_t root, const Step* step, Step* top
) noexcept nogil:
    """Push what follows a step at an inner node, and return the new top."""
    cdef Py_ssize_t at, slot = job.slot_of[job.forest.column[step.node]]
    cdef Py_ssize_t low = root + job.forest.first_child[step.node]
    cdef Py_ssize_t n_features = job.feature_start[slot + 1] - job.feature_start[slot]
    cdef const int64_t* features = job.features + job.feature_start[slot]
    cdef const uint64_t* words = (
        workspace.goes_high + job.word_start[step.node] - job.word_start[root]
    )
    if n_features == 1:
        return push_children(top, step, low, words, features[0], workspace.sides[features[0]])
    cdef uint64_t taken = 0, undecided = 0, subset, all_high, any_high
    for at in range(n_features):
        taken |= <uint64_t>(workspace.sides[features[at]] == EXPLAINED) << at
        undecided |= <uint64_t>(workspace.sides[features[at]] == UNDECIDED) << at
    all_high = any_high = words[taken]
    subset = undecided
    while subset:
        all_high, any_high = all_high & words[taken | subset], any_high | words[taken | subset]
        subset = (subset - 1) & undecided
    top = push(top, step.rows & ~any_high, low, step.n_decided, 0, UNDECIDED)
    top = push(top, step.rows & all_high, low + 1, step.n_decided, 0, UNDECIDED)
    cdef uint64_t parting = step.rows & any_high & ~all_high
    cdef Py_ssize_t feature = features[tl_lowest_bit(undecided | 1 << (n_features - 1))]
    top = push(top, parting, step.node, step.n_decided, feature, BACKGROUND)
    return push(top, parting, step.node, step.n_decided, feature, EXPLAINED)


cdef inline void walk_tree(
    const Job* job, Workspace workspace, Py_ssize_t root, Py_ssize_t n_values, double* results
) noexcept nogil:
    cdef const double* values
    cdef Step step
    cdef Step* top = push(
        workspace.steps, <uint64_t>-1 >> (64 - job.n_background_rows), root, 0, 0, UNDECIDED
    )
    while top > workspace.steps:
        top -= 1
        step = top[0]
        undo_decisions(job, &workspace, step.n_decided, n_values, results)
        if step.side != UNDECIDED:
            decide(&workspace, step.feature, step.side, n_values)
            step.n_decided += 1
        if job.forest.kind[step.node] != LEAF:
            top = push_next_steps(job, &workspace, root, &step, top)
            continue
        values = job.forest.value + step.node * n_values
        add_leaf(&workspace, values, n_values, tl_count_bits(step.rows))
        if job.has_interactions:
            add_interactions(job, &workspace, values, tl_count_bits(step.rows), results)
    undo_decisions(job, &workspace, 0, n_values, results)


cdef void route_background(void* context, Py_ssize_t index, int _thread) noexcept nogil:
    """Fill `background_goes_high` for one tree of the run."""
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t node, tree = job.trees[index], n_rows = job.n_background_rows
    for node in range(job.forest.roots[tree], job.forest.roots[tree + 1]):
        if job.forest.kind[node] != LEAF:
            job.background_goes_high[node] = find_high_rows(
                &job.forest, node, job.background + job.slot_of[job.forest.column[node]] * n_rows,
                n_rows
            )


cdef void explain_row(void* context, Py_ssize_t row, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t at, root
    cdef double* results
    for at in range(job.n_trees):
        root = job.forest.roots[job.trees[at]]
        results = job.results + row * job.width + job.forest.first_output[job.trees[at]]
        route_hybrids(job, job.trees[at], row, job.workspaces[thread].goes_high)
        # The compiler drops the loops over the values where it knows that there is only one.
        if job.forest.n_values == 1:
            walk_tree(job, job.workspaces[thread], root, 1, results)
        else:
            walk_tree(job, job.workspaces[thread], root, job.forest.n_values, results)


cdef class HybridExplainer:
    """An explainer of some trees of a forest, none of which is deeper than `depth`.

    `columns` lists the tested columns, and `features` has a tuple of features for each.
    """

    cdef Arena arena
    cdef Job job
    cdef Py_ssize_t depth, n_words
    cdef list runs

    def __init__(self, forest, trees, Py_ssize_t depth, columns, features):
        cdef Job* job = &self.job
        cdef Arena arena = Arena()
        self.arena, self.depth = arena, depth
        slot_of = np.zeros(columns.max() + 1, np.int32)
        slot_of[columns] = np.arange(len(columns))
        sizes = np.array([len(each) for each in features], np.int64)
        word_start = starts_of(np.where(forest.is_leaf, 0, 1 << sizes[slot_of[forest.column]]))
        self.n_words = np.diff(word_start[forest.roots()]).max()
        job.forest, job.slot_of = view_forest(forest, arena), <const int32_t*>arena.keep(slot_of)
        job.feature_start = <const int64_t*>arena.keep(starts_of(sizes))
        job.features = <const int64_t*>arena.keep(np.concatenate(features, dtype=np.int64))
        job.hybrid_start = <const int64_t*>arena.keep(starts_of((1 << sizes) - 2))
        job.word_start = <const int64_t*>arena.keep(word_start)
        run_of = forest.n_nodes[trees].cumsum() // NODES_PER_RUN
        self.runs = np.split(trees.astype(np.int64), np.flatnonzero(np.diff(run_of)) + 1)

    def add(self, cells, background, hybrids, results, ThreadPool thread_pool):
        """Add the sum over the background rows to `results`, whose shape says what is wanted.

        `cells` and `background` have the shape (n_tested_columns, n_rows). `hybrids` has the shape
        (n_rows, n_hybrids, n_background_rows). It holds the values of each tested column in turn,
        for all coalitions of its features but the empty and the full one.
        """
        cdef Arena arena = Arena()
        cdef Job job = self.job
        cdef Workspace* workspace
        cdef int thread
        job.cells, job.n_rows = <const double*>arena.keep(cells), cells.shape[1]
        job.background = <const double*>arena.keep(background)
        job.hybrids = <const double*>arena.keep(hybrids)
        job.n_hybrids, job.n_background_rows = hybrids.shape[1:]
        job.results, job.width = <double*>arena.keep(results), results[0].size
        job.has_interactions = results.ndim == 4
        job.n_features, job.n_outputs = results.shape[1], results.shape[results.ndim - 1]
        job.background_goes_high = <uint64_t*>arena.empty(job.forest.n_nodes, sizeof(uint64_t))
        job.workspaces = <Workspace*>arena.zeros(thread_pool.size, sizeof(Workspace))
        for thread in range(thread_pool.size):
            workspace = job.workspaces + thread
            # A step leaves at most three others on the stack, and descends or decides a feature.
            workspace.steps = <Step*>arena.empty(4 * (self.depth + job.n_features), sizeof(Step))
            workspace.goes_high = <uint64_t*>arena.empty(self.n_words, sizeof(uint64_t))
            workspace.sides = <int8_t*>arena.zeros(job.n_features, sizeof(int8_t))
            workspace.sums = <double*>arena.zeros(
                (job.n_features + 1) * 2 * job.forest.n_values, sizeof(double)
            )
            workspace.decided = <Py_ssize_t*>arena.empty(job.n_features, sizeof(Py_ssize_t))
        for trees in self.runs:
            job.trees, job.n_trees = <const int64_t*>arena.keep(trees), len(trees)
            thread_pool.run_interruptibly(len(trees), route_background, &job, self.n_words)
            thread_pool.run_interruptibly(
                job.n_rows, explain_row, &job, 64 * max(self.n_words, NODES_PER_RUN)
            )
