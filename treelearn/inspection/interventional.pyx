"""Compute exact interventional SHAP values, for many pairs of rows at once.

At a node, a row's *pattern* has a bit for each feature of the path, which is set if the row fails
one of that feature's tests. An explained row and a background row are *compatible* if no feature is
failed by both. The node is then reached by a *hybrid*, which is a row that has each feature from
one of the two. It must take from the explained row the a features that the background row fails,
and from the background row the c that the other fails.
With w(p, q) = p! q! / (p + q + 1)!, a leaf gives its value times w(a - 1, c) to each of the former,
and takes its value times w(a, c - 1) from each of the latter. The interaction index of two of these
features is the same with both left out of the counts, and is negative if one is of each kind.

Each thread walks a tree depth first with a tile of explained rows. A row keeps its compatible rows
as a bit set, which one AND narrows at each edge, and a row that has none is dropped. At a leaf,
rows of equal patterns are handled once, so a shallow tree costs little more for a large background
than for a small one. No row may be divided among children.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from treelearn._model.nodes cimport LEAF, STAY, THRESHOLD, ForestView, view_forest
from treelearn._model.predict.child_selection cimport choose_child
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.thread_pool cimport ThreadPool

import numpy as np


cdef extern from "treelearn/inspection/interventional.h" nogil:
    enum: TL_MAX_ROWS, TL_MAX_FEATURES
    ctypedef struct Rows "TlRows":
        Py_ssize_t n_rows
        int32_t* rows
        int32_t* chosen
        uint64_t* patterns
    ctypedef struct Pairs "TlPairs":
        Rows explained, background
        uint64_t* compatible
    ctypedef struct Groups "TlGroups":
        Py_ssize_t n_groups
        int32_t* group_of
    ctypedef struct Leaf "TlLeaf":
        Groups groups
    void tl_fill_weights()
    void tl_follow(const Pairs* above, Pairs* below, int32_t child, int bit, Py_ssize_t n_words)
    void tl_enter_leaf(const Pairs* pairs, int n_features, Leaf* leaf)
    void tl_add_values(
        const Pairs* pairs, const Leaf* leaf, Py_ssize_t n_words, int n_features,
        const double* values, Py_ssize_t n_values, double* by_group, double* totals,
        Py_ssize_t stride
    )
    void tl_find_interactions(
        const Pairs* pairs, const Leaf* leaf, Py_ssize_t n_words, int n_features, Py_ssize_t group,
        double* indices
    )

#: The most background rows that one call takes, and the most features that a path may test.
MAX_BACKGROUND_ROWS, MAX_PATH_FEATURES = TL_MAX_ROWS, TL_MAX_FEATURES

cdef enum:
    # Ctrl-C is checked after the trees that together have this many nodes.
    NODES_PER_RUN = 2000
    # A tile has fewer rows if one thread's frames or totals would have more entries than this.
    MAX_TILE_ENTRIES = 1000000

tl_fill_weights()


# A node on the current path.
cdef struct Frame:
    Pairs pairs
    Py_ssize_t node, next_child
    int bit  # The node's feature has this bit in the patterns.
    int n_features_above  # The nodes above test this many features.


# The scratch space of one thread.
cdef struct Workspace:
    Frame* frames
    Leaf* leaf
    Py_ssize_t features[TL_MAX_FEATURES]  # Each bit stands for this feature.
    double* by_group  # A leaf of value 1 gives these SHAP values, by group and then by bit.
    double* totals  # These are the SHAP values by row, value and bit, for the current path.
    double* indices  # These are one group's interaction indices, by two bits.
    int32_t* next_in_group  # This links the rows of each group, which start at `last_of_group`.
    int32_t* last_of_group


cdef struct Job:
    ForestView forest
    const uint8_t* can_end
    const int32_t* slot_of  # This gives each column's position in `cells` and in `background`.
    const int32_t* feature_of
    const double* cells
    const double* background
    const int64_t* trees  # The current run explains `n_trees` trees, which are listed here.
    Py_ssize_t n_trees, n_rows, tile_rows, n_background_rows, n_words, n_features, n_outputs
    Py_ssize_t stride  # Each row and value has this many entries in `totals`.
    bint has_interactions
    Py_ssize_t width  # Each row has this many results.
    double* results
    Workspace* workspaces


cdef void choose_children(
    const ForestView* forest, Py_ssize_t node, const double* cells, Rows* rows
) noexcept nogil:
    cdef Py_ssize_t at
    cdef double value, threshold = forest.threshold[node]
    cdef int32_t missing = forest.missing_child[node]
    if forest.kind[node] == THRESHOLD:
        for at in range(rows.n_rows):
            value = cells[rows.rows[at]]
            rows.chosen[at] = (value > threshold) + (value != value) * missing
    else:
        for at in range(rows.n_rows):
            rows.chosen[at] = choose_child(forest, node, cells[rows.rows[at]])


cdef void enter_node(
    const Job* job, Workspace* workspace, Frame* frame, const double* tile
) noexcept nogil:
    """Find the bit of a frame whose node and pairs are set, and choose each row's child."""
    cdef Py_ssize_t column = job.forest.column[frame.node], slot = job.slot_of[column]
    frame.next_child = frame.bit = 0
    while (
        frame.bit < frame.n_features_above
        and workspace.features[frame.bit] != job.feature_of[column]
    ):
        frame.bit += 1
    workspace.features[frame.bit] = job.feature_of[column]
    choose_children(&job.forest, frame.node, tile + slot * job.n_rows, &frame.pairs.explained)
    choose_children(
        &job.forest, frame.node, job.background + slot * job.n_background_rows,
        &frame.pairs.background
    )


