"""The histogram grower for rows that are on other machines.

Each request for a histogram costs a round trip. The leaves that are likely to be split soon are
therefore partitioned in the same request as the one that is needed. A wrong guess wastes work, but
never changes the tree.

Unless nodes sample their columns, a leaf's best split does not depend on when it is searched. The
children of a guessed split are then searched at once, so that the next request can split them too,
and a tree takes about one round trip for each depth. At the end, the nodes are put in the order in
which one machine creates them, and the wrong guesses are dropped.

The shards know nothing of nodes, and number their row sets as shard.pxd describes. This machine has
no rows, so the length of a leaf's span is set to its size, which tells which child is smaller.
"""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from treelearn._train.hist.bin_stats cimport Stats, size_of
from treelearn._train.hist.data_partition cimport Span
from treelearn._train.hist.gradients cimport FloatSums
from treelearn._train.hist.grower cimport HistGrower
from treelearn._train.hist.leaf cimport Leaf
from treelearn._train.hist.shard cimport Request
from treelearn._train.queue cimport QueueEntry, pop, push
from treelearn._model.nodes cimport ForestBuilder
from treelearn._runtime.thread_pool cimport ThreadPool

from dataclasses import replace

import numpy as np

# `guess_next` guesses at this fraction of the splits that the tree may still make.
cdef double GUESSED_FRACTION = 0.6
# `grow_ahead` expects this many further splits below each leaf that it requests. For trees of 63
# leaves, 0.5 took 12 round trips and 93 histograms, 1.5 took 13 and 79, and 4 took 17 and 67.
cdef double EXPECTED_SPLITS = 1.5
cdef Py_ssize_t MAX_REPLY_BYTES = 1 << 25


