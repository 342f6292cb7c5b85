"""A copy of one subtree's rows that fits the cache.

Deep in a large table a node's rows lie far apart, and each of their cells would miss the cache.
"""

cimport cython
from libc.stdint cimport uint32_t

import numpy as np

cdef enum:
    NEST_BYTES = 1 << 19

cdef extern from "treelearn/_train/cart/transposing.h" nogil:
    void tl_transpose(
        const char* table, Py_ssize_t n_columns, int width, const uint32_t* rows, Py_ssize_t n_rows,
        char* goal, Py_ssize_t step
    )

ctypedef fused Item:
    int32_t
    double


cdef inline void copy_rows(
    const Item* source, const uint32_t* rows, Py_ssize_t n_rows, Py_ssize_t n_items, Item* goal
) noexcept nogil:
    cdef Py_ssize_t position, at
    for at in range(n_items if source else 0):
        for position in range(n_rows):
            goal[position * n_items + at] = source[rows[position] * n_items + at]


@cython.final
cdef class SubtreeCache:
    def __init__(self, NodeRows rows, NodeSummary summary, codes_by_row):
        cdef Arena arena = Arena()
        self.arena, self.rows, self.summary = arena, rows, summary
        self.by_row, self.width = <const uint8_t*>arena.keep(codes_by_row), codes_by_row.itemsize
        cdef Py_ssize_t n_targets = summary.n_outputs
        # An odd length spreads the columns over the cache's sets.
        self.capacity = NEST_BYTES // (rows.n_columns * self.width + 8 * (n_targets + 2)) | 1
        self.own = self.whole = Sources(
            rows.codes, rows.code_start, rows.code_width, summary.classes, summary.numbers,
            summary.weights, summary.sizes
        )
        self.own.codes = <uint8_t*>arena.empty(rows.n_columns * self.capacity, self.width)
        self.own.code_start = <int64_t*>arena.keep(
            np.arange(rows.n_columns, dtype=np.int64) * self.capacity * self.width
        )
        self.own.code_width = <uint8_t*>arena.keep(np.full(rows.n_columns, self.width, np.uint8))
        if summary.classes:
            self.own.classes = <int32_t*>arena.empty(self.capacity * n_targets, sizeof(int32_t))
        else:
            self.own.numbers = <double*>arena.empty(self.capacity * n_targets, sizeof(double))
        if summary.weights:
            self.own.weights = <double*>arena.empty(self.capacity, sizeof(double))
        if summary.sizes == summary.weights:
            self.own.sizes = self.own.weights
        elif summary.sizes:
            self.own.sizes = <double*>arena.empty(self.capacity, sizeof(double))

    cdef void move_in(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Copy a node's rows, and renumber them from 0. They can never be read outside again."""
        cdef uint32_t* rows = self.rows.all_rows + start
        cdef Py_ssize_t position, n = stop - start, n_targets = self.summary.n_outputs
        tl_transpose(
            <const char*>self.by_row, self.rows.n_columns, self.width, rows, n,
            <char*>self.own.codes, self.capacity * self.width
        )
        copy_rows(self.whole.classes, rows, n, n_targets, <int32_t*>self.own.classes)
        copy_rows(self.whole.numbers, rows, n, n_targets, <double*>self.own.numbers)
        copy_rows(self.whole.weights, rows, n, 1, <double*>self.own.weights)
        if self.own.sizes != self.own.weights:
            copy_rows(self.whole.sizes, rows, n, 1, <double*>self.own.sizes)
        for position in range(n):
            rows[position] = position
        self.read_from(&self.own)

    cdef void move_out(self) noexcept nogil:
        self.read_from(&self.whole)

    cdef void read_from(self, const Sources* sources) noexcept nogil:
        self.rows.codes, self.rows.code_start = sources.codes, sources.code_start
        self.rows.code_width = sources.code_width
        self.summary.classes, self.summary.numbers = sources.classes, sources.numbers
        self.summary.weights, self.summary.sizes = sources.weights, sources.sizes
