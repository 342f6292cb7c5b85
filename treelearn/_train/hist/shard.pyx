"""One shard's rows in a tree that a `RemoteGrower` grows.

A shard has its own row stats and its own `DataPartition`, in which each row set is a pair of spans.
It returns plain histograms that are not cumulative, as int64 arrays with two items a bin. All
shards use the same scales, so their histograms can simply be added together.
"""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from treelearn._train.hist.binning cimport PANEL_WIDTH, Binned
from treelearn._train.hist.bin_stats cimport Stats
from treelearn._train.hist.gradients cimport RowStats, FloatSums
from treelearn._train.hist.data_partition cimport DataPartition, Span
from treelearn._train.hist.summing cimport ROWS_AHEAD, TlChunk, tl_add_panel, tl_add_wide_column
from treelearn._runtime.memory cimport Arena, Growable, reserve
from treelearn._runtime.thread_pool cimport ThreadPool

import math
from dataclasses import replace

import numpy as np


cdef struct RowSet:
    Span in_bag
    Span out_of_bag
    bint is_split


@cython.final
cdef class Scratch:
    """The work arrays of one thread, which serve any shard of up to `n_rows` rows."""

    cdef Arena arena
    cdef uint32_t* rights
    cdef TlChunk* chunk
    cdef object sums

    def __init__(self, Py_ssize_t n_rows):
        self.arena = Arena()
        self.rights = <uint32_t*>self.arena.empty(n_rows, sizeof(uint32_t))
        self.chunk = <TlChunk*>self.arena.empty(1, sizeof(TlChunk))
        self.sums = np.empty(0, np.int64)

    def zeros(self, shape):
        """Return an array of int64 zeros, which the next call overwrites.

        A new array for each reply would cost a page fault for every 256 bins.
        """
        size = math.prod(shape)
        if len(self.sums) < size:
            self.sums = np.empty(size, np.int64)
        self.sums[:size] = 0
        return self.sums[:size].reshape(shape)


