"""Find the one test that gains most over all the leaves of an oblivious tree.

While the leaves are examined, each adds the gain of every cut to `LeafSearch.depth_gains`. A leaf
that the chosen test cannot split within the limits stays whole, and takes part in the next level.
"""

cimport cython
from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from treelearn._train.hist.binning cimport count_below
from treelearn._train.hist.bin_stats cimport (
    NOISE, SplitParams, gain_of, hessian_of, minus, plus, score_cuts
)
from treelearn._train.hist.search cimport Side
from treelearn._train.numerics cimport find_largest
from treelearn._runtime.seeded cimport draw_bits

cdef Py_ssize_t N_PROBES = 2048
# Of the sum of four uniform 16-bit numbers, which is near enough to normal.
cdef double DRAW_DEVIATION = 37837


@cython.final
cdef class ObliviousSearch:
    def __init__(self, LeafSearch search, has_missing):
        self.arena, self.search = Arena(), search
        search.depth_gains = <double*>self.arena.empty(
            2 * search.histograms.n_cells, sizeof(double)
        )
        search.has_missing = <const uint8_t*>self.arena.keep(has_missing)
        search.has_own_rules = True

    cdef void begin(self) noexcept nogil:
        memset(self.search.depth_gains, 0, 2 * self.search.histograms.n_cells * sizeof(double))
        self.search.choose_columns(&self.search.sides[0])
        cdef Side* sides = self.search.sides
        memcpy(sides[1].is_chosen, sides[0].is_chosen, self.search.n_columns)

    cdef void set_noise(self, double strength) noexcept nogil:
        """A strength of 1 is as much as the gradients' own noise moves the root of a score."""
        cdef const Cell* cells = self.search.cells.cells
        cdef Py_ssize_t at, n_rows = self.search.cells.n_rows, n = min(n_rows, N_PROBES)
        cdef double squares = 0, hessian = 1
        cdef Cell cell
        for at in range(n if strength else 0):
            cell = cells[at * n_rows // n]
            squares += <double>cell.gradient * cell.gradient
            hessian += hessian_of(cell, self.search.cells.scales.size_bits)
        self.noise = strength * sqrt(squares / hessian)

    cdef void add_noise(self, double* gains, Py_ssize_t n, double unsplit) noexcept nogil:
        """Cuts that gain nothing stay out of the draw, and the others stay in."""
        cdef uint64_t bits, state = draw_bits(&self.search.random_state)
        cdef double scale = self.noise / DRAW_DEVIATION
        cdef Py_ssize_t at
        for at in range(n):
            bits = draw_bits(&state)
            bits = (bits & 0xFFFF) + (bits >> 16 & 0xFFFF) + (bits >> 32 & 0xFFFF) + (bits >> 48)
            gains[at] = (gains[at] > NOISE * unsplit) * (
                sqrt(unsplit + fabs(gains[at])) + scale * <int64_t>bits
            )

    cdef bint choose(self, double unsplit) noexcept nogil:
        """Set the shared test, if one gains. Ties go as they do in one leaf."""
        cdef Py_ssize_t at, column, side, n_known, cut = 0
        cdef double top = -1, best = 0 if self.noise else NOISE * unsplit
        cdef bint is_found = False
        cdef double* gains
        for at in range(self.search.n_allowed):
            column = self.search.allowed[at]
            n_known = self.search.finder.scheme.n_bins[column]
            for side in range(1 + self.search.has_missing[column]):
                gains = (
                    self.search.depth_gains + side * self.search.histograms.n_cells
                    + self.search.finder.scheme.bin_start[column]
                )
                if self.noise and self.search.is_chosen(&self.search.sides[0], column):
                    self.add_noise(gains, n_known + 1, unsplit)
                find_largest(gains, n_known + 1, &top)
                if top > best:
                    best, cut, is_found = top, 0, True
                    while gains[cut] != top:
                        cut += 1
                    self.shared.column, self.shared.missing_goes_right = column, not side
                    if self.search.finder.scheme.n_categories[column] >= 0:
                        self.shared.missing_goes_right = cut != n_known
        self.shared.bin_below, self.shared.bin_above = cut, cut + 1
        self.shared.n_left_bins, self.shared.left_bins[0] = 1, cut
        return is_found

    cdef void offer(self, Leaf* leaves, Py_ssize_t n_nodes) noexcept nogil:
        """Give each open leaf the shared test, with a negative gain if it cannot take it."""
        cdef Py_ssize_t node, column = self.shared.column
        cdef double rating = 0, top = 0, lead = 0
        cdef Leaf* leaf
        cdef SplitParams rules
        for node in range(n_nodes):
            leaf = leaves + node
            if leaf.first_child or not leaf.may_split:
                continue
            leaf.split, rules = self.shared, leaf.rules
            leaf.split.left = self.sum_left(leaf)
            rules.direction = self.search.finder.order_of(&self.shared)
            score_cuts(&leaf.split.left, 1, Cell(0, 0), leaf.total, &rules, &rating, &top)
            # Under plain rules, a loss to the L2 penalty is part of the level's gain.
            leaf.split.gain = max(gain_of(top, &rules), 0)
            if top < 0 or (top == 0 and not rules.is_plain):
                leaf.split.gain = -1
            lead += 2 * hessian_of(leaf.split.left, rules.size_bits)
            lead -= hessian_of(leaf.total, rules.size_bits)
        if self.search.finder.scheme.n_categories[column] < 0 and not self.search.has_missing[column]:
            for node in range(n_nodes):
                if not leaves[node].first_child:
                    leaves[node].split.missing_goes_right = lead <= 0

    cdef Cell sum_left(self, Leaf* leaf) noexcept nogil:
        cdef Py_ssize_t at, column = self.shared.column
        cdef const Cell* bins
        cdef Cell left = leaf.total
        if leaf.histogram == NULL:
            self.search.settle(leaf)
            for at in range(self.search.rows.pick(
                leaf.drawn, column, self.search.rows.goes_right, self.search.rows.rights
            )):
                left = minus(left, self.search.cells.cells[self.search.rows.rights[at]])
            return left
        at = count_below(<const uint32_t*>leaf.histogram.live, leaf.histogram.n_live, column)
        if at == leaf.histogram.n_live or leaf.histogram.live[at] != column:
            return left
        bins = self.search.histograms.read_column(leaf.histogram, column, leaf.total, 0)
        left = bins[self.shared.bin_below]
        if self.search.finder.scheme.n_categories[column] < 0 and not self.shared.missing_goes_right:
            left = plus(left, bins[self.search.finder.scheme.n_bins[column]])
        return left
