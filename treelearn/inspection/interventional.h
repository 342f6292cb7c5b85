/* The loops over rows of interventional SHAP values. interventional.pyx explains the method. */
#ifndef TL_INTERVENTIONAL_H
#define TL_INTERVENTIONAL_H

#include "treelearn/inspection/shapley_weights.h"

/* A tile of explained rows and a block of background rows each have at most this many rows. */
#define TL_MAX_ROWS 1024
#define TL_MAX_WORDS (TL_MAX_ROWS / 64)
#define TL_HASH_BITS 12

/* The rows of one table that are compatible with some row of the other, in ascending order. */
typedef struct {
    ptrdiff_t n_rows;
    int32_t *rows;
    int32_t *chosen; /* Each row goes to this child of the node, or to STAY. */
    uint64_t *patterns;
} TlRows;

typedef struct {
    TlRows explained, background;
    /* Each explained row has `n_words` words, with a bit for each compatible background row. */
    uint64_t *compatible;
} TlPairs;

/* A hash table of patterns. A slot is in use if its mark is at least `stamp`, and the difference is
 * then the number of its pattern, so that raising the stamp empties the table. */
typedef struct {
    struct { uint64_t pattern, mark; } slots[1 << TL_HASH_BITS];
    uint64_t stamp;
} TlPatternTable;

/* The rows of one table at a leaf, grouped by their patterns. */
typedef struct {
    ptrdiff_t n_groups;
    int32_t group_of[TL_MAX_ROWS], first_of[TL_MAX_ROWS]; /* These use positions in a TlRows. */
} TlGroups;

/* What one thread needs at a leaf. */
typedef struct {
    TlPatternTable table;
    TlGroups groups;
    /* Only the first background row of each pattern has its bit in `firsts`, and an entry here. */
    uint64_t firsts[TL_MAX_WORDS];
    struct { uint64_t pattern; float count; int32_t n_failed; } by_row[TL_MAX_ROWS];
} TlLeaf;

/* The four bits of each index, as numbers. */
static const double tl_bits[16][4] = {
    {0, 0, 0, 0}, {1, 0, 0, 0}, {0, 1, 0, 0}, {1, 1, 0, 0}, {0, 0, 1, 0}, {1, 0, 1, 0},
    {0, 1, 1, 0}, {1, 1, 1, 0}, {0, 0, 0, 1}, {1, 0, 0, 1}, {0, 1, 0, 1}, {1, 1, 0, 1},
    {0, 0, 1, 1}, {1, 0, 1, 1}, {0, 1, 1, 1}, {1, 1, 1, 1}};

TL_INLINE void tl_follow_words(const TlPairs *above, TlPairs *below, int32_t child, int bit,
                               ptrdiff_t n_words) {
    const TlRows explained = above->explained, background = above->background;
    const TlRows to_explained = below->explained, to_background = below->background;
    /* A row stays compatible with masks[0] if it passes the feature, and else with masks[1]. */
    uint64_t masks[2][TL_MAX_WORDS], wanted[TL_MAX_WORDS];
    for (ptrdiff_t w = 0; w < n_words; w++) masks[0][w] = UINT64_MAX, masks[1][w] = wanted[w] = 0;
    for (ptrdiff_t w = 0, at = 0; w < n_words; w++) {
        uint64_t word = 0;
        for (; at < background.n_rows && background.rows[at] < 64 * (w + 1); at++) {
            uint64_t passes = (background.chosen[at] == child) & ~(background.patterns[at] >> bit);
            word |= passes << (background.rows[at] & 63);
        }
        masks[1][w] = word;
    }
    ptrdiff_t n_kept = 0;
    const uint64_t *restrict from = above->compatible;
    uint64_t *restrict to = below->compatible;
    for (ptrdiff_t at = 0; at < explained.n_rows; at++, from += n_words) {
        const uint64_t fails = explained.chosen[at] != child;
        const uint64_t pattern = explained.patterns[at] | fails << bit;
        uint64_t any = 0;
        for (ptrdiff_t w = 0; w < n_words; w++) {
            uint64_t word = from[w] & masks[pattern >> bit & 1][w];
            to[n_kept * n_words + w] = word, wanted[w] |= word, any |= word;
        }
        to_explained.rows[n_kept] = explained.rows[at], to_explained.patterns[n_kept] = pattern;
        n_kept += any != 0;
    }
    below->explained.n_rows = n_kept, n_kept = 0;
    for (ptrdiff_t at = 0; at < background.n_rows; at++) {
        const int32_t row = background.rows[at];
        to_background.rows[n_kept] = row;
        to_background.patterns[n_kept] =
            background.patterns[at] | (uint64_t)(background.chosen[at] != child) << bit;
        n_kept += wanted[row >> 6] >> (row & 63) & 1;
    }
    below->background.n_rows = n_kept;
}

