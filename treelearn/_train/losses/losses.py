"""The losses that boosting minimises. Their formulas are in ``derivatives.h``."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from treelearn._data.training import TrainingData
from treelearn._model.links import IDENTITY, LOG, LOGISTIC, SOFTMAX, Link
from treelearn._model.model import Model
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.losses.derivatives import differentiate
from treelearn._train.quantiles import weighted_quantile

Floats = NDArray[np.float64]

# The share given to a class that has no weight, so that its score is finite.
_LEAST_SHARE = 1e-15
# A few confident mistakes in a leaf make its Newton step huge, and the next round's larger still.
# No sound step multiplies the odds, or a mean, by more than exp(5), about 150.
MAX_LOG_STEP = 5.0
# Under normal noise, Huber's usual 1.345 standard deviations.
_HUBER_DEVIATIONS = 2.0
# Derivatives are float32.
_MAX_AMOUNT = 1e30


@dataclass(frozen=True, slots=True)
class Loss:
    """A loss, fitted to some targets. Arrays have an element for each output."""

    kernel: str
    link: Link
    #: The best constant scores.
    base: Floats
    #: Powers of two near the largest gradients, so that float32 holds any target's.
    gradient_units: Floats
    #: What the kernel needs: a quantile, a width, a power or a factor on the hessian.
    parameters: Floats
    #: The most that one tree may add to a score.
    max_step: float = math.inf
    #: A leaf takes this quantile of its residuals in place of a Newton step.
    leaf_quantile: float | None = None
    #: What a row's hessian is near, where that shrinks with the target's units.
    hessian_unit: float = 1.0

    @property
    def error_unit(self) -> float:
        """Losses and gains measure errors in this, so that their squares stay within float64."""
        unit = max(self.gradient_units.tolist())
        return 1.0 if 1e-100 < unit < 1e100 else unit

    @classmethod
    def squared_error(cls, data: TrainingData) -> Self:
        first, (offsets, units) = data.targets[0], _measure_offsets(data)
        means = first + np.average(offsets / units, axis=0, weights=data.weights) * units * 2
        return cls("squared_error", IDENTITY, means, units, np.zeros_like(means))

    @classmethod
    def quantile(cls, data: TrainingData, quantile: float, kernel: str = "quantile") -> Self:
        base = _find_quantiles(data.targets, data, quantile)
        ones = np.ones_like(base)
        return cls(kernel, IDENTITY, base, ones, quantile * ones, leaf_quantile=quantile)

    @classmethod
    def huber(cls, data: TrainingData, delta: float | None) -> Self:
        """Without a width, it follows the targets' typical distance from their median."""
        medians = _find_quantiles(data.targets, data, 0.5)
        distances = np.abs(data.targets - medians)
        typical = _find_quantiles(distances, data, 0.5)
        typical = np.where(typical, typical, np.average(distances, axis=0, weights=data.weights))
        widths = _HUBER_DEVIATIONS * typical if delta is None else np.full_like(medians, delta)
        units = np.minimum(_measure_offsets(data)[1], unit_for(widths))
        return cls("huber", IDENTITY, medians, units, widths)

    @classmethod
    def tweedie(cls, data: TrainingData, power: float) -> Self:
        """Power 1 is Poisson's loss, and 2 the gamma distribution's."""
        check_amounts(data, power)
        means = cls.squared_error(data).base
        if not means.all():
            raise ValueError(f"{_name_power(power)} needs some y above 0, but all are 0.")
        base, ones = np.array([math.log(mean) for mean in means]), np.ones_like(means)
        unit = min(math.exp((2 - power) * base.min()), 1.0)
        return cls("tweedie", LOG, base, ones, power * ones, MAX_LOG_STEP, hessian_unit=unit)

    @classmethod
    def log_loss(cls, data: TrainingData, n_classes: int, *, as_xgboost: bool) -> Self:
        """The trees of K classes move at once, so each hessian is raised: by K / (K - 1), or 2."""
        totals = np.bincount(data.targets[:, 0], data.weights, n_classes)
        shares = totals / totals.sum() + 1e-6 * (as_xgboost and n_classes > 2)
        logs = np.array([math.log(max(share, _LEAST_SHARE)) for share in shares])
        if n_classes == 2:
            return cls("logistic", LOGISTIC, np.diff(logs), np.ones(1), np.ones(1), MAX_LOG_STEP)
        factor, ones = 2 if as_xgboost else n_classes / max(n_classes - 1, 1), np.ones_like(logs)
        return cls("softmax", SOFTMAX, logs - logs.mean(), ones, factor * ones, MAX_LOG_STEP)

    def differentiate(self, rows: "ScoredRows") -> float:
        """Fill in the derivatives, and return the weighted sum of the rows' losses."""
        lines = [slice(output, output + 1) for output in range(len(self.base))]
        lines = [slice(None)] if self.kernel == "softmax" else lines
        total, error_unit = 0.0, self.error_unit
        for output, line in enumerate(lines):
            total += differentiate(
                self.kernel,
                self.parameters[output],
                rows.scores[line],
                rows.targets[output],
                rows.loss_weights,
                self.gradient_units[output],
                rows.gradients[line],
                rows.hessians[line],
                rows.thread_pool,
                rows.needs_loss,
                error_unit,
            )
        return total / len(lines)

    def find_floor(self, data: TrainingData) -> float:
        """The kernel's mean loss where the predictions are perfect."""
        if self.kernel != "tweedie":
            return 0.0
        y, power = data.targets, self.parameters[0]
        check_amounts(data, power)
        if power in (1, 2):
            least = y - xlogy(y, y) if power == 1 else 1 + np.log(y)
        else:
            least = y ** (2 - power) / (power - 1) / (2 - power)
        return float(np.average(least.mean(axis=1), weights=data.weights))


