cimport cython
from libc.stdint cimport int8_t, uint32_t, uint64_t

from treelearn._train.cart.criterion cimport Criterion
from treelearn._runtime.memory cimport Arena


# The right child's stats are a difference, so they are exact only to this fraction of the node's.
cdef extern from *:
    const double ROUNDING "1e-12"


# Monotonic constraints keep a node's value within these bounds.
cdef struct Bounds:
    double lower
    double upper


cdef struct Split:
    double gain  # The gain is scaled as stats are. It is negative if there is no split.
    Py_ssize_t column
    # This is the last rank that goes left, in the order of the scan. If all subsets of the
    # categories were tried, it is a bit mask of those that go left.
    uint32_t last_left
    bint missing_goes_left
    # This is halfway between the children's values, if the column is monotonic.
    double middle_value
    # The training gain exceeds `gain` by this much. It is 0 unless `HeldOutSearch` found the split.
    double optimism


@cython.final
cdef class SplitScorer:
    cdef Arena arena
    cdef Criterion criterion
    # These are the columns' monotonic constraints, or NULL if there are none.
    cdef const int8_t* directions
    cdef double min_leaf_size, min_leaf_weight
    cdef Bounds bounds
    cdef Split best  # This is the best split of the current node among those scored so far.

    # The block has room for `block_size` doubles, which is `capacity` candidates at the current
    # node. It holds `n_candidates` that are not scored yet.
    cdef Py_ssize_t block_size, capacity, n_candidates
    cdef double* left_stats  # Each candidate is stored as the stats of its left child.
    cdef uint64_t* candidate_keys  # Each key holds a candidate's `last_left` and its `scan_id`.
    cdef double* gains
    cdef double* scratch
    # This is 1 at each index of the stats that is a target sum, or else 0.
    cdef double* is_target_sum
    cdef double* running  # These are the stats of the rows that the scan has moved left.
    cdef uint32_t scan_id  # This is twice the column, plus 1 if missing values go left.

    cdef void start_node(self, Bounds bounds) noexcept nogil
    cdef void start_scan(self, Py_ssize_t column, bint missing_goes_left) noexcept nogil
    cdef void add_keys(self, const uint64_t* keys, Py_ssize_t n) noexcept nogil
    cdef void add_pair_keys(self, const uint64_t* keys, Py_ssize_t n) noexcept nogil
    cdef void add_histogram(
        self, const double* histogram, uint32_t base, const uint64_t* slots, Py_ssize_t n
    ) noexcept nogil
    cdef void add_stats(self, const double* stats, double sign, uint32_t rank) noexcept nogil
    cdef void add_median_keys(self, const uint64_t* keys, Py_ssize_t n_forced) noexcept nogil
    cdef double* add_candidate(self, uint32_t rank) noexcept nogil
    cdef void score(self) noexcept nogil
    cdef void reject_small_children(self, Py_ssize_t index, double minimum) noexcept nogil
    cdef void reject_non_monotonic(self) noexcept nogil
    cdef void keep_best(self) noexcept nogil

    cdef inline double min_child_weight(self) noexcept nogil:
        """Return the scaled weight that both limits on a leaf demand, if stats are pairs."""
        cdef double minimum = max(self.min_leaf_weight, self.min_leaf_size)
        return minimum * self.criterion.weight_scale - ROUNDING * self.criterion.total[0]

    cdef inline bint is_beaten_by(self, double gain) noexcept nogil:
        """Return whether a gain is valid and exceeds the best so far by more than a tie."""
        return (
            gain >= 0 and (self.best.gain < 0 or gain > self.best.gain + self.criterion.tolerance)
        )

    cdef inline void drop_last(self) noexcept nogil:
        """Remove the latest candidate.

        A candidate follows every rank, even the last, where it would leave the right child empty.
        The latest candidate is never scored yet.
        """
        self.n_candidates -= 1
