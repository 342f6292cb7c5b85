cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from treelearn._runtime.splitmix cimport scramble


@cython.final
cdef class KeyIndex:
    cdef int32_t[::1] slots  # Each slot holds a key's number plus 1, or 0 if it is empty.
    cdef int64_t[::1] keys  # The keys are stored in the order of their numbers.
    cdef uint64_t mask  # This is the number of slots, a power of two, minus 1.
    cdef Py_ssize_t n_keys

    cdef inline int32_t* slot_of(self, int64_t key) noexcept nogil:
        """Return the slot that holds this key, or the empty slot where it belongs."""
        cdef uint64_t at = scramble(key) & self.mask
        while self.slots[at] and self.keys[self.slots[at] - 1] != key:
            at = (at + 1) & self.mask
        return &self.slots[at]
