"""Lay trees out in 16 bytes a node, and move many rows down them in step."""

from libc.math cimport INFINITY
from libc.stdint cimport UINT32_MAX
from libc.string cimport memcpy, memset

from treelearn._data.ranks.sorting cimport bit_length
from treelearn._model.predict.child_selection cimport choose_child
from treelearn._model.nodes cimport LEAF, CATEGORIES, THRESHOLD

cdef enum:
    STEPS_BETWEEN_WEEDINGS = 4
    # A node whose table would be larger is searched instead.
    MAX_ENTRIES_PER_CATEGORY = 32
    GROUP = 8


cdef bint is_binary(const ForestView* forest, Py_ssize_t node) noexcept nogil:
    return (
        forest.n_children[node] == 2 and forest.missing_child[node] >= 0
        and forest.default_child[node] >= 0
    )


cdef bint needs_table(const ForestView* forest, Py_ssize_t node) noexcept nogil:
    cdef Py_ssize_t stop = forest.key_start[node + 1]
    return (
        forest.kind[node] == CATEGORIES and is_binary(forest, node)
        and forest.key_start[node] < stop and forest.key[stop - 1] >= 63
    )


cdef Py_ssize_t measure_table(
    const ForestView* forest, Py_ssize_t node, uint32_t* owners
) noexcept nogil:
    """The least power of two at which no two blocks share an entry, or 0 if that is too large."""
    cdef Py_ssize_t start = forest.key_start[node], stop = forest.key_start[node + 1]
    cdef Py_ssize_t at, size = 1
    cdef uint32_t block
    while size <= MAX_ENTRIES_PER_CATEGORY * (stop - start):
        memset(owners, 0xFF, size * sizeof(uint32_t))
        for at in range(start, stop):
            block = <uint32_t>forest.key[at] >> BLOCK_BITS
            if owners[block & (size - 1)] not in (block, UINT32_MAX):
                break
            owners[block & (size - 1)] = block
        else:
            return size
        size *= 2
    return 0


cdef void fill_table(
    const ForestView* forest, Py_ssize_t node, uint64_t test, uint64_t* tables
) noexcept nogil:
    cdef uint64_t category, block, flip
    cdef Py_ssize_t at
    for at in range(forest.key_start[node], forest.key_start[node + 1]):
        category, flip = <uint64_t>forest.key[at], forest.key_child[at] != forest.default_child[node]
        block = category >> BLOCK_BITS
        tables[(test >> 32) + (block & test >> 1)] |= (
            block << 32 | flip << (category - (block << BLOCK_BITS))
        )


cdef Step make_step(
    const ForestView* forest, Py_ssize_t node, Py_ssize_t root, const int* slot_of
) noexcept nogil:
    """A leaf leads to itself. A node that needs a table is general until it has one."""
    cdef Step step = Step(0, 0)
    cdef double threshold = INFINITY if forest.kind[node] == LEAF else forest.threshold[node]
    memcpy(&step.test, &threshold, sizeof(double))
    if forest.kind[node] == LEAF:
        return step
    cdef Py_ssize_t at
    step.route = <uint64_t>(root + forest.first_child[node] - node) << 32
    step.route |= slot_of[forest.column[node]] << N_FLAGS | (forest.missing_child[node] == 1)
    if forest.kind[node] == CATEGORIES and is_binary(forest, node) and not needs_table(forest, node):
        step.route |= HAS_MASK
        step.test = 0 - <uint64_t>forest.default_child[node]
        for at in range(forest.key_start[node], forest.key_start[node + 1]):
            if forest.key_child[at] != forest.default_child[node]:
                step.test ^= <uint64_t>1 << <int>forest.key[at]
    elif forest.kind[node] != THRESHOLD or not is_binary(forest, node):
        step.route |= IS_GENERAL
    return step


