/* Elementary functions that vectorise, and that give the same bits on every machine.
 *
 * The C library's logarithm and exponential differ between platforms, which would change models.
 * These use only basic arithmetic and the bits of a double, in a fixed order. */
#ifndef TL_NUMERICS_H
#define TL_NUMERICS_H

#include "treelearn/_runtime/bits.h"

TL_INLINE double tl_max(double a, double b) { return a > b ? a : b; }
TL_INLINE double tl_min(double a, double b) { return a < b ? a : b; }

/* Return the value if the condition is 1, and 0 if it is 0, with no branch. */
TL_INLINE double tl_keep_if(double value, int64_t condition) {
    return tl_from_bits(tl_bits_of(value) & (0 - (uint64_t)condition));
}

/* Add two doubles to two sums. `restrict` lets the compiler use one vector instruction. */
TL_INLINE void tl_add_pair(double *restrict sums, const double *restrict pair) {
    sums[0] += pair[0];
    sums[1] += pair[1];
}

/* Return the power of two that brings a positive value into [0.5, 1). Scaling by it is exact. */
TL_INLINE double tl_unit_scale(double value) {
    int64_t exponent = (int64_t)(tl_bits_of(value) >> 52);
    return tl_from_bits((uint64_t)(2045 - (exponent > 2044 ? 2044 : exponent)) << 52);
}

/* Return the logarithm of a positive, normal number. With x = m * 2**e and m near 1, it uses the
 * series of log m = 2 * atanh((m - 1) / (m + 1)). */
TL_INLINE double tl_log(double x) {
    const uint64_t one = 0x3FF0000000000000, root_of_half = 0x3FE6A09E667F3BCD;
    uint64_t biased = (tl_bits_of(x) + (one - root_of_half)) >> 52;
    double m = tl_from_bits(tl_bits_of(x) + one - (biased << 52));
    double e = tl_from_bits(biased | 0x4330000000000000) - (4503599627370496.0 + 1023);
    double s = (m - 1) / (m + 1), z = s * s, zz = z * z;
    double even = 2.0 + zz * (2.0 / 5 + zz * (2.0 / 9 + zz * (2.0 / 13 + zz * (2.0 / 17))));
    double odd = 2.0 / 3 + zz * (2.0 / 7 + zz * (2.0 / 11 + zz * (2.0 / 15 + zz * (2.0 / 19))));
    return e * 0.6931471805599453 + s * (even + z * odd);
}

/* Return the exponential of x <= 700, as 2**k * exp(r) with r near 0. The result never falls
 * below about 1e-304. */
TL_INLINE double tl_exp(double x) {
    const double shifter = 6755399441055744.0;
    x = tl_max(x, -700);
    double shifted = x * 1.4426950408889634 + shifter, k = shifted - shifter;
    double r = (x - k * 0.6931471803691238) - k * 1.9082149292705877e-10, z = r * r;
    double even = 1 + z * (1.0 / 2 + z * (1.0 / 24 + z * (1.0 / 720 + z * (1.0 / 40320 +
                  z * (1.0 / 3628800)))));
    double odd = 1 + z * (1.0 / 6 + z * (1.0 / 120 + z * (1.0 / 5040 + z * (1.0 / 362880))));
    return (even + r * odd) * tl_from_bits((tl_bits_of(shifted) + 1023) << 52);
}

/* Return the sum of values times weights, or of the values alone if `weights` is NULL. The order
 * of the additions is the same at any vector width. */
TL_INLINE double tl_weighted_sum(const double *values, const double *weights, ptrdiff_t n) {
    double sums[8] = {0}, total = 0;
    ptrdiff_t i = 0;
    for (; i + 8 <= n; i += 8) {
        if (weights)
            for (int k = 0; k < 8; k++) sums[k] += values[i + k] * weights[i + k];
        else
            for (int k = 0; k < 8; k++) sums[k] += values[i + k];
        TL_KEEP_LOOP();
    }
    for (; i < n; i++) total += values[i] * (weights ? weights[i] : 1);
    for (int k = 0; k < 8; k++) total += sums[k];
    return total;
}

/* Add `factor` times each value to its sum. */
TL_INLINE void tl_add_scaled_body(float *restrict sums, const float *restrict values, float factor,
                                  ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) sums[i] += factor * values[i];
}
TL_KERNEL(tl_add_scaled,
          (float *restrict sums, const float *restrict values, float factor, ptrdiff_t n),
          (sums, values, factor, n))

/* Find the largest of some values, or -1 if all are negative. Non-negative doubles order as
 * their bits do, and a maximum of integers vectorises where one of doubles may not. */
TL_INLINE void tl_find_largest_body(const double *values, ptrdiff_t n, double *largest) {
    int64_t top = -1;
    for (ptrdiff_t i = 0; i < n; i++) {
        int64_t bits = (int64_t)tl_bits_of(values[i]);
        top = bits > top ? bits : top;
    }
    *largest = top < 0 ? -1.0 : tl_from_bits((uint64_t)top);
}
TL_KERNEL(tl_find_largest, (const double *values, ptrdiff_t n, double *largest),
          (values, n, largest))

#endif
