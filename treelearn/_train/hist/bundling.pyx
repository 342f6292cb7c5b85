"""The loops over entries that make `Bundles`."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport UINT64_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t

from treelearn._train.hist.binning cimport BYTE_VALUES, Listing, view_listing
from treelearn._runtime.memory cimport Arena

import numpy as np


cdef extern from "treelearn/_runtime/simd.h" nogil:
    int lowest_bit "tl_lowest_bit"(uint64_t word)

# Each has a bit in a word.
cdef enum:
    N_OPEN = 64

N_OPEN_BUNDLES = N_OPEN
MAX_CODES = BYTE_VALUES - 1


def fit_first(
    listing, const int64_t[::1] n_codes, const Py_ssize_t[::1] columns, Py_ssize_t n_rows
):
    """For each column, the first bundle that has room and no conflict, or `N_OPEN_BUNDLES`."""
    cdef Arena arena = Arena()
    cdef Listing entries = view_listing(listing, arena)
    cdef uint64_t* taken = <uint64_t*>arena.zeros(n_rows, sizeof(uint64_t))
    cdef int64_t* n_used = <int64_t*>arena.zeros(N_OPEN, sizeof(int64_t))
    cdef Py_ssize_t[::1] chosen = np.full(len(columns), N_OPEN, np.intp)
    cdef Py_ssize_t index, column, bundle, at
    cdef uint64_t barred
    for index in range(len(columns)):
        PyErr_CheckSignals()
        column, barred = columns[index], 0
        for bundle in range(N_OPEN):
            barred |= <uint64_t>(n_used[bundle] + n_codes[column] >= BYTE_VALUES) << bundle
        at = entries.start[column]
        while at < entries.start[column + 1] and barred != UINT64_MAX:
            barred |= taken[entries.indices[at]]
            at += 1
        if barred != UINT64_MAX:
            chosen[index] = bundle = lowest_bit(~barred)
            n_used[bundle] += n_codes[column]
            for at in range(entries.start[column], entries.start[column + 1]):
                taken[entries.indices[at]] |= <uint64_t>1 << bundle
    return np.asarray(chosen)


def code_bundle(
    listing, const int64_t[::1] bin_start, const int32_t[::1] common,
    const Py_ssize_t[::1] columns, uint8_t[::1] codes
):
    """Write each row's code, and return the place for which each code stands."""
    cdef Arena arena = Arena()
    cdef Listing entries = view_listing(listing, arena)
    cdef uint32_t[::1] places = np.zeros(BYTE_VALUES, np.uint32)
    cdef uint8_t code_of[BYTE_VALUES]
    cdef Py_ssize_t index, column, at, n_codes = 1
    PyErr_CheckSignals()
    for index in range(len(columns)):
        column = columns[index]
        for at in range(bin_start[column + 1] - bin_start[column]):
            code_of[at] = 0
            if at != common[column]:
                code_of[at], places[n_codes] = n_codes, bin_start[column] + at
                n_codes += 1
        for at in range(entries.start[column], entries.start[column + 1]):
            codes[entries.indices[at]] = code_of[entries.places[at] - bin_start[column]]
    return np.asarray(places)[:n_codes]
