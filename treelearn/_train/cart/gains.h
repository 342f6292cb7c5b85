/* The gain of each cut in a block. A cut is the cell of its left side, with the weight first.
 * Wide cells come in groups of four, and `is_channel` is 1 or 0 for each place in them. */
#ifndef TL_GAINS_H
#define TL_GAINS_H

#include <float.h>

#include "treelearn/_train/numerics.h"

/* A side's weight can be lost to rounding when weights are very uneven. Totals are near 1. */
#define TL_LEAST_WEIGHT 1e-15

TL_INLINE double tl_sum_quad(const double *sums) {
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

TL_INLINE double tl_balance(double left, double total) {
    return tl_max(left, TL_LEAST_WEIGHT) * tl_max(total - left, TL_LEAST_WEIGHT);
}

/* Squared error, and so Gini: each channel adds excess**2 * W / (W_left * W_right), where the
 * excess is what the left side has beyond its share of the total. */
TL_INLINE double tl_pair_gain(double left, double excess, double total) {
    return excess * excess * total / tl_balance(left, total);
}

TL_INLINE void tl_pair_gains_body(const double *restrict cuts, ptrdiff_t n,
                                  const double *restrict total, double *restrict gains) {
    const double weight = total[0], mean = total[1] / total[0];
    for (ptrdiff_t i = 0; i < n; i++)
        gains[i] = tl_pair_gain(cuts[2 * i], cuts[2 * i + 1] - cuts[2 * i] * mean, weight);
}
TL_KERNEL(tl_pair_gains,
          (const double *restrict cuts, ptrdiff_t n, const double *restrict total,
           double *restrict gains),
          (cuts, n, total, gains))

/* Add the wide cells in some slots of a table to a running one, and copy that after each. */
TL_INLINE void tl_run_cells_body(const double *restrict table, const uint64_t *restrict slots,
                                 ptrdiff_t n, ptrdiff_t width, double *restrict running,
                                 double *restrict cuts) {
    for (ptrdiff_t at = 0; at < width; at += 4) {
        double sums[4];
        memcpy(sums, running + at, sizeof sums);
        for (ptrdiff_t i = 0; i < n; i++) {
            const double *quad = table + (uint32_t)slots[i] * width + at;
            TL_VECTOR_LOOP
            for (int k = 0; k < 4; k++) cuts[i * width + at + k] = sums[k] += quad[k];
            TL_KEEP_LOOP();
        }
        memcpy(running + at, sums, sizeof sums);
    }
}
TL_KERNEL(tl_run_cells,
          (const double *restrict table, const uint64_t *restrict slots, ptrdiff_t n,
           ptrdiff_t width, double *restrict running, double *restrict cuts),
          (table, slots, n, width, running, cuts))

TL_INLINE void tl_square_gains_body(const double *restrict cuts, ptrdiff_t n, ptrdiff_t width,
                                    const double *restrict total,
                                    const double *restrict is_channel, double *restrict means,
                                    double *restrict gains) {
    for (ptrdiff_t at = 0; at < width; at++) means[at] = total[at] / total[0];
    for (ptrdiff_t i = 0; i < n; i++) {
        const double *cut = cuts + i * width;
        double sums[4] = {0};
        for (ptrdiff_t at = 0; at < width; at += 4) {
            TL_VECTOR_LOOP
            for (int k = 0; k < 4; k++) {
                double excess = cut[at + k] - cut[0] * means[at + k];
                sums[k] += excess * is_channel[at + k] * excess;
            }
            TL_KEEP_LOOP();
        }
        gains[i] = tl_sum_quad(sums) * total[0] / tl_balance(cut[0], total[0]);
    }
}
TL_KERNEL(tl_square_gains,
          (const double *restrict cuts, ptrdiff_t n, ptrdiff_t width, const double *restrict total,
           const double *restrict is_channel, double *restrict means, double *restrict gains),
          (cuts, n, width, total, is_channel, means, gains))

/* Add to each sum: over the channels of a cell, amount * log(amount / weight). */
TL_INLINE void tl_add_likelihoods(const double *restrict cells, ptrdiff_t n, ptrdiff_t width,
                                  const double *restrict is_channel, double *restrict logs,
                                  double *restrict totals) {
    for (ptrdiff_t at = 0; at < n * width; at++) logs[at] = tl_log(tl_max(cells[at], DBL_MIN));
    for (ptrdiff_t i = 0; i < n; i++, cells += width, logs += width) {
        double sums[4] = {0};
        for (ptrdiff_t at = 0; at < width; at += 4) {
            TL_VECTOR_LOOP
            for (int k = 0; k < 4; k++)
                sums[k] += cells[at + k] * is_channel[at + k] * (logs[at + k] - logs[0]);
            TL_KEEP_LOOP();
        }
        totals[i] += tl_sum_quad(sums);
    }
}

/* Entropy and Poisson deviance are one formula. `scratch` has room for two blocks. */
TL_INLINE void tl_log_gains_body(const double *restrict cuts, ptrdiff_t n, ptrdiff_t width,
                                 const double *restrict total, const double *restrict is_channel,
                                 double *scratch, double *restrict gains) {
    double *rights = scratch, *logs = scratch + n * width, parent = 0;
    tl_add_likelihoods(total, 1, width, is_channel, logs, &parent);
    for (ptrdiff_t i = 0; i < n; i++) {
        gains[i] = -parent;
        for (ptrdiff_t at = 0; at < width; at++)
            rights[i * width + at] = total[at] - cuts[i * width + at];
    }
    tl_add_likelihoods(cuts, n, width, is_channel, logs, gains);
    tl_add_likelihoods(rights, n, width, is_channel, logs, gains);
    for (ptrdiff_t i = 0; i < n; i++) gains[i] = tl_max(gains[i], 0);
}
TL_KERNEL(tl_log_gains,
          (const double *restrict cuts, ptrdiff_t n, ptrdiff_t width, const double *restrict total,
           const double *restrict is_channel, double *scratch, double *restrict gains),
          (cuts, n, width, total, is_channel, scratch, gains))

#endif
