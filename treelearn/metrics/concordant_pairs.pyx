"""Weigh the pairs of rows that a risk puts in the right order, in O(n log n) time.

The rows are visited from the latest time to the earliest. A Fenwick tree, indexed by the rank of
the risk, holds the weights of the rows that are known to have outlived the current one.
"""

import numpy as np


cdef inline void add_weight(double[::1] tree, Py_ssize_t rank, double weight) noexcept nogil:
    rank += 1
    while rank < tree.shape[0]:
        tree[rank] += weight
        rank += rank & -rank


cdef inline double sum_below(const double[::1] tree, Py_ssize_t rank) noexcept nogil:
    cdef double total = 0
    while rank > 0:
        total += tree[rank]
        rank -= rank & -rank
    return total


def weigh_pairs(
    const unsigned char[::1] events,
    const double[::1] times,
    const double[::1] weights,
    const Py_ssize_t[::1] first_tied,
    const Py_ssize_t[::1] ranks,
    const Py_ssize_t[::1] first_higher,
):
    """Return the weight of the concordant pairs, with ties as halves, and of the comparable pairs.

    The rows are in descending order of time, and at one time the censored rows come first. The
    risks whose ranks are from `first_tied` to just before `first_higher` tie with a row's own.
    """
    cdef Py_ssize_t row, n_later = 0, n_rows = times.shape[0]
    cdef double concordant = 0, comparable = 0, later_weight = 0
    cdef double[::1] tree = np.zeros(n_rows + 1)
    with nogil:
        for row in range(n_rows):
            if not events[row]:
                continue
            while times[n_later] > times[row] or not events[n_later]:
                add_weight(tree, ranks[n_later], weights[n_later])
                later_weight += weights[n_later]
                n_later += 1
            comparable += weights[row] * later_weight
            concordant += weights[row] * (
                sum_below(tree, first_tied[row]) + sum_below(tree, first_higher[row])
            ) / 2
    return concordant, comparable
