"""What a model remembers of its training table, so that it reads later tables the same way."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import (
    PLAIN,
    CategoricalEncoding,
    Encoding,
    encoding_from_state,
    learn_encoding,
)
from treelearn._data.errors import InputError, show
from treelearn._data.readers.columns import object_array, read_array
from treelearn._data.readers.scalars import infer_cell_types
from treelearn._data.readers.sources import ColumnSource, Names, Source, open_source
from treelearn._data.table import DenseTable, Table


@dataclass(frozen=True, eq=False)
class Schema:
    """The width, the column names and the column encodings of a training table.

    A column that ``encodings`` does not list holds plain numbers, so it takes no space here.
    """

    n_columns: int
    names: Names
    encodings: Mapping[int, Encoding]

    @classmethod
    def learn(cls, source: Source, categorical_features: Any) -> tuple[Self, Table]:
        """Return the schema of a training table, and that table encoded by it."""
        n_columns = source.shape[1]
        categorical = _chosen_columns(categorical_features, n_columns, source.names)
        encodings, encoded = {}, {}
        for index in sorted({*source.columns_to_inspect(), *categorical}):
            try:
                cells = infer_cell_types(source.column(index))
                encoding = learn_encoding(cells, is_categorical=index in categorical)
            except ValueError as error:
                raise _error_in_column(error, source.names, index) from error.__cause__
            if encoding is not PLAIN:
                encodings[index] = encoding
            if encoding is not PLAIN or isinstance(source, ColumnSource):
                encoded[index] = encoding.encode(cells)
        return cls(n_columns, source.names, encodings), source.assemble(encoded)

    @cached_property
    def n_categories(self) -> NDArray[np.int32]:
        """Return each column's number of categories, or -1 if it is not categorical."""
        n_categories = np.full(self.n_columns, -1, dtype=np.int32)
        for index, encoding in self.encodings.items():
            if isinstance(encoding, CategoricalEncoding):
                n_categories[index] = len(encoding)
        return n_categories

    def column_label(self, index: int) -> str:
        """Return the quoted name of a column, or else its position, for use in a message."""
        return _label(self.names, index)

    def read(self, X: Any) -> Table:
        """Open the user's table and encode it."""
        return self.encode(open_source(X))

    def encode(self, source: Source) -> Table:
        """Encode an opened table, after checking that it has the columns seen at fit."""
        self._check_columns(source)
        encoded = {}
        for index in range(self.n_columns) if isinstance(source, ColumnSource) else self.encodings:
            try:
                cells = infer_cell_types(source.column(index))
                encoded[index] = self.encodings.get(index, PLAIN).encode(cells)
            except ValueError as error:
                raise _error_in_column(
                    error, self.names or source.names, index
                ) from error.__cause__
        return source.assemble(encoded)

    def read_cell(self, index: int, cell: Any) -> float:
        """Encode one cell as it would be in a table of one row, with NaN for missing."""
        try:
            cells = infer_cell_types(read_array(object_array([cell])))
            encoded = self.encodings.get(index, PLAIN).encode(cells)
        except ValueError as error:
            raise _error_in_column(error, self.names, index) from error.__cause__
        return float(DenseTable(1, 1, None, {0: encoded}).column(0)[0])

    def column_name(self, index: int) -> str:
        """Return the name of a column, or else "x" and its position."""
        return f"x{index}" if self.names is None else self.names[index]

    def _check_columns(self, source: Source) -> None:
        if source.shape[1] != self.n_columns:
            raise ValueError(
                f"X has {source.shape[1]} features, but the model is expecting "
                f"{self.n_columns} features as input."
            )
        if self.names and source.names and self.names != source.names:
            pairs = zip(self.names, source.names, strict=True)
            expected, found = next(pair for pair in pairs if pair[0] != pair[1])
            raise ValueError(
                "The feature names should match those that were passed during fit, in the same "
                f"order. Got {found!r} in place of {expected!r}."
            )

    def to_state(self) -> dict[str, Any]:
        return {
            "n_columns": self.n_columns,
            "names": None if self.names is None else list(self.names),
            "columns": [
                {"index": index, **encoding.to_state()}
                for index, encoding in self.encodings.items()
            ],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        names = None if state["names"] is None else tuple(state["names"])
        encodings = {column["index"]: encoding_from_state(column) for column in state["columns"]}
        return cls(state["n_columns"], names, encodings)


def _label(names: Names, index: int) -> str:
    return str(index) if names is None else repr(names[index])


def _error_in_column(error: ValueError, names: Names, index: int) -> InputError:
    return InputError(f"Cannot read column {_label(names, index)} of X. {error}")


def _chosen_columns(choice: Any, n_columns: int, names: Names) -> Collection[int]:
    """Return the columns that ``categorical_features`` makes categorical, whatever their type."""
    if choice is None or isinstance(choice, str):
        return range(n_columns if choice == "all" else 0)
    items = np.asarray(choice, dtype=object)
    problem = "it must be a flat list of column names, of positions, or of one bool per column"
    if items.ndim == 1:
        if all(isinstance(item, int | np.integer) and type(item) is not bool for item in items):
            outside = [item for item in items if not 0 <= item < n_columns]
            if not outside:
                return set(map(int, items))
            problem = f"{outside[0]} is not a position from 0 to {n_columns - 1}"
        elif all(isinstance(item, bool | np.bool_) for item in items):
            if len(items) == n_columns:
                return set(np.flatnonzero(items).tolist())
            problem = f"a mask needs one bool for each of the {n_columns} columns"
        elif all(isinstance(item, str) for item in items):
            position_of = {name: position for position, name in enumerate(names or ())}
            unknown = [item for item in items if item not in position_of]
            if not unknown:
                return {position_of[item] for item in items}
            problem = f"X has no column {show(unknown[0])}" if names else "X has no column names"
    raise InputError(f"The 'categorical_features' parameter is {show(choice)}, but {problem}.")
