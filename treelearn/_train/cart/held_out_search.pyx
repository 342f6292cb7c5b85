"""Search the columns of many categories, and judge their splits by leave-one-out.

The best subset of many categories fits noise, so that its training gain exceeds what new rows would
gain by about one variance for each category. Such a column therefore competes by its *held-out
gain*: the gain that remains if each observation goes to the child that the rest of its category
would choose. The order's axis, its cut and the children's means stay as they are, so one pass over
the rows finds it. It is measured under squared error, and other criteria lose the same fraction of
their own gain.

The noise of many rare categories could hide the signal of a few frequent ones. The search is
therefore repeated with ever more of the rare categories pooled into one.

This module sorts the rows by category, which serves any target. `HeldOutHistogram` is a fast path
for two classes or one numeric target.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from treelearn._data.ranks.sorting cimport make_key, rank_of, row_of
from treelearn._train.cart.held_out_histogram cimport TIE
from treelearn._train.cart.rank_histogram cimport RankHistogram
from treelearn._train.cart.criterion cimport ABSOLUTE_ERROR, RowStats

import numpy as np

cdef enum:
    POOL = 0x7FFFFFFF  # The pooled categories take this rank, which no row has.
    # The count that keeps a category out of the pool starts at 1, and rises by this factor.
    POOLING_STEP = 4
    MAX_MIN_COUNT = 256

# Pooling is not tried once a split loses less than this fraction of its training gain.
cdef double NEGLIGIBLE_OPTIMISM = 0.1
# If no other column can split a node, a split may raise its held-out loss by this fraction. That
# lets a tree reach an interaction of columns that have no effect alone.
cdef double MAX_ADDED_LOSS = 0.01
# Splits on other columns scatter a category's rows, so real signal is lost unless it is used early.
# Against those columns, the held-out gain beyond some variances therefore counts this many more
# times, up to the training gain.
cdef double HEAD_START = 2, CHANCE_VARIANCES = 10


cdef inline double project_row(
    RowStats row_stats, Py_ssize_t position, Py_ssize_t n_outputs, const double* axis, double origin
) noexcept nogil:
    """Return a row's weight times the distance of its target from `origin` along an axis."""
    cdef Py_ssize_t i, first = position * row_stats.n_per_row
    cdef double projection = -origin * row_stats.amounts[first]
    for i in range(first + 1, first + 1 + n_outputs):
        projection += row_stats.amounts[i] * axis[row_stats.indices[i]]
    return projection


