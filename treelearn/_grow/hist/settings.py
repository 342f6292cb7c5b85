"""What the histogram grower is asked to do."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class HistSettings:
    """Sizes are sums of sample weights. Penalties are on the scale of sums of derivatives."""

    learning_rate: float
    max_features: int
    subsample: float
    max_leaves: int | None
    max_depth: int | None
    is_depthwise: bool
    min_leaf_size: float
    min_leaf_hessian: float
    min_gain: float
    l1: float
    l2: float
    #: The largest magnitude of a leaf's value, after the learning rate.
    max_step: float
    #: Past this, a leaf gives up its histogram and its children are both summed from rows.
    max_histogram_bytes: int = 1 << 28

    @property
    def min_level_size(self) -> float:
        """A level with fewer rows than this, in the table or in a node, goes with the rest."""
        return min(self.min_leaf_size / 2, 10.0)
