"""Turn one row, given as a mapping from names to cells, into the doubles that the trees test.

The result has a value for each of the table's own columns and then for each derived column. A
category is its code, and NaN is missing. The common types of cell are converted directly, and all
others go through `Schema.read_cell`. Each lookup is copied into a C struct, so that it costs no
Python call. `Words` are computed from the cell itself, and any other kind of derived column by its
`transform_row`.

On a row of 8 mixed columns, direct conversion is 22 times as fast as `Schema.read_cell` for
every cell. With the lookups of a HistGBDTClassifier, reading that row is 15 times as fast as
it is when they go through `transform_row`.
"""

cimport cython
from cpython.object cimport PyObject
from libc.math cimport NAN, isnan
from libc.stdint cimport int32_t, int64_t

from treelearn._model.features.keys cimport KeyIndex
from treelearn._runtime.memory cimport Arena

import numpy as np

from treelearn._data.decoding import decode_category
from treelearn._data.encodings import PLAIN, CategoricalEncoding, OrdinalEncoding
from treelearn._data.readers.scalars import KIND_DESCRIPTIONS, Quantity, parse_cell
from treelearn._data.readers.text import NUMBER
from treelearn._model.features.lookups import Lookup
from treelearn._model.features.words import Words


cdef object empty = np.empty, match_number = NUMBER.fullmatch
cdef object LARGEST_EXACT = 2**53, SMALLEST_EXACT = -LARGEST_EXACT


# A `Part` of a lookup, whose code is one digit of the lookup's key.
cdef struct Digit:
    Py_ssize_t column, n_codes, n_edges
    const double* edges  # This is NULL for a categorical column.


cdef struct CompiledLookup:
    Digit* digits
    Py_ssize_t n_digits, n_columns
    Py_ssize_t first_column  # The lookup's values start at this position in the result.
    PyObject* index  # This is the KeyIndex of a combination, or NULL for a single part.
    const double* values  # The values are ordered by code, and then by derived column.


@cython.final
cdef class ColumnCoder:
    """The converter of one column's cells."""

    cdef object name
    cdef dict codes  # This maps each category to its value. It is None for a numeric column.
    cdef bint takes_numbers, takes_text  # These say which Python types are converted directly.
    cdef bint is_only_text  # This marks free text without categories, whose own value is missing.
    cdef object description  # A quantity of this description needs only `parse_cell`.

    def __init__(self, name, encoding, parses_text, is_free_text):
        self.name = name
        self.is_only_text = is_free_text and not isinstance(encoding, CategoricalEncoding)
        if isinstance(encoding, OrdinalEncoding):
            self.list_categories(encoding.categories, encoding.positions.tolist())
        elif isinstance(encoding, CategoricalEncoding):
            self.list_categories(encoding, range(len(encoding)))
        elif not len(encoding.pairs):
            self.description = KIND_DESCRIPTIONS.get(encoding.kind)
            self.takes_numbers = self.description == KIND_DESCRIPTIONS["number"]
            self.takes_text = self.takes_numbers and parses_text

    cdef list_categories(self, categories, values):
        """Record the value of each category, given the values in the order of the codes."""
        self.takes_text = bool(categories.texts)
        self.codes = dict(zip(categories.texts, values[len(categories.pairs):]))
        self.takes_numbers = categories.kind in ("number", "boolean")
        self.takes_numbers = self.takes_numbers and not categories.pairs.imag.any()
        for code in range(len(categories.pairs) * self.takes_numbers):
            self.codes[decode_category(categories, code)] = values[code]

    cdef double read(self, cell, schema, Py_ssize_t index) except? -1:
        """Return the number or the category code of a cell, or NaN if it is missing."""
        cdef type kind = type(cell)
        if cell is None or self.is_only_text or (kind is float and isnan(<double>cell)):
            return NAN
        if (kind is str and self.takes_text) or self.takes_numbers and (
            kind is float or kind is bool or (kind is int and SMALLEST_EXACT < cell < LARGEST_EXACT)
        ):
            if self.codes is not None:
                if (value := self.codes.get(cell)) is not None:
                    return value
            elif kind is not str or match_number(cell):
                return float(cell)
        if self.description is not None:
            try:
                meaning = parse_cell(cell)
            except ValueError:
                meaning = None
            if type(meaning) is Quantity and KIND_DESCRIPTIONS[meaning.kind] == self.description:
                return meaning.value
        return schema.read_cell(index, cell)


