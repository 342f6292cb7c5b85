/* Send a tile of rows down one small binary tree, keeping each row's current node in one byte.
 *
 * `bytes` holds the tile's byte columns one after another, with TL_TILE_ROWS bytes in each. Each
 * test is applied to the whole tile in a loop that compiles to vector code. byte_layout.py builds
 * the tests, and bytewise.pyx states the measured gain.
 */
#ifndef TL_BYTEWISE_H
#define TL_BYTEWISE_H

#include "treelearn/_runtime/simd.h"

#define TL_TILE_ROWS 256
#define TL_TREES_AT_ONCE 4

/* A row at `node` goes right if (its byte in `byte_column` & mask) + shift > cut. The sum wraps
 * round at 256, which is how a missing value, the byte 255, can be sent left. A left child has its
 * parent's number, so a row that goes left keeps its byte. */
typedef struct {
    int32_t byte_column;
    uint8_t node, right_child, shift, mask, cut;
} TlByteTest;

/* Find each row's leaf. Parents come before their children, so one sweep of the tests suffices. */
TL_INLINE void tl_sweep_tests_body(const TlByteTest *tests, ptrdiff_t n_tests,
                                   const uint8_t *restrict bytes, uint8_t *restrict leaves) {
    uint8_t nodes[TL_TILE_ROWS] = {0};
    for (ptrdiff_t i = 0; i < n_tests; i++) {
        const TlByteTest test = tests[i];
        const uint8_t *column = bytes + (ptrdiff_t)test.byte_column * TL_TILE_ROWS;
        /* Every instruction set has masks and a signed comparison for bytes. Flipping the top bit
         * of both sides turns the unsigned comparison into a signed one. */
        const uint8_t shift = test.shift ^ 0x80;
        const int8_t cut = (int8_t)(test.cut ^ 0x80);
        const uint8_t to_right = test.right_child - test.node;
        for (int row = 0; row < TL_TILE_ROWS; row++) {
            uint8_t is_right = -((int8_t)((column[row] & test.mask) + shift) > cut);
            uint8_t is_here = -(nodes[row] == test.node);
            nodes[row] += to_right & is_right & is_here;
        }
        TL_KEEP_LOOP();
    }
    memcpy(leaves, nodes, TL_TILE_ROWS);
}
TL_KERNEL(tl_sweep_tests,
          (const TlByteTest *tests, ptrdiff_t n_tests, const uint8_t *restrict bytes,
           uint8_t *restrict leaves),
          (tests, n_tests, bytes, leaves))

#if TL_X86
/* With mask registers, a test takes five instructions for 64 rows, where GCC uses seven. That
 * predicts 1.3 times as fast with 100 trees of about 370 nodes. */
TL_FOR_AVX512 static void tl_sweep_with_masks(const TlByteTest *tests, ptrdiff_t n_tests,
                                              const uint8_t *bytes, uint8_t *leaves) {
    __m512i nodes[TL_TILE_ROWS / 64] = {0};
    for (const TlByteTest *test = tests; test < tests + n_tests; test++) {
        const uint8_t *column = bytes + (ptrdiff_t)test->byte_column * TL_TILE_ROWS;
        const __m512i node = _mm512_set1_epi8(test->node), cut = _mm512_set1_epi8(test->cut);
        const __m512i mask = _mm512_set1_epi8(test->mask), shift = _mm512_set1_epi8(test->shift);
        const __m512i right_child = _mm512_set1_epi8(test->right_child);
        _Pragma("GCC unroll 4") for (int at = 0; at < TL_TILE_ROWS / 64; at++) {
            const __m512i codes = _mm512_and_si512(_mm512_loadu_si512(column + 64 * at), mask);
            const __mmask64 is_right = _mm512_cmpgt_epu8_mask(_mm512_add_epi8(codes, shift), cut);
            const __mmask64 moves = _mm512_mask_cmpeq_epi8_mask(is_right, nodes[at], node);
            nodes[at] = _mm512_mask_mov_epi8(nodes[at], moves, right_child);
        }
    }
    memcpy(leaves, nodes, TL_TILE_ROWS);
}
#endif

