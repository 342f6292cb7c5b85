cimport cython
from libc.stdint cimport int32_t, uint8_t, uint64_t

from treelearn._train.multiway.row_cursor cimport RowCursor, Span
from treelearn._train.multiway.split_candidates cimport Offer, Scorer
from treelearn._train.multiway.subsets cimport SubsetSearch
from treelearn._train.multiway.contingency_table cimport ContingencyTable
from treelearn._train.multiway.tree cimport WorkingNode, WorkingTree
from treelearn._runtime.memory cimport Arena


cdef enum Algorithm:
    ID3, C45, C50


@cython.final
cdef class Grower:
    cdef Arena arena
    cdef WorkingTree tree
    cdef RowCursor descent
    cdef ContingencyTable tally
    cdef Scorer scorer
    cdef SubsetSearch subsets

    cdef Algorithm algorithm
    cdef Py_ssize_t max_depth, max_features
    cdef double min_split, min_branch, leaves_per_weight, significance, floor_share
    cdef bint has_binary_splits, has_subsets, filters_gains, collapses
    cdef uint64_t random_state

    cdef const uint8_t* is_many_valued
    cdef int32_t* candidates
    cdef Py_ssize_t n_candidates
    cdef int32_t* draws  # a permutation of the candidates' positions
    cdef Offer* offers
    cdef Py_ssize_t n_offers

    cdef double grow_below(self, int node, Span span) except -1 nogil
    cdef double collapse(self, int node, double errors_below) noexcept nogil
    cdef bint may_split(self, int node) noexcept nogil
    cdef int find_test(self, int node, Span span) except -1 nogil
    cdef int collect_offers(self) except -1 nogil
    cdef int make_offer(self, Offer* offer) except -1 nogil
    cdef int is_significant(self) except -1 nogil
    cdef int write_test(self, int node, const Offer* offer) except -1 nogil
    cdef void place_cut(self, WorkingNode* twig, const Offer* offer) noexcept nogil
