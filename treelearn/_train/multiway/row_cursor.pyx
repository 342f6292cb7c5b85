"""Route weighted rows down a working tree, depth first and without recursion.

Growing, pruning and softening are all loops around a `RowCursor`. `enter` sorts a node's rows by
branch. Each `advance` moves to the next branch and counts its classes, `branch_span` gives that
branch's rows, and `leave` returns to the parent.

Missing values are routed here during training. `route_by_category` and `route_by_cut_or_subsets`
either give them a branch or mark them as fractional cases. `distribute_missing_rows` then finds the
fraction of their weight that each branch receives.

All rows lie in one array, with their weights in a parallel one, and a node owns a span of both. The
fractional cases are not copied. They move along the span, to lie just before the rows of the
current branch:

    [ finished branches | fractional cases | current branch | later branches ]

Their weights are scaled on the way down and restored on the way back, so the memory for rows does
not grow with depth.
"""

cimport cython
from libc.math cimport INFINITY, NAN
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from treelearn._data.ranks.sorting cimport make_key, rank_of, row_of, sort_keys
from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._runtime.memory cimport reserve
from treelearn._train.multiway.information cimport TOLERANCE, sum_of, xlogx
from treelearn._train.multiway.tree cimport CUT, EACH_CATEGORY, NO_CHILD

import numpy as np

cdef enum:
    FRACTIONAL_SLOT = 0
    # These three are the values of `missing_status`.
    UNCHECKED = 0
    NONE_MISSING = 1
    SOME_MISSING = 2
    # C5.0 drops the fractional cases lighter than LIGHT_WEIGHT at a split with this many branches,
    # if the node has more than this many rows and over half of them are fractional cases.
    MANY_BRANCHES = 10
    MANY_ROWS = 1000
    # Distributing takes time in proportion to rows times branches. If a split exceeds both of these
    # limits, its rows with missing values are dropped instead.
    MAX_FRACTIONAL_BRANCHES = 1000
    MAX_FRACTIONAL_CASES = 10_000_000

cdef double LIGHT_WEIGHT = 0.1


