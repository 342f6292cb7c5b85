"""Run the kernels of ``draws.h`` over all the rows, in one pass that threads share.

With NumPy's array operations in their place, drawing a tenth of 1,000,000 rows by their gradients
takes over ten times as long.
"""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from treelearn._runtime.memory cimport Arena
from treelearn._runtime.splitmix cimport scramble
from treelearn._runtime.thread_pool cimport ThreadPool

import numpy as np


cdef extern from "treelearn/_train/boosting/draws.h" nogil:
    void tl_add_squares(
        const float* gradients, const float* hessians, float step, Py_ssize_t n, float* sums
    )
    void tl_scale_roots(
        float* sums, const double* weights, double factor, float lowest, float highest, Py_ssize_t n
    )
    void tl_draw_rows(
        const float* probabilities, uint32_t first, uint64_t key, Py_ssize_t n, uint8_t* is_left_out
    )

cdef enum:
    TASK_ROWS = 4096


cdef struct Job:
    Py_ssize_t n_rows, n_outputs
    const float* gradients
    const float* hessians
    const float* steps
    const double* weights
    double factor
    float lowest, highest
    uint64_t key
    float* probabilities
    uint8_t* is_left_out


cdef void draw_by_gradient_task(void* context, Py_ssize_t task, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t output, start = task * TASK_ROWS
    cdef Py_ssize_t n = min(<Py_ssize_t>TASK_ROWS, job.n_rows - start)
    cdef float* probabilities = job.probabilities + start
    memset(probabilities, 0, n * sizeof(float))
    for output in range(job.n_outputs):
        tl_add_squares(
            job.gradients + output * job.n_rows + start, job.hessians + output * job.n_rows + start,
            job.steps[output], n, probabilities
        )
    tl_scale_roots(
        probabilities, job.weights + start if job.weights else NULL, job.factor, job.lowest,
        job.highest, n
    )
    tl_draw_rows(probabilities, start, job.key, n, job.is_left_out + start)


cdef void draw_uniformly_task(void* context, Py_ssize_t task, int thread) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t start = task * TASK_ROWS
    cdef Py_ssize_t n = min(<Py_ssize_t>TASK_ROWS, job.n_rows - start)
    tl_draw_rows(job.probabilities, start, job.key, n, job.is_left_out + start)


def draw_by_gradient(
    gradients, hessians, steps, weights, double factor, limits, uint64_t seed,
    ThreadPool thread_pool
):
    """Return a 1 for each row that is not drawn, and each row's probability of being drawn.

    The probability is the row's weight times `factor` times the square root of the sum over the
    outputs of g**2 + (step h)**2, clipped to the two `limits`.
    """
    cdef Arena arena = Arena()
    cdef Py_ssize_t n_rows = gradients.shape[1]
    is_left_out, probabilities = np.empty(n_rows, np.uint8), np.empty(n_rows, np.float32)
    cdef Job job = Job(
        n_rows, len(steps), <const float*>arena.keep(gradients), <const float*>arena.keep(hessians),
        <const float*>arena.keep(steps), <const double*>arena.keep(weights), factor, limits[0],
        limits[1], scramble(~seed), <float*>arena.keep(probabilities),
        <uint8_t*>arena.keep(is_left_out)
    )
    thread_pool.run_interruptibly(
        (n_rows - 1) // TASK_ROWS + 1, draw_by_gradient_task, &job, TASK_ROWS * job.n_outputs
    )
    return is_left_out, probabilities


def draw_uniformly(Py_ssize_t n_rows, double fraction, uint64_t seed, ThreadPool thread_pool):
    """Return a 1 for each row that is not drawn, when each has the probability `fraction`."""
    cdef Arena arena = Arena()
    cdef Job job
    is_left_out = np.empty(n_rows, np.uint8)
    job.n_rows, job.key = n_rows, scramble(~seed)
    job.is_left_out = <uint8_t*>arena.keep(is_left_out)
    job.probabilities = <float*>arena.keep(np.full(TASK_ROWS, fraction, np.float32))
    thread_pool.run_interruptibly(
        (n_rows - 1) // TASK_ROWS + 1, draw_uniformly_task, &job, TASK_ROWS
    )
    return is_left_out
