"""The loops of the rule search: dropping a rule's conditions, and counting a rule set's errors.

A set of rows is one bit per row, in 64-bit words.
"""

cimport cython
from libc.math cimport M_LN2, lgamma
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from treelearn._train.multiway.information cimport ROUNDING, SLACK, xlogx
from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._runtime.memory cimport Arena

import numpy as np


cdef extern from "treelearn/_train/multiway/covering.h" nogil:
    enum: BLOCK_WORDS "TL_BLOCK_WORDS"
    int lowest_bit "tl_lowest_bit"(uint64_t word)
    void count_failures "tl_count_failures"(
        const uint64_t** failing, Py_ssize_t n_conditions, Py_ssize_t n_words, uint64_t* fails_one,
        uint64_t* fails_two
    )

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
    """Rules for any class on one set of weighted rows, from the conditions on a path."""

    cdef Arena arena
    cdef const int32_t[::1] classes
    cdef const double[::1] weights, class_weights
    cdef const double[:, :] costs
    cdef double theory_share
    cdef Py_ssize_t n_words, label, unpolled
    cdef uint64_t[:, ::1] failing  # by depth
    cdef double[::1] bits
    cdef uint64_t* fails_one
    cdef uint64_t* fails_two
    cdef uint64_t* counted
    # The conditions that are left: their depths, the rows that fail them, and the scores of the
    # rows that fail them alone, which their removal would let in.
    cdef Py_ssize_t n_kept
    cdef int32_t* depths
    cdef const uint64_t** kept
    cdef Score* gained

    def __init__(self, classes, weights, class_weights, costs, Py_ssize_t max_depth):
        cdef Arena arena = Arena()
        self.arena, self.classes, self.weights = arena, classes, weights
        self.class_weights, self.costs, self.theory_share = class_weights, costs, THEORY_SHARE
        self.n_words = (len(classes) // (64 * BLOCK_WORDS) + 1) * BLOCK_WORDS
        self.failing = np.empty((max_depth, self.n_words), np.uint64)
        self.bits = np.empty(max_depth)
        self.fails_one = <uint64_t*>arena.empty(3 * self.n_words, sizeof(uint64_t))
        self.fails_two = self.fails_one + self.n_words
        self.counted = self.fails_two + self.n_words
        self.depths = <int32_t*>arena.empty(max_depth, sizeof(int32_t))
        self.kept = <const uint64_t**>arena.empty(max_depth, sizeof(uint64_t*))
        self.gained = <Score*>arena.empty(max_depth, sizeof(Score))

    def set_condition(self, Py_ssize_t depth, holds, double bits):
        """Put a condition on the path: a mask of the rows that meet it, and its length."""
        packed = np.packbits(holds, bitorder="little")
        packed.resize(8 * self.n_words, refcheck=False)
        np.invert(packed.view("<u8"), out=np.asarray(self.failing[depth]))
        self.bits[depth] = bits

    def simplify(self, Py_ssize_t n_conditions, Py_ssize_t label):
        """Drop conditions while that raises the confidence, or the rule does not pay for itself.

        Returns the depths of those kept, their bits, and the weights right and wrong; or None.
        """
        cdef Py_ssize_t at, weakest
        cdef Score covered = Score(0, 0), everything = Score(0, 0)
        cdef double highest, confidence, cost = 0
        cdef bint pays
        with nogil:
            self.label, self.n_kept = label, n_conditions
            for at in range(n_conditions):
                self.depths[at], self.kept[at] = at, &self.failing[at, 0]
                self.gained[at], cost = Score(0, 0), cost + self.bits[at]
            for at in range(self.class_weights.shape[0]):
                self.add_row(&everything, at, self.class_weights[at])
            self.start_counting()
            while True:
                self.count_near_misses(&covered)
                pays = self.theory_share * (cost - lgamma(self.n_kept + 1) / M_LN2) <= (
                    spread_of(everything.right, everything.wrong)
                    - spread_of(covered.right, covered.wrong)
                    - spread_of(everything.right - covered.right, everything.wrong - covered.wrong)
                ) + SLACK
                weakest, highest = 0, 0
                for at in range(self.n_kept):
                    confidence = confidence_of(plus(covered, self.gained[at]))
                    if confidence >= highest - ROUNDING:
                        weakest, highest = at, confidence
                if self.n_kept == 1 or (pays and highest < confidence_of(covered) - ROUNDING):
                    break
                covered = plus(covered, self.gained[weakest])
                cost -= self.bits[self.depths[weakest]]
                self.drop(weakest)
                poll_interrupts(&self.unpolled, self.n_kept * self.n_words)
        if not pays:
            return None
        return [self.depths[at] for at in range(self.n_kept)], cost, covered.right, covered.wrong

    def list_rows(self):
        """The rows that the last rule covers."""
        cdef int32_t[::1] rows = np.empty(len(self.classes), np.int32)
        cdef Py_ssize_t word, n = 0
        cdef uint64_t covered
        for word in range(self.n_words):
            covered = ~self.fails_one[word]
            while covered:
                rows[n], n = 64 * word + lowest_bit(covered), n + 1
                covered &= covered - 1
        return np.array(rows[:n])

    cdef void drop(self, Py_ssize_t place) noexcept nogil:
        cdef Py_ssize_t at
        self.n_kept -= 1
        for at in range(place, self.n_kept):
            self.depths[at], self.kept[at] = self.depths[at + 1], self.kept[at + 1]
            self.gained[at] = self.gained[at + 1]

    cdef void start_counting(self) noexcept nogil:
        """Only the padding counts as counted."""
        cdef Py_ssize_t word, n_rows = self.classes.shape[0]
        for word in range(self.n_words):
            self.counted[word] = 0 if word < n_rows // 64 else ~<uint64_t>0
        self.counted[n_rows // 64] <<= n_rows % 64

    cdef void count_near_misses(self, Score* covered) noexcept nogil:
        """Add the rows that have come to fail at most one condition."""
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
                self.add_rows(self.gained + at, word, found)
                new, at = new ^ found, at + 1

    cdef inline void add_rows(self, Score* score, Py_ssize_t word, uint64_t rows) noexcept nogil:
        cdef Py_ssize_t row
        while rows:
            row = 64 * word + lowest_bit(rows)
            self.add_row(score, self.classes[row], self.weights[row])
            rows &= rows - 1

    cdef inline void add_row(self, Score* score, Py_ssize_t label, double weight) noexcept nogil:
        cdef double right = weight * (label == self.label)
        score.right += right
        if self.costs is not None:
            weight, right = weight * self.costs[label, self.label], 0
        score.wrong += weight - right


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
