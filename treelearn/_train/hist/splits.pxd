cimport cython
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t

from treelearn._train.hist.binning cimport Scheme
from treelearn._train.hist.bin_stats cimport Cell, SplitParams
from treelearn._train.hist.gradients cimport RowCells
from treelearn._model.nodes cimport ForestBuilder
from treelearn._runtime.memory cimport Arena

# Taking only the most extreme categories at each split overfits less than halving them all.
cdef enum:
    MAX_LEFT_CATEGORIES = 16


cdef struct Split:
    double gain  # in the units of cells; negative if there is no split
    Cell left
    int32_t column
    uint64_t tie_break  # of equal gains in one column, the lowest wins
    bint missing_goes_right
    # In a numeric column: the bins of the nearest rows on either side, the second of which may be
    # that of missing values. If the cut is inside a bin, those rows' values too.
    int32_t bin_below, bin_above
    double below, above, threshold
    # In a categorical one:
    int32_t n_left_bins
    int32_t left_bins[MAX_LEFT_CATEGORIES]


cdef struct Scratch:
    double* ratings
    uint64_t* order
    uint64_t* spare
    Cell* cuts


@cython.final
cdef class SplitFinder:
    cdef Arena arena
    cdef Scheme scheme
    cdef RowCells cells
    cdef Scratch* scratch
    cdef const int8_t* directions
    cdef const uint8_t* has_missing  # only under XGBoost's rules
    cdef double l1, l2, min_leaf_hessian, min_leaf_size, min_category_size
    # In the units of the current tree's cells:
    cdef SplitParams rules
    cdef int64_t min_category

    cdef void start_tree(self, double gradient_unit) noexcept nogil
    cdef bint is_large_enough(self, Cell total) noexcept nogil
    cdef SplitParams rules_for(self, Cell total, double lowest, double highest) noexcept nogil
    cdef bint try_column(
        self, Py_ssize_t column, const Cell* bins, Cell total, const SplitParams* rules, int thread,
        Split* best
    ) noexcept nogil
    cdef Py_ssize_t try_cuts(
        self, Py_ssize_t column, const Cell* cuts, Py_ssize_t n, Cell missing, Cell total,
        const SplitParams* rules, int direction, double* ratings, Split* best
    ) noexcept nogil
    cdef bint try_thresholds(
        self, Py_ssize_t column, const Cell* bins, Cell total, const SplitParams* rules,
        Scratch* scratch, Split* best
    ) noexcept nogil
    cdef bint try_categories(
        self, Py_ssize_t column, const Cell* bins, Cell total, const SplitParams* rules,
        Scratch* scratch, Split* best
    ) noexcept nogil
    cdef Py_ssize_t order_categories(
        self, const Cell* bins, Py_ssize_t n_bins, double smoothing, Scratch* scratch
    ) noexcept nogil
    cdef int write_test(
        self, const Split* split, ForestBuilder builder, Py_ssize_t index
    ) except -1 nogil

    cdef inline int direction_of(self, Py_ssize_t column) noexcept nogil:
        return self.directions[column] if self.directions else 0

    cdef inline int order_of(self, const Split* split) noexcept nogil:
        """The direction that a split's values must follow. Missing values have no order."""
        if split.bin_above == self.scheme.n_bins[split.column]:
            return 0
        return self.direction_of(split.column)


cdef inline bint beats(
    double gain, Py_ssize_t column, uint64_t tie_break, const Split* best
) noexcept nogil:
    """Of equal gains the lower column wins, whichever thread finds it."""
    if gain != best.gain:
        return gain > best.gain
    return column < best.column or (column == best.column and tie_break < best.tie_break)
