/* Move a batch of rows from their nodes to those nodes' children, without branching.
 *
 * A batch is two parallel lists: `rows` holds positions in a tile, and `nodes` holds the node that
 * each of those rows is at. packed_nodes.pyx builds the nodes, and states the measured gain.
 *
 * In the portable version, loads from scattered addresses have short loops of their own, so that
 * their cache misses overlap, and the arithmetic between those loops compiles to vector code. The
 * AVX2 version is one loop, whose arithmetic also overlaps the misses. With it, random forests
 * of 10 trees predict six real tables 1.36 times as fast. Gather instructions are avoided because
 * they are slow on too many processors.
 */
#ifndef TL_PACKED_NODES_H
#define TL_PACKED_NODES_H

#include "treelearn/_runtime/bits.h"

#define TL_MAX_BATCH_SIZE 256
/* A hash table has one entry for each block of 2^5 consecutive categories. */
#define TL_BLOCK_BITS 5

typedef struct {
    /* These are the bits of the threshold, unless a flag gives them another meaning. A leaf has no
     * test, and `TreePredictor` keeps a short form of its values here. */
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
    size_t n_bytes;         /* The nodes and the hash tables take this much memory. */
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

/* Return the position of the hash table's entry for a category. */
TL_INLINE uint64_t tl_locate_entry(uint64_t test, uint64_t category) {
    return (test >> 32) + (category >> TL_BLOCK_BITS & test >> 1);
}

/* In the next two functions, the lowest bit of the result is the child that a category goes to. */
TL_INLINE uint64_t tl_test_entry(uint64_t test, uint64_t entry, uint64_t category) {
    const uint64_t bits = entry & (0 - (uint64_t)(entry >> 32 == category >> TL_BLOCK_BITS));
    return test ^ bits >> (category & ((1 << TL_BLOCK_BITS) - 1));
}
TL_INLINE uint64_t tl_test_bitset(uint64_t test, uint64_t category) {
    return test >> ((int64_t)category < 63 ? category : 63);
}

/* Return all ones if the flag is set, and otherwise 0. Such a mask replaces a branch on the kind of
 * test, which would be mispredicted. */
TL_INLINE uint64_t tl_if_flag(uint64_t info, uint64_t flag) { return 0 - (info / flag & 1); }

/* `flags` is a constant, so kinds of test that the forest does not have are compiled away. */
TL_INLINE void tl_advance_with(const TlPackedTrees *packed, const double *tile, uint32_t stride,
                               const int64_t *restrict rows, const int64_t *restrict nodes,
                               ptrdiff_t n, int64_t *restrict next, const uint32_t flags) {
    n = (n + 3) / 4 * 4;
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
        for (ptrdiff_t i = 0; i < n; i++)
            scratch[i] = tl_locate_entry(current[i].test, tl_category_of(values[i])) &
                         tl_if_flag(current[i].info, TL_HAS_HASH_TABLE);
        TL_SCATTERED(i, n, scratch[i] = hash_entries[scratch[i]]);
    }
    for (ptrdiff_t i = 0; i < n; i++) {
        const uint64_t test = current[i].test, info = current[i].info;
        const uint64_t category = tl_category_of(values[i]);
        /* Only the lowest bit of `child` counts. */
        uint64_t child = values[i] > tl_from_bits(test) ? 1 : 0;
        if (flags & TL_HAS_BITSET)
            child ^= (child ^ tl_test_bitset(test, category)) & tl_if_flag(info, TL_HAS_BITSET);
        if (flags & TL_HAS_HASH_TABLE)
            child ^= (child ^ tl_test_entry(test, scratch[i], category)) &
                     tl_if_flag(info, TL_HAS_HASH_TABLE);
        /* A missing value follows TL_MISSING_GOES_RIGHT, which is the lowest bit of `info`. */
        child = values[i] != values[i] ? info : child;
        next[i] = nodes[i] + ((info >> 32) + (child & (info != 0))) * sizeof(TlPackedNode);
    }
}

#if TL_X86
/* Nodes are prefetched this many rows ahead. */
#define TL_ROWS_AHEAD 32

/* Load the four words at some indices. */
TL_FOR_AVX2 TL_INLINE __m256i tl_load_four(const void *words, __m256i indices) {
    int64_t at[4];
    _mm256_storeu_si256((__m256i *)at, indices);
    /* This makes the compiler read the indices back, which is quicker than extracting them. */
    __asm__("" : "+m"(at));
    const double *from = (const double *)words;
    return (__m256i)_mm256_set_m128d(_mm_loadh_pd(_mm_load_sd(from + at[2]), from + at[3]),
                                     _mm_loadh_pd(_mm_load_sd(from + at[0]), from + at[1]));
}

/* Take the lanes of `chosen` where the top bit of `mask` is set, and those of `other` elsewhere. */
TL_FOR_AVX2 TL_INLINE __m256i tl_choose(__m256i mask, __m256i chosen, __m256i other) {
    return (__m256i)_mm256_blendv_pd((__m256d)other, (__m256d)chosen, (__m256d)mask);
}

/* Move a flag of four nodes to the top bit. */
#define TL_TO_TOP(info, flag) _mm256_slli_epi64(info, __builtin_clzll(flag))

