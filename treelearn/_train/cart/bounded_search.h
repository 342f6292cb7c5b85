/* Bound the gain of all the cuts within each bucket of ranks. */
#ifndef TL_SIEVE_H
#define TL_SIEVE_H

#include <math.h>

#include "treelearn/_train/cart/gains.h"

/* A bucket is two pairs: of its rows below the node's mean, and of those above. A cut within it
 * takes some of each, so its excess lies between those of taking all of one kind.
 * `lefts` has the pair of all that precedes each bucket, and `gains` gets the cut there. */
TL_INLINE void tl_bound_gains_body(const double *restrict buckets, const double *restrict lefts,
                                   ptrdiff_t n, const double *restrict total, double least,
                                   double *restrict gains, double *restrict bounds) {
    const double whole = total[0], mean = total[1] / total[0];
    /* No row's amount is as large as its weight, which bounds a cut near either end. */
    const double widest = 1 + fabs(mean);
    for (ptrdiff_t i = 0; i < n; i++) {
        const double *bucket = buckets + 4 * i;
        double start = lefts[2 * i], stop = start + bucket[0] + bucket[2];
        double excess = lefts[2 * i + 1] - start * mean;
        double reach = tl_max(fabs(excess + (bucket[1] - bucket[0] * mean)),
                              fabs(excess + (bucket[3] - bucket[2] * mean)));
        double balance = tl_min(tl_balance(start, whole), tl_balance(stop, whole));
        double heavier = tl_max(tl_max(start, whole - stop), whole / 2);
        bounds[i] = reach * whole / tl_max(balance / tl_max(reach, DBL_MIN), heavier / widest);
        gains[i] = tl_min(start, whole - start) >= least ? tl_pair_gain(start, excess, whole) : -1;
    }
}
TL_KERNEL(tl_bound_gains,
          (const double *restrict buckets, const double *restrict lefts, ptrdiff_t n,
           const double *restrict total, double least, double *restrict gains,
           double *restrict bounds),
          (buckets, lefts, n, total, least, gains, bounds))

#endif
