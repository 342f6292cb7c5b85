"""Find every row's leaf in a tree that was grown from a sample, and sum the rows of each leaf.

The out-of-bag rows take no part while the tree grows. Afterwards they reach their leaves in one of
two ways, which give the same result:

- The *bytewise* way runs the predictor's vector kernel on the table's bin numbers. Its cost grows
  with the number of splits, and it takes all the rows, whether in bag or not.
- The other way partitions the out-of-bag rows by each split in turn. Its cost grows with the depth
  of the tree and the number of those rows, and it also serves sparse tables and exact splits.

With partitions alone, fitting 100 trees of 63 leaves to a tenth of 1,000,000 rows of 28 columns
takes 1.8 times as long.
"""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from treelearn._train.hist.binning cimport BYTE_VALUES
from treelearn._train.hist.summing cimport prefetch_far
from treelearn._train.leaf_sums cimport N_PARTIAL_SUMS, sum_by_leaf
from treelearn._runtime.memory cimport reserve

cdef enum:
    # A task takes this many rows, or more if clearing its sums would otherwise dominate.
    CHUNK_ROWS = 64 * TILE_ROWS
    NODES_PER_TILE = 4
    # These are the costs of looking up a row's side, and of moving a row down one level by a
    # partition. The unit is the cost of one bytewise test of a row.
    LOOKUP_COST = 25
    PARTITION_COST = 70
    # A leaf has partial sums of gradient and hessian, first for the rows that count and then for
    # those that are ignored. Its partial sums of weight come after those of all the leaves.
    LEAF_SUMS = 4 * N_PARTIAL_SUMS
    N_PARTIAL_WEIGHTS = 4


cdef inline uint8_t number_of(const Leaf* leaves, Py_ssize_t node) noexcept nogil:
    """Return a node's number in the bytewise tests, where a left child has that of its parent."""
    while node % 2:
        node = leaves[node].parent
    return node // 2


cdef void label_leaf(void* context, Py_ssize_t node, int thread) noexcept nogil:
    (<Router>context).label_leaf(node)


cdef void route_chunk(void* context, Py_ssize_t chunk, int thread) noexcept nogil:
    (<Router>context).route_chunk(chunk, thread)


