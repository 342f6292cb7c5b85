"""Pack each node into 16 bytes, and move a batch of rows down the trees together.

Following one row at a time mispredicts a branch at most nodes, and waits for each cache miss in
turn. Here one pass moves every row of a batch to a child, without branching. A leaf is its own
child, so a row that has finished can stay in the batch.

A packed node holds a threshold, a bitset of categories, or the position of a hash table of
categories; `packed_nodes.h` gives the bits. Any other node, such as a multiway split, is flagged
`NEEDS_FALLBACK` and goes through `choose_child`.

A random forest of 30 full trees, fitted to 10,000 rows of 10 columns, predicts 20,000 rows 3.6
times as fast as when `descend` follows one row at a time with `choose_child`.
"""

from libc.stdint cimport UINT32_MAX
from libc.string cimport memcpy, memset

from treelearn._data.ranks.sorting cimport bit_length
from treelearn._model.nodes cimport CATEGORIES, LEAF, THRESHOLD
from treelearn._model.predict.child_selection cimport choose_child

cdef enum:
    # Finished rows are dropped from a batch after every so many passes.
    PASSES_BETWEEN_DROPS = 4
    # A node whose hash table would be larger than this falls back on a binary search. That slows
    # the whole forest, so a table may exceed the limit by what earlier ones have left unused, up to
    # MAX_SPARE_ENTRIES.
    MAX_ENTRIES_PER_CATEGORY = 32
    MAX_SPARE_ENTRIES = 1 << 14
    # The kernel rounds the size of a batch up to a multiple of this.
    PADDING = 4


cdef bint is_binary(const ForestView* forest, Py_ssize_t node) noexcept nogil:
    """Return whether a node has two children, and sends any row to exactly one of them."""
    return (
        forest.n_children[node] == 2 and forest.missing_child[node] >= 0
        and forest.default_child[node] >= 0
    )


cdef bint needs_hash_table(const ForestView* forest, Py_ssize_t node) noexcept nogil:
    """Return whether a node is a binary split that lists a category too high for a bitset."""
    cdef Py_ssize_t stop = forest.key_start[node + 1]
    return (
        forest.kind[node] == CATEGORIES and is_binary(forest, node)
        and forest.key_start[node] < stop and forest.key[stop - 1] >= 63
    )


cdef Py_ssize_t find_table_size(
    const ForestView* forest, Py_ssize_t node, Py_ssize_t n_used, uint32_t* block_at
) noexcept nogil:
    """Return the least power of two at which no blocks collide, or 0 if that is too large.

    A block's hash is the low bits of its number. Earlier tables have `n_used` entries, and
    `block_at` is scratch space.
    """
    cdef Py_ssize_t start = forest.key_start[node], stop = forest.key_start[node + 1]
    cdef Py_ssize_t at, size = 1
    cdef uint32_t block
    cdef Py_ssize_t spare = min(MAX_ENTRIES_PER_CATEGORY * start - n_used, MAX_SPARE_ENTRIES)
    while size <= MAX_ENTRIES_PER_CATEGORY * (stop - start) + spare:
        memset(block_at, 0xFF, size * sizeof(uint32_t))
        for at in range(start, stop):
            block = <uint32_t>forest.key[at] >> BLOCK_BITS
            if block_at[block & (size - 1)] not in (block, UINT32_MAX):
                break
            block_at[block & (size - 1)] = block
        else:
            return size
        size *= 2
    return 0


cdef void fill_hash_table(
    const ForestView* forest, Py_ssize_t node, uint64_t test, uint64_t* hash_entries
) noexcept nogil:
    cdef uint64_t category, block, flip
    cdef Py_ssize_t at
    for at in range(forest.key_start[node], forest.key_start[node + 1]):
        category = <uint64_t>forest.key[at]
        block, flip = category >> BLOCK_BITS, forest.key_child[at] != forest.default_child[node]
        hash_entries[(test >> 32) + (block & test >> 1)] |= (
            block << 32 | flip << (category - (block << BLOCK_BITS))
        )


cdef PackedNode pack_node(
    const ForestView* forest, Py_ssize_t node, Py_ssize_t root, const int* slot_of
) noexcept nogil:
    """Pack one node. One that needs a hash table is a fallback until `pack_trees` gives it one."""
    cdef PackedNode packed = PackedNode(0, 0)
    if forest.kind[node] == LEAF:
        return packed
    memcpy(&packed.test, forest.threshold + node, sizeof(double))
    cdef Py_ssize_t at
    packed.info = <uint64_t>(root + forest.first_child[node] - node) << 32
    packed.info |= slot_of[forest.column[node]] << N_FLAGS
    packed.info |= MISSING_GOES_RIGHT if forest.missing_child[node] == 1 else 0
    if forest.kind[node] == CATEGORIES and is_binary(forest, node) and not needs_hash_table(
        forest, node
    ):
        packed.info |= HAS_BITSET
        packed.test = 0 - <uint64_t>forest.default_child[node]
        for at in range(forest.key_start[node], forest.key_start[node + 1]):
            if forest.key_child[at] != forest.default_child[node]:
                packed.test ^= <uint64_t>1 << <int>forest.key[at]
    elif forest.kind[node] != THRESHOLD or not is_binary(forest, node):
        packed.info |= NEEDS_FALLBACK
    return packed


