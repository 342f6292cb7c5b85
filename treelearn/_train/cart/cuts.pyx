"""Collect a node's cuts from all its columns, score them in blocks, and keep the best.

Blocks span columns, so that even a node of a few rows fills the vector loops. Of tied cuts the
first wins: the first column examined, missing values right before left, and the lowest cut.
"""

cimport cython
from libc.string cimport memcpy, memset

from treelearn._data.ranks.sorting cimport make_key, rank_of, row_of
from treelearn._train.cart.criterion cimport ABSOLUTE_ERROR, ENTROPY, PAIR, POISSON, Terms, add_row
from treelearn._train.numerics cimport find_largest


cdef extern from "treelearn/_train/cart/gains.h" nogil:
    void tl_pair_gains(const double* cuts, Py_ssize_t n, const double* total, double* gains)
    void tl_run_cells(
        const double* table, const uint64_t* slots, Py_ssize_t n, Py_ssize_t width,
        double* running, double* cuts
    )
    void tl_square_gains(
        const double* cuts, Py_ssize_t n, Py_ssize_t width, const double* total,
        const double* is_channel, double* scratch, double* gains
    )
    void tl_log_gains(
        const double* cuts, Py_ssize_t n, Py_ssize_t width, const double* total,
        const double* is_channel, double* scratch, double* gains
    )

# A block of this many numbers stays in the first-category cache.
cdef enum:
    BLOCK_SIZE = 1024

cdef double REJECTED = -1


cdef inline void run_pairs(
    const double* table, const uint64_t* slots, Py_ssize_t n, double* running, double* cuts
) noexcept nogil:
    cdef double weight = running[0], amount = running[1]
    cdef Py_ssize_t at, slot
    for at in range(n):
        slot = row_of(slots[at])
        weight, amount = weight + table[PAIR * slot], amount + table[PAIR * slot + 1]
        cuts[PAIR * at], cuts[PAIR * at + 1] = weight, amount
    running[0], running[1] = weight, amount


