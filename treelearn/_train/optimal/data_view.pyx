"""The rows of one node, sorted by every feature.

A view numbers its own rows from 0, so that what is looked up by row stays in the processor's cache.
It has only the features and the thresholds that hold some of its rows. A child is made by filtering
the entries of its parent, so nothing is sorted again. Those loops do not branch on the data.
"""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memset

from treelearn._runtime.interrupts cimport poll_interrupts
from treelearn._runtime.memory cimport reserve
from treelearn._runtime.splitmix cimport draw_bits

import numpy as np


@cython.final
cdef class DataView:
    """Some rows, with their entries, thresholds and runs. A new view is empty."""

    def __dealloc__(self):
        free(self.memory.items)

    @staticmethod
    def of_features(objective, features):
        """Return all the rows. A feature is two int32 arrays: its entries' rows and thresholds."""
        cdef DataView self = DataView()
        cdef const int64_t[::1] weights = objective.weights, sizes = objective.sizes
        cdef const int32_t[::1] labels = objective.labels
        cdef Py_ssize_t i, first, n_entries = sum([len(feature[0]) for feature in features])
        cdef const int32_t[::1] rows, ids
        cdef Py_ssize_t unpolled = 0
        cdef uint64_t state = 0
        cdef Entry* entries
        self.n_rows, self.n_classes = len(weights), objective.n_classes
        self.make_room(self.n_rows, len(features), n_entries, n_entries, n_entries)
        for i in range(self.n_rows):
            self.weights[i], self.sizes[i], self.labels[i] = weights[i], sizes[i], labels[i]
            self.hashes[i] = draw_bits(&state)
        for rows, ids in features:
            self.features[self.n_features].entry = self.n_entries
            entries, first = self.entries + self.n_entries, 0
            # The first entry of a threshold learns whether its classes differ, and passes that on.
            for i in range(rows.shape[0]):
                first = first if ids[i] == ids[first] else i
                entries[i] = Entry(rows[i], 2 * ids[i])
                entries[first].threshold |= labels[rows[i]] != labels[rows[first]]
            for i in range(1, rows.shape[0]):
                entries[i].threshold |= ids[i] == ids[i - 1] and entries[i - 1].threshold & 1
            self.n_entries += rows.shape[0]
            self.n_features += rows.shape[0] > 0
            poll_interrupts(&unpolled, rows.shape[0])
        self.sum_rows()
        self.find_thresholds_and_runs()
        return self

    def take(self, mask):
        """Return a view of the rows that a mask selects."""
        cdef const uint32_t[::1] is_taken = mask.astype(np.uint32)
        cdef DataView child = DataView()
        with nogil:
            child.take_rows(self, &is_taken[0], True)
            child.take_entries(self)
        return child

    cdef int make_room(
        self, Py_ssize_t n_rows, Py_ssize_t n_features, Py_ssize_t n_entries,
        Py_ssize_t n_thresholds, Py_ssize_t n_runs
    ) except -1 nogil:
        """Lay out the arrays, with spare elements for the loops that write or read ahead."""
        cdef Py_ssize_t n_bytes = (
            self.n_classes * sizeof(int64_t)
            + (n_rows + 1) * (3 * sizeof(int64_t) + 2 * sizeof(int32_t))
            + (n_thresholds + 1) * sizeof(Threshold)
            + (n_runs + 1) * sizeof(Run)
            + (n_entries + TL_ENTRIES_AHEAD) * sizeof(Entry)
            + (n_features + 1) * sizeof(Feature)
        )
        self.class_weights = <int64_t*>reserve(&self.memory, n_bytes, 1)
        self.weights = self.class_weights + self.n_classes
        self.sizes = self.weights + n_rows + 1
        self.hashes = <uint64_t*>(self.sizes + n_rows + 1)
        self.thresholds = <Threshold*>(self.hashes + n_rows + 1)
        self.runs = <Run*>(self.thresholds + n_thresholds + 1)
        self.entries = <Entry*>(self.runs + n_runs + 1)
        self.features = <Feature*>(self.entries + n_entries + TL_ENTRIES_AHEAD)
        self.labels = <int32_t*>(self.features + n_features + 1)
        self.position_of = self.labels + n_rows + 1
        return 0

    cdef int64_t take_rows(
        self, DataView parent, const uint32_t* goes_left, bint is_left
    ) except -1 nogil:
        """Take the parent's rows whose `goes_left`, 0 or 1, is `is_left`, and return the work done.

        That is enough to look the view up in a cache. A search also needs `take_entries`.
        """
        cdef Py_ssize_t row, n = 0
        cdef bint is_kept
        self.n_classes = parent.n_classes
        self.make_room(
            parent.n_rows, parent.n_features, parent.n_entries, parent.n_thresholds, parent.n_runs
        )
        for row in range(parent.n_rows):
            is_kept = goes_left[row] == <uint32_t>is_left
            self.weights[n], self.labels[n] = parent.weights[row], parent.labels[row]
            self.sizes[n], self.hashes[n] = parent.sizes[row], parent.hashes[row]
            self.position_of[row] = n | (is_kept - 1)
            n += is_kept
        self.n_rows = n
        self.sum_rows()
        return 30 + 2 * (parent.n_rows + n)

    cdef int64_t take_entries(self, DataView parent) noexcept nogil:
        """Take the parent's entries of the rows that were taken, and return the work done."""
        cdef Py_ssize_t feature, i, first, n = 0
        cdef const Entry* source = parent.entries
        cdef const int32_t* position_of = self.position_of
        cdef Entry* entries = self.entries
        cdef int32_t position
        self.n_features = 0
        for feature in range(parent.n_features):
            self.features[self.n_features].entry = first = n
            for i in range(parent.features[feature].entry, parent.features[feature + 1].entry):
                position = position_of[source[i].row]
                entries[n] = Entry(position, source[i].threshold)
                n += position >= 0
            self.n_features += n > first
        self.n_entries = n
        self.find_thresholds_and_runs()
        return parent.n_entries + 3 * n + 15 * parent.n_features

    cdef void sum_rows(self) noexcept nogil:
        """Find the weight of each class, the total weight and size, and the hash of the rows."""
        cdef Py_ssize_t row
        cdef int64_t weight = 0, size = 0
        cdef uint64_t bits, first = 0, second = 0
        memset(self.class_weights, 0, self.n_classes * sizeof(int64_t))
        for row in range(self.n_rows):
            self.class_weights[self.labels[row]] += self.weights[row]
            weight, size = weight + self.weights[row], size + self.sizes[row]
            bits = self.hashes[row]
            first, second = first + bits, second + bits * (bits >> 32)
        self.weight, self.size, self.hash = weight, size, RowSetHash(first, second)

    cdef void find_thresholds_and_runs(self) noexcept nogil:
        """Divide the entries of each feature into thresholds, and also into runs.

        Moving a threshold through rows of one class changes the error steadily, so the best stump
        splits at one end of them. A run therefore spans the thresholds that add only its class.
        """
        cdef Py_ssize_t feature, i, last, n_thresholds = 0, n_runs = 0
        cdef const int64_t* weights = self.weights
        cdef const int32_t* labels = self.labels
        cdef const Entry* entries = self.entries
        cdef Feature* features = self.features
        cdef Threshold* thresholds = self.thresholds
        cdef Run* runs = self.runs
        cdef Entry entry, following
        cdef int32_t label, next_label, is_last
        cdef int64_t weight
        memset(self.entries + self.n_entries, 0, TL_ENTRIES_AHEAD * sizeof(Entry))
        features[self.n_features].entry = self.n_entries
        for feature in range(self.n_features):
            features[feature].threshold, features[feature].run = n_thresholds, n_runs
            entry, last = entries[features[feature].entry], features[feature + 1].entry
            weight, label = weights[entry.row], labels[entry.row]
            for i in range(features[feature].entry + 1, last):
                following = entries[i]
                next_label, is_last = labels[following.row], following.threshold != entry.threshold
                thresholds[n_thresholds] = Threshold(weight, i, entry.threshold >> 1)
                runs[n_runs] = Run(weight, i, 2 * label + is_last)
                n_thresholds += is_last
                n_runs += (label != next_label) | is_last & (entry.threshold | following.threshold)
                entry, label = following, next_label
                weight += weights[entry.row]
            thresholds[n_thresholds] = Threshold(weight, last, entry.threshold >> 1)
            runs[n_runs] = Run(weight, last, 2 * label + 1)
            n_thresholds, n_runs = n_thresholds + 1, n_runs + 1
        features[self.n_features] = Feature(self.n_entries, n_thresholds, n_runs)
        self.n_thresholds, self.n_runs = n_thresholds, n_runs
