"""Order a column's categories where no order is sure to hold the best subset.

They go by their first principal component (Coppersmith, Hong and Hosking, 1999). The matrix of
categories by channels stays sparse, so any number of both costs no more than the rows do.
"""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport UINT32_MAX
from libc.string cimport memcpy, memset

from treelearn._data.ranks.sorting cimport rank_of, row_of, score_key, sort_keys
from treelearn._train.cart.criterion cimport Terms, add_row
from treelearn._train.numerics cimport round_off, unit_scale

# Power iteration is slow only between components that serve about equally well.
cdef enum:
    N_ITERATIONS = 12


@cython.final
cdef class CategoryOrder:
    def __init__(self, NodeSummary node, Py_ssize_t max_rows, Py_ssize_t max_categories):
        cdef Arena arena = Arena()
        self.arena, self.node = arena, node
        self.first_key = <int64_t*>arena.empty(max_categories + 1, sizeof(int64_t))
        self.weights = <double*>arena.empty(max_categories, sizeof(double))
        self.first_entry = <int64_t*>arena.empty(max_categories + 1, sizeof(int64_t))
        self.places = <int32_t*>arena.empty(max_rows * node.n_outputs, sizeof(int32_t))
        self.amounts = <double*>arena.empty(max_rows * node.n_outputs, sizeof(double))
        self.cell = <double*>arena.zeros(node.max_width, sizeof(double))
        self.axis = <double*>arena.empty(node.max_width, sizeof(double))
        self.scores = <double*>arena.empty(max_categories, sizeof(double))
        self.order = <uint64_t*>arena.empty(max_categories, sizeof(uint64_t))
        self.spare = <uint64_t*>arena.empty(max_categories, sizeof(uint64_t))

    cdef void find_categories(self, const uint64_t* keys) noexcept nogil:
        """Find the runs in the sorted keys of all the node's rows."""
        cdef Py_ssize_t at, n = 1
        self.first_key[0] = 0
        for at in range(1, self.node.n_rows):
            self.first_key[n] = at
            n += rank_of(keys[at]) != rank_of(keys[at - 1])
        self.first_key[n], self.n_categories = self.node.n_rows, n

    cdef void arrange(self, const uint64_t* keys, uint64_t* arranged) noexcept nogil:
        """Copy the runs that were found, in order of their scores."""
        cdef Py_ssize_t at, category, length, _
        cdef double score
        self.sum_categories(keys)
        self.aim_at_farthest()
        self.project()
        for _ in range(N_ITERATIONS if self.node.n_channels > 1 else 0):
            self.reaim()
            self.project()
        for category in range(self.n_categories):
            score = self.node.temper(
                self.scores[category], self.weights[category], rank_of(keys[self.first_key[category]])
            )
            self.order[category] = score_key(score, category)
        cdef const uint64_t* order = sort_keys(self.order, self.spare, self.n_categories, 0, UINT32_MAX)
        for at in range(self.n_categories):
            category = row_of(order[at])
            length = self.first_key[category + 1] - self.first_key[category]
            memcpy(arranged, keys + self.first_key[category], length * sizeof(uint64_t))
            arranged += length

    cdef void sum_categories(self, const uint64_t* keys) noexcept nogil:
        cdef Terms terms = self.node.terms
        cdef Py_ssize_t category, at, output, place, n = 0
        for category in range(self.n_categories):
            self.first_entry[category] = n
            for at in range(self.first_key[category], self.first_key[category + 1]):
                add_row(terms, row_of(keys[at]), self.cell)
            for at in range(self.first_key[category], self.first_key[category + 1]):
                for output in range(self.node.n_outputs):
                    place = terms.places[row_of(keys[at]) * terms.n_terms + 1 + output]
                    self.places[n], self.amounts[n] = place, self.cell[place]
                    n += self.cell[place] != 0
                    self.cell[place] = 0
            self.weights[category] = self.cell[0]
            self.cell[0] = self.cell[self.node.size_at] = 0
        self.first_entry[self.n_categories] = n

    cdef void aim_at_farthest(self) noexcept nogil:
        """Start from the category that adds most to the variance."""
        cdef const double* total = self.node.total
        cdef Py_ssize_t category, at, farthest = 0
        cdef double mean, distance, from_origin = 0, largest = -1
        for at in range(1, self.node.n_channels + 1):
            self.axis[at] = -total[at] / total[0]
            from_origin += self.axis[at] * self.axis[at]
        for category in range(self.n_categories):
            distance = from_origin
            for at in range(self.first_entry[category], self.first_entry[category + 1]):
                mean = self.amounts[at] / self.weights[category]
                distance += mean * (mean + 2 * self.axis[self.places[at]])
            distance = round_off(distance * self.weights[category])
            if distance > largest:
                largest, farthest = distance, category
        for at in range(self.first_entry[farthest], self.first_entry[farthest + 1]):
            self.axis[self.places[at]] += self.amounts[at] / self.weights[farthest]

    cdef void project(self) noexcept nogil:
        """Score each category by its centred mean along the axis."""
        cdef Py_ssize_t category, at
        cdef double along, center = 0, longest = 0
        for at in range(1, self.node.n_channels + 1):
            center += self.axis[at] * self.node.total[at]
            longest = max(longest, fabs(self.axis[at]))
        center /= self.node.total[0]
        cdef double scale = unit_scale(longest)
        for category in range(self.n_categories):
            along = 0
            for at in range(self.first_entry[category], self.first_entry[category + 1]):
                along += self.amounts[at] * self.axis[self.places[at]]
            self.scores[category] = (along / self.weights[category] - center) * scale

    cdef void reaim(self) noexcept nogil:
        cdef Py_ssize_t category, at
        memset(self.axis, 0, self.node.width * sizeof(double))
        for category in range(self.n_categories):
            for at in range(self.first_entry[category], self.first_entry[category + 1]):
                self.axis[self.places[at]] += self.scores[category] * self.amounts[at]
