"""Grow one tree for each output from derivatives, leaf by leaf."""

cimport cython
from libc.math cimport INFINITY, copysign, fabs
from libc.stdint cimport uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from treelearn._data.sorting cimport make_key, rank_of, sort_keys
from treelearn._grow.hist.cells cimport Cell, minus
from treelearn._grow.hist.gradients cimport RowCells, Sums
from treelearn._grow.hist.histograms cimport Histograms
from treelearn._grow.hist.leaf_rows cimport LeafRows, Span
from treelearn._grow.hist.search cimport Leaf, LeafSearch
from treelearn._grow.hist.splits cimport MAX_LEFT_LEVELS, Split, SplitFinder
from treelearn._grow.queue cimport Queue, pop, push
from treelearn._model.nodes cimport LEVELS, THRESHOLD, ForestBuilder, Node
from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._runtime.memory cimport Growable, reserve
from treelearn._runtime.seeded cimport scramble
from treelearn._runtime.team cimport Team

# The scores of this many rows stay in the second-level cache while every leaf adds to them.
cdef enum:
    BLOCK_ROWS = 32768

# A gain below this share of the node's own score is rounding.
cdef double NOISE = 1e-12


cdef void add_values(void* context, Py_ssize_t block, int thread) noexcept nogil:
    (<HistGrower>context).add_values(block)


