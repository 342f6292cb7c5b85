"""Choose the points of a quantile sketch from sorted values.

A *run* is a sequence of equal values. The loops read one run at a time, and allocate nothing that
grows with the rows. Dask makes a worker return freed memory to the system at once, so every large
temporary array costs page faults.
"""

from libc.math cimport INFINITY, floor
from libc.stdint cimport uint8_t

from treelearn._train.numerics cimport round_off

import numpy as np

cdef enum:
    # This many values at each end of a column are kept exactly, since most sentinels lie there.
    N_END_VALUES = 32

# A weight counts as at least this fraction of the largest, so that no sum of weights is zero.
cdef double LEAST_FRACTION = 1e-100


cdef struct Runs:
    # This marks the last value of each run.
    const uint8_t* is_last
    # This is NULL if every value has a weight of 1.
    const double* weights
    Py_ssize_t n_values, n_runs
    # This is the weight of the heaviest run.
    double unit
    # A run is heavy if its weight, as a fraction of `unit`, exceeds this.
    double light_limit


def choose_points(const uint8_t[::1] is_last, const double[::1] weights, Py_ssize_t n_points):
    """Return the positions of at most `n_points` distinct values, and the weight of each.

    `is_last` marks the last value of each run, and `weights` may be None. The runs at both ends and
    the heavy runs keep their weights. The others are replaced by their evenly spaced quantiles, so
    a huge weight uses up only one point.
    """
    cdef Runs runs = Runs(&is_last[0], NULL, is_last.shape[0], 0, 0, 0)
    if weights is not None:
        runs.weights = &weights[0]
    cdef Py_ssize_t[::1] positions = np.empty(min(runs.n_values, n_points), np.intp)
    cdef double[::1] point_weights = np.empty(len(positions))
    cdef Py_ssize_t index, at = 0, n_kept = 0
    cdef double weight, light, n_reached, spacing = 0, total = 0, n_passed = 0
    with nogil:
        while at < runs.n_values:
            weight = read_run(&runs, &at)
            runs.unit, runs.n_runs = max(runs.unit, weight), runs.n_runs + 1
        if runs.n_runs > n_points:
            spacing = find_spacing(&runs, n_points)
        at = 0
        for index in range(runs.n_runs):
            weight = read_run(&runs, &at)
            light = light_weight(&runs, index, weight)
            if light:
                total += light
                n_reached = floor(total / spacing + 0.5)
                weight, n_passed = (n_reached - n_passed) * (spacing * runs.unit), n_reached
            if weight > 0 and n_kept < positions.shape[0]:
                positions[n_kept], point_weights[n_kept] = at - 1, weight
                n_kept += 1
    return positions.base[:n_kept], point_weights.base[:n_kept]


cdef inline double read_run(const Runs* runs, Py_ssize_t* at) noexcept nogil:
    """Return the weight of the run that starts at a position, and advance to the next run."""
    cdef double weight = 0
    while True:
        weight += runs.weights[at[0]] if runs.weights else 1
        at[0] += 1
        if runs.is_last[at[0] - 1]:
            return weight


cdef inline double light_weight(const Runs* runs, Py_ssize_t index, double weight) noexcept nogil:
    """Return a run's weight as a fraction of the largest, or 0 if the run is kept as it is."""
    # The rounding keeps the scale of the weights from deciding a tie.
    cdef double light = round_off(max(weight / runs.unit, LEAST_FRACTION))
    cdef bint is_inner = N_END_VALUES <= index < runs.n_runs - N_END_VALUES
    return light if is_inner and light <= runs.light_limit else 0


cdef double find_spacing(Runs* runs, Py_ssize_t n_points) noexcept nogil:
    """Return the weight between two quantiles, and set `light_limit` to twice that."""
    cdef Py_ssize_t index, at, n_free
    cdef double light, total, largest = INFINITY, spacing = 0
    runs.light_limit = 1
    while largest > runs.light_limit:
        at, n_free, total, largest = 0, n_points, 0, 0
        for index in range(runs.n_runs):
            light = light_weight(runs, index, read_run(runs, &at))
            n_free, total, largest = n_free - (light == 0), total + light, max(largest, light)
        spacing = total / n_free
        runs.light_limit = 2 * spacing
    return spacing
