"""The search that gives new leaves their histograms and their best splits.

Two siblings are searched together. Threads take ranges of the active columns, and each column is
finished, subtracted from the parent and scored while its bins are in the cache. Every thread keeps
its own best split, and `is_better` merges those in a way that does not depend on timing.

In a sparse table, that pass only updates the gain bounds, and a second pass scores the columns
whose bounds are high enough. An exact search adds a last pass that looks inside the bins.
"""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy, memset

from treelearn._train.hist.gain_bounds cimport highest_gain, measure_bound
from treelearn._train.hist.bin_stats cimport Stats, SplitParams, add_gains, curvature_of, value_of
from treelearn._train.hist.histogram_pool cimport GainBound
from treelearn._train.hist.splits cimport is_better
from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._runtime.splitmix cimport draw_below

cdef enum:
    # The work on this many bins justifies a task of its own.
    BINS_PER_TASK = 1024
    # The overhead of a column costs as much as this many bins.
    BINS_PER_COLUMN = 16
    TASKS_PER_THREAD = 2
    # An edge lies in a gap if it is this many times as far from its neighbours as another edge is.
    GAP_RATIO = 16


cdef inline double measure_gap(const double* edges, Py_ssize_t at) noexcept nogil:
    """Return the distance from one of a column's edges to the nearest other."""
    return min(edges[at] - edges[at - 1] if at else INFINITY, edges[at + 1] - edges[at])


