"""Score the splits that one column allows at a node, from its contingency table.

`SplitScorer.score_split` computes the information gain and the split information of every split.
The other methods find the best split of one kind, and return it as a `Candidate`.

A gain is the decrease in weighted entropy divided by the node's whole weight, so distributed
missing values lower it. In the split information, missing values count as one more branch, whether
or not they are distributed.
"""

cimport cython
from libc.math cimport log2, sqrt

from treelearn._train.multiway.information cimport ROUNDING, TOLERANCE, at_least, xlogx

cdef Candidate NOT_FOUND = Candidate(NO_CANDIDATE, -1, 0, 0, 0, 0, 0, 0)
# An association is significant if it is this many standard deviations above that of chance.
cdef double MIN_DEVIATIONS = 3.5


@cython.final
cdef class SplitScorer:
    """The scorer of one column at a time, at the node that its table has open."""

    def __init__(self, ContingencyTable table, settings):
        self.table, self.min_branch = table, settings.min_branch_weight
        self.distributes_missing = settings.distributes_missing
        self.penalises_cuts = settings.penalises_cuts
        self.is_c45, self.is_c50 = settings.algorithm == "c4.5", settings.algorithm == "c5.0"

    cdef bint open(self, int column) noexcept nogil:
        """Tabulate a column, and return whether it has at least two groups to separate."""
        if not self.table.tabulate(column):
            return False
        cdef Py_ssize_t n_known = self.table.n_known
        self.column, self.missing_decrease = column, 0
        self.n_counted = n_known if self.distributes_missing else self.table.n_groups
        if self.n_counted > n_known:
            self.missing_decrease = (
                self.table.pool_groups(0, n_known + 1)
                - self.table.pool_groups(n_known, n_known + 1)
            )
        self.known_entropy = self.table.pool_groups(0, n_known)
        self.known_weight = self.counted_weight = self.table.pooled_weight
        if self.n_counted > n_known:
            self.missing_decrease -= self.known_entropy
            self.counted_weight = self.table.weight
        return self.n_counted > 1

    cdef Candidate score_split(
        self, CandidateKind kind, double branch_entropy, double weight_terms
    ) noexcept nogil:
        """Return a candidate with the information gain and the split information of a split.

        The two numbers are sums over the branches for known values: `branch_entropy` of
        their weighted entropies, and `weight_terms` of xlogx of their weights.
        """
        cdef Candidate candidate = Candidate(kind, self.column, 0, 0, 3, 0, 0, 0)
        cdef double weight = self.table.weight
        cdef double decrease = self.missing_decrease + self.known_entropy - branch_entropy
        cdef double split_entropy = (
            xlogx(weight) - weight_terms - xlogx(self.table.missing_weight())
        )
        if decrease * self.counted_weight >= TOLERANCE * weight:
            candidate.gain = candidate.plain_gain = decrease / weight
        if split_entropy >= TOLERANCE:
            candidate.split_information = split_entropy / weight
        return candidate

    cdef Candidate score_categories(self) noexcept nogil:
        """Return the candidate that has a branch for each category."""
        cdef Py_ssize_t n_known = self.table.n_known
        cdef Candidate candidate = self.score_split(
            BY_CATEGORY,
            self.table.sum_entropies(0, n_known),
            self.table.sum_terms(self.table.group_weights, n_known),
        )
        candidate.n_branches = self.table.rows.n_ranks[self.column] + 1
        return candidate

    cdef Py_ssize_t count_large_groups(self) noexcept nogil:
        """Return the number of counted groups that reach the minimum weight of a branch."""
        cdef Py_ssize_t at, n = 0
        for at in range(self.n_counted):
            n += at_least(self.table.group_weights[at], self.min_branch)
        return n

    cdef Candidate find_best_cut(self, double min_side, bint is_numeric) noexcept nogil:
        """Return the cut of highest gain that leaves a weight of `min_side` on each side.

        The MDL correction then subtracts the bits needed to name it among the possible cuts.
        """
        cdef Py_ssize_t at, best = -1, n_cuts = 0, n_known = self.table.n_known
        if n_known < 2 or not at_least(self.known_weight, 2 * min_side):
            return NOT_FOUND
        cdef const double* entropies = self.table.find_cut_entropies(0, n_known)
        cdef const double* weights = self.table.group_weights
        cdef double margin = (TOLERANCE if self.is_c45 else ROUNDING) * self.table.weight
        cdef double to_beat = self.known_entropy - margin, low = 0, best_low = 0
        for at in range(n_known - 1):
            low += weights[at]
            if at_least(low, min_side) and at_least(self.known_weight - low, min_side):
                n_cuts += 1
                if entropies[at] < to_beat:
                    best, best_low, to_beat = at, low, entropies[at] - margin
        if best < 0:
            return NOT_FOUND
        cdef Candidate candidate = self.score_split(
            AT_CUT, entropies[best], xlogx(best_low) + xlogx(self.known_weight - best_low)
        )
        candidate.below, candidate.above = self.table.ranks[best], self.table.ranks[best + 1]
        if not self.penalises_cuts:
            return candidate
        cdef double n_charged = n_cuts
        if self.is_c50 and is_numeric:
            n_charged = self.count_charged_cuts(&candidate, n_cuts)
        candidate.gain -= log2(n_charged) / self.table.weight
        if candidate.gain - self.missing_decrease / self.table.weight >= TOLERANCE:
            return candidate
        return NOT_FOUND

    cdef double count_charged_cuts(
        self, const Candidate* candidate, Py_ssize_t n_cuts
    ) noexcept nogil:
        """Return the number of cuts by which C5.0 penalises a numeric split.

        A cut between two distant values is charged less, since few intervals of that width fit in
        the column's range at the node.
        """
        cdef const double* values = (
            self.table.rows.lowest + self.table.rows.value_start[self.column]
        )
        cdef double lowest = values[self.table.ranks[0]]
        cdef double highest = values[self.table.ranks[self.table.n_known - 1]]
        cdef double n_intervals = (
            (highest / 2 - lowest / 2) / (values[candidate.above] / 2 - values[candidate.below] / 2)
        )
        return n_intervals if n_intervals < n_cuts else n_cuts

    cdef Candidate find_best_category(self) noexcept nogil:
        """Return the split of one category from the others that has the highest gain ratio."""
        cdef Candidate candidate, best = NOT_FOUND
        cdef Py_ssize_t at, entry
        cdef double weight, rest, part, whole, entropy, terms
        cdef double class_terms = xlogx(self.known_weight) - self.known_entropy
        for at in range(self.table.n_known):
            weight = self.table.group_weights[at]
            rest = self.known_weight - weight
            if self.table.n_known < 2 or not at_least(min(weight, rest), self.min_branch):
                continue
            terms = xlogx(weight) + xlogx(rest)
            entropy = terms - class_terms
            for entry in range(self.table.first_entry[at], self.table.first_entry[at + 1]):
                part = self.table.entry_weights[entry]
                whole = self.table.pooled[self.table.entry_labels[entry]]
                entropy += xlogx(whole) - xlogx(part) - xlogx(whole - part)
            candidate = self.score_split(ONE_CATEGORY, entropy, terms)
            if best.kind == NO_CANDIDATE or gain_ratio(&candidate) > gain_ratio(&best) + TOLERANCE:
                best = candidate
                best.below = self.table.ranks[at]
        return best

    cdef Candidate try_missing_split(self, Candidate candidate) noexcept nogil:
        """Return the split of known from missing values if it is no worse, or else the candidate.

        That split is possible only where missing values have a branch of their own.
        """
        if self.n_counted == self.table.n_known or not at_least(
            min(self.known_weight, self.table.missing_weight()), self.min_branch
        ):
            return candidate
        cdef Candidate on_missing = self.score_split(
            KNOWN_OR_MISSING, self.known_entropy, xlogx(self.known_weight)
        )
        if on_missing.gain > 0 and gain_ratio(&on_missing) > gain_ratio(&candidate) - ROUNDING:
            return on_missing
        return candidate

    cdef double find_chi_square(self, Py_ssize_t* n_degrees) noexcept nogil:
        """Return Pearson's statistic for the table, and set its degrees of freedom."""
        cdef Py_ssize_t at, entry
        cdef double part, total = 0
        for at in range(self.table.n_groups):
            for entry in range(self.table.first_entry[at], self.table.first_entry[at + 1]):
                part = self.table.entry_weights[entry]
                total += (part / self.table.group_weights[at]) * (
                    part / self.table.totals[self.table.entry_labels[entry]]
                )
        n_degrees[0] = (self.table.n_groups - 1) * (self.table.n_labels - 1)
        return self.table.weight * (total - 1)

    cdef double find_real_fraction(self, double dispersion) noexcept nogil:
        """Return the fraction of Pearson's statistic that chance does not explain, if significant.

        Chance is a random permutation of the labels. The statistic then has the mean and variance
        of Haldane and Dawson, which hold however small the categories are. A weight of `dispersion`
        counts as one row.
        """
        cdef double n = self.table.weight / dispersion
        cdef double k = self.table.n_groups, c = self.table.n_labels
        if n < max(k, c, 3) + 1:
            return 0
        cdef Py_ssize_t at, n_degrees
        cdef double statistic = self.find_chi_square(&n_degrees) / dispersion
        # These two measure how unequal the groups are, and how unequal the classes are.
        cdef double of_groups = -k * k, of_classes = -c * c
        for at in range(self.table.n_groups):
            of_groups += n / max(self.table.group_weights[at] / dispersion, 1)
        for at in range(self.table.n_labels):
            of_classes += n / max(self.table.totals[at] / dispersion, 1)
        of_groups, of_classes = max(of_groups, 0) / (n - 2), max(of_classes, 0) / (n - 2)
        cdef double variance = n * n / (n - 1) * of_groups * of_classes + 2 * n / (n - 3) * (
            max((k - 1) * (n - k) / (n - 1) - of_groups, 0)
            * max((c - 1) * (n - c) / (n - 1) - of_classes, 0)
        )
        cdef double excess = statistic - n_degrees * n / (n - 1)
        return excess / statistic if excess > MIN_DEVIATIONS * sqrt(variance) + TOLERANCE else 0
