"""Derived columns that are the scores of a linear model of the table's own columns.

The model has a few *inputs* for each column. A numeric column is clipped to a range and
standardised; its inputs are that value, its square, and whether it is missing. A categorical
column has one input for each category, after one for a missing value.
"""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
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
from treelearn._model.terms import InputTerm, Term, as_term, case, gather, predicate
from treelearn._model.validation import count_categories, is_array, require

N_NUMERIC_INPUTS = 3
# A score whose square is below this fraction of its variance counts as near 0.
_DAMPING = 0.1
# This many scales from the centre, a value adds too little to change a sum.
_NEGLIGIBLE = 1e-100


@register_derived_columns
@dataclass(frozen=True, eq=False)
class LinearScore(DerivedColumns):
    """A column for each raw score of the model: the sum of a contribution from each source."""

    kind = "linear"
    heading = "linear scores"
    can_be_missing = False

    sources: tuple[int, ...]
    #: For each source, the lowest value, the highest, the centre and the scale, or NaN four times
    #: if it is categorical.
    scalings: Floats
    #: For each source, the coefficients of its inputs, in the shape (n_scores, n_inputs).
    coefficients: Sequence[Floats]
    #: The mean and the standard deviation of each source's contribution on the training rows, in
    #: the shape (n_scores, n_sources). A score leaves the means out, and so is centred on 0.
    means: Floats
    deviations: Floats
    #: Rules print each score under this name, such as its class.
    score_names: tuple[str, ...] = ("",)

    @property
    def n_columns(self) -> int:  # type: ignore[override]
        return len(self.means)

    def contributions(self, table: Table) -> Iterator[Floats]:
        """Yield each source's part of the scores, in the shape (n_scores, n_rows)."""
        for source, scaling, own in zip(
            self.sources, self.scalings.tolist(), self.coefficients, strict=True
        ):
            values = table.column(source)
            if np.isnan(scaling[0]):
                yield own.take(np.nan_to_num(values + 1).astype(np.intp), axis=1)
                continue
            scaled = standardize(values, *scaling)
            contribution = (scaled * own[:, [1]] + own[:, [0]]) * scaled
            contribution[:, np.isnan(values)] = own[:, [2]]
            yield contribution

    def transform(self, table: Table) -> Columns:
        scores = np.repeat(self._intercepts[:, None], table.n_rows, axis=1)
        for contribution in self.contributions(table):
            scores += contribution
        return list(scores)

    def transform_row(self, row: Floats) -> Floats:
        values, (coefficients, starts) = row.take(self.sources), self._joined
        scaled = standardize(values, *self.scalings.T)
        slopes, curvatures = (coefficients.take(starts + at, axis=1, mode="clip") for at in (0, 1))
        # A category, or a missing number, contributes just the coefficient of its input.
        inputs = np.where(np.isnan(self.scalings[:, 0]), np.fmax(values + 1, 0), 2).astype(np.intp)
        constants = coefficients[:, starts + inputs]
        parts = np.where(np.isnan(scaled), constants, (scaled * curvatures + slopes) * scaled)
        return np.column_stack([self._intercepts, parts]).cumsum(axis=1)[:, -1]

    def terms(self, inputs: Sequence[InputTerm]) -> list[Term]:
        sums = [[as_term(intercept)] for intercept in self._intercepts.tolist()]
        for column, (low, high, centre, scale), own in zip(
            inputs, self.scalings.tolist(), self.coefficients, strict=True
        ):
            if np.isnan(low):
                parts = [Term("pick", (column.code,), each) for each in own]
            else:
                scaled = _standardize_term(column, low, high, centre, scale)
                is_missing = predicate("missing", column)
                parts = [
                    case([(is_missing, if_missing)], (scaled * curvature + slope) * scaled)
                    for slope, curvature, if_missing in own.tolist()
                ]
            for terms, part in zip(sums, parts, strict=True):
                terms.append(part)
        # A sum of many operands would be regrouped, and so be rounded differently.
        return [reduce(operator.add, terms) for terms in sums]

    def source_fractions(self, index: int) -> Floats:
        deviations = self.deviations[index]
        return (
            deviations / deviations.sum() if deviations.any() else super().source_fractions(index)
        )

    def row_fractions(self, table: Table) -> Iterator[Floats]:
        """Divide each score in proportion to how far each contribution is from its mean.

        Where those distances cancel, the proportions would be huge, so `source_fractions` apply.
        """
        distances = np.stack(list(self.contributions(table)), axis=2) - self.means[:, None]
        for index, parts in enumerate(distances):
            scores = parts.sum(axis=1, keepdims=True)
            damping = _DAMPING * np.square(self.deviations[index]).sum() or 1.0
            yield (parts * scores + self.source_fractions(index) * damping) / (scores**2 + damping)

    def column_name(self, index: int, source_names: Sequence[str]) -> str:
        """Name the score by the sources that move it most."""
        largest = np.argsort(-self.deviations[index], kind="stable")[:3].tolist()
        names = ", ".join(source_names[at] for at in largest) + ", ..." * (len(source_names) > 3)
        name = self.score_names[index]
        return f"linear score of ({names})" + f" for {name}" * bool(name)

    def check(self, schema: Schema) -> None:
        n_sources, n_scores = len(self.sources), self.n_columns
        is_named = all(isinstance(each, str) for each in self.score_names)
        require(is_named and len(self.score_names) == n_scores, "a linear score's names")
        require(is_array(self.scalings, "f8", n_sources, 4), "a linear score's scales")
        n_categories = count_categories(schema, list(self.sources))
        scales = self.scalings[:, 3]
        require(
            np.where(n_categories < 0, scales > 0, np.isnan(self.scalings[:, 0])),
            "a linear score's scales",
        )
        n_inputs = np.where(n_categories < 0, N_NUMERIC_INPUTS, n_categories + 1).tolist()
        shapes = [(self.means, n_sources), (self.deviations, n_sources)]
        require(len(self.coefficients) == n_sources, "a linear score's coefficients")
        for array, width in [*shapes, *zip(self.coefficients, n_inputs, strict=True)]:
            require(is_array(array, "f8", n_scores, width), "a linear score's coefficients")

    def to_state(self) -> dict[str, Any]:
        return {
            "sources": list(self.sources),
            "scalings": self.scalings,
            "coefficients": list(self.coefficients),
            "means": self.means,
            "deviations": self.deviations,
            "score_names": list(self.score_names),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        scalings, coefficients, means = state["scalings"], state["coefficients"], state["means"]
        deviations, names = state["deviations"], tuple(state["score_names"])
        return cls(tuple(state["sources"]), scalings, coefficients, means, deviations, names)

    @cached_property
    def _intercepts(self) -> Floats:
        return -self.means.sum(axis=1)

    @cached_property
    def _joined(self) -> tuple[Floats, Any]:
        """All the coefficients side by side, and the position at which each source's start."""
        widths = [each.shape[1] for each in self.coefficients]
        return np.hstack(self.coefficients), np.cumsum([0, *widths[:-1]])


def standardize(values: Floats, low: Any, high: Any, centre: Any, scale: Any) -> Floats:
    return (values.clip(low, high) - centre) / scale


def _standardize_term(column: Term, low: float, high: float, centre: float, scale: float) -> Term:
    """Return the result of `standardize` as a term."""
    choices = [(predicate("at_most", column, low), low), (predicate("above", column, high), high)]
    if centre == 0:
        # The square of a tiny value would underflow, which is an error in PostgreSQL.
        bounds = ("above", -_NEGLIGIBLE * scale), ("at_most", _NEGLIGIBLE * scale)
        choices.append((gather("all", (predicate(op, column, each) for op, each in bounds)), 0.0))
    return (case(choices, column) - centre) / scale
