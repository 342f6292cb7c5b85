/* Send a tile's rows through the top of a tree, by partitioning them at one node after another.
 *
 * Near the root, a node has many rows. One loop over those rows reads a single column and makes a
 * single kind of test, so a row costs far less than it does in packed_nodes.h, which reads a node
 * for each row. Partitioning stops where a node has too few rows to repay starting a loop. It leaves
 * the rows in the order of the nodes, so the rows of a batch then share a small part of the tree.
 *
 * With it, random forests of 10 trees predict ten real tables 1.17 times as fast. Larger tiles gain
 * more on narrow tables, but push the nodes of a large tree out of the cache.
 */
#ifndef TL_TILE_PARTITION_H
#define TL_TILE_PARTITION_H

#include "treelearn/_model/predict/packed_nodes.h"
#include "treelearn/_runtime/partition.h"

#define TL_MAX_TILE_ROWS 1024
#define TL_MIN_PARTITIONED_ROWS 16

typedef struct {
    /* The caller lists the rows here, and they are reordered in place. The lists are padded for the
     * vector code, and the padding must hold valid rows. */
    uint32_t rows[TL_MAX_TILE_ROWS + 8], rights[TL_MAX_TILE_ROWS + 8];
    /* These receive each row and the node at which it has stopped. The rows at inner nodes are
     * listed from the start, and those at leaves from the end. */
    int64_t stopped_rows[TL_MAX_TILE_ROWS], stopped_nodes[TL_MAX_TILE_ROWS];
    ptrdiff_t n_unfinished, first_finished;
} TlTilePartition;

/* Move the rows that a node sends left before the others, and return their number. `kind` is the
 * node's flag for its kind of test, as a constant. `rights` is scratch space. */
TL_INLINE ptrdiff_t tl_split_rows_with(const TlPackedTrees *packed, TlPackedNode node,
                                       const double *values, uint32_t *rows, ptrdiff_t n,
                                       uint32_t *rights, const uint32_t kind) {
    ptrdiff_t n_right = 0;
    for (ptrdiff_t at = 0; at < n; at++) {
        const double value = values[rows[at]];
        const uint64_t category = tl_category_of(value);
        uint64_t child = value > tl_from_bits(node.test);
        if (kind == TL_HAS_BITSET) child = tl_test_bitset(node.test, category);
        if (kind == TL_HAS_HASH_TABLE)
            child = tl_test_entry(
                node.test, packed->hash_entries[tl_locate_entry(node.test, category)], category);
        child ^= (child ^ node.info) & (value != value);
        rows[at - n_right] = rights[n_right] = rows[at];
        n_right += child & 1;
    }
    memcpy(rows + n - n_right, rights, n_right * sizeof *rows);
    return n - n_right;
}

#if TL_X86
/* Do what `tl_split_rows_with` does, eight rows at a time. This writes past the last row, and then
 * restores what was there. */
TL_FOR_AVX2 TL_INLINE ptrdiff_t tl_split_eight_with(const TlPackedTrees *packed, TlPackedNode node,
                                                    const double *values, uint32_t *rows,
                                                    ptrdiff_t n, uint32_t *rights,
                                                    const uint32_t kind) {
    const uint64_t *hash_entries = packed->hash_entries;
    const __m256i test = _mm256_set1_epi64x(node.test);
    const __m256i info = _mm256_set1_epi64x((node.info & TL_MISSING_GOES_RIGHT) | kind);
    const __m256i following = _mm256_loadu_si256((const __m256i *)(rows + n));
    ptrdiff_t n_right = 0;
    for (ptrdiff_t at = 0; at < n; at += 8) {
        unsigned mask = 0;
        for (int half = 0; half < 8; half += 4) {
            const uint32_t *four = rows + at + half;
            __m256d loaded = {values[four[0]], values[four[1]], values[four[2]], values[four[3]]};
            mask |= _mm256_movemask_pd((__m256d)tl_test_four(hash_entries, test, info, loaded, kind))
                    << half;
        }
        mask = _bzhi_u32(mask, n - at < 8 ? n - at : 8);
        const __m256i eight = _mm256_loadu_si256((const __m256i *)(rows + at));
        tl_store_chosen(rows + at - n_right, eight, mask ^ 0xFF);
        tl_store_chosen(rights + n_right, eight, mask);
        n_right += __builtin_popcount(mask);
    }
    for (ptrdiff_t at = 0; at < n_right; at += 8) {
        memcpy(rows + n - n_right + at, rights + at, 8 * sizeof *rows);
        TL_KEEP_LOOP();
    }
    _mm256_storeu_si256((__m256i *)(rows + n), following);
    return n - n_right;
}
#endif

