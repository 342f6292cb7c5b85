"""Give new leaves their histograms and their best splits."""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy, memset

from treelearn._train.hist.gain_bounds cimport bound_gain, measure_ceiling
from treelearn._train.hist.bin_stats cimport Cell, SplitParams, add_gains, curvature_of, value_of
from treelearn._train.hist.histogram_pool cimport Ceiling
from treelearn._train.hist.splits cimport beats
from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._runtime.seeded cimport draw_below

# The work that is worth a task of its own, in bins. A column costs a few more than it has.
cdef enum:
    BINS_PER_TASK = 1024
    BINS_PER_COLUMN = 16
    TASKS_PER_THREAD = 2


cdef void examine_columns(void* context, Py_ssize_t task, int thread) noexcept nogil:
    (<LeafSearch>context).examine_columns(task, thread)


cdef void sift_columns(void* context, Py_ssize_t task, int thread) noexcept nogil:
    (<LeafSearch>context).sift_columns(task, thread)


cdef void open_bins(void* context, Py_ssize_t task, int thread) noexcept nogil:
    (<LeafSearch>context).open_bins(task, thread)


@cython.final
cdef class LeafSearch:
    def __init__(self, table, weights, sizes, settings, ThreadPool thread_pool):
        cdef Arena arena = Arena()
        self.arena, self.thread_pool, self.rows = arena, thread_pool, LeafRows(table, thread_pool)
        self.cells = RowCells(table, weights, sizes, max(settings.min_leaf_size, 1), thread_pool)
        self.histogram_pool = HistogramPool(table, self.cells.n_planes, settings)
        self.histograms = Histograms(table, self.cells, settings.max_histogram_bytes, thread_pool)
        self.finder = SplitFinder(table, self.cells, settings, thread_pool.size)
        if table.raw is not None:
            self.exact = ExactCuts(table.raw, self.rows, self.histograms, self.finder)
        self.is_sparse = table.by_column is not None
        self.n_columns, self.max_features = len(table.common), settings.max_features
        self.allowed = <int32_t*>arena.empty(self.n_columns, sizeof(int32_t))
        self.shuffled = <int32_t*>arena.empty(self.n_columns, sizeof(int32_t))
        for side in range(2):
            self.sides[side] = Side(
                NULL,
                <uint8_t*>arena.empty(self.n_columns, sizeof(uint8_t)),
                <uint8_t*>arena.empty(self.n_columns, sizeof(uint8_t)),
                <Split*>arena.empty(thread_pool.size, sizeof(Split)),
            )

    cdef void allow(self, const int32_t[::1] columns, bint is_narrowed) noexcept:
        """Set the next leaves' columns, in order, and whether their parent may have had more."""
        self.n_allowed, self.is_narrowed = len(columns), is_narrowed
        memcpy(self.allowed, &columns[0], self.n_allowed * sizeof(int32_t))
        memcpy(self.shuffled, self.allowed, self.n_allowed * sizeof(int32_t))

    cdef int examine_alone(self, Leaf* leaf) except -1 nogil:
        """Examine a leaf that has no parent's histogram to start from."""
        if not leaf.may_split:
            return 0
        leaf.histogram = self.histogram_pool.take()
        leaf.histogram.n_live = self.n_allowed
        memcpy(leaf.histogram.live, self.allowed, self.n_allowed * sizeof(int32_t))
        return self.examine(leaf, NULL)

    cdef int examine_pair(self, Leaf* left, Leaf* right, Histogram* parent) except -1 nogil:
        """Examine two new siblings. The larger takes over the parent's histogram, if any."""
        cdef Leaf* small = left
        cdef Leaf* large = right
        if left.drawn.stop - left.drawn.start > right.drawn.stop - right.drawn.start:
            small, large = right, left
        # Columns are drawn left then right, whichever has more rows.
        if self.depth_gains == NULL:
            self.choose_columns(&self.sides[small != left])
            self.choose_columns(&self.sides[small == left])
        if parent == NULL or not (left.may_split or right.may_split):
            self.histogram_pool.give_back(parent)
            self.examine_alone(small)
            self.sides[0], self.sides[1] = self.sides[1], self.sides[0]
            return self.examine_alone(large)
        if self.is_narrowed:
            self.keep_allowed(parent)
        small.histogram, large.histogram = self.histogram_pool.take(), parent
        small.histogram.n_live = parent.n_live
        memcpy(small.histogram.live, parent.live, parent.n_live * sizeof(int32_t))
        return self.examine(small, large)

    cdef int examine_again(self, Leaf* leaf) except -1 nogil:
        """Add a leaf's gains to those of another level."""
        cdef Py_ssize_t at
        if leaf.histogram == NULL:
            return self.examine_alone(leaf)
        for at in range(leaf.histogram.n_live):
            if self.is_chosen(&self.sides[0], leaf.histogram.live[at]):
                self.add_to_depth(leaf, leaf.histogram.live[at], 0)
        return 0

    cdef void keep_allowed(self, Histogram* histogram) noexcept nogil:
        cdef Py_ssize_t at, other = 0, n_live = 0
        for at in range(histogram.n_live):
            while other + 1 < self.n_allowed and self.allowed[other] < histogram.live[at]:
                other += 1
            histogram.live[n_live] = histogram.live[at]
            n_live += self.allowed[other] == histogram.live[at]
        histogram.n_live = n_live

    cdef int examine(self, Leaf* summed, Leaf* sibling) except -1 nogil:
        cdef Py_ssize_t side, thread, n_rows = summed.drawn.stop - summed.drawn.start
        self.histograms.add_rows(
            summed.histogram, self.rows.rows + summed.drawn.start, n_rows, summed.depth == 0
        )
        self.sides[0].leaf, self.sides[1].leaf = summed, sibling
        for side in range(2):
            for thread in range(self.thread_pool.size):
                self.sides[side].best[thread].gain = -1
                self.sides[side].best[thread].column = -1
        self.run(examine_columns, summed.histogram)
        for side in range(1 + (sibling != NULL)):
            self.conclude(&self.sides[side])
        return poll_interrupts(
            &self.unpolled, <Py_ssize_t>(n_rows * self.histograms.updates_per_row) // 8
        )

    cdef int run(self, Task task, const Histogram* histogram) except -1 nogil:
        """Share out a pass over the live columns."""
        cdef Py_ssize_t n_bins = histogram.n_live * (
            self.histograms.n_cells // self.n_columns + BINS_PER_COLUMN
        )
        self.n_tasks = max(1, min(TASKS_PER_THREAD * self.thread_pool.size, n_bins // BINS_PER_TASK))
        self.thread_pool.run(self.n_tasks, task, <void*>self)
        return poll_interrupts(&self.unpolled, n_bins)

    cdef void choose_columns(self, Side* side) noexcept nogil:
        cdef Py_ssize_t at, other
        if self.max_features >= self.n_allowed:
            return
        memset(side.is_chosen, 0, self.n_columns)
        for at in range(self.max_features):
            other = at + draw_below(&self.random_state, self.n_allowed - at)
            self.shuffled[at], self.shuffled[other] = self.shuffled[other], self.shuffled[at]
            side.is_chosen[self.shuffled[at]] = True

    cdef void examine_columns(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Leaf* summed = self.sides[0].leaf
        cdef Histogram* parent = self.sides[1].leaf.histogram if self.sides[1].leaf else NULL
        cdef Py_ssize_t at, index, column, panel = -1, n_live = summed.histogram.n_live
        cdef Side* side
        for at in range(
            self.histograms.align(n_live * task // self.n_tasks),
            self.histograms.align(n_live * (task + 1) // self.n_tasks),
        ):
            column = summed.histogram.live[at]
            if self.histograms.defers_panels and self.histograms.panel_of[column] != panel:
                panel = self.histograms.panel_of[column]
                self.histograms.add_deferred(panel, thread)
            self.histograms.finish_column(column, parent)
            for index in range(1 + (parent != NULL)):
                side = &self.sides[index]
                if side.leaf.may_split and self.is_sparse:
                    self.set_ceiling(side.leaf, column, thread)
                elif side.leaf.may_split:
                    side.is_live[at] = self.try_column(side, column, thread)

    cdef void set_ceiling(self, Leaf* leaf, Py_ssize_t column, int thread) noexcept nogil:
        if self.has_own_rules or self.finder.scheme.n_categories[column] >= 0 or self.is_mixed(column):
            leaf.histogram.ceilings[column] = Ceiling(INFINITY, 0)
            return
        leaf.histogram.ceilings[column] = measure_ceiling(
            leaf.histogram.cells + self.finder.scheme.bin_start[column],
            self.finder.scheme.n_bins[column], &leaf.rules, self.finder.scratch[thread].ratings
        )

    cdef void sift_columns(self, Py_ssize_t task, int thread) noexcept nogil:
        """Try those columns of a sparse table whose ceiling is high enough."""
        cdef Side* side = self.side
        cdef const Leaf* leaf = side.leaf
        cdef double magnitude = fabs(value_of(leaf.total, &leaf.rules))
        cdef double curvature = curvature_of(leaf.total, &leaf.rules)
        cdef Py_ssize_t at, column, n_live = leaf.histogram.n_live
        cdef Ceiling ceiling
        for at in range(n_live * task // self.n_tasks, n_live * (task + 1) // self.n_tasks):
            column = leaf.histogram.live[at]
            ceiling = leaf.histogram.ceilings[column]
            side.is_live[at] = ceiling.root >= 0 and (
                bound_gain(ceiling, magnitude, curvature, leaf.rules.l2) < side.best[thread].gain
                or self.try_column(side, column, thread)
            )

    cdef void open_bins(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef const Histogram* histogram = self.side.leaf.histogram
        cdef Py_ssize_t at, column, n_live = histogram.n_live
        for at in range(n_live * task // self.n_tasks, n_live * (task + 1) // self.n_tasks):
            column = histogram.live[at]
            if self.is_mixed(column) and self.is_chosen(self.side, column):
                self.exact.try_inside(self.side.leaf, column, thread, self.side.best + thread)

    cdef bint try_column(self, Side* side, Py_ssize_t column, int thread) noexcept nogil:
        """Returns whether the column stays live."""
        cdef const Leaf* leaf = side.leaf
        if not self.is_chosen(side, column):
            return True
        if self.depth_gains:
            return self.add_to_depth(leaf, column, thread)
        return self.finder.try_column(
            column, self.histograms.read_column(leaf.histogram, column, leaf.total, thread),
            leaf.total, &leaf.rules, thread, side.best + thread
        ) or self.is_mixed(column)

    cdef bint add_to_depth(self, const Leaf* leaf, Py_ssize_t column, int thread) noexcept nogil:
        """A categorical column's cuts are one level against the rest. Returns if any is allowed."""
        cdef const Cell* bins = self.histograms.read_column(
            leaf.histogram, column, leaf.total, thread
        )
        cdef double* gains = self.depth_gains + self.finder.scheme.bin_start[column]
        cdef Py_ssize_t n_known = self.finder.scheme.n_bins[column], last = n_known - 1
        cdef SplitParams rules = leaf.rules
        cdef Cell nothing = Cell(0, 0)
        cdef double top = -1, other = -1, parted = -1
        if self.finder.scheme.n_categories[column] >= 0:
            add_gains(bins + 1, n_known, nothing, leaf.total, &rules, gains + 1, &top)
            return top >= 0
        if self.has_missing[column]:
            add_gains(bins + last, 1, nothing, leaf.total, &rules, gains + last, &parted)
        rules.direction = self.finder.direction_of(column)
        # Without gaps the last two cuts are never allowed, and make 255 bins whole vectors.
        add_gains(
            bins, last if self.has_missing[column] else n_known + 1, nothing, leaf.total, &rules,
            gains, &top
        )
        if self.has_missing[column]:
            gains += self.histograms.n_cells
            add_gains(bins, last, bins[n_known], leaf.total, &rules, gains, &other)
        return max(top, other, parted) >= 0

    cdef int conclude(self, Side* side) except -1 nogil:
        """Finish the search, and drop the columns that are spent."""
        cdef Histogram* histogram = side.leaf.histogram
        cdef Py_ssize_t at, n_live = 0
        if not side.leaf.may_split:
            return 0
        self.side = side
        if self.is_sparse:
            self.run(sift_columns, histogram)
        self.take_best(side)
        for at in range(histogram.n_live):
            histogram.live[n_live] = histogram.live[at]
            n_live += side.is_live[at]
        histogram.n_live = n_live
        if self.cells.n_planes > 1:
            for at in range(self.thread_pool.size):
                side.best[at] = side.leaf.split
            self.run(open_bins, histogram)
            self.take_best(side)
        return 0

    cdef void take_best(self, Side* side) noexcept nogil:
        cdef Split* best = side.best
        cdef Py_ssize_t thread
        for thread in range(1, self.thread_pool.size):
            if side.best[thread].column >= 0 and beats(
                side.best[thread].gain, side.best[thread].column, side.best[thread].tie_break, best
            ):
                best = side.best + thread
        side.leaf.split = best[0]

    cdef void settle(self, Leaf* leaf) noexcept nogil:
        """Give a leaf's split its threshold, and prepare to partition by it."""
        cdef Split* split = &leaf.split
        if self.finder.scheme.n_categories[split.column] >= 0:
            split.threshold = 0
        elif self.rows.is_exact:
            split.threshold = self.exact.place_threshold(leaf)
        elif split.bin_above == self.finder.scheme.n_bins[split.column]:
            split.threshold = INFINITY
        else:
            split.threshold = self.finder.scheme.edges[
                self.finder.scheme.bin_start[split.column]
                + (split.bin_below + split.bin_above - 1) // 2
            ]
        self.rows.aim(split)
