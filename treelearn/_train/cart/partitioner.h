/* Mark the side of each row in a numeric split. Ranks and sides are both indexed by position. */
#ifndef TL_PARTITIONER_H
#define TL_PARTITIONER_H

#include "treelearn/_runtime/simd.h"

/* Send the ranks above `last_left` right, except `missing_left_rank`. `rank_info` receives the
 * lowest rank above `last_left`, followed by the highest rank. */
TL_INLINE void tl_route_body(const uint32_t *restrict ranks, ptrdiff_t n, uint32_t last_left,
                             uint32_t missing_left_rank, uint8_t *restrict goes_right,
                             uint32_t *restrict rank_info) {
    uint32_t min_distance = UINT32_MAX, highest = 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        /* For a rank on the left, the subtraction wraps round to a huge distance. */
        uint32_t rank = ranks[i], distance = rank - last_left - 1;
        goes_right[i] = (rank > last_left) & (rank != missing_left_rank);
        min_distance = distance < min_distance ? distance : min_distance;
        highest = rank > highest ? rank : highest;
    }
    rank_info[0] = last_left + 1 + min_distance;
    rank_info[1] = highest;
}
TL_KERNEL(tl_route,
          (const uint32_t *restrict ranks, ptrdiff_t n, uint32_t last_left,
           uint32_t missing_left_rank, uint8_t *restrict goes_right, uint32_t *restrict rank_info),
          (ranks, n, last_left, missing_left_rank, goes_right, rank_info))

#endif
