cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from treelearn._train.cart.medians cimport Medians
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.splitmix cimport scramble

# These are the impurity measures.
cdef enum CriterionKind:
    GINI, ENTROPY, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR

cdef enum:
    PAIR = 2  # Stats of a weight and one target sum are a pair, and have loops of their own.
    PADDING = 4  # Wider stats are padded to a multiple of this width, for vector instructions.
    CLASS_BITS = 16  # A packed weight lies above this many bits, which hold the class.
    CLASS_MASK = 0xFFFF

cdef enum:
    # Every subset can be tried if a node has at most this many categories.
    MAX_EXHAUSTIVE_CATEGORIES = 10
    # A category of this size in a node is ordered by its mean, however many categories there are.
    RELIABLE_CATEGORY_SIZE = 200


# Row stats say what each row of the node adds to stats. They are sparse, because a row belongs to
# only one class of each output.
cdef struct RowStats:
    Py_ssize_t n_per_row  # A row adds this many numbers, of which the first is its weight.
    double* amounts  # The numbers are stored row after row, by position.
    int32_t* indices  # Each number but the weight is added at this index of the stats.


cdef inline void add_row(RowStats row_stats, Py_ssize_t position, double* stats) noexcept nogil:
    """Add the row at a position of the node to `stats`."""
    cdef Py_ssize_t i, first = position * row_stats.n_per_row
    stats[0] += row_stats.amounts[first]
    stats[row_stats.indices[first + 1]] += row_stats.amounts[first + 1]
    for i in range(first + 2, first + row_stats.n_per_row):
        stats[row_stats.indices[i]] += row_stats.amounts[i]


@cython.final
cdef class Criterion:
    cdef Arena arena
    cdef CriterionKind kind
    # The simple case has one output under Gini or squared error, and no separate sum of sizes.
    cdef bint is_simple
    cdef bint is_log_rank  # This is squared error on the scores that `log_rank.pxd` describes.
    # A node's value has `n_values` numbers, and no stats are wider than `max_width`.
    cdef Py_ssize_t n_outputs, n_values, max_width
    # These four arrays are indexed by row. A classifier has `classes` and a regressor `targets`.
    # NULL weights or sizes are all 1.
    cdef const int32_t* classes
    cdef const double* targets
    cdef const double* weights
    cdef const double* sizes
    cdef bint has_weights
    # In the simple case with small, whole weights, `classes` holds each row's weight too, above
    # its CLASS_BITS. `weights` and `sizes` are then NULL, and `node_weights` is not filled.
    cdef bint packs_weights
    cdef int64_t* class_counts  # Packed weights are summed here. It is zero between nodes.
    # Classes are numbered across all outputs. This holds the first number of each output.
    cdef const int64_t* first_class
    cdef bint needs_sizes  # This is true if a limit on leaves counts sizes that are not weights.
    cdef bint in_forest
    cdef int32_t* stat_of_class  # This maps each class in the node to its index in the stats.
    cdef Medians medians  # Only absolute error needs medians.
    cdef double min_category_size  # `set_min_category_size` sets this for each column.
    cdef uint64_t seed  # Each node draws its own seed.

    # `evaluate` sets the following fields for the current node, in the user's units.
    cdef const uint32_t* rows
    cdef Py_ssize_t n_rows
    # These four copies are indexed by position, so that later passes read them in order. The
    # classes and targets are copied only if there is one output.
    cdef double* node_weights
    cdef double* node_sizes
    cdef int32_t* node_classes
    cdef double* node_targets
    cdef double* class_weights  # This holds the node's total weight in each class.
    cdef int32_t* present_classes  # This lists the classes that have any weight.
    cdef double weight, size, impurity
    cdef bint is_pure
    cdef double* value
    # Stats hold weights and targets times these powers of two, so that nothing overflows.
    cdef double weight_scale, target_scale
    cdef double scaled_loss  # This is the weight times the impurity, in the units of the stats.

    # `fill_row_stats` sets the following fields.
    cdef RowStats row_stats
    cdef Py_ssize_t width, n_target_sums  # The width includes the weight and any padding.
    cdef Py_ssize_t size_index  # The size is at this index of the stats, or 0 means the weight.
    cdef double* total  # These are the stats of the whole node.
    # A scaled gain times `gain_unit` is in the user's units. Scaled gains that differ by no more
    # than `tolerance` are tied.
    cdef double gain_unit, tolerance

    cdef pack_weights(self, Py_ssize_t n_table_rows)
    cdef void evaluate(self, const uint32_t* rows, Py_ssize_t n_rows) noexcept nogil
    cdef void sum_weights(self) noexcept nogil
    cdef void sum_class_weights(self) noexcept nogil
    cdef void sum_packed_weights(self) noexcept nogil
    cdef void evaluate_classes(self) noexcept nogil
    cdef void evaluate_simple_regression(self) noexcept nogil
    cdef void evaluate_survival(self) noexcept nogil
    cdef void sum_moments(self, double lowest, double highest) noexcept nogil
    cdef void evaluate_regression(self) noexcept nogil
    cdef double max_deviation(self) noexcept nogil
    cdef double sum_losses(self) noexcept nogil
    cdef void fill_row_stats(self) noexcept nogil
    cdef void fill_simple_class_stats(self) noexcept nogil
    cdef void fill_class_stats(self) noexcept nogil
    cdef void fill_regression_stats(self) noexcept nogil
    cdef double child_value(self, const double* stats, bint is_right) noexcept nogil
    cdef double sum_sizes(self, const uint8_t* is_included) noexcept nogil

    cdef inline bint has_exact_order(self) noexcept nogil:
        """Return whether ordering categories by their mean is sure to find the best subset.

        It is for one output with a numeric target or two classes, except under absolute error.
        """
        if self.n_outputs > 1 or self.kind == ABSOLUTE_ERROR:
            return False
        return self.n_target_sums == 1 + (self.kind == ENTROPY)

    cdef inline void set_min_category_size(self, Py_ssize_t n_categories) noexcept nogil:
        """Set the size that a category needs in order to be ordered by its mean.

        Only forests set a limit. It rises with the number of categories, because an order of more
        categories can fit more noise.
        """
        self.min_category_size = 0
        if self.in_forest and n_categories > MAX_EXHAUSTIVE_CATEGORIES:
            self.min_category_size = min(n_categories / 2.0, RELIABLE_CATEGORY_SIZE)

    cdef inline double category_score(
        self, double score, double weight, uint32_t category
    ) noexcept nogil:
        """Return `score`, or a random number near 0 if the category is too small to trust."""
        if weight * self.size >= self.min_category_size * self.total[0] * (1 - 1e-9):
            return score
        return <int64_t>scramble(self.seed + category) * 1e-35

    cdef inline double weight_at(self, Py_ssize_t position) noexcept nogil:
        return self.node_weights[position]

    cdef inline double size_of(self, Py_ssize_t position) noexcept nogil:
        return self.node_sizes[position] if self.sizes else 1

    cdef inline double target_at(self, Py_ssize_t position, Py_ssize_t output) noexcept nogil:
        return self.targets[self.rows[position] * self.n_outputs + output]

    cdef inline Py_ssize_t class_at(self, Py_ssize_t position, Py_ssize_t output) noexcept nogil:
        """Return a row's class in one output, numbered across all outputs."""
        if self.packs_weights:
            return self.node_classes[position] & CLASS_MASK
        return self.first_class[output] + self.classes[
            self.rows[position] * self.n_outputs + output
        ]
