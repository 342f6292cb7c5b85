"""The loops over rows and entries that build bundles.

Among sparse columns, conflicts are found with one 64-bit word for each row. Bit ``b`` of that word
is set once a column of bundle ``b`` has an entry in the row.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport UINT64_MAX, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t

from treelearn._train.hist.binning cimport BYTE_VALUES, SparseBins, view_sparse_bins
from treelearn._runtime.memory cimport Arena

import numpy as np


cdef extern from "treelearn/_runtime/simd.h" nogil:
    int lowest_bit "tl_lowest_bit"(uint64_t word)

cdef enum:
    # This many bundles are filled at once, one for each bit of a word.
    N_OPEN = 64

N_OPEN_BUNDLES = N_OPEN
MAX_CODES = BYTE_VALUES - 1


def first_fit(
    sparse_bins, const int64_t[::1] n_codes, const Py_ssize_t[::1] columns, Py_ssize_t n_rows
):
    """Assign each column to the first bundle that has enough free codes and no conflict with it.

    Return each column's bundle, or `N_OPEN_BUNDLES` for a column that fits none.
    """
    cdef Arena arena = Arena()
    cdef SparseBins entries = view_sparse_bins(sparse_bins, arena)
    cdef uint64_t* occupied = <uint64_t*>arena.zeros(n_rows, sizeof(uint64_t))
    cdef int64_t* n_used = <int64_t*>arena.zeros(N_OPEN, sizeof(int64_t))
    cdef Py_ssize_t[::1] chosen = np.full(len(columns), N_OPEN, np.intp)
    cdef Py_ssize_t index, column, bundle, at
    cdef uint64_t unsuitable
    for index in range(len(columns)):
        PyErr_CheckSignals()
        column, unsuitable = columns[index], 0
        for bundle in range(N_OPEN):
            unsuitable |= <uint64_t>(n_used[bundle] + n_codes[column] >= BYTE_VALUES) << bundle
        at = entries.start[column]
        while at < entries.start[column + 1] and unsuitable != UINT64_MAX:
            unsuitable |= occupied[entries.indices[at]]
            at += 1
        if unsuitable != UINT64_MAX:
            chosen[index] = bundle = lowest_bit(~unsuitable)
            n_used[bundle] += n_codes[column]
            for at in range(entries.start[column], entries.start[column + 1]):
                occupied[entries.indices[at]] |= <uint64_t>1 << bundle
    return np.asarray(chosen)


def code_bundle(
    sparse_bins, const int64_t[::1] bin_start, const int32_t[::1] default_bin,
    const Py_ssize_t[::1] columns, uint8_t[::1] codes
):
    """Write each row's code in one bundle, and return the global bin that each code stands for."""
    cdef Arena arena = Arena()
    cdef SparseBins entries = view_sparse_bins(sparse_bins, arena)
    cdef uint32_t[::1] global_bins = np.zeros(BYTE_VALUES, np.uint32)
    cdef uint8_t code_of[BYTE_VALUES]
    cdef Py_ssize_t index, column, at, n_codes = 1
    PyErr_CheckSignals()
    for index in range(len(columns)):
        column = columns[index]
        for at in range(bin_start[column + 1] - bin_start[column]):
            code_of[at] = 0
            if at != default_bin[column]:
                code_of[at], global_bins[n_codes] = n_codes, bin_start[column] + at
                n_codes += 1
        for at in range(entries.start[column], entries.start[column + 1]):
            codes[entries.indices[at]] = code_of[entries.global_bins[at] - bin_start[column]]
    return np.asarray(global_bins)[:n_codes]


def combine_codes(
    const uint8_t[::1] first, const uint8_t[::1] second, Py_ssize_t n_second, Py_ssize_t max_codes
):
    """Give a code to each pair of codes that occurs, where `second` has `n_second` different ones.

    Return each row's new code and each code's pair, or None once there are over `max_codes` pairs.
    """
    cdef int16_t[::1] code_of = np.full(BYTE_VALUES * n_second, -1, np.int16)
    cdef uint8_t[::1] codes = np.empty(len(first), np.uint8)
    cdef uint8_t[:, ::1] pairs = np.empty((max_codes, 2), np.uint8)
    cdef Py_ssize_t row, pair, n_codes = 0
    PyErr_CheckSignals()
    for row in range(len(first)):
        pair = first[row] * n_second + second[row]
        if code_of[pair] < 0:
            if n_codes == max_codes:
                return None
            code_of[pair], pairs[n_codes, 0], pairs[n_codes, 1] = n_codes, first[row], second[row]
            n_codes += 1
        codes[row] = code_of[pair]
    return np.asarray(codes), np.asarray(pairs)[:n_codes]
