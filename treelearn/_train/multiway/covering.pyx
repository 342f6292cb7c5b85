"""The inner loops of C5.0's rule search, which work on the rows that each rule covers.

`RuleSimplifier` drops conditions from a rule. It holds each set of rows as a bitset, with one bit
per row in 64-bit words. `RuleVoting` counts the errors of a rule set. It holds the rules' coverage
as a sparse matrix, both by rule and by row.
"""

cimport cython
from libc.math cimport M_LN2, lgamma
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._runtime.memory cimport Arena
from treelearn._train.multiway.information cimport ROUNDING, TOLERANCE, xlogx

import numpy as np


cdef extern from "treelearn/_train/multiway/covering.h" nogil:
    enum: BLOCK_WORDS "TL_BLOCK_WORDS"
    int lowest_bit "tl_lowest_bit"(uint64_t word)
    void count_failures "tl_count_failures"(
        const uint64_t** failing, Py_ssize_t n_conditions, Py_ssize_t n_words, uint64_t* fails_one,
        uint64_t* fails_two
    )

# A bit that describes a rule (the "theory") counts this much against a bit that describes errors.
THEORY_FRACTION = 0.23


# These are the weights of some rows that are of the rule's class, and that are not. With a cost
# matrix, the wrong rows count at their cost.
cdef struct Coverage:
    double right, wrong


cdef inline Coverage plus(Coverage first, Coverage second) noexcept nogil:
    return Coverage(first.right + second.right, first.wrong + second.wrong)


cdef inline double confidence_of(Coverage coverage) noexcept nogil:
    """Return the Laplace estimate of a rule's accuracy."""
    return (coverage.right + 1) / (coverage.right + coverage.wrong + 2)


cdef inline double weighted_entropy(double right, double wrong) noexcept nogil:
    return xlogx(right + wrong) - xlogx(right) - xlogx(wrong)


