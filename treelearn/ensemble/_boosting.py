"""The base classes of GBDT and HistGBDT. The algorithm is in `treelearn._train.boosting`."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.metrics import d2_pinball_score
from sklearn.utils import Tags

from treelearn import _settings
from treelearn._data.column_labels import column_locator
from treelearn._data.directions import list_directions
from treelearn._data.errors import naming_validation_data
from treelearn._data.free_text import check_same_text
from treelearn._data.heavy_rows import limit_heavy_rows
from treelearn._data.identifiers import check_distinct_labels
from treelearn._data.labels import Labels
from treelearn._data.offsets import extract_offsets
from treelearn._data.parameters import (
    CALLABLE,
    CLASS_WEIGHT,
    RANDOM_STATE,
    SPLITTER,
    Boolean,
    Constraint,
    Fraction,
    Instance,
    Integer,
    OneOf,
    Real,
)
from treelearn._data.readers.containers import take_table_rows
from treelearn._data.sampling.folds import hold_out, read_cv
from treelearn._data.sampling.splitting import UserSplits
from treelearn._data.scale_check import check_same_scale
from treelearn._data.schema import Schema
from treelearn._data.targets import (
    check_outputs,
    check_same_output_order,
    check_y_given,
    open_vectors,
)
from treelearn._data.training import TrainingData, read_training_data
from treelearn._model.links import LOG, SortingLink
from treelearn._model.model import Model
from treelearn._model.offset import Offset
from treelearn._runtime.threads import thread_pool_for
from treelearn._train.boosting.calibration import calibrate, needs_calibration
from treelearn._train.boosting.config import BoostingConfig
from treelearn._train.boosting.fold_stopping import score_folds, stop_at_best, stops_on_folds
from treelearn._train.boosting.planning import FitPlan, ResumeState, count_rounds, plan_boosting
from treelearn._train.boosting.training import BoostingResult, LocalValidator, match_totals, train
from treelearn._train.features.calendar_parts import with_rounded_times
from treelearn._train.losses.base import Loss, ScoredRows, absorb_offsets
from treelearn._train.losses.registry import (
    CLASSIFICATION_LOSSES,
    REGRESSION_LOSSES,
    LossName,
    Quantiles,
    make_loss,
)
from treelearn.ensemble._additive import (
    AdditiveClassifier,
    AdditiveEnsemble,
    AdditiveRegressor,
    Floats,
    flatten_single,
)
from treelearn.ensemble._callbacks import CallbackMixin
from treelearn.ensemble._scoring import ScorerName, make_scorer

OFFSET = OneOf(None) | Instance((str, tuple), "the name of a column") | Integer(0)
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


@dataclass(frozen=True, slots=True)
class FitInput:
    """The training rows or the validation rows, as the user gave them to ``fit``."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None


