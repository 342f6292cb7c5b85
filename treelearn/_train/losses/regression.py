"""The losses of regressors. Each target column has one raw score."""

import math
from abc import abstractmethod
from dataclasses import replace

import numpy as np
from scipy.special import xlogy

from treelearn._data.training import Targets
from treelearn._data.weights import clip_drowning
from treelearn._model.links import LOG
from treelearn._train.losses.base import (
    MAX_LOG_STEP,
    CompiledLoss,
    Floats,
    Loss,
    equalize_outputs,
    power_of_two_above,
)
from treelearn._train.losses.derivatives import Kernel
from treelearn._train.quantiles import weighted_quantile

# Under normal noise, twice the median absolute deviation is Huber's 1.345 standard deviations.
_HUBER_DEVIATIONS = 2.0
# A Huber leaf takes a median once its Newton step is this fraction of the longest possible one.
_HUBER_SATURATION = 0.9
# The derivatives of the Tweedie loss are float32, and must not overflow.
_MAX_TWEEDIE_TARGET = 1e30
# The bulk of the targets lies between this quantile and 1 minus it. An outlier lies beyond the
# bulk by more than this many times its range.
_BULK_QUANTILE, _OUTLIER_RANGES = 0.98, 5


class RegressionLoss(CompiledLoss):
    """A loss of one or more outputs, which may be in different units."""

    @abstractmethod
    def _measure_outputs(self, y: Targets) -> Floats:
        """Return each target's loss at the initial scores, up to a common factor."""

    def _equalize(self, y: Targets) -> None:
        if self.n_scores > 1:
            losses = np.average(self._measure_outputs(y), axis=0, weights=y.weights)
            self.output_factors = equalize_outputs(losses)


class SquaredError(RegressionLoss):
    """Half the squared error."""

    kernel = Kernel.SQUARED_ERROR

    def __init__(self, y: Targets) -> None:
        super().__init__(y)
        self.gradient_units = _halve_differences(y)[1]
        self._equalize(y)

    def _measure_outputs(self, y: Targets) -> Floats:
        return np.square((y.values / 2 - self.base / 2) / self.error_unit)

    def initial_scores(self, y: Targets) -> Floats:
        return _find_means(y)

    def for_tuning(self, y: Targets) -> tuple[Loss, Targets]:
        clipped = clip_extreme_targets(y)
        return (self if clipped is y else self.starting_like(SquaredError(clipped))), clipped


class PinballLoss(RegressionLoss):
    """The loss that a quantile minimises."""

    kernel = Kernel.QUANTILE

    def __init__(self, y: Targets, quantile: float) -> None:
        self.quantile = quantile
        super().__init__(y)
        self._equalize(y)

    def _measure_outputs(self, y: Targets) -> Floats:
        residuals = y.values / 2 - self.base / 2
        return residuals * (self.quantile - (residuals < 0))

    def initial_scores(self, y: Targets) -> Floats:
        return _find_quantiles(y.values, y, self.quantile)

    def kernel_parameter(self, score: int) -> float:
        return self.quantile

    def leaf_quantile(self, score: int) -> float:
        return self.quantile


class AbsoluteError(PinballLoss):
    """The absolute error, which is twice the pinball loss of the median."""

    kernel = Kernel.ABSOLUTE_ERROR

    def __init__(self, y: Targets) -> None:
        super().__init__(y, 0.5)


class HuberLoss(RegressionLoss):
    """Half the squared error up to an error of `delta`, and linear beyond it.

    Without a `delta`, it follows the typical distance of the targets from their median.

    A Newton step is never longer than `delta`, so it would not reach a group of rows that lies far
    away. A leaf whose step is nearly that long has almost all its rows far to one side, and takes
    the median of their residuals instead.
    """

    kernel = Kernel.HUBER

    def __init__(self, y: Targets, delta: float | None) -> None:
        super().__init__(y)
        # One row of huge weight would be the median, and so would make the typical distance 0.
        y = replace(y, weights=clip_drowning(y.weights))
        distances = np.abs(y.values - self.initial_scores(y))
        typical = _find_quantiles(distances, y, 0.5)
        typical = np.where(typical, typical, np.average(distances, axis=0, weights=y.weights))
        self.deltas = _HUBER_DEVIATIONS * typical if delta is None else np.full_like(typical, delta)
        self.gradient_units = np.minimum(_halve_differences(y)[1], power_of_two_above(self.deltas))
        self._equalize(y)

    def _measure_outputs(self, y: Targets) -> Floats:
        errors = np.abs(y.values - self.base) / self.error_unit
        slopes = np.minimum(errors, self.deltas / self.error_unit)
        return slopes * (errors - slopes / 2)

    def initial_scores(self, y: Targets) -> Floats:
        return _find_quantiles(y.values, y, 0.5)

    def kernel_parameter(self, score: int) -> float:
        return self.deltas[score]

    def leaf_quantile(self, score: int) -> float:
        return 0.5

    def min_step_for_quantile(self, score: int) -> float:
        return _HUBER_SATURATION * self.deltas[score]


