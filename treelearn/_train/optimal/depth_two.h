/* Find the best stump on both sides of many splits at once.
 *
 * Each split has a lane of a vector. The table `left_weights` has a cache line for each row, whose
 * lanes hold the row's weight if that split sends it left, and otherwise 0. The narrowest integers
 * that hold the node's weight are used, which gives 32, 16 or 8 lanes.
 *
 * A stump predicts class a up to some threshold of a feature, and class b after it. It gets right
 *
 *     before[a] - before[b] + total[b],
 *
 * where `before` is the weight of each class up to that threshold. One pass therefore keeps `most`,
 * the largest `before[a]`, and `gain[b]`, the largest `most - before[b]` so far. That difference
 * falls only when rows of class b arrive, so only then does `gain[b]` need an update. A run thus
 * takes the same time for any number of classes. Rows with equal values cannot be separated, so the
 * update uses `settled_most`, which is what `most` was at the last threshold.
 *
 * With a minimum weight for leaves, the best stump may split inside a run. `tl_scan_limited` then
 * scores every threshold, which takes time in proportion to the number of classes. */
#ifndef TL_DEPTH_TWO_H
#define TL_DEPTH_TWO_H

#include "treelearn/_runtime/simd.h"

enum { TL_LINE = 64 };
/* A scan prefetches the row of the entry this far ahead, so that many must follow the last one. */
enum { TL_ENTRIES_AHEAD = 32 };

typedef struct {
    int32_t row;
    /* This is twice the id of the first threshold that sends the row left, plus 1 if the rows that
     * this threshold adds have several classes. */
    int32_t threshold;
} tl_entry;

typedef struct {
    int64_t weight; /* This is the weight of the feature up to the end of the run. */
    int32_t stop;   /* The run's entries end here. */
    int32_t label;  /* This is twice the class, plus 1 if the run ends at a threshold. */
} tl_run;

/* Sums have the lanes of the left sides, followed by those of the right sides. */
typedef struct {
    ptrdiff_t n_classes;
    void *left_weights;
    void *totals;  /* Each class has sums of its weight. */
    void *scratch; /* This has room for two more sums for each class. */
    void *correct; /* These sums are the most weight that any stump so far gets right. */
} tl_lanes;

static const uint16_t tl_bit_of_lane[16] = {
    1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768,
};

#define TL_LARGER(a, b) ((a) > (b) ? (a) : (b))

