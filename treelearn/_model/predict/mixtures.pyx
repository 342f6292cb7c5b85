"""Compute with the distributions in a forest's leaves, and with their mixture for one row.

Each leaf has a run of *entries*, from `starts[leaf]` to `starts[leaf + 1]`. In a quantile forest an
entry names a training row. The rows are numbered in ascending order of their targets, and every run
ascends too. `totals` holds each entry's weight plus those of the entries before it in its run.

To find the quantiles of a mixture, `sum_by_row` adds up its entries in a histogram of row numbers.
Large leaves are first narrowed down by `bisect`, in all of them at once, so that the time grows
only with the logarithm of their size.
"""

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport NAN
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memset

from treelearn._data.ranks.sorting cimport bit_length
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.thread_pool cimport ThreadPool

import numpy as np

from treelearn._data.ranks.ranks import starts_of

cdef enum:
    MAX_DEPTH = 33  # No more bisections than this are needed for ranks of 32 bits.
    MAX_SUMMED_ENTRIES = 24  # Spans of more entries than this on average are bisected.
    ROWS_PER_TASK = 32

# A fraction of the weight that falls short of a quantile by less than this still reaches it.
cdef double TOLERANCE = 1e-10


# This is the part of a leaf's run that is still searched.
cdef struct Span:
    int64_t start, stop
    double before  # This is the weight of the run's entries before `start`.
    double scale  # This turns a weight in the leaf into one in the mixture.


# This is the search for the quantiles of one mixture.
cdef struct Search:
    const double* thresholds  # These are the cumulative weights to reach, in ascending order.
    double* found
    # The mixture leaves out `own_weight` of the training row `own_row`, which may be -1 for none.
    int32_t own_row
    double own_weight
    # These histograms hold the weight of each row, and of each block of rows. They start as zeros.
    double* by_row
    double* by_block


# The tasks of one call to `find_quantiles` read this record.
cdef struct Job:
    void* mixtures  # This is a LeafMixtures.
    Py_ssize_t n_rows, n_quantiles, max_leaves
    const int64_t* first_leaf
    const int64_t* leaves
    const double* fractions  # This is NULL unless the rows are the training rows.
    const double* quantiles
    double* found
    Span* spans  # Each thread has `MAX_DEPTH * max_leaves` of these.
    double* thresholds  # Each thread has `n_quantiles` of these.
    double* histograms  # Each thread has two of these for each training row.


def accumulate_runs(const int64_t[::1] starts, const double[::1] amounts):
    """Return the cumulative sums of the amounts, which begin anew with each run."""
    sums = np.empty(len(amounts))
    cdef double[::1] view = sums
    cdef Py_ssize_t run, at
    cdef double total
    with nogil:
        for run in range(starts.shape[0] - 1):
            total = 0
            for at in range(starts[run], starts[run + 1]):
                total += amounts[at]
                view[at] = total
    return sums


def find_survival_drops(const int64_t[::1] starts, const double[::1] hazards):
    """Return how far each run's Kaplan-Meier curve falls at each of its hazards."""
    drops = np.empty(len(hazards))
    cdef double[::1] view = drops
    cdef Py_ssize_t run, at
    cdef double survival
    with nogil:
        for run in range(starts.shape[0] - 1):
            survival = 1
            for at in range(starts[run], starts[run + 1]):
                view[at] = survival * hazards[at]
                survival -= view[at]
    return drops


cdef inline int64_t find_first_above(const int32_t* rows, Span span, int32_t row) noexcept nogil:
    """Return the first entry of a span whose row is above `row`, or the span's end."""
    cdef int64_t half, start = span.start, n = span.stop - span.start
    while n > 1:
        half = n >> 1
        start += half * (rows[start + half - 1] <= row)
        n -= half
    return start + (rows[start] <= row)


