"""Rank the rows of each query by their scores, measure its NDCG, and differentiate a ranking loss.

`Queries` lists each query's rows by rising relevance. A thread sorts one query at a time into its
own `Ranking`, and writes only to that query's rows, so no result depends on the number of threads.

Tied scores keep that order, which is the worst one, so LambdaMART works to part them. Rows that
agree in score, relevance and weight then get the mean of their derivatives, and the NDCG is the
mean over all orders of the tied rows. The order of the table therefore has no effect.
"""

from libc.math cimport NAN
from libc.stdint cimport int64_t, uint64_t

from treelearn._data.ranks.sorting cimport row_of, sort_by_value
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.thread_pool cimport ThreadPool
from treelearn._train.numerics cimport portable_log

import numpy as np


cdef extern from "treelearn/_train/losses/row_pairs.h" nogil:
    enum: PADDING "TL_PAIR_LANES"
    ctypedef struct Ranking "TlRanking":
        Py_ssize_t n_rows
        double* scores
        double* exponentials
        double* gains
        double* weights
        double* gradients
        double* hessians
        const double* discounts
    void sum_pairs "tl_sum_pairs"(
        Ranking ranking, double* gradients, double* hessians, Py_ssize_t n_top,
        double least_distance, double* total
    )
    double portable_exp "tl_exp"(double x)

cpdef enum QueryKernel:
    NDCG_ONLY, LAMBDAMART, SOFTMAX, SQUARED_ERROR

cdef enum:
    TASK_ROWS = 2048
    # A thread's scratch space holds the six arrays of a `Ranking`, and two of sorting keys.
    N_SCRATCH_ARRAYS = 8
    # LambdaMART pairs at least this many top rows with all the rows below them.
    MIN_PAIRED_ROWS = 30

cdef double LEAST_DISTANCE = 0.01, LEAST_HESSIAN = 1e-16, LOG_OF_TWO = 0.6931471805599453
# The squared error forgives this fraction of a query's mean error, which changes no order. The rest
# lets the trees learn from the differences between queries too.
cdef double FORGIVEN_FRACTION = 0.8
# Adding and subtracting this number rounds a score to a multiple of 2**-30.
cdef double ROUNDER = 1.5 * 2**22


cdef struct Job:
    QueryKernel kernel
    Py_ssize_t cutoff, n_queries, queries_per_task, scratch_length
    const int64_t* starts
    const int64_t* rows
    const double* relevances
    const double* gains
    const double* weights
    const double* discounts
    const double* scores
    double* scratch
    double* ndcg
    float* gradients
    float* hessians


def list_discounts(Py_ssize_t n_rows):
    """Return 1 / log2(rank + 2) for each rank, with the same bits on every machine."""
    cdef double[::1] discounts = np.empty(n_rows + PADDING)
    cdef Py_ssize_t rank
    for rank in range(n_rows + PADDING):
        discounts[rank] = LOG_OF_TWO / portable_log(rank + 2)
    return np.asarray(discounts)


def evaluate_queries(
    QueryKernel kernel, queries, scores, Py_ssize_t cutoff, ThreadPool thread_pool, gradients=None,
    hessians=None
):
    """Return each query's NDCG, or NaN if it has no relevant row, and fill in the derivatives.

    The NDCG counts the first `cutoff` ranks. The squared error takes 0, to skip it.
    """
    cdef Arena arena = Arena()
    cdef Py_ssize_t n_queries = len(queries.starts) - 1, length = len(queries.discounts)
    cdef Py_ssize_t per_task = 1 + TASK_ROWS * n_queries // len(scores)
    ndcg = np.empty(n_queries)
    cdef Job job = Job(
        kernel, cutoff, n_queries, per_task, length,
        <const int64_t*>arena.keep(queries.starts), <const int64_t*>arena.keep(queries.rows),
        <const double*>arena.keep(queries.relevances), <const double*>arena.keep(queries.gains),
        <const double*>arena.keep(queries.relative_weights),
        <const double*>arena.keep(queries.discounts), <const double*>arena.keep(scores),
        <double*>arena.empty(thread_pool.size * N_SCRATCH_ARRAYS * length, sizeof(double)),
        <double*>arena.keep(ndcg), <float*>arena.keep(gradients), <float*>arena.keep(hessians),
    )
    thread_pool.run_interruptibly(
        (n_queries + per_task - 1) // per_task, run_task, &job, TASK_ROWS * MIN_PAIRED_ROWS
    )
    return ndcg