/* Define the kernels for `N` lanes of the type `T`. A row's bit in `goes_left` is its lane. */
#define TL_DEFINE_LANES(T, N)                                                                     \
    TL_INLINE void tl_fill_##N##_body(T *restrict table, T *restrict totals,                      \
                                      const uint32_t *restrict goes_left,                         \
                                      const int64_t *restrict weights,                            \
                                      const int32_t *restrict labels, ptrdiff_t n_rows) {         \
        for (ptrdiff_t row = 0; row < n_rows; row++) {                                            \
            T weight = (T)weights[row], *line = table + row * N;                                  \
            T *total = totals + (ptrdiff_t)labels[row] * 2 * N;                                   \
            for (int first = 0; first < N; first += 16) {                                         \
                T bits = (T)(goes_left[row] >> first);                                            \
                TL_VECTOR_LOOP                                                                    \
                for (int lane = 0; lane < (N < 16 ? N : 16); lane++)                              \
                    line[first + lane] = bits & (T)tl_bit_of_lane[lane] ? weight : 0;             \
            }                                                                                     \
            TL_VECTOR_LOOP                                                                        \
            for (int lane = 0; lane < N; lane++) {                                                \
                total[lane] += line[lane];                                                        \
                total[N + lane] += weight - line[lane];                                           \
            }                                                                                     \
        }                                                                                         \
    }                                                                                             \
    TL_KERNEL(tl_fill_##N,                                                                        \
              (void *table, void *totals, const uint32_t *goes_left, const int64_t *weights,      \
               const int32_t *labels, ptrdiff_t n_rows),                                          \
              (table, totals, goes_left, weights, labels, n_rows))                                \
                                                                                                  \
    TL_INLINE void tl_scan_##N##_body(const T *restrict table, const T *restrict totals,          \
                                      T *restrict scratch, T *restrict correct,                   \
                                      ptrdiff_t n_classes, const tl_entry *entries,               \
                                      ptrdiff_t entry, const tl_run *runs, ptrdiff_t n_runs) {    \
        T most[2 * N] = {0}, settled_most[2 * N] = {0};                                           \
        int64_t passed = 0;                                                                       \
        for (const tl_run *run = runs; run < runs + n_runs; run++) {                              \
            T added[2 * N] = {0}, weight = (T)(run->weight - passed);                             \
            T *before = scratch + (ptrdiff_t)(run->label >> 1) * 4 * N, *gain = before + 2 * N;   \
            T is_last = run->label & 1 ? -1 : 0;                                                  \
            passed = run->weight;                                                                 \
            do {                                                                                  \
                const T *line = table + (ptrdiff_t)entries[entry].row * N;                        \
                TL_PREFETCH(table + (ptrdiff_t)entries[entry + TL_ENTRIES_AHEAD].row * N);        \
                TL_KEEP_LOOP();                                                                   \
                TL_VECTOR_LOOP                                                                    \
                for (int lane = 0; lane < N; lane++) added[lane] += line[lane];                   \
            } while (++entry < run->stop);                                                        \
            entry = run->stop;                                                                    \
            TL_VECTOR_LOOP                                                                        \
            for (int lane = 0; lane < N; lane++) added[N + lane] = weight - added[lane];          \
            TL_VECTOR_LOOP                                                                        \
            for (int lane = 0; lane < 2 * N; lane++) {                                            \
                T lead = settled_most[lane] - before[lane], after = before[lane] + added[lane];   \
                gain[lane] = TL_LARGER(gain[lane], lead);                                         \
                before[lane] = after;                                                             \
                most[lane] = TL_LARGER(most[lane], after);                                        \
                T settled = most[lane] & is_last;                                                 \
                settled_most[lane] = TL_LARGER(settled_most[lane], settled);                      \
            }                                                                                     \
        }                                                                                         \
        for (ptrdiff_t label = 0; label < n_classes; label++) {                                   \
            T *before = scratch + label * 4 * N, *gain = before + 2 * N;                          \
            TL_VECTOR_LOOP                                                                        \
            for (int lane = 0; lane < 2 * N; lane++) {                                            \
                T lead = most[lane] - before[lane];                                               \
                T stump = TL_LARGER(gain[lane], lead) + totals[label * 2 * N + lane];             \
                correct[lane] = TL_LARGER(correct[lane], stump);                                  \
                before[lane] = gain[lane] = 0;                                                    \
            }                                                                                     \
        }                                                                                         \
    }                                                                                             \
    TL_KERNEL(tl_scan_##N,                                                                        \
              (const void *table, const void *totals, void *scratch, void *correct,               \
               ptrdiff_t n_classes, const tl_entry *entries, ptrdiff_t entry,                     \
               const tl_run *runs, ptrdiff_t n_runs),                                             \
              (table, totals, scratch, correct, n_classes, entries, entry, runs, n_runs))         \
                                                                                                  \
    TL_INLINE void tl_scan_limited_##N##_body(                                                    \
        const T *restrict table, const T *restrict totals, T *restrict scratch,                   \
        T *restrict correct, ptrdiff_t n_classes, const tl_entry *entry, const tl_entry *stop,    \
        const int64_t *weights, const int32_t *labels, T min_leaf_weight) {                       \
        T passed[2 * N] = {0}, max_passed[2 * N];                                                 \
        for (int lane = 0; lane < 2 * N; lane++) max_passed[lane] = -min_leaf_weight;             \
        for (ptrdiff_t label = 0; label < n_classes; label++) {                                   \
            TL_VECTOR_LOOP                                                                        \
            for (int lane = 0; lane < 2 * N; lane++)                                              \
                max_passed[lane] += totals[label * 2 * N + lane];                                 \
        }                                                                                         \
        for (; entry < stop; entry++) {                                                           \
            const T *line = table + (ptrdiff_t)entry->row * N;                                    \
            T *before = scratch + (ptrdiff_t)labels[entry->row] * 2 * N;                          \
            T weight = (T)weights[entry->row];                                                    \
            TL_PREFETCH(table + (ptrdiff_t)entry[TL_ENTRIES_AHEAD].row * N);                      \
            TL_VECTOR_LOOP                                                                        \
            for (int lane = 0; lane < N; lane++) {                                                \
                T left = line[lane], right = weight - left;                                       \
                before[lane] += left, before[N + lane] += right;                                  \
                passed[lane] += left, passed[N + lane] += right;                                  \
            }                                                                                     \
            if (entry + 1 < stop && entry[1].threshold == entry->threshold) continue;             \
            T most[2 * N] = {0}, most_after[2 * N] = {0};                                         \
            for (ptrdiff_t at = 0; at < n_classes * 2 * N; at += 2 * N) {                         \
                TL_KEEP_LOOP();                                                                   \
                TL_VECTOR_LOOP                                                                    \
                for (int lane = 0; lane < 2 * N; lane++) {                                        \
                    T after = totals[at + lane] - scratch[at + lane];                             \
                    most[lane] = TL_LARGER(most[lane], scratch[at + lane]);                       \
                    most_after[lane] = TL_LARGER(most_after[lane], after);                        \
                }                                                                                 \
            }                                                                                     \
            TL_VECTOR_LOOP                                                                        \
            for (int lane = 0; lane < 2 * N; lane++) {                                            \
                T fits = (passed[lane] >= min_leaf_weight) & (passed[lane] <= max_passed[lane]);  \
                T stump = (most[lane] + most_after[lane]) & -fits;                                \
                correct[lane] = TL_LARGER(correct[lane], stump);                                  \
            }                                                                                     \
        }                                                                                         \
        memset(scratch, 0, n_classes * 2 * TL_LINE);                                              \
    }                                                                                             \
    TL_KERNEL(tl_scan_limited_##N,                                                                \
              (const void *table, const void *totals, void *scratch, void *correct,               \
               ptrdiff_t n_classes, const tl_entry *entry, const tl_entry *stop,                  \
               const int64_t *weights, const int32_t *labels, int64_t min_leaf_weight),           \
              (table, totals, scratch, correct, n_classes, entry, stop, weights, labels,          \
               (T)min_leaf_weight))

