"""The search for the one split that gains most over all the leaves of an oblivious tree.

While the leaves are searched, each adds the gain of every cut to `LeafSearch.depth_gains`, which is
indexed by global bin. The best split is then at the largest item of that array. A leaf that this
split cannot divide within the limits stays whole, and takes part again at the next depth.
"""

cimport cython
from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from treelearn._train.hist.binning cimport count_below
from treelearn._train.hist.bin_stats cimport (
    GAIN_TOLERANCE, SplitParams, gain_of, hessian_of, minus, plus, score_cuts
)
from treelearn._train.hist.search cimport ChildSearch
from treelearn._train.hist.splits cimport is_mostly_right
from treelearn._train.numerics cimport find_largest
from treelearn._runtime.splitmix cimport draw_bits

# The spread of the gradients is estimated from this many evenly spaced in-bag rows.
cdef Py_ssize_t N_SAMPLED_ROWS = 2048
# This is the standard deviation of the sum of four uniform 16-bit numbers, which is nearly normal.
cdef double DRAW_DEVIATION = 37837


@cython.final
cdef class ObliviousSearch:
    """The choice of one shared split for each depth of an oblivious tree."""

    def __init__(self, LeafSearch search, has_missing):
        self.arena, self.search = Arena(), search
        search.depth_gains = <double*>self.arena.empty(
            2 * search.histograms.total_bins, sizeof(double)
        )
        search.has_missing = <const uint8_t*>self.arena.keep(has_missing)
        search.ignores_gain_bounds = True

    cdef void begin(self) noexcept nogil:
        """Start a new depth: clear the gains, and sample the columns that all its leaves use."""
        memset(self.search.depth_gains, 0, 2 * self.search.histograms.total_bins * sizeof(double))
        self.search.sample_columns(&self.search.children[0])
        cdef ChildSearch* children = self.search.children
        memcpy(children[1].is_sampled, children[0].is_sampled, self.search.n_columns)

    cdef void set_noise(self, double strength, Py_ssize_t n_in_bag) noexcept nogil:
        """Scale the noise to the current gradients.

        At a strength of 1, it moves the square root of a score as much as their own noise does.
        """
        cdef const Stats* row_stats = self.search.row_stats.stats
        cdef Py_ssize_t at, n = min(n_in_bag, N_SAMPLED_ROWS)
        cdef double squares = 0, hessian = 1
        cdef Stats stats
        for at in range(n if strength else 0):
            stats = row_stats[self.search.partition.rows[at * n_in_bag // n]]
            squares += <double>stats.gradient * stats.gradient
            hessian += hessian_of(stats, self.search.row_stats.scales.size_bits)
        self.noise = strength * sqrt(squares / hessian)

    cdef void add_noise(self, double* gains, Py_ssize_t n, double parent_score) noexcept nogil:
        """Replace each gain by the square root of the total score plus noise.

        A cut that gains nothing becomes 0, so it cannot win. The noise is never negative, so every
        other cut stays above 0.
        """
        cdef uint64_t bits, state = draw_bits(&self.search.random_state)
        cdef double scale = self.noise / DRAW_DEVIATION
        cdef Py_ssize_t at
        for at in range(n):
            bits = draw_bits(&state)
            bits = (bits & 0xFFFF) + (bits >> 16 & 0xFFFF) + (bits >> 32 & 0xFFFF) + (bits >> 48)
            gains[at] = (gains[at] > GAIN_TOLERANCE * parent_score) * (
                sqrt(parent_score + fabs(gains[at])) + scale * <int64_t>bits
            )

    cdef bint choose(self, double parent_score) noexcept nogil:
        """Set `best` to the split with the highest total gain, and return whether any gains.

        Ties go to the lowest column, then to missing values on the right, then to the lowest cut.
        """
        cdef Py_ssize_t at, column, missing_left, n_known, cut = 0
        cdef double top = -1, best = 0 if self.noise else GAIN_TOLERANCE * parent_score
        cdef bint is_found = False
        cdef double* gains
        for at in range(self.search.n_allowed):
            column = self.search.allowed[at]
            n_known = self.search.finder.scheme.n_bins[column]
            for missing_left in range(1 + self.search.has_missing[column]):
                gains = (
                    self.search.depth_gains + missing_left * self.search.histograms.total_bins
                    + self.search.finder.scheme.bin_start[column]
                )
                if self.noise and self.search.is_sampled(&self.search.children[0], column):
                    self.add_noise(gains, n_known + 1, parent_score)
                find_largest(gains, n_known + 1, &top)
                if top > best:
                    best, cut, is_found = top, 0, True
                    while gains[cut] != top:
                        cut += 1
                    self.best.column, self.best.missing_goes_right = column, not missing_left
                    if self.search.finder.scheme.n_categories[column] >= 0:
                        self.best.missing_goes_right = cut != n_known
                    self.best.follows_majority = not self.search.has_missing[column]
        self.best.bin_below, self.best.bin_above = cut, cut + 1
        self.best.n_left_bins, self.best.left_bins[0] = 1, cut
        return is_found

    cdef void assign_split(self, Leaf* leaves, Py_ssize_t n_nodes) noexcept nogil:
        """Give the chosen split to each leaf that may split, with a gain of -1 where it cannot."""
        cdef Py_ssize_t node
        cdef double rating = 0, top = 0
        cdef Stats left = Stats(0, 0), total = Stats(0, 0)
        cdef Leaf* leaf
        cdef SplitParams params
        for node in range(n_nodes):
            leaf = leaves + node
            if leaf.first_child or not leaf.may_split:
                continue
            leaf.split, params = self.best, leaf.params
            leaf.split.left = self.sum_left(leaf)
            params.direction = self.search.finder.direction_of_split(&self.best)
            score_cuts(&leaf.split.left, 1, Stats(0, 0), leaf.total, &params, &rating, &top)
            # Without constraints, the depth's total already counts a leaf that loses to the L2
            # penalty, so such a leaf is split too.
            leaf.split.gain = max(gain_of(top, &params), 0)
            if top < 0 or (top == 0 and not params.is_unconstrained):
                leaf.split.gain = -1
            else:
                left, total = plus(left, leaf.split.left), plus(total, leaf.total)
        # If training saw no missing value, one follows the majority of all the leaves that split.
        for node in range(n_nodes if self.best.follows_majority else 0):
            if not leaves[node].first_child:
                leaves[node].split.missing_goes_right = is_mostly_right(
                    left, total, self.search.finder.params.size_bits
                )

    cdef Stats sum_left(self, Leaf* leaf) noexcept nogil:
        """Return the stats of the rows of a leaf that the chosen split sends left.

        They come from the rows themselves if the histogram was evicted. If the column is not active
        in the leaf, the leaf's total is returned, which makes the split invalid there.
        """
        cdef Py_ssize_t at, column = self.best.column
        cdef const Stats* bins
        cdef Stats left = leaf.total
        if leaf.histogram == NULL:
            self.search.prepare_partition(leaf)
            for at in range(self.search.partition.select_rows(
                leaf.in_bag, column, self.search.partition.goes_right, self.search.partition.rights
            )):
                left = minus(left, self.search.row_stats.stats[self.search.partition.rights[at]])
            return left
        at = count_below(<const uint32_t*>leaf.histogram.active, leaf.histogram.n_active, column)
        if at == leaf.histogram.n_active or leaf.histogram.active[at] != column:
            return left
        bins = self.search.histograms.read_column(leaf.histogram, column, leaf.total, 0)
        left = bins[self.best.bin_below]
        if self.search.finder.scheme.n_categories[column] < 0 and not self.best.missing_goes_right:
            left = plus(left, bins[self.search.finder.scheme.n_bins[column]])
        return left
