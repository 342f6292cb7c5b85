# This file declares bin_stats.h, which explains the structs, and adds small helpers for them.

from libc.stdint cimport int64_t, uint32_t, uint64_t


cdef extern from "treelearn/_train/hist/bin_stats.h" nogil:
    const double GAIN_TOLERANCE "TL_GAIN_TOLERANCE"

    ctypedef struct Stats "TlStats":
        int64_t gradient
        uint64_t hessian_size

    ctypedef struct Scales "TlScales":
        double gradient_scale
        double hessian_scale
        int size_bits

    ctypedef struct SplitParams "TlSplitParams":
        double l1
        double l2
        int64_t min_hessian
        int64_t min_size
        int size_bits
        double parent_score
        bint is_unconstrained
        int direction
        double lowest
        double highest
        double offset
        double cross

    void sum_magnitudes "tl_sum_magnitudes"(
        const float* values, const double* weights, Py_ssize_t n, double* total
    )
    void quantize_rows "tl_quantize_rows"(
        const float* gradients, const float* hessians, const double* weights,
        const uint32_t* sizes, Py_ssize_t n, Scales scales, Stats* stats, Stats* total
    )
    void accumulate "tl_accumulate"(Stats* stats, Stats* parent, Py_ssize_t n)
    double best_value "tl_best_value"(double gradient, double curvature, const SplitParams* params)
    double score_at "tl_score_at"(double value, double gradient, double curvature, double l1)
    void add_gains "tl_add_gains"(
        const Stats* cuts, Py_ssize_t n, Stats extra, Stats total, const SplitParams* params,
        double* gains, double* highest
    )
    void score_cuts "tl_score_cuts"(
        const Stats* cuts, Py_ssize_t n, Stats extra, Stats total, const SplitParams* params,
        double* ratings, double* highest
    )


cdef inline Stats plus(Stats first, Stats second) noexcept nogil:
    return Stats(first.gradient + second.gradient, first.hessian_size + second.hessian_size)


cdef inline Stats minus(Stats first, Stats second) noexcept nogil:
    return Stats(first.gradient - second.gradient, first.hessian_size - second.hessian_size)


cdef inline int64_t hessian_of(Stats stats, int size_bits) noexcept nogil:
    return stats.hessian_size >> size_bits


cdef inline int64_t size_of(Stats stats, int size_bits) noexcept nogil:
    return stats.hessian_size & ((<uint64_t>1 << size_bits) - 1)


cdef inline bint is_equal(Stats first, Stats second) noexcept nogil:
    return first.hessian_size == second.hessian_size and first.gradient == second.gradient


cdef inline double curvature_of(Stats stats, const SplitParams* params) noexcept nogil:
    """Return the hessian plus the L2 penalty."""
    return hessian_of(stats, params.size_bits) + params.l2


cdef inline double value_of(Stats stats, const SplitParams* params) noexcept nogil:
    """Return the best value for a node with these stats."""
    return best_value(stats.gradient + params.offset, curvature_of(stats, params), params)


cdef inline double gain_of(double rating, const SplitParams* params) noexcept nogil:
    """Convert a rating from `score_cuts` to a gain."""
    return rating - params.parent_score if params.is_unconstrained else rating