@cython.final
cdef class HistGrower:
    """Gradients are given in multiples of `gradient_unit`, so that float32 holds any target's."""

    cdef Team team
    cdef LeafRows rows
    cdef RowCells cells
    cdef Histograms histograms
    cdef SplitFinder finder
    cdef LeafSearch search
    cdef double learning_rate, max_step, subsample, min_gain, gradient_unit
    cdef Py_ssize_t max_leaves, max_depth
    cdef bint is_depthwise, has_leaf_limit

    # The tree in progress. There is a `Leaf`, and later its `Sums`, for each of its nodes.
    cdef ForestBuilder builder
    cdef Growable leaves, sums
    cdef Queue queue
    cdef Py_ssize_t n_nodes
    cdef double gain_unit
    cdef double* scores

    def __init__(self, table, weights, sizes, settings, double gradient_unit, Team team):
        self.team, self.gradient_unit = team, gradient_unit
        self.learning_rate, self.subsample = settings.learning_rate, settings.subsample
        self.max_step = settings.max_step
        self.min_gain = settings.min_gain / gradient_unit / gradient_unit
        self.max_leaves = min(settings.max_leaves or INFINITY, table.n_rows)
        self.max_depth = min(settings.max_depth or INFINITY, table.n_rows)
        self.is_depthwise = settings.is_depthwise
        self.has_leaf_limit = settings.max_leaves is not None
        self.rows = LeafRows(table, team)
        self.cells = RowCells(table.n_rows, weights, sizes, max(settings.min_leaf_size, 1), team)
        self.histograms = Histograms(table, self.max_leaves, settings.max_histogram_bytes, team)
        self.finder = SplitFinder(table, self.cells, settings, gradient_unit, team.size)
        self.search = LeafSearch(
            self.rows, self.cells, self.histograms, self.finder, settings.max_features, team
        )

    def __dealloc__(self):
        free(self.leaves.items)
        free(self.sums.items)
        free(self.queue.heap.items)

    def grow(
        self, ForestBuilder builder, const float[:, ::1] gradients, const float[:, ::1] hessians,
        double[:, ::1] scores, uint64_t seed
    ):
        """Add a tree for each output to the builder, and its predictions to the scores."""
        cdef Py_ssize_t output
        self.builder = builder
        with nogil:
            for output in range(scores.shape[0]):
                self.builder.start_tree(output)
                self.cells.fill(&gradients[output, 0], &hessians[output, 0])
                self.search.start_tree(scramble(scramble(seed) + output + 1))
                self.plant(self.rows.draw(self.subsample, scramble(seed)))
                while self.queue.size:
                    self.split(pop(&self.queue).item)
                self.write_values()
                self.scores = &scores[output, 0]
                self.team.run(self.cells.n_rows // BLOCK_ROWS + 1, add_values, <void*>self)
                poll_interrupts(&self.search.unpolled, self.cells.n_rows)

    cdef inline Leaf* leaf(self, Py_ssize_t node) noexcept nogil:
        return <Leaf*>self.leaves.items + node

    cdef inline bint is_full(self) noexcept nogil:
        return (self.n_nodes + 1) // 2 >= self.max_leaves

    cdef int plant(self, Py_ssize_t n_drawn) except -1 nogil:
        cdef Py_ssize_t at, n_rows = self.cells.n_rows
        cdef Cell total = self.cells.total
        for at in range(n_drawn, n_rows):
            total = minus(total, self.cells.cells[self.rows.rows[at]])
        self.gain_unit = (
            self.cells.scales.hessian_scale / self.cells.scales.gradient_scale
            / self.cells.scales.gradient_scale
        )
        self.n_nodes = 1
        reserve(&self.leaves, 1, sizeof(Leaf))
        self.set_leaf(0, Span(0, n_drawn), Span(n_drawn, n_rows), total, 0)
        self.search.choose_columns(&self.search.sides[0])
        self.search.examine_alone(self.leaf(0))
        return self.enqueue(0)

    cdef void set_leaf(
        self, Py_ssize_t node, Span drawn, Span undrawn, Cell total, int depth
    ) noexcept nogil:
        cdef Leaf* leaf = self.leaf(node)
        leaf.drawn, leaf.undrawn, leaf.total, leaf.depth = drawn, undrawn, total, depth
        leaf.histogram, leaf.split.gain = NULL, -1
        leaf.may_split = (
            depth < self.max_depth and not self.is_full() and self.finder.is_large_enough(total)
        )

    cdef int enqueue(self, Py_ssize_t node) except -1 nogil:
        cdef Leaf* leaf = self.leaf(node)
        cdef double priority = leaf.split.gain
        cdef bint is_worthwhile = (
            leaf.may_split
            and priority > NOISE * self.finder.score_of(leaf.total)
            and priority * self.gain_unit > self.min_gain
        )
        # A split without its parent's histogram needs two, so two are always kept free.
        if not is_worthwhile or self.histograms.count_available() < 2:
            self.histograms.give_back(leaf.histogram)
            leaf.histogram = NULL
        if not is_worthwhile:
            return 0
        if not self.has_leaf_limit:
            # Every split will be made, and depth first holds the fewest histograms.
            priority = node
        elif self.is_depthwise:
            priority = priority / (priority + self.leaf(0).split.gain) - 2 * leaf.depth
        return push(&self.queue, priority, node)

    cdef int split(self, Py_ssize_t node) except -1 nogil:
        if self.is_full():
            self.histograms.give_back(self.leaf(node).histogram)
            return 0
        cdef Py_ssize_t left = self.builder.add_children(node, 2)
        self.n_nodes = left + 2
        reserve(&self.leaves, self.n_nodes, sizeof(Leaf))
        cdef Leaf* parent = self.leaf(node)
        self.write_test(node, &parent.split)
        cdef Span drawn = parent.drawn, undrawn = parent.undrawn
        cdef Py_ssize_t drawn_middle = self.rows.partition(drawn)
        cdef Py_ssize_t undrawn_middle = self.rows.partition(undrawn)
        self.set_leaf(
            left, Span(drawn.start, drawn_middle), Span(undrawn.start, undrawn_middle),
            parent.split.left, parent.depth + 1
        )
        self.set_leaf(
            left + 1, Span(drawn_middle, drawn.stop), Span(undrawn_middle, undrawn.stop),
            minus(parent.total, parent.split.left), parent.depth + 1
        )
        self.search.examine_pair(self.leaf(left), self.leaf(left + 1), parent.histogram)
        self.enqueue(left)
        return self.enqueue(left + 1)

    cdef int write_test(self, Py_ssize_t index, const Split* split) except -1 nogil:
        """Write a split into the tree, and as the side of each bin for the rows."""
        cdef Node* node = self.builder.node(index)
        cdef Py_ssize_t at, missing = self.finder.scheme.n_bins[split.column]
        cdef const double* edges = (
            self.finder.scheme.edges + self.finder.scheme.bin_start[split.column]
        )
        cdef uint8_t* goes_right = self.rows.goes_right
        node.column = self.rows.column = split.column
        node.gain = split.gain * self.gain_unit * self.gradient_unit * self.gradient_unit
        memset(goes_right, True, missing)
        node.missing_child = goes_right[missing] = split.missing_goes_right
        if self.finder.scheme.n_levels[split.column] < 0:
            node.kind, node.threshold = THRESHOLD, edges[split.last_left]
            memset(goes_right, False, split.last_left + 1)
            return 0
        node.kind, node.default_child = LEVELS, 1
        cdef uint64_t keys[2 * MAX_LEFT_LEVELS]
        for at in range(split.n_left_bins):
            keys[at] = make_key(split.left_bins[at], 0)
        cdef uint64_t* bins = sort_keys(keys, keys + MAX_LEFT_LEVELS, split.n_left_bins, 0, missing)
        for at in range(split.n_left_bins):
            if rank_of(bins[at]) != missing:
                goes_right[rank_of(bins[at])] = False
                self.builder.add_branch(index, edges[rank_of(bins[at])], 0)
        return 0

    cdef int write_values(self) except -1 nogil:
        cdef Sums* sums = <Sums*>reserve(&self.sums, self.n_nodes, sizeof(Sums))
        cdef Py_ssize_t node, left
        cdef Span drawn
        for node in range(self.n_nodes - 1, -1, -1):
            left, drawn = self.builder.node(node).first_child, self.leaf(node).drawn
            if left:
                sums[node] = Sums(
                    sums[left].gradient + sums[left + 1].gradient,
                    sums[left].hessian + sums[left + 1].hessian,
                    sums[left].weight + sums[left + 1].weight,
                )
            else:
                sums[node] = self.cells.sum_rows(
                    self.leaf(node).total, self.rows.rows + drawn.start, drawn.stop - drawn.start
                )
            self.builder.node(node).weight = sums[node].weight
            self.builder.value(node)[0] = self.step_for(sums[node], node == 0)
        return 0

    cdef double step_for(self, Sums sums, bint is_root) noexcept nogil:
        # Only the root can lack the hessian that a leaf needs.
        if sums.hessian <= 0 or (is_root and sums.hessian < self.finder.min_leaf_hessian):
            return 0
        cdef double shrunk = max(fabs(sums.gradient) - self.finder.l1, 0)
        cdef double step = self.learning_rate * shrunk / (sums.hessian + self.finder.l2)
        return copysign(min(step * self.gradient_unit, self.max_step), -sums.gradient)

    cdef void add_values(self, Py_ssize_t block) noexcept nogil:
        cdef Span rows = Span(block * BLOCK_ROWS, (block + 1) * BLOCK_ROWS)
        cdef Py_ssize_t node
        cdef double value
        for node in range(self.n_nodes):
            if self.builder.node(node).n_children == 0:
                value = self.builder.value(node)[0]
                self.rows.add_value(self.leaf(node).drawn, rows, value, self.scores)
                self.rows.add_value(self.leaf(node).undrawn, rows, value, self.scores)