/* Find the pairs that go on to `child`. The node's feature has this `bit` in the patterns. */
TL_INLINE void tl_follow_body(const TlPairs *above, TlPairs *below, int32_t child, int bit,
                              ptrdiff_t n_words) {
    /* The usual background has 100 rows, and the compiler unrolls the loops for that case. */
    if (n_words == 2) tl_follow_words(above, below, child, bit, 2);
    else tl_follow_words(above, below, child, bit, n_words);
}
TL_KERNEL(tl_follow,
          (const TlPairs *above, TlPairs *below, int32_t child, int bit, ptrdiff_t n_words),
          (above, below, child, bit, n_words))

/* Group rows by their patterns of `n_features` bits, in the order of each group's first row. */
TL_INLINE void tl_group(const TlRows *rows, int n_features, TlLeaf *leaf) {
    TlPatternTable *table = &leaf->table;
    const int n_bits = tl_bit_length((uint64_t)rows->n_rows - 1) + 2, shift = 64 - n_bits;
    /* A short pattern is its own hash, and so never collides. */
    const uint64_t factor = n_features <= n_bits ? (uint64_t)1 << shift : 0x9e3779b97f4a7c15u;
    const uint64_t stamp = table->stamp += TL_MAX_ROWS, last = ((uint64_t)1 << n_bits) - 1;
    ptrdiff_t n_groups = 0;
    for (ptrdiff_t at = 0, n_rows = rows->n_rows; at < n_rows; at++) {
        uint64_t pattern = rows->patterns[at], slot = pattern * factor >> shift;
        while ((table->slots[slot].mark >= stamp) & (table->slots[slot].pattern != pattern))
            slot = (slot + 1) & last;
        const uint64_t mark = table->slots[slot].mark, is_new = mark < stamp;
        const uint64_t group = (mark - stamp) ^ (((mark - stamp) ^ (uint64_t)n_groups) & -is_new);
        table->slots[slot].pattern = pattern, table->slots[slot].mark = stamp + group;
        leaf->groups.group_of[at] = (int32_t)group, leaf->groups.first_of[n_groups] = (int32_t)at;
        n_groups += is_new;
    }
    leaf->groups.n_groups = n_groups;
}

/* Count the background rows of each pattern, and group the explained rows. */
TL_INLINE void tl_enter_leaf_body(const TlPairs *pairs, int n_features, TlLeaf *leaf) {
    const TlRows *background = &pairs->background;
    const TlGroups *groups = &leaf->groups;
    tl_group(background, n_features, leaf);
    memset(leaf->firsts, 0, sizeof leaf->firsts);
    for (ptrdiff_t group = 0; group < groups->n_groups; group++) {
        const int32_t at = groups->first_of[group], row = background->rows[at];
        leaf->firsts[row >> 6] |= (uint64_t)1 << (row & 63);
        leaf->by_row[row].pattern = background->patterns[at], leaf->by_row[row].count = 0;
        leaf->by_row[row].n_failed = tl_count_bits(background->patterns[at]);
    }
    for (ptrdiff_t at = 0; at < background->n_rows; at++)
        leaf->by_row[background->rows[groups->first_of[groups->group_of[at]]]].count += 1;
    tl_group(&pairs->explained, n_features, leaf);
}
TL_KERNEL(tl_enter_leaf, (const TlPairs *pairs, int n_features, TlLeaf *leaf),
          (pairs, n_features, leaf))

/* Add `amount` to each of `width` sums whose bit is set. `width` is a multiple of 4. */
TL_INLINE void tl_add_at_bits(double *restrict sums, ptrdiff_t width, uint64_t bits,
                              double amount) {
    for (ptrdiff_t at = 0; at < width; at += 4, bits >>= 4) {
        const double *restrict factors = tl_bits[bits & 15];
        TL_VECTOR_LOOP
        for (int lane = 0; lane < 4; lane++) sums[at + lane] += amount * factors[lane];
    }
}

