cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from treelearn._train.cart.split_scorer cimport SplitScorer
from treelearn._train.cart.rank_histogram cimport RankHistogram
from treelearn._train.cart.criterion cimport Criterion
from treelearn._train.rows cimport NodeRows
from treelearn._runtime.memory cimport Arena

# A mean that is this close to the cut counts as having crossed it. Means are near 1 at most.
cdef extern from *:
    const double TIE "1e-12"


# This describes one group: a category, or the pool.
cdef struct Group:
    double count  # The group has this many observations.
    # This is the group's weight times the distance of its mean from the cut. It is infinite if no
    # row changes sides when it is held out, or if those rows are already accounted for.
    double margin
    double sign  # This is -1 on the left and 1 on the right.


@cython.final
cdef class HeldOutHistogram:
    cdef Arena arena
    cdef NodeRows rows
    cdef Criterion criterion
    cdef RankHistogram histogram
    cdef SplitScorer scorer
    cdef const double* row_counts  # These are indexed by row. NULL means that all are 1.
    cdef Py_ssize_t column
    # The pool takes this slot of the histogram, which no category has.
    cdef uint32_t pool_slot
    cdef bint has_pool
    # These keys list the groups' slots in order of their means.
    cdef uint64_t* order
    cdef Py_ssize_t n_groups
    # These two arrays are indexed by slot, and are filled only once `has_counts` is true. A pooled
    # category's group is at `pool_slot`, and any other's is at its own slot.
    cdef bint has_counts
    cdef uint32_t* group_of
    cdef Group* groups
    cdef const uint32_t* ranks  # These are the rows' ranks by position, or NULL until needed.

    cdef bint fill(self, Py_ssize_t column) noexcept nogil
    cdef void clear(self) noexcept nogil
    cdef void scan(self) noexcept nogil
    cdef void count_observations(self) noexcept nogil
    cdef bint pool_categories(self, double min_count) noexcept nogil
    cdef double find_lost_fraction(self, double min_count) noexcept nogil
    cdef double sum_crossing_rows(self, double cut, double middle) noexcept nogil
    cdef void mark_sides(self, uint8_t* sides) noexcept nogil

    cdef inline double* stats_of(self, uint32_t slot) noexcept nogil:
        return self.histogram.stats + slot * self.criterion.width

    cdef inline Group* group_at(self, Py_ssize_t index) noexcept nogil:
        """Return the group at an index of the order."""
        return self.groups + <uint32_t>self.order[index]

    cdef inline const uint32_t* list_ranks(self) noexcept nogil:
        if not self.ranks:
            self.ranks = self.rows.list_ranks(self.column)
        return self.ranks
