"""Find the best split of one column from its histogram.

A side scores G**2 / (H + l2), with G shrunk by l1. Within a column, ties go to missing values on
the right, and then to the first cut.
"""

cimport cython
from libc.math cimport ceil, ldexp, signbit
from libc.stdint cimport UINT32_MAX, uint32_t

from treelearn._data.sorting cimport rank_of, row_of, score_key, sort_keys
from treelearn._grow.hist.binning cimport view_binned
from treelearn._grow.hist.cells cimport hessian_of, plus, score_cuts, shrunk_square, size_of

# Among a few levels, one is tried against the rest.
cdef enum:
    MAX_SINGLY_TRIED_LEVELS = 4

# The more levels, the more of the best subset is luck. So each level's mean, and the subset's
# gain, is shrunk by a hessian that grows with their number.
cdef double SMOOTHING_PER_LEVEL = 0.25, MAX_SMOOTHING = 64


cdef inline int64_t at_least(double amount) noexcept nogil:
    """The least integer that reaches an amount, rounding aside. No cell reaches 2**52."""
    return <int64_t>ceil(min(amount * (1 - 1e-12), ldexp(1, 52)))


cdef inline Py_ssize_t find_score(const double* scores, double score) noexcept nogil:
    cdef Py_ssize_t at = 0
    while scores[at] != score or signbit(scores[at]):
        at += 1
    return at


