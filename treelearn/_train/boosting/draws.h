/* The loops that give each row a probability of being drawn, and that draw the rows.
 *
 * A row's random number is a hash of its position, so that rows can be drawn in any order. */
#ifndef TL_DRAWS_H
#define TL_DRAWS_H

#include <math.h>

#include "treelearn/_runtime/simd.h"

/* Add one output's g**2 + (step h)**2 to each row's sum. */
TL_INLINE void tl_add_squares_body(const float *gradients, const float *hessians, float step,
                                   ptrdiff_t n, float *restrict sums) {
    for (ptrdiff_t i = 0; i < n; i++)
        sums[i] += gradients[i] * gradients[i] + (step * hessians[i]) * (step * hessians[i]);
}
TL_KERNEL(tl_add_squares,
          (const float *gradients, const float *hessians, float step, ptrdiff_t n,
           float *restrict sums),
          (gradients, hessians, step, n, sums))

/* Replace each sum by its square root times the row's weight and `factor`, within two limits. */
TL_INLINE void tl_scale_roots_body(float *restrict sums, const double *weights, double factor,
                                   float lowest, float highest, ptrdiff_t n) {
    if (weights)
        for (ptrdiff_t i = 0; i < n; i++) sums[i] = sqrtf(sums[i]) * (float)(weights[i] * factor);
    else
        for (ptrdiff_t i = 0; i < n; i++) sums[i] = sqrtf(sums[i]) * (float)factor;
    for (ptrdiff_t i = 0; i < n; i++) {
        float value = sums[i] > lowest ? sums[i] : lowest;
        sums[i] = value < highest ? value : highest;
    }
}
TL_KERNEL(tl_scale_roots,
          (float *restrict sums, const double *weights, double factor, float lowest, float highest,
           ptrdiff_t n),
          (sums, weights, factor, lowest, highest, n))

/* Mark the rows from `first` that are not drawn. The hash is two rounds of multiply and xorshift,
 * each keyed by half of `key`. */
TL_INLINE void tl_draw_rows_body(const float *probabilities, uint32_t first, uint64_t key,
                                 ptrdiff_t n, uint8_t *restrict is_left_out) {
    for (int32_t i = 0; i < n; i++) {
        uint32_t bits = (first + i + (uint32_t)key) * 0x9E3779B1u;
        bits = (bits ^ (bits >> 16) ^ (uint32_t)(key >> 32)) * 0x85EBCA6Bu;
        bits = (bits ^ (bits >> 13)) * 0xC2B2AE35u;
        is_left_out[i] = (float)(int32_t)(bits >> 8) >= probabilities[i] * 16777216.0f;
    }
}
TL_KERNEL(tl_draw_rows,
          (const float *probabilities, uint32_t first, uint64_t key, ptrdiff_t n,
           uint8_t *restrict is_left_out),
          (probabilities, first, key, n, is_left_out))

#endif
