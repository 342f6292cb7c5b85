"""Absolute error, which no cell can sum: medians and deviations come from a Fenwick tree."""

cimport cython
from libc.math cimport fabs
from libc.string cimport memset

from treelearn._data.ranks.sorting cimport bit_length, rank_of, row_of, sort_by_value

# Weights this close to half of the total are half: the median lies between two values.
cdef double HALF_BELOW = 0.5 - 1e-13, HALF_ABOVE = 0.5 + 1e-13


cdef inline Py_ssize_t find_place(
    const Mass* tree, Py_ssize_t n, double weight, Mass* below
) noexcept nogil:
    """The first place at which the running weight reaches `weight`, and the mass before it."""
    cdef Py_ssize_t place = 0, step = <Py_ssize_t>1 << (bit_length(n) - 1)
    below[0] = Mass(0, 0)
    while step:
        if place + step < n and below.weight + tree[place + step].weight < weight:
            place += step
            below.weight += tree[place].weight
            below.moment += tree[place].moment
        step >>= 1
    return place


@cython.final
cdef class Medians:
    """The caller sets `n_rows` and `weights` for each node."""

    def __cinit__(self, Py_ssize_t max_rows, Py_ssize_t n_outputs):
        cdef Arena arena = Arena()
        self.arena, self.n_outputs = arena, n_outputs
        self.weights = <double*>arena.empty(max_rows, sizeof(double))
        self.order = <uint32_t*>arena.empty(n_outputs * max_rows, sizeof(uint32_t))
        self.values = <double*>arena.empty(n_outputs * max_rows, sizeof(double))
        self.unsorted = <double*>arena.empty(max_rows, sizeof(double))
        self.keys = <uint64_t*>arena.empty(max_rows, sizeof(uint64_t))
        self.spare = <uint64_t*>arena.empty(max_rows, sizeof(uint64_t))
        self.tree = <Mass*>arena.empty(max_rows + 1, sizeof(Mass))
        self.deviation = <double*>arena.empty(max_rows, sizeof(double))
        self.left_median = <double*>arena.empty(max_rows, sizeof(double))
        self.right_median = <double*>arena.empty(max_rows, sizeof(double))

    cdef double sort_output(
        self, Py_ssize_t output, const double* targets, const uint32_t* rows
    ) noexcept nogil:
        """Sort the node's values of one output, and return their weighted median."""
        cdef Py_ssize_t place, position, n = self.n_rows
        cdef double* values = self.values + output * n
        cdef double total = 0, running = 0
        for position in range(n):
            self.unsorted[position] = targets[rows[position] * self.n_outputs + output]
            self.keys[position] = position
            total += self.weights[position]
        sort_by_value(self.unsorted, self.keys, self.spare, n)
        for place in range(n):
            position = row_of(self.keys[place])
            self.order[output * n + position], values[place] = place, self.unsorted[position]
        for place in range(n - 1):
            running += self.weights[row_of(self.keys[place])]
            if running > HALF_ABOVE * total:
                return values[place]
            if running >= HALF_BELOW * total:
                return values[place] / 2 + values[place + 1] / 2
        return values[n - 1]

    cdef double center(self, const double* medians, double scale) noexcept nogil:
        """Shift and scale the sorted values. Returns their weighted absolute sum."""
        cdef Py_ssize_t output, position, n = self.n_rows
        cdef double* value
        cdef double total = 0
        for output in range(self.n_outputs):
            for position in range(n):
                value = self.values + output * n + self.order[output * n + position]
                value[0] = (value[0] - medians[output]) * scale
                total += self.weights[position] * fabs(value[0])
        return total

    cdef void measure_cuts(self, const uint64_t* keys) noexcept nogil:
        """Find the deviation of both sides wherever the rank changes from one key to the next."""
        cdef Py_ssize_t output
        memset(self.deviation, 0, self.n_rows * sizeof(double))
        for output in range(self.n_outputs):
            self.sweep(output, keys, 1, self.left_median)
            self.sweep(output, keys, -1, self.right_median)

    cdef void sweep(
        self, Py_ssize_t output, const uint64_t* keys, Py_ssize_t step, double* medians
    ) noexcept nogil:
        cdef Py_ssize_t n = self.n_rows, position, place, cut, _
        cdef Py_ssize_t at = 0 if step > 0 else n - 1
        cdef const double* values = self.values + output * n
        cdef Mass* tree = self.tree
        cdef Mass row, below, total = Mass(0, 0)
        cdef double median
        memset(tree, 0, (n + 1) * sizeof(Mass))
        for _ in range(n - 1):
            position = row_of(keys[at])
            place = self.order[output * n + position]
            row = Mass(self.weights[position], self.weights[position] * values[place])
            total = Mass(total.weight + row.weight, total.moment + row.moment)
            place += 1
            while place <= n:
                tree[place].weight += row.weight
                tree[place].moment += row.moment
                place += place & -place
            cut = at if step > 0 else at - 1
            at += step
            if rank_of(keys[cut]) == rank_of(keys[cut + 1]):
                continue
            median = values[find_place(tree, n, HALF_BELOW * total.weight, &below)]
            self.deviation[cut] += (
                total.moment - 2 * below.moment + median * (2 * below.weight - total.weight)
            )
            if self.n_outputs == 1:
                place = find_place(tree, n, HALF_ABOVE * total.weight, &below)
                medians[cut] = (median + values[place]) / 2
