"""Read a table's cells as float64, with NaN for missing, whatever their type and layout."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport NAN

import numpy as np

from treelearn._data.table import SparseTable

# A tile of this many cells stays in the second-level cache.
cdef enum:
    TILE_CELLS = 65536

cdef dict CELL_TYPES = {
    np.dtype(np.float32): FLOAT32, np.dtype(np.float64): FLOAT64, np.dtype(np.int32): CATEGORY_CODE
}


cdef ColumnView view_first_column(array) except *:
    cdef Py_buffer buffer
    cdef ColumnView view
    view.cell_type = CELL_TYPES[array.dtype]
    PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES)
    view.data = <const char*>buffer.buf
    view.stride = buffer.strides[0]
    PyBuffer_Release(&buffer)
    return view


cdef ColumnView* view_columns(table, const int32_t[::1] columns, Arena arena) except NULL:
    """Views of some columns of a dense table, which the arena keeps alive."""
    cdef ColumnView* views = <ColumnView*>arena.empty(columns.shape[0], sizeof(ColumnView))
    cdef ColumnView first = ColumnView(NULL, 0, FLOAT64)
    cdef Py_ssize_t slot, step = 0
    arena.blocks.append(table)
    if table.matrix is not None:
        first, step = view_first_column(table.matrix), table.matrix.strides[1]
    separate = table.columns
    for slot in range(columns.shape[0]):
        if columns[slot] in separate:
            views[slot] = view_first_column(separate[columns[slot]])
        else:
            views[slot] = first
            views[slot].data += columns[slot] * step
    return views


cdef Entries view_entries(matrix, fill, Arena arena) except *:
    return Entries(
        <const int64_t*>arena.keep(np.ascontiguousarray(matrix.indptr, np.int64)),
        arena.keep(np.ascontiguousarray(matrix.indices)),
        arena.keep(np.ascontiguousarray(matrix.data)),
        <const double*>arena.keep(np.ascontiguousarray(fill)),
        matrix.indices.itemsize == 8,
        matrix.data.itemsize == 8,
    )


cdef inline void read_cells(
    const char* cell, int cell_type, Py_ssize_t stride, Py_ssize_t count, double* values
) noexcept nogil:
    cdef Py_ssize_t row
    cdef double code
    if cell_type == FLOAT32:
        for row in range(count):
            values[row] = (<const float*>(cell + row * stride))[0]
    elif cell_type == FLOAT64:
        for row in range(count):
            values[row] = (<const double*>(cell + row * stride))[0]
    else:
        for row in range(count):
            code = (<const int32_t*>(cell + row * stride))[0]
            values[row] = NAN if code < 0 else code


cdef void read_column(
    const ColumnView* view, Py_ssize_t start, Py_ssize_t count, double* values
) noexcept nogil:
    cdef const char* cell = view.data + start * view.stride
    # A constant stride lets the compiler use vectors.
    if view.stride == 4:
        read_cells(cell, view.cell_type, 4, count, values)
    elif view.stride == 8:
        read_cells(cell, view.cell_type, 8, count, values)
    else:
        read_cells(cell, view.cell_type, view.stride, count, values)


cdef class TileReader:
    """Hands each thread a few rows of some columns at a time, dense and in cache.

    Row `r` of the `s`-th chosen column, its slot, is at `s * stride + r` in a tile.
    """

    def __init__(
        self, table, const int32_t[::1] columns, int n_threads, int min_rows, int max_rows
    ):
        self.arena = Arena()
        self.n_rows, self.n_slots = table.n_rows, columns.shape[0]
        self.tile_rows = max(min_rows, min(max_rows, TILE_CELLS // max(self.n_slots, 1)))
        # An odd stride spreads a row over the cache's sets.
        self.stride = min(self.tile_rows, self.n_rows) | 1
        self.tiles = <double*>self.arena.empty(
            n_threads * max(self.n_slots, 1) * self.stride, sizeof(double)
        )
        if not isinstance(table, SparseTable):
            self.views = view_columns(table, columns, self.arena)
            return
        self.entries = view_entries(table.matrix.tocsr(), table.fill, self.arena)
        slot_of = np.full(table.n_columns, -1, np.int32)
        slot_of[columns] = np.arange(self.n_slots)
        self.slot_of = <int32_t*>self.arena.keep(slot_of)
        self.loaded = <Py_ssize_t*>self.arena.keep(np.full(n_threads, -1, np.intp))
        cdef Py_ssize_t slot, row
        for slot in range(n_threads * self.n_slots):
            for row in range(self.stride):
                self.tiles[slot * self.stride + row] = self.entries.fill[
                    columns[slot % self.n_slots]
                ]

    cdef Py_ssize_t count_tiles(self) noexcept nogil:
        return (self.n_rows + self.tile_rows - 1) // self.tile_rows

    cdef Py_ssize_t rows_in(self, Py_ssize_t tile) noexcept nogil:
        return min(self.tile_rows, self.n_rows - tile * self.tile_rows)

    cdef const double* load(self, Py_ssize_t tile, int thread) noexcept nogil:
        cdef double* values = self.tiles + thread * self.n_slots * self.stride
        cdef Py_ssize_t slot, start = tile * self.tile_rows, count = self.rows_in(tile)
        if self.views != NULL:
            for slot in range(self.n_slots):
                read_column(&self.views[slot], start, count, values + slot * self.stride)
            return values
        # Erasing the last tile's entries keeps the cost in proportion to the entries.
        if self.loaded[thread] >= 0:
            self.scatter(self.loaded[thread], values, True)
        self.scatter(tile, values, False)
        self.loaded[thread] = tile
        return values

    cdef void scatter(self, Py_ssize_t tile, double* values, bint erase) noexcept nogil:
        cdef const int64_t* row_start = self.entries.line_start + tile * self.tile_rows
        cdef Py_ssize_t row, at, column
        for row in range(self.rows_in(tile)):
            for at in range(row_start[row], row_start[row + 1]):
                column = entry_index(&self.entries, at)
                if self.slot_of[column] >= 0:
                    values[self.slot_of[column] * self.stride + row] = (
                        self.entries.fill[column] if erase else entry_value(&self.entries, at)
                    )
