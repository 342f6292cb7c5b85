cimport cython
from libc.stdint cimport int32_t, uint8_t, uint64_t

from treelearn._runtime.memory cimport Arena
from treelearn._train.multiway.contingency_table cimport ContingencyTable
from treelearn._train.multiway.row_cursor cimport RowCursor, Span
from treelearn._train.multiway.split_candidates cimport Candidate, SplitScorer
from treelearn._train.multiway.subsets cimport SubsetSearch
from treelearn._train.multiway.tree cimport WorkingNode, WorkingTree


cdef enum Algorithm:
    ID3, C45, C50


@cython.final
cdef class Grower:
    cdef Arena arena
    cdef WorkingTree tree
    cdef RowCursor cursor
    cdef ContingencyTable table
    cdef SplitScorer scorer
    cdef SubsetSearch subsets

    cdef Algorithm algorithm
    cdef Py_ssize_t max_depth, max_features
    cdef double min_split, min_branch, leaves_per_weight, significance
    # This rises from 0 at 500 rows per class to 1 at 1,000. See `find_c50_min_gain`.
    cdef double mdl_fraction
    cdef bint has_binary_splits, has_subsets, filters_gains, collapses
    cdef uint64_t random_state

    cdef const uint8_t* is_many_valued
    # ``chance.py`` explains these two.
    cdef const uint8_t* is_doubtful
    cdef double dispersion
    # These are the columns whose role is not IGNORED.
    cdef int32_t* usable_columns
    cdef Py_ssize_t n_usable
    # This is a permutation of the positions in `usable_columns`, which `max_features` shuffles.
    cdef int32_t* column_order
    # These are the candidates of the current node.
    cdef Candidate* candidates
    cdef Py_ssize_t n_candidates

    cdef double grow_below(self, int node, Span span) except -1 nogil
    cdef double collapse(self, int node, double errors_below) noexcept nogil
    cdef bint may_split(self, int node) noexcept nogil
    cdef int find_split(self, int node, Span span) except -1 nogil
    cdef int collect_candidates(self) except -1 nogil
    cdef int find_candidate(self, Candidate* candidate) except -1 nogil
    cdef int is_significant(self) except -1 nogil
    cdef int apply_split(self, int node, const Candidate* candidate) except -1 nogil
    cdef void place_cut(self, WorkingNode* split, const Candidate* candidate) noexcept nogil
