/* Partition an array of row numbers into a left and a right list, keeping their order.
 *
 * `goes_right` has one byte, 0 or 1, for each row. With AVX2, eight such bytes form a bit mask,
 * and a lookup table gives the permutation that packs the chosen rows together. */
#ifndef TL_PARTITION_H
#define TL_PARTITION_H

#include "treelearn/_runtime/simd.h"

#if TL_X86
/* For each mask of eight bits, this table lists the indices of the bits that are set. */
static uint8_t tl_set_places[256][8];
__attribute__((constructor)) static void tl_list_set_places(void) {
    for (int mask = 0; mask < 256; mask++)
        for (int place = 0, n = 0; place < 8; place++)
            if (mask >> place & 1) tl_set_places[mask][n++] = place;
}

TL_FOR_AVX2 TL_INLINE __m256i tl_places_of(int mask) {
    return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)tl_set_places[mask]));
}

/* Store the rows that a mask chooses at the start of `list`. All eight elements are written. */
TL_FOR_AVX2 TL_INLINE void tl_store_chosen(uint32_t *list, __m256i rows, int mask) {
    _mm256_storeu_si256((__m256i *)list, _mm256_permutevar8x32_epi32(rows, tl_places_of(mask)));
}

TL_FOR_AVX2 static ptrdiff_t tl_partition_avx2(const uint32_t *rows, const uint8_t *goes_right,
                                               ptrdiff_t n, uint32_t *lefts, uint32_t *rights) {
    ptrdiff_t n_right = 0;
    for (ptrdiff_t at = 0; at < n; at += 8) {
        __m256i eight = _mm256_loadu_si256((const __m256i *)(rows + at));
        __m128i sides = _mm_loadl_epi64((const __m128i *)(goes_right + at));
        int mask = _mm_movemask_epi8(_mm_slli_epi64(sides, 7));
        tl_store_chosen(lefts + at - n_right, eight, mask ^ 0xFF);
        tl_store_chosen(rights + n_right, eight, mask);
        n_right += __builtin_popcount(mask);
    }
    return n_right;
}
#endif

/* Partition the rows, and return how many go right. Each list needs room for `n` rows. `lefts`
 * may be in the same array as `rows`, if it starts at or before it. */
static inline ptrdiff_t tl_partition(const uint32_t *rows, const uint8_t *goes_right, ptrdiff_t n,
                                     uint32_t *lefts, uint32_t *rights) {
    ptrdiff_t at = 0, n_right = 0;
#if TL_X86
    if (tl_level >= TL_AVX2) {
        at = n / 8 * 8;
        n_right = tl_partition_avx2(rows, goes_right, at, lefts, rights);
    }
#endif
    for (; at < n; at++) {
        lefts[at - n_right] = rights[n_right] = rows[at];
        n_right += goes_right[at];
    }
    return n_right;
}

#endif
