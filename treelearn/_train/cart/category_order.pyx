"""Order a column's categories when no order is sure to contain the best subset.

That happens with more than two classes, with several outputs and under absolute error. The
categories are ordered along the first principal component of their mean targets (Coppersmith, Hong
and Hosking, 1999), which is found by power iteration. The matrix of categories by target sums is
stored sparsely, so the cost is bounded by the number of rows however large it is.

`HeldOutSearch` uses this order for every target. With one target sum it is the order of the means.
"""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport UINT32_MAX
from libc.string cimport memcpy, memset

from treelearn._data.ranks.sorting cimport rank_of, row_of, score_key, sort_keys
from treelearn._train.cart.criterion cimport RowStats, add_row
from treelearn._train.numerics cimport round_off, unit_scale

# A few iterations suffice, since convergence is slow only between components that are about equally
# good.
cdef enum:
    N_ITERATIONS = 12


@cython.final
cdef class CategoryOrder:
    """A heuristic order of one column's categories at the current node."""

    def __init__(self, Criterion criterion, Py_ssize_t max_rows, Py_ssize_t max_categories):
        cdef Arena arena = Arena()
        self.arena, self.criterion = arena, criterion
        self.first_key = <int64_t*>arena.empty(max_categories + 1, sizeof(int64_t))
        self.weights = <double*>arena.empty(max_categories, sizeof(double))
        self.first_entry = <int64_t*>arena.empty(max_categories + 1, sizeof(int64_t))
        self.indices = <int32_t*>arena.empty(max_rows * criterion.n_outputs, sizeof(int32_t))
        self.amounts = <double*>arena.empty(max_rows * criterion.n_outputs, sizeof(double))
        self.stats = <double*>arena.zeros(criterion.max_width, sizeof(double))
        self.axis = <double*>arena.empty(criterion.max_width, sizeof(double))
        self.scores = <double*>arena.empty(max_categories, sizeof(double))
        self.order = <uint64_t*>arena.empty(max_categories, sizeof(uint64_t))
        self.spare = <uint64_t*>arena.empty(max_categories, sizeof(uint64_t))

    cdef void find_categories(self, const uint64_t* keys) noexcept nogil:
        """Find where each category starts in the sorted keys of all the node's rows."""
        cdef Py_ssize_t i, n = 1
        self.first_key[0] = 0
        for i in range(1, self.criterion.n_rows):
            self.first_key[n] = i
            n += rank_of(keys[i]) != rank_of(keys[i - 1])
        self.first_key[n], self.n_categories = self.criterion.n_rows, n

    cdef void arrange(self, const uint64_t* keys, uint64_t* arranged) noexcept nogil:
        """Copy the keys to `arranged`, with the categories in order of their scores.

        `find_categories` must have been called on the same keys.
        """
        cdef Py_ssize_t i, category, length, _
        cdef double score
        self.sum_categories(keys)
        self.init_axis()
        self.project()
        for _ in range(N_ITERATIONS if self.criterion.n_target_sums > 1 else 0):
            self.update_axis()
            self.project()
        for category in range(self.n_categories):
            score = self.criterion.category_score(
                self.scores[category], self.weights[category],
                rank_of(keys[self.first_key[category]])
            )
            self.order[category] = score_key(score, category)
        if sort_keys(self.order, self.spare, self.n_categories, 0, UINT32_MAX) != self.order:
            self.order, self.spare = self.spare, self.order
        for i in range(self.n_categories):
            category = row_of(self.order[i])
            length = self.first_key[category + 1] - self.first_key[category]
            memcpy(arranged, keys + self.first_key[category], length * sizeof(uint64_t))
            arranged += length

    cdef void sum_categories(self, const uint64_t* keys) noexcept nogil:
        """Fill in each category's weight and its nonzero target sums."""
        cdef RowStats row_stats = self.criterion.row_stats
        cdef Py_ssize_t category, i, output, index, n = 0
        for category in range(self.n_categories):
            self.first_entry[category] = n
            for i in range(self.first_key[category], self.first_key[category + 1]):
                add_row(row_stats, row_of(keys[i]), self.stats)
            for i in range(self.first_key[category], self.first_key[category + 1]):
                for output in range(self.criterion.n_outputs):
                    index = row_stats.indices[row_of(keys[i]) * row_stats.n_per_row + 1 + output]
                    self.indices[n], self.amounts[n] = index, self.stats[index]
                    n += self.stats[index] != 0
                    self.stats[index] = 0
            self.weights[category] = self.stats[0]
            self.stats[0] = self.stats[self.criterion.size_index] = 0
        self.first_entry[self.n_categories] = n

    cdef void init_axis(self) noexcept nogil:
        """Point the axis at the category that adds most to the variance."""
        cdef const double* total = self.criterion.total
        cdef Py_ssize_t category, i, farthest = 0
        cdef double mean, distance, squared_norm = 0, largest = -1
        for i in range(1, self.criterion.n_target_sums + 1):
            self.axis[i] = -total[i] / total[0]
            squared_norm += self.axis[i] * self.axis[i]
        for category in range(self.n_categories):
            distance = squared_norm
            for i in range(self.first_entry[category], self.first_entry[category + 1]):
                mean = self.amounts[i] / self.weights[category]
                distance += mean * (mean + 2 * self.axis[self.indices[i]])
            distance = round_off(distance * self.weights[category])
            if distance > largest:
                largest, farthest = distance, category
        for i in range(self.first_entry[farthest], self.first_entry[farthest + 1]):
            self.axis[self.indices[i]] += self.amounts[i] / self.weights[farthest]

    cdef void project(self) noexcept nogil:
        """Scale the axis to a length near 1, and project each category's centred mean onto it."""
        cdef Py_ssize_t category, i
        cdef double projection, center = 0, longest = 0
        for i in range(1, self.criterion.n_target_sums + 1):
            longest = max(longest, fabs(self.axis[i]))
        cdef double scale = unit_scale(longest)
        for i in range(1, self.criterion.n_target_sums + 1):
            self.axis[i] *= scale
            center += self.axis[i] * self.criterion.total[i]
        self.center = center / self.criterion.total[0]
        for category in range(self.n_categories):
            projection = 0
            for i in range(self.first_entry[category], self.first_entry[category + 1]):
                projection += self.amounts[i] * self.axis[self.indices[i]]
            self.scores[category] = projection / self.weights[category] - self.center

    cdef void update_axis(self) noexcept nogil:
        """Replace the axis with the categories' target sums, weighted by their scores."""
        cdef Py_ssize_t category, i
        memset(self.axis, 0, self.criterion.width * sizeof(double))
        for category in range(self.n_categories):
            for i in range(self.first_entry[category], self.first_entry[category + 1]):
                self.axis[self.indices[i]] += self.scores[category] * self.amounts[i]
