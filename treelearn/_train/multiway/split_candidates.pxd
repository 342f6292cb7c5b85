cimport cython
from libc.stdint cimport uint32_t

from treelearn._train.multiway.contingency_table cimport ContingencyTable


cdef enum OfferKind:
    NO_OFFER
    AT_CUT  # between the ranks `below` and `above`
    BY_CATEGORY
    ONE_CATEGORY  # the category `below` against the others
    BY_SUBSETS
    IF_KNOWN  # known values against missing ones


cdef struct Offer:
    OfferKind kind
    int column
    double gain  # after any penalty
    double split_information
    int n_branches  # as C5.0 counts them, with one for a value that does not apply
    uint32_t below, above


cdef inline double ratio_of(const Offer* offer) noexcept nogil:
    return offer.gain / offer.split_information if offer.split_information > 0 else 0


@cython.final
cdef class Scorer:
    cdef ContingencyTable tally
    cdef double min_branch
    cdef bint distributes_missing, is_c45, is_c50, penalises_cuts

    # The column at hand. Groups are counted unless they are shared.
    cdef int column
    cdef Py_ssize_t n_counted
    cdef double counted_weight, known_weight, known_spread
    cdef double parting  # the fall in spread that a branch for missing values brings by itself

    cdef bint open(self, int column) noexcept nogil
    cdef Offer make_offer(
        self, OfferKind kind, double known_spread, double weight_terms
    ) noexcept nogil
    cdef Offer by_category(self) noexcept nogil
    cdef Py_ssize_t count_heavy(self) noexcept nogil
    cdef Offer at_cut(self, double min_side, bint is_numeric) noexcept nogil
    cdef double count_trials(self, const Offer* offer, Py_ssize_t n_cuts) noexcept nogil
    cdef Offer one_category(self) noexcept nogil
    cdef Offer or_if_known(self, Offer offer) noexcept nogil
    cdef double find_chi_square(self, Py_ssize_t* freedom) noexcept nogil