/* Test four values, each at its own node. The top bit of each result is the child. */
TL_FOR_AVX2 TL_INLINE __m256i tl_test_four(const uint64_t *hash_entries, __m256i test, __m256i info,
                                           __m256d values, const uint32_t flags) {
    __m256i child = (__m256i)_mm256_cmp_pd(values, (__m256d)test, _CMP_GT_OQ);
    __m256i category = (__m256i)(values + 4503599627370496.0) & 0x7FFFFFFF;
    if (flags & TL_HAS_BITSET) {
        __m256i bit = _mm256_min_epu32(category, _mm256_set1_epi64x(63));
        child = tl_choose(TL_TO_TOP(info, TL_HAS_BITSET), _mm256_sllv_epi64(test, bit ^ 63), child);
    }
    if (flags & TL_HAS_HASH_TABLE) {
        __m256i has_table = TL_TO_TOP(info, TL_HAS_HASH_TABLE);
        __m256i block = _mm256_srli_epi64(category, TL_BLOCK_BITS);
        __m256i at = _mm256_srli_epi64(test, 32) + (block & _mm256_srli_epi64(test, 1));
        __m256i entry = tl_load_four(hash_entries, tl_choose(has_table, at, _mm256_setzero_si256()));
        entry &= _mm256_cmpeq_epi64(_mm256_srli_epi64(entry, 32), block);
        entry = _mm256_srlv_epi64(entry, category & ((1 << TL_BLOCK_BITS) - 1));
        child = tl_choose(has_table, _mm256_slli_epi64(test ^ entry, 63), child);
    }
    return tl_choose((__m256i)_mm256_cmp_pd(values, values, _CMP_UNORD_Q),
                     TL_TO_TOP(info, TL_MISSING_GOES_RIGHT), child);
}

/* Do what `tl_advance_with` does, four rows at a time. */
TL_FOR_AVX2 TL_INLINE void tl_advance_four_with(const TlPackedTrees *packed, const double *tile,
                                                uint32_t stride, const int64_t *rows,
                                                const int64_t *nodes, ptrdiff_t n, int64_t *next,
                                                const uint32_t flags) {
    const char *node_bytes = (const char *)packed->nodes;
    const uint64_t *hash_entries = packed->hash_entries;
    const __m256i strides = _mm256_set1_epi64x(stride);
    for (ptrdiff_t i = 0; i < n; i += 4) {
        for (int k = 0; k < 4 && i + TL_ROWS_AHEAD < n; k++)
            TL_PREFETCH(node_bytes + nodes[i + TL_ROWS_AHEAD + k]);
        __m256i evens = _mm256_loadu2_m128i((const __m128i *)(node_bytes + nodes[i + 2]),
                                            (const __m128i *)(node_bytes + nodes[i]));
        __m256i odds = _mm256_loadu2_m128i((const __m128i *)(node_bytes + nodes[i + 3]),
                                           (const __m128i *)(node_bytes + nodes[i + 1]));
        __m256i test = _mm256_unpacklo_epi64(evens, odds), info = _mm256_unpackhi_epi64(evens, odds);
        __m256i cells = _mm256_mul_epu32(_mm256_srli_epi32(info, TL_N_FLAGS), strides) +
                        _mm256_loadu_si256((const __m256i *)(rows + i));
        __m256d values = (__m256d)tl_load_four(tile, cells);
        __m256i child = tl_test_four(hash_entries, test, info, values, flags);
        /* A leaf's distance is 0, so the minimum keeps its rows there. */
        __m256i distance = _mm256_srli_epi64(info, 32);
        distance += _mm256_min_epu32(_mm256_srli_epi64(child, 63), distance);
        _mm256_storeu_si256((__m256i *)(next + i), _mm256_loadu_si256((const __m256i *)(nodes + i)) +
                                                       distance * sizeof(TlPackedNode));
    }
}
#endif

/* Call a version of the loop with constant flags. */
#define TL_WITH_FLAGS(loop)                                                            \
    if (packed->flags & TL_HAS_HASH_TABLE)                                             \
        loop(packed, tile, stride, rows, nodes, n, next, TL_HAS_BITSET | TL_HAS_HASH_TABLE); \
    else if (packed->flags & TL_HAS_BITSET)                                            \
        loop(packed, tile, stride, rows, nodes, n, next, TL_HAS_BITSET);               \
    else                                                                               \
        loop(packed, tile, stride, rows, nodes, n, next, 0)

#if TL_X86
TL_FOR_AVX2 static void tl_advance_avx2(const TlPackedTrees *packed, const double *tile,
                                        uint32_t stride, const int64_t *rows, const int64_t *nodes,
                                        ptrdiff_t n, int64_t *next) {
    TL_WITH_FLAGS(tl_advance_four_with);
}
#endif

/* Write to `next` the child that each row of a batch goes to. Nodes are given as byte offsets from
 * the first node. The lists must hold valid entries up to the next multiple of four. */
static void tl_advance(const TlPackedTrees *packed, const double *tile, uint32_t stride,
                       const int64_t *rows, const int64_t *nodes, ptrdiff_t n, int64_t *next) {
#if TL_X86
    if (tl_level >= TL_AVX2) {
        tl_advance_avx2(packed, tile, stride, rows, nodes, n, next);
        return;
    }
#endif
    TL_WITH_FLAGS(tl_advance_with);
}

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
