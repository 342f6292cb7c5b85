"""Look at whole columns, one at a time: to bin them for ID3, or to measure them."""

cimport cython
from libc.math cimport log2, pow
from libc.string cimport memset

from treelearn._train.multiway.row_cursor cimport RowCursor
from treelearn._train.multiway.information cimport ROUNDING, xlogx
from treelearn._train.multiway.split_candidates cimport AT_CUT, NO_OFFER, Offer, Scorer
from treelearn._train.multiway.contingency_table cimport ContingencyTable
from treelearn._train.multiway.tree cimport NUMERIC, WorkingTree
from treelearn._runtime.interrupts cimport poll_interrupts

import numpy as np


@cython.final
cdef class ColumnScanner:
    cdef RowCursor descent
    cdef ContingencyTable tally
    cdef Scorer scorer
    cdef readonly Py_ssize_t n_columns

    def __init__(self, columns, classes, weights, settings):
        self.descent = RowCursor(WorkingTree(settings.n_classes), columns, classes, settings)
        self.tally = ContingencyTable(self.descent, columns.ranks.n_ranks.max())
        self.scorer = Scorer(self.tally, settings)
        self.n_columns = len(columns.roles)
        self.tally.open(self.descent.load(np.ones(len(classes), bool), weights))

    def find_mdl_cuts(self, int column):
        """The last rank below each of Fayyad and Irani's cuts, in order."""
        cdef Py_ssize_t first, stop, cut
        if not self.tally.group(column):
            return []
        cuts, waiting = [], [(0, self.tally.n_known)]
        while waiting:
            first, stop = waiting.pop()
            with nogil:
                cut = self.find_mdl_cut(first, stop)
                poll_interrupts(&self.descent.unpolled, stop - first)
            if cut:
                cuts.append(self.tally.ranks[cut - 1])
                waiting += [(first, cut), (cut, stop)]
        return sorted(cuts)

    cdef Py_ssize_t find_mdl_cut(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        """The first group above the best cut, or 0 if that cut does not pay for its description."""
        if stop - first < 2:
            return 0
        cdef double n_classes, n_side_classes
        cdef double bits = -self.count_class_bits(first, stop, &n_classes)
        cdef double fall = self.tally.pool(first, stop), weight = self.tally.pooled_weight
        cdef const double* spreads = self.tally.spread_cuts(first, stop)
        cdef Py_ssize_t at, best = 0
        for at in range(1, stop - first - 1):
            if spreads[at] < spreads[best] - ROUNDING * weight:
                best = at
        fall -= spreads[best]
        cdef Py_ssize_t cut = first + best + 1
        bits += self.count_class_bits(first, cut, &n_side_classes)
        bits += self.count_class_bits(cut, stop, &n_side_classes)
        # The logarithm of 3**k - 2, in a form that does not overflow.
        bits += n_classes * log2(3) + log2(1 - 2 * pow(3, -n_classes))
        bits += log2(max(weight - 1, 1))
        return cut if fall > max(bits, 0) + ROUNDING * weight else 0

    cdef double count_class_bits(
        self, Py_ssize_t first, Py_ssize_t stop, double* n_classes
    ) noexcept nogil:
        """The entropy of some groups, times the number of their classes."""
        cdef double spread = self.tally.pool(first, stop)
        cdef Py_ssize_t label
        n_classes[0] = 0
        for label in range(self.tally.n_labels):
            n_classes[0] += self.tally.pooled[label] > 0
        return n_classes[0] * spread / self.tally.pooled_weight

    def measure_information(self, int column):
        """The gain and the split information of a column's test."""
        cdef Offer offer
        cdef double low
        if not self.scorer.open(column):
            return 0.0, self.measure_absence(column)
        if self.descent.roles[column] == NUMERIC:
            offer = self.scorer.at_cut(0, True)
        else:
            offer = self.scorer.by_category()
        if offer.kind == NO_OFFER:
            # No cut gains anything, so they all tie, and the lowest is taken.
            low = self.tally.group_weights[0]
            offer = self.scorer.make_offer(
                AT_CUT, self.scorer.known_spread, xlogx(low) + xlogx(self.scorer.known_weight - low)
            )
        return offer.gain, offer.split_information

    cdef double measure_absence(self, int column):
        """The split information of a test that parts only known values from missing ones."""
        if not self.tally.group(column):
            return 0
        cdef double weight = self.tally.weight, missing = self.tally.missing_weight()
        return (xlogx(weight) - xlogx(missing) - xlogx(weight - missing)) / weight

    def measure_gini_fall(self, int column):
        """The fall in Gini impurity that a column's test brings."""
        if not self.scorer.open(column):
            return 0.0
        cdef Py_ssize_t group, first = 0, n_counted = self.scorer.n_counted
        cdef double purity = 0
        if self.descent.roles[column] == NUMERIC:
            first, purity = self.tally.n_known, self.find_purest_cut()
        for group in range(first, n_counted):
            purity += self.find_purity(group)
        self.tally.pool(0, n_counted)
        return max(purity - self.square_pooled() / self.tally.pooled_weight, 0) / self.tally.weight

    cdef double square_pooled(self) noexcept:
        cdef Py_ssize_t label
        cdef double total = 0
        for label in range(self.tally.n_labels):
            total += self.tally.pooled[label] * self.tally.pooled[label]
        return total

    cdef double find_purity(self, Py_ssize_t group) noexcept:
        """The sum of a group's squared class shares, times its weight."""
        cdef Py_ssize_t entry
        cdef double total = 0
        for entry in range(self.tally.first_entry[group], self.tally.first_entry[group + 1]):
            total += self.tally.entry_weights[entry] * self.tally.entry_weights[entry]
        return total / self.tally.group_weights[group]

    cdef double find_purest_cut(self) noexcept:
        """The highest purity of two sides of the known groups, which have just been pooled."""
        cdef Py_ssize_t group, entry, label
        cdef double* low = self.tally.running
        cdef double part, low_weight = 0, low_squares = 0, high_squares = self.square_pooled()
        cdef double weight = self.tally.pooled_weight, best = high_squares / weight
        memset(low, 0, self.tally.n_labels * sizeof(double))
        for group in range(self.tally.n_known - 1):
            for entry in range(self.tally.first_entry[group], self.tally.first_entry[group + 1]):
                label, part = self.tally.entry_labels[entry], self.tally.entry_weights[entry]
                low_squares += part * (2 * low[label] + part)
                high_squares -= part * (2 * (self.tally.pooled[label] - low[label]) - part)
                low[label] += part
            low_weight += self.tally.group_weights[group]
            if low_weight < weight * (1 - ROUNDING):
                best = max(best, low_squares / low_weight + high_squares / (weight - low_weight))
        return best
