"""Grow isolation trees, which split a random column at a random threshold.

A node owns a slice of `rows`. It copies one column's cells of those rows into `values`, and draws
a threshold uniformly between the lowest and the highest. Categories first get positions on a line,
which are random unless they have an order, and are then split like numbers. The caller makes the
random choices of each depth, so that it can spread them evenly over the trees.

A node's value is the path length of a row that ends there: the node's depth, plus the expected
depth of a tree on its rows. Its gain is high if its split is uneven.

Two kinds of split isolate rows that are unlike all those of the subsample:

- The root tests the derived column `Rarity`.
- A node that draws a categorical column may first test whether a row has one of the node's own
  categories. It does so only if each of them occurs at least twice, because the fraction that
  occurs once estimates the chance that a normal row has another (Good, 1953).

If no training row takes the second branch of such a split, the first branch adds nothing to the
depth. The path lengths of ordinary numeric rows are therefore those of the original algorithm.
"""

cimport cython
from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport UINT64_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport qsort

from treelearn._data.views cimport (
    FLOAT32, FLOAT64, ColumnView, SparseView, entry_index, entry_value, read_column, view_columns,
    view_sparse
)
from treelearn._model.nodes cimport CATEGORIES, THRESHOLD, ForestBuilder, Node
from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.splitmix cimport draw_below, draw_bits, draw_uniform, scramble

import numpy as np

from treelearn._data.table import SparseTable

cdef enum:
    # After this many constant columns, a node searches for one that varies.
    MAX_DRAWS = 4

# This threshold separates infinity from all ordinary numbers, and SQL can spell it.
cdef double BELOW_INFINITY = 1e308


# These are the rows from `start` to `stop`, and the number of splits that count on their path.
cdef struct Slice:
    Py_ssize_t start, stop
    int depth


# This describes the cells that are in `values`. If all are missing, `low` exceeds `high`.
cdef struct Range:
    double low, high
    Py_ssize_t n_missing


# This is the column of least hash among those found to vary so far, or -1.
cdef struct Search:
    uint64_t salt, least_hash
    int column


cdef int compare_codes(const void* first, const void* second) noexcept nogil:
    return (<const int32_t*>first)[0] - (<const int32_t*>second)[0]


cdef inline bint varies(Range cells) noexcept nogil:
    return cells.low < cells.high or (cells.low == cells.high and cells.n_missing > 0)


cdef double interpolate(double low, double high, double fraction) noexcept nogil:
    """Return a threshold in [low, high). An infinite end is split off whatever the fraction."""
    # Unlike `high - low`, this form cannot overflow.
    cdef double threshold = low * (1 - fraction) + high * fraction
    if high == INFINITY:
        threshold = BELOW_INFINITY
    return threshold if low <= threshold < high else low


cdef double find_entry(const SparseView* entries, Py_ssize_t row, int column) noexcept nogil:
    """Return a cell of a CSR array."""
    cdef Py_ssize_t low = entries.indptr[row], high = entries.indptr[row + 1], middle
    while low < high:
        middle = (low + high) // 2
        if entry_index(entries, middle) == column:
            return entry_value(entries, middle)
        if entry_index(entries, middle) < column:
            low = middle + 1
        else:
            high = middle
    return entries.fill[column]


