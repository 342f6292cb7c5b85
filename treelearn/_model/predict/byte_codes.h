/* Count the thresholds below each of a tile's values with AVX-512, sixteen values at a time.
 *
 * The thresholds are rounded to float32, and laid out as a complete binary search tree that is
 * padded with infinity. Depth d starts at position 2^d. Even the last depth fits in a few registers,
 * so the search permutes those and loads nothing from a computed address. Rounding keeps the order
 * of numbers that stay distinct, so only a value that rounds to the same float32 as a threshold is
 * compared again in float64. byte_layout.py builds the trees, and bytewise.pyx states the gain.
 */
#ifndef TL_BYTE_CODES_H
#define TL_BYTE_CODES_H

#include "treelearn/_runtime/simd.h"

/* A threshold column holds this byte for a missing value. */
#define TL_MISSING_BYTE 255

#if TL_X86
/* Return the elements of a list of 32 at the low five bits of each position. */
TL_FOR_AVX512 TL_INLINE __m512 tl_pick_of_32(const float *list, __m512i positions) {
    return _mm512_permutex2var_ps(_mm512_loadu_ps(list), positions, _mm512_loadu_ps(list + 16));
}

TL_FOR_AVX512 TL_INLINE __m512 tl_pick_of_64(const float *list, __m512i positions) {
    return _mm512_mask_blend_ps(_mm512_test_epi32_mask(positions, _mm512_set1_epi32(32)),
                                tl_pick_of_32(list, positions),
                                tl_pick_of_32(list + 32, positions));
}

/* Return the nodes at some positions within one depth of a tree. */
TL_FOR_AVX512 TL_INLINE __m512 tl_pick_nodes(const float *tree, int depth, __m512i positions) {
    const float *list = tree + (1 << depth);
    if (depth <= 4) return _mm512_permutexvar_ps(positions, _mm512_loadu_ps(list));
    if (depth == 5) return tl_pick_of_32(list, positions);
    if (depth == 6) return tl_pick_of_64(list, positions);
    return _mm512_mask_blend_ps(_mm512_test_epi32_mask(positions, _mm512_set1_epi32(64)),
                                tl_pick_of_64(list, positions),
                                tl_pick_of_64(list + 64, positions));
}

TL_FOR_AVX512 static void tl_search_float32(const float *tree, const double *edges, int n_edges,
                                            const double *values, ptrdiff_t n, uint8_t *codes) {
    const int height = tl_bit_length(n_edges);
    for (ptrdiff_t first = 0; first < n; first += 16) {
        const __mmask16 is_row = n - first < 16 ? (1 << (n - first)) - 1 : 0xFFFF;
        const __m512d low = _mm512_maskz_loadu_pd(is_row, values + first);
        const __m512d high = _mm512_maskz_loadu_pd(is_row >> 8, values + first + 8);
        const __m512 rounded = _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)),
                                                  _mm512_cvtpd_ps(high), 1);
        __m512i counts = _mm512_setzero_si512();
        __mmask16 is_distinct = 0xFFFF;
        _Pragma("GCC unroll 8") for (int depth = 0; depth < 8; depth++) {
            if (depth == height) break;
            const __m512 nodes = tl_pick_nodes(tree, depth, counts);
            const __m512i doubled = _mm512_add_epi32(counts, counts);
            const __mmask16 is_below = _mm512_cmp_ps_mask(nodes, rounded, _CMP_LT_OQ);
            counts = _mm512_mask_add_epi32(doubled, is_below, doubled, _mm512_set1_epi32(1));
            is_distinct = _mm512_mask_cmp_ps_mask(is_distinct, nodes, rounded, _CMP_NEQ_UQ);
        }
        counts = _mm512_mask_mov_epi32(counts, _mm512_cmp_ps_mask(rounded, rounded, _CMP_UNORD_Q),
                                       _mm512_set1_epi32(TL_MISSING_BYTE));
        _mm_storeu_si128((__m128i *)(codes + first), _mm512_cvtepi32_epi8(counts));
        for (unsigned ties = is_row & ~is_distinct; ties; ties &= ties - 1) {
            const ptrdiff_t row = first + tl_lowest_bit(ties);
            codes[row] += codes[row] < n_edges && edges[codes[row]] < values[row];
        }
    }
}
#endif

/* Write the number of `edges` below each value into `codes`, whose length is a multiple of 16.
 * Return 0, having written nothing, if the processor lacks the instructions. */
static inline int tl_code_by_float32(const float *tree, const double *edges, int n_edges,
                                     const double *values, ptrdiff_t n, uint8_t *codes) {
#if TL_X86
    if (tl_level == TL_AVX512) tl_search_float32(tree, edges, n_edges, values, n, codes);
#endif
    return tl_level == TL_AVX512;
}

#endif
