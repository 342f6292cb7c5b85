from libc.stdlib cimport realloc


cdef class Arena:
    cdef list blocks

    cdef void* empty(self, size_t count, size_t size) except NULL
    cdef void* zeros(self, size_t count, size_t size) except NULL
    cdef void* keep(self, array) except? NULL


cdef struct Growable:
    void* items
    Py_ssize_t capacity


cdef inline void* reserve(Growable* buffer, Py_ssize_t count, size_t size) except NULL nogil:
    """The buffer's items, moved if need be to make room for `count`. The owner frees them."""
    cdef void* moved
    if count > buffer.capacity or buffer.items == NULL:
        count = max(count, 2 * buffer.capacity, 16)
        moved = realloc(buffer.items, count * size)
        if moved == NULL:
            with gil:
                raise MemoryError
        buffer.items = moved
        buffer.capacity = count
    return buffer.items
