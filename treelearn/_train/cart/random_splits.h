/* Sum the left child of a random split on a numeric column, when every row has a key. */
#ifndef TL_RANDOM_SPLITS_H
#define TL_RANDOM_SPLITS_H

#include "treelearn/_train/cart/row_stats.h"

/* Sum the pairs of the rows whose rank is at most `last_left`, or is `missing_left_rank`. Keys and
 * pairs are both indexed by position. The order of the additions is the same at any vector width. */
TL_INLINE void tl_sum_left_pair_body(const uint64_t *restrict keys, const double *restrict pairs,
                                     ptrdiff_t n, int64_t last_left, int64_t missing_left_rank,
                                     double *restrict left) {
    double weights[8] = {0}, target_sums[8] = {0};
    TL_FOR_EACH_ROW(n, int64_t rank = (int64_t)(keys[i] >> 32);
                    int64_t is_left = (i < n) & ((rank <= last_left) | (rank == missing_left_rank));
                    weights[k] += tl_keep_if(pairs[2 * i], is_left);
                    target_sums[k] += tl_keep_if(pairs[2 * i + 1], is_left));
    left[0] = tl_sum_eight(weights);
    left[1] = tl_sum_eight(target_sums);
}
TL_KERNEL(tl_sum_left_pair,
          (const uint64_t *restrict keys, const double *restrict pairs, ptrdiff_t n,
           int64_t last_left, int64_t missing_left_rank, double *restrict left),
          (keys, pairs, n, last_left, missing_left_rank, left))

#endif
