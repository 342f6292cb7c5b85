"""Keep a few rows that have nearly all the weight from drowning the others.

`WeightSummary.ceiling` is the weight above which a row is an outlier. How far such a row is lowered
depends on the learner:

- Trees that count rows, or draw them, use `shrink_heavy_rows`, which lowers it to the ceiling.
- Learners on gradients use `limit_heavy_rows`. At that far higher limit the row still decides any
  leaf that it is in, but it no longer moves the initial scores so far that the others' hessians
  vanish. `discount_heavy_rows` leaves such a row out of totals that measure the table.
- Held-out scores and bins use `clip_sizes`.
"""

from dataclasses import replace

import numpy as np

from treelearn._data.group_by import is_group_by
from treelearn._data.sampling.duplicates import group_equal_cells
from treelearn._data.training import TrainingData
from treelearn._data.weights import DROWNING_RATIO, Weights, WeightSummary, clip_outliers

# The commonest group of a group-by often has most of the rows, so there the ratio must be this.
_GROUP_BY_DROWNING_RATIO = 1000
# The limits of gradient learners are multiples of `WeightSummary.ceiling`, which is normally a
# twentieth of the ordinary rows' total size.
_HEAVY_LIMIT = 200.0
# Boosting under squared error has constant hessians. It needs a limit only where the integer stats
# would round the other rows to zero.
_SQUARED_ERROR_LIMIT = 5e5


def shrink_heavy_rows(data: TrainingData) -> TrainingData:
    """Return the data with any outliers that drown the other rows lowered to the weights' ceiling.

    Rows with equal cells shrink by the same factor, so that their targets keep their proportions.
    """
    if data.sizes is None or data.weights is None:
        return data
    factors = clip_outliers(data.sizes) / data.sizes
    ratio = data.sizes.sum(where=factors < 1) / data.sizes.sum(where=factors == 1)
    if ratio <= DROWNING_RATIO or (
        ratio <= _GROUP_BY_DROWNING_RATIO and is_group_by(data.table, data.targets)
    ):
        return data
    group_of = group_equal_cells(data.table)
    by_group = np.ones(group_of.max() + 1)
    np.minimum.at(by_group, group_of, factors)
    return _with_sizes(data, data.sizes * by_group[group_of])


def find_limit(weights: WeightSummary, boosted_loss: object = None) -> float:
    """Return the most that a row may weigh, given a booster's ``loss`` parameter or None for RGF.

    Whole weights get a whole limit, so that counts remain counts.
    """
    factor = _SQUARED_ERROR_LIMIT if boosted_loss == "squared_error" else _HEAVY_LIMIT
    limit = factor * weights.ceiling
    return float(np.ceil(limit)) if weights.are_whole else limit


def limit_heavy_rows(data: TrainingData, boosted_loss: object = None) -> TrainingData:
    """Return the data with no size above `find_limit`."""
    if data.sizes is None:
        return data
    limit = find_limit(WeightSummary.of(data.sizes), boosted_loss)
    return _with_sizes(data, np.minimum(data.sizes, limit))


def discount_heavy_rows(data: TrainingData) -> TrainingData:
    """Return the data with its heavy rows at the ceiling, for totals that measure the table."""
    if data.sizes is None:
        return data
    ceiling = WeightSummary.of(data.sizes).ceiling
    # The margin allows for rounding in a size that was set to the limit.
    is_heavy = data.sizes > 0.999 * _HEAVY_LIMIT * ceiling
    return _with_sizes(data, np.where(is_heavy, ceiling, data.sizes))


def clip_sizes(data: TrainingData) -> TrainingData:
    """Return the data with no size above the ceiling. A count then no longer equals its copies."""
    return data if data.sizes is None else _with_sizes(data, clip_outliers(data.sizes))


def _with_sizes(data: TrainingData, sizes: Weights) -> TrainingData:
    """Return the data with other sizes and the same class weights."""
    if data.sizes is None or data.weights is None or np.array_equal(sizes, data.sizes):
        return data
    if data.weights is data.sizes:
        return replace(data, sizes=sizes, weights=sizes)
    factors = np.divide(sizes, data.sizes, np.ones_like(sizes), where=sizes != data.sizes)
    return replace(data, sizes=sizes, weights=data.weights * factors)
