"""Compute a node's value and impurity, and what each of its rows adds to stats.

Stats are an array of doubles: the weight, the target sums, and the size if it is needed. A
classifier has one target sum for each class in the node, which is the weight of that class. A
regressor has one for each output, which is the weighted sum of the targets less the node's value
(of the targets themselves under Poisson). Weights and targets are scaled by powers of two, so that
a node's totals are near 1 at most.

The formulas that turn stats into the gain of a split are in `gains.h`.
"""

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport fabs
from libc.string cimport memset

from treelearn._train.cart.log_rank cimport convert_to_scores
from treelearn._train.numerics cimport portable_log, unit_scale

import numpy as np

from treelearn._data.ranks.ranks import starts_of


cdef extern from "treelearn/_train/cart/row_stats.h" nogil:
    void tl_binary_class_weights(
        double* weights, const int32_t* classes, Py_ssize_t n, double* sums
    )
    void tl_binary_row_stats(
        const double* weights, const int32_t* classes, Py_ssize_t n, double scale, int32_t second,
        double* pairs
    )
    void tl_packed_row_stats(
        const int32_t* packed, Py_ssize_t n, double scale, int32_t first, double* pairs
    )
    ctypedef struct TlMoments:
        double weight, mean, target_scale, target_sum, loss
    void tl_regression_row_stats(
        double* weights, double* targets, Py_ssize_t n, double lowest, double highest,
        double* pairs, TlMoments* moments
    )

cdef enum:
    MAX_PACKED_WEIGHT = 0x7FFF
    # An addition must wait for the previous one to the same class, so a large node sums its classes
    # in this many copies.
    N_COPIES = 4

cdef dict CRITERIA = {
    "gini": GINI,
    "entropy": ENTROPY,
    "squared_error": SQUARED_ERROR,
    "poisson": POISSON,
    "absolute_error": ABSOLUTE_ERROR,
    "log_rank": SQUARED_ERROR,
}
cdef double BITS_PER_NAT = 1.4426950408889634
# Gains that differ by less than this fraction of the node's loss are tied.
cdef double TIE_TOLERANCE = 1e-12


cdef inline Py_ssize_t padded(Py_ssize_t width) noexcept nogil:
    return (width + PADDING - 1) // PADDING * PADDING


