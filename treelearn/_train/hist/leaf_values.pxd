cimport cython
from libc.stdint cimport int32_t, uint32_t

from treelearn._train.hist.gradients cimport FloatSums
from treelearn._train.hist.leaf cimport Leaf
from treelearn._train.hist.routing cimport Router
from treelearn._train.hist.search cimport LeafSearch
from treelearn._train.quantiles cimport WeightedValue
from treelearn._model.nodes cimport ForestBuilder
from treelearn._runtime.memory cimport Arena, Growable


# This holds what is computed for one node after the tree has grown.
cdef struct NodeResult:
    FloatSums sums
    # The weight includes out-of-bag rows. Monotonic constraints set the bounds on the value.
    double weight, value, lowest, highest
    # In the node that names a split group, this is the weight of the group's left children less
    # that of its right ones.
    double left_excess
    # These tell whether the node still has children after pruning, and whether it still exists.
    bint is_inner, is_kept
    # This is the node's index in the finished tree.
    int32_t index


@cython.final
cdef class LeafValues:
    cdef Arena arena
    cdef LeafSearch search
    cdef Router router
    cdef double learning_rate, max_step, error_unit, min_kept_gain
    # These fields are set only if the loss gives each leaf a quantile of its residuals.
    cdef const double* quantiles  # There is one for each output.
    cdef const double* least_steps  # A leaf whose Newton step is shorter than this keeps it.
    cdef double quantile, least_step  # These are the entries of the output being finished.
    cdef const double* targets
    cdef WeightedValue* residuals

    # The fields below describe the current tree. `buffer` holds the memory for `results`.
    cdef Growable buffer
    cdef NodeResult* results
    cdef const Leaf* leaves
    cdef Py_ssize_t n_nodes
    cdef double gradient_unit
    cdef double* scores
    # If this is not NULL, each row's leaf is written here and the raw scores are left alone.
    cdef uint32_t* leaf_of
    cdef const double* output_targets
    # This gives the value of each label in `Router.leaf_of`. `value_buffer` holds its memory.
    cdef Growable value_buffer
    cdef double* value_of_label
    # If the rows are on other machines, the grower provides these two arrays, indexed by node.
    cdef const double* remote_weights
    cdef const double* remote_quantiles

    cdef int finish(
        self, const Leaf* leaves, Py_ssize_t n_nodes, Py_ssize_t output, double gradient_unit,
        double* scores, ForestBuilder builder
    ) except -1 nogil
    cdef void sum_and_prune(self) noexcept nogil
    cdef void sum_leaf(self, Py_ssize_t node) noexcept nogil
    cdef double step_for(self, FloatSums sums, bint is_root) noexcept nogil
    cdef void take_quantile(self, Py_ssize_t node) noexcept nogil
    cdef void average_children(self) noexcept nogil
    cdef void compare_sides(self) noexcept nogil
    cdef bint sends_missing_right(self, Py_ssize_t node) noexcept nogil
    cdef void pass_bounds(self, Py_ssize_t node) noexcept nogil
    cdef int write(self, ForestBuilder builder) except -1 nogil
    cdef void add_values(self, Py_ssize_t block) noexcept nogil
    cdef void finish_routed_rows(self, Py_ssize_t block) noexcept nogil
