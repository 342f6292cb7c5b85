from libc.stdint cimport int64_t, uint32_t, uint64_t

from treelearn._model.nodes cimport ForestView
from treelearn._runtime.memory cimport Arena


cdef extern from "treelearn/_model/predict/packed_nodes.h" nogil:
    enum:
        MAX_TRAVELLERS "TL_MAX_TRAVELLERS"
        BLOCK_BITS "TL_BLOCK_BITS"
        HAS_MASK "TL_HAS_MASK"
        HAS_TABLE "TL_HAS_TABLE"
        IS_GENERAL "TL_IS_GENERAL"
        N_FLAGS "TL_N_FLAGS"

    ctypedef struct Step "TlStep":
        uint64_t test
        uint64_t route

    ctypedef struct PackedTrees "TlRoads":
        Step* steps
        uint64_t* tables
        uint32_t flags
        int n_first_steps

    void take_steps "tl_step"(
        const PackedTrees* roads, const double* tile, uint32_t stride, const int64_t* rows,
        const int64_t* nodes, Py_ssize_t n, int64_t* next
    )
    void add_vectors "tl_add_ends"(
        const double* values, Py_ssize_t width, const int64_t* rows, const int64_t* nodes,
        Py_ssize_t n, double* sums, Py_ssize_t stride
    )


cdef PackedTrees lay_out_roads(const ForestView* forest, const int* slot_of, Arena arena) except *
cdef void descend(
    const ForestView* forest, const PackedTrees* roads, const double* tile, Py_ssize_t stride,
    const int64_t* rows, int64_t* nodes, Py_ssize_t n
) noexcept nogil


cdef inline double tested_value(
    const PackedTrees* roads, Py_ssize_t node, const double* row, Py_ssize_t stride
) noexcept nogil:
    return row[(<uint32_t>roads.steps[node].route >> N_FLAGS) * stride]
