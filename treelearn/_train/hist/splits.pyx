"""Find the best split of one column from its histogram.

Within a column, ties go to missing values on the right, and then to the lowest cut. Under XGBoost's
rules they go to the highest cut wherever missing values go left, as they do in a complete column.
"""

cimport cython
from libc.math cimport INFINITY, ceil, ldexp, signbit
from libc.stdint cimport INT64_MAX, UINT32_MAX, uint32_t

from treelearn._data.ranks.sorting cimport make_key, rank_of, row_of, score_key, sort_keys
from treelearn._train.hist.binning cimport view_binned
from treelearn._train.hist.bin_stats cimport (
    curvature_of, gain_of, hessian_of, is_equal, plus, score_at, score_cuts, size_of, value_of
)
from treelearn._model.nodes cimport CATEGORIES, THRESHOLD, Node

# What `try_cuts` returns in place of a cut.
cdef enum:
    NONE_BETTER = -1
    NONE_ALLOWED = -2

# Cuts are skipped in blocks that fill the vector loops.
cdef enum:
    CUTS_PER_BLOCK = 16

# Among a few categories, one is tried against the rest.
cdef enum:
    MAX_SINGLY_TRIED_CATEGORIES = 4

# The more categories, the more of the best subset is luck. So each category's mean, and the subset's
# gain, is shrunk by a hessian that grows with their number.
cdef double SMOOTHING_PER_CATEGORY = 0.25, MAX_SMOOTHING = 64


cdef inline int64_t at_least(double amount) noexcept nogil:
    """The least integer that reaches an amount, rounding aside. No cell reaches 2**52."""
    return <int64_t>ceil(min(amount * (1 - 1e-12), ldexp(1, 52)))


cdef inline Py_ssize_t find_rating(
    const double* ratings, double rating, Py_ssize_t at, Py_ssize_t step
) noexcept nogil:
    while ratings[at] != rating or signbit(ratings[at]):
        at += step
    return at


