# Sum gradients and hessians by leaf, and add each leaf's step to the raw scores of its rows.
#
# Both loops read `leaf_of`, which holds each row's leaf in an unsigned integer of 1, 2 or 4 bytes.
# They serve the learners that refit the leaves of a tree whose structure is fixed.

from libc.stdint cimport uint8_t, uint16_t, uint32_t

from treelearn._train.numerics cimport add_pair

ctypedef fused Node:
    uint8_t
    uint16_t
    uint32_t

cdef enum:
    BATCH_ROWS = 512  # This many rows are converted to pairs of doubles at a time.

cdef enum:
    # Neighbouring rows are often in the same leaf, and an addition must wait for the previous one
    # to the same sum. Each leaf therefore has this many partial sums, which rows use in turn.
    N_PARTIAL_SUMS = 8


cdef inline void sum_by_leaf(
    const Node* leaf_of, Py_ssize_t n, const float* gradients, const float* hessians,
    const double* weights, double* sums
) noexcept nogil:
    """Add each row's weighted gradient and hessian to its leaf. `weights` may be NULL.

    `sums` has the shape (leaves, N_PARTIAL_SUMS, 2), and the caller adds up the partial sums.
    """
    cdef double pairs[2 * BATCH_ROWS]
    cdef Py_ssize_t at, count, start = 0
    while start < n:
        count = min(<Py_ssize_t>BATCH_ROWS, n - start)
        for at in range(count):
            pairs[2 * at], pairs[2 * at + 1] = gradients[start + at], hessians[start + at]
        for at in range(count if weights else 0):
            pairs[2 * at] *= weights[start + at]
            pairs[2 * at + 1] *= weights[start + at]
        for at in range(count):
            add_pair(
                sums + 2 * (
                    N_PARTIAL_SUMS * <Py_ssize_t>leaf_of[start + at] + (at & (N_PARTIAL_SUMS - 1))
                ),
                pairs + 2 * at
            )
        start += count


cdef inline void add_steps(
    const Node* leaf_of, Py_ssize_t n, const double* steps, double* scores
) noexcept nogil:
    """Add the step of each row's leaf to the row's raw score."""
    cdef Py_ssize_t row
    for row in range(n):
        scores[row] += steps[leaf_of[row]]
