"""The thresholds of one node that may still be the best, as a queue of intervals.

An interval lies between two thresholds whose sides have known lower bounds. A threshold inside it
has all the left rows of the one below, and all the right rows of the one above, so neither of its
sides costs less than those. That gives ConTree's sub-interval pruning. Nor does a side cost less
than it does at the other end, minus the weight of the rows in between, which gives neighbourhood
pruning. The thresholds that these bounds leave are consecutive, so an interval only shrinks. Then
one of its thresholds is evaluated, which divides it in two.

With a minimum weight or size for leaves, adding rows can allow a split and so lower the cost. For a
side that gains rows, the interval then has the bound of the relaxed problem, which has no minimum.
That cost never falls as rows are added, and the minimum can only raise it.
"""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memmove, memset

from treelearn._runtime.memory cimport reserve
from treelearn._train.optimal.data_view cimport Entry, Threshold


cdef inline Bounds bound_between(const Interval* interval, int64_t position) noexcept nogil:
    return Bounds(
        position,
        max(interval.below.left, interval.above.left - (interval.above.position - position)),
        max(interval.above.right, interval.below.right - (position - interval.below.position)),
    )


cdef inline int32_t first_above(
    const Threshold* thresholds, int32_t first, int32_t last, int64_t weight
) noexcept nogil:
    """Return the first of some thresholds that sends more than `weight` left, or `last` + 1."""
    cdef int32_t half, n = last + 1 - first
    while n > 1:
        half = n >> 1
        first += half * (thresholds[first + half - 1].weight <= weight)
        n -= half
    return first + (thresholds[first].weight <= weight)


cdef int32_t first_above_size(DataView view, int32_t feature, int64_t size) noexcept nogil:
    """Return the first threshold of a feature that sends more than `size` left, or one past all."""
    cdef int32_t at = view.features[feature].threshold, entry = view.features[feature].entry
    while entry < view.features[feature + 1].entry:
        size -= view.sizes[view.entries[entry].row]
        if size < 0:
            break
        entry += 1
        at += entry == view.thresholds[at].stop
    return at


