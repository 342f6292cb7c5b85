"""Grow one tree for each output from derivatives, leaf by leaf."""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint8_t, uint64_t
from libc.stdlib cimport free

from treelearn._grow.hist.cells cimport Cell, Rules, minus, value_of
from treelearn._grow.hist.leaf cimport Leaf
from treelearn._grow.hist.leaf_rows cimport Span
from treelearn._grow.hist.leaf_values cimport LeafValues
from treelearn._grow.hist.search cimport LeafSearch
from treelearn._grow.queue cimport Queue, pop, push
from treelearn._model.nodes cimport ForestBuilder
from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._runtime.memory cimport Growable, reserve
from treelearn._runtime.seeded cimport scramble
from treelearn._runtime.team cimport Team

# A gain below this share of the node's own score is rounding.
cdef double NOISE = 1e-12


@cython.final
cdef class HistGrower:
    cdef LeafSearch search
    cdef LeafValues values
    cdef object column_rules
    cdef const double[::1] gradient_units
    cdef double min_gain
    cdef Py_ssize_t max_leaves, max_depth
    cdef bint is_depthwise, has_leaf_limit, limits_interactions

    # The tree in progress.
    cdef object columns
    cdef Growable leaves
    cdef Queue queue
    cdef Py_ssize_t n_nodes
    cdef double needed_gain

    def __init__(self, table, data, settings, loss, Team team):
        self.search = LeafSearch(table, data.weights, data.sizes, settings, team)
        self.values = LeafValues(self.search, data.targets, settings, loss)
        self.column_rules, self.gradient_units = settings.columns, loss.gradient_units
        self.limits_interactions = settings.columns.interactions is not None
        self.min_gain, self.is_depthwise = settings.min_gain, settings.is_depthwise
        self.max_leaves = min(settings.max_leaves or INFINITY, table.n_rows)
        self.max_depth = min(settings.max_depth or INFINITY, table.n_rows)
        self.has_leaf_limit = settings.max_leaves is not None

    def __dealloc__(self):
        free(self.leaves.items)
        free(self.queue.heap.items)

    def grow(
        self, ForestBuilder builder, const float[:, ::1] gradients, const float[:, ::1] hessians,
        double[:, ::1] scores, const uint8_t[::1] is_left_out, uint64_t seed
    ):
        """Add a tree for each output to the builder, and its predictions to the scores."""
        cdef const uint8_t* marks = NULL
        cdef Py_ssize_t output
        cdef double unit
        if is_left_out is not None:
            marks = &is_left_out[0]
        for output in range(scores.shape[0]):
            self.search.random_state = scramble(scramble(seed) + output + 1)
            self.columns = self.column_rules.draw(self.search.random_state)
            self.search.allow(self.columns, False)
            with nogil:
                unit = self.gradient_units[output]
                self.search.cells.fill(&gradients[output, 0], &hessians[output, 0])
                self.search.finder.start_tree(unit)
                self.needed_gain = self.min_gain / unit / unit / self.search.cells.gain_unit()
                self.plant(self.search.rows.start_tree(marks))
                while self.queue.size:
                    self.split(pop(&self.queue).item)
                self.values.finish(
                    self.leaf(0), self.n_nodes, output, unit, &scores[output, 0], builder
                )
                poll_interrupts(&self.search.unpolled, scores.shape[1])

    cdef inline Leaf* leaf(self, Py_ssize_t node) noexcept nogil:
        return <Leaf*>self.leaves.items + node

    cdef inline bint is_full(self) noexcept nogil:
        return (self.n_nodes + 1) // 2 >= self.max_leaves

    cdef int plant(self, Py_ssize_t n_drawn) except -1 nogil:
        cdef Py_ssize_t n_rows = self.search.cells.n_rows
        self.search.cells.leave_out(self.search.rows.rows + n_drawn, n_rows - n_drawn)
        self.n_nodes = 1
        reserve(&self.leaves, 1, sizeof(Leaf))
        self.set_leaf(0, -1, Span(0, n_drawn), Span(n_drawn, n_rows), self.search.cells.total)
        self.leaf(0).rules = self.search.finder.rules_for(self.leaf(0).total, -INFINITY, INFINITY)
        self.search.choose_columns(&self.search.sides[0])
        self.search.examine_alone(self.leaf(0))
        return self.enqueue(0)

    cdef void set_leaf(
        self, Py_ssize_t node, Py_ssize_t parent, Span drawn, Span undrawn, Cell total
    ) noexcept nogil:
        cdef Leaf* leaf = self.leaf(node)
        leaf.drawn, leaf.undrawn, leaf.total, leaf.parent = drawn, undrawn, total, parent
        leaf.depth = self.leaf(parent).depth + 1 if node else 0
        leaf.histogram, leaf.split.gain, leaf.first_child = NULL, -1, 0
        leaf.may_split = (
            leaf.depth < self.max_depth and not self.is_full()
            and self.search.finder.is_large_enough(total)
        )

    cdef int enqueue(self, Py_ssize_t node) except -1 nogil:
        cdef Leaf* leaf = self.leaf(node)
        cdef double priority = leaf.split.gain
        if not (priority > NOISE * fabs(leaf.rules.unsplit) and priority > self.needed_gain):
            self.search.pool.give_back(leaf.histogram)
            return 0
        leaf.histogram.owner, leaf.histogram.n_rows = node, leaf.drawn.stop - leaf.drawn.start
        if not self.has_leaf_limit:
            # Every split will be made, and depth first holds the fewest histograms.
            priority = node
        elif self.is_depthwise:
            priority = priority / (priority + self.leaf(0).split.gain) - 2 * leaf.depth
        return push(&self.queue, priority, node)

    cdef int split(self, Py_ssize_t node) except -1 nogil:
        if self.is_full():
            self.search.pool.give_back(self.leaf(node).histogram)
            return 0
        cdef Py_ssize_t left = self.n_nodes
        self.n_nodes += 2
        reserve(&self.leaves, self.n_nodes, sizeof(Leaf))
        cdef Leaf* parent = self.leaf(node)
        parent.first_child = left
        self.search.settle(parent)
        cdef Span drawn = parent.drawn, undrawn = parent.undrawn
        cdef Py_ssize_t drawn_middle = self.search.rows.partition(drawn)
        cdef Py_ssize_t undrawn_middle = self.search.rows.partition(undrawn)
        self.set_leaf(
            left, node, Span(drawn.start, drawn_middle), Span(undrawn.start, undrawn_middle),
            parent.split.left
        )
        self.set_leaf(
            left + 1, node, Span(drawn_middle, drawn.stop), Span(undrawn_middle, undrawn.stop),
            minus(parent.total, parent.split.left)
        )
        self.pass_rules(parent, self.leaf(left))
        if self.limits_interactions:
            with gil:
                self.allow_below(node)
        if parent.histogram:
            parent.histogram.n_rows = 0
        while self.search.pool.count_available() < 1 + (parent.histogram == NULL):
            self.leaf(self.search.pool.evict()).histogram = NULL
        self.search.examine_pair(self.leaf(left), self.leaf(left + 1), parent.histogram)
        self.enqueue(left)
        return self.enqueue(left + 1)

    cdef void pass_rules(self, const Leaf* parent, Leaf* children) noexcept nogil:
        """Below a split that has a direction, no value may cross the middle of its two."""
        cdef const Rules* rules = &parent.rules
        cdef int side, direction = self.search.finder.order_of(&parent.split)
        cdef double middle = (
            value_of(children.total, rules) + value_of(children[1].total, rules)
        ) / 2
        for side in range(2):
            children[side].rules = self.search.finder.rules_for(
                children[side].total,
                middle if direction == 2 * side - 1 else rules.lowest,
                middle if direction == 1 - 2 * side else rules.highest,
            )

    cdef int allow_below(self, Py_ssize_t node) except -1:
        path = set()
        while node >= 0:
            path.add(self.leaf(node).split.column)
            node = self.leaf(node).parent
        self.search.allow(self.column_rules.narrow(self.columns, path), True)
        return 0
