"""Turn training data into what the search minimises: distinct rows with integer weights.

Sums of integers are exact, so no bound is wrong by rounding, and no result depends on the order of
the rows.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.sampling.duplicates import group_equal_rows
from treelearn._data.sampling.fingerprints import add_targets, fingerprint_cells
from treelearn._data.training import TrainingData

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

    @classmethod
    def of(cls, data: TrainingData, complexity_cost: float, min_leaf_fraction: float) -> Self:
        """Merge equal rows of one class. Both numbers are fractions of the total weight."""
        cells = fingerprint_cells(data.table, np.arange(data.table.n_columns, dtype=np.int32))
        _, rows, group_of = group_equal_rows(add_targets(cells, data.targets))
        order = data.targets[rows, 0].argsort(kind="stable")
        rows, weights = rows[order], _round_weights(np.bincount(group_of, data.weights)[order])
        labels, total = data.targets[rows, 0], int(weights.sum())
        heaviest = np.zeros_like(weights)
        np.maximum.at(heaviest, group_equal_rows(cells[rows])[2], weights)
        shift = _COST_BITS - total.bit_length()
        total_cost = total << shift
        # A product such as 0.1 * 150 must not be rounded up past the whole number that it means.
        min_leaf_weight = math.ceil(min_leaf_fraction * total * (1 - 2**-_TIE_BITS))
        return cls(
            rows=rows,
            labels=labels,
            weights=weights,
            n_classes=int(labels[-1]) + 1,
            shift=shift,
            split_cost=math.ceil(complexity_cost * total_cost) + (total_cost >> _TIE_BITS),
            total_cost=total_cost,
            unavoidable_cost=(total - int(heaviest.sum())) << shift,
            has_complexity_cost=complexity_cost > 0,
            min_leaf_weight=min_leaf_weight if min_leaf_weight > weights.min() else 0,
        )

    def leaf_cost(self, positions: NDArray[np.intp]) -> int:
        """Return the cost of predicting the heaviest class of some of the distinct rows."""
        by_class = np.bincount(self.labels[positions], self.weights[positions], 1).tolist()
        return int(sum(by_class) - max(by_class)) << self.shift


def _round_weights(weights: NDArray[np.float64] | NDArray[np.intp]) -> NDArray[np.int64]:
    """Return the least integers in the ratios of the weights, rounded if those are not whole.

    The less a node weighs, the more thresholds the depth-two solver evaluates at once.
    """
    if weights.sum() > 2**_WEIGHT_BITS or (weights % 1).any():
        weights = np.ceil(weights / weights.sum() * 2**_WEIGHT_BITS)
    whole = weights.astype(np.int64)
    return whole // np.gcd.reduce(whole)
