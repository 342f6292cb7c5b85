cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from treelearn._train.cart.medians cimport Medians
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.seeded cimport scramble

cdef enum Criterion:
    GINI, ENTROPY, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR

# Cells of a weight and one channel have loops of their own. Wider ones are padded for vectors.
cdef enum:
    PAIR = 2
    PADDING = 4

cdef enum:
    MAX_EXHAUSTIVE_CATEGORIES = 10
    # A category of this size in a node is ordered by its mean, however many categories there are.
    MAX_TRUSTED_SIZE = 200


# What the rows add to a cell. Each has `n_terms` amounts, its weight first, and their places.
cdef struct Terms:
    Py_ssize_t n_terms
    double* amounts
    int32_t* places


cdef inline void add_row(Terms terms, Py_ssize_t position, double* cell) noexcept nogil:
    cdef Py_ssize_t at, first = position * terms.n_terms
    cell[0] += terms.amounts[first]
    cell[terms.places[first + 1]] += terms.amounts[first + 1]
    for at in range(first + 2, first + terms.n_terms):
        cell[terms.places[at]] += terms.amounts[at]


@cython.final
cdef class NodeSummary:
    cdef Arena arena
    cdef Criterion criterion
    cdef bint is_plain  # one output under Gini or squared error, and a row has only two terms
    cdef Py_ssize_t n_outputs, n_values, max_width
    cdef const int32_t* classes
    cdef const double* numbers
    cdef const double* weights
    cdef const double* sizes
    cdef const int64_t* first_class
    cdef bint needs_sizes, is_one_of_many
    cdef int32_t* place_of_class
    cdef Medians medians
    cdef double trusted_category_size  # in the column at hand
    cdef uint64_t seed  # of the open node

    # Set by `measure`, in the user's units:
    cdef const uint32_t* rows
    cdef Py_ssize_t n_rows
    cdef double* node_weights  # by position, so that later passes read them in order
    cdef double* node_sizes
    cdef int32_t* node_classes  # of the first output
    cdef double* node_targets  # of one plain output
    cdef double* class_weights
    cdef int32_t* present  # the classes that have any
    cdef double weight, size, impurity
    cdef bint is_pure
    cdef double* value
    # Cells hold weights and targets times these powers of two, so that nothing overflows.
    cdef double weight_scale, target_scale
    cdef double scaled_loss

    # Set by `fill_terms`:
    cdef Terms terms
    cdef Py_ssize_t width, n_channels
    cdef Py_ssize_t size_at  # 0 if the weight serves as the size
    cdef double* total
    cdef double gain_unit, tolerance

    cdef void measure(self, const uint32_t* rows, Py_ssize_t n_rows) noexcept nogil
    cdef void weigh(self) noexcept nogil
    cdef void weigh_classes(self) noexcept nogil
    cdef void measure_classes(self) noexcept nogil
    cdef void measure_pairs(self) noexcept nogil
    cdef void measure_numbers(self) noexcept nogil
    cdef double measure_spread(self) noexcept nogil
    cdef double sum_losses(self) noexcept nogil
    cdef void fill_terms(self) noexcept nogil
    cdef void fill_class_pairs(self) noexcept nogil
    cdef void fill_class_terms(self) noexcept nogil
    cdef void fill_number_terms(self) noexcept nogil
    cdef double mean_of(self, const double* cell, bint of_right_side) noexcept nogil

    cdef inline void set_trust(self, Py_ssize_t n_categories) noexcept nogil:
        """The more categories there are, the more noise their order can fit, so the more it asks."""
        self.trusted_category_size = 0
        if self.is_one_of_many and n_categories > MAX_EXHAUSTIVE_CATEGORIES:
            self.trusted_category_size = min(n_categories / 2.0, MAX_TRUSTED_SIZE)

    cdef inline double temper(self, double score, double weight, uint32_t category) noexcept nogil:
        """A category's score for ordering. One that is too small gets a random place near 0."""
        if weight * self.size >= self.trusted_category_size * self.total[0] * (1 - 1e-9):
            return score
        return <int64_t>scramble(self.seed + category) * 1e-35

    cdef inline double weight_at(self, Py_ssize_t position) noexcept nogil:
        return self.node_weights[position]

    cdef inline double size_of(self, Py_ssize_t position) noexcept nogil:
        return self.node_sizes[position] if self.sizes else 1

    cdef inline double target_at(self, Py_ssize_t position, Py_ssize_t output) noexcept nogil:
        return self.numbers[self.rows[position] * self.n_outputs + output]

    cdef inline Py_ssize_t class_at(self, Py_ssize_t position, Py_ssize_t output) noexcept nogil:
        return self.first_class[output] + self.classes[
            self.rows[position] * self.n_outputs + output
        ]
