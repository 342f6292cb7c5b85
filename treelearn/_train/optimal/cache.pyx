"""Remember the optimal tree, or a lower bound, for each set of rows and depth that was searched.

The same rows reach a node by any order of the same tests, so a deep search meets them many times.
The cache is a hash table with linear probing. A set of rows is known only by its 127-bit hash,
which two of the sets that any search has time for are not expected to share.
"""

cimport cython
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from treelearn._train.optimal.preorder cimport append_ids, ids_of

cdef enum:
    # A cache is also full when its trees have this many ids for each entry that it may hold.
    MAX_IDS_PER_ENTRY = 16


cdef inline CacheEntry* probe(CacheEntry* slots, Py_ssize_t n_slots, RowSetHash key) noexcept nogil:
    """Return the slot that holds a key, or else the empty slot in which it belongs."""
    cdef size_t at = key.first & (n_slots - 1)
    while slots[at].key.second and (
        slots[at].key.first != key.first or slots[at].key.second != key.second
    ):
        at = (at + 1) & (n_slots - 1)
    return slots + at


@cython.final
cdef class Cache:
    """A cache that empties itself when it is full. Threads may share one that none writes to."""

    def __init__(self, Py_ssize_t max_entries):
        self.max_entries = max_entries

    def __dealloc__(self):
        free(self.slots)
        free(self.trees.ids.items)

    def update(self, Cache other):
        """Store all that another cache holds."""
        cdef const CacheEntry* entry
        cdef Py_ssize_t i
        for i in range(other.n_slots):
            entry = other.slots + i
            if entry.key.second:
                self.store(
                    entry.key, entry.lower_bound, ids_of(&other.trees) + entry.first_id, entry.n_ids
                )

    cdef const CacheEntry* find(self, RowSetHash key) noexcept nogil:
        """Return the entry of a key, or NULL."""
        if self.n_entries == 0:
            return NULL
        cdef const CacheEntry* entry = probe(self.slots, self.n_slots, key)
        return entry if entry.key.second else NULL

    cdef int store(
        self, RowSetHash key, int64_t lower_bound, const int32_t* ids, Py_ssize_t n_ids
    ) except -1 nogil:
        """Store a lower bound, with a tree if one has that cost, unless more is known already."""
        if max(self.n_entries, self.trees.size // MAX_IDS_PER_ENTRY) >= self.max_entries:
            memset(self.slots, 0, self.n_slots * sizeof(CacheEntry))
            self.n_entries = self.trees.size = 0
        if 2 * self.n_entries >= self.n_slots:
            self.grow()
        cdef CacheEntry* entry = probe(self.slots, self.n_slots, key)
        if entry.n_ids == 0:
            self.n_entries += entry.key.second == 0
            entry[0] = CacheEntry(key, max(lower_bound, entry.lower_bound), self.trees.size, n_ids)
            append_ids(&self.trees, ids, n_ids)
        return 0

    cdef int grow(self) except -1 nogil:
        """Double the number of slots."""
        cdef Py_ssize_t i, n_slots = max(2 * self.n_slots, 8)
        cdef CacheEntry* slots = <CacheEntry*>calloc(n_slots, sizeof(CacheEntry))
        if slots == NULL:
            with gil:
                raise MemoryError
        for i in range(self.n_slots):
            if self.slots[i].key.second:
                probe(slots, n_slots, self.slots[i].key)[0] = self.slots[i]
        free(self.slots)
        self.slots, self.n_slots = slots, n_slots
        return 0
