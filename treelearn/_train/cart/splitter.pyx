"""Find the best split of a node, by scanning each of its columns.

A scan passes the node's rows to `SplitScorer` in order of rank. The splitter chooses the cheapest
way to get that order for each column: a histogram if the ranks are few, and sorted keys otherwise.
`SmallNodeSearch` and `BoundedSearch` are fast paths that find the same split. Outside forests,
`HeldOutSearch` takes the columns of many categories.

Missing values have the highest rank. In a numeric column, a first scan therefore keeps them on the
right, and ends by separating them from all other values. A second scan starts with them on the
left. In a categorical column, they are one more category.
"""

cimport cython
from libc.string cimport memcpy, memset

from treelearn._data.ranks.sorting cimport rank_of, row_of
from treelearn._train.cart.small_node_search cimport (
    MAX_EARLY_EXIT_ROWS, MAX_SCANS, MAX_SMALL_NODE_ROWS
)
from treelearn._train.cart.random_splits cimport (
    MAX_COMPARED_ROWS, MAX_PREFETCHED_ROWS, MAX_WAITING, MIN_SAMPLED_RANKS, draw_split,
    rank_by_side, sampling_shift, sum_left_pair
)
from treelearn._train.cart.bounded_search cimport MIN_BOUNDED_ROWS
from treelearn._train.cart.criterion cimport (
    ABSOLUTE_ERROR, MAX_EXHAUSTIVE_CATEGORIES, PADDING, PAIR, add_row
)
from treelearn._train.rows cimport add_column, has_column
from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._runtime.splitmix cimport draw_below, draw_bits

import numpy as np

from treelearn._data.ranks.ranks import starts_of


cdef extern from "treelearn/_runtime/simd.h" nogil:
    int tl_lowest_bit(uint64_t word)
    void prefetch "TL_PREFETCH"(const void* address)

cdef enum:
    NO_RANK = 0x7FFFFFFF  # No row has this rank.
    # A histogram of more ranks than this misses the L1 cache, so a bounded search is preferred.
    MAX_CACHED_SPAN = 1024


cdef inline Py_ssize_t count_below(
    const uint64_t* items, Py_ssize_t n, uint32_t rank
) noexcept nogil:
    """Return how many of some sorted keys have a rank below `rank`."""
    cdef Py_ssize_t middle, low = 0
    while low < n:
        middle = (low + n) // 2
        if rank_of(items[middle]) < rank:
            low = middle + 1
        else:
            n = middle
    return low


