"""Grow a working tree, depth first.

The `RowCursor` holds the rows and the stack of open nodes. At each node, `find_split` collects one
candidate per column in an array, lets ``split_selection`` choose among them, and stores the winner
in the tree. `find_candidate` decides which kind of split each algorithm tries on a column.
"""

cimport cython
from libc.math cimport INFINITY, floor

from treelearn._data.ranks.sorting cimport midpoint
from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._runtime.splitmix cimport draw_below
from treelearn._train.multiway.information cimport TOLERANCE, at_least
from treelearn._train.multiway.row_cursor cimport GROW, Frame
from treelearn._train.multiway.split_candidates cimport (
    AT_CUT, BY_CATEGORY, BY_SUBSETS, NO_CANDIDATE, ONE_CATEGORY
)
from treelearn._train.multiway.split_selection cimport (
    choose_as_c45, choose_as_c50, choose_by_gain, find_c50_min_gain
)
from treelearn._train.multiway.tree cimport (
    CUT, EACH_CATEGORY, NUMERIC, ORDERED, SUBSETS, WorkingNode
)

import numpy as np
from scipy.special import chdtrc

# Each side of a numeric cut must weigh a tenth of an average class at the node, but that
# requirement is capped at this weight.
cdef double MIN_SIDE_CAP = 25
# C5.0 treats two weights as equal if their ratio reaches this.
cdef double C50_ERROR_RATIO = 0.999


