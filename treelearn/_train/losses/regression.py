"""The losses of regressors. Each target column has one raw score."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import xlogy

from treelearn._data.training import Targets
from treelearn._model.links import LOG
from treelearn._train.losses.base import (
    MAX_LOG_STEP,
    CompiledLoss,
    Floats,
    Loss,
    power_of_two_above,
)
from treelearn._train.losses.derivatives import Kernel
from treelearn._train.quantiles import weighted_quantile

# Under normal noise, twice the median absolute deviation is Huber's 1.345 standard deviations.
_HUBER_DEVIATIONS = 2.0
# The derivatives of the Tweedie loss are float32, and must not overflow.
_MAX_TWEEDIE_TARGET = 1e30
# The bulk of the targets lies between this quantile and 1 minus it. An outlier lies beyond the
# bulk by more than this many times its range.
_BULK_QUANTILE, _OUTLIER_RANGES = 0.98, 5


class SquaredError(CompiledLoss):
    """Half the squared error."""

    kernel = Kernel.SQUARED_ERROR

    def __init__(self, y: Targets) -> None:
        super().__init__(y)
        self.gradient_units = _center(y)[1]

    def initial_scores(self, y: Targets) -> Floats:
        return _find_means(y)

    def for_tuning(self, y: Targets) -> tuple[Loss, Targets]:
        """Clip outliers, since a single one would decide which settings look best."""
        quantiles = [1 - _BULK_QUANTILE, _BULK_QUANTILE]
        low, high = np.quantile(y.values, quantiles, axis=0, method="nearest")
        with np.errstate(over="ignore"):
            margin = np.where(high > low, _OUTLIER_RANGES * (high - low), np.inf)
            y = replace(y, values=y.values.clip(low - margin, high + margin))
        return self.with_base(self.initial_scores(y)), y


class PinballLoss(CompiledLoss):
    """The loss that a quantile minimises."""

    kernel = Kernel.QUANTILE

    def __init__(self, y: Targets, quantile: float) -> None:
        self.quantile = quantile
        super().__init__(y)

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


class HuberLoss(CompiledLoss):
    """Half the squared error up to an error of `delta`, and linear beyond it.

    Without a `delta`, it follows the typical distance of the targets from their median.
    """

    kernel = Kernel.HUBER

    def __init__(self, y: Targets, delta: float | None) -> None:
        super().__init__(y)
        distances = np.abs(y.values - self.base)
        typical = _find_quantiles(distances, y, 0.5)
        typical = np.where(typical, typical, np.average(distances, axis=0, weights=y.weights))
        self.deltas = _HUBER_DEVIATIONS * typical if delta is None else np.full_like(typical, delta)
        self.gradient_units = np.minimum(_center(y)[1], power_of_two_above(self.deltas))

    def initial_scores(self, y: Targets) -> Floats:
        return _find_quantiles(y.values, y, 0.5)

    def kernel_parameter(self, score: int) -> float:
        return self.deltas[score]


class TweedieLoss(CompiledLoss):
    """Half the Tweedie deviance. A power of 1 gives the Poisson loss, and 2 the gamma loss."""

    kernel, link, max_step = Kernel.TWEEDIE, LOG, MAX_LOG_STEP

    def __init__(self, y: Targets, power: float) -> None:
        self.power = np.float64(power)
        self._label = f"loss={ {1.0: 'poisson', 2.0: 'gamma'}.get(power, 'tweedie')!r}"
        self.check_targets(y)
        super().__init__(y)
        self.hessian_unit = min(math.exp((2 - power) * self.base.min()), 1.0)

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
                f"{len(is_outside):,} rows have another, such as {y.values[is_outside][0]:g}."
            )

    def least_loss(self, y: Targets) -> float:
        values, power = y.values, self.power
        if power in (1, 2):
            least = values - xlogy(values, values) if power == 1 else 1 + np.log(values)
        else:
            least = values ** (2 - power) / (power - 1) / (2 - power)
        return float(np.average(least.mean(axis=1), weights=y.weights))


def _center(y: Targets) -> tuple[Floats, Floats]:
    """Return half of each target's difference from the first, and a power of two above those.

    Halves cannot overflow, and differences keep the digits that a large offset would hide.
    """
    halves = y.values / 2 - y.values[0] / 2
    return halves, power_of_two_above(np.abs(halves).max(axis=0))


def _find_means(y: Targets) -> Floats:
    halves, units = _center(y)
    return y.values[0] + np.average(halves / units, axis=0, weights=y.weights) * units * 2


def _find_quantiles(values: Floats, y: Targets, quantile: float) -> Floats:
    return np.array([weighted_quantile(column, y.weights, quantile) for column in values.T])
