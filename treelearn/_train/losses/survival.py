"""The losses of censored times. The one score is a risk, and ``y.values`` holds the `Outcomes`."""

from abc import abstractmethod

import numpy as np

from treelearn._data.survival import Outcomes
from treelearn._data.training import Targets
from treelearn._data.weights import Weights
from treelearn._model.baselines import Baseline
from treelearn._train.losses.base import MAX_LOG_STEP, Floats, Loss, ScoredRows
from treelearn._train.losses.baselines import fit_aft_baseline, fit_cox_baseline, fit_positive_times
from treelearn._train.losses.survival_derivatives import RiskSets, differentiate_log_logistic


class SurvivalLoss(Loss):
    """A loss whose risks start at 0, whatever the unit of time. A baseline holds all the rest."""

    #: Censored times are so noisy that even a very small table gains from tuning.
    min_tuned_rows = 60

    def initial_scores(self, y: Targets) -> Floats:
        return np.zeros(1)

    @abstractmethod
    def fit_baseline(self, y: Targets, risks: Floats, *, fits_slope: bool) -> Baseline:
        """Return what turns the risks of these rows into their most likely survival curves."""


class CoxLoss(SurvivalLoss):
    """Cox's partial likelihood. The score is the logarithm of a row's relative hazard.

    Ties follow Breslow, whose rule alone makes a weight equal to copies of a row. The hessian is
    that at a fixed baseline hazard, which also equals copies and is never below the exact one.
    """

    max_step = MAX_LOG_STEP

    def differentiate(self, y: Targets, rows: ScoredRows) -> float:
        if rows.loss_state is None:
            outcomes = Outcomes.from_matrix(y.values)
            rows.loss_state = RiskSets(outcomes.events, outcomes.times)
        risk_sets, weights = rows.loss_state, _weights_of(y)
        risk_sets.set_scores(rows.scores[0])
        if rows.is_training is not None:
            # The training rows and the held-out rows each have risk sets of their own.
            risk_sets.set_weights(rows.data.sizes_or_ones() * rows.is_training)
            risk_sets.differentiate(rows.gradients[0], rows.hessians[0])
        risk_sets.set_weights(weights)
        if rows.is_training is None:
            risk_sets.differentiate(rows.gradients[0], rows.hessians[0])
        return float(risk_sets.measure_loss(weights))

    def fit_baseline(self, y: Targets, risks: Floats, *, fits_slope: bool) -> Baseline:
        outcomes = Outcomes.from_matrix(y.values)
        return fit_cox_baseline(outcomes, _weights_of(y), risks, fits_slope=fits_slope)


class AFTLoss(SurvivalLoss):
    """The likelihood of log-logistic times. A score of s divides a row's time by exp(s).

    The location and the scale of the log times are those that fit best without any trees.
    """

    def __init__(self, y: Targets) -> None:
        super().__init__(y)
        outcomes, risks = Outcomes.from_matrix(y.values), np.zeros(len(y.values))
        start = fit_positive_times(
            outcomes, _weights_of(y), risks, fits_slope=False, fits_shape=False
        )
        self.location, self.scale = start.location, start.scale
        self.max_step, self.hessian_unit = MAX_LOG_STEP * self.scale, self.scale**-2
        positive = outcomes.times[outcomes.times > 0]
        #: A time of 0 has no logarithm, so it counts as half of the least positive time.
        self.least_time = positive.min() / 2 if len(positive) else 1.0

    def differentiate(self, y: Targets, rows: ScoredRows) -> float:
        if rows.loss_state is None:
            outcomes = Outcomes.from_matrix(y.values)
            log_times = np.log(np.maximum(outcomes.times, self.least_time)) - self.location
            rows.loss_state = log_times, outcomes.events.astype(np.float64)
        log_times, events = rows.loss_state
        derivatives = rows.gradients[0], rows.hessians[0]
        return differentiate_log_logistic(
            rows.scores[0], log_times, events, _weights_of(y), self.scale, *derivatives
        )

    def fit_baseline(self, y: Targets, risks: Floats, *, fits_slope: bool) -> Baseline:
        outcomes = Outcomes.from_matrix(y.values)
        return fit_aft_baseline(outcomes, _weights_of(y), risks, fits_slope=fits_slope)


SURVIVAL_LOSSES: dict[str, type[SurvivalLoss]] = {"cox": CoxLoss, "aft": AFTLoss}


def _weights_of(y: Targets) -> Weights:
    return np.ones(len(y.values)) if y.weights is None else y.weights
