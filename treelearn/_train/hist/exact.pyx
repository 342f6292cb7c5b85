"""The exact search: find the best cut between any two values, while sorting few of them.

The cuts between bins have already been tried. A cut inside a bin moves some of the bin's rows to
the left side. Their gradient lies between the sum of the bin's negative gradients and the sum of
its positive ones, and their hessian lies between 0 and the bin's. The score is convex, so it is
highest at a corner of that box, and a bin is read only if a corner could beat the best split. The
histogram's second plane provides the sums of absolute gradients that the box needs. If every
multivalued bin is sorted instead, fitting 5 trees to 50,000 rows of 20 normal columns takes 7.4
times as long.

Large bins are first cut by value into slices, whose boxes are smaller. A bin is then sorted only if
one of its slices could win too. Without slices, fitting 10 trees to 200,000 rows of 10 normal
columns takes 1.25 times as long.
"""

cimport cython
from libc.math cimport INFINITY, fabs, isfinite, nextafter, signbit
from libc.stdlib cimport llabs
from libc.string cimport memset

from treelearn._data.ranks.sorting cimport midpoint, row_of, sort_by_value
from treelearn._train.hist.binning cimport BYTE_VALUES
from treelearn._train.hist.bin_stats cimport (
    SplitParams, gain_of, hessian_of, minus, plus, score_cuts
)

# To allow for rounding, a bound is raised by this fraction of the scores that it involves.
cdef double MARGIN = 1e-13

cdef enum:
    N_SLICES = 16
    # The candidate bins are sliced only if they have at least this many rows on average.
    MIN_SLICED_ROWS = 16


