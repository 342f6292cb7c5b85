"""A derived column that says how rare a row's categories and missing values are.

Each source has a *slot* for a missing cell, followed by one for each category. A numeric source has
one slot for all its numbers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import starts_of
from treelearn._data.schema import Schema
from treelearn._data.table import Table
from treelearn._model.features.derived import (
    Columns,
    DerivedColumns,
    Floats,
    register_derived_columns,
)
from treelearn._model.terms import InputTerm, Term, case, predicate, total
from treelearn._model.validation import count_categories, is_array, require


@register_derived_columns
@dataclass(frozen=True, eq=False)
class Rarity(DerivedColumns):
    """The sum of the points of a row's cells. Points are whole, so every engine adds them alike."""

    kind = "rarity"
    can_be_missing = False

    sources: tuple[int, ...]
    #: For each source, the number of its category codes, or 1 if it is numeric.
    n_codes: NDArray[np.int32]
    #: The points of each slot, source after source. A number has none.
    points: NDArray[np.uint8]
    #: For each source, the mean of its points on the training rows.
    means: Floats

    def transform(self, table: Table) -> Columns:
        sums = np.zeros(table.n_rows)
        for _, points in self._list_points(table):
            sums += points
        return [sums]

    def transform_row(self, row: Floats) -> Floats:
        slots = self._starts[:-1] + find_slots(row.take(self._sources), self.n_codes)
        return self.points.take(slots).sum(dtype=np.float64, keepdims=True)

    def terms(self, inputs: Sequence[InputTerm]) -> list[Term]:
        parts = []
        for column, own in zip(inputs, np.split(self.points, self._starts[1:-1]), strict=True):
            if len(own) > 2:
                parts.append(Term("pick", (column.code,), own.astype(np.float64)))
            else:
                parts.append(case([(predicate("missing", column), float(own[0]))], 0.0))
        return [total(parts)]

    def source_fractions(self, index: int) -> Floats:
        means = self.means
        return means / means.sum() if means.any() else super().source_fractions(index)

    def row_fractions(self, table: Table) -> Iterator[Floats]:
        """Divide a row's rarity by its cells' points, or by `source_fractions` if it has none."""
        points = np.zeros((table.n_rows, len(self.sources)))
        for position, own in self._list_points(table):
            points[:, position] = own
        points[~points.any(axis=1)] = self.source_fractions(0)
        yield points / points.sum(axis=1, keepdims=True)

    def column_name(self, index: int, source_names: Sequence[str]) -> str:
        return "rarity of the row"

    def equals(self, other: Any) -> bool:
        """Return whether another derived column gives every row the same value."""
        is_alike = isinstance(other, Rarity) and self.sources == other.sources
        return is_alike and np.array_equal(self.points, other.points)

    def check(self, schema: Schema) -> None:
        n_codes = count_categories(schema, list(self.sources)).clip(min=1)
        require(is_array(self.n_codes, "i4", len(n_codes)), "the categories of the rarity")
        require(self.n_codes == n_codes, "the categories of the rarity")
        require(is_array(self.points, "u1", int(self._starts[-1])), "the points of the rarity")
        require(is_array(self.means, "f8", len(n_codes)), "the means of the rarity")

    def to_state(self) -> dict[str, Any]:
        return {
            "sources": list(self.sources),
            "n_codes": self.n_codes,
            "points": self.points,
            "means": self.means,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(tuple(state["sources"]), state["n_codes"], state["points"], state["means"])

    def _list_points(self, table: Table) -> Iterator[tuple[int, NDArray[np.uint8]]]:
        """Yield a source's position and its rows' points, unless it has only numbers."""
        has_points = (self.n_codes > 1) | table.find_missing_columns()[self._sources]
        for position in np.flatnonzero(has_points).tolist():
            slots = find_slots(table.column(self.sources[position]), self.n_codes[position])
            yield position, self.points[self._starts[position] :].take(slots)

    @cached_property
    def _sources(self) -> NDArray[np.intp]:
        return np.array(self.sources, np.intp)

    @cached_property
    def _starts(self) -> NDArray[np.int64]:
        return starts_of(self.n_codes + 1)


def find_slots(values: Floats, n_codes: Any) -> NDArray[np.intp]:
    """Return the slot of each cell within its source."""
    return np.fmax(np.minimum(np.maximum(values + 1, 1), n_codes), 0).astype(np.intp)
