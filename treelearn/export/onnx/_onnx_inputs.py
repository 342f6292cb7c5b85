"""The inputs of a model's ONNX graph: their names and types, and the arrays for a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import PLAIN, Encoding, NumericEncoding, OrdinalEncoding
from treelearn._data.errors import InputError
from treelearn._data.readers.columns import Numbers
from treelearn._data.schema import Schema
from treelearn._data.table import DenseTable, Table
from treelearn._model.pipelines.columns import InputSchema, list_texts
from treelearn._model.pipelines.evaluation import TableInputs

_NANOSECONDS = 10**9
# These are the seconds at which the years 0 and 10000 begin.
_FIRST_SECOND, _END_SECOND = -62_167_219_200, 253_402_300_800


class Inputs:
    """The inputs for a schema: strings for a column that held text at fit, and else doubles."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.text_columns = {at for at, each in schema.encodings.items() if _holds_text(each)}
        self.text_columns.update(schema.text_columns)
        #: This is the position in the user's table of each of the schema's columns.
        self.sources: Sequence[int] = range(schema.n_columns)
        self.table = schema
        if isinstance(schema, InputSchema):
            self.sources, self.table = schema.sources, schema.table
        #: Whether all columns form one input, which is a matrix.
        self.is_matrix = self.table.names is None and not self.text_columns
        self.names = ["X"]
        if not self.is_matrix:
            self.names = list(map(schema.column_name, range(schema.n_columns)))
        #: In these columns the empty text stands for a missing one, although it has a code.
        self.blank_is_missing = set[int]()
        if "" in self.names:
            raise InputError("An ONNX input cannot have an empty name. Rename that column.")

    def feed(self, table: Table) -> dict[str, NDArray[Any]]:
        """Return the arrays from which the graph reads the values and the codes of a table."""
        if not self.is_matrix:
            return {name: self._feed_column(table, at) for at, name in enumerate(self.names)}
        matrix = np.empty((table.n_rows, table.n_columns))
        for at in range(table.n_columns):
            matrix[:, at] = self._decode(at, table.column(at))
        return {"X": matrix}

    def _feed_column(self, table: Table, index: int) -> NDArray[Any]:
        if index not in self.schema.text_columns:
            return self._decode(index, table.column(index))
        assert isinstance(table, DenseTable)
        texts, encoding = table.texts[index], self.schema.encodings[index]
        if "" not in getattr(encoding, "texts", ()):
            return texts
        # The empty text is a category here, so a missing one needs another text without words.
        blank = "\t" * (1 + max(map(len, encoding.texts)))  # type: ignore[union-attr]
        return np.where((texts == "") & np.isnan(table.column(index)), blank, texts)

    def _decode(self, index: int, values: NDArray[np.float64]) -> NDArray[Any]:
        encoding = self.schema.encodings.get(index, PLAIN)
        if isinstance(encoding, NumericEncoding):
            if not encoding.is_from_text:
                return values
            with self.schema.naming_column(index):
                return _spell(encoding, values)
        codes = np.nan_to_num(values, nan=-1).astype(np.intp)
        if isinstance(encoding, OrdinalEncoding):
            codes, encoding = np.r_[encoding.order, -1][codes], encoding.categories
        if not encoding.texts:
            known = encoding.pairs.real
            unseen = np.setdiff1d(np.arange(len(known) + 1), known)[0]
            return np.r_[known, unseen, np.nan][codes]
        missing = encoding.make_placeholder("missing") if "" in encoding.texts else ""
        texts = [*encoding.texts, encoding.make_placeholder("unseen"), missing]
        # The graph refuses a column that has both numbers and text, if a tree reads it.
        return np.array([*[missing] * len(encoding.pairs), *texts], object)[codes]


