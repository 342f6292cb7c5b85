"""The contingency table of one column against the classes at a node, and its entropies.

A *group* is the node's rows that have one rank in the column. The table is stored like a CSR
matrix: each group has an *entry*, a label and a weight, for each class that occurs in it. Its size
is therefore bounded by the number of rows, whatever the numbers of categories and classes. The rows
of the column's most common rank may be omitted from the scan, and their counts are then the
*remainder* of the node's totals. Every entropy here is a weighted entropy.

Sorting the rows by rank can build any table. A small one is counted in a dense array instead. That
makes a C4.5 fit on 50,000 rows and 10 columns of 16 values 1.9 times as fast as always sorting.
"""

cimport cython
from libc.string cimport memcpy, memset

from treelearn._data.ranks.sorting cimport rank_of, row_of
from treelearn._train.multiway.information cimport apply_xlogx, sum_of, xlogx

cdef enum:
    # A dense array with more cells than this would miss the cache more than a sort does.
    MAX_DENSE_SIZE = 1 << 16
    # Sorting one key costs about as much as passing over this many empty cells.
    CELLS_PER_KEY = 6

# A remainder below this fraction of its class's total is a rounding error of the subtraction.
cdef double RESIDUE = 1e-11


@cython.final
cdef class ContingencyTable:
    def __init__(self, RowCursor cursor, Py_ssize_t max_ranks):
        cdef Arena arena = Arena()
        self.arena, self.cursor, self.rows = arena, cursor, cursor.rows
        cdef Py_ssize_t n_classes = cursor.n_classes, n_rows = self.rows.max_rows
        cdef Py_ssize_t max_groups = min(max_ranks, n_rows) + 2
        # The remainder may have entries that come from rounding errors and not from any row.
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
        self.dense_size = max(n_classes, min(<Py_ssize_t>MAX_DENSE_SIZE, max_groups * n_classes))
        self.dense = <double*>arena.zeros(self.dense_size, sizeof(double))

    cdef void open(self, Span span) noexcept nogil:
        """Start on a node, whose rows the cursor must just have counted."""
        cdef Py_ssize_t at, n = 0
        for at in range(self.cursor.n_classes):
            self.label_of_class[at], self.totals[n] = n, self.cursor.counts[at]
            n += self.cursor.counts[at] > 0
        self.n_labels, self.weight = n, self.cursor.weight
        self.weights = self.cursor.weights + span.start
        self.rows.open(span.start, span.stop)
        for at in range(self.rows.n_rows):
            # A row whose weight has underflowed may be of a class that has no label.
            self.labels[at] = min(
                self.label_of_class[self.cursor.classes[self.rows.rows[at]]], <int32_t>n - 1
            )
        if self.rows.is_sparse:
            self.rows.group_entries()

    cdef bint tabulate(self, Py_ssize_t column) noexcept nogil:
        """Build the table of a column. Return False if the column is constant at this node."""
        cdef Keys keys
        self.rows.gather(column, True, &keys)
        if keys.lowest >= keys.highest:
            return False
        self.n_groups = 0
        cdef Py_ssize_t n_cells = (keys.highest - keys.lowest + 1) * self.n_labels
        if n_cells <= min(self.dense_size, CELLS_PER_KEY * (keys.n + 4)):
            self.group_by_counting(&keys)
        else:
            self.group_by_sorting(&keys)
        self.n_known = self.n_groups - (
            self.ranks[self.n_groups - 1] == <uint32_t>self.rows.n_ranks[column]
        )
        return self.n_groups > 1

    cdef void group_by_counting(self, const Keys* keys) noexcept nogil:
        """Build the groups by summing the weights in a dense array of ranks by labels."""
        cdef Py_ssize_t at, label, position, width = self.n_labels
        cdef Py_ssize_t n_ranks = keys.highest - keys.lowest + 1
        cdef const uint64_t* items = keys.items
        cdef const int32_t* labels = self.labels
        cdef const double* weights = self.weights
        cdef double* dense = self.dense
        cdef uint32_t base = keys.lowest
        for at in range(keys.n):
            position = row_of(items[at])
            dense[(rank_of(items[at]) - base) * width + labels[position]] += weights[position]
        if keys.omitted >= 0:
            memcpy(self.remainder, self.totals, width * sizeof(double))
            for at in range(n_ranks):
                for label in range(width):
                    self.remainder[label] -= dense[at * width + label]
        for at in range(n_ranks):
            if base + at == keys.omitted:
                self.add_remainder(keys.omitted)
            else:
                self.add_group(base + at, dense + at * width)

    cdef void group_by_sorting(self, Keys* keys) noexcept nogil:
        """Build the groups by sorting the rows by rank."""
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
        """Append a group for each run of equal ranks among some sorted keys."""
        cdef Py_ssize_t entry, first, at = 0, group = self.n_groups
        cdef Py_ssize_t n_entries = self.first_entry[group]
        cdef int32_t* entry_labels = self.entry_labels
        cdef double* sums = self.dense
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
        """Append a group with these class counts, unless it is empty, and zero the counts."""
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
        """Append the group of the omitted rank, without the rounding errors in its counts."""
        cdef Py_ssize_t label
        for label in range(self.n_labels):
            if self.remainder[label] < RESIDUE * self.totals[label]:
                self.remainder[label] = 0
        self.add_group(rank, self.remainder)

    cdef double pool_groups(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        """Sum the class counts of a range of groups into `pooled`, and return their entropy."""
        cdef Py_ssize_t at
        if stop - first == self.n_groups:
            memcpy(self.pooled, self.totals, self.n_labels * sizeof(double))
        else:
            memset(self.pooled, 0, self.n_labels * sizeof(double))
            for at in range(self.first_entry[first], self.first_entry[stop]):
                self.pooled[self.entry_labels[at]] += self.entry_weights[at]
        self.pooled_weight = sum_of(self.pooled, self.n_labels)
        cdef double entropy = xlogx(self.pooled_weight)
        for at in range(self.n_labels):
            entropy -= xlogx(self.pooled[at])
        return entropy

    cdef double sum_terms(self, const double* values, Py_ssize_t n) noexcept nogil:
        """Return the sum of xlogx over some values."""
        memcpy(self.terms, values, n * sizeof(double))
        apply_xlogx(self.terms, n)
        return sum_of(self.terms, n)

    cdef double sum_entropies(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        """Return the entropy that is left if each group in a range is a branch."""
        cdef Py_ssize_t entry = self.first_entry[first]
        return self.sum_terms(self.group_weights + first, stop - first) - self.sum_terms(
            self.entry_weights + entry, self.first_entry[stop] - entry
        )

    cdef const double* find_cut_entropies(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        """Return, for the cut after each group in a range, the summed entropy of its two sides.

        `pool_groups` must just have been called on the same range. Moving an entry across the cut
        changes only the two xlogx terms of its class. The arguments of all the terms are listed
        first, so that one vectorised loop takes all the logarithms. The result lives in `terms`.
        """
        cdef Py_ssize_t at, entry, label, n_groups = stop - first
        cdef Py_ssize_t base = self.first_entry[first], n_entries = self.first_entry[stop] - base
        cdef const int32_t* labels = self.entry_labels + base
        cdef const double* weights = self.entry_weights + base
        cdef const double* pooled = self.pooled
        cdef double* running = self.running
        cdef double* side_terms = self.terms
        cdef double* class_terms = self.terms + 2 * n_groups
        cdef double term, total = 0
        for at in range(n_groups):
            total += self.group_weights[first + at]
            side_terms[2 * at], side_terms[2 * at + 1] = total, self.pooled_weight - total
        memset(running, 0, self.n_labels * sizeof(double))
        for entry in range(n_entries):
            label = labels[entry]
            term = running[label] = running[label] + weights[entry]
            class_terms[2 * entry], class_terms[2 * entry + 1] = term, pooled[label] - term
        apply_xlogx(self.terms, 2 * (n_groups + n_entries))

        for label in range(self.n_labels):
            running[label] = xlogx(pooled[label])
        total = sum_of(running, self.n_labels)
        for entry in range(n_entries):
            term = class_terms[2 * entry] + class_terms[2 * entry + 1]
            total += term - running[labels[entry]]
            running[labels[entry]], class_terms[entry] = term, total
        for at in range(n_groups):
            entry = self.first_entry[first + at + 1] - base - 1
            side_terms[at] = side_terms[2 * at] + side_terms[2 * at + 1] - class_terms[entry]
        return side_terms