class Booster(CallbackMixin, AdditiveEnsemble):
    """Reads the arguments of ``fit``, has the boosting planned and run, and keeps the results."""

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
        "cv": OneOf(None) | Integer(2) | SPLITTER,
        "random_state": RANDOM_STATE,
    }
    _allows_multi_output: ClassVar[bool] = False
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    cv: Any
    n_estimators: Any
    n_estimators_: int
    train_score_: Floats
    validation_score_: Floats
    scoring: Any

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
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
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The target, paired with the rows by position. A classifier takes several columns as a
            matrix of 0 and 1, which says whether each row has each label.
        sample_weight : array-like of shape (n_samples,), default=None
            Small whole numbers count as copies of the row, and other weights are relative.
        groups : array-like of shape (n_samples,), default=None
            An id of any type for each row, such as its customer. The rows of one group stay on the
            same side of every split inside the fit, so the model is tuned for new groups. A column
            that only names the group is ignored.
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
        given = FitInput(X, y, sample_weight, groups)
        has_validation = has_validation_data(X_val, y_val, sample_weight_val)
        held = FitInput(X_val, y_val, sample_weight_val) if has_validation else None
        return self._fit(given, held)

    def _fit(self, given: FitInput, held: FitInput | None) -> Self:
        metadata = {"sample_weight": given.sample_weight, "groups": given.groups}
        with self._fitting(), self._reporting(given.X, given.y, **metadata) as reporter:
            resume = self._resume() if self.warm_start and self.__sklearn_is_fitted__() else None
            data = self._read_input(given, resume.model.schema if resume else None)
            data, offset = self._read_offset(data, resume)
            # Training keeps about ten numbers for each row and class.
            check_distinct_labels(data, 10 * data.table.n_rows)
            config = self._make_config(resume)
            data = limit_heavy_rows(data, config.loss_params.loss)
            if not (resume or config.is_exact) and config.derives("calendar"):
                data = with_rounded_times(data)
            data = read_cv(data, UserSplits(self.cv, given.X, given.y, given.groups), config.seed)
            if held and self._allows_multi_output:
                check_same_output_order(given.y, held.y)
            training, validation = self._split_validation(config, data, held, offset)
            boost = partial(self._boost, config, resume, offset, (held or given).X)
            fold_scores = None
            if stops_on_folds(
                config, training, has_validation=bool(held), has_scorer=self.scoring != "loss"
            ):
                fold_scores = score_folds(training, config.seed, lambda *sides: boost(*sides)[0])
            result, plan, loss = boost(training, validation, fold_scores, reporter, is_final=True)
            if resume and plan.plan.n_rounds == plan.plan.first_round and not fold_scores:
                self._check_warm_start_learns(result.training_scores[0], loss)
            self._finish(result, data, loss, plan)
        return self

    def _finish(
        self, result: BoostingResult, data: TrainingData, loss: Loss, plan: FitPlan
    ) -> None:
        """Make the fitted model from some rounds. The copy that a callback gets is made so too."""
        if loss.link is LOG:
            self._unshifted_base = result.model.base
            result = replace(result, model=_match_training_totals(result.model, data, self.n_jobs))
        self._store_result(result, plan.plan.first_round, loss.starts_at_zero)

    def _boost(
        self,
        config: BoostingConfig,
        resume: ResumeState | None,
        offset: Offset | None,
        X_held: Any,
        data: TrainingData,
        validation: TrainingData | None,
        fold_scores: list[float] | None = None,
        reporter: Any = None,
        *,
        is_final: bool = False,
    ) -> tuple[BoostingResult, FitPlan, Loss]:
        """Plan and run one fit. It stops on `validation`, or at the best of `fold_scores`."""
        loss = self._make_loss(data, config)
        if resume:
            _check_same_task(resume.model, loss)
        with thread_pool_for(self.n_jobs, data.table.n_cells) as thread_pool:
            absorbed = absorb_offsets(data, loss)
            plan, rows = plan_boosting(
                config, absorbed, loss, resume, thread_pool, has_validation=bool(validation)
            )
            plan = replace(plan, model=replace(plan.model, offset=offset))
            plan = stop_at_best(plan, fold_scores, config.tol) if fold_scores else plan
            validator = scorer = None
            if validation and self.scoring != "loss":
                X_held = take_table_rows(X_held, validation.kept_rows)
                scorer = make_scorer(self, X_held, validation)
            if validation:
                validator = LocalValidator(plan.model, validation, loss, scorer, thread_pool)
            finish = partial(type(self)._finish, data=data, loss=loss, plan=plan)
            follow = partial(reporter.follow, "round", finish) if reporter else None
            result = train(config, plan, rows, validator, has_scorer=bool(scorer), follow=follow)
            if is_final:
                result = replace(result, model=self._calibrate(config, plan, rows, result.model))
        scores = fold_scores or result.validation_scores
        return replace(result, validation_scores=scores), plan, loss

    def _calibrate(
        self, config: BoostingConfig, plan: FitPlan, rows: ScoredRows, model: Model
    ) -> Model:
        """Correct a trained model by its out-of-fold predictions, if its loss calls for that."""
        if not needs_calibration(config, plan):
            return model
        self._unshifted_base = model.base
        earlier = self._model.base if plan.plan.first_round else model.base
        if count_rounds(model) == plan.plan.first_round > 0:
            # A warm start that kept no new round leaves the model as it was calibrated.
            return replace(model, base=earlier)
        return calibrate(config, plan, rows, model, earlier)

    def _resume(self) -> ResumeState:
        """Check that a warm start is possible, and return what it continues from."""
        n_wanted = self.n_estimators_ if self.n_estimators == "auto" else self.n_estimators
        self._check_resumable(n_wanted, self.n_estimators_)
        check_same_text(getattr(self, "text_features", "auto"), self._model.schema)
        # This takes back the shift that `match_totals` or `calibrate` made after the last fit.
        base = np.asarray(vars(self).get("_unshifted_base", self._model.base), np.float64)
        model = replace(self._model, base=base.reshape(self._model.base.shape))
        if not hasattr(self, "settings_"):
            return ResumeState(model)
        rate, has_vector_leaves = self.settings_["learning_rate"], self.settings_["vector_leaves"]
        # A model of format 1 has no `best_params_`, and could derive only these kinds.
        params = getattr(self, "best_params_", {"derived_features": ["statistics", "combinations"]})
        kinds, n_active = tuple(params["derived_features"]), self._n_active_derived
        return ResumeState(model, self._preset, rate, has_vector_leaves, n_active, kinds)

    def _check_warm_start_learns(self, score: float, loss: Loss) -> None:
        """Refuse a warm start that adds no round, unless its rows score as the earlier ones did."""
        earlier = self.train_score_[self.n_estimators_]
        if loss.starts_at_zero or not math.isclose(score, earlier, rel_tol=1e-6):
            raise ValueError(
                f"With warm_start=True and n_estimators={self.n_estimators!r}, this fit would add "
                f"no round to the {self.n_estimators_} that the model has, and so would learn "
                "nothing from these rows. Give a larger n_estimators, or set warm_start=False."
            )

    def _make_config(self, resume: ResumeState | None = None) -> BoostingConfig:
        if not resume:
            self._seed = self._draw_seed()
            self.__dict__.pop("_unshifted_base", None)
            self.train_score_ = self.validation_score_ = np.empty(0)
        return self._read_parameters(self._seed)

    def _read_parameters(self, seed: int = 0) -> BoostingConfig:
        return BoostingConfig.from_params(vars(self), seed, type(self).__name__)

    def _store_result(
        self, result: BoostingResult, n_earlier: int = 0, starts_at_zero: bool = False
    ) -> None:
        """Set the fitted attributes. The model had `n_earlier` rounds before this fit."""
        self._model, self.n_estimators_ = result.model, count_rounds(result.model)
        self.train_score_ = _extend(
            self.train_score_, n_earlier, result.training_scores, starts_at_zero
        )
        starts_at_zero &= self.scoring == "loss"
        self.validation_score_ = _extend(
            self.validation_score_, n_earlier, result.validation_scores, starts_at_zero
        )
        if choices := result.choices:
            self.settings_: dict[str, Any] = choices.to_settings()
            params = choices.to_params(self.n_estimators_)
            if result.model.schema.text_columns and "text" not in params["derived_features"]:
                # A text whose words did not help would otherwise be read as categories.
                params["derived_features"].append("text")
            if n_earlier and isinstance(getattr(self, "best_params_", {}).get("preset"), list):
                # A warm start goes on with one member, but the model still has them all.
                params["preset"] = self.best_params_["preset"]
            self.best_params_: dict[str, Any] = params
            self._preset: str | None = choices.preset
            self._n_active_derived: int = choices.n_active_derived

    def _read_input(self, given: FitInput, schema: Schema | None) -> TrainingData:
        """Read rows by the schema of an earlier fit, or else learn one from them."""
        arguments = given.X, given.y, given.sample_weight
        options = {"groups": given.groups, "multi_output": self._allows_multi_output}
        if schema is None:
            return self._read_training_data(*arguments, **options)
        return self._read_like(*arguments, schema, **options)

    def _text_features(self) -> Any:
        choice = getattr(self, "text_features", None)
        if choice is None or not isinstance(choice, str):
            return choice
        return choice if self._read_parameters().derives("text") else None

    def _read_offset(
        self, data: TrainingData, resume: ResumeState | None
    ) -> tuple[TrainingData, Offset | None]:
        """Take the column that ``offset`` names out of the table, and return it for the model."""
        column = self._locate_offset(data.schema)
        earlier = resume.model.offset if resume else None
        if resume and column != (earlier and earlier.column):
            raise ValueError("With warm_start=True, offset must stay as it was at the first fit.")
        if column is None:
            return data, None
        data = extract_offsets(data, column)
        assert data.offsets is not None
        mean = np.average(data.offsets[:, 0], weights=data.sizes)
        return data, earlier or Offset(column, float(mean))

    def _locate_offset(self, schema: Schema) -> int | None:
        if (name := getattr(self, "offset", None)) is None:
            return None
        column = column_locator("offset", schema.labels, schema.n_columns)(name)
        directions = self._monotonic_constraints()
        if directions is not None and list_directions(directions, schema)[column] < 0:
            raise ValueError(
                f"monotonic_cst gives -1 to column {schema.column_label(column)}, but that is the "
                "offset, with which the prediction always rises."
            )
        return column

    def _make_loss(self, data: TrainingData, config: BoostingConfig) -> Loss:
        return make_loss(data.y, config.loss_params)

    def _split_validation(
        self,
        config: BoostingConfig,
        data: TrainingData,
        held: FitInput | None,
        offset: Offset | None,
    ) -> tuple[TrainingData, TrainingData | None]:
        """Return the training rows, and the validation rows that were given or are held out."""
        if held is None:
            if config.early_stopping and config.early_stopping != "auto" and self.cv is None:
                return hold_out(data, config.validation_fraction, config.seed)
            return data, None
        with naming_validation_data():
            validation = self._read_input(held, data.schema)
            validation = extract_offsets(validation, offset.column) if offset else validation
            check_outputs(validation.targets.shape[1], data.targets.shape[1])
            if not callable(config.loss_params.loss):
                self._make_loss(data, config).check_targets(validation.y)
            check_same_scale(data.table, validation.table, data.schema)
        return data, validation

    def _staged_raw(self, X: Any) -> Iterator[Floats]:
        return self._fitted_model().predict_stages(self._read_table(X), self.n_jobs)