class PipelineInputs(Inputs):
    """The inputs for a pipeline, which may read a column of the table several times, or never."""

    schema: InputSchema

    def __init__(self, schema: InputSchema) -> None:
        super().__init__(schema)
        if not schema.n_columns:
            raise InputError("This pipeline reads no column, but an ONNX graph needs an input.")
        self.readings_of: dict[int, list[int]] = {}
        for at, source in enumerate(self.sources):
            self.readings_of.setdefault(source, []).append(at)
            if (at in self.text_columns) != (self.readings_of[source][0] in self.text_columns):
                raise InputError(
                    f"ONNX cannot take column {schema.column_label(at)}, which the pipeline reads "
                    "both as text and as numbers."
                )
            if "" in list_texts(schema.encodings[at]) and source not in schema.sources_with_blanks:
                self.blank_is_missing.add(at)

    def feed_cells(self, X: Any) -> dict[str, NDArray[Any]]:
        """Return the arrays for the user's table, after checking it as ``predict`` does."""
        table = TableInputs(self.schema, X)
        arrays = {
            source: self._feed_cells(table, each) for source, each in self.readings_of.items()
        }
        if not self.is_matrix:
            return {self.table.column_name(source): each for source, each in arrays.items()}
        matrix = np.full((table.n_rows, self.table.n_columns), np.nan)
        for source, each in arrays.items():
            matrix[:, source] = each
        return {"X": matrix}

    def _feed_cells(self, table: TableInputs, readings: list[int]) -> NDArray[Any]:
        """Return one column's cells as they are, if they have the type of its input."""
        values, first = [table.column(at) for at in readings], readings[0]
        cells = table.cells(first)
        if isinstance(cells, Numbers) or not cells.texts:
            if first in self.text_columns:
                return self._decode(first, values[0])
            numbers = cells if isinstance(cells, Numbers) else cells.as_numbers()
            return numbers.values.astype(np.float64)
        if first not in self.text_columns or not cells.numbers.is_empty():
            return self._decode(first, values[0])
        known = [text for at in readings for text in list_texts(self.schema.encodings[at])]
        # No category matches this text, and it has no words.
        unseen = "\t" * (1 + max(map(len, known), default=0))
        texts, missing = list(cells.texts), ""
        if self.sources[first] in self.schema.sources_with_blanks:
            has_words = not set(readings).isdisjoint(self.schema.text_columns)
            missing = unseen if has_words else "(missing)"
        elif not self.blank_is_missing.isdisjoint(readings):
            texts = [text or unseen for text in texts]
        return np.array([*texts, missing], object)[cells.recode_rows(np.arange(len(texts)), -1)]


def _holds_text(encoding: Encoding) -> bool:
    if isinstance(encoding, NumericEncoding):
        return encoding.is_from_text
    return bool((encoding.categories if isinstance(encoding, OrdinalEncoding) else encoding).texts)


def _spell(encoding: NumericEncoding, values: NDArray[np.float64]) -> NDArray[np.object_]:
    """Return numbers or times as the texts that the graph reads as exactly those values."""
    is_known = ~np.isnan(values)
    distinct, positions = np.unique(values[is_known], return_inverse=True)
    if encoding.kind == "number":
        spelled = list(map(repr, distinct.tolist()))
    else:
        if ((distinct < _FIRST_SECOND) | (distinct >= _END_SECOND)).any():
            raise InputError("The graph reads it as text, which holds only the years 0 to 9999.")
        whole = np.floor(distinct)
        fractions = np.rint((distinct - whole) * _NANOSECONDS).astype(np.int64).tolist()
        start = len("1970-01-01T") * (encoding.kind == "time")
        zone = "Z" * (encoding.kind == "instant")
        moments = np.datetime_as_string(whole.astype(np.int64).astype("M8[s]")).tolist()
        spelled = [
            f"{moment[start:]}.{fraction:09}{zone}"
            for moment, fraction in zip(moments, fractions, strict=True)
        ]
    texts = np.full(len(values), "", object)
    texts[is_known] = np.array(spelled, object)[positions]
    return texts
