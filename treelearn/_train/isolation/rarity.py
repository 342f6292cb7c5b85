"""Learn how many points of rarity each category and each missing value gives to a row.

A random split seldom tests any one column of a wide table, and a subsample of 256 rows cannot tell
a rare category from an unseen one. So rarity is measured on the whole table.
"""

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import starts_of
from treelearn._data.training import TrainingData
from treelearn._model.features.rarity import Rarity, find_slots

Floats = NDArray[np.float64]

# A cell that is like no other in the table has this many points, and so is split off at the root of
# this percentage of the trees. The remaining trees rank such rows by their other columns.
_MAX_POINTS = 75
# The thresholds of successive trees are this far apart, modulo 100. Since the step is near 100
# times the golden section, the thresholds of any number of trees are spread evenly.
_THRESHOLD_STEP = 37


def choose_rarity_threshold(tree: int) -> float:
    """Return the rarity above which the root of a tree splits a row off."""
    return tree * _THRESHOLD_STEP % 100 + 0.5


def learn_rarity(data: TrainingData) -> Rarity | None:
    """Return the rarity of a table's cells, or None if no cell can be rare."""
    table, n_rows = data.table, data.total_size
    n_codes = data.schema.n_categories.clip(min=1)
    starts = starts_of(n_codes + 1)
    # This is right for a numeric column without missing values, and the others are filled in.
    points, means = np.zeros(starts[-1], np.uint8), np.zeros(table.n_columns)
    points[starts[:-1]] = _MAX_POINTS
    for column in np.flatnonzero((n_codes > 1) | table.find_missing_columns()).tolist():
        slots = find_slots(table.column(column), n_codes[column])
        counts = np.bincount(slots, data.sizes, n_codes[column] + 1)
        own = _to_points(np.r_[counts[0], _count_as_rare(counts[1:])], n_rows)
        if n_codes[column] == 1:
            own[1] = 0
        points[starts[column] : starts[column + 1]] = own
        means[column] = (own * counts).sum() / n_rows
    is_source = np.maximum.reduceat(points, starts[:-1]) > 0
    if not is_source.any():
        return None
    sources, points = np.flatnonzero(is_source), points[is_source.repeat(n_codes + 1)]
    return Rarity(tuple(sources.tolist()), n_codes[sources], points, means[sources])


def _count_as_rare(counts: NDArray[np.number]) -> Floats:
    """Return, for each category, the number of rows whose categories are at most as frequent.

    An unseen category counts as one that occurs once. So it is not rare in a column in which many
    do, such as one of customers.
    """
    ascending = np.sort(counts)
    totals = np.r_[0.0, ascending.cumsum()]
    return totals[ascending.searchsorted(np.maximum(counts, 1), "right")]


def _to_points(n_as_rare: Floats, n_rows: float) -> NDArray[np.uint8]:
    """Return points that fall with the logarithm of a count, to 0 at the square root of n_rows."""
    fractions = 1 - 2 * np.log1p(n_as_rare) / np.log1p(n_rows)
    return np.rint(_MAX_POINTS * fractions.clip(min=0)).astype(np.uint8)
