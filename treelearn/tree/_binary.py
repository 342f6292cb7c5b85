"""The parameters that CART trees and forests of them have in common."""

from collections.abc import Mapping
from typing import Any, ClassVar

from sklearn.utils import Tags

from treelearn import _settings
from treelearn._base import TreeEstimator
from treelearn._data.errors import InputError
from treelearn._data.parameters import (
    CATEGORICAL_FEATURES,
    RANDOM_STATE,
    Constraint,
    Integer,
    OneOf,
    Real,
)
from treelearn._data.training import TrainingData
from treelearn._train.cart.settings import CartSettings

# scikit-learn has, or once had, a second name for these criteria.
_SYNONYMS: dict[str, Any] = {"log_loss": "entropy", "friedman_mse": "squared_error"}


class BinaryTrees(TreeEstimator):
    """The base of the estimators whose trees come from the CART grower."""

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        "max_depth": _settings.MAX_DEPTH,
        "min_samples_split": _settings.MIN_SAMPLES_SPLIT,
        "min_samples_leaf": _settings.MIN_SAMPLES_LEAF,
        "min_weight_fraction_leaf": Real(0, 0.5),
        "max_features": _settings.MAX_FEATURES,
        "random_state": RANDOM_STATE,
        "max_leaf_nodes": _settings.MAX_LEAF_NODES,
        "min_impurity_decrease": Real(0),
        "monotonic_cst": _settings.MONOTONIC_CST,
        "max_bins": OneOf(None) | Integer(2),
        "categorical_features": CATEGORICAL_FEATURES,
    }
    criterion: str
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_features: Any
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    monotonic_cst: Any
    max_bins: int | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _monotonic_constraints(self) -> Any:
        return self.monotonic_cst

    def _read_settings(self, data: TrainingData, splitter: str) -> CartSettings:
        """Check the parameters against the data, and convert them to the grower's settings."""
        n_classes = () if data.labels is None else data.labels.n_classes
        directions = _settings.read_directions(self.monotonic_cst, data.schema)
        if directions is not None and (data.targets.shape[1] > 1 or sum(n_classes) > 2):
            raise InputError("monotonic_cst needs one output, with at most two classes.")
        if self.criterion == "poisson" and (data.targets.min() < 0 or not data.targets.any()):
            raise ValueError(
                "criterion='poisson' needs a y with no negative value and a positive sum."
            )
        return CartSettings(
            criterion=_SYNONYMS.get(self.criterion, self.criterion),
            n_classes=n_classes,
            max_features=_settings.count_features(self.max_features, data.schema.n_columns),
            has_random_splits=splitter == "random",
            max_depth=self.max_depth,
            max_leaves=self.max_leaf_nodes,
            min_split_size=_settings.resolve_min_samples(self.min_samples_split, data, unlimited=2),
            min_leaf_size=_settings.resolve_min_samples(self.min_samples_leaf, data, unlimited=1),
            min_leaf_fraction=self.min_weight_fraction_leaf,
            min_gain_fraction=self.min_impurity_decrease,
            directions=directions,
        )
