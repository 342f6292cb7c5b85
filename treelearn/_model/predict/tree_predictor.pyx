"""Predict with trees of any shape, a tile of rows at a time.

A tile is a dense copy of some rows of the tested columns, in which each column has a slot (see
`TileReader`). For each tree, ``tile_partition.h`` takes the tile's rows through the nodes that many
of them reach, and `descend` in `packed_nodes.pyx` takes them on to their leaves. The leaves' values
are then added to the rows' sums. Threads take whole tiles and add the trees in order, so the sums
do not depend on the number of threads.

A packed leaf holds its value itself if it has only one. Otherwise it holds 1 plus its class if it
is *pure*, with a value of 1 for that class and 0 for the others, or else 0. Most rows of a random
forest therefore never read the array of values.

A row is fractional when a node divides it among several children, as C4.5 does with a missing value
and C5.0 does near a soft threshold. `descend` stops at such a node, and `add_fractional_row`
finishes that row on its own.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from treelearn._data.views cimport TileReader
from treelearn._model.nodes cimport ALL_CHILDREN, LEAF, SOFT, STAY, ForestView, view_forest
from treelearn._model.predict.child_selection cimport BLEND, choose_child, find_high_fraction
from treelearn._model.predict.packed_nodes cimport (
    MAX_BATCH_SIZE, NEEDS_FALLBACK, PackedNode, PackedTrees, add_node_vectors, descend, pack_trees,
    tested_value
)
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.thread_pool cimport ThreadPool

from dataclasses import replace

import numpy as np

from treelearn._model.sparse_values import SparseValues


cdef extern from "treelearn/_runtime/bits.h" nogil:
    double from_bits "tl_from_bits"(uint64_t bits)

cdef extern from "treelearn/_model/predict/tile_partition.h" nogil:
    enum:
        MAX_TILE_ROWS "TL_MAX_TILE_ROWS"
    ctypedef struct TilePartition "TlTilePartition":
        uint32_t* rows
        int64_t* stopped_rows
        int64_t* stopped_nodes
        Py_ssize_t n_unfinished
    void partition_tile "tl_partition_tile"(
        const PackedTrees* packed, Py_ssize_t root, const double* tile, Py_ssize_t stride,
        Py_ssize_t n, TilePartition* lists
    )

cdef enum:
    MIN_TILE_ROWS = 16
    # Trees are taken in groups of about this many bytes, which stay in the cache while all the
    # rows pass through them.
    GROUP_BYTES = 1 << 18
    # With fewer rows than this, all the trees form one group.
    MIN_GROUPED_ROWS = 1024


# This is a node, numbered within its tree, and the fraction of a row that reaches it.
cdef struct NodeFraction:
    int32_t node
    double fraction


# This says what a row gets from a node that sends it to all its children. There may be very many
# children and most are leaves, so the leaves are summed in advance. The `test` field of the packed
# node holds the address of this record.
cdef struct ChildMixture:
    const double* leaf_sums  # The leaves' values are weighted by their fractions.
    const NodeFraction* inner_children
    Py_ssize_t n_inner_children


# This points into the arrays of `SparseValues`. `start` is NULL if the values are dense.
cdef struct Entries:
    const int64_t* start
    const int32_t* n_entries
    const double* total
    const int32_t* classes
    const double* weights


# The tiles of one call read this record. It has either `leaves` or `sums`, and the other is NULL.
cdef struct Job:
    ForestView* forest
    const PackedTrees* packed
    void* reader  # This is a TileReader.
    int64_t* leaves  # Its shape is (rows, trees).
    double* sums  # Its shape is (rows, outputs).
    Py_ssize_t n_outputs
    TilePartition* partitions  # Each thread has one.
    NodeFraction* stacks  # Each thread has `stack_size` entries for `add_fractional_row`.
    Py_ssize_t stack_size
    Py_ssize_t first_tree, stop_tree  # These bound the current group of trees.
    const uint8_t* tree_mask  # Its shape is (trees, rows). If NULL, every tree predicts every row.
    const double* probabilities  # These belong to a CompactForest's impure leaves, or are NULL.
    Entries entries
    bint has_pure_leaves


cdef inline void add_entries(const Entries* entries, Py_ssize_t node, double* sums) noexcept nogil:
    """Add a leaf's sparse values to a row's sums."""
    cdef Py_ssize_t at
    for at in range(entries.start[node], entries.start[node] + entries.n_entries[node]):
        sums[entries.classes[at]] += entries.weights[at] / entries.total[node]


cdef void add_fractional_row(
    const Job* job, Py_ssize_t root, int32_t start, const double* row, Py_ssize_t stride,
    NodeFraction* stack, double* sums
) noexcept nogil:
    """Add the values of all the leaves that a row reaches from `start`, weighted by fraction."""
    cdef const ForestView* forest = job.forest
    cdef Py_ssize_t node, child, first, output, n_pending = 1
    cdef double fraction, value, high
    cdef const ChildMixture* mixture
    stack[0] = NodeFraction(start, 1)
    while n_pending:
        n_pending -= 1
        node, fraction = root + stack[n_pending].node, stack[n_pending].fraction
        first, value = forest.first_child[node], tested_value(job.packed, node, row, stride)
        child = STAY if forest.kind[node] == LEAF else choose_child(forest, node, value)
        if child == STAY:
            for output in range(forest.n_values):
                sums[output] += fraction * forest.value[node * forest.n_values + output]
            continue
        if child == BLEND:
            high = fraction * find_high_fraction(forest, node, value)
            stack[n_pending] = NodeFraction(first, fraction - high)
            stack[n_pending + 1] = NodeFraction(first + 1, high)
            n_pending += 2
            continue
        if child != ALL_CHILDREN:
            stack[n_pending] = NodeFraction(first + child, fraction)
            n_pending += 1
            continue
        mixture = <const ChildMixture*><size_t>job.packed.nodes[node].test
        for output in range(forest.n_values):
            sums[output] += fraction * mixture.leaf_sums[output]
        for child in range(mixture.n_inner_children):
            stack[n_pending] = mixture.inner_children[child]
            stack[n_pending].fraction *= fraction
            n_pending += 1


cdef int32_t follow_heaviest(
    const Job* job, Py_ssize_t root, int32_t node, const double* row, Py_ssize_t stride
) noexcept nogil:
    """Return the node where a row ends, if it always follows its largest fraction."""
    cdef const ForestView* forest = job.forest
    cdef const double* weights
    cdef int child, other
    cdef double value
    while forest.kind[root + node] != LEAF:
        value = tested_value(job.packed, root + node, row, stride)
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


cdef inline void add_compact_leaf(const Job* job, Py_ssize_t code, double* sums) noexcept nogil:
    """Add a CompactForest's leaf, whose code is a class or else names a row of probabilities."""
    cdef Py_ssize_t output, n_outputs = job.n_outputs
    if code < n_outputs:
        sums[code] += 1
    else:
        for output in range(n_outputs):
            sums[output] += job.probabilities[(code - n_outputs) * n_outputs + output]


