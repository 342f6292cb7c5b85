"""Score candidate splits, and keep the best. `SplitScorer.score` is where a split is scored.

A scan of a column moves rows to the left child in order, and records a candidate after each rank. A
candidate is stored as the stats of its left child, in a block that is scored whenever it is full. A
block spans columns, so that even a small node fills the vector loops of `gains.h`.

Of tied candidates the first wins. That means the first column scanned, then missing values on the
right before the left, and then the lowest threshold.
"""

cimport cython
from libc.string cimport memcpy, memset

from treelearn._data.ranks.sorting cimport make_key, rank_of, row_of
from treelearn._train.cart.criterion cimport (
    ABSOLUTE_ERROR, ENTROPY, PAIR, POISSON, RowStats, add_row
)
from treelearn._train.numerics cimport find_largest


cdef extern from "treelearn/_train/cart/gains.h" nogil:
    void tl_pair_gains(const double* lefts, Py_ssize_t n, const double* total, double* gains)
    void tl_accumulate_stats(
        const double* histogram, const uint64_t* slots, Py_ssize_t n, Py_ssize_t width,
        double* running, double* lefts
    )
    void tl_square_gains(
        const double* lefts, Py_ssize_t n, Py_ssize_t width, const double* total,
        const double* is_target_sum, double* scratch, double* gains
    )
    void tl_log_gains(
        const double* lefts, Py_ssize_t n, Py_ssize_t width, const double* total,
        const double* is_target_sum, double* scratch, double* gains
    )

# A block of this many doubles stays in the L1 cache.
cdef enum:
    BLOCK_SIZE = 1024

cdef double REJECTED = -1


cdef inline void accumulate_pairs(
    const double* histogram, const uint64_t* slots, Py_ssize_t n, double* running, double* lefts
) noexcept nogil:
    """Add the pairs in some slots to `running`, and copy it to `lefts` after each."""
    cdef double weight = running[0], target_sum = running[1]
    cdef Py_ssize_t i, slot
    for i in range(n):
        slot = row_of(slots[i])
        weight += histogram[PAIR * slot]
        target_sum += histogram[PAIR * slot + 1]
        lefts[PAIR * i], lefts[PAIR * i + 1] = weight, target_sum
    running[0], running[1] = weight, target_sum


