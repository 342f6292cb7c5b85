/* Move a batch of rows from their nodes to those nodes' children, without branching.
 *
 * A batch is two parallel lists: `rows` holds positions in a tile, and `nodes` holds the node that
 * each of those rows is at. packed_nodes.pyx builds the nodes, and states the measured gain.
 *
 * Loads from scattered addresses have short loops of their own, so that their cache misses overlap,
 * and the arithmetic between those loops compiles to vector code. Gather instructions are avoided
 * because they are slow on too many processors.
 */
#ifndef TL_PACKED_NODES_H
#define TL_PACKED_NODES_H

#include "treelearn/_runtime/bits.h"

#define TL_MAX_BATCH_SIZE 256
/* A hash table has one entry for each block of 2^5 consecutive categories. */
#define TL_BLOCK_BITS 5

typedef struct {
    /* These are the bits of the threshold, unless a flag gives them another meaning. */
    uint64_t test;
    /* Bits 0 to 3 are the flags, bits 4 to 31 are the tested column's slot in the tile, and bits 32
     * to 63 are the distance from this node to its first child. In a leaf they are all 0. */
    uint64_t info;
} TlPackedNode;

enum {
    /* This must be bit 0, because the kernel uses that bit as the child of a missing value. */
    TL_MISSING_GOES_RIGHT = 1,
    /* `test` has a bit for each category, which is set if the category goes right. The last bit
     * stands for all the categories from 63 up. */
    TL_HAS_BITSET = 2,
    /* `test` describes a hash table. Its high half is the table's start in `hash_entries`, bits 1
     * to 31 are the table's size minus 1, and bit 0 is the default child. The high half of an entry
     * is the number of a block of categories. The low half has a bit for each category of that
     * block, which is set if the category does not go to the default child. */
    TL_HAS_HASH_TABLE = 4,
    /* The kernel cannot evaluate this node, so the caller must choose the child itself. */
    TL_NEEDS_FALLBACK = 8,
    TL_N_FLAGS = 4,
};

typedef struct {
    TlPackedNode *nodes;    /* The nodes are numbered as in the Forest. */
    uint64_t *hash_entries; /* All the nodes' hash tables lie here, one after another. */
    uint32_t flags;         /* This is the union of all the nodes' flags. */
    int n_first_passes;     /* Finished rows are first dropped after this many passes. */
} TlPackedTrees;

/* Run a statement for each i below n, four at a time, in a form that cannot become a gather. */
#define TL_SCATTERED(i, n, statement)                               \
    for (ptrdiff_t first = 0; first < (n); first += 4)              \
        for (ptrdiff_t offset = 0; offset < 4; offset++) {          \
            const ptrdiff_t i = first + offset;                     \
            statement;                                              \
            TL_KEEP_LOOP();                                         \
        }

/* Convert a category code to an integer, by adding 2^52 and reading the low bits. Any other value,
 * NaN included, gives an arbitrary category, which the caller ignores. */
TL_INLINE uint64_t tl_category_of(double value) {
    return tl_bits_of(value + 4503599627370496.0) & 0x7FFFFFFF;
}

/* Return all ones if the flag is set, and otherwise 0. Such a mask replaces a branch on the kind of
 * test, which would be mispredicted. */
TL_INLINE uint64_t tl_if_flag(uint64_t info, uint64_t flag) { return 0 - (info / flag & 1); }

