/* Integer sums of gradients, hessians and sizes, and the formulas that score a split from them.
 *
 * A TlStats takes 16 bytes, so one vector instruction adds a row to a bin. Every split of the
 * histogram grower is scored by tl_rate_cuts, near the end of this file. */
#ifndef TL_BIN_STATS_H
#define TL_BIN_STATS_H

#include <math.h>

#include "treelearn/_train/numerics.h"

/* A gain below this fraction of the parent's score is only rounding error. */
#define TL_GAIN_TOLERANCE 1e-12

/* The stats of a row, a bin or a node. No gradient or hessian sum exceeds 2**51 in magnitude. */
typedef struct {
    int64_t gradient;
    /* The size is in the lowest `size_bits` bits, and the hessian is in the bits above them. */
    uint64_t hessian_size;
} TlStats;

/* A TlPair holds both fields of a TlStats in one register. Arrays of stats are aligned to 16
 * bytes. */
#if defined(__GNUC__)
typedef uint64_t TlPair __attribute__((vector_size(16), may_alias));
#define TL_ADD(a, b) ((a) + (b))
#define TL_SUBTRACT(a, b) ((a) - (b))
#else
typedef struct {
    uint64_t low, high;
} TlPair;
TL_INLINE TlPair TL_ADD(TlPair a, TlPair b) { return (TlPair){a.low + b.low, a.high + b.high}; }
TL_INLINE TlPair TL_SUBTRACT(TlPair a, TlPair b) {
    return (TlPair){a.low - b.low, a.high - b.high};
}
#endif
#define TL_PAIR(stats) (*(TlPair *)(stats))

/* Adding 1.5 * 2**52 leaves an integer in a double's low bits. Unlike a cast, this vectorises on
 * every instruction set. */
#define TL_SHIFTER 6755399441055744.0
TL_INLINE int64_t tl_to_integer(double value) {
    return (int64_t)(tl_bits_of(value + TL_SHIFTER) - tl_bits_of(TL_SHIFTER));
}
TL_INLINE double tl_to_double(int64_t value) {
    return tl_from_bits((uint64_t)value + tl_bits_of(TL_SHIFTER)) - TL_SHIFTER;
}

/* Sum the absolute values, weighted unless `weights` is NULL. */
TL_INLINE void tl_sum_magnitudes_body(const float *values, const double *weights, ptrdiff_t n,
                                      double *total) {
    double magnitudes[256];
    *total = 0;
    for (ptrdiff_t start = 0; start < n; start += 256) {
        ptrdiff_t count = n - start < 256 ? n - start : 256;
        for (ptrdiff_t i = 0; i < count; i++) magnitudes[i] = fabsf(values[start + i]);
        *total += tl_weighted_sum(magnitudes, weights ? weights + start : NULL, count);
    }
}
TL_KERNEL(tl_sum_magnitudes,
          (const float *values, const double *weights, ptrdiff_t n, double *total),
          (values, weights, n, total))

typedef struct {
    /* Gradients and hessians are multiplied by these factors before they are rounded. */
    double gradient_scale, hessian_scale;
    int size_bits;
} TlScales;

/* Round each row's weighted gradient and hessian to stats, and sum those into `total`. If `weights`
 * is NULL, every weight and every size is 1. */
TL_INLINE void tl_quantize_rows_body(const float *gradients, const float *hessians,
                                  const double *weights, const uint32_t *sizes, ptrdiff_t n,
                                  TlScales scales, TlStats *restrict stats, TlStats *total) {
    TlStats sum = {0, 0};
#define TL_QUANTIZE(weight, size)                                                              \
    for (ptrdiff_t i = 0; i < n; i++) {                                                        \
        int64_t gradient = tl_to_integer(gradients[i] * ((weight) * scales.gradient_scale));   \
        uint64_t hessian = tl_to_integer(hessians[i] * ((weight) * scales.hessian_scale));     \
        sum.gradient += stats[i].gradient = gradient;                                          \
        sum.hessian_size += stats[i].hessian_size = (hessian << scales.size_bits) + (size);    \
    }
    if (weights) TL_QUANTIZE(weights[i], sizes[i]) else TL_QUANTIZE(1.0, 1)
    *total = sum;
}
TL_KERNEL(tl_quantize_rows,
          (const float *gradients, const float *hessians, const double *weights,
           const uint32_t *sizes, ptrdiff_t n, TlScales scales, TlStats *restrict stats,
           TlStats *total),
          (gradients, hessians, weights, sizes, n, scales, stats, total))