cdef void move_totals(
    const Job* job, Workspace* workspace, const Frame* frame, double* results
) noexcept nogil:
    """Move the totals of a finished node's bit to its feature's results, which frees the bit."""
    cdef const Rows* rows = &frame.pairs.explained
    cdef Py_ssize_t at, k, n_values = job.forest.n_values, feature = workspace.features[frame.bit]
    cdef double* total
    results += feature * (1 + job.has_interactions * job.n_features) * job.n_outputs
    for k in range(n_values):
        for at in range(rows.n_rows):
            total = workspace.totals + (rows.rows[at] * n_values + k) * job.stride + frame.bit
            results[rows.rows[at] * job.width + k] += total[0]
            total[0] = 0


cdef void add_interactions(
    const Job* job, Workspace* workspace, const Pairs* pairs, int n_features, const double* values,
    double* results
) noexcept nogil:
    """Add the interaction indices of a leaf that has been entered to the results."""
    cdef const Groups* groups = &workspace.leaf.groups
    cdef Py_ssize_t group, at, i, j, k
    cdef const double* indices
    cdef double* sums
    cdef double value
    for group in range(groups.n_groups):
        workspace.last_of_group[group] = -1
    for at in range(pairs.explained.n_rows):
        workspace.next_in_group[at] = workspace.last_of_group[groups.group_of[at]]
        workspace.last_of_group[groups.group_of[at]] = at
    for group in range(groups.n_groups):
        tl_find_interactions(
            pairs, workspace.leaf, job.n_words, n_features, group, workspace.indices
        )
        for k in range(job.forest.n_values):
            value = values[k]
            at = workspace.last_of_group[group] if value != 0 else -1
            while at >= 0:
                for j in range(1, n_features):
                    indices = workspace.indices + j * TL_MAX_FEATURES
                    sums = results + pairs.explained.rows[at] * job.width + k
                    sums += workspace.features[j] * job.n_features * job.n_outputs
                    for i in range(j):
                        sums[workspace.features[i] * job.n_outputs] += value * indices[i]
                at = workspace.next_in_group[at]


cdef void explain_tree(
    const Job* job, Workspace* workspace, Py_ssize_t tree, const double* tile, double* results
) noexcept nogil:
    """Add one tree's part to the results of the rows in the root's frame."""
    cdef const ForestView* forest = &job.forest
    cdef Py_ssize_t root = forest.roots[tree]
    cdef Frame* frame = workspace.frames
    cdef Frame* below
    cdef const double* values
    cdef int32_t child
    results += forest.first_output[tree]
    frame.node = root
    enter_node(job, workspace, frame, tile)
    while True:
        # Rows that end at an inner node are given one more child.
        if frame.next_child == forest.n_children[frame.node] + job.can_end[frame.node]:
            if frame.bit == frame.n_features_above:
                move_totals(job, workspace, frame, results)
            if frame == workspace.frames:
                return
            frame -= 1
            continue
        below = frame + 1
        child, below.node = STAY, frame.node
        if frame.next_child < forest.n_children[frame.node]:
            child = frame.next_child
            below.node = root + forest.first_child[frame.node] + child
        frame.next_child += 1
        below.n_features_above = max(frame.n_features_above, frame.bit + 1)
        tl_follow(&frame.pairs, &below.pairs, child, frame.bit, job.n_words)
        if below.pairs.explained.n_rows == 0:
            continue
        if child != STAY and forest.kind[below.node] != LEAF:
            frame = below
            enter_node(job, workspace, frame, tile)
            continue
        values = forest.value + below.node * forest.n_values
        tl_enter_leaf(&below.pairs, below.n_features_above, workspace.leaf)
        tl_add_values(
            &below.pairs, workspace.leaf, job.n_words, below.n_features_above, values,
            forest.n_values, workspace.by_group, workspace.totals, job.stride
        )
        if job.has_interactions:
            add_interactions(job, workspace, &below.pairs, below.n_features_above, values, results)


