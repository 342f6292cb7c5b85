"""The loops of the rule search: dropping a rule's conditions, and counting a rule set's errors.

A set of rows is one bit per row, in 64-bit words.
"""

cimport cython
from libc.math cimport M_LN2, lgamma
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from treelearn._grow.multiway.information cimport ROUNDING, SLACK, xlogx
from treelearn._runtime.interrupts cimport poll_interrupts

import numpy as np


cdef extern from "treelearn/_runtime/simd.h" nogil:
    int lowest_bit "tl_lowest_bit"(uint64_t word)

# What a bit of a rule's description is worth, against a bit of its errors'.
THEORY_SHARE = 0.23


cdef struct Score:
    double right, wrong


cdef inline Score plus(Score first, Score second) noexcept nogil:
    return Score(first.right + second.right, first.wrong + second.wrong)


cdef inline double confidence_of(Score score) noexcept nogil:
    return (score.right + 1) / (score.right + score.wrong + 2)


cdef inline double spread_of(double right, double wrong) noexcept nogil:
    return xlogx(right + wrong) - xlogx(right) - xlogx(wrong)


@cython.final
cdef class Simplifier:
    """Rules for any class on one set of weighted rows."""

    cdef const int32_t[::1] classes
    cdef const double[::1] weights, class_weights
    cdef const double[:, :] costs
    cdef double theory_share
    cdef uint64_t[::1] fails_one, fails_two, counted
    cdef Py_ssize_t label, unpolled

    def __init__(self, classes, weights, class_weights, costs):
        self.classes, self.weights, self.class_weights = classes, weights, class_weights
        self.costs, self.theory_share = costs, THEORY_SHARE
        self.fails_one, self.fails_two, self.counted = np.empty(
            (3, (len(classes) + 63) // 64), np.uint64
        )

    cdef inline void add_row(self, Score* score, Py_ssize_t label, double weight) noexcept nogil:
        if label == self.label:
            score.right += weight
        else:
            score.wrong += weight * (1 if self.costs is None else self.costs[label, self.label])

    cdef inline void add_rows(self, Score* score, Py_ssize_t word, uint64_t rows) noexcept nogil:
        cdef Py_ssize_t row
        while rows:
            row = 64 * word + lowest_bit(rows)
            self.add_row(score, self.classes[row], self.weights[row])
            rows &= rows - 1

    def simplify(self, const uint64_t[:, ::1] failing, const double[::1] bits, Py_ssize_t label):
        """Drop conditions while that raises the confidence, or the rule does not pay for itself.

        Each condition comes as the rows that fail it; bits past the last row are set. Returns
        the conditions kept, the rows covered, and the weights right and wrong; or None.
        """
        cdef Py_ssize_t at, weakest, n = len(bits), n_kept = n
        is_kept = np.ones(n, bool)
        cdef uint8_t[::1] kept = is_kept.view(np.uint8)
        # For each condition, the rows that fail it alone, and that its removal would let in.
        cdef double[:, ::1] buffer = np.zeros((n, 2))
        cdef Score* gained = <Score*>&buffer[0, 0]
        cdef Score covered = Score(0, 0), everything = Score(0, 0)
        cdef double cost = np.sum(bits), highest, confidence
        cdef bint pays
        self.label, self.counted[:] = label, 0
        with nogil:
            for at in range(self.class_weights.shape[0]):
                self.add_row(&everything, at, self.class_weights[at])
            while True:
                self.count_near_misses(failing, kept, &covered, gained)
                pays = self.theory_share * (cost - lgamma(n_kept + 1) / M_LN2) <= (
                    spread_of(everything.right, everything.wrong)
                    - spread_of(covered.right, covered.wrong)
                    - spread_of(everything.right - covered.right, everything.wrong - covered.wrong)
                ) + SLACK
                weakest, highest = -1, 0
                for at in range(n):
                    confidence = confidence_of(plus(covered, gained[at]))
                    if kept[at] and (weakest < 0 or confidence >= highest - ROUNDING):
                        weakest, highest = at, confidence
                if n_kept == 1 or (pays and highest < confidence_of(covered) - ROUNDING):
                    break
                covered, kept[weakest] = plus(covered, gained[weakest]), False
                n_kept, cost = n_kept - 1, cost - bits[weakest]
                poll_interrupts(&self.unpolled, n_kept * failing.shape[1])
        if not pays:
            return None
        rows = np.unpackbits((~np.asarray(self.fails_one)).view(np.uint8), bitorder="little")
        return is_kept, np.flatnonzero(rows).astype(np.int32), covered.right, covered.wrong

    cdef void count_near_misses(
        self, const uint64_t[:, ::1] failing, const uint8_t[::1] kept, Score* covered, Score* gained
    ) noexcept nogil:
        """Add the rows that have come to fail at most one condition."""
        cdef Py_ssize_t at, word, n_words = failing.shape[1]
        cdef uint64_t* one = &self.fails_one[0]
        cdef uint64_t* two = &self.fails_two[0]
        cdef const uint64_t* fails
        cdef uint64_t new
        for word in range(n_words):
            one[word] = two[word] = 0
        for at in range(kept.shape[0]):
            fails = &failing[at, 0]
            for word in range(n_words if kept[at] else 0):
                two[word] |= one[word] & fails[word]
                one[word] |= fails[word]
        if self.classes.shape[0] % 64:
            two[n_words - 1] |= ~<uint64_t>0 << (self.classes.shape[0] % 64)
        for word in range(n_words):
            new = ~two[word] & ~self.counted[word]
            if new:
                self.counted[word] |= new
                self.add_rows(covered, word, new & ~one[word])
                for at in range(kept.shape[0]):
                    if kept[at]:
                        self.add_rows(gained + at, word, new & failing[at, word])


@cython.final
cdef class Ballot:
    """The errors of voting by some rules, and how adding or removing each rule would change them.

    A row that no chosen rule covers is an error.
    """

    cdef const int64_t[::1] rule_start, row_start
    cdef const int32_t[::1] rows, rules, labels, votes, classes
    cdef const double[::1] weights
    cdef const double[:, :] costs
    cdef uint8_t[::1] chosen
    cdef int64_t[::1] sums
    cdef double[::1] effects
    cdef readonly double errors
    cdef readonly object changes
    cdef Py_ssize_t unpolled

    def __init__(self, coverage, labels, votes, is_chosen, classes, weights, costs):
        """`coverage` is a CSR array of rules by rows. `toggle` changes `is_chosen` in place."""
        by_row = coverage.tocsc()
        self.rule_start, self.row_start = (m.indptr.astype(np.int64) for m in (coverage, by_row))
        self.rows, self.rules = (m.indices.astype(np.int32, copy=False) for m in (coverage, by_row))
        self.labels, self.votes, self.chosen = labels, votes, is_chosen.view(np.uint8)
        self.classes, self.weights, self.costs = classes, weights, costs
        self.sums = np.zeros(labels.max() + 1, np.int64)
        self.effects = self.changes = np.zeros(len(labels))
        cdef Py_ssize_t row
        with nogil:
            for row in range(self.classes.shape[0]):
                self.count_row(row, 1)

    def toggle(self, Py_ssize_t rule):
        cdef Py_ssize_t at
        with nogil:
            for at in range(self.rule_start[rule], self.rule_start[rule + 1]):
                self.count_row(self.rows[at], -1)
            self.chosen[rule] ^= 1
            for at in range(self.rule_start[rule], self.rule_start[rule + 1]):
                self.count_row(self.rows[at], 1)

    cdef inline double cost_of(self, Py_ssize_t row, Py_ssize_t label) noexcept nogil:
        if label < 0 or self.costs is None:
            return label != self.classes[row]
        return self.costs[self.classes[row], label]

    cdef inline bint beats(self, Py_ssize_t label, int64_t votes, Py_ssize_t rival) noexcept nogil:
        """Of tied classes the first wins. A rival of -1 is none."""
        if rival < 0:
            return votes > 0
        return votes > self.sums[rival] or (votes == self.sums[rival] and label < rival)

    cdef int count_row(self, Py_ssize_t row, int sign) except -1 nogil:
        cdef Py_ssize_t at, rule, label, rival, first = -1, second = -1
        cdef Py_ssize_t start = self.row_start[row], stop = self.row_start[row + 1]
        cdef int64_t votes
        for at in range(start, stop):
            rule = self.rules[at]
            self.sums[self.labels[rule]] += self.chosen[rule] * self.votes[rule]
        for at in range(start, stop):
            label = self.labels[self.rules[at]]
            if label == first:
                continue
            if self.beats(label, self.sums[label], first):
                first, second = label, first
            elif self.beats(label, self.sums[label], second):
                second = label
        cdef double weight = sign * self.weights[row], cost = self.cost_of(row, first)
        self.errors += weight * cost
        for at in range(start, stop):
            rule = self.rules[at]
            label = self.labels[rule]
            votes = self.sums[label] + (1 - 2 * self.chosen[rule]) * self.votes[rule]
            rival = second if label == first else first
            self.effects[rule] += weight * (
                self.cost_of(row, label if self.beats(label, votes, rival) else rival) - cost
            )
        for at in range(start, stop):
            self.sums[self.labels[self.rules[at]]] = 0
        return poll_interrupts(&self.unpolled, 1 + stop - start)
