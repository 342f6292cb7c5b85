"""The last step for a grown tree: prune it, compute its values and update the raw scores.

There is one `NodeResult` for each of the grower's nodes. Children come after their parent, so one
backward pass sums and prunes the tree, and one forward pass bounds the values and writes the nodes.
"""

cimport cython
from libc.math cimport INFINITY, copysign, fabs
from libc.stdint cimport uint8_t, uint32_t
from libc.stdlib cimport free

from treelearn._train.hist.data_partition cimport Span
from treelearn._train.hist.summing cimport prefetch_far
from treelearn._train.leaf_sums cimport add_steps
from treelearn._train.quantiles cimport find_quantile
from treelearn._runtime.memory cimport reserve

import numpy as np

cdef enum:
    # The raw scores of this many rows stay in the second-level cache while every leaf adds to them.
    BLOCK_ROWS = 32768

# A row that follows the majority at every split of a tree of depth 6 meets no smaller node.
cdef double SMALL_NODE_FRACTION = 1.0 / 32


cdef void add_values(void* context, Py_ssize_t block, int thread) noexcept nogil:
    (<LeafValues>context).add_values(block)


cdef void finish_routed_rows(void* context, Py_ssize_t block, int thread) noexcept nogil:
    (<LeafValues>context).finish_routed_rows(block)


cdef void sum_leaf(void* context, Py_ssize_t node, int thread) noexcept nogil:
    (<LeafValues>context).sum_leaf(node)


cdef void take_quantile(void* context, Py_ssize_t node, int thread) noexcept nogil:
    (<LeafValues>context).take_quantile(node)


