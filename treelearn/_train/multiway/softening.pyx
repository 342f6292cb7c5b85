"""Widen each threshold over the values that the other side classifies about as well."""

cimport cython
from libc.math cimport isfinite, sqrt
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memset

from treelearn._data.ranks.sorting cimport rank_of, row_of
from treelearn._train.multiway.row_cursor cimport FIXED, RowCursor, Span
from treelearn._train.multiway.information cimport SLACK, find_majority
from treelearn._train.multiway.tree cimport CUT, NUMERIC, WorkingNode, WorkingTree
from treelearn._train.rows cimport Keys, NodeRows
from treelearn._runtime.memory cimport Arena


@cython.final
cdef class Softener:
    cdef Arena arena
    cdef RowCursor descent
    cdef WorkingTree tree
    cdef NodeRows rows
    cdef double* votes  # by row and class
    cdef uint8_t* is_wrong  # by row and side

    def __init__(self, RowCursor descent):
        self.arena, self.descent = Arena(), descent
        self.tree, self.rows = descent.tree, descent.rows
        self.votes = <double*>self.arena.zeros(
            self.rows.max_rows * self.tree.n_classes, sizeof(double)
        )
        self.is_wrong = <uint8_t*>self.arena.empty(2 * self.rows.max_rows, sizeof(uint8_t))

    def soften(self, rows, weights):
        cdef Span span = self.descent.load(rows, weights)
        with nogil:
            if not self.tree.is_leaf(0):
                self.visit(0, span)
            while self.descent.depth:
                if not self.descent.advance():
                    self.descent.leave()
                elif self.descent.node >= 0 and not self.tree.is_leaf(self.descent.node):
                    self.visit(self.descent.node, self.descent.attach())

    cdef int visit(self, int node, Span span) except -1 nogil:
        cdef WorkingNode* twig = self.tree.twig(node)
        if twig.test == CUT and self.descent.roles[twig.column] == NUMERIC:
            self.mark_errors(twig.first_child, span, 0)
            self.mark_errors(twig.first_child + 1, span, 1)
            self.find_bounds(twig, span)
        return self.descent.enter(node, span, FIXED)

    cdef int mark_errors(self, int node, Span span, int side) except -1 nogil:
        """Classify all of some rows by one subtree."""
        cdef Py_ssize_t place, row, depth = self.descent.depth, n_classes = self.tree.n_classes
        self.vote_or_enter(node, span)
        while self.descent.depth > depth:
            if not self.descent.advance():
                self.descent.leave()
            elif self.descent.node < 0:
                self.vote(self.descent.top().node, self.descent.attach())
            else:
                self.vote_or_enter(self.descent.node, self.descent.attach())
        for place in range(span.start, span.stop):
            row = self.rows.all_rows[place]
            self.is_wrong[2 * row + side] = self.descent.classes[row] != find_majority(
                self.votes + row * n_classes, n_classes
            )
            memset(self.votes + row * n_classes, 0, n_classes * sizeof(double))
        return 0

    cdef int vote_or_enter(self, int node, Span span) except -1 nogil:
        if self.tree.is_leaf(node):
            self.vote(node, span)
        elif span.start < span.stop:
            self.descent.enter(node, span, FIXED)
        return 0

    cdef void vote(self, int node, Span span) noexcept nogil:
        cdef Py_ssize_t place, label, n_classes = self.tree.n_classes
        cdef double weight = self.tree.twig(node).weight
        for place in range(span.start, span.stop if weight else span.start):
            for label in range(n_classes):
                self.votes[self.rows.all_rows[place] * n_classes + label] += (
                    self.descent.weights[place] * self.tree.counts(node)[label] / weight
                )

    cdef void find_bounds(self, WorkingNode* twig, Span span) noexcept nogil:
        cdef Keys keys
        self.rows.open(span.start, span.stop)
        if self.rows.is_sparse:
            self.rows.group_entries()
        self.rows.gather(twig.column, False, &keys)
        self.rows.sort(&keys)
        cdef Py_ssize_t at, n_low = 0, n_known = 0
        cdef uint32_t position, rank
        cdef double weight, known = 0, errors = 0
        for at in range(keys.n):
            position, rank = row_of(keys.items[at]), rank_of(keys.items[at])
            if rank < <uint32_t>self.rows.n_ranks[twig.column]:
                n_low, n_known = n_low + (rank <= twig.cut), n_known + 1
                weight = self.descent.weights[span.start + position]
                known += weight
                errors += weight * self.is_wrong[2 * self.rows.rows[position] + (rank > twig.cut)]
        if n_low == 0 or n_low == n_known:
            return
        cdef double deviation = sqrt(errors * max(1 - errors / known, 0))
        cdef double lower = self.walk(twig, &keys, n_low - 1, -1, deviation)
        cdef double upper = self.walk(twig, &keys, n_low, n_known, deviation)
        if isfinite(lower) and isfinite(upper):
            twig.lower, twig.upper = lower, upper

    cdef double walk(
        self, const WorkingNode* twig, const Keys* keys, Py_ssize_t at, Py_ssize_t end, double deviation
    ) noexcept nogil:
        """Go outward from the cut to the value at which the other side is clearly worse."""
        cdef const double* values = self.rows.lowest + self.rows.value_start[twig.column]
        cdef int side = end > at, step = 2 * side - 1
        cdef double weight, own = 0, other = 0
        cdef uint32_t rank, position
        while True:
            position, rank = row_of(keys.items[at]), rank_of(keys.items[at])
            weight = self.descent.weights[self.rows.start + position]
            own += weight * self.is_wrong[2 * self.rows.rows[position] + side]
            other += weight * self.is_wrong[2 * self.rows.rows[position] + 1 - side]
            at += step
            if at == end or not isfinite(values[rank_of(keys.items[at])]):
                return values[rank]
            if rank_of(keys.items[at]) != rank and other - own > min(own + 1, deviation) + SLACK:
                return values[rank]
