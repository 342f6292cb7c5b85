"""Decide from the neighbours of a few random rows whether a table has near-copies.

Any real table has some rows that lie close together, and a model may rightly learn from them. They
count as near-copies only if most rows have them, or if they give away each other's targets.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from treelearn._data.sampling.neighbours import Neighbours, SortedRows
from treelearn._data.sampling.sketches import Sketch
from treelearn._data.training import TrainingData

# A screening looks at this many rows in each of this many orders.
_N_SCREENED, _N_ORDERS = 64, 3
# It needs this many *hits*. A hit is a row whose gap is this surprising, and whose close rows are
# nearer to it than a typical row's outsider is.
_MIN_HITS, _MIN_SURPRISE = 8, 5.0
# Near-copies may differ freely in this many columns, if they are close in half and at least three.
_IGNORED_COUNTS, _MIN_CLOSE_COLUMNS = (1, 2, 4, 8), 3
# Close rows leak if they remove this fraction of the error of predicting each row by its outsider,
# and if that gain is this many standard errors above 0.
_MIN_LEAKED_FRACTION, _MIN_Z_SCORE = 0.1, 2.5
# A group holds at most this fraction of its class, and this fraction of the table.
_MAX_CLASS_FRACTION, _MAX_TABLE_FRACTION = 1 / 3, 1 / 8


@dataclass(frozen=True, slots=True)
class Screening:
    """The neighbours of some random rows, under a distance that ignores `n_ignored` columns."""

    n_ignored: int
    neighbours: Neighbours
    hits: Neighbours

    @classmethod
    def of(cls, neighbours: Neighbours, n_ignored: int, size_limits: NDArray[np.float64]) -> Self:
        is_hit = neighbours.surprises >= _MIN_SURPRISE
        is_hit &= neighbours.radii < np.median(neighbours.outsider_distances)
        is_hit &= neighbours.n_close < size_limits[neighbours.rows]
        return cls(n_ignored, neighbours, neighbours[is_hit])


def screen(
    data: TrainingData, sketch: Sketch, rng: Generator, sampled_fraction: float = 1
) -> Screening | None:
    """Return the screening that shows a table's near-copies best, or None if none shows any.

    If `data` is a sample, only `sampled_fraction` of a row's near-copies are expected in it.
    """
    n_columns, n_screened = len(sketch), round(_N_SCREENED / sampled_fraction)
    if n_columns < 2:
        return None
    screenings = _run_screenings(data, sketch, rng, n_screened=n_screened)
    best = _choose_screening(screenings)
    hits = best.hits
    if len(hits) < _MIN_HITS:
        return None
    is_usual = len(hits) >= sampled_fraction * len(best.neighbours) / 2
    if not (is_usual or _leaks_targets(data, best, sampled_fraction)):
        return None
    frequent = (each for each in screenings if len(each.hits) >= len(hits) / 2)
    exact = next((each for each in frequent if np.median(each.hits.radii) == 0), None)
    if exact and _are_categories(data, exact, n_columns):
        return None
    # The hits that remain when each column is shuffled on its own are due to chance.
    shuffled = rng.permuted(sketch, axis=1)
    (chance,) = _run_screenings(data, shuffled, rng, [best.n_ignored], n_screened)
    return best if len(hits) >= _MIN_HITS + 2 * len(chance.hits) else None


def _run_screenings(
    data: TrainingData,
    sketch: Sketch,
    rng: Generator,
    ignored_counts: list[int] | None = None,
    n_screened: int = _N_SCREENED,
) -> list[Screening]:
    """Return a screening for each of `ignored_counts`, or else for each count that is allowed."""
    n_columns, n_rows = sketch.shape
    if ignored_counts is None:
        most = min(n_columns // 2, n_columns - _MIN_CLOSE_COLUMNS)
        ignored_counts = [0, *(count for count in _IGNORED_COUNTS if count <= most)]
    positions = rng.choice(n_rows, min(n_screened, n_rows // _N_ORDERS), replace=False)
    orders = [SortedRows.draw(sketch, rng) for _ in range(_N_ORDERS)]
    screenings, size_limits = [], limit_group_sizes(data)
    for count in ignored_counts:
        found = Neighbours.concatenate([each.find_neighbours(positions, count) for each in orders])
        screenings.append(Screening.of(found, count, size_limits))
    return screenings


def _choose_screening(screenings: list[Screening]) -> Screening:
    """Return the first screening that has nearly the most hits. Later ones ignore more columns."""
    n_most = max(len(each.hits) for each in screenings)
    return next(each for each in screenings if len(each.hits) >= 0.9 * n_most)


def limit_group_sizes(data: TrainingData) -> NDArray[np.float64]:
    """Return the most rows that each row's group may have. A larger one is a natural cluster."""
    limits = np.full(data.table.n_rows, _MAX_TABLE_FRACTION * data.table.n_rows)
    if data.labels is None:
        return limits
    classes = data.targets[:, 0]
    return np.minimum(limits, _MAX_CLASS_FRACTION * np.bincount(classes)[classes]).clip(min=1)


def _leaks_targets(data: TrainingData, screening: Screening, sampled_fraction: float) -> bool:
    """Return whether close rows predict a row's target clearly better than its outsider does."""
    targets, everyone, hits = data.targets, screening.neighbours, screening.hits
    if data.labels is None:
        # With ranks, a few wild targets cannot decide.
        targets = np.column_stack([np.sort(each).searchsorted(each) for each in targets.T])

    def measure_errors(rows: NDArray[np.intp], others: NDArray[np.intp]) -> NDArray[np.float64]:
        differences = np.abs(targets[rows] - targets[others])
        return (differences if data.labels is None else differences > 0).mean(axis=1)

    gains = measure_errors(hits.rows, hits.outsiders) - measure_errors(hits.rows, hits.partners)
    total_error = sampled_fraction * measure_errors(everyone.rows, everyone.outsiders).sum()
    standard_error = math.sqrt(np.square(gains).sum())
    return bool(
        gains.sum() > max(_MIN_LEAKED_FRACTION * total_error, _MIN_Z_SCORE * standard_error)
    )


def _are_categories(data: TrainingData, screening: Screening, n_columns: int) -> bool:
    """Return whether equal rows merely share a category and the columns that describe it.

    The sales of one shop are an example, from which a model should learn about that shop. They are
    exactly equal in its name, size and place, but differ in their targets or in many columns.
    """
    hits = screening.hits[screening.hits.radii == 0]
    has_equal_targets = np.array_equal(data.targets[hits.rows], data.targets[hits.partners])
    if has_equal_targets and screening.n_ignored < n_columns / 4:
        return False
    for column in np.flatnonzero(data.schema.n_categories > 0).tolist():
        codes = np.nan_to_num(data.table.column(column) + 1).astype(np.intp)
        is_shared = codes[hits.rows] == codes[hits.partners]
        # A window may miss some of the close rows, so a third of the category is enough.
        fills_category = hits.n_close + 1 >= np.bincount(codes)[codes[hits.rows]] / 3
        if (is_shared & fills_category).mean() > 0.5:
            return True
    return False
