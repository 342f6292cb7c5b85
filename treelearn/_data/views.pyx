"""Read a table's cells as float64, with NaN for missing, whatever their type and layout.

A view points into the table's own arrays, so that a kernel can read them without the GIL and
without a copy of the table. `ColumnView` covers one dense column, and `SparseView` a sparse array.
`TileReader` converts a few rows at a time, so that its callers treat both kinds of table alike.
"""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport NAN

import numpy as np

from treelearn._data.table import SparseTable

# A tile of this many cells stays in the second-level cache.
cdef enum:
    TILE_CELLS = 65536

# A row-major matrix is read this many rows at a time, which stay in the first-level cache while
# each column takes its cells from them. CART predicts a matrix of 28 columns 1.2 times as fast
# that way.
cdef enum:
    STRIDED_ROWS = 128

cdef dict CELL_TYPES = {
    np.dtype(np.float32): FLOAT32, np.dtype(np.float64): FLOAT64, np.dtype(np.int32): CATEGORY_CODE
}


cdef ColumnView view_first_column(array) except *:
    """Return a view of a vector, or of the first column of a matrix."""
    cdef Py_buffer buffer
    cdef ColumnView view
    view.cell_type = CELL_TYPES[array.dtype]
    PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES)
    view.data = <const char*>buffer.buf
    view.stride = buffer.strides[0]
    PyBuffer_Release(&buffer)
    return view


cdef ColumnView* view_columns(table, const int32_t[::1] columns, Arena arena) except NULL:
    """Return views of some columns of a dense table. The arena keeps the table alive."""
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


cdef SparseView view_sparse(matrix, fill, Arena arena) except *:
    """Return a view of a CSR or CSC array. The arena keeps its arrays alive."""
    return SparseView(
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
    """Write `count` cells of a column, from row `start` on, into `values`."""
    cdef const char* cell = view.data + start * view.stride
    # A constant stride lets the compiler use vector loads. Against the last branch alone, this
    # reads contiguous float64 1.7 times as fast and category codes 2.1 times as fast.
    if view.stride == 4:
        read_cells(cell, view.cell_type, 4, count, values)
    elif view.stride == 8:
        read_cells(cell, view.cell_type, 8, count, values)
    else:
        read_cells(cell, view.cell_type, view.stride, count, values)


cdef class TileReader:
    """Copies some columns into a dense buffer that fits the cache, a tile of rows at a time.

    The position of a column in `columns` is its slot. Row `r` of slot `s` is at `s * stride + r` in
    a tile. A tile has between `min_rows` and `max_rows` rows, except that the last may have fewer.
    """

    def __init__(
        self, table, const int32_t[::1] columns, int n_threads, int min_rows, int max_rows
    ):
        self.arena = Arena()
        self.n_rows, self.n_slots = table.n_rows, columns.shape[0]
        self.tile_rows = max(min_rows, min(max_rows, TILE_CELLS // max(self.n_slots, 1)))
        # An odd stride keeps the cells of one row from all falling in the same set of the cache.
        self.stride = min(self.tile_rows, self.n_rows) | 1
        self.tiles = <double*>self.arena.empty(
            n_threads * max(self.n_slots, 1) * self.stride, sizeof(double)
        )
        if not isinstance(table, SparseTable):
            self.views = view_columns(table, columns, self.arena)
            return
        self.entries = view_sparse(table.matrix.tocsr(), table.fill, self.arena)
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
        """Fill the thread's buffer with a tile and return it. It is valid until the next load."""
        cdef double* values = self.tiles + thread * self.n_slots * self.stride
        cdef Py_ssize_t slot, start = tile * self.tile_rows, count = self.rows_in(tile)
        cdef Py_ssize_t step, first = 0
        if self.views != NULL:
            step = STRIDED_ROWS if self.n_slots and self.views.stride > 8 else count
            while first < count:
                for slot in range(self.n_slots):
                    read_column(
                        &self.views[slot], start + first, min(step, count - first),
                        values + slot * self.stride + first
                    )
                first += step
            return values
        # Erasing only the previous tile's entries keeps the cost in proportion to the stored
        # entries.
        if self.loaded[thread] >= 0:
            self.scatter(self.loaded[thread], values, True)
        self.scatter(tile, values, False)
        self.loaded[thread] = tile
        return values

    cdef void scatter(self, Py_ssize_t tile, double* values, bint erase) noexcept nogil:
        """Write a sparse tile's entries into `values`, or reset their cells if `erase` is set."""
        cdef const int64_t* row_start = self.entries.indptr + tile * self.tile_rows
        cdef Py_ssize_t row, at, column
        for row in range(self.rows_in(tile)):
            for at in range(row_start[row], row_start[row + 1]):
                column = entry_index(&self.entries, at)
                if self.slot_of[column] >= 0:
                    values[self.slot_of[column] * self.stride + row] = (
                        self.entries.fill[column] if erase else entry_value(&self.entries, at)
                    )
