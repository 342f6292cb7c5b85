"""Find a node's best split."""

cimport cython
from libc.string cimport memcpy, memset

from treelearn._data.ranks.sorting cimport rank_of, row_of
from treelearn._train.cart.small_node_search cimport FEW_ROWS, LANES, MAX_SETTLED_ROWS
from treelearn._train.cart.random_cuts cimport draw_test, rank_by_side, sum_left_pair
from treelearn._train.cart.bounded_search cimport MIN_SIFTED_ROWS
from treelearn._train.cart.criterion cimport (
    ABSOLUTE_ERROR, ENTROPY, MAX_EXHAUSTIVE_CATEGORIES, PADDING, PAIR, add_row
)
from treelearn._train.rows cimport add_column, has_column
from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._runtime.seeded cimport draw_below, draw_bits

import numpy as np

from treelearn._data.ranks.ranks import starts_of


cdef extern from "treelearn/_runtime/simd.h" nogil:
    int tl_lowest_bit(uint64_t word)

cdef enum:
    NO_RANK = 0x7FFFFFFF
    # A table of more ranks than this misses the first-category cache.
    MAX_UNSIFTED_SPAN = 1024


cdef inline Py_ssize_t count_below(
    const uint64_t* items, Py_ssize_t n, uint32_t rank
) noexcept nogil:
    cdef Py_ssize_t middle, low = 0
    while low < n:
        middle = (low + n) // 2
        if rank_of(items[middle]) < rank:
            low = middle + 1
        else:
            n = middle
    return low


