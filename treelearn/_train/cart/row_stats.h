/* Compute a node's row stats for one output under Gini or squared error.
 *
 * The result is one pair of doubles for each row: its scaled weight, and what it adds to the
 * target sum. Every sum uses eight accumulators, so that its order, and hence its rounding, is
 * the same at any vector width. The rows are padded to a multiple of eight with rows of zero
 * weight, and every array needs room for those. */
#ifndef TL_ROW_STATS_H
#define TL_ROW_STATS_H

#include "treelearn/_train/numerics.h"

/* Run a statement for each row `i`, whose accumulator is `k`. */
#define TL_FOR_EACH_ROW(n, statement)           \
    for (ptrdiff_t at = 0; at < (n); at += 8) { \
        TL_VECTOR_LOOP                          \
        for (int k = 0; k < 8; k++) {           \
            const ptrdiff_t i = at + k;         \
            statement;                          \
        }                                       \
        TL_KEEP_LOOP();                         \
    }

TL_INLINE double tl_sum_eight(const double *x) {
    return ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]));
}

/* Write the total weights of classes 0 and 1 to `sums`. */
TL_INLINE void tl_binary_class_weights_body(double *restrict weights,
                                            const int32_t *restrict classes, ptrdiff_t n,
                                            double *restrict sums) {
    double firsts[8] = {0}, seconds[8] = {0};
    for (int k = 0; k < 8; k++) weights[n + k] = 0;
    TL_FOR_EACH_ROW(n, double part = weights[i] * classes[i]; firsts[k] += weights[i] - part;
                    seconds[k] += part);
    sums[0] = tl_sum_eight(firsts);
    sums[1] = tl_sum_eight(seconds);
}
TL_KERNEL(tl_binary_class_weights,
          (double *restrict weights, const int32_t *restrict classes, ptrdiff_t n,
           double *restrict sums),
          (weights, classes, n, sums))

/* Write each row's scaled weight, followed by the same again if its class is `second`, or else
 * 0. */
TL_INLINE void tl_binary_row_stats_body(const double *restrict weights,
                                        const int32_t *restrict classes, ptrdiff_t n, double scale,
                                        int32_t second, double *restrict pairs) {
    TL_FOR_EACH_ROW(n, double scaled = weights[i] * scale; pairs[2 * i] = scaled;
                    pairs[2 * i + 1] = classes[i] == second ? scaled : 0);
}
TL_KERNEL(tl_binary_row_stats,
          (const double *restrict weights, const int32_t *restrict classes, ptrdiff_t n,
           double scale, int32_t second, double *restrict pairs),
          (weights, classes, n, scale, second, pairs))

/* Write each row's scaled weight, followed by the same again unless its class is `first`, and
 * then 0. A packed row has its class in the low 16 bits, and its weight above them. */
TL_INLINE void tl_packed_row_stats_body(const int32_t *restrict packed, ptrdiff_t n, double scale,
                                        int32_t first, double *restrict pairs) {
    TL_FOR_EACH_ROW(n, int32_t weight = packed[i] >> 16; pairs[2 * i] = weight * scale;
                    pairs[2 * i + 1] = ((packed[i] & 0xFFFF) == first ? 0 : weight) * scale);
}
TL_KERNEL(tl_packed_row_stats,
          (const int32_t *restrict packed, ptrdiff_t n, double scale, int32_t first,
           double *restrict pairs),
          (packed, n, scale, first, pairs))

/* These are a regression node's totals. All but `weight` and `mean` are scaled as stats are. */
typedef struct {
    double weight, mean, target_scale, target_sum, loss;
} TlMoments;

/* Write each row's scaled weight, followed by that times its target's scaled distance from the
 * mean. The targets range from `lowest` to `highest`, which must differ. */
TL_INLINE void tl_regression_row_stats_body(double *restrict weights, double *restrict targets,
                                            ptrdiff_t n, double lowest, double highest,
                                            double *restrict pairs, TlMoments *restrict moments) {
    const double first = targets[0];
    double sums[8] = {0}, offsets[8] = {0}, target_sums[8] = {0}, losses[8] = {0};
    for (int k = 0; k < 8; k++) weights[n + k] = 0, targets[n + k] = first;
    TL_FOR_EACH_ROW(n, sums[k] += weights[i]);
    const double weight = tl_sum_eight(sums), scale = tl_unit_scale(weight);
    /* Summing differences keeps the digits of a target with a large offset. */
    TL_FOR_EACH_ROW(n, offsets[k] += weights[i] * scale * (targets[i] - first));
    const double mean = first + tl_sum_eight(offsets) / (weight * scale);
    const double target_scale = tl_unit_scale(tl_max(highest - mean, mean - lowest));
    TL_FOR_EACH_ROW(n, double scaled = weights[i] * scale;
                    double residual = (targets[i] - mean) * target_scale;
                    pairs[2 * i] = scaled; pairs[2 * i + 1] = scaled * residual;
                    target_sums[k] += scaled * residual; losses[k] += scaled * residual * residual);
    *moments = (TlMoments){weight, mean, target_scale, tl_sum_eight(target_sums),
                           tl_sum_eight(losses)};
}
TL_KERNEL(tl_regression_row_stats,
          (double *restrict weights, double *restrict targets, ptrdiff_t n, double lowest,
           double highest, double *restrict pairs, TlMoments *restrict moments),
          (weights, targets, n, lowest, highest, pairs, moments))

#endif
