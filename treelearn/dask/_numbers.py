"""Summarise a column of numbers or times as a quantile sketch, from which its bins are chosen."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import NumericEncoding
from treelearn._data.readers.columns import Kind, Numbers
from treelearn._data.weights import divide_weights
from treelearn._train.losses.base import Floats

# The sketches of all columns have this many points together, unless one of the other two numbers
# asks for more. The more points a sketch has, the rarer a sentinel that shows in it can be.
_TOTAL_POINTS, _POINTS_PER_BIN, _MIN_POINTS = 1 << 20, 8, 2048
# This many values at each end of a column are kept exactly, since most sentinels lie there.
_N_END_VALUES = 32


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
        is_known = ~np.isnan(cells.values)
        if has_missing := not is_known.all():
            values, weights = values[is_known], None if weights is None else weights[is_known]
        sketch = _compress(*_merge_equal_values(values, weights), n_points)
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
        values, weights = _compress(*_merge_equal_values(values, weights), self.n_points)
        return replace(self, values=values, weights=weights)

    def to_encoding(self) -> NumericEncoding:
        return NumericEncoding.learn(self.numbers)


def _merge_equal_values(
    values: NDArray[Any], weights: Floats | None
) -> tuple[NDArray[Any], Floats]:
    """Return the sorted distinct values, and the total weight of each."""
    if weights is None:
        distinct, counts = np.unique(values, return_counts=True)
        return distinct, counts.astype(np.float64)
    distinct, indices = np.unique(values, return_inverse=True)
    return distinct, np.bincount(indices, weights, len(distinct)).astype(np.float64)


def _compress(values: NDArray[Any], weights: Floats, n_points: int) -> tuple[NDArray[Any], Floats]:
    """Reduce sorted distinct values to at most `n_points`.

    The values at both ends and the heavy values stay as they are. The others are replaced by their
    evenly spaced quantiles, so a huge weight uses up only one point.
    """
    if len(values) <= n_points:
        return values, weights
    # The rounding in this division keeps the scale of the weights from deciding a tie below.
    light = divide_weights(weights, unit := weights.max())
    light[:_N_END_VALUES] = light[-_N_END_VALUES:] = 0
    n_free = n_points - 2 * _N_END_VALUES
    while (is_heavy := light > 2 * (spacing := light.sum() / n_free)).any():
        light[is_heavy] = 0
        n_free -= int(np.count_nonzero(is_heavy))
    n_quantiles = np.diff(np.floor(light.cumsum() / spacing + 0.5), prepend=0)
    weights = np.where(light > 0, n_quantiles * (spacing * unit), weights)
    return values[weights > 0], weights[weights > 0]
