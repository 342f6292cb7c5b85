"""The two kinds of pruning that pass the rows down the tree again.

`Pruner` does error-based pruning. It estimates a leaf's errors on new data by its *pessimistic
error*, an upper confidence limit on its training errors. From the leaves up, it replaces a subtree
by a leaf, or by its largest branch (*subtree raising*), if that is estimated to be no worse.
`prune_on_holdout` does reduced-error pruning, which counts the errors on held-out rows instead.
Both rewrite the working tree in place, and sum each subtree's errors in the cursor's frames.

Where no row is distributed, `estimate_raised` sends only the other branches' rows down the raised
branch. That makes a C4.5 fit on 50,000 rows and 10 columns of 16 values 1.1 times as fast as
routing all the rows.
"""

cimport cython
from libc.math cimport INFINITY, pow, sqrt
from libc.stdint cimport int32_t
from libc.stdlib cimport free
from libc.string cimport memset

from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._runtime.memory cimport Growable, reserve
from treelearn._train.multiway.grower cimport Grower
from treelearn._train.multiway.information cimport TOLERANCE, at_least, find_majority, sum_of
from treelearn._train.multiway.row_cursor cimport (
    ESTIMATE, ESTIMATE_ADDED, PREDICT, REFIT, Frame, Mode, RowCursor, Span
)
from treelearn._train.multiway.tree cimport NUMERIC, WorkingNode, WorkingTree

import numpy as np
from scipy.special import ndtri

# A simpler tree is preferred unless it is estimated to make this many more errors.
cdef double TOLERATED_ERRORS = 0.1
# C5.0 does not raise a branch that has less than this fraction of its parent's weight.
cdef double MIN_RAISED_FRACTION = 0.1
# C5.0 regrows a raised branch that had less than this fraction of its parent's weight.
cdef double MIN_KEPT_FRACTION = 0.95

# C5.0 interpolates the normal deviate for a confidence factor in this table.
_CONFIDENCES = [0, 0.001, 0.005, 0.01, 0.05, 0.1, 0.2, 0.4, 1]
_DEVIATES = [4.0, 3.09, 2.58, 2.33, 1.65, 1.28, 0.84, 0.25, 0]


@cython.final
cdef class ErrorBound:
    """The pessimistic error of a leaf, as J48 or C5.0 computes it."""

    cdef double confidence, deviate
    cdef bint is_c50

    def __init__(self, double confidence, bint is_c50):
        self.confidence, self.is_c50 = confidence, is_c50
        self.deviate = (
            np.interp(confidence, _CONFIDENCES, _DEVIATES) if is_c50 else -ndtri(confidence)
        )

    def __call__(self, double weight, double errors):
        return self.estimate(weight, errors)

    cdef double estimate(self, double weight, double errors) noexcept nogil:
        """Return an upper confidence limit on the errors of a leaf of this weight."""
        if weight < TOLERANCE:
            return 0
        cdef double without_errors, z = self.deviate, corrected = errors + 0.5
        if errors < TOLERANCE or (errors < 1 - TOLERANCE and (weight > 1 or not self.is_c50)):
            # The binomial limit is exact for no errors, and is interpolated up to one error.
            without_errors = weight * (1 - pow(self.confidence, 1 / weight))
            return without_errors + errors * (
                self.estimate(weight, 1) - without_errors if errors >= TOLERANCE else 0
            )
        if at_least(corrected, weight):
            return errors + max(weight - errors, 0) * (0.67 if self.is_c50 else 1)
        # This is Wilson's bound, with a continuity correction.
        return weight / (weight + z * z) * (
            corrected + z * z / 2 + z * sqrt(corrected * (1 - corrected / weight) + z * z / 4)
        )


