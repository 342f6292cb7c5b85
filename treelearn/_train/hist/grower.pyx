"""The main loop, which grows a tree from the gradients and hessians of one output.

The nodes are `Leaf` records in one array, where two siblings are always neighbours. A node gets its
histogram and its best split as soon as it is created. Leafwise and depthwise trees then take leaves
from a priority queue and split them one at a time. An oblivious tree is grown one depth at a time,
with the same split in all the leaves of that depth.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint8_t, uint32_t
from libc.stdlib cimport free

from treelearn._train.hist.bin_stats cimport GAIN_TOLERANCE, SplitParams, minus, value_of
from treelearn._train.queue cimport pop, push
from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._runtime.memory cimport Arena, reserve
from treelearn._runtime.splitmix cimport scramble
from treelearn._runtime.thread_pool cimport ThreadPool


cdef class HistGrower:
    """A grower of gradient-boosted trees, which reuses its buffers from one tree to the next."""

    def __init__(self, table, data, settings, loss, ThreadPool thread_pool):
        self.search = LeafSearch(table, data.weights, data.sizes, settings, thread_pool)
        self.values = LeafValues(self.search, data.targets, settings, loss)
        self.constraints, self.gradient_units = settings.columns, loss.gradient_units
        self.limits_interactions = settings.columns.interactions is not None
        self.min_gain, self.is_depthwise = settings.min_gain, settings.grow_policy == "depthwise"
        self.max_leaves = min(settings.max_leaves or INFINITY, table.n_rows)
        self.max_depth = min(settings.max_depth or INFINITY, table.n_rows)
        self.has_leaf_limit = settings.max_leaves is not None
        self.noise, self.leaf_sizes = settings.noise, settings.leaf_sizes
        self.is_oblivious = settings.grow_policy == "oblivious"
        if self.is_oblivious:
            self.oblivious_search = ObliviousSearch(self.search, data.table.find_missing_columns())

    def __dealloc__(self):
        free(self.leaves.items)
        free(self.queue.heap.items)

    def grow(self, rows, sample, uint64_t seed):
        """Grow and return one tree for each output, and add their predictions to the raw scores."""
        cdef const float[:, ::1] gradients = rows.gradients, hessians = rows.hessians
        cdef double[:, ::1] scores = rows.scores
        cdef ForestBuilder builder = ForestBuilder(1)
        cdef Py_ssize_t output
        self.values.leaf_of = NULL
        self.set_sample(sample)
        for output in range(scores.shape[0]):
            self.grow_tree(
                builder, output, &gradients[output, 0], &hessians[output, 0], &scores[output, 0],
                seed
            )
        return builder.to_forest()

    def grow_structure(
        self, const float[:, ::1] gradients, const float[:, ::1] hessians, sample,
        uint64_t seed, uint32_t[::1] leaf_of
    ):
        """Grow and return one tree whose values the caller will replace. No raw score changes.

        `leaf_of` receives twice each row's leaf index, plus 1 if its leaf's value must ignore it.
        """
        cdef ForestBuilder builder = ForestBuilder(1)
        self.values.leaf_of = &leaf_of[0]
        self.set_sample(sample)
        self.values.router.sums_derivatives = False
        self.grow_tree(builder, 0, &gradients[0, 0], &hessians[0, 0], NULL, seed)
        return builder.to_forest()

    cdef int set_sample(self, sample) except -1:
        self.sample, self.probabilities = sample, NULL
        if sample is not None:
            self.probabilities = <const float*>Arena().keep(sample.probabilities)
        return self.values.router.set_sample(sample)

    cdef int grow_tree(
        self, ForestBuilder builder, Py_ssize_t output, const float* gradients,
        const float* hessians, double* scores, uint64_t seed
    ) except -1:
        """Grow one tree, and append it to `builder`."""
        cdef double unit = self.gradient_units[output]
        cdef Py_ssize_t node, n_in_bag
        self.search.random_state = scramble(scramble(seed) + output + 1)
        self.columns, self.path = self.constraints.draw(self.search.random_state), set()
        self.search.allow(self.columns, False)
        if self.leaf_sizes:
            self.search.finder.min_leaf_size = self.leaf_sizes[output]
        with nogil:
            n_in_bag = self.load_gradients(output, gradients, hessians)
            self.search.finder.start_tree(unit)
            self.needed_gain = self.min_gain / unit / unit / self.search.row_stats.gain_unit()
            self.add_root(Span(0, n_in_bag))
            if self.is_oblivious:
                self.oblivious_search.set_noise(self.noise, n_in_bag)
            while self.queue.size:
                self.split(pop(&self.queue).item)
            while self.is_oblivious and self.add_depth():
                pass
            for node in range(self.n_nodes if self.is_oblivious else 0):
                if not self.leaf(node).first_child:
                    self.release_histogram(self.leaf(node))
            self.finish(output, scores, builder)
            poll_interrupts(&self.search.unpolled, self.search.row_stats.n_rows)
        return 0

    cdef Py_ssize_t load_gradients(
        self, Py_ssize_t output, const float* gradients, const float* hessians
    ) except -1 nogil:
        """List the in-bag rows of a new tree, compute their stats, and return their number."""
        cdef const uint8_t* is_left_out = self.values.router.is_left_out
        cdef Py_ssize_t n_in_bag = self.search.partition.start_tree(is_left_out)
        if is_left_out:
            self.search.row_stats.load_sample(
                gradients, hessians, self.probabilities, self.search.partition.rows, n_in_bag
            )
        else:
            self.search.row_stats.load(gradients, hessians)
        return n_in_bag

    cdef Py_ssize_t partition_leaf(self, Py_ssize_t node) except -1 nogil:
        """Partition a leaf's rows by its split, and return where the right child's rows start."""
        self.search.prepare_partition(self.leaf(node))
        return self.search.partition.split_span(self.leaf(node).in_bag)

    cdef int finish(self, Py_ssize_t output, double* scores, ForestBuilder builder) except -1 nogil:
        """Prune the tree, compute its values, write it to `builder` and update the raw scores."""
        return self.values.finish(
            self.leaf(0), self.n_nodes, output, self.gradient_units[output], scores, builder
        )

    cdef int add_root(self, Span in_bag) except -1 nogil:
        """Create the root, and search it for a split."""
        self.n_nodes, self.oblivious_depth = 1, 0
        reserve(&self.leaves, 1, sizeof(Leaf))
        self.set_leaf(0, -1, in_bag, self.search.row_stats.total)
        self.leaf(0).params = self.search.finder.params_for(self.leaf(0).total, -INFINITY, INFINITY)
        if self.is_oblivious:
            self.oblivious_search.begin()
        else:
            self.search.sample_columns(&self.search.children[0])
        self.search.search_leaf(self.leaf(0))
        return self.enqueue(0)

    cdef int add_depth(self) except -1 nogil:
        """Apply one shared split to the leaves of an oblivious tree. Return False if none gains."""
        cdef Py_ssize_t node, n_nodes = self.n_nodes
        cdef double parent_score = 0
        for node in range(n_nodes):
            if not self.leaf(node).first_child:
                parent_score += fabs(self.leaf(node).params.parent_score)
        if self.oblivious_depth == self.max_depth or not self.oblivious_search.choose(parent_score):
            return False
        self.oblivious_search.assign_split(self.leaf(0), n_nodes)
        self.oblivious_depth += 1
        if self.limits_interactions:
            with gil:
                self.path.add(self.oblivious_search.best.column)
                self.search.allow(self.constraints.narrow(self.columns, self.path), True)
        self.oblivious_search.begin()
        for node in range(n_nodes):
            if self.leaf(node).first_child or not self.leaf(node).may_split:
                continue
            if self.leaf(node).split.gain >= self.needed_gain:
                self.split(node)
                self.leaf(node).split_group = n_nodes
            elif self.oblivious_depth < self.max_depth:
                # This leaf stays whole, so its gains count again at the next depth.
                self.reserve_histograms(self.leaf(node), 0)
                self.search.search_again(self.leaf(node))
                self.enqueue(node)
        return True

    cdef void set_leaf(
        self, Py_ssize_t node, Py_ssize_t parent, Span in_bag, Stats total
    ) noexcept nogil:
        """Initialise a new node, and decide whether the limits allow it to be split."""
        cdef Leaf* leaf = self.leaf(node)
        leaf.in_bag, leaf.total, leaf.parent = in_bag, total, parent
        leaf.depth = self.leaf(parent).depth + 1 if node else 0
        leaf.histogram, leaf.split.gain, leaf.first_child = NULL, -1, 0
        leaf.may_split = (
            max(leaf.depth, self.oblivious_depth) < self.max_depth and not self.is_full()
            and self.search.finder.is_large_enough(total)
        )

    cdef int enqueue(self, Py_ssize_t node) except -1 nogil:
        """Keep a searched leaf for splitting later, or release its histogram if it is final."""
        cdef Leaf* leaf = self.leaf(node)
        cdef double priority = leaf.split.gain
        if not (
            leaf.may_split if self.is_oblivious
            else priority > GAIN_TOLERANCE * fabs(leaf.params.parent_score)
            and priority > self.needed_gain
        ):
            self.release_histogram(leaf)
            return 0
        leaf.histogram.owner, leaf.histogram.n_rows = node, leaf.in_bag.stop - leaf.in_bag.start
        if self.is_oblivious:
            return 0
        if not self.has_leaf_limit:
            # Every split will be made anyway, and depth-first order holds the fewest histograms.
            priority = node
        elif self.is_depthwise:
            # Shallower leaves come first. The gain, mapped to below 1, orders those of equal depth.
            priority = priority / (priority + self.leaf(0).split.gain) - 2 * leaf.depth
        return push(&self.queue, priority, node)

    cdef int split(self, Py_ssize_t node) except -1 nogil:
        """Split a leaf, then search and enqueue its two children."""
        if self.is_full():
            self.release_histogram(self.leaf(node))
            return 0
        cdef Py_ssize_t left = self.n_nodes
        self.n_nodes += 2
        reserve(&self.leaves, self.n_nodes, sizeof(Leaf))
        cdef Leaf* parent = self.leaf(node)
        parent.first_child = parent.split_group = left
        cdef Py_ssize_t middle = self.partition_leaf(node)
        self.set_leaf(left, node, Span(parent.in_bag.start, middle), parent.split.left)
        self.set_leaf(
            left + 1, node, Span(middle, parent.in_bag.stop), minus(parent.total, parent.split.left)
        )
        self.set_child_params(parent, self.leaf(left))
        if self.limits_interactions and not self.is_oblivious:
            with gil:
                self.restrict_columns_below(node)
        self.reserve_histograms(parent, 1)
        self.search.search_siblings(self.leaf(left), self.leaf(left + 1), parent.histogram)
        self.enqueue(left)
        return self.enqueue(left + 1)

    cdef void release_histogram(self, Leaf* leaf) noexcept nogil:
        self.search.histogram_pool.release(leaf.histogram)
        leaf.histogram = NULL

    cdef void reserve_histograms(self, Leaf* leaf, Py_ssize_t n_more) noexcept nogil:
        """Evict other leaves' histograms until there is one for this leaf and `n_more` besides."""
        if leaf.histogram:
            # A row count of 0 protects the leaf's own histogram from eviction.
            leaf.histogram.n_rows = 0
        while self.search.histogram_pool.count_available() < n_more + (leaf.histogram == NULL):
            self.leaf(self.search.histogram_pool.evict()).histogram = NULL

    cdef void set_child_params(self, const Leaf* parent, Leaf* children) noexcept nogil:
        """Give two new children their split parameters, including the bounds on their values.

        Below a split with a monotonic constraint, no value may cross the midpoint of the two
        children's values.
        """
        cdef const SplitParams* params = &parent.params
        cdef int side, direction = self.search.finder.direction_of_split(&parent.split)
        cdef double middle = (
            value_of(children.total, params) + value_of(children[1].total, params)
        ) / 2
        for side in range(2):
            children[side].params = self.search.finder.params_for(
                children[side].total,
                middle if direction == 2 * side - 1 else params.lowest,
                middle if direction == 1 - 2 * side else params.highest,
            )

    cdef int restrict_columns_below(self, Py_ssize_t node) except -1:
        """Allow only the columns that the interaction constraints permit in a node's children."""
        path = set()
        while node >= 0:
            path.add(self.leaf(node).split.column)
            node = self.leaf(node).parent
        self.search.allow(self.constraints.narrow(self.columns, path), True)
        return 0
