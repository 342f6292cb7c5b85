"""Find a node's best split, and then give each of its rows a side."""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from treelearn._data.sorting cimport make_key, midpoint, rank_of, row_of
from treelearn._grow.cart.cuts cimport Cut
from treelearn._grow.cart.random_cuts cimport RandomTest, draw_test, rank_by_side, sends_right
from treelearn._grow.rows cimport add_column, has_column
from treelearn._grow.cart.summary cimport ABSOLUTE_ERROR, ENTROPY, PADDING, add_row
from treelearn._model.nodes cimport LEVELS, THRESHOLD, Node
from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._runtime.seeded cimport draw_below, draw_bits, draw_uniform

import numpy as np


cdef extern from "treelearn/_runtime/simd.h" nogil:
    int tl_lowest_bit(uint64_t word)

cdef enum:
    MAX_EXHAUSTIVE_LEVELS = 10
    # A level of this size in a node is ordered by its mean, however many levels there are.
    MAX_TRUSTED_SIZE = 200
    NO_RANK = 0x7FFFFFFF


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
        self.max_features, self.has_random_cuts = settings.max_features, settings.has_random_cuts
        self.random_state = seed
        self.cuts = CutList(node, settings)
        # Missing is one more rank, and one more level.
        cdef Py_ssize_t max_levels = ranks.n_levels.max() + 1
        self.table = GroupTable(
            node,
            max(ranks.n_ranks.max() + 1, 2),
            max(max_levels * PADDING, MAX_EXHAUSTIVE_LEVELS * node.max_width),
        )
        if max_levels:
            self.levels = LevelOrder(node, rows.max_rows, max_levels)
            self.level_goes_right = <uint8_t*>self.arena.empty(max_levels, sizeof(uint8_t))
        columns = np.arange(rows.n_columns) if settings.columns is None else settings.columns
        self.n_candidates = len(columns)
        self.is_one_of_many = settings.is_one_of_many
        if self.is_one_of_many or min(self.max_features, len(columns)) < rows.n_columns:
            self.shuffled = <int32_t*>self.arena.keep(columns.astype(np.int32))

    cdef int find(self, uint64_t* constant, Bounds bounds) except -1 nogil:
        """Whether the open node has a split. Columns found constant join that set."""
        cdef Py_ssize_t at, other, column, n_columns = self.n_candidates
        cdef bint is_sparse = self.rows.is_sparse, has_varied = False
        # Every cut of two rows is the same cut.
        cdef bint needs_one = self.rows.n_rows == 2 and not self.cuts.directions
        self.node.fill_terms()
        self.cuts.start_node(bounds)
        self.node.seed = draw_bits(&self.random_state)
        if is_sparse:
            self.rows.group_entries()
            n_columns = n_columns if self.shuffled else self.rows.n_stored
        for at in range(n_columns):
            if has_varied and (needs_one or at >= self.max_features):
                break
            if self.shuffled:
                other = at
                if self.is_one_of_many or self.max_features < n_columns:
                    other += draw_below(&self.random_state, n_columns - at)
                column = self.shuffled[other]
                self.shuffled[other], self.shuffled[at] = self.shuffled[at], column
            else:
                column = rank_of(self.rows.stored[at]) if is_sparse else at
            if is_sparse or not has_column(constant, column):
                has_varied |= self.examine(column, constant)
        self.cuts.score()
        return self.cuts.best.gain >= 0

    cdef int examine(self, Py_ssize_t column, uint64_t* constant) except -1 nogil:
        """Add a column's cuts to the list. Returns whether it has more than one value."""
        cdef Keys keys
        cdef RandomTest test
        self.rows.gather(column, not self.needs_all_keys(column), &keys)
        poll_interrupts(&self.unpolled, keys.n * self.node.width // 2)
        if keys.lowest == keys.highest:
            if not self.rows.is_sparse:
                add_column(constant, column)
            return False
        if self.has_random_cuts:
            test = draw_test(self.rows, column, &keys, self.node.seed)
            rank_by_side(&test, &keys)
            self.scan_ranks(column, &keys, NO_RANK)
        elif self.rows.n_levels[column] >= 0:
            self.scan_levels(column, &keys)
        else:
            self.scan_ranks(column, &keys, self.rows.n_ranks[column])
        return True

    cdef bint needs_all_keys(self, Py_ssize_t column) noexcept nogil:
        return self.node.criterion == ABSOLUTE_ERROR or (
            self.rows.n_levels[column] >= 0 and not self.has_exact_order()
        )

    cdef bint has_exact_order(self) noexcept nogil:
        if self.node.n_outputs > 1 or self.node.criterion == ABSOLUTE_ERROR:
            return False
        return self.node.n_channels == 1 + (self.node.criterion == ENTROPY)

    cdef void set_trust(self, Py_ssize_t column) noexcept nogil:
        """The more levels there are, the more noise their order can fit, so the more it asks."""
        cdef Py_ssize_t n_levels = self.rows.n_levels[column]
        self.node.trusted_level_size = 0
        if self.is_one_of_many and n_levels > MAX_EXHAUSTIVE_LEVELS:
            self.node.trusted_level_size = min(n_levels / 2.0, MAX_TRUSTED_SIZE)

    cdef bint tries_all_subsets(self) noexcept nogil:
        return (
            self.levels.n_levels <= MAX_EXHAUSTIVE_LEVELS
            and self.node.criterion != ABSOLUTE_ERROR
            and self.node.trusted_level_size == 0
        )

    cdef void scan_ranks(self, Py_ssize_t column, Keys* keys, uint32_t missing) noexcept nogil:
        """Missing ranks last, so one scan has it on the right and alone. Another has it left."""
        cdef bint has_missing = keys.highest == missing
        self.cuts.start_scan(column, False)
        if self.node.criterion == ABSOLUTE_ERROR:
            self.rows.sort(keys)
            self.scan_medians(column, keys, has_missing)
        elif self.table.suits(keys):
            self.scan_counted(column, keys, has_missing)
        else:
            self.rows.sort(keys)
            self.scan_sorted(column, keys, has_missing)

    cdef void scan_counted(
        self, Py_ssize_t column, const Keys* keys, bint has_missing
    ) noexcept nogil:
        self.table.count(keys)
        cdef const double* cells = self.table.cells
        cdef const uint64_t* slots = self.table.slots
        cdef Py_ssize_t last = self.table.n_groups - 1
        self.cuts.add_groups(cells, keys.lowest, slots, last)
        if has_missing and last > 1:
            self.cuts.start_scan(column, True)
            self.cuts.add_groups(cells, keys.lowest, slots + last, 1)
            self.cuts.drop_last()
            self.cuts.add_groups(cells, keys.lowest, slots, last - 1)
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

    cdef void scan_levels(self, Py_ssize_t column, Keys* keys) noexcept nogil:
        """Missing is a level like any other."""
        self.set_trust(column)
        self.cuts.start_scan(column, False)
        if self.has_exact_order():
            self.table.count(keys)
            self.table.sort_by_mean()
            self.cuts.add_groups(
                self.table.cells, keys.lowest, self.table.slots, self.table.n_groups - 1
            )
            self.table.clear()
            return
        self.rows.sort(keys)
        self.levels.find_levels(keys.items)
        if self.tries_all_subsets():
            self.scan_subsets(keys)
            return
        cdef uint64_t* arranged = self.rows.other_buffer(keys)
        self.levels.arrange(keys.items, arranged)
        if self.node.criterion == ABSOLUTE_ERROR:
            self.cuts.add_median_keys(arranged, 0)
        else:
            self.add_sorted(arranged, keys.n, NULL, NO_RANK)

    cdef void scan_subsets(self, const Keys* keys) noexcept nogil:
        """In Gray code order one level changes sides at each step. The last stays right."""
        cdef Py_ssize_t level, at, width = self.node.width, n_free = self.levels.n_levels - 1
        cdef uint32_t step, left = 0
        for level in range(n_free):
            for at in range(self.levels.first_key[level], self.levels.first_key[level + 1]):
                add_row(self.node.terms, row_of(keys.items[at]), self.table.cells + level * width)
        for step in range(1, <uint32_t>1 << n_free):
            level = tl_lowest_bit(step)
            left ^= 1 << level
            self.cuts.add_cell(
                self.table.cells + level * width, 1 if (left >> level) & 1 else -1, left
            )
        memset(self.table.cells, 0, n_free * width * sizeof(double))

    cdef int apply(self, ForestBuilder builder, int index) except -1 nogil:
        """Mark the rows that the best cut sends right, and write its test into a node."""
        cdef Cut* cut = &self.cuts.best
        cdef Node* node = builder.node(index)
        cdef uint32_t missing = self.rows.n_ranks[cut.column]
        cdef Keys keys
        cdef Py_ssize_t at
        node.column = cut.column
        if self.rows.n_levels[cut.column] < 0:
            self.rows.gather(cut.column, False, &keys)
            node.kind, node.threshold = THRESHOLD, self.route_by_threshold(&keys)
            node.missing_child = (
                not cut.missing_goes_left if keys.highest == missing else self.is_right_larger()
            )
            return 0
        self.rows.gather(cut.column, not self.needs_all_keys(cut.column), &keys)
        self.choose_level_sides(&keys)
        self.rows.gather(cut.column, False, &keys)
        for at in range(keys.n):
            self.rows.goes_right[row_of(keys.items[at])] = self.level_goes_right[
                rank_of(keys.items[at])
            ]
        node.kind, node.default_child = LEVELS, self.choose_default_side()
        node.missing_child = (
            self.level_goes_right[missing] if keys.highest == missing else node.default_child
        )
        return self.list_levels(builder, index, &keys)

    cdef double route_by_threshold(self, const Keys* keys) noexcept nogil:
        cdef Cut* cut = &self.cuts.best
        cdef uint32_t missing = self.rows.n_ranks[cut.column]
        cdef RandomTest test = RandomTest(
            False, 0, cut.last_left, missing, cut.missing_goes_left, INFINITY
        )
        if self.has_random_cuts:
            test = draw_test(self.rows, cut.column, keys, self.node.seed)
            cut.missing_goes_left = test.missing_goes_left
        cdef uint8_t* goes_right = self.rows.goes_right
        cdef const uint64_t* items = keys.items
        cdef uint32_t rank, gap = NO_RANK
        cdef Py_ssize_t at
        for at in range(keys.n):
            rank = rank_of(items[at])
            goes_right[row_of(items[at])] = sends_right(&test, rank)
            # Ranks on the left wrap round to huge gaps.
            gap = min(gap, <uint32_t>(rank - test.last_left - 1))
        rank = test.last_left + 1 + gap
        if self.has_random_cuts or rank == missing:
            return test.threshold
        cdef Py_ssize_t first = self.rows.value_start[cut.column]
        return midpoint(self.rows.highest[first + test.last_left], self.rows.lowest[first + rank])

    cdef void choose_level_sides(self, Keys* keys) noexcept nogil:
        """Repeat the scan's ordering of the levels, to read the cut's label."""
        cdef Cut* cut = &self.cuts.best
        cdef uint8_t* goes_right = self.level_goes_right
        cdef Py_ssize_t at
        cdef uint32_t level
        cdef bint is_past = False
        cdef RandomTest test
        cdef uint64_t* arranged
        self.set_trust(cut.column)
        if self.has_random_cuts:
            test = draw_test(self.rows, cut.column, keys, self.node.seed)
            for at in range(keys.n + (keys.omitted >= 0)):
                level = rank_of(keys.items[at]) if at < keys.n else keys.omitted
                goes_right[level] = sends_right(&test, level)
            return
        if self.has_exact_order():
            self.table.count(keys)
            self.table.sort_by_mean()
            for at in range(self.table.n_groups):
                level = keys.lowest + row_of(self.table.slots[at])
                goes_right[level] = is_past
                is_past |= level == cut.last_left
            self.table.clear()
            return
        self.rows.sort(keys)
        self.levels.find_levels(keys.items)
        if self.tries_all_subsets():
            for at in range(self.levels.n_levels):
                level = rank_of(keys.items[self.levels.first_key[at]])
                goes_right[level] = not (cut.last_left >> at) & 1
            return
        arranged = self.rows.other_buffer(keys)
        self.levels.arrange(keys.items, arranged)
        for at in range(keys.n):
            level = rank_of(arranged[at])
            is_past |= level == cut.last_left
            goes_right[level] = is_past and level != cut.last_left

    cdef int list_levels(self, ForestBuilder builder, int index, Keys* keys) except -1 nogil:
        """List the levels that do not go to the default side."""
        cdef int side = not builder.node(index).default_child
        cdef uint32_t level, missing = self.rows.n_ranks[self.cuts.best.column]
        cdef Py_ssize_t at, n = 0
        for at in range(keys.n):
            level = rank_of(keys.items[at])
            if self.level_goes_right[level] == side and level != missing:
                self.level_goes_right[level] = not side
                keys.items[n] = make_key(level, 0)
                n += 1
        keys.n = n
        self.rows.sort(keys)
        for at in range(n):
            builder.add_branch(index, rank_of(keys.items[at]), side)
        return 0

    cdef bint choose_default_side(self) noexcept nogil:
        """In a forest, the levels that a node never saw go with a random row, tree by tree."""
        if not self.is_one_of_many:
            return self.is_right_larger()
        return draw_uniform(&self.random_state) * self.node.size < self.sum_right_size()

    cdef bint is_right_larger(self) noexcept nogil:
        """Values that the node never saw go to the larger side, or right if there is none."""
        return 2 * self.sum_right_size() >= self.node.size * (1 - 1e-12)

    cdef double sum_right_size(self) noexcept nogil:
        cdef Py_ssize_t position, n_right = 0
        cdef double size = 0
        if self.node.sizes:
            for position in range(self.rows.n_rows):
                size += self.rows.goes_right[position] * self.node.size_of(position)
            return size
        for position in range(self.rows.n_rows):
            n_right += self.rows.goes_right[position]
        return n_right
