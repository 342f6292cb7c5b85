"""The best split of one column, found from its bin stats.

A numeric column's stats are cumulative, so each bin is the left side of one cut. The cuts are
scored with missing values on the right, and again with them on the left. A categorical column's
bins, including the one for missing values, are sorted by their mean gradient and taken from either
end. If the leaf has no missing values, any seen at prediction follow the majority.

Within a column, ties go to missing values on the right, and then to the lowest cut. When the search
follows XGBoost, they go to the highest cut whenever missing values go left, and also in a column
that has no missing values.

Cuts that leave too few rows on one side are skipped in blocks, without being scored. Without that,
fitting 100 trees to 1,000 rows of 30 columns takes 1.2 times as long.
"""

cimport cython
from libc.math cimport INFINITY, ceil, ldexp, signbit
from libc.stdint cimport INT64_MAX, UINT32_MAX, uint32_t

from treelearn._data.ranks.sorting cimport make_key, rank_of, row_of, score_key, sort_keys
from treelearn._train.hist.binning cimport view_binned
from treelearn._train.numerics cimport portable_log
from treelearn._train.hist.bin_stats cimport (
    curvature_of, gain_of, hessian_of, is_equal, minus, plus, score_at, score_cuts, value_of
)
from treelearn._model.nodes cimport CATEGORIES, THRESHOLD, Node

# `try_cuts` returns one of these if no cut becomes the best.
cdef enum:
    NONE_BETTER = -1
    NONE_ALLOWED = -2

cdef enum:
    # Cuts are skipped in blocks of this many, so that the remaining ones fill the vector loops.
    CUTS_PER_BLOCK = 16
    # With up to this many categories, each one is tried alone against the rest.
    MAX_ONE_VS_REST_CATEGORIES = 4

# With more categories, more of the best subset's gain is luck. Each category's mean and the
# subset's gain are therefore shrunk by an extra hessian that grows with the number of categories.
cdef double SMOOTHING_PER_CATEGORY = 0.25, MAX_SMOOTHING = 64


cdef inline int64_t at_least(double amount) noexcept nogil:
    """Return the least integer that reaches `amount`, allowing for rounding error.

    The result is capped at 2**52, which no stats reach.
    """
    return <int64_t>ceil(min(amount * (1 - 1e-12), ldexp(1, 52)))


cdef inline Py_ssize_t find_rating(
    const double* ratings, double rating, Py_ssize_t at, Py_ssize_t step
) noexcept nogil:
    """Return the first allowed cut with this rating, scanning from `at` in steps of `step`."""
    while ratings[at] != rating or signbit(ratings[at]):
        at += step
    return at