@cython.final
cdef class RemoteGrower(HistGrower):
    """A `HistGrower` that asks `rows`, which represents all the shards, for its histograms."""

    # This reference keeps the memory of the latest histogram alive.
    cdef object histogram
    cdef object rows
    # These two map nodes to row sets and back. The two sets of a guessed split belong to the parent
    # node until that split is made.
    cdef dict set_of_node
    cdef list node_of_set
    # For each node that the shards have partitioned but the grower has not yet split, this holds
    # the left child's row set and the smaller child's histogram, or None if that is not needed.
    cdef dict partitioned
    # One request names at most this many leaves.
    cdef Py_ssize_t max_requests

    def __init__(self, table, data, settings, loss, rows):
        """Set up the search. `table` and `data` are placeholders that describe the columns.

        `settings` must allow enough memory that no histogram is ever evicted.
        """
        # Guessed splits need histograms too, for at most as many leaves again.
        with_guesses = replace(settings, max_leaves=2 * settings.max_leaves)
        super().__init__(table, data, with_guesses, loss, ThreadPool(1))
        cdef Py_ssize_t histogram_bytes = self.search.histograms.total_bins * sizeof(Stats)
        self.max_requests = 1 + MAX_REPLY_BYTES // histogram_bytes
        self.max_leaves, self.max_depth = settings.max_leaves, settings.max_depth or 1 << 30
        self.rows = rows
        self.search.histograms.defers_panels = False
        self.search.row_stats.size_scale = rows.size_scale
        self.search.row_stats.scales.size_bits = rows.size_bits

    def grow(self, rows, sample, uint64_t seed):
        """Sample the rows on every shard, then grow and return one tree for each output."""
        cdef ForestBuilder builder = ForestBuilder(1)
        self.rows.sample_rows(seed)
        for output in range(len(self.gradient_units)):
            self.grow_tree(builder, output, NULL, NULL, NULL, seed)
        return builder.to_forest()

    cdef int set_histogram(self, histogram) except -1:
        """Make the next search use a histogram that the shards have summed."""
        cdef const int64_t[:, ::1] stats = histogram
        self.histogram = histogram
        self.search.histograms.remote_sum = NULL
        if histogram is not None:
            self.search.histograms.remote_sum = &stats[0, 0]
        return 0

    cdef inline Py_ssize_t size(self, Stats stats) noexcept nogil:
        return size_of(stats, self.search.row_stats.scales.size_bits)

    cdef Py_ssize_t load_gradients(
        self, Py_ssize_t output, const float* gradients, const float* hessians
    ) except -1 nogil:
        """Start a tree on every shard, and receive the root's histogram."""
        with gil:
            magnitudes, histogram = self.rows.start_tree(output)
            self.set_histogram(histogram)
            self.search.row_stats.set_scales(FloatSums(magnitudes[0], magnitudes[1]))
            # The bins of any one column add up to the root's total.
            total = histogram[:self.search.finder.scheme.bin_start[1]].sum(axis=0)
            self.search.row_stats.total = Stats(total[0], total.view(np.uint64)[1])
            self.set_of_node, self.node_of_set, self.partitioned = {0: 0}, [0], {}
        return self.size(self.search.row_stats.total)

    cdef int add_root(self, Span in_bag) except -1 nogil:
        """Create the root. If the order of the splits does not matter, grow the whole tree too."""
        HistGrower.add_root(self, in_bag)
        if not self.is_oblivious and self.search.max_features >= self.search.n_allowed:
            with gil:
                self.grow_ahead()
        return 0

    cdef int grow_ahead(self) except -1:
        """Split many leaves in each round trip, until all the splits of the tree are known."""
        cdef Py_ssize_t node, rank, max_leaves = self.max_leaves
        cdef QueueEntry entry
        # This has the priority of each node that the tree may still split.
        priorities = {}
        try:
            while True:
                while self.queue.size:
                    entry = pop(&self.queue)
                    priorities[entry.item] = entry.priority
                order = self.order_splits(priorities, max_leaves - 1)
                # New nodes can only push a split further back, so these ones will never be made.
                for node in priorities.keys() - order:
                    del priorities[node]
                    self.release_histogram(self.leaf(node))
                nodes = []
                for rank, node in enumerate(order):
                    if rank + EXPECTED_SPLITS * len(nodes) >= max_leaves - 1:
                        break
                    if not self.leaf(node).first_child:
                        nodes.append(node)
                if not nodes:
                    return self.renumber(order)
                del nodes[self.max_requests:]
                # The tree counts as full only at its last split, whose children need no search.
                is_last = len(order) == max_leaves - 1 and nodes == order[len(order) - 1:]
                self.max_leaves = (self.n_nodes + 1) // 2 + len(nodes) + (not is_last)
                self.request_partitions(nodes, is_last)
                for node in nodes:
                    self.split(node)
                    # The larger child has taken this histogram over.
                    self.leaf(node).histogram = NULL
        finally:
            self.max_leaves = max_leaves

    cdef list order_splits(self, dict priorities, Py_ssize_t max_splits):
        """Return the first of the known nodes, in the order in which one machine splits them."""
        cdef Py_ssize_t child, first
        # Ties are broken by the numbers that the nodes would have, which index this list.
        nodes, order = [0], []
        if 0 in priorities:
            push(&self.queue, priorities[0], 0)
        while self.queue.size and len(order) < max_splits:
            order.append(nodes[pop(&self.queue).item])
            first = self.leaf(order[len(order) - 1]).first_child
            for child in range(first, first + 2 if first else 0):
                if child in priorities:
                    push(&self.queue, priorities[child], len(nodes))
                nodes.append(child)
        self.queue.size = 0
        return order

    cdef int renumber(self, list order) except -1:
        """Keep only the splits of these nodes, and number their children in this order."""
        cdef Py_ssize_t at, node, n_bytes = self.n_nodes * sizeof(Leaf)
        cdef uint8_t[::1] copy = np.empty(n_bytes, np.uint8)
        cdef const Leaf* old = <Leaf*>memcpy(&copy[0], self.leaves.items, n_bytes)
        cdef Leaf* leaf
        kept = [0]
        for node in order:
            kept += [old[node].first_child, old[node].first_child + 1]
        # Nodes were split in the order of the requests, so each has the number of its row set.
        new = {each: index for index, each in enumerate(kept)}
        for node in range(self.n_nodes):
            at = new[node] if node in new else self.node_of_set[old[node].parent]
            self.node_of_set[node] = at
        for at, node in enumerate(kept):
            leaf = self.leaf(at)
            leaf[0] = old[node]
            leaf.parent = new[leaf.parent] if at else -1
            leaf.first_child = leaf.split_group = new.get(leaf.first_child, 0)
        self.n_nodes = len(kept)
        return 0

    cdef Py_ssize_t partition_leaf(self, Py_ssize_t node) except -1 nogil:
        """Have the shards partition a leaf, unless an earlier request already included it."""
        cdef Leaf* leaf = self.leaf(node)
        with gil:
            if node not in self.partitioned:
                self.request_partitions([node, *self.guess_next()], self.is_full())
            first, histogram = self.partitioned.pop(node)
            self.set_histogram(histogram)
            for side in range(2):
                self.set_of_node[leaf.first_child + side] = first + side
                self.node_of_set[first + side] = leaf.first_child + side
        return leaf.in_bag.start + self.size(leaf.split.left)

    cdef list guess_next(self):
        """Return the leaves that are likely to be split soon and are not yet partitioned."""
        cdef const QueueEntry* heap = <QueueEntry*>self.queue.heap.items
        cdef Py_ssize_t at, n_left = self.max_leaves - (self.n_nodes + 1) // 2
        cdef Leaf* leaf
        nodes = []
        if self.is_oblivious:
            # The last two nodes are the children of the current split, and are not initialised yet.
            for at in range(self.n_nodes - 2):
                leaf = self.leaf(at)
                if leaf.may_split and not leaf.first_child and leaf.split.gain >= self.needed_gain:
                    nodes.append(at)
        else:
            waiting = sorted([(-heap[at].priority, heap[at].item) for at in range(self.queue.size)])
            nodes = [node for _, node in waiting[:round(GUESSED_FRACTION * n_left)]]
        return [node for node in nodes if node not in self.partitioned][:self.max_requests - 1]

    cdef int request_partitions(self, list nodes, bint fills_tree) except -1:
        """Have the shards partition these leaves and sum the smaller child of each, if needed."""
        cdef uint8_t[:, ::1] requests = np.empty((len(nodes), sizeof(Request)), np.uint8)
        cdef Request request
        cdef Leaf* leaf
        cdef Py_ssize_t at
        is_summed = []
        for at, node in enumerate(nodes):
            leaf = self.leaf(node)
            self.search.prepare_partition(leaf)
            request.split = leaf.split
            request.row_set = self.set_of_node[node]
            request.summed_side = -1
            if max(leaf.depth + 1, self.oblivious_depth) < self.max_depth and not fills_tree:
                request.summed_side = 2 * self.size(leaf.split.left) > self.size(leaf.total)
            is_summed.append(request.summed_side >= 0)
            memcpy(&requests[at, 0], &request, sizeof(Request))
        histograms = iter(self.rows.partition_sets(requests.base, sum(is_summed)))
        for node, has_one in zip(nodes, is_summed):
            self.partitioned[node] = len(self.node_of_set), next(histograms) if has_one else None
            self.node_of_set += [node, node]
        return 0

    cdef int finish(self, Py_ssize_t output, double* scores, ForestBuilder builder) except -1 nogil:
        with gil:
            return self.write(output, builder)

    cdef int write(self, Py_ssize_t output, ForestBuilder builder) except -1:
        """Finish the tree with the shards' weights and quantiles, and send them its values."""
        cdef Py_ssize_t node
        cdef const double[::1] weights, quantiles
        node_of_set = np.array(self.node_of_set, np.uint32)
        sizes = np.array([self.size(self.leaf(node).total) for node in range(self.n_nodes)], float)
        weights = self.rows.sum_leaf_weights(node_of_set, sizes)
        self.values.remote_weights = &weights[0]
        if self.values.targets:
            quantiles = self.rows.find_quantiles(output, node_of_set, self.n_nodes)
            self.values.remote_quantiles = &quantiles[0]
        HistGrower.finish(self, output, NULL, builder)
        values = np.array([self.values.results[node].value for node in range(self.n_nodes)])
        self.rows.add_values(output, values[node_of_set])
        return 0
