/* Find the best stump on both sides of many splits at once.
 *
 * Each split has a lane of a vector. The table `left_weights` has a cache line for each row, whose
 * lanes hold the row's weight if that split sends it left, and otherwise 0. The narrowest type
 * that holds the node's weight is used, which gives 32, 16 or 8 lanes.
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
 * With a minimum for leaves, the best stump may split inside a run. `tl_scan_lanes_limited` then
 * scores every threshold, which takes time in proportion to the number of classes. */
#ifndef TL_DEPTH_TWO_H
#define TL_DEPTH_TWO_H

#include "treelearn/_runtime/simd.h"

enum { TL_LINE = 64, TL_MAX_EXACT_FLOAT = 1 << 24 };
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

/* Each leaf must have a minimum of some amount, which is the rows' weight or their size. */
typedef struct {
    const int64_t *amounts;
    const void *totals; /* Each class has sums of its amount. */
    int64_t minimum;
} tl_limit;

enum { TL_MAX_LIMITS = 2 };

static const uint16_t tl_bit_of_lane[16] = {
    1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768,
};

#define TL_LARGER(a, b) ((a) > (b) ? (a) : (b))

/* These loop over the lanes of one side, and of both. Unrolling by the number of 16-byte vectors
 * keeps the sums in registers, which makes the baseline scan two to three times as fast. */
#if defined(__GNUC__)
#define TL_EACH_LANE(N) _Pragma("GCC unroll 4") for (int lane = 0; lane < N; lane++)
#define TL_EACH_SIDE(N) _Pragma("GCC unroll 8") for (int lane = 0; lane < 2 * N; lane++)
#else
#define TL_EACH_LANE(N) for (int lane = 0; lane < N; lane++)
#define TL_EACH_SIDE(N) for (int lane = 0; lane < 2 * N; lane++)
#endif

/* Define the kernels for `N` lanes of the type `T`, whose sums are at most `MAX`. `BITS` is the
 * integer type of the same width. A row's bit in `goes_left` is its lane. */
