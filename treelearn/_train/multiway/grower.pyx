"""Grow a working tree, depth first."""

cimport cython
from libc.math cimport INFINITY, floor

from treelearn._data.ranks.sorting cimport midpoint
from treelearn._train.multiway.split_selection cimport (
    choose_as_c45, choose_as_c50, choose_by_gain, find_c50_floor
)
from treelearn._train.multiway.row_cursor cimport GROW, Frame
from treelearn._train.multiway.information cimport SLACK, reaches
from treelearn._train.multiway.split_candidates cimport (
    AT_CUT, BY_CATEGORY, BY_SUBSETS, NO_OFFER, ONE_CATEGORY
)
from treelearn._train.multiway.tree cimport CUT, EACH_CATEGORY, NUMERIC, ORDERED, SUBSETS, WorkingNode
from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._runtime.seeded cimport draw_below

import numpy as np
from scipy.special import chdtrc

# A side of a numeric cut needs a tenth of an average class, but never more than this.
cdef double MAX_SIDE_DEMAND = 25
# C5.0 counts errors within this ratio of each other as equal.
cdef double NEARLY = 0.999


@cython.final
cdef class Grower:
    def __init__(self, RowCursor descent, columns, settings):
        cdef Arena arena = Arena()
        self.arena, self.descent, self.tree = arena, descent, descent.tree
        self.tally = ContingencyTable(descent, columns.ranks.n_ranks.max())
        self.scorer = Scorer(self.tally, settings)
        self.subsets = SubsetSearch(self.scorer, columns.max_categories)
        self.algorithm = {"id3": ID3, "c4.5": C45, "c5.0": C50}[settings.algorithm]
        self.max_depth = min(settings.max_depth or INFINITY, descent.rows.max_rows)
        self.max_features = settings.max_features or len(columns.roles)
        self.random_state = settings.seed
        self.min_branch = settings.min_branch_weight
        self.min_split = max(settings.min_split_weight, 2 * self.min_branch)
        self.leaves_per_weight = settings.leaves_per_weight
        self.significance = settings.significance or 0
        self.has_binary_splits, self.has_subsets = settings.has_binary_splits, settings.has_subsets
        self.filters_gains, self.collapses = settings.filters_gains, settings.collapses
        self.floor_share = min(max(columns.total_size // settings.n_classes / 500 - 1, 0), 1)
        self.is_many_valued = <const uint8_t*>arena.keep(columns.is_many_valued)
        candidates = np.flatnonzero(columns.roles).astype(np.int32)
        self.candidates, self.n_candidates = <int32_t*>arena.keep(candidates), len(candidates)
        self.offers = <Offer*>arena.empty(len(candidates), sizeof(Offer))
        self.draws = <int32_t*>arena.keep(np.arange(len(candidates), dtype=np.int32))

    def grow(self, rows, weights):
        """Grow the tree from its root, on the rows that a mask picks."""
        cdef Span span = self.descent.load(rows, weights)
        with nogil:
            self.descent.record(0)
            if self.may_split(0) and self.find_test(0, span):
                self.collapse(0, self.grow_below(0, span))

    cdef double grow_below(self, int node, Span span) except -1 nogil:
        """Grow anew all that lies below a node's test, and return the errors of its leaves."""
        cdef Py_ssize_t depth = self.descent.depth
        cdef Frame frame
        self.descent.enter(node, span, GROW)
        while True:
            if not self.descent.advance():
                frame = self.descent.leave()
                if self.descent.depth == depth:
                    return frame.total
                self.descent.top().total += self.collapse(frame.node, frame.total)
                continue
            node = self.descent.node
            self.tree.make_leaf(node)
            if self.may_split(node):
                span = self.descent.attach()
                if self.find_test(node, span):
                    self.descent.enter(node, span, GROW)
                    continue
            self.descent.top().total += self.tree.errors(node)

    cdef double collapse(self, int node, double errors_below) noexcept nogil:
        """Undo a subtree that corrects no errors, and return the errors that its parent sees."""
        cdef double errors = self.tree.errors(node)
        if self.algorithm == C50 and errors_below >= NEARLY * errors:
            self.tree.make_leaf(node)
            return errors
        if self.collapses and errors_below >= errors - 1e-3:
            self.tree.make_leaf(node)
        return errors_below

    cdef bint may_split(self, int node) noexcept nogil:
        cdef double weight = self.tree.twig(node).weight
        return (
            self.descent.depth < self.max_depth
            and reaches(weight, self.min_split)
            and self.tree.errors(node) > ((1 - NEARLY) * weight if self.algorithm == C50 else SLACK)
            and self.leaves_per_weight * weight >= 1.5
        )

    cdef int find_test(self, int node, Span span) except -1 nogil:
        """Give a node the best test, and tell whether there is one."""
        self.tally.open(span)
        self.collect_offers()
        cdef const Offer* best
        cdef double least_gain = 0
        if self.algorithm == ID3:
            best = choose_by_gain(self.offers, self.n_offers)
        elif self.algorithm == C45:
            best = choose_as_c45(self.offers, self.n_offers, self.is_many_valued)
        else:
            if self.filters_gains:
                least_gain = find_c50_floor(
                    self.offers, self.n_offers, self.tally.weight, self.floor_share
                )
            best = choose_as_c50(self.offers, self.n_offers, least_gain)
        if best:
            self.write_test(node, best)
        return best != NULL

    cdef int collect_offers(self) except -1 nogil:
        """List the offers in order of column. A column that is constant here uses up no draw."""
        cdef Py_ssize_t at, other, n_examined = 0, n = self.n_candidates
        cdef int32_t* draws = self.draws
        for at in range(n):
            self.offers[at].kind = NO_OFFER
        for at in range(n):
            if n_examined == self.max_features:
                break
            if self.max_features < n:
                other = at + draw_below(&self.random_state, n - at)
                draws[at], draws[other] = draws[other], draws[at]
            if self.scorer.open(self.candidates[draws[at]]):
                self.make_offer(self.offers + draws[at])
                n_examined += 1
                poll_interrupts(&self.descent.unpolled, self.tally.rows.n_rows)
        self.n_offers = 0
        for at in range(n):
            if self.offers[at].kind != NO_OFFER:
                self.offers[self.n_offers] = self.offers[at]
                self.n_offers += 1
        return poll_interrupts(&self.descent.unpolled, n)

    cdef int make_offer(self, Offer* offer) except -1 nogil:
        cdef int column = self.scorer.column
        cdef double tenth = 0.1 * self.scorer.known_weight / self.tree.n_classes
        if self.algorithm == ID3:
            if self.scorer.count_heavy() == self.scorer.n_counted and self.is_significant():
                offer[0] = self.scorer.by_category()
        elif self.descent.roles[column] == NUMERIC:
            offer[0] = self.scorer.or_if_known(
                self.scorer.at_cut(max(self.min_branch, min(tenth, MAX_SIDE_DEMAND)), True)
            )
        elif self.descent.roles[column] == ORDERED:
            offer[0] = self.scorer.or_if_known(self.scorer.at_cut(self.min_branch, False))
        elif self.has_binary_splits:
            offer[0] = self.scorer.or_if_known(self.scorer.one_category())
        elif self.has_subsets and self.tally.rows.n_ranks[column] > 2:
            self.subsets.search(offer)
            # The categories that are absent here count as one more branch.
            offer.n_branches += self.tally.n_known < self.tally.rows.n_ranks[column]
        elif self.scorer.count_heavy() >= 2:
            offer[0] = self.scorer.by_category()
        cdef double allowance = floor(self.leaves_per_weight * self.tally.weight + 0.5)
        if offer.kind != NO_OFFER and offer.n_branches > allowance + 1:
            offer.kind = NO_OFFER
        return 0

    cdef int is_significant(self) except -1 nogil:
        if self.significance == 0:
            return True
        cdef Py_ssize_t freedom
        cdef double statistic = self.scorer.find_chi_square(&freedom)
        with gil:
            return bool(chdtrc(freedom, statistic) < self.significance)

    cdef int write_test(self, int node, const Offer* offer) except -1 nogil:
        """Branches for categories and for missing values are added when the rows descend."""
        cdef Offer again
        cdef Py_ssize_t group
        if offer.kind == BY_CATEGORY:
            self.tree.set_test(node, EACH_CATEGORY, offer.column, 0)
        elif offer.kind == AT_CUT:
            self.tree.set_test(node, CUT, offer.column, 2)
            self.place_cut(self.tree.twig(node), offer)
        elif offer.kind == BY_SUBSETS:
            self.scorer.open(offer.column)
            self.subsets.search(&again)
            self.tree.set_test(node, SUBSETS, offer.column, self.subsets.number_branches())
            for group in range(self.tally.n_known):
                self.tree.add_key(node, self.tally.ranks[group], self.subsets.branch_of(group))
        else:
            self.tree.set_test(node, SUBSETS, offer.column, 1 + (offer.kind == ONE_CATEGORY))
            self.tree.twig(node).default_child = offer.kind == ONE_CATEGORY
            if offer.kind == ONE_CATEGORY:
                self.tree.add_key(node, offer.below, 0)
        return 0

    cdef void place_cut(self, WorkingNode* twig, const Offer* offer) noexcept nogil:
        """Find the midpoint, and the last rank of the whole table that lies at or below it."""
        if self.descent.roles[offer.column] == ORDERED:
            twig.cut = offer.above - 1
            return
        cdef const double* values = (
            self.tally.rows.lowest + self.tally.rows.value_start[offer.column]
        )
        cdef Py_ssize_t middle, low = offer.below, high = offer.above
        twig.threshold = midpoint(values[low], values[high])
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if values[middle] <= twig.threshold else (low, middle)
        twig.cut = low
