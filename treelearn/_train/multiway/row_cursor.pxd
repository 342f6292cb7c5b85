cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from treelearn._train.multiway.tree cimport WorkingNode, WorkingTree
from treelearn._train.rows cimport NodeRows
from treelearn._runtime.memory cimport Arena, Growable


cdef enum Mode:
    GROW  # as REFIT, but C5.0 may drop light shared rows
    REFIT  # shares follow the rows; the tree gains the branches that they need, and their counts
    TRIAL  # shares follow the rows; the tree is left as it is
    EXTRA  # as TRIAL, but the rows are counted on top of the tree's own; none may be shared
    FIXED  # shares follow the children's weights; the tree is left as it is


cdef struct Span:
    Py_ssize_t start, stop


# One branch of a node that has been entered.
cdef struct Fork:
    int32_t child  # a position among the children, or NO_CHILD
    uint32_t category
    Py_ssize_t n_rows  # without the shared ones
    double share


cdef struct Frame:
    int32_t node
    Mode mode
    Span span
    # The shared rows lie just before those of the current fork.
    Py_ssize_t shared_start, n_shared
    Py_ssize_t first_fork, n_forks, at
    bint is_attached
    double total  # for the caller to sum over the forks


@cython.final
cdef class RowCursor:
    cdef Arena arena
    cdef WorkingTree tree
    cdef NodeRows rows
    cdef const uint8_t* roles
    cdef const int32_t* classes  # by row
    cdef const double* class_scales  # or NULL
    cdef double* weights  # beside `rows.all_rows`
    cdef Py_ssize_t n_classes, n_loaded, unpolled
    cdef uint8_t* gaps  # by column: whether any row lacks a value, once that has been asked
    cdef bint distributes_missing, drops_light_rows

    cdef Growable frames, forks, shared_counts
    cdef Py_ssize_t depth

    # The current fork, or the last span that was counted:
    cdef int32_t node  # -1 for rows that the tree has no branch for
    cdef double* counts
    cdef double weight

    cdef uint32_t* slots  # by position: 0 for a shared row, else one more than its fork
    cdef uint32_t* slot_of_category
    cdef Py_ssize_t* places
    cdef uint64_t* categories
    cdef uint64_t* spare_categories

    cdef Span load(self, rows, weights) except *
    cdef void count(self, Span span) noexcept nogil
    cdef void record(self, int node) noexcept nogil
    cdef int enter(self, int node, Span span, Mode mode) except -1 nogil
    cdef bint advance(self) noexcept nogil
    cdef Span attach(self) noexcept nogil
    cdef Frame leave(self) noexcept nogil
    cdef int set_aside(self, int node, Span* span, int child) except -1 nogil
    cdef bint may_share(self, int column) noexcept nogil

    cdef void route_by_category(self, Frame* frame, Fork* forks) noexcept nogil
    cdef void route_by_test(self, Frame* frame, Fork* forks) noexcept nogil
    cdef void sort_by_slot(self, Span span, Py_ssize_t n_slots) noexcept nogil
    cdef void share_out(self, Frame* frame, Fork* forks) noexcept nogil
    cdef void drop_shared(self, Frame* frame, double limit) noexcept nogil
    cdef int adopt(self, Frame* frame, Fork* forks) except -1 nogil
    cdef void pass_fork(self, Frame* frame) noexcept nogil
    cdef void swap(self, Py_ssize_t first, Py_ssize_t second) noexcept nogil

    cdef inline Frame* top(self) noexcept nogil:
        return <Frame*>self.frames.items + self.depth - 1

    cdef inline Fork* current_fork(self) noexcept nogil:
        return <Fork*>self.forks.items + self.top().first_fork + self.top().at

    cdef inline int32_t class_at(self, Py_ssize_t place) noexcept nogil:
        return self.classes[self.rows.all_rows[place]]
