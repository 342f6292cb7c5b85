"""Give each row of a node its side of the best cut, and write that cut as a test."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport UINT32_MAX, uint64_t

from treelearn._data.ranks.sorting cimport make_key, midpoint, rank_of
from treelearn._train.cart.cuts cimport Cut
from treelearn._train.cart.random_cuts cimport RandomTest, sends_right
from treelearn._model.nodes cimport CATEGORIES, THRESHOLD
from treelearn._runtime.seeded cimport draw_uniform


cdef extern from "treelearn/_train/cart/partitioner.h" nogil:
    void tl_route(
        const uint32_t* ranks, Py_ssize_t n, uint32_t last_left, uint32_t exception,
        uint8_t* goes_right, uint32_t* found
    )


@cython.final
cdef class Partitioner:
    def __init__(self, SplitSearch search, Py_ssize_t max_categories):
        self.arena, self.search, self.rows, self.node = Arena(), search, search.rows, search.node
        self.category_goes_right = <uint8_t*>self.arena.empty(max_categories + 1, sizeof(uint8_t))

    cdef int apply(self, ForestBuilder builder, int index) except -1 nogil:
        cdef Py_ssize_t position, n_rows = self.rows.n_rows, column = self.search.cuts.best.column
        cdef Node* node = builder.node(index)
        cdef uint8_t* goes_right = self.rows.goes_right
        cdef uint8_t* category_goes_right = self.category_goes_right
        cdef bint has_sides = self.search.has_few_rows or self.search.tests != NULL
        cdef bint has_order = not has_sides and self.search.has_exact_order()
        node.column = column
        if self.rows.n_categories[column] < 0:
            self.route_by_threshold(node)
            return 0
        cdef const uint32_t* order = self.search.orders + self.search.order_start[column]
        if has_order:
            self.cut_order(order, self.search.n_ordered[column])
        elif not has_sides:
            self.choose_category_sides()
        cdef const uint32_t* ranks = self.rows.list_ranks(column)
        if self.search.tests:
            for position in range(n_rows):
                goes_right[position] = sends_right(self.search.tests + column, ranks[position])
        if has_sides:
            for position in range(n_rows):
                category_goes_right[ranks[position]] = goes_right[position]
        else:
            for position in range(n_rows):
                goes_right[position] = category_goes_right[ranks[position]]
        node.kind = CATEGORIES
        node.missing_child = node.default_child = self.choose_default_side()
        if has_order:
            return self.list_categories(builder, index, order, self.search.n_ordered[column])
        return self.list_categories(builder, index, ranks, n_rows)

    cdef void route_by_threshold(self, Node* node) noexcept nogil:
        cdef Cut* cut = &self.search.cuts.best
        cdef uint32_t missing = self.rows.n_ranks[cut.column]
        cdef const RandomTest* test = self.search.tests + cut.column if self.search.tests else NULL
        cdef uint32_t[2] found
        if test:
            cut.last_left, cut.missing_goes_left = test.last_left, test.missing_goes_left
        tl_route(
            self.rows.list_ranks(cut.column), self.rows.n_rows, cut.last_left,
            missing if cut.missing_goes_left else UINT32_MAX, self.rows.goes_right, found
        )
        node.kind = THRESHOLD
        node.missing_child = not cut.missing_goes_left if found[1] == missing else TO_LARGER
        cdef Py_ssize_t first = self.rows.value_start[cut.column]
        if test:
            node.threshold = test.threshold
        elif found[0] == missing:
            node.threshold = INFINITY
        else:
            node.threshold = midpoint(
                self.rows.highest[first + cut.last_left], self.rows.lowest[first + found[0]]
            )

    cdef void cut_order(self, const uint32_t* order, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t at
        cdef bint is_past = False
        for at in range(n):
            self.category_goes_right[order[at]] = is_past
            is_past |= order[at] == self.search.cuts.best.last_left

    cdef void choose_category_sides(self) noexcept nogil:
        """Repeat the scan's ordering of the categories, to read the cut's label."""
        cdef Cut* cut = &self.search.cuts.best
        cdef uint8_t* goes_right = self.category_goes_right
        cdef Py_ssize_t at
        cdef uint32_t category
        cdef bint is_past = False
        cdef uint64_t* arranged
        cdef Keys keys
        self.node.set_trust(self.rows.n_categories[cut.column])
        self.rows.gather(cut.column, False, &keys)
        self.rows.sort(&keys)
        self.search.categories.find_categories(keys.items)
        if self.search.tries_all_subsets():
            for at in range(self.search.categories.n_categories):
                category = rank_of(keys.items[self.search.categories.first_key[at]])
                goes_right[category] = not (cut.last_left >> at) & 1
            return
        arranged = self.rows.other_buffer(&keys)
        self.search.categories.arrange(keys.items, arranged)
        for at in range(keys.n):
            category = rank_of(arranged[at])
            is_past |= category == cut.last_left
            goes_right[category] = is_past and category != cut.last_left

    cdef int list_categories(
        self, ForestBuilder builder, int index, const uint32_t* categories, Py_ssize_t n
    ) except -1 nogil:
        """List the categories that do not go to the default side. Those given may repeat."""
        cdef Node* node = builder.node(index)
        cdef int side = not node.default_child
        cdef uint32_t category, missing = self.rows.n_ranks[node.column]
        cdef uint8_t* category_goes_right = self.category_goes_right
        cdef Keys keys = Keys(self.rows.keys, 0, 0, missing, -1, False)
        cdef Py_ssize_t at
        for at in range(n):
            category = categories[at]
            keys.items[keys.n] = make_key(category, 0)
            keys.n += category_goes_right[category] == side
            category_goes_right[category] = not side
        self.rows.sort(&keys)
        for at in range(keys.n):
            if rank_of(keys.items[at]) == missing:
                node.missing_child = side
            else:
                builder.add_branch(index, rank_of(keys.items[at]), side)
        return 0

    cdef bint choose_default_side(self) noexcept nogil:
        """In a forest, the categories that a node never saw go with a random row, tree by tree."""
        cdef Py_ssize_t position
        cdef double size = 0
        for position in range(self.rows.n_rows):
            size += self.rows.goes_right[position] * self.node.size_of(position)
        if not self.search.is_one_of_many:
            return is_right_larger(size, self.node.size)
        return draw_uniform(&self.search.random_state) * self.node.size < size
