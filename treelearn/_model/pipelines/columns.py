"""The columns that pass from one step of a pipeline to the next, and the terms that read them.

scikit-learn's steps do not record the types of their columns. So a column of the user's table stays
`Raw` until a step or an estimator needs its values, and is then read with the encoding that this
reader has. One column may be read several times with different encodings. Each such *reading* is
one ``input`` term.
"""

import math
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.column_labels import ColumnLabels
from treelearn._data.encodings import (
    PLAIN,
    CategoricalEncoding,
    Encoding,
    NumericEncoding,
    OrdinalEncoding,
    TypedColumn,
)
from treelearn._data.errors import InputError
from treelearn._data.readers.columns import Numbers, object_array, read_array
from treelearn._data.readers.scalars import infer_cell_types
from treelearn._data.schema import Schema
from treelearn._data.table import DenseTable
from treelearn._model.terms import MISSING, InputTerm, Term, apply, case, predicate

Floats = NDArray[np.float64]
# A `Tabulated` column with more values than this is read from an array, without a test for each.
_MAX_TESTED_CODES = 4
#: This ends the refusal of a pipeline that tells None from NaN.
NONE_ADVICE = (
    "A shipped model has one missing value, so it cannot tell None from NaN. Give the imputer "
    "missing_values=pd.NA, or turn None into NaN before fit, with X.where(X.notna(), np.nan)."
)


def exact(value: float) -> Term:
    """Return a constant that every engine gets to the last bit."""
    if math.isnan(value):
        return MISSING
    return Term("number", data=float(value), is_cheap=True, is_exact=True)


def pick(values: Floats, position: Term) -> Term:
    """Return the element of an array of finite numbers at a position, to the last bit."""
    return Term("pick", (position,), values, is_exact=True)


@dataclass(frozen=True, slots=True)
class Raw:
    """A column of the user's table, in which an imputer may have replaced some cells."""

    source: int
    #: This maps a cell of the table to the one that takes its place. None is a missing cell.
    replacements: Mapping[Any, Any] = field(default_factory=dict)
    #: Whether the column went through a step. If so, its reader may have seen numbers at fit where
    #: the user's table has booleans.
    is_after_step: bool = False


@dataclass(frozen=True, slots=True)
class Tabulated:
    """A column whose numbers are looked up by an integer code, as an encoder's output is.

    A later step, such as a scaler, is applied once to the table of numbers and not to each row.
    """

    source: int
    code: Term
    n_codes: int
    #: This maps a code to its number. All other codes have the `default`.
    values: Mapping[int, float]
    default: float

    def map(self, function: Callable[[Floats], Floats]) -> Self:
        """Return the column that results from an elementwise function of this one."""
        *values, default = function(np.array([*self.values.values(), self.default])).tolist()
        return replace(self, values=dict(zip(self.values, values, strict=True)), default=default)

    @property
    def term(self) -> Term:
        if len(self.values) <= _MAX_TESTED_CODES:
            tested, otherwise = self.values, exact(self.default)
        else:
            table = np.full(self.n_codes, self.default)
            table[list(self.values)] = list(self.values.values())
            tested = {code: table[code] for code in np.flatnonzero(~np.isfinite(table)).tolist()}
            otherwise = pick(np.where(np.isfinite(table), table, 0), self.code)
        choices = [(apply("equal", self.code, code), exact(each)) for code, each in tested.items()]
        return case(choices, otherwise)


@dataclass(frozen=True, slots=True)
class Computed:
    """A column of any other numbers."""

    source: int
    term: Term


#: The `source` of each kind is the position of the table's column that it comes from.
Column = Raw | Tabulated | Computed


@dataclass(frozen=True, eq=False, kw_only=True)
class InputSchema(Schema):
    """The schema of a pipeline's ``input`` terms, which has a column for each reading.

    If a scaler reads "age" as a number and an encoder reads it as categories, this schema has two
    columns. Both have the label "age", and its position in the user's table as their source.
    """

    #: This has the labels of the user's table, and no encodings.
    table: Schema
    sources: tuple[int, ...]
    #: In these columns of the table, the empty text was a category at fit.
    sources_with_blanks: frozenset[int]

    @cached_property
    def labels(self) -> ColumnLabels:  # type: ignore[override]
        labels = self.table.labels or range(self.table.n_columns)
        return tuple(labels[source] for source in self.sources)

    def column_name(self, index: int) -> str:
        return self.table.column_name(self.sources[index])

    def printed_name(self, index: int) -> str:
        return self.table.printed_name(self.sources[index])


