cimport cython
from libc.stdint cimport int32_t, uint32_t, uint64_t

from treelearn._train.multiway.row_cursor cimport RowCursor, Span
from treelearn._train.rows cimport Keys, NodeRows
from treelearn._runtime.memory cimport Arena


@cython.final
cdef class ContingencyTable:
    cdef Arena arena
    cdef RowCursor descent
    cdef NodeRows rows

    # The open node. Its classes are renumbered, to leave out those that it lacks.
    cdef int32_t* labels  # by position
    cdef const double* weights  # by position
    cdef int32_t* label_of_class
    cdef double* totals
    cdef Py_ssize_t n_labels
    cdef double weight

    # The groups of one column, in order of rank. That of missing values, if any, is the last.
    cdef Py_ssize_t n_groups, n_known
    cdef uint32_t* ranks
    cdef double* group_weights
    # A group has an entry for each of its classes.
    cdef uint32_t* first_entry
    cdef int32_t* entry_labels
    cdef double* entry_weights

    cdef double* table
    cdef Py_ssize_t table_size
    cdef double* remainder
    cdef double* running
    cdef double* terms

    # Left by `pool`:
    cdef double* pooled
    cdef double pooled_weight

    cdef void open(self, Span span) noexcept nogil
    cdef bint group(self, Py_ssize_t column) noexcept nogil
    cdef void group_by_counting(self, const Keys* keys) noexcept nogil
    cdef void group_by_sorting(self, Keys* keys) noexcept nogil
    cdef void add_sorted(self, const uint64_t* items, Py_ssize_t n) noexcept nogil
    cdef void add_group(self, uint32_t rank, double* counts) noexcept nogil
    cdef void add_remainder(self, uint32_t rank) noexcept nogil

    cdef double pool(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil
    cdef double sum_terms(self, const double* values, Py_ssize_t n) noexcept nogil
    cdef double sum_spreads(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil
    cdef const double* spread_cuts(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil

    cdef inline double missing_weight(self) noexcept nogil:
        return self.group_weights[self.n_known] if self.n_groups > self.n_known else 0