cdef PackedTrees lay_out_roads(const ForestView* forest, const int* slot_of, Arena arena) except *:
    cdef Step* steps = <Step*>arena.empty(forest.n_nodes, sizeof(Step))
    cdef Py_ssize_t tree, node, size, most_keys = 0
    cdef uint64_t n_entries = 0
    cdef uint32_t flags = 0
    for node in range(forest.n_nodes):
        most_keys = max(most_keys, forest.key_start[node + 1] - forest.key_start[node])
    cdef Arena scratch = Arena()
    cdef uint32_t* owners = <uint32_t*>scratch.empty(
        MAX_ENTRIES_PER_CATEGORY * most_keys, sizeof(uint32_t)
    )
    for tree in range(forest.n_trees):
        for node in range(forest.roots[tree], forest.roots[tree + 1]):
            steps[node] = make_step(forest, node, forest.roots[tree], slot_of)
            size = measure_table(forest, node, owners) if needs_table(forest, node) else 0
            if size and n_entries + size <= UINT32_MAX:
                steps[node].test = n_entries << 32 | (size - 1) << 1 | forest.default_child[node]
                steps[node].route ^= IS_GENERAL | HAS_TABLE
                n_entries += size
            flags |= <uint32_t>steps[node].route
    cdef uint64_t* tables = <uint64_t*>arena.zeros(n_entries, sizeof(uint64_t))
    for node in range(forest.n_nodes if n_entries else 0):
        if steps[node].route & HAS_TABLE:
            fill_table(forest, node, steps[node].test, tables)
    # Few rows leave a binary tree much above the depth of a balanced one of its size.
    cdef int depth = bit_length(forest.n_nodes // max(forest.n_trees, 1))
    if flags & IS_GENERAL:
        depth = 0
    return PackedTrees(steps, tables, flags, max(depth - 2, <int>STEPS_BETWEEN_WEEDINGS))


cdef void correct_general(
    const ForestView* forest, const PackedTrees* roads, const double* tile, Py_ssize_t stride,
    const int64_t* rows, const int64_t* before, Py_ssize_t n, int64_t* after
) noexcept nogil:
    cdef Py_ssize_t at, node, child
    for at in range(n):
        node = <size_t>before[at] // sizeof(Step)
        if roads.steps[node].route & IS_GENERAL:
            child = choose_child(forest, node, tested_value(roads, node, tile + rows[at], stride))
            child = 0 if child < 0 else child + (roads.steps[node].route >> 32)
            after[at] = before[at] + child * sizeof(Step)


cdef void descend(
    const ForestView* forest, const PackedTrees* roads, const double* tile, Py_ssize_t stride,
    const int64_t* rows, int64_t* nodes, Py_ssize_t n
) noexcept nogil:
    """Move each row from its node to a leaf, or to the first that gives it to no single child.

    Rows that have arrived are weeded out only now and then, since that costs as much as a step.
    """
    cdef int64_t moving[MAX_TRAVELLERS]
    cdef int64_t places[MAX_TRAVELLERS]
    cdef int64_t buffers[2][MAX_TRAVELLERS]
    cdef int64_t* reached = buffers[0]
    cdef int64_t* before = buffers[1]
    cdef Py_ssize_t _, at, n_moved, n_steps = roads.n_first_steps
    cdef int64_t node, place
    for at in range(n):
        moving[at], places[at], reached[at] = rows[at], at, nodes[at] * sizeof(Step)
    while n:
        for at in range(n, (n + GROUP - 1) // GROUP * GROUP):
            moving[at], reached[at] = moving[0], reached[0]
        for _ in range(n_steps):
            before, reached = reached, before
            take_steps(roads, tile, stride, moving, before, n, reached)
            if roads.flags & IS_GENERAL:
                # The padding too, lest it be led astray.
                correct_general(
                    forest, roads, tile, stride, moving, before, (n + GROUP - 1) // GROUP * GROUP,
                    reached
                )
        n_moved = 0
        for at in range(n):
            node, place = reached[at], places[at]
            nodes[place] = <size_t>node // sizeof(Step)
            moving[n_moved], places[n_moved], reached[n_moved] = moving[at], place, node
            n_moved += before[at] != node
        n, n_steps = n_moved, STEPS_BETWEEN_WEEDINGS
