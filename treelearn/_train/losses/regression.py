"""The losses of regressors. Each target column has one raw score."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import xlogy

from treelearn._data.training import Targets
from treelearn._data.weights import clip_drowning
from treelearn._model.links import LOG, get_sorting_link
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
# Offsets on a log scale may differ by this much, which is a factor of about 1e17.
_MAX_LOG_OFFSET_RANGE = 40
# The bulk of the targets lies between this quantile and 1 minus it. An outlier lies beyond the
# bulk by more than this many times its range.
_BULK_QUANTILE, _OUTLIER_RANGES = 0.98, 5


class RegressionLoss(CompiledLoss):
    """A loss of one or more outputs, which may be in different units."""

    @abstractmethod
    def _measure_outputs(self, y: Targets) -> Floats:
        """Return each target's loss at the initial scores, up to a common factor."""

    def absorb_offsets(self, y: Targets) -> Targets:
        return subtract_offsets(y)

    def _equalize(self, y: Targets) -> None:
        if self.n_scores > 1:
            losses = np.average(self._measure_outputs(y), axis=0, weights=y.weights)
            self.output_factors = equalize_outputs(losses)


class SquaredError(RegressionLoss):
    """Half the squared error."""

    kernel = Kernel.SQUARED_ERROR

    def __init__(self, y: Targets) -> None:
        y = subtract_offsets(y)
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
        self.quantile, y = quantile, subtract_offsets(y)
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


class MultiQuantileLoss(CompiledLoss):
    """The mean of the pinball losses of several quantiles of one target. Each has a score."""

    kernel = Kernel.QUANTILE

    def __init__(self, y: Targets, quantiles: Sequence[float]) -> None:
        self.quantiles = list(map(float, quantiles))
        self.link = get_sorting_link(tuple(np.argsort(np.argsort(self.quantiles)).tolist()))
        super().__init__(subtract_offsets(y))

    def check_targets(self, y: Targets) -> None:
        if (n_outputs := y.values.shape[1]) > 1:
            raise ValueError(
                f"A list in quantile needs a y of one column, but y has {n_outputs}. Fit a model "
                "for each column."
            )

    def absorb_offsets(self, y: Targets) -> Targets:
        return subtract_offsets(y)

    def initial_scores(self, y: Targets) -> Floats:
        return np.concatenate([_find_quantiles(y.values, y, each) for each in self.quantiles])

    def kernel_parameter(self, score: int) -> float:
        return self.quantiles[score]

    def leaf_quantile(self, score: int) -> float:
        return self.quantiles[score]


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
        y = subtract_offsets(y)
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
        y = self.absorb_offsets(y)
        self.hessian_unit = min(math.exp((2 - power) * self._start(y).min()), 1.0)
        self._equalize(y)

    def _measure_outputs(self, y: Targets) -> Floats:
        means = np.exp(self._start(y))
        return self._row_losses(y.values, means) - self._row_losses(y.values, y.values)

    def _start(self, y: Targets) -> Floats:
        """Return the scores with which the targets from `absorb_offsets` start."""
        return self.base if y.offsets is None else self.base + y.offsets[0]

    def absorb_offsets(self, y: Targets) -> Targets:
        """Divide each target by its exposure, and weight it by that to the power of 2 - `power`.

        Exposures are measured in a unit that keeps the total weight. Its logarithm is the offset
        that remains.
        """
        if y.offsets is None:
            return y
        logs = y.offsets[:, 0] - y.offsets.max()
        factors = np.exp((2 - self.power) * logs)
        mean = np.average(factors, weights=y.weights)
        # Under the gamma loss all the factors are 1, and any unit will do.
        logs -= math.log(mean) / (2 - self.power) if self.power < 2 else logs.min() / 2
        return replace(
            y,
            values=y.values * np.exp(-logs)[:, None],
            weights=factors / mean * (1 if y.weights is None else y.weights),
            offsets=np.full_like(y.offsets, y.offsets[0, 0] - logs[0]),
        )

    def initial_scores(self, y: Targets) -> Floats:
        y = self.absorb_offsets(y)
        means = _find_means(y)
        if not means.all():
            raise ValueError(f"{self._label} needs some y above 0, but all are 0.")
        logs = np.array([math.log(mean) for mean in means])
        return logs if y.offsets is None else logs - y.offsets[0]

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
        if y.offsets is not None and np.ptp(y.offsets) > _MAX_LOG_OFFSET_RANGE:
            raise ValueError(
                f"Under {self._label}, the offset is the logarithm of an exposure, but its column "
                f"runs from {y.offsets.min():g} to {y.offsets.max():g}. Take the logarithm first."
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


def subtract_offsets(y: Targets) -> Targets:
    """Return the targets less their offsets, for a loss that depends only on the errors."""
    return y if y.offsets is None else replace(y, values=y.values - y.offsets, offsets=None)


def clip_extreme_targets(y: Targets) -> Targets:
    """Return the targets with their outliers clipped, or `y` itself if there are none.

    In cross-validation, a single outlier would otherwise decide which settings look best.
    """
    quantiles = [1 - _BULK_QUANTILE, _BULK_QUANTILE]
    values = subtract_offsets(y).values
    low, high = np.quantile(values, quantiles, axis=0, method="nearest")
    with np.errstate(over="ignore"):
        margin = np.where(high > low, _OUTLIER_RANGES * (high - low), np.inf)
        clipped = values.clip(low - margin, high + margin)
    if np.array_equal(clipped, values):
        return y
    return replace(y, values=clipped if y.offsets is None else clipped + y.offsets)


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
