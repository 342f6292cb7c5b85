"""Find the best cut between any two values, while sorting few of them.

The cuts between bins are tried first. A cut inside a bin adds to the left side a gradient between
the sums of the bin's negative and positive ones, and a hessian between none and all. The score is
convex, so it is highest at a corner of that box. Only bins with a corner that could win are opened.
"""

cimport cython
from libc.math cimport INFINITY, fabs, isfinite, nextafter, signbit
from libc.stdlib cimport llabs
from libc.string cimport memset

from treelearn._data.sorting cimport midpoint, row_of, sort_by_value
from treelearn._grow.hist.binning cimport BYTE_VALUES
from treelearn._grow.hist.cells cimport Rules, gain_of, hessian_of, minus, plus, score_cuts

# A bound is raised by this share of the scores in it, against rounding.
cdef double MARGIN = 1e-13


cdef double threshold_as_xgboost(double below, double above) noexcept nogil:
    """Its midpoint is rounded to float32, and a value equal to that goes right."""
    cdef double middle = midpoint(below, above)
    cdef float rounded = <float>middle
    if <float>below == below and <float>above == above and isfinite(above):
        middle = rounded if rounded > below else above
    return nextafter(middle, -INFINITY) if middle > below else below


@cython.final
cdef class ExactCuts:
    def __init__(self, raw, LeafRows rows, Histograms histograms, SplitFinder finder):
        cdef Arena arena = Arena()
        self.arena, self.rows, self.histograms, self.finder = arena, rows, histograms, finder
        self.is_mixed = <const uint8_t*>arena.keep(raw.is_mixed)
        self.value_start = <const int64_t*>arena.keep(raw.ranks.value_start)
        self.lowest = <const double*>arena.keep(raw.ranks.lowest)
        self.highest = <const double*>arena.keep(raw.ranks.highest)
        cdef Py_ssize_t thread, n_rows = rows.table.n_rows
        self.benches = <Bench*>arena.empty(rows.team.size, sizeof(Bench))
        for thread in range(rows.team.size):
            self.benches[thread] = Bench(
                <uint32_t*>arena.empty(n_rows, sizeof(uint32_t)),
                <double*>arena.empty(n_rows, sizeof(double)),
                <uint64_t*>arena.empty(n_rows, sizeof(uint64_t)),
                <uint64_t*>arena.empty(n_rows, sizeof(uint64_t)),
                <Cell*>arena.empty(n_rows, sizeof(Cell)),
                <double*>arena.empty(n_rows, sizeof(double)),
            )

    cdef void try_inside(
        self, const Leaf* leaf, Py_ssize_t column, int thread, Split* best
    ) noexcept nogil:
        """Improve on `best` with a cut inside a bin, if a column with mixed bins has one."""
        cdef const Cell* bins = self.histograms.read_column(
            leaf.histogram, column, leaf.total, thread
        )
        cdef Cell left, missing = bins[self.finder.scheme.n_bins[column]]
        cdef Suspects suspects
        self.list_mixed(leaf, column, &suspects)
        self.clear_suspects(leaf, bins, missing, max(best.gain, 0), &suspects)
        if suspects.n == 0:
            return
        cdef Bench* bench = self.benches + thread
        cdef Py_ssize_t n_rows = self.read_bins(leaf, column, suspects.bins, suspects.n, bench)
        cdef const double* values = bench.values
        cdef uint64_t* keys = bench.keys
        cdef Py_ssize_t at, index, cut, first = 0, n_cuts = 0
        for at in range(n_rows):
            keys[at] = at
        sort_by_value(values, keys, bench.spare, n_rows)
        for index in range(suspects.n):
            left = bins[suspects.bins[index] - 1] if suspects.bins[index] else Cell(0, 0)
            for at in range(first, first + suspects.counts[index] - 1):
                left = plus(left, self.finder.cells.cells[bench.rows[row_of(keys[at])]])
                bench.cuts[n_cuts], bench.spare[n_cuts] = left, at << 8 | suspects.bins[index]
                n_cuts += values[row_of(keys[at])] != values[row_of(keys[at + 1])]
            first += suspects.counts[index]
        cut = self.finder.try_cuts(
            column, bench.cuts, n_cuts, missing, leaf.total, &leaf.rules,
            self.finder.direction_of(column), bench.ratings, best
        )
        if cut >= 0:
            at = bench.spare[cut] >> 8
            best.bin_below = best.bin_above = bench.spare[cut] & 0xFF
            best.below, best.above = values[row_of(keys[at])], values[row_of(keys[at + 1])]

    cdef void list_mixed(
        self, const Leaf* leaf, Py_ssize_t column, Suspects* suspects
    ) noexcept nogil:
        """The bins of several values and several rows, with their cells of the second plane."""
        cdef const double* lowest = self.lowest + self.value_start[column]
        cdef const double* highest = self.highest + self.value_start[column]
        cdef const Cell* spreads = (
            leaf.histogram.cells + self.histograms.n_cells + self.finder.scheme.bin_start[column]
        )
        cdef const Cell* row_cells = self.finder.cells.cells
        cdef Py_ssize_t index, at, n = 0, n_known = self.finder.scheme.n_bins[column]
        cdef Py_ssize_t common = self.rows.table.common[column]
        cdef Cell own, before = Cell(0, 0)
        for index in range(n_known):
            own, before = minus(spreads[index], before), spreads[index]
            if index == common and lowest[index] < highest[index]:
                own = minus(own, plus(spreads[n_known - 1], spreads[n_known]))
                for at in range(leaf.drawn.start, leaf.drawn.stop):
                    own = plus(own, Cell(llabs(row_cells[self.rows.rows[at]].gradient), 1))
            suspects.bins[n], suspects.spreads[n] = index, own
            n += (own.mass > 1) & (lowest[index] < highest[index])
        suspects.n = n

    cdef void clear_suspects(
        self, const Leaf* leaf, const Cell* bins, Cell missing, double gain, Suspects* suspects
    ) noexcept nogil:
        """Drop the bins in which no cut can reach a gain."""
        cdef Rules lax = leaf.rules
        # The cross term is at most what this much less curvature adds.
        lax.l2, lax.cross, lax.min_size = lax.l2 - fabs(lax.cross), 0, 0
        cdef int _, bits = lax.size_bits
        cdef int64_t low, high, most = hessian_of(leaf.total, bits) - lax.min_hessian
        cdef int64_t least, spread
        cdef Cell corners[4 * BYTE_VALUES]
        cdef double ratings[4 * BYTE_VALUES]
        cdef uint8_t is_kept[BYTE_VALUES]
        cdef Cell before, after, extra = Cell(0, 0)
        cdef Py_ssize_t at, n = suspects.n
        cdef double top = -1, needed = gain - gain_of(0, &lax)
        needed -= MARGIN * (gain + fabs(lax.unsplit))
        memset(is_kept, False, n)
        for _ in range(1 + (missing.mass != 0)):
            for at in range(n):
                before = plus(bins[suspects.bins[at] - 1], extra) if suspects.bins[at] else extra
                after, spread = plus(bins[suspects.bins[at]], extra), suspects.spreads[at].gradient
                least = (before.gradient + after.gradient - spread) >> 1
                # A box outside the allowed hessians stays outside, and so gets no rating.
                low = min(max(hessian_of(before, bits), lax.min_hessian), hessian_of(after, bits))
                high = max(min(hessian_of(after, bits), most), low)
                corners[4 * at] = Cell(least, <uint64_t>low << bits)
                corners[4 * at + 1] = Cell(least, <uint64_t>high << bits)
                corners[4 * at + 2] = Cell(least + spread, <uint64_t>low << bits)
                corners[4 * at + 3] = Cell(least + spread, <uint64_t>high << bits)
            score_cuts(corners, 4 * n, Cell(0, 0), leaf.total, &lax, ratings, &top)
            for at in range(4 * n if top >= needed else 0):
                is_kept[at // 4] |= (ratings[at] >= needed) & (not signbit(ratings[at]))
            extra = missing
        suspects.n = 0
        for at in range(n):
            suspects.bins[suspects.n] = suspects.bins[at]
            suspects.counts[suspects.n] = suspects.spreads[at].mass
            suspects.n += is_kept[at]

    cdef Py_ssize_t read_bins(
        self, const Leaf* leaf, Py_ssize_t column, const int32_t* bins, Py_ssize_t n, Bench* bench
    ) noexcept nogil:
        """Put the leaf's rows in some bins on the bench, with their values, and count them."""
        cdef uint8_t is_wanted[BYTE_VALUES]
        cdef Py_ssize_t at
        memset(is_wanted, False, BYTE_VALUES)
        for at in range(n):
            is_wanted[bins[at]] = True
        n = self.rows.pick(leaf.drawn, column, is_wanted, bench.rows)
        for at in range(n):
            bench.values[at] = self.rows.read_value(bench.rows[at], column)
        return n

    cdef double find_end(self, const Leaf* leaf, int32_t index, bint is_top) noexcept nogil:
        """The leaf's highest or lowest value in a bin of its split's column."""
        cdef Py_ssize_t at = self.value_start[leaf.split.column] + index
        if self.lowest[at] == self.highest[at]:
            return self.lowest[at]
        cdef double end = self.lowest[at] if is_top else self.highest[at]
        cdef const double* values = self.benches.values
        for at in range(self.read_bins(leaf, leaf.split.column, &index, 1, self.benches)):
            end = max(end, values[at]) if is_top else min(end, values[at])
        return end

    cdef double place_threshold(self, const Leaf* leaf) noexcept nogil:
        """Midway between the leaf's own values on either side of its split."""
        cdef const Split* split = &leaf.split
        cdef bint follows_xgboost = self.finder.has_gaps != NULL
        cdef double below = split.below, above = split.above
        if split.bin_above == self.finder.scheme.n_bins[split.column]:
            if not follows_xgboost or self.finder.direction_of(split.column):
                return INFINITY
            # There, a value far above those that the node saw goes with the missing ones.
            below = self.find_end(leaf, split.bin_below, True)
            return below + fabs(below) + 1e-6 if isfinite(below) else INFINITY
        if split.bin_below != split.bin_above:
            below = self.find_end(leaf, split.bin_below, True)
            above = self.find_end(leaf, split.bin_above, False)
        return threshold_as_xgboost(below, above) if follows_xgboost else midpoint(below, above)
