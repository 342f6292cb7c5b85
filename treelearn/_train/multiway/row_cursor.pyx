"""Lead weighted rows down a working tree, depth first, in one array and without recursion.

`enter` sorts a node's rows by branch. Each `advance` then counts the next branch, and `attach`
gives its span, with the shared rows at their reduced weights. `leave` returns to the parent.
Weights are restored on the way back, so memory does not grow with depth.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from treelearn._data.ranks.sorting cimport make_key, rank_of, row_of, sort_keys
from treelearn._train.multiway.information cimport SLACK, sum_of
from treelearn._train.multiway.tree cimport CUT, EACH_CATEGORY, NO_CHILD
from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._runtime.memory cimport reserve

import numpy as np

cdef enum:
    SHARED = 0
    UNASKED = 0
    NO_GAPS = 1
    HAS_GAPS = 2
    # C5.0 drops light shared rows at a test with this many branches, among more than so many rows.
    MANY_FORKS = 10
    MANY_ROWS = 1000
    # Sharing costs rows times branches. Past both of these limits, no row is shared.
    MAX_SHARING_FORKS = 1000
    MAX_SHARED_COPIES = 10_000_000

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
        self.gaps = <uint8_t*>arena.zeros(len(columns.roles), sizeof(uint8_t))
        self.counts = <double*>arena.empty(self.n_classes, sizeof(double))
        # Besides its known branches, a test has two more and two spare ones, and shared rows.
        cdef Py_ssize_t n_slots = max(columns.max_categories, 2) + 5
        self.slot_of_category = <uint32_t*>arena.zeros(n_slots, sizeof(uint32_t))
        self.places = <Py_ssize_t*>arena.empty(n_slots, sizeof(Py_ssize_t))
        self.categories = <uint64_t*>arena.empty(n_slots, sizeof(uint64_t))
        self.spare_categories = <uint64_t*>arena.empty(n_slots, sizeof(uint64_t))

    def __dealloc__(self):
        free(self.frames.items)
        free(self.forks.items)
        free(self.shared_counts.items)

    cdef Span load(self, rows, weights) except *:
        """Start from the rows that a mask picks, and count them. The weights are by row."""
        cdef const uint8_t[::1] is_chosen = rows.view(np.uint8)
        cdef const double[:] by_row = weights
        cdef Py_ssize_t row, n = 0
        for row in range(is_chosen.shape[0]):
            self.rows.all_rows[n], self.weights[n] = row, by_row[row]
            n += is_chosen[row]
        self.depth, self.n_loaded = 0, n
        memset(self.gaps, UNASKED, self.rows.n_columns)
        self.count(Span(0, n))
        return Span(0, n)

    cdef void count(self, Span span) noexcept nogil:
        cdef Py_ssize_t place
        cdef double* counts = self.counts
        cdef const uint32_t* rows = self.rows.all_rows
        memset(counts, 0, self.n_classes * sizeof(double))
        for place in range(span.start, span.stop):
            counts[self.classes[rows[place]]] += self.weights[place]
        self.weight = sum_of(counts, self.n_classes)

    cdef void record(self, int node) noexcept nogil:
        memcpy(self.tree.counts(node), self.counts, self.n_classes * sizeof(double))
        self.tree.twig(node).weight = self.weight

    cdef int enter(self, int node, Span span, Mode mode) except -1 nogil:
        cdef Py_ssize_t at, n_rows = span.stop - span.start, first_fork = 0
        if self.depth:
            first_fork = self.top().first_fork + self.top().n_forks
        self.depth += 1
        reserve(&self.frames, self.depth, sizeof(Frame))
        reserve(&self.shared_counts, self.depth, self.n_classes * sizeof(double))
        cdef Frame* frame = self.top()
        frame[0] = Frame(node, mode, span, span.start, 0, first_fork, 0, -1, False, 0)

        cdef const WorkingNode* twig = self.tree.twig(node)
        cdef Py_ssize_t n_new = 2
        if twig.test == EACH_CATEGORY:
            n_new = min(n_rows, self.rows.n_ranks[twig.column] + 1)
        cdef Fork* forks = first_fork + <Fork*>reserve(
            &self.forks, first_fork + twig.n_children + n_new, sizeof(Fork)
        )
        self.rows.open(span.start, span.stop)
        self.rows.read_ranks(twig.column, self.slots)
        if twig.test == EACH_CATEGORY:
            self.route_by_category(frame, forks)
        else:
            self.route_by_test(frame, forks)
        self.sort_by_slot(span, frame.n_forks + 1)
        frame.n_shared = self.places[SHARED]
        for at in range(frame.n_forks):
            forks[at].n_rows = self.places[at + 1] - self.places[at]
        if frame.n_shared:
            self.share_out(frame, forks)
        if mode <= REFIT:
            self.adopt(frame, forks)
        return poll_interrupts(&self.unpolled, n_rows + frame.n_forks * self.n_classes)

    cdef void route_by_category(self, Frame* frame, Fork* forks) noexcept nogil:
        """Make a fork for each category that the test or the rows have, and turn ranks into slots."""
        cdef const WorkingNode* twig = self.tree.twig(frame.node)
        cdef uint32_t missing = self.rows.n_ranks[twig.column]
        cdef uint32_t* slot_of = self.slot_of_category
        cdef uint32_t* slots = self.slots
        cdef uint64_t* categories = self.categories
        cdef Py_ssize_t at, n = twig.n_keys
        for at in range(n):
            categories[at] = self.tree.keys(frame.node)[at]
            slot_of[rank_of(categories[at])] = True
        slot_of[missing] |= self.distributes_missing
        for at in range(self.rows.n_rows):
            if not slot_of[slots[at]]:
                slot_of[slots[at]], categories[n] = True, make_key(slots[at], <uint32_t>NO_CHILD)
                n += 1
        if n > twig.n_keys:
            categories = sort_keys(categories, self.spare_categories, n, 0, missing)
        slot_of[missing] = SHARED
        for at in range(n):
            forks[at] = Fork(<int32_t>row_of(categories[at]), rank_of(categories[at]), 0, 0)
            slot_of[forks[at].category] = at + 1
        for at in range(self.rows.n_rows):
            slots[at] = slot_of[slots[at]]
        for at in range(n):
            slot_of[forks[at].category] = 0
        frame.n_forks = n

    cdef void route_by_test(self, Frame* frame, Fork* forks) noexcept nogil:
        """The forks are the children, then spare ones for unlisted categories and for missing."""
        cdef const WorkingNode* twig = self.tree.twig(frame.node)
        cdef Py_ssize_t at, n = twig.n_children, n_rows = self.rows.n_rows
        frame.n_forks = n + 2
        for at in range(n + 2):
            forks[at] = Fork(at if at < n else NO_CHILD, 0, 0, 0)
        cdef uint32_t missing = self.rows.n_ranks[twig.column], cut = twig.cut
        cdef uint32_t unlisted_slot = 1 + (n if twig.default_child < 0 else twig.default_child)
        cdef uint32_t missing_slot = 1 + (n + 1 if twig.missing_child < 0 else twig.missing_child)
        if self.distributes_missing:
            missing_slot = SHARED
        cdef uint32_t* slots = self.slots
        if twig.test == CUT or twig.n_keys == 0:
            cut = cut if twig.test == CUT else missing
            for at in range(n_rows):
                slots[at] = missing_slot if slots[at] == missing else 1 + (slots[at] > cut)
            return
        # Slots are kept as their difference from an unlisted category's, so that 0 stands for that.
        cdef uint32_t* slot_of = self.slot_of_category
        cdef const uint64_t* keys = self.tree.keys(frame.node)
        for at in range(twig.n_keys):
            slot_of[rank_of(keys[at])] = (1 + row_of(keys[at])) ^ unlisted_slot
        slot_of[missing] = missing_slot ^ unlisted_slot
        for at in range(n_rows):
            slots[at] = slot_of[slots[at]] ^ unlisted_slot
        for at in range(twig.n_keys):
            slot_of[rank_of(keys[at])] = 0
        slot_of[missing] = 0

    cdef void sort_by_slot(self, Span span, Py_ssize_t n_slots) noexcept nogil:
        """A stable sort, which leaves in `places` where each slot ends within the span."""
        cdef Py_ssize_t at, goal, total = 0, n = span.stop - span.start
        cdef Py_ssize_t* places = self.places
        cdef const uint32_t* slots = self.slots
        cdef uint32_t* rows = self.rows.all_rows + span.start
        cdef double* weights = self.weights + span.start
        cdef uint32_t* sorted_rows = <uint32_t*>self.rows.keys
        cdef double* sorted_weights = <double*>self.rows.spare
        memset(places, 0, n_slots * sizeof(Py_ssize_t))
        for at in range(n):
            places[slots[at]] += 1
        for at in range(n_slots):
            places[at], total = total, total + places[at]
        for at in range(n):
            goal = places[slots[at]]
            places[slots[at]] = goal + 1
            sorted_rows[goal], sorted_weights[goal] = rows[at], weights[at]
        memcpy(rows, sorted_rows, n * sizeof(uint32_t))
        memcpy(weights, sorted_weights, n * sizeof(double))

    cdef void share_out(self, Frame* frame, Fork* forks) noexcept nogil:
        """Find each fork's share, and count the rows that are shared."""
        cdef Py_ssize_t at, place, n_used = 0, start = frame.shared_start + frame.n_shared
        cdef Py_ssize_t first_child = self.tree.twig(frame.node).first_child
        cdef double total = 0
        for at in range(frame.n_forks):
            if frame.mode == FIXED or frame.n_shared == self.rows.n_rows:
                if forks[at].child != NO_CHILD:
                    forks[at].share = self.tree.twig(first_child + forks[at].child).weight
            elif self.class_scales:
                for place in range(start, start + forks[at].n_rows):
                    forks[at].share += self.weights[place] / self.class_scales[self.class_at(place)]
            else:
                forks[at].share = sum_of(self.weights + start, forks[at].n_rows)
            start, total = start + forks[at].n_rows, total + forks[at].share
        for at in range(frame.n_forks):
            forks[at].share = forks[at].share / total if forks[at].share > SLACK * total else 0
            n_used += forks[at].share > 0

        if n_used > MAX_SHARING_FORKS and n_used * frame.n_shared > MAX_SHARED_COPIES:
            self.drop_shared(frame, INFINITY)
        elif (
            frame.mode == GROW and self.drops_light_rows and n_used >= MANY_FORKS
            and MANY_ROWS < self.rows.n_rows < 2 * frame.n_shared
        ):
            self.drop_shared(frame, LIGHT_WEIGHT)
        self.count(Span(frame.shared_start, frame.shared_start + frame.n_shared))
        memcpy(
            <double*>self.shared_counts.items + (self.depth - 1) * self.n_classes, self.counts,
            self.n_classes * sizeof(double)
        )

    cdef void drop_shared(self, Frame* frame, double limit) noexcept nogil:
        """Leave the shared rows below some weight out of every branch."""
        cdef Py_ssize_t place
        for place in range(frame.shared_start, frame.shared_start + frame.n_shared):
            if self.weights[place] < limit:
                self.swap(place, frame.shared_start)
                frame.shared_start += 1
                frame.n_shared -= 1

    cdef int adopt(self, Frame* frame, Fork* forks) except -1 nogil:
        """Give a leaf to each fork that has rows but no child."""
        cdef Py_ssize_t at, n_new = 0, n = 0
        for at in range(frame.n_forks):
            n_new += forks[at].child == NO_CHILD and forks[at].n_rows > 0
        if n_new == 0:
            return 0
        cdef WorkingNode old = self.tree.twig(frame.node)[0]
        cdef int first = self.tree.add_twigs(old.n_children + n_new)
        cdef WorkingNode* twig = self.tree.twig(frame.node)
        twig.first_child, twig.n_children = first, old.n_children + n_new
        if twig.test == EACH_CATEGORY:
            twig.n_keys = 0
        for at in range(frame.n_forks):
            if forks[at].child != NO_CHILD:
                self.tree.copy_twig(old.first_child + forks[at].child, first + n)
            elif forks[at].n_rows == 0:
                continue
            if twig.test == EACH_CATEGORY:
                self.tree.add_key(frame.node, forks[at].category, n)
                if forks[at].category == <uint32_t>self.rows.n_ranks[twig.column]:
                    twig.missing_child = n
            elif at == old.n_children:
                twig.default_child = n
            elif at > old.n_children:
                twig.missing_child = n
            forks[at].child = n
            n += 1
        return 0

    cdef bint advance(self) noexcept nogil:
        """Move to the next fork of the node last entered, if there is one, and count it."""
        cdef Frame* frame = self.top()
        cdef const Fork* fork
        while True:
            if frame.at >= 0:
                self.pass_fork(frame)
            frame.at += 1
            if frame.at == frame.n_forks:
                return False
            fork = self.current_fork()
            if fork.child != NO_CHILD or fork.n_rows:
                break
        cdef Py_ssize_t label, start = frame.shared_start + frame.n_shared
        cdef const double* shared = (
            <double*>self.shared_counts.items + (self.depth - 1) * self.n_classes
        )
        self.count(Span(start, start + fork.n_rows))
        if fork.share:
            for label in range(self.n_classes):
                self.counts[label] += fork.share * shared[label]
            self.weight = sum_of(self.counts, self.n_classes)
        self.node = -1
        if fork.child != NO_CHILD:
            self.node = self.tree.twig(frame.node).first_child + fork.child
        if frame.mode <= REFIT:
            self.record(self.node)
        elif frame.mode == EXTRA and self.node >= 0:
            for label in range(self.n_classes):
                self.counts[label] += self.tree.counts(self.node)[label]
            self.weight += self.tree.twig(self.node).weight
        return True

    cdef Span attach(self) noexcept nogil:
        """The rows of the current fork. They may be reordered until the next `advance`."""
        cdef Frame* frame = self.top()
        cdef const Fork* fork = self.current_fork()
        cdef Py_ssize_t place, known_start = frame.shared_start + frame.n_shared
        if not (fork.share and frame.n_shared):
            return Span(known_start, known_start + fork.n_rows)
        frame.is_attached = True
        for place in range(frame.shared_start, known_start):
            self.weights[place] *= fork.share
        return Span(frame.shared_start, known_start + fork.n_rows)

    cdef void pass_fork(self, Frame* frame) noexcept nogil:
        """Move the shared rows behind those of the current fork, at their full weights."""
        cdef const Fork* fork = self.current_fork()
        cdef Py_ssize_t at, column, start = frame.shared_start
        cdef Py_ssize_t stop = start + frame.n_shared + fork.n_rows
        cdef uint32_t missing
        frame.shared_start += fork.n_rows
        if not frame.is_attached:
            for at in range(min(frame.n_shared, fork.n_rows)):
                self.swap(start + at, stop - 1 - at)
            return
        frame.is_attached, column = False, self.tree.twig(frame.node).column
        missing = self.rows.n_ranks[column]
        self.rows.open(start, stop)
        self.rows.read_ranks(column, self.slots)
        for at in range(stop - start):
            self.slots[at] = self.slots[at] == missing
        self.sort_by_slot(Span(start, stop), 2)
        for at in range(frame.shared_start, stop):
            self.weights[at] /= fork.share

    cdef void swap(self, Py_ssize_t first, Py_ssize_t second) noexcept nogil:
        cdef uint32_t* rows = self.rows.all_rows
        rows[first], rows[second] = rows[second], rows[first]
        self.weights[first], self.weights[second] = self.weights[second], self.weights[first]

    cdef Frame leave(self) noexcept nogil:
        """Finish the node last entered, once `advance` has passed all its forks."""
        cdef Frame frame = self.top()[0]
        self.depth -= 1
        return frame

    cdef int set_aside(self, int node, Span* span, int child) except -1 nogil:
        """Take the rows of one child out of the span of a node that shares none."""
        self.enter(node, span[0], TRIAL)
        cdef Frame frame = self.leave()
        cdef const Fork* fork = <Fork*>self.forks.items + frame.first_fork
        cdef Py_ssize_t at, start = span.start
        while self.tree.twig(node).first_child + fork.child != child or fork.child == NO_CHILD:
            start, fork = start + fork.n_rows, fork + 1
        for at in range(min(fork.n_rows, span.stop - start - fork.n_rows)):
            self.swap(start + at, span.stop - 1 - at)
        span.stop -= fork.n_rows
        return 0

    cdef bint may_share(self, int column) noexcept nogil:
        """Whether a test on a column would share any of the rows that were loaded."""
        cdef Py_ssize_t at
        if self.distributes_missing and self.gaps[column] == UNASKED:
            self.rows.open(0, self.n_loaded)
            self.rows.read_ranks(column, self.slots)
            self.gaps[column] = NO_GAPS
            for at in range(self.n_loaded):
                if self.slots[at] == <uint32_t>self.rows.n_ranks[column]:
                    self.gaps[column] = HAS_GAPS
        return self.gaps[column] == HAS_GAPS