@cython.final
cdef class LeafMixtures:
    """The leaves of a `LeafRows`, laid out for finding quantiles."""

    cdef Arena arena
    cdef Py_ssize_t n_rows
    cdef const int64_t* starts
    cdef const int32_t* rows
    cdef const double* totals
    cdef const double* left_out
    cdef const double* targets
    cdef const int64_t* ranks  # This is each row's rank among the distinct targets.
    cdef const int64_t* last_rows  # This is the last row of each rank.
    cdef const double* copy_weights  # This is the weight of one copy of each training row.

    def __init__(self, leaf_rows):
        self.arena = Arena()
        self.n_rows = len(leaf_rows.targets)
        starts, weights = leaf_rows.starts(), leaf_rows.weights[leaf_rows.rows]
        self.starts = <const int64_t*>self.arena.keep(starts)
        self.totals = <const double*>self.arena.keep(
            accumulate_runs(starts, weights.astype(np.float64, copy=False))
        )
        self.rows = <const int32_t*>self.keep_as(leaf_rows.rows, np.int32)
        self.left_out = <const double*>self.keep_as(leaf_rows.left_out, np.float64)
        self.targets = <const double*>self.keep_as(leaf_rows.targets, np.float64)
        is_last = np.r_[leaf_rows.targets[1:] != leaf_rows.targets[:self.n_rows - 1], True]
        self.ranks = <const int64_t*>self.arena.keep(starts_of(is_last))
        self.last_rows = <const int64_t*>self.keep_as(np.flatnonzero(is_last), np.int64)
        self.copy_weights = <const double*>self.arena.keep(leaf_rows.weights / leaf_rows.copies)

    cdef void* keep_as(self, array, dtype) except? NULL:
        """Return an array's data in the given dtype. A pickle may have a foreign byte order."""
        return self.arena.keep(np.ascontiguousarray(array, dtype))

    def find_quantiles(self, first_leaf, leaves, fractions, quantiles, ThreadPool thread_pool):
        """Return some ascending quantiles of each row's mixture, or NaN if that is empty.

        Row i mixes the nodes `leaves[first_leaf[i]:first_leaf[i + 1]]` equally. With `fractions`,
        it mixes them in those proportions, and is training row i, of which it leaves out a copy.
        """
        cdef Arena arena = Arena()
        cdef Py_ssize_t n_rows = len(first_leaf) - 1, max_leaves = np.diff(first_leaf).max() + 1
        found = np.empty((n_rows, len(quantiles)))
        cdef Job job = Job(
            <void*>self, n_rows, len(quantiles), max_leaves,
            <const int64_t*>arena.keep(np.ascontiguousarray(first_leaf, np.int64)),
            <const int64_t*>arena.keep(np.ascontiguousarray(leaves, np.int64)),
            <const double*>arena.keep(fractions),
            <const double*>arena.keep(np.maximum(quantiles - TOLERANCE, TOLERANCE)),
            <double*>arena.keep(found),
            <Span*>arena.empty(thread_pool.size * MAX_DEPTH * max_leaves, sizeof(Span)),
            <double*>arena.empty(thread_pool.size * len(quantiles), sizeof(double)),
            <double*>arena.keep(np.zeros(thread_pool.size * 2 * self.n_rows)),
        )
        thread_pool.run_interruptibly(
            (n_rows + ROWS_PER_TASK - 1) // ROWS_PER_TASK, search_rows, &job,
            ROWS_PER_TASK * (16 * max_leaves + len(quantiles))
        )
        return found

    def rank_own_targets(self, Py_ssize_t first_node, Py_ssize_t stop_node):
        """Return three sums for each training row, over its leaves in a range of nodes.

        Only the trees that left the row out count. The sums are of the number of those trees, of
        the fraction of the leaf's other weight that is below the row's target, and of the fraction
        that is below it or equal to it.
        """
        result = np.zeros((self.n_rows, 3))
        cdef double[:, ::1] sums = result
        cdef Py_ssize_t node, start, stop, end, at, row, last_row
        cdef double below, others, fraction, scale
        with nogil:
            for node in range(first_node, stop_node):
                start, end, below = self.starts[node], self.starts[node + 1], 0
                while start < end:
                    stop = start + 1
                    last_row = self.last_rows[self.ranks[self.rows[start]]]
                    while stop < end and self.rows[stop] <= last_row:
                        stop += 1
                    for at in range(start, stop):
                        row = self.rows[at]
                        others = self.totals[end - 1] - self.copy_weights[row]
                        fraction = self.left_out[at] * (others > 0)
                        scale = fraction / max(others, DBL_MIN)
                        sums[row, 0] += fraction
                        sums[row, 1] += scale * below
                        sums[row, 2] += scale * (self.totals[stop - 1] - self.copy_weights[row])
                    start, below = stop, self.totals[stop - 1]
        return result.T

    cdef void search_row(self, const Job* job, Py_ssize_t row, int thread) noexcept nogil:
        """Find the quantiles of one row's mixture."""
        cdef Span* spans = job.spans + thread * MAX_DEPTH * job.max_leaves
        cdef double* thresholds = job.thresholds + thread * job.n_quantiles
        cdef double* histograms = job.histograms + thread * 2 * self.n_rows
        cdef Search search = Search(
            thresholds, job.found + row * job.n_quantiles, row if job.fractions else -1, 0,
            histograms, histograms + self.n_rows
        )
        cdef double fraction, weight, total = 0
        cdef double own_weight = self.copy_weights[row] if job.fractions else 0
        cdef Py_ssize_t at, start, stop, n_spans = 0
        for at in range(job.first_leaf[row], job.first_leaf[row + 1]):
            start, stop = self.starts[job.leaves[at]], self.starts[job.leaves[at] + 1]
            weight = self.totals[stop - 1] - own_weight if start < stop else 0
            if weight > 0:
                fraction = job.fractions[at] if job.fractions else 1
                spans[n_spans] = Span(start, stop, 0, fraction / weight)
                search.own_weight += own_weight * spans[n_spans].scale
                total += fraction
                n_spans += 1
        for at in range(job.n_quantiles):
            thresholds[at], search.found[at] = job.quantiles[at] * total, NAN
        self.bisect(&search, spans, n_spans, 0, 0, job.n_quantiles)

    cdef void bisect(
        self, const Search* search, Span* spans, Py_ssize_t n_spans, double below,
        Py_ssize_t first, Py_ssize_t stop
    ) noexcept nogil:
        """Find the quantiles from `first` to `stop`, which lie within the spans.

        `below` is the mixture's weight before the spans. Their lower halves are written after them
        and searched by a further call. Their upper halves take their place.
        """
        cdef const int32_t* rows = self.rows
        cdef Py_ssize_t at, cut, n_entries, n_lower, n_upper
        cdef int32_t lowest, highest, middle
        cdef double through, lower_weight
        cdef Span* lower
        cdef Span span
        while first < stop and n_spans:
            lowest, highest, n_entries = INT32_MAX, 0, 0
            for at in range(n_spans):
                n_entries += spans[at].stop - spans[at].start
                lowest = min(lowest, rows[spans[at].start])
                highest = max(highest, rows[spans[at].stop - 1])
            if self.ranks[lowest] == self.ranks[highest]:
                for at in range(first, stop):
                    search.found[at] = self.targets[lowest]
                return
            if n_entries <= MAX_SUMMED_ENTRIES * n_spans:
                self.sum_by_row(search, spans, n_spans, lowest, highest, below, first, stop)
                return
            middle = self.last_rows[(self.ranks[lowest] + self.ranks[highest]) // 2]
            lower = spans + n_spans
            lower_weight = -search.own_weight if lowest <= search.own_row <= middle else 0
            n_lower = n_upper = 0
            for at in range(n_spans):
                # Both halves are written, and an empty one is then overwritten, with no branch.
                span = spans[at]
                cut = find_first_above(rows, span, middle)
                through = self.totals[max(cut - 1, span.start)]
                through = through if cut > span.start else span.before
                lower_weight += (through - span.before) * span.scale
                lower[n_lower] = Span(span.start, cut, span.before, span.scale)
                spans[n_upper] = Span(cut, span.stop, through, span.scale)
                n_lower += cut > span.start
                n_upper += cut < span.stop
            at = first
            while at < stop and search.thresholds[at] <= below + lower_weight:
                at += 1
            self.bisect(search, lower, n_lower, below, first, at)
            n_spans, below, first = n_upper, below + lower_weight, at

    cdef void sum_by_row(
        self, const Search* search, const Span* spans, Py_ssize_t n_spans, Py_ssize_t lowest,
        Py_ssize_t highest, double below, Py_ssize_t first, Py_ssize_t stop
    ) noexcept nogil:
        """Do what `bisect` does, by summing the spans' rows, which run from `lowest` to `highest`.

        The blocks have about the square root of those rows each, so few sums have to be read.
        """
        cdef const int32_t* rows = self.rows
        cdef const double* totals = self.totals
        cdef double* by_row = search.by_row
        cdef double* by_block = search.by_block
        cdef int shift = bit_length(highest - lowest) // 2
        cdef Py_ssize_t at, entry, row, last_row, block = lowest >> shift
        cdef double weight
        cdef Span span
        for at in range(n_spans):
            span = spans[at]
            for entry in range(span.start, span.stop):
                weight, span.before = (totals[entry] - span.before) * span.scale, totals[entry]
                by_row[rows[entry]] += weight
                by_block[rows[entry] >> shift] += weight
        if lowest <= search.own_row <= highest:
            by_row[search.own_row] -= search.own_weight
            by_block[search.own_row >> shift] -= search.own_weight
        for at in range(first, stop):
            while block < highest >> shift and below + by_block[block] < search.thresholds[at]:
                below += by_block[block]
                block += 1
            row, last_row = block << shift, min(((block + 1) << shift) - 1, highest)
            weight = below + by_row[row]
            while row < last_row and weight < search.thresholds[at]:
                row += 1
                weight += by_row[row]
            search.found[at] = self.targets[row]
        for at in range(n_spans):
            for entry in range(spans[at].start, spans[at].stop):
                by_row[rows[entry]] = 0
        block = lowest >> shift
        memset(by_block + block, 0, ((highest >> shift) - block + 1) * sizeof(double))


cdef void search_rows(void* context, Py_ssize_t task, int thread) noexcept nogil:
    """Find the quantiles of a few rows. This is the thread pool's task."""
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t row
    for row in range(task * ROWS_PER_TASK, min((task + 1) * ROWS_PER_TASK, job.n_rows)):
        (<LeafMixtures>job.mixtures).search_row(job, row, thread)
