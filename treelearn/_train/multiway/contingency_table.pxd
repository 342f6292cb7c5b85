cimport cython
from libc.stdint cimport int32_t, uint32_t, uint64_t

from treelearn._runtime.memory cimport Arena
from treelearn._train.multiway.row_cursor cimport RowCursor, Span
from treelearn._train.rows cimport Keys, NodeRows


@cython.final
cdef class ContingencyTable:
    cdef Arena arena
    cdef RowCursor cursor
    cdef NodeRows rows

    # These describe the open node. A label numbers a class among those that occur at the node.
    # `labels` and `weights` have an element for each of its rows, and `totals` one for each label.
    cdef int32_t* labels
    cdef const double* weights
    cdef int32_t* label_of_class
    cdef double* totals
    cdef Py_ssize_t n_labels
    cdef double weight

    # These describe the groups of one column, in order of rank. The first `n_known` have known
    # values, and the group of missing values, if any, is the last.
    cdef Py_ssize_t n_groups, n_known
    cdef uint32_t* ranks
    cdef double* group_weights
    # Group g has the entries from first_entry[g] to first_entry[g + 1], one for each of its
    # classes.
    cdef uint32_t* first_entry
    cdef int32_t* entry_labels
    cdef double* entry_weights

    # This scratch table of ranks by labels is all zeros between calls.
    cdef double* dense
    cdef Py_ssize_t dense_size
    # These are the class counts of the omitted rank, which are found by subtraction.
    cdef double* remainder
    # These two are scratch space, for a value per label and for the arguments of xlogx.
    cdef double* running
    cdef double* terms

    # `pool_groups` leaves its class counts and their sum here.
    cdef double* pooled
    cdef double pooled_weight

    cdef void open(self, Span span) noexcept nogil
    cdef bint tabulate(self, Py_ssize_t column) noexcept nogil
    cdef void group_by_counting(self, const Keys* keys) noexcept nogil
    cdef void group_by_sorting(self, Keys* keys) noexcept nogil
    cdef void add_sorted(self, const uint64_t* items, Py_ssize_t n) noexcept nogil
    cdef void add_group(self, uint32_t rank, double* counts) noexcept nogil
    cdef void add_remainder(self, uint32_t rank) noexcept nogil

    cdef double pool_groups(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil
    cdef double sum_terms(self, const double* values, Py_ssize_t n) noexcept nogil
    cdef double sum_entropies(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil
    cdef const double* find_cut_entropies(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil

    cdef inline double missing_weight(self) noexcept nogil:
        return self.group_weights[self.n_known] if self.n_groups > self.n_known else 0
