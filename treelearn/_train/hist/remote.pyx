"""The histogram grower, for rows that are on other machines.

Asking for a histogram costs a round trip, so the leaves that are likely to be split soon are
divided along with the one that is needed. A wrong guess wastes work, and never changes the tree.
A leaf's spans here are only as long as its size.
"""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from treelearn._train.hist.bin_stats cimport Cell, size_of
from treelearn._train.hist.gradients cimport Sums
from treelearn._train.hist.grower cimport HistGrower
from treelearn._train.hist.leaf cimport Leaf
from treelearn._train.hist.leaf_rows cimport Span
from treelearn._train.hist.shard cimport Request
from treelearn._train.queue cimport Waiting
from treelearn._model.nodes cimport ForestBuilder
from treelearn._runtime.thread_pool cimport ThreadPool

import numpy as np

# Of the splits that are left, this share is guessed at.
cdef double GUESSED_SHARE = 0.6
cdef Py_ssize_t MAX_REPLY_BYTES = 1 << 25


@cython.final
cdef class RemoteGrower(HistGrower):
    cdef object given  # keeps the histogram alive
    cdef object rows
    cdef dict part_of  # by node
    cdef list node_of_part
    cdef dict divided  # by node: its first side's part, and a histogram

    def __init__(self, table, data, settings, loss, rows):
        """`table` and `data` stand in for the rows, and `settings` must allow every histogram."""
        super().__init__(table, data, settings, loss, ThreadPool(1))
        self.max_leaves, self.max_depth = settings.max_leaves, settings.max_depth or 1 << 30
        self.rows = rows
        self.search.histograms.defers_panels = False
        self.search.cells.size_scale = rows.size_scale
        self.search.cells.scales.size_bits = rows.size_bits

    def grow(self, rows, is_left_out, uint64_t seed):
        cdef ForestBuilder builder = ForestBuilder(1)
        self.rows.draw(seed)
        for output in range(len(self.gradient_units)):
            self.grow_tree(builder, output, NULL, NULL, NULL, None, seed)
        return builder.to_forest()

    cdef int give(self, histogram) except -1:
        cdef const int64_t[:, ::1] cells = histogram
        self.given = histogram
        self.search.histograms.given = NULL
        if histogram is not None:
            self.search.histograms.given = &cells[0, 0]
        return 0

    cdef inline Py_ssize_t size(self, Cell cell) noexcept nogil:
        return size_of(cell, self.search.cells.scales.size_bits)

    cdef int load(
        self, Py_ssize_t output, const float* gradients, const float* hessians,
        const uint8_t* is_left_out, Span* drawn, Span* undrawn
    ) except -1 nogil:
        with gil:
            magnitudes, histogram = self.rows.plant(output)
            self.give(histogram)
            self.search.cells.set_scales(Sums(magnitudes[0], magnitudes[1]))
            total = histogram[:self.search.finder.scheme.bin_start[1]].sum(axis=0)
            self.search.cells.total = Cell(total[0], total.view(np.uint64)[1])
            self.part_of, self.node_of_part, self.divided = {0: 0}, [0], {}
        drawn[0], undrawn[0] = Span(0, self.size(self.search.cells.total)), Span(0, 0)
        return 0

    cdef int divide(
        self, Py_ssize_t node, Py_ssize_t* drawn_middle, Py_ssize_t* undrawn_middle
    ) except -1 nogil:
        cdef Leaf* leaf = self.leaf(node)
        with gil:
            if node not in self.divided:
                self.ask([node, *self.guess_next()])
            first, histogram = self.divided.pop(node)
            self.give(histogram)
            for side in range(2):
                self.part_of[leaf.first_child + side] = first + side
                self.node_of_part[first + side] = leaf.first_child + side
        drawn_middle[0], undrawn_middle[0] = leaf.drawn.start + self.size(leaf.split.left), 0
        return 0

    cdef list guess_next(self):
        cdef const Waiting* heap = <Waiting*>self.queue.heap.items
        cdef Py_ssize_t at, n_left = self.max_leaves - (self.n_nodes + 1) // 2
        cdef Leaf* leaf
        nodes = []
        if self.is_oblivious:
            # The last two nodes are not set yet.
            for at in range(self.n_nodes - 2):
                leaf = self.leaf(at)
                if leaf.may_split and not leaf.first_child and leaf.split.gain >= self.needed_gain:
                    nodes.append(at)
        else:
            waiting = sorted([(-heap[at].priority, heap[at].item) for at in range(self.queue.size)])
            nodes = [node for _, node in waiting[:round(GUESSED_SHARE * n_left)]]
        nodes = [node for node in nodes if node not in self.divided]
        return nodes[:MAX_REPLY_BYTES // (self.search.histograms.n_cells * sizeof(Cell))]

    cdef int ask(self, list nodes) except -1:
        cdef uint8_t[:, ::1] requests = np.empty((len(nodes), sizeof(Request)), np.uint8)
        cdef Request request
        cdef Leaf* leaf
        cdef Py_ssize_t at
        is_summed = []
        for at, node in enumerate(nodes):
            leaf = self.leaf(node)
            self.search.settle(leaf)
            request.split, request.part, request.summed_side = leaf.split, self.part_of[node], -1
            if max(leaf.depth + 1, self.n_categories) < self.max_depth and not self.is_full():
                request.summed_side = 2 * self.size(leaf.split.left) > self.size(leaf.total)
            is_summed.append(request.summed_side >= 0)
            memcpy(&requests[at, 0], &request, sizeof(Request))
        histograms = iter(self.rows.divide(requests.base, sum(is_summed)))
        for node, has_one in zip(nodes, is_summed):
            self.divided[node] = len(self.node_of_part), next(histograms) if has_one else None
            self.node_of_part += [node, node]
        return 0

    cdef int finish(self, Py_ssize_t output, double* scores, ForestBuilder builder) except -1 nogil:
        with gil:
            return self.write(output, builder)

    cdef int write(self, Py_ssize_t output, ForestBuilder builder) except -1:
        cdef Py_ssize_t node
        cdef const double[::1] weights, quantiles
        node_of_part = np.array(self.node_of_part, np.uint32)
        sizes = np.array([self.size(self.leaf(node).total) for node in range(self.n_nodes)], float)
        weights = self.rows.weigh(node_of_part, sizes)
        self.values.given_weights = &weights[0]
        if self.values.targets:
            quantiles = self.rows.find_quantiles(output, node_of_part, self.n_nodes)
            self.values.given_quantiles = &quantiles[0]
        HistGrower.finish(self, output, NULL, builder)
        values = np.array([self.values.outcomes[node].value for node in range(self.n_nodes)])
        self.rows.add_values(output, values[node_of_part])
        return 0
