"""Estimators whose raw score is a sum of trees, which a link turns into the prediction."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin

from treelearn._base import TreeEstimator
from treelearn._data.labels import Labels
from treelearn._data.parameters import (
    CATEGORICAL_FEATURES,
    N_JOBS,
    Boolean,
    Constraint,
    Integer,
    Real,
)
from treelearn._model.links import SortingLink
from treelearn._model.model import Model

Floats = NDArray[np.float64]


class AdditiveEnsemble(TreeEstimator):
    """The base of the gradient-boosting estimators and of RGF."""

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        "l2_regularization": Real(0),
        "categorical_features": CATEGORICAL_FEATURES,
        "warm_start": Boolean(),
        "n_jobs": N_JOBS,
        "verbose": Boolean() | Integer(0),
    }
    learning_rate: float
    l2_regularization: float
    warm_start: bool
    n_jobs: int | None
    verbose: int
    #: During a fit, the copy that a scorer is given holds the validation table and its raw scores.
    _cached_scores: tuple[Any, Floats] | None = None

    def apply(self, X: Any) -> NDArray[np.int64]:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_trees)
            Node numbers within each tree.
        """
        return self._fitted_model().find_leaves(self._read_table(X), self.n_jobs)

    def _predict_raw(self, X: Any) -> Floats:
        if self._cached_scores and X is self._cached_scores[0]:
            return self._cached_scores[1].copy()
        return self._fitted_model().predict_raw(self._read_table(X), self.n_jobs)


class AdditiveRegressor(RegressorMixin):
    """The prediction methods of an `AdditiveEnsemble` that is a regressor."""

    _model: Model
    _predict_raw: Callable[[Any], Floats]

    def predict(self, X: Any) -> Floats:
        """Predict the target.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            With a list in ``quantile``, there is a column for each quantile, in that order.
        """
        return self._as_targets(self._predict_raw(X))

    def _as_targets(self, raw: Floats) -> Floats:
        link = self._model.link
        return link.apply(raw) if isinstance(link, SortingLink) else flatten_single(link.apply(raw))


class AdditiveClassifier(ClassifierMixin):
    """The prediction methods of an `AdditiveEnsemble` that is a classifier."""

    _model: Model
    _labels: Labels
    _predict_raw: Callable[[Any], Floats]

    def decision_function(self, X: Any) -> Floats:
        """Predict the raw scores, which are the sums of the trees.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the log odds of the second. With more, each class's
            score: the higher, the more probable. With several labels, the log odds of each.
        """
        return flatten_single(self._predict_raw(X))

    def predict_proba(self, X: Any) -> Floats:
        """Predict the probability of each class.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``. With several labels, each is the probability of one.
        """
        raw = self._predict_raw(X)
        return self._model.link.apply(raw)

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the most probable class.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
            Labels of the type that was given to ``fit``, or a 0 or a 1 for each of several labels.
        """
        return self._as_labels(self._predict_raw(X))

    def _as_labels(self, raw: Floats) -> NDArray[Any]:
        codes = self._model.link.choose_class(raw)
        return self._labels.decode(codes.reshape(len(raw), len(self._labels.classes)))


def flatten_single(raw: Floats) -> Floats:
    """Return an array of one column as a vector, and any other as it is."""
    return raw[:, 0] if raw.shape[1] == 1 else raw