#define TL_DEFINE_LANES(T, N, BITS, MAX)                                                           \
    TL_INLINE void tl_fill_##N##_body(T *restrict table, T *restrict totals,                       \
                                      const uint32_t *restrict goes_left,                          \
                                      const int64_t *restrict weights,                             \
                                      const int32_t *restrict labels, ptrdiff_t n_rows) {          \
        for (ptrdiff_t row = 0; row < n_rows; row++) {                                             \
            T weight = (T)weights[row], *line = table + row * N;                                   \
            T *total = totals + (ptrdiff_t)labels[row] * 2 * N;                                    \
            for (int first = 0; first < N; first += 16) {                                          \
                BITS bits = (BITS)(goes_left[row] >> first);                                       \
                TL_VECTOR_LOOP                                                                     \
                for (int lane = 0; lane < (N < 16 ? N : 16); lane++)                               \
                    line[first + lane] = bits & (BITS)tl_bit_of_lane[lane] ? weight : 0;           \
            }                                                                                      \
            TL_EACH_LANE(N) {                                                                      \
                total[lane] += line[lane];                                                         \
                total[N + lane] += weight - line[lane];                                            \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    TL_KERNEL(tl_fill_##N,                                                                         \
              (void *table, void *totals, const uint32_t *goes_left, const int64_t *weights,       \
               const int32_t *labels, ptrdiff_t n_rows),                                           \
              (table, totals, goes_left, weights, labels, n_rows))                                 \
                                                                                                   \
    TL_INLINE void tl_scan_##N##_body(const T *restrict table, const T *restrict totals,           \
                                      T *restrict scratch, T *restrict correct,                    \
                                      ptrdiff_t n_classes, const tl_entry *entries,                \
                                      ptrdiff_t entry, const tl_run *runs, ptrdiff_t n_runs) {     \
        T most[2 * N] = {0}, settled_most[2 * N] = {0};                                            \
        int64_t passed = 0;                                                                        \
        for (const tl_run *run = runs; run < runs + n_runs; run++) {                               \
            T added[2 * N] = {0}, weight = (T)(run->weight - passed);                              \
            T *before = scratch + (ptrdiff_t)(run->label >> 1) * 4 * N, *gain = before + 2 * N;    \
            /* Between two thresholds, this keeps `most` out of `settled_most`. */                 \
            T penalty = (T)((~run->label & 1) * MAX);                                              \
            passed = run->weight;                                                                  \
            do {                                                                                   \
                const T *line = table + (ptrdiff_t)entries[entry].row * N;                         \
                TL_PREFETCH(table + (ptrdiff_t)entries[entry + TL_ENTRIES_AHEAD].row * N);         \
                TL_KEEP_LOOP();                                                                    \
                TL_EACH_LANE(N) added[lane] += line[lane];                                         \
            } while (++entry < run->stop);                                                         \
            entry = run->stop;                                                                     \
            TL_EACH_LANE(N) added[N + lane] = weight - added[lane];                                \
            TL_EACH_SIDE(N) {                                                                      \
                T lead = settled_most[lane] - before[lane], after = before[lane] + added[lane];    \
                gain[lane] = TL_LARGER(gain[lane], lead);                                          \
                before[lane] = after;                                                              \
                most[lane] = TL_LARGER(most[lane], after);                                         \
                T settled = most[lane] - penalty;                                                  \
                settled_most[lane] = TL_LARGER(settled_most[lane], settled);                       \
            }                                                                                      \
        }                                                                                          \
        for (ptrdiff_t label = 0; label < n_classes; label++) {                                    \
            T *before = scratch + label * 4 * N, *gain = before + 2 * N;                           \
            TL_KEEP_LOOP();                                                                        \
            TL_EACH_SIDE(N) {                                                                      \
                T lead = most[lane] - before[lane];                                                \
                T stump = TL_LARGER(gain[lane], lead) + totals[label * 2 * N + lane];              \
                correct[lane] = TL_LARGER(correct[lane], stump);                                   \
                before[lane] = gain[lane] = 0;                                                     \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    TL_KERNEL(tl_scan_##N,                                                                         \
              (const void *table, const void *totals, void *scratch, void *correct,                \
               ptrdiff_t n_classes, const tl_entry *entries, ptrdiff_t entry,                      \
               const tl_run *runs, ptrdiff_t n_runs),                                              \
              (table, totals, scratch, correct, n_classes, entries, entry, runs, n_runs))          \
                                                                                                   \
    TL_INLINE void tl_scan_limited_##N##_body(                                                     \
        const T *restrict table, const T *restrict totals, T *restrict scratch,                    \
        T *restrict correct, ptrdiff_t n_classes, const tl_entry *entry, const tl_entry *stop,     \
        const int64_t *weights, const int32_t *labels, const tl_limit *limits, int n_limits) {     \
        /* A stump obeys a limit if its first leaf's excess is between 0 and `max_excess`. */      \
        T excess[TL_MAX_LIMITS][2 * N], max_excess[TL_MAX_LIMITS][2 * N];                          \
        for (int i = 0; i < n_limits; i++) {                                                       \
            const T *sums = limits[i].totals, minimum = (T)limits[i].minimum;                      \
            TL_EACH_SIDE(N) excess[i][lane] = -minimum, max_excess[i][lane] = sums[lane] - minimum;\
            for (ptrdiff_t at = 2 * N; at < n_classes * 2 * N; at += 2 * N) {                      \
                TL_KEEP_LOOP();                                                                    \
                TL_EACH_SIDE(N) max_excess[i][lane] += sums[at + lane];                            \
            }                                                                                      \
            TL_EACH_SIDE(N) max_excess[i][lane] = TL_LARGER(max_excess[i][lane], 0) - minimum;     \
        }                                                                                          \
        for (; entry < stop; entry++) {                                                            \
            const T *line = table + (ptrdiff_t)entry->row * N;                                     \
            T *before = scratch + (ptrdiff_t)labels[entry->row] * 2 * N;                           \
            T weight = (T)weights[entry->row];                                                     \
            TL_PREFETCH(table + (ptrdiff_t)entry[TL_ENTRIES_AHEAD].row * N);                       \
            TL_EACH_LANE(N) before[lane] += line[lane], before[N + lane] += weight - line[lane];   \
            for (int i = 0; i < n_limits; i++) {                                                   \
                T amount = (T)limits[i].amounts[entry->row];                                       \
                TL_EACH_LANE(N) {                                                                  \
                    T left = line[lane] > 0 ? amount : 0;                                          \
                    excess[i][lane] += left, excess[i][N + lane] += amount - left;                 \
                }                                                                                  \
            }                                                                                      \
            if (entry + 1 < stop && entry[1].threshold == entry->threshold) continue;              \
            T most[2 * N], most_after[2 * N];                                                      \
            TL_EACH_SIDE(N) {                                                                      \
                most[lane] = scratch[lane];                                                        \
                most_after[lane] = totals[lane] - scratch[lane];                                   \
            }                                                                                      \
            for (ptrdiff_t at = 2 * N; at < n_classes * 2 * N; at += 2 * N) {                      \
                TL_KEEP_LOOP();                                                                    \
                TL_EACH_SIDE(N) {                                                                  \
                    T after = totals[at + lane] - scratch[at + lane];                              \
                    most[lane] = TL_LARGER(most[lane], scratch[at + lane]);                        \
                    most_after[lane] = TL_LARGER(most_after[lane], after);                         \
                }                                                                                  \
            }                                                                                      \
            TL_EACH_SIDE(N) most[lane] += most_after[lane];                                        \
            for (int i = 0; i < n_limits; i++) {                                                   \
                TL_EACH_SIDE(N) {                                                                  \
                    T stump = most[lane], over = excess[i][lane];                                  \
                    most[lane] = (over >= 0) & (over <= max_excess[i][lane]) ? stump : 0;          \
                }                                                                                  \
            }                                                                                      \
            TL_EACH_SIDE(N) correct[lane] = TL_LARGER(correct[lane], most[lane]);                  \
        }                                                                                          \
        memset(scratch, 0, n_classes * 2 * TL_LINE);                                               \
    }                                                                                              \
    TL_KERNEL(tl_scan_limited_##N,                                                                 \
              (const void *table, const void *totals, void *scratch, void *correct,                \
               ptrdiff_t n_classes, const tl_entry *entry, const tl_entry *stop,                   \
               const int64_t *weights, const int32_t *labels, const tl_limit *limits,              \
               int n_limits),                                                                      \
              (table, totals, scratch, correct, n_classes, entry, stop, weights, labels, limits,   \
               n_limits))

TL_DEFINE_LANES(int16_t, 32, int16_t, INT16_MAX)
/* SSE2 has a maximum of floats but not of wider integers. Whole numbers up to `MAX` are exact. */
TL_DEFINE_LANES(float, 16, int32_t, TL_MAX_EXACT_FLOAT)
TL_DEFINE_LANES(double, 8, int64_t, (INT64_C(1) << 52))

#define TL_FOR_LANES(n_lanes, kernel, arguments) \
    ((n_lanes) == 32 ? kernel##_32 arguments     \
                     : (n_lanes) == 16 ? kernel##_16 arguments : kernel##_8 arguments)

/* Return how many lanes a node of this weight has. */
static inline int tl_count_lanes(int64_t weight) {
    return weight <= INT16_MAX ? 32 : weight <= TL_MAX_EXACT_FLOAT ? 16 : 8;
}

/* Fill `left_weights`, and sum the weights of each class into `totals`. */
static inline void tl_fill_lanes(int n_lanes, const tl_lanes *lanes, void *totals,
                                 const uint32_t *goes_left, const int64_t *weights,
                                 const int32_t *labels, ptrdiff_t n_rows) {
    memset(totals, 0, lanes->n_classes * 2 * TL_LINE);
    TL_FOR_LANES(n_lanes, tl_fill,
                 (lanes->left_weights, totals, goes_left, weights, labels, n_rows));
}

/* Raise `correct` by the stumps of one feature. The scratch space must be zero, and is left so. */
static inline void tl_scan_lanes(int n_lanes, const tl_lanes *lanes, const tl_entry *entries,
                                 ptrdiff_t first_entry, const tl_run *runs, ptrdiff_t n_runs) {
    TL_FOR_LANES(n_lanes, tl_scan,
                 (lanes->left_weights, lanes->totals, lanes->scratch, lanes->correct,
                  lanes->n_classes, entries, first_entry, runs, n_runs));
}

/* Do the same with only the stumps whose leaves both obey some limits. */
static inline void tl_scan_lanes_limited(int n_lanes, const tl_lanes *lanes, const tl_entry *first,
                                         const tl_entry *stop, const int64_t *weights,
                                         const int32_t *labels, const tl_limit *limits,
                                         int n_limits) {
    TL_FOR_LANES(n_lanes, tl_scan_limited,
                 (lanes->left_weights, lanes->totals, lanes->scratch, lanes->correct,
                  lanes->n_classes, first, stop, weights, labels, limits, n_limits));
}

/* Return one element of some sums. */
static inline int64_t tl_read_lane(int n_lanes, const void *sums, ptrdiff_t index) {
    if (n_lanes == 32) return ((const int16_t *)sums)[index];
    if (n_lanes == 16) return (int64_t)((const float *)sums)[index];
    return (int64_t)((const double *)sums)[index];
}

#endif
