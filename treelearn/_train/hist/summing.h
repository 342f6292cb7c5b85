/* Add rows' cells to a histogram. This is where a large fit spends most of its time. */
#ifndef TL_SUMMING_H
#define TL_SUMMING_H

#include "treelearn/_train/hist/bin_stats.h"

/* A chunk of rows is added eight columns at a time, so that the bins in use stay in the
 * first-level cache: a fifth quicker than whole rows at 28 columns. The first pass waits for
 * memory, so it takes the narrowest block, and copies what the others need. They in turn fetch
 * the next chunk into the second-level cache. */
#define TL_CHUNK_ROWS 2048
/* Lists of rows can be read this far past their end. */
#define TL_ROWS_AHEAD 32

typedef struct {
    TlCell cells[TL_CHUNK_ROWS];
    uint8_t codes[3][TL_CHUNK_ROWS][8];
} TlChunk;

TL_INLINE void tl_add_last_block(const uint8_t *panel, const int block, const TlCell *cells,
                                 const uint32_t *rows, ptrdiff_t n, TlCell *const *columns,
                                 TlChunk *chunk, const int width) {
    const ptrdiff_t stride = 8 * (block + 1);
    TlCell *bins[8];
    for (int k = 0; k < width; k++) bins[k] = columns[8 * block + k];
    for (ptrdiff_t i = 0; i < n; i++) {
        TL_PREFETCH(panel + rows[i + TL_ROWS_AHEAD] * stride);
        TL_PREFETCH(cells + rows[i + TL_ROWS_AHEAD]);
        const uint8_t *codes = panel + rows[i] * stride;
        TlPair cell = TL_PAIR(cells + rows[i]);
        if (block) TL_PAIR(chunk->cells + i) = cell;
        for (int other = 0; other < block; other++)
            memcpy(chunk->codes[other][i], codes + 8 * other, 8);
        for (int k = 0; k < width; k++) {
            TlCell *bin = bins[k] + codes[8 * block + k];
            TL_PAIR(bin) = TL_ADD(TL_PAIR(bin), cell);
        }
    }
}

/* Meanwhile fetch the rows `coming` of an array, if one is given. */
TL_INLINE void tl_add_full_block(const TlChunk *chunk, int block, ptrdiff_t n,
                                 TlCell *const *columns, const uint32_t *coming,
                                 const void *array, ptrdiff_t stride) {
    TlCell *bins[8];
    for (int k = 0; k < 8; k++) bins[k] = columns[8 * block + k];
    for (ptrdiff_t i = 0; i < n; i++) {
        if (stride) TL_PREFETCH_FAR((const char *)array + coming[i] * stride);
        TlPair cell = TL_PAIR(chunk->cells + i);
        for (int k = 0; k < 8; k++) {
            TlCell *bin = bins[k] + chunk->codes[block][i][k];
            TL_PAIR(bin) = TL_ADD(TL_PAIR(bin), cell);
        }
    }
}

/* Constant widths let the compiler unroll the loops and keep the columns in registers. */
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

/* Add rows to the bins of a panel's columns, of which there are up to 32. */
static void tl_add_panel(const uint8_t *panel, int n_columns, const TlCell *cells,
                         const uint32_t *rows, ptrdiff_t n_rows, TlCell *const *columns,
                         TlChunk *chunk) {
#define TL_LAST(block, width) \
    tl_add_last_block(panel, block, cells, rows, n, columns, chunk, width)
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
        const uint32_t *coming = rows + (n_rows - n < n ? n_rows - n : n);
        for (int block = 0; block < n_full; block++) {
            if (block == 2 || n == n_rows)
                tl_add_full_block(chunk, block, n, columns, NULL, NULL, 0);
            else if (block == 1)
                tl_add_full_block(chunk, block, n, columns, coming, cells, sizeof *cells);
            else
                tl_add_full_block(chunk, block, n, columns, coming, panel, 8 * (n_full + 1));
        }
    }
}

/* Add rows to the bins that a CSR array lists for them. */
static void tl_add_listed(const int64_t *row_start, const uint32_t *listed, const TlCell *cells,
                          const uint32_t *rows, ptrdiff_t n_rows, TlCell *histogram) {
    for (ptrdiff_t i = 0; i < n_rows; i++) {
        TL_PREFETCH(row_start + rows[i + 16]);
        TL_PREFETCH(cells + rows[i + 16]);
        TL_PREFETCH(listed + row_start[rows[i + 8]]);
        TlPair cell = TL_PAIR(cells + rows[i]);
        const uint32_t *stop = listed + row_start[rows[i] + 1];
        for (const uint32_t *place = listed + row_start[rows[i]]; place < stop; place++) {
            TlCell *bin = histogram + *place;
            TL_PAIR(bin) = TL_ADD(TL_PAIR(bin), cell);
        }
    }
}

static inline void tl_add_column(const uint8_t *codes, const TlCell *cells, const uint32_t *rows,
                                 ptrdiff_t n_rows, TlCell *bins) {
    for (ptrdiff_t i = 0; i < n_rows; i++) {
        TlCell *bin = bins + codes[rows[i]];
        TL_PAIR(bin) = TL_ADD(TL_PAIR(bin), TL_PAIR(cells + rows[i]));
    }
}

/* Add the entries of one column of a CSC array. */
static inline void tl_add_entries(const uint32_t *rows, const uint32_t *places, ptrdiff_t n,
                                  const TlCell *cells, TlCell *histogram) {
    for (ptrdiff_t i = 0; i < n; i++) {
        TlCell *bin = histogram + places[i];
        TL_PAIR(bin) = TL_ADD(TL_PAIR(bin), TL_PAIR(cells + rows[i]));
    }
}

#endif
