/* Send a tile of rows down one small binary tree, with a byte per row. */
#ifndef TL_BYTEWISE_H
#define TL_BYTEWISE_H

#include "treelearn/_runtime/simd.h"

#define TL_TILE_ROWS 256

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

/* Add its leaf's vector to each row's sums. Both have a multiple of four elements. */
TL_INLINE void tl_add_vectors_body(const double *restrict values, const uint8_t *leaves,
                                   ptrdiff_t n_rows, ptrdiff_t width, double *restrict sums) {
    for (ptrdiff_t row = 0; row < n_rows; row++, sums += width) {
        const double *vector = values + leaves[row] * width;
        for (ptrdiff_t at = 0; at < width; at += 4) {
            for (int k = 0; k < 4; k++) sums[at + k] += vector[at + k];
            TL_KEEP_LOOP();
        }
    }
}
TL_KERNEL(tl_add_vectors,
          (const double *restrict values, const uint8_t *leaves, ptrdiff_t n_rows, ptrdiff_t width,
           double *restrict sums),
          (values, leaves, n_rows, width, sums))

#endif
