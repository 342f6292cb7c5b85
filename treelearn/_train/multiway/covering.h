/* Find the rows that fail at least one, and at least two, of a rule's conditions.
 *
 * Each set of rows is a bitset, with one bit per row in 64-bit words. failing[c] holds the rows
 * that fail condition c. The two results act as a counter per row that stops at two. */
#ifndef TL_COVERING_H
#define TL_COVERING_H

#include "treelearn/_runtime/simd.h"

/* Bitsets are padded to whole blocks of this many words, and a block stays in registers. */
#define TL_BLOCK_WORDS 16

TL_INLINE void tl_count_failures_body(const uint64_t *const *failing, ptrdiff_t n_conditions,
                                      ptrdiff_t n_words, uint64_t *restrict fails_one,
                                      uint64_t *restrict fails_two) {
    for (ptrdiff_t start = 0; start < n_words; start += TL_BLOCK_WORDS) {
        uint64_t one[TL_BLOCK_WORDS] = {0}, two[TL_BLOCK_WORDS] = {0};
        for (ptrdiff_t at = 0; at < n_conditions; at++) {
            const uint64_t *fails = failing[at] + start;
            for (int k = 0; k < TL_BLOCK_WORDS; k++) {
                two[k] |= one[k] & fails[k];
                one[k] |= fails[k];
            }
            TL_KEEP_LOOP();
        }
        memcpy(fails_one + start, one, sizeof one);
        memcpy(fails_two + start, two, sizeof two);
    }
}
TL_KERNEL(tl_count_failures,
          (const uint64_t *const *failing, ptrdiff_t n_conditions, ptrdiff_t n_words,
           uint64_t *restrict fails_one, uint64_t *restrict fails_two),
          (failing, n_conditions, n_words, fails_one, fails_two))

#endif