cdef bint mark_promising(
    const Leaf* leaf, const Stats* stats_below, const Slice* slices, Py_ssize_t n, Stats missing,
    double gain, uint8_t* is_promising
) noexcept nogil:
    """Mark the slices in which a cut may reach `gain`, and return whether there is any."""
    cdef SplitParams relaxed = leaf.params
    # Lowering the curvature by the cross term raises the score at least as much as that term can.
    relaxed.l2, relaxed.cross, relaxed.min_size = relaxed.l2 - fabs(relaxed.cross), 0, 0
    cdef int _, bits = relaxed.size_bits
    cdef int64_t low, high, least, most = hessian_of(leaf.total, bits) - relaxed.min_hessian
    cdef Stats corners[4 * BYTE_VALUES]
    cdef double ratings[4 * BYTE_VALUES]
    cdef Stats before, after, extra = Stats(0, 0)
    cdef Py_ssize_t at
    cdef bint has_any = False
    cdef double top = -1
    cdef double needed = gain - gain_of(0, &relaxed) - MARGIN * (gain + fabs(relaxed.parent_score))
    memset(is_promising, False, n)
    # Missing values are tried on the right and then, if there are any, on the left.
    for _ in range(1 + (missing.hessian_size != 0)):
        for at in range(n):
            before = plus(stats_below[at], extra)
            after = plus(before, slices[at].stats)
            least = before.gradient + ((slices[at].stats.gradient - slices[at].magnitude) >> 1)
            # The box is clipped to the allowed hessians. A box that is wholly outside them stays
            # outside, and so gets a negative rating.
            low = min(max(hessian_of(before, bits), relaxed.min_hessian), hessian_of(after, bits))
            high = max(min(hessian_of(after, bits), most), low)
            corners[4 * at] = Stats(least, <uint64_t>low << bits)
            corners[4 * at + 1] = Stats(least, <uint64_t>high << bits)
            corners[4 * at + 2] = Stats(least + slices[at].magnitude, <uint64_t>low << bits)
            corners[4 * at + 3] = Stats(least + slices[at].magnitude, <uint64_t>high << bits)
        score_cuts(corners, 4 * n, Stats(0, 0), leaf.total, &relaxed, ratings, &top)
        if top >= max(needed, 0):
            has_any = True
            for at in range(4 * n):
                is_promising[at // 4] |= (ratings[at] >= needed) & (not signbit(ratings[at]))
        extra = missing
    return has_any


cdef void keep_candidates(CandidateBins* candidates, const uint8_t* is_kept) noexcept nogil:
    """Remove the candidate bins that are not marked. Their `slices` are not moved with them."""
    cdef Py_ssize_t at, n = 0
    for at in range(candidates.n):
        candidates.bins[n], candidates.counts[n] = candidates.bins[at], candidates.counts[at]
        candidates.stats_below[n] = candidates.stats_below[at]
        n += is_kept[at]
    candidates.n = n


cdef double threshold_as_xgboost(double below, double above) noexcept nogil:
    """Return a threshold between two values that routes rows as XGBoost's does.

    XGBoost rounds the midpoint to float32, and sends a value that equals it to the right.
    """
    cdef double middle = midpoint(below, above)
    cdef float rounded = <float>middle
    if <float>below == below and <float>above == above and isfinite(above):
        middle = rounded if rounded > below else above
    return nextafter(middle, -INFINITY) if middle > below else below


@cython.final
cdef class ExactSearch:
    """The search for cuts inside bins, and for the exact threshold of a chosen split."""

    def __init__(
        self, raw, DataPartition partition, HistogramBuilder histograms, SplitFinder finder
    ):
        cdef Arena arena = Arena()
        self.arena = arena
        self.partition = partition
        self.histograms = histograms
        self.finder = finder
        self.is_multivalued = <const uint8_t*>arena.keep(raw.is_multivalued)
        self.value_start = <const int64_t*>arena.keep(raw.ranks.value_start)
        self.lowest = <const double*>arena.keep(raw.ranks.lowest)
        self.highest = <const double*>arena.keep(raw.ranks.highest)
        cdef Py_ssize_t thread, n_rows = partition.table.n_rows
        self.scratches = <ExactScratch*>arena.empty(
            partition.thread_pool.size, sizeof(ExactScratch)
        )
        for thread in range(partition.thread_pool.size):
            self.scratches[thread] = ExactScratch(
                <uint32_t*>arena.empty(n_rows, sizeof(uint32_t)),
                <uint8_t*>arena.empty(n_rows, sizeof(uint8_t)),
                <double*>arena.empty(n_rows, sizeof(double)),
                <uint64_t*>arena.empty(n_rows, sizeof(uint64_t)),
                <uint64_t*>arena.empty(n_rows, sizeof(uint64_t)),
                <Stats*>arena.empty(n_rows, sizeof(Stats)),
                <double*>arena.empty(n_rows, sizeof(double)),
                <Slice*>arena.empty(BYTE_VALUES * N_SLICES, sizeof(Slice)),
            )

    cdef void try_inside_bins(
        self, const Leaf* leaf, Py_ssize_t column, int thread, SplitInfo* best
    ) noexcept nogil:
        """Replace `best` if a cut inside one of a multivalued column's bins is better."""
        cdef const Stats* bins = self.histograms.read_column(
            leaf.histogram, column, leaf.total, thread
        )
        cdef Stats left, missing = bins[self.finder.scheme.n_bins[column]]
        cdef CandidateBins candidates
        cdef uint8_t is_kept[BYTE_VALUES]
        cdef double gain = max(best.gain, 0)
        self.list_multivalued(leaf, column, bins, &candidates)
        if not mark_promising(
            leaf, candidates.stats_below, candidates.slices, candidates.n, missing, gain, is_kept
        ):
            return
        keep_candidates(&candidates, is_kept)
        cdef ExactScratch* scratch = self.scratches + thread
        cdef Py_ssize_t n_rows = self.read_bins(
            leaf, column, candidates.bins, candidates.n, scratch
        )
        if n_rows >= MIN_SLICED_ROWS * candidates.n:
            n_rows = self.filter_by_slices(leaf, column, bins, gain, &candidates, n_rows, scratch)
        cdef const double* values = scratch.values
        cdef uint64_t* keys = scratch.keys
        cdef Py_ssize_t at, index, cut, first = 0, n_cuts = 0
        for at in range(n_rows):
            keys[at] = at
        sort_by_value(values, keys, scratch.spare, n_rows)
        for index in range(candidates.n):
            left = candidates.stats_below[index]
            for at in range(first, first + candidates.counts[index] - 1):
                left = plus(left, self.finder.row_stats.stats[scratch.rows[row_of(keys[at])]])
                scratch.cuts[n_cuts], scratch.spare[n_cuts] = left, at << 8 | candidates.bins[index]
                # A cut is kept only if it lies between two different values.
                n_cuts += values[row_of(keys[at])] != values[row_of(keys[at + 1])]
            first += candidates.counts[index]
        cut = self.finder.try_cuts(
            column, scratch.cuts, n_cuts, missing, leaf.total, &leaf.params,
            self.finder.direction_of(column), scratch.ratings, best
        )
        if cut >= 0:
            at = scratch.spare[cut] >> 8
            best.bin_below = best.bin_above = scratch.spare[cut] & 0xFF
            best.below, best.above = values[row_of(keys[at])], values[row_of(keys[at + 1])]

    cdef void list_multivalued(
        self, const Leaf* leaf, Py_ssize_t column, const Stats* bins, CandidateBins* candidates
    ) noexcept nogil:
        """Make a candidate of each multivalued bin that holds more than one of the leaf's rows."""
        cdef const double* lowest = self.lowest + self.value_start[column]
        cdef const double* highest = self.highest + self.value_start[column]
        cdef const Stats* magnitudes = (
            leaf.histogram.stats + self.histograms.total_bins + self.finder.scheme.bin_start[column]
        )
        cdef const Stats* row_stats = self.finder.row_stats.stats
        cdef Py_ssize_t index, at, n = 0, n_known = self.finder.scheme.n_bins[column]
        cdef Py_ssize_t default_bin = self.partition.table.default_bin[column]
        cdef Stats own, before = Stats(0, 0)
        for index in range(n_known):
            own, before = minus(magnitudes[index], before), magnitudes[index]
            if index == default_bin and lowest[index] < highest[index]:
                # The histogram leaves the default bin empty, so its sums are those of all the
                # leaf's rows less those of the other bins.
                own = minus(own, plus(magnitudes[n_known - 1], magnitudes[n_known]))
                for at in range(leaf.in_bag.start, leaf.in_bag.stop):
                    own = plus(own, Stats(llabs(row_stats[self.partition.rows[at]].gradient), 1))
            candidates.bins[n], candidates.counts[n] = index, own.hessian_size
            candidates.stats_below[n] = bins[index - 1] if index else Stats(0, 0)
            candidates.slices[n] = Slice(
                minus(bins[index], candidates.stats_below[n]), own.gradient
            )
            n += (own.hessian_size > 1) & (lowest[index] < highest[index])
        candidates.n = n

    cdef Py_ssize_t filter_by_slices(
        self, const Leaf* leaf, Py_ssize_t column, const Stats* bins, double gain,
        CandidateBins* candidates, Py_ssize_t n_rows, ExactScratch* scratch
    ) noexcept nogil:
        """Drop the candidate bins that have no promising slice, and their rows.

        Return the number of rows that remain in the scratch arrays.
        """
        cdef uint8_t candidate_of[BYTE_VALUES]
        cdef uint8_t is_kept[BYTE_VALUES]
        cdef uint8_t is_promising[N_SLICES]
        cdef double lows[BYTE_VALUES]
        cdef double scales[BYTE_VALUES]
        cdef Stats stats_below[N_SLICES]
        cdef Py_ssize_t at, index, n_left = 0
        for index in range(candidates.n):
            at = self.value_start[column] + candidates.bins[index]
            candidate_of[candidates.bins[index]], lows[index] = index, self.lowest[at]
            scales[index] = N_SLICES / (self.highest[at] - self.lowest[at])
        self.partition.look_up(scratch.rows, n_rows, column, candidate_of, scratch.candidate_of)
        memset(scratch.slices, 0, candidates.n * N_SLICES * sizeof(Slice))
        cdef const Stats* row_stats = self.finder.row_stats.stats
        cdef Slice* own
        cdef double position
        for at in range(n_rows):
            index = scratch.candidate_of[at]
            position = (scratch.values[at] - lows[index]) * scales[index]
            # In a bin of infinite or vanishing width, the position may be NaN or out of range.
            position = (position if position < N_SLICES else N_SLICES - 1) if position > 0 else 0
            own = scratch.slices + index * N_SLICES + <Py_ssize_t>position
            own.stats = plus(own.stats, row_stats[scratch.rows[at]])
            own.magnitude += llabs(row_stats[scratch.rows[at]].gradient)
        for index in range(candidates.n):
            own, stats_below[0] = scratch.slices + index * N_SLICES, candidates.stats_below[index]
            for at in range(1, N_SLICES):
                stats_below[at] = plus(stats_below[at - 1], own[at - 1].stats)
            is_kept[index] = mark_promising(
                leaf, stats_below, own, N_SLICES, bins[self.finder.scheme.n_bins[column]], gain,
                is_promising
            )
        keep_candidates(candidates, is_kept)
        for at in range(n_rows if candidates.n else 0):
            scratch.rows[n_left], scratch.values[n_left] = scratch.rows[at], scratch.values[at]
            n_left += is_kept[scratch.candidate_of[at]]
        return n_left

    cdef Py_ssize_t read_bins(
        self, const Leaf* leaf, Py_ssize_t column, const int32_t* bins, Py_ssize_t n,
        ExactScratch* scratch
    ) noexcept nogil:
        """Copy the leaf's rows in some bins, and their values, to `scratch`.

        Return their number.
        """
        cdef uint8_t is_wanted[BYTE_VALUES]
        cdef Py_ssize_t at
        memset(is_wanted, False, BYTE_VALUES)
        for at in range(n):
            is_wanted[bins[at]] = True
        n = self.partition.select_rows(leaf.in_bag, column, is_wanted, scratch.rows)
        self.partition.read_values(scratch.rows, n, column, scratch.values)
        return n

    cdef double find_extreme(self, const Leaf* leaf, int32_t index, bint is_highest) noexcept nogil:
        """Return the leaf's highest or lowest value in one bin of the column that it splits on."""
        cdef Py_ssize_t at = self.value_start[leaf.split.column] + index
        if self.lowest[at] == self.highest[at]:
            return self.lowest[at]
        cdef double end = self.lowest[at] if is_highest else self.highest[at]
        cdef const double* values = self.scratches.values
        for at in range(self.read_bins(leaf, leaf.split.column, &index, 1, self.scratches)):
            end = max(end, values[at]) if is_highest else min(end, values[at])
        return end

    cdef double place_threshold(self, const Leaf* leaf) noexcept nogil:
        """Return a threshold midway between the leaf's nearest values on each side of its split."""
        cdef const SplitInfo* split = &leaf.split
        cdef bint follows_xgboost = self.finder.has_missing != NULL
        cdef double below = split.below, above = split.above
        # In this case the split separates the known values from the missing ones.
        if split.bin_above == self.finder.scheme.n_bins[split.column]:
            if not follows_xgboost or self.finder.direction_of(split.column):
                return INFINITY
            # In XGBoost, a value far above those that the node saw goes with the missing values.
            below = self.find_extreme(leaf, split.bin_below, True)
            return below + fabs(below) + 1e-6 if isfinite(below) else INFINITY
        if split.bin_below != split.bin_above:
            below = self.find_extreme(leaf, split.bin_below, True)
            above = self.find_extreme(leaf, split.bin_above, False)
        return threshold_as_xgboost(below, above) if follows_xgboost else midpoint(below, above)
