/* Turn a node's ranks in one column into keys.
 *
 * A key is a 64-bit integer with a row's rank in its high half and the row's position in the
 * node in its low half. The rows of one rank can be left out, which saves work in a column that
 * is mostly one value. */
#ifndef TL_LIST_KEYS_H
#define TL_LIST_KEYS_H

#include "treelearn/_runtime/partition.h"

#if TL_X86
TL_FOR_AVX2 TL_INLINE uint32_t tl_min_of_eight(__m256i eight) {
    __m128i four = _mm_min_epu32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));
    four = _mm_min_epu32(four, _mm_shuffle_epi32(four, 0x4E));
    return _mm_cvtsi128_si32(_mm_min_epu32(four, _mm_shuffle_epi32(four, 0xB1)));
}

TL_FOR_AVX2 static ptrdiff_t tl_list_keys_avx2(const uint32_t *ranks, ptrdiff_t n, uint32_t omitted,
                                               uint64_t *keys, uint32_t *rank_range) {
    const __m256i first = _mm256_set1_epi32(ranks[0]), last = _mm256_set1_epi32(n - 1);
    __m256i positions = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), lowest = first, highest = first;
    ptrdiff_t n_keys = 0;
    for (ptrdiff_t at = 0; at < n; at += 8) {
        __m256i is_inside = _mm256_cmpeq_epi32(_mm256_min_epu32(positions, last), positions);
        __m256i eight = _mm256_loadu_si256((const __m256i *)(ranks + at));
        eight = _mm256_blendv_epi8(first, eight, is_inside);
        lowest = _mm256_min_epu32(lowest, eight);
        highest = _mm256_max_epu32(highest, eight);
        __m256i is_omitted = _mm256_cmpeq_epi32(eight, _mm256_set1_epi32(omitted));
        int mask = _mm256_movemask_ps((__m256)_mm256_andnot_si256(is_omitted, is_inside));
        /* Unpacking works within each 128-bit half, so the two middle pairs are swapped first. */
        __m256i places = _mm256_permute4x64_epi64(tl_places_of(mask), 0xD8);
        __m256i high = _mm256_permutevar8x32_epi32(eight, places);
        __m256i low = _mm256_permutevar8x32_epi32(positions, places);
        _mm256_storeu_si256((__m256i *)(keys + n_keys), _mm256_unpacklo_epi32(low, high));
        _mm256_storeu_si256((__m256i *)(keys + n_keys + 4), _mm256_unpackhi_epi32(low, high));
        n_keys += __builtin_popcount(mask);
        positions = _mm256_add_epi32(positions, _mm256_set1_epi32(8));
    }
    rank_range[0] = tl_min_of_eight(lowest);
    rank_range[1] = ~tl_min_of_eight(~highest);
    return n_keys;
}
#endif

/* Write the keys of all the rows whose rank is not `omitted`, and return their number.
 * `rank_range` receives the lowest and the highest rank of all the rows. `n` must be positive,
 * and both `ranks` and `keys` need room for `n + 8` elements. */
static inline ptrdiff_t tl_list_keys(const uint32_t *ranks, ptrdiff_t n, uint32_t omitted,
                                     uint64_t *keys, uint32_t *rank_range) {
#if TL_X86
    if (tl_level >= TL_AVX2) return tl_list_keys_avx2(ranks, n, omitted, keys, rank_range);
#endif
    uint32_t lowest = UINT32_MAX, highest = 0;
    ptrdiff_t n_keys = 0;
    for (ptrdiff_t at = 0; at < n; at++) {
        uint32_t rank = ranks[at];
        keys[n_keys] = (uint64_t)rank << 32 | at;
        n_keys += rank != omitted;
        lowest = rank < lowest ? rank : lowest;
        highest = rank > highest ? rank : highest;
    }
    rank_range[0] = lowest;
    rank_range[1] = highest;
    return n_keys;
}

#endif
