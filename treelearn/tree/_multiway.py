"""The base class of ID3, C4.5 and C5.0, with their common parameters and docstrings."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from treelearn import _settings
from treelearn._base import ProbabilityClassifier
from treelearn._data.heavy_rows import shrink_heavy_rows
from treelearn._data.identifiers import check_distinct_labels
from treelearn._data.parameters import (
    CATEGORICAL_FEATURES,
    CLASS_WEIGHT,
    RANDOM_STATE,
    Constraint,
    OneOf,
)
from treelearn._data.training import TrainingData
from treelearn._data.weights import class_factors, divide_weights
from treelearn._train.multiway.settings import MultiwaySettings
from treelearn.tree._single import SingleTree

MISSING = OneOf("distribute", "branch")

MISSING_PARAMETER = """\
    missing : {"distribute", "branch"}, default="distribute"
        ``"distribute"`` is Quinlan's method of fractional cases: a row with a missing value goes
        down every branch, in proportion to the branches' weights. ``"branch"`` gives such rows a
        branch of their own wherever training had any, so that the tree can learn from a value's
        absence.
    min_samples_leaf : int or float, default=2
        A split needs two branches of at least this weight, and its other branches may be lighter.
        A float is a fraction of the total weight. A value of 1 never blocks a split."""

COMMON_PARAMETERS = """\
    min_samples_split : int or float, default=2
        A node that weighs less than this is a leaf. A float is a fraction of the total weight.
    max_depth : int, default=None
        The maximum number of splits on a path from the root to a leaf. None sets no limit.
    max_features : int, float, {"sqrt", "log2"}, default=None
        The number or fraction of the columns that each node examines. They are drawn at random from
        the columns that vary in that node. None examines every column.
    random_state : int or RandomState, default=None
        The seed of the draws for ``max_features``. Nothing else is random.
    categorical_features : {"from_dtype", "all"} or array-like, default="from_dtype"
        Unordered categories, and text that is not numbers or dates, are always split by their
        categories. Give names, positions or a mask to treat other columns in the same way.
    class_weight : dict or "balanced", default=None
        A factor on the weights of each class, which are then scaled back to their former total.
        ``"balanced"`` makes the classes weigh the same."""

COMMON_ATTRIBUTES = """\
    classes_ : ndarray
        The sorted labels.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of str
        The names of the columns, if ``X`` had any.
    feature_importances_ : ndarray of shape (n_features,)
        The fraction of the total information gain that comes from the splits on each column."""


class MultiwayClassifier(ProbabilityClassifier, SingleTree):
    """A classifier with multiway splits, whose subclass supplies `_learn`."""

    #: The score by which a split is chosen. Text and pictures show it at each node.
    _criterion: ClassVar[str] = "gain_ratio"
    _constraints: ClassVar[Mapping[str, Constraint]] = {
        "min_samples_leaf": _settings.MIN_SAMPLES_LEAF,
        "min_samples_split": _settings.MIN_SAMPLES_SPLIT,
        "max_depth": _settings.MAX_DEPTH,
        "max_features": _settings.MAX_FEATURES,
        "random_state": RANDOM_STATE,
        "categorical_features": CATEGORICAL_FEATURES,
        "class_weight": CLASS_WEIGHT,
    }
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    min_samples_leaf: float
    min_samples_split: float
    max_depth: int | None
    max_features: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the model to a table and its labels.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A pandas, polars or Arrow table, an array, a list of rows or a sparse matrix. It may
            hold text, dates and missing values.
        y : array-like of shape (n_samples,)
            The labels, paired with the rows by position.
        sample_weight : array-like of shape (n_samples,), default=None
            Counts, or relative weights; see :doc:`/input`. A count of k is k copies of the row, so
            larger counts give a larger tree.
        groups : array-like of shape (n_samples,), default=None
            An id of any type for each row, such as its customer. A column that only names the group
            is ignored, and reduced-error pruning and winnowing hold out whole groups.

        Returns
        -------
        self
        """
        with self._fitting():
            # The tolerances of these algorithms are fractions of a node's weight.
            data = shrink_heavy_rows(self._read_training_data(X, y, sample_weight, groups=groups))
            check_distinct_labels(data, getattr(self, "n_estimators", 1) * data.table.n_rows)
            self._model = self._learn(data, _read_weights(data, self._row_class_weight()))
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the class of each row.

        This is the most probable class before any smoothing. With a cost matrix, it is the class of
        least expected cost.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels of the type that was given to ``fit``.
        """
        codes = self._fitted_model().predict_classes(self._read_table(X))
        return self.classes_.take(codes)

    def _predict_values(self, X: Any) -> NDArray[np.float64]:
        return self._fitted_model().predict_probabilities(self._read_table(X))

    def _learn(self, data: TrainingData, weights: NDArray[np.float64]) -> Any:
        """Return the fitted `Model` or `RuleModel`."""
        raise NotImplementedError

    def _make_settings(
        self, data: TrainingData, weights: NDArray[np.float64], **algorithm_settings: Any
    ) -> MultiwaySettings:
        """Return the common parameters together with one algorithm's own settings."""
        min_branch = _settings.resolve_min_samples(self.min_samples_leaf, data, unlimited=1)
        return MultiwaySettings(
            n_classes=len(self.classes_),
            max_features=_settings.count_features(self.max_features, data.schema.n_columns),
            max_depth=self.max_depth,
            min_split_weight=_settings.resolve_min_samples(
                self.min_samples_split, data, unlimited=2
            ),
            # Without a limit, any whole row is enough for a branch, but a fractional case is not.
            min_branch_weight=min_branch or min(1.0, float(weights.min())),
            seed=0 if self.max_features is None else self._draw_seed(),
            **algorithm_settings,
        )


def _read_weights(data: TrainingData, class_weight: Any) -> NDArray[np.float64]:
    """Return the rows' weights, scaled to the total that they have without class weights.

    Pruning treats a weight as a number of rows, so class weights must not change the total.
    """
    sizes = data.sizes_or_ones()
    if data.labels is None or class_weight is None:
        return sizes
    factors = class_factors(class_weight, data.labels, data.targets, sizes)
    return sizes * divide_weights(factors, float(np.average(factors, weights=sizes)))
