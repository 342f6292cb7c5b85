# Choose a node's split among its candidates, as ID3, C4.5 or C5.0 does.
#
# The candidates are an array in column order, which settles ties. Each `choose_` function returns a
# pointer into that array, or NULL if the node should be a leaf.

from libc.math cimport log2
from libc.stdint cimport uint8_t

from treelearn._train.multiway.information cimport ROUNDING, TOLERANCE
from treelearn._train.multiway.split_candidates cimport Candidate, gain_ratio

cdef extern from *:
    # C5.0 treats a smaller gain than this as no gain.
    const double MIN_GAIN "1e-4"


cdef inline const Candidate* choose_by_gain(
    const Candidate* candidates, Py_ssize_t n
) noexcept nogil:
    """Return the candidate with the highest information gain, as ID3 does."""
    cdef const Candidate* best = NULL
    cdef Py_ssize_t at
    for at in range(n):
        if candidates[at].gain > (best.gain + ROUNDING if best else TOLERANCE):
            best = candidates + at
    return best


cdef inline const Candidate* choose_as_c45(
    const Candidate* candidates, Py_ssize_t n, const uint8_t* is_many_valued
) noexcept nogil:
    """Return the candidate with the highest gain ratio among those of at least the mean gain."""
    cdef const Candidate* best = NULL
    cdef Py_ssize_t at, n_averaged = 0
    cdef double total = 0, best_ratio = 0
    for at in range(n):
        if not is_many_valued[candidates[at].column]:
            total, n_averaged = total + candidates[at].gain, n_averaged + 1
    for at in range(n if n_averaged else 0):
        if (
            candidates[at].gain >= total / n_averaged - 1e-3
            and gain_ratio(candidates + at) > best_ratio + TOLERANCE
        ):
            best, best_ratio = candidates + at, gain_ratio(candidates + at)
    return best


cdef inline double find_c50_min_gain(
    const Candidate* candidates, Py_ssize_t n, double weight, double mdl_fraction
) noexcept nogil:
    """Return the gain that a candidate needs to compete in C5.0.

    On small tables this is about the mean gain. As `mdl_fraction` rises to 1 on larger tables, the
    cost in bits of naming a column takes its place.
    """
    cdef Py_ssize_t at, n_gaining = 0
    cdef double total = 0
    for at in range(n):
        if candidates[at].gain >= MIN_GAIN:
            total, n_gaining = total + candidates[at].gain, n_gaining + 1
    if n_gaining == 0:
        return 0
    return 0.999 * (
        (1 - mdl_fraction) * total / n_gaining + 0.9 * mdl_fraction * log2(n_gaining) / weight
    )


cdef inline const Candidate* choose_as_c50(
    const Candidate* candidates, Py_ssize_t n, double min_gain
) noexcept nogil:
    """Return the candidate with the highest gain ratio among those that reach `min_gain`.

    A near tie goes to the candidate with fewer branches, and then to the one with more gain.
    """
    cdef const Candidate* best = NULL
    cdef const Candidate* candidate
    cdef Py_ssize_t at
    for at in range(n):
        candidate = candidates + at
        if candidate.gain < max(min_gain, MIN_GAIN) or candidate.split_information == 0:
            continue
        if best == NULL or gain_ratio(candidate) > gain_ratio(best) + ROUNDING or (
            gain_ratio(candidate) > 0.999 * gain_ratio(best) and (
                candidate.n_branches < best.n_branches
                or (
                    candidate.n_branches == best.n_branches
                    and candidate.gain > best.gain + ROUNDING
                )
            )
        ):
            best = candidate
    return best
