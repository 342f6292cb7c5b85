/* Sort keys. A key holds a rank in its high half and a row number in its low half. */
#ifndef TL_SORTING_H
#define TL_SORTING_H

#include "treelearn/_runtime/simd.h"

/* Comparing all pairs pays for more keys if vectors are wide, or a radix sort needs many passes. */
#define TL_COMPARED_KEYS(level, n_bits) (32 + 2 * (level) * (n_bits))
#define TL_MAX_COMPARED_KEYS TL_COMPARED_KEYS(TL_AVX512, 32)
#define TL_MAX_DIGIT_BITS 11

/* Each key goes to the place given by the number of smaller ones: no branch to mispredict. */
TL_INLINE void tl_sort_few_body(const uint64_t *restrict keys, uint64_t *restrict sorted,
                                ptrdiff_t n) {
    /* Signed comparison is the one that every instruction set has. */
    int64_t flipped[TL_MAX_COMPARED_KEYS + 8], places[TL_MAX_COMPARED_KEYS + 8];
    for (ptrdiff_t i = 0; i < n; i++) flipped[i] = (int64_t)(keys[i] ^ (1ULL << 63));
    for (int k = 0; k < 8; k++) flipped[n + k] = 0;
    for (ptrdiff_t i = 0; i < n; i += 8) {
        int64_t counts[8] = {0};
        for (ptrdiff_t j = 0; j < n; j++) {
            TL_VECTOR_LOOP
            for (int k = 0; k < 8; k++) counts[k] += flipped[j] < flipped[i + k];
            TL_KEEP_LOOP();
        }
        memcpy(places + i, counts, sizeof counts);
    }
    for (ptrdiff_t i = 0; i < n; i++) sorted[places[i]] = keys[i];
}
TL_KERNEL(tl_sort_few, (const uint64_t *restrict keys, uint64_t *restrict sorted, ptrdiff_t n),
          (keys, sorted, n))

static inline void tl_sort_by_digit(const uint64_t *restrict keys, uint64_t *restrict sorted,
                                    ptrdiff_t n, uint64_t base, int shift, int n_bits) {
    uint32_t place[1 << TL_MAX_DIGIT_BITS], mask = (1u << n_bits) - 1, total = 0;
    memset(place, 0, sizeof(uint32_t) << n_bits);
    for (ptrdiff_t i = 0; i < n; i++) place[((keys[i] - base) >> shift) & mask]++;
    for (uint32_t digit = 0; digit <= mask; digit++) {
        uint32_t count = place[digit];
        place[digit] = total;
        total += count;
    }
    for (ptrdiff_t i = 0; i < n; i++) sorted[place[((keys[i] - base) >> shift) & mask]++] = keys[i];
}

/* Sort distinct keys, whose ranks lie in [lowest, highest], by rank. Keys of one rank that came
 * in order of row stay so. Returns whichever of the two buffers holds the result. */
static inline uint64_t *tl_sort_keys(uint64_t *keys, uint64_t *spare, ptrdiff_t n,
                                     uint32_t lowest, uint32_t highest) {
    int n_bits = tl_bit_length(highest - lowest);
    if (n_bits == 0) return keys;
    if (n <= TL_COMPARED_KEYS(tl_level, n_bits)) {
        tl_sort_few(keys, spare, n);
        return spare;
    }
    int widest = tl_bit_length(n) + 1;
    if (widest > TL_MAX_DIGIT_BITS) widest = TL_MAX_DIGIT_BITS;
    int n_passes = (n_bits + widest - 1) / widest, digit_bits = (n_bits + n_passes - 1) / n_passes;
    for (int shift = 0; shift < n_bits; shift += digit_bits) {
        uint64_t *sorted = spare;
        tl_sort_by_digit(keys, sorted, n, (uint64_t)lowest << 32, 32 + shift, digit_bits);
        spare = keys;
        keys = sorted;
    }
    return keys;
}

/* Bits that order as the value does. Adding zero makes -0.0 and 0.0 one value. */
TL_INLINE uint64_t tl_ordered_bits(double value) {
    uint64_t bits;
    value += 0.0;
    memcpy(&bits, &value, sizeof bits);
    return bits ^ ((0 - (bits >> 63)) | (1ULL << 63));
}

/* Give the keys, as their rank, 32 bits of their row's value, and sort them where they are. */
static inline void tl_sort_by_bits(const double *values, uint64_t *keys, uint64_t *spare,
                                   ptrdiff_t n, int shift) {
    uint32_t lowest = UINT32_MAX, highest = 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        uint32_t row = (uint32_t)keys[i], bits = (uint32_t)(tl_ordered_bits(values[row]) >> shift);
        keys[i] = (uint64_t)bits << 32 | row;
        lowest = bits < lowest ? bits : lowest;
        highest = bits > highest ? bits : highest;
    }
    if (tl_sort_keys(keys, spare, n, lowest, highest) == spare)
        memcpy(keys, spare, n * sizeof *keys);
}

/* Order the row numbers in the keys' low halves by their values, none of which is NaN.
 * The upper half of a value's bits nearly settles it; the lower half breaks what ties remain. */
static inline void tl_sort_by_value(const double *values, uint64_t *keys, uint64_t *spare,
                                    ptrdiff_t n) {
    if (n < 2) return;
    tl_sort_by_bits(values, keys, spare, n, 32);
    for (ptrdiff_t start = 0, stop; start < n; start = stop) {
        for (stop = start + 1; stop < n && (keys[stop] ^ keys[start]) >> 32 == 0;) stop++;
        if (stop - start > 1) tl_sort_by_bits(values, keys + start, spare, stop - start, 0);
    }
}

#endif
