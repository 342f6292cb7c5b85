"""Compiled loops over the cells of one column.

`read_floats` and `factorize` take a 1-D array of Python objects. The other functions take integer
codes into a dictionary, in which a negative code stands for a missing cell.
"""

cimport cython
from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cpython.dict cimport PyDict_GetItemWithError
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_CheckExact
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_CheckExact
from libc.math cimport NAN, isnan
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t

from datetime import datetime

import numpy as np

ctypedef fused code_t:
    int8_t
    int16_t
    int32_t
    int64_t

cdef long long LARGEST_EXACT_INTEGER = 1LL << 53


@cython.final
cdef class _ObjectView:
    """A view of a 1-D object array. Unlike a typed memoryview, it accepts a read-only array."""

    cdef Py_buffer view
    cdef Py_ssize_t length

    def __cinit__(self, array):
        PyObject_GetBuffer(array, &self.view, PyBUF_RECORDS_RO)
        if self.view.ndim != 1 or array.dtype != object:
            raise TypeError("Expected a 1-D array of objects.")
        self.length = self.view.shape[0]

    def __dealloc__(self):
        PyBuffer_Release(&self.view)

    cdef inline object at(self, Py_ssize_t row):
        cdef PyObject* cell = (<PyObject**>(<char*>self.view.buf + row * self.view.strides[0]))[0]
        return None if cell == NULL else <object>cell


def read_floats(array, missing):
    """Return the cells as float64, and whether all the known ones are booleans.

    Return None instead if any cell is not a float, an int that float64 holds, a bool, None or
    `missing`. This reads 20,000 distinct floats some 600 times as fast as parsing each in Python.
    """
    cdef _ObjectView cells = _ObjectView(array)
    cdef Py_ssize_t row
    cdef long long integer
    cdef int overflow
    cdef bint has_number = False
    result = np.empty(cells.length)
    cdef double[::1] values = result
    for row in range(cells.length):
        cell = cells.at(row)
        if PyFloat_Check(cell):
            values[row] = PyFloat_AS_DOUBLE(cell)
            has_number |= not isnan(values[row])
        elif PyLong_CheckExact(cell):
            integer = PyLong_AsLongLongAndOverflow(cell, &overflow)
            if overflow or not -LARGEST_EXACT_INTEGER <= integer <= LARGEST_EXACT_INTEGER:
                return None
            values[row] = <double>integer
            has_number = True
        elif cell is None or cell is missing:
            values[row] = NAN
        elif cell is True or cell is False:
            values[row] = cell is True
        else:
            return None
    return result, not has_number


cdef bint _can_merge(object cell) except -1:
    """Return whether a cell may be given the code of an earlier cell that compares equal."""
    # On the night when clocks go back, two different moments compare equal.
    if isinstance(cell, datetime) and cell.fold == 1:
        return False
    try:
        hash(cell)
    except (TypeError, ValueError):
        return False
    return True


def factorize(array):
    """Return a code for each cell (-1 for None and NaN), and the cells that the codes refer to."""
    cdef _ObjectView cells = _ObjectView(array)
    cdef Py_ssize_t row
    cdef PyObject* known
    cdef dict code_of = {}
    cdef list distinct = []
    result = np.empty(cells.length, dtype=np.int32)
    cdef int32_t[::1] codes = result
    for row in range(cells.length):
        cell = cells.at(row)
        if cell is None or (PyFloat_Check(cell) and isnan(PyFloat_AS_DOUBLE(cell))):
            codes[row] = -1
            continue
        if PyUnicode_CheckExact(cell) or _can_merge(cell):
            known = PyDict_GetItemWithError(code_of, cell)
            if known != NULL:
                codes[row] = <object>known
                continue
            code_of[cell] = len(distinct)
        codes[row] = <int32_t>len(distinct)
        distinct.append(cell)
    return result, distinct


def last_rows(const code_t[:] codes, Py_ssize_t n_codes):
    """Return the last row that has each code from 0 to ``n_codes - 1``, or -1 if none has it."""
    cdef Py_ssize_t row
    # One extra element receives every code that is out of range, which avoids a branch.
    result = np.full(n_codes + 1, -1, dtype=np.int32)
    cdef int32_t[::1] rows = result
    with nogil:
        for row in range(codes.shape[0]):
            rows[min(<size_t>codes[row], <size_t>n_codes)] = <int32_t>row
    return result[:n_codes]


def used_codes(codes, n_codes):
    """Return, in order, the codes from 0 to ``n_codes - 1`` that occur."""
    return (last_rows(codes, n_codes) >= 0).nonzero()[0]


def recode(const code_t[:] codes, const int32_t[::1] new_codes):
    """Return ``new_codes[codes]``, with -1 for any code that lies outside ``new_codes``."""
    cdef Py_ssize_t row
    cdef size_t code, n_codes = new_codes.shape[0]
    result = np.empty(codes.shape[0], dtype=np.int32)
    cdef int32_t[::1] recoded = result
    with nogil:
        for row in range(codes.shape[0]):
            code = <size_t>codes[row]
            recoded[row] = new_codes[code] if code < n_codes else -1
    return result