@cython.final
cdef class Router:
    """The stage that sends all the rows through a tree after it has grown."""

    def __init__(
        self, DataPartition partition, RowStats row_stats, bint is_oblivious, bint needs_spans
    ):
        self.arena, self.thread_pool = Arena(), partition.thread_pool
        self.partition, self.row_stats = partition, row_stats
        self.is_oblivious, self.needs_spans = is_oblivious, needs_spans
        self.leaf_of = <uint32_t*>self.arena.empty(row_stats.n_rows, sizeof(uint32_t))
        self.tiles = <uint8_t*>self.arena.zeros(self.thread_pool.size * MAX_TESTS, TILE_ROWS)

    def __dealloc__(self):
        free(self.sides.items)
        free(self.totals_buffer.items)
        free(self.spans_buffer.items)
        free(self.partial_sums.items)

    cdef int set_sample(self, sample) except -1:
        """Take the `RowSample` of a round, or None. The caller keeps it alive."""
        cdef Arena arena = Arena()
        self.is_left_out = self.is_held = NULL
        self.sums_derivatives = sample is not None and sample.refits_leaves
        if sample is not None:
            self.is_left_out = <const uint8_t*>arena.keep(sample.is_left_out)
            self.is_held = <const uint8_t*>arena.keep(sample.is_held)
        self.is_ignored = self.is_held if self.sums_derivatives else self.is_left_out
        return 0

    cdef int route(self, const Leaf* leaves, Py_ssize_t n_nodes) except -1 nogil:
        """Fill in `leaf_of` and `totals`, and `spans` if they are needed."""
        self.leaves, self.n_nodes = leaves, n_nodes
        self.is_bytewise = self.prefers_bytewise()
        if self.is_bytewise:
            self.list_tests()
        else:
            self.spans = <Span*>reserve(&self.spans_buffer, n_nodes, sizeof(Span))
            self.partition_out_of_bag()
            self.thread_pool.run(n_nodes, label_leaf, <void*>self)
        self.chunk_rows = max(<Py_ssize_t>CHUNK_ROWS, n_nodes // NODES_PER_TILE * TILE_ROWS)
        cdef Py_ssize_t chunk, node, n_chunks = (self.row_stats.n_rows - 1) // self.chunk_rows + 1
        self.totals = <LeafTotals*>reserve(
            &self.totals_buffer, n_chunks * n_nodes, sizeof(LeafTotals)
        )
        reserve(
            &self.partial_sums, self.thread_pool.size * n_nodes,
            (LEAF_SUMS + N_PARTIAL_WEIGHTS) * sizeof(double)
        )
        self.thread_pool.run(n_chunks, route_chunk, <void*>self)
        cdef const LeafTotals* part
        for chunk in range(1, n_chunks):
            for node in range(n_nodes):
                part = self.totals + chunk * n_nodes + node
                self.totals[node].weight += part.weight
                self.totals[node].sums.gradient += part.sums.gradient
                self.totals[node].sums.hessian += part.sums.hessian
        return 0

    cdef bint prefers_bytewise(self) noexcept nogil:
        """Return whether the bytewise way can take this tree, and is the quicker one."""
        if self.needs_spans or self.partition.is_exact or not self.partition.table.codes:
            return False
        cdef Py_ssize_t node, n_tests = 0, cost = 0, n_moves = 0
        cdef Py_ssize_t n_in_bag = self.leaves.in_bag.stop - self.leaves.in_bag.start
        for node in range(self.n_nodes):
            if self.leaves[node].first_child:
                n_moves += self.leaves[node].in_bag.stop - self.leaves[node].in_bag.start
            if self.is_tested(node):
                n_tests += 1
                cost += 1 + LOOKUP_COST * self.needs_sides(self.leaves[node].split.column)
        cdef double out_of_bag = 1 - <double>n_in_bag / self.row_stats.n_rows
        return (
            n_tests <= (<int>MAX_OBLIVIOUS_TESTS if self.is_oblivious else <int>MAX_TESTS)
            and cost <= LOOKUP_COST + out_of_bag * n_moves / max(n_in_bag, 1) * <int>PARTITION_COST
        )

    cdef bint is_tested(self, Py_ssize_t node) noexcept nogil:
        """Return whether a node needs a test. In an oblivious tree, one node of each split does."""
        cdef const Leaf* leaf = self.leaves + node
        return leaf.first_child and leaf.first_child == leaf.split_group

    cdef bint needs_sides(self, Py_ssize_t column) noexcept nogil:
        """Return whether a split of this column is more than a comparison of one-byte codes."""
        return (
            self.partition.table.scheme.n_categories[column] >= 0
            or self.partition.table.scheme.n_bins[column] >= BYTE_VALUES
        )

    cdef int list_tests(self) except -1 nogil:
        """Turn the tree's splits into bytewise tests, in the order in which they were made."""
        cdef Py_ssize_t first_child, at, n_bins, n_sides = 0
        cdef const uint8_t* goes_right = self.partition.goes_right
        cdef const Leaf* leaf
        cdef TlByteTest* test
        cdef ByteColumn source
        self.n_tests = self.n_byte_columns = 0
        for first_child in range(1, self.n_nodes, 2):
            if not self.is_tested(self.leaves[first_child].parent):
                continue
            leaf, test = self.leaves + self.leaves[first_child].parent, self.tests + self.n_tests
            self.partition.set_split(&leaf.split)
            source = ByteColumn(leaf.split.column, -1)
            n_bins = self.partition.table.scheme.n_bins[source.column]
            test[0] = TlByteTest(
                0, number_of(self.leaves, leaf - self.leaves),
                number_of(self.leaves, first_child + 1), 0, 0xFF, 0
            )
            if self.needs_sides(source.column):
                source.sides_start, n_sides = n_sides, n_sides + n_bins + 1
                memcpy(
                    <uint8_t*>reserve(&self.sides, n_sides, 1) + source.sides_start, goes_right,
                    n_bins + 1
                )
            else:
                # The code of a missing value is the highest, and the shift can wrap it round to 0.
                test.shift = 0 if goes_right[n_bins] else BYTE_VALUES - n_bins
                test.cut = test.shift + self.partition.last_left_bin
            at = 0
            self.byte_columns[self.n_byte_columns] = source
            while (
                self.byte_columns[at].column != source.column
                or self.byte_columns[at].sides_start != source.sides_start
            ):
                at += 1
            test.byte_column = at
            self.n_byte_columns += at == self.n_byte_columns
            self.n_tests += 1
        if self.is_oblivious:
            self.label_patterns()
        for at in range(0 if self.is_oblivious else self.n_nodes):
            self.label_of_byte[number_of(self.leaves, at)] = 2 * at
        return 0

    cdef void label_patterns(self) noexcept nogil:
        """Find the leaf of each pattern of an oblivious tree, whose bit i is test i's outcome."""
        cdef Py_ssize_t pattern, test, node, first_child
        # The nodes that a test creates come after those of the tests before it.
        cdef Py_ssize_t groups[MAX_OBLIVIOUS_TESTS]
        test = 0
        for first_child in range(1, self.n_nodes, 2):
            if self.is_tested(self.leaves[first_child].parent):
                groups[test] = first_child
                test += 1
        for pattern in range(1 << self.n_tests):
            node = 0
            for test in range(self.n_tests):
                if self.leaves[node].first_child and self.leaves[node].split_group == groups[test]:
                    node = self.leaves[node].first_child + (pattern >> test & 1)
            self.label_of_byte[pattern] = 2 * node

    cdef void partition_out_of_bag(self) noexcept nogil:
        """Give each node its span of out-of-bag rows."""
        cdef Py_ssize_t node, middle
        cdef const Leaf* leaf
        self.spans[0] = self.partition.list_out_of_bag(self.is_left_out, self.leaves.in_bag.stop)
        for node in range(self.n_nodes):
            leaf = self.leaves + node
            if leaf.first_child:
                middle = self.spans[node].start
                if middle < self.spans[node].stop:
                    self.partition.set_split(&leaf.split)
                    middle = self.partition.split_span(self.spans[node])
                self.spans[leaf.first_child] = Span(self.spans[node].start, middle)
                self.spans[leaf.first_child + 1] = Span(middle, self.spans[node].stop)

    cdef void label_leaf(self, Py_ssize_t node) noexcept nogil:
        if not self.leaves[node].first_child:
            self.partition.label_rows(self.leaves[node].in_bag, 2 * node, self.leaf_of)
            self.partition.label_rows(self.spans[node], 2 * node, self.leaf_of)

    cdef void label_tile(self, Py_ssize_t start, Py_ssize_t n, uint8_t* tile) noexcept nogil:
        """Run the bytewise tests on `n` rows, and set their `leaf_of`."""
        cdef uint8_t found[TILE_ROWS]
        cdef uint32_t* leaf_of = self.leaf_of + start
        cdef const uint32_t* label_of_byte = self.label_of_byte
        cdef const uint8_t* codes
        cdef Py_ssize_t at, line
        cdef ByteColumn source
        for at in range(self.n_byte_columns):
            source = self.byte_columns[at]
            if source.sides_start >= 0:
                self.partition.look_up_range(
                    start, n, source.column, <uint8_t*>self.sides.items + source.sides_start,
                    tile + at * TILE_ROWS
                )
                continue
            codes = self.partition.table.codes + self.partition.table.code_start[source.column]
            memcpy(tile + at * TILE_ROWS, codes + start, n)
            for line in range(<Py_ssize_t>TILE_ROWS // 64):
                prefetch_far(codes + start + 2 * TILE_ROWS + 64 * line)
        if self.is_oblivious:
            tl_find_patterns(self.tests, self.n_tests, tile, found)
        else:
            tl_find_leaves(self.tests, self.n_tests, tile, found)
        for at in range(n):
            leaf_of[at] = label_of_byte[found[at]]

    cdef void route_chunk(self, Py_ssize_t chunk, int thread) noexcept nogil:
        """Complete `leaf_of` for one chunk of rows, and sum their totals while they are cached."""
        cdef Py_ssize_t start = chunk * self.chunk_rows, n_nodes = self.n_nodes
        cdef Py_ssize_t n = min(self.chunk_rows, self.row_stats.n_rows - start)
        cdef uint32_t* leaf_of = self.leaf_of + start
        cdef const uint8_t* is_ignored = self.is_ignored + start if self.is_ignored else NULL
        cdef const double* weights = self.row_stats.weights
        cdef double* sums = (
            <double*>self.partial_sums.items + thread * n_nodes * (LEAF_SUMS + N_PARTIAL_WEIGHTS)
        )
        cdef double* leaf_weights = sums + n_nodes * LEAF_SUMS
        cdef LeafTotals* totals = self.totals + chunk * n_nodes
        cdef Py_ssize_t at, node
        if weights:
            weights += start
        for at in range((n - 1) // TILE_ROWS + 1 if self.is_bytewise else 0):
            self.label_tile(
                start + at * TILE_ROWS, min(<Py_ssize_t>TILE_ROWS, n - at * TILE_ROWS),
                self.tiles + thread * MAX_TESTS * TILE_ROWS
            )
        memset(leaf_weights, 0, n_nodes * N_PARTIAL_WEIGHTS * sizeof(double))
        for at in range(n):
            leaf_weights[
                <Py_ssize_t>leaf_of[at] * (N_PARTIAL_WEIGHTS // 2) + (at & (N_PARTIAL_WEIGHTS - 1))
            ] += weights[at] if weights else 1
        for at in range(n if is_ignored else 0):
            leaf_of[at] += is_ignored[at]
        memset(totals, 0, n_nodes * sizeof(LeafTotals))
        for at in range(n_nodes * N_PARTIAL_WEIGHTS):
            totals[at // N_PARTIAL_WEIGHTS].weight += leaf_weights[at]
        if not self.sums_derivatives:
            return
        memset(sums, 0, n_nodes * LEAF_SUMS * sizeof(double))
        sum_by_leaf(
            leaf_of, n, self.row_stats.gradients + start, self.row_stats.hessians + start, weights,
            sums
        )
        for node in range(n_nodes):
            for at in range(N_PARTIAL_SUMS):
                totals[node].sums.gradient += sums[node * LEAF_SUMS + 2 * at]
                totals[node].sums.hessian += sums[node * LEAF_SUMS + 2 * at + 1]
