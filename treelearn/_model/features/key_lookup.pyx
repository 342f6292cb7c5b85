"""Compute each row's key from some columns, and copy the values that a table has for that key.

A key is a sum of parts, modulo 2**64. A part turns one column's cell into an integer, which it
multiplies by a factor. The digits of a mixed-radix number are such parts, and so are the terms of
CatBoost's hash. The rows are taken in tiles, so that their keys stay in the first-level cache.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from treelearn._model.features.keys cimport KeyIndex
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.splitmix cimport scramble


cdef enum:
    TILE_ROWS = 512

ctypedef fused Stored:
    float
    double

ctypedef fused Written:
    float
    double


cdef extern from "treelearn/_model/features/key_parts.h" nogil:
    ctypedef struct Part "TlKeyPart":
        const double* cells
        uint64_t factor, missing, first
        const double* edges
        Py_ssize_t n_edges
    void add_part "tl_add_part"(const Part*, Py_ssize_t start, Py_ssize_t n_rows, uint64_t* keys)
    int lowest_bit "tl_lowest_bit"(uint64_t word)


cdef void find_entries(
    KeyIndex index, const uint64_t* keys, Py_ssize_t n_rows, uint32_t* entries
) noexcept nogil:
    """Write each key's number in the index plus 1, or 0 if the key is unknown.

    One slot is tried for each row without branching, and a bit marks each row that collides there.
    """
    cdef const int32_t* slots = &index.slots[0]
    cdef const int64_t* known = &index.keys[0]
    cdef uint64_t mask = index.mask, colliding
    cdef Py_ssize_t row, start = 0
    cdef uint32_t slot
    cdef bint collides
    while start < n_rows:
        colliding = 0
        for row in range(min(start + 64, n_rows) - 1, start - 1, -1):
            entries[row] = slot = slots[scramble(keys[row]) & mask]
            collides = (<uint64_t>known[slot - (slot != 0)] != keys[row]) & (slot != 0)
            colliding = 2 * colliding + collides
        while colliding:
            row = start + lowest_bit(colliding)
            entries[row] = index.slot_of(keys[row])[0]
            colliding &= colliding - 1
        start += 64


def look_up(parts, KeyIndex index, const Stored[:, ::1] table, Written[:, ::1] columns):
    """Fill each of `columns` from one row of `table`, whose last entry is for an unknown key.

    Each of `parts` is a tuple of the fields that key_parts.h describes, with contiguous float64
    arrays. `index` numbers the entries. Without one, a key is the position of its entry.
    """
    cdef Arena arena = Arena()
    cdef Py_ssize_t at, row, start = 0, n_rows, n_parts = len(parts)
    cdef Part* compiled = <Part*>arena.empty(n_parts, sizeof(Part))
    for at, (cells, factor, missing, first, edges) in enumerate(parts):
        compiled[at] = Part(<const double*>arena.keep(cells), factor, missing, first, NULL, -1)
        if edges is not None:
            compiled[at].edges, compiled[at].n_edges = <const double*>arena.keep(edges), len(edges)
    cdef uint64_t keys[TILE_ROWS]
    cdef uint32_t entries[TILE_ROWS]
    cdef uint32_t unknown = table.shape[1] - 1
    cdef const Stored* values
    cdef Written* written
    cdef bint has_index = index is not None and unknown > 0
    with nogil:
        while start < columns.shape[1]:
            n_rows = min(<Py_ssize_t>TILE_ROWS, columns.shape[1] - start)
            for row in range(n_rows):
                keys[row] = 0
            for at in range(n_parts):
                add_part(compiled + at, start, n_rows, keys)
            if has_index:
                find_entries(index, keys, n_rows, entries)
                for row in range(n_rows):
                    entries[row] = min(<uint32_t>(entries[row] - 1), unknown)
            else:
                for row in range(n_rows):
                    entries[row] = min(<uint32_t>keys[row], unknown)
            for at in range(columns.shape[0]):
                values, written = &table[at, 0], &columns[at, start]
                for row in range(n_rows):
                    written[row] = <Written>values[entries[row]]
            start += n_rows