@cython.final
cdef class SplitScorer:
    """The candidate splits of the current node, and the best of them so far."""

    def __init__(self, Criterion criterion, settings):
        cdef Arena arena = Arena()
        self.arena, self.criterion = arena, criterion
        self.directions = <const int8_t*>arena.keep(settings.directions)
        self.min_leaf_size = settings.min_leaf_size
        self.block_size = max(<Py_ssize_t>BLOCK_SIZE, 4 * criterion.max_width)
        self.left_stats = <double*>arena.empty(self.block_size, sizeof(double))
        self.candidate_keys = <uint64_t*>arena.empty(self.block_size // PAIR, sizeof(uint64_t))
        self.gains = <double*>arena.empty(self.block_size // PAIR, sizeof(double))
        self.scratch = <double*>arena.empty(2 * self.block_size, sizeof(double))
        self.is_target_sum = <double*>arena.empty(criterion.max_width, sizeof(double))
        self.running = <double*>arena.empty(criterion.max_width, sizeof(double))

    cdef void start_node(self, Bounds bounds) noexcept nogil:
        """Forget the previous node's candidates. The criterion's row stats must be filled."""
        cdef Py_ssize_t index
        self.bounds, self.best.gain = bounds, REJECTED
        self.capacity, self.n_candidates = self.block_size // self.criterion.width, 0
        for index in range(self.criterion.width):
            self.is_target_sum[index] = 1 <= index <= self.criterion.n_target_sums

    cdef void start_scan(self, Py_ssize_t column, bint missing_goes_left) noexcept nogil:
        """Start a scan with an empty left child. Whatever is added next moves to that child."""
        self.scan_id = 2 * column + missing_goes_left
        self.running[0] = self.running[1] = 0
        if self.criterion.width > PAIR:
            memset(self.running, 0, self.criterion.width * sizeof(double))

    cdef double* add_candidate(self, uint32_t rank) noexcept nogil:
        """Record the rows moved left so far as a candidate, and return its stored stats."""
        if self.n_candidates == self.capacity:
            self.score()
        cdef double* stats = self.left_stats + self.n_candidates * self.criterion.width
        memcpy(stats, self.running, self.criterion.width * sizeof(double))
        self.candidate_keys[self.n_candidates] = make_key(rank, self.scan_id)
        self.n_candidates += 1
        return stats

    cdef void add_keys(self, const uint64_t* keys, Py_ssize_t n) noexcept nogil:
        """Move the rows of sorted keys left, with a candidate after each run of one rank."""
        if self.criterion.width == PAIR:
            self.add_pair_keys(keys, n)
            return
        cdef RowStats row_stats = self.criterion.row_stats
        cdef Py_ssize_t i
        for i in range(n):
            add_row(row_stats, row_of(keys[i]), self.running)
            if i + 1 == n or rank_of(keys[i]) != rank_of(keys[i + 1]):
                self.add_candidate(rank_of(keys[i]))

    cdef void add_pair_keys(self, const uint64_t* keys, Py_ssize_t n) noexcept nogil:
        """Do what `add_keys` does for stats that are pairs, with no branch on the ranks."""
        cdef const double* pairs = self.criterion.row_stats.amounts
        cdef double* left_stats = self.left_stats
        cdef uint64_t* candidate_keys = self.candidate_keys
        cdef double weight = self.running[0], target_sum = self.running[1]
        cdef Py_ssize_t i, start = 0, stop, n_candidates
        cdef uint32_t scan_id = self.scan_id
        cdef uint64_t key
        while start < n:
            if self.n_candidates == self.capacity:
                self.score()
            n_candidates = self.n_candidates
            stop = min(n, start + self.capacity - n_candidates)
            for i in range(start, stop):
                # Each row writes a candidate, and the next overwrites it if their ranks are equal.
                # Every buffer of keys has room for the read past its last key.
                key = keys[i]
                weight += pairs[PAIR * <Py_ssize_t>row_of(key)]
                target_sum += pairs[PAIR * <Py_ssize_t>row_of(key) + 1]
                left_stats[PAIR * n_candidates] = weight
                left_stats[PAIR * n_candidates + 1] = target_sum
                candidate_keys[n_candidates] = make_key(rank_of(key), scan_id)
                n_candidates += rank_of(key) != rank_of(keys[i + 1])
            self.n_candidates = (
                n_candidates + (stop == n and rank_of(keys[n - 1]) == rank_of(keys[n]))
            )
            start = stop
        self.running[0], self.running[1] = weight, target_sum

    cdef void add_histogram(
        self, const double* histogram, uint32_t base, const uint64_t* slots, Py_ssize_t n
    ) noexcept nogil:
        """Move a histogram's slots left, with a candidate after each.

        Slot `s` holds the stats of rank `base + s`.
        """
        cdef Py_ssize_t i, count, width = self.criterion.width
        cdef double* left_stats
        while n > 0:
            if self.n_candidates == self.capacity:
                self.score()
            count = min(n, self.capacity - self.n_candidates)
            left_stats = self.left_stats + self.n_candidates * width
            if width == PAIR:
                accumulate_pairs(histogram, slots, count, self.running, left_stats)
            else:
                tl_accumulate_stats(histogram, slots, count, width, self.running, left_stats)
            for i in range(count):
                self.candidate_keys[self.n_candidates + i] = make_key(
                    base + row_of(slots[i]), self.scan_id
                )
            self.n_candidates += count
            slots, n = slots + count, n - count

    cdef void add_stats(self, const double* stats, double sign, uint32_t rank) noexcept nogil:
        """Move a group of rows left, or right if `sign` is -1, and record a candidate."""
        cdef Py_ssize_t index
        for index in range(self.criterion.width):
            self.running[index] += sign * stats[index]
        self.add_candidate(rank)

    cdef void add_median_keys(self, const uint64_t* keys, Py_ssize_t n_forced) noexcept nogil:
        """Record the candidates along the keys of all the node's rows, under absolute error.

        The first `n_forced` rows never form the left child alone. Each candidate stores its gain
        and its children's medians in place of target sums.
        """
        cdef Py_ssize_t i
        cdef double* stats
        self.criterion.medians.evaluate_splits(keys)
        for i in range(self.criterion.n_rows - 1):
            add_row(self.criterion.row_stats, row_of(keys[i]), self.running)
            if i >= n_forced and rank_of(keys[i]) != rank_of(keys[i + 1]):
                stats = self.add_candidate(rank_of(keys[i]))
                stats[1] = max(self.criterion.scaled_loss - self.criterion.medians.deviation[i], 0)
                stats[2] = self.criterion.medians.left_median[i]
                stats[3] = self.criterion.medians.right_median[i]

    cdef void score(self) noexcept nogil:
        """Score the candidates in the block, keep the best valid one, and empty the block."""
        cdef Py_ssize_t i, n = self.n_candidates, width = self.criterion.width
        cdef const double* total = self.criterion.total
        if n == 0:
            return
        if width == PAIR:
            tl_pair_gains(self.left_stats, n, total, self.gains)
        elif self.criterion.kind == ABSOLUTE_ERROR:
            for i in range(n):
                self.gains[i] = self.left_stats[i * width + 1]
        elif self.criterion.kind == ENTROPY or self.criterion.kind == POISSON:
            tl_log_gains(
                self.left_stats, n, width, total, self.is_target_sum, self.scratch, self.gains
            )
        else:
            tl_square_gains(
                self.left_stats, n, width, total, self.is_target_sum, self.scratch, self.gains
            )

        if self.min_leaf_weight > 0:
            self.reject_small_children(0, self.min_leaf_weight * self.criterion.weight_scale)
        if self.min_leaf_size > 0:
            self.reject_small_children(
                self.criterion.size_index,
                self.min_leaf_size * (
                    1 if self.criterion.size_index else self.criterion.weight_scale
                )
            )
        if self.criterion.kind == POISSON:
            # A child with a mean of zero would give any positive count an infinite deviance.
            for i in range(1, self.criterion.n_target_sums + 1):
                self.reject_small_children(i, 2 * ROUNDING * total[i])
        if self.directions:
            self.reject_non_monotonic()
        self.keep_best()
        self.n_candidates = 0

    cdef void reject_small_children(self, Py_ssize_t index, double minimum) noexcept nogil:
        """Reject the candidates where either child's stat at `index` is below `minimum`."""
        cdef Py_ssize_t i, width = self.criterion.width
        cdef double left, total = self.criterion.total[index]
        cdef double* gains = self.gains
        cdef const double* left_stats = self.left_stats + index
        minimum -= ROUNDING * total
        for i in range(self.n_candidates):
            left = left_stats[i * width]
            gains[i] = gains[i] if min(left, total - left) >= minimum else REJECTED

    cdef void reject_non_monotonic(self) noexcept nogil:
        """Reject the candidates whose children break a monotonic constraint or the bounds."""
        cdef Py_ssize_t i
        cdef double left, right
        cdef int direction
        for i in range(self.n_candidates):
            direction = self.directions[row_of(self.candidate_keys[i]) // 2]
            if direction:
                left = self.criterion.child_value(self.left_stats + i * self.criterion.width, False)
                right = self.criterion.child_value(self.left_stats + i * self.criterion.width, True)
                if direction < 0:
                    left, right = right, left
                if not self.bounds.lower <= left <= right <= self.bounds.upper:
                    self.gains[i] = REJECTED

    cdef void keep_best(self) noexcept nogil:
        """Replace `best` with the block's first candidate of the highest gain, if it is better."""
        cdef Py_ssize_t i = 0
        cdef double max_gain = REJECTED, tolerance = self.criterion.tolerance
        find_largest(self.gains, self.n_candidates, &max_gain)
        if not self.is_beaten_by(max_gain):
            return
        cdef double min_tied_gain = max(max_gain - tolerance, 0)
        while self.gains[i] < min_tied_gain:
            i += 1
        cdef uint32_t scan_id = row_of(self.candidate_keys[i])
        self.best = Split(
            self.gains[i], scan_id // 2, rank_of(self.candidate_keys[i]), scan_id % 2, 0, 0
        )
        cdef const double* stats = self.left_stats + i * self.criterion.width
        if self.directions and self.directions[self.best.column]:
            self.best.middle_value = (
                self.criterion.child_value(stats, False) / 2
                + self.criterion.child_value(stats, True) / 2
            )
