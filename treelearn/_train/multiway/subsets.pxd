cimport cython
from libc.stdint cimport int32_t

from treelearn._runtime.memory cimport Growable
from treelearn._train.multiway.contingency_table cimport ContingencyTable
from treelearn._train.multiway.split_candidates cimport Candidate, SplitScorer


cdef struct Subset:
    double weight, entropy
    # No merger of this subset with a later one raises the entropy by less than this.
    double min_loss
    # This is the earlier subset that this one was merged into, or -1 if there is none. An empty
    # subset names itself.
    int32_t merged_into
    # This is the number of that merger, counting from 1.
    int32_t step
    int32_t branch


@cython.final
cdef class SubsetSearch:
    cdef SplitScorer scorer
    cdef ContingencyTable table
    # These own the memory of the four arrays below, and of the table of log2 Stirling numbers.
    cdef Growable all_subsets, all_counts, all_losses, all_group_subsets, log_stirling
    cdef Subset* subsets
    cdef double* counts
    cdef double* losses
    # Each group of the contingency table starts in this subset.
    cdef int32_t* subset_of_group
    # The best partition is the one after `best_step` mergers. If that is -1, each category is a
    # branch.
    cdef Py_ssize_t n_subsets, n_unmerged, n_steps, best_step
    # `log_stirling` has rows of this width, and is filled for up to `n_tabled` categories.
    cdef Py_ssize_t stirling_width, n_tabled

    cdef int search(self, Candidate* best) except -1 nogil
    cdef int init_subsets(self) except -1 nogil
    cdef int32_t choose_initial_subset(self, Py_ssize_t group) noexcept nogil
    cdef void merge_alike(self) noexcept nogil
    cdef void merge(self, Py_ssize_t first, Py_ssize_t second) noexcept nogil
    cdef void find_losses(self, Py_ssize_t subset, Py_ssize_t first) noexcept nogil
    cdef bint merge_cheapest(self) noexcept nogil
    cdef Py_ssize_t count_large_subsets(self) noexcept nogil
    cdef int score_partition(self, Candidate* best, double* best_score) except -1 nogil
    cdef double count_partition_bits(self, Py_ssize_t n_parts) except -1 nogil
    cdef Py_ssize_t number_branches(self) noexcept nogil
    cdef int32_t branch_of(self, Py_ssize_t group) noexcept nogil
