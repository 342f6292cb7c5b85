/* Add one part to the keys of a tile of rows, in loops that compile to vector code. */
#ifndef TL_KEY_PARTS_H
#define TL_KEY_PARTS_H

#include "treelearn/_runtime/simd.h"

/* A missing cell gives the integer `missing`. Any other gives `first` plus the number of edges below
 * it or, if `n_edges` is -1, plus the cell itself. The key gains `factor` times that integer. */
typedef struct {
    const double *cells;
    uint64_t factor, missing, first;
    const double *edges;
    ptrdiff_t n_edges;
} TlKeyPart;

TL_INLINE void tl_add_part_body(const TlKeyPart *part, ptrdiff_t start, ptrdiff_t n_rows,
                                uint64_t *restrict keys) {
    const double *cells = part->cells + start;
    const uint64_t factor = part->factor, first = part->first * factor;
    if (part->n_edges < 0) {
        /* Masking the bits of a missing cell keeps the loop free of branches. */
        const double if_missing = (double)(int64_t)(part->missing - part->first);
        uint64_t stand_in;
        memcpy(&stand_in, &if_missing, 8);
        for (ptrdiff_t row = 0; row < n_rows; row++) {
            double cell = cells[row];
            uint64_t bits, is_missing = -(uint64_t)(cell != cell);
            memcpy(&bits, &cell, 8);
            bits = (bits & ~is_missing) | (stand_in & is_missing);
            memcpy(&cell, &bits, 8);
            keys[row] += first + (uint64_t)(int64_t)cell * factor;
        }
        return;
    }
    const uint64_t step_if_missing = part->missing * factor - first;
    for (ptrdiff_t row = 0; row < n_rows; row++)
        keys[row] += first + (step_if_missing & -(uint64_t)(cells[row] != cells[row]));
    for (ptrdiff_t at = 0; at < part->n_edges; at++) {
        const double edge = part->edges[at];
        for (ptrdiff_t row = 0; row < n_rows; row++)
            keys[row] += factor & -(uint64_t)(cells[row] > edge);
    }
}
TL_KERNEL(tl_add_part,
          (const TlKeyPart *part, ptrdiff_t start, ptrdiff_t n_rows, uint64_t *restrict keys),
          (part, start, n_rows, keys))

#endif
