/* Count the sorted edges that lie below each value, which gives the value's bin.
 *
 * The edges are laid out as a complete search tree with four children per node, one depth after
 * another. A node is four numbers: the highest edge under each of its children. One vector
 * comparison therefore chooses a child. This is three times as fast as bisection. The edges are
 * padded with infinity, and the last one is always infinite. edges.pyx builds the trees. */
#ifndef TL_EDGES_H
#define TL_EDGES_H

#include "treelearn/_runtime/simd.h"

/* Return the least height at which a tree has room for the edges and one infinity. */
TL_INLINE int tl_tree_height(ptrdiff_t n_edges) { return (tl_bit_length(n_edges) + 1) / 2; }

/* Walk each value down the tree. Its position at the bottom is the number of edges below it. */
#define TL_SEARCH(height, count_below)                                              \
    for (ptrdiff_t i = 0; i < n; i++) {                                             \
        const double *layer = tree;                                                 \
        size_t position = 0;                                                        \
        for (int depth = 0; depth < (height); depth++) {                            \
            position = 4 * position + count_below(layer + 4 * position, values[i]); \
            layer += (size_t)4 << 2 * depth;                                        \
        }                                                                           \
        counts[i] = (uint32_t)position;                                             \
    }

/* The fourth number of a node is never below a value that reaches the node, so it is skipped. */
TL_INLINE int tl_count_in_node(const double *node, double value) {
    return (node[0] < value) + (node[1] < value) + (node[2] < value);
}

#if TL_X86
TL_FOR_AVX2 TL_INLINE int tl_count_in_node_avx2(const double *node, double value) {
    __m256d is_below = _mm256_cmp_pd(_mm256_loadu_pd(node), _mm256_set1_pd(value), _CMP_LT_OQ);
    return __builtin_popcount(_mm256_movemask_pd(is_below));
}

TL_FOR_AVX2 static void tl_search_avx2(const double *tree, int height, const double *values,
                                       ptrdiff_t n, uint32_t *counts) {
    /* A constant height lets the compiler unroll the walk for the usual numbers of bins. */
    if (height == 4) TL_SEARCH(4, tl_count_in_node_avx2)
    else if (height == 3) TL_SEARCH(3, tl_count_in_node_avx2)
    else TL_SEARCH(height, tl_count_in_node_avx2)
}
#endif

/* Write the number of edges below each value into `counts`, or `missing` if the value is NaN. */
static inline void tl_count_edges_below(const double *tree, ptrdiff_t n_edges,
                                        const double *values, ptrdiff_t n, uint32_t missing,
                                        uint32_t *counts) {
    int height = tl_tree_height(n_edges);
#if TL_X86
    if (tl_level >= TL_AVX2) tl_search_avx2(tree, height, values, n, counts);
    else
#endif
        TL_SEARCH(height, tl_count_in_node)
    for (ptrdiff_t i = 0; i < n; i++) counts[i] = values[i] == values[i] ? counts[i] : missing;
}

#endif
