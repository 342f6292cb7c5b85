"""What the histogram grower is asked to do."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treelearn._train.hist.columns import ColumnConstraints


@dataclass(frozen=True, slots=True, kw_only=True)
class SearchSettings:
    """Sizes are sums of sample weights. Penalties are on the scale of sums of derivatives."""

    max_features: int
    max_leaves: int | None
    min_leaf_size: float
    min_leaf_hessian: float = 0.0
    l1: float = 0.0
    l2: float = 0.0
    #: By column, the sign that the prediction's slope must have.
    directions: NDArray[np.int8] | None = None
    #: Whether an exact search settles ties, thresholds and unseen gaps as XGBoost's does.
    follows_xgboost: bool = False
    #: Past this, the smallest leaves give up their histograms.
    max_histogram_bytes: int = 1 << 28

    @property
    def min_category_size(self) -> float:
        """A category with fewer rows than this, in the table or in a node, goes with the rest."""
        return min(self.min_leaf_size / 2, 10.0)


@dataclass(frozen=True, slots=True, kw_only=True)
class HistSettings(SearchSettings):
    learning_rate: float
    columns: ColumnConstraints
    max_depth: int | None
    #: "leafwise", "depthwise" or "oblivious".
    shape: str = "leafwise"
    #: The strength of the noise in an oblivious tree's scores.
    noise: float = 0.0
    #: A split must exceed the first while the tree grows, and reach the second to stay in it.
    min_gain: float = 0.0
    min_kept_gain: float = 0.0
