"""What the multiway grower and its pruning are told."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from treelearn._model.smoothing import Smoothing


@dataclass(frozen=True, slots=True)
class MultiwaySettings:
    algorithm: Literal["id3", "c4.5", "c5.0"]
    n_classes: int
    distributes_missing: bool
    max_features: int | None = None
    max_depth: int | None = None
    min_split_weight: float = 0.0
    #: ID3 asks this of every branch that has rows, and the others of two branches.
    min_branch_weight: float = 0.0
    seed: int = 0

    significance: float | None = None
    has_binary_splits: bool = False
    has_subsets: bool = False
    penalises_cuts: bool = True
    filters_gains: bool = True
    #: A node may have about this many leaves below it for each unit of its weight.
    leaves_per_weight: float = math.inf

    collapses: bool = False
    pruning: Literal["error", "reduced_error"] | None = None
    confidence: float = 0.25
    holdout_fraction: float = 0.0
    raises_subtrees: bool = True
    regrows: bool = False
    prunes_globally: bool = False

    #: By true class and then by predicted class.
    costs: NDArray[np.float64] | None = None
    #: The factors by which costs have raised each class's weights.
    class_scales: NDArray[np.float64] | None = None
    observes_thresholds: bool = True
    has_soft_thresholds: bool = False
    smoothing: Smoothing | None = None

    @property
    def error_costs(self) -> NDArray[np.float64] | None:
        """The costs, unless the weights carry them already."""
        return self.costs if self.class_scales is None else None
