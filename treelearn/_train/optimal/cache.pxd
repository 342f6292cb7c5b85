cimport cython
from libc.stdint cimport int32_t, int64_t

from treelearn._train.optimal.data_view cimport RowSetHash
from treelearn._train.optimal.preorder cimport Preorder


# What is known of the best tree of one depth for one set of rows.
cdef struct CacheEntry:
    RowSetHash key  # This includes the depth. It is zero in an empty slot.
    int64_t lower_bound
    # If `n_ids` is positive, the bound is the least cost, and these ids of `trees` have that cost.
    int32_t first_id, n_ids


@cython.final
cdef class Cache:
    cdef CacheEntry* slots
    cdef Py_ssize_t n_slots, max_entries
    cdef readonly Py_ssize_t n_entries
    cdef Preorder trees

    cdef const CacheEntry* find(self, RowSetHash key) noexcept nogil
    cdef int store(
        self, RowSetHash key, int64_t lower_bound, const int32_t* ids, Py_ssize_t n_ids
    ) except -1 nogil
    cdef int grow(self) except -1 nogil


cdef inline RowSetHash make_key(RowSetHash rows, int depth, bint is_limited) noexcept nogil:
    return RowSetHash(rows.first + 2 * depth + is_limited, rows.second | 1)
