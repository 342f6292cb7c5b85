"""Keep a few rows of enormous weight from stopping the other rows being learned.

A *heavy* row outweighs all the ordinary rows together about ten times. Its size is limited once,
before a loss is set up, and at that limit it still decides any leaf that it is in. Left alone, it
would move the initial scores so far that the other rows' hessians vanish.
"""

from dataclasses import replace

import numpy as np

from treelearn._data.training import TrainingData
from treelearn._data.weights import Weights, WeightSummary, clip_outliers

# The limits are multiples of `WeightSummary.ceiling`, which is normally a twentieth of the
# ordinary rows' total size.
_HEAVY_LIMIT = 200.0
# Boosting under squared error has constant hessians. It needs a limit only where the integer stats
# would round the other rows to zero.
_SQUARED_ERROR_LIMIT = 5e5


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
    """Return the data with no size above the ceiling, where counts need not equal copies."""
    return data if data.sizes is None else _with_sizes(data, clip_outliers(data.sizes))


def _with_sizes(data: TrainingData, sizes: Weights) -> TrainingData:
    """Return the data with other sizes and the same class weights."""
    if data.sizes is None or data.weights is None or np.array_equal(sizes, data.sizes):
        return data
    if data.weights is data.sizes:
        return replace(data, sizes=sizes, weights=sizes)
    factors = np.divide(sizes, data.sizes, np.ones_like(sizes), where=sizes != data.sizes)
    return replace(data, sizes=sizes, weights=data.weights * factors)