/* Turn a column's bin stats into cumulative sums. If `parent` is given, also subtract the sums from
 * it, which leaves the sibling's there. */
static inline void tl_accumulate(TlStats *stats, TlStats *parent, ptrdiff_t n) {
    TlPair sum = {0, 0};
    for (ptrdiff_t i = 0; i < n; i++) {
        TL_PAIR(stats + i) = sum = TL_ADD(sum, TL_PAIR(stats + i));
        if (parent) TL_PAIR(parent + i) = TL_SUBTRACT(TL_PAIR(parent + i), sum);
    }
}

/* These parameters score the cuts of one leaf, on the scale of the integer stats. A child's value w
 * minimises 2 (G + offset) w + 2 l1 |w| + (H + l2) w**2 within the bounds, and the child's score is
 * how far that minimum lies below 0. */
typedef struct {
    double l1, l2;
    /* Each child must have at least this hessian and this size. */
    int64_t min_hessian, min_size;
    int size_bits;
    /* This is the score of the leaf if it is not split. */
    double parent_score;
    /* This is true if none of the fields below applies, which allows a cheaper formula. */
    int is_unconstrained;
    /* Under a monotonic constraint, the right value less the left must have this sign. */
    int direction;
    /* The children's values must lie within these bounds. */
    double lowest, highest;
    /* RGF's penalty adds `offset` to each child's gradient, and charges a split 2 * cross times the
     * product of the children's values. */
    double offset, cross;
} TlSplitParams;

/* Return the square of a gradient after the L1 penalty has shrunk it towards 0. */
TL_INLINE double tl_shrunk_square(double gradient, double l1) {
    double shrunk = tl_max(fabs(gradient) - l1, 0);
    return shrunk * shrunk;
}

/* Return the Newton step within the bounds. Here and below, `curvature` is the hessian plus l2. */
TL_INLINE double tl_best_value(double gradient, double curvature, const TlSplitParams *params) {
    double shrunk = tl_max(gradient - params->l1, 0) + tl_min(gradient + params->l1, 0);
    return tl_min(tl_max(-shrunk / curvature, params->lowest), params->highest);
}

/* Return the score of a node that takes the given value. */
TL_INLINE double tl_score_at(double value, double gradient, double curvature, double l1) {
    return -2 * (gradient * value + l1 * fabs(value)) - curvature * value * value;
}

/* Return a split's gain under all constraints, or 0 if it gains nothing or has the wrong direction.
 * `left` and `right` are the children's gradients. */
TL_INLINE double tl_gain(double left, double left_curvature, double right, double right_curvature,
                         const TlSplitParams *params) {
    double first = tl_best_value(left, left_curvature, params);
    double second = tl_best_value(right, right_curvature, params);
    double gain = tl_score_at(first, left, left_curvature, params->l1) +
                  tl_score_at(second, right, right_curvature, params->l1) -
                  2 * params->cross * (first * second) - params->parent_score;
    return params->direction * (second - first) < 0 ? 0 : tl_max(gain, 0);
}

/* Rate the splits whose left children are `cuts[i] + extra`, and store the highest rating. `extra`
 * holds the stats of the missing values if they go left, and zeros otherwise.
 *
 * A rating is negative if a child is too small. Otherwise it is the sum of the children's scores if
 * `is_unconstrained`, and the gain if not. `gain_of` in bin_stats.pxd turns either into a gain. */
