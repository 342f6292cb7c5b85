/* Send a tile of rows down one small binary tree, with a byte per row. */
#ifndef TL_BYTEWISE_H
#define TL_BYTEWISE_H

#include "treelearn/_runtime/simd.h"

#define TL_TILE_ROWS 256
#define TL_TREES_AT_ONCE 4

/* A row at `node` goes right if (its byte in `lane` & mask) + shift > cut, in bytes. */
typedef struct {
    int32_t lane;
    uint8_t node, first_child, shift, mask, cut;
} TlByteTest;

/* Parents come before their children, so one pass over the tests brings every row to a leaf. */
TL_INLINE void tl_route_body(const TlByteTest *tests, ptrdiff_t n_tests,
                             const uint8_t *restrict lanes, uint8_t *restrict leaves) {
    uint8_t at[TL_TILE_ROWS] = {0};
    for (ptrdiff_t i = 0; i < n_tests; i++) {
        const TlByteTest test = tests[i];
        const uint8_t *lane = lanes + (ptrdiff_t)test.lane * TL_TILE_ROWS;
        /* Masks, and a signed comparison, are what every instruction set has for bytes. */
        const uint8_t shift = test.shift ^ 0x80;
        const int8_t cut = (int8_t)(test.cut ^ 0x80);
        const uint8_t to_left = test.first_child - test.node;
        for (int row = 0; row < TL_TILE_ROWS; row++) {
            uint8_t is_right = -((int8_t)((lane[row] & test.mask) + shift) > cut);
            uint8_t is_here = -(at[row] == test.node);
            at[row] += (uint8_t)(to_left - is_right) & is_here;
        }
        TL_KEEP_LOOP();
    }
    memcpy(leaves, at, TL_TILE_ROWS);
}
TL_KERNEL(tl_route,
          (const TlByteTest *tests, ptrdiff_t n_tests, const uint8_t *restrict lanes,
           uint8_t *restrict leaves),
          (tests, n_tests, lanes, leaves))

/* In an oblivious tree every row takes every test, and the answers are the bits of a pattern. */
TL_INLINE void tl_answer_body(const TlByteTest *tests, ptrdiff_t n_tests,
                              const uint8_t *restrict lanes, uint8_t *restrict patterns) {
    uint8_t bits[TL_TILE_ROWS] = {0};
    for (ptrdiff_t i = n_tests - 1; i >= 0; i--) {
        const TlByteTest test = tests[i];
        const uint8_t *lane = lanes + (ptrdiff_t)test.lane * TL_TILE_ROWS;
        const uint8_t shift = test.shift ^ 0x80;
        const int8_t cut = (int8_t)(test.cut ^ 0x80);
        for (int row = 0; row < TL_TILE_ROWS; row++) {
            uint8_t is_right = -((int8_t)((lane[row] & test.mask) + shift) > cut);
            bits[row] = bits[row] + bits[row] - is_right;
        }
        TL_KEEP_LOOP();
    }
    memcpy(patterns, bits, TL_TILE_ROWS);
}
TL_KERNEL(tl_answer,
          (const TlByteTest *tests, ptrdiff_t n_tests, const uint8_t *restrict lanes,
           uint8_t *restrict patterns),
          (tests, n_tests, lanes, patterns))

/* Add to each row's sums its leaves' vectors, in order. All have a multiple of four elements. */
TL_INLINE void tl_add_quads(const double *const *values, const uint8_t *leaves, const int n_trees,
                            ptrdiff_t n_rows, ptrdiff_t width, double *restrict sums) {
    const double *tables[TL_TREES_AT_ONCE];
    for (int tree = 0; tree < n_trees; tree++) tables[tree] = values[tree];
    for (ptrdiff_t row = 0; row < n_rows; row++, sums += width) {
        const double *vectors[TL_TREES_AT_ONCE];
        for (int tree = 0; tree < n_trees; tree++)
            vectors[tree] = tables[tree] + leaves[tree * TL_TILE_ROWS + row] * width;
        for (ptrdiff_t at = 0; at < width; at += 4) {
            double quad[4];
            TL_VECTOR_LOOP
            for (int k = 0; k < 4; k++) {
                quad[k] = sums[at + k] + vectors[0][at + k];
                if (n_trees > 1)
                    quad[k] = quad[k] + vectors[1][at + k] + vectors[2][at + k] + vectors[3][at + k];
            }
            memcpy(sums + at, quad, sizeof quad);
            TL_KEEP_LOOP();
        }
    }
}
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