cdef double choose_edge(const double* edges, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    """Return the threshold of a cut that has only empty bins between two edges.

    It is the middle edge, unless one of the two lies in a gap, as the edge beside a sentinel does.
    The values of the empty bins then stay on their own side of that gap.
    """
    cdef Py_ssize_t middle = (first + last) // 2
    cdef double low = measure_gap(edges, first), high = measure_gap(edges, last)
    if max(low, high) > <double>GAP_RATIO * measure_gap(edges, (first + last + (low > high)) // 2):
        return edges[first if low > high else last]
    return edges[middle]


cdef void search_columns(void* context, Py_ssize_t task, int thread) noexcept nogil:
    (<LeafSearch>context).search_columns(task, thread)


cdef void search_bounded_columns(void* context, Py_ssize_t task, int thread) noexcept nogil:
    (<LeafSearch>context).search_bounded_columns(task, thread)


cdef void search_inside_bins(void* context, Py_ssize_t task, int thread) noexcept nogil:
    (<LeafSearch>context).search_inside_bins(task, thread)


@cython.final
cdef class LeafSearch:
    """The owner of the row stats, the partition and the histograms, which searches leaves."""

    def __init__(self, table, weights, sizes, settings, ThreadPool thread_pool):
        cdef Arena arena = Arena()
        self.arena, self.thread_pool = arena, thread_pool
        self.partition = DataPartition(table, thread_pool)
        self.row_stats = RowStats(
            table, weights, sizes, max(settings.min_leaf_size, 1), thread_pool
        )
        self.histogram_pool = HistogramPool(table, self.row_stats.n_planes, settings)
        self.histograms = HistogramBuilder(
            table, self.row_stats, settings.max_histogram_bytes, thread_pool
        )
        self.finder = SplitFinder(table, self.row_stats, settings, thread_pool.size)
        if table.raw is not None:
            self.exact = ExactSearch(table.raw, self.partition, self.histograms, self.finder)
        self.is_sparse = table.by_column is not None
        self.n_columns, self.max_features = len(table.scheme.n_bins), settings.max_features
        self.allowed = <int32_t*>arena.empty(self.n_columns, sizeof(int32_t))
        self.shuffled = <int32_t*>arena.empty(self.n_columns, sizeof(int32_t))
        for child in range(2):
            self.children[child] = ChildSearch(
                NULL,
                <uint8_t*>arena.empty(self.n_columns, sizeof(uint8_t)),
                <uint8_t*>arena.empty(self.n_columns, sizeof(uint8_t)),
                <SplitInfo*>arena.empty(thread_pool.size, sizeof(SplitInfo)),
            )

    cdef void allow(self, const int32_t[::1] columns, bint is_narrowed) noexcept:
        """Set the columns, in ascending order, that the next leaves may split on.

        `is_narrowed` tells whether their parent may have been allowed more columns.
        """
        self.n_allowed, self.is_narrowed = len(columns), is_narrowed
        memcpy(self.allowed, &columns[0], self.n_allowed * sizeof(int32_t))
        memcpy(self.shuffled, self.allowed, self.n_allowed * sizeof(int32_t))

    cdef int search_leaf(self, Leaf* leaf) except -1 nogil:
        """Search a leaf by summing its own rows, without a parent's histogram."""
        if not leaf.may_split:
            return 0
        leaf.histogram = self.histogram_pool.take()
        leaf.histogram.n_active = self.n_allowed
        memcpy(leaf.histogram.active, self.allowed, self.n_allowed * sizeof(int32_t))
        return self.build_and_search(leaf, NULL)

    cdef int search_siblings(self, Leaf* left, Leaf* right, Histogram* parent) except -1 nogil:
        """Search two new siblings. The larger one takes over the parent's histogram, if any."""
        cdef Leaf* small = left
        cdef Leaf* large = right
        if left.in_bag.stop - left.in_bag.start > right.in_bag.stop - right.in_bag.start:
            small, large = right, left
        # Columns are sampled for the left child first, whichever child has more rows.
        if self.depth_gains == NULL:
            self.sample_columns(&self.children[small != left])
            self.sample_columns(&self.children[small == left])
        if parent == NULL or not (left.may_split or right.may_split):
            self.histogram_pool.release(parent)
            self.search_leaf(small)
            self.children[0], self.children[1] = self.children[1], self.children[0]
            return self.search_leaf(large)
        if self.is_narrowed:
            self.keep_allowed(parent)
        small.histogram, large.histogram = self.histogram_pool.take(), parent
        small.histogram.n_active = parent.n_active
        memcpy(small.histogram.active, parent.active, parent.n_active * sizeof(int32_t))
        return self.build_and_search(small, large)

    cdef int search_again(self, Leaf* leaf) except -1 nogil:
        """Add the gains of an oblivious tree's unsplit leaf to those of the next depth."""
        cdef Py_ssize_t at
        if leaf.histogram == NULL:
            return self.search_leaf(leaf)
        for at in range(leaf.histogram.n_active):
            if self.is_sampled(&self.children[0], leaf.histogram.active[at]):
                self.add_depth_gains(leaf, leaf.histogram.active[at], 0)
        return 0

    cdef void keep_allowed(self, Histogram* histogram) noexcept nogil:
        """Deactivate the histogram's columns that are not allowed. Both lists are sorted."""
        cdef Py_ssize_t at, other = 0, n_active = 0
        for at in range(histogram.n_active):
            while other + 1 < self.n_allowed and self.allowed[other] < histogram.active[at]:
                other += 1
            histogram.active[n_active] = histogram.active[at]
            n_active += self.allowed[other] == histogram.active[at]
        histogram.n_active = n_active

    cdef int build_and_search(self, Leaf* summed, Leaf* sibling) except -1 nogil:
        """Sum one leaf's histogram, get any sibling's by subtraction, and search both."""
        cdef Py_ssize_t child, thread, n_rows = summed.in_bag.stop - summed.in_bag.start
        self.histograms.add_rows(
            summed.histogram, self.partition.rows + summed.in_bag.start, n_rows
        )
        self.children[0].leaf, self.children[1].leaf = summed, sibling
        for child in range(2):
            for thread in range(self.thread_pool.size):
                self.children[child].best[thread].gain = -1
                self.children[child].best[thread].column = -1
        self.run(search_columns, summed.histogram)
        for child in range(1 + (sibling != NULL)):
            self.finish_search(&self.children[child])
        return poll_interrupts(
            &self.unpolled, <Py_ssize_t>(n_rows * self.histograms.updates_per_row) // 8
        )

    cdef int run(self, Task task, const Histogram* histogram) except -1 nogil:
        """Run a pass over the active columns, divided into tasks for the thread pool."""
        cdef Py_ssize_t n_bins = histogram.n_active * (
            self.histograms.total_bins // self.n_columns + BINS_PER_COLUMN
        )
        self.n_tasks = max(
            1, min(TASKS_PER_THREAD * self.thread_pool.size, n_bins // BINS_PER_TASK)
        )
        self.thread_pool.run(self.n_tasks, task, <void*>self)
        return poll_interrupts(&self.unpolled, n_bins)

    cdef void sample_columns(self, ChildSearch* child) noexcept nogil:
        """Sample `max_features` of the allowed columns for one leaf, by a partial shuffle."""
        cdef Py_ssize_t at, other
        if self.max_features >= self.n_allowed:
            return
        memset(child.is_sampled, 0, self.n_columns)
        for at in range(self.max_features):
            other = at + draw_below(&self.random_state, self.n_allowed - at)
            self.shuffled[at], self.shuffled[other] = self.shuffled[other], self.shuffled[at]
            child.is_sampled[self.shuffled[at]] = True

    cdef void search_columns(self, Py_ssize_t task, int thread) noexcept nogil:
        """Finish one task's columns in both histograms, and score them or update their bounds."""
        cdef Leaf* summed = self.children[0].leaf
        cdef Histogram* parent = self.children[1].leaf.histogram if self.children[1].leaf else NULL
        cdef Py_ssize_t at, index, column, panel = -1, n_active = summed.histogram.n_active
        cdef ChildSearch* child
        for at in range(
            self.histograms.task_start(n_active * task // self.n_tasks),
            self.histograms.task_start(n_active * (task + 1) // self.n_tasks),
        ):
            column = summed.histogram.active[at]
            if self.histograms.defers_panels and self.histograms.panel_of[column] != panel:
                panel = self.histograms.panel_of[column]
                self.histograms.add_deferred(panel, thread)
            self.histograms.finish_column(column, parent)
            for index in range(1 + (parent != NULL)):
                child = &self.children[index]
                if child.leaf.may_split and self.is_sparse:
                    self.set_gain_bound(child.leaf, column, thread)
                elif child.leaf.may_split:
                    child.is_active[at] = self.try_column(child, column, thread)

    cdef void set_gain_bound(self, Leaf* leaf, Py_ssize_t column, int thread) noexcept nogil:
        """Update a sparse column's gain bound, which is infinite where the formula fails."""
        if (
            self.ignores_gain_bounds or self.finder.scheme.n_categories[column] >= 0
            or self.is_multivalued(column)
        ):
            leaf.histogram.gain_bounds[column] = GainBound(INFINITY, 0)
            return
        leaf.histogram.gain_bounds[column] = measure_bound(
            leaf.histogram.stats + self.finder.scheme.bin_start[column],
            self.finder.scheme.n_bins[column], &leaf.params, self.finder.scratch[thread].ratings
        )

    cdef void search_bounded_columns(self, Py_ssize_t task, int thread) noexcept nogil:
        """Score one task's sparse columns, except those whose bound is below the best gain."""
        cdef ChildSearch* child = self.child
        cdef const Leaf* leaf = child.leaf
        cdef double abs_value = fabs(value_of(leaf.total, &leaf.params))
        cdef double curvature = curvature_of(leaf.total, &leaf.params)
        cdef Py_ssize_t at, column, n_active = leaf.histogram.n_active
        cdef GainBound bound
        for at in range(n_active * task // self.n_tasks, n_active * (task + 1) // self.n_tasks):
            column = leaf.histogram.active[at]
            bound = leaf.histogram.gain_bounds[column]
            child.is_active[at] = bound.sqrt_score >= 0 and (
                highest_gain(bound, abs_value, curvature, leaf.params.l2) < child.best[thread].gain
                or self.try_column(child, column, thread)
            )

    cdef void search_inside_bins(self, Py_ssize_t task, int thread) noexcept nogil:
        """Run the exact search on one task's multivalued columns."""
        cdef const Histogram* histogram = self.child.leaf.histogram
        cdef Py_ssize_t at, column, n_active = histogram.n_active
        for at in range(n_active * task // self.n_tasks, n_active * (task + 1) // self.n_tasks):
            column = histogram.active[at]
            if self.is_multivalued(column) and self.is_sampled(self.child, column):
                self.exact.try_inside_bins(
                    self.child.leaf, column, thread, self.child.best + thread
                )

    cdef bint try_column(self, ChildSearch* child, Py_ssize_t column, int thread) noexcept nogil:
        """Score a column if it was sampled, and return whether it stays active."""
        cdef const Leaf* leaf = child.leaf
        if not self.is_sampled(child, column):
            return True
        if self.depth_gains:
            return self.add_depth_gains(leaf, column, thread)
        return self.finder.try_column(
            column, self.histograms.read_column(leaf.histogram, column, leaf.total, thread),
            leaf.total, &leaf.params, thread, child.best + thread
        ) or self.is_multivalued(column)

    cdef bint add_depth_gains(self, const Leaf* leaf, Py_ssize_t column, int thread) noexcept nogil:
        """Add a leaf's gains in one column to `depth_gains`. Return whether any cut is allowed.

        Each cut of a categorical column separates one category from the rest.
        """
        cdef const Stats* bins = self.histograms.read_column(
            leaf.histogram, column, leaf.total, thread
        )
        cdef double* gains = self.depth_gains + self.finder.scheme.bin_start[column]
        cdef Py_ssize_t n_known = self.finder.scheme.n_bins[column], last = n_known - 1
        cdef SplitParams params = leaf.params
        cdef Stats nothing = Stats(0, 0)
        cdef double top = -1, other = -1, missing_alone = -1
        if self.finder.scheme.n_categories[column] >= 0:
            add_gains(bins + 1, n_known, nothing, leaf.total, &params, gains + 1, &top)
            return top >= 0
        # The last cut separates known from missing values, so no monotonic constraint applies to
        # it.
        if self.has_missing[column]:
            add_gains(bins + last, 1, nothing, leaf.total, &params, gains + last, &missing_alone)
        params.direction = self.finder.direction_of(column)
        # Without missing values, two more cuts are included that are never allowed. They make 255
        # bins fill a whole number of vectors.
        add_gains(
            bins, last if self.has_missing[column] else n_known + 1, nothing, leaf.total, &params,
            gains, &top
        )
        if self.has_missing[column]:
            gains += self.histograms.total_bins
            add_gains(bins, last, bins[n_known], leaf.total, &params, gains, &other)
        return max(top, other, missing_alone) >= 0

    cdef int finish_search(self, ChildSearch* child) except -1 nogil:
        """Run a leaf's remaining passes, set its split, and drop its inactive columns."""
        cdef Histogram* histogram = child.leaf.histogram
        cdef Py_ssize_t at, n_active = 0
        if not child.leaf.may_split:
            return 0
        self.child = child
        if self.is_sparse:
            self.run(search_bounded_columns, histogram)
        self.take_best(child)
        for at in range(histogram.n_active):
            histogram.active[n_active] = histogram.active[at]
            n_active += child.is_active[at]
        histogram.n_active = n_active
        if self.row_stats.n_planes > 1:
            for at in range(self.thread_pool.size):
                child.best[at] = child.leaf.split
            self.run(search_inside_bins, histogram)
            self.take_best(child)
        return 0

    cdef void take_best(self, ChildSearch* child) noexcept nogil:
        """Give the leaf the best of the splits that the threads found."""
        cdef SplitInfo* best = child.best
        cdef Py_ssize_t thread
        for thread in range(1, self.thread_pool.size):
            if child.best[thread].column >= 0 and is_better(
                child.best[thread].gain, child.best[thread].column, child.best[thread].tie_break,
                best
            ):
                best = child.best + thread
        child.leaf.split = best[0]

    cdef void prepare_partition(self, Leaf* leaf) noexcept nogil:
        """Compute the threshold of a leaf's split, and set the partition up to apply it."""
        cdef SplitInfo* split = &leaf.split
        if self.finder.scheme.n_categories[split.column] >= 0:
            split.threshold = 0
        elif self.partition.is_exact:
            split.threshold = self.exact.place_threshold(leaf)
        elif split.bin_above == self.finder.scheme.n_bins[split.column]:
            split.threshold = INFINITY
        else:
            split.threshold = choose_edge(
                self.finder.scheme.edges + self.finder.scheme.bin_start[split.column],
                split.bin_below, split.bin_above - 1
            )
        self.partition.set_split(split)