@cython.final
cdef class SplitFinder:
    def __init__(self, table, RowCells cells, settings, double gradient_unit, int n_threads):
        cdef Arena arena = Arena()
        self.arena, self.scheme, self.cells = arena, view_binned(table, arena).scheme, cells
        self.l1, self.l2 = settings.l1 / gradient_unit, settings.l2
        self.min_leaf_hessian = settings.min_leaf_hessian
        self.min_leaf_size, self.min_level_size = settings.min_leaf_size, settings.min_level_size
        cdef Py_ssize_t thread, longest = table.scheme.n_bins.max() + 2 * MAX_LEFT_LEVELS
        self.scratch = <Scratch*>arena.empty(n_threads, sizeof(Scratch))
        for thread in range(n_threads):
            self.scratch[thread] = Scratch(
                <double*>arena.empty(longest, sizeof(double)),
                <uint64_t*>arena.empty(longest, sizeof(uint64_t)),
                <uint64_t*>arena.empty(longest, sizeof(uint64_t)),
                <Cell*>arena.empty(2 * MAX_LEFT_LEVELS, sizeof(Cell)),
            )

    cdef void start_tree(self) noexcept nogil:
        cdef double hessian_scale = self.cells.scales.hessian_scale
        self.rules = Rules(
            self.l1 * self.cells.scales.gradient_scale,
            min(self.l2 * hessian_scale, 1e100),
            max(at_least(self.min_leaf_hessian * hessian_scale), 1),
            at_least(self.min_leaf_size * self.cells.size_scale),
            self.cells.scales.size_bits,
        )
        self.min_level = at_least(self.min_level_size * self.cells.size_scale)

    cdef bint is_large_enough(self, Cell total) noexcept nogil:
        return (
            hessian_of(total, self.rules.size_bits) >= 2 * self.rules.min_hessian
            and size_of(total, self.rules.size_bits) >= 2 * self.rules.min_size
        )

    cdef double score_of(self, Cell total) noexcept nogil:
        return shrunk_square(total.gradient, self.rules.l1) / (
            hessian_of(total, self.rules.size_bits) + self.rules.l2
        )

    cdef bint try_column(
        self, Py_ssize_t column, const Cell* histogram, Cell total, int thread, Split* best
    ) noexcept nogil:
        """Improve on `best` if the column can. Returns False if no node below can use it."""
        cdef const Cell* bins = histogram + self.scheme.bin_start[column]
        if self.scheme.n_levels[column] < 0:
            return self.try_thresholds(column, bins, total, self.scratch + thread, best)
        return self.try_levels(column, bins, total, self.scratch + thread, best)

    cdef bint try_thresholds(
        self, Py_ssize_t column, const Cell* bins, Cell total, Scratch* scratch, Split* best
    ) noexcept nogil:
        cdef Py_ssize_t first, last, n_known = self.scheme.n_bins[column]
        cdef Cell extra = Cell(0, 0), missing = bins[n_known]
        cdef bint is_live = False, has_missing = missing.mass != 0
        cdef double top = -1, unsplit = self.score_of(total)
        cdef int bits = self.rules.size_bits, missing_goes_left
        for missing_goes_left in range(1 + has_missing):
            score_cuts(bins, n_known, extra, total, &self.rules, scratch.scores, &top)
            is_live |= top >= 0
            if top >= 0 and beats(top - unsplit, column, best):
                first = last = find_score(scratch.scores, top)
                while last + 1 < n_known and bins[last + 1].mass == bins[first].mass:
                    last += 1
                best.gain, best.column, best.left = top - unsplit, column, plus(bins[first], extra)
                # Cut in the middle of the empty bins, unless missing values are all that is left.
                best.last_left = last if last + 1 == n_known else (first + last) // 2
                if bins[best.last_left].gradient != bins[first].gradient:
                    best.last_left = first
                best.missing_goes_right = not missing_goes_left
                if not has_missing:
                    best.missing_goes_right = 2 * hessian_of(best.left, bits) <= hessian_of(
                        total, bits
                    )
            extra = missing
        return is_live

    cdef Py_ssize_t order_levels(
        self, const Cell* bins, Py_ssize_t n_bins, double smoothing, Scratch* scratch
    ) noexcept nogil:
        """Sort the bins that are large enough by their smoothed mean gradient, and count them."""
        cdef Py_ssize_t at, n = 0
        cdef int bits = self.rules.size_bits
        cdef uint32_t lowest = UINT32_MAX, highest = 0
        cdef Cell cell
        for at in range(1, n_bins):
            scratch.order[n] = at
            n += (size_of(bins[at], bits) >= self.min_level) & (hessian_of(bins[at], bits) > 0)
        for at in range(n):
            cell = bins[scratch.order[at]]
            scratch.order[at] = score_key(
                cell.gradient / (hessian_of(cell, bits) + smoothing), scratch.order[at]
            )
            lowest = min(lowest, rank_of(scratch.order[at]))
            highest = max(highest, rank_of(scratch.order[at]))
        if n and sort_keys(scratch.order, scratch.spare, n, lowest, highest) != scratch.order:
            scratch.order, scratch.spare = scratch.spare, scratch.order
        return n

    cdef bint try_levels(
        self, Py_ssize_t column, const Cell* bins, Cell total, Scratch* scratch, Split* best
    ) noexcept nogil:
        """The left side is one level, or a run from either end of their order."""
        cdef Py_ssize_t missing = self.scheme.n_bins[column]
        cdef double smoothing = self.cells.scales.hessian_scale * min(
            SMOOTHING_PER_LEVEL * missing, MAX_SMOOTHING
        )
        cdef Py_ssize_t at, n = self.order_levels(bins, missing + 1, smoothing, scratch)
        if n == 0:
            return False
        cdef const uint64_t* order = scratch.order
        cdef Cell* cuts = scratch.cuts
        cdef Rules rules = self.rules
        cdef bint is_singly = self.scheme.n_levels[column] <= MAX_SINGLY_TRIED_LEVELS
        cdef Py_ssize_t reach = min(<Py_ssize_t>MAX_LEFT_LEVELS, (n + 1) // 2)
        cdef Cell low = Cell(0, 0), high = Cell(0, 0)
        if is_singly:
            for at in range(n):
                cuts[at] = bins[row_of(order[at])]
        else:
            rules.l2 += smoothing
            for at in range(reach):
                cuts[at] = low = plus(low, bins[row_of(order[at])])
                cuts[reach + at] = high = plus(high, bins[row_of(order[n - 1 - at])])
        cdef double top = -1, unsplit = self.score_of(total)
        score_cuts(
            cuts, n if is_singly else 2 * reach, Cell(0, 0), total, &rules, scratch.scores, &top
        )
        if top < 0 or not beats(top - unsplit, column, best):
            return True

        cdef Py_ssize_t cut = find_score(scratch.scores, top)
        best.gain, best.column, best.left = top - unsplit, column, cuts[cut]
        best.n_left_bins = 1 if is_singly else cut % reach + 1
        order += cut if is_singly else 0 if cut < reach else n - best.n_left_bins
        best.missing_goes_right = True
        for at in range(best.n_left_bins):
            best.left_bins[at] = row_of(order[at])
            best.missing_goes_right &= best.left_bins[at] != missing
        return True
