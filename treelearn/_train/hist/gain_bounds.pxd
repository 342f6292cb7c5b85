# An upper bound on the gain of a sparse column, which is evaluated without reading its bins.
#
# A split of a sparse table separates few rows from a leaf, so in most columns the larger child has
# the same entries as its parent. The two numbers in `GainBound` depend on those entries alone, and
# so that child inherits them. Without the bounds, fitting 10 trees to 20,000 rows of 50,000
# columns, with 20 entries a row, takes 1.2 times as long.
#
# Let M be the highest G**2 / (H + l2) of any side of a cut that lacks the default bin, and let C be
# the hessian of all the entries. In a leaf with value w and curvature D, no cut of the column gains
# more than
#
#     (sqrt(M) + |w| sqrt(C + l2))**2 * (1 + (C + l2) / (D - C))
#
# An L1 penalty and bounds on the values only lower the gain.

from libc.math cimport sqrt

from treelearn._train.hist.bin_stats cimport (
    Stats, SplitParams, hessian_of, plus, score_cuts, size_of
)
from treelearn._train.hist.histogram_pool cimport GainBound


cdef inline GainBound measure_bound(
    const Stats* bins, Py_ssize_t n_known, const SplitParams* params, double* ratings
) noexcept nogil:
    """Compute M and C from a numeric column's bins, with the default bin left empty."""
    cdef Stats missing = bins[n_known], entries = plus(bins[n_known - 1], missing)
    cdef double hessian = hessian_of(entries, params.size_bits), top = 0, other = 0
    if hessian < params.min_hessian or size_of(entries, params.size_bits) < params.min_size:
        return GainBound(-1, 0)
    # The rating of a cut among the entries alone is at least the score of either of its sides, so
    # the highest rating is an upper bound on M.
    cdef SplitParams relaxed = params[0]
    relaxed.is_unconstrained, relaxed.l1, relaxed.l2 = True, 0, params.l2 + 1e-9
    relaxed.min_hessian, relaxed.min_size = 0, 0
    score_cuts(bins, n_known, Stats(0, 0), entries, &relaxed, ratings, &top)
    if missing.hessian_size or missing.gradient:
        score_cuts(bins, n_known, missing, entries, &relaxed, ratings, &other)
    return GainBound(sqrt(max(top, other)), hessian)


cdef inline double highest_gain(
    GainBound bound, double abs_value, double curvature, double l2
) noexcept nogil:
    """Return the most that the column can gain in a leaf with this value and curvature."""
    cdef double sqrt_score = bound.sqrt_score + abs_value * sqrt(bound.hessian + l2)
    return sqrt_score * sqrt_score * (1 + 1e-6 + (bound.hessian + l2) / (curvature - bound.hessian))
