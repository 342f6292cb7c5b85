"""Pruning that needs the rows: by estimated errors, or by the errors on rows held out."""

cimport cython
from libc.math cimport INFINITY, pow, sqrt
from libc.stdint cimport int32_t
from libc.stdlib cimport free
from libc.string cimport memset

from treelearn._train.multiway.row_cursor cimport (
    EXTRA, FIXED, REFIT, TRIAL, RowCursor, Frame, Mode, Span
)
from treelearn._train.multiway.grower cimport Grower
from treelearn._train.multiway.information cimport SLACK, find_majority, reaches, sum_of
from treelearn._train.multiway.tree cimport NUMERIC, WorkingNode, WorkingTree
from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._runtime.memory cimport Growable, reserve

import numpy as np
from scipy.special import ndtri

# A simpler tree is preferred unless it is estimated to make this many errors more.
cdef double TOLERATED_ERRORS = 0.1
# C5.0 raises no branch below the first share of its parent, and regrows one below the second.
cdef double MIN_RAISED_SHARE = 0.1
cdef double MIN_KEPT_SHARE = 0.95

# C5.0 interpolates the normal deviate in this table, by confidence.
_CONFIDENCES = [0, 0.001, 0.005, 0.01, 0.05, 0.1, 0.2, 0.4, 1]
_DEVIATES = [4.0, 3.09, 2.58, 2.33, 1.65, 1.28, 0.84, 0.25, 0]


@cython.final
cdef class ErrorBound:
    """An upper confidence limit on a leaf's errors."""

    cdef double confidence, deviate
    cdef bint is_c50

    def __init__(self, double confidence, bint is_c50):
        self.confidence, self.is_c50 = confidence, is_c50
        self.deviate = (
            np.interp(confidence, _CONFIDENCES, _DEVIATES) if is_c50 else -ndtri(confidence)
        )

    def __call__(self, double weight, double errors):
        return self.of(weight, errors)

    cdef double of(self, double weight, double errors) noexcept nogil:
        if weight < SLACK:
            return 0
        cdef double at_none, z = self.deviate, above = errors + 0.5
        if errors < SLACK or (errors < 1 - SLACK and (weight > 1 or not self.is_c50)):
            at_none = weight * (1 - pow(self.confidence, 1 / weight))
            return at_none + errors * (self.of(weight, 1) - at_none if errors >= SLACK else 0)
        if reaches(above, weight):
            return errors + max(weight - errors, 0) * (0.67 if self.is_c50 else 1)
        # Wilson's bound, with a continuity correction.
        return weight / (weight + z * z) * (
            above + z * z / 2 + z * sqrt(above * (1 - above / weight) + z * z / 4)
        )


