/* Score all the cuts of a node of few rows, in several columns at once and with no sort.
 * Arrays are by row and then by lane, and a lane is one scan of one column. */
#ifndef TL_FEW_H
#define TL_FEW_H

#include "treelearn/_train/cart/gains.h"

#define TL_LANES 8

/* In each lane, sum the pairs of the rows whose key is equal to, or at most, that of row i. The
 * same is done for row i + 1, whose additions fill the waits between the first's. */
TL_INLINE void tl_sum_lanes(const int64_t *restrict keys, const double *restrict pairs, ptrdiff_t n,
                            ptrdiff_t i, const int only_equal, const int n_lanes,
                            double (*restrict weights)[TL_LANES],
                            double (*restrict amounts)[TL_LANES]) {
    const int64_t *own = keys + i * TL_LANES, *next = own + TL_LANES;
    double sums[4][TL_LANES] = {{0}};
    for (ptrdiff_t j = 0; j < n; j++, keys += TL_LANES) {
        const double weight = pairs[2 * j], amount = pairs[2 * j + 1];
        TL_VECTOR_LOOP
        for (int k = 0; k < n_lanes; k++) {
            int64_t first = only_equal ? keys[k] == own[k] : keys[k] <= own[k];
            int64_t second = only_equal ? keys[k] == next[k] : keys[k] <= next[k];
            sums[0][k] += tl_keep_if(weight, first);
            sums[1][k] += tl_keep_if(weight, second);
            sums[2][k] += tl_keep_if(amount, first);
            sums[3][k] += tl_keep_if(amount, second);
        }
        TL_KEEP_LOOP();
    }
    for (int row = 0; row < 2; row++) {
        memcpy(weights[row], sums[row], n_lanes * sizeof(double));
        memcpy(amounts[row], sums[2 + row], n_lanes * sizeof(double));
    }
}

TL_INLINE void tl_few_means_with(const int64_t *restrict keys, const double *restrict pairs,
                                 ptrdiff_t n, double *restrict weights, double *restrict means,
                                 const int n_lanes) {
    for (ptrdiff_t i = 0; i < n; i += 2) {
        double weight[2][TL_LANES], amount[2][TL_LANES];
        tl_sum_lanes(keys, pairs, n, i, 1, n_lanes, weight, amount);
        for (int row = 0; row < 2; row++) {
            TL_VECTOR_LOOP
            for (int k = 0; k < n_lanes; k++) {
                weights[(i + row) * TL_LANES + k] = weight[row][k];
                means[(i + row) * TL_LANES + k] = amount[row][k] / tl_max(weight[row][k], DBL_MIN);
            }
        }
    }
}

/* The weight and the mean of each row's category. Here and below, arrays have an even number of rows. */
TL_INLINE void tl_few_means_body(const int64_t *restrict keys, const double *restrict pairs,
                                 ptrdiff_t n, ptrdiff_t n_lanes, double *restrict weights,
                                 double *restrict means) {
    if (n_lanes <= TL_LANES / 2) tl_few_means_with(keys, pairs, n, weights, means, TL_LANES / 2);
    else tl_few_means_with(keys, pairs, n, weights, means, TL_LANES);
}
TL_KERNEL(tl_few_means,
          (const int64_t *restrict keys, const double *restrict pairs, ptrdiff_t n,
           ptrdiff_t n_lanes, double *restrict weights, double *restrict means),
          (keys, pairs, n, n_lanes, weights, means))

TL_INLINE void tl_few_gains_with(const int64_t *restrict keys, const double *restrict pairs,
                                 ptrdiff_t n, const double *restrict total, double least,
                                 double *restrict gains, double *restrict tops, const int n_lanes) {
    const double whole = total[0], mean = total[1] / total[0];
    int64_t highest[TL_LANES];
    double top[TL_LANES];
    for (int k = 0; k < n_lanes; k++) highest[k] = keys[k], top[k] = -1;
    for (ptrdiff_t i = 1; i < n; i++) {
        TL_VECTOR_LOOP
        for (int k = 0; k < n_lanes; k++)
            highest[k] = keys[i * TL_LANES + k] > highest[k] ? keys[i * TL_LANES + k] : highest[k];
        TL_KEEP_LOOP();
    }
    for (ptrdiff_t i = 0; i < n; i += 2) {
        double weights[2][TL_LANES], amounts[2][TL_LANES];
        tl_sum_lanes(keys, pairs, n, i, 0, n_lanes, weights, amounts);
        for (int row = 0; row < 2; row++) {
            const double limit = i + row < n ? least : DBL_MAX;
            TL_VECTOR_LOOP
            for (int k = 0; k < n_lanes; k++) {
                const double weight = weights[row][k];
                double gain = tl_pair_gain(weight, amounts[row][k] - weight * mean, whole);
                gain = tl_min(weight, whole - weight) >= limit ? gain : -1;
                gain = keys[(i + row) * TL_LANES + k] < highest[k] ? gain : -1;
                gains[(i + row) * TL_LANES + k] = gain;
                top[k] = tl_max(top[k], gain);
            }
        }
    }
    for (int k = 0; k < n_lanes; k++) tops[k] = top[k];
}

/* The gain of the cut after each row, or -1 if a side weighs under `least`, and each lane's top. */
TL_INLINE void tl_few_gains_body(const int64_t *restrict keys, const double *restrict pairs,
                                 ptrdiff_t n, ptrdiff_t n_lanes, const double *restrict total,
                                 double least, double *restrict gains, double *restrict tops) {
    if (n_lanes <= TL_LANES / 2)
        tl_few_gains_with(keys, pairs, n, total, least, gains, tops, TL_LANES / 2);
    else
        tl_few_gains_with(keys, pairs, n, total, least, gains, tops, TL_LANES);
}
TL_KERNEL(tl_few_gains,
          (const int64_t *restrict keys, const double *restrict pairs, ptrdiff_t n,
           ptrdiff_t n_lanes, const double *restrict total, double least, double *restrict gains,
           double *restrict tops),
          (keys, pairs, n, n_lanes, total, least, gains, tops))

#endif
