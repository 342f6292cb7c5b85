# Each algorithm's choice among a node's offers, which come in order of column. NULL makes a leaf.

from libc.math cimport log2
from libc.stdint cimport uint8_t

from treelearn._train.multiway.information cimport ROUNDING, SLACK
from treelearn._train.multiway.split_candidates cimport Offer, ratio_of

cdef extern from *:
    # C5.0 takes a smaller gain for none.
    const double LEAST_GAIN "1e-4"


cdef inline const Offer* choose_by_gain(const Offer* offers, Py_ssize_t n) noexcept nogil:
    cdef const Offer* best = NULL
    cdef Py_ssize_t at
    for at in range(n):
        if offers[at].gain > (best.gain + ROUNDING if best else SLACK):
            best = offers + at
    return best


cdef inline const Offer* choose_as_c45(
    const Offer* offers, Py_ssize_t n, const uint8_t* is_many_valued
) noexcept nogil:
    """The best ratio among the offers of at least mean gain."""
    cdef const Offer* best = NULL
    cdef Py_ssize_t at, n_averaged = 0
    cdef double total = 0, best_ratio = 0
    for at in range(n):
        if not is_many_valued[offers[at].column]:
            total, n_averaged = total + offers[at].gain, n_averaged + 1
    for at in range(n if n_averaged else 0):
        if (
            offers[at].gain >= total / n_averaged - 1e-3
            and ratio_of(offers + at) > best_ratio + SLACK
        ):
            best, best_ratio = offers + at, ratio_of(offers + at)
    return best


cdef inline double find_c50_floor(
    const Offer* offers, Py_ssize_t n, double weight, double mdl_share
) noexcept nogil:
    """On large tables, the cost of naming a column takes the place of the mean gain."""
    cdef Py_ssize_t at, n_gaining = 0
    cdef double total = 0
    for at in range(n):
        if offers[at].gain >= LEAST_GAIN:
            total, n_gaining = total + offers[at].gain, n_gaining + 1
    if n_gaining == 0:
        return 0
    return 0.999 * (
        (1 - mdl_share) * total / n_gaining + 0.9 * mdl_share * log2(n_gaining) / weight
    )


cdef inline const Offer* choose_as_c50(
    const Offer* offers, Py_ssize_t n, double least_gain
) noexcept nogil:
    """The best ratio. A near tie goes to fewer branches, and then to more gain."""
    cdef const Offer* best = NULL
    cdef const Offer* offer
    cdef Py_ssize_t at
    for at in range(n):
        offer = offers + at
        if offer.gain < max(least_gain, LEAST_GAIN) or offer.split_information == 0:
            continue
        if best == NULL or ratio_of(offer) > ratio_of(best) + ROUNDING or (
            ratio_of(offer) > 0.999 * ratio_of(best) and (
                offer.n_branches < best.n_branches
                or (offer.n_branches == best.n_branches and offer.gain > best.gain + ROUNDING)
            )
        ):
            best = offer
    return best
