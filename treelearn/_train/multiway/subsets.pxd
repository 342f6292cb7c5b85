cimport cython
from libc.stdint cimport int32_t

from treelearn._train.multiway.split_candidates cimport Offer, Scorer
from treelearn._train.multiway.contingency_table cimport ContingencyTable
from treelearn._runtime.memory cimport Growable


cdef struct Subset:
    double weight, spread
    double least_loss  # no merger with a later subset loses less than this
    int32_t joined  # the earlier subset that it is now part of, or -1
    int32_t step  # the number of the merger that did so, from 1
    int32_t branch


@cython.final
cdef class SubsetSearch:
    cdef Scorer scorer
    cdef ContingencyTable tally
    cdef Growable all_subsets, all_counts, all_losses, all_starts, log_ways
    cdef Subset* subsets
    cdef double* counts
    cdef double* losses
    cdef int32_t* start_of_group
    cdef Py_ssize_t n_subsets, n_live, n_steps, best_step, max_width, n_tabled

    cdef int search(self, Offer* best) except -1 nogil
    cdef int start(self) except -1 nogil
    cdef int32_t choose_start(self, Py_ssize_t group) noexcept nogil
    cdef void join_alike(self) noexcept nogil
    cdef void join(self, Py_ssize_t first, Py_ssize_t second) noexcept nogil
    cdef void find_losses(self, Py_ssize_t subset, Py_ssize_t first) noexcept nogil
    cdef bint join_cheapest(self) noexcept nogil
    cdef Py_ssize_t count_heavy(self) noexcept nogil
    cdef int consider(self, Offer* best, double* best_score) except -1 nogil
    cdef double count_partition_bits(self, Py_ssize_t n_parts) except -1 nogil
    cdef Py_ssize_t number_branches(self) noexcept nogil
    cdef int32_t branch_of(self, Py_ssize_t group) noexcept nogil
