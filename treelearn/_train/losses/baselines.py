"""Fit the baseline that turns a booster's risks into survival curves, by maximum likelihood.

A booster's risks fit its own training rows better than they will fit new ones, so curves that are
fitted to them are too confident. Given out-of-fold risks, the slope and the baseline correct that.

An event counts as having happened at some point since the distinct time before its own. That
changes next to nothing for continuous times, and keeps the curves right where many times are tied.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit

from treelearn._data.survival import Floats, Outcomes, RiskTable
from treelearn._data.weights import Weights
from treelearn._model.baselines import AFTBaseline, CoxBaseline, burr_hazard, relative_hazards

# A slope has a normal prior with a mean of 1 and this variance, which matters only for few events.
_SLOPE_VARIANCE, _MAX_SLOPE = 0.25, 4.0
# If all the rows at risk have their event at once, this fraction is still taken to survive.
_LEAST_SURVIVAL = 1e-6
_N_EM_STEPS = 8
# These bound the Burr distribution's shape, and its scale in standard deviations of the log times.
_SHAPES, _SCALES = (0.01, 20.0), (0.01, 100.0)
# An event's interval is at least this many standard deviations of the log times wide.
_LEAST_WIDTH = 1e-4


def fit_cox_baseline(
    outcomes: Outcomes, weights: Weights, risks: Floats, *, fits_slope: bool
) -> CoxBaseline:
    """Return the baseline for these risks. If they are all equal, it is the Kaplan-Meier curve."""
    table, center = RiskTable.of(outcomes, weights), float(np.average(risks, weights=weights))

    def measure_loss(slope: float) -> float:
        hazards = relative_hazards(risks - center, slope)
        increments = _find_increments(table, outcomes.events, weights, hazards)
        last = (hazards * increments[table.ranks])[outcomes.events]
        losses = hazards * np.cumsum(increments)[table.ranks]
        losses[outcomes.events] -= last + np.log(-np.expm1(-last))
        return float(np.sum(weights * losses)) + _penalize(slope)

    slope = float(minimize_scalar(measure_loss, bounds=(0, _MAX_SLOPE)).x) if fits_slope else 1.0
    hazards, is_step = relative_hazards(risks - center, slope), table.events > 0
    totals = np.cumsum(_find_increments(table, outcomes.events, weights, hazards))
    return CoxBaseline(slope, center, table.times[is_step], totals[is_step])


def _find_increments(
    table: RiskTable, events: NDArray[np.bool_], weights: Weights, hazards: Floats
) -> Floats:
    """Return by how much the baseline rises at each time, after Kalbfleisch and Prentice.

    The first estimate is exact where an event is alone at its time. Steps of the EM algorithm then
    refine it where events are tied.
    """
    weighted, is_step = weights * hazards, table.events > 0
    at_risk = np.cumsum(np.bincount(table.ranks, weighted)[::-1])[::-1][is_step]
    steps = (np.cumsum(is_step) - 1)[table.ranks[events]]
    weighted, hazards = weighted[events], hazards[events]
    failing = np.bincount(steps, weighted)
    fractions = np.minimum(failing / at_risk, 1 - _LEAST_SURVIVAL)
    found = -np.log1p(-fractions) * table.events[is_step] / failing
    for _ in range(_N_EM_STEPS):
        found *= np.bincount(steps, weighted / -np.expm1(-hazards * found[steps])) / at_risk
    increments = np.zeros(len(is_step))
    increments[is_step] = found
    return increments


def fit_aft_baseline(
    outcomes: Outcomes, weights: Weights, risks: Floats, *, fits_slope: bool
) -> AFTBaseline:
    """Return the baseline for these risks. Times of 0 have no logarithm, and are fitted apart."""
    baseline = fit_positive_times(outcomes, weights, risks, fits_slope=fits_slope, fits_shape=True)
    if not outcomes.events[outcomes.times == 0].any():
        return baseline
    hazards = relative_hazards(risks, baseline.slope / baseline.scale)
    increments = _find_increments(
        RiskTable.of(outcomes, weights), outcomes.events, weights, hazards
    )
    return replace(baseline, initial_hazard=float(increments[0]))


def fit_positive_times(
    outcomes: Outcomes, weights: Weights, risks: Floats, *, fits_slope: bool, fits_shape: bool
) -> AFTBaseline:
    """Return the distribution of the times above 0. A slope or a shape that is not fitted is 1."""
    is_positive = outcomes.times > 0
    if not is_positive.any():
        return AFTBaseline(slope=1.0, location=0.0, scale=1.0, shape=1.0)
    outcomes, weights, risks = outcomes.take(is_positive), weights[is_positive], risks[is_positive]
    # The search works on standardised log times, so it takes the same steps in any unit of time.
    logs, ranks = np.unique(np.log(outcomes.times), return_inverse=True)
    mean = float(np.average(logs[ranks], weights=weights))
    unit = math.sqrt(np.average((logs[ranks] - mean) ** 2, weights=weights)) if len(logs) > 1 else 1
    likelihood = _BurrLikelihood((logs - mean) / unit, ranks, outcomes, weights, risks / unit)
    bounds = [
        (0, _MAX_SLOPE) if fits_slope else (1, 1),
        (None, None),
        np.log(_SCALES),
        np.log(_SHAPES) if fits_shape else (0, 0),
    ]
    found = minimize(
        likelihood, [1, 0, 0, 0], jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-10
    )
    # Rounding keeps the last bits of the search, which depend on the machine, out of the trees.
    slope, location, log_scale, log_shape = found.x.round(4).tolist()
    scale, shape = unit * math.exp(log_scale), math.exp(log_shape)
    return AFTBaseline(slope, mean + unit * location, scale, shape)


class _BurrLikelihood:
    """Minus the log likelihood per event, of the slope, location, log scale and log shape."""

    def __init__(
        self,
        logs: Floats,
        ranks: NDArray[np.intp],
        outcomes: Outcomes,
        weights: Weights,
        risks: Floats,
    ) -> None:
        """Take the distinct log times in order, and each row's position among them."""
        self.events, self.weights, self.risks = outcomes.events, weights, risks
        # Far enough below the first time, the hazard is 0 at any scale that is allowed.
        previous = np.minimum(np.r_[logs[0] - 50 * _SCALES[1], logs[:-1]], logs - _LEAST_WIDTH)
        #: A row outlived the first of these. If it has an event, it did not outlive the second.
        self.bounds = np.array([np.where(self.events, previous[ranks], logs[ranks]), logs[ranks]])
        self.total = float(weights.sum(where=self.events)) or 1.0

    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        """Return the value and its gradient."""
        slope, location, log_scale, log_shape = parameters
        scale, shape = math.exp(log_scale), math.exp(log_shape)
        noise = (self.bounds + (slope * self.risks - location)) / scale
        hazards, rates = burr_hazard(noise, shape), expit(noise + log_shape) / shape
        chances = np.where(self.events, -np.expm1(hazards[0] - hazards[1]), 1).clip(1e-290)
        odds = (1 - chances) / chances
        by_hazard = self.weights * np.array([1 + odds, -odds])
        by_noise = by_hazard * rates
        gradient = [
            np.sum(by_noise * self.risks) / scale + (slope - 1) / _SLOPE_VARIANCE,
            -np.sum(by_noise) / scale,
            -np.sum(by_noise * noise),
            np.sum(by_hazard * (rates - hazards)),
        ]
        loss = np.sum(self.weights * (hazards[0] - np.log(chances))) + _penalize(slope)
        return float(loss) / self.total, np.array(gradient) / self.total


def _penalize(slope: float) -> float:
    return (slope - 1) ** 2 / (2 * _SLOPE_VARIANCE)
