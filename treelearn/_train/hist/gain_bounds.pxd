# A ceiling on a sparse column's gain, which needs no look at its cells.
#
# A split of a sparse table parts few rows from a leaf, so most columns keep their entries there.
# Let M be the highest G**2 / (H + l2) of a side without the common bin, and C the hessian of all
# entries. In a leaf of value w and curvature D, no cut of the column gains more than
#
#     (sqrt(M) + |w| sqrt(C + l2))**2 * (1 + (C + l2) / (D - C))
#
# An L1 penalty and bounds on the values only lower the gain.

from libc.math cimport sqrt

from treelearn._train.hist.bin_stats cimport Cell, SplitParams, hessian_of, plus, score_cuts, size_of
from treelearn._train.hist.histogram_pool cimport Ceiling


cdef inline Ceiling measure_ceiling(
    const Cell* bins, Py_ssize_t n_known, const SplitParams* rules, double* ratings
) noexcept nogil:
    """From a numeric column's entries. `root` is negative if they are too few for a leaf."""
    cdef Cell missing = bins[n_known], entries = plus(bins[n_known - 1], missing)
    cdef double hessian = hessian_of(entries, rules.size_bits), top = 0, other = 0
    if hessian < rules.min_hessian or size_of(entries, rules.size_bits) < rules.min_size:
        return Ceiling(-1, 0)
    # A cut among the entries alone scores at least as much as either of its sides.
    cdef SplitParams lax = rules[0]
    lax.is_plain, lax.l1, lax.l2, lax.min_hessian, lax.min_size = True, 0, rules.l2 + 1e-9, 0, 0
    score_cuts(bins, n_known, Cell(0, 0), entries, &lax, ratings, &top)
    if missing.mass or missing.gradient:
        score_cuts(bins, n_known, missing, entries, &lax, ratings, &other)
    return Ceiling(sqrt(max(top, other)), hessian)


cdef inline double bound_gain(
    Ceiling ceiling, double magnitude, double curvature, double l2
) noexcept nogil:
    cdef double root = ceiling.root + magnitude * sqrt(ceiling.hessian + l2)
    return root * root * (1 + 1e-6 + (ceiling.hessian + l2) / (curvature - ceiling.hessian))
