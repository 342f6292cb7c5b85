/* Give each row of a node its side of a cut. */
#ifndef TL_ROUTING_H
#define TL_ROUTING_H

#include "treelearn/_runtime/simd.h"

/* Ranks above `last_left` go right, except `exception`. `found` gets the next rank above
 * `last_left`, and the highest. */
TL_INLINE void tl_route_body(const uint32_t *restrict ranks, ptrdiff_t n, uint32_t last_left,
                             uint32_t exception, uint8_t *restrict goes_right,
                             uint32_t *restrict found) {
    uint32_t gap = UINT32_MAX, highest = 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        /* Ranks on the left wrap round to huge gaps. */
        uint32_t rank = ranks[i], above = rank - last_left - 1;
        goes_right[i] = (rank > last_left) & (rank != exception);
        gap = above < gap ? above : gap;
        highest = rank > highest ? rank : highest;
    }
    found[0] = last_left + 1 + gap;
    found[1] = highest;
}
TL_KERNEL(tl_route,
          (const uint32_t *restrict ranks, ptrdiff_t n, uint32_t last_left, uint32_t exception,
           uint8_t *restrict goes_right, uint32_t *restrict found),
          (ranks, n, last_left, exception, goes_right, found))

#endif
