"""C5.0's soft thresholds, which blend both sides of a numeric split for values near it.

At each numeric split, all of the node's rows are classified by both subtrees. The threshold then
gets a lower and an upper bound, which enclose the values that the subtree of the other side
classifies about as well. The bounds are stored in the working tree.
"""

cimport cython
from libc.math cimport isfinite, sqrt
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memset

from treelearn._data.ranks.sorting cimport rank_of, row_of
from treelearn._runtime.memory cimport Arena
from treelearn._train.multiway.information cimport TOLERANCE, find_majority
from treelearn._train.multiway.row_cursor cimport PREDICT, RowCursor, Span
from treelearn._train.multiway.tree cimport CUT, NUMERIC, WorkingNode, WorkingTree
from treelearn._train.rows cimport Keys, NodeRows


@cython.final
cdef class Softener:
    """The search for the bounds of every threshold in a pruned tree."""

    cdef Arena arena
    cdef RowCursor cursor
    cdef WorkingTree tree
    cdef NodeRows rows
    # This matrix of rows by classes sums the votes of the leaves that each row reaches.
    cdef double* votes
    # This matrix of rows by the two sides says whether that side's subtree misclassifies the row.
    cdef uint8_t* is_wrong

    def __init__(self, RowCursor cursor):
        self.arena, self.cursor = Arena(), cursor
        self.tree, self.rows = cursor.tree, cursor.rows
        self.votes = <double*>self.arena.zeros(
            self.rows.max_rows * self.tree.n_classes, sizeof(double)
        )
        self.is_wrong = <uint8_t*>self.arena.empty(2 * self.rows.max_rows, sizeof(uint8_t))

    def soften(self, rows, weights):
        """Find the bounds of every threshold, from the rows that a mask picks."""
        cdef Span span = self.cursor.load(rows, weights)
        with nogil:
            if not self.tree.is_leaf(0):
                self.visit(0, span)
            while self.cursor.depth:
                if not self.cursor.advance():
                    self.cursor.leave()
                elif self.cursor.node >= 0 and not self.tree.is_leaf(self.cursor.node):
                    self.visit(self.cursor.node, self.cursor.branch_span())

    cdef int visit(self, int node, Span span) except -1 nogil:
        """Find a node's bounds if it has a threshold, and then enter it."""
        cdef WorkingNode* split = self.tree.node_at(node)
        if split.kind == CUT and self.cursor.roles[split.column] == NUMERIC:
            self.mark_errors(split.first_child, span, 0)
            self.mark_errors(split.first_child + 1, span, 1)
            self.find_bounds(split, span)
        return self.cursor.enter(node, span, PREDICT)

    cdef int mark_errors(self, int node, Span span, int side) except -1 nogil:
        """Classify the rows of a span by one subtree, and fill in one side of `is_wrong`."""
        cdef Py_ssize_t index, row, depth = self.cursor.depth, n_classes = self.tree.n_classes
        self.vote_or_enter(node, span)
        while self.cursor.depth > depth:
            if not self.cursor.advance():
                self.cursor.leave()
            elif self.cursor.node < 0:
                self.vote(self.cursor.top().node, self.cursor.branch_span())
            else:
                self.vote_or_enter(self.cursor.node, self.cursor.branch_span())
        for index in range(span.start, span.stop):
            row = self.rows.all_rows[index]
            self.is_wrong[2 * row + side] = self.cursor.classes[row] != find_majority(
                self.votes + row * n_classes, n_classes
            )
            memset(self.votes + row * n_classes, 0, n_classes * sizeof(double))
        return 0

    cdef int vote_or_enter(self, int node, Span span) except -1 nogil:
        if self.tree.is_leaf(node):
            self.vote(node, span)
        elif span.start < span.stop:
            self.cursor.enter(node, span, PREDICT)
        return 0

    cdef void vote(self, int node, Span span) noexcept nogil:
        """Add a node's class probabilities to each row's votes, times the row's weight."""
        cdef Py_ssize_t index, label, n_classes = self.tree.n_classes
        cdef double weight = self.tree.node_at(node).weight
        for index in range(span.start, span.stop if weight else span.start):
            for label in range(n_classes):
                self.votes[self.rows.all_rows[index] * n_classes + label] += (
                    self.cursor.weights[index] * self.tree.counts(node)[label] / weight
                )

    cdef void find_bounds(self, WorkingNode* split, Span span) noexcept nogil:
        """Set a split's `lower` and `upper`, once both sides of `is_wrong` are filled in."""
        cdef Keys keys
        self.rows.open(span.start, span.stop)
        if self.rows.is_sparse:
            self.rows.group_entries()
        self.rows.gather(split.column, False, &keys)
        self.rows.sort(&keys)
        cdef Py_ssize_t at, n_low = 0, n_known = 0
        cdef uint32_t position, rank
        cdef double weight, known = 0, errors = 0
        for at in range(keys.n):
            position, rank = row_of(keys.items[at]), rank_of(keys.items[at])
            if rank < <uint32_t>self.rows.n_ranks[split.column]:
                n_low, n_known = n_low + (rank <= split.cut), n_known + 1
                weight = self.cursor.weights[span.start + position]
                known += weight
                errors += weight * self.is_wrong[2 * self.rows.rows[position] + (rank > split.cut)]
        if n_low == 0 or n_low == n_known:
            return
        cdef double deviation = sqrt(errors * max(1 - errors / known, 0))
        cdef double lower = self.find_bound(split, &keys, n_low - 1, -1, deviation)
        cdef double upper = self.find_bound(split, &keys, n_low, n_known, deviation)
        if isfinite(lower) and isfinite(upper):
            split.lower, split.upper = lower, upper

    cdef double find_bound(
        self, const WorkingNode* split, const Keys* keys, Py_ssize_t at, Py_ssize_t end,
        double deviation
    ) noexcept nogil:
        """Scan outward from the cut, and return the value at which the other side is clearly worse.

        The scan runs over the sorted keys from `at` toward `end`, and stops at the last finite
        value.
        """
        cdef const double* values = self.rows.lowest + self.rows.value_start[split.column]
        cdef int side = end > at, step = 2 * side - 1
        cdef double weight, own = 0, other = 0
        cdef uint32_t rank, position
        while True:
            position, rank = row_of(keys.items[at]), rank_of(keys.items[at])
            weight = self.cursor.weights[self.rows.start + position]
            own += weight * self.is_wrong[2 * self.rows.rows[position] + side]
            other += weight * self.is_wrong[2 * self.rows.rows[position] + 1 - side]
            at += step
            if at == end or not isfinite(values[rank_of(keys.items[at])]):
                return values[rank]
            if rank_of(keys.items[at]) != rank and (
                other - own > min(own + 1, deviation) + TOLERANCE
            ):
                return values[rank]
