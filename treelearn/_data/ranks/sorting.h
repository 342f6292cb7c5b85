/* Sort 64-bit keys that hold a rank in their high half and a row number in their low half.
 *
 * The general method is a radix sort of the ranks, from the lowest digit up, that moves the keys
 * back and forth between two buffers. Short lists are sorted by comparing all pairs. */
#ifndef TL_SORTING_H
#define TL_SORTING_H

#include "treelearn/_runtime/simd.h"

/* Lists of up to this many keys are sorted by comparing all pairs. The limit rises with the width
 * of the vectors, and with the number of bits that a radix sort would have to pass over. */
#define TL_COMPARED_KEYS(level, n_bits) (32 + 2 * (level) * (n_bits))
#define TL_MAX_COMPARED_KEYS TL_COMPARED_KEYS(TL_AVX512, 32)
#define TL_MAX_DIGIT_BITS 11

/* Sort a short list by moving each key to the position given by the number of smaller keys, which
 * leaves no branch to mispredict. This sorts lists of 16 keys with 16-bit ranks 2.6 times as fast
 * as the radix sort. */
TL_INLINE void tl_sort_few_body(const uint64_t *restrict keys, uint64_t *restrict sorted,
                                ptrdiff_t n) {
    /* Flipping the top bit allows a signed comparison, which every instruction set has. */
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

/* Do one pass of the radix sort: a stable counting sort by `n_bits` bits of `key - base`. */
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

/* Sort distinct keys by their ranks, which lie in [lowest, highest]. Keys of equal rank that came
 * in order of row stay in that order. Return whichever of the two buffers holds the result. */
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

/* Return an integer that sorts as the value does. Adding zero makes -0.0 equal to 0.0. */
TL_INLINE uint64_t tl_ordered_bits(double value) {
    uint64_t bits;
    value += 0.0;
    memcpy(&bits, &value, sizeof bits);
    return bits ^ ((0 - (bits >> 63)) | (1ULL << 63));
}

/* Replace each key's rank by 32 bits of its row's value, and sort the keys in place. */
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

/* Sort the row numbers in the keys' low halves by their values, none of which may be NaN. The upper
 * 32 bits of the values settle most of the order, and the lower 32 break the remaining ties. */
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