@cython.final
cdef class Pruner:
    """From the leaves up, replace each subtree by a leaf or by a branch, if that is no worse."""

    cdef Grower grower
    cdef RowCursor descent
    cdef WorkingTree tree
    cdef ErrorBound bound
    cdef bint is_c50, raises, regrows
    # C5.0 judges a node's light branches as one leaf. These are their counts, by depth.
    cdef Growable light_counts
    # The depth of the subtree that is being pruned after it was regrown, or -1.
    cdef Py_ssize_t regrown_depth

    def __init__(self, Grower grower, settings):
        self.grower, self.descent, self.tree = grower, grower.descent, grower.tree
        self.is_c50, self.regrown_depth = settings.algorithm == "c5.0", -1
        self.bound = ErrorBound(settings.confidence, self.is_c50)
        self.raises, self.regrows = settings.raises_subtrees, settings.regrows

    def __dealloc__(self):
        free(self.light_counts.items)

    def prune(self, rows, weights):
        """Prune on the rows that a mask picks, which may be more than the tree was grown on."""
        cdef Span span = self.descent.load(rows, weights)
        with nogil:
            self.descent.record(0)
            if not self.tree.is_leaf(0):
                self.estimate_subtree(0, span, REFIT)

    cdef double estimate_leaf(self, const double* counts) noexcept nogil:
        cdef Py_ssize_t label = find_majority(counts, self.tree.n_classes)
        cdef double weight = sum_of(counts, self.tree.n_classes), errors = weight - counts[label]
        cdef const double* scales = self.descent.class_scales
        if scales == NULL:
            return self.bound.of(weight, errors)
        # The bound is on the number of errors, and each costs the other class's scale.
        errors /= scales[1 - label]
        return scales[1 - label] * self.bound.of(counts[label] / scales[label] + errors, errors)

    cdef inline double* light(self) noexcept nogil:
        return <double*>self.light_counts.items + (self.descent.depth - 1) * self.tree.n_classes

    cdef int enter(self, int node, Span span, Mode mode) except -1 nogil:
        self.descent.enter(node, span, mode)
        reserve(&self.light_counts, self.descent.depth, self.tree.n_classes * sizeof(double))
        memset(self.light(), 0, self.tree.n_classes * sizeof(double))
        return 0

    cdef double estimate_subtree(self, int node, Span span, Mode mode) except -1 nogil:
        """The estimated errors of a subtree on some rows. Unless this is a trial, prune it too."""
        cdef Py_ssize_t depth = self.descent.depth
        cdef double estimate
        cdef Frame frame
        self.enter(node, span, mode)
        while True:
            if self.descent.advance():
                self.visit(mode)
                continue
            estimate = self.descent.top().total + self.estimate_leaf(self.light())
            frame = self.descent.leave()
            if mode == REFIT:
                if self.simplify(frame.node, frame.span, &estimate):
                    self.enter(frame.node, frame.span, mode)
                    continue
                self.tree.twig(frame.node).estimate = estimate
                if self.descent.depth == self.regrown_depth:
                    self.regrown_depth = -1
            if self.descent.depth == depth:
                return estimate
            self.descent.top().total += estimate

    cdef int visit(self, Mode mode) except -1 nogil:
        cdef Py_ssize_t label
        cdef int node = self.descent.node
        if self.is_c50 and not reaches(self.descent.weight, self.grower.min_branch):
            for label in range(self.tree.n_classes):
                self.light()[label] += self.descent.counts[label]
            if mode == REFIT:
                self.tree.make_leaf(node)
        elif node < 0 or self.tree.is_leaf(node):
            self.descent.top().total += self.estimate_leaf(self.descent.counts)
        elif mode == EXTRA and self.descent.current_fork().n_rows == 0:
            self.descent.top().total += self.tree.twig(node).estimate
        else:
            self.enter(node, self.descent.attach(), mode)
        return 0

    cdef int simplify(self, int node, Span span, double* estimate) except -1 nogil:
        """Make a leaf of a node, or raise a branch to it. Tell whether it needs pruning again."""
        cdef double weight = self.tree.twig(node).weight
        cdef double as_leaf = self.estimate_leaf(self.tree.counts(node)), as_branch = INFINITY
        cdef int branch = self.choose_branch(node) if self.raises else -1
        self.mark_sharing(node)
        if branch >= 0:
            as_branch = self.estimate_raised(node, span, branch)
        if reaches(min(estimate[0], as_branch) + TOLERATED_ERRORS, as_leaf):
            self.tree.make_leaf(node)
            estimate[0] = as_leaf
            return False
        if not reaches(estimate[0] + TOLERATED_ERRORS, as_branch):
            return False
        self.tree.twig(node)[0] = self.tree.twig(branch)[0]
        self.tree.twig(node).weight = weight
        if self.regrows and self.regrown_depth < 0 and not reaches(
            self.tree.twig(branch).weight, MIN_KEPT_SHARE * weight
        ):
            self.regrown_depth = self.descent.depth
            self.grower.grow_below(node, span)
        return True

    cdef void mark_sharing(self, int node) noexcept nogil:
        cdef WorkingNode* twig = self.tree.twig(node)
        cdef int child
        twig.may_share = self.descent.may_share(twig.column)
        for child in range(twig.first_child, twig.first_child + twig.n_children):
            twig.may_share |= self.tree.twig(child).may_share and not self.tree.is_leaf(child)

    cdef double estimate_raised(self, int node, Span span, int branch) except -1 nogil:
        """The estimated errors of a branch on all of its parent's rows."""
        if self.tree.twig(branch).may_share or self.descent.may_share(self.tree.twig(node).column):
            return self.estimate_subtree(branch, span, TRIAL)
        # Its own rows would end where they are, so only the others need to descend.
        self.descent.set_aside(node, &span, branch)
        return self.estimate_subtree(branch, span, EXTRA)

    cdef int choose_branch(self, int node) noexcept nogil:
        """The child that might take a node's place, or -1."""
        cdef const WorkingNode* parent = self.tree.twig(node)
        cdef const WorkingNode* twig
        cdef int child, best = -1
        cdef double best_weight = 0
        for child in range(parent.first_child, parent.first_child + parent.n_children):
            twig = self.tree.twig(child)
            if not self.is_c50:
                if reaches(twig.weight, best_weight):
                    best, best_weight = child, twig.weight
            elif (
                twig.weight > best_weight + SLACK
                and not self.tree.is_leaf(child)
                and reaches(twig.weight, MIN_RAISED_SHARE * parent.weight)
                and (twig.column != parent.column or self.descent.roles[twig.column] != NUMERIC)
            ):
                best, best_weight = child, twig.weight
        return -1 if best < 0 or self.tree.is_leaf(best) else best


cdef inline double count_misses(RowCursor descent, int node) noexcept nogil:
    """The weight of the rows last counted that a node's class gets wrong."""
    return descent.weight - descent.counts[descent.tree.majority(node)]


def prune_on_holdout(RowCursor descent, rows, weights):
    """Make a leaf of each subtree that does no better than a leaf on rows that it has not seen."""
    cdef WorkingTree tree = descent.tree
    cdef Span span = descent.load(rows, weights)
    cdef double[::1] as_leaf = np.empty(tree.n_twigs)
    cdef Frame frame
    cdef int node
    if tree.is_leaf(0):
        return
    with nogil:
        as_leaf[0] = count_misses(descent, 0)
        descent.enter(0, span, FIXED)
        while descent.depth:
            if not descent.advance():
                frame = descent.leave()
                if reaches(frame.total, as_leaf[frame.node]):
                    tree.make_leaf(frame.node)
                if descent.depth:
                    descent.top().total += min(frame.total, as_leaf[frame.node])
                continue
            node = descent.node
            if node < 0 or tree.is_leaf(node):
                descent.top().total += count_misses(
                    descent, descent.top().node if node < 0 else node
                )
            else:
                as_leaf[node] = count_misses(descent, node)
                descent.enter(node, descent.attach(), FIXED)


def gather_classes(const int32_t[::1] classes):
    """The rows in the order in which J48 gathers them by class, to deal them into folds."""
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
