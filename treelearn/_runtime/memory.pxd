from libc.stdlib cimport realloc


cdef class Arena:
    cdef list blocks  # The arena keeps these objects alive.

    cdef void* empty(self, size_t count, size_t size) except NULL
    cdef void* zeros(self, size_t count, size_t size) except NULL
    cdef void* keep(self, array) except? NULL


# A buffer that `reserve` enlarges. It must start zeroed, and its capacity is counted in items.
cdef struct Growable:
    void* items
    Py_ssize_t capacity


cdef inline void* reserve(Growable* buffer, Py_ssize_t count, size_t size) except NULL nogil:
    """Make room for `count` items of `size` bytes, and return the items, which may have moved.

    The buffer's owner must free them.
    """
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