cdef void explain_tile(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Workspace* workspace = job.workspaces + thread
    cdef Py_ssize_t at, start = index * job.tile_rows
    workspace.frames.pairs.explained.n_rows = min(job.tile_rows, job.n_rows - start)
    for at in range(job.n_trees):
        explain_tree(
            job, workspace, job.trees[at], job.cells + start, job.results + start * job.width
        )


cdef int make_rows(Arena arena, Rows* rows, Py_ssize_t n_rows) except -1:
    """Allocate a list of rows, which starts with all of them and with empty patterns."""
    rows.n_rows, rows.rows = n_rows, <int32_t*>arena.keep(np.arange(n_rows, dtype=np.int32))
    rows.chosen = <int32_t*>arena.empty(n_rows, sizeof(int32_t))
    rows.patterns = <uint64_t*>arena.zeros(n_rows, sizeof(uint64_t))
    return 0


cdef int make_workspace(
    Arena arena, const Job* job, Workspace* workspace, Py_ssize_t n_frames
) except -1:
    cdef Py_ssize_t at, n_rows = job.tile_rows
    cdef Pairs* pairs
    all_rows = np.packbits(np.arange(64 * job.n_words) < job.n_background_rows, bitorder="little")
    compatible = np.tile(all_rows.view("<u8").astype(np.uint64), n_rows)
    workspace.frames = <Frame*>arena.zeros(n_frames, sizeof(Frame))
    for at in range(n_frames):
        pairs = &workspace.frames[at].pairs
        make_rows(arena, &pairs.explained, n_rows)
        make_rows(arena, &pairs.background, job.n_background_rows)
        pairs.compatible = <uint64_t*>arena.keep(compatible.copy())
    workspace.leaf = <Leaf*>arena.zeros(1, sizeof(Leaf))
    workspace.by_group = <double*>arena.empty(n_rows * job.stride, sizeof(double))
    workspace.totals = <double*>arena.zeros(
        n_rows * job.forest.n_values * job.stride, sizeof(double)
    )
    workspace.indices = <double*>arena.empty(TL_MAX_FEATURES * TL_MAX_FEATURES, sizeof(double))
    workspace.next_in_group = <int32_t*>arena.empty(n_rows, sizeof(int32_t))
    workspace.last_of_group = <int32_t*>arena.empty(n_rows, sizeof(int32_t))
    return 0


cdef class PatternExplainer:
    """An explainer of some trees of a forest, whose depths are from 1 to `depth`.

    `columns` lists the tested columns, and `features` gives the feature of each.
    """

    cdef Arena arena
    cdef Job job
    cdef Py_ssize_t depth
    cdef list runs

    def __init__(self, forest, trees, Py_ssize_t depth, columns, features):
        self.arena, self.depth = Arena(), depth
        slot_of, feature_of = np.zeros((2, columns.max() + 1), np.int32)
        slot_of[columns], feature_of[columns] = np.arange(len(columns)), features
        self.job.forest = view_forest(forest, self.arena)
        self.job.can_end = <const uint8_t*>self.arena.keep(forest.can_end)
        self.job.slot_of = <const int32_t*>self.arena.keep(slot_of)
        self.job.feature_of = <const int32_t*>self.arena.keep(feature_of)
        run_of = forest.n_nodes[trees].cumsum() // NODES_PER_RUN
        self.runs = np.split(trees.astype(np.int64), np.flatnonzero(np.diff(run_of)) + 1)

    def add(self, cells, background, results, ThreadPool thread_pool):
        """Add the sum over the background rows to `results`, whose shape says what is wanted.

        `cells` and `background` have the shape (n_tested_columns, n_rows).
        """
        cdef Arena arena = Arena()
        cdef Job job = self.job
        cdef int thread
        job.cells, job.n_rows = <const double*>arena.keep(cells), cells.shape[1]
        job.background = <const double*>arena.keep(background)
        job.n_background_rows = background.shape[1]
        job.n_words = (job.n_background_rows + 63) // 64
        job.results, job.width = <double*>arena.keep(results), results[0].size
        job.has_interactions = results.ndim == 4
        job.n_features, job.n_outputs = results.shape[1], results.shape[results.ndim - 1]
        job.stride = (min(self.depth, job.n_features) + 3) // 4 * 4
        # Large tiles have more rows of equal patterns. No row's result depends on its tile.
        cdef Py_ssize_t n_entries = self.depth * job.n_words + job.forest.n_values * job.stride
        cdef Py_ssize_t most = max(1, min(TL_MAX_ROWS, MAX_TILE_ENTRIES // n_entries))
        cdef Py_ssize_t n_rounds = 1 + (job.n_rows - 1) // (most * thread_pool.size)
        job.tile_rows = 1 + (job.n_rows - 1) // (n_rounds * thread_pool.size)
        job.workspaces = <Workspace*>arena.zeros(thread_pool.size, sizeof(Workspace))
        for thread in range(thread_pool.size):
            make_workspace(arena, &job, job.workspaces + thread, self.depth + 1)
        for trees in self.runs:
            job.trees, job.n_trees = <const int64_t*>arena.keep(trees), len(trees)
            thread_pool.run_interruptibly(
                1 + (job.n_rows - 1) // job.tile_rows, explain_tile, &job,
                job.tile_rows * job.n_words * NODES_PER_RUN
            )