@cython.final
cdef class RowCoder:
    """The converter of whole rows. It never changes, so any number of threads may use it."""

    cdef Arena arena
    cdef object schema
    cdef list coders
    cdef CompiledLookup* lookups
    cdef list other_derived  # Each entry is a slice of the result and the object that fills it.
    cdef Py_ssize_t n_lookups, width

    def __init__(self, schema, derived):
        self.arena, self.schema, self.other_derived = Arena(), schema, []
        self.coders = [
            ColumnCoder(
                name,
                schema.encodings.get(index, PLAIN),
                schema.parses_text,
                index in schema.text_columns,
            )
            for index, name in enumerate(schema.labels or range(schema.n_columns))
        ]
        self.width = schema.n_columns
        self.lookups = <CompiledLookup*>self.arena.zeros(len(derived), sizeof(CompiledLookup))
        for each in derived:
            if type(each) is Lookup:
                self.add_lookup(each)
            else:
                self.other_derived.append((slice(self.width, self.width + each.n_columns), each))
            self.width += each.n_columns

    cdef add_lookup(self, lookup):
        """Copy a lookup whose columns come next in the result."""
        cdef CompiledLookup* copy = self.lookups + self.n_lookups
        cdef Py_ssize_t at
        categories = lookup.categories
        copy.n_digits, copy.n_columns = len(categories.parts), lookup.n_columns
        copy.first_column = self.width
        copy.digits = <Digit*>self.arena.zeros(copy.n_digits, sizeof(Digit))
        for at, part in enumerate(categories.parts):
            copy.digits[at] = Digit(part.column, part.n_codes, 0, NULL)
            if part.edges is not None:
                copy.digits[at].n_edges = len(part.edges)
                # The spare element keeps the pointer from being NULL if there are no edges.
                copy.digits[at].edges = <double*>self.arena.keep(np.append(part.edges, 0.0))
        if categories.keys is not None:
            index = categories.index
            self.arena.blocks.append(index)
            copy.index = <PyObject*>index
        copy.values = <double*>self.arena.keep(np.array(lookup.tables, np.float64).T.copy())
        self.n_lookups += 1

    def read(self, row):
        """Return the row's own values and then the derived ones. An absent name raises KeyError."""
        result = empty(self.width)
        cdef double[::1] values = result
        cdef Py_ssize_t at
        cdef ColumnCoder coder
        for at in range(len(self.coders)):
            coder = <ColumnCoder>self.coders[at]
            values[at] = coder.read(row[coder.name], self.schema, at)
        return self.derive(result, &values[0], row, None)

    def complete(self, own, dict texts not None):
        """Return the result of `read`, given the encoded values and the free texts by column."""
        result = empty(self.width)
        result[:len(self.coders)] = own
        cdef double[::1] values = result
        return self.derive(result, &values[0], None, texts)

    cdef derive(self, result, double* values, row, dict texts):
        """Fill in the derived values of `result`, whose data `values` points to, and return it."""
        cdef Py_ssize_t at, column, start, n_own = len(self.coders)
        cdef const CompiledLookup* lookup
        for at in range(self.n_lookups):
            lookup = self.lookups + at
            start = find_code(lookup, values) * lookup.n_columns
            for column in range(lookup.n_columns):
                values[lookup.first_column + column] = lookup.values[start + column]
        for columns, derived in self.other_derived:
            if type(derived) is Words:
                column = derived.column
                text = self.read_text(row, column) if texts is None else texts[column]
                result[columns] = derived.transform_text(text)
            else:
                result[columns] = derived.transform_row(result[:n_own])
        return result

    def read_text(self, row, Py_ssize_t column):
        """Return the row's cell in a column of free text, which is empty if it is missing."""
        cell = row[(<ColumnCoder>self.coders[column]).name]
        return cell if type(cell) is str else self.schema.read_text(column, cell)


cdef Py_ssize_t find_code(const CompiledLookup* lookup, const double* row) noexcept:
    """Return the row's code in a lookup, as `Categories.find` does."""
    cdef int64_t key = 0
    cdef Py_ssize_t position, at
    cdef const Digit* digit
    for position in range(lookup.n_digits):
        digit = lookup.digits + position
        key *= digit.n_codes
        if not isnan(row[digit.column]):
            key += 1 + (0 if digit.edges else <int64_t>row[digit.column])
            for at in range(digit.n_edges):
                key += row[digit.column] > digit.edges[at]
    if lookup.index == NULL:
        return key
    cdef int32_t found = (<KeyIndex>lookup.index).slot_of(key)[0]
    return found - 1 if found else (<KeyIndex>lookup.index).n_keys
