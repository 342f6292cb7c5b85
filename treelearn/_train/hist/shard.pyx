"""Some of the rows of a tree that a `RemoteGrower` grows: their cells, parts and histograms."""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from treelearn._train.hist.binning cimport BYTE_VALUES, PANEL_WIDTH, Binned
from treelearn._train.hist.bin_stats cimport Cell, plus
from treelearn._train.hist.gradients cimport RowCells, Sums
from treelearn._train.hist.leaf_rows cimport LeafRows, Span
from treelearn._train.hist.summing cimport ROWS_AHEAD, TlChunk, tl_add_panel
from treelearn._runtime.memory cimport Arena, Growable, reserve
from treelearn._runtime.thread_pool cimport ThreadPool

from dataclasses import replace

import numpy as np


cdef struct Part:
    Span drawn
    Span undrawn
    bint is_divided


@cython.final
cdef class Scratch:
    """What a thread needs for any shard of up to so many rows."""

    cdef Arena arena
    cdef uint32_t* rights
    cdef TlChunk* chunk

    def __init__(self, Py_ssize_t n_rows):
        self.arena = Arena()
        self.rights = <uint32_t*>self.arena.empty(n_rows, sizeof(uint32_t))
        self.chunk = <TlChunk*>self.arena.empty(1, sizeof(TlChunk))


@cython.final
cdef class ShardRows:
    cdef LeafRows rows
    cdef RowCells cells  # None if no row is ever drawn
    cdef Growable parts
    cdef Py_ssize_t n_parts

    def __init__(self, table, weights, sizes, bint is_drawn, keep):
        """`table` has no lists or bundles. `keep` may move an array that grows with the rows."""
        cdef ThreadPool thread_pool = ThreadPool(1)
        self.rows = LeafRows(replace(table, n_rows=0), thread_pool)
        self.rows.table.n_rows = table.n_rows
        cdef Arena arena = self.rows.arena
        self.rows.rows = <uint32_t*>arena.keep(keep(np.zeros(table.n_rows + ROWS_AHEAD, np.uint32)))
        if is_drawn:
            room = keep(np.zeros((table.n_rows, 2), np.int64))
            self.cells = RowCells(table, None, None, 1, thread_pool, room)
            self.cells.weights = <const double*>arena.keep(weights)
            self.cells.sizes = <const uint32_t*>arena.keep(sizes)

    def __dealloc__(self):
        free(self.parts.items)

    cdef inline Part* part(self, Py_ssize_t index) noexcept nogil:
        return <Part*>self.parts.items + index

    def measure(self, const float[::1] gradients, const float[::1] hessians):
        cdef Sums magnitudes
        with nogil:
            magnitudes = self.cells.measure(&gradients[0], &hessians[0])
        return magnitudes.gradient, magnitudes.hessian

    def plant(self, Scratch scratch, const uint8_t[::1] is_left_out):
        cdef const uint8_t* marks = NULL
        cdef Py_ssize_t n_drawn
        if is_left_out is not None:
            marks = &is_left_out[0]
        self.rows.rights, self.n_parts = scratch.rights, 1
        with nogil:
            n_drawn = self.rows.start_tree(marks) * (self.cells is not None)
            reserve(&self.parts, 1, sizeof(Part))
            self.part(0)[0] = Part(Span(0, n_drawn), Span(n_drawn, self.rows.table.n_rows), False)

    def make_cells(
        self, const float[::1] gradients, const float[::1] hessians, magnitudes, int size_bits
    ):
        """At the scale of all shards."""
        self.cells.gradients, self.cells.hessians = &gradients[0], &hessians[0]
        self.cells.scales.size_bits = size_bits
        self.cells.set_scales(Sums(magnitudes[0], magnitudes[1]))
        with nogil:
            self.cells.make()

    def sum_root(self, Scratch scratch, int64_t[:, ::1] histogram):
        with nogil:
            self.add_rows(self.part(0).drawn, <Cell*>&histogram[0, 0], scratch.chunk)

    def divide(self, Scratch scratch, const uint8_t[:, ::1] requests, int64_t[:, :, ::1] sums):
        """Partition parts, and add the wanted sides to histograms if those are given."""
        cdef Py_ssize_t at, middle, other, n_summed = 0
        cdef bint is_summed = sums is not None
        cdef Request request
        cdef Part* whole
        cdef Part* sides
        self.rows.rights = scratch.rights
        with nogil:
            reserve(&self.parts, self.n_parts + 2 * requests.shape[0], sizeof(Part))
            for at in range(requests.shape[0]):
                memcpy(&request, &requests[at, 0], sizeof(Request))
                whole, sides = self.part(request.part), self.part(self.n_parts)
                self.rows.aim(&request.split)
                middle, other = self.rows.partition(whole.drawn), self.rows.partition(whole.undrawn)
                sides[0] = sides[1] = whole[0]
                sides[0].drawn.stop = sides[1].drawn.start = middle
                sides[0].undrawn.stop = sides[1].undrawn.start = other
                whole.is_divided = True
                self.n_parts += 2
                if is_summed and request.summed_side >= 0:
                    self.add_rows(
                        sides[request.summed_side].drawn, <Cell*>&sums[n_summed, 0, 0],
                        scratch.chunk
                    )
                    n_summed += 1

    cdef void add_rows(self, Span span, Cell* histogram, TlChunk* chunk) noexcept nogil:
        cdef const Binned* table = &self.rows.table
        cdef const uint32_t* rows = self.rows.rows + span.start
        cdef const uint32_t* codes
        cdef Cell* columns[PANEL_WIDTH]
        cdef Cell* cell
        cdef Py_ssize_t at, column, width, first = 0, n = span.stop - span.start
        while first < table.n_panel_columns:
            width = min(<Py_ssize_t>PANEL_WIDTH, table.n_panel_columns - first)
            for at in range(width):
                columns[at] = histogram + table.scheme.bin_start[table.panel_columns[first + at]]
            tl_add_panel(
                table.panels + first * table.n_rows, width, self.cells.cells, rows, n, columns,
                chunk
            )
            first += width
        for column in range(table.scheme.n_columns):
            codes = <const uint32_t*>(table.codes + table.code_start[column])
            for at in range(n if table.scheme.n_bins[column] >= BYTE_VALUES else 0):
                cell = histogram + table.scheme.bin_start[column] + codes[rows[at]]
                cell[0] = plus(cell[0], self.cells.cells[rows[at]])

    def add_values(self, const double[::1] by_part, double[::1] scores):
        cdef Span every = Span(0, scores.shape[0])
        cdef Py_ssize_t index
        with nogil:
            for index in range(self.n_parts):
                if not self.part(index).is_divided:
                    self.rows.add_value(self.part(index).drawn, every, by_part[index], &scores[0])
                    self.rows.add_value(self.part(index).undrawn, every, by_part[index], &scores[0])

    def find_leaves(self, const uint32_t[::1] node_of_part):
        cdef uint32_t[::1] leaf_of = np.empty(self.rows.table.n_rows, np.uint32)
        cdef Py_ssize_t index
        for index in range(self.n_parts):
            if not self.part(index).is_divided:
                self.rows.mark(self.part(index).drawn, node_of_part[index], &leaf_of[0])
                self.rows.mark(self.part(index).undrawn, node_of_part[index], &leaf_of[0])
        return leaf_of.base
