/* Copy chosen rows of a row-major table into a column-major one.
 *
 * On x86, square tiles of 16 bytes a side are transposed in vector registers. Whatever does not
 * fill a tile is copied cell by cell. */
#ifndef TL_TRANSPOSE_H
#define TL_TRANSPOSE_H

#include "treelearn/_runtime/simd.h"

#if TL_X86
/* Transpose one tile, by interleaving its two halves log2(side) times. */
TL_INLINE void tl_transpose_square(const char *const *rows, ptrdiff_t offset, char *out,
                                   ptrdiff_t step, const int width) {
    const int side = 16 / width, half = side / 2;
    __m128i vectors[16], mixed[16];
    for (int k = 0; k < side; k++)
        vectors[k] = _mm_loadu_si128((const __m128i *)(rows[k] + offset));
    for (int bit = 1; bit < side; bit *= 2) {
        for (int k = 0; k < half; k++) {
            const __m128i a = vectors[k], b = vectors[half + k];
            mixed[2 * k] = width == 1   ? _mm_unpacklo_epi8(a, b)
                           : width == 2 ? _mm_unpacklo_epi16(a, b)
                                        : _mm_unpacklo_epi32(a, b);
            mixed[2 * k + 1] = width == 1   ? _mm_unpackhi_epi8(a, b)
                               : width == 2 ? _mm_unpackhi_epi16(a, b)
                                            : _mm_unpackhi_epi32(a, b);
        }
        for (int k = 0; k < side; k++) vectors[k] = mixed[k];
    }
    for (int k = 0; k < side; k++) _mm_storeu_si128((__m128i *)(out + k * step), vectors[k]);
}
#endif

TL_INLINE void tl_transpose_with(const char *table, ptrdiff_t n_columns, const uint32_t *rows,
                                 ptrdiff_t n_rows, char *out, ptrdiff_t step, const int width) {
    const ptrdiff_t side = 16 / width, length = n_columns * width;
    for (ptrdiff_t start = 0; start < n_rows; start += side) {
        const char *starts[16];
        for (ptrdiff_t at = start + 16; at < start + 16 + side && at < n_rows; at++) {
            TL_PREFETCH(table + rows[at] * length);
            TL_PREFETCH(table + rows[at] * length + length - 1);
        }
        const ptrdiff_t count = n_rows - start < side ? n_rows - start : side;
        for (ptrdiff_t k = 0; k < count; k++) starts[k] = table + rows[start + k] * length;
        char *corner = out + start * width;
#if TL_X86
        if (tl_level >= TL_AVX2 && count == side && n_columns >= side) {
            for (ptrdiff_t next = 0; next < n_columns; next += side) {
                /* The last tile overlaps the one before it, so that it stays within the row. */
                const ptrdiff_t first = next + side > n_columns ? n_columns - side : next;
                tl_transpose_square(starts, first * width, corner + first * step, step, width);
            }
            continue;
        }
#endif
        for (ptrdiff_t k = 0; k < count; k++)
            for (ptrdiff_t column = 0; column < n_columns; column++)
                memcpy(corner + column * step + k * width, starts[k] + column * width, width);
    }
}

/* Copy the listed rows to `out`, whose columns are `step` bytes apart. A cell has `width` bytes. */
static void tl_transpose(const char *table, ptrdiff_t n_columns, int width, const uint32_t *rows,
                         ptrdiff_t n_rows, char *out, ptrdiff_t step) {
    if (width == 1) tl_transpose_with(table, n_columns, rows, n_rows, out, step, 1);
    else if (width == 2) tl_transpose_with(table, n_columns, rows, n_rows, out, step, 2);
    else tl_transpose_with(table, n_columns, rows, n_rows, out, step, 4);
}

#endif