@cython.final
cdef class Pruner:
    """Error-based pruning with subtree raising, for the tree that a grower has grown."""

    cdef Grower grower
    cdef RowCursor cursor
    cdef WorkingTree tree
    cdef ErrorBound bound
    cdef bint is_c50, raises, regrows
    # C5.0 estimates the branches of a node that are below the minimum weight as one leaf. This
    # holds their pooled class counts, for each depth.
    cdef Growable light_counts
    # This is the depth of the regrown subtree that is being pruned, or -1. Nothing inside that
    # subtree is regrown again.
    cdef Py_ssize_t regrown_depth

    def __init__(self, Grower grower, settings):
        self.grower, self.cursor, self.tree = grower, grower.cursor, grower.tree
        self.is_c50, self.regrown_depth = settings.algorithm == "c5.0", -1
        self.bound = ErrorBound(settings.confidence, self.is_c50)
        self.raises, self.regrows = settings.raises_subtrees, settings.regrows

    def __dealloc__(self):
        free(self.light_counts.items)

    def prune(self, rows, weights):
        """Prune on the rows that a mask picks, which may be more than the tree was grown on."""
        cdef Span span = self.cursor.load(rows, weights)
        with nogil:
            self.cursor.store_counts(0)
            if not self.tree.is_leaf(0):
                self.estimate_subtree(0, span, REFIT)

    cdef double estimate_leaf(self, const double* counts) noexcept nogil:
        """Return the pessimistic error of a leaf with these class counts."""
        cdef Py_ssize_t label = find_majority(counts, self.tree.n_classes)
        cdef double weight = sum_of(counts, self.tree.n_classes), errors = weight - counts[label]
        cdef const double* scales = self.cursor.class_scales
        if scales == NULL:
            return self.bound.estimate(weight, errors)
        # The weights include the costs of two classes, but the bound applies to numbers of rows.
        # Each error then costs the scale of the minority class.
        errors /= scales[1 - label]
        return scales[1 - label] * self.bound.estimate(
            counts[label] / scales[label] + errors, errors
        )

    cdef inline double* light_counts_here(self) noexcept nogil:
        return <double*>self.light_counts.items + (self.cursor.depth - 1) * self.tree.n_classes

    cdef int enter(self, int node, Span span, Mode mode) except -1 nogil:
        self.cursor.enter(node, span, mode)
        reserve(&self.light_counts, self.cursor.depth, self.tree.n_classes * sizeof(double))
        memset(self.light_counts_here(), 0, self.tree.n_classes * sizeof(double))
        return 0

    cdef double estimate_subtree(self, int node, Span span, Mode mode) except -1 nogil:
        """Return the pessimistic error of a subtree on some rows. In REFIT mode, prune it too."""
        cdef Py_ssize_t depth = self.cursor.depth
        cdef double estimate
        cdef Frame frame
        self.enter(node, span, mode)
        while True:
            if self.cursor.advance():
                self.visit(mode)
                continue
            estimate = self.cursor.top().total + self.estimate_leaf(self.light_counts_here())
            frame = self.cursor.leave()
            if mode == REFIT:
                if self.simplify(frame.node, frame.span, &estimate):
                    self.enter(frame.node, frame.span, mode)
                    continue
                self.tree.node_at(frame.node).estimate = estimate
                if self.cursor.depth == self.regrown_depth:
                    self.regrown_depth = -1
            if self.cursor.depth == depth:
                return estimate
            self.cursor.top().total += estimate

    cdef int visit(self, Mode mode) except -1 nogil:
        """Add the current branch's estimate to its parent's total, or enter it to find that."""
        cdef Py_ssize_t label
        cdef int node = self.cursor.node
        if self.is_c50 and not at_least(self.cursor.weight, self.grower.min_branch):
            for label in range(self.tree.n_classes):
                self.light_counts_here()[label] += self.cursor.counts[label]
            if mode == REFIT:
                self.tree.make_leaf(node)
        elif node < 0 or self.tree.is_leaf(node):
            self.cursor.top().total += self.estimate_leaf(self.cursor.counts)
        elif mode == ESTIMATE_ADDED and self.cursor.current_branch().n_rows == 0:
            self.cursor.top().total += self.tree.node_at(node).estimate
        else:
            self.enter(node, self.cursor.branch_span(), mode)
        return 0

    cdef int simplify(self, int node, Span span, double* estimate) except -1 nogil:
        """Make a node a leaf, or raise a branch into its place, if that is no worse.

        Return True if a branch was raised, since the node must then be pruned again.
        """
        cdef double weight = self.tree.node_at(node).weight
        cdef double as_leaf = self.estimate_leaf(self.tree.counts(node)), as_branch = INFINITY
        cdef int branch = self.choose_branch(node) if self.raises else -1
        self.mark_fractional(node)
        if branch >= 0:
            as_branch = self.estimate_raised(node, span, branch)
        if at_least(min(estimate[0], as_branch) + TOLERATED_ERRORS, as_leaf):
            self.tree.make_leaf(node)
            estimate[0] = as_leaf
            return False
        if not at_least(estimate[0] + TOLERATED_ERRORS, as_branch):
            return False
        self.tree.node_at(node)[0] = self.tree.node_at(branch)[0]
        self.tree.node_at(node).weight = weight
        if self.regrows and self.regrown_depth < 0 and not at_least(
            self.tree.node_at(branch).weight, MIN_KEPT_FRACTION * weight
        ):
            self.regrown_depth = self.cursor.depth
            self.grower.grow_below(node, span)
        return True

    cdef void mark_fractional(self, int node) noexcept nogil:
        """Record whether a node's split, or any split below it, may distribute rows."""
        cdef WorkingNode* split = self.tree.node_at(node)
        cdef int child
        split.has_fractional = self.cursor.distributes_rows(split.column)
        for child in range(split.first_child, split.first_child + split.n_children):
            if self.tree.node_at(child).has_fractional and not self.tree.is_leaf(child):
                split.has_fractional = True

    cdef double estimate_raised(self, int node, Span span, int branch) except -1 nogil:
        """Return the pessimistic error of a branch on all of its parent's rows."""
        cdef int column = self.tree.node_at(node).column
        if self.tree.node_at(branch).has_fractional or self.cursor.distributes_rows(column):
            return self.estimate_subtree(branch, span, ESTIMATE)
        # The branch's own rows would reach the same leaves again, so only the others are routed.
        self.cursor.exclude_child(node, &span, branch)
        return self.estimate_subtree(branch, span, ESTIMATE_ADDED)

    cdef int choose_branch(self, int node) noexcept nogil:
        """Return the child that subtree raising may put in a node's place, or -1.

        C4.5 takes the heaviest child, unless it is a leaf. C5.0 takes the heaviest of those that
        are not leaves and do not cut the same numeric column as their parent.
        """
        cdef const WorkingNode* parent = self.tree.node_at(node)
        cdef const WorkingNode* current
        cdef int child, best = -1
        cdef double best_weight = 0
        for child in range(parent.first_child, parent.first_child + parent.n_children):
            current = self.tree.node_at(child)
            if not self.is_c50:
                if at_least(current.weight, best_weight):
                    best, best_weight = child, current.weight
            elif (
                current.weight > best_weight + TOLERANCE
                and not self.tree.is_leaf(child)
                and at_least(current.weight, MIN_RAISED_FRACTION * parent.weight)
                and not (
                    current.column == parent.column and self.cursor.roles[current.column] == NUMERIC
                )
            ):
                best, best_weight = child, current.weight
        return -1 if best < 0 or self.tree.is_leaf(best) else best


