/* The passes over a node's rows that make its terms, for one output under Gini or squared error.
 * Sums run in eight lanes, so their order is the same at any vector width. Rows of no weight fill
 * the last eight, and arrays need room for them. */
#ifndef TL_TERMS_H
#define TL_TERMS_H

#include "treelearn/_train/numerics.h"

/* Do a statement for each row `i`, in lane `k`. */
#define TL_IN_LANES(n, statement)               \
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

/* The weights of classes 0 and 1. */
TL_INLINE void tl_weigh_two_body(double *restrict weights, const int32_t *restrict classes,
                                 ptrdiff_t n, double *restrict sums) {
    double firsts[8] = {0}, seconds[8] = {0};
    for (int k = 0; k < 8; k++) weights[n + k] = 0;
    TL_IN_LANES(n, double part = weights[i] * classes[i]; firsts[k] += weights[i] - part;
                seconds[k] += part);
    sums[0] = tl_sum_eight(firsts);
    sums[1] = tl_sum_eight(seconds);
}
TL_KERNEL(tl_weigh_two,
          (double *restrict weights, const int32_t *restrict classes, ptrdiff_t n,
           double *restrict sums),
          (weights, classes, n, sums))

/* Each row's scaled weight, and the same again if it is of the second class. */
TL_INLINE void tl_pair_two_body(const double *restrict weights, const int32_t *restrict classes,
                                ptrdiff_t n, double scale, int32_t second, double *restrict pairs) {
    TL_IN_LANES(n, double own = weights[i] * scale; pairs[2 * i] = own;
                pairs[2 * i + 1] = classes[i] == second ? own : 0);
}
TL_KERNEL(tl_pair_two,
          (const double *restrict weights, const int32_t *restrict classes, ptrdiff_t n,
           double scale, int32_t second, double *restrict pairs),
          (weights, classes, n, scale, second, pairs))

/* All but `weight` and `mean` are scaled as cells are. */
typedef struct {
    double weight, mean, target_scale, amount, loss;
} TlMoments;

/* Each row's scaled weight, and that times its target's scaled distance from the mean. The targets
 * lie from `lowest` to `highest`, which differ. */
TL_INLINE void tl_pair_numbers_body(double *restrict weights, double *restrict targets, ptrdiff_t n,
                                    double lowest, double highest, double *restrict pairs,
                                    TlMoments *restrict moments) {
    const double first = targets[0];
    double sums[8] = {0}, offsets[8] = {0}, amounts[8] = {0}, losses[8] = {0};
    for (int k = 0; k < 8; k++) weights[n + k] = 0, targets[n + k] = first;
    TL_IN_LANES(n, sums[k] += weights[i]);
    const double weight = tl_sum_eight(sums), scale = tl_unit_scale(weight);
    /* Summing differences keeps the digits of a target with a large offset. */
    TL_IN_LANES(n, offsets[k] += weights[i] * scale * (targets[i] - first));
    const double mean = first + tl_sum_eight(offsets) / (weight * scale);
    const double target_scale = tl_unit_scale(tl_max(highest - mean, mean - lowest));
    TL_IN_LANES(n, double own = weights[i] * scale; double gap = (targets[i] - mean) * target_scale;
                pairs[2 * i] = own; pairs[2 * i + 1] = own * gap; amounts[k] += own * gap;
                losses[k] += own * gap * gap);
    *moments = (TlMoments){weight, mean, target_scale, tl_sum_eight(amounts), tl_sum_eight(losses)};
}
TL_KERNEL(tl_pair_numbers,
          (double *restrict weights, double *restrict targets, ptrdiff_t n, double lowest,
           double highest, double *restrict pairs, TlMoments *restrict moments),
          (weights, targets, n, lowest, highest, pairs, moments))

#endif
