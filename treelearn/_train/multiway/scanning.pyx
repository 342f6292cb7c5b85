"""Examine whole columns outside any tree: for ID3's bins, for ``chance`` and for the measures.

A `ColumnScanner` opens all the rows as one node, and builds the contingency table of one column at
a time. The measures thus come from the same code that scores the splits of a tree.
"""

cimport cython
from libc.math cimport log2, pow
from libc.string cimport memset

from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._train.multiway.contingency_table cimport ContingencyTable
from treelearn._train.multiway.information cimport ROUNDING, xlogx
from treelearn._train.multiway.row_cursor cimport RowCursor
from treelearn._train.multiway.split_candidates cimport AT_CUT, NO_CANDIDATE, Candidate, SplitScorer
from treelearn._train.multiway.tree cimport NUMERIC, WorkingTree

import numpy as np


@cython.final
cdef class ColumnScanner:
    """The contingency table of each column over all the rows, and measures computed from it."""

    cdef RowCursor cursor
    cdef ContingencyTable table
    cdef SplitScorer scorer
    cdef readonly Py_ssize_t n_columns

    def __init__(self, columns, classes, weights, settings):
        self.cursor = RowCursor(WorkingTree(settings.n_classes), columns, classes, settings)
        self.table = ContingencyTable(self.cursor, columns.ranks.n_ranks.max())
        self.scorer = SplitScorer(self.table, settings)
        self.n_columns = len(columns.roles)
        self.table.open(self.cursor.load(np.ones(len(classes), bool), weights))

    def find_mdl_cuts(self, int column):
        """Return the last rank below each of Fayyad and Irani's cuts, in ascending order."""
        cdef Py_ssize_t first, stop, cut
        if not self.table.tabulate(column):
            return []
        cuts, stack = [], [(0, self.table.n_known)]
        while stack:
            first, stop = stack.pop()
            with nogil:
                cut = self.find_mdl_cut(first, stop)
                poll_interrupts(&self.cursor.unpolled, stop - first)
            if cut:
                cuts.append(self.table.ranks[cut - 1])
                stack += [(first, cut), (cut, stop)]
        return sorted(cuts)

    cdef Py_ssize_t find_mdl_cut(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        """Return the first group above the best cut in a range of groups.

        Return 0 if that cut gains fewer bits than it takes to describe.
        """
        if stop - first < 2:
            return 0
        cdef double n_classes, n_side_classes
        cdef double bits = -self.count_class_bits(first, stop, &n_classes)
        cdef double decrease = self.table.pool_groups(first, stop)
        cdef double weight = self.table.pooled_weight
        cdef const double* entropies = self.table.find_cut_entropies(first, stop)
        cdef Py_ssize_t at, best = 0
        for at in range(1, stop - first - 1):
            if entropies[at] < entropies[best] - ROUNDING * weight:
                best = at
        decrease -= entropies[best]
        cdef Py_ssize_t cut = first + best + 1
        bits += self.count_class_bits(first, cut, &n_side_classes)
        bits += self.count_class_bits(cut, stop, &n_side_classes)
        # This is log2(3**k - 2) for k classes, in a form that does not overflow.
        bits += n_classes * log2(3) + log2(1 - 2 * pow(3, -n_classes))
        bits += log2(max(weight - 1, 1))
        return cut if decrease > max(bits, 0) + ROUNDING * weight else 0

    cdef double count_class_bits(
        self, Py_ssize_t first, Py_ssize_t stop, double* n_classes
    ) noexcept nogil:
        """Count the classes in a range of groups, and return that times the entropy per row."""
        cdef double entropy = self.table.pool_groups(first, stop)
        cdef Py_ssize_t label
        n_classes[0] = 0
        for label in range(self.table.n_labels):
            n_classes[0] += self.table.pooled[label] > 0
        return n_classes[0] * entropy / self.table.pooled_weight

    def measure_real_fraction(self, int column, double dispersion):
        """Return the fraction of a nominal column's association that chance does not explain."""
        return self.scorer.find_real_fraction(dispersion) if self.scorer.open(column) else 0.0

    def measure_information(self, int column):
        """Return the information gain and the split information of a column's best split."""
        cdef Candidate candidate
        cdef double low
        if not self.scorer.open(column):
            return 0.0, self.measure_missing_split(column)
        if self.cursor.roles[column] == NUMERIC:
            candidate = self.scorer.find_best_cut(0, True)
        else:
            candidate = self.scorer.score_categories()
        if candidate.kind == NO_CANDIDATE:
            # No cut has any gain, so they all tie, and the lowest one is taken.
            low = self.table.group_weights[0]
            candidate = self.scorer.score_split(
                AT_CUT,
                self.scorer.known_entropy,
                xlogx(low) + xlogx(self.scorer.known_weight - low),
            )
        return candidate.gain, candidate.split_information

    cdef double measure_missing_split(self, int column):
        """Return the split information of separating only known values from missing ones."""
        if not self.table.tabulate(column):
            return 0
        cdef double weight = self.table.weight, missing = self.table.missing_weight()
        return (xlogx(weight) - xlogx(missing) - xlogx(weight - missing)) / weight

    def measure_gini_decrease(self, int column):
        """Return the decrease in Gini impurity that a column's best split brings."""
        if not self.scorer.open(column):
            return 0.0
        cdef Py_ssize_t group, first = 0, n_counted = self.scorer.n_counted
        cdef double purity = 0
        if self.cursor.roles[column] == NUMERIC:
            first, purity = self.table.n_known, self.find_purest_cut()
        for group in range(first, n_counted):
            purity += self.find_purity(group)
        self.table.pool_groups(0, n_counted)
        return max(purity - self.square_pooled() / self.table.pooled_weight, 0) / self.table.weight

    cdef double square_pooled(self) noexcept:
        """Return the sum of the squares of the pooled class counts."""
        cdef Py_ssize_t label
        cdef double total = 0
        for label in range(self.table.n_labels):
            total += self.table.pooled[label] * self.table.pooled[label]
        return total

    cdef double find_purity(self, Py_ssize_t group) noexcept:
        """Return a group's purity: its weight times the sum of its squared class fractions."""
        cdef Py_ssize_t entry
        cdef double total = 0
        for entry in range(self.table.first_entry[group], self.table.first_entry[group + 1]):
            total += self.table.entry_weights[entry] * self.table.entry_weights[entry]
        return total / self.table.group_weights[group]

    cdef double find_purest_cut(self) noexcept:
        """Return the highest summed purity of the two sides of any cut.

        The groups of known values must just have been pooled.
        """
        cdef Py_ssize_t group, entry, label
        cdef double* low = self.table.running
        cdef double part, low_weight = 0, low_squares = 0, high_squares = self.square_pooled()
        cdef double weight = self.table.pooled_weight, best = high_squares / weight
        memset(low, 0, self.table.n_labels * sizeof(double))
        for group in range(self.table.n_known - 1):
            for entry in range(self.table.first_entry[group], self.table.first_entry[group + 1]):
                label, part = self.table.entry_labels[entry], self.table.entry_weights[entry]
                low_squares += part * (2 * low[label] + part)
                high_squares -= part * (2 * (self.table.pooled[label] - low[label]) - part)
                low[label] += part
            low_weight += self.table.group_weights[group]
            if low_weight < weight * (1 - ROUNDING):
                best = max(best, low_squares / low_weight + high_squares / (weight - low_weight))
        return best