@cython.final
cdef class ShardRows:
    """The rows of one shard, with the operations that a `RemoteGrower` requests."""

    cdef DataPartition partition
    # This is None in a validation shard, whose rows are all out of bag.
    cdef RowStats row_stats
    cdef Growable row_sets
    cdef Py_ssize_t n_row_sets

    def __init__(self, table, weights, sizes, bint is_training, keep):
        """Allocate the shard's arrays. `table` must have no sparse columns and no bundles.

        Each array that grows with the rows is passed through `keep`, which may move it elsewhere.
        """
        cdef ThreadPool thread_pool = ThreadPool(1)
        # A table with no rows stops the partition from allocating work arrays of its own.
        self.partition = DataPartition(replace(table, n_rows=0), thread_pool)
        self.partition.table.n_rows = table.n_rows
        cdef Arena arena = self.partition.arena
        self.partition.rows = <uint32_t*>arena.keep(
            keep(np.zeros(table.n_rows + ROWS_AHEAD, np.uint32))
        )
        if is_training:
            buffer = keep(np.zeros((table.n_rows, 2), np.int64))
            self.row_stats = RowStats(table, None, None, 1, thread_pool, buffer)
            self.row_stats.weights = <const double*>arena.keep(weights)
            self.row_stats.sizes = <const uint32_t*>arena.keep(sizes)

    def __dealloc__(self):
        free(self.row_sets.items)

    cdef inline RowSet* row_set(self, Py_ssize_t index) noexcept nogil:
        return <RowSet*>self.row_sets.items + index

    def measure(self, const float[::1] gradients, const float[::1] hessians):
        """Return the weighted sums of the absolute gradients and of the absolute hessians."""
        cdef FloatSums magnitudes
        with nogil:
            self.row_stats.select_all(&gradients[0], &hessians[0])
            magnitudes = self.row_stats.measure()
        return magnitudes.gradient, magnitudes.hessian

    def start_tree(self, Scratch scratch, const uint8_t[::1] is_left_out):
        """Start a new tree, with all the rows in row set 0."""
        cdef const uint8_t* flags = NULL
        cdef Py_ssize_t n_in_bag
        if is_left_out is not None:
            flags = &is_left_out[0]
        self.partition.rights, self.n_row_sets = scratch.rights, 1
        with nogil:
            n_in_bag = self.partition.start_tree(flags) * (self.row_stats is not None)
            if flags:
                self.partition.list_out_of_bag(flags, n_in_bag)
            reserve(&self.row_sets, 1, sizeof(RowSet))
            self.row_set(0)[0] = RowSet(
                Span(0, n_in_bag), Span(n_in_bag, self.partition.table.n_rows), False
            )

    def quantize(
        self, const float[::1] gradients, const float[::1] hessians, magnitudes, int size_bits
    ):
        """Compute the row stats, at the scales given by the `magnitudes` of all shards together."""
        self.row_stats.select_all(&gradients[0], &hessians[0])
        self.row_stats.scales.size_bits = size_bits
        self.row_stats.set_scales(FloatSums(magnitudes[0], magnitudes[1]))
        with nogil:
            self.row_stats.quantize()

    def sum_root(self, Scratch scratch, int64_t[:, ::1] histogram):
        """Add the in-bag rows to `histogram`."""
        with nogil:
            self.add_rows(self.row_set(0).in_bag, <Stats*>&histogram[0, 0], scratch.chunk)

    def partition_sets(
        self, Scratch scratch, const uint8_t[:, ::1] requests, int64_t[:, :, ::1] sums
    ):
        """Partition a row set for each request, and add the wanted children to `sums` if given."""
        cdef Py_ssize_t at, middle, other, n_summed = 0
        cdef bint is_summed = sums is not None
        cdef Request request
        cdef RowSet* parent
        cdef RowSet* children
        self.partition.rights = scratch.rights
        with nogil:
            reserve(&self.row_sets, self.n_row_sets + 2 * requests.shape[0], sizeof(RowSet))
            for at in range(requests.shape[0]):
                memcpy(&request, &requests[at, 0], sizeof(Request))
                parent, children = self.row_set(request.row_set), self.row_set(self.n_row_sets)
                self.partition.set_split(&request.split)
                middle = self.partition.split_span(parent.in_bag)
                other = self.partition.split_span(parent.out_of_bag)
                children[0] = children[1] = parent[0]
                children[0].in_bag.stop = children[1].in_bag.start = middle
                children[0].out_of_bag.stop = children[1].out_of_bag.start = other
                parent.is_split = True
                self.n_row_sets += 2
                if is_summed and request.summed_side >= 0:
                    self.add_rows(
                        children[request.summed_side].in_bag, <Stats*>&sums[n_summed, 0, 0],
                        scratch.chunk
                    )
                    n_summed += 1

    cdef void add_rows(self, Span span, Stats* histogram, TlChunk* chunk) noexcept nogil:
        """Add a span's rows to a histogram: first the panels, then the columns with wide codes."""
        cdef const Binned* table = &self.partition.table
        cdef const uint32_t* rows = self.partition.rows + span.start
        cdef Stats* columns[PANEL_WIDTH]
        cdef Py_ssize_t at, column, width, first = 0, n = span.stop - span.start
        while first < table.n_panel_columns:
            width = min(<Py_ssize_t>PANEL_WIDTH, table.n_panel_columns - first)
            for at in range(width):
                columns[at] = histogram + table.scheme.bin_start[table.panel_columns[first + at]]
            tl_add_panel(
                table.panels + first * table.n_rows, width, self.row_stats.stats, rows, n, columns,
                chunk
            )
            first += width
        for at in range(table.n_wide_columns):
            column = table.wide_columns[at]
            tl_add_wide_column(
                <const uint32_t*>(table.codes + table.code_start[column]), self.row_stats.stats,
                rows, n, histogram + table.scheme.bin_start[column]
            )

    def add_values(self, const double[::1] by_set, double[::1] scores):
        """Add the value of each unsplit row set to the raw scores of its rows."""
        cdef Span every = Span(0, scores.shape[0])
        cdef Py_ssize_t index
        with nogil:
            for index in range(self.n_row_sets):
                if not self.row_set(index).is_split:
                    self.partition.add_value(
                        self.row_set(index).in_bag, every, by_set[index], &scores[0]
                    )
                    self.partition.add_value(
                        self.row_set(index).out_of_bag, every, by_set[index], &scores[0]
                    )

    def find_leaves(self, const uint32_t[::1] node_of_set):
        """Return the node that each row has reached."""
        cdef uint32_t[::1] leaf_of = np.empty(self.partition.table.n_rows, np.uint32)
        cdef Py_ssize_t index
        for index in range(self.n_row_sets):
            if not self.row_set(index).is_split:
                self.partition.label_rows(
                    self.row_set(index).in_bag, node_of_set[index], &leaf_of[0]
                )
                self.partition.label_rows(
                    self.row_set(index).out_of_bag, node_of_set[index], &leaf_of[0]
                )
        return leaf_of.base
