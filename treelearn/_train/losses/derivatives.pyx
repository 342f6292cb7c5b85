"""Run a loss's kernel over all rows.

The rows are divided into tasks of a fixed size, and the tasks' totals are added in order. The
result therefore does not depend on the number of threads.
"""

from libc.math cimport NAN

from treelearn._runtime.memory cimport Arena
from treelearn._runtime.thread_pool cimport ThreadPool

import numpy as np


cdef extern from "treelearn/_train/losses/derivatives.h" nogil:
    enum: BATCH_ROWS "TL_BATCH_ROWS"
    ctypedef struct Batch "TlBatch":
        Py_ssize_t n_rows, n_outputs, stride
        const double* scores
        const double* weights
        const void* targets
        double gradient_scale, parameter
        float* gradients
        float* hessians
        bint needs_loss
        double error_scale
    void tl_squared_error(Batch batch, double* total)
    void tl_pinball(Batch batch, double factor, double* total)
    void tl_huber(Batch batch, double* total)
    void tl_tweedie(Batch batch, double* total)
    void tl_exponential(Batch batch, double* total)
    void tl_logistic(Batch batch, double* total)
    void tl_softmax(Batch batch, double* scratch, double* total)

cpdef enum Kernel:
    SQUARED_ERROR, ABSOLUTE_ERROR, QUANTILE, HUBER, TWEEDIE, EXPONENTIAL, LOGISTIC, SOFTMAX

cdef enum:
    TASK_ROWS = 8 * BATCH_ROWS


cdef struct Job:
    Kernel kernel
    Batch whole
    Py_ssize_t target_size
    double* scratch
    double* totals


cdef void run_task(void* context, Py_ssize_t task, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Batch batch = job.whole
    cdef Py_ssize_t start = task * TASK_ROWS, stop = min(start + TASK_ROWS, job.whole.n_rows)
    cdef double loss = 0, total = 0
    while start < stop:
        batch.n_rows = min(<Py_ssize_t>BATCH_ROWS, stop - start)
        batch.scores = job.whole.scores + start
        batch.targets = <const char*>job.whole.targets + start * job.target_size
        batch.gradients, batch.hessians = job.whole.gradients + start, job.whole.hessians + start
        if batch.weights:
            batch.weights = job.whole.weights + start
        if job.kernel == SQUARED_ERROR:
            tl_squared_error(batch, &loss)
        elif job.kernel == ABSOLUTE_ERROR or job.kernel == QUANTILE:
            tl_pinball(batch, 1 + (job.kernel == ABSOLUTE_ERROR), &loss)
        elif job.kernel == HUBER:
            tl_huber(batch, &loss)
        elif job.kernel == TWEEDIE:
            tl_tweedie(batch, &loss)
        elif job.kernel == EXPONENTIAL:
            tl_exponential(batch, &loss)
        elif job.kernel == LOGISTIC:
            tl_logistic(batch, &loss)
        else:
            tl_softmax(batch, job.scratch + thread * batch.n_outputs * BATCH_ROWS, &loss)
        total += loss
        start += BATCH_ROWS
    job.totals[task] = total


def differentiate(
    Kernel kernel, double parameter, scores, targets, weights, double gradient_unit, gradients,
    hessians, ThreadPool thread_pool, bint needs_loss=True, double error_unit=1
):
    """Fill in the unweighted derivatives, and return the weighted sum of the losses."""
    cdef Arena arena = Arena()
    cdef Py_ssize_t n_outputs, n_rows
    n_outputs, n_rows = scores.shape
    totals = np.empty((n_rows + TASK_ROWS - 1) // TASK_ROWS)
    cdef Job job = Job(
        kernel,
        Batch(
            n_rows, n_outputs, n_rows, <const double*>arena.keep(scores),
            <const double*>arena.keep(weights), arena.keep(targets), 1 / gradient_unit, parameter,
            <float*>arena.keep(gradients), <float*>arena.keep(hessians), needs_loss, 1 / error_unit
        ),
        targets.itemsize,
        <double*>arena.empty(thread_pool.size * n_outputs * BATCH_ROWS, sizeof(double)),
        <double*>arena.keep(totals),
    )
    thread_pool.run_interruptibly(len(totals), run_task, &job, TASK_ROWS * n_outputs)
    return float(totals.sum()) if needs_loss else NAN
