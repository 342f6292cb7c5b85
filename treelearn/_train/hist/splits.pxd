cimport cython
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t

from treelearn._train.hist.binning cimport Scheme
from treelearn._train.hist.bin_stats cimport Stats, SplitParams, size_of
from treelearn._train.hist.gradients cimport RowStats
from treelearn._model.nodes cimport ForestBuilder
from treelearn._runtime.memory cimport Arena

cdef enum:
    # At most this many categories go left. Taking only the most extreme ones at each split overfits
    # less than dividing them all in half.
    MAX_LEFT_CATEGORIES = 16


cdef struct SplitInfo:
    # The gain is on the scale of the integer stats. It is negative if there is no split.
    double gain
    # These are the left child's stats.
    Stats left
    int32_t column
    # Among equal gains in one column, the split with the lowest `tie_break` wins.
    uint64_t tie_break
    bint missing_goes_right
    # This is true if the search saw no missing value, so that one follows the majority. The search
    # can count only capped sizes, so the side of a split of weighted rows is chosen again later.
    bint follows_majority
    # In a numeric column, these are the bins of the nearest rows on each side of the cut.
    # `bin_above` is the bin for missing values if all the known values go left.
    int32_t bin_below, bin_above
    # If the cut is inside a bin, `below` and `above` are the values of those nearest rows.
    # `LeafSearch.prepare_partition` sets the threshold.
    double below, above, threshold
    # In a categorical column, these bins go left and all others go right.
    int32_t n_left_bins
    int32_t left_bins[MAX_LEFT_CATEGORIES]


# A cut of a categorical column sends left the categories at these positions of their sorted order,
# or else all the other categories in that order.
cdef struct CategoryRun:
    Py_ssize_t first, stop
    bint is_inverted


# Each thread has these work arrays. `order` and `spare` serve to sort categories.
cdef struct Scratch:
    double* ratings
    uint64_t* order
    uint64_t* spare
    Stats* cuts


@cython.final
cdef class SplitFinder:
    cdef Arena arena
    cdef Scheme scheme
    cdef RowStats row_stats
    cdef Scratch* scratch
    # This holds each column's monotonic constraint, and is NULL if there are none.
    cdef const int8_t* directions
    # This tells which columns have missing values. It is NULL unless the search follows XGBoost.
    cdef const uint8_t* has_missing
    cdef double l1, l2, min_leaf_hessian, min_leaf_size, min_category_size
    # These two fields are on the scale of the current tree's integer stats.
    cdef SplitParams params
    cdef int64_t min_category_count
    # This marks the columns whose gains are discounted, and is NULL if there are none. Otherwise
    # `dispersion` is the mean gain of a random split.
    cdef const uint8_t* is_unrelated
    cdef double dispersion

    cdef void start_tree(self, double gradient_unit) noexcept nogil
    cdef bint is_large_enough(self, Stats total) noexcept nogil
    cdef SplitParams params_for(self, Stats total, double lowest, double highest) noexcept nogil
    cdef bint try_column(
        self, Py_ssize_t column, const Stats* bins, Stats total, const SplitParams* params,
        int thread, SplitInfo* best
    ) noexcept nogil
    cdef Py_ssize_t try_cuts(
        self, Py_ssize_t column, const Stats* cuts, Py_ssize_t n, Stats missing, Stats total,
        const SplitParams* params, int direction, double* ratings, SplitInfo* best
    ) noexcept nogil
    cdef bint try_thresholds(
        self, Py_ssize_t column, const Stats* bins, Stats total, const SplitParams* params,
        Scratch* scratch, SplitInfo* best
    ) noexcept nogil
    cdef bint try_categories(
        self, Py_ssize_t column, const Stats* bins, Stats total, const SplitParams* params,
        Scratch* scratch, SplitInfo* best
    ) noexcept nogil
    cdef Py_ssize_t order_categories(
        self, const Stats* bins, Py_ssize_t n_bins, double smoothing, Scratch* scratch
    ) noexcept nogil
    cdef Py_ssize_t list_category_cuts(
        self, const Stats* bins, Py_ssize_t n, bint is_one_vs_rest, Stats total, Scratch* scratch,
        CategoryRun* runs
    ) noexcept nogil
    cdef double discount_ratings(
        self, const CategoryRun* runs, Py_ssize_t n_cuts, Py_ssize_t n, Stats total,
        double smoothing, Scratch* scratch
    ) noexcept nogil
    cdef int write_split(
        self, const SplitInfo* split, ForestBuilder builder, Py_ssize_t index
    ) except -1 nogil

    cdef inline int direction_of(self, Py_ssize_t column) noexcept nogil:
        return self.directions[column] if self.directions else 0

    cdef inline int direction_of_split(self, const SplitInfo* split) noexcept nogil:
        """Return a split's monotonic constraint, or 0 if it only splits off the missing values."""
        if split.bin_above == self.scheme.n_bins[split.column]:
            return 0
        return self.direction_of(split.column)


cdef inline bint is_mostly_right(Stats left, Stats total, int size_bits) noexcept nogil:
    """Return whether the right side of a cut has at least half of the size."""
    return 2 * size_of(left, size_bits) <= size_of(total, size_bits)


cdef inline bint is_better(
    double gain, Py_ssize_t column, uint64_t tie_break, const SplitInfo* best
) noexcept nogil:
    """Return whether a split beats `best`. The lower column wins a tie, in any order of threads."""
    if gain != best.gain:
        return gain > best.gain
    return column < best.column or (column == best.column and tie_break < best.tie_break)
