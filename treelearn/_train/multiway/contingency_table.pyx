"""A node's table of one column's ranks by classes, and the entropies that follow from it.

The table is sparse, so its size is bounded by the rows, whatever the categories and classes.
"""

cimport cython
from libc.string cimport memcpy, memset

from treelearn._data.ranks.sorting cimport rank_of, row_of
from treelearn._train.multiway.information cimport apply_xlogx, sum_of, xlogx

cdef enum:
    # A larger table would miss the cache more than a sort does.
    MAX_TABLE_SIZE = 1 << 16
    # Passing over an empty cell costs about this much less than sorting a key.
    CELLS_PER_KEY = 6

# A smaller part of a class than this is what a subtraction has left of nothing.
cdef double RESIDUE = 1e-11


@cython.final
cdef class ContingencyTable:
    def __init__(self, RowCursor descent, Py_ssize_t max_ranks):
        cdef Arena arena = Arena()
        self.arena, self.descent, self.rows = arena, descent, descent.rows
        cdef Py_ssize_t n_classes = descent.n_classes, n_rows = self.rows.max_rows
        cdef Py_ssize_t max_groups = min(max_ranks, n_rows) + 2
        # The remainder's entries may be residues that no row stands behind.
        cdef Py_ssize_t max_entries = min(max_groups * n_classes, n_rows + n_classes)
        self.labels = <int32_t*>arena.empty(n_rows, sizeof(int32_t))
        self.label_of_class = <int32_t*>arena.empty(n_classes, sizeof(int32_t))
        self.totals = <double*>arena.empty(4 * n_classes, sizeof(double))
        self.remainder, self.running = self.totals + n_classes, self.totals + 2 * n_classes
        self.pooled = self.totals + 3 * n_classes
        self.ranks = <uint32_t*>arena.empty(max_groups, sizeof(uint32_t))
        self.group_weights = <double*>arena.empty(max_groups, sizeof(double))
        self.first_entry = <uint32_t*>arena.zeros(max_groups + 1, sizeof(uint32_t))
        self.entry_labels = <int32_t*>arena.empty(max_entries + 1, sizeof(int32_t))
        self.entry_weights = <double*>arena.empty(max_entries + 1, sizeof(double))
        self.terms = <double*>arena.empty(2 * (max_entries + max_groups), sizeof(double))
        self.table_size = max(n_classes, min(<Py_ssize_t>MAX_TABLE_SIZE, max_groups * n_classes))
        self.table = <double*>arena.zeros(self.table_size, sizeof(double))

    cdef void open(self, Span span) noexcept nogil:
        """Start on the rows that the descent has just counted."""
        cdef Py_ssize_t at, n = 0
        for at in range(self.descent.n_classes):
            self.label_of_class[at], self.totals[n] = n, self.descent.counts[at]
            n += self.descent.counts[at] > 0
        self.n_labels, self.weight = n, self.descent.weight
        self.weights = self.descent.weights + span.start
        self.rows.open(span.start, span.stop)
        for at in range(self.rows.n_rows):
            # A row whose weight has underflowed may be of a class that has no label.
            self.labels[at] = min(
                self.label_of_class[self.descent.classes[self.rows.rows[at]]], <int32_t>n - 1
            )
        if self.rows.is_sparse:
            self.rows.group_entries()

    cdef bint group(self, Py_ssize_t column) noexcept nogil:
        """ContingencyTable a column, unless it is constant at this node."""
        cdef Keys keys
        self.rows.gather(column, True, &keys)
        if keys.lowest >= keys.highest:
            return False
        self.n_groups = 0
        cdef Py_ssize_t n_cells = (keys.highest - keys.lowest + 1) * self.n_labels
        if n_cells <= min(self.table_size, CELLS_PER_KEY * (keys.n + 4)):
            self.group_by_counting(&keys)
        else:
            self.group_by_sorting(&keys)
        self.n_known = self.n_groups - (
            self.ranks[self.n_groups - 1] == <uint32_t>self.rows.n_ranks[column]
        )
        return self.n_groups > 1

    cdef void group_by_counting(self, const Keys* keys) noexcept nogil:
        cdef Py_ssize_t at, label, position, width = self.n_labels
        cdef Py_ssize_t n_ranks = keys.highest - keys.lowest + 1
        cdef const uint64_t* items = keys.items
        cdef const int32_t* labels = self.labels
        cdef const double* weights = self.weights
        cdef double* table = self.table
        cdef uint32_t base = keys.lowest
        for at in range(keys.n):
            position = row_of(items[at])
            table[(rank_of(items[at]) - base) * width + labels[position]] += weights[position]
        if keys.omitted >= 0:
            memcpy(self.remainder, self.totals, width * sizeof(double))
            for at in range(n_ranks):
                for label in range(width):
                    self.remainder[label] -= table[at * width + label]
        for at in range(n_ranks):
            if base + at == keys.omitted:
                self.add_remainder(keys.omitted)
            else:
                self.add_group(base + at, table + at * width)

    cdef void group_by_sorting(self, Keys* keys) noexcept nogil:
        self.rows.sort(keys)
        cdef const uint64_t* items = keys.items
        cdef Py_ssize_t at, n_below = keys.n
        if keys.omitted >= 0:
            memcpy(self.remainder, self.totals, self.n_labels * sizeof(double))
            n_below = 0
            for at in range(keys.n):
                self.remainder[self.labels[row_of(items[at])]] -= self.weights[row_of(items[at])]
                n_below += rank_of(items[at]) < keys.omitted
        self.add_sorted(items, n_below)
        if keys.omitted >= 0:
            self.add_remainder(keys.omitted)
            self.add_sorted(items + n_below, keys.n - n_below)

    cdef void add_sorted(self, const uint64_t* items, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t entry, first, at = 0, group = self.n_groups
        cdef Py_ssize_t n_entries = self.first_entry[group]
        cdef int32_t* entry_labels = self.entry_labels
        cdef double* sums = self.table
        cdef uint32_t rank, position
        cdef int32_t label
        cdef double total
        while at < n:
            rank, first, total = rank_of(items[at]), n_entries, 0
            if at + 1 == n or rank_of(items[at + 1]) != rank:
                position = row_of(items[at])
                entry_labels[first], total = self.labels[position], self.weights[position]
                self.entry_weights[first] = total
                at, n_entries = at + 1, n_entries + 1
            else:
                while at < n and rank_of(items[at]) == rank:
                    position = row_of(items[at])
                    label = entry_labels[n_entries] = self.labels[position]
                    n_entries += (sums[label] == 0) & (self.weights[position] > 0)
                    sums[label] += self.weights[position]
                    at += 1
                for entry in range(first, n_entries):
                    self.entry_weights[entry] = sums[entry_labels[entry]]
                    total += sums[entry_labels[entry]]
                    sums[entry_labels[entry]] = 0
            self.ranks[group], self.group_weights[group] = rank, total
            self.first_entry[group + 1] = n_entries
            group += n_entries > first
        self.n_groups = group

    cdef void add_group(self, uint32_t rank, double* counts) noexcept nogil:
        """Append a group, unless it is empty, and clear its counts."""
        cdef Py_ssize_t label, group = self.n_groups, entry = self.first_entry[group]
        cdef double total = 0
        for label in range(self.n_labels):
            self.entry_labels[entry], self.entry_weights[entry] = label, counts[label]
            entry += counts[label] > 0
            total += counts[label]
            counts[label] = 0
        self.ranks[group], self.group_weights[group] = rank, total
        self.first_entry[group + 1] = entry
        self.n_groups += total > 0

    cdef void add_remainder(self, uint32_t rank) noexcept nogil:
        cdef Py_ssize_t label
        for label in range(self.n_labels):
            if self.remainder[label] < RESIDUE * self.totals[label]:
                self.remainder[label] = 0
        self.add_group(rank, self.remainder)

    cdef double pool(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        """Sum some groups into `pooled`, and return its spread."""
        cdef Py_ssize_t at
        if stop - first == self.n_groups:
            memcpy(self.pooled, self.totals, self.n_labels * sizeof(double))
        else:
            memset(self.pooled, 0, self.n_labels * sizeof(double))
            for at in range(self.first_entry[first], self.first_entry[stop]):
                self.pooled[self.entry_labels[at]] += self.entry_weights[at]
        self.pooled_weight = sum_of(self.pooled, self.n_labels)
        cdef double spread = xlogx(self.pooled_weight)
        for at in range(self.n_labels):
            spread -= xlogx(self.pooled[at])
        return spread

    cdef double sum_terms(self, const double* values, Py_ssize_t n) noexcept nogil:
        memcpy(self.terms, values, n * sizeof(double))
        apply_xlogx(self.terms, n)
        return sum_of(self.terms, n)

    cdef double sum_spreads(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        """The spread that is left if each of some groups is a branch."""
        cdef Py_ssize_t entry = self.first_entry[first]
        return self.sum_terms(self.group_weights + first, stop - first) - self.sum_terms(
            self.entry_weights + entry, self.first_entry[stop] - entry
        )

    cdef const double* spread_cuts(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        """The spread of both sides of the cut after each of the groups just pooled.

        An entry changes one class's two terms. They are listed first, so that one vector loop
        takes all the logarithms.
        """
        cdef Py_ssize_t at, entry, label, n_groups = stop - first
        cdef Py_ssize_t base = self.first_entry[first], n_entries = self.first_entry[stop] - base
        cdef const int32_t* labels = self.entry_labels + base
        cdef const double* weights = self.entry_weights + base
        cdef const double* pooled = self.pooled
        cdef double* running = self.running
        cdef double* sides = self.terms
        cdef double* classes = self.terms + 2 * n_groups
        cdef double term, total = 0
        for at in range(n_groups):
            total += self.group_weights[first + at]
            sides[2 * at], sides[2 * at + 1] = total, self.pooled_weight - total
        memset(running, 0, self.n_labels * sizeof(double))
        for entry in range(n_entries):
            label = labels[entry]
            term = running[label] = running[label] + weights[entry]
            classes[2 * entry], classes[2 * entry + 1] = term, pooled[label] - term
        apply_xlogx(self.terms, 2 * (n_groups + n_entries))

        for label in range(self.n_labels):
            running[label] = xlogx(pooled[label])
        total = sum_of(running, self.n_labels)
        for entry in range(n_entries):
            term = classes[2 * entry] + classes[2 * entry + 1]
            total += term - running[labels[entry]]
            running[labels[entry]], classes[entry] = term, total
        for at in range(n_groups):
            entry = self.first_entry[first + at + 1] - base - 1
            sides[at] = sides[2 * at] + sides[2 * at + 1] - classes[entry]
        return sides
