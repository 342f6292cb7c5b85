"""Weighted quantiles in linear time.

Each value covers a stretch of a line as long as its weight, and the quantile is their mean over a
window of length 1. With whole weights, that is NumPy's quantile of the repeated values.
"""

from libc.stdint cimport uint64_t

from treelearn._runtime.seeded cimport draw_below

import numpy as np


cdef Py_ssize_t put_first(
    Weighted* items, Py_ssize_t n, double pivot, bint takes_equal, double* weight
) noexcept nogil:
    """Move the items below a pivot to the front, without branches. Count and weigh them."""
    cdef Py_ssize_t at, n_first = 0
    cdef double total = 0
    cdef Weighted item
    cdef bint is_first
    for at in range(n):
        item = items[at]
        is_first = (item.value < pivot) | (takes_equal & (item.value == pivot))
        items[at] = items[n_first]
        items[n_first] = item
        n_first += is_first
        total += item.weight * is_first
    weight[0] = total
    return n_first


cdef double find_quantile(Weighted* items, Py_ssize_t n, double quantile) noexcept nogil:
    """The items end in another order."""
    cdef Py_ssize_t at
    cdef double total = 0
    for at in range(n):
        total += items[at].weight
    # Past 2**40, rounding would swallow a window of 1.
    cdef double width = max(min(total, 1), total / 2.0 ** 40), start = quantile * (total - width)
    cdef double mean = 0, covered = 0
    cover(items, n, start, start + width, &mean, &covered)
    return mean


cdef void cover(
    Weighted* items, Py_ssize_t n, double start, double stop, double* mean, double* covered
) noexcept nogil:
    """Bring into a running mean the items' part of a window, measured from the lowest of them."""
    cdef uint64_t seed = n
    cdef double pivot, lower = 0, equal = 0, overlap
    cdef Py_ssize_t n_lower, n_equal
    while n:
        pivot = items[draw_below(&seed, n)].value
        n_lower = put_first(items, n, pivot, False, &lower)
        if stop <= lower:
            n = n_lower
            continue
        if start < lower:
            cover(items, n_lower, start, lower, mean, covered)
        # A pivot that is not a number equals nothing, and must still leave.
        n_equal = max(put_first(items + n_lower, n - n_lower, pivot, True, &equal), 1)
        overlap = min(stop, lower + equal) - max(start, lower)
        if overlap > 0:
            covered[0] += overlap
            mean[0] += (pivot - mean[0]) * (overlap / covered[0])
        if stop <= lower + equal:
            return
        items, n = items + n_lower + n_equal, n - n_lower - n_equal
        start, stop = start - (lower + equal), stop - (lower + equal)


def weighted_quantile(values, weights, double quantile):
    cdef double[:, ::1] items = np.empty((len(values), 2))
    items.base[:, 0], items.base[:, 1] = values, 1 if weights is None else weights
    return find_quantile(<Weighted*>&items[0, 0], len(values), quantile)
