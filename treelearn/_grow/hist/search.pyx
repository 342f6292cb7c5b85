"""Give new leaves their histograms and their best splits."""

cimport cython
from libc.string cimport memcpy, memset

from treelearn._grow.hist.splits cimport beats
from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._runtime.seeded cimport draw_below

import numpy as np

# The work that is worth a task of its own, in bins. A column costs a few more than it has.
cdef enum:
    BINS_PER_TASK = 1024
    BINS_PER_COLUMN = 16
    TASKS_PER_THREAD = 2


cdef void examine_columns(void* context, Py_ssize_t task, int thread) noexcept nogil:
    (<LeafSearch>context).examine_columns(task, thread)


@cython.final
cdef class LeafSearch:
    def __init__(
        self, LeafRows rows, RowCells cells, Histograms histograms, SplitFinder finder,
        Py_ssize_t max_features, Team team
    ):
        cdef Arena arena = Arena()
        self.arena, self.team, self.rows, self.cells = arena, team, rows, cells
        self.histograms, self.finder = histograms, finder
        self.n_columns, self.max_features = finder.scheme.n_columns, max_features
        self.shuffled = <int32_t*>arena.empty(self.n_columns, sizeof(int32_t))
        for side in range(2):
            self.sides[side] = Side(
                NULL,
                <uint8_t*>arena.keep(np.ones(self.n_columns, np.uint8)),
                <uint8_t*>arena.empty(self.n_columns, sizeof(uint8_t)),
                <Split*>arena.empty(team.size, sizeof(Split)),
            )

    cdef void start_tree(self, uint64_t seed) noexcept nogil:
        cdef Py_ssize_t column
        self.random_state = seed
        for column in range(self.n_columns):
            self.shuffled[column] = column
        self.finder.start_tree()

    cdef int examine_alone(self, Leaf* leaf) except -1 nogil:
        """Examine a leaf that has no parent's histogram to start from."""
        cdef Py_ssize_t column
        if not leaf.may_split:
            return 0
        leaf.histogram = self.histograms.take()
        leaf.histogram.n_live = self.n_columns
        for column in range(self.n_columns):
            leaf.histogram.live[column] = column
        return self.examine(leaf, NULL)

    cdef int examine_pair(self, Leaf* left, Leaf* right, Histogram* parent) except -1 nogil:
        """Examine two new siblings. The larger takes over the parent's histogram, if any."""
        cdef Leaf* small = left
        cdef Leaf* large = right
        if left.drawn.stop - left.drawn.start > right.drawn.stop - right.drawn.start:
            small, large = right, left
        # Columns are drawn left then right, whichever has more rows.
        self.choose_columns(&self.sides[small != left])
        self.choose_columns(&self.sides[small == left])
        if parent == NULL or not (left.may_split or right.may_split):
            self.histograms.give_back(parent)
            self.examine_alone(small)
            self.sides[0], self.sides[1] = self.sides[1], self.sides[0]
            return self.examine_alone(large)
        small.histogram, large.histogram = self.histograms.take(), parent
        small.histogram.n_live = parent.n_live
        memcpy(small.histogram.live, parent.live, parent.n_live * sizeof(int32_t))
        return self.examine(small, large)

    cdef int examine(self, Leaf* summed, Leaf* sibling) except -1 nogil:
        cdef Py_ssize_t side, thread, n_rows = summed.drawn.stop - summed.drawn.start
        self.histograms.add_rows(
            summed.histogram, self.cells.cells, self.rows.rows + summed.drawn.start, n_rows
        )
        self.sides[0].leaf, self.sides[1].leaf = summed, sibling
        for side in range(2):
            for thread in range(self.team.size):
                self.sides[side].best[thread].gain = -1
                self.sides[side].best[thread].column = -1
        cdef Py_ssize_t n_bins = summed.histogram.n_live * (
            self.histograms.n_cells // self.n_columns + BINS_PER_COLUMN
        )
        self.n_tasks = max(1, min(TASKS_PER_THREAD * self.team.size, n_bins // BINS_PER_TASK))
        self.team.run(self.n_tasks, examine_columns, <void*>self)
        for side in range(1 + (sibling != NULL)):
            self.conclude(&self.sides[side])
        return poll_interrupts(
            &self.unpolled, n_bins + <Py_ssize_t>(n_rows * self.histograms.updates_per_row) // 8
        )

    cdef void choose_columns(self, Side* side) noexcept nogil:
        cdef Py_ssize_t at, other
        if self.max_features == self.n_columns:
            return
        memset(side.is_chosen, 0, self.n_columns)
        for at in range(self.max_features):
            other = at + draw_below(&self.random_state, self.n_columns - at)
            self.shuffled[at], self.shuffled[other] = self.shuffled[other], self.shuffled[at]
            side.is_chosen[self.shuffled[at]] = True

    cdef void examine_columns(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Leaf* summed = self.sides[0].leaf
        cdef Histogram* parent = self.sides[1].leaf.histogram if self.sides[1].leaf else NULL
        cdef Py_ssize_t at, index, column, n_live = summed.histogram.n_live
        cdef Side* side
        for at in range(n_live * task // self.n_tasks, n_live * (task + 1) // self.n_tasks):
            column = summed.histogram.live[at]
            self.histograms.finish_column(column, summed.total, parent)
            for index in range(1 + (parent != NULL)):
                side = &self.sides[index]
                if side.leaf.may_split:
                    side.is_live[at] = not side.is_chosen[column] or self.finder.try_column(
                        column, side.leaf.histogram.cells, side.leaf.total, thread,
                        side.best + thread
                    )

    cdef void conclude(self, Side* side) noexcept nogil:
        """Take the best of the threads' splits, and drop the columns that are spent."""
        cdef Leaf* leaf = side.leaf
        cdef Py_ssize_t at, n_live = 0
        if not leaf.may_split:
            return
        leaf.split = side.best[0]
        for at in range(1, self.team.size):
            if beats(side.best[at].gain, side.best[at].column, &leaf.split):
                leaf.split = side.best[at]
        for at in range(leaf.histogram.n_live):
            leaf.histogram.live[n_live] = leaf.histogram.live[at]
            n_live += side.is_live[at]
        leaf.histogram.n_live = n_live
