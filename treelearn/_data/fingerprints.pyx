"""A 64-bit number for each row, which only its ranks and targets decide."""

from libc.stdint cimport int32_t, uint32_t, uint64_t

from treelearn._data.sorting cimport ordered_bits
from treelearn._data.views cimport Entries, entry_index, view_entries
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.seeded cimport scramble

import numpy as np


cdef inline uint64_t mix(uint64_t salt, uint64_t rank) noexcept nogil:
    # Rank 0 adds nothing, and so neither does a constant column.
    return scramble(rank * salt)


cdef inline uint64_t salt_of(uint64_t place) noexcept nogil:
    return scramble(place + 1) | 1


def fingerprint_rows(ranks, const int32_t[::1] columns, const double[:, ::1] targets):
    """Over some of the columns. Sparse and dense tables give the same numbers."""
    result = np.zeros(ranks.n_rows, np.uint64)
    cdef uint64_t[::1] sums = result
    cdef const uint32_t[::1] codes
    cdef Py_ssize_t row, place, output
    if ranks.by_row is not None:
        add_entries(ranks, columns, sums)
    for place in range(len(columns) if ranks.by_row is None else 0):
        codes = ranks.dense_codes(columns[place]).astype(np.uint32, copy=False)
        for row in range(len(sums)):
            sums[row] += mix(salt_of(place), codes[row])
    for row in range(len(sums)):
        for output in range(targets.shape[1]):
            sums[row] = scramble(scramble(sums[row]) + ordered_bits(targets[row, output]))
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