cdef void add_leaf_vectors(
    const Job* job, const int64_t* rows, const int64_t* nodes, Py_ssize_t n, double* sums
) noexcept nogil:
    """Add the classes of the pure leaves, with no branch, and then the values of the others."""
    cdef int64_t mixed_rows[MAX_BATCH_SIZE]
    cdef int64_t mixed_nodes[MAX_BATCH_SIZE]
    cdef const PackedNode* packed = job.packed.nodes
    cdef Py_ssize_t at, code, is_pure, n_mixed = 0, n_outputs = job.n_outputs
    if job.has_pure_leaves:
        for at in range(n):
            code = packed[nodes[at]].test
            is_pure = code != 0
            sums[rows[at] * n_outputs + code - is_pure] += is_pure
            mixed_rows[n_mixed], mixed_nodes[n_mixed] = rows[at], nodes[at]
            n_mixed += 1 - is_pure
        rows, nodes, n = mixed_rows, mixed_nodes, n_mixed
    if not job.entries.start:
        add_node_vectors(job.forest.value, job.forest.n_values, rows, nodes, n, sums, n_outputs)
    for at in range(n if job.entries.start else 0):
        add_entries(&job.entries, nodes[at], sums + rows[at] * n_outputs)


cdef void add_node_values(
    const Job* job, Py_ssize_t tree, const double* tile, const int64_t* rows,
    const int64_t* nodes, Py_ssize_t n, double* sums, NodeFraction* stack
) noexcept nogil:
    """Add to each row's sums the values of the node at which `descend` left it."""
    cdef const double* values = job.forest.value
    cdef const PackedNode* packed = job.packed.nodes
    cdef Py_ssize_t at, output, n_values = job.forest.n_values, n_outputs = job.n_outputs
    cdef Py_ssize_t root = job.forest.roots[tree], stride = (<TileReader>job.reader).stride
    cdef double* row_sums
    sums += job.forest.first_output[tree]
    if n_values == 1 and not (job.packed.flags & NEEDS_FALLBACK or job.probabilities):
        for at in range(n):
            sums[rows[at] * n_outputs] += from_bits(packed[nodes[at]].test)
        return
    if job.entries.start or not (job.packed.flags & NEEDS_FALLBACK or job.probabilities):
        add_leaf_vectors(job, rows, nodes, n, sums)
        return
    for at in range(n):
        row_sums = sums + rows[at] * n_outputs
        if job.probabilities:
            add_compact_leaf(job, <Py_ssize_t>values[nodes[at]], row_sums)
        elif job.packed.nodes[nodes[at]].info:  # The row has stopped above the leaves.
            add_fractional_row(
                job, root, nodes[at] - root, tile + rows[at], stride, stack, row_sums
            )
        else:
            for output in range(n_values):
                row_sums[output] += values[nodes[at] * n_values + output]


