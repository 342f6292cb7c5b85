"""Compute a 64-bit hash of each row, its fingerprint, which depends only on the row's contents.

A fingerprint is the sum of one hash per cell, each salted by the position of its column among those
chosen. Because it is a sum, a sparse row can start from the fingerprint of a row with no entries
and correct it for each stored entry, so sparse and dense tables give the same result.

Fingerprints are stored in fitted models. The values that these functions return are therefore part
of the stored format, and must never change.
"""

from libc.math cimport isnan
from libc.stdint cimport int32_t, uint32_t, uint64_t

from treelearn._data.ranks.sorting cimport ordered_bits
from treelearn._data.views cimport SparseView, TileReader, entry_index, entry_value, view_sparse
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.splitmix cimport scramble

import numpy as np

from treelearn._data.table import SparseTable


cdef inline uint64_t mix_rank(uint64_t salt, uint64_t rank) noexcept nogil:
    # Rank 0 adds nothing, and so neither does a constant column.
    return scramble(rank * salt)


cdef inline uint64_t salt_of(uint64_t position) noexcept nogil:
    return scramble(position + 1) | 1


cdef inline uint64_t mix_cell(uint64_t salt, double cell) noexcept nogil:
    return 0 if isnan(cell) else scramble(ordered_bits(cell) + salt)


def add_targets(fingerprints, targets):
    """Return new fingerprints that also cover the targets of the rows."""
    result = fingerprints.copy()
    cdef uint64_t[::1] sums = result
    cdef const double[:, ::1] numbers = targets.astype(np.float64, copy=False)
    cdef Py_ssize_t row, output
    for row in range(len(sums)):
        for output in range(numbers.shape[1]):
            sums[row] = scramble(scramble(sums[row]) + ordered_bits(numbers[row, output]))
    return result


def fingerprint_ranks(ranks, const int32_t[::1] columns):
    """Return the fingerprint of each row's ranks in the given columns."""
    result = np.zeros(ranks.n_rows, np.uint64)
    cdef uint64_t[::1] sums = result
    cdef const uint32_t[::1] codes
    cdef Py_ssize_t row, position
    if ranks.by_row is not None:
        hash_sparse_ranks(ranks, columns, sums)
    for position in range(len(columns) if ranks.by_row is None else 0):
        codes = ranks.dense_codes(columns[position]).astype(np.uint32, copy=False)
        for row in range(len(sums)):
            sums[row] += mix_rank(salt_of(position), codes[row])
    return result


cdef hash_sparse_ranks(ranks, const int32_t[::1] columns, uint64_t[::1] sums):
    cdef Arena arena = Arena()
    cdef SparseView entries = view_sparse(ranks.by_row, np.empty(0), arena)
    cdef const int32_t[::1] common = ranks.common
    cdef uint64_t[::1] salts = np.zeros(len(common), np.uint64)
    cdef uint64_t empty_row = 0
    cdef Py_ssize_t row, at, column
    for at in range(len(columns)):
        salts[columns[at]] = salt_of(at)
        empty_row += mix_rank(salt_of(at), common[columns[at]])
    for row in range(len(sums)):
        sums[row] = empty_row
        for at in range(entries.indptr[row], entries.indptr[row + 1]):
            column = entry_index(&entries, at)
            sums[row] += mix_rank(salts[column], (<const uint32_t*>entries.values)[at])
            sums[row] -= mix_rank(salts[column], common[column])


def fingerprint_cells(table, const int32_t[::1] columns):
    """Return the fingerprint of each row's values in the given columns.

    Unlike a fingerprint of ranks, it identifies the same row in another table.
    """
    result = np.zeros(table.n_rows, np.uint64)
    cdef uint64_t[::1] sums = result
    if isinstance(table, SparseTable):
        hash_sparse_cells(table, columns, sums)
        return result
    cdef TileReader reader = TileReader(table, columns, 1, 16, 256)
    cdef Py_ssize_t index, position, row
    cdef const double* tile
    cdef uint64_t salt
    with nogil:
        for index in range(reader.count_tiles()):
            tile = reader.load(index, 0)
            for position in range(reader.n_slots):
                salt = salt_of(position)
                for row in range(reader.rows_in(index)):
                    sums[index * reader.tile_rows + row] += mix_cell(
                        salt, tile[position * reader.stride + row]
                    )
    return result


cdef hash_sparse_cells(table, const int32_t[::1] columns, uint64_t[::1] sums):
    cdef Arena arena = Arena()
    cdef SparseView entries = view_sparse(table.matrix.tocsr(), table.fill, arena)
    cdef uint64_t[::1] salts = np.zeros(table.n_columns, np.uint64)
    cdef uint64_t empty_row = 0
    cdef Py_ssize_t row, at, column
    for at in range(len(columns)):
        salts[columns[at]] = salt_of(at)
        empty_row += mix_cell(salt_of(at), entries.fill[columns[at]])
    for row in range(len(sums)):
        sums[row] = empty_row
        for at in range(entries.indptr[row], entries.indptr[row + 1]):
            column = entry_index(&entries, at)
            if salts[column]:
                sums[row] += mix_cell(salts[column], entry_value(&entries, at))
                sums[row] -= mix_cell(salts[column], entries.fill[column])