@cython.final
cdef class RowCursor:
    def __init__(self, WorkingTree tree, columns, classes, settings):
        cdef Arena arena = Arena()
        self.arena, self.tree, self.n_classes = arena, tree, tree.n_classes
        self.rows = NodeRows(columns.ranks, np.arange(len(classes), dtype=np.uint32))
        self.roles = <const uint8_t*>arena.keep(columns.roles)
        self.classes = <const int32_t*>arena.keep(classes)
        self.class_scales = <const double*>arena.keep(settings.class_scales)
        self.distributes_missing = settings.distributes_missing
        self.drops_light_rows = settings.algorithm == "c5.0"
        self.weights = <double*>arena.empty(len(classes), sizeof(double))
        self.slots = <uint32_t*>arena.empty(len(classes), sizeof(uint32_t))
        self.missing_status = <uint8_t*>arena.zeros(len(columns.roles), sizeof(uint8_t))
        self.counts = <double*>arena.empty(self.n_classes, sizeof(double))
        # The slots must hold the categories, children for unlisted and for missing values, two
        # spare branches, and the fractional cases.
        cdef Py_ssize_t n_slots = max(columns.max_categories, 2) + 5
        self.slot_of_category = <uint32_t*>arena.zeros(n_slots, sizeof(uint32_t))
        self.slot_ends = <Py_ssize_t*>arena.empty(n_slots, sizeof(Py_ssize_t))
        self.categories = <uint64_t*>arena.empty(n_slots, sizeof(uint64_t))
        self.spare_categories = <uint64_t*>arena.empty(n_slots, sizeof(uint64_t))

    def __dealloc__(self):
        free(self.frames.items)
        free(self.branches.items)
        free(self.fractional_counts.items)
        free(self.known_counts.items)

    cdef Span load(self, rows, weights) except *:
        """Start again from the rows that a mask picks, and count them.

        The mask and the weights have an element for every row of the table.
        """
        cdef const uint8_t[::1] is_chosen = rows.view(np.uint8)
        cdef const double[:] by_row = weights
        cdef Py_ssize_t row, n = 0
        for row in range(is_chosen.shape[0]):
            self.rows.all_rows[n], self.weights[n] = row, by_row[row]
            n += is_chosen[row]
        self.depth, self.n_loaded = 0, n
        memset(self.missing_status, UNCHECKED, self.rows.n_columns)
        self.count(Span(0, n))
        return Span(0, n)

    cdef void count(self, Span span) noexcept nogil:
        """Set `counts` and `weight` from the rows of a span."""
        cdef Py_ssize_t index
        cdef double* counts = self.counts
        cdef const uint32_t* rows = self.rows.all_rows
        memset(counts, 0, self.n_classes * sizeof(double))
        for index in range(span.start, span.stop):
            counts[self.classes[rows[index]]] += self.weights[index]
        self.weight = sum_of(counts, self.n_classes)

    cdef void store_counts(self, int node) noexcept nogil:
        """Store the current `counts` and `weight` in a node of the tree."""
        memcpy(self.tree.counts(node), self.counts, self.n_classes * sizeof(double))
        self.tree.node_at(node).weight = self.weight

    cdef int enter(self, int node, Span span, Mode mode) except -1 nogil:
        """Push a frame for a node that has a split, and sort the node's rows by branch."""
        cdef Py_ssize_t at, n_rows = span.stop - span.start, first_branch = 0
        if self.depth:
            first_branch = self.top().first_branch + self.top().n_branches
        self.depth += 1
        reserve(&self.frames, self.depth, sizeof(Frame))
        reserve(&self.fractional_counts, self.depth, self.n_classes * sizeof(double))
        cdef Frame* frame = self.top()
        frame[0] = Frame(node, mode, span, span.start, 0, first_branch, 0, -1, False, 0, False, 0)

        cdef const WorkingNode* split = self.tree.node_at(node)
        cdef Py_ssize_t n_new = 2
        if split.kind == EACH_CATEGORY:
            n_new = min(n_rows, self.rows.n_ranks[split.column] + 1)
        cdef Branch* branches = first_branch + <Branch*>reserve(
            &self.branches, first_branch + split.n_children + n_new, sizeof(Branch)
        )
        self.rows.open(span.start, span.stop)
        self.rows.read_ranks(split.column, self.slots)
        if split.kind == EACH_CATEGORY:
            self.route_by_category(frame, branches)
        else:
            self.route_by_cut_or_subsets(frame, branches)
        self.sort_by_slot(span, frame.n_branches + 1)
        frame.n_fractional = self.slot_ends[FRACTIONAL_SLOT]
        for at in range(frame.n_branches):
            branches[at].n_rows = self.slot_ends[at + 1] - self.slot_ends[at]
        if frame.n_fractional and mode <= REFIT:
            frame.records_known_rows = True
            reserve(&self.known_counts, self.depth, self.n_classes * sizeof(double))
            memset(
                <double*>self.known_counts.items + (self.depth - 1) * self.n_classes, 0,
                self.n_classes * sizeof(double)
            )
        if frame.n_fractional:
            self.distribute_missing_rows(frame, branches)
        if mode <= REFIT:
            self.tree.node_at(node).known_weight = self.tree.node_at(node).known_decrease = NAN
            self.add_new_children(frame, branches)
        return poll_interrupts(&self.unpolled, n_rows + frame.n_branches * self.n_classes)

    cdef void route_by_category(self, Frame* frame, Branch* branches) noexcept nogil:
        """Make a branch for each category of the split or of the rows, and turn ranks into slots.

        Missing values count as one more category, unless they are distributed.
        """
        cdef const WorkingNode* split = self.tree.node_at(frame.node)
        cdef uint32_t missing = self.rows.n_ranks[split.column]
        cdef uint32_t* slot_of = self.slot_of_category
        cdef uint32_t* slots = self.slots
        cdef uint64_t* categories = self.categories
        cdef Py_ssize_t at, n = split.n_keys
        for at in range(n):
            categories[at] = self.tree.keys(frame.node)[at]
            slot_of[rank_of(categories[at])] = True
        slot_of[missing] |= self.distributes_missing
        for at in range(self.rows.n_rows):
            if not slot_of[slots[at]]:
                slot_of[slots[at]], categories[n] = True, make_key(slots[at], <uint32_t>NO_CHILD)
                n += 1
        if n > split.n_keys:
            categories = sort_keys(categories, self.spare_categories, n, 0, missing)
        slot_of[missing] = FRACTIONAL_SLOT
        for at in range(n):
            branches[at] = Branch(<int32_t>row_of(categories[at]), rank_of(categories[at]), 0, 0)
            slot_of[branches[at].category] = at + 1
        for at in range(self.rows.n_rows):
            slots[at] = slot_of[slots[at]]
        for at in range(n):
            slot_of[branches[at].category] = 0
        frame.n_branches = n

    cdef void route_by_cut_or_subsets(self, Frame* frame, Branch* branches) noexcept nogil:
        """Make a branch for each child, and turn ranks into slots.

        Two spare branches follow. They take unlisted categories and missing values if the node has
        no child for those.
        """
        cdef const WorkingNode* split = self.tree.node_at(frame.node)
        cdef Py_ssize_t at, n = split.n_children, n_rows = self.rows.n_rows
        frame.n_branches = n + 2
        for at in range(n + 2):
            branches[at] = Branch(at if at < n else NO_CHILD, 0, 0, 0)
        cdef uint32_t missing = self.rows.n_ranks[split.column], cut = split.cut
        cdef uint32_t unlisted_slot = 1 + (n if split.default_child < 0 else split.default_child)
        cdef uint32_t missing_slot = 1 + (n + 1 if split.missing_child < 0 else split.missing_child)
        if self.distributes_missing:
            missing_slot = FRACTIONAL_SLOT
        cdef uint32_t* slots = self.slots
        if split.kind == CUT or split.n_keys == 0:
            cut = cut if split.kind == CUT else missing
            for at in range(n_rows):
                slots[at] = missing_slot if slots[at] == missing else 1 + (slots[at] > cut)
            return
        # The lookup table stores each slot XOR `unlisted_slot`, so that its zeros stand for the
        # unlisted categories.
        cdef uint32_t* slot_of = self.slot_of_category
        cdef const uint64_t* keys = self.tree.keys(frame.node)
        for at in range(split.n_keys):
            slot_of[rank_of(keys[at])] = (1 + row_of(keys[at])) ^ unlisted_slot
        slot_of[missing] = missing_slot ^ unlisted_slot
        for at in range(n_rows):
            slots[at] = slot_of[slots[at]] ^ unlisted_slot
        for at in range(split.n_keys):
            slot_of[rank_of(keys[at])] = 0
        slot_of[missing] = 0

    cdef void sort_by_slot(self, Span span, Py_ssize_t n_slots) noexcept nogil:
        """Sort a span stably by slot, and set `slot_ends` relative to the start of the span."""
        cdef Py_ssize_t at, target, total = 0, n = span.stop - span.start
        cdef Py_ssize_t* slot_ends = self.slot_ends
        cdef const uint32_t* slots = self.slots
        cdef uint32_t* rows = self.rows.all_rows + span.start
        cdef double* weights = self.weights + span.start
        cdef uint32_t* sorted_rows = <uint32_t*>self.rows.keys
        cdef double* sorted_weights = <double*>self.rows.spare
        memset(slot_ends, 0, n_slots * sizeof(Py_ssize_t))
        for at in range(n):
            slot_ends[slots[at]] += 1
        for at in range(n_slots):
            slot_ends[at], total = total, total + slot_ends[at]
        for at in range(n):
            target = slot_ends[slots[at]]
            slot_ends[slots[at]] = target + 1
            sorted_rows[target], sorted_weights[target] = rows[at], weights[at]
        memcpy(rows, sorted_rows, n * sizeof(uint32_t))
        memcpy(weights, sorted_weights, n * sizeof(double))

    cdef void distribute_missing_rows(self, Frame* frame, Branch* branches) noexcept nogil:
        """Find each branch's fraction of the fractional cases, and count their classes.

        The fractions are in proportion to the weight of the rows whose value is known. In PREDICT
        mode, or if no value is known, they follow the children's stored weights.
        """
        cdef Py_ssize_t at, index, n_used = 0, start = frame.fractional_start + frame.n_fractional
        cdef Py_ssize_t first_child = self.tree.node_at(frame.node).first_child
        cdef double total = 0
        cdef Branch* branch
        for at in range(frame.n_branches):
            branch = branches + at
            if frame.mode == PREDICT or frame.n_fractional == self.rows.n_rows:
                if branch.child != NO_CHILD:
                    branch.fraction = self.tree.node_at(first_child + branch.child).weight
            elif self.class_scales:
                for index in range(start, start + branch.n_rows):
                    branch.fraction += self.weights[index] / self.class_scales[self.class_at(index)]
            else:
                branch.fraction = sum_of(self.weights + start, branch.n_rows)
            start, total = start + branch.n_rows, total + branch.fraction
        for at in range(frame.n_branches):
            branch = branches + at
            branch.fraction = branch.fraction / total if branch.fraction > TOLERANCE * total else 0
            n_used += branch.fraction > 0

        if n_used > MAX_FRACTIONAL_BRANCHES and n_used * frame.n_fractional > MAX_FRACTIONAL_CASES:
            self.drop_fractional(frame, INFINITY)
        elif (
            frame.mode == GROW and self.drops_light_rows and n_used >= MANY_BRANCHES
            and MANY_ROWS < self.rows.n_rows < 2 * frame.n_fractional
        ):
            self.drop_fractional(frame, LIGHT_WEIGHT)
        self.count(Span(frame.fractional_start, frame.fractional_start + frame.n_fractional))
        memcpy(
            <double*>self.fractional_counts.items + (self.depth - 1) * self.n_classes, self.counts,
            self.n_classes * sizeof(double)
        )

    cdef void add_known_rows(self, Frame* frame) noexcept nogil:
        """Add the current `counts` to those of the frame's known rows, without scaling by costs."""
        cdef double* known = <double*>self.known_counts.items + (self.depth - 1) * self.n_classes
        cdef Py_ssize_t label
        cdef double count, weight = 0
        for label in range(self.n_classes):
            count = self.counts[label] / (self.class_scales[label] if self.class_scales else 1)
            known[label] += count
            weight += count
            frame.branch_entropy -= xlogx(count)
        frame.branch_entropy += xlogx(weight)

    cdef void record_known_rows(self, const Frame* frame) noexcept nogil:
        """Set a node's `known_weight` and `known_decrease`, once all its branches are counted.

        The children's counts cannot give these later, since they include the fractional cases.
        """
        cdef double* known = <double*>self.known_counts.items + (self.depth - 1) * self.n_classes
        cdef WorkingNode* split = self.tree.node_at(frame.node)
        cdef Py_ssize_t label
        split.known_weight = sum_of(known, self.n_classes)
        split.known_decrease = xlogx(split.known_weight) - frame.branch_entropy
        for label in range(self.n_classes):
            split.known_decrease -= xlogx(known[label])

    cdef void drop_fractional(self, Frame* frame, double limit) noexcept nogil:
        """Leave the fractional cases that weigh less than a limit out of every branch."""
        cdef Py_ssize_t index
        for index in range(frame.fractional_start, frame.fractional_start + frame.n_fractional):
            if self.weights[index] < limit:
                self.swap(index, frame.fractional_start)
                frame.fractional_start += 1
                frame.n_fractional -= 1

    cdef int add_new_children(self, Frame* frame, Branch* branches) except -1 nogil:
        """Give a leaf to each branch that has rows but no child.

        The existing children are copied, so that all the children stay adjacent.
        """
        cdef Py_ssize_t at, n_new = 0, n = 0
        for at in range(frame.n_branches):
            n_new += branches[at].child == NO_CHILD and branches[at].n_rows > 0
        if n_new == 0:
            return 0
        cdef WorkingNode old = self.tree.node_at(frame.node)[0]
        cdef int first = self.tree.add_leaves(old.n_children + n_new)
        cdef WorkingNode* split = self.tree.node_at(frame.node)
        split.first_child, split.n_children = first, old.n_children + n_new
        if split.kind == EACH_CATEGORY:
            split.n_keys = 0
        for at in range(frame.n_branches):
            if branches[at].child != NO_CHILD:
                self.tree.copy_node(old.first_child + branches[at].child, first + n)
            elif branches[at].n_rows == 0:
                continue
            if split.kind == EACH_CATEGORY:
                self.tree.add_key(frame.node, branches[at].category, n)
                if branches[at].category == <uint32_t>self.rows.n_ranks[split.column]:
                    split.missing_child = n
            elif at == old.n_children:
                split.default_child = n
            elif at > old.n_children:
                split.missing_child = n
            branches[at].child = n
            n += 1
        return 0

    cdef bint advance(self) noexcept nogil:
        """Move to the next branch of the node last entered, and count its classes.

        Return False if no branch is left.
        """
        cdef Frame* frame = self.top()
        cdef const Branch* branch
        while True:
            if frame.at >= 0:
                self.finish_branch(frame)
            frame.at += 1
            if frame.at == frame.n_branches:
                if frame.records_known_rows:
                    self.record_known_rows(frame)
                return False
            branch = self.current_branch()
            if branch.child != NO_CHILD or branch.n_rows:
                break
        cdef Py_ssize_t label, start = frame.fractional_start + frame.n_fractional
        cdef const double* fractional = (
            <double*>self.fractional_counts.items + (self.depth - 1) * self.n_classes
        )
        self.count(Span(start, start + branch.n_rows))
        if frame.records_known_rows:
            self.add_known_rows(frame)
        if branch.fraction:
            for label in range(self.n_classes):
                self.counts[label] += branch.fraction * fractional[label]
            self.weight = sum_of(self.counts, self.n_classes)
        self.node = -1
        if branch.child != NO_CHILD:
            self.node = self.tree.node_at(frame.node).first_child + branch.child
        if frame.mode <= REFIT:
            self.store_counts(self.node)
        elif frame.mode == ESTIMATE_ADDED and self.node >= 0:
            for label in range(self.n_classes):
                self.counts[label] += self.tree.counts(self.node)[label]
            self.weight += self.tree.node_at(self.node).weight
        return True

    cdef Span branch_span(self) noexcept nogil:
        """Return the rows of the current branch, and scale the weights of its fractional cases.

        Call this at most once for a branch. The rows may be reordered until the next `advance`.
        """
        cdef Frame* frame = self.top()
        cdef const Branch* branch = self.current_branch()
        cdef Py_ssize_t index, known_start = frame.fractional_start + frame.n_fractional
        if not (branch.fraction and frame.n_fractional):
            return Span(known_start, known_start + branch.n_rows)
        frame.is_scaled = True
        for index in range(frame.fractional_start, known_start):
            self.weights[index] *= branch.fraction
        return Span(frame.fractional_start, known_start + branch.n_rows)

    cdef void finish_branch(self, Frame* frame) noexcept nogil:
        """Move the fractional cases past the current branch's rows, and restore their weights."""
        cdef const Branch* branch = self.current_branch()
        cdef Py_ssize_t at, column, start = frame.fractional_start
        cdef Py_ssize_t stop = start + frame.n_fractional + branch.n_rows
        cdef uint32_t missing
        frame.fractional_start += branch.n_rows
        if not frame.is_scaled:
            for at in range(min(frame.n_fractional, branch.n_rows)):
                self.swap(start + at, stop - 1 - at)
            return
        # The subtree may have mixed the fractional cases with the branch's own rows, so they are
        # found again by their missing value.
        frame.is_scaled, column = False, self.tree.node_at(frame.node).column
        missing = self.rows.n_ranks[column]
        self.rows.open(start, stop)
        self.rows.read_ranks(column, self.slots)
        for at in range(stop - start):
            self.slots[at] = self.slots[at] == missing
        self.sort_by_slot(Span(start, stop), 2)
        for at in range(frame.fractional_start, stop):
            self.weights[at] /= branch.fraction

    cdef void swap(self, Py_ssize_t first, Py_ssize_t second) noexcept nogil:
        cdef uint32_t* rows = self.rows.all_rows
        rows[first], rows[second] = rows[second], rows[first]
        self.weights[first], self.weights[second] = self.weights[second], self.weights[first]

    cdef Frame leave(self) noexcept nogil:
        """Pop and return the top frame, once `advance` has passed all its branches."""
        cdef Frame frame = self.top()[0]
        self.depth -= 1
        return frame

    cdef int exclude_child(self, int node, Span* span, int child) except -1 nogil:
        """Shrink a node's span to leave out one child's rows. The node must distribute no row."""
        self.enter(node, span[0], ESTIMATE)
        cdef Frame frame = self.leave()
        cdef const Branch* branch = <Branch*>self.branches.items + frame.first_branch
        cdef Py_ssize_t at, start = span.start
        cdef int first_child = self.tree.node_at(node).first_child
        while first_child + branch.child != child or branch.child == NO_CHILD:
            start, branch = start + branch.n_rows, branch + 1
        for at in range(min(branch.n_rows, span.stop - start - branch.n_rows)):
            self.swap(start + at, span.stop - 1 - at)
        span.stop -= branch.n_rows
        return 0

    cdef bint distributes_rows(self, int column) noexcept nogil:
        """Return whether a split on a column would distribute any of the loaded rows."""
        cdef Py_ssize_t at
        if self.distributes_missing and self.missing_status[column] == UNCHECKED:
            self.rows.open(0, self.n_loaded)
            self.rows.read_ranks(column, self.slots)
            self.missing_status[column] = NONE_MISSING
            for at in range(self.n_loaded):
                if self.slots[at] == <uint32_t>self.rows.n_ranks[column]:
                    self.missing_status[column] = SOME_MISSING
        return self.missing_status[column] == SOME_MISSING