@cython.final
cdef class IntervalQueue:
    """A queue of intervals, and the candidates that were last chosen from it."""

    def __init__(self, objective, bint is_limited):
        self.shift = objective.shift
        if is_limited:
            self.min_leaf_weight = objective.min_leaf_weight
            self.min_leaf_size = objective.min_leaf_size

    def __dealloc__(self):
        free(self.queue.items)
        free(self.chosen.items)

    cdef int start(self, DataView view, int64_t shallower_cost) except -1 nogil:
        """Queue every feature, given the least cost of a tree of one less depth on the whole view.

        Each feature lies between the splits that send no row left and every row left.
        """
        cdef Bounds below = Bounds(0, 0, shallower_cost)
        cdef Bounds above = Bounds(view.weight << self.shift, shallower_cost, 0)
        cdef int64_t max_left_weight = view.weight - self.min_leaf_weight
        cdef int32_t i, first, last
        self.head = self.tail = self.n_candidates = 0
        for i in range(view.n_features):
            first, last = view.features[i].threshold, view.features[i + 1].threshold - 1
            if self.min_leaf_weight:
                first, last = (
                    first_above(view.thresholds, first, last, self.min_leaf_weight - 1),
                    first_above(view.thresholds, first, last, max_left_weight) - 1
                )
            if self.min_leaf_size:
                first = max(first, first_above_size(view, i, self.min_leaf_size - 1))
                last = min(last, first_above_size(view, i, view.size - self.min_leaf_size) - 1)
            self.push(Interval(i, first, last, below, above))
        return 0

    cdef Py_ssize_t choose(
        self, DataView view, int64_t upper_bound, Py_ssize_t batch_size, Py_ssize_t max_batches
    ) except -1 nogil:
        """Choose thresholds whose two sides may cost less than `upper_bound`, and count them.

        The last candidates must have been evaluated. Each interval gives its middle threshold, or
        several if that fills the last batch. The candidates of an interval are in ascending order.
        """
        cdef Py_ssize_t i, j, at, length, n_taken, n_wanted, n_intervals = 0, n = 0
        cdef Interval* interval
        cdef Bounds bounds
        self.divide_intervals()
        cdef Interval* waiting = <Interval*>self.queue.items
        cdef Interval* taken = waiting + self.head
        while self.head < self.tail and n_intervals < batch_size * max_batches:
            if self.shrink(view, waiting + self.head, upper_bound):
                taken[n_intervals] = waiting[self.head]
                n_intervals += 1
            self.head += 1
        n_wanted = (n_intervals + batch_size - 1) // batch_size * batch_size
        self.candidates = <Candidate*>reserve(&self.chosen, n_wanted, sizeof(Candidate))
        for i in range(n_intervals):
            interval = taken + i
            length = interval.last + 1 - interval.first
            n_taken = min(length, (n_wanted - n) // (n_intervals - i))
            for j in range(n_taken):
                at = interval.first + (2 * j + 1) * length // (2 * n_taken)
                bounds = bound_between(interval, view.thresholds[at].weight << self.shift)
                self.candidates[n] = Candidate(at, bounds, bounds, interval[0])
                n += 1
        self.n_candidates = n
        return n

    cdef int divide_intervals(self) except -1 nogil:
        """Queue the thresholds that lie beside and between the last candidates."""
        cdef Py_ssize_t i
        cdef const Candidate* chosen
        cdef Interval rest
        cdef Bounds as_above, as_below
        if 2 * self.head > self.tail:
            self.tail -= self.head
            memmove(
                self.queue.items, <Interval*>self.queue.items + self.head,
                self.tail * sizeof(Interval)
            )
            self.head = 0
        for i in range(self.n_candidates):
            chosen = self.candidates + i
            if i == 0 or chosen[-1].interval.first != chosen.interval.first:
                rest = chosen.interval
            as_above = as_below = chosen.bounds
            if self.min_leaf_weight or self.min_leaf_size:
                as_above.right, as_below.left = chosen.relaxed.right, chosen.relaxed.left
            self.push(
                Interval(rest.feature, rest.first, chosen.threshold - 1, rest.below, as_above)
            )
            rest.first, rest.below = chosen.threshold + 1, as_below
            if i + 1 == self.n_candidates or chosen[1].interval.first != chosen.interval.first:
                self.push(rest)
        return 0

    cdef int push(self, Interval interval) except -1 nogil:
        """Queue an interval, unless it is empty."""
        (<Interval*>reserve(&self.queue, self.tail + 1, sizeof(Interval)))[self.tail] = interval
        self.tail += interval.first <= interval.last
        return 0

    cdef bint shrink(self, DataView view, Interval* interval, int64_t upper_bound) noexcept nogil:
        """Drop the thresholds that cannot beat `upper_bound`, and return whether any is left."""
        cdef Bounds below = interval.below, above = interval.above
        cdef int64_t width = above.position - below.position
        if max(below.left + above.right, above.left + below.right - width) >= upper_bound:
            return False
        # The lower bound of a threshold is below the upper bound only between these two positions.
        cdef int64_t lowest = below.position + (below.left + below.right - upper_bound)
        cdef int64_t highest = above.position - (above.left + above.right - upper_bound)
        if lowest >= highest:
            return False
        cdef int32_t first = interval.first, last = interval.last
        lowest, highest = max(lowest, 0) >> self.shift, max(highest - 1, 0) >> self.shift
        interval.first = first_above(view.thresholds, first, last, lowest)
        interval.last = first_above(view.thresholds, first, last, highest) - 1
        return interval.first <= interval.last


cdef int64_t mark_left_rows(
    DataView view, const Candidate* candidates, Py_ssize_t n, uint32_t* goes_left
) noexcept nogil:
    """Set bit `i` of each row that candidate `i` sends left, and return the work done.

    Neighbouring candidates that ascend one feature are marked in one pass over it.
    """
    cdef Py_ssize_t i, first, stop, lane
    cdef int64_t work = view.n_rows // 8
    cdef const Entry* entries = view.entries
    cdef const Candidate* candidate
    cdef uint32_t bits = 0
    cdef bint continues
    memset(goes_left, 0, view.n_rows * sizeof(uint32_t))
    for lane in range(n - 1, -1, -1):
        candidate = candidates + lane
        bits |= <uint32_t>1 << lane
        continues = (
            lane > 0
            and candidate[-1].interval.feature == candidate.interval.feature
            and candidate[-1].threshold < candidate.threshold
        )
        if continues:
            first = view.thresholds[candidate[-1].threshold].stop
        else:
            first = view.features[candidate.interval.feature].entry
        stop = view.thresholds[candidate.threshold].stop
        for i in range(first, stop):
            goes_left[entries[i].row] |= bits
        work += (stop - first) // 2
        bits *= continues
    return work
