cimport cython
from libc.stdint cimport int32_t, uint32_t

from treelearn._train.hist.gradients cimport Sums
from treelearn._train.hist.leaf cimport Leaf
from treelearn._train.hist.search cimport LeafSearch
from treelearn._train.quantiles cimport Weighted
from treelearn._model.nodes cimport ForestBuilder
from treelearn._runtime.memory cimport Arena, Growable


# What becomes of a node.
cdef struct Outcome:
    Sums sums
    double weight, value, lowest, highest
    bint is_inner, is_kept
    int32_t index  # in the finished tree


@cython.final
cdef class LeafValues:
    cdef Arena arena
    cdef LeafSearch search
    cdef double learning_rate, max_step, error_unit, min_kept_gain
    # Where leaves take a quantile of their rows' residuals:
    cdef double quantile
    cdef const double* targets
    cdef Weighted* residuals

    cdef Growable room
    cdef Outcome* outcomes
    cdef const Leaf* leaves
    cdef Py_ssize_t n_nodes
    cdef double gradient_unit
    cdef double* scores
    cdef uint32_t* leaf_of  # if set, it takes the place of the scores
    cdef const double* own_targets
    # By node, if the rows are elsewhere:
    cdef const double* given_weights
    cdef const double* given_quantiles

    cdef int finish(
        self, const Leaf* leaves, Py_ssize_t n_nodes, Py_ssize_t output, double gradient_unit,
        double* scores, ForestBuilder builder
    ) except -1 nogil
    cdef void sum_and_prune(self) noexcept nogil
    cdef double step_for(self, Sums sums, bint is_root) noexcept nogil
    cdef void take_quantile(self, Py_ssize_t node) noexcept nogil
    cdef void average_children(self) noexcept nogil
    cdef void pass_bounds(self, Py_ssize_t node) noexcept nogil
    cdef int write(self, ForestBuilder builder) except -1 nogil
    cdef void add_values(self, Py_ssize_t block) noexcept nogil
