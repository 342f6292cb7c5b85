"""The histogram grower for rows that are on other machines.

Each request for a histogram costs a round trip. The leaves that are likely to be split soon are
therefore partitioned in the same request as the one that is needed. A wrong guess wastes work, but
never changes the tree.

The shards know nothing of nodes, and number their row sets as shard.pxd describes. This machine has
no rows, so the length of a leaf's span is set to its size, which tells which child is smaller.
"""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from treelearn._train.hist.bin_stats cimport Stats, size_of
from treelearn._train.hist.gradients cimport FloatSums
from treelearn._train.hist.grower cimport HistGrower
from treelearn._train.hist.leaf cimport Leaf
from treelearn._train.hist.shard cimport Request
from treelearn._train.queue cimport QueueEntry
from treelearn._model.nodes cimport ForestBuilder
from treelearn._runtime.thread_pool cimport ThreadPool

import numpy as np

# A request guesses at this fraction of the splits that the tree may still make.
cdef double GUESSED_FRACTION = 0.6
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

    def __init__(self, table, data, settings, loss, rows):
        """Set up the search. `table` and `data` are placeholders that describe the columns.

        `settings` must allow enough memory that no histogram is ever evicted.
        """
        super().__init__(table, data, settings, loss, ThreadPool(1))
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

    cdef Py_ssize_t partition_leaf(self, Py_ssize_t node) except -1 nogil:
        """Have the shards partition a leaf, unless an earlier request already included it."""
        cdef Leaf* leaf = self.leaf(node)
        with gil:
            if node not in self.partitioned:
                self.request_partitions([node, *self.guess_next()])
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
        nodes = [node for node in nodes if node not in self.partitioned]
        return nodes[:MAX_REPLY_BYTES // (self.search.histograms.total_bins * sizeof(Stats))]

    cdef int request_partitions(self, list nodes) except -1:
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
            if max(leaf.depth + 1, self.oblivious_depth) < self.max_depth and not self.is_full():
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
