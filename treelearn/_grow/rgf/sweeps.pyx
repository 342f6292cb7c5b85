"""One step of coordinate descent on each leaf of a tree."""

from libc.stdint cimport uint8_t, uint16_t, uint32_t

import numpy as np

ctypedef fused Node:
    uint8_t
    uint16_t
    uint32_t

# Neighbouring rows often share a leaf, so they add to separate sums.
cdef enum:
    N_LANES = 4


def correct_leaves(
    const Node[::1] leaf_of, const Py_ssize_t[::1] leaves, double[::1] values,
    const double[::1] matrix, rows, settings
):
    """Update the values and the rows' scores. `matrix` is the penalty's, or its diagonal."""
    cdef const float[:, ::1] gradients = rows.gradients, hessians = rows.hessians
    cdef const double[::1] weights = rows.data.weights
    cdef double[:, ::1] scores = rows.scores
    cdef double[:, :, ::1] sums = np.zeros((len(values), N_LANES, 2))
    cdef double[::1] steps = np.zeros(len(values))
    cdef double strength = settings.strength, rate = settings.learning_rate
    cdef double weight, slope, curvature, max_step = settings.max_step
    cdef Py_ssize_t row, at, other, lane, leaf, n = len(leaves)
    cdef bint has_weights = weights is not None, is_diagonal = len(matrix) == n
    cdef double* pair
    with nogil:
        for row in range(leaf_of.shape[0]):
            weight = weights[row] if has_weights else 1
            pair = &sums[0, 0, 0] + 2 * (N_LANES * leaf_of[row] + (row & (N_LANES - 1)))
            pair[0] += weight * gradients[0, row]
            pair[1] += weight * hessians[0, row]
        for at in range(n):
            leaf = leaves[at]
            curvature = strength * matrix[at if is_diagonal else at * n + at]
            slope = curvature * values[leaf] if is_diagonal else 0
            for other in range(0 if is_diagonal else n):
                slope += strength * matrix[at * n + other] * values[leaves[other]]
            for lane in range(N_LANES):
                slope += sums[leaf, lane, 0]
                curvature += sums[leaf, lane, 1]
            if curvature > 0:
                steps[leaf] = min(max(-rate * slope / curvature, -max_step), max_step)
                values[leaf] += steps[leaf]
        for row in range(leaf_of.shape[0]):
            scores[0, row] += steps[leaf_of[row]]
