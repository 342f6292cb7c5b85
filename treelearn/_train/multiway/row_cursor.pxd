cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from treelearn._runtime.memory cimport Arena, Growable
from treelearn._train.multiway.tree cimport WorkingNode, WorkingTree
from treelearn._train.rows cimport NodeRows


# The mode says how the branches' fractions are found, and whether the tree is changed.
cdef enum Mode:
    # This is REFIT, except that C5.0 may drop light fractional cases.
    GROW
    # Fractions follow the rows at hand. The tree gains the children that those rows need, and
    # stores their class counts.
    REFIT
    # Fractions follow the rows at hand, and the tree is not changed.
    ESTIMATE
    # This is ESTIMATE, except that the rows' counts are added to those stored in the tree. No row
    # may need to be distributed.
    ESTIMATE_ADDED
    # Fractions follow the stored weights of the children, and the tree is not changed.
    PREDICT


# A span is a range of `rows.all_rows` and of `weights`.
cdef struct Span:
    Py_ssize_t start, stop


# A branch is one outcome of the split of a node that has been entered.
cdef struct Branch:
    # This is a position among the node's children, or NO_CHILD if the tree has no such child.
    int32_t child
    # Only the branches of an EACH_CATEGORY split have a category.
    uint32_t category
    # This count leaves out the fractional cases.
    Py_ssize_t n_rows
    # Each fractional case enters the branch with this fraction of its weight.
    double fraction


# The cursor's stack has a frame for each node that has been entered and not yet left.
cdef struct Frame:
    int32_t node
    Mode mode
    Span span
    # The fractional cases lie just before the rows of the current branch.
    Py_ssize_t fractional_start, n_fractional
    # These locate the node's branches in `RowCursor.branches`. The current one is number `at`.
    Py_ssize_t first_branch, n_branches, at
    # This is true while the fractional cases' weights are scaled by the current branch's fraction.
    bint is_scaled
    # The caller may use this to sum a value over the branches.
    double total
    # If this is true, `record_known_rows` will need the entropy of each branch without its
    # fractional cases. The weighted entropies of the branches so far add up to `branch_entropy`.
    bint records_known_rows
    double branch_entropy


@cython.final
cdef class RowCursor:
    cdef Arena arena
    cdef WorkingTree tree
    cdef NodeRows rows
    cdef const uint8_t* roles
    # The classes are indexed by row number.
    cdef const int32_t* classes
    # This is `MultiwaySettings.class_scales`, or NULL.
    cdef const double* class_scales
    # The weights are in the order of `rows.all_rows`, and move with it.
    cdef double* weights
    cdef Py_ssize_t n_classes, n_loaded, unpolled
    # For each column, this caches whether any loaded row has a missing value.
    cdef uint8_t* missing_status
    cdef bint distributes_missing, drops_light_rows

    # These are stacks. `fractional_counts` has the class counts of each frame's fractional cases,
    # and `known_counts` those of the other rows in the branches that it has reached so far.
    cdef Growable frames, branches, fractional_counts, known_counts
    cdef Py_ssize_t depth

    # These three describe the current branch, or else the span that was counted last. The node is
    # -1 if the tree has no child for the branch.
    cdef int32_t node
    cdef double* counts
    cdef double weight

    # Each row of the node being entered has a slot, by which it is sorted: 0 for a fractional case,
    # and otherwise its branch plus 1. The arrays after this one are scratch space for that.
    cdef uint32_t* slots
    cdef uint32_t* slot_of_category
    cdef Py_ssize_t* slot_ends
    cdef uint64_t* categories
    cdef uint64_t* spare_categories

    cdef Span load(self, rows, weights) except *
    cdef void count(self, Span span) noexcept nogil
    cdef void store_counts(self, int node) noexcept nogil
    cdef int enter(self, int node, Span span, Mode mode) except -1 nogil
    cdef bint advance(self) noexcept nogil
    cdef Span branch_span(self) noexcept nogil
    cdef Frame leave(self) noexcept nogil
    cdef int exclude_child(self, int node, Span* span, int child) except -1 nogil
    cdef bint distributes_rows(self, int column) noexcept nogil

    cdef void route_by_category(self, Frame* frame, Branch* branches) noexcept nogil
    cdef void route_by_cut_or_subsets(self, Frame* frame, Branch* branches) noexcept nogil
    cdef void sort_by_slot(self, Span span, Py_ssize_t n_slots) noexcept nogil
    cdef void distribute_missing_rows(self, Frame* frame, Branch* branches) noexcept nogil
    cdef void add_known_rows(self, Frame* frame) noexcept nogil
    cdef void record_known_rows(self, const Frame* frame) noexcept nogil
    cdef void drop_fractional(self, Frame* frame, double limit) noexcept nogil
    cdef int add_new_children(self, Frame* frame, Branch* branches) except -1 nogil
    cdef void finish_branch(self, Frame* frame) noexcept nogil
    cdef void swap(self, Py_ssize_t first, Py_ssize_t second) noexcept nogil

    cdef inline Frame* top(self) noexcept nogil:
        return <Frame*>self.frames.items + self.depth - 1

    cdef inline Branch* current_branch(self) noexcept nogil:
        return <Branch*>self.branches.items + self.top().first_branch + self.top().at

    cdef inline int32_t class_at(self, Py_ssize_t index) noexcept nogil:
        return self.classes[self.rows.all_rows[index]]
