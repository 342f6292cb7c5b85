"""Summarise a column of numbers or times as a quantile sketch, from which its bins are chosen."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import NumericEncoding
from treelearn._data.readers.columns import Kind, Numbers
from treelearn._train.losses.base import Floats
from treelearn.dask._sketch import choose_points

# The sketches of all columns have this many points together, unless one of the other two numbers
# asks for more. The more points a sketch has, the rarer a sentinel that shows in it can be.
_TOTAL_POINTS, _POINTS_PER_BIN, _MIN_POINTS = 1 << 20, 8, 2048


def count_points(n_columns: int, max_bins: int) -> int:
    """Return how many values the sketch of each column may keep."""
    return max(_TOTAL_POINTS // (n_columns + 8), _POINTS_PER_BIN * max_bins, _MIN_POINTS)


@dataclass(frozen=True)
class NumberSummary:
    """A quantile sketch: sorted distinct values, each with the weight of the rows it stands for."""

    kind: Kind
    time_zone: str | None
    has_missing: bool
    #: If float64 rounds the column's values, these are in the form of `Numbers.pairs`.
    values: NDArray[Any]
    weights: Floats
    #: The sketch keeps at most this many values.
    n_points: int

    @classmethod
    def of(cls, cells: Numbers, weights: Floats | None, n_points: int) -> Self:
        values: NDArray[Any] = cells.values if cells.residuals is None else cells.pairs()
        # Sorting comes first because it copies a column of a matrix, which is slow to read twice.
        values = np.sort(values) if weights is None else values
        is_known = ~np.isnan(values.real)
        if has_missing := not is_known.all():
            values, weights = values[is_known], None if weights is None else weights[is_known]
        if weights is not None:
            values, indices = np.unique(values, return_inverse=True)
            weights = np.bincount(indices, weights, len(values)).astype(np.float64)
        sketch = _compress(values, weights, n_points)
        return cls(cells.kind, cells.time_zone, has_missing, *sketch, n_points)

    @property
    def is_empty(self) -> bool:
        return not len(self.values)

    @property
    def numbers(self) -> Numbers:
        """Return the values as a column."""
        residuals = self.values.imag if np.iscomplexobj(self.values) else None
        return Numbers(self.values.real.astype(np.float64), self.kind, residuals, self.time_zone)

    def merge(self, other: Self) -> Self:
        values, weights = np.r_[self.values, other.values], np.r_[self.weights, other.weights]
        # A stable sort merges two sorted arrays in one pass.
        order = values.argsort(kind="stable")
        values, weights = _compress(values[order], weights[order], self.n_points)
        return replace(self, values=values, weights=weights)

    def to_encoding(self) -> NumericEncoding:
        return NumericEncoding.learn(self.numbers)


def _compress(
    values: NDArray[Any], weights: Floats | None, n_points: int
) -> tuple[NDArray[Any], Floats]:
    """Reduce sorted values to at most `n_points` distinct ones, each with a weight."""
    is_last = np.ones(len(values), bool)
    np.not_equal(values[:-1], values[1:], out=is_last[:-1])
    positions, point_weights = choose_points(is_last.view(np.uint8), weights, n_points)
    return values[positions], point_weights
