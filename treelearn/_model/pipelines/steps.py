"""The fitted steps of a pipeline. Each turns a list of columns into another.

A step holds only data, and the names of its fields are keys of the stored format.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import PLAIN, NumericEncoding
from treelearn._data.errors import InputError
from treelearn._model.features.lookups import LookupModel
from treelearn._model.fitted import Fitted
from treelearn._model.pipelines.columns import (
    Column,
    ColumnReader,
    Computed,
    Floats,
    Raw,
    Tabulated,
    exact,
)
from treelearn._model.terms import Term, apply, case, gather
from treelearn._model.validation import is_array, is_integer_in, require


class Step(ABC):
    """The base of the steps."""

    @abstractmethod
    def trace(self, columns: Sequence[Column], reader: ColumnReader) -> list[Column]:
        """Return the columns that the step makes. Raise a ValueError if its data is unsound."""


def trace_steps(
    steps: Sequence[Step], columns: Sequence[Column], reader: ColumnReader
) -> list[Column]:
    """Return the columns that some steps make, one after another."""
    for step in steps:
        require(isinstance(step, Step), "a step")
        columns = step.trace(columns, reader)
    return list(columns)


def round_to_bits(value: Any, n_bits: float) -> Any:
    """Round an array or a term to so many significant bits, with ties to even.

    This is Veltkamp's splitting. It needs only float64 arithmetic, and SQLite has no other.
    """
    scaled = value * (2.0 ** (53 - n_bits) + 1)
    return scaled - (scaled - value)


#: For each operator of `Arithmetic`, its function of arrays and its function of terms.
_OPERATORS: dict[str, tuple[Callable[[Floats, float], Floats], Callable[[Term, Term], Term]]] = {
    "add": (np.add, Term.__add__),
    "subtract": (np.subtract, Term.__sub__),
    "multiply": (np.multiply, Term.__mul__),
    "divide": (np.divide, Term.__truediv__),
    "maximum": (np.maximum, lambda x, low: case([(apply("greater", low, x), low)], x)),
    "minimum": (np.minimum, lambda x, high: case([(apply("greater", x, high), high)], x)),
    "exp": (lambda x, rate: np.exp(x * rate), lambda x, rate: apply("exp", x * rate)),
    "round": (round_to_bits, lambda x, n_bits: round_to_bits(x, n_bits.data)),
}


@dataclass(frozen=True, eq=False)
class Arithmetic(Step):
    """One operation on each column and a constant. A scaler is a few of these."""

    operator: str
    #: There is one operand for each column, or one for all of them.
    operands: Floats

    def trace(self, columns: Sequence[Column], reader: ColumnReader) -> list[Column]:
        require(is_array(self.operands, "f8", None), "the constants of a step")
        require(self.operator != "divide" or self.operands.all(), "the constants of a step")
        require(self.operator != "round" or self.operands == 24, "the constants of a step")
        operands = np.broadcast_to(self.operands, len(columns)).tolist()
        return [self._apply(*pair, reader) for pair in zip(columns, operands, strict=True)]

    def _apply(self, column: Column, operand: float, reader: ColumnReader) -> Column:
        on_arrays, on_terms = _OPERATORS[self.operator]
        if isinstance(column, Tabulated):
            return column.map(lambda values: on_arrays(values, operand))
        return Computed(column.source, on_terms(reader.as_number(column), exact(operand)))


@dataclass(frozen=True, eq=False)
class Imputation(Step):
    """A ``SimpleImputer``."""

    #: This is the cell that is replaced. None stands for any missing cell.
    marker: Any
    fills: list[Any]
    #: These are the columns that are returned, and those for which an indicator follows them.
    kept: list[int]
    indicated: list[int]

    def trace(self, columns: Sequence[Column], reader: ColumnReader) -> list[Column]:
        require(len(self.fills) == len(columns), "the columns of an imputer")
        filled = [self._fill(columns[at], self.fills[at], reader) for at in self.kept]
        for at in self.indicated:
            holds_text = isinstance(self.fills[at], str)
            is_marked = reader.find(columns[at], self.marker, holds_text=holds_text)
            filled.append(
                Tabulated(columns[at].source, case([(is_marked, 1)], 0), 2, {1: 1.0}, 0.0)
            )
        return filled

    def _fill(self, column: Column, fill: Any, reader: ColumnReader) -> Column:
        if isinstance(column, Raw):
            earlier = column.replacements.items()
            changed = {old: fill if new == self.marker else new for old, new in earlier}
            return replace(column, replacements={self.marker: fill} | changed)
        if isinstance(self.marker, str):
            return column
        if isinstance(fill, str):
            raise InputError(
                f"A SimpleImputer puts the text {fill!r} among the numbers that come from column "
                f"{reader.table.column_label(column.source)}, which cannot be exported."
            )
        number = math.nan if fill is None else float(fill)
        if isinstance(column, Tabulated):
            marker = self.marker
            return column.map(
                lambda x: np.where(np.isnan(x) if marker is None else x == marker, number, x)
            )
        is_marked = reader.find(column, self.marker, holds_text=False)
        return Computed(column.source, case([(is_marked, exact(number))], column.term))


@dataclass(frozen=True, eq=False)
class Codebook:
    """What a ``OneHotEncoder`` or an ``OrdinalEncoder`` does with one column.

    The *result* of a cell is its ordinal code, or the position of the output that is 1, which is -1
    if none is. A result of None is an error.
    """

    categories: NDArray[Any]
    results: Floats
    missing_result: float | None
    unknown_result: float | None
    #: Whether the missing cells at fit were None, which a ``SimpleImputer`` does not fill.
    saw_none: bool
    #: This is the number of one-hot outputs, or None for one ordinal output.
    n_outputs: int | None

    def trace(self, column: Column, reader: ColumnReader) -> list[Column]:
        """Return the outputs for the column."""
        require(is_array(self.results, "f8", len(self.categories)), "the codes of an encoder")
        code, n_codes, codes = reader.match(column, list(self.categories), saw_none=self.saw_none)
        results: dict[int, Any] = dict.fromkeys(range(n_codes), self.unknown_result)
        results |= {0: self.missing_result} | dict(zip(codes, self.results.tolist(), strict=True))
        if refused := [each for each, result in results.items() if result is None]:
            is_refused = gather("any", [apply("equal", code, each) for each in refused])
            code = Term("checked", (code, is_refused), reader.table.column_label(column.source))
        known = {each: float(result) for each, result in results.items() if result is not None}
        if self.n_outputs is None:
            return [Tabulated(column.source, code, n_codes, known, 0.0)]
        require(is_integer_in(self.n_outputs, 0, n_codes + 1), "the outputs of an encoder")
        ones: dict[float, dict[int, float]] = defaultdict(dict)
        for each, result in known.items():
            ones[result][each] = 1.0
        return [
            Tabulated(column.source, code, n_codes, ones[at], 0.0) for at in range(self.n_outputs)
        ]


@dataclass(frozen=True, eq=False)
class CategoryEncoding(Step):
    """A ``OneHotEncoder`` or an ``OrdinalEncoder``."""

    codebooks: list[Codebook]

    def trace(self, columns: Sequence[Column], reader: ColumnReader) -> list[Column]:
        require([isinstance(each, Codebook) for each in self.codebooks], "an encoder")
        pairs = zip(self.codebooks, columns, strict=True)
        return [output for codebook, column in pairs for output in codebook.trace(column, reader)]


@dataclass(frozen=True, eq=False)
class TargetEncoding(Step):
    """A ``CatEncoder``."""

    encoder: Any

    def trace(self, columns: Sequence[Column], reader: ColumnReader) -> list[Column]:
        model = Fitted.of(self.encoder).model
        require(isinstance(model, LookupModel), "a CatEncoder")
        require(model.schema.n_columns == len(columns), "the columns of a CatEncoder")
        used = sorted({at for lookup in model.lookups for at in lookup.sources})
        inputs = {at: reader.encode_by_schema(columns[at], model.schema, at) for at in used}
        blocks = [
            [
                Computed(columns[lookup.sources[0]].source, replace(term, is_exact=True))
                for term in lookup.terms([inputs[at] for at in lookup.sources])
            ]
            for lookup in model.lookups
        ]
        return [
            _pass_through(columns[piece], model, piece, reader) if isinstance(piece, int) else piece
            for piece in model.arrange(blocks)
        ]


def _pass_through(column: Column, model: LookupModel, index: int, reader: ColumnReader) -> Column:
    """Return the result of `treelearn._data.passthrough.pass_through` for a column."""
    encoding = model.schema.encodings.get(index, PLAIN)
    if not isinstance(encoding, NumericEncoding):
        raise ValueError("there is a fault in the columns of a CatEncoder")
    if not (encoding.kind == "empty" or encoding.is_from_text):
        return column
    if len(encoding.pairs):
        raise InputError(
            f"Column {reader.table.column_label(column.source)} holds numbers as text that differ "
            "by less than a float64 can tell, so it cannot be exported through a CatEncoder."
        )
    return Computed(column.source, reader.encode_by_schema(column, model.schema, index))


@dataclass(frozen=True, eq=False)
class Branches(Step):
    """A ``ColumnTransformer``: steps for each of several selections, whose outputs are joined."""

    selections: list[list[int]]
    steps: list[list[Step]]

    def trace(self, columns: Sequence[Column], reader: ColumnReader) -> list[Column]:
        return [
            output
            for selection, steps in zip(self.selections, self.steps, strict=True)
            for output in trace_steps(steps, [columns[at] for at in selection], reader)
        ]
