"""Find a column's best split without sorting most of its keys.

The rows are summed into at most 512 buckets of consecutive ranks, and `bounded_search.h` bounds the
gain of any split within each bucket. Only a bucket whose bound reaches the best known gain can hold
the best split, so only the rows of those buckets are sorted and scanned. The stats must be pairs: a
weight and one target sum.

With this search switched off, a random forest of 10 regression trees of depth 8 on 100,000 rows of
20 normal columns (`max_features=4`) takes 1.61 times as long to fit, and one of 20 such trees on
the California housing table (`max_features=2`) 1.07 times.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from treelearn._data.ranks.sorting cimport bit_length, rank_of
from treelearn._train.cart.criterion cimport PAIR
from treelearn._train.numerics cimport add_pair, find_largest


cdef extern from "treelearn/_train/cart/bounded_search.h" nogil:
    void tl_bound_gains(
        const double* buckets, const double* lefts, Py_ssize_t n, const double* total,
        double min_weight, double* gains, double* bounds
    )

cdef enum:
    MAX_BUCKET_BITS = 9  # 512 buckets stay in the L1 cache.
    ROWS_PER_BUCKET_BITS = 3  # A smaller node has a bucket for about every 8 rows.

# This fraction of a node's total is far more than the rounding error of any sum.
cdef double SLACK = 1e-9


@cython.final
cdef class BoundedSearch:
    """A scan that skips the ranges of ranks that cannot hold the best split."""

    def __init__(self, NodeRows rows, Criterion criterion, SplitScorer scorer):
        cdef Py_ssize_t size = 1 << MAX_BUCKET_BITS
        self.arena, self.rows, self.criterion, self.scorer = Arena(), rows, criterion, scorer
        self.buckets = <double*>self.arena.empty(9 * size, sizeof(double))
        self.lefts = self.buckets + 4 * size
        self.gains, self.bounds = self.lefts + 2 * size, self.lefts + 3 * size
        self.is_promising = <uint8_t*>(self.bounds + size)

    cdef void scan(self, Keys* keys) noexcept nogil:
        """Add the candidates that may be best. There must be one key for each row, by position."""
        cdef int n_bits = min(bit_length(keys.n >> ROWS_PER_BUCKET_BITS), <int>MAX_BUCKET_BITS)
        cdef int shift = max(bit_length(keys.highest - keys.lowest) - n_bits, 0)
        cdef Py_ssize_t i, n_buckets = ((keys.highest - keys.lowest) >> shift) + 1
        cdef double mean = self.criterion.total[1] / self.criterion.total[0]
        cdef const double* pair = self.criterion.row_stats.amounts
        cdef const uint64_t* items = keys.items
        cdef double* buckets = self.buckets
        cdef uint32_t lowest = keys.lowest
        cdef Py_ssize_t index
        memset(buckets, 0, n_buckets * 2 * PAIR * sizeof(double))
        for i in range(keys.n):
            index = 2 * ((rank_of(items[i]) - lowest) >> shift) + (pair[1] > pair[0] * mean)
            add_pair(buckets + PAIR * index, pair)
            pair += PAIR
        if self.mark_promising(n_buckets):
            self.add_promising(keys, shift)

    cdef bint mark_promising(self, Py_ssize_t n_buckets) noexcept nogil:
        """Mark the buckets that may hold the best split, and return whether there are any."""
        cdef double min_gain = 0, weight = 0, target_sum = 0
        cdef double slack = SLACK * self.criterion.total[0]
        cdef const double* bucket = self.buckets
        cdef const double* bounds = self.bounds
        cdef double* lefts = self.lefts
        cdef uint8_t* is_promising = self.is_promising
        cdef uint8_t has_promising = False
        cdef Py_ssize_t i
        for i in range(n_buckets):
            lefts[PAIR * i], lefts[PAIR * i + 1] = weight, target_sum
            weight += bucket[0] + bucket[2]
            target_sum += bucket[1] + bucket[3]
            bucket += 2 * PAIR
        tl_bound_gains(
            self.buckets, lefts, n_buckets, self.criterion.total,
            max(self.scorer.min_child_weight(), 0) + slack, self.gains, self.bounds
        )
        find_largest(self.gains, n_buckets, &min_gain)
        # Scoring the waiting candidates of earlier columns raises the gain to beat.
        self.scorer.score()
        min_gain = (
            max(min_gain, self.scorer.best.gain) * (1 - 1e-6) - SLACK * self.criterion.scaled_loss
        )
        for i in range(n_buckets):
            is_promising[i] = bounds[i] >= min_gain
            has_promising |= is_promising[i]
        return has_promising

    cdef void add_promising(self, Keys* keys, int shift) noexcept nogil:
        """Sort the keys of the promising buckets, and scan each run of adjacent ones."""
        cdef uint64_t* items = keys.items
        cdef const uint8_t* is_promising = self.is_promising
        cdef uint32_t bucket, lowest = keys.lowest
        cdef Py_ssize_t i, start = 0, stop, n = 0
        cdef uint64_t key
        for i in range(keys.n):
            items[n] = key = items[i]
            n += is_promising[(rank_of(key) - lowest) >> shift]
        keys.n = n
        self.rows.sort(keys)
        items = keys.items
        while start < n:
            bucket, stop = (rank_of(items[start]) - lowest) >> shift, start + 1
            self.scorer.running[0] = self.lefts[PAIR * bucket]
            self.scorer.running[1] = self.lefts[PAIR * bucket + 1]
            while stop < n and (rank_of(items[stop]) - lowest) >> shift <= bucket + 1:
                bucket, stop = (rank_of(items[stop]) - lowest) >> shift, stop + 1
            self.scorer.add_pair_keys(items + start, stop - start)
            start = stop
        if n and rank_of(items[n - 1]) == keys.highest:
            self.scorer.drop_last()
