"""Give each row the mean target of the earlier rows of its category, in one pass.

The pass keeps a row of running totals for each category: the weighted sum of each output's
differences from the prior, and then the sum of the weights.
"""

from libc.stdint cimport int32_t, uint64_t

from treelearn._runtime.splitmix cimport draw_below, scramble

import numpy as np

# Rows are gathered and scattered in loops of their own, in which the cache misses overlap.
cdef enum:
    BATCH_ROWS = 1024


def draw_order(Py_ssize_t n_rows, uint64_t seed):
    """Return a random permutation of the rows. This is several times quicker than NumPy's."""
    cdef Py_ssize_t[::1] rows = np.zeros(n_rows, np.intp)
    cdef Py_ssize_t row, other
    cdef uint64_t state = scramble(seed)
    with nogil:
        for row in range(n_rows):
            other = draw_below(&state, row + 1)
            rows[row] = rows[other]
            rows[other] = row
    return rows.base


def add_running_means(
    const int32_t[::1] codes, const double[:, ::1] targets, const double[::1] weights,
    const double[::1] prior, double smoothing, Py_ssize_t n_codes, const Py_ssize_t[::1] order,
    double[:, ::1] means
):
    """Add each row's running mean, less the prior, to `means`, of shape (n_outputs, n_rows).

    `targets` and `weights` are already arranged in `order`. `codes` is in the order of the table.
    """
    cdef Py_ssize_t batch, start, n, at, output, n_outputs = targets.shape[1]
    cdef double[:, ::1] totals = np.zeros((n_codes, n_outputs + 1))
    cdef double[:, ::1] found = np.empty((n_outputs, BATCH_ROWS))
    cdef int32_t ordered[BATCH_ROWS]
    cdef double* own
    cdef double weight, divisor
    with nogil:
        for batch in range((order.shape[0] + BATCH_ROWS - 1) // BATCH_ROWS):
            start = batch * BATCH_ROWS
            n = min(<Py_ssize_t>BATCH_ROWS, order.shape[0] - start)
            for at in range(n):
                ordered[at] = codes[order[start + at]]
            for at in range(n):
                own, weight = &totals[ordered[at], 0], weights[start + at]
                divisor = own[n_outputs] + smoothing
                for output in range(n_outputs):
                    # A category without earlier rows adds 0, and so takes the prior.
                    found[output, at] = own[output] / divisor if divisor > 0 else 0
                    own[output] += weight * (targets[start + at, output] - prior[output])
                own[n_outputs] += weight
            for output in range(n_outputs):
                for at in range(n):
                    means[output, order[start + at]] += found[output, at]
