"""What the binary grower is asked to do."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Criterion = Literal["gini", "entropy", "squared_error", "poisson", "absolute_error"]


@dataclass(frozen=True, slots=True, kw_only=True)
class CartSettings:
    """Sizes are sums of sample weights. A share is of the tree's total weight."""

    criterion: Criterion
    #: The number of classes of each output. Empty for regression.
    n_classes: tuple[int, ...]
    max_features: int
    has_random_cuts: bool = False
    max_depth: int | None = None
    #: With a limit, the leaf with the highest gain is split first.
    max_leaves: int | None = None
    min_split_size: float = 0
    min_leaf_size: float = 0
    min_leaf_fraction: float = 0
    min_gain_fraction: float = 0
    min_impurity: float = 0
    #: Per column: 1 if the value (or the second class's share) must rise with it, -1 if fall.
    directions: NDArray[np.int8] | None = None
    #: The columns that may be tested, in ascending order. None stands for all.
    columns: NDArray[np.int32] | None = None
    #: Leave to chance what the rows cannot decide: ties between columns, the order of small
    #: categories among many, and the side of a category that a node lacks.
    is_one_of_many: bool = False

    @property
    def is_blind(self) -> bool:
        """Whether a node takes the first cut that it draws, so that none need be scored."""
        limits = self.min_leaf_size, self.min_leaf_fraction, self.min_gain_fraction, self.max_leaves
        is_free = not any(limits) and self.directions is None
        return self.has_random_cuts and self.max_features == 1 and is_free