@cython.final
cdef class Criterion:
    """The targets of the current node, under one impurity measure.

    Call `evaluate` for every node, and then `fill_row_stats` if its splits are to be scored.
    """

    def __init__(self, targets, weights, sizes, Py_ssize_t max_rows, settings):
        cdef Arena arena = Arena()
        self.arena, self.kind = arena, CRITERIA[settings.criterion]
        cdef Py_ssize_t capacity = max_rows + 8  # The kernels pad the rows to whole vectors.
        self.n_outputs = self.n_values = targets.shape[1]
        if settings.n_classes:
            self.classes = <const int32_t*>arena.keep(targets)
            self.first_class = <const int64_t*>arena.keep(starts_of(np.array(settings.n_classes)))
            self.n_values = self.first_class[self.n_outputs]
            self.stat_of_class = <int32_t*>arena.empty(2 * self.n_values, sizeof(int32_t))
            self.present_classes = self.stat_of_class + self.n_values
            self.class_weights = <double*>arena.empty(self.n_values, sizeof(double))
            self.node_classes = <int32_t*>arena.empty(capacity, sizeof(int32_t))
        else:
            self.targets = <const double*>arena.keep(targets)
            self.node_targets = <double*>arena.empty(capacity, sizeof(double))
        if self.kind == ABSOLUTE_ERROR:
            self.medians = Medians(max_rows, self.n_outputs)
        self.weights = <const double*>arena.keep(weights)
        self.sizes = <const double*>arena.keep(sizes)
        self.node_weights = self.node_sizes = <double*>arena.empty(capacity, sizeof(double))
        if self.sizes != self.weights:
            self.node_sizes = <double*>arena.empty(max_rows, sizeof(double))
        self.needs_sizes = settings.min_leaf_size > 0 and self.sizes != self.weights
        self.in_forest = settings.in_forest
        self.is_simple = (
            self.kind in (GINI, SQUARED_ERROR) and self.n_outputs == 1 and not self.needs_sizes
        )
        self.is_log_rank = settings.criterion == "log_rank"
        self.width = PAIR
        self.max_width = padded(max(self.n_values, 3) + 2)
        self.value = <double*>arena.empty(self.n_values, sizeof(double))
        self.total = <double*>arena.empty(self.max_width, sizeof(double))
        self.row_stats.n_per_row = 1 + self.n_outputs + self.needs_sizes
        self.row_stats.amounts = <double*>arena.empty(
            capacity * self.row_stats.n_per_row, sizeof(double)
        )
        self.row_stats.indices = <int32_t*>arena.keep(
            np.ones(max_rows * self.row_stats.n_per_row, np.int32)
        )
        self.has_weights = weights is not None
        if self.is_simple and self.classes and self.sizes == self.weights:
            self.pack_weights(len(targets))

    cdef pack_weights(self, Py_ssize_t n_table_rows):
        """Put each row's weight and class into one integer, if all of them fit.

        A forest's trees then grow 1.08 times as fast on the letter table, and 1.07 on covertype.
        """
        cdef int32_t* packed = <int32_t*>self.arena.empty(n_table_rows, sizeof(int32_t))
        cdef Py_ssize_t row
        cdef double weight
        if self.n_values > CLASS_MASK:
            return
        with nogil:
            for row in range(n_table_rows):
                weight = self.weights[row] if self.weights else 1
                if not (0 <= weight <= MAX_PACKED_WEIGHT and weight == <int32_t>weight):
                    break
                packed[row] = <int32_t>weight << CLASS_BITS | self.classes[row]
            else:
                self.packs_weights, self.classes = True, packed
                self.weights = self.sizes = NULL
        self.class_counts = <int64_t*>self.arena.zeros(N_COPIES * self.n_values, sizeof(int64_t))

    cdef void evaluate(self, const uint32_t* rows, Py_ssize_t n_rows) noexcept nogil:
        """Make these rows the current node, and compute its weight, size, value and impurity."""
        cdef Py_ssize_t position
        cdef double size = 0
        self.rows, self.n_rows, self.target_scale = rows, n_rows, 1
        if self.packs_weights:
            self.sum_packed_weights()
            self.evaluate_classes()
        elif self.classes:
            self.sum_class_weights()
            self.evaluate_classes()
        elif self.is_log_rank:
            self.evaluate_survival()
        elif self.is_simple:
            self.evaluate_simple_regression()
        else:
            self.sum_weights()
            self.evaluate_regression()
        self.size = self.weight if self.sizes == self.weights else n_rows
        if self.sizes and self.sizes != self.weights:
            for position in range(n_rows):
                self.node_sizes[position] = self.sizes[rows[position]]
                size += self.node_sizes[position]
            self.size = size
        if self.is_pure:
            self.impurity = 0
            return
        self.gain_unit = 1 / self.weight_scale / self.target_scale / self.n_outputs
        if self.kind == SQUARED_ERROR:
            self.gain_unit /= self.target_scale
        elif self.kind == ENTROPY:
            self.gain_unit *= BITS_PER_NAT
        self.impurity = self.scaled_loss * self.gain_unit / self.weight

    cdef void sum_weights(self) noexcept nogil:
        """Copy the rows' weights by position, and set the node's weight and its scale."""
        cdef Py_ssize_t position
        cdef double weight = 0
        for position in range(self.n_rows):
            self.node_weights[position] = self.weights[self.rows[position]] if self.weights else 1
            weight += self.node_weights[position]
        self.weight, self.weight_scale = weight, unit_scale(weight)

    cdef void sum_class_weights(self) noexcept nogil:
        """Do what `sum_weights` does, and also sum the weight of each class."""
        cdef Py_ssize_t position, row, output
        cdef double row_weight, weight = 0
        cdef const uint32_t* rows = self.rows
        cdef const double* weights = self.weights
        cdef const int32_t* classes = self.classes
        cdef double* node_weights = self.node_weights
        cdef int32_t* node_classes = self.node_classes
        cdef double* sums = self.class_weights
        if self.n_outputs > 1:
            self.sum_weights()
            memset(sums, 0, self.n_values * sizeof(double))
            for output in range(self.n_outputs):
                for position in range(self.n_rows):
                    sums[self.class_at(position, output)] += node_weights[position]
            return
        # Two classes are summed in registers, which is several times quicker than in memory.
        if self.n_values == 2:
            for position in range(self.n_rows):
                row = rows[position]
                node_weights[position] = weights[row] if weights else 1
                node_classes[position] = classes[row]
            tl_binary_class_weights(node_weights, node_classes, self.n_rows, sums)
            weight = sums[0] + sums[1]
        else:
            memset(sums, 0, self.n_values * sizeof(double))
            for position in range(self.n_rows):
                row_weight = node_weights[position] = weights[rows[position]] if weights else 1
                node_classes[position] = classes[rows[position]]
                sums[node_classes[position]] += row_weight
                weight += row_weight
        self.weight, self.weight_scale = weight, unit_scale(weight)

    cdef void sum_packed_weights(self) noexcept nogil:
        """Do what `sum_class_weights` does, in integers."""
        cdef const uint32_t* rows = self.rows
        cdef const int32_t* by_row = self.classes
        cdef int32_t* by_position = self.node_classes
        cdef int64_t* counts = self.class_counts
        cdef Py_ssize_t position, index, copy, n_rows = self.n_rows, n_classes = self.n_values
        cdef int64_t packed, count, total = 0, second = 0
        if n_classes == 2:
            for position in range(n_rows):
                by_position[position] = packed = by_row[rows[position]]
                total += packed >> CLASS_BITS
                second += (packed >> CLASS_BITS) & -(packed & 1)
            self.class_weights[0], self.class_weights[1] = total - second, second
        else:
            if n_rows < 4 * N_COPIES * n_classes:
                for position in range(n_rows):
                    by_position[position] = packed = by_row[rows[position]]
                    counts[packed & CLASS_MASK] += packed >> CLASS_BITS
            else:
                for position in range(n_rows):
                    by_position[position] = packed = by_row[rows[position]]
                    index = (position & (N_COPIES - 1)) * n_classes + (packed & CLASS_MASK)
                    counts[index] += packed >> CLASS_BITS
                for copy in range(1, N_COPIES):
                    for index in range(n_classes):
                        counts[index] += counts[copy * n_classes + index]
                        counts[copy * n_classes + index] = 0
            for index in range(n_classes):
                count, counts[index] = counts[index], 0
                self.class_weights[index], total = count, total + count
        self.weight, self.weight_scale = total, unit_scale(total)

    cdef void evaluate_classes(self) noexcept nogil:
        """Compute the class probabilities and the loss from the weights of the classes."""
        cdef Py_ssize_t i, index, n_present = 0
        cdef double fraction, loss = 0
        memset(self.value, 0, self.n_values * sizeof(double))
        # Only the classes in the node get a target sum, so stats get narrower down the tree.
        for index in range(self.n_values):
            self.present_classes[n_present] = index
            n_present += self.class_weights[index] > 0
        for i in range(n_present):
            index = self.present_classes[i]
            self.stat_of_class[index] = i + 1
            fraction = self.value[index] = self.class_weights[index] / self.weight
            if self.kind == GINI:
                loss += fraction * (1 - fraction)
            else:
                loss -= fraction * portable_log(max(fraction, DBL_MIN))
        self.n_target_sums, self.is_pure = n_present, n_present == self.n_outputs
        self.scaled_loss = loss * self.weight * self.weight_scale

    cdef void evaluate_simple_regression(self) noexcept nogil:
        """Compute the mean, the loss and the row stats of one output under squared error."""
        cdef Py_ssize_t position, row
        cdef double* node_weights = self.node_weights
        cdef double* targets = self.node_targets
        cdef double target, first = self.targets[self.rows[0]], lowest = first, highest = first
        for position in range(self.n_rows):
            row = self.rows[position]
            node_weights[position] = self.weights[row] if self.weights else 1
            target = targets[position] = self.targets[row]
            lowest, highest = min(lowest, target), max(highest, target)
        self.sum_moments(lowest, highest)

    cdef void evaluate_survival(self) noexcept nogil:
        """Compute the risk, and treat the rows' log-rank scores as targets under squared error."""
        cdef Py_ssize_t position
        cdef double* targets = self.node_targets
        self.sum_weights()
        for position in range(self.n_rows):
            targets[position] = self.targets[self.rows[position]]
        cdef double risk = convert_to_scores(targets, self.node_weights, self.n_rows)
        cdef double lowest = targets[0], highest = lowest
        for position in range(self.n_rows):
            lowest, highest = min(lowest, targets[position]), max(highest, targets[position])
        self.sum_moments(lowest, highest)
        self.value[0] = risk

    cdef inline void sum_moments(self, double lowest, double highest) noexcept nogil:
        """Finish a node whose weights and targets are copied, given the range of those targets."""
        cdef Py_ssize_t position
        cdef double* node_weights = self.node_weights
        cdef double* targets = self.node_targets
        cdef TlMoments moments = TlMoments(0, targets[0], 1, 0, 0)
        self.n_target_sums, self.is_pure = 1, lowest == highest
        if self.is_pure:
            for position in range(self.n_rows):
                moments.weight += node_weights[position]
        else:
            tl_regression_row_stats(
                node_weights, targets, self.n_rows, lowest, highest, self.row_stats.amounts,
                &moments
            )
        self.weight, self.weight_scale = moments.weight, unit_scale(moments.weight)
        self.value[0], self.target_scale = moments.mean, moments.target_scale
        self.total[0], self.total[1] = self.weight * self.weight_scale, moments.target_sum
        self.scaled_loss = moments.loss

    cdef void evaluate_regression(self) noexcept nogil:
        """Compute each output's mean or median, and the loss around them."""
        cdef Py_ssize_t position, output
        cdef double first, total
        if self.kind == ABSOLUTE_ERROR:
            self.medians.n_rows = self.n_rows
            for position in range(self.n_rows):
                self.medians.weights[position] = self.weight_at(position) * self.weight_scale
        for output in range(self.n_outputs):
            if self.kind == ABSOLUTE_ERROR:
                self.value[output] = self.medians.sort_output(output, self.targets, self.rows)
                continue
            # Summing differences keeps the digits of a target with a large offset.
            first, total = self.target_at(0, output), 0
            for position in range(self.n_rows):
                total += self.weight_at(position) * self.weight_scale * (
                    self.target_at(position, output) - first
                )
            self.value[output] = first + total / (self.weight * self.weight_scale)
        cdef double spread = self.max_deviation()
        self.n_target_sums, self.is_pure, self.scaled_loss = self.n_outputs, spread == 0, 0
        if not self.is_pure:
            self.target_scale = unit_scale(spread)
            self.scaled_loss = self.sum_losses()

    cdef double max_deviation(self) noexcept nogil:
        """Return the largest distance of any target from the node's value."""
        cdef Py_ssize_t position, output
        cdef double spread = 0
        for output in range(self.n_outputs):
            for position in range(self.n_rows):
                spread = max(spread, fabs(self.target_at(position, output) - self.value[output]))
        return spread

    cdef double sum_losses(self) noexcept nogil:
        """Return the scaled loss of a regression node, summed over rows and outputs."""
        if self.kind == ABSOLUTE_ERROR:
            return self.medians.center(self.value, self.target_scale)
        cdef Py_ssize_t position, output
        cdef double target, mean, loss, total = 0
        for output in range(self.n_outputs):
            mean = self.value[output] * self.target_scale
            for position in range(self.n_rows):
                target = self.target_at(position, output) * self.target_scale
                if self.kind == SQUARED_ERROR:
                    loss = (target - mean) * (target - mean)
                else:
                    loss = target * portable_log(max(target / mean, DBL_MIN)) if target else 0
                total += self.weight_at(position) * self.weight_scale * loss
        return total

    cdef void fill_row_stats(self) noexcept nogil:
        """Choose the layout of the current node's stats, and fill its row stats and totals."""
        cdef RowStats row_stats = self.row_stats
        cdef Py_ssize_t position, last = row_stats.n_per_row - 1
        if self.kind == GINI and self.n_outputs == 1 and self.n_target_sums == 2:
            # Both classes add the same amount to the gain, so only the second is summed.
            self.n_target_sums, self.scaled_loss = 1, self.scaled_loss / 2
            self.gain_unit *= 2
        # Under absolute error, a candidate needs three places for its gain and two medians.
        self.width = 1 + max(self.n_target_sums, 3 * (self.kind == ABSOLUTE_ERROR))
        self.size_index = self.width if self.needs_sizes else 0
        if self.width > PAIR or self.needs_sizes or self.kind == POISSON:
            self.width = padded(self.width + self.needs_sizes)
        self.tolerance = TIE_TOLERANCE * self.scaled_loss
        if self.is_simple:
            if self.classes:
                self.fill_simple_class_stats()
            return

        for position in range(self.n_rows):
            row_stats.amounts[position * row_stats.n_per_row] = (
                self.weight_at(position) * self.weight_scale
            )
        if self.classes:
            self.fill_class_stats()
        else:
            self.fill_regression_stats()
        if self.needs_sizes:
            for position in range(self.n_rows):
                row_stats.amounts[position * row_stats.n_per_row + last] = self.size_of(position)
                row_stats.indices[position * row_stats.n_per_row + last] = self.size_index

        memset(self.total, 0, self.width * sizeof(double))
        for position in range(self.n_rows):
            add_row(row_stats, position, self.total)
        if self.kind == ENTROPY or self.kind == POISSON:
            # These gains are differences of numbers as large as the target sums, so they have more
            # rounding error.
            for position in range(1, self.n_target_sums + 1):
                self.tolerance += TIE_TOLERANCE / 100 * self.total[position]

    cdef void fill_simple_class_stats(self) noexcept nogil:
        """Fill a classifier's row stats in the simple case, and its totals from class weights."""
        cdef RowStats row_stats = self.row_stats
        cdef Py_ssize_t position
        cdef double row_weight, scale = self.weight_scale
        cdef const double* weights = self.node_weights
        cdef const int32_t* classes = self.node_classes
        cdef int32_t index, second = self.present_classes[1]
        self.total[0] = self.weight * scale
        if self.width == PAIR:
            if self.packs_weights:
                tl_packed_row_stats(
                    classes, self.n_rows, scale, self.present_classes[0], row_stats.amounts
                )
            else:
                tl_binary_row_stats(weights, classes, self.n_rows, scale, second, row_stats.amounts)
            # If the target has only two classes, the indices keep their initial value of 1.
            for position in range(self.n_rows if self.n_values > 2 else 0):
                row_stats.indices[PAIR * position + 1] = 1
            self.total[1] = self.class_weights[second] * scale
            return
        cdef const int32_t* stat_of_class = self.stat_of_class
        if self.packs_weights:
            tl_packed_row_stats(classes, self.n_rows, scale, -1, row_stats.amounts)
            for position in range(self.n_rows):
                index = stat_of_class[classes[position] & CLASS_MASK]
                row_stats.indices[PAIR * position + 1] = index
        for position in range(0 if self.packs_weights else self.n_rows):
            row_weight = weights[position] * scale
            row_stats.amounts[PAIR * position] = row_stats.amounts[PAIR * position + 1] = row_weight
            row_stats.indices[PAIR * position + 1] = stat_of_class[classes[position]]
        memset(self.total + 1, 0, (self.width - 1) * sizeof(double))
        for position in range(self.n_target_sums):
            self.total[1 + position] = self.class_weights[self.present_classes[position]] * scale

    cdef void fill_class_stats(self) noexcept nogil:
        """Fill in the target sums of a classifier's row stats, whose weights are set."""
        cdef RowStats row_stats = self.row_stats
        cdef Py_ssize_t position, output, first
        cdef int32_t index
        for output in range(self.n_outputs):
            for position in range(self.n_rows):
                first = position * row_stats.n_per_row
                index = self.stat_of_class[self.class_at(position, output)]
                if self.n_target_sums == 1:
                    row_stats.amounts[first + 1] = row_stats.amounts[first] * (index - 1)
                    row_stats.indices[first + 1] = 1
                else:
                    row_stats.amounts[first + 1 + output] = row_stats.amounts[first]
                    row_stats.indices[first + 1 + output] = index

    cdef void fill_regression_stats(self) noexcept nogil:
        """Fill in the target sums of a regressor's row stats, whose weights are set."""
        cdef RowStats row_stats = self.row_stats
        cdef Py_ssize_t position, output, first, n = self.n_rows
        cdef double center, residual
        for output in range(self.n_outputs):
            center = 0 if self.kind == POISSON else self.value[output]
            for position in range(n):
                first = position * row_stats.n_per_row
                residual = (self.target_at(position, output) - center) * self.target_scale
                if self.kind == ABSOLUTE_ERROR:
                    # These sums only order categories. Signs do that well in spite of outliers.
                    residual = (residual > 0) - (residual < 0) + residual / 1024
                row_stats.amounts[first + 1 + output] = row_stats.amounts[first] * residual
                row_stats.indices[first + 1 + output] = 1 + output

    cdef double child_value(self, const double* stats, bint is_right) noexcept nogil:
        """Return the value, or the second class's probability, of one child of a candidate."""
        if self.kind == ABSOLUTE_ERROR:
            return self.value[0] + stats[2 + is_right] / self.target_scale
        cdef double weight = stats[0], target_sum = stats[self.n_target_sums]
        if is_right:
            weight, target_sum = self.total[0] - weight, self.total[self.n_target_sums] - target_sum
        cdef double mean = target_sum / weight / self.target_scale
        return self.value[0] + mean if self.kind == SQUARED_ERROR else mean

    cdef double sum_sizes(self, const uint8_t* is_included) noexcept nogil:
        """Return the size of the rows that have a 1, by position."""
        cdef Py_ssize_t position
        cdef const int32_t* packed = self.node_classes
        cdef int64_t count = 0
        cdef double size = 0
        if self.packs_weights:
            for position in range(self.n_rows):
                count += (packed[position] >> CLASS_BITS) & -<int32_t>is_included[position]
        else:
            for position in range(self.n_rows):
                size += is_included[position] * self.size_of(position)
        return count + size