@cython.final
cdef class SplitFinder:
    """The search for the best split within one column of one leaf."""

    def __init__(self, table, RowStats row_stats, settings, int n_threads):
        cdef Arena arena = Arena()
        self.arena, self.scheme, self.row_stats = arena, view_binned(table, arena).scheme, row_stats
        self.directions = <const int8_t*>arena.keep(settings.directions)
        if settings.follows_xgboost:
            self.has_missing = <const uint8_t*>arena.keep(table.raw.has_missing)
        self.l1, self.l2 = settings.l1, settings.l2
        self.min_leaf_hessian = settings.min_leaf_hessian
        self.min_leaf_size = settings.min_leaf_size
        self.min_category_size = settings.min_category_size
        if table.raw is not None and table.raw.is_unrelated.any():
            self.is_unrelated = <const uint8_t*>arena.keep(table.raw.is_unrelated)
        cdef Py_ssize_t thread
        cdef Py_ssize_t max_column_bins = table.scheme.n_bins.max() + 2 * MAX_LEFT_CATEGORIES
        self.scratch = <Scratch*>arena.empty(n_threads, sizeof(Scratch))
        for thread in range(n_threads):
            self.scratch[thread] = Scratch(
                <double*>arena.empty(max_column_bins, sizeof(double)),
                <uint64_t*>arena.empty(max_column_bins, sizeof(uint64_t)),
                <uint64_t*>arena.empty(max_column_bins, sizeof(uint64_t)),
                <Stats*>arena.empty(2 * MAX_LEFT_CATEGORIES, sizeof(Stats)),
            )

    cdef void start_tree(self, double gradient_unit) noexcept nogil:
        """Convert the penalties and the limits to the scale of the new tree's stats."""
        cdef double hessian_scale = self.row_stats.scales.hessian_scale
        self.params = SplitParams(
            self.l1 / gradient_unit * self.row_stats.scales.gradient_scale,
            min(self.l2 * hessian_scale, 1e100),
            max(at_least(self.min_leaf_hessian * hessian_scale), 1),
            at_least(self.min_leaf_size * self.row_stats.size_scale),
            self.row_stats.scales.size_bits,
            0, self.directions == NULL, 0, -INFINITY, INFINITY, 0, 0
        )
        self.min_category_count = at_least(self.min_category_size * self.row_stats.size_scale)
        if self.is_unrelated:
            self.dispersion = self.row_stats.find_dispersion()

    cdef bint is_large_enough(self, Stats total) noexcept nogil:
        """Return whether a node has enough hessian and size for two children."""
        return (
            hessian_of(total, self.params.size_bits) >= 2 * self.params.min_hessian
            and size_of(total, self.params.size_bits) >= 2 * self.params.min_size
        )

    cdef SplitParams params_for(self, Stats total, double lowest, double highest) noexcept nogil:
        """Return the split parameters for a leaf with these stats and these bounds on values."""
        cdef SplitParams params = self.params
        params.lowest, params.highest = lowest, highest
        params.parent_score = score_at(
            value_of(total, &params), total.gradient, curvature_of(total, &params), params.l1
        )
        return params

    cdef bint try_column(
        self, Py_ssize_t column, const Stats* bins, Stats total, const SplitParams* params,
        int thread, SplitInfo* best
    ) noexcept nogil:
        """Replace `best` if the column has a better split.

        Return False if neither the leaf nor any node below it can be split on this column.
        """
        if self.scheme.n_categories[column] < 0:
            return self.try_thresholds(column, bins, total, params, self.scratch + thread, best)
        return self.try_categories(column, bins, total, params, self.scratch + thread, best)

    cdef Py_ssize_t try_cuts(
        self, Py_ssize_t column, const Stats* cuts, Py_ssize_t n, Stats missing, Stats total,
        const SplitParams* params, int direction, double* ratings, SplitInfo* best
    ) noexcept nogil:
        """Score ascending cuts with missing values on each side, and replace `best` if one wins.

        Return the index of the winning cut, or else `NONE_BETTER` or `NONE_ALLOWED`.
        """
        cdef SplitParams directed = params[0]
        cdef Stats extra = Stats(0, 0)
        cdef Py_ssize_t at, found = NONE_ALLOWED
        cdef double top = -1
        cdef int missing_goes_left, bits = params.size_bits
        cdef bint prefers_last
        cdef uint64_t tie_break
        directed.direction = direction
        for missing_goes_left in range(1 + (missing.hessian_size != 0)):
            extra = missing if missing_goes_left else extra
            score_cuts(cuts, n, extra, total, &directed, ratings, &top)
            if top < 0:
                continue
            found = max(found, <Py_ssize_t>NONE_BETTER)
            if gain_of(top, params) < best.gain:
                continue
            prefers_last = (
                self.has_missing != NULL and (missing_goes_left or not self.has_missing[column])
            )
            at = find_rating(ratings, top, n - 1 if prefers_last else 0, -1 if prefers_last else 1)
            # A cut's position is measured by its left side's stats, so that cuts between bins and
            # cuts inside them can be compared.
            tie_break = (
                INT64_MAX - cuts[at].hessian_size // 2
                if prefers_last else cuts[at].hessian_size // 2
            )
            tie_break |= <uint64_t>missing_goes_left << 63
            if not is_better(gain_of(top, params), column, tie_break, best):
                continue
            found, best.gain, best.column = at, gain_of(top, params), column
            best.left, best.tie_break = plus(cuts[at], extra), tie_break
            best.missing_goes_right = not missing_goes_left
            best.follows_majority = missing.hessian_size == 0
            if best.follows_majority:
                best.missing_goes_right = is_mostly_right(best.left, total, bits)
        return found

    cdef bint try_thresholds(
        self, Py_ssize_t column, const Stats* bins, Stats total, const SplitParams* params,
        Scratch* scratch, SplitInfo* best
    ) noexcept nogil:
        """Do the work of `try_column` for a numeric column."""
        cdef Py_ssize_t below, above, n_known = self.scheme.n_bins[column]
        cdef int direction = self.direction_of(column)
        # In a small leaf, many cuts at each end leave too few rows on one side and can be skipped.
        cdef int bits = params.size_bits
        cdef int64_t least = params.min_size - size_of(bins[n_known], bits)
        cdef int64_t most = size_of(total, bits) - params.min_size
        cdef Py_ssize_t block, first = 0, stop = 0
        for block in range(1, (n_known - 1) // CUTS_PER_BLOCK + 1):
            first += CUTS_PER_BLOCK * (size_of(bins[block * CUTS_PER_BLOCK - 1], bits) < least)
            stop += CUTS_PER_BLOCK * (size_of(bins[block * CUTS_PER_BLOCK], bits) <= most)
        stop = max(first, min(stop + CUTS_PER_BLOCK, n_known))
        below = self.try_cuts(
            column, bins + first, stop - first, bins[n_known], total, params, direction,
            scratch.ratings, best
        )
        below += first * (below >= 0)
        # A monotonic constraint does not apply to the split between known and missing values.
        if direction and bins[n_known].hessian_size and self.try_cuts(
            column, bins + n_known - 1, 1, bins[n_known], total, params, 0, scratch.ratings, best
        ) == 0:
            below = n_known - 1
        if below < 0:
            return below != NONE_ALLOWED
        # Skip empty bins to find the nearest bin with rows on each side of the cut.
        above = below + 1
        while above < n_known and is_equal(bins[above], bins[below]):
            above += 1
        while below and is_equal(bins[below - 1], bins[below]):
            below -= 1
        best.bin_below, best.bin_above = below, above
        return True

    cdef Py_ssize_t order_categories(
        self, const Stats* bins, Py_ssize_t n_bins, double smoothing, Scratch* scratch
    ) noexcept nogil:
        """Sort the bins that are large enough by smoothed mean gradient, and return their number.

        The result is in `scratch.order`. Bin 0, which holds the rare categories, is left out.
        """
        cdef Py_ssize_t at, n = 0
        cdef int bits = self.params.size_bits
        cdef uint32_t lowest = UINT32_MAX, highest = 0
        cdef Stats stats
        for at in range(1, n_bins):
            scratch.order[n] = at
            n += (
                (size_of(bins[at], bits) >= self.min_category_count)
                & (hessian_of(bins[at], bits) > 0)
            )
        for at in range(n):
            stats = bins[scratch.order[at]]
            scratch.order[at] = score_key(
                stats.gradient / (hessian_of(stats, bits) + smoothing), scratch.order[at]
            )
            lowest = min(lowest, rank_of(scratch.order[at]))
            highest = max(highest, rank_of(scratch.order[at]))
        if n and sort_keys(scratch.order, scratch.spare, n, lowest, highest) != scratch.order:
            scratch.order, scratch.spare = scratch.spare, scratch.order
        return n

    cdef bint try_categories(
        self, Py_ssize_t column, const Stats* bins, Stats total, const SplitParams* leaf_params,
        Scratch* scratch, SplitInfo* best
    ) noexcept nogil:
        """Do the work of `try_column` for a categorical column.

        The left side is one category, or a run of categories from either end of the sorted order.
        """
        cdef Py_ssize_t missing = self.scheme.n_bins[column]
        cdef double smoothing = self.row_stats.scales.hessian_scale * min(
            SMOOTHING_PER_CATEGORY * missing, MAX_SMOOTHING
        )
        cdef Py_ssize_t at, n = self.order_categories(bins, missing + 1, smoothing, scratch)
        if n == 0:
            return False
        cdef SplitParams params = leaf_params[0]
        cdef bint is_one_vs_rest = self.scheme.n_categories[column] <= MAX_ONE_VS_REST_CATEGORIES
        cdef CategoryRun runs[2 * MAX_LEFT_CATEGORIES]
        cdef Py_ssize_t n_cuts = self.list_category_cuts(
            bins, n, is_one_vs_rest, total, scratch, runs
        )
        cdef double top = -1
        params.l2 += 0 if is_one_vs_rest else smoothing
        score_cuts(scratch.cuts, n_cuts, Stats(0, 0), total, &params, scratch.ratings, &top)
        if self.is_unrelated and self.is_unrelated[column] and not is_one_vs_rest:
            top = self.discount_ratings(
                runs, n_cuts, n, total, smoothing + leaf_params.l2 / 2, scratch
            )
        if top < 0 or not is_better(gain_of(top, leaf_params), column, 0, best):
            return True

        cdef Py_ssize_t cut = find_rating(scratch.ratings, top, 0, 1)
        cdef CategoryRun run = runs[cut]
        best.gain, best.column, best.left = gain_of(top, leaf_params), column, scratch.cuts[cut]
        best.n_left_bins, best.missing_goes_right = 0, True
        for at in range(n):
            if (run.first <= at < run.stop) != run.is_inverted:
                best.left_bins[best.n_left_bins] = row_of(scratch.order[at])
                best.missing_goes_right &= best.left_bins[best.n_left_bins] != missing
                best.n_left_bins += 1
        best.follows_majority = bins[missing].hessian_size == 0
        if best.follows_majority:
            best.missing_goes_right = is_mostly_right(best.left, total, params.size_bits)
        return True

    cdef Py_ssize_t list_category_cuts(
        self, const Stats* bins, Py_ssize_t n, bint is_one_vs_rest, Stats total, Scratch* scratch,
        CategoryRun* runs
    ) noexcept nogil:
        """Fill in `scratch.cuts` and `runs` from `n` sorted categories, and return their number.

        Categories that are too rare to be sorted always go right. If together they cannot fill a
        leaf, nothing would correct their value, so a cut is inverted to put them with the majority.
        """
        cdef const uint64_t* order = scratch.order
        cdef Stats* cuts = scratch.cuts
        cdef Py_ssize_t at, max_run = min(<Py_ssize_t>MAX_LEFT_CATEGORIES, (n + 1) // 2)
        cdef Py_ssize_t n_others, n_cuts = n if is_one_vs_rest else 2 * max_run
        cdef Stats low = Stats(0, 0), high = Stats(0, 0), sorted_total = Stats(0, 0)
        cdef int bits = self.params.size_bits
        if is_one_vs_rest:
            for at in range(n):
                cuts[at], runs[at] = bins[row_of(order[at])], CategoryRun(at, at + 1, False)
        else:
            for at in range(max_run):
                cuts[at] = low = plus(low, bins[row_of(order[at])])
                cuts[max_run + at] = high = plus(high, bins[row_of(order[n - 1 - at])])
                runs[at] = CategoryRun(0, at + 1, False)
                runs[max_run + at] = CategoryRun(n - 1 - at, n, False)
        if n > 2 * MAX_LEFT_CATEGORIES:
            return n_cuts
        for at in range(n):
            sorted_total = plus(sorted_total, bins[row_of(order[at])])
        if not 0 < size_of(minus(total, sorted_total), bits) < self.params.min_size:
            return n_cuts
        for at in range(n_cuts):
            n_others = n - (runs[at].stop - runs[at].first)
            if (
                0 < n_others <= MAX_LEFT_CATEGORIES
                and 2 * hessian_of(cuts[at], bits) > hessian_of(sorted_total, bits)
            ):
                cuts[at], runs[at].is_inverted = minus(sorted_total, cuts[at]), True
        return n_cuts

    cdef double discount_ratings(
        self, const CategoryRun* runs, Py_ssize_t n_cuts, Py_ssize_t n, Stats total,
        double smoothing, Scratch* scratch
    ) noexcept nogil:
        """Lower the ratings of runs of `n` categories by what chance gains, and return the highest.

        The best of many subsets of useless categories gains about the logarithm of their number
        times the gain of a random one, and `smoothing` shrinks that as it does any gain. It has
        only half of the L2 penalty, since later trees undo part of that shrinkage.
        """
        cdef double log_subsets[MAX_LEFT_CATEGORIES + 1]
        cdef double hessian, chance, top = -1
        cdef Py_ssize_t at
        cdef int bits = self.params.size_bits
        log_subsets[0] = 0
        for at in range(n_cuts // 2):
            log_subsets[at + 1] = log_subsets[at] + portable_log(<double>(n - at) / (at + 1))
        for at in range(n_cuts):
            if signbit(scratch.ratings[at]):
                continue
            hessian = hessian_of(scratch.cuts[at], bits)
            hessian = min(hessian, hessian_of(total, bits) - hessian)
            chance = self.dispersion * log_subsets[runs[at].stop - runs[at].first]
            chance *= hessian / (hessian + smoothing)
            scratch.ratings[at] = max(scratch.ratings[at] - chance, 0)
            top = max(top, scratch.ratings[at])
        return top

    cdef int write_split(
        self, const SplitInfo* split, ForestBuilder builder, Py_ssize_t index
    ) except -1 nogil:
        """Store a split in a node of the model, including the child that takes missing values.

        The categories that are not listed go right. An unseen one is read as a missing value.
        """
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
        cdef uint64_t* bins = sort_keys(
            keys, keys + MAX_LEFT_CATEGORIES, split.n_left_bins, 0, missing
        )
        for at in range(split.n_left_bins):
            if rank_of(bins[at]) != missing:
                builder.add_branch(index, categories[rank_of(bins[at])], 0)
        return 0
