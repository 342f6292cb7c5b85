"""Send rows down trees of any shape.

The rows of a tile advance in step, one level at a time, so that their loads overlap and a
binary test needs no branch.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from treelearn._data.views cimport TileReader
from treelearn._model.choosing cimport BLEND, choose_child, find_high_share
from treelearn._model.nodes cimport LEAF, LEVELS, SHARES, STAY, THRESHOLD, ForestView, view_forest
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.team cimport Team

import numpy as np

cdef enum:
    MIN_TILE_ROWS = 16
    MAX_TILE_ROWS = 256
    # The low bits of `Step.code`; the slot of the column is above them.
    MISSING_GOES_RIGHT = 1
    HAS_LEVEL_MASK = 2
    IS_GENERAL = 4
    HAS_LEVEL_LIST = 8
    N_FLAGS = 4
    # Trees of about this many bytes stay in the cache while all the rows pass through them.
    GROUP_BYTES = 1 << 19
    MIN_GROUPED_ROWS = 1024
    STEPS_BETWEEN_WEEDINGS = 3
    TREES_IN_STEP = 16


cdef struct Share:
    int32_t node
    double fraction


# What a shared row gets from a node's children. There may be very many, and most are leaves.
cdef struct Sharing:
    const double* of_leaves
    const Share* others
    Py_ssize_t n_others


cdef union Test:
    double threshold
    uint64_t goes_right  # one bit per level; the last stands for all from 63 up
    const int32_t* listed  # the default child, a count, and the levels of the other child
    const Sharing* sharing  # of a node that may share rows


# A node in 16 bytes. A leaf leads to itself.
cdef struct Step:
    Test test
    uint32_t code
    int32_t first_child


cdef struct Walk:
    ForestView* forest
    const Step* steps
    void* reader
    int64_t* leaves  # (rows, trees)
    double* sums  # (rows, outputs)
    Py_ssize_t n_outputs
    Share* stacks
    Py_ssize_t stack_size
    Py_ssize_t first_tree, stop_tree
    bint is_numeric
    const uint8_t* asks  # (trees, rows), or NULL if every tree is asked about every row
    const double* shares  # as a `Grove` has them, or NULL


cdef int32_t* list_levels(
    const ForestView* forest, Py_ssize_t node, int32_t* listed
) noexcept nogil:
    """Write a binary test's list, and return its end."""
    cdef Py_ssize_t at, n = 0
    for at in range(forest.key_start[node], forest.key_start[node + 1]):
        listed[2 + n] = <int32_t>forest.key[at]
        n += forest.key_child[at] != forest.default_child[node]
    listed[0], listed[1] = forest.default_child[node], n
    return listed + 2 + n


cdef inline int look_up_level(const int32_t* listed, int32_t level) noexcept nogil:
    cdef Py_ssize_t half, count = listed[1]
    cdef const int32_t* found = listed + 2
    while count > 1:
        half = count // 2
        found += half * (found[half] <= level)
        count -= half
    return listed[0] ^ (count > 0 and found[0] == level)


cdef Step make_step(
    const ForestView* forest, Py_ssize_t node, Py_ssize_t root, const int32_t* slot_of,
    int32_t** lists
) noexcept nogil:
    cdef Step step
    step.test.threshold, step.code, step.first_child = INFINITY, 0, node - root
    if forest.kind[node] == LEAF:
        return step
    step.first_child = forest.first_child[node]
    step.code = slot_of[forest.column[node]] << N_FLAGS | (forest.missing_child[node] == 1)
    cdef Py_ssize_t at, start = forest.key_start[node], stop = forest.key_start[node + 1]
    cdef bint is_binary = forest.n_children[node] == 2 and forest.missing_child[node] >= 0
    is_binary &= forest.default_child[node] >= 0
    if is_binary and forest.kind[node] == THRESHOLD:
        step.test.threshold = forest.threshold[node]
    elif (
        is_binary and forest.kind[node] == LEVELS and (start == stop or forest.key[stop - 1] < 63)
    ):
        step.code |= HAS_LEVEL_MASK
        step.test.goes_right = 0 - <uint64_t>forest.default_child[node]
        for at in range(start, stop):
            if forest.key_child[at] != forest.default_child[node]:
                step.test.goes_right ^= <uint64_t>1 << <int>forest.key[at]
    elif is_binary and forest.kind[node] == LEVELS:
        step.code |= HAS_LEVEL_LIST
        step.test.listed = lists[0]
        lists[0] = list_levels(forest, node, lists[0])
    else:
        step.code |= IS_GENERAL
    return step