@cython.final
cdef class IsolationGrower:
    """Grows trees one after another, and collects them in one forest."""

    cdef Arena arena
    cdef ForestBuilder builder
    cdef ColumnView* views  # For a sparse table this is NULL, and `entries` is set.
    cdef SparseView entries
    # `IsolationContext` documents the next six.
    cdef const int32_t* n_codes
    cdef const int64_t* position_start
    cdef const double* positions
    cdef const uint8_t* had_missing
    cdef const double* expected_paths
    cdef int rarity_column, max_depth

    cdef uint64_t state
    cdef Py_ssize_t unpolled
    cdef int64_t* rows
    cdef double* values  # This is parallel to `rows`.
    cdef const int32_t* columns  # The current tree may split these.
    cdef Py_ssize_t n_columns
    cdef const double* choices
    cdef uint8_t* is_allowed  # This marks `columns`.
    cdef uint64_t* searched_by  # For each column, this is the salt of the last search that read it.
    # For each column, at most this many categories can reach the current node. Missing is one.
    cdef int32_t* n_reachable
    cdef int32_t* counts  # This counts rows by category, and is all 0 between uses.
    cdef int32_t* present  # These are the `n_present` codes that are in `values`, in order.
    cdef Py_ssize_t n_present

    def __init__(self, table, context):
        cdef Arena arena = Arena()
        self.arena, self.builder = arena, ForestBuilder(1)
        if isinstance(table, SparseTable):
            self.entries = view_sparse(table.matrix.tocsr(), table.fill, arena)
        else:
            self.views = view_columns(table, np.arange(table.n_columns, dtype=np.int32), arena)
        self.n_codes = <const int32_t*>arena.keep(context.n_codes)
        self.position_start = <const int64_t*>arena.keep(context.position_start)
        self.positions = <const double*>arena.keep(context.positions)
        self.had_missing = <const uint8_t*>arena.keep(context.had_missing)
        self.expected_paths = <const double*>arena.keep(context.expected_paths)
        self.rarity_column, self.max_depth = context.rarity_column, context.max_depth
        self.values = <double*>arena.empty(len(context.expected_paths), sizeof(double))
        self.present = <int32_t*>arena.empty(len(context.expected_paths), sizeof(int32_t))
        self.is_allowed = <uint8_t*>arena.zeros(table.n_columns, sizeof(uint8_t))
        self.searched_by = <uint64_t*>arena.zeros(table.n_columns, sizeof(uint64_t))
        self.n_reachable = <int32_t*>arena.keep(context.n_codes + 1)
        self.counts = <int32_t*>arena.zeros(context.n_codes.max() + 1, sizeof(int32_t))

    def grow(
        self, int64_t[::1] rows, const int32_t[::1] columns, const double[::1] choices,
        double min_rarity, uint64_t seed
    ):
        """Add a tree on `rows`, which are reordered. Its root splits the rarity at `min_rarity`.

        `choices` has a number in [0, 1) for each depth. It decides which column the nodes of that
        depth try first, and how far along their ranges the thresholds lie.
        """
        cdef Py_ssize_t at
        self.rows, self.state, self.n_columns = &rows[0], scramble(seed), columns.shape[0]
        self.columns = &columns[0] if self.n_columns else NULL
        self.choices = &choices[0]
        with nogil:
            for at in range(self.n_columns):
                self.is_allowed[columns[at]] = True
            self.grow_root(Slice(0, rows.shape[0], 0), min_rarity)
            for at in range(self.n_columns):
                self.is_allowed[columns[at]] = False

    def to_forest(self):
        return self.builder.to_forest()

    cdef int grow_root(self, Slice rows, double min_rarity) except -1 nogil:
        """Start a tree. Its root splits off the rare rows, unless they are the majority."""
        self.builder.start_tree(0)
        if self.rarity_column < 0:
            return self.grow_node(0, rows)
        self.read(self.rarity_column, rows)
        cdef Py_ssize_t middle = self.partition(rows, min_rarity, 0)
        if 2 * middle < rows.stop:
            return self.grow_node(0, rows)
        self.set_value(0, rows)
        cdef int first = self.add_split(0, THRESHOLD, self.rarity_column, rows, middle)
        self.builder.node(0).threshold = min_rarity
        self.grow_node(first, Slice(0, middle, middle < rows.stop))
        return self.grow_node(first + 1, Slice(middle, rows.stop, 1))

    cdef int grow_node(self, int node, Slice rows) except -1 nogil:
        """Give a node its value, and grow its subtree."""
        self.set_value(node, rows)
        if rows.stop - rows.start < 2 or rows.depth >= self.max_depth or not self.n_columns:
            return 0
        cdef int column = self.columns[self.choose_position(rows.depth)]
        cdef Range cells = self.read(column, rows)
        cdef int32_t n_reachable = self.n_reachable[column]
        if self.n_codes[column] and not self.list_categories(rows) and cells.n_missing != 1:
            self.n_reachable[column] = self.n_present + (cells.n_missing > 0)
            if self.n_reachable[column] < n_reachable:
                node = self.split_off_other_categories(node, column, rows, cells)
        self.split_or_redraw(node, column, rows, cells)
        self.n_reachable[column] = n_reachable
        return 0

    cdef Py_ssize_t choose_position(self, int depth) noexcept nogil:
        """Return the position in `columns` on which the choice of a depth falls."""
        return min(<Py_ssize_t>(self.choices[depth] * self.n_columns), self.n_columns - 1)

    cdef double choose_fraction(self, int depth) noexcept nogil:
        """Return how far the choice of a depth lies within its position, shifted at random.

        The shift is the same in every tree, so the thresholds of one column stay evenly spread.
        """
        cdef uint64_t state = <uint64_t>self.choose_position(depth) << 8 | depth
        return (self.choices[depth] * self.n_columns + draw_uniform(&state)) % 1

    cdef int split_off_other_categories(
        self, int node, int column, Slice rows, Range cells
    ) except -1 nogil:
        """Send every category that the rows lack to a leaf, and return the child for the rest."""
        cdef int first = self.add_split(node, CATEGORIES, column, rows, rows.stop)
        cdef Py_ssize_t at
        self.builder.node(node).default_child = 1
        self.builder.node(node).missing_child = cells.n_missing == 0
        for at in range(self.n_present):
            self.builder.add_branch(node, self.present[at], 0)
        self.set_value(first, rows)
        self.set_value(first + 1, Slice(0, 0, rows.depth + 1))
        return first

    cdef int split_or_redraw(self, int node, int column, Slice rows, Range cells) except -1 nogil:
        """Split the column that is in `values`, or a random one that varies if that is constant."""
        cdef int n_draws = 1
        while not varies(cells):
            if n_draws < MAX_DRAWS:
                column = self.columns[draw_below(&self.state, self.n_columns)]
            else:
                column = self.find_varying_column(rows)
                if column < 0:
                    return 0
            cells = self.read(column, rows)
            n_draws += 1
        if self.n_codes[column]:
            return self.split_categories(node, column, rows, cells)
        cdef int first = self.split_values(node, THRESHOLD, column, rows, cells)
        self.grow_node(first, self.find_child(node, 0, rows))
        return self.grow_node(first + 1, self.find_child(node, 1, rows))

    cdef int split_values(
        self, int node, int kind, int column, Slice rows, Range cells
    ) except -1 nogil:
        """Split a node at a random threshold of `values`, and return its first child.

        The node's missing values go to a random side. If it has none, they follow the majority,
        unless the whole table had none.
        """
        cdef double threshold = INFINITY
        cdef int missing_child = 1
        if cells.low < cells.high:
            threshold = interpolate(cells.low, cells.high, self.choose_fraction(rows.depth))
            missing_child = draw_below(&self.state, 2)
        cdef Py_ssize_t middle = self.partition(rows, threshold, missing_child)
        cdef int first = self.add_split(node, kind, column, rows, middle)
        cdef int smaller_child = rows.stop - middle <= middle - rows.start
        cdef Node* split = self.builder.node(node)
        split.threshold = threshold
        split.missing_child = (
            missing_child if cells.n_missing else smaller_child ^ self.had_missing[column]
        )
        split.default_child = smaller_child if kind == CATEGORIES else 0
        self.builder.node(first).weight = middle - rows.start
        return first

    cdef int split_categories(self, int node, int column, Slice rows, Range cells) except -1 nogil:
        """Split the categories that are in `values`. Any other goes to the smaller child."""
        cdef uint64_t salt = draw_bits(&self.state)
        cdef Py_ssize_t at
        self.list_categories(rows)
        for at in range(rows.start, rows.stop):
            if not isnan(self.values[at]):
                self.values[at] = self.find_position(column, <int32_t>self.values[at], salt)
        cdef int first = self.split_values(node, CATEGORIES, column, rows, self.find_range(rows))
        cdef Node split = self.builder.node(node)[0]
        self.builder.node(node).threshold = NAN

        # Categories that have an order follow it, even if the node's rows lack them.
        cdef bint is_ordered = self.position_start[column] >= 0
        cdef int32_t code, child
        for at in range(self.n_codes[column] if is_ordered else self.n_present):
            code = at if is_ordered else self.present[at]
            child = self.find_position(column, code, salt) > split.threshold
            if child != split.default_child:
                self.builder.add_branch(node, code, child)

        cdef int32_t n_reachable = self.n_reachable[column]
        cdef int32_t n_taken[2]
        n_taken[0] = n_taken[1] = 0
        n_taken[split.missing_child] = cells.n_missing > 0
        for at in range(self.n_present):
            n_taken[self.find_position(column, self.present[at], salt) > split.threshold] += 1
        for child in range(2):
            if n_taken[0] + n_taken[1] == n_reachable:
                self.n_reachable[column] = n_taken[child]
            self.grow_node(first + child, self.find_child(node, child, rows))
        self.n_reachable[column] = n_reachable
        return 0

    cdef double find_position(self, int column, int32_t code, uint64_t salt) noexcept nogil:
        """Return a category's position in its declared order, or else a random one."""
        if self.position_start[column] >= 0:
            return self.positions[self.position_start[column] + code]
        return scramble(salt + code) >> 11

    cdef bint list_categories(self, Slice rows) noexcept nogil:
        """Fill `present` from `values`, and return whether any category occurs only once."""
        cdef Py_ssize_t at
        cdef int32_t code
        cdef bint has_single = False
        self.n_present = 0
        for at in range(rows.start, rows.stop):
            if not isnan(self.values[at]):
                code = <int32_t>self.values[at]
                self.present[self.n_present] = code
                self.n_present += self.counts[code] == 0
                self.counts[code] += 1
        for at in range(self.n_present):
            has_single |= self.counts[self.present[at]] == 1
            self.counts[self.present[at]] = 0
        qsort(self.present, self.n_present, sizeof(int32_t), compare_codes)
        return has_single

    cdef int find_varying_column(self, Slice rows) except -2 nogil:
        """Return a random one of the tree's columns that vary among the rows, or else -1.

        The choice is the column of least hash, so it does not depend on the order of the search. In
        a sparse table, only the columns in which the rows have entries need to be considered.
        """
        cdef Search search = Search(draw_bits(&self.state) | 1, UINT64_MAX, -1)
        cdef const int64_t* starts = self.entries.indptr
        cdef Py_ssize_t at, entry
        if self.views != NULL:
            for at in range(self.n_columns):
                self.consider(self.columns[at], rows, &search)
        else:
            for at in range(rows.start, rows.stop):
                for entry in range(starts[self.rows[at]], starts[self.rows[at] + 1]):
                    self.consider(entry_index(&self.entries, entry), rows, &search)
        return search.column

    cdef inline int consider(self, int column, Slice rows, Search* search) except -1 nogil:
        cdef uint64_t column_hash = scramble(search.salt + column)
        if column_hash >= search.least_hash or self.searched_by[column] == search.salt:
            return 0
        self.searched_by[column] = search.salt
        if self.is_allowed[column] and varies(self.read(column, rows)):
            search.least_hash, search.column = column_hash, column
        return 0

    cdef Range read(self, int column, Slice rows) except * nogil:
        """Copy the rows' cells of a column into `values`."""
        cdef Py_ssize_t at
        cdef ColumnView view
        poll_interrupts(&self.unpolled, rows.stop - rows.start)
        if self.views == NULL:
            for at in range(rows.start, rows.stop):
                self.values[at] = find_entry(&self.entries, self.rows[at], column)
            return self.find_range(rows)
        view = self.views[column]
        for at in range(rows.start, rows.stop):
            if view.cell_type == FLOAT64:
                self.values[at] = (<const double*>(view.data + self.rows[at] * view.stride))[0]
            elif view.cell_type == FLOAT32:
                self.values[at] = (<const float*>(view.data + self.rows[at] * view.stride))[0]
            else:
                read_column(&view, self.rows[at], 1, self.values + at)
        return self.find_range(rows)

    cdef Range find_range(self, Slice rows) noexcept nogil:
        cdef Range cells = Range(INFINITY, -INFINITY, 0)
        cdef Py_ssize_t at
        cdef double value
        for at in range(rows.start, rows.stop):
            value = self.values[at]
            cells.low = value if value < cells.low else cells.low
            cells.high = value if value > cells.high else cells.high
            cells.n_missing += value != value
        return cells

    cdef Py_ssize_t partition(self, Slice rows, double threshold, int missing_child) noexcept nogil:
        """Move the rows of the first child to the front, and return where they end."""
        cdef Py_ssize_t at, middle = rows.start
        for at in range(rows.start, rows.stop):
            self.rows[at], self.rows[middle] = self.rows[middle], self.rows[at]
            if missing_child:
                middle += self.values[at] <= threshold
            else:
                middle += not self.values[at] > threshold
        return middle

    cdef int add_split(
        self, int node, int kind, int column, Slice rows, Py_ssize_t middle
    ) except -1 nogil:
        """Give a node two children, which divide its rows at `middle`, and return the first."""
        cdef double excess = (middle - rows.start) - (rows.stop - middle)
        cdef Node* split = self.builder.node(node)
        split.kind, split.column = kind, column
        split.gain = excess * excess / (rows.stop - rows.start) if middle < rows.stop else 0
        return self.builder.add_children(node, 2)

    cdef Slice find_child(self, int node, int child, Slice rows) noexcept nogil:
        """Return the rows of one child of a node that `split_values` has split."""
        cdef int first = self.builder.node(node).first_child
        cdef Py_ssize_t middle = rows.start + <Py_ssize_t>self.builder.node(first).weight
        if child:
            return Slice(middle, rows.stop, rows.depth + 1)
        return Slice(rows.start, middle, rows.depth + 1)

    cdef void set_value(self, int node, Slice rows) noexcept nogil:
        self.builder.node(node).weight = rows.stop - rows.start
        # A tree of one row gets a length of 1 too, which is a score of -0.5, as in scikit-learn.
        self.builder.value(node)[0] = max(
            rows.depth + self.expected_paths[rows.stop - rows.start], 1.0
        )
