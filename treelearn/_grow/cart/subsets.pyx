"""Order a column's levels where no order is sure to hold the best subset.

They go by their first principal component (Coppersmith, Hong and Hosking, 1999). The matrix of
levels by channels stays sparse, so any number of both costs no more than the rows do.
"""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport UINT32_MAX
from libc.string cimport memcpy, memset

from treelearn._data.sorting cimport rank_of, row_of, score_key, sort_keys
from treelearn._grow.cart.summary cimport Terms, add_row
from treelearn._grow.numerics cimport round_off, unit_scale

# Power iteration is slow only between components that serve about equally well.
cdef enum:
    N_ITERATIONS = 12


@cython.final
cdef class LevelOrder:
    def __init__(self, NodeSummary node, Py_ssize_t max_rows, Py_ssize_t max_levels):
        cdef Arena arena = Arena()
        self.arena, self.node = arena, node
        self.first_key = <int64_t*>arena.empty(max_levels + 1, sizeof(int64_t))
        self.weights = <double*>arena.empty(max_levels, sizeof(double))
        self.first_entry = <int64_t*>arena.empty(max_levels + 1, sizeof(int64_t))
        self.places = <int32_t*>arena.empty(max_rows * node.n_outputs, sizeof(int32_t))
        self.amounts = <double*>arena.empty(max_rows * node.n_outputs, sizeof(double))
        self.cell = <double*>arena.zeros(node.max_width, sizeof(double))
        self.axis = <double*>arena.empty(node.max_width, sizeof(double))
        self.scores = <double*>arena.empty(max_levels, sizeof(double))
        self.order = <uint64_t*>arena.empty(max_levels, sizeof(uint64_t))
        self.spare = <uint64_t*>arena.empty(max_levels, sizeof(uint64_t))

    cdef void find_levels(self, const uint64_t* keys) noexcept nogil:
        """Find the runs in the sorted keys of all the node's rows."""
        cdef Py_ssize_t at, n = 1
        self.first_key[0] = 0
        for at in range(1, self.node.n_rows):
            self.first_key[n] = at
            n += rank_of(keys[at]) != rank_of(keys[at - 1])
        self.first_key[n], self.n_levels = self.node.n_rows, n

    cdef void arrange(self, const uint64_t* keys, uint64_t* arranged) noexcept nogil:
        """Copy the runs that were found, in order of their scores."""
        cdef Py_ssize_t at, level, length, _
        cdef double score
        self.sum_levels(keys)
        self.aim_at_farthest()
        self.project()
        for _ in range(N_ITERATIONS if self.node.n_channels > 1 else 0):
            self.reaim()
            self.project()
        for level in range(self.n_levels):
            score = self.node.temper(
                self.scores[level], self.weights[level], rank_of(keys[self.first_key[level]])
            )
            self.order[level] = score_key(score, level)
        cdef const uint64_t* order = sort_keys(self.order, self.spare, self.n_levels, 0, UINT32_MAX)
        for at in range(self.n_levels):
            level = row_of(order[at])
            length = self.first_key[level + 1] - self.first_key[level]
            memcpy(arranged, keys + self.first_key[level], length * sizeof(uint64_t))
            arranged += length

    cdef void sum_levels(self, const uint64_t* keys) noexcept nogil:
        cdef Terms terms = self.node.terms
        cdef Py_ssize_t level, at, output, place, n = 0
        for level in range(self.n_levels):
            self.first_entry[level] = n
            for at in range(self.first_key[level], self.first_key[level + 1]):
                add_row(terms, row_of(keys[at]), self.cell)
            for at in range(self.first_key[level], self.first_key[level + 1]):
                for output in range(self.node.n_outputs):
                    place = terms.places[row_of(keys[at]) * terms.n_terms + 1 + output]
                    self.places[n], self.amounts[n] = place, self.cell[place]
                    n += self.cell[place] != 0
                    self.cell[place] = 0
            self.weights[level] = self.cell[0]
            self.cell[0] = self.cell[self.node.size_at] = 0
        self.first_entry[self.n_levels] = n

    cdef void aim_at_farthest(self) noexcept nogil:
        """Start from the level that adds most to the variance."""
        cdef const double* total = self.node.total
        cdef Py_ssize_t level, at, farthest = 0
        cdef double mean, distance, from_origin = 0, largest = -1
        for at in range(1, self.node.n_channels + 1):
            self.axis[at] = -total[at] / total[0]
            from_origin += self.axis[at] * self.axis[at]
        for level in range(self.n_levels):
            distance = from_origin
            for at in range(self.first_entry[level], self.first_entry[level + 1]):
                mean = self.amounts[at] / self.weights[level]
                distance += mean * (mean + 2 * self.axis[self.places[at]])
            distance = round_off(distance * self.weights[level])
            if distance > largest:
                largest, farthest = distance, level
        for at in range(self.first_entry[farthest], self.first_entry[farthest + 1]):
            self.axis[self.places[at]] += self.amounts[at] / self.weights[farthest]

    cdef void project(self) noexcept nogil:
        """Score each level by its centred mean along the axis."""
        cdef Py_ssize_t level, at
        cdef double along, center = 0, longest = 0
        for at in range(1, self.node.n_channels + 1):
            center += self.axis[at] * self.node.total[at]
            longest = max(longest, fabs(self.axis[at]))
        center /= self.node.total[0]
        cdef double scale = unit_scale(longest)
        for level in range(self.n_levels):
            along = 0
            for at in range(self.first_entry[level], self.first_entry[level + 1]):
                along += self.amounts[at] * self.axis[self.places[at]]
            self.scores[level] = (along / self.weights[level] - center) * scale

    cdef void reaim(self) noexcept nogil:
        cdef Py_ssize_t level, at
        memset(self.axis, 0, self.node.width * sizeof(double))
        for level in range(self.n_levels):
            for at in range(self.first_entry[level], self.first_entry[level + 1]):
                self.axis[self.places[at]] += self.scores[level] * self.amounts[at]
