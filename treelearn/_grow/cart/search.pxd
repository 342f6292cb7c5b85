cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from treelearn._grow.cart.cuts cimport Bounds, CutList
from treelearn._grow.cart.groups cimport GroupTable
from treelearn._grow.rows cimport Keys, NodeRows
from treelearn._grow.cart.subsets cimport LevelOrder
from treelearn._grow.cart.summary cimport NodeSummary
from treelearn._model.nodes cimport ForestBuilder
from treelearn._runtime.memory cimport Arena


@cython.final
cdef class SplitSearch:
    cdef Arena arena
    cdef NodeRows rows
    cdef NodeSummary node
    cdef CutList cuts
    cdef GroupTable table
    cdef LevelOrder levels
    cdef Py_ssize_t max_features
    cdef bint has_random_cuts
    cdef uint64_t random_state
    cdef Py_ssize_t n_candidates
    cdef bint is_one_of_many
    cdef int32_t* shuffled
    cdef uint8_t* level_goes_right
    cdef Py_ssize_t unpolled

    cdef int find(self, uint64_t* constant, Bounds bounds) except -1 nogil
    cdef int examine(self, Py_ssize_t column, uint64_t* constant) except -1 nogil
    cdef bint needs_all_keys(self, Py_ssize_t column) noexcept nogil
    cdef bint has_exact_order(self) noexcept nogil
    cdef bint tries_all_subsets(self) noexcept nogil
    cdef void scan_ranks(self, Py_ssize_t column, Keys* keys, uint32_t missing) noexcept nogil
    cdef void scan_counted(
        self, Py_ssize_t column, const Keys* keys, bint has_missing
    ) noexcept nogil
    cdef void scan_sorted(
        self, Py_ssize_t column, const Keys* keys, bint has_missing
    ) noexcept nogil
    cdef void add_sorted(
        self, const uint64_t* items, Py_ssize_t n, const double* rest, uint32_t rest_rank
    ) noexcept nogil
    cdef void scan_medians(
        self, Py_ssize_t column, const Keys* keys, bint has_missing
    ) noexcept nogil
    cdef void scan_levels(self, Py_ssize_t column, Keys* keys) noexcept nogil
    cdef void scan_subsets(self, const Keys* keys) noexcept nogil

    cdef int apply(self, ForestBuilder builder, int index) except -1 nogil
    cdef double route_by_threshold(self, const Keys* keys) noexcept nogil
    cdef void choose_level_sides(self, Keys* keys) noexcept nogil
    cdef int list_levels(self, ForestBuilder builder, int index, Keys* keys) except -1 nogil
    cdef void set_trust(self, Py_ssize_t column) noexcept nogil
    cdef bint choose_default_side(self) noexcept nogil
    cdef bint is_right_larger(self) noexcept nogil
    cdef double sum_right_size(self) noexcept nogil
