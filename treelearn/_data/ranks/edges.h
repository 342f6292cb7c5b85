/* Find values' places among sorted edges. */
#ifndef TL_EDGES_H
#define TL_EDGES_H

#include "treelearn/_runtime/simd.h"

/* The edges are laid out as a tree, level by level. A node is four numbers, the highest edge
 * under each of its children, so that one vector comparison takes a step. This is three times as
 * fast as bisection. Infinity pads the edges, and the last is always infinite. */
TL_INLINE int tl_tree_height(ptrdiff_t n_edges) { return (tl_bit_length(n_edges) + 1) / 2; }

#define TL_DESCEND(height, count_below)                                \
    for (ptrdiff_t i = 0; i < n; i++) {                                \
        const double *level = tree;                                    \
        size_t place = 0;                                              \
        for (int depth = 0; depth < (height); depth++) {               \
            place = 4 * place + count_below(level + 4 * place, values[i]); \
            level += (size_t)4 << 2 * depth;                           \
        }                                                              \
        counts[i] = (uint32_t)place;                                   \
    }

TL_INLINE int tl_below(const double *node, double value) {
    return (node[0] < value) + (node[1] < value) + (node[2] < value);
}

#if TL_X86
TL_FOR_AVX2 TL_INLINE int tl_below_avx2(const double *node, double value) {
    __m256d is_below = _mm256_cmp_pd(_mm256_loadu_pd(node), _mm256_set1_pd(value), _CMP_LT_OQ);
    return __builtin_popcount(_mm256_movemask_pd(is_below));
}

TL_FOR_AVX2 static void tl_descend_avx2(const double *tree, int height, const double *values,
                                        ptrdiff_t n, uint32_t *counts) {
    if (height == 4) TL_DESCEND(4, tl_below_avx2)
    else if (height == 3) TL_DESCEND(3, tl_below_avx2)
    else TL_DESCEND(height, tl_below_avx2)
}
#endif

/* For each value, the number of edges below it, or `missing` for NaN. */
static inline void tl_count_edges_below(const double *tree, ptrdiff_t n_edges,
                                        const double *values, ptrdiff_t n, uint32_t missing,
                                        uint32_t *counts) {
    int height = tl_tree_height(n_edges);
#if TL_X86
    if (tl_level >= TL_AVX2) tl_descend_avx2(tree, height, values, n, counts);
    else
#endif
        TL_DESCEND(height, tl_below)
    for (ptrdiff_t i = 0; i < n; i++) counts[i] = values[i] == values[i] ? counts[i] : missing;
}

#endif
