"""Sum a node's row stats by rank, which avoids a sort when a column has few ranks.

The histogram is one array with a slot of `criterion.width` doubles for each rank. The occupied
slots are listed apart, so that scanning and clearing cost nothing for the ranks that a node lacks.
Every rank has its own slot, so the search stays exact.
"""

cimport cython
from libc.float cimport DBL_MIN
from libc.stdint cimport UINT32_MAX, uint8_t, uint16_t
from libc.string cimport memset

from treelearn._data.ranks.sorting cimport make_key, rank_of, row_of, score_key, sort_keys
from treelearn._train.cart.criterion cimport PADDING, PAIR, RowStats, add_row
from treelearn._train.numerics cimport add_pair

cdef enum:
    # A histogram of more doubles than this would miss the cache more than a sort does.
    MAX_HISTOGRAM_SIZE = 1 << 16
    # Sorting one key costs about as much as passing over this many empty slots.
    SLOTS_PER_KEY = 4
    # An addition must wait for the previous addition to the same slot. A histogram of at most
    # MAX_COPIED_SIZE doubles is therefore filled in several copies, which are then summed.
    N_COPIES = 4
    MAX_COPIED_SIZE = 256

ctypedef fused Code:
    uint8_t
    uint16_t


cdef inline void add_to_slot(
    RowStats row_stats, Py_ssize_t position, Py_ssize_t width, double* stats, Py_ssize_t slot
) noexcept nogil:
    """Add a row to a slot. If `n_per_row` is 0, its weight is added to its class alone."""
    if width == PAIR:
        add_pair(stats + PAIR * slot, row_stats.amounts + PAIR * position)
    elif row_stats.n_per_row == 0:
        stats[width * slot + row_stats.indices[PAIR * position + 1]] += (
            row_stats.amounts[PAIR * position]
        )
    else:
        add_row(row_stats, position, stats + width * slot)


