"""Group a column's rows by counting them into a table with one cell for each rank."""

cimport cython
from libc.float cimport DBL_MIN
from libc.stdint cimport UINT32_MAX, uint8_t, uint16_t
from libc.string cimport memset

from treelearn._data.ranks.sorting cimport make_key, rank_of, row_of, score_key, sort_keys
from treelearn._train.cart.criterion cimport PAIR, Terms, add_row
from treelearn._train.numerics cimport add_pair

cdef enum:
    # A larger table would miss the cache more than a sort does.
    MAX_COUNTED_SIZE = 1 << 16
    # Passing over an empty slot costs about this much less than sorting a key.
    SLOTS_PER_KEY = 4
    # An addition waits for the one before it to the same cell, so a small table is kept in copies.
    N_COPIES = 4
    MAX_COPIED_SIZE = 256

ctypedef fused Code:
    uint8_t
    uint16_t


cdef inline void count_row(
    Terms terms, Py_ssize_t position, Py_ssize_t width, double* cells, Py_ssize_t slot
) noexcept nogil:
    if width == PAIR:
        add_pair(cells + PAIR * slot, terms.amounts + PAIR * position)
    else:
        add_row(terms, position, cells + width * slot)


cdef inline void count_rows(
    const Code* codes, NodeSummary node, Terms terms, Py_ssize_t width, double* cells,
    Py_ssize_t gap
) noexcept nogil:
    """Rows take turns among copies of the table, which lie `gap` numbers apart."""
    cdef Py_ssize_t turn, copy, position, n = node.n_rows
    cdef const uint32_t* rows = node.rows
    for turn in range(n // N_COPIES):
        for copy in range(N_COPIES):
            position = N_COPIES * turn + copy
            count_row(terms, position, width, cells + copy * gap, codes[rows[position]])
    for position in range(n - n % N_COPIES, n):
        count_row(terms, position, width, cells, codes[rows[position]])


cdef void count_codes(
    const Code* codes, NodeSummary node, double* cells, Py_ssize_t gap
) noexcept nogil:
    """Constant arguments get loops of their own."""
    cdef Terms terms = node.terms
    if node.width == PAIR:
        count_rows(codes, node, terms, PAIR, cells, gap)
    elif terms.n_terms == PAIR:
        count_rows(codes, node, Terms(PAIR, terms.amounts, terms.places), node.width, cells, gap)
    else:
        count_rows(codes, node, terms, node.width, cells, gap)


@cython.final
cdef class RankHistogram:
    def __init__(self, NodeSummary node, Py_ssize_t max_ranks, Py_ssize_t min_size):
        cdef Arena arena = Arena()
        self.arena, self.node = arena, node
        self.size = max(min_size, min(<Py_ssize_t>MAX_COUNTED_SIZE, max_ranks * node.max_width))
        self.cells = <double*>arena.zeros(self.size + N_COPIES * MAX_COPIED_SIZE, sizeof(double))
        self.slots = <uint64_t*>arena.empty(max_ranks, sizeof(uint64_t))
        self.spare = <uint64_t*>arena.empty(max_ranks, sizeof(uint64_t))
        self.remainder = <double*>arena.empty(node.max_width, sizeof(double))

    cdef bint suits(self, const Keys* keys) noexcept nogil:
        """Whether counting these keys beats sorting them."""
        cdef Py_ssize_t span = keys.highest - keys.lowest + 1
        return (
            not keys.is_sorted
            and span <= SLOTS_PER_KEY * (keys.n + 1)
            and span * self.node.width <= min(self.size, <Py_ssize_t>MAX_COUNTED_SIZE)
        )

    cdef void count(self, const Keys* keys) noexcept nogil:
        """Fill the table, and list the slots in use in ascending order."""
        cdef Terms terms = self.node.terms
        cdef Py_ssize_t at, width = self.node.width
        cdef const uint64_t* items = keys.items
        cdef double* cells = self.cells
        cdef double* cell
        cdef uint32_t base = keys.lowest
        self.base = base
        if width == PAIR:
            for at in range(keys.n):
                add_pair(
                    cells + PAIR * <Py_ssize_t>(rank_of(items[at]) - base),
                    terms.amounts + PAIR * <Py_ssize_t>row_of(items[at])
                )
        else:
            for at in range(keys.n):
                add_row(terms, row_of(items[at]), cells + (rank_of(items[at]) - base) * width)
        if keys.omitted >= 0:
            cells[(keys.omitted - base) * width] = DBL_MIN
        self.list_slots(keys)
        if keys.omitted < 0:
            return
        cdef double* remainder = cells + (keys.omitted - base) * width
        cdef Py_ssize_t place
        for place in range(width):
            remainder[place] = self.node.total[place]
        for at in range(self.n_groups):
            cell = cells + row_of(self.slots[at]) * width
            if cell != remainder:
                for place in range(width):
                    remainder[place] -= cell[place]
        remainder[0] = max(remainder[0], DBL_MIN)

    cdef bint suits_column(self, NodeRows rows, Py_ssize_t column) noexcept nogil:
        """Whether a column can be counted from its codes, with no keys."""
        cdef Py_ssize_t span = rows.n_ranks[column] + 1
        return (
            rows.code_width[column] < 4
            and rows.common[column] < 0
            and not (rows.is_sparse or rows.presorted[column])
            and span <= 2 * rows.n_rows
            and span * self.node.width <= min(self.size, <Py_ssize_t>MAX_COUNTED_SIZE)
        )

    cdef void count_column(self, NodeRows rows, Py_ssize_t column) noexcept nogil:
        cdef const uint8_t* codes = rows.codes + rows.code_start[column]
        cdef Keys span = Keys(NULL, rows.n_rows, 0, rows.n_ranks[column], -1, False)
        cdef Py_ssize_t at, copy, size = (span.highest + 1) * self.node.width
        cdef Py_ssize_t gap = size if size <= min(MAX_COPIED_SIZE, rows.n_rows // 4) else 0
        cdef double* cells = self.cells
        if rows.code_width[column] == 1:
            count_codes(codes, self.node, cells, gap)
        else:
            count_codes(<const uint16_t*>codes, self.node, cells, gap)
        for at in range(gap):
            for copy in range(1, N_COPIES):
                cells[at] += cells[copy * gap + at]
                cells[copy * gap + at] = 0
        self.base = 0
        self.list_slots(&span)

    cdef void list_slots(self, const Keys* keys) noexcept nogil:
        cdef Py_ssize_t at, slot, n = 0, width = self.node.width
        cdef Py_ssize_t span = keys.highest - keys.lowest + 1
        cdef uint64_t* slots = self.slots
        cdef double* cells = self.cells
        if span <= 2 * SLOTS_PER_KEY * (keys.n + 1):
            for slot in range(span):
                slots[n] = slot
                n += cells[slot * width] > 0
            self.n_groups = n
            return
        # A few of many categories. A weight's sign marks, for the moment, a slot that is listed.
        for at in range(keys.n + (keys.omitted >= 0)):
            slot = (rank_of(keys.items[at]) if at < keys.n else keys.omitted) - self.base
            if cells[slot * width] > 0:
                cells[slot * width] *= -1
                slots[n] = make_key(slot, slot)
                n += 1
        for at in range(n):
            cells[row_of(slots[at]) * width] *= -1
        self.n_groups = n
        self.sort_slots(0, span - 1)

    cdef void sort_slots(self, uint32_t lowest, uint32_t highest) noexcept nogil:
        if sort_keys(self.slots, self.spare, self.n_groups, lowest, highest) != self.slots:
            self.slots, self.spare = self.spare, self.slots

    cdef void sort_by_mean(self) noexcept nogil:
        """With one channel, or two classes, a best subset is among the cuts of this order."""
        cdef Py_ssize_t at
        cdef const double* cell
        cdef uint32_t lowest = UINT32_MAX, highest = 0
        cdef double score, mean = self.node.total[1] / self.node.total[0]
        for at in range(self.n_groups):
            cell = self.cells + row_of(self.slots[at]) * self.node.width
            score = self.node.temper(
                cell[1] / cell[0] - mean, cell[0], self.base + row_of(self.slots[at])
            )
            self.slots[at] = score_key(score, row_of(self.slots[at]))
            lowest = min(lowest, rank_of(self.slots[at]))
            highest = max(highest, rank_of(self.slots[at]))
        self.sort_slots(lowest, highest)

    cdef void clear(self) noexcept nogil:
        cdef Py_ssize_t at, width = self.node.width
        cdef double* cell
        for at in range(self.n_groups):
            cell = self.cells + row_of(self.slots[at]) * width
            cell[0] = cell[1] = 0
            if width > PAIR:
                memset(cell, 0, width * sizeof(double))

    cdef double* sum_omitted(self, const Keys* keys) noexcept nogil:
        """The cell of the rows that have no key, with its sign reversed."""
        cdef Py_ssize_t at
        for at in range(self.node.width):
            self.remainder[at] = -self.node.total[at]
        for at in range(keys.n):
            add_row(self.node.terms, row_of(keys.items[at]), self.remainder)
        return self.remainder
