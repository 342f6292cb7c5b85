"""A node's targets: its value and impurity, and what each of its rows adds to a cell."""

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport fabs
from libc.string cimport memset

from treelearn._train.numerics cimport portable_log, unit_scale

import numpy as np

from treelearn._data.ranks.ranks import starts_of


cdef extern from "treelearn/_train/cart/terms.h" nogil:
    void tl_weigh_two(double* weights, const int32_t* classes, Py_ssize_t n, double* sums)
    void tl_pair_two(
        const double* weights, const int32_t* classes, Py_ssize_t n, double scale, int32_t second,
        double* pairs
    )
    ctypedef struct TlMoments:
        double weight, mean, target_scale, amount, loss
    void tl_pair_numbers(
        double* weights, double* targets, Py_ssize_t n, double lowest, double highest,
        double* pairs, TlMoments* moments
    )

cdef dict CRITERIA = {
    "gini": GINI,
    "entropy": ENTROPY,
    "squared_error": SQUARED_ERROR,
    "poisson": POISSON,
    "absolute_error": ABSOLUTE_ERROR,
}
cdef double BITS_PER_NAT = 1.4426950408889634
# Gains that differ by less than this share of the node's loss are tied.
cdef double TIE = 1e-12


cdef inline Py_ssize_t padded(Py_ssize_t width) noexcept nogil:
    return (width + PADDING - 1) // PADDING * PADDING


