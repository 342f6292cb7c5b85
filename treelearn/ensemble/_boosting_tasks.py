"""What a booster adds for regression and for classification."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.metrics import d2_pinball_score
from sklearn.utils import Tags

from treelearn._data.labels import Labels
from treelearn._data.parameters import (
    CALLABLE,
    CLASS_WEIGHT,
    OneOf,
    Real,
)
from treelearn._data.targets import (
    check_y_given,
    open_vectors,
)
from treelearn._data.training import TrainingData, read_training_data
from treelearn._model.links import SortingLink
from treelearn._train.boosting.planning import ResumeState
from treelearn._train.losses.registry import (
    CLASSIFICATION_LOSSES,
    REGRESSION_LOSSES,
    LossName,
    Quantiles,
)
from treelearn.ensemble._additive import (
    AdditiveClassifier,
    AdditiveRegressor,
    Floats,
    flatten_single,
)
from treelearn.ensemble._boosting import Booster
from treelearn.ensemble._offsets import OFFSET

CLASSIFIER_CONSTRAINTS = {
    "offset": OFFSET,
    "loss": LossName(CLASSIFICATION_LOSSES) | CALLABLE,
    "class_weight": CLASS_WEIGHT,
}
REGRESSOR_CONSTRAINTS = {
    "offset": OFFSET,
    "loss": LossName(REGRESSION_LOSSES) | CALLABLE,
    "quantile": Quantiles(),
    "huber_delta": OneOf("auto") | Real(0, open_low=True),
    "tweedie_power": Real(1, 2),
}


class BoostingRegressor(AdditiveRegressor, Booster):
    _allows_multi_output = True
    quantile: Any
    quantiles_: Floats

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R2, or with a list in ``quantile`` the mean of their ``d2_pinball_score``.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The true target.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        Returns
        -------
        float
            It is 1 for perfect predictions, and 0 for the best constant ones.
        """
        if not isinstance(self._fitted_model().link, SortingLink):
            return super().score(X, y, sample_weight)
        pairs = zip(self.predict(X).T, self._fitted_quantiles(), strict=True)
        scores = [d2_pinball_score(y, at, sample_weight=sample_weight, alpha=q) for at, q in pairs]
        return float(np.mean(scores))

    def staged_predict(self, X: Any) -> Iterator[Floats]:
        """Predict the target after each round.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Yields
        ------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return map(self._as_targets, self._staged_raw(X))

    def _fitted_quantiles(self) -> list[float]:
        return list(map(float, vars(self).get("quantiles_", self.quantile)))

    def _resume(self) -> ResumeState:
        if "quantiles_" in vars(self) and not np.array_equal(
            np.asarray(self.quantile, float), self.quantiles_
        ):
            raise ValueError(
                f"With warm_start=True, quantile must stay {self._fitted_quantiles()}, as it was "
                "at the first fit."
            )
        return super()._resume()

    def _store_result(self, *arguments: Any) -> None:
        super()._store_result(*arguments)
        self.__dict__.pop("quantiles_", None)
        if isinstance(self._model.link, SortingLink):
            self.quantiles_ = np.array(self.quantile, np.float64)


class BoostingClassifier(AdditiveClassifier, Booster):
    _allows_multi_output = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = True
        return tags

    def _read_rows(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> TrainingData:
        """Read a y of several columns as labels, to which the loss gives their class weights."""
        check_y_given(y)
        y = y.toarray() if scipy.sparse.issparse(y) else y
        if len(outputs := open_vectors(y, "y")[0]) == 1:
            return super()._read_rows(X, y, sample_weight, **options)
        options["labels"] = options.get("labels") or Labels.learn_indicators(outputs)
        options["categorical_features"] = self.categorical_features
        return read_training_data(X, y, sample_weight, is_classifier=True, **options)

    def _set_labels(self, labels: Labels) -> None:
        super()._set_labels(labels)
        if len(labels.classes) > 1:
            self.classes_ = np.arange(len(labels.classes))

    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        """Give the result of :meth:`decision_function` after each round.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Yields
        ------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        return map(flatten_single, self._staged_raw(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """Give the result of :meth:`predict_proba` after each round.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Yields
        ------
        ndarray of shape (n_samples, n_classes)
        """
        return map(self._fitted_model().link.apply, self._staged_raw(X))

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """Give the result of :meth:`predict` after each round.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Yields
        ------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
        """
        return map(self._as_labels, self._staged_raw(X))
