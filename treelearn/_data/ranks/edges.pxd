from libc.stdint cimport int32_t, int64_t, uint32_t

from treelearn._runtime.memory cimport Arena


cdef extern from "treelearn/_data/ranks/edges.h" nogil:
    int tl_tree_height(Py_ssize_t n_edges)
    void tl_count_edges_below(
        const double* tree, Py_ssize_t n_edges, const double* values, Py_ssize_t n,
        uint32_t missing, uint32_t* counts
    )


# Several lists of sorted edges, each laid out as a search tree of edges.h.
cdef struct EdgeTrees:
    const double* nodes  # The trees lie end to end in this array.
    const int64_t* start  # Tree i begins at nodes[start[i]].
    const int32_t* n_edges


cdef EdgeTrees build_edge_trees(edges, first_edge, n_edges, Arena arena) except *


cdef inline void count_edges_below(
    const EdgeTrees* trees, Py_ssize_t index, const double* values, Py_ssize_t n, uint32_t missing,
    uint32_t* counts
) noexcept nogil:
    """Count the edges of tree `index` below each of `n` values. NaN gives `missing`."""
    tl_count_edges_below(
        trees.nodes + trees.start[index], trees.n_edges[index], values, n, missing, counts
    )