/* Call a version of the loop with a constant kind of test. */
#define TL_CALL_WITH(loop, kind) loop(packed, node, values, rows, n, rights, kind)
#define TL_WITH_KIND(loop)                                                 \
    (node.info & TL_HAS_HASH_TABLE ? TL_CALL_WITH(loop, TL_HAS_HASH_TABLE) \
     : node.info & TL_HAS_BITSET   ? TL_CALL_WITH(loop, TL_HAS_BITSET)     \
                                   : TL_CALL_WITH(loop, 0))

#if TL_X86
TL_FOR_AVX2 static ptrdiff_t tl_split_rows_avx2(const TlPackedTrees *packed, TlPackedNode node,
                                                const double *values, uint32_t *rows, ptrdiff_t n,
                                                uint32_t *rights) {
    return TL_WITH_KIND(tl_split_eight_with);
}
#endif

static ptrdiff_t tl_split_rows(const TlPackedTrees *packed, TlPackedNode node, const double *values,
                               uint32_t *rows, ptrdiff_t n, uint32_t *rights) {
#if TL_X86
    if (tl_level >= TL_AVX2) return tl_split_rows_avx2(packed, node, values, rows, n, rights);
#endif
    return TL_WITH_KIND(tl_split_rows_with);
}

/* Partition the `n` rows of one node, and those of the nodes below it. Only the smaller child is
 * handled by recursion, so the depth of the calls is at most the logarithm of `n`. */
static void tl_partition_below(const TlPackedTrees *packed, ptrdiff_t node, const double *tile,
                               ptrdiff_t stride, uint32_t *rows, ptrdiff_t n,
                               TlTilePartition *lists) {
    uint64_t info = packed->nodes[node].info;
    while (n >= TL_MIN_PARTITIONED_ROWS && info && !(info & TL_NEEDS_FALLBACK)) {
        const double *values = tile + ((uint32_t)info >> TL_N_FLAGS) * stride;
        const ptrdiff_t left = node + (info >> 32);
        TL_PREFETCH(packed->nodes + left);
        const ptrdiff_t n_left =
            tl_split_rows(packed, packed->nodes[node], values, rows, n, lists->rights);
        if (2 * n_left < n) {
            tl_partition_below(packed, left, tile, stride, rows, n_left, lists);
            node = left + 1, rows += n_left, n -= n_left;
        } else {
            tl_partition_below(packed, left + 1, tile, stride, rows + n_left, n - n_left, lists);
            node = left, n = n_left;
        }
        info = packed->nodes[node].info;
    }
    const ptrdiff_t first = info ? lists->n_unfinished : lists->first_finished - n;
    lists->n_unfinished += info ? n : 0;
    lists->first_finished -= info ? 0 : n;
    for (ptrdiff_t at = 0; at < n; at++) {
        lists->stopped_rows[first + at] = rows[at];
        lists->stopped_nodes[first + at] = node;
    }
}

/* Partition the first `n` of `lists->rows`, from the node `root`. */
static void tl_partition_tile(const TlPackedTrees *packed, ptrdiff_t root, const double *tile,
                              ptrdiff_t stride, ptrdiff_t n, TlTilePartition *lists) {
    lists->n_unfinished = 0, lists->first_finished = n;
    memset(lists->rows + n, 0, 8 * sizeof *lists->rows);
    tl_partition_below(packed, root, tile, stride, lists->rows, n, lists);
}

#endif
