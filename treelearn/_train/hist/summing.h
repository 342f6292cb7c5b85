/* The loops that add row stats to a histogram. A large fit spends most of its time here.
 *
 * A panel is summed in chunks of rows, and each chunk in blocks of eight columns, so that the bins
 * in use stay in the first-level cache. That is a fifth quicker than summing whole rows at 28
 * columns. With a plain loop that has neither blocks nor constant widths, fitting 30 trees to
 * 200,000 rows of 28 columns takes 1.3 times as long.
 *
 * The first pass over a chunk waits for memory, so it sums the last block, which is the narrowest,
 * and copies the stats and codes that the other blocks need. The later passes read those copies,
 * and meanwhile prefetch the next chunk into the second-level cache. */
#ifndef TL_SUMMING_H
#define TL_SUMMING_H

#include "treelearn/_train/hist/bin_stats.h"

#define TL_CHUNK_ROWS 2048
/* Prefetching reads this far past the end of a list of rows, so every such list must be padded. */
#define TL_ROWS_AHEAD 32

/* This holds contiguous copies of a chunk's row stats, and of its codes in up to three blocks. */
typedef struct {
    TlStats row_stats[TL_CHUNK_ROWS];
    uint8_t codes[3][TL_CHUNK_ROWS][8];
} TlChunk;

/* Sum the panel's last block, which has `width` columns, and copy the other blocks to `chunk`. */
TL_INLINE void tl_add_last_block(const uint8_t *panel, const int block, const TlStats *row_stats,
                                 const uint32_t *rows, ptrdiff_t n, TlStats *const *columns,
                                 TlChunk *chunk, const int width) {
    const ptrdiff_t stride = 8 * (block + 1);
    TlStats *bins[8];
    for (int k = 0; k < width; k++) bins[k] = columns[8 * block + k];
    for (ptrdiff_t i = 0; i < n; i++) {
        TL_PREFETCH(panel + rows[i + TL_ROWS_AHEAD] * stride);
        TL_PREFETCH(row_stats + rows[i + TL_ROWS_AHEAD]);
        const uint8_t *codes = panel + rows[i] * stride;
        TlPair stats = TL_PAIR(row_stats + rows[i]);
        if (block) TL_PAIR(chunk->row_stats + i) = stats;
        for (int other = 0; other < block; other++)
            memcpy(chunk->codes[other][i], codes + 8 * other, 8);
        for (int k = 0; k < width; k++) {
            TlStats *bin = bins[k] + codes[8 * block + k];
            TL_PAIR(bin) = TL_ADD(TL_PAIR(bin), stats);
        }
    }
}

/* Sum one block of eight columns from `chunk`. If `stride` is not 0, also prefetch the items of
 * `array` at `next_rows`. */
TL_INLINE void tl_add_full_block(const TlChunk *chunk, int block, ptrdiff_t n,
                                 TlStats *const *columns, const uint32_t *next_rows,
                                 const void *array, ptrdiff_t stride) {
    TlStats *bins[8];
    for (int k = 0; k < 8; k++) bins[k] = columns[8 * block + k];
    for (ptrdiff_t i = 0; i < n; i++) {
        if (stride) TL_PREFETCH_FAR((const char *)array + next_rows[i] * stride);
        TlPair stats = TL_PAIR(chunk->row_stats + i);
        for (int k = 0; k < 8; k++) {
            TlStats *bin = bins[k] + chunk->codes[block][i][k];
            TL_PAIR(bin) = TL_ADD(TL_PAIR(bin), stats);
        }
    }
}

/* A constant width lets the compiler unroll the loops and keep the columns' addresses in
 * registers. */
#define TL_FOR_WIDTH(width, CALL) \
    switch (width) {              \
        case 1: CALL(1); break;   \
        case 2: CALL(2); break;   \
        case 3: CALL(3); break;   \
        case 4: CALL(4); break;   \
        case 5: CALL(5); break;   \
        case 6: CALL(6); break;   \
        case 7: CALL(7); break;   \
        default: CALL(8);         \
    }