TL_INLINE void tl_rate_cuts(const TlStats *cuts, ptrdiff_t n, TlStats extra, TlStats total,
                            const TlSplitParams *given_params, double *restrict ratings,
                            double *highest, const int is_unconstrained, const int adds_gains) {
    const TlSplitParams params = *given_params;
    const uint64_t size_mask = ((uint64_t)1 << params.size_bits) - 1;
    const int64_t total_hessian = total.hessian_size >> params.size_bits;
    const int64_t max_hessian = total_hessian - params.min_hessian;
    const int64_t max_size = (int64_t)(total.hessian_size & size_mask) - params.min_size;
    int64_t top = -1;
    for (ptrdiff_t i = 0; i < n; i++) {
        int64_t gradient = cuts[i].gradient + extra.gradient;
        uint64_t hessian_size = cuts[i].hessian_size + extra.hessian_size;
        int64_t hessian = hessian_size >> params.size_bits, size = hessian_size & size_mask;
        double left = tl_to_double(gradient), right = tl_to_double(total.gradient - gradient);
        double left_curvature = tl_to_double(hessian) + params.l2;
        double right_curvature = tl_to_double(total_hessian - hessian) + params.l2;
        double rating = is_unconstrained ? (tl_shrunk_square(left, params.l1) * right_curvature +
                                            tl_shrunk_square(right, params.l1) * left_curvature) /
                                               (left_curvature * right_curvature)
                                         : tl_gain(left + params.offset, left_curvature,
                                                   right + params.offset, right_curvature, &params);
        /* The shortfall is negative if any limit is broken, and its sign bit is copied to the
         * rating. That keeps the loop free of branches. */
        int64_t shortfall = (hessian - params.min_hessian) | (max_hessian - hessian) |
                            (size - params.min_size) | (max_size - size);
        int64_t bits = (int64_t)tl_bits_of(rating) | (shortfall & INT64_MIN);
        if (adds_gains)
            ratings[i] += bits < 0 ? 0 : is_unconstrained ? rating - params.parent_score : rating;
        else ratings[i] = tl_from_bits(bits);
        top = bits > top ? bits : top;
    }
    *highest = top < 0 ? -1.0 : tl_from_bits(top);
}

/* Write the rating of each cut to `ratings`. */
TL_INLINE void tl_score_cuts_body(const TlStats *cuts, ptrdiff_t n, TlStats extra, TlStats total,
                                  const TlSplitParams *params, double *restrict ratings,
                                  double *highest) {
    if (params->is_unconstrained)
        tl_rate_cuts(cuts, n, extra, total, params, ratings, highest, 1, 0);
    else tl_rate_cuts(cuts, n, extra, total, params, ratings, highest, 0, 0);
}
TL_KERNEL(tl_score_cuts,
          (const TlStats *cuts, ptrdiff_t n, TlStats extra, TlStats total,
           const TlSplitParams *params, double *restrict ratings, double *highest),
          (cuts, n, extra, total, params, ratings, highest))

/* Add the gain of each allowed cut to `gains`, which sums over an oblivious tree's leaves. */
TL_INLINE void tl_add_gains_body(const TlStats *cuts, ptrdiff_t n, TlStats extra, TlStats total,
                                 const TlSplitParams *params, double *restrict gains,
                                 double *highest) {
    if (params->is_unconstrained)
        tl_rate_cuts(cuts, n, extra, total, params, gains, highest, 1, 1);
    else tl_rate_cuts(cuts, n, extra, total, params, gains, highest, 0, 1);
}
TL_KERNEL(tl_add_gains,
          (const TlStats *cuts, ptrdiff_t n, TlStats extra, TlStats total,
           const TlSplitParams *params, double *restrict gains, double *highest),
          (cuts, n, extra, total, params, gains, highest))

#endif