cdef void run_task(void* context, Py_ssize_t task, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t query, first = task * job.queries_per_task
    cdef double* scratch = job.scratch + thread * N_SCRATCH_ARRAYS * job.scratch_length
    for query in range(first, min(first + job.queries_per_task, job.n_queries)):
        evaluate_query(job, query, scratch)


cdef void evaluate_query(const Job* job, Py_ssize_t query, double* scratch) noexcept nogil:
    cdef Py_ssize_t at, start = job.starts[query], n = job.starts[query + 1] - start
    cdef const double* gains = job.gains + start
    cdef bint needs_ranks = job.kernel == LAMBDAMART or job.kernel == SOFTMAX
    if job.kernel == SQUARED_ERROR:
        differentiate_squares(job, start, start + n)
    if gains[0] == gains[n - 1] or not job.cutoff:
        # Every order is as good as any other.
        job.ndcg[query] = 1 if gains[0] else NAN
        for at in range(start, start + n if needs_ranks else start):
            job.gradients[job.rows[at]], job.hessians[job.rows[at]] = 0, <float>LEAST_HESSIAN
        return
    cdef Py_ssize_t length = n + PADDING, n_top = min(max(job.cutoff, MIN_PAIRED_ROWS), n)
    cdef Ranking ranking = Ranking(
        n, scratch, scratch + length, scratch + 2 * length, scratch + 3 * length,
        scratch + 4 * length, scratch + 5 * length, job.discounts
    )
    cdef uint64_t* keys = <uint64_t*>(scratch + 6 * length)
    sort_query(job, start, ranking, keys)
    job.ndcg[query] = find_dcg(ranking, job.cutoff) / find_ideal_dcg(ranking, gains, job.cutoff)
    if not needs_ranks:
        return
    for at in range(length):
        ranking.exponentials[at] = portable_exp(ranking.scores[at] - ranking.scores[0])
        ranking.gradients[at] = ranking.hessians[at] = 0
    if job.kernel == LAMBDAMART:
        differentiate_pairs(ranking, n_top, find_ideal_dcg(ranking, gains, n_top))
    else:
        differentiate_softmax(ranking)
    store_derivatives(job, job.rows + start, ranking, keys)


cdef void sort_query(
    const Job* job, Py_ssize_t start, Ranking ranking, uint64_t* keys
) noexcept nogil:
    """Fill in a ranking's scores, gains and weights. `keys` gets its rows' places in the query."""
    cdef Py_ssize_t at, place, n = ranking.n_rows
    cdef double* negated = ranking.gradients
    # Leaves often differ only by rounding errors, which must not decide LambdaMART's ranks.
    cdef double rounder = ROUNDER if job.kernel == LAMBDAMART else 0
    for at in range(n):
        keys[at], negated[at] = at, rounder - (job.scores[job.rows[start + at]] + rounder)
    sort_by_value(negated, keys, keys + n, n)
    for at in range(n):
        place = row_of(keys[at])
        ranking.scores[at], ranking.gains[at] = -negated[place], job.gains[start + place]
        ranking.weights[at] = job.weights[start + place] if job.weights else 1
    for at in range(n, n + PADDING):
        ranking.scores[at], ranking.gains[at], ranking.weights[at] = ranking.scores[n - 1], 0, 0


cdef double find_dcg(Ranking ranking, Py_ssize_t cutoff) noexcept nogil:
    """Return the DCG of the first `cutoff` ranks, in which tied rows have their mean gain."""
    cdef Py_ssize_t start = 0, stop = 0
    cdef double gain, discount, dcg = 0
    while start < min(cutoff, ranking.n_rows):
        gain = discount = 0
        while stop == start or (
            stop < ranking.n_rows and ranking.scores[stop] == ranking.scores[start]
        ):
            gain += ranking.gains[stop]
            discount += ranking.discounts[stop] if stop < cutoff else 0
            stop += 1
        dcg += gain / (stop - start) * discount
        start = stop
    return dcg


cdef double find_ideal_dcg(
    Ranking ranking, const double* rising_gains, Py_ssize_t cutoff
) noexcept nogil:
    cdef Py_ssize_t rank
    cdef double dcg = 0
    for rank in range(min(cutoff, ranking.n_rows)):
        dcg += rising_gains[ranking.n_rows - 1 - rank] * ranking.discounts[rank]
    return dcg


cdef void differentiate_pairs(Ranking ranking, Py_ssize_t n_top, double ideal_dcg) noexcept nogil:
    """Compute LambdaMART's weighted derivatives.

    They are scaled so that the sizes of the gradients add up to log2(1 + their sum), which keeps a
    query of many pairs from outweighing the others.
    """
    cdef Py_ssize_t at
    cdef double total = 0, factor = 1 / ideal_dcg
    cdef bint is_tied = ranking.scores[0] == ranking.scores[ranking.n_rows - 1]
    sum_pairs(
        ranking, ranking.gradients, ranking.hessians, n_top, 1 if is_tied else LEAST_DISTANCE,
        &total
    )
    total *= 2 * factor
    # The limit for a small total is taken where adding it to 1 would round it away.
    factor *= (portable_log(1 + total) / total if total > 1e-8 else 1) / LOG_OF_TWO
    for at in range(ranking.n_rows):
        ranking.gradients[at] *= factor
        ranking.hessians[at] *= factor


cdef void differentiate_softmax(Ranking ranking) noexcept nogil:
    """Compute the weighted derivatives of the cross-entropy from the gains to the softmax."""
    cdef Py_ssize_t at
    cdef double probability, total = 0, total_gain = 0
    for at in range(ranking.n_rows):
        total += ranking.weights[at] * ranking.exponentials[at]
        total_gain += ranking.weights[at] * ranking.gains[at]
    for at in range(ranking.n_rows):
        probability = ranking.weights[at] * ranking.exponentials[at] / total
        ranking.gradients[at] = probability - ranking.weights[at] * ranking.gains[at] / total_gain
        ranking.hessians[at] = probability * (1 - probability)


cdef void differentiate_squares(const Job* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Store the derivatives of a query's squared errors. The hessian of 1 is an upper bound."""
    cdef Py_ssize_t at, row
    cdef double error, forgiven = 0
    for at in range(start, stop):
        error = job.scores[job.rows[at]] - job.relevances[at]
        forgiven += error * job.weights[at] if job.weights else error
    forgiven *= FORGIVEN_FRACTION / (stop - start)
    for at in range(start, stop):
        row = job.rows[at]
        job.gradients[row] = <float>(job.scores[row] - job.relevances[at] - forgiven)
        job.hessians[row] = 1


cdef void store_derivatives(
    const Job* job, const int64_t* rows, Ranking ranking, const uint64_t* keys
) noexcept nogil:
    """Give each run of rows that are alike their mean derivatives, without their weights."""
    cdef Py_ssize_t at, start = 0, stop = 0
    cdef double gradient, hessian, scale
    while start < ranking.n_rows:
        gradient = hessian = 0
        while stop == start or (stop < ranking.n_rows and are_alike(ranking, start, stop)):
            gradient += ranking.gradients[stop]
            hessian += ranking.hessians[stop]
            stop += 1
        scale = 1 / (ranking.weights[start] * (stop - start))
        for at in range(start, stop):
            job.gradients[rows[row_of(keys[at])]] = <float>(gradient * scale)
            job.hessians[rows[row_of(keys[at])]] = <float>max(hessian * scale, LEAST_HESSIAN)
        start = stop


cdef inline bint are_alike(Ranking ranking, Py_ssize_t first, Py_ssize_t second) noexcept nogil:
    return (
        ranking.scores[first] == ranking.scores[second]
        and ranking.gains[first] == ranking.gains[second]
        and ranking.weights[first] == ranking.weights[second]
    )