@cython.final
cdef class LeafValues:
    """The stage that turns the grower's nodes into a finished tree with values."""

    def __init__(self, LeafSearch search, targets, settings, loss):
        self.arena, self.search = Arena(), search
        self.learning_rate, self.min_kept_gain = settings.learning_rate, settings.min_kept_gain
        self.max_step = loss.max_step
        self.error_unit = loss.error_unit
        if loss.leaf_quantile(0) is not None:
            quantiles = np.array([loss.leaf_quantile(at) for at in range(loss.n_scores)], float)
            self.quantiles = <const double*>self.arena.keep(quantiles)
            steps = np.array([loss.min_step_for_quantile(at) for at in range(loss.n_scores)], float)
            self.least_steps = <const double*>self.arena.keep(steps * self.learning_rate)
            # Several quantiles of one target each have a score.
            by_score = np.broadcast_to(targets.T, (loss.n_scores, len(targets)))
            self.targets = <const double*>self.arena.keep(np.ascontiguousarray(by_score))
            self.residuals = <WeightedValue*>self.arena.empty(len(targets), sizeof(WeightedValue))
        self.router = Router(
            search.partition, search.row_stats, settings.grow_policy == "oblivious",
            self.targets != NULL
        )

    def __dealloc__(self):
        free(self.buffer.items)
        free(self.value_buffer.items)

    cdef int finish(
        self, const Leaf* leaves, Py_ssize_t n_nodes, Py_ssize_t output, double gradient_unit,
        double* scores, ForestBuilder builder
    ) except -1 nogil:
        """Write the finished tree to `builder`, and add its values to the raw scores.

        If `leaf_of` is set, the rows are labelled instead. Remote rows are left to the caller.
        """
        cdef Py_ssize_t node, label, n_rows = self.search.row_stats.n_rows
        self.results = <NodeResult*>reserve(&self.buffer, n_nodes, sizeof(NodeResult))
        self.leaves, self.n_nodes = leaves, n_nodes
        self.gradient_unit, self.scores = gradient_unit, scores
        cdef bint is_routed = self.router.is_left_out != NULL or self.leaf_of != NULL
        if is_routed:
            self.router.route(leaves, n_nodes)
        # Only weighted rows take long enough to sum that threads are worth it.
        if self.search.row_stats.weights:
            self.search.thread_pool.run(n_nodes, sum_leaf, <void*>self)
        for node in range(0 if self.search.row_stats.weights else n_nodes):
            self.sum_leaf(node)
        self.sum_and_prune()
        if self.targets:
            self.output_targets = self.targets + output * n_rows
            self.quantile, self.least_step = self.quantiles[output], self.least_steps[output]
            self.search.thread_pool.run(n_nodes, take_quantile, <void*>self)
            self.average_children()
        self.compare_sides()
        builder.start_tree(output)
        self.write(builder)
        if self.remote_weights:
            return 0
        self.value_of_label = <double*>reserve(&self.value_buffer, 2 * n_nodes, sizeof(double))
        for label in range(2 * n_nodes):
            self.value_of_label[label] = self.results[label // 2].value
        self.search.thread_pool.run(
            n_rows // BLOCK_ROWS + 1, finish_routed_rows if is_routed else add_values, <void*>self
        )
        return 0

    cdef void sum_and_prune(self) noexcept nogil:
        """Add up the leaves' sums and weights, take Newton steps, and prune from the leaves up.

        A split that gains less than `min_kept_gain` stays only if a split below it stays.
        """
        cdef double min_gain = self.min_kept_gain / self.gradient_unit / self.gradient_unit
        cdef Py_ssize_t node
        cdef const Leaf* leaf
        cdef NodeResult* result
        cdef NodeResult* left
        for node in range(self.n_nodes - 1, -1, -1):
            leaf, result = self.leaves + node, self.results + node
            left = self.results + leaf.first_child
            if leaf.first_child:
                result.sums.gradient = left.sums.gradient + left[1].sums.gradient
                result.sums.hessian = left.sums.hessian + left[1].sums.hessian
                result.weight = left.weight + left[1].weight
                result.is_inner = left.is_kept = left[1].is_kept = (
                    left.is_inner or left[1].is_inner
                    or leaf.split.gain * self.search.row_stats.gain_unit() >= min_gain
                )
            else:
                result.is_inner = False
            result.value = self.step_for(result.sums, node == 0)
        self.results.is_kept = True

    cdef void sum_leaf(self, Py_ssize_t node) noexcept nogil:
        """Set a leaf's sums, and its weight, which counts the out-of-bag rows too."""
        cdef const Leaf* leaf = self.leaves + node
        cdef NodeResult* result = self.results + node
        cdef const uint32_t* rows = self.search.partition.rows + leaf.in_bag.start
        cdef Py_ssize_t n_in_bag = leaf.in_bag.stop - leaf.in_bag.start
        if leaf.first_child:
            return
        if self.router.sums_derivatives:
            result.sums = self.router.totals[node].sums
        else:
            result.sums = self.search.row_stats.sum_rows(leaf.total, rows, n_in_bag)
        if self.remote_weights:
            result.weight = self.remote_weights[node]
        elif self.router.is_left_out:
            result.weight = self.router.totals[node].weight
        else:
            result.weight = self.search.row_stats.sum_weights(rows, n_in_bag)

    cdef double step_for(self, FloatSums sums, bint is_root) noexcept nogil:
        """Return a node's penalised Newton step times the learning rate, capped at `max_step`."""
        # Only the root can have less hessian than a leaf needs, since splits respect that limit.
        if sums.hessian <= 0 or (is_root and sums.hessian < self.search.finder.min_leaf_hessian):
            return 0
        cdef double l1 = self.search.finder.l1 / self.gradient_unit
        cdef double shrunk = max(fabs(sums.gradient) - l1, 0)
        cdef double step = self.learning_rate * shrunk / (sums.hessian + self.search.finder.l2)
        return copysign(min(step * self.gradient_unit, self.max_step), -sums.gradient)

    cdef void take_quantile(self, Py_ssize_t node) noexcept nogil:
        """Set a leaf's value to a quantile of its rows' residuals, times the learning rate.

        Out-of-bag rows count too, because sampling by gradient would otherwise shift the quantile.
        Rows that are held out do not count.
        """
        if self.results[node].is_inner or not self.results[node].is_kept:
            return
        if fabs(self.results[node].value) < self.least_step:
            return
        if self.remote_quantiles:
            self.results[node].value = self.learning_rate * self.remote_quantiles[node]
            return
        cdef const double* weights = self.search.row_stats.weights
        cdef const uint8_t* is_held = self.router.is_held
        cdef Span[2] spans = [self.leaves[node].in_bag, Span(0, 0)]
        # Each leaf uses its own range of the buffer, so that leaves can run in parallel.
        cdef WeightedValue* residuals = self.residuals + spans[0].start
        if self.router.is_left_out:
            spans[1] = self.router.spans[node]
            residuals += spans[1].start - self.router.spans.start
        cdef Py_ssize_t span, at, row, n = 0
        for span in range(2):
            for at in range(spans[span].start, spans[span].stop):
                row = self.search.partition.rows[at]
                residuals[n] = WeightedValue(
                    self.output_targets[row] - self.scores[row], weights[row] if weights else 1
                )
                n += not (is_held and is_held[row])
        self.results[node].value = self.learning_rate * find_quantile(residuals, n, self.quantile)

    cdef void average_children(self) noexcept nogil:
        """Set each inner node's value to the weighted mean of its children's values."""
        cdef Py_ssize_t node
        cdef NodeResult* left
        for node in range(self.n_nodes - 1, -1, -1):
            if self.results[node].is_inner:
                left = self.results + self.leaves[node].first_child
                self.results[node].value = left.value + (left[1].value - left.value) * (
                    left[1].weight / self.results[node].weight
                )

    cdef void compare_sides(self) noexcept nogil:
        """Set the `left_excess` of every split group."""
        cdef Py_ssize_t node
        cdef const NodeResult* left
        for node in range(self.n_nodes):
            self.results[node].left_excess = 0
        for node in range(self.n_nodes):
            if self.leaves[node].first_child:
                left = self.results + self.leaves[node].first_child
                self.results[self.leaves[node].split_group].left_excess += (
                    left.weight - left[1].weight
                )

    cdef bint sends_missing_right(self, Py_ssize_t node) noexcept nogil:
        """Return the side for missing values at a node that had none, which is the heavier one.

        In a column that has missing values, a small node lacks them by chance. A search that
        follows XGBoost sends them right there, so that the two predict alike on such tables.
        """
        cdef const uint8_t* has_missing = self.search.finder.has_missing
        cdef Py_ssize_t column = self.leaves[node].split.column
        return self.results[self.leaves[node].split_group].left_excess <= 0 or (
            has_missing != NULL and has_missing[column]
            and self.search.finder.scheme.n_categories[column] < 0
            and self.results[node].weight < SMALL_NODE_FRACTION * self.results.weight
        )

    cdef void pass_bounds(self, Py_ssize_t node) noexcept nogil:
        """Clip the children's values to a node's monotonic bounds, and set the children's bounds.

        The search respects such bounds too, but it sees rounded Newton steps, not the final values.
        """
        cdef NodeResult* result = self.results + node
        cdef NodeResult* children = self.results + self.leaves[node].first_child
        cdef int side, direction = self.search.finder.direction_of_split(&self.leaves[node].split)
        for side in range(2):
            children[side].lowest, children[side].highest = result.lowest, result.highest
            children[side].value = min(max(children[side].value, result.lowest), result.highest)
        cdef double middle = children.value / 2 + children[1].value / 2
        if direction:
            middle = min(max(middle, result.lowest), result.highest)
            children[direction < 0].highest = children[direction > 0].lowest = middle

    cdef int write(self, ForestBuilder builder) except -1 nogil:
        """Write the nodes that survive pruning to `builder`, from the root downwards."""
        cdef double unit = self.gradient_unit / self.error_unit
        cdef double gain_unit = self.search.row_stats.gain_unit() * unit
        cdef bint is_all_in_bag = self.router.is_left_out == NULL
        cdef Py_ssize_t node
        cdef const Leaf* leaf
        cdef NodeResult* result = self.results
        result.index, result.lowest, result.highest = 0, -INFINITY, INFINITY
        for node in range(self.n_nodes):
            leaf, result = self.leaves + node, self.results + node
            if not result.is_kept:
                # The rows of a pruned node get the value of the ancestor that became their leaf.
                result.value = self.results[leaf.parent].value
                continue
            result.value = min(max(result.value, result.lowest), result.highest)
            builder.node(result.index).weight = result.weight
            builder.value(result.index)[0] = result.value
            if result.is_inner:
                self.results[leaf.first_child].index = builder.add_children(result.index, 2)
                self.results[leaf.first_child + 1].index = (
                    builder.node(result.index).first_child + 1
                )
                self.search.finder.write_split(&leaf.split, builder, result.index)
                # An out-of-bag row may have a missing value, and has taken the search's side.
                if leaf.split.follows_majority and is_all_in_bag:
                    builder.node(result.index).missing_child = self.sends_missing_right(node)
                builder.node(result.index).gain = leaf.split.gain * gain_unit * unit
                self.pass_bounds(node)
        return 0

    cdef void add_values(self, Py_ssize_t block) noexcept nogil:
        """Add every leaf's value to the raw scores of its rows within one block of rows."""
        cdef Span rows = Span(block * BLOCK_ROWS, (block + 1) * BLOCK_ROWS)
        cdef Py_ssize_t node, line
        cdef double value
        # Memory delivers the block far sooner in order than in the order of the leaves.
        for line in range(rows.start // 8, min(rows.stop, self.search.row_stats.n_rows) // 8):
            prefetch_far(self.scores + 8 * line)
        for node in range(self.n_nodes):
            if not self.leaves[node].first_child:
                value = self.results[node].value
                self.search.partition.add_value(self.leaves[node].in_bag, rows, value, self.scores)

    cdef void finish_routed_rows(self, Py_ssize_t block) noexcept nogil:
        """Add their leaves' values to one block of rows, or else write their `leaf_of`."""
        cdef Py_ssize_t row, start = block * BLOCK_ROWS
        cdef Py_ssize_t stop = min(start + BLOCK_ROWS, self.search.row_stats.n_rows)
        cdef const uint32_t* labels = self.router.leaf_of
        if not self.leaf_of:
            add_steps(labels + start, stop - start, self.value_of_label, self.scores + start)
            return
        for row in range(start, stop):
            self.leaf_of[row] = 2 * self.results[labels[row] // 2].index + labels[row] % 2