@cython.final
cdef class HeldOutSearch:
    """The best split of the current node among its columns of many categories."""

    def __init__(
        self, NodeRows rows, CategoryOrder categories, RankHistogram histogram, SplitScorer rival,
        row_counts, columns, Py_ssize_t max_categories, settings
    ):
        cdef Arena arena = Arena()
        self.arena, self.rows, self.categories, self.rival = arena, rows, categories, rival
        self.criterion, self.scorer = rival.criterion, SplitScorer(rival.criterion, settings)
        self.row_counts = <const double*>arena.keep(row_counts)
        self.grows_fully = settings.grows_fully
        self.histogram = HeldOutHistogram(rows, histogram, self.scorer, row_counts, max_categories)
        if settings.max_features >= len(columns):
            last = np.array([column for column in columns if self.handles(column)], np.int32)
            self.last_columns, self.n_last = <const int32_t*>arena.keep(last), len(last)
        self.goes_right = <uint8_t*>arena.empty(max(rows.max_rows, max_categories), sizeof(uint8_t))
        self.counts = <double*>arena.empty(max_categories, sizeof(double))
        self.sides = <uint8_t*>arena.empty(max_categories, sizeof(uint8_t))
        self.difference = <double*>arena.empty(self.criterion.max_width, sizeof(double))

    cdef void start_node(self, Bounds bounds) noexcept nogil:
        """Forget the previous node's split. The criterion's row stats must be filled."""
        self.scorer.min_leaf_weight = self.rival.min_leaf_weight
        self.scorer.start_node(bounds)
        self.best.column, self.uses_histogram = -1, self.criterion.has_exact_order()
        self.best.gain = (
            -INFINITY if self.grows_fully else -MAX_ADDED_LOSS * self.criterion.scaled_loss
        )

    cdef bint add_column(self, Py_ssize_t column) noexcept nogil:
        """Keep a column's split if it is the best so far, and return whether the column varies."""
        cdef Keys keys
        cdef double min_count = 1
        if self.uses_histogram:
            if not self.histogram.fill(column):
                return False
        else:
            self.rows.gather(column, False, &keys)
            if keys.lowest == keys.highest:
                return False
            self.rows.sort(&keys)
            self.count_categories(&keys)
        cdef bint may_improve = self.try_split(column, &keys, min_count)
        while may_improve and min_count < MAX_MIN_COUNT:
            min_count *= POOLING_STEP
            if self.uses_histogram and self.histogram.pool_categories(min_count):
                may_improve = (
                    self.histogram.n_groups > 1 and self.try_split(column, NULL, min_count)
                )
            elif not self.uses_histogram and self.pool_categories(&keys, min_count):
                may_improve = (
                    self.categories.n_categories > 1 and self.try_split(column, &keys, min_count)
                )
        if self.uses_histogram:
            self.histogram.clear()
        return True

    cdef void finish_node(self) noexcept nogil:
        """Replace the other columns' split with the best one here, if that is better.

        The rows' sides are then marked in `rows.goes_right`.
        """
        if self.best.column < 0:
            return
        cdef double training_gain = self.best.gain + self.best.optimism
        cdef double variance = self.criterion.scaled_loss / self.criterion.size
        cdef double chance_gain = CHANCE_VARIANCES * variance
        cdef double gain = self.best.gain + HEAD_START * max(self.best.gain - chance_gain, 0)
        # A negative gain would mean that there is no split.
        gain = min(max(gain, 0), training_gain)
        if not self.rival.is_beaten_by(gain):
            return
        self.rival.best = self.best
        self.rival.best.gain, self.rival.best.optimism = gain, training_gain - gain
        if not self.uses_histogram:
            memcpy(self.rows.goes_right, self.goes_right, self.rows.n_rows)
            return
        cdef const uint32_t* ranks = self.rows.list_ranks(self.best.column)
        cdef const uint8_t* sides = self.goes_right
        cdef uint8_t* goes_right = self.rows.goes_right
        cdef Py_ssize_t position
        for position in range(self.rows.n_rows):
            goes_right[position] = sides[ranks[position]]

    cdef void count_categories(self, const Keys* keys) noexcept nogil:
        """Find the categories in sorted keys, and count the observations of each."""
        cdef Py_ssize_t category, i, start, stop
        self.categories.find_categories(keys.items)
        for category in range(self.categories.n_categories):
            start = self.categories.first_key[category]
            stop = self.categories.first_key[category + 1]
            self.counts[category] = stop - start
            for i in range(start, stop if self.row_counts else start):
                self.counts[category] += self.count_at(row_of(keys.items[i])) - 1

    cdef bint pool_categories(self, Keys* keys, double min_count) noexcept nogil:
        """Move the categories of a lower count to the pool, and return whether there were any.

        The pool is the last category.
        """
        cdef uint64_t* pooled = self.rows.other_buffer(keys)
        cdef Py_ssize_t category, i, start, stop, n_kept = 0, pool_start = keys.n
        cdef bint has_grown = False, is_pool
        for category in range(self.categories.n_categories):
            start = self.categories.first_key[category]
            stop = self.categories.first_key[category + 1]
            is_pool = rank_of(keys.items[start]) == POOL
            if is_pool or self.counts[category] < min_count - 0.5:
                has_grown |= not is_pool
                for i in range(start, stop):
                    pool_start -= 1
                    pooled[pool_start] = make_key(POOL, row_of(keys.items[i]))
            else:
                memcpy(pooled + n_kept, keys.items + start, (stop - start) * sizeof(uint64_t))
                n_kept += stop - start
        if has_grown:
            keys.items = pooled
            self.count_categories(keys)
        return has_grown

    cdef bint try_split(self, Py_ssize_t column, const Keys* keys, double min_count) noexcept nogil:
        """Find the best cut of the categories, and keep it if its held-out gain is the best so far.

        Return whether more pooling could give a better split.
        """
        self.scorer.best.gain = -1
        self.scorer.start_scan(column, False)
        if self.uses_histogram:
            self.histogram.scan()
        else:
            self.scan_keys(keys)
        self.scorer.score()
        cdef double gain = self.scorer.best.gain, tolerance = self.criterion.tolerance
        # Neither holding rows out nor pooling categories can raise the gain.
        if not self.rival.is_beaten_by(gain) or gain <= self.best.gain + tolerance:
            return False

        cdef double optimism = gain * (
            self.histogram.find_lost_fraction(min_count) if self.uses_histogram
            else self.find_lost_fraction(keys, min_count)
        )
        cdef Py_ssize_t category, i
        if gain - optimism > self.best.gain + tolerance:
            self.best = self.scorer.best
            self.best.gain, self.best.optimism = gain - optimism, optimism
            if self.uses_histogram:
                self.histogram.mark_sides(self.goes_right)
            for category in range(0 if self.uses_histogram else self.categories.n_categories):
                for i in range(
                    self.categories.first_key[category], self.categories.first_key[category + 1]
                ):
                    self.goes_right[row_of(keys.items[i])] = self.sides[category]
        return optimism > NEGLIGIBLE_OPTIMISM * gain + tolerance

    cdef void scan_keys(self, const Keys* keys) noexcept nogil:
        """Order the categories, and give the scorer a candidate between each two."""
        cdef uint64_t* arranged = self.rows.other_buffer(keys)
        self.categories.arrange(keys.items, arranged)
        if self.criterion.kind == ABSOLUTE_ERROR:
            self.scorer.add_median_keys(arranged, 0)
        else:
            self.scorer.add_keys(arranged, keys.n)
            self.scorer.drop_last()

    cdef double find_lost_fraction(self, const Keys* keys, double min_count) noexcept nogil:
        """Return the fraction of its gain that the scorer's split loses when rows are held out."""
        self.mark_sides(keys)
        cdef double gain = self.compare_children()
        return max(self.sum_added_losses(keys, min_count), 0) / gain if gain > 0 else 1

    cdef void mark_sides(self, const Keys* keys) noexcept nogil:
        """Set each category's side in the scorer's split, and the cut between the two sides."""
        cdef const uint64_t* order = self.categories.order
        cdef const double* scores = self.categories.scores
        cdef Py_ssize_t i, category
        cdef bint is_past = False
        for i in range(self.categories.n_categories):
            category = row_of(order[i])
            self.sides[category] = is_past
            if (
                rank_of(keys.items[self.categories.first_key[category]])
                == self.scorer.best.last_left
            ):
                is_past, self.cut = True, (scores[category] + scores[row_of(order[i + 1])]) / 2

    cdef double compare_children(self) noexcept nogil:
        """Set `difference` and `middle`, and return the split's gain under squared error."""
        cdef Py_ssize_t category, i
        cdef double left_mean, right_mean, squared_distance = 0
        cdef double[2] weights = [0, 0]
        cdef double* left_sums = self.difference
        memset(left_sums, 0, self.criterion.width * sizeof(double))
        for category in range(self.categories.n_categories):
            weights[self.sides[category]] += self.categories.weights[category]
            if not self.sides[category]:
                for i in range(
                    self.categories.first_entry[category], self.categories.first_entry[category + 1]
                ):
                    left_sums[self.categories.indices[i]] += self.categories.amounts[i]
        self.middle = 0
        for i in range(1, self.criterion.n_target_sums + 1):
            left_mean = left_sums[i] / weights[0]
            right_mean = (self.criterion.total[i] - left_sums[i]) / weights[1]
            self.difference[i] = right_mean - left_mean
            self.middle += self.difference[i] * (left_mean + right_mean) / 2
            squared_distance += self.difference[i] * self.difference[i]
        return squared_distance * weights[0] * weights[1] / self.criterion.total[0]

    cdef double sum_added_losses(self, const Keys* keys, double min_count) noexcept nogil:
        """Return the squared error that is added when each observation in turn is held out.

        An observation changes sides if the rest of its category lies across the cut. If the rest is
        too few to stay out of the pool, it goes with the pool, or failing that to the larger child.
        """
        cdef RowStats row_stats = self.criterion.row_stats
        cdef const double* axis = self.categories.axis
        cdef Py_ssize_t n_outputs = self.criterion.n_outputs, n = self.categories.n_categories
        cdef Py_ssize_t category, i, position
        cdef double sign, weight, margin, row_margin, total = 0, right_excess = 0
        cdef double row_cut = self.categories.center + self.cut
        cdef bint is_rare, side_if_rare
        for category in range(n):
            right_excess += self.counts[category] * (2 * self.sides[category] - 1)
        cdef Py_ssize_t pool = n - 1 if min_count > 1 else -1
        for category in range(n):
            # The halves allow for rounding in the counts.
            if pool < 0 or category == pool:
                is_rare, side_if_rare = self.counts[category] < 1.5, right_excess >= 0
            else:
                is_rare, side_if_rare = self.counts[category] < min_count + 0.5, self.sides[pool]
            if is_rare and side_if_rare == self.sides[category]:
                continue
            # A margin is a weight times the distance from the cut, toward the category's own side.
            sign, weight = 2 * self.sides[category] - 1, self.categories.weights[category]
            margin = weight * (sign * (self.categories.scores[category] - self.cut) - TIE)
            for i in range(
                self.categories.first_key[category], self.categories.first_key[category + 1]
            ):
                position = row_of(keys.items[i])
                row_margin = sign * project_row(row_stats, position, n_outputs, axis, row_cut)
                if is_rare or margin * self.count_at(position) <= row_margin:
                    total += 2 * sign * project_row(
                        row_stats, position, n_outputs, self.difference, self.middle
                    )
        return total