cdef inline int clamp_level(double value) noexcept nogil:
    """A level's bit in a mask. Any other number gives some bit."""
    value = value if value < 63 else 63
    return <int>(value if value > 0 else 0)


cdef inline int32_t take_step(
    const ForestView* forest, const Step* steps, Py_ssize_t root, int32_t node, const double* row,
    Py_ssize_t stride
) noexcept nogil:
    """The next node, or the same one if the row has no single child to go to."""
    cdef const Step* step = steps + node
    cdef double value = row[(step.code >> N_FLAGS) * stride]
    cdef bint is_missing = value != value
    cdef int32_t child
    if not step.code & (HAS_LEVEL_LIST | IS_GENERAL):
        # Both kinds of test are worked out, since a branch between them would be mispredicted.
        child = (value > step.test.threshold) & ~(step.code >> 1)
        child |= (step.test.goes_right >> clamp_level(value)) & (step.code >> 1) & ~is_missing
        return step.first_child + ((child | (is_missing & step.code)) & 1)
    if step.code & IS_GENERAL:
        child = choose_child(forest, root + node, value)
        return node if child < 0 else step.first_child + child
    if is_missing:
        return step.first_child + (step.code & MISSING_GOES_RIGHT)
    return step.first_child + look_up_level(step.test.listed, <int32_t>value)


cdef inline int32_t take_numeric_step(
    const Step* steps, int32_t node, const double* row, Py_ssize_t stride
) noexcept nogil:
    cdef const Step* step = steps + node
    cdef double value = row[(step.code >> N_FLAGS) * stride]
    return step.first_child + ((value > step.test.threshold) | ((value != value) & step.code))


cdef void descend(
    const Walk* walk, Py_ssize_t tree, const double* tile, Py_ssize_t stride,
    const uint8_t* rows, Py_ssize_t n_rows, int32_t* nodes
) noexcept nogil:
    """Move each row to its leaf, or to the first node that gives it to no single child.

    Rows that have arrived are weeded out only now and then, and in a pass of its own: a store
    whose address depends on a step would keep the steps' loads from overlapping.
    """
    cdef Py_ssize_t root = walk.forest.roots[tree], at, _, n_moving = n_rows, n_moved
    cdef const Step* steps = walk.steps + root
    cdef uint8_t moving[MAX_TILE_ROWS]
    cdef int32_t reached[MAX_TILE_ROWS]
    cdef int32_t before[MAX_TILE_ROWS]
    for at in range(n_rows):
        reached[at], moving[at] = 0, rows[at]
    while n_moving:
        for _ in range(STEPS_BETWEEN_WEEDINGS):
            if walk.is_numeric:
                for at in range(n_moving):
                    before[at] = reached[at]
                    reached[at] = take_numeric_step(steps, reached[at], tile + moving[at], stride)
            else:
                for at in range(n_moving):
                    before[at] = reached[at]
                    reached[at] = take_step(
                        walk.forest, steps, root, reached[at], tile + moving[at], stride
                    )
        n_moved = 0
        for at in range(n_moving):
            nodes[moving[at]] = reached[at]
            moving[n_moved], reached[n_moved] = moving[at], reached[at]
            n_moved += before[at] != reached[at]
        n_moving = n_moved