def has_validation_data(X_val: Any, y_val: Any, sample_weight_val: Any) -> bool:
    """Return whether ``fit`` was given validation rows, and raise if they are incomplete."""
    if X_val is None and y_val is None and sample_weight_val is None:
        return False
    if X_val is None or y_val is None:
        raise ValueError("Validation data needs both X_val and y_val.")
    return True


def _match_training_totals(model: Model, data: TrainingData, n_jobs: int | None) -> Model:
    scores = replace(model, offset=None).predict_raw(data.table, n_jobs)
    predictions = model.link.apply(scores if data.offsets is None else scores + data.offsets)
    means = (np.average(each, axis=0, weights=data.weights) for each in (data.targets, predictions))
    return match_totals(model, *means)


def _check_same_task(model: Model, loss: Loss) -> None:
    check_outputs(loss.n_scores, len(model.base))
    if loss.link is not model.link and isinstance(loss.link, SortingLink):
        raise ValueError("With warm_start=True, quantile must stay as it was at the first fit.")
    if loss.link is not model.link:
        raise ValueError(
            "With warm_start=True, loss cannot change to one whose scores are on another scale. "
            f"The model has the link {model.link.name!r}, and this loss has {loss.link.name!r}."
        )


def _extend(scores: Floats, n_earlier: int, more: list[float], starts_at_zero: bool) -> Floats:
    """Append new rounds' scores, with NaN for the rounds of an earlier fit that had none.

    Scores that start at zero continue from the last earlier one.
    """
    if not more:
        return np.empty(0)
    if not len(scores):
        return np.r_[np.full(n_earlier, np.nan), more]
    return np.r_[scores[:n_earlier], np.add(more, scores[n_earlier] if starts_at_zero else 0)]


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