class ScoredRows:
    """Rows with their current scores, and the loss's derivatives there, as (outputs, rows)."""

    def __init__(
        self, data: TrainingData, loss: Loss, scores: Floats, thread_pool: ThreadPool
    ) -> None:
        self.data, self.loss, self.thread_pool = data, loss, thread_pool
        self.targets = np.ascontiguousarray(data.targets.T)
        self.scores = np.ascontiguousarray(scores.T)
        self.gradients = np.empty(self.scores.shape, np.float32)
        self.hessians = np.empty(self.scores.shape, np.float32)
        self._weight = data.table.n_rows if data.weights is None else float(data.weights.sum())
        self.loss_weights = data.weights
        #: The last scores, gradients and total of a loss that is known only by its gradients.
        self.trail: tuple[Floats, Floats, float] | None = None
        #: Without it, `update` is quicker, and returns NaN.
        self.needs_loss = True
        self._floor = loss.find_floor(data)

    @classmethod
    def by(cls, model: Model, data: TrainingData, loss: Loss, thread_pool: ThreadPool) -> Self:
        return cls(data, loss, model.predict_raw(data.table, thread_pool.size), thread_pool)

    @classmethod
    def at_base(cls, data: TrainingData, loss: Loss, thread_pool: ThreadPool) -> Self:
        return cls(data, loss, np.tile(loss.base, (data.table.n_rows, 1)), thread_pool)

    def update(self) -> float:
        """Bring the derivatives up to date with the scores, and return the mean loss."""
        return self.loss.differentiate(self) / self._weight - self._floor


def unit_for(magnitudes: Floats) -> Floats:
    return np.ldexp(1.0, np.frexp(magnitudes)[1].clip(-1000, 1023))


def check_amounts(data: TrainingData, power: float) -> None:
    is_outside = data.targets <= 0 if power == 2 else data.targets < 0
    domain = "above 0" if power == 2 else "of at least 0"
    if power < 2 and not is_outside.any():
        is_outside, domain = data.targets > _MAX_AMOUNT, f"of at most {_MAX_AMOUNT:g}"
    if is_outside.any():
        raise ValueError(
            f"{_name_power(power)} needs a y {domain}, but {is_outside.any(axis=1).sum():,} of "
            f"{len(is_outside):,} rows have another, such as {data.targets[is_outside][0]:g}."
        )


def _name_power(power: float) -> str:
    return f"loss={ {1.0: 'poisson', 2.0: 'gamma'}.get(power, 'tweedie')!r}"


def _measure_offsets(data: TrainingData) -> tuple[Floats, Floats]:
    """Halves cannot overflow, and differences keep the digits under a large offset."""
    offsets = data.targets / 2 - data.targets[0] / 2
    return offsets, unit_for(np.abs(offsets).max(axis=0))


def _find_quantiles(values: NDArray[Any], data: TrainingData, quantile: float) -> Floats:
    return np.array([weighted_quantile(column, data.weights, quantile) for column in values.T])
