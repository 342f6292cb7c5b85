cdef extern from "treelearn/_train/multiway/information.h" nogil:
    double xlogx "tl_xlogx"(double x)
    void apply_xlogx "tl_apply_xlogx"(double* values, Py_ssize_t n)

cdef extern from *:
    # Weights that differ by less than this are equal, as are C4.5's gains.
    const double SLACK "1e-6"
    # Other gains are equal within this, so that the order of a sum cannot break a tie.
    const double ROUNDING "1e-10"


cdef inline bint reaches(double amount, double least) noexcept nogil:
    return amount > least - SLACK


cdef inline Py_ssize_t find_majority(const double* counts, Py_ssize_t n) noexcept nogil:
    """The first of the heaviest classes."""
    cdef Py_ssize_t label, best = 0
    for label in range(1, n):
        if counts[label] > counts[best] + SLACK:
            best = label
    return best


cdef inline double sum_of(const double* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t at
    cdef double total = 0
    for at in range(n):
        total += values[at]
    return total
