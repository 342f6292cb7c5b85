"""Do the work of `HeldOutSearch` on a histogram, for two classes or one numeric target.

The categories are then ordered by their means, and pooling some of them leaves the others in order.
So the rows are summed once and the categories are sorted once, and each further split takes one
pass over the *groups*: the categories that are not pooled, and the pool. The rows are read again
only for a split that may win, and not at all for two classes without weights.

With the rows sorted instead, CART takes 3.7 times as long to fit the Amazon access table, and 2.1
times as long to fit the flights table.
"""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memcpy, memmove, memset

from treelearn._data.ranks.sorting cimport row_of, score_key
from treelearn._train.cart.criterion cimport RowStats
from treelearn._train.numerics cimport keep_if
from treelearn._train.rows cimport Keys


@cython.final
cdef class HeldOutHistogram:
    """The groups of one column at the current node. The *target* is the first target sum."""

    def __init__(
        self, NodeRows rows, RankHistogram histogram, SplitScorer scorer, row_counts,
        Py_ssize_t max_categories
    ):
        cdef Arena arena = Arena()
        self.arena, self.rows, self.histogram, self.scorer = arena, rows, histogram, scorer
        self.criterion, self.pool_slot = scorer.criterion, max_categories
        self.row_counts = <const double*>arena.keep(row_counts)
        self.order = <uint64_t*>arena.empty(max_categories + 1, sizeof(uint64_t))
        self.group_of = <uint32_t*>arena.empty(max_categories + 1, sizeof(uint32_t))
        self.groups = <Group*>arena.empty(max_categories + 1, sizeof(Group))

    cdef bint fill(self, Py_ssize_t column) noexcept nogil:
        """Make a group of each category of a column, and return whether there are several."""
        cdef Keys keys
        if self.histogram.suits_column(self.rows, column):
            self.histogram.fill_from_codes(self.rows, column)
        else:
            self.rows.gather(column, True, &keys)
            if keys.lowest == keys.highest:
                return False
            self.histogram.fill(&keys)
        self.n_groups = self.histogram.n_occupied
        if self.n_groups == 1:
            self.histogram.clear()
            return False
        self.criterion.set_min_category_size(self.rows.n_categories[column])
        self.histogram.sort_by_mean()
        memcpy(self.order, self.histogram.slots, self.n_groups * sizeof(uint64_t))
        self.column, self.has_pool, self.has_counts, self.ranks = column, False, False, NULL
        return True

    cdef void clear(self) noexcept nogil:
        self.histogram.clear()
        if self.has_pool:
            memset(self.stats_of(self.pool_slot), 0, self.criterion.width * sizeof(double))

    cdef void scan(self) noexcept nogil:
        """Give the scorer a candidate between each two groups. Its rank is a group's slot."""
        self.scorer.add_histogram(self.histogram.stats, 0, self.order, self.n_groups - 1)

    cdef void count_observations(self) noexcept nogil:
        """Fill in `group_of` and the groups' counts. Nothing may be pooled yet."""
        cdef Py_ssize_t i
        cdef uint32_t slot, base = self.histogram.base
        cdef bint counts_rows = self.criterion.has_weights or self.row_counts != NULL
        cdef double count_per_weight = 0 if counts_rows else 1 / self.criterion.weight_scale
        for i in range(self.n_groups):
            slot = self.group_of[row_of(self.order[i])] = row_of(self.order[i])
            self.groups[slot].count = self.stats_of(slot)[0] * count_per_weight
        self.groups[self.pool_slot].count, self.has_counts = 0, True
        if not counts_rows:
            return
        cdef const uint32_t* ranks = self.list_ranks()
        for i in range(self.rows.n_rows):
            self.groups[ranks[i] - base].count += (
                self.row_counts[self.rows.rows[i]] if self.row_counts else 1
            )

    cdef bint pool_categories(self, double min_count) noexcept nogil:
        """Move the categories of a lower count to the pool, and return whether there were any."""
        cdef double* pool = self.stats_of(self.pool_slot)
        cdef const double* stats
        cdef uint64_t* order = self.order
        cdef uint64_t* pooled = self.histogram.spare
        cdef Py_ssize_t i, index, n_kept = 0, n_pooled = 0
        cdef uint32_t slot
        cdef bint is_category, is_rare
        for i in range(self.n_groups):
            order[n_kept] = pooled[n_pooled] = order[i]
            slot = row_of(order[i])
            is_category, is_rare = slot != self.pool_slot, self.groups[slot].count < min_count - 0.5
            n_kept += is_category & (not is_rare)
            n_pooled += is_category & is_rare
        cdef double count = self.groups[self.pool_slot].count, weight = pool[0], target = pool[1]
        for i in range(n_pooled):
            slot = row_of(pooled[i])
            stats, self.group_of[slot] = self.stats_of(slot), self.pool_slot
            count += self.groups[slot].count
            weight, target = weight + stats[0], target + stats[1]
            for index in range(2, self.criterion.width):
                pool[index] += stats[index]
        self.groups[self.pool_slot].count, pool[0], pool[1] = count, weight, target
        self.has_pool |= n_pooled > 0
        if not self.has_pool:
            return False
        cdef uint64_t key = score_key(
            target / weight - self.criterion.total[1] / self.criterion.total[0], self.pool_slot
        )
        index = 0
        while index < n_kept and order[index] < key:
            index += 1
        memmove(order + index + 1, order + index, (n_kept - index) * sizeof(uint64_t))
        order[index], self.n_groups = key, n_kept + 1
        return n_pooled > 0

    cdef double find_lost_fraction(self, double min_count) noexcept nogil:
        """Return the fraction of its gain that the scorer's split loses when rows are held out.

        The rules are those of `HeldOutSearch.sum_added_losses`.
        """
        if not self.has_counts:
            self.count_observations()
        cdef const double* total = self.criterion.total
        cdef const double* stats
        cdef Group* group
        cdef Py_ssize_t i, n_left = 0
        cdef double weight = 0, target = 0, right_excess = 0
        while True:
            stats, group = self.stats_of(row_of(self.order[n_left])), self.group_at(n_left)
            weight, target = weight + stats[0], target + stats[1]
            group.sign, right_excess, n_left = -1, right_excess - group.count, n_left + 1
            if row_of(self.order[n_left - 1]) == self.scorer.best.last_left:
                break
        for i in range(n_left, self.n_groups):
            group = self.group_at(i)
            group.sign, right_excess = 1, right_excess + group.count
        cdef const double* first_right = self.stats_of(row_of(self.order[n_left]))
        cdef double cut = (stats[1] / stats[0] + first_right[1] / first_right[0]) / 2
        cdef double left_mean = target / weight
        cdef double right_mean = (total[1] - target) / (total[0] - weight)
        cdef double middle = (left_mean + right_mean) / 2
        # This is the gain under squared error, divided by the difference between the means.
        cdef double gain = (right_mean - left_mean) * weight * (total[0] - weight) / total[0]
        if not 0 < gain < INFINITY:
            return 1

        # Without weights, the rows of one class are alike, so they all cross or none does.
        cdef bint are_alike = self.criterion.classes and not (
            self.criterion.has_weights or self.row_counts
        )
        cdef double larger_sign = 1 if right_excess >= 0 else -1, added = 0
        cdef double pool_sign = self.groups[self.pool_slot].sign if self.has_pool else larger_sign
        cdef double unit = self.criterion.weight_scale, margin, sign
        cdef bint is_pool, is_rare, needs_rows = False
        for i in range(self.n_groups):
            stats, group = self.stats_of(row_of(self.order[i])), self.group_at(i)
            is_pool, sign = row_of(self.order[i]) == self.pool_slot, group.sign
            # The halves allow for rounding in the counts.
            is_rare = group.count < (1.5 if is_pool else min_count + 0.5)
            added += keep_if(
                sign * (stats[1] - stats[0] * middle),
                is_rare & (sign != (larger_sign if is_pool else pool_sign))
            )
            margin = sign * (stats[1] - stats[0] * cut) - stats[0] * TIE
            if not are_alike:
                group.margin = INFINITY if is_rare else margin
                needs_rows |= not is_rare
            elif i >= n_left:
                added += keep_if(stats[1] * (1 - middle), (margin <= unit * (1 - cut)) > is_rare)
            else:
                added += keep_if((stats[0] - stats[1]) * middle, (margin <= unit * cut) > is_rare)
        if needs_rows:
            added += self.sum_crossing_rows(cut, middle)
        return max(2 * added, 0) / gain

    cdef double sum_crossing_rows(self, double cut, double middle) noexcept nogil:
        """Sum the weighted distances from `middle` of the rows whose group crosses without them."""
        cdef RowStats row_stats = self.criterion.row_stats
        cdef const uint32_t* ranks = self.list_ranks()
        cdef const Group* group
        cdef Py_ssize_t position, first
        cdef uint32_t base = self.histogram.base
        cdef double weight, target, count, total = 0
        for position in range(self.rows.n_rows):
            first = position * row_stats.n_per_row
            group = self.groups + self.group_of[ranks[position] - base]
            weight = row_stats.amounts[first]
            target = keep_if(row_stats.amounts[first + 1], row_stats.indices[first + 1] == 1)
            count = self.row_counts[self.rows.rows[position]] if self.row_counts else 1
            total += keep_if(
                group.sign * (target - weight * middle),
                group.margin * count <= group.sign * (target - weight * cut)
            )
        return total

    cdef void mark_sides(self, uint8_t* sides) noexcept nogil:
        """Write whether each rank goes right, in the split that `find_lost_fraction` last saw."""
        cdef Py_ssize_t i
        cdef uint32_t slot
        cdef const uint64_t* slots = self.histogram.slots
        cdef const uint32_t* group_of = self.group_of
        cdef const Group* groups = self.groups
        sides += self.histogram.base
        for i in range(self.histogram.n_occupied):
            slot = row_of(slots[i])
            sides[slot] = groups[group_of[slot]].sign > 0