cdef inline double count_errors(RowCursor cursor, int node) noexcept nogil:
    """Return the weight of the rows last counted that are not of a node's majority class."""
    return cursor.weight - cursor.counts[cursor.tree.majority(node)]


def prune_on_holdout(RowCursor cursor, rows, weights):
    """Replace each subtree by a leaf if it does no better than a leaf on the held-out rows."""
    cdef WorkingTree tree = cursor.tree
    cdef Span span = cursor.load(rows, weights)
    cdef double[::1] as_leaf = np.empty(tree.n_nodes)
    cdef Frame frame
    cdef int node
    if tree.is_leaf(0):
        return
    with nogil:
        as_leaf[0] = count_errors(cursor, 0)
        cursor.enter(0, span, PREDICT)
        while cursor.depth:
            if not cursor.advance():
                frame = cursor.leave()
                if at_least(frame.total, as_leaf[frame.node]):
                    tree.make_leaf(frame.node)
                if cursor.depth:
                    cursor.top().total += min(frame.total, as_leaf[frame.node])
                continue
            node = cursor.node
            if node < 0 or tree.is_leaf(node):
                cursor.top().total += count_errors(
                    cursor, cursor.top().node if node < 0 else node
                )
            else:
                as_leaf[node] = count_errors(cursor, node)
                cursor.enter(node, cursor.branch_span(), PREDICT)


def gather_classes(const int32_t[::1] classes):
    """Return the rows grouped by class, in the order that J48 uses to divide them into folds."""
    order = np.arange(len(classes), dtype=np.int32)
    cdef int32_t[::1] rows = order
    cdef Py_ssize_t at, label, n_gathered = 0, unpolled = 0, n = len(classes)
    with nogil:
        while n_gathered < n:
            label = classes[rows[n_gathered]]
            for at in range(n_gathered, n):
                if classes[rows[at]] == label:
                    rows[at], rows[n_gathered] = rows[n_gathered], rows[at]
                    n_gathered += 1
            poll_interrupts(&unpolled, n)
    return order