cdef inline void add_rows(
    const Code* codes, Criterion criterion, RowStats row_stats, Py_ssize_t width, double* stats,
    Py_ssize_t stride
) noexcept nogil:
    """Add the node's rows to copies of the histogram in turn, `stride` doubles apart."""
    cdef Py_ssize_t block, copy, position, n = criterion.n_rows
    cdef const uint32_t* rows = criterion.rows
    for block in range(n // N_COPIES):
        for copy in range(N_COPIES):
            position = N_COPIES * block + copy
            add_to_slot(row_stats, position, width, stats + copy * stride, codes[rows[position]])
    for position in range(n - n % N_COPIES, n):
        add_to_slot(row_stats, position, width, stats, codes[rows[position]])


cdef void add_codes(
    const Code* codes, Criterion criterion, double* stats, Py_ssize_t stride, bint skips_weights
) noexcept nogil:
    """Call `add_rows` with constants where possible, so that each gets a specialised loop."""
    cdef RowStats row_stats = criterion.row_stats
    if criterion.width == PAIR:
        add_rows(codes, criterion, row_stats, PAIR, stats, stride)
    elif skips_weights:
        add_rows(
            codes, criterion, RowStats(0, row_stats.amounts, row_stats.indices), criterion.width,
            stats, stride
        )
    elif row_stats.n_per_row == PAIR:
        add_rows(
            codes, criterion, RowStats(PAIR, row_stats.amounts, row_stats.indices), criterion.width,
            stats, stride
        )
    else:
        add_rows(codes, criterion, row_stats, criterion.width, stats, stride)


cdef inline double sum_stats(const double* stats, Py_ssize_t width) noexcept nogil:
    """Return the sum of stats that are wider than a pair."""
    cdef double[PADDING] sums = [0, 0, 0, 0]
    cdef Py_ssize_t block, i
    for block in range(width // PADDING):
        for i in range(PADDING):
            sums[i] += stats[PADDING * block + i]
    return (sums[0] + sums[2]) + (sums[1] + sums[3])


@cython.final
cdef class RankHistogram:
    """The stats of each rank of one column, at the current node."""

    def __init__(self, Criterion criterion, Py_ssize_t max_ranks, Py_ssize_t min_size):
        cdef Arena arena = Arena()
        self.arena, self.criterion = arena, criterion
        self.size = max(
            min_size, min(<Py_ssize_t>MAX_HISTOGRAM_SIZE, max_ranks * criterion.max_width)
        )
        self.stats = <double*>arena.zeros(self.size + N_COPIES * MAX_COPIED_SIZE, sizeof(double))
        self.slots = <uint64_t*>arena.empty(max_ranks, sizeof(uint64_t))
        self.spare = <uint64_t*>arena.empty(max_ranks, sizeof(uint64_t))
        self.remainder = <double*>arena.empty(criterion.max_width, sizeof(double))

    cdef bint suits(self, const Keys* keys) noexcept nogil:
        """Return whether a histogram of these keys is cheaper than sorting them."""
        cdef Py_ssize_t span = keys.highest - keys.lowest + 1
        return (
            not keys.is_sorted
            and span <= SLOTS_PER_KEY * (keys.n + 1)
            and span * self.criterion.width <= min(self.size, <Py_ssize_t>MAX_HISTOGRAM_SIZE)
        )

    cdef void fill(self, const Keys* keys) noexcept nogil:
        """Fill the histogram from keys, and list the occupied slots in ascending order."""
        cdef RowStats row_stats = self.criterion.row_stats
        cdef Py_ssize_t i, width = self.criterion.width
        cdef const uint64_t* items = keys.items
        cdef double* stats = self.stats
        cdef double* slot_stats
        cdef uint32_t base = keys.lowest
        self.base = base
        if width == PAIR:
            for i in range(keys.n):
                add_pair(
                    stats + PAIR * <Py_ssize_t>(rank_of(items[i]) - base),
                    row_stats.amounts + PAIR * <Py_ssize_t>row_of(items[i])
                )
        else:
            for i in range(keys.n):
                add_row(row_stats, row_of(items[i]), stats + (rank_of(items[i]) - base) * width)
        if keys.omitted >= 0:
            # This marks the omitted rank as occupied. Its stats are found below, by subtraction.
            stats[(keys.omitted - base) * width] = DBL_MIN
        self.list_slots(keys)
        if keys.omitted < 0:
            return
        cdef double* remainder = stats + (keys.omitted - base) * width
        cdef Py_ssize_t index
        for index in range(width):
            remainder[index] = self.criterion.total[index]
        for i in range(self.n_occupied):
            slot_stats = stats + row_of(self.slots[i]) * width
            if slot_stats != remainder:
                for index in range(width):
                    remainder[index] -= slot_stats[index]
        remainder[0] = max(remainder[0], DBL_MIN)

    cdef bint suits_column(self, NodeRows rows, Py_ssize_t column) noexcept nogil:
        """Return whether the histogram should be filled straight from a column's codes."""
        cdef Py_ssize_t span = rows.n_ranks[column] + 1
        return (
            rows.code_width[column] < 4
            and rows.common[column] < 0
            and not (rows.is_sparse or rows.presorted[column])
            and span <= 2 * rows.n_rows
            and span * self.criterion.width <= min(self.size, <Py_ssize_t>MAX_HISTOGRAM_SIZE)
        )

    cdef void fill_from_codes(self, NodeRows rows, Py_ssize_t column) noexcept nogil:
        """Do what `fill` does from a dense column's codes, with no need for keys."""
        cdef const uint8_t* codes = rows.codes + rows.code_start[column]
        cdef Keys span = Keys(NULL, rows.n_rows, 0, rows.n_ranks[column], -1, False)
        cdef Py_ssize_t i, copy, size = (span.highest + 1) * self.criterion.width
        cdef Py_ssize_t stride = size if size <= min(MAX_COPIED_SIZE, rows.n_rows // 4) else 0
        cdef double* stats = self.stats
        # A large node adds each row to its class alone, and then sums the classes to get a slot's
        # weight. A forest's trees on the letter table grow 1.05 times as fast that way.
        cdef bint skips_weights = (
            self.criterion.packs_weights and self.criterion.width > PAIR and size <= 2 * rows.n_rows
        )
        if rows.code_width[column] == 1:
            add_codes(codes, self.criterion, stats, stride, skips_weights)
        else:
            add_codes(<const uint16_t*>codes, self.criterion, stats, stride, skips_weights)
        for i in range(stride):
            for copy in range(1, N_COPIES):
                stats[i] += stats[copy * stride + i]
                stats[copy * stride + i] = 0
        for i in range(span.highest + 1 if skips_weights else 0):
            stats[i * self.criterion.width] = sum_stats(
                stats + i * self.criterion.width, self.criterion.width
            )
        self.base = 0
        self.list_slots(&span)

    cdef void list_slots(self, const Keys* keys) noexcept nogil:
        """List the occupied slots in ascending order."""
        cdef Py_ssize_t i, slot, n = 0, width = self.criterion.width
        cdef Py_ssize_t span = keys.highest - keys.lowest + 1
        cdef uint64_t* slots = self.slots
        cdef double* stats = self.stats
        if span <= 2 * SLOTS_PER_KEY * (keys.n + 1):
            for slot in range(span):
                slots[n] = slot
                n += stats[slot * width] > 0
            self.n_occupied = n
            return
        # The node has only a few of many categories, so the keys are visited instead of the slots.
        # A negated weight temporarily marks a slot that is already listed.
        for i in range(keys.n + (keys.omitted >= 0)):
            slot = (rank_of(keys.items[i]) if i < keys.n else keys.omitted) - self.base
            if stats[slot * width] > 0:
                stats[slot * width] *= -1
                slots[n] = make_key(slot, slot)
                n += 1
        for i in range(n):
            stats[row_of(slots[i]) * width] *= -1
        self.n_occupied = n
        self.sort_slots(0, span - 1)

    cdef void sort_slots(self, uint32_t lowest, uint32_t highest) noexcept nogil:
        if sort_keys(self.slots, self.spare, self.n_occupied, lowest, highest) != self.slots:
            self.slots, self.spare = self.spare, self.slots

    cdef void sort_by_mean(self) noexcept nogil:
        """Order the occupied slots by their mean target.

        With one numeric target or two classes, some prefix of this order is a best subset.
        """
        cdef Py_ssize_t i
        cdef const double* slot_stats
        cdef uint32_t lowest = UINT32_MAX, highest = 0
        cdef double score, mean = self.criterion.total[1] / self.criterion.total[0]
        for i in range(self.n_occupied):
            slot_stats = self.stats + row_of(self.slots[i]) * self.criterion.width
            score = self.criterion.category_score(
                slot_stats[1] / slot_stats[0] - mean, slot_stats[0],
                self.base + row_of(self.slots[i])
            )
            self.slots[i] = score_key(score, row_of(self.slots[i]))
            lowest = min(lowest, rank_of(self.slots[i]))
            highest = max(highest, rank_of(self.slots[i]))
        self.sort_slots(lowest, highest)

    cdef void clear(self) noexcept nogil:
        cdef Py_ssize_t i, width = self.criterion.width
        cdef double* slot_stats
        for i in range(self.n_occupied):
            slot_stats = self.stats + row_of(self.slots[i]) * width
            slot_stats[0] = slot_stats[1] = 0
            if width > PAIR:
                memset(slot_stats, 0, width * sizeof(double))

    cdef double* sum_omitted(self, const Keys* keys) noexcept nogil:
        """Return the negated stats of the rows that have no key."""
        cdef Py_ssize_t i
        for i in range(self.criterion.width):
            self.remainder[i] = -self.criterion.total[i]
        for i in range(keys.n):
            add_row(self.criterion.row_stats, row_of(keys.items[i]), self.remainder)
        return self.remainder
