"""The loops over rows for trees whose leaves have a value for every output.

Scores and derivatives have the shape (n_outputs, n_rows). Each output is a task of its own: it sums
its derivatives by leaf, adds those sums up the tree, and takes a Newton step at every node.
"""

from libc.math cimport copysign, fabs
from libc.stdint cimport uint32_t, uint64_t

from treelearn._train.leaf_sums cimport N_PARTIAL_SUMS, add_steps, sum_by_leaf
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.splitmix cimport draw_below, scramble
from treelearn._runtime.thread_pool cimport ThreadPool

import numpy as np


cdef extern from "treelearn/_train/numerics.h" nogil:
    void tl_add_scaled(float* sums, const float* values, float factor, Py_ssize_t n)

# A node has several partial sums of gradient and hessian, first for the rows that count and
# then for those that are ignored.
cdef enum:
    NODE_SUMS = 4 * N_PARTIAL_SUMS


def draw_signs(Py_ssize_t n_outputs, uint64_t seed):
    """Return -1 or 1 for each output, with at least one of each.

    The gradients of a softmax add up to 0, so equal signs would cancel them.
    """
    cdef float[::1] signs = np.empty(n_outputs, np.float32)
    cdef uint64_t state = scramble(~seed)
    cdef Py_ssize_t output, first = draw_below(&state, n_outputs)
    for output in range(n_outputs):
        signs[output] = 2 * draw_below(&state, 2) - 1
    signs[first], signs[(first + 1 + draw_below(&state, n_outputs - 1)) % n_outputs] = -1, 1
    return signs.base


def project(const float[:, ::1] values, const float[::1] factors, float[:, ::1] sums):
    """Set `sums` to the sum of the outputs times their factors, in a fixed order of addition."""
    cdef Py_ssize_t output
    sums[:] = 0
    with nogil:
        for output in range(values.shape[0]):
            tl_add_scaled(&sums[0, 0], &values[output, 0], factors[output], values.shape[1])


cdef struct Job:
    Py_ssize_t n_rows, n_nodes
    const uint32_t* leaf_of
    const int* first_child
    const float* gradients
    const float* hessians
    const double* weights
    const double* units
    double learning_rate, l1, l2, max_step
    double* sums
    double* values
    double* scores


cdef void fit_output(void* context, Py_ssize_t output, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t node, at, start = output * job.n_rows
    cdef double* sums = job.sums + output * job.n_nodes * NODE_SUMS
    cdef double* values = job.values + output * job.n_nodes * 2
    cdef double* own
    cdef double* left
    cdef double step
    sum_by_leaf(
        job.leaf_of, job.n_rows, job.gradients + start, job.hessians + start, job.weights, sums
    )
    for node in range(job.n_nodes - 1, -1, -1):
        own, left = sums + NODE_SUMS * node, sums + NODE_SUMS * job.first_child[node]
        if job.first_child[node]:
            own[0], own[1] = left[0] + left[NODE_SUMS], left[1] + left[NODE_SUMS + 1]
        for at in range(1, N_PARTIAL_SUMS):
            own[0] += own[2 * at]
            own[1] += own[2 * at + 1]
        step = job.learning_rate * max(fabs(own[0]) * job.units[output] - job.l1, 0)
        step = min(step / (own[1] + job.l2), job.max_step) if own[1] > 0 else 0
        values[2 * node] = values[2 * node + 1] = copysign(step, -own[0])
    add_steps(job.leaf_of, job.n_rows, values, job.scores + start)


def fit_vectors(tree, leaf_of, rows, settings, ThreadPool thread_pool):
    """Return the Newton step of each node and output, after adding the leaves' to the scores."""
    cdef Arena arena = Arena()
    cdef Py_ssize_t n_outputs = len(rows.scores), n_nodes = len(tree.first_child)
    values = np.empty((n_outputs, 2 * n_nodes))
    cdef Job job = Job(
        len(leaf_of), n_nodes, <const uint32_t*>arena.keep(leaf_of),
        <const int*>arena.keep(tree.first_child), <const float*>arena.keep(rows.gradients),
        <const float*>arena.keep(rows.hessians), <const double*>arena.keep(rows.data.weights),
        <const double*>arena.keep(rows.loss.gradient_units), settings.learning_rate, settings.l1,
        settings.l2, rows.loss.max_step,
        <double*>arena.zeros(n_outputs * n_nodes * NODE_SUMS, sizeof(double)),
        <double*>arena.keep(values), <double*>arena.keep(rows.scores)
    )
    thread_pool.run_interruptibly(n_outputs, fit_output, &job, job.n_rows)
    return np.ascontiguousarray(values.T[::2])
