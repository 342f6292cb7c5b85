"""The hyperparameters of one CART tree, resolved against its training data."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from treelearn._model.sparse_values import MIN_SPARSE_CLASSES

CriterionName = Literal["gini", "entropy", "squared_error", "poisson", "absolute_error", "log_rank"]


@dataclass(frozen=True, slots=True, kw_only=True)
class CartSettings:
    """The settings of the CART grower.

    A size is a sum of sample weights without class weights, which is what `min_samples_leaf`
    counts. A weight includes the class weights.
    """

    criterion: CriterionName
    #: This holds the number of classes of each output. It is empty for regression.
    n_classes: tuple[int, ...]
    #: Each node draws this many columns, and more only while all of them are constant.
    max_features: int
    #: If true, each column has one random candidate, as in extremely randomised trees.
    has_random_splits: bool = False
    max_depth: int | None = None
    #: With a limit on leaves, the leaf with the highest gain is split first.
    max_leaves: int | None = None
    min_split_size: float = 0
    min_leaf_size: float = 0
    #: A leaf needs this fraction of the root's weight.
    min_leaf_fraction: float = 0
    #: A split needs a gain of this much times the root's weight.
    min_gain_fraction: float = 0
    #: A node whose impurity is at most this is a leaf.
    min_impurity: float = 0
    #: Each column has 1 if the value (or the second class's probability) must not fall as the
    #: column rises, -1 if it must not rise, and 0 if it is free. None leaves all free.
    directions: NDArray[np.int8] | None = None
    #: Splits may use only these columns, which are in ascending order. None allows all.
    columns: NDArray[np.int32] | None = None
    #: A tree of a forest leaves to chance what its rows cannot decide: ties between columns, the
    #: order of small categories among many, and the side of a category that a node lacks.
    in_forest: bool = False
    #: If true, the tree is pruned after it has grown.
    is_pruned: bool = False

    @property
    def grows_fully(self) -> bool:
        """Return whether the tree is meant to fit every row, with no limit and no pruning."""
        sizes = self.max_depth, self.max_leaves, self.min_split_size, self.min_leaf_size
        fractions = self.min_leaf_fraction, self.min_gain_fraction
        return not (any(sizes) or any(fractions) or self.min_impurity or self.is_pruned)

    @property
    def has_sparse_values(self) -> bool:
        """Return whether the tree's leaves list only the classes that they hold."""
        return self.in_forest and sum(self.n_classes) >= MIN_SPARSE_CLASSES

    @property
    def skips_scoring(self) -> bool:
        """Return whether a node takes the first split that it draws, so that none is scored."""
        limits = self.min_leaf_size, self.min_leaf_fraction, self.min_gain_fraction, self.max_leaves
        is_unconstrained = not any(limits) and self.directions is None
        return self.has_random_splits and self.max_features == 1 and is_unconstrained
