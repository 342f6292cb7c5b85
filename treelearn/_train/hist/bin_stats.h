/* Integer sums of derivatives, and the loops over them. */
#ifndef TL_CELLS_H
#define TL_CELLS_H

#include <math.h>

#include "treelearn/_train/numerics.h"

/* A gain below this share of the scores in it is rounding. */
#define TL_NOISE 1e-12

/* `mass` holds the hessian above `size_bits` bits of size. No sum passes 2**51 in magnitude. */
typedef struct {
    int64_t gradient;
    uint64_t mass;
} TlCell;

/* Both halves of a cell in one register. Arrays of cells are aligned to 16 bytes. */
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
#define TL_PAIR(cell) (*(TlPair *)(cell))

/* Adding 1.5 * 2**52 leaves an integer in a double's low bits. Unlike a cast, this vectorises
 * on every instruction set. */
#define TL_SHIFTER 6755399441055744.0
TL_INLINE int64_t tl_to_integer(double value) {
    return (int64_t)(tl_bits_of(value + TL_SHIFTER) - tl_bits_of(TL_SHIFTER));
}
TL_INLINE double tl_to_double(int64_t value) {
    return tl_from_bits((uint64_t)value + tl_bits_of(TL_SHIFTER)) - TL_SHIFTER;
}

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
    double gradient_scale, hessian_scale;
    int size_bits;
} TlScales;

/* Weights and sizes are either both given or both 1. */
TL_INLINE void tl_make_cells_body(const float *gradients, const float *hessians,
                                  const double *weights, const uint32_t *sizes, ptrdiff_t n,
                                  TlScales scales, TlCell *restrict cells, TlCell *total) {
    TlCell sum = {0, 0};
#define TL_MAKE_CELLS(weight, size)                                                         \
    for (ptrdiff_t i = 0; i < n; i++) {                                                     \
        int64_t gradient = tl_to_integer(gradients[i] * ((weight) * scales.gradient_scale)); \
        uint64_t hessian = tl_to_integer(hessians[i] * ((weight) * scales.hessian_scale));  \
        sum.gradient += cells[i].gradient = gradient;                                       \
        sum.mass += cells[i].mass = (hessian << scales.size_bits) + (size);                 \
    }
    if (weights) TL_MAKE_CELLS(weights[i], sizes[i]) else TL_MAKE_CELLS(1.0, 1)
    *total = sum;
}
TL_KERNEL(tl_make_cells,
          (const float *gradients, const float *hessians, const double *weights,
           const uint32_t *sizes, ptrdiff_t n, TlScales scales, TlCell *restrict cells,
           TlCell *total),
          (gradients, hessians, weights, sizes, n, scales, cells, total))

/* Turn a column's cells into running sums. If a parent's are given, subtract to leave the
 * sibling's there. */
static inline void tl_accumulate(TlCell *cells, TlCell *parent, ptrdiff_t n) {
    TlPair sum = {0, 0};
    for (ptrdiff_t i = 0; i < n; i++) {
        TL_PAIR(cells + i) = sum = TL_ADD(sum, TL_PAIR(cells + i));
        if (parent) TL_PAIR(parent + i) = TL_SUBTRACT(TL_PAIR(parent + i), sum);
    }
}

/* What a leaf's cuts are scored by, in the units of cells. A side's value w minimises
 * 2 (G + offset) w + 2 l1 |w| + (H + l2) w**2 within bounds, and its score is the fall. */
typedef struct {
    double l1, l2;
    int64_t min_hessian, min_size;
    int size_bits;
    double unsplit; /* the score of the leaf as it is */
    int is_plain;   /* none of the following applies */
    int direction;  /* the sign that the right value less the left must have */
    double lowest, highest;
    double offset, cross; /* a split also costs 2 cross times the product of its values */
} TlSplitParams;

TL_INLINE double tl_shrunk_square(double gradient, double l1) {
    double shrunk = tl_max(fabs(gradient) - l1, 0);
    return shrunk * shrunk;
}

TL_INLINE double tl_best_value(double gradient, double curvature, const TlSplitParams *rules) {
    double shrunk = tl_max(gradient - rules->l1, 0) + tl_min(gradient + rules->l1, 0);
    return tl_min(tl_max(-shrunk / curvature, rules->lowest), rules->highest);
}

