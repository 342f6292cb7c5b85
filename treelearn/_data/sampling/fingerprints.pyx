"""A 64-bit number for each row, which only its contents decide."""

from libc.math cimport isnan
from libc.stdint cimport int32_t, uint32_t, uint64_t

from treelearn._data.ranks.sorting cimport ordered_bits
from treelearn._data.views cimport Entries, TileReader, entry_index, entry_value, view_entries
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.seeded cimport scramble

import numpy as np

from treelearn._data.table import SparseTable


cdef inline uint64_t mix(uint64_t salt, uint64_t rank) noexcept nogil:
    # Rank 0 adds nothing, and so neither does a constant column.
    return scramble(rank * salt)


cdef inline uint64_t salt_of(uint64_t place) noexcept nogil:
    return scramble(place + 1) | 1


cdef inline uint64_t mix_cell(uint64_t salt, double cell) noexcept nogil:
    return 0 if isnan(cell) else scramble(ordered_bits(cell) + salt)


def add_targets(prints, targets):
    """The fingerprints of the same rows with their targets."""
    result = prints.copy()
    cdef uint64_t[::1] sums = result
    cdef const double[:, ::1] numbers = targets.astype(np.float64, copy=False)
    cdef Py_ssize_t row, output
    for row in range(len(sums)):
        for output in range(numbers.shape[1]):
            sums[row] = scramble(scramble(sums[row]) + ordered_bits(numbers[row, output]))
    return result


def fingerprint_ranks(ranks, const int32_t[::1] columns):
    """Over some of the columns. Sparse and dense tables give the same numbers."""
    result = np.zeros(ranks.n_rows, np.uint64)
    cdef uint64_t[::1] sums = result
    cdef const uint32_t[::1] codes
    cdef Py_ssize_t row, place
    if ranks.by_row is not None:
        add_entries(ranks, columns, sums)
    for place in range(len(columns) if ranks.by_row is None else 0):
        codes = ranks.dense_codes(columns[place]).astype(np.uint32, copy=False)
        for row in range(len(sums)):
            sums[row] += mix(salt_of(place), codes[row])
    return result


cdef add_entries(ranks, const int32_t[::1] columns, uint64_t[::1] sums):
    cdef Arena arena = Arena()
    cdef Entries entries = view_entries(ranks.by_row, np.empty(0), arena)
    cdef const int32_t[::1] common = ranks.common
    cdef uint64_t[::1] salts = np.zeros(len(common), np.uint64)
    cdef uint64_t if_absent = 0
    cdef Py_ssize_t row, at, column
    for at in range(len(columns)):
        salts[columns[at]] = salt_of(at)
        if_absent += mix(salt_of(at), common[columns[at]])
    for row in range(len(sums)):
        sums[row] = if_absent
        for at in range(entries.line_start[row], entries.line_start[row + 1]):
            column = entry_index(&entries, at)
            sums[row] += mix(salts[column], (<const uint32_t*>entries.values)[at])
            sums[row] -= mix(salts[column], common[column])


def fingerprint_cells(table, const int32_t[::1] columns):
    """By values rather than ranks, so that a row can be known again in another table."""
    result = np.zeros(table.n_rows, np.uint64)
    cdef uint64_t[::1] sums = result
    if isinstance(table, SparseTable):
        add_cells(table, columns, sums)
        return result
    cdef TileReader reader = TileReader(table, columns, 1, 16, 256)
    cdef Py_ssize_t index, place, row
    cdef const double* tile
    cdef uint64_t salt
    with nogil:
        for index in range(reader.count_tiles()):
            tile = reader.load(index, 0)
            for place in range(reader.n_slots):
                salt = salt_of(place)
                for row in range(reader.rows_in(index)):
                    sums[index * reader.tile_rows + row] += mix_cell(
                        salt, tile[place * reader.stride + row]
                    )
    return result


cdef add_cells(table, const int32_t[::1] columns, uint64_t[::1] sums):
    cdef Arena arena = Arena()
    cdef Entries entries = view_entries(table.matrix.tocsr(), table.fill, arena)
    cdef uint64_t[::1] salts = np.zeros(table.n_columns, np.uint64)
    cdef uint64_t if_absent = 0
    cdef Py_ssize_t row, at, column
    for at in range(len(columns)):
        salts[columns[at]] = salt_of(at)
        if_absent += mix_cell(salt_of(at), entries.fill[columns[at]])
    for row in range(len(sums)):
        sums[row] = if_absent
        for at in range(entries.line_start[row], entries.line_start[row + 1]):
            column = entry_index(&entries, at)
            if salts[column]:
                sums[row] += mix_cell(salts[column], entry_value(&entries, at))
                sums[row] -= mix_cell(salts[column], entries.fill[column])