@cython.final
cdef class SplitFinder:
    def __init__(self, table, RowCells cells, settings, int n_threads):
        cdef Arena arena = Arena()
        self.arena, self.scheme, self.cells = arena, view_binned(table, arena).scheme, cells
        self.directions = <const int8_t*>arena.keep(settings.directions)
        if settings.follows_xgboost:
            self.has_missing = <const uint8_t*>arena.keep(table.raw.has_missing)
        self.l1, self.l2 = settings.l1, settings.l2
        self.min_leaf_hessian = settings.min_leaf_hessian
        self.min_leaf_size, self.min_category_size = settings.min_leaf_size, settings.min_category_size
        cdef Py_ssize_t thread, longest = table.scheme.n_bins.max() + 2 * MAX_LEFT_CATEGORIES
        self.scratch = <Scratch*>arena.empty(n_threads, sizeof(Scratch))
        for thread in range(n_threads):
            self.scratch[thread] = Scratch(
                <double*>arena.empty(longest, sizeof(double)),
                <uint64_t*>arena.empty(longest, sizeof(uint64_t)),
                <uint64_t*>arena.empty(longest, sizeof(uint64_t)),
                <Cell*>arena.empty(2 * MAX_LEFT_CATEGORIES, sizeof(Cell)),
            )

    cdef void start_tree(self, double gradient_unit) noexcept nogil:
        cdef double hessian_scale = self.cells.scales.hessian_scale
        self.rules = SplitParams(
            self.l1 / gradient_unit * self.cells.scales.gradient_scale,
            min(self.l2 * hessian_scale, 1e100),
            max(at_least(self.min_leaf_hessian * hessian_scale), 1),
            at_least(self.min_leaf_size * self.cells.size_scale),
            self.cells.scales.size_bits,
            0, self.directions == NULL, 0, -INFINITY, INFINITY, 0, 0
        )
        self.min_category = at_least(self.min_category_size * self.cells.size_scale)

    cdef bint is_large_enough(self, Cell total) noexcept nogil:
        return (
            hessian_of(total, self.rules.size_bits) >= 2 * self.rules.min_hessian
            and size_of(total, self.rules.size_bits) >= 2 * self.rules.min_size
        )

    cdef SplitParams rules_for(self, Cell total, double lowest, double highest) noexcept nogil:
        cdef SplitParams rules = self.rules
        rules.lowest, rules.highest = lowest, highest
        rules.unsplit = score_at(
            value_of(total, &rules), total.gradient, curvature_of(total, &rules), rules.l1
        )
        return rules

    cdef bint try_column(
        self, Py_ssize_t column, const Cell* bins, Cell total, const SplitParams* rules, int thread,
        Split* best
    ) noexcept nogil:
        """Improve on `best` if the column can. Returns False if no node below can use it."""
        if self.scheme.n_categories[column] < 0:
            return self.try_thresholds(column, bins, total, rules, self.scratch + thread, best)
        return self.try_categories(column, bins, total, rules, self.scratch + thread, best)

    cdef Py_ssize_t try_cuts(
        self, Py_ssize_t column, const Cell* cuts, Py_ssize_t n, Cell missing, Cell total,
        const SplitParams* rules, int direction, double* ratings, Split* best
    ) noexcept nogil:
        """Try ascending cuts with missing values on each side. Returns one that is now the best."""
        cdef SplitParams directed = rules[0]
        cdef Cell extra = Cell(0, 0)
        cdef Py_ssize_t at, found = NONE_ALLOWED
        cdef double top = -1
        cdef int missing_goes_left, bits = rules.size_bits
        cdef bint descends
        cdef uint64_t tie_break
        directed.direction = direction
        for missing_goes_left in range(1 + (missing.mass != 0)):
            extra = missing if missing_goes_left else extra
            score_cuts(cuts, n, extra, total, &directed, ratings, &top)
            if top < 0:
                continue
            found = max(found, <Py_ssize_t>NONE_BETTER)
            if gain_of(top, rules) < best.gain:
                continue
            descends = self.has_missing != NULL and (missing_goes_left or not self.has_missing[column])
            at = find_rating(ratings, top, n - 1 if descends else 0, -1 if descends else 1)
            tie_break = INT64_MAX - cuts[at].mass // 2 if descends else cuts[at].mass // 2
            tie_break |= <uint64_t>missing_goes_left << 63
            if not beats(gain_of(top, rules), column, tie_break, best):
                continue
            found, best.gain, best.column = at, gain_of(top, rules), column
            best.left, best.tie_break = plus(cuts[at], extra), tie_break
            best.missing_goes_right = not (missing_goes_left or descends)
            if missing.mass == 0 and self.has_missing == NULL:
                best.missing_goes_right = 2 * hessian_of(best.left, bits) <= hessian_of(total, bits)
        return found

    cdef bint try_thresholds(
        self, Py_ssize_t column, const Cell* bins, Cell total, const SplitParams* rules,
        Scratch* scratch, Split* best
    ) noexcept nogil:
        cdef Py_ssize_t below, above, n_known = self.scheme.n_bins[column]
        cdef int direction = self.direction_of(column)
        # In a small leaf, many cuts at either end leave too few rows on one side.
        cdef int bits = rules.size_bits
        cdef int64_t least = rules.min_size - size_of(bins[n_known], bits)
        cdef int64_t most = size_of(total, bits) - rules.min_size
        cdef Py_ssize_t block, first = 0, stop = 0
        for block in range(1, (n_known - 1) // CUTS_PER_BLOCK + 1):
            first += CUTS_PER_BLOCK * (size_of(bins[block * CUTS_PER_BLOCK - 1], bits) < least)
            stop += CUTS_PER_BLOCK * (size_of(bins[block * CUTS_PER_BLOCK], bits) <= most)
        stop = max(first, min(stop + CUTS_PER_BLOCK, n_known))
        below = self.try_cuts(
            column, bins + first, stop - first, bins[n_known], total, rules, direction,
            scratch.ratings, best
        )
        below += first * (below >= 0)
        if direction and bins[n_known].mass and self.try_cuts(
            column, bins + n_known - 1, 1, bins[n_known], total, rules, 0, scratch.ratings, best
        ) == 0:
            below = n_known - 1
        if below < 0:
            return below != NONE_ALLOWED
        above = below + 1
        while above < n_known and is_equal(bins[above], bins[below]):
            above += 1
        while below and is_equal(bins[below - 1], bins[below]):
            below -= 1
        best.bin_below, best.bin_above = below, above
        return True

    cdef Py_ssize_t order_categories(
        self, const Cell* bins, Py_ssize_t n_bins, double smoothing, Scratch* scratch
    ) noexcept nogil:
        """Sort the bins that are large enough by their smoothed mean gradient, and count them."""
        cdef Py_ssize_t at, n = 0
        cdef int bits = self.rules.size_bits
        cdef uint32_t lowest = UINT32_MAX, highest = 0
        cdef Cell cell
        for at in range(1, n_bins):
            scratch.order[n] = at
            n += (size_of(bins[at], bits) >= self.min_category) & (hessian_of(bins[at], bits) > 0)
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

    cdef bint try_categories(
        self, Py_ssize_t column, const Cell* bins, Cell total, const SplitParams* given,
        Scratch* scratch, Split* best
    ) noexcept nogil:
        """The left side is one category, or a run from either end of their order."""
        cdef Py_ssize_t missing = self.scheme.n_bins[column]
        cdef double smoothing = self.cells.scales.hessian_scale * min(
            SMOOTHING_PER_CATEGORY * missing, MAX_SMOOTHING
        )
        cdef Py_ssize_t at, n = self.order_categories(bins, missing + 1, smoothing, scratch)
        if n == 0:
            return False
        cdef const uint64_t* order = scratch.order
        cdef Cell* cuts = scratch.cuts
        cdef SplitParams rules = given[0]
        cdef bint is_singly = self.scheme.n_categories[column] <= MAX_SINGLY_TRIED_CATEGORIES
        cdef Py_ssize_t reach = min(<Py_ssize_t>MAX_LEFT_CATEGORIES, (n + 1) // 2)
        cdef Cell low = Cell(0, 0), high = Cell(0, 0)
        if is_singly:
            for at in range(n):
                cuts[at] = bins[row_of(order[at])]
        else:
            rules.l2 += smoothing
            for at in range(reach):
                cuts[at] = low = plus(low, bins[row_of(order[at])])
                cuts[reach + at] = high = plus(high, bins[row_of(order[n - 1 - at])])
        cdef double top = -1
        score_cuts(
            cuts, n if is_singly else 2 * reach, Cell(0, 0), total, &rules, scratch.ratings, &top
        )
        if top < 0 or not beats(gain_of(top, given), column, 0, best):
            return True

        cdef Py_ssize_t cut = find_rating(scratch.ratings, top, 0, 1)
        best.gain, best.column, best.left = gain_of(top, given), column, cuts[cut]
        best.n_left_bins = 1 if is_singly else cut % reach + 1
        order += cut if is_singly else 0 if cut < reach else n - best.n_left_bins
        best.missing_goes_right = True
        for at in range(best.n_left_bins):
            best.left_bins[at] = row_of(order[at])
            best.missing_goes_right &= best.left_bins[at] != missing
        return True

    cdef int write_test(
        self, const Split* split, ForestBuilder builder, Py_ssize_t index
    ) except -1 nogil:
        cdef Node* node = builder.node(index)
        node.column, node.missing_child = split.column, split.missing_goes_right
        if self.scheme.n_categories[split.column] < 0:
            node.kind, node.threshold = THRESHOLD, split.threshold
            return 0
        node.kind, node.default_child = CATEGORIES, 1
        cdef Py_ssize_t at, missing = self.scheme.n_bins[split.column]
        cdef const double* categories = self.scheme.edges + self.scheme.bin_start[split.column]
        cdef uint64_t keys[2 * MAX_LEFT_CATEGORIES]
        for at in range(split.n_left_bins):
            keys[at] = make_key(split.left_bins[at], 0)
        cdef uint64_t* bins = sort_keys(keys, keys + MAX_LEFT_CATEGORIES, split.n_left_bins, 0, missing)
        for at in range(split.n_left_bins):
            if rank_of(bins[at]) != missing:
                builder.add_branch(index, categories[rank_of(bins[at])], 0)
        return 0