cdef Py_ssize_t select_rows(
    const uint8_t* is_selected, Py_ssize_t n_rows, uint32_t* rows
) noexcept nogil:
    """List the marked rows, or all of them if there are no marks, and return their number."""
    cdef Py_ssize_t row, n_selected = 0
    for row in range(n_rows):
        rows[n_selected] = row
        n_selected += is_selected[row] if is_selected else 1
    return n_selected


cdef void predict_tile(void* context, Py_ssize_t index, int thread) noexcept nogil:
    """Send one tile through the current group of trees. This is the thread pool's task."""
    cdef const Job* job = <Job*>context
    cdef const ForestView* forest = job.forest
    cdef const double* tile = (<TileReader>job.reader).load(index, thread)
    cdef Py_ssize_t stride = (<TileReader>job.reader).stride
    cdef Py_ssize_t n_rows = (<TileReader>job.reader).rows_in(index)
    cdef Py_ssize_t start = index * (<TileReader>job.reader).tile_rows
    cdef Py_ssize_t tree, root, at, n
    cdef TilePartition* lists = job.partitions + thread
    cdef int64_t* rows = lists.stopped_rows
    cdef int64_t* nodes = lists.stopped_nodes
    cdef const uint8_t* is_selected = NULL
    for tree in range(job.first_tree, job.stop_tree):
        if job.tree_mask:
            is_selected = job.tree_mask + tree * (<TileReader>job.reader).n_rows + start
        root, n = forest.roots[tree], select_rows(is_selected, n_rows, lists.rows)
        partition_tile(job.packed, root, tile, stride, n, lists)
        descend(forest, job.packed, tile, stride, rows, nodes, lists.n_unfinished, nodes[0] == root)
        if job.leaves:
            for at in range(n):
                job.leaves[(start + rows[at]) * forest.n_trees + tree] = follow_heaviest(
                    job, root, nodes[at] - root, tile + rows[at], stride
                )
            continue
        at = 0
        while at < n:
            add_node_values(
                job, tree, tile, rows + at, nodes + at, min(n - at, <Py_ssize_t>MAX_BATCH_SIZE),
                job.sums + start * job.n_outputs, job.stacks + thread * job.stack_size
            )
            at += MAX_BATCH_SIZE