@cython.final
cdef class RuleSimplifier:
    """The conditions on one path of a tree, from which simplified rules are made."""

    cdef Arena arena
    cdef const int32_t[::1] classes
    cdef const double[::1] weights, class_weights
    cdef const double[:, :] costs
    cdef double theory_fraction
    cdef Py_ssize_t n_words, label, unpolled
    # For the condition at each depth, these hold the rows that fail it and its length in bits.
    cdef uint64_t[:, ::1] failing
    cdef double[::1] bits
    # These hold the rows that fail at least one, and at least two, of the kept conditions.
    cdef uint64_t* fails_one
    cdef uint64_t* fails_two
    # These rows have been added to the rule's coverage or to `added_if_dropped`.
    cdef uint64_t* counted
    # Each kept condition has its depth, the rows that fail it, and the coverage of the rows that
    # fail it alone, which dropping it would add to the rule.
    cdef Py_ssize_t n_kept
    cdef int32_t* depths
    cdef const uint64_t** kept
    cdef Coverage* added_if_dropped

    def __init__(self, classes, weights, class_weights, costs, Py_ssize_t max_depth):
        cdef Arena arena = Arena()
        self.arena, self.classes, self.weights = arena, classes, weights
        self.class_weights, self.costs, self.theory_fraction = class_weights, costs, THEORY_FRACTION
        self.n_words = (len(classes) // (64 * BLOCK_WORDS) + 1) * BLOCK_WORDS
        self.failing = np.empty((max_depth, self.n_words), np.uint64)
        self.bits = np.empty(max_depth)
        self.fails_one = <uint64_t*>arena.empty(3 * self.n_words, sizeof(uint64_t))
        self.fails_two = self.fails_one + self.n_words
        self.counted = self.fails_two + self.n_words
        self.depths = <int32_t*>arena.empty(max_depth, sizeof(int32_t))
        self.kept = <const uint64_t**>arena.empty(max_depth, sizeof(uint64_t*))
        self.added_if_dropped = <Coverage*>arena.empty(max_depth, sizeof(Coverage))

    def set_condition(self, Py_ssize_t depth, holds, double bits):
        """Set the condition at a depth, from a mask of the rows that meet it and its length."""
        packed = np.packbits(holds, bitorder="little")
        packed.resize(8 * self.n_words, refcheck=False)
        np.invert(packed.view("<u8"), out=np.asarray(self.failing[depth]))
        self.bits[depth] = bits

    def simplify(self, Py_ssize_t n_conditions, Py_ssize_t label):
        """Simplify the rule from the first `n_conditions` conditions of the path to a class.

        Conditions are dropped one at a time while that does not lower the confidence, or while the
        rule gives less information than its description costs. Return the depths of the kept
        conditions, their bits, and the right and wrong weights that they cover. Return None if the
        final rule is still not worth its description.
        """
        cdef Py_ssize_t at, to_drop
        cdef Coverage covered = Coverage(0, 0), everything = Coverage(0, 0)
        cdef double highest, confidence, cost = 0
        cdef bint is_worth_bits
        with nogil:
            self.label, self.n_kept = label, n_conditions
            for at in range(n_conditions):
                self.depths[at], self.kept[at] = at, &self.failing[at, 0]
                self.added_if_dropped[at], cost = Coverage(0, 0), cost + self.bits[at]
            for at in range(self.class_weights.shape[0]):
                self.add_row(&everything, at, self.class_weights[at])
            self.start_counting()
            while True:
                self.count_new_rows(&covered)
                is_worth_bits = self.theory_fraction * (cost - lgamma(self.n_kept + 1) / M_LN2) <= (
                    weighted_entropy(everything.right, everything.wrong)
                    - weighted_entropy(covered.right, covered.wrong)
                    - weighted_entropy(
                        everything.right - covered.right, everything.wrong - covered.wrong
                    )
                ) + TOLERANCE
                to_drop, highest = 0, 0
                for at in range(self.n_kept):
                    confidence = confidence_of(plus(covered, self.added_if_dropped[at]))
                    if confidence >= highest - ROUNDING:
                        to_drop, highest = at, confidence
                if self.n_kept == 1 or (
                    is_worth_bits and highest < confidence_of(covered) - ROUNDING
                ):
                    break
                covered = plus(covered, self.added_if_dropped[to_drop])
                cost -= self.bits[self.depths[to_drop]]
                self.drop(to_drop)
                poll_interrupts(&self.unpolled, self.n_kept * self.n_words)
        if not is_worth_bits:
            return None
        return [self.depths[at] for at in range(self.n_kept)], cost, covered.right, covered.wrong

    def list_rows(self):
        """Return the rows that the last simplified rule covers."""
        cdef int32_t[::1] rows = np.empty(len(self.classes), np.int32)
        cdef Py_ssize_t word, n = 0
        cdef uint64_t covered
        for word in range(self.n_words):
            covered = ~self.fails_one[word]
            while covered:
                rows[n], n = 64 * word + lowest_bit(covered), n + 1
                covered &= covered - 1
        return np.array(rows[:n])

    cdef void drop(self, Py_ssize_t index) noexcept nogil:
        """Remove one of the kept conditions."""
        cdef Py_ssize_t at
        self.n_kept -= 1
        for at in range(index, self.n_kept):
            self.depths[at], self.kept[at] = self.depths[at + 1], self.kept[at + 1]
            self.added_if_dropped[at] = self.added_if_dropped[at + 1]

    cdef void start_counting(self) noexcept nogil:
        """Clear `counted`, except for the padding bits, which must never be taken for rows."""
        cdef Py_ssize_t word, n_rows = self.classes.shape[0]
        for word in range(self.n_words):
            self.counted[word] = 0 if word < n_rows // 64 else ~<uint64_t>0
        self.counted[n_rows // 64] <<= n_rows % 64

    cdef void count_new_rows(self, Coverage* covered) noexcept nogil:
        """Count the rows that fail at most one kept condition and have not been counted yet."""
        cdef Py_ssize_t at, word
        cdef uint64_t new, found
        count_failures(self.kept, self.n_kept, self.n_words, self.fails_one, self.fails_two)
        for word in range(self.n_words):
            new = ~(self.fails_two[word] | self.counted[word])
            if not new:
                continue
            self.counted[word] |= new
            self.add_rows(covered, word, new & ~self.fails_one[word])
            new, at = new & self.fails_one[word], 0
            while new:
                found = new & self.kept[at][word]
                self.add_rows(self.added_if_dropped + at, word, found)
                new, at = new ^ found, at + 1

    cdef inline void add_rows(
        self, Coverage* coverage, Py_ssize_t word, uint64_t rows
    ) noexcept nogil:
        """Add the rows whose bits are set in one word of a bitset."""
        cdef Py_ssize_t row
        while rows:
            row = 64 * word + lowest_bit(rows)
            self.add_row(coverage, self.classes[row], self.weights[row])
            rows &= rows - 1

    cdef inline void add_row(
        self, Coverage* coverage, Py_ssize_t label, double weight
    ) noexcept nogil:
        cdef double right = weight * (label == self.label)
        coverage.right += right
        if self.costs is not None:
            weight, right = weight * self.costs[label, self.label], 0
        coverage.wrong += weight - right


@cython.final
cdef class RuleVoting:
    """The training errors of a vote by the chosen rules, kept up to date as the choice changes.

    `changes` holds the change in `errors` that adding or removing each rule would bring. A row that
    no chosen rule covers counts as an error.
    """

    cdef const int64_t[::1] rule_start, row_start
    cdef const int32_t[::1] rows, rules, labels, votes, classes
    cdef const double[::1] weights
    cdef const double[:, :] costs
    cdef uint8_t[::1] chosen
    # This is scratch space for one row's votes, and is all zeros between rows.
    cdef int64_t[::1] class_votes
    cdef double[::1] changes_view
    cdef readonly double errors
    cdef readonly object changes
    cdef Py_ssize_t unpolled

    def __init__(self, coverage, labels, votes, is_chosen, classes, weights, costs):
        """Count the errors, given `coverage` as a CSR array of rules by rows."""
        by_row = coverage.tocsc()
        self.rule_start, self.row_start = (m.indptr.astype(np.int64) for m in (coverage, by_row))
        self.rows, self.rules = (m.indices.astype(np.int32, copy=False) for m in (coverage, by_row))
        self.labels, self.votes, self.chosen = labels, votes, is_chosen.view(np.uint8)
        self.classes, self.weights, self.costs = classes, weights, costs
        self.class_votes = np.zeros(labels.max() + 1, np.int64)
        self.changes_view = self.changes = np.zeros(len(labels))
        cdef Py_ssize_t row
        with nogil:
            for row in range(self.classes.shape[0]):
                self.count_row(row, 1)

    def toggle(self, Py_ssize_t rule):
        """Add a rule to the chosen ones or remove it, which changes `is_chosen` in place."""
        cdef Py_ssize_t at
        with nogil:
            for at in range(self.rule_start[rule], self.rule_start[rule + 1]):
                self.count_row(self.rows[at], -1)
            self.chosen[rule] ^= 1
            for at in range(self.rule_start[rule], self.rule_start[rule + 1]):
                self.count_row(self.rows[at], 1)

    cdef inline double cost_of(self, Py_ssize_t row, Py_ssize_t label) noexcept nogil:
        """Return the cost of predicting a class for a row. A label of -1 means no prediction."""
        if label < 0 or self.costs is None:
            return label != self.classes[row]
        return self.costs[self.classes[row], label]

    cdef inline bint beats(self, Py_ssize_t label, int64_t votes, Py_ssize_t rival) noexcept nogil:
        """Return whether a class with these votes beats a rival class, where -1 means no rival.

        A tie goes to the class with the lower number.
        """
        if rival < 0:
            return votes > 0
        return votes > self.class_votes[rival] or (
            votes == self.class_votes[rival] and label < rival
        )

    cdef int count_row(self, Py_ssize_t row, int sign) except -1 nogil:
        """Add a row's part of `errors` and `changes`, or subtract it if `sign` is -1."""
        cdef Py_ssize_t at, rule, label, rival, first = -1, second = -1
        cdef Py_ssize_t start = self.row_start[row], stop = self.row_start[row + 1]
        cdef int64_t votes
        for at in range(start, stop):
            rule = self.rules[at]
            self.class_votes[self.labels[rule]] += self.chosen[rule] * self.votes[rule]
        for at in range(start, stop):
            label = self.labels[self.rules[at]]
            if label == first:
                continue
            if self.beats(label, self.class_votes[label], first):
                first, second = label, first
            elif self.beats(label, self.class_votes[label], second):
                second = label
        cdef double weight = sign * self.weights[row], cost = self.cost_of(row, first)
        self.errors += weight * cost
        for at in range(start, stop):
            rule = self.rules[at]
            label = self.labels[rule]
            votes = self.class_votes[label] + (1 - 2 * self.chosen[rule]) * self.votes[rule]
            rival = second if label == first else first
            self.changes_view[rule] += weight * (
                self.cost_of(row, label if self.beats(label, votes, rival) else rival) - cost
            )
        for at in range(start, stop):
            self.class_votes[self.labels[self.rules[at]]] = 0
        return poll_interrupts(&self.unpolled, 1 + stop - start)
