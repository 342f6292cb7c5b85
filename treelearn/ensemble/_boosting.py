"""What gradient-boosting estimators share, whatever grows their trees."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from treelearn import _settings
from treelearn._data.errors import InputError
from treelearn._data.parameters import (
    CALLABLE,
    CLASS_WEIGHT,
    RANDOM_STATE,
    Boolean,
    Constraint,
    Fraction,
    Integer,
    OneOf,
    Real,
)
from treelearn._data.readers.containers import take_table_rows
from treelearn._data.sampling.splitting import Holdout, split_rows
from treelearn._data.schema import Schema
from treelearn._data.targets import check_outputs
from treelearn._data.training import TrainingData
from treelearn._model.features.derived import list_sources
from treelearn._model.features.lookups import Lookup
from treelearn._model.links import SOFTMAX
from treelearn._model.model import Model
from treelearn._model.nodes import ForestBuilder
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._runtime.threads import thread_pool_for
from treelearn._train.boosting.loop import Plan, Schedule, boost, count_rounds
from treelearn._train.boosting.row_sampling import RowSampler
from treelearn._train.hist.columns import ColumnConstraints
from treelearn._train.hist.settings import HistSettings
from treelearn._train.losses.custom_loss import CustomLoss
from treelearn._train.losses.losses import Loss
from treelearn.ensemble._additive import (
    AdditiveClassifier,
    AdditiveEnsemble,
    AdditiveRegressor,
    Floats,
    flatten_single,
)
from treelearn.ensemble._scoring import ScorerName, make_scorer

_POWERS = {"poisson": 1.0, "gamma": 2.0}
CLASSIFIER_CONSTRAINTS = {"loss": OneOf("log_loss") | CALLABLE, "class_weight": CLASS_WEIGHT}
REGRESSOR_CONSTRAINTS = {
    "loss": OneOf("squared_error", "absolute_error", "huber", "quantile", *_POWERS, "tweedie")
    | CALLABLE,
    "quantile": Real(0, 1, open_low=True, open_high=True),
    "huber_delta": OneOf("auto") | Real(0, open_low=True),
    "tweedie_power": Real(1, 2),
}


class Booster(AdditiveEnsemble, ABC):
    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **AdditiveEnsemble._constraints,
        "n_estimators": Integer(1, 2**31 - 1),
        "learning_rate": Real(0, open_low=True),
        "max_leaf_nodes": _settings.MAX_LEAF_NODES,
        "max_depth": _settings.MAX_DEPTH,
        "min_samples_leaf": _settings.MIN_SAMPLES_LEAF,
        "min_child_weight": Real(0),
        "min_split_gain": Real(0),
        "l1_regularization": Real(0),
        "subsample": Real(0, 1, open_low=True),
        "sampling_method": OneOf("uniform", "gradient"),
        "max_features": _settings.MAX_FEATURES,
        "max_features_per_tree": _settings.MAX_FEATURES,
        "monotonic_cst": _settings.MONOTONIC_CST,
        "interaction_cst": _settings.INTERACTION_CST,
        "early_stopping": Boolean() | OneOf("auto"),
        "scoring": OneOf("loss") | ScorerName() | CALLABLE,
        "validation_fraction": Fraction(open_high=True),
        "n_iter_no_change": Integer(1),
        "tol": Real(0),
        "random_state": RANDOM_STATE,
    }
    _predicts_several: ClassVar[bool] = False
    _follows_xgboost: ClassVar[bool] = False
    n_estimators: Any
    n_estimators_: int
    loss: Any
    min_split_gain: float
    l1_regularization: float
    subsample: float
    sampling_method: str
    max_features_per_tree: Any
    monotonic_cst: Any
    interaction_cst: Any
    early_stopping: bool | str
    scoring: Any
    validation_fraction: float
    n_iter_no_change: Any
    tol: float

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
        y : array-like of shape (n_samples,) or, for a regressor, (n_samples, n_outputs)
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
            earlier = self._model if self.warm_start and self.__sklearn_is_fitted__() else None
            if earlier:
                n_wanted = self.n_estimators_ if self.n_estimators == "auto" else self.n_estimators
                self._check_resumable(n_wanted, self.n_estimators_)
                training = self._read_more(X, y, sample_weight, earlier.schema)
            else:
                several = self._predicts_several
                training = self._read_training_data(X, y, sample_weight, multi_output=several)
                self._seed = self._draw_seed()
                self.train_score_ = self.validation_score_ = np.empty(0)
            training, validation = self._set_aside(training, X_val, y_val, sample_weight_val)
            loss = self._make_loss(training)
            if callable(self.loss):
                loss = CustomLoss.of(self.loss, loss, training)
            if earlier:
                _check_same_task(earlier, loss)
            with thread_pool_for(self.n_jobs, training.table.n_cells) as thread_pool:
                plan = self._plan(training, loss, earlier, validation is not None, thread_pool)
                schedule = self._make_schedule(plan, X if X_val is None else X_val, validation)
                empty = ForestBuilder(plan.n_values).to_forest()
                start = earlier or Model(training.schema, empty, loss.base, loss.link)
                result = boost(start, plan, loss, training, validation, schedule, thread_pool)
            n_earlier, is_relative = count_rounds(start), callable(self.loss)
            self.train_score_ = _extend(
                self.train_score_, n_earlier, result.training_scores, is_relative
            )
            self.validation_score_ = _extend(
                self.validation_score_,
                n_earlier,
                result.validation_scores,
                is_relative and self.scoring == "loss",
            )
            self._model, self.n_estimators_ = result.model, count_rounds(result.model)
        return self

    @abstractmethod
    def _make_loss(self, data: TrainingData) -> Loss:
        """The loss that is named, or in place of a function the default one."""

    @abstractmethod
    def _plan(
        self,
        data: TrainingData,
        loss: Loss,
        earlier: Model | None,
        validates: bool,
        thread_pool: ThreadPool,
    ) -> Plan: ...

    def _make_sampler(self) -> RowSampler:
        return RowSampler(self.subsample, self.sampling_method == "gradient")

    def _make_schedule(self, plan: Plan, X: Any, validation: TrainingData | None) -> Schedule:
        scorer = None
        if validation and self.scoring != "loss":
            scorer = make_scorer(self, take_table_rows(X, validation.kept_rows), validation)
        patience = plan.patience if self.n_iter_no_change == "auto" else self.n_iter_no_change
        return Schedule(
            sampler=self._make_sampler(),
            patience=patience if self.early_stopping else None,
            tolerance=self.tol,
            scorer=scorer,
            seed=self._seed,
            progress_label=type(self).__name__ if self.verbose else None,
        )

    def _read_settings(
        self,
        shape: Any,
        learning_rate: float,
        data: TrainingData,
        loss: Loss,
        lookups: Sequence[Lookup] = (),
        unused: Sequence[int] = (),
    ) -> HistSettings:
        """`shape` has the parameters that size a tree. `data` has only the user's own columns."""
        schema = data.schema
        sources = list_sources(schema, lookups)
        directions = _settings.read_directions(self.monotonic_cst, schema)
        if directions is not None and loss.link is SOFTMAX and len(loss.base) > 1:
            raise InputError(
                f"monotonic_cst needs a regression or two classes, but y has {len(loss.base)}."
            )
        usable = np.delete(np.arange(len(sources), dtype=np.int32), list(unused))
        n_per_tree = _settings.count_features(self.max_features_per_tree, len(usable))
        interactions = _settings.read_interactions(self.interaction_cst, schema)
        return HistSettings(
            learning_rate=learning_rate,
            columns=ColumnConstraints(usable, n_per_tree, sources, interactions),
            max_features=_settings.count_features(shape.max_features, n_per_tree),
            max_leaves=shape.max_leaf_nodes,
            max_depth=shape.max_depth,
            min_leaf_size=_settings.resolve_min_samples(shape.min_samples_leaf, data, unlimited=1),
            min_leaf_hessian=shape.min_child_weight,
            l1=self.l1_regularization,
            l2=shape.l2_regularization,
            directions=None if directions is None else directions[sources],
            follows_xgboost=self._follows_xgboost,
        )

    def _read_more(self, X: Any, y: Any, sample_weight: Any, schema: Schema) -> TrainingData:
        return self._read_like(X, y, sample_weight, schema, multi_output=self._predicts_several)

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
            validation = self._read_more(X_val, y_val, sample_weight_val, data.schema)
            check_outputs(validation.targets.shape[1], data.targets.shape[1])
            if not callable(self.loss):
                self._make_loss(data).find_floor(validation)
        except ValueError as error:
            raise type(error)(f"In X_val, y_val or sample_weight_val: {error}") from None
        return data, validation

    def _staged_raw(self, X: Any) -> Iterator[Floats]:
        return self._fitted_model().predict_stages(self._read_table(X), self.n_jobs)


