"""Scratch memory for kernels, which is released with its owner.

An `Arena` hands out raw pointers into NumPy arrays and keeps the arrays in a list. Nothing is freed
singly, so an exception cannot leak a block.
"""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport memset

import numpy as np

# Blocks start on a cache line, and vector loops may read up to one line past their end.
cdef enum:
    CACHE_LINE = 64


cdef class Arena:
    """The owner of blocks of memory. They come from NumPy, which uses huge pages for large ones."""

    def __cinit__(self):
        self.blocks = []

    cdef void* empty(self, size_t count, size_t size) except NULL:
        """Return uninitialised memory for `count` items of `size` bytes."""
        cdef size_t address = <size_t>self.keep(np.empty(count * size + 2 * CACHE_LINE, np.uint8))
        return <void*>((address + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE)

    cdef void* zeros(self, size_t count, size_t size) except NULL:
        return memset(self.empty(count, size), 0, count * size)

    cdef void* keep(self, array) except? NULL:
        """Keep a C-contiguous array alive and return its data. Return NULL for None."""
        cdef Py_buffer view
        if array is None:
            return NULL
        PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
        cdef void* data = view.buf
        PyBuffer_Release(&view)
        self.blocks.append(array)
        return data