class TweedieLoss(RegressionLoss):
    """Half the Tweedie deviance. A power of 1 gives the Poisson loss, and 2 the gamma loss."""

    kernel, link, max_step = Kernel.TWEEDIE, LOG, MAX_LOG_STEP

    def __init__(self, y: Targets, power: float) -> None:
        self.power = np.float64(power)
        self._label = f"loss={ {1.0: 'poisson', 2.0: 'gamma'}.get(power, 'tweedie')!r}"
        super().__init__(y)
        self.hessian_unit = min(math.exp((2 - power) * self.base.min()), 1.0)
        self._equalize(y)

    def _measure_outputs(self, y: Targets) -> Floats:
        return self._row_losses(y.values, np.exp(self.base)) - self._row_losses(y.values, y.values)

    def initial_scores(self, y: Targets) -> Floats:
        means = _find_means(y)
        if not means.all():
            raise ValueError(f"{self._label} needs some y above 0, but all are 0.")
        return np.array([math.log(mean) for mean in means])

    def kernel_parameter(self, score: int) -> float:
        return self.power

    def check_targets(self, y: Targets) -> None:
        is_outside = y.values <= 0 if self.power == 2 else y.values < 0
        domain = "above 0" if self.power == 2 else "of at least 0"
        if self.power < 2 and not is_outside.any():
            is_outside = y.values > _MAX_TWEEDIE_TARGET
            domain = f"of at most {_MAX_TWEEDIE_TARGET:g}"
        if is_outside.any():
            raise ValueError(
                f"{self._label} needs a y {domain}, but {is_outside.any(axis=1).sum():,} of "
                f"{len(is_outside):,} rows are not, such as {y.values[is_outside][0]:g}."
            )

    def least_loss(self, y: Targets) -> float:
        least = self._row_losses(y.values, y.values) * self.output_factors
        return float(np.average(least.mean(axis=1), weights=y.weights))

    def _row_losses(self, values: Floats, means: Floats) -> Floats:
        """Return the kernel's loss of each target, given its predicted mean."""
        if self.power == 1:
            return means - xlogy(values, means)
        if self.power == 2:
            return values / means + np.log(means)
        ratios = values / np.where(means, means, 1)
        return means ** (2 - self.power) * (1 / (2 - self.power) + ratios / (self.power - 1))


def clip_extreme_targets(y: Targets) -> Targets:
    """Return the targets with their outliers clipped, or `y` itself if there are none.

    In cross-validation, a single outlier would otherwise decide which settings look best.
    """
    quantiles = [1 - _BULK_QUANTILE, _BULK_QUANTILE]
    low, high = np.quantile(y.values, quantiles, axis=0, method="nearest")
    with np.errstate(over="ignore"):
        margin = np.where(high > low, _OUTLIER_RANGES * (high - low), np.inf)
        clipped = y.values.clip(low - margin, high + margin)
    return y if np.array_equal(clipped, y.values) else replace(y, values=clipped)


def _halve_differences(y: Targets) -> tuple[Floats, Floats]:
    """Return half of each target's difference from the first, and a power of two above those.

    Halves cannot overflow, and differences keep the digits that a large offset would hide.
    """
    halves = y.values / 2 - y.values[0] / 2
    return halves, power_of_two_above(np.abs(halves).max(axis=0))


def _find_means(y: Targets) -> Floats:
    halves, units = _halve_differences(y)
    return y.values[0] + np.average(halves / units, axis=0, weights=y.weights) * units * 2


def _find_quantiles(values: Floats, y: Targets, quantile: float) -> Floats:
    return np.array([weighted_quantile(column, y.weights, quantile) for column in values.T])
