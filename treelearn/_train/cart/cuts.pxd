cimport cython
from libc.stdint cimport int8_t, uint32_t, uint64_t

from treelearn._train.cart.criterion cimport NodeSummary
from treelearn._runtime.memory cimport Arena


# A side's sum is a difference, and so is only known to this share of the node's.
cdef extern from *:
    const double ROUNDING "1e-12"


cdef struct Bounds:
    double lower
    double upper


cdef struct Cut:
    double gain  # scaled as the cells are; negative if there is no cut
    Py_ssize_t column
    uint32_t last_left  # the rank of the last group on the left, or a mask of such groups
    bint missing_goes_left
    double middle  # between the sides' values, in a column that has a direction


@cython.final
cdef class CutList:
    cdef Arena arena
    cdef NodeSummary node
    cdef const int8_t* directions
    cdef double min_leaf_size, min_leaf_weight
    cdef Bounds bounds
    cdef Cut best

    cdef Py_ssize_t block_size, capacity, n_cuts
    cdef double* cells
    cdef uint64_t* labels  # keys whose low half is the column, twice, plus `missing_goes_left`
    cdef double* gains
    cdef double* scratch
    cdef double* is_channel
    cdef double* running
    cdef uint32_t label

    cdef void start_node(self, Bounds bounds) noexcept nogil
    cdef void start_scan(self, Py_ssize_t column, bint missing_goes_left) noexcept nogil
    cdef void add_keys(self, const uint64_t* keys, Py_ssize_t n) noexcept nogil
    cdef void add_pair_keys(self, const uint64_t* keys, Py_ssize_t n) noexcept nogil
    cdef void add_groups(
        self, const double* table, uint32_t base, const uint64_t* slots, Py_ssize_t n
    ) noexcept nogil
    cdef void add_cell(self, const double* cell, double sign, uint32_t rank) noexcept nogil
    cdef void add_median_keys(self, const uint64_t* keys, Py_ssize_t n_forced) noexcept nogil
    cdef double* add_cut(self, uint32_t rank) noexcept nogil
    cdef void score(self) noexcept nogil
    cdef void reject_light(self, Py_ssize_t place, double least) noexcept nogil
    cdef void reject_disordered(self) noexcept nogil
    cdef void keep_best(self) noexcept nogil

    cdef inline double least_pair_weight(self) noexcept nogil:
        """Both limits on a side, where cells are pairs."""
        cdef double least = max(self.min_leaf_weight, self.min_leaf_size)
        return least * self.node.weight_scale - ROUNDING * self.node.total[0]

    cdef inline bint is_beaten_by(self, double gain) noexcept nogil:
        return gain >= 0 and (self.best.gain < 0 or gain > self.best.gain + self.node.tolerance)

    cdef inline void drop_last(self) noexcept nogil:
        """Every group ends in a cut. Take back the latest, which is not scored yet."""
        self.n_cuts -= 1