TL_INLINE double tl_score_at(double value, double gradient, double curvature, double l1) {
    return -2 * (gradient * value + l1 * fabs(value)) - curvature * value * value;
}

TL_INLINE double tl_gain(double left, double left_curvature, double right, double right_curvature,
                         const TlSplitParams *rules) {
    double first = tl_best_value(left, left_curvature, rules);
    double second = tl_best_value(right, right_curvature, rules);
    double gain = tl_score_at(first, left, left_curvature, rules->l1) +
                  tl_score_at(second, right, right_curvature, rules->l1) -
                  2 * rules->cross * (first * second) - rules->unsplit;
    return rules->direction * (second - first) < 0 ? 0 : tl_max(gain, 0);
}

/* Rate each left side `cuts[i] + extra`, and find the highest rating. It is negative if a side is
 * too small. Otherwise it is the two sides' score under plain rules, and the gain under others. */
TL_INLINE void tl_rate_cuts(const TlCell *cuts, ptrdiff_t n, TlCell extra, TlCell total,
                            const TlSplitParams *given, double *restrict ratings, double *highest,
                            const int is_plain, const int adds_gains) {
    const TlSplitParams rules = *given;
    const uint64_t size_mask = ((uint64_t)1 << rules.size_bits) - 1;
    const int64_t total_hessian = total.mass >> rules.size_bits;
    const int64_t max_hessian = total_hessian - rules.min_hessian;
    const int64_t max_size = (int64_t)(total.mass & size_mask) - rules.min_size;
    int64_t top = -1;
    for (ptrdiff_t i = 0; i < n; i++) {
        int64_t gradient = cuts[i].gradient + extra.gradient;
        uint64_t mass = cuts[i].mass + extra.mass;
        int64_t hessian = mass >> rules.size_bits, size = mass & size_mask;
        double left = tl_to_double(gradient), right = tl_to_double(total.gradient - gradient);
        double left_curvature = tl_to_double(hessian) + rules.l2;
        double right_curvature = tl_to_double(total_hessian - hessian) + rules.l2;
        double rating = is_plain ? (tl_shrunk_square(left, rules.l1) * right_curvature +
                                    tl_shrunk_square(right, rules.l1) * left_curvature) /
                                       (left_curvature * right_curvature)
                                 : tl_gain(left + rules.offset, left_curvature,
                                           right + rules.offset, right_curvature, &rules);
        int64_t shortfall = (hessian - rules.min_hessian) | (max_hessian - hessian) |
                            (size - rules.min_size) | (max_size - size);
        int64_t bits = (int64_t)tl_bits_of(rating) | (shortfall & INT64_MIN);
        if (adds_gains) ratings[i] += bits < 0 ? 0 : is_plain ? rating - rules.unsplit : rating;
        else ratings[i] = tl_from_bits(bits);
        top = bits > top ? bits : top;
    }
    *highest = top < 0 ? -1.0 : tl_from_bits(top);
}

TL_INLINE void tl_score_cuts_body(const TlCell *cuts, ptrdiff_t n, TlCell extra, TlCell total,
                                  const TlSplitParams *rules, double *restrict ratings, double *highest) {
    if (rules->is_plain) tl_rate_cuts(cuts, n, extra, total, rules, ratings, highest, 1, 0);
    else tl_rate_cuts(cuts, n, extra, total, rules, ratings, highest, 0, 0);
}
TL_KERNEL(tl_score_cuts,
          (const TlCell *cuts, ptrdiff_t n, TlCell extra, TlCell total, const TlSplitParams *rules,
           double *restrict ratings, double *highest),
          (cuts, n, extra, total, rules, ratings, highest))

/* The same, but add the gain of each cut that is allowed to what `gains` holds. */
TL_INLINE void tl_add_gains_body(const TlCell *cuts, ptrdiff_t n, TlCell extra, TlCell total,
                                 const TlSplitParams *rules, double *restrict gains, double *highest) {
    if (rules->is_plain) tl_rate_cuts(cuts, n, extra, total, rules, gains, highest, 1, 1);
    else tl_rate_cuts(cuts, n, extra, total, rules, gains, highest, 0, 1);
}
TL_KERNEL(tl_add_gains,
          (const TlCell *cuts, ptrdiff_t n, TlCell extra, TlCell total, const TlSplitParams *rules,
           double *restrict gains, double *highest),
          (cuts, n, extra, total, rules, gains, highest))

#endif
