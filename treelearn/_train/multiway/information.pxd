# These helpers do the arithmetic on weights and entropies that the multiway kernels have in common.
#
# A weighted entropy is xlogx(the total weight) minus the sum of xlogx(each class count).
# `apply_xlogx` replaces each element of an array with its term, in one vectorised loop.

cdef extern from "treelearn/_train/multiway/information.h" nogil:
    double xlogx "tl_xlogx"(double x)
    void apply_xlogx "tl_apply_xlogx"(double* values, Py_ssize_t n)

cdef extern from *:
    # Weights that differ by less than this are equal, and so are C4.5's gains.
    const double TOLERANCE "1e-6"
    # Other gains are equal within this, so that the order of a sum cannot break a tie.
    const double ROUNDING "1e-10"


cdef inline bint at_least(double amount, double minimum) noexcept nogil:
    return amount > minimum - TOLERANCE


cdef inline Py_ssize_t find_majority(const double* counts, Py_ssize_t n) noexcept nogil:
    """Return the class with the highest count, or the first of several that tie."""
    cdef Py_ssize_t label, best = 0
    for label in range(1, n):
        if counts[label] > counts[best] + TOLERANCE:
            best = label
    return best


cdef inline double sum_of(const double* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t at
    cdef double total = 0
    for at in range(n):
        total += values[at]
    return total
