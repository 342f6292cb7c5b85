"""Turn training data into what the search minimises: distinct rows with integer weights.

Sums of integers are exact, so no bound is wrong by rounding, and no result depends on the order of
the rows.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.sampling.duplicates import group_equal_rows
from treelearn._data.sampling.fingerprints import add_targets, fingerprint_cells
from treelearn._data.training import TrainingData
from treelearn._train.cart.settings import CartSettings

# Weights that are not whole are scaled to a total of this many bits, and rounded.
_WEIGHT_BITS = 48
# The cost of misclassifying every row has this many bits.
_COST_BITS = 57
# Every split costs this many bits less than that, on top of the complexity cost. Of trees that tie
# but for rounding, the one with the fewest splits therefore wins.
_TIE_BITS = 40


@dataclass(frozen=True, slots=True)
class Objective:
    """The distinct rows, and the costs of errors and of splits."""

    #: These are positions in the table, in the order of their classes.
    rows: NDArray[np.intp]
    labels: NDArray[np.int32]
    weights: NDArray[np.int64]
    #: These leave out the class weights. If `min_leaf_size` is 0, they are just `weights`.
    sizes: NDArray[np.int64]
    n_classes: int
    #: Shifting a weight left by this many bits makes it a cost.
    shift: int
    split_cost: int
    #: This is the cost of misclassifying every row.
    total_cost: int
    #: Every tree has at least this cost of errors, because equal rows reach the same leaf.
    unavoidable_cost: int
    #: If this is false, the cost of a split only breaks ties.
    has_complexity_cost: bool
    #: Each side of a split must weigh this much. It is 0 if any one row would be enough.
    min_leaf_weight: int
    #: This is the same for sizes. Without class weights, `min_leaf_weight` covers it, and it is 0.
    min_leaf_size: int

    @classmethod
    def of(cls, data: TrainingData, complexity_cost: float, settings: CartSettings) -> Self:
        """Merge equal rows of one class, and take the limits on leaves from the `settings`."""
        cells = fingerprint_cells(data.table, np.arange(data.table.n_columns, dtype=np.int32))
        _, rows, group_of = group_equal_rows(add_targets(cells, data.targets))
        order = data.targets[rows, 0].argsort(kind="stable")
        rows, raw_weights = rows[order], np.bincount(group_of, data.weights)[order]
        min_weight, min_size = (
            settings.min_leaf_fraction * raw_weights.sum(),
            settings.min_leaf_size,
        )
        if data.weights is data.sizes:
            min_weight, min_size = max(min_weight, min_size), 0
        weights, min_leaf_weight = _round_weights(raw_weights, min_weight)
        sizes, min_leaf_size = weights, 0
        if min_size:
            sizes, min_leaf_size = _round_weights(
                np.bincount(group_of, data.sizes)[order], min_size
            )
        labels, total = data.targets[rows, 0], int(weights.sum())
        heaviest = np.zeros_like(weights)
        np.maximum.at(heaviest, group_equal_rows(cells[rows])[2], weights)
        shift = _COST_BITS - total.bit_length()
        total_cost = total << shift
        return cls(
            rows=rows,
            labels=labels,
            weights=weights,
            sizes=sizes if min_leaf_size else weights,
            n_classes=int(labels[-1]) + 1,
            shift=shift,
            split_cost=math.ceil(complexity_cost * total_cost) + (total_cost >> _TIE_BITS),
            total_cost=total_cost,
            unavoidable_cost=(total - int(heaviest.sum())) << shift,
            has_complexity_cost=complexity_cost > 0,
            min_leaf_weight=min_leaf_weight,
            min_leaf_size=min_leaf_size,
        )

    @property
    def has_leaf_limits(self) -> bool:
        return bool(self.min_leaf_weight or self.min_leaf_size)

    def leaf_cost(self, positions: NDArray[np.intp]) -> int:
        """Return the cost of predicting the heaviest class of some of the distinct rows."""
        by_class = np.bincount(self.labels[positions], self.weights[positions], 1).tolist()
        return int(sum(by_class) - max(by_class)) << self.shift


def _round_weights(weights: NDArray[Any], minimum: float) -> tuple[NDArray[np.int64], int]:
    """Return the least integers in the ratios of the weights, and a leaf's `minimum` in their unit.

    Weights that are not whole are rounded up, so that a leaf of exactly the minimum still has it.
    The less a node weighs, the more thresholds the depth-two solver evaluates at once.
    """
    total = float(weights.sum())
    minimum = min(minimum, total)
    if total > 2**_WEIGHT_BITS or (weights % 1).any():
        weights = np.ceil(weights / total * 2**_WEIGHT_BITS).clip(min=1)
        minimum = minimum / total * 2**_WEIGHT_BITS
    whole = weights.astype(np.int64)
    divisor = int(np.gcd.reduce(whole))
    whole //= divisor
    # A product such as 0.1 * 150 must not be rounded up past the whole number that it means.
    least = math.ceil(minimum / divisor * (1 - 2**-_TIE_BITS))
    return whole, least if least > whole.min() else 0
