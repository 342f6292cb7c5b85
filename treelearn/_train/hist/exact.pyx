"""Find the best cut between any two values, while sorting few of them.

The cuts between bins are tried first. A cut inside a bin adds to the left side a gradient between
the sums of the bin's negative and positive ones, and a hessian between none and all. The score is
convex, so it is highest at a corner of that box. Only bins with a corner that could win are opened.
A large one is first cut into slices by value, whose boxes are smaller, and sorted only if one of
those could win too.
"""

cimport cython
from libc.math cimport INFINITY, fabs, isfinite, nextafter, signbit
from libc.stdlib cimport llabs
from libc.string cimport memset

from treelearn._data.ranks.sorting cimport midpoint, row_of, sort_by_value
from treelearn._train.hist.binning cimport BYTE_VALUES
from treelearn._train.hist.bin_stats cimport SplitParams, gain_of, hessian_of, minus, plus, score_cuts

# A bound is raised by this share of the scores in it, against rounding.
cdef double MARGIN = 1e-13

cdef enum:
    N_SLICES = 16
    MIN_SLICED_ROWS = 16


cdef bint mark_promising(
    const Leaf* leaf, const Cell* befores, const Slice* slices, Py_ssize_t n, Cell missing,
    double gain, uint8_t* is_promising
) noexcept nogil:
    """Mark the slices in which a cut may reach a gain, and tell whether there is one."""
    cdef SplitParams lax = leaf.rules
    # The cross term is at most what this much less curvature adds.
    lax.l2, lax.cross, lax.min_size = lax.l2 - fabs(lax.cross), 0, 0
    cdef int _, bits = lax.size_bits
    cdef int64_t low, high, least, most = hessian_of(leaf.total, bits) - lax.min_hessian
    cdef Cell corners[4 * BYTE_VALUES]
    cdef double ratings[4 * BYTE_VALUES]
    cdef Cell before, after, extra = Cell(0, 0)
    cdef Py_ssize_t at
    cdef bint has_any = False
    cdef double top = -1, needed = gain - gain_of(0, &lax) - MARGIN * (gain + fabs(lax.unsplit))
    memset(is_promising, False, n)
    for _ in range(1 + (missing.mass != 0)):
        for at in range(n):
            before = plus(befores[at], extra)
            after = plus(before, slices[at].cell)
            least = before.gradient + ((slices[at].cell.gradient - slices[at].spread) >> 1)
            # A box outside the allowed hessians stays outside, and so gets no rating.
            low = min(max(hessian_of(before, bits), lax.min_hessian), hessian_of(after, bits))
            high = max(min(hessian_of(after, bits), most), low)
            corners[4 * at] = Cell(least, <uint64_t>low << bits)
            corners[4 * at + 1] = Cell(least, <uint64_t>high << bits)
            corners[4 * at + 2] = Cell(least + slices[at].spread, <uint64_t>low << bits)
            corners[4 * at + 3] = Cell(least + slices[at].spread, <uint64_t>high << bits)
        score_cuts(corners, 4 * n, Cell(0, 0), leaf.total, &lax, ratings, &top)
        if top >= max(needed, 0):
            has_any = True
            for at in range(4 * n):
                is_promising[at // 4] |= (ratings[at] >= needed) & (not signbit(ratings[at]))
        extra = missing
    return has_any


cdef void keep_suspects(Suspects* suspects, const uint8_t* is_kept) noexcept nogil:
    cdef Py_ssize_t at, n = 0
    for at in range(suspects.n):
        suspects.bins[n], suspects.counts[n] = suspects.bins[at], suspects.counts[at]
        suspects.befores[n] = suspects.befores[at]
        n += is_kept[at]
    suspects.n = n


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
        self.benches = <Bench*>arena.empty(rows.thread_pool.size, sizeof(Bench))
        for thread in range(rows.thread_pool.size):
            self.benches[thread] = Bench(
                <uint32_t*>arena.empty(n_rows, sizeof(uint32_t)),
                <uint8_t*>arena.empty(n_rows, sizeof(uint8_t)),
                <double*>arena.empty(n_rows, sizeof(double)),
                <uint64_t*>arena.empty(n_rows, sizeof(uint64_t)),
                <uint64_t*>arena.empty(n_rows, sizeof(uint64_t)),
                <Cell*>arena.empty(n_rows, sizeof(Cell)),
                <double*>arena.empty(n_rows, sizeof(double)),
                <Slice*>arena.empty(BYTE_VALUES * N_SLICES, sizeof(Slice)),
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
        cdef uint8_t is_kept[BYTE_VALUES]
        cdef double gain = max(best.gain, 0)
        self.list_mixed(leaf, column, bins, &suspects)
        if not mark_promising(
            leaf, suspects.befores, suspects.slices, suspects.n, missing, gain, is_kept
        ):
            return
        keep_suspects(&suspects, is_kept)
        cdef Bench* bench = self.benches + thread
        cdef Py_ssize_t n_rows = self.read_bins(leaf, column, suspects.bins, suspects.n, bench)
        if n_rows >= MIN_SLICED_ROWS * suspects.n:
            n_rows = self.slice_suspects(leaf, column, bins, gain, &suspects, n_rows, bench)
        cdef const double* values = bench.values
        cdef uint64_t* keys = bench.keys
        cdef Py_ssize_t at, index, cut, first = 0, n_cuts = 0
        for at in range(n_rows):
            keys[at] = at
        sort_by_value(values, keys, bench.spare, n_rows)
        for index in range(suspects.n):
            left = suspects.befores[index]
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
        self, const Leaf* leaf, Py_ssize_t column, const Cell* bins, Suspects* suspects
    ) noexcept nogil:
        """The bins of several values and several rows."""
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
            suspects.bins[n], suspects.counts[n] = index, own.mass
            suspects.befores[n] = bins[index - 1] if index else Cell(0, 0)
            suspects.slices[n] = Slice(minus(bins[index], suspects.befores[n]), own.gradient)
            n += (own.mass > 1) & (lowest[index] < highest[index])
        suspects.n = n

    cdef Py_ssize_t slice_suspects(
        self, const Leaf* leaf, Py_ssize_t column, const Cell* bins, double gain,
        Suspects* suspects, Py_ssize_t n_rows, Bench* bench
    ) noexcept nogil:
        """Drop the bins that have no promising slice, and their rows. Count the rows left."""
        cdef uint8_t suspect_of[BYTE_VALUES]
        cdef uint8_t is_kept[BYTE_VALUES]
        cdef uint8_t is_promising[N_SLICES]
        cdef double lows[BYTE_VALUES]
        cdef double scales[BYTE_VALUES]
        cdef Cell befores[N_SLICES]
        cdef Py_ssize_t at, index, n_left = 0
        for index in range(suspects.n):
            at = self.value_start[column] + suspects.bins[index]
            suspect_of[suspects.bins[index]], lows[index] = index, self.lowest[at]
            scales[index] = N_SLICES / (self.highest[at] - self.lowest[at])
        self.rows.look_up(bench.rows, n_rows, column, suspect_of, bench.suspect_of)
        memset(bench.slices, 0, suspects.n * N_SLICES * sizeof(Slice))
        cdef const Cell* row_cells = self.finder.cells.cells
        cdef Slice* own
        cdef double place
        for at in range(n_rows):
            index = bench.suspect_of[at]
            place = (bench.values[at] - lows[index]) * scales[index]
            # In a bin of infinite or vanishing width, some places are no number.
            place = (place if place < N_SLICES else N_SLICES - 1) if place > 0 else 0
            own = bench.slices + index * N_SLICES + <Py_ssize_t>place
            own.cell = plus(own.cell, row_cells[bench.rows[at]])
            own.spread += llabs(row_cells[bench.rows[at]].gradient)
        for index in range(suspects.n):
            own, befores[0] = bench.slices + index * N_SLICES, suspects.befores[index]
            for at in range(1, N_SLICES):
                befores[at] = plus(befores[at - 1], own[at - 1].cell)
            is_kept[index] = mark_promising(
                leaf, befores, own, N_SLICES, bins[self.finder.scheme.n_bins[column]], gain,
                is_promising
            )
        keep_suspects(suspects, is_kept)
        for at in range(n_rows if suspects.n else 0):
            bench.rows[n_left], bench.values[n_left] = bench.rows[at], bench.values[at]
            n_left += is_kept[bench.suspect_of[at]]
        return n_left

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
        self.rows.read_values(bench.rows, n, column, bench.values)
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
        cdef bint follows_xgboost = self.finder.has_missing != NULL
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
