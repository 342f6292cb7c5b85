"""Derived columns together with their values on the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from treelearn._data.table import Table
from treelearn._data.training import TrainingData
from treelearn._model.features.derived import DerivedColumns, derive_columns, widen_schema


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
