"""Gradient boosting for times that may be censored."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from treelearn._data.heavy_rows import clip_sizes
from treelearn._data.parameters import CALLABLE, Constraint, OneOf
from treelearn._data.survival import SurvivalData
from treelearn._data.training import TrainingData
from treelearn._model.baselines import Baseline, baseline_from_state, baseline_to_state
from treelearn._model.model import Model
from treelearn._model.validation import is_array, require
from treelearn._train.boosting.calibration import list_tree_weights, predict_out_of_fold
from treelearn._train.boosting.config import BoostingConfig
from treelearn._train.boosting.planning import FitPlan, ResumeState
from treelearn._train.boosting.training import BoostingResult
from treelearn._train.losses.base import Loss, ScoredRows
from treelearn._train.losses.survival import SURVIVAL_LOSSES, SurvivalLoss
from treelearn.ensemble._additive import Floats, flatten_single
from treelearn.ensemble._boosting import Booster
from treelearn.ensemble._hist import _CONSTRAINTS
from treelearn.ensemble._survival_base import SurvivalEstimator

# With fewer events than this, folds have too few to learn from or to be measured on.
_MIN_CALIBRATED_EVENTS = 10
# A warm start fits new curves only if it has this fraction of the earlier rows and follow-up time.
_MIN_REFIT_FRACTION = 0.9


class HistGBDTSurvival(SurvivalEstimator, Booster):
    """Gradient-boosted trees for the time until an event, where some of the times are censored.

    It has the parameters of :class:`HistGBDTRegressor`, and tunes itself in the same way. Those
    that differ are described here. :doc:`/survival` shows how to use it.

    In ``fit``, ``y`` and ``y_val`` are structured arrays as in scikit-survival, or tables or lists
    of pairs. Each row has a boolean that is true if its event was observed, and the time of the
    event or of censoring.

    Parameters
    ----------
    n_estimators : int or "auto", default="auto"
        The maximum number of rounds. ``"auto"`` tunes it, and the other parameters that are
        ``"auto"``, and fits the survival curves to out-of-fold risks. With a number, nothing is
        tuned, and the curves are fitted to the risks of the training rows.
    loss : {"cox", "aft"}, default="cox"
        Under ``"cox"``, one more unit of risk multiplies the hazard at all times by e, and the
        curves are step functions. Under ``"aft"``, for accelerated failure time, it divides the
        time by e, and the curves are smooth and go on beyond the last training time.
    monotonic_cst : array-like or dict, default=None
        For each column, or by name or position: 1 if the risk may only rise with it, -1 if it may
        only fall, and 0 if it is free.
    scoring : "loss" or callable, default="loss"
        The validation score: minus the loss, or a scorer of the risk such as
        :func:`~treelearn.metrics.concordance_scorer`.

    Attributes
    ----------
    unique_times_ : ndarray
        The distinct times of the training rows, in order.
    n_estimators_ : int
        The number of rounds that the model has.
    settings_, best_params_ : dict
        What was chosen, as in :class:`HistGBDTRegressor`.
    train_score_ : ndarray
        Minus the mean training loss, before the first round and after each that was run.
    validation_score_ : ndarray
        The validation score at the same points. It is empty if there were no validation rows.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` had any.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's fraction of the gain of all splits.

    Examples
    --------
    >>> from treelearn import HistGBDTSurvival
    >>> X = [["monthly"], ["monthly"], ["yearly"], ["yearly"]] * 25
    >>> y = [(True, 2), (True, 7), (True, 12), (False, 18)] * 25
    >>> model = HistGBDTSurvival().fit(X, y)
    >>> monthly, yearly = model.predict_survival([["monthly"], ["yearly"]], times=[10])
    >>> bool(monthly[0] < 0.5 < yearly[0])
    True
    """

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        **_CONSTRAINTS,
        "loss": OneOf(*SURVIVAL_LOSSES),
        "scoring": OneOf("loss") | CALLABLE,
    }
    loss: str
    _baseline: dict[str, Any]

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        loss: str = "cox",
        effort: str = "balanced",
        preset: Any = "auto",
        learning_rate: float | str = "auto",
        max_leaf_nodes: int | str | None = "auto",
        max_depth: int | str | None = "auto",
        grow_policy: str = "auto",
        min_samples_leaf: float | str = "auto",
        min_child_weight: float | str = "auto",
        min_split_gain: float = 0.0,
        l2_regularization: float | str = "auto",
        max_bins: int | str = "auto",
        categorical_method: str = "auto",
        l1_regularization: float = 0.0,
        subsample: float | str = "auto",
        sampling_method: str = "auto",
        max_features_per_tree: float | str | None = 1.0,
        max_features: float | str | None = "auto",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        categorical_features: Any = "from_dtype",
        text_features: Any = "auto",
        derived_features: Any = "auto",
        early_stopping: bool | str = "auto",
        scoring: str | Callable[..., float] = "loss",
        validation_fraction: float = 0.1,
        cv: Any = None,
        n_iter_no_change: int | str = "auto",
        tol: float = 0.0,
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            require(len(self._model.base) == 1, "the number of scores")
            require(is_array(vars(self).get("unique_times_"), "f8", None), "the training times")
            baseline_from_state(vars(self).get("_baseline"))

    def predict(self, X: Any) -> Floats:
        """Predict each row's risk. The higher it is, the earlier the event is expected.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
            A typical row has a risk near 0, in any unit of time.
        """
        return flatten_single(self._predict_raw(X))

    def staged_predict(self, X: Any) -> Iterator[Floats]:
        """Give the result of :meth:`predict` after each round.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns that were given to ``fit``.

        Yields
        ------
        ndarray of shape (n_samples,)
        """
        return map(flatten_single, self._staged_raw(X))

    def _predict_cumulative_hazard(self, X: Any, times: Floats) -> Floats:
        if "_baseline" not in vars(self):
            raise ValueError(
                "The survival curves are fitted after the last round, so a validation score can "
                "use only the risk."
            )
        return baseline_from_state(self._baseline).predict(self.predict(X), times)

    def _make_loss(self, data: TrainingData, config: BoostingConfig) -> Loss:
        return SURVIVAL_LOSSES[self.loss](data.y)

    def _make_config(self, resume: ResumeState | None = None) -> BoostingConfig:
        if not resume:
            self.__dict__.pop("_baseline", None)
        earlier = vars(self).get("_baseline", {}).get("kind")
        if resume and earlier != self.loss:
            raise ValueError(
                f"With warm_start=True, loss must stay {earlier!r}, as it was at the first fit. "
                f"The risks of {self.loss!r} are on another scale."
            )
        return super()._make_config(resume)

    def _split_validation(
        self, config: BoostingConfig, data: TrainingData, *arguments: Any
    ) -> tuple[TrainingData, TrainingData | None]:
        """First discard the curves of an earlier fit, unless these rows could not replace them."""
        assert isinstance(data, SurvivalData)
        if "_baseline" not in vars(self) or (
            data.total_size >= _MIN_REFIT_FRACTION * list_tree_weights(self._model).max()
            and data.outcomes.times.max() >= _MIN_REFIT_FRACTION * self.unique_times_[-1]
        ):
            self.__dict__.pop("_baseline", None)
            self.unique_times_ = np.unique(data.outcomes.times)
        return super()._split_validation(config, data, *arguments)

    def _calibrate(
        self, config: BoostingConfig, plan: FitPlan, rows: ScoredRows, model: Model
    ) -> Model:
        """Fit the baseline to out-of-fold risks, unless it was kept or this is plain boosting."""
        calibrates = "_baseline" not in vars(self) and (
            config.is_tuned or (plan.choices and plan.choices.preset)
        )
        if calibrates and (baseline := _fit_baseline_out_of_fold(config, plan, rows, model)):
            self._baseline = baseline_to_state(baseline)
        return model

    def _finish(
        self, result: BoostingResult, data: TrainingData, loss: Loss, plan: FitPlan
    ) -> None:
        assert isinstance(data, SurvivalData) and isinstance(loss, SurvivalLoss)
        super()._finish(result, data, loss, plan)
        if "_baseline" not in vars(self):
            risks = self._model.predict_raw(data.table, self.n_jobs)[:, 0]
            self._baseline = baseline_to_state(loss.fit_baseline(data.y, risks, fits_slope=False))


def _fit_baseline_out_of_fold(
    config: BoostingConfig, plan: FitPlan, rows: ScoredRows, model: Model
) -> Baseline | None:
    """Return the baseline that suits the risks of new rows, or None if the events are too few."""
    data = clip_sizes(rows.data)
    assert isinstance(data, SurvivalData) and isinstance(rows.loss, SurvivalLoss)
    events = data.outcomes.events
    if events.sum() < _MIN_CALIBRATED_EVENTS:
        return None
    rows_per_event = np.inf if data.is_time_series else 1 / events.mean()
    held, scores = predict_out_of_fold(config, plan, rows, model, rows_per_event)
    if events[held].sum() < _MIN_CALIBRATED_EVENTS:
        return None
    if not data.is_time_series:
        return rows.loss.fit_baseline(data.take(held).y, scores[:, 0], fits_slope=True)
    # No fold holds out the earliest rows, but only they have been followed for long.
    risks = model.with_derived_inputs().predict_raw(data.table, config.n_jobs)[:, 0]
    risks[held] = scores[:, 0]
    return rows.loss.fit_baseline(data.y, risks, fits_slope=True)
