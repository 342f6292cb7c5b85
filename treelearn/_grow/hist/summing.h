/* Add rows' cells to a histogram. This is where a large fit spends most of its time. */
#ifndef TL_SUMMING_H
#define TL_SUMMING_H

#include "treelearn/_grow/hist/cells.h"

/* A chunk of rows is added eight columns at a time, so that the bins in use stay in the
 * first-level cache: a fifth quicker than whole rows at 28 columns. The first pass also copies
 * what the others need, while it waits for memory. */
#define TL_CHUNK_ROWS 2048
/* Lists of rows can be read this far past their end. */
#define TL_ROWS_AHEAD 48

typedef struct {
    TlCell cells[TL_CHUNK_ROWS];
    uint8_t codes[3][TL_CHUNK_ROWS][8];
} TlChunk;

TL_INLINE void tl_add_first_block(const uint8_t *panel, ptrdiff_t stride, const TlCell *cells,
                                  const uint32_t *rows, ptrdiff_t n, TlCell *const *columns,
                                  TlChunk *chunk, const int width) {
    TlCell *bins[8];
    for (int k = 0; k < width; k++) bins[k] = columns[k];
    for (ptrdiff_t i = 0; i < n; i++) {
        TL_PREFETCH(panel + rows[i + TL_ROWS_AHEAD] * stride);
        TL_PREFETCH(cells + rows[i + TL_ROWS_AHEAD]);
        const uint8_t *codes = panel + rows[i] * stride;
        TlPair cell = TL_PAIR(cells + rows[i]);
        if (stride > 8) {
            TL_PAIR(chunk->cells + i) = cell;
            for (int block = 1; block < stride / 8; block++)
                memcpy(chunk->codes[block - 1][i], codes + 8 * block, 8);
        }
        for (int k = 0; k < width; k++) {
            TlCell *bin = bins[k] + codes[k];
            TL_PAIR(bin) = TL_ADD(TL_PAIR(bin), cell);
        }
    }
}

TL_INLINE void tl_add_later_block(const TlChunk *chunk, int block, ptrdiff_t n,
                                  TlCell *const *columns, const int width) {
    TlCell *bins[8];
    for (int k = 0; k < width; k++) bins[k] = columns[k];
    const uint8_t *codes = chunk->codes[block - 1][0];
    for (const TlCell *next = chunk->cells; next < chunk->cells + n; next++, codes += 8) {
        TlPair cell = TL_PAIR(next);
        for (int k = 0; k < width; k++) {
            TlCell *bin = bins[k] + codes[k];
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
#define TL_FIRST(stride, width) \
    tl_add_first_block(panel, stride, cells, rows, n, columns, chunk, width)
#define TL_ONLY(width) TL_FIRST(8, width)
#define TL_LATER(width) tl_add_later_block(chunk, block, n, columns + 8 * block, width)
    for (ptrdiff_t n; n_rows > 0; rows += n, n_rows -= n) {
        n = n_rows < TL_CHUNK_ROWS ? n_rows : TL_CHUNK_ROWS;
        if (n_columns > 24) TL_FIRST(32, 8);
        else if (n_columns > 16) TL_FIRST(24, 8);
        else if (n_columns > 8) TL_FIRST(16, 8);
        else TL_FOR_WIDTH(n_columns, TL_ONLY)
        for (int block = 1; 8 * block < n_columns; block++)
            TL_FOR_WIDTH(n_columns - 8 * block, TL_LATER)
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

#endif