@cython.final
cdef class CutList:
    def __init__(self, NodeSummary node, settings):
        cdef Arena arena = Arena()
        self.arena, self.node = arena, node
        self.directions = <const int8_t*>arena.keep(settings.directions)
        self.min_leaf_size = settings.min_leaf_size
        self.block_size = max(<Py_ssize_t>BLOCK_SIZE, 4 * node.max_width)
        self.cells = <double*>arena.empty(self.block_size, sizeof(double))
        self.labels = <uint64_t*>arena.empty(self.block_size // PAIR, sizeof(uint64_t))
        self.gains = <double*>arena.empty(self.block_size // PAIR, sizeof(double))
        self.scratch = <double*>arena.empty(2 * self.block_size, sizeof(double))
        self.is_channel = <double*>arena.empty(node.max_width, sizeof(double))
        self.running = <double*>arena.empty(node.max_width, sizeof(double))

    cdef void start_node(self, Bounds bounds) noexcept nogil:
        cdef Py_ssize_t place
        self.bounds, self.best.gain = bounds, REJECTED
        self.capacity, self.n_cuts = self.block_size // self.node.width, 0
        for place in range(self.node.width):
            self.is_channel[place] = 1 <= place <= self.node.n_channels

    cdef void start_scan(self, Py_ssize_t column, bint missing_goes_left) noexcept nogil:
        """Empty the left side. What is added next moves there."""
        self.label = 2 * column + missing_goes_left
        self.running[0] = self.running[1] = 0
        if self.node.width > PAIR:
            memset(self.running, 0, self.node.width * sizeof(double))

    cdef double* add_cut(self, uint32_t rank) noexcept nogil:
        if self.n_cuts == self.capacity:
            self.score()
        cdef double* cell = self.cells + self.n_cuts * self.node.width
        memcpy(cell, self.running, self.node.width * sizeof(double))
        self.labels[self.n_cuts] = make_key(rank, self.label)
        self.n_cuts += 1
        return cell

    cdef void add_keys(self, const uint64_t* keys, Py_ssize_t n) noexcept nogil:
        """Add rows, with a cut after each run of one rank."""
        if self.node.width == PAIR:
            self.add_pair_keys(keys, n)
            return
        cdef Terms terms = self.node.terms
        cdef Py_ssize_t at
        for at in range(n):
            add_row(terms, row_of(keys[at]), self.running)
            if at + 1 == n or rank_of(keys[at]) != rank_of(keys[at + 1]):
                self.add_cut(rank_of(keys[at]))

    cdef void add_pair_keys(self, const uint64_t* keys, Py_ssize_t n) noexcept nogil:
        cdef const double* pairs = self.node.terms.amounts
        cdef double* cells = self.cells
        cdef uint64_t* labels = self.labels
        cdef double weight = self.running[0], amount = self.running[1]
        cdef Py_ssize_t at, start = 0, stop, n_cuts
        cdef uint32_t label = self.label
        cdef uint64_t key
        while start < n:
            if self.n_cuts == self.capacity:
                self.score()
            n_cuts = self.n_cuts
            stop = min(n, start + self.capacity - n_cuts)
            for at in range(start, stop):
                # Each row writes a cut, and the next overwrites it if their ranks are equal.
                # Buffers of keys have room for the read past the last.
                key = keys[at]
                weight += pairs[PAIR * <Py_ssize_t>row_of(key)]
                amount += pairs[PAIR * <Py_ssize_t>row_of(key) + 1]
                cells[PAIR * n_cuts], cells[PAIR * n_cuts + 1] = weight, amount
                labels[n_cuts] = make_key(rank_of(key), label)
                n_cuts += rank_of(key) != rank_of(keys[at + 1])
            self.n_cuts = n_cuts + (stop == n and rank_of(keys[n - 1]) == rank_of(keys[n]))
            start = stop
        self.running[0], self.running[1] = weight, amount

    cdef void add_groups(
        self, const double* table, uint32_t base, const uint64_t* slots, Py_ssize_t n
    ) noexcept nogil:
        """Add cells of a table, with a cut after each. Slot `s` holds rank `base + s`."""
        cdef Py_ssize_t at, count, width = self.node.width
        cdef double* cells
        while n > 0:
            if self.n_cuts == self.capacity:
                self.score()
            count, cells = min(n, self.capacity - self.n_cuts), self.cells + self.n_cuts * width
            if width == PAIR:
                run_pairs(table, slots, count, self.running, cells)
            else:
                tl_run_cells(table, slots, count, width, self.running, cells)
            for at in range(count):
                self.labels[self.n_cuts + at] = make_key(base + row_of(slots[at]), self.label)
            self.n_cuts += count
            slots, n = slots + count, n - count

    cdef void add_cell(self, const double* cell, double sign, uint32_t rank) noexcept nogil:
        cdef Py_ssize_t place
        for place in range(self.node.width):
            self.running[place] += sign * cell[place]
        self.add_cut(rank)

    cdef void add_median_keys(self, const uint64_t* keys, Py_ssize_t n_forced) noexcept nogil:
        """Add all the cuts of the node's rows that have more than `n_forced` on the left."""
        cdef Py_ssize_t at
        cdef double* cell
        self.node.medians.measure_cuts(keys)
        for at in range(self.node.n_rows - 1):
            add_row(self.node.terms, row_of(keys[at]), self.running)
            if at >= n_forced and rank_of(keys[at]) != rank_of(keys[at + 1]):
                cell = self.add_cut(rank_of(keys[at]))
                cell[1] = max(self.node.scaled_loss - self.node.medians.deviation[at], 0)
                cell[2] = self.node.medians.left_median[at]
                cell[3] = self.node.medians.right_median[at]

    cdef void score(self) noexcept nogil:
        """Score the waiting cuts, and clear the block."""
        cdef Py_ssize_t at, n = self.n_cuts, width = self.node.width
        cdef const double* total = self.node.total
        if n == 0:
            return
        if width == PAIR:
            tl_pair_gains(self.cells, n, total, self.gains)
        elif self.node.criterion == ABSOLUTE_ERROR:
            for at in range(n):
                self.gains[at] = self.cells[at * width + 1]
        elif self.node.criterion == ENTROPY or self.node.criterion == POISSON:
            tl_log_gains(self.cells, n, width, total, self.is_channel, self.scratch, self.gains)
        else:
            tl_square_gains(self.cells, n, width, total, self.is_channel, self.scratch, self.gains)

        if self.min_leaf_weight > 0:
            self.reject_light(0, self.min_leaf_weight * self.node.weight_scale)
        if self.min_leaf_size > 0:
            self.reject_light(
                self.node.size_at,
                self.min_leaf_size * (1 if self.node.size_at else self.node.weight_scale)
            )
        if self.node.criterion == POISSON:
            # A mean of zero would make any later count impossible.
            for at in range(1, self.node.n_channels + 1):
                self.reject_light(at, 2 * ROUNDING * total[at])
        if self.directions:
            self.reject_disordered()
        self.keep_best()
        self.n_cuts = 0

    cdef void reject_light(self, Py_ssize_t place, double least) noexcept nogil:
        cdef Py_ssize_t at, width = self.node.width
        cdef double left, total = self.node.total[place]
        cdef double* gains = self.gains
        cdef const double* cells = self.cells + place
        least -= ROUNDING * total
        for at in range(self.n_cuts):
            left = cells[at * width]
            gains[at] = gains[at] if min(left, total - left) >= least else REJECTED

    cdef void reject_disordered(self) noexcept nogil:
        cdef Py_ssize_t at
        cdef double left, right
        cdef int direction
        for at in range(self.n_cuts):
            direction = self.directions[row_of(self.labels[at]) // 2]
            if direction:
                left = self.node.mean_of(self.cells + at * self.node.width, False)
                right = self.node.mean_of(self.cells + at * self.node.width, True)
                if direction < 0:
                    left, right = right, left
                if not self.bounds.lower <= left <= right <= self.bounds.upper:
                    self.gains[at] = REJECTED

    cdef void keep_best(self) noexcept nogil:
        cdef Py_ssize_t at = 0
        cdef double top = REJECTED, tolerance = self.node.tolerance
        find_largest(self.gains, self.n_cuts, &top)
        if not self.is_beaten_by(top):
            return
        cdef double tied = max(top - tolerance, 0)
        while self.gains[at] < tied:
            at += 1
        cdef uint32_t label = row_of(self.labels[at])
        self.best = Cut(self.gains[at], label // 2, rank_of(self.labels[at]), label % 2, 0)
        cdef const double* cell = self.cells + at * self.node.width
        if self.directions and self.directions[self.best.column]:
            self.best.middle = (
                self.node.mean_of(cell, False) / 2 + self.node.mean_of(cell, True) / 2
            )
