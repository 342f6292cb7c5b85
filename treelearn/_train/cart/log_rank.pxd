# Turn the censored times of a node's rows into numbers that squared error can split.
#
# A row's *log-rank score* is its event, as 0 or 1, less the node's Nelson-Aalen cumulative hazard
# at its time. The scores of a child add up to the log-rank statistic U: its observed events less
# its expected ones. The gain under squared error is U**2 * W / (W_left * W_right), which within a
# node is in proportion to U**2 over its permutation variance (Peto and Peto, 1972).
#
# A row's target is the number of the table's event times from the last one at which the row is at
# risk onwards, and is negative if the row is censored. The rows must be in descending order of
# time. A partition keeps that order, so no node has to sort them.

from libc.math cimport fabs


cdef inline double convert_to_scores(
    double* targets, const double* weights, Py_ssize_t n_rows
) noexcept nogil:
    """Replace the targets by their scores plus a constant, and return the node's risk.

    The risk is the sum of the cumulative hazard over the table's event times.
    """
    cdef double n_times = fabs(targets[0]), at_risk = 0, events = 0, later_hazard = 0, risk = 0
    cdef Py_ssize_t position
    cdef bint has_event
    for position in range(n_rows):
        if fabs(targets[position]) != n_times:
            later_hazard += events / at_risk
            risk += events / at_risk * n_times
            n_times, events = fabs(targets[position]), 0
        has_event = targets[position] > 0
        at_risk += weights[position]
        events += weights[position] * has_event
        targets[position] = has_event + later_hazard
    return risk + events / at_risk * n_times
