"""Number distinct integer keys in the order in which they appear, and find them again.

The index is a hash table with open addressing and linear probing. It is at most half full and never
grows. Its slots hold the keys' numbers, and a separate array holds the keys in that order.
"""

cimport cython

import numpy as np


@cython.final
cdef class KeyIndex:
    """A hash table with room for `max_keys` distinct keys."""

    def __init__(self, max_keys):
        self.mask = (4 << int(max_keys).bit_length()) // 2 - 1
        self.slots, self.keys = np.zeros(self.mask + 1, np.int32), np.empty(max_keys, np.int64)

    def add(self, const int64_t[::1] keys):
        """Add the new keys, and return each key's number. The caller must keep to `max_keys`."""
        cdef int32_t[::1] numbers = np.empty(len(keys), np.int32)
        cdef int32_t* slot
        cdef Py_ssize_t at
        with nogil:
            for at in range(keys.shape[0]):
                slot = self.slot_of(keys[at])
                if not slot[0]:
                    self.keys[self.n_keys] = keys[at]
                    self.n_keys += 1
                    slot[0] = self.n_keys
                numbers[at] = slot[0] - 1
        return numbers.base

    def find(self, const int64_t[::1] keys):
        """Return each key's number, or the number of known keys for one that is unknown."""
        cdef int32_t[::1] numbers = np.empty(len(keys), np.int32)
        cdef int32_t found
        cdef Py_ssize_t at
        with nogil:
            for at in range(keys.shape[0]):
                found = self.slot_of(keys[at])[0]
                numbers[at] = found - 1 if found else self.n_keys
        return numbers.base

    def list_keys(self):
        """Return the known keys in the order of their numbers."""
        return np.array(self.keys[:self.n_keys])
