"""One step of coordinate descent on each leaf of a tree, for RGF's correction of leaf values.

One pass over the rows sums their gradients and hessians by leaf, and another adds the steps to
their raw scores. Each leaf has `N_PARTIAL_SUMS` pairs of sums, which its step adds up.
"""

from treelearn._train.leaf_sums cimport N_PARTIAL_SUMS, Node, add_steps, sum_by_leaf

import numpy as np


def correct_leaves(
    const Node[::1] leaf_of, const Py_ssize_t[::1] leaves, double[::1] values,
    const double[::1] matrix, rows, settings
):
    """Take a Newton step on each leaf in turn, and update `values` and the rows' raw scores.

    `values` is indexed by node. `matrix` is the flattened penalty matrix or its diagonal, in the
    order of `leaves`.
    """
    cdef const float[:, ::1] gradients = rows.gradients, hessians = rows.hessians
    cdef const double[::1] weights = rows.data.weights
    cdef double[:, ::1] scores = rows.scores
    cdef double[:, :, ::1] sums = np.zeros((len(values), N_PARTIAL_SUMS, 2))
    cdef double[::1] steps = np.zeros(len(values))
    cdef double strength = settings.strength, rate = settings.learning_rate
    cdef double slope, curvature, max_step = settings.max_step
    cdef Py_ssize_t at, other, lane, leaf, n = len(leaves)
    cdef bint is_diagonal = len(matrix) == n
    cdef const double* row_weights = NULL
    if weights is not None:
        row_weights = &weights[0]
    with nogil:
        sum_by_leaf(
            &leaf_of[0], leaf_of.shape[0], &gradients[0, 0], &hessians[0, 0], row_weights,
            &sums[0, 0, 0]
        )
        for at in range(n):
            leaf = leaves[at]
            curvature = strength * matrix[at if is_diagonal else at * n + at]
            slope = curvature * values[leaf] if is_diagonal else 0
            for other in range(0 if is_diagonal else n):
                slope += strength * matrix[at * n + other] * values[leaves[other]]
            for lane in range(N_PARTIAL_SUMS):
                slope += sums[leaf, lane, 0]
                curvature += sums[leaf, lane, 1]
            if curvature > 0:
                steps[leaf] = min(max(-rate * slope / curvature, -max_step), max_step)
                values[leaf] += steps[leaf]
        add_steps(&leaf_of[0], leaf_of.shape[0], &steps[0], &scores[0, 0])
