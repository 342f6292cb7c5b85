/* Score all the splits of a small node, for several scans at once and with no sort.
 *
 * `keys` and the arrays of results are indexed by row and then by scan, so that one vector holds
 * one row's entries in all the scans. `pairs` holds each row's weight and target sum. Rows are
 * handled two at a time, so every array needs room for an even number of them. The kernel is
 * also compiled for half a batch. */
#ifndef TL_SMALL_NODE_SEARCH_H
#define TL_SMALL_NODE_SEARCH_H

#include "treelearn/_train/cart/gains.h"

#define TL_MAX_SCANS 8

/* In each scan, sum the pairs of the rows whose key is at most that of row i. Row i + 1 is
 * handled too, because its additions can run while those of row i wait for each other. */
TL_INLINE void tl_sum_matching_rows(const int64_t *restrict keys, const double *restrict pairs,
                                    ptrdiff_t n, ptrdiff_t i, const int n_scans,
                                    double (*restrict weights)[TL_MAX_SCANS],
                                    double (*restrict target_sums)[TL_MAX_SCANS]) {
    const int64_t *current = keys + i * TL_MAX_SCANS, *next = current + TL_MAX_SCANS;
    double sums[4][TL_MAX_SCANS] = {{0}};
    for (ptrdiff_t j = 0; j < n; j++, keys += TL_MAX_SCANS) {
        const double weight = pairs[2 * j], target_sum = pairs[2 * j + 1];
        TL_VECTOR_LOOP
        for (int k = 0; k < n_scans; k++) {
            int64_t first = keys[k] <= current[k];
            int64_t second = keys[k] <= next[k];
            sums[0][k] += tl_keep_if(weight, first);
            sums[1][k] += tl_keep_if(weight, second);
            sums[2][k] += tl_keep_if(target_sum, first);
            sums[3][k] += tl_keep_if(target_sum, second);
        }
        TL_KEEP_LOOP();
    }
    for (int row = 0; row < 2; row++) {
        memcpy(weights[row], sums[row], n_scans * sizeof(double));
        memcpy(target_sums[row], sums[2 + row], n_scans * sizeof(double));
    }
}

TL_INLINE void tl_small_node_gains_with(const int64_t *restrict keys, const double *restrict pairs,
                                        ptrdiff_t n, const double *restrict total,
                                        double min_weight, double *restrict gains,
                                        double *restrict max_gains, const int n_scans) {
    const double node_weight = total[0], mean = total[1] / total[0];
    int64_t highest[TL_MAX_SCANS];
    double best[TL_MAX_SCANS];
    for (int k = 0; k < n_scans; k++) highest[k] = keys[k], best[k] = -1;
    for (ptrdiff_t i = 1; i < n; i++) {
        TL_VECTOR_LOOP
        for (int k = 0; k < n_scans; k++)
            highest[k] =
                keys[i * TL_MAX_SCANS + k] > highest[k] ? keys[i * TL_MAX_SCANS + k] : highest[k];
        TL_KEEP_LOOP();
    }
    for (ptrdiff_t i = 0; i < n; i += 2) {
        double weights[2][TL_MAX_SCANS], target_sums[2][TL_MAX_SCANS];
        tl_sum_matching_rows(keys, pairs, n, i, n_scans, weights, target_sums);
        for (int row = 0; row < 2; row++) {
            const double limit = i + row < n ? min_weight : DBL_MAX;
            TL_VECTOR_LOOP
            for (int k = 0; k < n_scans; k++) {
                const double weight = weights[row][k];
                double gain =
                    tl_pair_gain(weight, target_sums[row][k] - weight * mean, node_weight);
                gain = tl_min(weight, node_weight - weight) >= limit ? gain : -1;
                gain = keys[(i + row) * TL_MAX_SCANS + k] < highest[k] ? gain : -1;
                gains[(i + row) * TL_MAX_SCANS + k] = gain;
                best[k] = tl_max(best[k], gain);
            }
        }
    }
    for (int k = 0; k < n_scans; k++) max_gains[k] = best[k];
}

/* Compute the gain of the split after each row, and each scan's highest gain. A gain is -1 if
 * the right child is empty or either child weighs less than `min_weight`. */
TL_INLINE void tl_small_node_gains_body(const int64_t *restrict keys, const double *restrict pairs,
                                        ptrdiff_t n, ptrdiff_t n_scans,
                                        const double *restrict total, double min_weight,
                                        double *restrict gains, double *restrict max_gains) {
    if (n_scans <= TL_MAX_SCANS / 2)
        tl_small_node_gains_with(keys, pairs, n, total, min_weight, gains, max_gains,
                                 TL_MAX_SCANS / 2);
    else
        tl_small_node_gains_with(keys, pairs, n, total, min_weight, gains, max_gains, TL_MAX_SCANS);
}
TL_KERNEL(tl_small_node_gains,
          (const int64_t *restrict keys, const double *restrict pairs, ptrdiff_t n,
           ptrdiff_t n_scans, const double *restrict total, double min_weight,
           double *restrict gains, double *restrict max_gains),
          (keys, pairs, n, n_scans, total, min_weight, gains, max_gains))

#endif