TL_INLINE void tl_add_values_of_width(const TlPairs *pairs, const TlLeaf *leaf, ptrdiff_t n_words,
                                      ptrdiff_t width, const double *values, ptrdiff_t n_values,
                                      double *restrict by_group, double *restrict totals,
                                      ptrdiff_t stride) {
    const TlRows explained = pairs->explained;
    for (ptrdiff_t group = 0; group < leaf->groups.n_groups; group++) {
        const ptrdiff_t at = leaf->groups.first_of[group];
        const int n_failed = tl_count_bits(explained.patterns[at]);
        double *restrict sums = by_group + group * width, loss = 0;
        for (ptrdiff_t bit = 0; bit < width; bit++) sums[bit] = 0;
        for (ptrdiff_t w = 0; w < n_words; w++)
            for (uint64_t word = pairs->compatible[at * n_words + w] & leaf->firsts[w]; word;
                 word &= word - 1) {
                const ptrdiff_t row = 64 * w + tl_lowest_bit(word);
                const double count = leaf->by_row[row].count;
                const int32_t n_taken = leaf->by_row[row].n_failed;
                loss -= count * tl_small_weight(n_failed - 1, n_taken);
                tl_add_at_bits(sums, width, leaf->by_row[row].pattern,
                               count * tl_small_weight(n_failed, n_taken - 1));
            }
        tl_add_at_bits(sums, width, explained.patterns[at], loss);
    }
    for (ptrdiff_t k = 0; k < n_values; k++) {
        const double value = values[k];
        for (ptrdiff_t at = 0; value != 0 && at < explained.n_rows; at++) {
            const double *restrict sums = by_group + leaf->groups.group_of[at] * width;
            double *restrict to = totals + (explained.rows[at] * n_values + k) * stride;
            for (ptrdiff_t bit = 0; bit < width; bit += 4) {
                TL_VECTOR_LOOP
                for (int lane = 0; lane < 4; lane++) to[bit + lane] += value * sums[bit + lane];
            }
        }
    }
}

/* Add a leaf's SHAP values to `totals`, which has `stride` entries for each row and value: one for
 * each bit of the patterns, and zeros up to a multiple of 4. */
TL_INLINE void tl_add_values_body(const TlPairs *pairs, const TlLeaf *leaf, ptrdiff_t n_words,
                                  int n_features, const double *values, ptrdiff_t n_values,
                                  double *by_group, double *totals, ptrdiff_t stride) {
#define TL_ADD_VALUES(width) \
    tl_add_values_of_width(pairs, leaf, n_words, width, values, n_values, by_group, totals, stride)
    switch ((n_features + 3) / 4) {
    case 1: TL_ADD_VALUES(4); break;
    case 2: TL_ADD_VALUES(8); break;
    case 3: TL_ADD_VALUES(12); break;
    case 4: TL_ADD_VALUES(16); break;
    default: TL_ADD_VALUES((n_features + 3) / 4 * 4);
    }
#undef TL_ADD_VALUES
}
TL_KERNEL(tl_add_values,
          (const TlPairs *pairs, const TlLeaf *leaf, ptrdiff_t n_words, int n_features,
           const double *values, ptrdiff_t n_values, double *by_group, double *totals,
           ptrdiff_t stride),
          (pairs, leaf, n_words, n_features, values, n_values, by_group, totals, stride))

/* Write the interaction indices of one group of explained rows, for a leaf of value 1. That of the
 * bits i < j goes to indices[j * TL_MAX_FEATURES + i]. */
TL_INLINE void tl_find_interactions_body(const TlPairs *pairs, const TlLeaf *leaf,
                                         ptrdiff_t n_words, int n_features, ptrdiff_t group,
                                         double *restrict indices) {
    const ptrdiff_t at = leaf->groups.first_of[group], width = (n_features + 3) / 4 * 4;
    const uint64_t failed = pairs->explained.patterns[at];
    const int n_failed = tl_count_bits(failed);
    /* These are for a pair in which the row fails one feature, and one in which it fails both. */
    double mixed[TL_MAX_FEATURES], both = 0;
    memset(mixed, 0, width * sizeof(double));
    for (int j = 0; j < n_features; j++)
        memset(indices + j * TL_MAX_FEATURES, 0, width * sizeof(double));
    for (ptrdiff_t w = 0; w < n_words; w++)
        for (uint64_t word = pairs->compatible[at * n_words + w] & leaf->firsts[w]; word;
             word &= word - 1) {
            const ptrdiff_t row = 64 * w + tl_lowest_bit(word);
            const uint64_t taken = leaf->by_row[row].pattern;
            const double count = leaf->by_row[row].count;
            const int32_t n_taken = leaf->by_row[row].n_failed;
            both += count * tl_small_weight(n_failed - 2, n_taken);
            tl_add_at_bits(mixed, width, taken,
                           -count * tl_small_weight(n_failed - 1, n_taken - 1));
            for (uint64_t rest = taken & (taken - 1); rest; rest &= rest - 1)
                tl_add_at_bits(indices + tl_lowest_bit(rest) * TL_MAX_FEATURES, width, taken,
                               count * tl_small_weight(n_failed, n_taken - 2));
        }
    tl_add_at_bits(mixed, width, failed, both);
    for (int j = 0; j < n_features; j++, indices += TL_MAX_FEATURES) {
        if (failed >> j & 1) memcpy(indices, mixed, width * sizeof(double));
        else tl_add_at_bits(indices, width, failed, mixed[j]);
    }
}
TL_KERNEL(tl_find_interactions,
          (const TlPairs *pairs, const TlLeaf *leaf, ptrdiff_t n_words, int n_features,
           ptrdiff_t group, double *restrict indices),
          (pairs, leaf, n_words, n_features, group, indices))

#endif
