"""The base class of GBDT and HistGBDT. The algorithm is in `treelearn._train.boosting`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from treelearn import _settings
from treelearn._data.errors import naming_validation_data
from treelearn._data.heavy_rows import limit_heavy_rows
from treelearn._data.identifiers import check_distinct_labels
from treelearn._data.offsets import extract_offsets
from treelearn._data.parameters import (
    CALLABLE,
    RANDOM_STATE,
    SPLITTER,
    Boolean,
    Constraint,
    Fraction,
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
)
from treelearn._data.training import TrainingData
from treelearn._model.links import LOG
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
    make_loss,
)
from treelearn.ensemble._additive import (
    AdditiveEnsemble,
    Floats,
)
from treelearn.ensemble._callbacks import CallbackMixin, FitReporter
from treelearn.ensemble._offsets import OffsetMixin
from treelearn.ensemble._scoring import ScorerName, make_scorer
from treelearn.ensemble._warm_start import WarmStartMixin, check_same_task, extend_scores


@dataclass(frozen=True, slots=True)
class FitInput:
    """The training rows or the validation rows, as the user gave them to ``fit``."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None


class Booster(CallbackMixin, OffsetMixin, WarmStartMixin, AdditiveEnsemble):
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
            result, plan, loss = boost(training, validation, fold_scores, reporter)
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
        reporter: FitReporter | None = None,
    ) -> tuple[BoostingResult, FitPlan, Loss]:
        """Plan and run one fit. It stops on `validation`, or at the best of `fold_scores`.

        Only the final fit has a `reporter`, and is calibrated. The fit of a fold has none.
        """
        loss = self._make_loss(data, config)
        if resume:
            check_same_task(resume.model, loss)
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
            if reporter:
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
        self.train_score_ = extend_scores(
            self.train_score_, n_earlier, result.training_scores, starts_at_zero
        )
        starts_at_zero &= self.scoring == "loss"
        self.validation_score_ = extend_scores(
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
