"""Scratch memory for kernels, released with its owner."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport memset

import numpy as np

# Blocks start on a cache line, and vector loops may read up to one line past their end.
cdef enum:
    LINE = 64


cdef class Arena:
    """Owns blocks of memory. They come from NumPy, which asks for huge pages for large ones."""

    def __cinit__(self):
        self.blocks = []

    cdef void* empty(self, size_t count, size_t size) except NULL:
        cdef size_t address = <size_t>self.keep(np.empty(count * size + 2 * LINE, np.uint8))
        return <void*>((address + LINE - 1) // LINE * LINE)

    cdef void* zeros(self, size_t count, size_t size) except NULL:
        return memset(self.empty(count, size), 0, count * size)

    cdef void* keep(self, array) except? NULL:
        """The data of a C-contiguous array, kept alive. None gives NULL."""
        cdef Py_buffer view
        if array is None:
            return NULL
        PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
        cdef void* data = view.buf
        PyBuffer_Release(&view)
        self.blocks.append(array)
        return data