class ColumnReader:
    """The maker of the terms that read a pipeline's columns. It collects the readings."""

    def __init__(self, table: Schema) -> None:
        self.table = table
        self._inputs: dict[tuple[int, bool, bytes], InputTerm] = {}
        self._encodings: dict[int, Encoding] = {}
        self._sources_with_blanks = set[int]()

    def make_input_schema(self) -> InputSchema:
        """Return the schema of all the readings so far."""
        return InputSchema(
            len(self._inputs),
            None,
            self._encodings,
            text_columns=tuple(at for at, (_, is_text, _) in enumerate(self._inputs) if is_text),
            table=self.table,
            sources=tuple(source for source, _, _ in self._inputs),
            sources_with_blanks=frozenset(self._sources_with_blanks),
        )

    def encode_by_schema(self, column: Column, schema: Schema, index: int) -> InputTerm:
        """Return a column as one of treelearn's estimators reads the one at `index`."""
        encoding = schema.encodings.get(index, PLAIN)
        if not isinstance(column, Raw):
            return self._encode(column, encoding)
        if "" in list_texts(encoding):
            self._sources_with_blanks.add(column.source)
        if index not in schema.text_columns:
            if schema.missing_columns is not None and not schema.is_complete(index):
                column = self._drop_unused_fill(column, encoding)
            return self._encode(column, encoding)
        if column.replacements:
            raise InputError(
                f"Column {self.table.column_label(column.source)} is read as free text after a "
                "SimpleImputer, which cannot be exported. Leave it out of the imputer, since the "
                "estimator takes missing text, or fit with text_features=None."
            )
        return self._read(column, encoding, is_text=True)

    def as_number(self, column: Column) -> Term:
        """Return the number in a column."""
        return self._encode(column, PLAIN) if isinstance(column, Raw) else column.term

    def match(
        self, column: Column, categories: Sequence[Any], *, saw_none: bool
    ) -> tuple[Term, int, list[int]]:
        """Match cells to categories as scikit-learn's encoders do, which is exactly.

        The result is the term of a cell's code, the number of codes, and each category's code. A
        missing cell has the code 0, and an unknown one has a code that no category has.
        """
        encoding = self._learn(column.source, categories)
        if saw_none and isinstance(column, Raw):
            column = self._drop_unused_fill(column, encoding)
        codes = (encoding.encode(_type_cells(categories)) + 1).tolist() if categories else []
        return self._encode(column, encoding).code, encoding.n_codes + 1, codes

    def find(self, column: Column, cell: Any, *, holds_text: bool) -> Term:
        """Return the condition that a column holds a cell, which is None for a missing one."""
        if isinstance(column, Raw) and (holds_text or isinstance(cell, str)):
            encoding = self._learn(column.source, [] if cell is None else [cell], holds_text=True)
            code = 0 if cell is None else int(encoding.encode(_type_cells([cell]))[0]) + 1
            return apply("equal", self._encode(column, encoding).code, code)
        number = self.as_number(column)
        return predicate("missing", number) if cell is None else apply("equal", number, exact(cell))

    def _drop_unused_fill(self, column: Raw, encoding: Encoding) -> Raw:
        """Return a column that still had missing cells at fit, without its imputer's fill.

        A ``SimpleImputer`` fills NaN but not None, so those cells were None. If the column's reader
        knows the fill, there may have been NaN too, and one missing value cannot stand for both.
        """
        replacements = dict(column.replacements)
        fill = replacements.pop(None, None)
        if fill is not None and _knows(encoding, fill):
            note = " Turn blank or stray text into NaN too, since it is read as missing."
            raise InputError(
                f"Column {self.table.column_label(column.source)} still had missing cells after "
                f"its SimpleImputer, which replaces NaN with {fill!r} but leaves None. "
                + NONE_ADVICE
                + note * getattr(encoding, "is_from_text", False)
            )
        return replace(column, replacements=replacements)

    def _learn(
        self, source: int, cells: Sequence[Any], *, holds_text: bool = False
    ) -> CategoricalEncoding:
        """Return the encoding that tells these cells, all other cells and missing ones apart."""
        texts = [cell for cell in cells if isinstance(cell, str)]
        if "" in texts:
            self._sources_with_blanks.add(source)
        holds_text = holds_text or bool(texts)
        # The empty text would be missing if it were not a category, but scikit-learn sees a value.
        encoding = CategoricalEncoding.learn(_type_cells([*cells, "" if holds_text else None]))
        # A number or a date may arrive as text, but must have exactly the category's value.
        return replace(
            encoding, matches_loosely=not holds_text, matches_float32=False, codes_unseen=True
        )

    def _read(self, column: Raw, encoding: Encoding, *, is_text: bool = False) -> InputTerm:
        """Return the reading of a column, without its replacements. Equal readings are one term."""
        if column.is_after_step:
            encoding = _allow_booleans(encoding)
        state = encoding.to_state(), getattr(encoding, "matches_float32", True)
        key = column.source, is_text, pickle.dumps(state)
        if key not in self._inputs:
            self._encodings[len(self._inputs)] = encoding
            self._inputs[key] = InputTerm("input", data=len(self._inputs))
        return self._inputs[key]

    def _encode(self, column: Column, encoding: Encoding) -> InputTerm:
        """Return the value or the category that an encoding gives to each cell of a column."""
        is_categorical = isinstance(encoding, CategoricalEncoding)
        if isinstance(encoding, CategoricalEncoding) and not len(encoding):
            return _as_category(apply("integer", 0), encoding)
        if isinstance(encoding, NumericEncoding) and encoding.kind == "empty":
            return _as_column(MISSING)
        if isinstance(column, Raw) and not column.replacements:
            return self._read(column, encoding)
        if isinstance(encoding, NumericEncoding) and len(encoding.pairs):
            raise InputError(
                f"Column {self.table.column_label(column.source)} is changed by a step, and has "
                "values that differ by less than a float64 can tell, so it cannot be exported."
            )
        if isinstance(column, Raw):
            value = self._replace_cells(column, encoding)
        elif isinstance(encoding, NumericEncoding):
            value = column.term
        elif isinstance(column, Tabulated):
            value = column.map(lambda values: _encode_cells(encoding, Numbers(values))).term
        else:
            value = _match_numbers(column.term, encoding)
        if is_categorical:
            return _as_category(apply("integer", value), encoding)  # type: ignore[arg-type]
        return _as_column(value)

    def _replace_cells(self, column: Raw, encoding: Encoding) -> Term:
        """Return the result of `_encode_cells` for a column with replacements."""
        plain = replace(column, replacements={})
        reading, choices = self._read(plain, encoding), []
        holds_text = bool(list_texts(encoding)) or getattr(encoding, "is_from_text", False)
        # Most encodings also give a missing value for a cell that they do not know.
        tells_missing = getattr(encoding, "codes_unseen", False) or (
            isinstance(encoding, NumericEncoding) and not holds_text
        )
        for old, new in column.replacements.items():
            if old is None and tells_missing:
                is_old = predicate("missing", reading)
            elif old is None and not holds_text:
                kind = getattr(encoding, "categories", encoding).kind
                is_old = predicate("missing", self._read(plain, NumericEncoding(kind)))
            else:
                is_old = self.find(plain, old, holds_text=holds_text)
            choices.append((is_old, exact(_encode_fill(encoding, new))))
        return case(choices, reading.code if isinstance(encoding, CategoricalEncoding) else reading)


