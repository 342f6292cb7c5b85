"""The loop over rows that gives each the mean target of the earlier rows of its category."""

from libc.stdint cimport int32_t

import numpy as np


def add_running_means(
    const int32_t[::1] codes, const double[:, ::1] targets, const double[::1] weights,
    const double[::1] prior, double smoothing, Py_ssize_t n_codes, const Py_ssize_t[::1] order,
    double[:, ::1] means
):
    """Targets and weights are given in the order. Codes and means, by output, go by row."""
    cdef Py_ssize_t at, output, n_outputs = targets.shape[1]
    cdef double[:, ::1] totals = np.zeros((n_codes, n_outputs + 1))
    cdef const int32_t[::1] ordered = np.asarray(codes).take(order)
    cdef double* own
    cdef double weight, divisor
    with nogil:
        for at in range(order.shape[0]):
            own, weight = &totals[ordered[at], 0], weights[at]
            divisor = own[n_outputs] + smoothing
            for output in range(n_outputs):
                # Sums are of differences from the prior, which an empty category then takes.
                if divisor > 0:
                    means[output, order[at]] += own[output] / divisor
                own[output] += weight * (targets[at, output] - prior[output])
            own[n_outputs] += weight
