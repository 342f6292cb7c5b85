"""Derived columns together with their values on the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from treelearn._data.table import DenseTable, Table
from treelearn._data.training import TrainingData
from treelearn._model.features.derived import DerivedColumns, derive_columns, widen_schema
from treelearn._runtime.threads import map_on_threads

_BLOCK_ROWS = 16_384


@dataclass(frozen=True, slots=True)
class DerivedFeatures:
    #: The model stores these, and applies them to new rows.
    definitions: tuple[DerivedColumns, ...]
    #: Trees are grown on these values. They differ from what the definitions would give wherever
    #: a row would otherwise see its own label.
    columns: tuple[NDArray[np.floating], ...]

    @classmethod
    def apply(cls, definitions: Sequence[DerivedColumns], table: Table) -> "DerivedFeatures":
        """Give the training rows the same values as new rows would get."""
        wide = derive_columns(table, definitions)
        return cls(
            tuple(definitions), tuple(map(wide.column, range(table.n_columns, wide.n_columns)))
        )

    @classmethod
    def apply_in_blocks(
        cls, definitions: Sequence[DerivedColumns], table: Table, n_threads: int
    ) -> "DerivedFeatures":
        """Do the work of `apply` for columns of float64, on blocks of rows that fit the cache."""
        if table.n_rows <= _BLOCK_ROWS or not definitions or not isinstance(table, DenseTable):
            return cls.apply(definitions, table)
        columns = np.empty((sum(each.n_columns for each in definitions), table.n_rows))

        def fill(start: int) -> None:
            stop = min(start + _BLOCK_ROWS, table.n_rows)
            block = cls.apply(definitions, table.take(np.arange(start, stop)))
            np.stack(block.columns, out=columns[:, start:stop])

        map_on_threads(fill, range(0, table.n_rows, _BLOCK_ROWS), n_threads)
        return cls(tuple(definitions), tuple(columns))

    def __add__(self, other: "DerivedFeatures") -> "DerivedFeatures":
        return DerivedFeatures(self.definitions + other.definitions, self.columns + other.columns)

    def split(self) -> list["DerivedFeatures"]:
        """Return each definition by itself, with its columns."""
        columns = iter(self.columns)
        return [
            DerivedFeatures((each,), tuple(islice(columns, each.n_columns)))
            for each in self.definitions
        ]

    def take(self, rows: NDArray[np.integer]) -> "DerivedFeatures":
        return replace(self, columns=tuple(column[rows] for column in self.columns))

    def append_to(self, data: TrainingData) -> TrainingData:
        """Return the training data with the derived columns after its own."""
        if not self.definitions:
            return data
        schema = widen_schema(data.schema, self.definitions)
        return replace(data, table=data.table.append(self.columns), schema=schema)


NO_FEATURES = DerivedFeatures((), ())


def name_scores(data: TrainingData, n_scores: int) -> list[str]:
    """Return the name that rules print for each raw score, which is empty if there is only one."""
    if n_scores == 1:
        return [""]
    if data.labels is None or len(data.labels.classes) > 1:
        return [f"output {index}" for index in range(n_scores)]
    return [f"class {label}" for label in data.labels.classes[0]]
