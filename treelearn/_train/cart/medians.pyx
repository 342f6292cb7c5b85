"""Compute medians and absolute errors for the absolute error criterion.

Absolute error cannot be computed from sums alone. A node's targets are sorted once. A scan then
inserts its rows one at a time into a Fenwick tree over that sorted order, which gives a child's
median and the error around it in logarithmic time.
"""

cimport cython
from libc.math cimport fabs
from libc.string cimport memset

from treelearn._data.ranks.sorting cimport bit_length, rank_of, row_of, sort_by_value

# A running weight between these fractions of the total counts as exactly half, which puts the
# median between two values.
cdef double HALF_BELOW = 0.5 - 1e-13, HALF_ABOVE = 0.5 + 1e-13


cdef inline Py_ssize_t find_index(
    const WeightedSum* tree, Py_ssize_t n, double weight, WeightedSum* below
) noexcept nogil:
    """Return the first index at which the running weight reaches `weight`.

    `below` receives the sums over all earlier indices.
    """
    cdef Py_ssize_t index = 0, step = <Py_ssize_t>1 << (bit_length(n) - 1)
    below[0] = WeightedSum(0, 0)
    while step:
        if index + step < n and below.weight + tree[index + step].weight < weight:
            index += step
            below.weight += tree[index].weight
            below.moment += tree[index].moment
        step >>= 1
    return index


@cython.final
cdef class Medians:
    """The sorted targets of the current node. The caller sets `n_rows` and `weights` first."""

    def __cinit__(self, Py_ssize_t max_rows, Py_ssize_t n_outputs):
        cdef Arena arena = Arena()
        self.arena, self.n_outputs = arena, n_outputs
        self.weights = <double*>arena.empty(max_rows, sizeof(double))
        self.order = <uint32_t*>arena.empty(n_outputs * max_rows, sizeof(uint32_t))
        self.values = <double*>arena.empty(n_outputs * max_rows, sizeof(double))
        self.unsorted = <double*>arena.empty(max_rows, sizeof(double))
        self.keys = <uint64_t*>arena.empty(max_rows, sizeof(uint64_t))
        self.spare = <uint64_t*>arena.empty(max_rows, sizeof(uint64_t))
        self.tree = <WeightedSum*>arena.empty(max_rows + 1, sizeof(WeightedSum))
        self.deviation = <double*>arena.empty(max_rows, sizeof(double))
        self.left_median = <double*>arena.empty(max_rows, sizeof(double))
        self.right_median = <double*>arena.empty(max_rows, sizeof(double))

    cdef double sort_output(
        self, Py_ssize_t output, const double* targets, const uint32_t* rows
    ) noexcept nogil:
        """Sort the node's targets of one output, and return their weighted median."""
        cdef Py_ssize_t index, position, n = self.n_rows
        cdef double* values = self.values + output * n
        cdef double total = 0, running = 0
        for position in range(n):
            self.unsorted[position] = targets[rows[position] * self.n_outputs + output]
            self.keys[position] = position
            total += self.weights[position]
        sort_by_value(self.unsorted, self.keys, self.spare, n)
        for index in range(n):
            position = row_of(self.keys[index])
            self.order[output * n + position], values[index] = index, self.unsorted[position]
        for index in range(n - 1):
            running += self.weights[row_of(self.keys[index])]
            if running > HALF_ABOVE * total:
                return values[index]
            if running >= HALF_BELOW * total:
                return values[index] / 2 + values[index + 1] / 2
        return values[n - 1]

    cdef double center(self, const double* medians, double scale) noexcept nogil:
        """Centre and scale the sorted targets, and return their weighted absolute sum."""
        cdef Py_ssize_t output, position, n = self.n_rows
        cdef double* value
        cdef double total = 0
        for output in range(self.n_outputs):
            for position in range(n):
                value = self.values + output * n + self.order[output * n + position]
                value[0] = (value[0] - medians[output]) * scale
                total += self.weights[position] * fabs(value[0])
        return total

    cdef void evaluate_splits(self, const uint64_t* keys) noexcept nogil:
        """Compute the deviation of each split at which the rank changes between two keys."""
        cdef Py_ssize_t output
        memset(self.deviation, 0, self.n_rows * sizeof(double))
        for output in range(self.n_outputs):
            self.sweep(output, keys, 1, self.left_median)
            self.sweep(output, keys, -1, self.right_median)

    cdef void sweep(
        self, Py_ssize_t output, const uint64_t* keys, Py_ssize_t step, double* medians
    ) noexcept nogil:
        """Add each left child's error to `deviation`, or each right child's if `step` is -1."""
        cdef Py_ssize_t n = self.n_rows, position, index, last_left, _
        cdef Py_ssize_t i = 0 if step > 0 else n - 1
        cdef const double* values = self.values + output * n
        cdef WeightedSum* tree = self.tree
        cdef WeightedSum row, below, total = WeightedSum(0, 0)
        cdef double median
        memset(tree, 0, (n + 1) * sizeof(WeightedSum))
        for _ in range(n - 1):
            position = row_of(keys[i])
            index = self.order[output * n + position]
            row = WeightedSum(self.weights[position], self.weights[position] * values[index])
            total = WeightedSum(total.weight + row.weight, total.moment + row.moment)
            index += 1
            while index <= n:
                tree[index].weight += row.weight
                tree[index].moment += row.moment
                index += index & -index
            last_left = i if step > 0 else i - 1
            i += step
            if rank_of(keys[last_left]) == rank_of(keys[last_left + 1]):
                continue
            median = values[find_index(tree, n, HALF_BELOW * total.weight, &below)]
            self.deviation[last_left] += (
                total.moment - 2 * below.moment + median * (2 * below.weight - total.weight)
            )
            if self.n_outputs == 1:
                index = find_index(tree, n, HALF_ABOVE * total.weight, &below)
                medians[last_left] = (median + values[index]) / 2