/* Add rows to the bins of a panel's columns. `columns[k]` points to the first bin of column k. */
static void tl_add_panel(const uint8_t *panel, int n_columns, const TlStats *row_stats,
                         const uint32_t *rows, ptrdiff_t n_rows, TlStats *const *columns,
                         TlChunk *chunk) {
#define TL_LAST(block, width) \
    tl_add_last_block(panel, block, row_stats, rows, n, columns, chunk, width)
#define TL_LAST_0(width) TL_LAST(0, width)
#define TL_LAST_1(width) TL_LAST(1, width)
#define TL_LAST_2(width) TL_LAST(2, width)
#define TL_LAST_3(width) TL_LAST(3, width)
    const int n_full = (n_columns - 1) / 8, width = n_columns - 8 * n_full;
    for (ptrdiff_t n; n_rows > 0; rows += n, n_rows -= n) {
        n = n_rows < TL_CHUNK_ROWS ? n_rows : TL_CHUNK_ROWS;
        if (n_full == 0) TL_FOR_WIDTH(width, TL_LAST_0)
        else if (n_full == 1) TL_FOR_WIDTH(width, TL_LAST_1)
        else if (n_full == 2) TL_FOR_WIDTH(width, TL_LAST_2)
        else TL_FOR_WIDTH(width, TL_LAST_3)
        const uint32_t *next_rows = rows + (n_rows - n < n ? n_rows - n : n);
        for (int block = 0; block < n_full; block++) {
            if (block == 2 || n == n_rows)
                tl_add_full_block(chunk, block, n, columns, NULL, NULL, 0);
            else if (block == 1)
                tl_add_full_block(chunk, block, n, columns, next_rows, row_stats,
                                  sizeof *row_stats);
            else
                tl_add_full_block(chunk, block, n, columns, next_rows, panel, 8 * (n_full + 1));
        }
    }
}

/* Add each row to the global bins that a CSR array lists for it. */
static void tl_add_sparse_rows(const int64_t *row_start, const uint32_t *global_bins,
                               const TlStats *row_stats, const uint32_t *rows, ptrdiff_t n_rows,
                               TlStats *histogram) {
    for (ptrdiff_t i = 0; i < n_rows; i++) {
        TL_PREFETCH(row_start + rows[i + 16]);
        TL_PREFETCH(row_stats + rows[i + 16]);
        TL_PREFETCH(global_bins + row_start[rows[i + 8]]);
        TlPair stats = TL_PAIR(row_stats + rows[i]);
        const uint32_t *stop = global_bins + row_start[rows[i] + 1];
        for (const uint32_t *entry = global_bins + row_start[rows[i]]; entry < stop; entry++) {
            TlStats *bin = histogram + *entry;
            TL_PAIR(bin) = TL_ADD(TL_PAIR(bin), stats);
        }
    }
}

/* Add rows to the bins of one column of one-byte codes. */
static inline void tl_add_column(const uint8_t *codes, const TlStats *row_stats,
                                 const uint32_t *rows, ptrdiff_t n_rows, TlStats *bins) {
    for (ptrdiff_t i = 0; i < n_rows; i++) {
        TlStats *bin = bins + codes[rows[i]];
        TL_PAIR(bin) = TL_ADD(TL_PAIR(bin), TL_PAIR(row_stats + rows[i]));
    }
}

/* Add rows to the bins of one column of four-byte codes. */
static inline void tl_add_wide_column(const uint32_t *codes, const TlStats *row_stats,
                                      const uint32_t *rows, ptrdiff_t n_rows, TlStats *bins) {
    for (ptrdiff_t i = 0; i < n_rows; i++) {
        TL_PREFETCH(codes + rows[i + TL_ROWS_AHEAD]);
        TL_PREFETCH(row_stats + rows[i + TL_ROWS_AHEAD]);
        TlStats *bin = bins + codes[rows[i]];
        TL_PAIR(bin) = TL_ADD(TL_PAIR(bin), TL_PAIR(row_stats + rows[i]));
    }
}

/* Add all the entries of one column of a CSC array to their global bins. */
static inline void tl_add_entries(const uint32_t *rows, const uint32_t *global_bins, ptrdiff_t n,
                                  const TlStats *row_stats, TlStats *histogram) {
    for (ptrdiff_t i = 0; i < n; i++) {
        TlStats *bin = histogram + global_bins[i];
        TL_PAIR(bin) = TL_ADD(TL_PAIR(bin), TL_PAIR(row_stats + rows[i]));
    }
}

#endif