@cython.final
cdef class SplitSearch:
    def __init__(self, NodeRows rows, NodeSummary node, ranks, settings, uint64_t seed):
        self.arena, self.rows, self.node = Arena(), rows, node
        self.max_features, self.random_state = settings.max_features, seed
        self.cuts = CutList(node, settings)
        self.is_blind = settings.is_blind
        if settings.has_random_cuts:
            self.tests = <RandomTest*>self.arena.empty(rows.n_columns, sizeof(RandomTest))
        elif settings.directions is None:
            self.few, self.sieve = SmallNodeSearch(rows, node, self.cuts), BoundedSearch(rows, node, self.cuts)
        # Missing is one more rank, and one more category.
        cdef Py_ssize_t max_categories = ranks.n_categories.max() + 1
        self.table = RankHistogram(
            node,
            max(ranks.n_ranks.max() + 1, 2),
            max(max_categories * PADDING, MAX_EXHAUSTIVE_CATEGORIES * node.max_width),
        )
        if max_categories:
            self.categories = CategoryOrder(node, rows.max_rows, max_categories)
            starts = starts_of(np.minimum(ranks.n_categories + 1, rows.max_rows))
            self.order_start = <const int64_t*>self.arena.keep(starts)
            self.orders = <uint32_t*>self.arena.empty(starts[rows.n_columns], sizeof(uint32_t))
            self.n_ordered = <uint32_t*>self.arena.empty(rows.n_columns, sizeof(uint32_t))
        columns = np.arange(rows.n_columns) if settings.columns is None else settings.columns
        self.n_candidates = len(columns)
        self.is_one_of_many = settings.is_one_of_many
        if self.is_one_of_many or min(self.max_features, len(columns)) < rows.n_columns:
            self.shuffled = <int32_t*>self.arena.keep(columns.astype(np.int32))

    cdef int find(self, uint64_t* constant, Bounds bounds) except -1 nogil:
        """Whether the open node has a split. Columns found constant join that set."""
        cdef Py_ssize_t at, other, column, n_cells, n_columns = self.n_candidates
        cdef bint is_sparse = self.rows.is_sparse, has_varied = False
        # Every cut of two rows is the same cut.
        cdef bint needs_one = self.rows.n_rows == 2 and not self.cuts.directions
        if not self.is_blind:
            self.node.fill_terms()
        self.has_few_rows = (
            self.few is not None and self.rows.n_rows <= FEW_ROWS and self.node.width == PAIR
        )
        cdef Py_ssize_t last_check = 0
        if self.has_few_rows and self.rows.n_rows <= MAX_SETTLED_ROWS:
            self.few.ceiling, last_check = -1, min(self.max_features, n_columns) - LANES
        self.cuts.start_node(bounds)
        self.node.seed = draw_bits(&self.random_state)
        if is_sparse:
            self.rows.group_entries()
            n_columns = n_columns if self.shuffled else self.rows.n_stored
        for at in range(n_columns):
            if has_varied and (needs_one or at >= self.max_features):
                break
            if at < last_check and self.few.n_lanes == LANES and self.few.settles():
                break
            if self.shuffled:
                other = at
                if self.is_one_of_many or self.max_features < n_columns:
                    other += draw_below(&self.random_state, n_columns - at)
                column = self.shuffled[other]
                self.shuffled[other], self.shuffled[at] = self.shuffled[at], column
            else:
                column = rank_of(self.rows.stored[at]) if is_sparse else at
            if is_sparse:
                if self.rows.n_entries[column]:
                    has_varied |= self.examine(column)
            elif not has_column(constant, column):
                if self.examine(column):
                    has_varied = True
                else:
                    add_column(constant, column)
            n_cells = self.rows.n_entries[column] + 1 if is_sparse else self.rows.n_rows
            poll_interrupts(&self.unpolled, n_cells * self.node.width // 2)
        if self.has_few_rows:
            self.few.score()
        self.cuts.score()
        return self.cuts.best.gain >= 0

    cdef bint examine(self, Py_ssize_t column) noexcept nogil:
        """Add a column's cuts to the list. Returns whether it has more than one value."""
        cdef Keys keys
        if self.has_few_rows:
            return self.few.add(column)
        if not (self.tests or self.needs_all_keys(column)):
            if self.table.suits_column(self.rows, column):
                return self.scan_codes(column)
        self.rows.gather(column, not (self.is_blind or self.needs_all_keys(column)), &keys)
        if keys.lowest == keys.highest:
            return False
        if self.tests:
            self.scan_random(column, &keys)
        elif self.rows.n_categories[column] >= 0:
            self.scan_categories(column, &keys)
        else:
            self.scan_ranks(column, &keys, self.rows.n_ranks[column])
        return True

    cdef bint scan_codes(self, Py_ssize_t column) noexcept nogil:
        self.table.count_column(self.rows, column)
        cdef Py_ssize_t last = self.table.n_groups - 1
        if last == 0:
            self.table.clear()
        elif self.rows.n_categories[column] >= 0:
            self.scan_counted_categories(column)
        else:
            self.scan_counted(column, row_of(self.table.slots[last]) == self.rows.n_ranks[column])
        return last > 0

    cdef void scan_random(self, Py_ssize_t column, Keys* keys) noexcept nogil:
        self.tests[column] = draw_test(self.rows, column, keys, self.node.seed)
        if self.is_blind:
            self.cuts.best.column, self.cuts.best.gain = column, 0
        elif self.node.width == PAIR:
            self.cuts.start_scan(column, False)
            sum_left_pair(self.tests + column, keys, self.node, self.cuts.running)
            self.cuts.add_cut(0)
        else:
            rank_by_side(self.tests + column, keys)
            self.scan_ranks(column, keys, NO_RANK)

    cdef bint needs_all_keys(self, Py_ssize_t column) noexcept nogil:
        return self.node.criterion == ABSOLUTE_ERROR or (
            self.rows.n_categories[column] >= 0 and not self.has_exact_order()
        )

    cdef bint has_exact_order(self) noexcept nogil:
        if self.node.n_outputs > 1 or self.node.criterion == ABSOLUTE_ERROR:
            return False
        return self.node.n_channels == 1 + (self.node.criterion == ENTROPY)

    cdef bint tries_all_subsets(self) noexcept nogil:
        return (
            self.categories.n_categories <= MAX_EXHAUSTIVE_CATEGORIES
            and self.node.criterion != ABSOLUTE_ERROR
            and self.node.trusted_category_size == 0
        )

    cdef void scan_ranks(self, Py_ssize_t column, Keys* keys, uint32_t missing) noexcept nogil:
        """Missing ranks last, so one scan has it on the right and alone. Another has it left."""
        cdef bint has_missing = keys.highest == missing
        self.cuts.start_scan(column, False)
        if self.node.criterion == ABSOLUTE_ERROR:
            self.rows.sort(keys)
            self.scan_medians(column, keys, has_missing)
        elif self.table.suits(keys) and not (
            keys.highest - keys.lowest > MAX_UNSIFTED_SPAN and self.suits_sieve(keys)
            and not has_missing
        ):
            self.table.count(keys)
            self.scan_counted(column, has_missing)
        elif self.suits_sieve(keys) and not has_missing:
            self.sieve.scan(keys)
        else:
            self.rows.sort(keys)
            self.scan_sorted(column, keys, has_missing)

    cdef bint suits_sieve(self, const Keys* keys) noexcept nogil:
        return (
            self.sieve is not None
            and self.node.width == PAIR
            and keys.n >= MIN_SIFTED_ROWS
            and keys.omitted < 0
            and not keys.is_sorted
        )

    cdef void scan_counted(self, Py_ssize_t column, bint has_missing) noexcept nogil:
        self.cuts.start_scan(column, False)
        cdef const double* cells = self.table.cells
        cdef const uint64_t* slots = self.table.slots
        cdef Py_ssize_t last = self.table.n_groups - 1
        self.cuts.add_groups(cells, self.table.base, slots, last)
        if has_missing and last > 1:
            self.cuts.start_scan(column, True)
            self.cuts.add_groups(cells, self.table.base, slots + last, 1)
            self.cuts.drop_last()
            self.cuts.add_groups(cells, self.table.base, slots, last - 1)
        self.table.clear()

    cdef void scan_sorted(
        self, Py_ssize_t column, const Keys* keys, bint has_missing
    ) noexcept nogil:
        cdef double* rest = self.table.sum_omitted(keys) if keys.omitted >= 0 else NULL
        self.add_sorted(keys.items, keys.n, rest, keys.omitted)
        if not has_missing:
            return
        cdef Py_ssize_t n_known = count_below(keys.items, keys.n, keys.highest)
        cdef bint omits_missing = keys.omitted == keys.highest
        self.cuts.start_scan(column, True)
        self.add_sorted(
            keys.items + n_known, keys.n - n_known, rest if omits_missing else NULL, keys.omitted
        )
        self.add_sorted(keys.items, n_known, NULL if omits_missing else rest, keys.omitted)

    cdef void add_sorted(
        self, const uint64_t* items, Py_ssize_t n, const double* rest, uint32_t rest_rank
    ) noexcept nogil:
        """Add sorted keys, and any omitted rows in their place, with no cut after the last."""
        cdef Py_ssize_t n_before = 0
        if rest:
            n_before = count_below(items, n, rest_rank)
            self.cuts.add_keys(items, n_before)
            self.cuts.add_cell(rest, -1, rest_rank)
        self.cuts.add_keys(items + n_before, n - n_before)
        self.cuts.drop_last()

    cdef void scan_medians(
        self, Py_ssize_t column, const Keys* keys, bint has_missing
    ) noexcept nogil:
        self.cuts.add_median_keys(keys.items, 0)
        if not has_missing:
            return
        cdef Py_ssize_t n_known = count_below(keys.items, keys.n, keys.highest)
        cdef Py_ssize_t n_missing = keys.n - n_known
        cdef uint64_t* rotated = self.rows.other_buffer(keys)
        memcpy(rotated, keys.items + n_known, n_missing * sizeof(uint64_t))
        memcpy(rotated + n_missing, keys.items, n_known * sizeof(uint64_t))
        self.cuts.start_scan(column, True)
        self.cuts.add_median_keys(rotated, n_missing)

    cdef void scan_categories(self, Py_ssize_t column, Keys* keys) noexcept nogil:
        """Missing is a category like any other."""
        if self.has_exact_order():
            self.table.count(keys)
            self.scan_counted_categories(column)
            return
        self.node.set_trust(self.rows.n_categories[column])
        self.cuts.start_scan(column, False)
        self.rows.sort(keys)
        self.categories.find_categories(keys.items)
        if self.tries_all_subsets():
            self.scan_subsets(keys)
            return
        cdef uint64_t* arranged = self.rows.other_buffer(keys)
        self.categories.arrange(keys.items, arranged)
        if self.node.criterion == ABSOLUTE_ERROR:
            self.cuts.add_median_keys(arranged, 0)
        else:
            self.add_sorted(arranged, keys.n, NULL, NO_RANK)

    cdef void scan_counted_categories(self, Py_ssize_t column) noexcept nogil:
        self.node.set_trust(self.rows.n_categories[column])
        self.table.sort_by_mean()
        cdef uint32_t* order = self.orders + self.order_start[column]
        cdef Py_ssize_t at
        self.n_ordered[column] = self.table.n_groups
        for at in range(self.table.n_groups):
            order[at] = self.table.base + row_of(self.table.slots[at])
        self.scan_counted(column, False)

    cdef void scan_subsets(self, const Keys* keys) noexcept nogil:
        """In Gray code order one category changes sides at each step. The last stays right."""
        cdef Py_ssize_t category, at, width = self.node.width, n_free = self.categories.n_categories - 1
        cdef uint32_t step, left = 0
        for category in range(n_free):
            for at in range(self.categories.first_key[category], self.categories.first_key[category + 1]):
                add_row(self.node.terms, row_of(keys.items[at]), self.table.cells + category * width)
        for step in range(1, <uint32_t>1 << n_free):
            category = tl_lowest_bit(step)
            left ^= 1 << category
            self.cuts.add_cell(
                self.table.cells + category * width, 1 if (left >> category) & 1 else -1, left
            )
        memset(self.table.cells, 0, n_free * width * sizeof(double))