TL_DEFINE_LANES(int16_t, 32)
TL_DEFINE_LANES(int32_t, 16)
TL_DEFINE_LANES(int64_t, 8)

#define TL_FOR_LANES(n_lanes, kernel, arguments) \
    ((n_lanes) == 32 ? kernel##_32 arguments     \
                     : (n_lanes) == 16 ? kernel##_16 arguments : kernel##_8 arguments)

/* Return how many lanes a node of this weight has. */
static inline int tl_count_lanes(int64_t weight) {
    return weight <= INT16_MAX ? 32 : weight <= INT32_MAX ? 16 : 8;
}

/* Fill `left_weights` and `totals`. */
static inline void tl_fill_lanes(int n_lanes, const tl_lanes *lanes, const uint32_t *goes_left,
                                 const int64_t *weights, const int32_t *labels, ptrdiff_t n_rows) {
    memset(lanes->totals, 0, lanes->n_classes * 2 * TL_LINE);
    TL_FOR_LANES(n_lanes, tl_fill,
                 (lanes->left_weights, lanes->totals, goes_left, weights, labels, n_rows));
}

/* Raise `correct` by the stumps of one feature. The scratch space must be zero, and is left so. */
static inline void tl_scan_lanes(int n_lanes, const tl_lanes *lanes, const tl_entry *entries,
                                 ptrdiff_t first_entry, const tl_run *runs, ptrdiff_t n_runs) {
    TL_FOR_LANES(n_lanes, tl_scan,
                 (lanes->left_weights, lanes->totals, lanes->scratch, lanes->correct,
                  lanes->n_classes, entries, first_entry, runs, n_runs));
}

/* Do the same with only the stumps whose leaves both have a minimum weight. */
static inline void tl_scan_lanes_limited(int n_lanes, const tl_lanes *lanes, const tl_entry *first,
                                         const tl_entry *stop, const int64_t *weights,
                                         const int32_t *labels, int64_t min_leaf_weight) {
    TL_FOR_LANES(n_lanes, tl_scan_limited,
                 (lanes->left_weights, lanes->totals, lanes->scratch, lanes->correct,
                  lanes->n_classes, first, stop, weights, labels, min_leaf_weight));
}

/* Return one element of some sums. */
static inline int64_t tl_read_lane(int n_lanes, const void *sums, ptrdiff_t index) {
    if (n_lanes == 32) return ((const int16_t *)sums)[index];
    return n_lanes == 16 ? ((const int32_t *)sums)[index] : ((const int64_t *)sums)[index];
}

#endif
