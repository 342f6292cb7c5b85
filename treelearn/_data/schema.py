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
from treelearn._data.readers.scalars import interpret
from treelearn._data.readers.sources import ColumnSource, Names, Source, open_source
from treelearn._data.table import DenseTable, Table


@dataclass(frozen=True, eq=False)
class Schema:
    """Columns that are not in ``encodings`` are plain numbers, and cost nothing here."""

    n_columns: int
    names: Names
    encodings: Mapping[int, Encoding]

    @classmethod
    def learn(cls, source: Source, categorical_features: Any) -> tuple[Self, Table]:
        """The schema of a training table, and that table encoded by it."""
        n_columns = source.shape[1]
        categorical = _chosen_columns(categorical_features, n_columns, source.names)
        encodings, encoded = {}, {}
        for index in sorted({*source.doubtful_columns(), *categorical}):
            try:
                cells = interpret(source.column(index))
                encoding = learn_encoding(cells, is_categorical=index in categorical)
            except ValueError as error:
                raise _in_column(error, source.names, index) from error.__cause__
            if encoding is not PLAIN:
                encodings[index] = encoding
            if encoding is not PLAIN or isinstance(source, ColumnSource):
                encoded[index] = encoding.encode(cells)
        return cls(n_columns, source.names, encodings), source.assemble(encoded)

    @cached_property
    def n_categories(self) -> NDArray[np.int32]:
        """For each column, its number of categories, or -1 if it is ordered."""
        n_categories = np.full(self.n_columns, -1, dtype=np.int32)
        for index, encoding in self.encodings.items():
            if isinstance(encoding, CategoricalEncoding):
                n_categories[index] = len(encoding)
        return n_categories

    def column_label(self, index: int) -> str:
        """The quoted name of a column, or else its position."""
        return _label(self.names, index)

    def read(self, X: Any) -> Table:
        return self.encode(open_source(X))

    def encode(self, source: Source) -> Table:
        self._check_columns(source)
        encoded = {}
        for index in range(self.n_columns) if isinstance(source, ColumnSource) else self.encodings:
            try:
                cells = interpret(source.column(index))
                encoded[index] = self.encodings.get(index, PLAIN).encode(cells)
            except ValueError as error:
                raise _in_column(error, self.names or source.names, index) from error.__cause__
        return source.assemble(encoded)

    def read_cell(self, index: int, cell: Any) -> float:
        """As a column of that one cell is read, with NaN for missing."""
        try:
            cells = interpret(read_array(object_array([cell])))
            encoded = self.encodings.get(index, PLAIN).encode(cells)
        except ValueError as error:
            raise _in_column(error, self.names, index) from error.__cause__
        return float(DenseTable(1, 1, None, {0: encoded}).column(0)[0])

    def column_name(self, index: int) -> str:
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


def _in_column(error: ValueError, names: Names, index: int) -> InputError:
    return InputError(f"Cannot read column {_label(names, index)} of X. {error}")


def _chosen_columns(choice: Any, n_columns: int, names: Names) -> Collection[int]:
    """The positions that ``categorical_features`` makes categorical, whatever their type."""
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
