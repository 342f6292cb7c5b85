"""Number distinct integers as they appear, and find them again, by hashing."""

cimport cython

import numpy as np


@cython.final
cdef class KeyIndex:
    def __init__(self, max_keys):
        self.mask = (4 << int(max_keys).bit_length()) // 2 - 1
        self.slots, self.keys = np.zeros(self.mask + 1, np.int32), np.empty(max_keys, np.int64)

    def add(self, const int64_t[::1] keys):
        """Each key's number. There may be no more distinct ones than there is room for."""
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
        """Each key's number, or the number of keys if it has none."""
        cdef int32_t[::1] numbers = np.empty(len(keys), np.int32)
        cdef int32_t found
        cdef Py_ssize_t at
        with nogil:
            for at in range(keys.shape[0]):
                found = self.slot_of(keys[at])[0]
                numbers[at] = found - 1 if found else self.n_keys
        return numbers.base

    def list_keys(self):
        return np.array(self.keys[:self.n_keys])