cdef PackedTrees pack_trees(const ForestView* forest, const int* slot_of, Arena arena) except *:
    """Pack all the nodes of a forest. `slot_of` gives each tested column's slot in a tile."""
    cdef PackedNode* nodes = <PackedNode*>arena.empty(forest.n_nodes, sizeof(PackedNode))
    cdef Py_ssize_t tree, node, size, most_keys = 0
    cdef uint64_t n_entries = 0
    cdef uint32_t flags = 0
    for node in range(forest.n_nodes):
        most_keys = max(most_keys, forest.key_start[node + 1] - forest.key_start[node])
    cdef Arena scratch = Arena()
    cdef uint32_t* block_at = <uint32_t*>scratch.empty(
        MAX_ENTRIES_PER_CATEGORY * most_keys + MAX_SPARE_ENTRIES, sizeof(uint32_t)
    )
    for tree in range(forest.n_trees):
        for node in range(forest.roots[tree], forest.roots[tree + 1]):
            nodes[node] = pack_node(forest, node, forest.roots[tree], slot_of)
            size = 0
            if needs_hash_table(forest, node):
                size = find_table_size(forest, node, n_entries, block_at)
            if size and n_entries + size <= UINT32_MAX:
                nodes[node].test = n_entries << 32 | (size - 1) << 1 | forest.default_child[node]
                nodes[node].info ^= NEEDS_FALLBACK | HAS_HASH_TABLE
                n_entries += size
            flags |= <uint32_t>nodes[node].info
    cdef uint64_t* hash_entries = <uint64_t*>arena.zeros(n_entries, sizeof(uint64_t))
    for node in range(forest.n_nodes if n_entries else 0):
        if nodes[node].info & HAS_HASH_TABLE:
            fill_hash_table(forest, node, nodes[node].test, hash_entries)
    # Few rows reach a leaf of a binary tree much sooner than in a balanced tree of the same size,
    # so there is little to drop before that depth.
    cdef int depth = bit_length(forest.n_nodes // max(forest.n_trees, 1))
    if flags & NEEDS_FALLBACK:
        depth = 0
    return PackedTrees(
        nodes, hash_entries, forest.n_nodes * sizeof(PackedNode) + n_entries * sizeof(uint64_t),
        flags, max(depth - 2, <int>PASSES_BETWEEN_DROPS)
    )


cdef void redo_fallback_nodes(
    const ForestView* forest, const PackedTrees* packed, const double* tile, Py_ssize_t stride,
    const int64_t* rows, const int64_t* before, Py_ssize_t n, int64_t* after
) noexcept nogil:
    """Correct a pass for the rows at fallback nodes. A row with no single child stays put."""
    cdef Py_ssize_t at, node, child
    for at in range(n):
        node = <size_t>before[at] // sizeof(PackedNode)
        if packed.nodes[node].info & NEEDS_FALLBACK:
            child = choose_child(forest, node, tested_value(packed, node, tile + rows[at], stride))
            child = 0 if child < 0 else child + (packed.nodes[node].info >> 32)
            after[at] = before[at] + child * sizeof(PackedNode)


cdef void descend(
    const ForestView* forest, const PackedTrees* packed, const double* tile, Py_ssize_t stride,
    const int64_t* rows, int64_t* nodes, Py_ssize_t n, bint is_from_root
) noexcept nogil:
    """Move each row down from its entry in `nodes`, and overwrite that entry with where it stops.

    A row stops at a leaf, or at the first node that does not send it to a single child. Finished
    rows are dropped from the batch only every few passes, since that costs as much as a pass. Rows
    that have not started then take their places.
    """
    cdef int64_t moving[MAX_BATCH_SIZE]  # These are the rows that are still in the batch.
    cdef int64_t positions[MAX_BATCH_SIZE]  # These are their positions in `nodes`.
    # The buffers hold their nodes after and before the latest pass, as byte offsets.
    cdef int64_t buffers[2][MAX_BATCH_SIZE]
    cdef int64_t* reached = buffers[0]
    cdef int64_t* before = buffers[1]
    cdef Py_ssize_t _, at, n_new, n_moved, n_padded, n_moving = 0, n_started = 0
    cdef Py_ssize_t n_passes = packed.n_first_passes if is_from_root else PASSES_BETWEEN_DROPS
    cdef int64_t node, position
    while n_moving or n_started < n:
        n_new = min(MAX_BATCH_SIZE - n_moving, n - n_started)
        for at in range(n_new):
            moving[n_moving + at], positions[n_moving + at] = rows[n_started + at], n_started + at
            reached[n_moving + at] = nodes[n_started + at] * sizeof(PackedNode)
        n_moving, n_started = n_moving + n_new, n_started + n_new
        n_padded = (n_moving + PADDING - 1) // PADDING * PADDING
        for at in range(n_moving, n_padded):
            moving[at], reached[at] = moving[0], reached[0]
        for _ in range(n_passes):
            before, reached = reached, before
            advance(packed, tile, stride, moving, before, n_moving, reached)
            if packed.flags & NEEDS_FALLBACK:
                # The padding is corrected too, so that it follows a real row's path.
                redo_fallback_nodes(forest, packed, tile, stride, moving, before, n_padded, reached)
        n_moved = 0
        for at in range(n_moving):
            node, position = reached[at], positions[at]
            nodes[position] = <size_t>node // sizeof(PackedNode)
            moving[n_moved], positions[n_moved], reached[n_moved] = moving[at], position, node
            n_moved += before[at] != node
        n_moving, n_passes = n_moved, PASSES_BETWEEN_DROPS
