"""What a model remembers of its training table, so that it reads later tables the same way."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treelearn._data.column_labels import (
    ColumnLabels,
    are_positions,
    as_names,
    as_plain_labels,
    check_same_labels,
    column_locator,
)
from treelearn._data.encodings import (
    PLAIN,
    CategoricalEncoding,
    Encoding,
    NumericEncoding,
    TypedColumn,
    encoding_from_state,
    learn_encoding,
    read_free_text,
)
from treelearn._data.errors import InputError, show
from treelearn._data.readers.columns import object_array, read_array
from treelearn._data.readers.scalars import infer_cell_types
from treelearn._data.readers.sources import ColumnSource, Source, SparseSource, open_source
from treelearn._data.table import DenseTable, Table

# Arrow and Parquet keep an unnamed pandas index in a column whose name starts with this. Row
# numbers are no feature, and in a sorted table they would give away the target.
_STORED_INDEX = "__index_level_"


@dataclass(frozen=True, eq=False)
class Schema:
    """The width, the column names and the column encodings of a training table.

    A column that ``encodings`` does not list holds plain numbers, so it takes no space here.
    """

    n_columns: int
    names: tuple[str, ...] | None
    encodings: Mapping[int, Encoding]
    #: These are the labels of the columns if they are not all strings, and so are not `names`.
    other_labels: ColumnLabels = None
    #: Whether a column of numbers or dates reads them from text too. In format 1, it does not.
    parses_text: bool = True
    #: These columns hold free text. `free_text` explains how they are encoded.
    text_columns: tuple[int, ...] = ()
    #: These columns, in ascending order, had a missing cell in some fit. Derived columns are
    #: numbered after the table's own. None means that this is not known, as in format 1.
    missing_columns: NDArray[np.int32] | None = None

    @classmethod
    def learn(cls, source: Source, categorical_features: Any) -> tuple[Self, Table]:
        """Return the schema of a training table, and that table encoded by it.

        All text is categorical here. `ordering.finalize_encodings` then decides what is parsed.
        """
        n_columns, names = source.shape[1], as_names(source.labels)
        categorical = choose_columns(
            "categorical_features", categorical_features, n_columns, source.labels
        )
        encodings, encoded = {}, {}
        for index in sorted({*source.columns_to_inspect(), *categorical}):
            try:
                cells = infer_cell_types(source.column(index))
                encoding = learn_encoding(cells, is_categorical=index in categorical)
            except ValueError as error:
                raise _error_in_column(error, source.labels, index) from error.__cause__
            if names and names[index].startswith(_STORED_INDEX) and index not in categorical:
                encoding = NumericEncoding("empty")
            if encoding is not PLAIN:
                encodings[index] = encoding
            if encoding is not PLAIN or isinstance(source, ColumnSource):
                encoded[index] = encoding.encode(cells)
        other_labels, table = (
            None if names else as_plain_labels(source.labels),
            source.assemble(encoded),
        )
        missing = np.flatnonzero(table.find_missing_columns()).astype(np.int32)
        return cls(n_columns, names, encodings, other_labels, missing_columns=missing), table

    def with_missing(self, columns: ArrayLike) -> Self:
        """Return the schema that knows that these columns had missing cells too."""
        if self.missing_columns is None:
            return self
        missing = np.union1d(self.missing_columns, columns).astype(np.int32)
        is_same = len(missing) == len(self.missing_columns)
        return self if is_same else replace(self, missing_columns=missing)

    def is_complete(self, index: int) -> bool:
        """Return whether a column is known to have had no missing cell in training."""
        return self.missing_columns is not None and index not in self._missing_set

    @cached_property
    def _missing_set(self) -> frozenset[int]:
        return frozenset(() if self.missing_columns is None else self.missing_columns.tolist())

    @property
    def labels(self) -> ColumnLabels:
        """Return the labels of the columns, of whatever type, or None if the table had none."""
        return self.names or self.other_labels

    @cached_property
    def n_categories(self) -> NDArray[np.int32]:
        """Return each column's number of category codes, or -1 if it is not categorical."""
        n_categories = np.full(self.n_columns, -1, dtype=np.int32)
        for index, encoding in self.encodings.items():
            if isinstance(encoding, CategoricalEncoding):
                n_categories[index] = encoding.n_codes
        return n_categories

    def column_label(self, index: int) -> str:
        """Return the quoted name of a column, or else its position, for use in a message."""
        return _label(self.labels, index)

    @contextmanager
    def naming_column(self, index: int) -> Iterator[None]:
        """Add the name of a column to any ValueError that is raised within the context."""
        try:
            yield
        except ValueError as error:
            raise _error_in_column(error, self.labels, index) from error.__cause__

    def read(self, X: Any) -> Table:
        """Open the user's table and encode it.

        Wrappers such as MAPIE try out a model on one row of float zeros. If the columns are not all
        numbers, that row can hold no real values, and is read as a row of missing ones.
        """
        try:
            return self.encode(open_source(X))
        except InputError:
            if not _is_row_of_zeros(X):
                raise
            return self.encode(open_source(np.full_like(X, np.nan)))

    def encode(self, source: Source) -> Table:
        """Encode an opened table, after checking that it has the columns seen at fit."""
        self._check_columns(source)
        if self.text_columns and isinstance(source, SparseSource):
            label = self.column_label(self.text_columns[0])
            raise InputError(f"Column {label} held text at fit, so X cannot be a sparse matrix.")
        encoded, texts = {}, {}
        for index in range(self.n_columns) if isinstance(source, ColumnSource) else self.encodings:
            try:
                cells = infer_cell_types(source.column(index))
                encoded[index] = self._encode_column(index, cells)
                if index in self.text_columns:
                    texts[index] = read_free_text(cells)
            except ValueError as error:
                labels = self.labels or source.labels
                raise _error_in_column(error, labels, index) from error.__cause__
        table = source.assemble(encoded)
        return replace(table, texts=texts) if texts and isinstance(table, DenseTable) else table

    def read_cell(self, index: int, cell: Any) -> float:
        """Encode one cell as it would be in a table of one row, with NaN for missing."""
        with self.naming_column(index):
            encoded = self._encode_column(index, _type_cell(cell))
        return float(DenseTable(1, 1, None, {0: encoded}).column(0)[0])

    def read_text(self, index: int, cell: Any) -> str:
        """Return one cell of a column of free text, as it would be in a table of one row."""
        with self.naming_column(index):
            return read_free_text(_type_cell(cell))[0]

    def column_name(self, index: int) -> str:
        """Return the name of a column, or else "x" and its position."""
        return f"x{index}" if self.names is None else self.names[index]

    def printed_name(self, index: int) -> str:
        """Return a column's label as text, or "x" and its position if labels are just positions."""
        return f"x{index}" if self._printed_labels is None else str(self._printed_labels[index])

    @cached_property
    def _printed_labels(self) -> ColumnLabels:
        return None if are_positions(self.labels) else self.labels

    def _encode_column(self, index: int, cells: TypedColumn) -> NDArray[Any]:
        encoding = self.encodings.get(index, PLAIN)
        if isinstance(encoding, NumericEncoding):
            return encoding.encode(cells, parses_text=self.parses_text)
        return encoding.encode(cells)

    def _check_columns(self, source: Source) -> None:
        if source.shape[1] != self.n_columns:
            raise ValueError(
                f"X has {source.shape[1]} features, but the model is expecting "
                f"{self.n_columns} features as input."
            )
        check_same_labels(self.labels, source.labels, were_names=self.names is not None)

    def to_state(self) -> dict[str, Any]:
        return {
            "n_columns": self.n_columns,
            "names": None if self.names is None else list(self.names),
            "other_labels": None if self.other_labels is None else list(self.other_labels),
            "parses_text": self.parses_text,
            "text_columns": list(self.text_columns),
            "missing_columns": self.missing_columns,
            "columns": [
                {"index": index, **encoding.to_state()}
                for index, encoding in self.encodings.items()
            ],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        names = None if state["names"] is None else tuple(state["names"])
        encodings = {column["index"]: encoding_from_state(column) for column in state["columns"]}
        # Format 1 has none of the next four keys.
        labels = None if state.get("other_labels") is None else tuple(state["other_labels"])
        parses_text, text_columns = state.get("parses_text", False), state.get("text_columns", ())
        n_columns, missing = state["n_columns"], state.get("missing_columns")
        return cls(n_columns, names, encodings, labels, parses_text, tuple(text_columns), missing)


def _type_cell(cell: Any) -> TypedColumn:
    return infer_cell_types(read_array(object_array([cell])))


def _is_row_of_zeros(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.dtype.kind == "f" and X.shape[:1] == (1,) and not X.any()


def _label(labels: ColumnLabels, index: int) -> str:
    return str(index) if labels is None else repr(labels[index])


def _error_in_column(error: ValueError, labels: ColumnLabels, index: int) -> InputError:
    return InputError(f"Cannot read column {_label(labels, index)} of X. {error}")


def choose_columns(
    parameter: str, choice: Any, n_columns: int, labels: ColumnLabels
) -> Collection[int]:
    """Return the columns that a parameter selects by names, positions, a mask or "all"."""
    if choice is None or isinstance(choice, str):
        return range(n_columns if choice == "all" else 0)
    items = choice if isinstance(choice, list | tuple) else np.asarray(choice, object).tolist()
    if not isinstance(items, list | tuple) or any(isinstance(item, list) for item in items):
        problem = "it must be a flat list of column names, of positions, or of one bool per column"
    elif not items or not all(isinstance(item, bool | np.bool_) for item in items):
        return set(map(column_locator(parameter, labels, n_columns), items))
    elif len(items) == n_columns:
        return set(np.flatnonzero(items).tolist())
    else:
        problem = f"a mask needs one bool for each of the {n_columns} columns"
    raise InputError(f"The {parameter!r} parameter is {show(choice)}, but {problem}.")
