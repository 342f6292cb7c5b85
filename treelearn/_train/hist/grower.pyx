"""Grow one tree for each output from derivatives, leaf by leaf or level by level."""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint32_t
from libc.stdlib cimport free

from treelearn._train.hist.bin_stats cimport NOISE, SplitParams, minus, value_of
from treelearn._train.queue cimport pop, push
from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._runtime.memory cimport reserve
from treelearn._runtime.seeded cimport scramble
from treelearn._runtime.thread_pool cimport ThreadPool


cdef class HistGrower:
    def __init__(self, table, data, settings, loss, ThreadPool thread_pool):
        self.search = LeafSearch(table, data.weights, data.sizes, settings, thread_pool)
        self.values = LeafValues(self.search, data.targets, settings, loss)
        self.column_rules, self.gradient_units = settings.columns, loss.gradient_units
        self.limits_interactions = settings.columns.interactions is not None
        self.min_gain, self.is_depthwise = settings.min_gain, settings.shape == "depthwise"
        self.max_leaves = min(settings.max_leaves or INFINITY, table.n_rows)
        self.max_depth = min(settings.max_depth or INFINITY, table.n_rows)
        self.has_leaf_limit = settings.max_leaves is not None
        self.noise = settings.noise
        self.is_oblivious = settings.shape == "oblivious"
        if self.is_oblivious:
            self.levels = ObliviousSearch(self.search, data.table.find_missing_columns())

    def __dealloc__(self):
        free(self.leaves.items)
        free(self.queue.heap.items)

    def grow(self, rows, const uint8_t[::1] is_left_out, uint64_t seed):
        """A tree for each output. Their predictions are added to the scores."""
        cdef const float[:, ::1] gradients = rows.gradients, hessians = rows.hessians
        cdef double[:, ::1] scores = rows.scores
        cdef ForestBuilder builder = ForestBuilder(1)
        cdef Py_ssize_t output
        self.values.leaf_of = NULL
        for output in range(scores.shape[0]):
            self.grow_tree(
                builder, output, &gradients[output, 0], &hessians[output, 0], &scores[output, 0],
                is_left_out, seed
            )
        return builder.to_forest()

    def shape(
        self, const float[:, ::1] gradients, const float[:, ::1] hessians,
        const uint8_t[::1] is_left_out, uint64_t seed, uint32_t[::1] leaf_of
    ):
        """One tree, for the caller to give values. A row gets twice its leaf, plus 1 if undrawn."""
        cdef ForestBuilder builder = ForestBuilder(1)
        self.values.leaf_of = &leaf_of[0]
        self.grow_tree(builder, 0, &gradients[0, 0], &hessians[0, 0], NULL, is_left_out, seed)
        return builder.to_forest()

    cdef int grow_tree(
        self, ForestBuilder builder, Py_ssize_t output, const float* gradients,
        const float* hessians, double* scores, const uint8_t[::1] is_left_out, uint64_t seed
    ) except -1:
        cdef const uint8_t* marks = NULL
        cdef double unit = self.gradient_units[output]
        cdef Py_ssize_t node
        cdef Span drawn, undrawn
        if is_left_out is not None:
            marks = &is_left_out[0]
        self.search.random_state = scramble(scramble(seed) + output + 1)
        self.columns, self.path = self.column_rules.draw(self.search.random_state), set()
        self.search.allow(self.columns, False)
        with nogil:
            self.load(output, gradients, hessians, marks, &drawn, &undrawn)
            self.search.finder.start_tree(unit)
            self.needed_gain = self.min_gain / unit / unit / self.search.cells.gain_unit()
            self.plant(drawn, undrawn)
            if self.is_oblivious:
                self.levels.set_noise(self.noise)
            while self.queue.size:
                self.split(pop(&self.queue).item)
            while self.is_oblivious and self.add_depth():
                pass
            for node in range(self.n_nodes if self.is_oblivious else 0):
                if not self.leaf(node).first_child:
                    self.release(self.leaf(node))
            self.finish(output, scores, builder)
            poll_interrupts(&self.search.unpolled, self.search.cells.n_rows)
        return 0

    cdef int load(
        self, Py_ssize_t output, const float* gradients, const float* hessians,
        const uint8_t* is_left_out, Span* drawn, Span* undrawn
    ) except -1 nogil:
        cdef Py_ssize_t n_rows = self.search.cells.n_rows
        cdef Py_ssize_t n_drawn = self.search.rows.start_tree(is_left_out)
        self.search.cells.fill(gradients, hessians)
        self.search.cells.leave_out(self.search.rows.rows + n_drawn, n_rows - n_drawn)
        drawn[0], undrawn[0] = Span(0, n_drawn), Span(n_drawn, n_rows)
        return 0

    cdef int divide(
        self, Py_ssize_t node, Py_ssize_t* drawn_middle, Py_ssize_t* undrawn_middle
    ) except -1 nogil:
        self.search.settle(self.leaf(node))
        drawn_middle[0] = self.search.rows.partition(self.leaf(node).drawn)
        undrawn_middle[0] = self.search.rows.partition(self.leaf(node).undrawn)
        return 0

    cdef int finish(self, Py_ssize_t output, double* scores, ForestBuilder builder) except -1 nogil:
        return self.values.finish(
            self.leaf(0), self.n_nodes, output, self.gradient_units[output], scores, builder
        )

    cdef int plant(self, Span drawn, Span undrawn) except -1 nogil:
        self.n_nodes, self.n_categories = 1, 0
        reserve(&self.leaves, 1, sizeof(Leaf))
        self.set_leaf(0, -1, drawn, undrawn, self.search.cells.total)
        self.leaf(0).rules = self.search.finder.rules_for(self.leaf(0).total, -INFINITY, INFINITY)
        if self.is_oblivious:
            self.levels.begin()
        else:
            self.search.choose_columns(&self.search.sides[0])
        self.search.examine_alone(self.leaf(0))
        return self.enqueue(0)

    cdef int add_depth(self) except -1 nogil:
        """Split all leaves by one test, if there is one that gains. Returns whether there was."""
        cdef Py_ssize_t node, n_nodes = self.n_nodes
        cdef double unsplit = 0
        for node in range(n_nodes):
            unsplit += 0 if self.leaf(node).first_child else fabs(self.leaf(node).rules.unsplit)
        if self.n_categories == self.max_depth or not self.levels.choose(unsplit):
            return False
        self.levels.offer(self.leaf(0), n_nodes)
        self.n_categories += 1
        if self.limits_interactions:
            with gil:
                self.path.add(self.levels.shared.column)
                self.search.allow(self.column_rules.narrow(self.columns, self.path), True)
        self.levels.begin()
        for node in range(n_nodes):
            if self.leaf(node).first_child or not self.leaf(node).may_split:
                continue
            if self.leaf(node).split.gain >= self.needed_gain:
                self.split(node)
            elif self.n_categories < self.max_depth:
                self.make_room(self.leaf(node), 0)
                self.search.examine_again(self.leaf(node))
                self.enqueue(node)
        return True

    cdef void set_leaf(
        self, Py_ssize_t node, Py_ssize_t parent, Span drawn, Span undrawn, Cell total
    ) noexcept nogil:
        cdef Leaf* leaf = self.leaf(node)
        leaf.drawn, leaf.undrawn, leaf.total, leaf.parent = drawn, undrawn, total, parent
        leaf.depth = self.leaf(parent).depth + 1 if node else 0
        leaf.histogram, leaf.split.gain, leaf.first_child = NULL, -1, 0
        leaf.may_split = (
            max(leaf.depth, self.n_categories) < self.max_depth and not self.is_full()
            and self.search.finder.is_large_enough(total)
        )

    cdef int enqueue(self, Py_ssize_t node) except -1 nogil:
        cdef Leaf* leaf = self.leaf(node)
        cdef double priority = leaf.split.gain
        if not (
            leaf.may_split if self.is_oblivious
            else priority > NOISE * fabs(leaf.rules.unsplit) and priority > self.needed_gain
        ):
            self.release(leaf)
            return 0
        leaf.histogram.owner, leaf.histogram.n_rows = node, leaf.drawn.stop - leaf.drawn.start
        if self.is_oblivious:
            return 0
        if not self.has_leaf_limit:
            # Every split will be made, and depth first holds the fewest histograms.
            priority = node
        elif self.is_depthwise:
            priority = priority / (priority + self.leaf(0).split.gain) - 2 * leaf.depth
        return push(&self.queue, priority, node)

    cdef int split(self, Py_ssize_t node) except -1 nogil:
        if self.is_full():
            self.release(self.leaf(node))
            return 0
        cdef Py_ssize_t left = self.n_nodes
        self.n_nodes += 2
        reserve(&self.leaves, self.n_nodes, sizeof(Leaf))
        cdef Leaf* parent = self.leaf(node)
        parent.first_child = left
        cdef Span drawn = parent.drawn, undrawn = parent.undrawn
        cdef Py_ssize_t drawn_middle = 0, undrawn_middle = 0
        self.divide(node, &drawn_middle, &undrawn_middle)
        self.set_leaf(
            left, node, Span(drawn.start, drawn_middle), Span(undrawn.start, undrawn_middle),
            parent.split.left
        )
        self.set_leaf(
            left + 1, node, Span(drawn_middle, drawn.stop), Span(undrawn_middle, undrawn.stop),
            minus(parent.total, parent.split.left)
        )
        self.pass_rules(parent, self.leaf(left))
        if self.limits_interactions and not self.is_oblivious:
            with gil:
                self.allow_below(node)
        self.make_room(parent, 1)
        self.search.examine_pair(self.leaf(left), self.leaf(left + 1), parent.histogram)
        self.enqueue(left)
        return self.enqueue(left + 1)

    cdef void release(self, Leaf* leaf) noexcept nogil:
        self.search.histogram_pool.give_back(leaf.histogram)
        leaf.histogram = NULL

    cdef void make_room(self, Leaf* leaf, Py_ssize_t n_more) noexcept nogil:
        """For a leaf's own histogram, and some more."""
        if leaf.histogram:
            leaf.histogram.n_rows = 0
        while self.search.histogram_pool.count_available() < n_more + (leaf.histogram == NULL):
            self.leaf(self.search.histogram_pool.evict()).histogram = NULL

    cdef void pass_rules(self, const Leaf* parent, Leaf* children) noexcept nogil:
        """Below a split that has a direction, no value may cross the middle of its two."""
        cdef const SplitParams* rules = &parent.rules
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
