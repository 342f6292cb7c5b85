/* Bound the gain of all the splits within each bucket of ranks.
 *
 * A bucket is two pairs of a weight and a target sum: one for its rows at or below the node's
 * mean, and one for those above. A split within the bucket moves some rows of each kind left.
 * Its excess (see `gains.h`) therefore lies between the excesses of moving only all of one kind. */
#ifndef TL_BOUNDED_SEARCH_H
#define TL_BOUNDED_SEARCH_H

#include <math.h>

#include "treelearn/_train/cart/gains.h"

/* Write each bucket's bound to `bounds`. `lefts` holds the pair of all the rows before each
 * bucket, and `gains` receives the gain of splitting there, or -1 if a child is under
 * `min_weight`. */
TL_INLINE void tl_bound_gains_body(const double *restrict buckets, const double *restrict lefts,
                                   ptrdiff_t n, const double *restrict total, double min_weight,
                                   double *restrict gains, double *restrict bounds) {
    const double node_weight = total[0], mean = total[1] / total[0];
    /* No row adds more to the target sum than its weight, so a child's excess is at most its
     * weight times this. That bounds the splits near either end, where one child is very light. */
    const double max_slope = 1 + fabs(mean);
    for (ptrdiff_t i = 0; i < n; i++) {
        const double *bucket = buckets + 4 * i;
        double start = lefts[2 * i], stop = start + bucket[0] + bucket[2];
        double excess = lefts[2 * i + 1] - start * mean;
        double max_excess = tl_max(fabs(excess + (bucket[1] - bucket[0] * mean)),
                                   fabs(excess + (bucket[3] - bucket[2] * mean)));
        double product =
            tl_min(tl_weight_product(start, node_weight), tl_weight_product(stop, node_weight));
        double heavier = tl_max(tl_max(start, node_weight - stop), node_weight / 2);
        bounds[i] = max_excess * node_weight /
                    tl_max(product / tl_max(max_excess, DBL_MIN), heavier / max_slope);
        gains[i] = tl_min(start, node_weight - start) >= min_weight
                       ? tl_pair_gain(start, excess, node_weight)
                       : -1;
    }
}
TL_KERNEL(tl_bound_gains,
          (const double *restrict buckets, const double *restrict lefts, ptrdiff_t n,
           const double *restrict total, double min_weight, double *restrict gains,
           double *restrict bounds),
          (buckets, lefts, n, total, min_weight, gains, bounds))

#endif