@cython.final
cdef class NodeSummary:
    def __init__(self, targets, weights, sizes, Py_ssize_t max_rows, settings):
        cdef Arena arena = Arena()
        self.arena, self.criterion = arena, CRITERIA[settings.criterion]
        cdef Py_ssize_t room = max_rows + 8  # for whole vectors
        self.n_outputs = self.n_values = targets.shape[1]
        if settings.n_classes:
            self.classes = <const int32_t*>arena.keep(targets)
            self.first_class = <const int64_t*>arena.keep(starts_of(np.array(settings.n_classes)))
            self.n_values = self.first_class[self.n_outputs]
            self.place_of_class = <int32_t*>arena.empty(2 * self.n_values, sizeof(int32_t))
            self.present = self.place_of_class + self.n_values
            self.class_weights = <double*>arena.empty(self.n_values, sizeof(double))
            self.node_classes = <int32_t*>arena.empty(room, sizeof(int32_t))
        else:
            self.numbers = <const double*>arena.keep(targets)
            self.node_targets = <double*>arena.empty(room, sizeof(double))
        if self.criterion == ABSOLUTE_ERROR:
            self.medians = Medians(max_rows, self.n_outputs)
        self.weights = <const double*>arena.keep(weights)
        self.sizes = <const double*>arena.keep(sizes)
        self.node_weights = self.node_sizes = <double*>arena.empty(room, sizeof(double))
        if self.sizes != self.weights:
            self.node_sizes = <double*>arena.empty(max_rows, sizeof(double))
        self.needs_sizes = settings.min_leaf_size > 0 and self.sizes != self.weights
        self.is_one_of_many = settings.is_one_of_many
        self.is_plain = (
            self.criterion in (GINI, SQUARED_ERROR) and self.n_outputs == 1 and not self.needs_sizes
        )
        self.width = PAIR
        self.max_width = padded(max(self.n_values, 3) + 2)
        self.value = <double*>arena.empty(self.n_values, sizeof(double))
        self.total = <double*>arena.empty(self.max_width, sizeof(double))
        self.terms.n_terms = 1 + self.n_outputs + self.needs_sizes
        self.terms.amounts = <double*>arena.empty(room * self.terms.n_terms, sizeof(double))
        self.terms.places = <int32_t*>arena.keep(np.ones(max_rows * self.terms.n_terms, np.int32))

    cdef void measure(self, const uint32_t* rows, Py_ssize_t n_rows) noexcept nogil:
        cdef Py_ssize_t position
        cdef double size = 0
        self.rows, self.n_rows, self.target_scale = rows, n_rows, 1
        if self.classes:
            self.weigh_classes()
            self.measure_classes()
        elif self.is_plain:
            self.measure_pairs()
        else:
            self.weigh()
            self.measure_numbers()
        self.size = self.weight if self.sizes == self.weights else n_rows
        if self.sizes and self.sizes != self.weights:
            for position in range(n_rows):
                self.node_sizes[position] = self.sizes[rows[position]]
                size += self.node_sizes[position]
            self.size = size
        self.gain_unit = 1 / self.weight_scale / self.target_scale / self.n_outputs
        if self.criterion == SQUARED_ERROR:
            self.gain_unit /= self.target_scale
        elif self.criterion == ENTROPY:
            self.gain_unit *= BITS_PER_NAT
        self.impurity = 0 if self.is_pure else self.scaled_loss * self.gain_unit / self.weight

    cdef void weigh(self) noexcept nogil:
        cdef Py_ssize_t position
        cdef double weight = 0
        for position in range(self.n_rows):
            self.node_weights[position] = self.weights[self.rows[position]] if self.weights else 1
            weight += self.node_weights[position]
        self.weight, self.weight_scale = weight, unit_scale(weight)

    cdef void weigh_classes(self) noexcept nogil:
        cdef Py_ssize_t position, row, output
        cdef double own, weight = 0
        cdef const uint32_t* rows = self.rows
        cdef const double* weights = self.weights
        cdef const int32_t* classes = self.classes
        cdef double* node_weights = self.node_weights
        cdef int32_t* node_classes = self.node_classes
        cdef double* sums = self.class_weights
        if self.n_outputs > 1:
            self.weigh()
            memset(sums, 0, self.n_values * sizeof(double))
            for output in range(self.n_outputs):
                for position in range(self.n_rows):
                    sums[self.class_at(position, output)] += node_weights[position]
            return
        if self.n_values == 2:
            # Sums in registers are several times quicker than a table in memory.
            for position in range(self.n_rows):
                row = rows[position]
                node_weights[position] = weights[row] if weights else 1
                node_classes[position] = classes[row]
            tl_weigh_two(node_weights, node_classes, self.n_rows, sums)
            weight = sums[0] + sums[1]
        else:
            memset(sums, 0, self.n_values * sizeof(double))
            for position in range(self.n_rows):
                own = node_weights[position] = weights[rows[position]] if weights else 1
                node_classes[position] = classes[rows[position]]
                sums[node_classes[position]] += own
                weight += own
        self.weight, self.weight_scale = weight, unit_scale(weight)

    cdef void measure_classes(self) noexcept nogil:
        cdef Py_ssize_t at, index, n_present = 0
        cdef double share, loss = 0
        memset(self.value, 0, self.n_values * sizeof(double))
        # Only the classes that are present get a channel, so cells narrow down the tree.
        for index in range(self.n_values):
            self.present[n_present] = index
            n_present += self.class_weights[index] > 0
        for at in range(n_present):
            index = self.present[at]
            self.place_of_class[index] = at + 1
            share = self.value[index] = self.class_weights[index] / self.weight
            if self.criterion == GINI:
                loss += share * (1 - share)
            else:
                loss -= share * portable_log(max(share, DBL_MIN))
        self.n_channels, self.is_pure = n_present, n_present == self.n_outputs
        self.scaled_loss = loss * self.weight * self.weight_scale

    cdef void measure_pairs(self) noexcept nogil:
        """What `measure_numbers` and `fill_terms` do, for one plain output."""
        cdef Py_ssize_t position, row
        cdef double* node_weights = self.node_weights
        cdef double* targets = self.node_targets
        cdef double target, first = self.numbers[self.rows[0]], lowest = first, highest = first
        cdef TlMoments moments = TlMoments(0, first, 1, 0, 0)
        for position in range(self.n_rows):
            row = self.rows[position]
            node_weights[position] = self.weights[row] if self.weights else 1
            target = targets[position] = self.numbers[row]
            lowest, highest = min(lowest, target), max(highest, target)
        self.n_channels, self.is_pure = 1, lowest == highest
        if self.is_pure:
            for position in range(self.n_rows):
                moments.weight += node_weights[position]
        else:
            tl_pair_numbers(
                node_weights, targets, self.n_rows, lowest, highest, self.terms.amounts, &moments
            )
        self.weight, self.weight_scale = moments.weight, unit_scale(moments.weight)
        self.value[0], self.target_scale = moments.mean, moments.target_scale
        self.total[0], self.total[1] = self.weight * self.weight_scale, moments.amount
        self.scaled_loss = moments.loss

    cdef void measure_numbers(self) noexcept nogil:
        cdef Py_ssize_t position, output
        cdef double first, total
        if self.criterion == ABSOLUTE_ERROR:
            self.medians.n_rows = self.n_rows
            for position in range(self.n_rows):
                self.medians.weights[position] = self.weight_at(position) * self.weight_scale
        for output in range(self.n_outputs):
            if self.criterion == ABSOLUTE_ERROR:
                self.value[output] = self.medians.sort_output(output, self.numbers, self.rows)
                continue
            # Summing differences keeps the digits of a target with a large offset.
            first, total = self.target_at(0, output), 0
            for position in range(self.n_rows):
                total += self.weight_at(position) * self.weight_scale * (
                    self.target_at(position, output) - first
                )
            self.value[output] = first + total / (self.weight * self.weight_scale)
        cdef double spread = self.measure_spread()
        self.n_channels, self.is_pure, self.scaled_loss = self.n_outputs, spread == 0, 0
        if not self.is_pure:
            self.target_scale = unit_scale(spread)
            self.scaled_loss = self.sum_losses()

    cdef double measure_spread(self) noexcept nogil:
        cdef Py_ssize_t position, output
        cdef double spread = 0
        for output in range(self.n_outputs):
            for position in range(self.n_rows):
                spread = max(spread, fabs(self.target_at(position, output) - self.value[output]))
        return spread

    cdef double sum_losses(self) noexcept nogil:
        if self.criterion == ABSOLUTE_ERROR:
            return self.medians.center(self.value, self.target_scale)
        cdef Py_ssize_t position, output
        cdef double target, mean, loss, total = 0
        for output in range(self.n_outputs):
            mean = self.value[output] * self.target_scale
            for position in range(self.n_rows):
                target = self.target_at(position, output) * self.target_scale
                if self.criterion == SQUARED_ERROR:
                    loss = (target - mean) * (target - mean)
                else:
                    loss = target * portable_log(max(target / mean, DBL_MIN)) if target else 0
                total += self.weight_at(position) * self.weight_scale * loss
        return total

    cdef void fill_terms(self) noexcept nogil:
        cdef Terms terms = self.terms
        cdef Py_ssize_t position, last = terms.n_terms - 1
        if self.criterion == GINI and self.n_outputs == 1 and self.n_channels == 2:
            # The second class says all: the first gains exactly as much.
            self.n_channels, self.scaled_loss = 1, self.scaled_loss / 2
            self.gain_unit *= 2
        # A cut under absolute error uses three channels for its gain and two medians.
        self.width = 1 + max(self.n_channels, 3 * (self.criterion == ABSOLUTE_ERROR))
        self.size_at = self.width if self.needs_sizes else 0
        if self.width > PAIR or self.needs_sizes or self.criterion == POISSON:
            self.width = padded(self.width + self.needs_sizes)
        self.tolerance = TIE * self.scaled_loss
        if self.is_plain:
            if self.classes:
                self.fill_class_pairs()
            return

        for position in range(self.n_rows):
            terms.amounts[position * terms.n_terms] = self.weight_at(position) * self.weight_scale
        if self.classes:
            self.fill_class_terms()
        else:
            self.fill_number_terms()
        if self.needs_sizes:
            for position in range(self.n_rows):
                terms.amounts[position * terms.n_terms + last] = self.size_of(position)
                terms.places[position * terms.n_terms + last] = self.size_at

        memset(self.total, 0, self.width * sizeof(double))
        for position in range(self.n_rows):
            add_row(terms, position, self.total)
        if self.criterion == ENTROPY or self.criterion == POISSON:
            # These gains are differences of terms as large as the channels' totals.
            for position in range(1, self.n_channels + 1):
                self.tolerance += TIE / 100 * self.total[position]

    cdef void fill_class_pairs(self) noexcept nogil:
        """The terms of one plain output, whose totals are known already."""
        cdef Terms terms = self.terms
        cdef Py_ssize_t position
        cdef double own, scale = self.weight_scale
        cdef const double* weights = self.node_weights
        cdef const int32_t* classes = self.node_classes
        cdef int32_t second = self.present[1]
        self.total[0] = self.weight * scale
        if self.width == PAIR:
            tl_pair_two(weights, classes, self.n_rows, scale, second, terms.amounts)
            # With two classes in all, the places never change.
            for position in range(self.n_rows if self.n_values > 2 else 0):
                terms.places[PAIR * position + 1] = 1
            self.total[1] = self.class_weights[second] * scale
            return
        for position in range(self.n_rows):
            own = weights[position] * scale
            terms.amounts[PAIR * position] = terms.amounts[PAIR * position + 1] = own
            terms.places[PAIR * position + 1] = self.place_of_class[classes[position]]
        memset(self.total + 1, 0, (self.width - 1) * sizeof(double))
        for position in range(self.n_channels):
            self.total[1 + position] = self.class_weights[self.present[position]] * scale

    cdef void fill_class_terms(self) noexcept nogil:
        cdef Terms terms = self.terms
        cdef Py_ssize_t position, output, first
        cdef int32_t place
        for output in range(self.n_outputs):
            for position in range(self.n_rows):
                first = position * terms.n_terms
                place = self.place_of_class[self.class_at(position, output)]
                if self.n_channels == 1:
                    terms.amounts[first + 1] = terms.amounts[first] * (place - 1)
                    terms.places[first + 1] = 1
                else:
                    terms.amounts[first + 1 + output] = terms.amounts[first]
                    terms.places[first + 1 + output] = place

    cdef void fill_number_terms(self) noexcept nogil:
        cdef Terms terms = self.terms
        cdef Py_ssize_t position, output, first, n = self.n_rows
        cdef double center, amount
        for output in range(self.n_outputs):
            center = 0 if self.criterion == POISSON else self.value[output]
            for position in range(n):
                first = position * terms.n_terms
                amount = (self.target_at(position, output) - center) * self.target_scale
                if self.criterion == ABSOLUTE_ERROR:
                    # These only put categories in order, which signs do in spite of outliers.
                    amount = (amount > 0) - (amount < 0) + amount / 1024
                terms.amounts[first + 1 + output] = terms.amounts[first] * amount
                terms.places[first + 1 + output] = 1 + output

    cdef double mean_of(self, const double* cell, bint of_right_side) noexcept nogil:
        """What one side of a cut would predict: its value, or its share of the second class."""
        if self.criterion == ABSOLUTE_ERROR:
            return self.value[0] + cell[2 + of_right_side] / self.target_scale
        cdef double weight = cell[0], amount = cell[self.n_channels]
        if of_right_side:
            weight, amount = self.total[0] - weight, self.total[self.n_channels] - amount
        cdef double mean = amount / weight / self.target_scale
        return self.value[0] + mean if self.criterion == SQUARED_ERROR else mean
