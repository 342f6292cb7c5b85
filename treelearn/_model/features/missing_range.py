"""A derived column that is a copy of a numeric one, in which one number stands for missing."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from treelearn._data.schema import Schema
from treelearn._data.table import Table
from treelearn._model.features.derived import (
    Columns,
    DerivedColumns,
    Floats,
    register_derived_columns,
)
from treelearn._model.terms import MISSING, InputTerm, Term, case, gather, predicate
from treelearn._model.validation import count_categories, require


@register_derived_columns
@dataclass(frozen=True)
class MissingRange(DerivedColumns):
    """A column that is missing in (above, at_most], the range that a library reads as one number.

    This serves LightGBM's ``zero_as_missing`` and XGBoost's ``missing``.
    """

    kind = "missing_range"
    heading = "with a number for missing"

    column: int
    above: float
    at_most: float

    @property
    def sources(self) -> tuple[int, ...]:  # type: ignore[override]
        return (self.column,)

    def transform(self, table: Table) -> Columns:
        return [self._mask(table.column(self.column))]

    def transform_row(self, row: Floats) -> Floats:
        return self._mask(row[self.column : self.column + 1])

    def _mask(self, values: Floats) -> Floats:
        return np.where((values > self.above) & (values <= self.at_most), np.nan, values)

    def terms(self, inputs: Sequence[InputTerm]) -> list[Term]:
        (column,) = inputs
        tests = predicate("above", column, self.above), predicate("at_most", column, self.at_most)
        return [case([(gather("all", tests), MISSING)], column)]

    def column_name(self, index: int, source_names: Sequence[str]) -> str:
        marker = 0 if self.above < 0 <= self.at_most else self.above / 2 + self.at_most / 2
        return f"{source_names[0]} ({marker:g} is missing)"

    def check(self, schema: Schema) -> None:
        are_floats = isinstance(self.above, float) and isinstance(self.at_most, float)
        require(are_floats and self.above <= self.at_most, "a range of missing values")
        require(count_categories(schema, self.column) < 0, "a range of missing values")

    def to_state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(state["column"], state["above"], state["at_most"])
