/* Move many travellers one step down binary trees, with no branch.
 *
 * Loads from scattered places have short loops of their own, so that their misses overlap, and
 * the arithmetic between them is vector code. Gather instructions are slow on too many processors.
 */
#ifndef TL_STEPS_H
#define TL_STEPS_H

#include "treelearn/_runtime/bits.h"

#define TL_MAX_TRAVELLERS 256
#define TL_BLOCK_BITS 5

/* A node. `route` holds flags, the column's slot above them, and from bit 32 the distance to the
 * first child. `test` is a threshold, unless a flag says otherwise. */
typedef struct {
    uint64_t test, route;
} TlStep;

enum {
    TL_MISSING_GOES_RIGHT = 1,
    /* A bit for each category that goes right. The last stands for all from 63 up. */
    TL_HAS_MASK = 2,
    /* From the top: where the table starts (32 bits), its size less 1, and the default child. An
     * entry is the number of a block of categories, above a bit for each that takes the other child. */
    TL_HAS_TABLE = 4,
    /* The caller must correct the step. */
    TL_IS_GENERAL = 8,
    TL_N_FLAGS = 4,
};

typedef struct {
    TlStep *steps;
    uint64_t *tables;
    uint32_t flags; /* of all the steps together */
    int n_first_steps; /* before anyone looks for travellers that have arrived */
} TlRoads;

/* Four turns at a time, and kept from becoming gathers. */
#define TL_SCATTERED(i, n, statement)                               \
    for (ptrdiff_t first = 0; first < (n); first += 4)              \
        for (ptrdiff_t turn = 0; turn < 4; turn++) {                \
            const ptrdiff_t i = first + turn;                       \
            statement;                                              \
            TL_KEEP_LOOP();                                         \
        }

/* Any other number gives some category. */
TL_INLINE uint64_t tl_category_of(double value) {
    return tl_bits_of(value + 4503599627370496.0) & 0x7FFFFFFF;
}

/* In place of a branch on the kind of test, which would be mispredicted. */
TL_INLINE uint64_t tl_if_flag(uint64_t route, uint64_t flag) { return 0 - (route / flag & 1); }

TL_INLINE void tl_step_with(const TlRoads *roads, const double *tile, uint32_t stride,
                            const int64_t *restrict rows, const int64_t *restrict nodes,
                            ptrdiff_t n, int64_t *restrict next, const uint32_t flags) {
    n = (n + 7) / 8 * 8;
    TlStep own[TL_MAX_TRAVELLERS];
    double values[TL_MAX_TRAVELLERS];
    uint64_t places[TL_MAX_TRAVELLERS];
    const char *steps = (const char *)roads->steps;
    const uint64_t *tables = roads->tables;
    TL_SCATTERED(i, n, memcpy(own + i, steps + nodes[i], sizeof *own));
    for (ptrdiff_t i = 0; i < n; i++)
        places[i] = ((own[i].route & 0xFFFFFFFF) >> TL_N_FLAGS) * stride + rows[i];
    TL_SCATTERED(i, n, values[i] = tile[places[i]]);
    if (flags & TL_HAS_TABLE) {
        for (ptrdiff_t i = 0; i < n; i++) {
            uint64_t block = tl_category_of(values[i]) >> TL_BLOCK_BITS;
            places[i] = ((own[i].test >> 32) + (block & own[i].test >> 1)) &
                        tl_if_flag(own[i].route, TL_HAS_TABLE);
        }
        TL_SCATTERED(i, n, places[i] = tables[places[i]]);
    }
    for (ptrdiff_t i = 0; i < n; i++) {
        const uint64_t test = own[i].test, route = own[i].route, category = tl_category_of(values[i]);
        uint64_t child = values[i] > tl_from_bits(test) ? 1 : 0;
        if (flags & TL_HAS_MASK) {
            uint64_t by_mask = test >> ((int64_t)category < 63 ? category : 63);
            child ^= (child ^ by_mask) & tl_if_flag(route, TL_HAS_MASK);
        }
        if (flags & TL_HAS_TABLE) {
            uint64_t bits = places[i] >> 32 == category >> TL_BLOCK_BITS ? places[i] : 0;
            uint64_t by_table = test ^ bits >> (category & ((1 << TL_BLOCK_BITS) - 1));
            child ^= (child ^ by_table) & tl_if_flag(route, TL_HAS_TABLE);
        }
        child = values[i] != values[i] ? route : child;
        next[i] = nodes[i] + ((route >> 32) + (child & 1)) * sizeof(TlStep);
    }
}

/* A traveller is a row of the tile, and a node, given in bytes from the first. Their lists must
 * be valid up to a multiple of eight. */
TL_INLINE void tl_step_body(const TlRoads *roads, const double *tile, uint32_t stride,
                            const int64_t *rows, const int64_t *nodes, ptrdiff_t n, int64_t *next) {
    if (roads->flags & TL_HAS_TABLE)
        tl_step_with(roads, tile, stride, rows, nodes, n, next, TL_HAS_MASK | TL_HAS_TABLE);
    else if (roads->flags & TL_HAS_MASK)
        tl_step_with(roads, tile, stride, rows, nodes, n, next, TL_HAS_MASK);
    else
        tl_step_with(roads, tile, stride, rows, nodes, n, next, 0);
}
TL_KERNEL(tl_step,
          (const TlRoads *roads, const double *tile, uint32_t stride, const int64_t *rows,
           const int64_t *nodes, ptrdiff_t n, int64_t *next),
          (roads, tile, stride, rows, nodes, n, next))

/* Add the vector of each traveller's node to the sums of its row. */
TL_INLINE void tl_add_ends_body(const double *restrict values, ptrdiff_t width, const int64_t *rows,
                                const int64_t *nodes, ptrdiff_t n, double *restrict sums,
                                ptrdiff_t stride) {
    for (ptrdiff_t i = 0; i < n; i++) {
        TL_PREFETCH(values + nodes[i] * width);
        TL_PREFETCH(values + nodes[i] * width + width - 1);
    }
    for (ptrdiff_t i = 0; i < n; i++) {
        const double *restrict vector = values + nodes[i] * width;
        double *restrict own = sums + rows[i] * stride;
        ptrdiff_t at = 0;
        for (; at + 4 <= width; at += 4) {
            double quad[4];
            TL_VECTOR_LOOP
            for (int k = 0; k < 4; k++) quad[k] = own[at + k] + vector[at + k];
            memcpy(own + at, quad, sizeof quad);
            TL_KEEP_LOOP();
        }
        if (width & 2)
            for (int k = 0; k < 2; k++) own[at + k] += vector[at + k];
        if (width & 1) own[width - 1] += vector[width - 1];
    }
}
TL_KERNEL(tl_add_ends,
          (const double *restrict values, ptrdiff_t width, const int64_t *rows,
           const int64_t *nodes, ptrdiff_t n, double *restrict sums, ptrdiff_t stride),
          (values, width, rows, nodes, n, sums, stride))

#endif
