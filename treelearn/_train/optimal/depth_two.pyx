"""Solve the last two levels of a tree without dividing the rows.

As in ConTree, one pass over each feature finds the best stump on both sides of a threshold. Here
that pass serves up to 32 thresholds at once, one in each lane of a vector. ``depth_two.h`` has its
loops.
"""

cimport cython
from libc.string cimport memset

from treelearn._train.optimal.data_view cimport Entry, Feature, Run, Threshold
from treelearn._train.optimal.intervals cimport Bounds
from treelearn._train.optimal.preorder cimport LEAF, STUMP, set_ids
from treelearn._train.optimal.work_counter cimport count_work


cdef extern from "treelearn/_train/optimal/depth_two.h" nogil:
    enum:
        TL_LINE
        TL_MAX_LIMITS

    void tl_fill_lanes(
        int n_lanes, const Lanes* lanes, void* totals, const uint32_t* goes_left,
        const int64_t* weights, const int32_t* labels, Py_ssize_t n_rows
    )
    void tl_scan_lanes(
        int n_lanes, const Lanes* lanes, const Entry* entries, Py_ssize_t first_entry,
        const Run* runs, Py_ssize_t n_runs
    )
    void tl_scan_lanes_limited(
        int n_lanes, const Lanes* lanes, const Entry* first, const Entry* stop,
        const int64_t* weights, const int32_t* labels, const Limit* limits, int n_limits
    )
    int64_t tl_read_lane(int n_lanes, const void* sums, Py_ssize_t index)


cdef enum:
    # The lanes of more rows than this miss the processor's caches, which makes a scan more work.
    CACHED_ROWS = 8192


