"""Compute weighted quantiles in expected linear time, by quickselect.

Think of the sorted values laid end to end, each covering an interval as long as its weight. The
quantile is the mean value over a window of length 1, which slides from one end to the other as the
quantile goes from 0 to 1. With integer weights, that equals NumPy's quantile of the repeated
values. The input is an array of (value, weight) items, which is partitioned in place.
"""

from libc.stdint cimport uint64_t

from treelearn._runtime.splitmix cimport draw_below

import numpy as np


cdef Py_ssize_t partition_below(
    WeightedValue* items, Py_ssize_t n, double pivot, bint takes_equal, double* weight
) noexcept nogil:
    """Move the items below a pivot to the front, with no branch, and return their number.

    `weight` receives their total weight. With `takes_equal`, items equal to the pivot move too.
    """
    cdef Py_ssize_t i, n_first = 0
    cdef double total = 0
    cdef WeightedValue item
    cdef bint is_first
    for i in range(n):
        item = items[i]
        is_first = (item.value < pivot) | (takes_equal & (item.value == pivot))
        items[i] = items[n_first]
        items[n_first] = item
        n_first += is_first
        total += item.weight * is_first
    weight[0] = total
    return n_first


cdef double find_quantile(WeightedValue* items, Py_ssize_t n, double quantile) noexcept nogil:
    """Return a weighted quantile of the items, which are reordered."""
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(n):
        total += items[i].weight
    # Above a total of 2**40 the window widens, since rounding would swallow a width of 1.
    cdef double width = max(min(total, 1), total / 2.0 ** 40), start = quantile * (total - width)
    cdef double mean = 0, covered = 0
    average_window(items, n, start, start + width, &mean, &covered)
    return mean


cdef void average_window(
    WeightedValue* items, Py_ssize_t n, double start, double stop, double* mean, double* covered
) noexcept nogil:
    """Add the values between the cumulative weights `start` and `stop` to a running mean.

    `covered` is the weight that the mean includes so far.
    """
    cdef uint64_t seed = n
    cdef double pivot, lower = 0, equal = 0, overlap
    cdef Py_ssize_t n_lower, n_equal
    while n:
        pivot = items[draw_below(&seed, n)].value
        n_lower = partition_below(items, n, pivot, False, &lower)
        if stop <= lower:
            n = n_lower
            continue
        if start < lower:
            average_window(items, n_lower, start, lower, mean, covered)
        # A NaN pivot equals nothing, but one item must still be dropped for the loop to end.
        n_equal = max(partition_below(items + n_lower, n - n_lower, pivot, True, &equal), 1)
        overlap = min(stop, lower + equal) - max(start, lower)
        if overlap > 0:
            covered[0] += overlap
            mean[0] += (pivot - mean[0]) * (overlap / covered[0])
        if stop <= lower + equal:
            return
        items, n = items + n_lower + n_equal, n - n_lower - n_equal
        start, stop = start - (lower + equal), stop - (lower + equal)


def weighted_quantile(values, weights, double quantile):
    """Return a weighted quantile of an array. `weights` may be None."""
    cdef double[:, ::1] items = np.empty((len(values), 2))
    items.base[:, 0], items.base[:, 1] = values, 1 if weights is None else weights
    return find_quantile(<WeightedValue*>&items[0, 0], len(values), quantile)