def list_texts(encoding: Encoding) -> tuple[str, ...]:
    """Return the categories of an encoding that are texts."""
    own = encoding.categories if isinstance(encoding, OrdinalEncoding) else encoding
    return own.texts if isinstance(own, CategoricalEncoding) else ()


def _type_cells(cells: Sequence[Any]) -> TypedColumn:
    return infer_cell_types(read_array(object_array(list(cells))))


def _encode_cells(encoding: Encoding, cells: TypedColumn) -> Floats:
    """Return each cell's number, or its category's code plus 1, which is 0 if it is missing."""
    if isinstance(encoding, CategoricalEncoding):
        # These cells are a step's constants, which scikit-learn rounded if the table was float32.
        return replace(encoding, matches_float32=True).encode(cells).astype(np.float64) + 1
    encoded = encoding.encode(cells)
    return DenseTable(len(encoded), 1, None, {0: encoded}).column(0)


def _encode_fill(encoding: Encoding, fill: Any) -> float:
    """Return the result of `_encode_cells` for an imputer's fill."""
    try:
        return _encode_cells(encoding, _type_cells([fill])).item()
    except InputError:
        # The fill has another type than the column, so it was not used at fit.
        return _encode_cells(encoding, _type_cells([None])).item()


def _knows(encoding: Encoding, fill: Any) -> bool:
    """Return whether an encoding reads a fill as a value, and not as missing or unseen."""
    value = _encode_fill(encoding, fill)
    if isinstance(encoding, CategoricalEncoding):
        return 0 < value <= len(encoding)
    return not math.isnan(value)


def _match_numbers(number: Term, encoding: Encoding) -> Term:
    """Return the result of `_encode_cells` for a computed number, given its categories."""
    if not isinstance(encoding, CategoricalEncoding):
        raise InputError("A computed number cannot be read as an ordered category.")
    known = enumerate(encoding.pairs.real.tolist(), 1)
    choices = [(apply("equal", number, exact(value)), code) for code, value in known]
    return case([(predicate("missing", number), 0), *choices], encoding.unseen_code + 1)


def _as_column(number: Term) -> InputTerm:
    return InputTerm("column", (number,), is_kept=True)


def _as_category(code: Term, encoding: CategoricalEncoding) -> InputTerm:
    return InputTerm("category", (code,), encoding.n_codes, is_kept=True)


def _allow_booleans(encoding: Encoding) -> Encoding:
    """Return an equal encoding for which SQL also reads a column of booleans, if it may be one."""
    if isinstance(encoding, OrdinalEncoding) or encoding.kind != "number":
        return encoding
    may_be_boolean = np.isin(encoding.pairs, (0, 1)).all() and not (
        isinstance(encoding, NumericEncoding) and encoding.is_from_text
    )
    return replace(encoding, kind="boolean") if may_be_boolean else encoding