@cython.final
cdef class DepthTwoSolver:
    """The scratch space of one thread for trees of depth one and two."""

    def __init__(self, objective, bint is_limited):
        cdef Arena arena = Arena()
        cdef Py_ssize_t n_rows = len(objective.rows), n_classes = objective.n_classes
        self.arena, self.shift, self.split_cost = arena, objective.shift, objective.split_cost
        if is_limited:
            self.min_leaf_weight = objective.min_leaf_weight
            self.min_leaf_size = objective.min_leaf_size
        self.size_totals = arena.empty(2 * n_classes, TL_LINE)
        self.lanes = Lanes(
            n_classes, arena.empty(n_rows, TL_LINE), arena.empty(2 * n_classes, TL_LINE),
            arena.zeros(4 * n_classes, TL_LINE), arena.empty(2, TL_LINE)
        )
        self.scans = <ClassScan*>arena.zeros(n_classes, sizeof(ClassScan))

    cdef int64_t find_stump(self, DataView view, Preorder* best, WorkCounter* work) except -1 nogil:
        """Return the cost of the best stump or leaf, and list it in `best`."""
        cdef int32_t[3] ids = [LEAF, LEAF, LEAF]
        cdef int64_t leaf_correct = 0
        cdef Py_ssize_t i
        for i in range(view.n_classes):
            leaf_correct = max(leaf_correct, view.class_weights[i])
        cdef Stump stump = Stump(leaf_correct, 0)
        for i in range(view.n_features):
            if self.min_leaf_weight or self.min_leaf_size:
                count_work(work, self.scan_limited(view, i, &stump))
            else:
                count_work(work, self.scan(view, i, &stump))
        if (stump.correct - leaf_correct) << self.shift <= self.split_cost:
            set_ids(best, ids, 1)
            return (view.weight - leaf_correct) << self.shift
        ids[0] = view.entries[stump.stop - 1].threshold >> 1
        set_ids(best, ids, 3)
        return ((view.weight - stump.correct) << self.shift) + self.split_cost

    cdef int64_t scan(self, DataView view, Py_ssize_t feature, Stump* best) noexcept nogil:
        """Improve `best` by the stumps of one feature, and return the work done.

        This is the scan of ``depth_two.h`` for one set of rows, which also keeps the thresholds.
        """
        cdef ClassScan* scan
        cdef const Run* run
        cdef Py_ssize_t i, label
        cdef int64_t passed = 0, most = 0, settled_most = 0
        cdef int32_t stop = 0
        for i in range(view.features[feature].run, view.features[feature + 1].run):
            run = view.runs + i
            scan = self.scans + (run.label >> 1)
            if settled_most - scan.before > scan.gain:
                scan.gain, scan.stop = settled_most - scan.before, stop
            scan.before += run.weight - passed
            passed, most = run.weight, max(most, scan.before)
            if run.label & 1:
                settled_most, stop = most, run.stop
        for label in range(view.n_classes):
            scan = self.scans + label
            if most - scan.before > scan.gain:
                scan.gain, scan.stop = most - scan.before, stop
            if scan.gain + view.class_weights[label] > best.correct:
                best[0] = Stump(scan.gain + view.class_weights[label], scan.stop)
            scan.before = scan.gain = 0
        return work_of_scan(view, feature, 0, 3, 0, 2)

    cdef int64_t scan_limited(self, DataView view, Py_ssize_t feature, Stump* best) noexcept nogil:
        """Do as `scan` does, with only the stumps whose leaves are both large enough."""
        cdef const Threshold* threshold
        cdef Py_ssize_t i, label, row, entry = view.features[feature].entry
        cdef int64_t most, most_after, size = 0
        for i in range(view.features[feature].threshold, view.features[feature + 1].threshold):
            threshold = view.thresholds + i
            while entry < threshold.stop:
                row, entry = view.entries[entry].row, entry + 1
                self.scans[view.labels[row]].before += view.weights[row]
                size += view.sizes[row]
            if min(size, view.size - size) < self.min_leaf_size:
                continue
            if min(threshold.weight, view.weight - threshold.weight) < self.min_leaf_weight:
                continue
            most = most_after = 0
            for label in range(view.n_classes):
                most = max(most, self.scans[label].before)
                most_after = max(most_after, view.class_weights[label] - self.scans[label].before)
            if most + most_after > best.correct:
                best[0] = Stump(most + most_after, threshold.stop)
        memset(self.scans, 0, view.n_classes * sizeof(ClassScan))
        return work_of_scan(view, feature, 2, 0, 2 + view.n_classes, 1)

    cdef int64_t evaluate(
        self, DataView view, Candidate* candidates, Py_ssize_t n, const uint32_t* goes_left,
        int64_t upper_bound, Preorder* best, WorkCounter* work
    ) except -1 nogil:
        """Set the bounds of each candidate to the costs of the best stump or leaf on its sides.

        Return the new upper bound. If it has fallen, `best` lists the tree that has that cost.
        """
        cdef int n_lanes = count_lanes(view)
        cdef const Feature* features = view.features
        cdef Py_ssize_t i, lane
        cdef int32_t[3] ids
        cdef Bounds* bounds
        cdef int64_t weight
        cdef int64_t per_entry = (
            1 + (view.n_rows > CACHED_ROWS) + 4 * (view.n_rows > 8 * CACHED_ROWS)
        )
        cdef Limit[TL_MAX_LIMITS] limits
        cdef int n_limits = self.fill_lanes(view, goes_left, limits)
        cdef int64_t per_threshold = 2 + 2 * n_limits + 3 * view.n_classes
        memset(self.lanes.correct, 0, 2 * TL_LINE)
        for i in range(view.n_features):
            if n_limits:
                tl_scan_lanes_limited(
                    n_lanes, &self.lanes, view.entries + features[i].entry,
                    view.entries + features[i + 1].entry, view.weights, view.labels,
                    limits, n_limits
                )
                count_work(work, work_of_scan(view, i, 3 + per_entry, 0, per_threshold, 4))
            else:
                tl_scan_lanes(
                    n_lanes, &self.lanes, view.entries, features[i].entry,
                    view.runs + features[i].run, features[i + 1].run - features[i].run
                )
                count_work(work, work_of_scan(view, i, per_entry, 5, 0, 4))
        count_work(work, (2 + per_entry) * view.n_rows + n * (60 + 2 * view.n_classes))
        for lane in range(n):
            bounds, i = &candidates[lane].bounds, candidates[lane].threshold
            weight, ids[0] = view.thresholds[i].weight, view.thresholds[i].id
            bounds.left = self.read_side(n_lanes, lane, weight, &ids[1])
            bounds.right = self.read_side(n_lanes, n_lanes + lane, view.weight - weight, &ids[2])
            if bounds.left + bounds.right + self.split_cost < upper_bound:
                upper_bound = bounds.left + bounds.right + self.split_cost
                set_ids(best, ids, 3)
        return upper_bound

    cdef int fill_lanes(
        self, DataView view, const uint32_t* goes_left, Limit* limits
    ) noexcept nogil:
        """Fill the lanes with the rows' weights. List the limits on leaves, and count them."""
        cdef int n_lanes = count_lanes(view), n_limits = 0
        cdef Lanes* lanes = &self.lanes
        if self.min_leaf_size:
            # Only the totals of the sizes are kept, since the weights then overwrite the table.
            tl_fill_lanes(
                n_lanes, lanes, self.size_totals, goes_left, view.sizes, view.labels, view.n_rows
            )
            limits[n_limits] = Limit(view.sizes, self.size_totals, self.min_leaf_size)
            n_limits += 1
        tl_fill_lanes(
            n_lanes, lanes, lanes.totals, goes_left, view.weights, view.labels, view.n_rows
        )
        if self.min_leaf_weight:
            limits[n_limits] = Limit(view.weights, lanes.totals, self.min_leaf_weight)
            n_limits += 1
        return n_limits

    cdef int64_t read_side(
        self, int n_lanes, Py_ssize_t index, int64_t weight, int32_t* id
    ) noexcept nogil:
        """Return the least cost of one side after the scans, and set `id` to `STUMP` or `LEAF`."""
        cdef int64_t heaviest = 0, correct = tl_read_lane(n_lanes, self.lanes.correct, index)
        cdef Py_ssize_t label
        for label in range(self.lanes.n_classes):
            heaviest = max(
                heaviest, tl_read_lane(n_lanes, self.lanes.totals, 2 * n_lanes * label + index)
            )
        cdef int64_t leaf_cost = (weight - heaviest) << self.shift
        cdef int64_t stump_cost = ((weight - correct) << self.shift) + self.split_cost
        id[0] = STUMP if stump_cost < leaf_cost else LEAF
        return min(leaf_cost, stump_cost)


cdef inline int64_t work_of_scan(
    DataView view, Py_ssize_t index, int64_t per_entry, int64_t per_run, int64_t per_threshold,
    int64_t per_class
) noexcept nogil:
    cdef const Feature* feature = view.features + index
    return (
        20
        + per_entry * (feature[1].entry - feature.entry)
        + per_run * (feature[1].run - feature.run)
        + per_threshold * (feature[1].threshold - feature.threshold)
        + per_class * view.n_classes
    )
