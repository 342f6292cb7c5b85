"""Find the best tree of a given depth for some rows. `Solver.solve` is the recursion.

Each thread has one solver for each depth, which keeps its buffers from call to call. A search has
an upper bound. If some tree costs less, the search finds the best one. Otherwise it returns a lower
bound, which prunes the neighbouring thresholds just as a cost does.

If leaves have a minimum weight or size, each solver has a relaxed one of its depth, which ignores
that. Its bounds rule out most thresholds, and only the others are searched with the minimum.
"""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from treelearn._runtime.memory cimport Growable, reserve
from treelearn._train.optimal.cache cimport Cache, CacheEntry, make_key
from treelearn._train.optimal.data_view cimport DataView, RowSetHash, Threshold
from treelearn._train.optimal.depth_two cimport DepthTwoSolver, count_lanes
from treelearn._train.optimal.intervals cimport Bounds, Candidate, IntervalQueue, mark_left_rows
from treelearn._train.optimal.preorder cimport LEAF, STUMP, Preorder, append_ids, ids_of, set_ids
from treelearn._train.optimal.work_counter cimport WorkCounter, count_work

import numpy as np

LEAF_ID, STUMP_ID = LEAF, STUMP

cdef enum:
    WORK_PER_LOOKUP = 150

# No tree costs as much as this, and sums of a few such costs do not overflow.
cdef int64_t UNBOUNDED = INT64_MAX // 8


@cython.final
cdef class Workspace:
    """What the solvers of one thread have in common."""

    cdef object objective
    cdef int shift
    cdef int64_t split_cost
    cdef WorkCounter work
    # The solvers only read the cache that all threads share, and store their results in their own.
    cdef Cache shared_cache, own_cache
    cdef int64_t[::1] class_weights

    def __init__(self, objective, Cache shared_cache):
        self.objective = objective
        self.shift, self.split_cost = objective.shift, objective.split_cost
        self.shared_cache = shared_cache
        self.class_weights = np.empty(objective.n_classes, np.int64)

    cdef void start(self, Cache own_cache, poll) noexcept:
        """Start to count work from zero. The caller must keep `poll` alive."""
        self.own_cache, self.work = own_cache, WorkCounter(0, 0, <PyObject*>poll)


