"""Group weighted rows by their predictions, and tabulate scores and calibration."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treelearn.export.text._formatting import format_amount
from treelearn.export.text._sections import Listing, Section, format_fraction, format_numbers

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]

_MAX_GROUPS, _ROWS_PER_GROUP = 10, 20


@dataclass(frozen=True, slots=True)
class Score:
    """One measure of a model, beside that of a baseline which predicts a constant."""

    name: str
    of_model: float
    of_baseline: float
    #: Whether the size of the score depends on the unit of the target.
    has_unit: bool = False

    def format(self) -> list[str]:
        """Return the two numbers as text."""
        both = [self.of_model, self.of_baseline]
        if self.has_unit:
            return format_numbers(both, min(filter(None, both), default=0))
        return list(map(format_fraction, both))


@dataclass(frozen=True, slots=True)
class OutputEvaluation:
    """The scores of one output, and the sections that look at its errors."""

    scores: Sequence[Score]
    #: This completes the sentence "The baseline predicts ...".
    baseline: str
    sections: Sequence[Section]


def find_quantiles(values: Floats, weights: Floats, levels: ArrayLike) -> Floats:
    """Return for each level the lowest value that has so much of the weight at or below it."""
    order = np.argsort(values)
    totals = weights[order].cumsum()
    return values[order[totals.searchsorted(np.multiply(levels, totals[-1]))]]


def group_by_prediction(predicted: Floats, weights: Floats) -> list[Rows]:
    """Return up to ten groups of rows of about equal weight, in ascending order of prediction.

    Rows with equal predictions stay together. A small table gets fewer groups.
    """
    n_groups = min(max(len(predicted) // _ROWS_PER_GROUP, 2), _MAX_GROUPS)
    distinct, groups = np.unique(predicted, return_inverse=True)
    if len(distinct) > n_groups:
        totals = np.bincount(groups, weights / weights.sum())
        middles = totals.cumsum() - totals / 2
        groups = np.minimum(middles * n_groups, n_groups - 1).astype(np.intp)[groups]
    return [np.flatnonzero(groups == each) for each in np.unique(groups)]


def average_groups(values: NDArray[Any], weights: Floats) -> Callable[[Rows], float]:
    """Return a function that gives the weighted mean of the values in some rows."""
    return lambda rows: float(np.average(values[rows], weights=weights[rows]))


def tabulate_calibration(
    note: str,
    predicted: Floats,
    weights: Floats,
    observe: Callable[[Rows], float],
    *,
    has_unit: bool,
) -> Section:
    """Return the mean prediction of each group of rows, beside what `observe` finds in it."""
    groups, mean_prediction = (
        group_by_prediction(predicted, weights),
        average_groups(predicted, weights),
    )
    points = [(mean_prediction(rows), observe(rows)) for rows in groups]
    texts = format_numbers(points) if has_unit else list(map(format_fraction, np.ravel(points)))
    sizes = [format_amount(weights[rows].sum()) for rows in groups]
    rows = list(zip(texts[::2], texts[1::2], sizes, strict=True))
    return Section("Calibration", note, [Listing(["predicted", "observed", "rows"], rows)], points)