def hold_out(data: TrainingData, fraction: float, seed: int) -> tuple[TrainingData, TrainingData]:
    """Split the rows at random into training and validation rows, stratified by class."""
    n_rows, strata = data.table.n_rows, None if data.labels is None else data.targets[:, 0]
    rng = np.random.RandomState(seed)
    training, held = next(split_rows(n_rows, Holdout(fraction), rng, strata=strata))
    if not len(held):
        raise ValueError(
            f"There are too few rows (n_samples={n_rows}) to set validation_fraction={fraction} "
            "aside. Give X_val and y_val, or set early_stopping=False."
        )
    return data.take(training), data.take(held)


def _check_same_task(model: Model, loss: Loss) -> None:
    check_outputs(len(loss.base), len(model.base))
    if loss.link is not model.link:
        raise ValueError(
            "With warm_start=True, loss cannot change between one that fits the logarithm of the "
            "mean ('poisson', 'gamma', 'tweedie') and one that does not."
        )


def _extend(scores: Floats, n_earlier: int, more: list[float], is_relative: bool) -> Floats:
    """Scores by round, with NaN for the rounds of an earlier fit that had none."""
    if not more:
        return np.empty(0)
    if not len(scores):
        return np.r_[np.full(n_earlier, np.nan), more]
    return np.r_[scores[:n_earlier], np.add(more, scores[n_earlier] if is_relative else 0)]


class BoostingRegressor(AdditiveRegressor, Booster):
    _predicts_several = True
    quantile: float
    huber_delta: float | str
    tweedie_power: float

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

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

    def _make_loss(self, data: TrainingData) -> Loss:
        if self.loss == "absolute_error":
            return Loss.quantile(data, 0.5, "absolute_error")
        if self.loss == "quantile":
            return Loss.quantile(data, self.quantile)
        if self.loss == "huber":
            return Loss.huber(data, None if self.huber_delta == "auto" else float(self.huber_delta))
        if self.loss in (*_POWERS, "tweedie"):
            return Loss.tweedie(data, _POWERS.get(self.loss, float(self.tweedie_power)))
        return Loss.squared_error(data)


class BoostingClassifier(AdditiveClassifier, Booster):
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
        ndarray of shape (n_samples,)
        """
        return map(self._as_labels, self._staged_raw(X))

    def _make_loss(self, data: TrainingData) -> Loss:
        return Loss.log_loss(data, len(self.classes_), as_xgboost=self._follows_xgboost)
