"""Read one row from a mapping, with short cuts for the common kinds of cell."""

cimport cython
from cpython.object cimport PyObject
from libc.math cimport NAN, isnan
from libc.stdint cimport int32_t, int64_t

from treelearn._model.features.keys cimport KeyIndex
from treelearn._runtime.memory cimport Arena

import numpy as np

from treelearn._data.decoding import decode_category
from treelearn._data.encodings import PLAIN, CategoricalEncoding
from treelearn._data.readers.scalars import DESCRIPTIONS, Quantity, meaning_of


cdef object empty = np.empty
cdef object LARGEST_EXACT = 2**53, SMALLEST_EXACT = -LARGEST_EXACT


cdef struct Digit:
    Py_ssize_t column, n_codes, n_edges
    const double* edges  # NULL for categories


cdef struct Table:
    Digit* digits
    Py_ssize_t n_digits, n_columns
    PyObject* index  # NULL for one part
    const double* values  # by code, then by derived column


@cython.final
cdef class ColumnCoder:
    cdef object name
    cdef dict codes  # of a categorical column
    cdef bint takes_numbers, takes_text
    cdef object description  # of the values that need no more than `meaning_of`

    def __init__(self, name, encoding):
        self.name = name
        if isinstance(encoding, CategoricalEncoding):
            self.takes_text = bool(encoding.texts)
            self.codes = dict(zip(encoding.texts, range(len(encoding.pairs), len(encoding))))
            self.takes_numbers = encoding.kind == "number" and not encoding.pairs.imag.any()
            for code in range(len(encoding.pairs) * self.takes_numbers):
                self.codes[decode_category(encoding, code)] = code
        elif not len(encoding.pairs):
            self.description = DESCRIPTIONS.get(encoding.kind)
            self.takes_numbers = self.description == DESCRIPTIONS["number"]

    cdef double read(self, cell, schema, Py_ssize_t index) except? -1:
        cdef type kind = type(cell)
        if cell is None or (kind is float and isnan(<double>cell)):
            return NAN
        if (kind is str and self.takes_text) or self.takes_numbers and (
            kind is float or kind is bool or (kind is int and SMALLEST_EXACT < cell < LARGEST_EXACT)
        ):
            return cell if self.codes is None else self.codes.get(cell, NAN)
        if self.description is not None:
            try:
                meaning = meaning_of(cell)
            except ValueError:
                meaning = None
            if type(meaning) is Quantity and DESCRIPTIONS[meaning.kind] == self.description:
                return meaning.value
        return schema.read_cell(index, cell)


@cython.final
cdef class RowCoder:
    cdef Arena arena
    cdef object schema
    cdef list coders
    cdef Table* tables
    cdef Py_ssize_t n_tables, width

    def __init__(self, schema, lookups):
        cdef Py_ssize_t at, place
        cdef Table* table
        self.arena, self.schema = Arena(), schema
        self.coders = [
            ColumnCoder(name, schema.encodings.get(index, PLAIN))
            for index, name in enumerate(schema.names or range(schema.n_columns))
        ]
        self.n_tables, self.width = len(lookups), schema.n_columns
        self.tables = <Table*>self.arena.zeros(len(lookups), sizeof(Table))
        for at, lookup in enumerate(lookups):
            table, categories = self.tables + at, lookup.categories
            table.n_digits, table.n_columns = len(categories.parts), lookup.n_columns
            table.digits = <Digit*>self.arena.zeros(table.n_digits, sizeof(Digit))
            for place, part in enumerate(categories.parts):
                table.digits[place] = Digit(part.column, part.n_codes, 0, NULL)
                if part.edges is not None:
                    table.digits[place].n_edges = len(part.edges)
                    table.digits[place].edges = <double*>self.arena.keep(np.append(part.edges, 0.0))
            if categories.keys is not None:
                index = categories.index
                self.arena.blocks.append(index)
                table.index = <PyObject*>index
            table.values = <double*>self.arena.keep(np.array(lookup.tables, np.float64).T.copy())
            self.width += table.n_columns

    def read(self, row):
        """The row's values, and then the derived ones. A missing key raises KeyError."""
        result = empty(self.width)
        cdef double[::1] values = result
        cdef Py_ssize_t at, column, code, filled = len(self.coders)
        cdef ColumnCoder coder
        for at in range(filled):
            coder = <ColumnCoder>self.coders[at]
            values[at] = coder.read(row[coder.name], self.schema, at)
        for at in range(self.n_tables):
            code = find_code(self.tables + at, &values[0]) * self.tables[at].n_columns
            for column in range(self.tables[at].n_columns):
                values[filled + column] = self.tables[at].values[code + column]
            filled += self.tables[at].n_columns
        return result


cdef Py_ssize_t find_code(const Table* table, const double* row) noexcept:
    cdef int64_t key = 0
    cdef Py_ssize_t place, at
    cdef const Digit* digit
    for place in range(table.n_digits):
        digit = table.digits + place
        key *= digit.n_codes
        if not isnan(row[digit.column]):
            key += 1 + (0 if digit.edges else <int64_t>row[digit.column])
            for at in range(digit.n_edges):
                key += row[digit.column] > digit.edges[at]
    if table.index == NULL:
        return key
    cdef int32_t found = (<KeyIndex>table.index).slot_of(key)[0]
    return found - 1 if found else (<KeyIndex>table.index).n_keys
