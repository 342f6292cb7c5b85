cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from treelearn._train.hist.data_partition cimport DataPartition, Span
from treelearn._train.hist.gradients cimport FloatSums, RowStats
from treelearn._train.hist.leaf cimport Leaf
from treelearn._runtime.memory cimport Arena, Growable
from treelearn._runtime.thread_pool cimport ThreadPool


cdef extern from "treelearn/_model/predict/bytewise.h" nogil:
    enum: TILE_ROWS "TL_TILE_ROWS"
    ctypedef struct TlByteTest:
        int32_t byte_column
        uint8_t node, right_child, shift, mask, cut
    void tl_find_leaves(const TlByteTest* tests, Py_ssize_t n, const uint8_t* bytes, uint8_t* out)
    void tl_find_patterns(const TlByteTest* tests, Py_ssize_t n, const uint8_t* bytes, uint8_t* out)

cdef enum:
    # A leaf's number must fit in a byte, and so must the outcomes of an oblivious tree's tests.
    MAX_TESTS = 255
    MAX_OBLIVIOUS_TESTS = 8


# This tells where the tests find one of their byte columns.
cdef struct ByteColumn:
    Py_ssize_t column
    # If this is -1, the bytes are the column's own codes. Otherwise they are the sides of one
    # split, which start at this position of `Router.sides` and have an item for each bin.
    int64_t sides_start


# These are the sums over the rows of one leaf.
cdef struct LeafTotals:
    double weight
    FloatSums sums


@cython.final
cdef class Router:
    cdef Arena arena
    cdef ThreadPool thread_pool
    cdef DataPartition partition
    cdef RowStats row_stats
    cdef bint is_oblivious
    # If this is true, the out-of-bag rows are always partitioned, so that `spans` lists them.
    cdef bint needs_spans

    # These two are the masks of the current `RowSample`. Each is NULL if it marks no row.
    cdef const uint8_t* is_left_out
    cdef const uint8_t* is_held
    # The rows marked here do not count towards the leaves' values. It is NULL if all rows do.
    cdef const uint8_t* is_ignored
    # This tells whether `totals` gets the leaves' gradients and hessians, besides their weights.
    cdef bint sums_derivatives

    # The results of `route` are each row's doubled node plus its `is_ignored`, and for each node
    # its totals and its span of out-of-bag rows.
    cdef uint32_t* leaf_of
    cdef LeafTotals* totals
    cdef Span* spans

    cdef const Leaf* leaves
    cdef Py_ssize_t n_nodes, chunk_rows, n_tests, n_byte_columns
    cdef bint is_bytewise
    cdef TlByteTest tests[MAX_TESTS]
    cdef ByteColumn byte_columns[MAX_TESTS]
    # This maps the byte that the tests leave for a row to twice its node.
    cdef uint32_t label_of_byte[256]
    cdef Growable sides, totals_buffer, spans_buffer, partial_sums
    # Each thread has room here for one tile of all the byte columns.
    cdef uint8_t* tiles

    cdef int set_sample(self, sample) except -1
    cdef int route(self, const Leaf* leaves, Py_ssize_t n_nodes) except -1 nogil
    cdef bint prefers_bytewise(self) noexcept nogil
    cdef bint is_tested(self, Py_ssize_t node) noexcept nogil
    cdef bint needs_sides(self, Py_ssize_t column) noexcept nogil
    cdef int list_tests(self) except -1 nogil
    cdef void label_patterns(self) noexcept nogil
    cdef void partition_out_of_bag(self) noexcept nogil
    cdef void label_leaf(self, Py_ssize_t node) noexcept nogil
    cdef void label_tile(self, Py_ssize_t start, Py_ssize_t n, uint8_t* tile) noexcept nogil
    cdef void route_chunk(self, Py_ssize_t chunk, int thread) noexcept nogil