@cython.final
cdef class Splitter:
    """The search for the best split of the current node."""

    def __init__(self, NodeRows rows, Criterion criterion, ranks, counts, settings, uint64_t seed):
        self.arena, self.rows, self.criterion = Arena(), rows, criterion
        self.max_features, self.random_state = settings.max_features, seed
        self.scorer = SplitScorer(criterion, settings)
        self.skips_scoring = settings.skips_scoring
        # Missing values take one more rank, or one more category.
        cdef Py_ssize_t max_categories = ranks.n_categories.max() + 1
        if settings.has_random_splits:
            self.prepare_random_splits(ranks)
        elif settings.directions is None:
            self.small_search = SmallNodeSearch(rows, criterion, self.scorer, max_categories)
            self.bounded_search = BoundedSearch(rows, criterion, self.scorer)
        self.histogram = RankHistogram(
            criterion,
            max(ranks.n_ranks.max() + 1, 2),
            max(max_categories * PADDING, MAX_EXHAUSTIVE_CATEGORIES * criterion.max_width),
        )
        if max_categories:
            self.categories = CategoryOrder(criterion, rows.max_rows, max_categories)
            starts = starts_of(np.minimum(ranks.n_categories + 1, rows.max_rows))
            self.order_start = <const int64_t*>self.arena.keep(starts)
            self.orders = <uint32_t*>self.arena.empty(starts[rows.n_columns], sizeof(uint32_t))
            self.n_ordered = <uint32_t*>self.arena.empty(rows.n_columns, sizeof(uint32_t))
        columns = np.arange(rows.n_columns) if settings.columns is None else settings.columns
        self.n_allowed_columns = len(columns)
        self.in_forest = settings.in_forest
        if self.in_forest or min(self.max_features, len(columns)) < rows.n_columns:
            self.shuffled = <int32_t*>self.arena.keep(columns.astype(np.int32))
        # Only small nodes skip columns, and skipping them also skips their draws. The copies of a
        # row would then give another tree than its weight does, except that forests merge copies.
        self.may_skip_columns = self.in_forest or self.max_features >= len(columns)
        if (
            max_categories - 1 > MAX_EXHAUSTIVE_CATEGORIES
            and rows.n_columns > 1
            and not (self.in_forest or settings.has_random_splits)
        ):
            self.held_out_search = HeldOutSearch(
                rows, self.categories, self.histogram, self.scorer, counts, columns, max_categories,
                settings
            )

    cdef prepare_random_splits(self, ranks):
        """Make room for the random splits, and sample the values of the columns that have many."""
        cdef Py_ssize_t column, n_ranks, start, step, n_columns = self.rows.n_columns
        self.random_splits = <RandomSplit*>self.arena.empty(n_columns, sizeof(RandomSplit))
        self.sampled_values = <const double**>self.arena.zeros(n_columns, sizeof(double*))
        if self.rows.max_rows < MIN_SAMPLED_RANKS or self.rows.lowest != self.rows.highest:
            return
        for column in range(n_columns):
            n_ranks = self.rows.n_ranks[column]
            if self.rows.n_categories[column] < 0 and n_ranks >= MIN_SAMPLED_RANKS:
                start, step = self.rows.value_start[column], 1 << sampling_shift(self.rows, column)
                values = ranks.lowest[start : start + n_ranks : step].copy()
                self.sampled_values[column] = <const double*>self.arena.keep(values)
                if not (self.waiting or self.skips_scoring):
                    self.waiting = <WaitingColumn*>self.arena.empty(
                        MAX_WAITING, sizeof(WaitingColumn)
                    )

    cdef int find_split(self, uint64_t* constant, Bounds bounds) except -1 nogil:
        """Search the current node, and return whether `scorer.best` holds a split.

        `constant` is the set of columns known to be constant in the node. They are skipped, and any
        others that turn out to be constant are added.
        """
        cdef Py_ssize_t i, other, column, n_columns = self.n_allowed_columns
        cdef bint is_sparse = self.rows.is_sparse, found_usable = False, is_settled = False
        cdef bint has_last_columns = (
            self.held_out_search is not None and self.held_out_search.n_last
        )
        # Every split of two rows has the same gain, so the first column that varies wins.
        cdef bint needs_one_column = (
            self.may_skip_columns and self.rows.n_rows == 2 and not self.scorer.directions
        )
        if not self.skips_scoring:
            self.criterion.fill_row_stats()
        self.is_small_node = (
            self.small_search is not None
            and self.rows.n_rows <= MAX_SMALL_NODE_ROWS
            and self.criterion.width == PAIR
        )
        # An early exit is worth checking for only while a whole batch of columns remains.
        cdef Py_ssize_t last_check = 0
        if self.may_skip_columns and self.is_small_node and self.rows.n_rows <= MAX_EARLY_EXIT_ROWS:
            self.small_search.gain_bound = -1
            last_check = min(self.max_features, n_columns) - MAX_SCANS
        self.scorer.start_node(bounds)
        if self.held_out_search is not None:
            self.held_out_search.start_node(bounds)
        self.criterion.seed = draw_bits(&self.random_state)
        if is_sparse:
            self.rows.group_entries()
            n_columns = n_columns if self.shuffled else self.rows.n_stored
        for i in range(n_columns):
            is_settled = (found_usable and needs_one_column) or (
                i < last_check
                and self.small_search.n_scans == MAX_SCANS
                and self.small_search.has_reached_bound()
            )
            if is_settled or (found_usable and i >= self.max_features):
                break
            if self.shuffled:
                # This is one step of a Fisher-Yates shuffle.
                other = i
                if self.in_forest or self.max_features < n_columns:
                    other += draw_below(&self.random_state, n_columns - i)
                column = self.shuffled[other]
                self.shuffled[other], self.shuffled[i] = self.shuffled[i], column
            else:
                column = rank_of(self.rows.stored[i]) if is_sparse else i
            if not self.holds_out(column):
                found_usable |= self.visit_column(column, constant)
            elif not has_last_columns and self.visit_column(column, constant):
                # More columns are drawn after one that has no held-out gain, as after a constant.
                found_usable |= self.held_out_search.best.gain > self.criterion.tolerance
        self.score_pending()
        if has_last_columns and not is_settled:
            self.scan_last_columns(constant)
        if self.held_out_search is not None:
            self.held_out_search.finish_node()
        return self.scorer.best.gain >= 0

    cdef int scan_last_columns(self, uint64_t* constant) except -1 nogil:
        """Scan the columns of many categories, unless the others have left no loss to remove."""
        cdef Py_ssize_t i
        if self.scorer.is_beaten_by(self.criterion.scaled_loss):
            for i in range(self.held_out_search.n_last):
                self.visit_column(self.held_out_search.last_columns[i], constant)
        return 0

    cdef inline int visit_column(self, Py_ssize_t column, uint64_t* constant) except -1 nogil:
        """Scan a column unless it is known to be constant, and return whether it varies."""
        cdef bint varies
        cdef Py_ssize_t n_cells = self.rows.n_rows
        if self.rows.is_sparse:
            varies = self.rows.n_entries[column] and self.scan_column(column)
            n_cells = self.rows.n_entries[column] + 1
        else:
            varies = not has_column(constant, column) and self.scan_column(column)
            if not varies:
                add_column(constant, column)
        poll_interrupts(&self.unpolled, n_cells * self.criterion.width // 2)
        return varies

    cdef void score_pending(self) noexcept nogil:
        """Score the candidates that are waiting, so that `scorer.best` is up to date."""
        if self.is_small_node:
            self.small_search.score()
        elif self.n_waiting:
            self.scan_waiting()
        self.scorer.score()

    cdef bint scan_column(self, Py_ssize_t column) noexcept nogil:
        """Add a column's candidates to the scorer, and return whether the column varies."""
        cdef Keys keys
        if self.holds_out(column):
            self.score_pending()
            return self.held_out_search.add_column(column)
        if self.is_small_node:
            return self.small_search.add_column(column)
        if not (self.random_splits or self.needs_all_keys(column)):
            if self.histogram.suits_column(self.rows, column):
                return self.scan_codes(column)
        self.rows.gather(column, not (self.skips_scoring or self.needs_all_keys(column)), &keys)
        if keys.lowest == keys.highest:
            return False
        if self.waiting and self.rows.n_rows <= MAX_COMPARED_ROWS:
            self.queue_random(column, &keys)
        elif self.random_splits:
            self.scan_random(column, &keys)
        elif self.rows.n_categories[column] >= 0:
            self.scan_categories(column, &keys)
        else:
            self.scan_ranks(column, &keys, self.rows.n_ranks[column])
        return True

    cdef bint scan_codes(self, Py_ssize_t column) noexcept nogil:
        """Scan a column through a histogram filled with no keys, and return whether it varies."""
        self.histogram.fill_from_codes(self.rows, column)
        cdef Py_ssize_t last = self.histogram.n_occupied - 1
        if last == 0:
            self.histogram.clear()
        elif self.rows.n_categories[column] >= 0:
            self.scan_category_histogram(column)
        else:
            self.scan_histogram(
                column, row_of(self.histogram.slots[last]) == self.rows.n_ranks[column]
            )
        return last > 0

    cdef void queue_random(self, Py_ssize_t column, const Keys* keys) noexcept nogil:
        """Prefetch the values that a column's random split needs, and keep its keys for later."""
        if self.n_waiting == MAX_WAITING:
            self.scan_waiting()
        cdef WaitingColumn* waiting = self.waiting + self.n_waiting
        waiting.column, waiting.keys = column, keys[0]
        waiting.keys.items = <uint64_t*>memcpy(waiting.items, keys.items, keys.n * sizeof(uint64_t))
        self.n_waiting += 1
        if self.rows.n_categories[column] >= 0:
            return
        cdef const double* values = self.rows.lowest + self.rows.value_start[column]
        cdef Py_ssize_t i
        prefetch(values + keys.lowest)
        prefetch(values + keys.highest)
        for i in range(keys.n if 2 < keys.n <= MAX_PREFETCHED_ROWS else 0):
            prefetch(values + rank_of(keys.items[i]))

    cdef void scan_waiting(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n_waiting):
            self.scan_random(self.waiting[i].column, &self.waiting[i].keys)
        self.n_waiting = 0

    cdef void scan_random(self, Py_ssize_t column, Keys* keys) noexcept nogil:
        """Draw one random split of a column, and make it a candidate."""
        self.random_splits[column] = draw_split(
            self.rows, column, keys, self.sampled_values[column], self.criterion.seed
        )
        if self.skips_scoring:
            self.scorer.best.column, self.scorer.best.gain = column, 0
        elif self.criterion.width == PAIR:
            self.scorer.start_scan(column, False)
            sum_left_pair(self.random_splits + column, keys, self.criterion, self.scorer.running)
            self.scorer.add_candidate(0)
        else:
            rank_by_side(self.random_splits + column, keys)
            self.scan_ranks(column, keys, NO_RANK)

    cdef bint needs_all_keys(self, Py_ssize_t column) noexcept nogil:
        """Return whether a column's scan needs keys even for the rows of its most common rank."""
        return self.criterion.kind == ABSOLUTE_ERROR or (
            self.rows.n_categories[column] >= 0 and not self.criterion.has_exact_order()
        )

    cdef bint tries_all_subsets(self) noexcept nogil:
        """Return whether every subset of the categories just found is tried."""
        return (
            self.categories.n_categories <= MAX_EXHAUSTIVE_CATEGORIES
            and self.criterion.kind != ABSOLUTE_ERROR
            and self.criterion.min_category_size == 0
        )

    cdef void scan_ranks(self, Py_ssize_t column, Keys* keys, uint32_t missing) noexcept nogil:
        """Scan an ordered column by the method that suits its keys."""
        cdef bint has_missing = keys.highest == missing
        self.scorer.start_scan(column, False)
        if self.criterion.kind == ABSOLUTE_ERROR:
            self.rows.sort(keys)
            self.scan_medians(column, keys, has_missing)
        elif self.histogram.suits(keys) and not (
            keys.highest - keys.lowest > MAX_CACHED_SPAN and self.suits_bounded_search(keys)
            and not has_missing
        ):
            self.histogram.fill(keys)
            self.scan_histogram(column, has_missing)
        elif self.suits_bounded_search(keys) and not has_missing:
            self.bounded_search.scan(keys)
        else:
            self.rows.sort(keys)
            self.scan_sorted(column, keys, has_missing)

    cdef bint suits_bounded_search(self, const Keys* keys) noexcept nogil:
        """Return whether `BoundedSearch` can take these keys, and would save a large sort."""
        return (
            self.bounded_search is not None
            and self.criterion.width == PAIR
            and keys.n >= MIN_BOUNDED_ROWS
            and keys.omitted < 0
            and not keys.is_sorted
        )

    cdef void scan_histogram(self, Py_ssize_t column, bint has_missing) noexcept nogil:
        """Scan the filled histogram, again with missing values on the left, and clear it."""
        self.scorer.start_scan(column, False)
        cdef const double* stats = self.histogram.stats
        cdef const uint64_t* slots = self.histogram.slots
        cdef Py_ssize_t last = self.histogram.n_occupied - 1
        self.scorer.add_histogram(stats, self.histogram.base, slots, last)
        if has_missing and last > 1:
            self.scorer.start_scan(column, True)
            self.scorer.add_histogram(stats, self.histogram.base, slots + last, 1)
            self.scorer.drop_last()
            self.scorer.add_histogram(stats, self.histogram.base, slots, last - 1)
        self.histogram.clear()

    cdef void scan_sorted(
        self, Py_ssize_t column, const Keys* keys, bint has_missing
    ) noexcept nogil:
        """Scan sorted keys, and again with the missing values on the left if there are any."""
        cdef double* omitted_stats = self.histogram.sum_omitted(keys) if keys.omitted >= 0 else NULL
        self.add_sorted(keys.items, keys.n, omitted_stats, keys.omitted)
        if not has_missing:
            return
        cdef Py_ssize_t n_present = count_below(keys.items, keys.n, keys.highest)
        cdef bint omits_missing = keys.omitted == keys.highest
        self.scorer.start_scan(column, True)
        self.add_sorted(
            keys.items + n_present, keys.n - n_present, omitted_stats if omits_missing else NULL,
            keys.omitted
        )
        self.add_sorted(
            keys.items, n_present, NULL if omits_missing else omitted_stats, keys.omitted
        )

    cdef void add_sorted(
        self, const uint64_t* items, Py_ssize_t n, const double* omitted_stats,
        uint32_t omitted_rank
    ) noexcept nogil:
        """Add sorted keys to the current scan, with no candidate after the last.

        `omitted_stats`, unless NULL, is the negated stats of the rows that have no key. They are
        added at their rank.
        """
        cdef Py_ssize_t n_before = 0
        if omitted_stats:
            n_before = count_below(items, n, omitted_rank)
            self.scorer.add_keys(items, n_before)
            self.scorer.add_stats(omitted_stats, -1, omitted_rank)
        self.scorer.add_keys(items + n_before, n - n_before)
        self.scorer.drop_last()

    cdef void scan_medians(
        self, Py_ssize_t column, const Keys* keys, bint has_missing
    ) noexcept nogil:
        """Do what `scan_sorted` does, under absolute error."""
        self.scorer.add_median_keys(keys.items, 0)
        if not has_missing:
            return
        cdef Py_ssize_t n_present = count_below(keys.items, keys.n, keys.highest)
        cdef Py_ssize_t n_missing = keys.n - n_present
        cdef uint64_t* rotated = self.rows.other_buffer(keys)
        memcpy(rotated, keys.items + n_present, n_missing * sizeof(uint64_t))
        memcpy(rotated + n_missing, keys.items, n_present * sizeof(uint64_t))
        self.scorer.start_scan(column, True)
        self.scorer.add_median_keys(rotated, n_missing)

    cdef void scan_categories(self, Py_ssize_t column, Keys* keys) noexcept nogil:
        """Scan a categorical column in an exact order, by all subsets, or in a heuristic order."""
        if self.criterion.has_exact_order():
            self.histogram.fill(keys)
            self.scan_category_histogram(column)
            return
        self.criterion.set_min_category_size(self.rows.n_categories[column])
        self.scorer.start_scan(column, False)
        self.rows.sort(keys)
        self.categories.find_categories(keys.items)
        if self.tries_all_subsets():
            self.scan_subsets(keys)
            return
        cdef uint64_t* arranged = self.rows.other_buffer(keys)
        self.categories.arrange(keys.items, arranged)
        if self.criterion.kind == ABSOLUTE_ERROR:
            self.scorer.add_median_keys(arranged, 0)
        else:
            self.add_sorted(arranged, keys.n, NULL, NO_RANK)

    cdef void scan_category_histogram(self, Py_ssize_t column) noexcept nogil:
        """Order the filled histogram's categories by their mean, record that order, and scan it."""
        self.criterion.set_min_category_size(self.rows.n_categories[column])
        self.histogram.sort_by_mean()
        cdef uint32_t* order = self.orders + self.order_start[column]
        cdef Py_ssize_t i
        self.n_ordered[column] = self.histogram.n_occupied
        for i in range(self.histogram.n_occupied):
            order[i] = self.histogram.base + row_of(self.histogram.slots[i])
        self.scan_histogram(column, False)

    cdef void scan_subsets(self, const Keys* keys) noexcept nogil:
        """Make every subset of the categories a candidate.

        The subsets come in Gray code order, so one category changes sides at each step. The last
        category stays on the right, since mirrored subsets are the same split.
        """
        cdef Py_ssize_t category, i, width = self.criterion.width
        cdef Py_ssize_t n_free = self.categories.n_categories - 1
        cdef uint32_t step, left = 0
        for category in range(n_free):
            for i in range(
                self.categories.first_key[category], self.categories.first_key[category + 1]
            ):
                add_row(
                    self.criterion.row_stats, row_of(keys.items[i]),
                    self.histogram.stats + category * width
                )
        for step in range(1, <uint32_t>1 << n_free):
            category = tl_lowest_bit(step)
            left ^= 1 << category
            self.scorer.add_stats(
                self.histogram.stats + category * width, 1 if (left >> category) & 1 else -1, left
            )
        memset(self.histogram.stats, 0, n_free * width * sizeof(double))
