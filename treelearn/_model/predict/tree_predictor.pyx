"""Predict with trees of any shape, a tile of rows at a time."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from treelearn._data.views cimport TileReader
from treelearn._model.predict.child_selection cimport BLEND, choose_child, find_high_fraction
from treelearn._model.nodes cimport LEAF, ALL_CHILDREN, STAY, ForestView, view_forest
from treelearn._model.predict.packed_nodes cimport (
    IS_GENERAL, MAX_TRAVELLERS, PackedTrees, Step, add_vectors, descend, lay_out_roads, tested_value
)
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.thread_pool cimport ThreadPool

import numpy as np

cdef enum:
    MIN_TILE_ROWS = 16
    # Trees of about this many bytes stay in the cache while all the rows pass through them.
    GROUP_BYTES = 1 << 19
    MIN_GROUPED_ROWS = 1024


cdef struct Share:
    int32_t node
    double fraction


# What a shared row gets from a node's children. There may be very many, and most are leaves.
# The test of such a node's step is its address.
cdef struct Sharing:
    const double* of_leaves
    const Share* others
    Py_ssize_t n_others


cdef struct Walk:
    ForestView* forest
    const PackedTrees* roads
    void* reader
    int64_t* leaves  # (rows, trees)
    double* sums  # (rows, outputs)
    Py_ssize_t n_outputs
    Share* stacks
    Py_ssize_t stack_size
    Py_ssize_t first_tree, stop_tree
    const uint8_t* asks  # (trees, rows), or NULL if every tree is asked about every row
    const double* shares  # as a `CompactForest` has them, or NULL


cdef void add_shares(
    const Walk* walk, Py_ssize_t root, int32_t start, const double* row, Py_ssize_t stride,
    Share* stack, double* sums
) noexcept nogil:
    """Add the values of all the leaves that a row reaches, each by the fraction that does."""
    cdef const ForestView* forest = walk.forest
    cdef Py_ssize_t node, child, first, output, depth = 1
    cdef double fraction, value, high
    cdef const Sharing* sharing
    stack[0] = Share(start, 1)
    while depth:
        depth -= 1
        node, fraction = root + stack[depth].node, stack[depth].fraction
        first, value = forest.first_child[node], tested_value(walk.roads, node, row, stride)
        child = STAY if forest.kind[node] == LEAF else choose_child(forest, node, value)
        if child == STAY:
            for output in range(forest.n_values):
                sums[output] += fraction * forest.value[node * forest.n_values + output]
            continue
        if child == BLEND:
            high = fraction * find_high_fraction(forest, node, value)
            stack[depth], stack[depth + 1] = Share(first, fraction - high), Share(first + 1, high)
            depth += 2
            continue
        if child != ALL_CHILDREN:
            stack[depth] = Share(first + child, fraction)
            depth += 1
            continue
        sharing = <const Sharing*><size_t>walk.roads.steps[node].test
        for output in range(forest.n_values):
            sums[output] += fraction * sharing.of_leaves[output]
        for child in range(sharing.n_others):
            stack[depth] = sharing.others[child]
            stack[depth].fraction *= fraction
            depth += 1


cdef int32_t follow_heaviest(
    const Walk* walk, Py_ssize_t root, int32_t node, const double* row, Py_ssize_t stride
) noexcept nogil:
    cdef const ForestView* forest = walk.forest
    cdef const double* weights
    cdef int child, other
    cdef double value
    while forest.kind[root + node] != LEAF:
        value = tested_value(walk.roads, root + node, row, stride)
        child = choose_child(forest, root + node, value)
        if child == STAY:
            break
        if child == BLEND:
            child = value > forest.threshold[root + node]
        elif child == ALL_CHILDREN:
            child, weights = 0, forest.weight + root + forest.first_child[root + node]
            for other in range(1, forest.n_children[root + node]):
                if weights[other] > weights[child]:
                    child = other
        node = forest.first_child[root + node] + child
    return node


cdef inline void add_listed(const Walk* walk, Py_ssize_t entry, double* sums) noexcept nogil:
    cdef Py_ssize_t output, n_outputs = walk.n_outputs
    if entry < n_outputs:
        sums[entry] += 1
    else:
        for output in range(n_outputs):
            sums[output] += walk.shares[(entry - n_outputs) * n_outputs + output]


cdef void add_ends(
    const Walk* walk, Py_ssize_t tree, const double* tile, const int64_t* rows,
    const int64_t* nodes, Py_ssize_t n, double* sums, Share* stack
) noexcept nogil:
    """Add the values of the nodes at which rows have stopped."""
    cdef const double* values = walk.forest.value
    cdef Py_ssize_t at, output, n_values = walk.forest.n_values, n_outputs = walk.n_outputs
    cdef Py_ssize_t root = walk.forest.roots[tree], stride = (<TileReader>walk.reader).stride
    cdef double* own
    sums += walk.forest.first_output[tree]
    if not (walk.roads.flags & IS_GENERAL or walk.shares):
        if n_values > 1:
            add_vectors(values, n_values, rows, nodes, n, sums, n_outputs)
        for at in range(0 if n_values > 1 else n):
            sums[rows[at] * n_outputs] += values[nodes[at]]
        return
    for at in range(n):
        own = sums + rows[at] * n_outputs
        if walk.shares:
            add_listed(walk, <Py_ssize_t>values[nodes[at]], own)
        elif walk.roads.steps[nodes[at]].route:
            add_shares(walk, root, nodes[at] - root, tile + rows[at], stride, stack, own)
        else:
            for output in range(n_values):
                own[output] += values[nodes[at] * n_values + output]


cdef void walk_tile(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Walk* walk = <Walk*>context
    cdef const ForestView* forest = walk.forest
    cdef const double* tile = (<TileReader>walk.reader).load(index, thread)
    cdef Py_ssize_t stride = (<TileReader>walk.reader).stride
    cdef Py_ssize_t n_rows = (<TileReader>walk.reader).rows_in(index)
    cdef Py_ssize_t start = index * (<TileReader>walk.reader).tile_rows
    cdef Py_ssize_t tree, root, row, n_asked = n_rows
    cdef int64_t asked[MAX_TRAVELLERS]
    cdef int64_t nodes[MAX_TRAVELLERS]
    for row in range(n_rows):
        asked[row] = row
    for tree in range(walk.first_tree, walk.stop_tree):
        if walk.asks:
            n_asked = 0
            for row in range(n_rows):
                asked[n_asked] = row
                n_asked += walk.asks[tree * (<TileReader>walk.reader).n_rows + start + row]
        root = forest.roots[tree]
        for row in range(n_asked):
            nodes[row] = root
        descend(forest, walk.roads, tile, stride, asked, nodes, n_asked)
        if not walk.leaves:
            add_ends(
                walk, tree, tile, asked, nodes, n_asked, walk.sums + start * walk.n_outputs,
                walk.stacks + thread * walk.stack_size
            )
            continue
        for row in range(n_rows):
            walk.leaves[(start + row) * forest.n_trees + tree] = follow_heaviest(
                walk, root, nodes[row] - root, tile + row, stride
            )


@cython.final
cdef class TreePredictor:
    """A forest laid out for walking."""

    cdef Arena arena
    cdef ForestView forest
    cdef PackedTrees roads
    cdef Py_ssize_t stack_size
    cdef const int32_t[::1] columns
    cdef const double* shares

    def __init__(self, forest, Py_ssize_t n_columns, shares=None):
        self.arena = Arena()
        if shares is not None:
            # One more number keeps the address of an empty table from being NULL.
            self.shares = <const double*>self.arena.keep(np.append(shares, 0.0))
        self.forest = view_forest(forest, self.arena)
        cdef Py_ssize_t node, n_slots = 0
        cdef int32_t[::1] slot_of = np.zeros(n_columns, np.int32)
        # A leaf reads slot 0 too, so there is always one.
        cdef int32_t[::1] columns = np.zeros(n_columns, np.int32)
        for node in range(self.forest.n_nodes):
            if self.forest.kind[node] != LEAF:
                slot_of[self.forest.column[node]] = 1
        for node in range(n_columns):
            if slot_of[node]:
                slot_of[node], columns[n_slots] = n_slots, node
                n_slots += 1
        self.columns = columns[:max(n_slots, 1)]
        self.roads = lay_out_roads(&self.forest, <const int*>&slot_of[0], self.arena)
        if self.roads.flags & IS_GENERAL:
            self.stack_size = forest.n_nodes.max()
            self.lay_out_sharing(forest)

    cdef lay_out_sharing(self, forest):
        shares = (forest.missing_child == ALL_CHILDREN) | (forest.default_child == ALL_CHILDREN)
        cdef const int64_t[::1] nodes = np.flatnonzero(shares)
        if len(nodes) == 0:
            return
        cdef Py_ssize_t at, child, first, stop, output, tree = 0, n_values = self.forest.n_values
        cdef Sharing* sharing = <Sharing*>self.arena.zeros(len(nodes), sizeof(Sharing))
        cdef double* sums = <double*>self.arena.zeros(len(nodes) * n_values, sizeof(double))
        cdef Share* others = <Share*>self.arena.empty(self.forest.n_nodes, sizeof(Share))
        cdef double total, fraction
        for at in range(len(nodes)):
            while self.forest.roots[tree + 1] <= nodes[at]:
                tree += 1
            first = self.forest.roots[tree] + self.forest.first_child[nodes[at]]
            stop, total = first + self.forest.n_children[nodes[at]], 0
            sharing.of_leaves, sharing.others = sums, others
            for child in range(first, stop):
                total += self.forest.weight[child]
            for child in range(first, stop):
                fraction = self.forest.weight[child] / total
                if self.forest.kind[child] == LEAF:
                    for output in range(n_values):
                        sums[output] += fraction * self.forest.value[child * n_values + output]
                elif fraction > 0:
                    others[sharing.n_others] = Share(child - self.forest.roots[tree], fraction)
                    sharing.n_others += 1
            self.roads.steps[nodes[at]].test = <uint64_t><size_t>sharing
            sums, others, sharing = sums + n_values, others + sharing.n_others, sharing + 1

    def add_values(self, table, double[:, ::1] sums, ThreadPool thread_pool, asks=None):
        """Add to `sums`, tree by tree, all values or those that `asks` marks by tree and row."""
        cdef Arena arena = Arena()
        cdef const uint8_t* marks = NULL
        if asks is not None:
            marks = <const uint8_t*>arena.keep(np.ascontiguousarray(asks))
        self.run(table, NULL, &sums[0, 0], sums.shape[1], marks, thread_pool)

    def sum_row(self, const double[::1] row, const double[::1] base):
        """The sums of one row, as a list, from trees that share no row among their branches."""
        cdef Py_ssize_t at, tree, first = 0, n_trees, n_slots = len(self.columns)
        cdef Py_ssize_t n_values = self.forest.n_values
        cdef double* slots = <double*>malloc((n_slots + len(base)) * sizeof(double))
        if slots == NULL:
            raise MemoryError
        cdef double* sums = slots + n_slots
        cdef int64_t rows[MAX_TRAVELLERS]
        cdef int64_t nodes[MAX_TRAVELLERS]
        memset(rows, 0, sizeof(rows))
        for at in range(n_slots):
            slots[at] = row[self.columns[at]]
        for at in range(len(base)):
            sums[at] = base[at]
        while first < self.forest.n_trees:
            n_trees = min(<Py_ssize_t>MAX_TRAVELLERS, self.forest.n_trees - first)
            for tree in range(n_trees):
                nodes[tree] = self.forest.roots[first + tree]
            descend(&self.forest, &self.roads, slots, 1, rows, nodes, n_trees)
            for tree in range(n_trees):
                for at in range(n_values):
                    sums[self.forest.first_output[first + tree] + at] += self.forest.value[
                        nodes[tree] * n_values + at
                    ]
            first += n_trees
        try:
            return [sums[at] for at in range(len(base))]
        finally:
            free(slots)

    def find_leaves(self, table, ThreadPool thread_pool):
        """Each row's leaf in each tree. A row that is shared follows the heaviest child."""
        leaves = np.empty((table.n_rows, self.forest.n_trees), np.int64)
        cdef int64_t[:, ::1] view = leaves
        self.run(table, &view[0, 0], NULL, 0, NULL, thread_pool)
        return leaves

    cdef run(
        self, table, int64_t* leaves, double* sums, Py_ssize_t n_outputs, const uint8_t* asks,
        ThreadPool thread_pool
    ):
        cdef TileReader reader = TileReader(
            table, self.columns, thread_pool.size, MIN_TILE_ROWS, MAX_TRAVELLERS
        )
        cdef Share* stacks = <Share*>reader.arena.empty(thread_pool.size * self.stack_size, sizeof(Share))
        cdef Walk walk = Walk(
            &self.forest, &self.roads, <void*>reader, leaves, sums, n_outputs, stacks,
            self.stack_size, 0, 0, asks, self.shares
        )
        cdef const int64_t* roots = self.forest.roots
        cdef Py_ssize_t max_nodes = GROUP_BYTES // sizeof(Step)
        if reader.n_rows < MIN_GROUPED_ROWS:
            max_nodes = self.forest.n_nodes
        # Each group reads the rows again, which a wide table must share among more trees.
        cdef Py_ssize_t min_trees = 1 + reader.n_slots // (2 if asks else 6)
        while walk.stop_tree < self.forest.n_trees:
            walk.first_tree = walk.stop_tree
            walk.stop_tree = min(walk.first_tree + min_trees, self.forest.n_trees)
            while (
                walk.stop_tree < self.forest.n_trees
                and roots[walk.stop_tree + 1] - roots[walk.first_tree] <= max_nodes
            ):
                walk.stop_tree += 1
            thread_pool.run_interruptibly(
                reader.count_tiles(), walk_tile, &walk,
                reader.tile_rows * (reader.n_slots + walk.stop_tree - walk.first_tree)
            )