static inline void tl_find_leaves(const TlByteTest *tests, ptrdiff_t n_tests,
                                  const uint8_t *restrict bytes, uint8_t *restrict leaves) {
#if TL_X86
    if (tl_level == TL_AVX512) tl_sweep_with_masks(tests, n_tests, bytes, leaves);
    else
#endif
        tl_sweep_tests(tests, n_tests, bytes, leaves);
}

/* Find each row's pattern in an oblivious tree. Bit i is set if test i sends the row right. */
TL_INLINE void tl_find_patterns_body(const TlByteTest *tests, ptrdiff_t n_tests,
                                     const uint8_t *restrict bytes, uint8_t *restrict patterns) {
    uint8_t bits[TL_TILE_ROWS] = {0};
    for (ptrdiff_t i = n_tests - 1; i >= 0; i--) {
        const TlByteTest test = tests[i];
        const uint8_t *column = bytes + (ptrdiff_t)test.byte_column * TL_TILE_ROWS;
        const uint8_t shift = test.shift ^ 0x80;
        const int8_t cut = (int8_t)(test.cut ^ 0x80);
        for (int row = 0; row < TL_TILE_ROWS; row++) {
            uint8_t is_right = -((int8_t)((column[row] & test.mask) + shift) > cut);
            bits[row] = bits[row] + bits[row] - is_right;
        }
        TL_KEEP_LOOP();
    }
    memcpy(patterns, bits, TL_TILE_ROWS);
}
TL_KERNEL(tl_find_patterns,
          (const TlByteTest *tests, ptrdiff_t n_tests, const uint8_t *restrict bytes,
           uint8_t *restrict patterns),
          (tests, n_tests, bytes, patterns))

/* Add to each row's sums the vector of its leaf in each tree, in the order of the trees. `n_trees`
 * is 1 or TL_TREES_AT_ONCE, and `width` is a multiple of four. */
TL_INLINE void tl_add_quads(const double *const *values, const uint8_t *leaves, const int n_trees,
                            ptrdiff_t n_rows, ptrdiff_t width, double *restrict sums) {
    const double *tree_values[TL_TREES_AT_ONCE];
    for (int tree = 0; tree < n_trees; tree++) tree_values[tree] = values[tree];
    for (ptrdiff_t row = 0; row < n_rows; row++, sums += width) {
        const double *vectors[TL_TREES_AT_ONCE];
        for (int tree = 0; tree < n_trees; tree++)
            vectors[tree] = tree_values[tree] + leaves[tree * TL_TILE_ROWS + row] * width;
        for (ptrdiff_t at = 0; at < width; at += 4) {
            double quad[4];
            TL_VECTOR_LOOP
            for (int k = 0; k < 4; k++) {
                quad[k] = sums[at + k] + vectors[0][at + k];
                if (n_trees > 1)
                    quad[k] =
                        quad[k] + vectors[1][at + k] + vectors[2][at + k] + vectors[3][at + k];
            }
            memcpy(sums + at, quad, sizeof quad);
            TL_KEEP_LOOP();
        }
    }
}
/* Call tl_add_quads with constants for the common cases, so that the compiler unrolls them. */
TL_INLINE void tl_add_vectors_body(const double *const *values, const uint8_t *leaves, int n_trees,
                                   ptrdiff_t n_rows, ptrdiff_t width, double *restrict sums) {
    if (n_trees == 1) tl_add_quads(values, leaves, 1, n_rows, width, sums);
    else if (width == 4) tl_add_quads(values, leaves, TL_TREES_AT_ONCE, n_rows, 4, sums);
    else if (width == 8) tl_add_quads(values, leaves, TL_TREES_AT_ONCE, n_rows, 8, sums);
    else tl_add_quads(values, leaves, TL_TREES_AT_ONCE, n_rows, width, sums);
}
TL_KERNEL(tl_add_vectors,
          (const double *const *values, const uint8_t *leaves, int n_trees, ptrdiff_t n_rows,
           ptrdiff_t width, double *restrict sums),
          (values, leaves, n_trees, n_rows, width, sums))

#endif
