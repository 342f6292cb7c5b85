cimport cython
from libc.stdint cimport uint32_t

from treelearn._train.multiway.contingency_table cimport ContingencyTable


cdef enum CandidateKind:
    NO_CANDIDATE
    # The split cuts between the ranks `below` and `above`.
    AT_CUT
    # Each category has a branch.
    BY_CATEGORY
    # The split separates the category `below` from the others.
    ONE_CATEGORY
    # Each subset of categories has a branch.
    BY_SUBSETS
    # The split separates known values from missing ones.
    KNOWN_OR_MISSING


# A candidate is the best split of one column at a node.
cdef struct Candidate:
    CandidateKind kind
    int column
    # This is the information gain in bits, after any penalty.
    double gain
    double split_information
    # Branches are counted as in C5.0, where most splits have an extra one for "not applicable".
    int n_branches
    uint32_t below, above
    # This is the information gain before any penalty.
    double plain_gain


cdef inline double gain_ratio(const Candidate* candidate) noexcept nogil:
    return candidate.gain / candidate.split_information if candidate.split_information > 0 else 0


@cython.final
cdef class SplitScorer:
    cdef ContingencyTable table
    cdef double min_branch
    cdef bint distributes_missing, is_c45, is_c50, penalises_cuts

    # The remaining fields describe the open column.
    cdef int column
    # The counted groups are those that can form branches: the groups of known values, and that of
    # missing values unless they are distributed.
    cdef Py_ssize_t n_counted
    cdef double counted_weight, known_weight, known_entropy
    # A branch for missing values decreases the weighted entropy by this much on its own.
    cdef double missing_decrease

    cdef bint open(self, int column) noexcept nogil
    cdef Candidate score_split(
        self, CandidateKind kind, double branch_entropy, double weight_terms
    ) noexcept nogil
    cdef Candidate score_categories(self) noexcept nogil
    cdef Py_ssize_t count_large_groups(self) noexcept nogil
    cdef Candidate find_best_cut(self, double min_side, bint is_numeric) noexcept nogil
    cdef double count_charged_cuts(
        self, const Candidate* candidate, Py_ssize_t n_cuts
    ) noexcept nogil
    cdef Candidate find_best_category(self) noexcept nogil
    cdef Candidate try_missing_split(self, Candidate candidate) noexcept nogil
    cdef double find_chi_square(self, Py_ssize_t* n_degrees) noexcept nogil
    cdef double find_real_fraction(self, double dispersion) noexcept nogil