@cython.final
cdef class Grower:
    """The builder of the tree that a cursor walks."""

    def __init__(self, RowCursor cursor, columns, settings, double dispersion):
        cdef Arena arena = Arena()
        self.arena, self.cursor, self.tree = arena, cursor, cursor.tree
        self.table = ContingencyTable(cursor, columns.ranks.n_ranks.max())
        self.scorer = SplitScorer(self.table, settings)
        self.subsets = SubsetSearch(self.scorer, columns.max_categories)
        self.algorithm = {"id3": ID3, "c4.5": C45, "c5.0": C50}[settings.algorithm]
        self.max_depth = min(settings.max_depth or INFINITY, cursor.rows.max_rows)
        self.max_features = settings.max_features or len(columns.roles)
        self.random_state = settings.seed
        self.min_branch = settings.min_branch_weight
        self.min_split = max(settings.min_split_weight, 2 * self.min_branch)
        self.leaves_per_weight = settings.leaves_per_weight
        self.significance = settings.significance or 0
        self.has_binary_splits, self.has_subsets = settings.has_binary_splits, settings.has_subsets
        self.filters_gains, self.collapses = settings.filters_gains, settings.collapses
        self.mdl_fraction = min(max(columns.total_size // settings.n_classes / 500 - 1, 0), 1)
        self.is_many_valued = <const uint8_t*>arena.keep(columns.is_many_valued)
        self.is_doubtful = <const uint8_t*>arena.keep(columns.is_doubtful)
        self.dispersion = dispersion
        usable_columns = np.flatnonzero(columns.roles).astype(np.int32)
        self.usable_columns = <int32_t*>arena.keep(usable_columns)
        self.n_usable = len(usable_columns)
        self.candidates = <Candidate*>arena.empty(len(usable_columns), sizeof(Candidate))
        self.column_order = <int32_t*>arena.keep(np.arange(len(usable_columns), dtype=np.int32))

    def grow(self, rows, weights):
        """Grow the tree from its root, on the rows that a mask picks."""
        cdef Span span = self.cursor.load(rows, weights)
        with nogil:
            self.cursor.store_counts(0)
            if self.may_split(0) and self.find_split(0, span):
                self.collapse(0, self.grow_below(0, span))

    cdef double grow_below(self, int node, Span span) except -1 nogil:
        """Grow everything below a node's split afresh, and return the errors of its leaves."""
        cdef Py_ssize_t depth = self.cursor.depth
        cdef Frame frame
        self.cursor.enter(node, span, GROW)
        while True:
            if not self.cursor.advance():
                frame = self.cursor.leave()
                if self.cursor.depth == depth:
                    return frame.total
                self.cursor.top().total += self.collapse(frame.node, frame.total)
                continue
            node = self.cursor.node
            self.tree.make_leaf(node)
            if self.may_split(node):
                span = self.cursor.branch_span()
                if self.find_split(node, span):
                    self.cursor.enter(node, span, GROW)
                    continue
            self.cursor.top().total += self.tree.errors(node)

    cdef double collapse(self, int node, double errors_below) noexcept nogil:
        """Undo a subtree that corrects no errors, and return the errors to add to its parent's."""
        cdef double errors = self.tree.errors(node)
        if self.algorithm == C50 and errors_below >= C50_ERROR_RATIO * errors:
            self.tree.make_leaf(node)
            return errors
        if self.collapses and errors_below >= errors - 1e-3:
            self.tree.make_leaf(node)
        return errors_below

    cdef bint may_split(self, int node) noexcept nogil:
        """Return whether a node is shallow, heavy and impure enough to be split."""
        cdef double weight = self.tree.node_at(node).weight
        return (
            self.cursor.depth < self.max_depth
            and at_least(weight, self.min_split)
            and self.tree.errors(node) > (
                (1 - C50_ERROR_RATIO) * weight if self.algorithm == C50 else TOLERANCE
            )
            and self.leaves_per_weight * weight >= 1.5
        )

    cdef int find_split(self, int node, Span span) except -1 nogil:
        """Give a node its best split, and return whether there is one."""
        self.table.open(span)
        self.collect_candidates()
        cdef const Candidate* best
        cdef double min_gain = 0
        if self.algorithm == ID3:
            best = choose_by_gain(self.candidates, self.n_candidates)
        elif self.algorithm == C45:
            best = choose_as_c45(self.candidates, self.n_candidates, self.is_many_valued)
        else:
            if self.filters_gains:
                min_gain = find_c50_min_gain(
                    self.candidates, self.n_candidates, self.table.weight, self.mdl_fraction
                )
            best = choose_as_c50(self.candidates, self.n_candidates, min_gain)
        if best:
            self.apply_split(node, best)
            self.tree.node_at(node).penalty = (best.plain_gain - best.gain) * self.table.weight
        return best != NULL

    cdef int collect_candidates(self) except -1 nogil:
        """List the node's candidates in column order.

        A column that is constant at the node does not count toward `max_features`.
        """
        cdef Py_ssize_t at, other, n_examined = 0, n = self.n_usable
        cdef int32_t* column_order = self.column_order
        for at in range(n):
            self.candidates[at].kind = NO_CANDIDATE
        for at in range(n):
            if n_examined == self.max_features:
                break
            if self.max_features < n:
                other = at + draw_below(&self.random_state, n - at)
                column_order[at], column_order[other] = column_order[other], column_order[at]
            if self.scorer.open(self.usable_columns[column_order[at]]):
                self.find_candidate(self.candidates + column_order[at])
                n_examined += 1
                poll_interrupts(&self.cursor.unpolled, self.table.rows.n_rows)
        self.n_candidates = 0
        for at in range(n):
            if self.candidates[at].kind != NO_CANDIDATE:
                self.candidates[self.n_candidates] = self.candidates[at]
                self.n_candidates += 1
        return poll_interrupts(&self.cursor.unpolled, n)

    cdef int find_candidate(self, Candidate* candidate) except -1 nogil:
        """Set the candidate to the best split of the scorer's open column, if it allows any."""
        cdef int column = self.scorer.column
        cdef double tenth = 0.1 * self.scorer.known_weight / self.tree.n_classes
        cdef double real_fraction = 1
        if self.is_doubtful[column]:
            real_fraction = self.scorer.find_real_fraction(self.dispersion)
            if real_fraction == 0:
                return 0
        if self.algorithm == ID3:
            if self.scorer.count_large_groups() == self.scorer.n_counted and self.is_significant():
                candidate[0] = self.scorer.score_categories()
        elif self.cursor.roles[column] == NUMERIC:
            candidate[0] = self.scorer.try_missing_split(
                self.scorer.find_best_cut(max(self.min_branch, min(tenth, MIN_SIDE_CAP)), True)
            )
        elif self.cursor.roles[column] == ORDERED:
            candidate[0] = self.scorer.try_missing_split(
                self.scorer.find_best_cut(self.min_branch, False)
            )
        elif self.has_binary_splits:
            candidate[0] = self.scorer.try_missing_split(self.scorer.find_best_category())
        elif self.has_subsets and self.table.rows.n_ranks[column] > 2:
            self.subsets.search(candidate)
            # The categories that are absent from this node count as one more branch.
            candidate.n_branches += self.table.n_known < self.table.rows.n_ranks[column]
        elif self.scorer.count_large_groups() >= 2:
            candidate[0] = self.scorer.score_categories()
        candidate.gain *= real_fraction
        cdef double max_leaves = floor(self.leaves_per_weight * self.table.weight + 0.5)
        if candidate.kind != NO_CANDIDATE and candidate.n_branches > max_leaves + 1:
            candidate.kind = NO_CANDIDATE
        return 0

    cdef int is_significant(self) except -1 nogil:
        """Return whether the open column passes ID3's chi-square test, if one was asked for."""
        if self.significance == 0:
            return True
        cdef Py_ssize_t n_degrees
        cdef double statistic = self.scorer.find_chi_square(&n_degrees)
        with gil:
            return bool(chdtrc(n_degrees, statistic) < self.significance)

    cdef int apply_split(self, int node, const Candidate* candidate) except -1 nogil:
        """Store a candidate in the tree as a node's split.

        The children for single categories and for missing values are added later, when the cursor
        enters the node.
        """
        cdef Candidate repeated
        cdef Py_ssize_t group
        if candidate.kind == BY_CATEGORY:
            self.tree.set_split(node, EACH_CATEGORY, candidate.column, 0)
        elif candidate.kind == AT_CUT:
            self.tree.set_split(node, CUT, candidate.column, 2)
            self.place_cut(self.tree.node_at(node), candidate)
        elif candidate.kind == BY_SUBSETS:
            # Later columns have overwritten this column's subsets, so the search is repeated.
            self.scorer.open(candidate.column)
            self.subsets.search(&repeated)
            self.tree.set_split(node, SUBSETS, candidate.column, self.subsets.number_branches())
            for group in range(self.table.n_known):
                self.tree.add_key(node, self.table.ranks[group], self.subsets.branch_of(group))
        else:
            self.tree.set_split(
                node, SUBSETS, candidate.column, 1 + (candidate.kind == ONE_CATEGORY)
            )
            self.tree.node_at(node).default_child = candidate.kind == ONE_CATEGORY
            if candidate.kind == ONE_CATEGORY:
                self.tree.add_key(node, candidate.below, 0)
        return 0

    cdef void place_cut(self, WorkingNode* split, const Candidate* candidate) noexcept nogil:
        """Set a split's threshold to the midpoint, and its cut to the last rank not above that.

        The cut may be a rank that does not occur at the node. An ordered column has no threshold.
        """
        if self.cursor.roles[candidate.column] == ORDERED:
            split.cut = candidate.above - 1
            return
        cdef const double* values = (
            self.table.rows.lowest + self.table.rows.value_start[candidate.column]
        )
        cdef Py_ssize_t middle, low = candidate.below, high = candidate.above
        split.threshold = midpoint(values[low], values[high])
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if values[middle] <= split.threshold else (low, middle)
        split.cut = low
