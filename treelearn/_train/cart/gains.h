/* Compute the gain of each candidate split in a block. These are the formulas of the criteria.
 *
 * A candidate is the stats of its left child, with the weight first, and `total` is the stats of
 * the node. Stats are either pairs or have a `width` that is a multiple of four. In the second
 * case `is_target_sum` is 1 at each index that holds a target sum, and 0 elsewhere. */
#ifndef TL_GAINS_H
#define TL_GAINS_H

#include <float.h>

#include "treelearn/_train/numerics.h"

/* Rounding can erase a child's weight when weights are very uneven, so it counts as at least
 * this. A node's scaled weight is near 1. */
#define TL_MIN_WEIGHT 1e-15

TL_INLINE double tl_sum_quad(const double *sums) {
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

/* Return the product of the two children's weights. */
TL_INLINE double tl_weight_product(double left, double total) {
    return tl_max(left, TL_MIN_WEIGHT) * tl_max(total - left, TL_MIN_WEIGHT);
}

/* Return the gain under squared error, and hence under Gini, for one target sum. It is excess**2
 * * W / (W_left * W_right), where the excess is the left child's target sum less its weight
 * times the node's mean. */
TL_INLINE double tl_pair_gain(double left, double excess, double total) {
    return excess * excess * total / tl_weight_product(left, total);
}

/* Compute the gains of candidates whose stats are pairs. */
TL_INLINE void tl_pair_gains_body(const double *restrict lefts, ptrdiff_t n,
                                  const double *restrict total, double *restrict gains) {
    const double weight = total[0], mean = total[1] / total[0];
    for (ptrdiff_t i = 0; i < n; i++)
        gains[i] = tl_pair_gain(lefts[2 * i], lefts[2 * i + 1] - lefts[2 * i] * mean, weight);
}
TL_KERNEL(tl_pair_gains,
          (const double *restrict lefts, ptrdiff_t n, const double *restrict total,
           double *restrict gains),
          (lefts, n, total, gains))

/* Add the wide stats in some slots of a histogram to `running`, and copy it to `lefts` after
 * each. */
TL_INLINE void tl_accumulate_stats_body(const double *restrict histogram,
                                        const uint64_t *restrict slots, ptrdiff_t n,
                                        ptrdiff_t width, double *restrict running,
                                        double *restrict lefts) {
    for (ptrdiff_t at = 0; at < width; at += 4) {
        double sums[4];
        memcpy(sums, running + at, sizeof sums);
        for (ptrdiff_t i = 0; i < n; i++) {
            const double *quad = histogram + (uint32_t)slots[i] * width + at;
            TL_VECTOR_LOOP
            for (int k = 0; k < 4; k++) lefts[i * width + at + k] = sums[k] += quad[k];
            TL_KEEP_LOOP();
        }
        memcpy(running + at, sums, sizeof sums);
    }
}
TL_KERNEL(tl_accumulate_stats,
          (const double *restrict histogram, const uint64_t *restrict slots, ptrdiff_t n,
           ptrdiff_t width, double *restrict running, double *restrict lefts),
          (histogram, slots, n, width, running, lefts))

/* Compute the gains under squared error or Gini for wide stats, by summing over the target sums. */
TL_INLINE void tl_square_gains_body(const double *restrict lefts, ptrdiff_t n, ptrdiff_t width,
                                    const double *restrict total,
                                    const double *restrict is_target_sum, double *restrict means,
                                    double *restrict gains) {
    for (ptrdiff_t at = 0; at < width; at++) means[at] = total[at] / total[0];
    for (ptrdiff_t i = 0; i < n; i++) {
        const double *left = lefts + i * width;
        double sums[4] = {0};
        for (ptrdiff_t at = 0; at < width; at += 4) {
            TL_VECTOR_LOOP
            for (int k = 0; k < 4; k++) {
                double excess = left[at + k] - left[0] * means[at + k];
                sums[k] += excess * is_target_sum[at + k] * excess;
            }
            TL_KEEP_LOOP();
        }
        gains[i] = tl_sum_quad(sums) * total[0] / tl_weight_product(left[0], total[0]);
    }
}
TL_KERNEL(tl_square_gains,
          (const double *restrict lefts, ptrdiff_t n, ptrdiff_t width, const double *restrict total,
           const double *restrict is_target_sum, double *restrict means, double *restrict gains),
          (lefts, n, width, total, is_target_sum, means, gains))

/* For each of `n` stats, add s * log(s / weight) to its total for every target sum s. */
TL_INLINE void tl_add_likelihoods(const double *restrict stats, ptrdiff_t n, ptrdiff_t width,
                                  const double *restrict is_target_sum, double *restrict logs,
                                  double *restrict totals) {
    for (ptrdiff_t at = 0; at < n * width; at++) logs[at] = tl_log(tl_max(stats[at], DBL_MIN));
    for (ptrdiff_t i = 0; i < n; i++, stats += width, logs += width) {
        double sums[4] = {0};
        for (ptrdiff_t at = 0; at < width; at += 4) {
            TL_VECTOR_LOOP
            for (int k = 0; k < 4; k++)
                sums[k] += stats[at + k] * is_target_sum[at + k] * (logs[at + k] - logs[0]);
            TL_KEEP_LOOP();
        }
        totals[i] += tl_sum_quad(sums);
    }
}

/* Compute the gains under entropy or Poisson deviance, which have the same formula. `scratch`
 * needs room for two blocks. */
TL_INLINE void tl_log_gains_body(const double *restrict lefts, ptrdiff_t n, ptrdiff_t width,
                                 const double *restrict total, const double *restrict is_target_sum,
                                 double *scratch, double *restrict gains) {
    double *rights = scratch, *logs = scratch + n * width, parent = 0;
    tl_add_likelihoods(total, 1, width, is_target_sum, logs, &parent);
    for (ptrdiff_t i = 0; i < n; i++) {
        gains[i] = -parent;
        for (ptrdiff_t at = 0; at < width; at++)
            rights[i * width + at] = total[at] - lefts[i * width + at];
    }
    tl_add_likelihoods(lefts, n, width, is_target_sum, logs, gains);
    tl_add_likelihoods(rights, n, width, is_target_sum, logs, gains);
    for (ptrdiff_t i = 0; i < n; i++) gains[i] = tl_max(gains[i], 0);
}
TL_KERNEL(tl_log_gains,
          (const double *restrict lefts, ptrdiff_t n, ptrdiff_t width, const double *restrict total,
           const double *restrict is_target_sum, double *scratch, double *restrict gains),
          (lefts, n, width, total, is_target_sum, scratch, gains))

#endif
