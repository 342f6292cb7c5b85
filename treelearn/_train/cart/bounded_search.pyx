"""Find a column's best cut without sorting most of its keys.

The rows are counted into buckets of ranks. Only a bucket whose bound reaches the best gain known
can hold the best cut, so only those are sorted. Cells must be pairs.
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
        double least, double* gains, double* bounds
    )

# So many buckets stay in the first-category cache.
cdef enum:
    MAX_BUCKET_BITS = 9
    ROWS_PER_BUCKET_BITS = 3

# Far more than the rounding of a sum, as a share of the node's.
cdef double SLACK = 1e-9


@cython.final
cdef class BoundedSearch:
    def __init__(self, NodeRows rows, NodeSummary node, CutList cuts):
        cdef Py_ssize_t size = 1 << MAX_BUCKET_BITS
        self.arena, self.rows, self.node, self.cuts = Arena(), rows, node, cuts
        self.buckets = <double*>self.arena.empty(9 * size, sizeof(double))
        self.lefts = self.buckets + 4 * size
        self.gains, self.bounds = self.lefts + 2 * size, self.lefts + 3 * size
        self.is_open = <uint8_t*>(self.bounds + size)

    cdef void scan(self, Keys* keys) noexcept nogil:
        """Add the cuts that may be the best, of keys that omit no row."""
        cdef int n_bits = min(bit_length(keys.n >> ROWS_PER_BUCKET_BITS), <int>MAX_BUCKET_BITS)
        cdef int shift = max(bit_length(keys.highest - keys.lowest) - n_bits, 0)
        cdef Py_ssize_t at, n_buckets = ((keys.highest - keys.lowest) >> shift) + 1
        cdef double mean = self.node.total[1] / self.node.total[0]
        cdef const double* pair = self.node.terms.amounts
        cdef const uint64_t* items = keys.items
        cdef double* buckets = self.buckets
        cdef uint32_t lowest = keys.lowest
        cdef Py_ssize_t place
        memset(buckets, 0, n_buckets * 2 * PAIR * sizeof(double))
        for at in range(keys.n):
            place = 2 * ((rank_of(items[at]) - lowest) >> shift) + (pair[1] > pair[0] * mean)
            add_pair(buckets + PAIR * place, pair)
            pair += PAIR
        if self.open_buckets(n_buckets):
            self.add_open(keys, shift)

    cdef bint open_buckets(self, Py_ssize_t n_buckets) noexcept nogil:
        """Mark the buckets that need a closer look, and say whether there are any."""
        cdef double top = 0, weight = 0, amount = 0, slack = SLACK * self.node.total[0]
        cdef const double* bucket = self.buckets
        cdef const double* bounds = self.bounds
        cdef double* lefts = self.lefts
        cdef uint8_t* is_open = self.is_open
        cdef uint8_t is_any_open = False
        cdef Py_ssize_t at
        for at in range(n_buckets):
            lefts[PAIR * at], lefts[PAIR * at + 1] = weight, amount
            weight, amount = weight + (bucket[0] + bucket[2]), amount + (bucket[1] + bucket[3])
            bucket += 2 * PAIR
        tl_bound_gains(
            self.buckets, lefts, n_buckets, self.node.total,
            max(self.cuts.least_pair_weight(), 0) + slack, self.gains, self.bounds
        )
        find_largest(self.gains, n_buckets, &top)
        self.cuts.score()
        top = max(top, self.cuts.best.gain) * (1 - 1e-6) - SLACK * self.node.scaled_loss
        for at in range(n_buckets):
            is_open[at] = bounds[at] >= top
            is_any_open |= is_open[at]
        return is_any_open

    cdef void add_open(self, Keys* keys, int shift) noexcept nogil:
        cdef uint64_t* items = keys.items
        cdef const uint8_t* is_open = self.is_open
        cdef uint32_t bucket, lowest = keys.lowest
        cdef Py_ssize_t at, start = 0, stop, n = 0
        cdef uint64_t key
        for at in range(keys.n):
            items[n] = key = items[at]
            n += is_open[(rank_of(key) - lowest) >> shift]
        keys.n = n
        self.rows.sort(keys)
        items = keys.items
        while start < n:
            bucket, stop = (rank_of(items[start]) - lowest) >> shift, start + 1
            self.cuts.running[0] = self.lefts[PAIR * bucket]
            self.cuts.running[1] = self.lefts[PAIR * bucket + 1]
            while stop < n and (rank_of(items[stop]) - lowest) >> shift <= bucket + 1:
                bucket, stop = (rank_of(items[stop]) - lowest) >> shift, stop + 1
            self.cuts.add_pair_keys(items + start, stop - start)
            start = stop
        if n and rank_of(items[n - 1]) == keys.highest:
            self.cuts.drop_last()