/* `flags` is a constant, so kinds of test that the forest does not have are compiled away. */
TL_INLINE void tl_advance_with(const TlPackedTrees *packed, const double *tile, uint32_t stride,
                               const int64_t *restrict rows, const int64_t *restrict nodes,
                               ptrdiff_t n, int64_t *restrict next, const uint32_t flags) {
    n = (n + 7) / 8 * 8;
    TlPackedNode current[TL_MAX_BATCH_SIZE];
    double values[TL_MAX_BATCH_SIZE];
    /* This holds positions in the tile, then positions of hash entries, then those entries. */
    uint64_t scratch[TL_MAX_BATCH_SIZE];
    const char *node_bytes = (const char *)packed->nodes;
    const uint64_t *hash_entries = packed->hash_entries;
    TL_SCATTERED(i, n, memcpy(current + i, node_bytes + nodes[i], sizeof *current));
    for (ptrdiff_t i = 0; i < n; i++)
        scratch[i] = ((current[i].info & 0xFFFFFFFF) >> TL_N_FLAGS) * stride + rows[i];
    TL_SCATTERED(i, n, values[i] = tile[scratch[i]]);
    if (flags & TL_HAS_HASH_TABLE) {
        for (ptrdiff_t i = 0; i < n; i++) {
            uint64_t block = tl_category_of(values[i]) >> TL_BLOCK_BITS;
            scratch[i] = ((current[i].test >> 32) + (block & current[i].test >> 1)) &
                         tl_if_flag(current[i].info, TL_HAS_HASH_TABLE);
        }
        TL_SCATTERED(i, n, scratch[i] = hash_entries[scratch[i]]);
    }
    for (ptrdiff_t i = 0; i < n; i++) {
        const uint64_t test = current[i].test, info = current[i].info;
        const uint64_t category = tl_category_of(values[i]);
        /* Only the lowest bit of `child` counts. */
        uint64_t child = values[i] > tl_from_bits(test) ? 1 : 0;
        if (flags & TL_HAS_BITSET) {
            uint64_t by_bitset = test >> ((int64_t)category < 63 ? category : 63);
            child ^= (child ^ by_bitset) & tl_if_flag(info, TL_HAS_BITSET);
        }
        if (flags & TL_HAS_HASH_TABLE) {
            uint64_t bits = scratch[i] >> 32 == category >> TL_BLOCK_BITS ? scratch[i] : 0;
            uint64_t by_table = test ^ bits >> (category & ((1 << TL_BLOCK_BITS) - 1));
            child ^= (child ^ by_table) & tl_if_flag(info, TL_HAS_HASH_TABLE);
        }
        /* A missing value follows TL_MISSING_GOES_RIGHT, which is the lowest bit of `info`. */
        child = values[i] != values[i] ? info : child;
        next[i] = nodes[i] + ((info >> 32) + (child & 1)) * sizeof(TlPackedNode);
    }
}

/* Write to `next` the child that each row of a batch goes to. Nodes are given as byte offsets from
 * the first node. The lists must hold valid entries up to the next multiple of eight. */
TL_INLINE void tl_advance_body(const TlPackedTrees *packed, const double *tile, uint32_t stride,
                               const int64_t *rows, const int64_t *nodes, ptrdiff_t n,
                               int64_t *next) {
    if (packed->flags & TL_HAS_HASH_TABLE)
        tl_advance_with(packed, tile, stride, rows, nodes, n, next,
                        TL_HAS_BITSET | TL_HAS_HASH_TABLE);
    else if (packed->flags & TL_HAS_BITSET)
        tl_advance_with(packed, tile, stride, rows, nodes, n, next, TL_HAS_BITSET);
    else
        tl_advance_with(packed, tile, stride, rows, nodes, n, next, 0);
}
TL_KERNEL(tl_advance,
          (const TlPackedTrees *packed, const double *tile, uint32_t stride, const int64_t *rows,
           const int64_t *nodes, ptrdiff_t n, int64_t *next),
          (packed, tile, stride, rows, nodes, n, next))

/* Add the `width` values of each row's node to that row's sums. Here nodes are given by number. */
TL_INLINE void tl_add_node_vectors_body(const double *restrict values, ptrdiff_t width,
                                        const int64_t *rows, const int64_t *nodes, ptrdiff_t n,
                                        double *restrict sums, ptrdiff_t stride) {
    for (ptrdiff_t i = 0; i < n; i++) {
        TL_PREFETCH(values + nodes[i] * width);
        TL_PREFETCH(values + nodes[i] * width + width - 1);
    }
    for (ptrdiff_t i = 0; i < n; i++) {
        const double *restrict vector = values + nodes[i] * width;
        double *restrict row_sums = sums + rows[i] * stride;
        ptrdiff_t at = 0;
        for (; at + 4 <= width; at += 4) {
            double quad[4];
            TL_VECTOR_LOOP
            for (int k = 0; k < 4; k++) quad[k] = row_sums[at + k] + vector[at + k];
            memcpy(row_sums + at, quad, sizeof quad);
            TL_KEEP_LOOP();
        }
        if (width & 2)
            for (int k = 0; k < 2; k++) row_sums[at + k] += vector[at + k];
        if (width & 1) row_sums[width - 1] += vector[width - 1];
    }
}
TL_KERNEL(tl_add_node_vectors,
          (const double *restrict values, ptrdiff_t width, const int64_t *rows,
           const int64_t *nodes, ptrdiff_t n, double *restrict sums, ptrdiff_t stride),
          (values, width, rows, nodes, n, sums, stride))

#endif
