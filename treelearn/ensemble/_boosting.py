"""What gradient-boosting estimators share, whatever grows their trees."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin

from treelearn._base import TreeEstimator
from treelearn._data.holdout import hold_out
from treelearn._data.parameters import (
    CATEGORICAL_FEATURES,
    N_JOBS,
    RANDOM_STATE,
    Boolean,
    Fraction,
    Integer,
    OneOf,
    Real,
    Rule,
)
from treelearn._data.training import TrainingData
from treelearn._grow.boosting import Grower, Schedule, boost, count_rounds
from treelearn._grow.losses import Loss
from treelearn._model.model import Model
from treelearn._model.nodes import ForestBuilder
from treelearn._runtime.team import Team
from treelearn._runtime.threads import team_for

Floats = NDArray[np.float64]


class Booster(TreeEstimator, ABC):
    _rules: ClassVar[Mapping[str, Rule]] = {
        "n_estimators": Integer(1, 2**31 - 1),
        "learning_rate": Real(0, open_low=True),
        "subsample": Real(0, 1, open_low=True),
        "l1_regularization": Real(0),
        "l2_regularization": Real(0),
        "min_child_weight": Real(0),
        "min_split_gain": Real(0),
        "early_stopping": Boolean() | OneOf("auto"),
        "validation_fraction": Fraction(open_high=True),
        "n_iter_no_change": Integer(1),
        "categorical_features": CATEGORICAL_FEATURES,
        "warm_start": Boolean(),
        "n_jobs": N_JOBS,
        "random_state": RANDOM_STATE,
        "verbose": Boolean() | Integer(0),
    }
    n_estimators: int
    n_estimators_: int
    early_stopping: bool | str
    validation_fraction: float
    n_iter_no_change: int
    warm_start: bool
    n_jobs: int | None
    verbose: int

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Boost trees.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A pandas, polars or Arrow table, an array, a list of rows or a sparse matrix. It may
            hold text, dates and missing values.
        y : array-like of shape (n_samples,)
            The target, paired with the rows by position.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.
        X_val : table, default=None
            Rows to score after each round, with the columns of ``X``.
        y_val : array-like, default=None
            Their target.
        sample_weight_val : array-like, default=None
            Their weights.

        Returns
        -------
        self
        """
        with self._fitting():
            resumes = self.warm_start and self.__sklearn_is_fitted__()
            if resumes:
                self._check_resumable(self.n_estimators, self.n_estimators_)
                training = self._read_like(X, y, sample_weight, self._model.schema)
            else:
                training = self._read_training_data(X, y, sample_weight)
                self._seed = self._draw_seed()
                self.train_score_ = self.validation_score_ = np.empty(0)
            training, validation = self._set_aside(training, X_val, y_val, sample_weight_val)
            stops_early = validation is not None and bool(self.early_stopping)
            schedule = Schedule(
                n_rounds=self.n_estimators,
                patience=self.n_iter_no_change if stops_early else None,
                seed=self._seed,
                progress_label=type(self).__name__ if self.verbose else None,
            )
            loss = self._make_loss(training)
            empty = Model(training.schema, ForestBuilder(1).to_forest(), loss.base, loss.link)
            start = self._model if resumes else empty
            with team_for(self.n_jobs, training.table.n_cells) as team:
                grower = self._make_grower(training, loss, team)
                result = boost(start, grower, loss, training, validation, schedule, team)
            n_earlier = count_rounds(start)
            self.train_score_ = _extend(self.train_score_, n_earlier, result.training_losses)
            self.validation_score_ = _extend(
                self.validation_score_, n_earlier, result.validation_losses
            )
            self._model, self.n_estimators_ = result.model, count_rounds(result.model)
        return self

    def apply(self, X: Any) -> NDArray[np.int64]:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_trees)
            Node numbers within each tree. Trees go by round, and then by class.
        """
        return self._fitted_model().find_leaves(self._read_table(X), self.n_jobs)

    @abstractmethod
    def _make_loss(self, data: TrainingData) -> Loss: ...

    @abstractmethod
    def _make_grower(self, data: TrainingData, loss: Loss, team: Team) -> Grower: ...

    def _set_aside(
        self, data: TrainingData, X_val: Any, y_val: Any, sample_weight_val: Any
    ) -> tuple[TrainingData, TrainingData | None]:
        if X_val is None and y_val is None and sample_weight_val is None:
            if self.early_stopping and self.early_stopping != "auto":
                return hold_out(data, self.validation_fraction, self._seed)
            return data, None
        if X_val is None or y_val is None:
            raise ValueError("Validation data needs both X_val and y_val.")
        try:
            return data, self._read_like(X_val, y_val, sample_weight_val, data.schema)
        except ValueError as error:
            raise type(error)(f"In X_val, y_val or sample_weight_val: {error}") from None

    def _predict_raw(self, X: Any) -> Floats:
        return self._fitted_model().predict_raw(self._read_table(X), self.n_jobs)

    def _staged_raw(self, X: Any) -> Iterator[Floats]:
        return self._fitted_model().predict_stages(self._read_table(X), self.n_jobs)


def _extend(scores: Floats, n_earlier: int, losses: list[float]) -> Floats:
    """Scores by round, with NaN for the rounds of an earlier fit that had none."""
    if not losses:
        return np.empty(0)
    earlier = scores[:n_earlier] if len(scores) else np.full(n_earlier, np.nan)
    return np.r_[earlier, np.negative(losses)]


class BoostingRegressor(RegressorMixin, Booster):
    def predict(self, X: Any) -> Floats:
        """Predict the target.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._predict_raw(X)[:, 0]

    def staged_predict(self, X: Any) -> Iterator[Floats]:
        """Predict the target after each round.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Yields
        ------
        ndarray of shape (n_samples,)
        """
        return (raw[:, 0] for raw in self._staged_raw(X))

    def _make_loss(self, data: TrainingData) -> Loss:
        return Loss.squared_error(data)


class BoostingClassifier(ClassifierMixin, Booster):
    def decision_function(self, X: Any) -> Floats:
        """Predict the sums of the trees.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the log odds of the second. With more, each class's log
            probability, plus a constant for the row.
        """
        return _as_decisions(self._predict_raw(X))

    def predict_proba(self, X: Any) -> Floats:
        """Predict the probability of each class.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``.
        """
        return self._fitted_model().apply_link(self._predict_raw(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the most probable class.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels of the type that was given to ``fit``.
        """
        return self._as_labels(self._predict_raw(X))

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
        return map(_as_decisions, self._staged_raw(X))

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
        return map(self._fitted_model().apply_link, self._staged_raw(X))

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """Give the result of :meth:`predict` after each round.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Yields
        ------
        ndarray of shape (n_samples,)
        """
        return map(self._as_labels, self._staged_raw(X))

    def _make_loss(self, data: TrainingData) -> Loss:
        return Loss.log_loss(data, len(self.classes_))

    def _as_labels(self, raw: Floats) -> NDArray[Any]:
        if self._model.link == "logistic":
            return self._labels.decode((raw > 0).view(np.uint8))
        return self._labels.decode(raw.argmax(axis=1, keepdims=True))


def _as_decisions(raw: Floats) -> Floats:
    return raw[:, 0] if raw.shape[1] == 1 else raw