@cython.final
cdef class Solver:
    """The search for trees of one depth. Only one thread at a time may use it."""

    cdef int depth
    cdef Solver shallower
    cdef Solver relaxed  # This is None unless this solver obeys limits on leaves.
    cdef DepthTwoSolver depth_two
    cdef Workspace space
    cdef IntervalQueue intervals
    cdef DataView child
    cdef Growable goes_left
    cdef Preorder best, first_side

    def __init__(self, Workspace space, Solver shallower, bint is_relaxed=False):
        """Make the solver whose trees are one deeper than those of `shallower`, or else stumps."""
        self.space, self.shallower = space, shallower
        self.depth = 1 if shallower is None else shallower.depth + 1
        objective = space.objective
        cdef bint is_limited = objective.has_leaf_limits and not is_relaxed
        if is_limited:
            self.relaxed = Solver(space, None if shallower is None else shallower.relaxed, True)
        self.depth_two = (
            DepthTwoSolver(objective, is_limited) if shallower is None else shallower.depth_two
        )
        self.intervals, self.child = IntervalQueue(objective, is_limited), DataView()

    def __dealloc__(self):
        free(self.goes_left.items)
        free(self.best.ids.items)
        free(self.first_side.ids.items)

    def solve_alone(self, DataView view, Cache cache, poll):
        """Return the work done, the least cost, and a tree of that cost."""
        cdef int64_t cost
        self.space.start(cache, poll)
        with nogil:
            cost = self.solve(view, view, 0, UNBOUNDED)
        return self.space.work.done, cost, self.list_best()

    def solve_batch(self, Rounds rounds, Py_ssize_t batch, int64_t upper_bound, Cache cache, poll):
        """Evaluate a batch of the current round, and return the work done, a cost and a tree.

        Unless the cost is below the upper bound, the tree means nothing.
        """
        cdef Py_ssize_t first = batch * rounds.batch_size
        cdef Py_ssize_t n = min(rounds.batch_size, rounds.intervals.n_candidates - first)
        cdef int64_t cost
        self.space.start(cache, poll)
        with nogil:
            cost = self.evaluate(rounds.view, rounds.intervals.candidates + first, n, upper_bound)
        return self.space.work.done, cost, self.list_best() if cost < upper_bound else []

    cdef list list_best(self):
        return [ids_of(&self.best)[i] for i in range(self.best.size)]

    cdef int64_t solve(
        self, DataView view, DataView parent, int64_t lower_bound, int64_t upper_bound
    ) except -1 nogil:
        """Return the least cost and list its tree in `best`, or else `upper_bound` or more.

        Either is a lower bound. Unless `view` is `parent`, it has yet to take its entries from it.
        """
        cdef RowSetHash key = make_key(view.hash, self.depth, self.relaxed is not None)
        if self.depth > 1:
            if self.look_up(key, &lower_bound):
                return lower_bound
            lower_bound = max(lower_bound, self.bound_by_classes(view))
            if lower_bound >= upper_bound:
                return lower_bound
        if view is not parent:
            count_work(&self.space.work, view.take_entries(parent))
        if self.depth == 1:
            return self.depth_two.find_stump(view, &self.best, &self.space.work)
        cdef int64_t cost = self.branch_and_bound(view, lower_bound, upper_bound)
        cdef Py_ssize_t n_ids = self.best.size if cost < upper_bound else 0
        self.space.own_cache.store(key, cost, ids_of(&self.best), n_ids)
        return cost

    cdef int64_t branch_and_bound(
        self, DataView view, int64_t lower_bound, int64_t upper_bound
    ) except -1 nogil:
        """Return the lesser of the least cost and `upper_bound`.

        Of trees that cost the same, the shallowest wins, and then the first that is evaluated.
        """
        cdef Py_ssize_t n, batch_size = self.count_batch_size(view)
        cdef int64_t cost = self.shallower.solve(view, view, lower_bound, UNBOUNDED)
        set_ids(&self.best, ids_of(&self.shallower.best), self.shallower.best.size)
        self.intervals.start(view, cost)
        cost = min(cost, upper_bound)
        while cost > max(lower_bound, self.bound_by_depth()):
            n = self.intervals.choose(view, cost - self.space.split_cost, batch_size, 1)
            if n == 0:
                break
            cost = self.evaluate(view, self.intervals.candidates, n, cost)
        return cost

    cdef inline Py_ssize_t count_batch_size(self, DataView view) noexcept nogil:
        return count_lanes(view) if self.depth == 2 else 1

    cdef int look_up(self, RowSetHash key, int64_t* lower_bound) except -1 nogil:
        """Raise a lower bound to the cached one, and return whether `best` now has that cost."""
        cdef const CacheEntry* entry = self.space.own_cache.find(key)
        cdef const Preorder* trees = &self.space.own_cache.trees
        if entry == NULL:
            entry, trees = self.space.shared_cache.find(key), &self.space.shared_cache.trees
        count_work(&self.space.work, WORK_PER_LOOKUP)
        if entry == NULL:
            return False
        lower_bound[0] = max(lower_bound[0], entry.lower_bound)
        set_ids(&self.best, ids_of(trees) + entry.first_id, entry.n_ids)
        return entry.n_ids > 0

    cdef inline int64_t bound_by_depth(self) noexcept nogil:
        """Return a lower bound for the trees that are too deep for the shallower solver."""
        return self.depth * self.space.split_cost

    cdef int64_t bound_by_classes(self, DataView view) except -1 nogil:
        """Return the lower bound that follows from each leaf predicting only one class."""
        cdef int64_t* remaining = &self.space.class_weights[0]
        cdef int64_t cost = (view.weight << self.space.shift) - self.space.split_cost
        cdef Py_ssize_t i, leaf, top
        memcpy(remaining, view.class_weights, view.n_classes * sizeof(int64_t))
        for leaf in range(min(view.n_classes, <int64_t>1 << self.depth)):
            top = 0
            for i in range(view.n_classes):
                top = i if remaining[i] > remaining[top] else top
            if leaf and remaining[top] << self.space.shift <= self.space.split_cost:
                break
            cost += self.space.split_cost - (remaining[top] << self.space.shift)
            remaining[top] = 0
            count_work(&self.space.work, 10 + 2 * view.n_classes)
        return cost

    cdef int64_t evaluate(
        self, DataView view, Candidate* candidates, Py_ssize_t n, int64_t upper_bound
    ) except -1 nogil:
        """Raise the bounds of a batch of candidates, and return the new upper bound.

        If it has fallen, `best` lists the tree that has that cost.
        """
        if self.relaxed is not None:
            if self.evaluate_relaxed(view, candidates, n, upper_bound) >= upper_bound:
                return upper_bound
        cdef uint32_t* goes_left = <uint32_t*>reserve(
            &self.goes_left, view.n_rows, sizeof(uint32_t)
        )
        count_work(&self.space.work, mark_left_rows(view, candidates, n, goes_left))
        if self.depth > 2:
            return self.evaluate_sides(view, candidates, upper_bound)
        return self.depth_two.evaluate(
            view, candidates, n, goes_left, upper_bound, &self.best, &self.space.work
        )

    cdef int64_t evaluate_relaxed(
        self, DataView view, Candidate* candidates, Py_ssize_t n, int64_t upper_bound
    ) except -1 nogil:
        """Do as `evaluate` does without the limits on leaves, and set the `relaxed` bounds too."""
        cdef Candidate* each
        cdef Bounds limited
        cdef Py_ssize_t i
        # The relaxed solver works on `bounds`, so the limited ones wait in `relaxed` meanwhile.
        for i in range(n):
            each = candidates + i
            each.relaxed = each.bounds
            each.bounds.left = each.interval.below.left
            each.bounds.right = each.interval.above.right
        cdef int64_t cost = self.relaxed.evaluate(view, candidates, n, upper_bound)
        for i in range(n):
            each = candidates + i
            limited = each.relaxed
            each.relaxed = each.bounds
            each.bounds.left = max(limited.left, each.relaxed.left)
            each.bounds.right = max(limited.right, each.relaxed.right)
        return cost

    cdef int64_t evaluate_sides(
        self, DataView view, Candidate* candidate, int64_t upper_bound
    ) except -1 nogil:
        """Search both sides of one candidate, the heavier first.

        Their upper bound is looser than this threshold needs, by the distance to the farther end of
        its interval. A failure to beat that bound then prunes the whole interval.
        """
        cdef Bounds* bounds = &candidate.bounds
        cdef const Threshold* thresholds = view.thresholds
        cdef int64_t weight = thresholds[candidate.threshold].weight
        cdef int64_t distance = max(
            weight - thresholds[candidate.interval.first].weight,
            thresholds[candidate.interval.last].weight - weight,
        )
        cdef int64_t limit = upper_bound - self.space.split_cost + (distance << self.space.shift)
        cdef bint is_left_first = 2 * weight >= view.weight
        cdef const Preorder* left = &self.first_side if is_left_first else &self.shallower.best
        cdef const Preorder* right = &self.shallower.best if is_left_first else &self.first_side
        self.solve_side(view, bounds, is_left_first, limit)
        set_ids(&self.first_side, ids_of(&self.shallower.best), self.shallower.best.size)
        self.solve_side(view, bounds, not is_left_first, limit)
        if bounds.left + bounds.right + self.space.split_cost >= upper_bound:
            return upper_bound
        cdef int32_t id = thresholds[candidate.threshold].id
        set_ids(&self.best, &id, 1)
        append_ids(&self.best, ids_of(left), left.size)
        append_ids(&self.best, ids_of(right), right.size)
        return bounds.left + bounds.right + self.space.split_cost

    cdef int solve_side(
        self, DataView view, Bounds* bounds, bint is_left, int64_t limit
    ) except -1 nogil:
        """Raise the bound of one side to its least cost, or until the two sides reach `limit`."""
        cdef int64_t* lower_bound = &bounds.left if is_left else &bounds.right
        cdef int64_t upper_bound = limit - (bounds.right if is_left else bounds.left)
        cdef const uint32_t* goes_left = <uint32_t*>self.goes_left.items
        if lower_bound[0] < upper_bound:
            count_work(&self.space.work, self.child.take_rows(view, goes_left, is_left))
            lower_bound[0] = self.shallower.solve(self.child, view, lower_bound[0], upper_bound)
        return 0


@cython.final
cdef class Rounds:
    """The loop of `Solver.branch_and_bound` as rounds of batches, which threads can evaluate."""

    cdef DataView view
    cdef IntervalQueue intervals
    cdef Py_ssize_t batch_size
    cdef int64_t split_cost, lower_bound

    def __init__(self, Solver solver, DataView view, int64_t shallower_cost, poll):
        solver.space.start(None, poll)
        self.view = view
        self.intervals = IntervalQueue(solver.space.objective, solver.relaxed is not None)
        self.batch_size, self.split_cost = solver.count_batch_size(view), solver.space.split_cost
        self.lower_bound = max(solver.bound_by_classes(view), solver.bound_by_depth())
        self.intervals.start(view, shallower_cost)

    def advance(self, int64_t upper_bound, Py_ssize_t max_batches):
        """Choose the next round, and return its number of batches, which is 0 at the end."""
        if upper_bound <= self.lower_bound:
            return 0
        cdef Py_ssize_t n = self.intervals.choose(
            self.view, upper_bound - self.split_cost, self.batch_size, max_batches
        )
        return (n + self.batch_size - 1) // self.batch_size
