/* The Shapley weights and the bit sets that both interventional kernels use. */
#ifndef TL_SHAPLEY_WEIGHTS_H
#define TL_SHAPLEY_WEIGHTS_H

#include "treelearn/_runtime/simd.h"

/* A word has a bit for each of this many features. */
#define TL_MAX_FEATURES 64

/* Compilers turn this into one instruction where the processor has it. */
TL_INLINE int tl_count_bits(uint64_t word) {
    word -= (word >> 1) & 0x5555555555555555u;
    word = (word & 0x3333333333333333u) + ((word >> 2) & 0x3333333333333333u);
    return (int)((((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0fu) * 0x0101010101010101u) >> 56);
}

/* Return w(p, q) = p! q! / (p + q + 1)!, or 0 if either count is negative. */
static inline double tl_compute_weight(ptrdiff_t p, ptrdiff_t q) {
    const ptrdiff_t least = p < q ? p : q, most = p + q - least;
    double weight = least < 0 ? 0 : 1 / (double)(p + q + 1);
    for (ptrdiff_t at = 1; at <= least; at++) weight *= (double)at / (double)(most + at);
    return weight;
}

/* This is w(p, q) for counts from -2. Each module fills its own copy when it is imported. */
static double tl_weights[TL_MAX_FEATURES + 3][TL_MAX_FEATURES + 3];

static inline void tl_fill_weights(void) {
    for (int p = -2; p <= TL_MAX_FEATURES; p++)
        for (int q = -2; q <= TL_MAX_FEATURES; q++)
            tl_weights[p + 2][q + 2] = tl_compute_weight(p, q);
}

/* Return w(p, q) for counts from -2 to TL_MAX_FEATURES. */
TL_INLINE double tl_small_weight(ptrdiff_t p, ptrdiff_t q) { return tl_weights[p + 2][q + 2]; }

TL_INLINE double tl_weight(ptrdiff_t p, ptrdiff_t q) {
    const int is_small = p <= TL_MAX_FEATURES && q <= TL_MAX_FEATURES;
    return is_small ? tl_small_weight(p, q) : tl_compute_weight(p, q);
}

/* Set a bit for each of up to 64 values that exceeds `bound`, or is NaN while `nan_is_above`. */
TL_INLINE void tl_mark_above_body(const double *values, ptrdiff_t count, double bound,
                                  uint64_t nan_is_above, uint64_t *result) {
    uint64_t word = 0;
    for (uint64_t at = 0; at < (uint64_t)count; at++) {
        const uint64_t is_nan = values[at] != values[at];
        word |= ((uint64_t)(values[at] > bound) | (is_nan & nan_is_above)) << at;
    }
    *result = word;
}
TL_KERNEL(tl_mark_above,
          (const double *values, ptrdiff_t count, double bound, uint64_t nan_is_above,
           uint64_t *result),
          (values, count, bound, nan_is_above, result))

#endif
