"""Copy the rows of one subtree into arrays that fit the processor's cache.

Deep in a tree on a large table, a node's rows lie far apart, so reading each of their cells would
miss the cache. Once a node is small enough, its ranks are copied from a row-major table into short
columns, along with its targets and weights. The whole subtree then grows from that copy. Only
deep trees on large dense tables use this, and the trees of a forest share the row-major table.

Without the row-major table and this copy, a random forest of 2 regression trees on 600,000 rows of
40 rounded normal columns (`max_features=6`) takes 1.37 times as long to fit, and one of 8
classification trees on the flights table 1.04 times.
"""

cimport cython
from libc.stdint cimport uint32_t

import numpy as np

cdef enum:
    CACHE_BYTES = 1 << 19

cdef extern from "treelearn/_train/cart/transpose.h" nogil:
    void tl_transpose(
        const char* table, Py_ssize_t n_columns, int width, const uint32_t* rows, Py_ssize_t n_rows,
        char* out, Py_ssize_t step
    )

ctypedef fused Item:
    int32_t
    double


cdef inline void copy_rows(
    const Item* source, const uint32_t* rows, Py_ssize_t n_rows, Py_ssize_t n_items, Item* out
) noexcept nogil:
    """Copy `n_items` values of each listed row to `out`, unless `source` is NULL."""
    cdef Py_ssize_t position, i
    for i in range(n_items if source else 0):
        for position in range(n_rows):
            out[position * n_items + i] = source[rows[position] * n_items + i]


@cython.final
cdef class SubtreeCache:
    """A compact copy of one subtree's rows, which stands in for the whole table."""

    def __init__(self, NodeRows rows, Criterion criterion, codes_by_row):
        cdef Arena arena = Arena()
        self.arena, self.rows, self.criterion = arena, rows, criterion
        self.by_row, self.width = <const uint8_t*>arena.keep(codes_by_row), codes_by_row.itemsize
        cdef Py_ssize_t n_targets = criterion.n_outputs
        # An odd column length spreads the columns over the sets of the processor's cache.
        self.capacity = CACHE_BYTES // (rows.n_columns * self.width + 8 * (n_targets + 2)) | 1
        self.cached = self.original = RowData(
            rows.codes, rows.code_start, rows.code_width, criterion.classes, criterion.targets,
            criterion.weights, criterion.sizes
        )
        self.cached.codes = <uint8_t*>arena.empty(rows.n_columns * self.capacity, self.width)
        self.cached.code_start = <int64_t*>arena.keep(
            np.arange(rows.n_columns, dtype=np.int64) * self.capacity * self.width
        )
        self.cached.code_width = <uint8_t*>arena.keep(np.full(rows.n_columns, self.width, np.uint8))
        if criterion.classes:
            self.cached.classes = <int32_t*>arena.empty(self.capacity * n_targets, sizeof(int32_t))
        else:
            self.cached.targets = <double*>arena.empty(self.capacity * n_targets, sizeof(double))
        if criterion.weights:
            self.cached.weights = <double*>arena.empty(self.capacity, sizeof(double))
        if criterion.sizes == criterion.weights:
            self.cached.sizes = self.cached.weights
        elif criterion.sizes:
            self.cached.sizes = <double*>arena.empty(self.capacity, sizeof(double))

    cdef void load(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Copy a node's rows, and make the grower read from the copy.

        The rows are renumbered from 0 in place, so their original numbers are lost.
        """
        cdef uint32_t* rows = self.rows.all_rows + start
        cdef Py_ssize_t position, n = stop - start, n_targets = self.criterion.n_outputs
        tl_transpose(
            <const char*>self.by_row, self.rows.n_columns, self.width, rows, n,
            <char*>self.cached.codes, self.capacity * self.width
        )
        copy_rows(self.original.classes, rows, n, n_targets, <int32_t*>self.cached.classes)
        copy_rows(self.original.targets, rows, n, n_targets, <double*>self.cached.targets)
        copy_rows(self.original.weights, rows, n, 1, <double*>self.cached.weights)
        if self.cached.sizes != self.cached.weights:
            copy_rows(self.original.sizes, rows, n, 1, <double*>self.cached.sizes)
        for position in range(n):
            rows[position] = position
        self.read_from(&self.cached)

    cdef void unload(self) noexcept nogil:
        """Make the grower read from the whole table again."""
        self.read_from(&self.original)

    cdef void read_from(self, const RowData* data) noexcept nogil:
        self.rows.codes, self.rows.code_start = data.codes, data.code_start
        self.rows.code_width = data.code_width
        self.criterion.classes, self.criterion.targets = data.classes, data.targets
        self.criterion.weights, self.criterion.sizes = data.weights, data.sizes
