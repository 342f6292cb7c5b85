"""Let a regression tree learn outputs that are in very different units.

The outputs of one tree have the same splits, which are chosen by the sum of their impurities. An
output in millions would choose them all. Outputs that spread far less than the widest are therefore
scaled up to it while the tree grows, by powers of two, so that no value is rounded.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from treelearn._data.training import TrainingData
from treelearn._model.forest import Forest

Floats = NDArray[np.float64]

# Up to this ratio of spreads, outputs are taken to be in one unit, and count as in scikit-learn.
_MAX_SPREAD_RATIO = 20


def equalize_units(data: TrainingData) -> tuple[TrainingData, Floats | None]:
    """Return the data with its outputs scaled, and the factors, or None if none is scaled."""
    if data.labels is not None or data.targets.shape[1] == 1:
        return data, None
    with np.errstate(all="ignore"):
        differences = data.targets - data.targets[0]
        differences -= np.average(differences, axis=0, weights=data.weights)
        spreads = np.average(np.abs(differences), axis=0, weights=data.weights)
        ratios = spreads.max() / spreads
        is_small = (ratios > _MAX_SPREAD_RATIO) & np.isfinite(2 * ratios * data.targets).all(axis=0)
        # An output that is constant but for rounding has nothing to learn.
        is_small &= spreads > 1e-13 * np.abs(data.targets).max(axis=0)
        factors = np.where(is_small, np.exp2(np.log2(ratios).round()), 1.0)
    if not is_small.any():
        return data, None
    return replace(data, targets=data.targets * factors), factors


def restore_units(tree: Forest, factors: Floats | None) -> Forest:
    """Return a tree that was grown on scaled outputs, with its values in the outputs' own units."""
    return tree if factors is None else replace(tree, value=tree.value / factors)