@cython.final
cdef class TreePredictor:
    """The general predictor: a forest of any trees, with its packed nodes.

    `probabilities` is given only for a `CompactForest` whose leaves hold codes in place of vectors.
    """

    cdef Arena arena
    cdef ForestView forest
    cdef PackedTrees packed
    cdef Py_ssize_t stack_size
    cdef const int32_t[::1] columns  # This gives the table's column for each slot of a tile.
    cdef const double* probabilities
    cdef Entries entries
    cdef bint has_pure_leaves

    def __init__(self, forest, Py_ssize_t n_columns, probabilities=None):
        self.arena = Arena()
        if probabilities is not None:
            # The extra element keeps the address of an empty array from being NULL.
            self.probabilities = <const double*>self.arena.keep(np.append(probabilities, 0.0))
        if isinstance(forest.value, SparseValues):
            forest = self.view_entries(forest)
        self.forest = view_forest(forest, self.arena)
        cdef Py_ssize_t node, column, n_slots = 0
        cdef int32_t[::1] slot_of = np.zeros(n_columns, np.int32)
        cdef int32_t[::1] columns = np.zeros(n_columns, np.int32)
        for node in range(self.forest.n_nodes):
            if self.forest.kind[node] != LEAF:
                slot_of[self.forest.column[node]] = 1
        for column in range(n_columns):
            if slot_of[column]:
                slot_of[column], columns[n_slots] = n_slots, column
                n_slots += 1
        # A packed leaf reads slot 0, so that slot must exist even if no column is tested.
        self.columns = columns[:max(n_slots, 1)]
        self.packed = pack_trees(&self.forest, <const int*>&slot_of[0], self.arena)
        if self.packed.flags & NEEDS_FALLBACK:
            self.stack_size = forest.n_nodes.max()
            self.prepare_mixtures(forest)
        for node in range(self.forest.n_nodes):
            if self.forest.kind[node] == LEAF:
                self.pack_leaf(node)

    cdef void pack_leaf(self, Py_ssize_t node) noexcept:
        """Store a leaf's only value, or its class if it is pure, in its packed node."""
        cdef const Entries* entries = &self.entries
        cdef const double* value = self.forest.value + node * self.forest.n_values
        cdef Py_ssize_t at, code = 0, n_nonzero = 0
        if self.forest.n_values == 1:
            memcpy(&self.packed.nodes[node].test, value, sizeof(double))
            return
        if entries.start and entries.n_entries[node] == 1:
            n_nonzero, at = 1, entries.start[node]
            code = (1 + entries.classes[at]) * (entries.weights[at] == entries.total[node])
        for at in range(self.forest.n_values):
            n_nonzero += value[at] != 0
            code += (1 + at) * (value[at] == 1)
        self.packed.nodes[node].test = code if n_nonzero == 1 else 0
        self.has_pure_leaves |= self.packed.nodes[node].test != 0

    cdef view_entries(self, forest):
        """Point `entries` at a forest's sparse values, and return the forest without values.

        If rows may end above the leaves, the forest is returned as it is, and read as dense.
        """
        children = forest.missing_child, forest.default_child, forest.key_child
        if forest.kind.max() == SOFT or min([each.min(initial=0) for each in children]) < 0:
            return forest
        value, keep = forest.value, np.ascontiguousarray
        self.entries = Entries(
            <const int64_t*>self.arena.keep(keep(value.start, np.int64)),
            <const int32_t*>self.arena.keep(keep(value.n_entries, np.int32)),
            <const double*>self.arena.keep(keep(value.total, np.float64)),
            <const int32_t*>self.arena.keep(keep(value.classes, np.int32)),
            <const double*>self.arena.keep(keep(value.weights, np.float64)),
        )
        return replace(forest, value=np.empty((len(value), 0)))

    cdef prepare_mixtures(self, forest):
        """Give a `ChildMixture` to each node that may send a row to all its children."""
        divides = (forest.missing_child == ALL_CHILDREN) | (forest.default_child == ALL_CHILDREN)
        cdef const int64_t[::1] nodes = np.flatnonzero(divides)
        if len(nodes) == 0:
            return
        cdef Arena arena = self.arena
        cdef Py_ssize_t at, child, first, stop, output, tree = 0, n_values = self.forest.n_values
        cdef ChildMixture* mixture = <ChildMixture*>arena.zeros(len(nodes), sizeof(ChildMixture))
        cdef double* sums = <double*>arena.zeros(len(nodes) * n_values, sizeof(double))
        cdef NodeFraction* inner = <NodeFraction*>arena.empty(
            self.forest.n_nodes, sizeof(NodeFraction)
        )
        cdef double total, fraction
        for at in range(len(nodes)):
            while self.forest.roots[tree + 1] <= nodes[at]:
                tree += 1
            first = self.forest.roots[tree] + self.forest.first_child[nodes[at]]
            stop, total = first + self.forest.n_children[nodes[at]], 0
            mixture.leaf_sums, mixture.inner_children = sums, inner
            for child in range(first, stop):
                total += self.forest.weight[child]
            for child in range(first, stop):
                fraction = self.forest.weight[child] / total
                if self.forest.kind[child] == LEAF:
                    for output in range(n_values):
                        sums[output] += fraction * self.forest.value[child * n_values + output]
                elif fraction > 0:
                    inner[0] = NodeFraction(child - self.forest.roots[tree], fraction)
                    inner += 1
            mixture.n_inner_children = inner - mixture.inner_children
            self.packed.nodes[nodes[at]].test = <uint64_t><size_t>mixture
            sums, mixture = sums + n_values, mixture + 1

    def add_values(self, table, double[:, ::1] sums, ThreadPool thread_pool, tree_mask=None):
        """Add each tree's values to `sums`, whose shape is (rows, outputs).

        `tree_mask`, of shape (trees, rows), limits each tree to the rows that it marks.
        """
        cdef Arena arena = Arena()
        cdef const uint8_t* mask = NULL
        if tree_mask is not None:
            mask = <const uint8_t*>arena.keep(np.ascontiguousarray(tree_mask))
        self.run(table, NULL, &sums[0, 0], sums.shape[1], mask, thread_pool)

    def sum_row(self, const double[::1] row, const double[::1] base):
        """Return `base` plus the trees' values for one row, as a list.

        A batch here is the one row in many trees. No tree may make the row fractional.
        """
        cdef Py_ssize_t at, tree, first = 0, n_trees, n_slots = len(self.columns)
        cdef Py_ssize_t n_values = self.forest.n_values
        cdef double* slots = <double*>malloc((n_slots + len(base)) * sizeof(double))
        if slots == NULL:
            raise MemoryError
        cdef double* sums = slots + n_slots
        cdef int64_t rows[MAX_BATCH_SIZE]
        cdef int64_t nodes[MAX_BATCH_SIZE]
        memset(rows, 0, sizeof(rows))
        for at in range(n_slots):
            slots[at] = row[self.columns[at]]
        for at in range(len(base)):
            sums[at] = base[at]
        while first < self.forest.n_trees:
            n_trees = min(<Py_ssize_t>MAX_BATCH_SIZE, self.forest.n_trees - first)
            for tree in range(n_trees):
                nodes[tree] = self.forest.roots[first + tree]
            descend(&self.forest, &self.packed, slots, 1, rows, nodes, n_trees, True)
            for tree in range(n_trees):
                if self.entries.start:
                    at = self.forest.first_output[first + tree]
                    add_entries(&self.entries, nodes[tree], sums + at)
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
        """Return each row's leaf in each tree. A fractional row follows its largest fraction."""
        leaves = np.empty((table.n_rows, self.forest.n_trees), np.int64)
        cdef int64_t[:, ::1] view = leaves
        self.run(table, &view[0, 0], NULL, 0, NULL, thread_pool)
        return leaves

    cdef run(
        self, table, int64_t* leaves, double* sums, Py_ssize_t n_outputs, const uint8_t* tree_mask,
        ThreadPool thread_pool
    ):
        """Fill `leaves` or add to `sums`, sending all the tiles through each group of trees."""
        cdef Py_ssize_t rows_per_thread = (table.n_rows - 1) // thread_pool.size + 1
        cdef TileReader reader = TileReader(
            table, self.columns, thread_pool.size, MIN_TILE_ROWS,
            min(rows_per_thread, <Py_ssize_t>MAX_TILE_ROWS)
        )
        cdef TilePartition* partitions = <TilePartition*>reader.arena.empty(
            thread_pool.size, sizeof(TilePartition)
        )
        cdef NodeFraction* stacks = <NodeFraction*>reader.arena.empty(
            thread_pool.size * self.stack_size, sizeof(NodeFraction)
        )
        cdef Job job = Job(
            &self.forest, &self.packed, <void*>reader, leaves, sums, n_outputs, partitions, stacks,
            self.stack_size, 0, 0, tree_mask, self.probabilities, self.entries,
            self.has_pure_leaves
        )
        cdef const int64_t* roots = self.forest.roots
        cdef Py_ssize_t max_nodes = GROUP_BYTES * self.forest.n_nodes // max(self.packed.n_bytes, 1)
        if reader.n_rows < MIN_GROUPED_ROWS:
            max_nodes = self.forest.n_nodes
        # Each group loads the tiles again, so a wide table needs more trees in a group to repay it.
        cdef Py_ssize_t min_trees = 1 + reader.n_slots // (2 if tree_mask else 10)
        while job.stop_tree < self.forest.n_trees:
            job.first_tree = job.stop_tree
            job.stop_tree = min(job.first_tree + min_trees, self.forest.n_trees)
            while (
                job.stop_tree < self.forest.n_trees
                and roots[job.stop_tree + 1] - roots[job.first_tree] <= max_nodes
            ):
                job.stop_tree += 1
            thread_pool.run_interruptibly(
                reader.count_tiles(), predict_tile, &job,
                reader.tile_rows * (reader.n_slots + job.stop_tree - job.first_tree)
            )
