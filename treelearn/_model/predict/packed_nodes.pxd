from libc.stdint cimport int64_t, uint32_t, uint64_t

from treelearn._model.nodes cimport ForestView
from treelearn._runtime.memory cimport Arena


# The header documents these flags and fields.
cdef extern from "treelearn/_model/predict/packed_nodes.h" nogil:
    enum:
        MAX_BATCH_SIZE "TL_MAX_BATCH_SIZE"
        BLOCK_BITS "TL_BLOCK_BITS"
        MISSING_GOES_RIGHT "TL_MISSING_GOES_RIGHT"
        HAS_BITSET "TL_HAS_BITSET"
        HAS_HASH_TABLE "TL_HAS_HASH_TABLE"
        NEEDS_FALLBACK "TL_NEEDS_FALLBACK"
        N_FLAGS "TL_N_FLAGS"

    ctypedef struct PackedNode "TlPackedNode":
        uint64_t test
        uint64_t info

    ctypedef struct PackedTrees "TlPackedTrees":
        PackedNode* nodes
        uint64_t* hash_entries
        size_t n_bytes
        uint32_t flags
        int n_first_passes

    void advance "tl_advance"(
        const PackedTrees* packed, const double* tile, uint32_t stride, const int64_t* rows,
        const int64_t* nodes, Py_ssize_t n, int64_t* next
    )
    void add_node_vectors "tl_add_node_vectors"(
        const double* values, Py_ssize_t width, const int64_t* rows, const int64_t* nodes,
        Py_ssize_t n, double* sums, Py_ssize_t stride
    )


cdef PackedTrees pack_trees(const ForestView* forest, const int* slot_of, Arena arena) except *
cdef void descend(
    const ForestView* forest, const PackedTrees* packed, const double* tile, Py_ssize_t stride,
    const int64_t* rows, int64_t* nodes, Py_ssize_t n, bint is_from_root
) noexcept nogil


cdef inline double tested_value(
    const PackedTrees* packed, Py_ssize_t node, const double* row, Py_ssize_t stride
) noexcept nogil:
    """Return the value that a node tests. `row` points at the row's first slot in a tile."""
    return row[(<uint32_t>packed.nodes[node].info >> N_FLAGS) * stride]
