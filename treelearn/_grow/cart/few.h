/* Score all the cuts of a node of few rows, in several columns at once and with no sort.
 * Arrays are by row and then by lane, and a lane is one scan of one column. */
#ifndef TL_FEW_H
#define TL_FEW_H

#include "treelearn/_grow/cart/gains.h"

#define TL_LANES 8

/* In each lane, sum the pairs of the rows whose key is equal to, or at most, that of row i. */
TL_INLINE void tl_sum_lanes(const int64_t *restrict keys, const double *restrict pairs, ptrdiff_t n,
                            ptrdiff_t i, int only_equal, double *restrict weights,
                            double *restrict amounts) {
    const int64_t *own = keys + i * TL_LANES;
    for (int k = 0; k < TL_LANES; k++) weights[k] = amounts[k] = 0;
    for (ptrdiff_t j = 0; j < n; j++, keys += TL_LANES) {
        const double weight = pairs[2 * j], amount = pairs[2 * j + 1];
        TL_VECTOR_LOOP
        for (int k = 0; k < TL_LANES; k++) {
            int64_t counts = only_equal ? keys[k] == own[k] : keys[k] <= own[k];
            weights[k] += counts ? weight : 0;
            amounts[k] += counts ? amount : 0;
        }
        TL_KEEP_LOOP();
    }
}

/* The weight and the mean of each row's level. */
TL_INLINE void tl_few_means_body(const int64_t *restrict keys, const double *restrict pairs,
                                 ptrdiff_t n, double *restrict weights, double *restrict means) {
    for (ptrdiff_t i = 0; i < n; i++) {
        double weight[TL_LANES], amount[TL_LANES];
        tl_sum_lanes(keys, pairs, n, i, 1, weight, amount);
        TL_VECTOR_LOOP
        for (int k = 0; k < TL_LANES; k++) {
            weights[i * TL_LANES + k] = weight[k];
            means[i * TL_LANES + k] = amount[k] / tl_max(weight[k], DBL_MIN);
        }
    }
}
TL_KERNEL(tl_few_means,
          (const int64_t *restrict keys, const double *restrict pairs, ptrdiff_t n,
           double *restrict weights, double *restrict means),
          (keys, pairs, n, weights, means))

/* The gain of the cut after each row, or -1 if a side weighs under `least`, and each lane's top. */
TL_INLINE void tl_few_gains_body(const int64_t *restrict keys, const double *restrict pairs,
                                 ptrdiff_t n, const double *restrict total, double least,
                                 double *restrict gains, double *restrict tops) {
    const double whole = total[0], mean = total[1] / total[0];
    int64_t highest[TL_LANES];
    double top[TL_LANES];
    for (int k = 0; k < TL_LANES; k++) highest[k] = keys[k], top[k] = -1;
    for (ptrdiff_t i = 1; i < n; i++) {
        TL_VECTOR_LOOP
        for (int k = 0; k < TL_LANES; k++)
            highest[k] = keys[i * TL_LANES + k] > highest[k] ? keys[i * TL_LANES + k] : highest[k];
        TL_KEEP_LOOP();
    }
    for (ptrdiff_t i = 0; i < n; i++) {
        double weight[TL_LANES], amount[TL_LANES];
        tl_sum_lanes(keys, pairs, n, i, 0, weight, amount);
        TL_VECTOR_LOOP
        for (int k = 0; k < TL_LANES; k++) {
            double gain = tl_pair_gain(weight[k], amount[k] - weight[k] * mean, whole);
            gain = tl_min(weight[k], whole - weight[k]) >= least ? gain : -1;
            gain = keys[i * TL_LANES + k] < highest[k] ? gain : -1;
            gains[i * TL_LANES + k] = gain;
            top[k] = tl_max(top[k], gain);
        }
    }
    for (int k = 0; k < TL_LANES; k++) tops[k] = top[k];
}
TL_KERNEL(tl_few_gains,
          (const int64_t *restrict keys, const double *restrict pairs, ptrdiff_t n,
           const double *restrict total, double least, double *restrict gains,
           double *restrict tops),
          (keys, pairs, n, total, least, gains, tops))

#endif
