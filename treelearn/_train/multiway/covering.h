/* Count the conditions that each row fails, as far as two. A set of rows is a bit for each. */
#ifndef TL_COVERING_H
#define TL_COVERING_H

#include "treelearn/_runtime/simd.h"

/* Sets are padded to whole blocks, which stay in registers. */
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
