"""The settings of one ID3, C4.5 or C5.0 tree."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from treelearn._model.smoothing import Smoothing


@dataclass(frozen=True, slots=True)
class MultiwaySettings:
    """The options of growing and pruning, as an estimator derives them from its parameters."""

    algorithm: Literal["id3", "c4.5", "c5.0"]
    n_classes: int
    #: If true, a row with a missing value goes down every branch as fractional cases. If false,
    #: such rows get a branch of their own.
    distributes_missing: bool
    max_features: int | None = None
    max_depth: int | None = None
    min_split_weight: float = 0.0
    #: ID3 requires this weight of every branch that has rows. C4.5 and C5.0 require it of two
    #: branches.
    min_branch_weight: float = 0.0
    seed: int = 0

    #: ID3 splits on a column only if the p-value of a chi-square test is below this.
    significance: float | None = None
    #: C4.5 splits one category from all the others.
    has_binary_splits: bool = False
    #: C5.0 groups categories into subsets, with a branch for each subset.
    has_subsets: bool = False
    #: A cut's gain is reduced by the bits needed to name it among the possible cuts. This is the
    #: minimum description length (MDL) correction.
    penalises_cuts: bool = True
    #: C5.0 compares gain ratios only among the candidates that reach a minimum gain.
    filters_gains: bool = True
    #: A node may have about this many leaves below it for each unit of its weight. Boosting sets
    #: this to limit the size of later trees.
    leaves_per_weight: float = math.inf

    #: C4.5 undoes each newly grown subtree that corrects no training error. C5.0 always does.
    collapses: bool = False
    pruning: Literal["error", "reduced_error"] | None = None
    #: This is the confidence factor of the pessimistic error estimate.
    confidence: float = 0.25
    #: Reduced-error pruning holds out this fraction of the rows.
    holdout_fraction: float = 0.0
    raises_subtrees: bool = True
    #: C5.0 grows the tree again below a raised subtree, if that subtree receives many new rows.
    regrows: bool = False
    prunes_globally: bool = False

    #: The misclassification costs are indexed by true class and then by predicted class.
    costs: NDArray[np.float64] | None = None
    #: With two classes, the costs are applied by multiplying each class's weights by this factor.
    class_scales: NDArray[np.float64] | None = None
    #: A threshold moves from the midpoint down to the nearest value in the training table.
    observes_thresholds: bool = True
    has_soft_thresholds: bool = False
    smoothing: Smoothing | None = None

    @property
    def error_costs(self) -> NDArray[np.float64] | None:
        """Return the cost matrix, or None if there is none or the weights already include it."""
        return self.costs if self.class_scales is None else None
