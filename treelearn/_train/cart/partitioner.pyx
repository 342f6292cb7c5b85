"""Send each row of a node to a child, and write the best split into the tree's node.

The sides go into `rows.goes_right`, by position, and `NodeRows.partition` then moves the rows.

This is where missing values are routed. If the node has any in the split's column, they take the
side that the search chose. If it has none, they are left to the larger child. A category that
training never saw is a missing value, and `choose_default_side` picks a child for one that only
this node lacks.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport UINT32_MAX, uint64_t

from treelearn._data.ranks.sorting cimport make_key, midpoint, rank_of
from treelearn._train.cart.split_scorer cimport Split
from treelearn._train.cart.random_splits cimport RandomSplit, sends_right
from treelearn._model.nodes cimport CATEGORIES, THRESHOLD
from treelearn._runtime.splitmix cimport draw_uniform


cdef extern from "treelearn/_train/cart/partitioner.h" nogil:
    void tl_route(
        const uint32_t* ranks, Py_ssize_t n, uint32_t last_left, uint32_t missing_left_rank,
        uint8_t* goes_right, uint32_t* rank_info
    )


@cython.final
cdef class Partitioner:
    """The step that applies the splitter's best split to the current node."""

    def __init__(self, Splitter splitter, Py_ssize_t max_categories):
        self.arena, self.splitter = Arena(), splitter
        self.rows, self.criterion = splitter.rows, splitter.criterion
        self.category_goes_right = <uint8_t*>self.arena.empty(max_categories + 1, sizeof(uint8_t))

    cdef int apply(self, ForestBuilder builder, int index) except -1 nogil:
        """Write the best split into node `index`, and mark each row's side."""
        cdef Py_ssize_t position, n_rows = self.rows.n_rows
        cdef Py_ssize_t column = self.splitter.scorer.best.column
        cdef Node* node = builder.node(index)
        cdef uint8_t* goes_right = self.rows.goes_right
        cdef uint8_t* category_goes_right = self.category_goes_right
        # These searches give the side of each row, from which those of the categories follow. Any
        # other search gives the sides of the categories first.
        cdef bint has_row_sides = (
            self.splitter.is_small_node
            or self.splitter.random_splits != NULL
            or self.splitter.holds_out(column)
        )
        cdef bint has_order = not has_row_sides and self.criterion.has_exact_order()
        node.column, self.needs_float64 = column, False
        if self.rows.n_categories[column] < 0:
            self.route_by_threshold(node)
            return 0
        cdef const uint32_t* order = self.splitter.orders + self.splitter.order_start[column]
        if has_order:
            self.split_category_order(order, self.splitter.n_ordered[column])
        elif not has_row_sides:
            self.choose_category_sides()
        cdef const uint32_t* ranks = self.rows.list_ranks(column)
        if self.splitter.random_splits:
            for position in range(n_rows):
                goes_right[position] = sends_right(
                    self.splitter.random_splits + column, ranks[position]
                )
        if has_row_sides:
            for position in range(n_rows):
                category_goes_right[ranks[position]] = goes_right[position]
        else:
            for position in range(n_rows):
                goes_right[position] = category_goes_right[ranks[position]]
        node.kind = CATEGORIES
        node.missing_child, node.default_child = TO_LARGER, self.choose_default_side()
        if has_order:
            return self.list_categories(builder, index, order, self.splitter.n_ordered[column])
        return self.list_categories(builder, index, ranks, n_rows)

    cdef void route_by_threshold(self, Node* node) noexcept nogil:
        """Mark the rows' sides of a numeric split, and set its threshold and missing child."""
        cdef Split* split = &self.splitter.scorer.best
        cdef uint32_t missing = self.rows.n_ranks[split.column]
        cdef const RandomSplit* random_split = (
            self.splitter.random_splits + split.column if self.splitter.random_splits else NULL
        )
        cdef uint32_t[2] rank_info
        if random_split:
            split.last_left = random_split.last_left
            split.missing_goes_left = random_split.missing_goes_left
        tl_route(
            self.rows.list_ranks(split.column), self.rows.n_rows, split.last_left,
            missing if split.missing_goes_left else UINT32_MAX, self.rows.goes_right, rank_info
        )
        node.kind = THRESHOLD
        node.missing_child = not split.missing_goes_left if rank_info[1] == missing else TO_LARGER
        cdef Py_ssize_t first = self.rows.value_start[split.column]
        if rank_info[0] >= missing:
            # The split separates the missing values from all the others.
            node.threshold = random_split.threshold if random_split else INFINITY
            return
        cdef double below = self.rows.highest[first + split.last_left]
        cdef double above = self.rows.lowest[first + rank_info[0]]
        node.threshold = random_split.threshold if random_split else midpoint(below, above)
        self.needs_float64 = <float>below == <float>above

    cdef void split_category_order(self, const uint32_t* order, Py_ssize_t n) noexcept nogil:
        """Send the ordered categories left as far as `last_left`, and the rest right."""
        cdef Py_ssize_t i
        cdef bint is_past = False
        for i in range(n):
            self.category_goes_right[order[i]] = is_past
            is_past |= order[i] == self.splitter.scorer.best.last_left

    cdef void choose_category_sides(self) noexcept nogil:
        """Find each category's side by repeating the scan's ordering, which was not recorded."""
        cdef Split* split = &self.splitter.scorer.best
        cdef uint8_t* goes_right = self.category_goes_right
        cdef Py_ssize_t i
        cdef uint32_t category
        cdef bint is_past = False
        cdef uint64_t* arranged
        cdef Keys keys
        self.criterion.set_min_category_size(self.rows.n_categories[split.column])
        self.rows.gather(split.column, False, &keys)
        self.rows.sort(&keys)
        self.splitter.categories.find_categories(keys.items)
        if self.splitter.tries_all_subsets():
            for i in range(self.splitter.categories.n_categories):
                category = rank_of(keys.items[self.splitter.categories.first_key[i]])
                goes_right[category] = not (split.last_left >> i) & 1
            return
        arranged = self.rows.other_buffer(&keys)
        self.splitter.categories.arrange(keys.items, arranged)
        for i in range(keys.n):
            category = rank_of(arranged[i])
            is_past |= category == split.last_left
            goes_right[category] = is_past and category != split.last_left

    cdef int list_categories(
        self, ForestBuilder builder, int index, const uint32_t* categories, Py_ssize_t n
    ) except -1 nogil:
        """Add a branch for each category that does not go to the default child.

        `categories` may contain repeats. The missing rank sets `missing_child` instead.
        """
        cdef Node* node = builder.node(index)
        cdef int side = not node.default_child
        cdef uint32_t category, missing = self.rows.n_ranks[node.column]
        cdef uint8_t* category_goes_right = self.category_goes_right
        cdef Keys keys = Keys(self.rows.keys, 0, 0, missing, -1, False)
        cdef Py_ssize_t i
        for i in range(n):
            category = categories[i]
            if category == missing:
                node.missing_child = category_goes_right[missing]
                continue
            keys.items[keys.n] = make_key(category, 0)
            keys.n += category_goes_right[category] == side
            category_goes_right[category] = not side
        self.rows.sort(&keys)
        for i in range(keys.n):
            builder.add_branch(index, rank_of(keys.items[i]), side)
        return 0

    cdef bint choose_default_side(self) noexcept nogil:
        """Return whether the known categories that the node lacks go right.

        A single tree sends them to the larger child. A tree of a forest draws a child with a
        probability in proportion to its size, so that the forest averages over both.
        """
        cdef double size = self.criterion.sum_sizes(self.rows.goes_right)
        if not self.splitter.in_forest:
            return is_right_larger(size, self.criterion.size)
        return draw_uniform(&self.splitter.random_state) * self.criterion.size < size
