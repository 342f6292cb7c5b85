"""Score the tests that one column allows at a node.

Gains are per unit of the node's whole weight, so shared rows lower them. In the split
information, missing values are a branch under either rule.
"""

cimport cython
from libc.math cimport log2

from treelearn._train.multiway.information cimport ROUNDING, SLACK, reaches, xlogx

cdef Offer NOTHING = Offer(NO_OFFER, -1, 0, 0, 0, 0, 0)


@cython.final
cdef class Scorer:
    def __init__(self, ContingencyTable tally, settings):
        self.tally, self.min_branch = tally, settings.min_branch_weight
        self.distributes_missing, self.penalises_cuts = settings.distributes_missing, settings.penalises_cuts
        self.is_c45, self.is_c50 = settings.algorithm == "c4.5", settings.algorithm == "c5.0"

    cdef bint open(self, int column) noexcept nogil:
        """ContingencyTable a column, and tell whether it has anything to split."""
        if not self.tally.group(column):
            return False
        cdef Py_ssize_t n_known = self.tally.n_known
        self.column, self.parting = column, 0
        self.n_counted = n_known if self.distributes_missing else self.tally.n_groups
        if self.n_counted > n_known:
            self.parting = self.tally.pool(0, n_known + 1) - self.tally.pool(n_known, n_known + 1)
        self.known_spread = self.tally.pool(0, n_known)
        self.known_weight = self.counted_weight = self.tally.pooled_weight
        if self.n_counted > n_known:
            self.parting -= self.known_spread
            self.counted_weight = self.tally.weight
        return self.n_counted > 1

    cdef Offer make_offer(
        self, OfferKind kind, double known_spread, double weight_terms
    ) noexcept nogil:
        """Score a test by the spread left in its known branches, and their weights' x log x."""
        cdef Offer offer = Offer(kind, self.column, 0, 0, 3, 0, 0)
        cdef double weight = self.tally.weight
        cdef double fall = self.parting + self.known_spread - known_spread
        cdef double split = xlogx(weight) - weight_terms - xlogx(self.tally.missing_weight())
        if fall * self.counted_weight >= SLACK * weight:
            offer.gain = fall / weight
        if split >= SLACK:
            offer.split_information = split / weight
        return offer

    cdef Offer by_category(self) noexcept nogil:
        cdef Py_ssize_t n_known = self.tally.n_known
        cdef Offer offer = self.make_offer(
            BY_CATEGORY,
            self.tally.sum_spreads(0, n_known),
            self.tally.sum_terms(self.tally.group_weights, n_known),
        )
        offer.n_branches = self.tally.rows.n_ranks[self.column] + 1
        return offer

    cdef Py_ssize_t count_heavy(self) noexcept nogil:
        """The number of groups that are large enough to be a branch."""
        cdef Py_ssize_t at, n = 0
        for at in range(self.n_counted):
            n += reaches(self.tally.group_weights[at], self.min_branch)
        return n

    cdef Offer at_cut(self, double min_side, bint is_numeric) noexcept nogil:
        """The cut of highest gain, which pays for having been chosen among many."""
        cdef Py_ssize_t at, best = -1, n_cuts = 0, n_known = self.tally.n_known
        if n_known < 2 or not reaches(self.known_weight, 2 * min_side):
            return NOTHING
        cdef const double* spreads = self.tally.spread_cuts(0, n_known)
        cdef const double* weights = self.tally.group_weights
        cdef double margin = (SLACK if self.is_c45 else ROUNDING) * self.tally.weight
        cdef double to_beat = self.known_spread - margin, low = 0, best_low = 0
        for at in range(n_known - 1):
            low += weights[at]
            if reaches(low, min_side) and reaches(self.known_weight - low, min_side):
                n_cuts += 1
                if spreads[at] < to_beat:
                    best, best_low, to_beat = at, low, spreads[at] - margin
        if best < 0:
            return NOTHING
        cdef Offer offer = self.make_offer(
            AT_CUT, spreads[best], xlogx(best_low) + xlogx(self.known_weight - best_low)
        )
        offer.below, offer.above = self.tally.ranks[best], self.tally.ranks[best + 1]
        if not self.penalises_cuts:
            return offer
        cdef double n_trials = n_cuts
        if self.is_c50 and is_numeric:
            n_trials = self.count_trials(&offer, n_cuts)
        offer.gain -= log2(n_trials) / self.tally.weight
        return offer if offer.gain - self.parting / self.tally.weight >= SLACK else NOTHING

    cdef double count_trials(self, const Offer* offer, Py_ssize_t n_cuts) noexcept nogil:
        """C5.0 charges less for a cut in a wide gap, since few such gaps fit the range."""
        cdef const double* values = (
            self.tally.rows.lowest + self.tally.rows.value_start[self.column]
        )
        cdef double lowest = values[self.tally.ranks[0]]
        cdef double highest = values[self.tally.ranks[self.tally.n_known - 1]]
        cdef double n_gaps = (
            (highest / 2 - lowest / 2) / (values[offer.above] / 2 - values[offer.below] / 2)
        )
        return n_gaps if n_gaps < n_cuts else n_cuts

    cdef Offer one_category(self) noexcept nogil:
        """The category whose test against all the others has the highest ratio."""
        cdef Offer offer, best = NOTHING
        cdef Py_ssize_t at, entry
        cdef double weight, rest, part, whole, spread, terms
        cdef double class_terms = xlogx(self.known_weight) - self.known_spread
        for at in range(self.tally.n_known):
            weight = self.tally.group_weights[at]
            rest = self.known_weight - weight
            if self.tally.n_known < 2 or not reaches(min(weight, rest), self.min_branch):
                continue
            terms = xlogx(weight) + xlogx(rest)
            spread = terms - class_terms
            for entry in range(self.tally.first_entry[at], self.tally.first_entry[at + 1]):
                part = self.tally.entry_weights[entry]
                whole = self.tally.pooled[self.tally.entry_labels[entry]]
                spread += xlogx(whole) - xlogx(part) - xlogx(whole - part)
            offer = self.make_offer(ONE_CATEGORY, spread, terms)
            if best.kind == NO_OFFER or ratio_of(&offer) > ratio_of(&best) + SLACK:
                best = offer
                best.below = self.tally.ranks[at]
        return best

    cdef Offer or_if_known(self, Offer offer) noexcept nogil:
        """Where missing values have a branch, that alone may be the better test."""
        if self.n_counted == self.tally.n_known or not reaches(
            min(self.known_weight, self.tally.missing_weight()), self.min_branch
        ):
            return offer
        cdef Offer plain = self.make_offer(IF_KNOWN, self.known_spread, xlogx(self.known_weight))
        if plain.gain > 0 and ratio_of(&plain) > ratio_of(&offer) - ROUNDING:
            return plain
        return offer

    cdef double find_chi_square(self, Py_ssize_t* freedom) noexcept nogil:
        """Pearson's statistic of groups by classes, and its degrees of freedom."""
        cdef Py_ssize_t at, entry
        cdef double part, total = 0
        for at in range(self.tally.n_groups):
            for entry in range(self.tally.first_entry[at], self.tally.first_entry[at + 1]):
                part = self.tally.entry_weights[entry]
                total += (part / self.tally.group_weights[at]) * (
                    part / self.tally.totals[self.tally.entry_labels[entry]]
                )
        freedom[0] = (self.tally.n_groups - 1) * (self.tally.n_labels - 1)
        return self.tally.weight * (total - 1)
