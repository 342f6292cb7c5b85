"""The parameters of the split search and of the histogram grower."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treelearn._train.hist.columns import ColumnConstraints


@dataclass(frozen=True, slots=True, kw_only=True)
class SearchSettings:
    """The parameters of the split search.

    A size is a sum of sample weights without class weights. The penalties are on the scale of sums
    of gradients and hessians.
    """

    #: Each node samples this many columns.
    max_features: int
    max_leaves: int | None
    min_leaf_size: float
    min_leaf_hessian: float = 0.0
    l1: float = 0.0
    l2: float = 0.0
    #: This is each column's monotonic constraint: 1 for increasing, -1 for decreasing, 0 for none.
    directions: NDArray[np.int8] | None = None
    #: If this is true, an exact search treats ties and thresholds as XGBoost does.
    follows_xgboost: bool = False
    #: Beyond this much memory, the leaves with the fewest rows give up their histograms.
    max_histogram_bytes: int = 1 << 28

    @property
    def min_category_size(self) -> float:
        """Return the size that a category needs, in the table and in a node, to be split off."""
        return min(self.min_leaf_size / 2, 10.0)


@dataclass(frozen=True, slots=True, kw_only=True)
class HistSettings(SearchSettings):
    """The parameters for growing whole trees, in addition to those of the split search."""

    learning_rate: float
    columns: ColumnConstraints
    max_depth: int | None
    #: If given, each output has its own `min_leaf_size`. None of them is larger than that.
    leaf_sizes: Sequence[float] = ()
    #: The growth policy is "leafwise", "depthwise" or "oblivious".
    grow_policy: str = "leafwise"
    #: This is the strength of the random noise that is added to an oblivious tree's split scores.
    noise: float = 0.0
    #: A split is made only if its gain exceeds this.
    min_gain: float = 0.0
    #: A split that gains less than this is pruned afterwards, unless a split below it is kept.
    min_kept_gain: float = 0.0
