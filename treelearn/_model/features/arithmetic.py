"""A derived column that is a sum, a product or a ratio of two numeric columns."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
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
from treelearn._model.terms import MISSING, InputTerm, Term, apply, case, gather, predicate
from treelearn._model.validation import count_categories, require

OPERATORS = ("+", "*", "/")
#: An operand beyond the first size is missing, and one below the second is 0. No result can then
#: overflow or underflow, which some SQL engines treat as an error.
LARGEST, SMALLEST = 1e100, 1e-100


@register_derived_columns
@dataclass(frozen=True)
class Arithmetic(DerivedColumns):
    """``a + factor * b``, ``a * b`` or ``a / b``, which is missing if `b` is 0."""

    kind = "arithmetic"
    heading = "arithmetic"

    sources: tuple[int, int]
    operator: str
    #: Only a sum has a factor. A difference is a sum whose factor is -1.
    factor: float = 1.0

    def combine(self, first: Floats, second: Floats) -> Floats:
        """Return the column, given its two sources as `read_operand` returns them."""
        if self.operator == "+":
            return first + self.factor * second
        return first * second if self.operator == "*" else first / np.where(second, second, np.nan)

    def transform(self, table: Table) -> Columns:
        return next(self.transform_each([self], table))

    @classmethod
    def transform_each(cls, items: Sequence[Self], table: Table) -> Iterator[Columns]:
        read = cache(lambda column: read_operand(table.column(column)))
        return ([item.combine(*map(read, item.sources))] for item in items)

    def transform_row(self, row: Floats) -> Floats:
        first, second = read_operand(row.take(self.sources))[:, None]
        return self.combine(first, second)

    def terms(self, inputs: Sequence[InputTerm]) -> list[Term]:
        first, second = map(_operand_term, inputs)
        if self.operator == "+":
            return [first + second * self.factor]
        if self.operator == "*":
            return [first * second]
        return [first / case([(apply("equal", second, 0.0), MISSING)], second)]

    def column_name(self, index: int, source_names: Sequence[str]) -> str:
        first, second = source_names
        if self.operator != "+":
            return f"{first} {self.operator} {second}"
        factor = "" if abs(self.factor) == 1 else f"{abs(self.factor):g} * "
        return f"{first} {'+' if self.factor > 0 else '-'} {factor}{second}"

    def check(self, schema: Schema) -> None:
        require(len(self.sources) == 2 and self.operator in OPERATORS, "an arithmetic column")
        require(isinstance(self.factor, float) and math.isfinite(self.factor), "its factor")
        require(count_categories(schema, list(self.sources)) < 0, "its operands")

    def to_state(self) -> dict[str, Any]:
        return {"sources": list(self.sources), "operator": self.operator, "factor": self.factor}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(tuple(state["sources"]), state["operator"], state["factor"])


def read_operand(values: Floats) -> Floats:
    """Return values with those beyond `LARGEST` missing, and those below `SMALLEST` set to 0."""
    sizes = np.abs(values)
    return np.where(sizes <= SMALLEST, 0, np.where(sizes <= LARGEST, values, np.nan))


def _operand_term(column: InputTerm) -> Term:
    def is_within(size: float) -> Term:
        lowest = predicate("above", column, math.nextafter(-size, -math.inf))
        return gather("all", [lowest, predicate("at_most", column, size)])

    return case([(is_within(SMALLEST), 0.0), (is_within(LARGEST), column)], MISSING)