cdef inline double tested_value(
    const Walk* walk, Py_ssize_t node, const double* row, Py_ssize_t stride
) noexcept nogil:
    return row[(walk.steps[node].code >> N_FLAGS) * stride]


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
        first, value = forest.first_child[node], tested_value(walk, node, row, stride)
        child = STAY if forest.kind[node] == LEAF else choose_child(forest, node, value)
        if child == STAY:
            for output in range(forest.n_values):
                sums[output] += fraction * forest.value[node * forest.n_values + output]
            continue
        if child == BLEND:
            high = fraction * find_high_share(forest, node, value)
            stack[depth], stack[depth + 1] = Share(first, fraction - high), Share(first + 1, high)
            depth += 2
            continue
        if child != SHARES:
            stack[depth] = Share(first + child, fraction)
            depth += 1
            continue
        sharing = walk.steps[node].test.sharing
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
        value = tested_value(walk, root + node, row, stride)
        child = choose_child(forest, root + node, value)
        if child == STAY:
            break
        if child == BLEND:
            child = value > forest.threshold[root + node]
        elif child == SHARES:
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


cdef void walk_tile(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Walk* walk = <Walk*>context
    cdef const ForestView* forest = walk.forest
    cdef const double* tile = (<TileReader>walk.reader).load(index, thread)
    cdef Py_ssize_t stride = (<TileReader>walk.reader).stride
    cdef Py_ssize_t n_rows = (<TileReader>walk.reader).rows_in(index)
    cdef Py_ssize_t start = index * (<TileReader>walk.reader).tile_rows
    cdef Py_ssize_t tree, root, at, row, output, n_asked = n_rows, n_values = forest.n_values
    cdef uint8_t asked[MAX_TILE_ROWS]
    cdef int32_t nodes[MAX_TILE_ROWS]
    cdef double* sums
    for row in range(n_rows):
        asked[row] = row
    for tree in range(walk.first_tree, walk.stop_tree):
        if walk.asks:
            n_asked = 0
            for row in range(n_rows):
                asked[n_asked] = row
                n_asked += walk.asks[tree * (<TileReader>walk.reader).n_rows + start + row]
        descend(walk, tree, tile, stride, asked, n_asked, nodes)
        root = forest.roots[tree]
        if walk.leaves:
            for row in range(n_rows):
                walk.leaves[(start + row) * forest.n_trees + tree] = follow_heaviest(
                    walk, root, nodes[row], tile + row, stride
                )
            continue
        for at in range(n_asked):
            row = asked[at]
            sums = walk.sums + (start + row) * walk.n_outputs + forest.first_output[tree]
            if walk.shares:
                add_listed(walk, <Py_ssize_t>forest.value[root + nodes[row]], sums)
            elif walk.steps[root + nodes[row]].code:
                add_shares(
                    walk, root, nodes[row], tile + row, stride,
                    walk.stacks + thread * walk.stack_size, sums
                )
            else:
                for output in range(n_values):
                    sums[output] += forest.value[(root + nodes[row]) * n_values + output]


@cython.final
cdef class Walker:
    """A forest laid out for walking."""

    cdef Arena arena
    cdef ForestView forest
    cdef Step* steps
    cdef Py_ssize_t stack_size
    cdef const int32_t[::1] columns
    cdef bint is_numeric  # whether every test is a plain threshold
    cdef const double* shares

    def __init__(self, forest, Py_ssize_t n_columns, shares=None):
        self.arena = Arena()
        if shares is not None:
            # One more number keeps the address of an empty table from being NULL.
            self.shares = <const double*>self.arena.keep(np.append(shares, 0.0))
        self.forest = view_forest(forest, self.arena)
        self.steps = <Step*>self.arena.empty(self.forest.n_nodes, sizeof(Step))
        cdef Py_ssize_t tree, node, root, n_slots = 0
        cdef uint32_t flags = 0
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
        cdef int32_t* lists = <int32_t*>self.arena.empty(
            self.forest.key_start[self.forest.n_nodes] + 2 * self.forest.n_nodes, sizeof(int32_t)
        )
        for tree in range(self.forest.n_trees):
            root = self.forest.roots[tree]
            for node in range(root, self.forest.roots[tree + 1]):
                self.steps[node] = make_step(&self.forest, node, root, &slot_of[0], &lists)
                flags |= self.steps[node].code
                if self.steps[node].code & IS_GENERAL:
                    self.stack_size = max(self.stack_size, self.forest.roots[tree + 1] - root)
        self.is_numeric = not flags & (HAS_LEVEL_MASK | HAS_LEVEL_LIST | IS_GENERAL)
        if self.stack_size:
            self.lay_out_sharing(forest)

    cdef lay_out_sharing(self, forest):
        shares = (forest.missing_child == SHARES) | (forest.default_child == SHARES)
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
            self.steps[nodes[at]].test.sharing = sharing
            sums, others, sharing = sums + n_values, others + sharing.n_others, sharing + 1

    def add_values(self, table, double[:, ::1] sums, Team team, asks=None):
        """Add to `sums`, tree by tree, all values or those that `asks` marks by tree and row."""
        cdef Arena arena = Arena()
        cdef const uint8_t* marks = NULL
        if asks is not None:
            marks = <const uint8_t*>arena.keep(np.ascontiguousarray(asks))
        self.run(table, NULL, &sums[0, 0], sums.shape[1], marks, team)

    def sum_row(self, const double[::1] row, const double[::1] base):
        """The sums of one row, as a list, from trees that share no row among their branches."""
        cdef Py_ssize_t at, tree, first = 0, n_trees, root, n_moved, n_slots = len(self.columns)
        cdef Py_ssize_t n_values = self.forest.n_values
        cdef double* slots = <double*>malloc((n_slots + len(base)) * sizeof(double))
        if slots == NULL:
            raise MemoryError
        cdef double* sums = slots + n_slots
        cdef int32_t nodes[TREES_IN_STEP]
        cdef int32_t node
        for at in range(n_slots):
            slots[at] = row[self.columns[at]]
        for at in range(len(base)):
            sums[at] = base[at]
        while first < self.forest.n_trees:
            n_moved = n_trees = min(<Py_ssize_t>TREES_IN_STEP, self.forest.n_trees - first)
            memset(nodes, 0, sizeof(nodes))
            while n_moved:
                n_moved = 0
                for tree in range(n_trees):
                    root, node = self.forest.roots[first + tree], nodes[tree]
                    if self.is_numeric:
                        nodes[tree] = take_numeric_step(self.steps + root, node, slots, 1)
                    else:
                        nodes[tree] = take_step(
                            &self.forest, self.steps + root, root, node, slots, 1
                        )
                    n_moved += nodes[tree] != node
            for tree in range(n_trees):
                root = self.forest.roots[first + tree]
                for at in range(n_values):
                    sums[self.forest.first_output[first + tree] + at] += self.forest.value[
                        (root + nodes[tree]) * n_values + at
                    ]
            first += n_trees
        try:
            return [sums[at] for at in range(len(base))]
        finally:
            free(slots)

    def find_leaves(self, table, Team team):
        """Each row's leaf in each tree. A row that is shared follows the heaviest child."""
        leaves = np.empty((table.n_rows, self.forest.n_trees), np.int64)
        cdef int64_t[:, ::1] view = leaves
        self.run(table, &view[0, 0], NULL, 0, NULL, team)
        return leaves

    cdef run(
        self, table, int64_t* leaves, double* sums, Py_ssize_t n_outputs, const uint8_t* asks,
        Team team
    ):
        cdef TileReader reader = TileReader(
            table, self.columns, team.size, MIN_TILE_ROWS, MAX_TILE_ROWS
        )
        cdef Share* stacks = <Share*>reader.arena.empty(team.size * self.stack_size, sizeof(Share))
        cdef Walk walk = Walk(
            &self.forest, self.steps, <void*>reader, leaves, sums, n_outputs, stacks,
            self.stack_size, 0, 0, self.is_numeric, asks, self.shares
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
            team.run_interruptibly(
                reader.count_tiles(), walk_tile, &walk,
                reader.tile_rows * (reader.n_slots + walk.stop_tree - walk.first_tree)
            )
