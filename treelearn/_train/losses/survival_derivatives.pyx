"""The derivatives of the survival losses, each in O(n) time.

In the Cox loss, a *step* is a distinct time at which some row has an event. A row's step is the
last one at which it is still at risk, counted from 1, or 0 if it is censored before the first. The
rows are never sorted: their relative hazards are summed by step, and the steps are then scanned.
"""

from libc.math cimport INFINITY

from treelearn._train.numerics cimport portable_log

import numpy as np


cdef extern from "treelearn/_train/losses/survival_derivatives.h" nogil:
    enum: BATCH_ROWS "TL_BATCH_ROWS"
    const double LEAST_HESSIAN "TL_LEAST_HESSIAN"
    void tl_exponentiate(const double* logs, double* values, Py_ssize_t n)
    void tl_log_logistic(
        const double* scores, const double* log_times, const double* events, const double* weights,
        Py_ssize_t n, double scale, float* gradients, float* hessians, double* total
    )

# A score counts as no further than this below the highest, so that no sum of hazards underflows.
cdef double MAX_SCORE_RANGE = 300
# A row that is not in the risk sets has no bound on its expected events, but float32 has one.
cdef double MAX_EXPECTED = 1e9


cdef class RiskSets:
    """Computes Breslow's partial likelihood and its derivatives, for any weights of some rows."""

    cdef const int[::1] steps
    cdef const unsigned char[::1] events
    # These are each row's score less the highest, and the exponential of that.
    cdef double[::1] log_hazards, hazards
    # At each step, these are the weight of its events and the weighted hazard of the rows at risk.
    cdef double[::1] event_weights, at_risk

    def __init__(self, events, times):
        event_times = np.unique(times[events])
        self.steps = np.searchsorted(event_times, times, side="right").astype(np.intc)
        self.events = events.view(np.uint8)
        self.log_hazards, self.hazards = np.empty((2, len(times)))
        self.event_weights, self.at_risk = np.empty((2, len(event_times) + 1))

    def set_scores(self, const double[::1] scores):
        """Take the logarithm of each row's relative hazard."""
        cdef Py_ssize_t row
        cdef double highest = -INFINITY
        with nogil:
            for row in range(scores.shape[0]):
                highest = max(highest, scores[row])
            for row in range(scores.shape[0]):
                self.log_hazards[row] = max(scores[row] - highest, -MAX_SCORE_RANGE)
            tl_exponentiate(&self.log_hazards[0], &self.hazards[0], scores.shape[0])

    def set_weights(self, const double[::1] weights):
        """Sum the risk sets at the current scores. A row of zero weight is in none of them."""
        cdef Py_ssize_t row, step
        with nogil:
            self.event_weights[:] = 0
            self.at_risk[:] = 0
            for row in range(weights.shape[0]):
                self.event_weights[self.steps[row]] += weights[row] * self.events[row]
                self.at_risk[self.steps[row]] += weights[row] * self.hazards[row]
            for step in range(self.at_risk.shape[0] - 2, 0, -1):
                self.at_risk[step] += self.at_risk[step + 1]

    def measure_loss(self, const double[::1] weights):
        """Return minus the log partial likelihood, relative to that of a perfect order.

        The weights must be those that were last set.
        """
        cdef Py_ssize_t row, step
        cdef double total = 0, weight
        with nogil:
            for step in range(1, self.at_risk.shape[0]):
                weight = self.event_weights[step]
                if weight > 0:
                    total += weight * portable_log(self.at_risk[step] / weight)
            for row in range(weights.shape[0]):
                total -= weights[row] * self.events[row] * self.log_hazards[row]
        return total

    def differentiate(self, float[::1] gradients, float[::1] hessians):
        """Fill in each row's expected events less its observed ones, and its expected events."""
        cdef Py_ssize_t row, step
        cdef double expected
        cdef double[::1] baseline = np.zeros(self.at_risk.shape[0])
        with nogil:
            for step in range(1, baseline.shape[0]):
                baseline[step] = baseline[step - 1]
                if self.event_weights[step] > 0:
                    baseline[step] += self.event_weights[step] / self.at_risk[step]
            for row in range(gradients.shape[0]):
                expected = min(self.hazards[row] * baseline[self.steps[row]], MAX_EXPECTED)
                gradients[row] = <float>(expected - self.events[row])
                hessians[row] = <float>max(expected, LEAST_HESSIAN)


def differentiate_log_logistic(
    const double[::1] scores,
    const double[::1] log_times,
    const double[::1] events,
    const double[::1] weights,
    double scale,
    float[::1] gradients,
    float[::1] hessians,
):
    """Fill in the unweighted derivatives, and return the weighted sum of the losses."""
    cdef Py_ssize_t at = 0, n_rows = scores.shape[0]
    cdef double total = 0
    with nogil:
        while at < n_rows:
            tl_log_logistic(
                &scores[at], &log_times[at], &events[at], &weights[at],
                min(<Py_ssize_t>BATCH_ROWS, n_rows - at), scale, &gradients[at], &hessians[at],
                &total
            )
            at += BATCH_ROWS
    return total
