"""Lay out lists of sorted edges as search trees. ``edges.h`` describes the layout."""

from libc.math cimport INFINITY


cdef EdgeTrees build_edge_trees(edges, first_edge, n_edges, Arena arena) except *:
    """Build tree `i` from the `n_edges[i]` sorted edges that start at `edges[first_edge[i]]`."""
    cdef const double* sorted_edges = <const double*>arena.keep(edges)
    cdef const int64_t* first = <const int64_t*>arena.keep(first_edge)
    cdef const int32_t* counts = <const int32_t*>arena.keep(n_edges)
    cdef Py_ssize_t index, depth, position, edge, height, size = 0, n_trees = len(n_edges)
    cdef int64_t* start = <int64_t*>arena.empty(n_trees, sizeof(int64_t))
    for index in range(n_trees):
        start[index] = size
        size += ((<Py_ssize_t>4 << 2 * tl_tree_height(counts[index])) - 4) // 3
    cdef double* nodes = <double*>arena.empty(size, sizeof(double))
    cdef double* cursor = nodes
    for index in range(n_trees):
        height = tl_tree_height(counts[index])
        for depth in range(height):
            for position in range(<Py_ssize_t>4 << 2 * depth):
                edge = ((position + 1) << 2 * (height - 1 - depth)) - 1
                cursor[0] = sorted_edges[first[index] + edge] if edge < counts[index] else INFINITY
                cursor += 1
    return EdgeTrees(nodes, start, counts)
