"""A loss that the user gives as a function of the targets and the raw scores."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.errors import show
from treelearn._data.training import Targets
from treelearn._train.losses.base import (
    MAX_LOG_STEP,
    Floats,
    Loss,
    ScoredRows,
    equalize_outputs,
    power_of_two_above,
)
from treelearn._train.losses.regression import clip_extreme_targets, subtract_offsets

_LEAST_HESSIAN = 1e-16
_MAX_BASE_STEPS = 100
# A mean gradient of at most this fraction of the mean absolute gradient is only rounding.
_ROUNDING = 1e-12
# Default penalties suit hessians of this size or more, which is that of the log loss.
_USUAL_HESSIAN = 0.25
# One tree may move a score by this many times the typical Newton step of a row.
_MAX_TYPICAL_STEPS = 4


class CustomLoss(Loss):
    """A user's function that returns gradients and hessians.

    The function does not return the loss itself. Its value is therefore the integral of the
    gradients along the rounds, by the trapezoid rule. The link and the number of scores are those
    of `default`, the estimator's default loss.

    A robust loss has almost no curvature at large errors, where a Newton step would overshoot
    without limit. If the scores estimate the targets themselves, each hessian is therefore raised
    until its row's own step is no longer than its error plus the median error. This is iteratively
    reweighted least squares, and it leaves a loss alone whose curvature does not fade.
    """

    starts_at_zero = True
    is_thread_safe = False

    def __init__(
        self, y: Targets, function: Callable[[NDArray[Any], Floats], Any], default: Loss
    ) -> None:
        self.function, self.default, self.link = function, default, default.link
        with np.errstate(all="ignore"):
            self.estimates_targets = not y.n_classes and self._is_least_near_targets(y)
            super().__init__(y)
            gradients, hessians = self._derive(y, _start_scores(y, self.base))
            if (hessians <= 0).all():
                raise ValueError(
                    "The loss function returned no hessian above 0. Where a loss has no curvature, "
                    "return 1."
                )
            self.gradient_units = power_of_two_above(np.abs(gradients).max(axis=0))
            self.max_step = default.max_step
            if not y.n_classes:
                self._set_scales(y, gradients, hessians.clip(min=_LEAST_HESSIAN))

    def initial_scores(self, y: Targets) -> Floats:
        """Run Newton's method from 0. Steps that overshoot are halved, and short ones doubled."""

        def mean_derivatives(base: Floats) -> tuple[Floats, Floats]:
            gradients, hessians = self._call(y, _start_scores(y, base))
            gradient, magnitude, hessian = (
                np.average(each, axis=0, weights=y.weights)
                for each in (gradients, np.abs(gradients), hessians)
            )
            # A loss that no constant changes, such as Cox's, has only rounding in its gradient.
            return np.where(np.abs(gradient) < _ROUNDING * magnitude, 0, gradient), hessian

        base = self.default.base if self.estimates_targets else np.zeros_like(self.default.base)
        (gradient, hessian), step_size = mean_derivatives(base), 1.0
        values = subtract_offsets(y).values
        for _ in range(_MAX_BASE_STEPS):
            step = -step_size * gradient / np.where(hessian > 0, hessian, 1)
            if self.estimates_targets:
                step = (base + step).clip(values.min(axis=0), values.max(axis=0)) - base
            if not (np.abs(step) > 1e-12 * np.abs(base)).any():
                break
            after_step = mean_derivatives(base + step)
            slope_ratio = (after_step[0] @ step) / (gradient @ step)
            if slope_ratio > -0.9:
                base, (gradient, hessian) = base + step, after_step
            step_size *= 2 if slope_ratio > 0.5 else 1 if slope_ratio > -0.9 else 0.5
        return base

    def differentiate(self, y: Targets, rows: ScoredRows) -> float:
        scores = rows.scores.T.copy()
        gradients, hessians = self._derive(y, scores)
        last_scores, last_gradients, total = rows.loss_state or (scores, gradients, 0.0)
        with np.errstate(all="ignore"):
            steps, slopes = scores - last_scores, gradients + last_gradients
            changes = steps / self.error_unit * (slopes / self.error_unit) * self.output_factors
            changes = changes.sum(axis=1) / 2
        total += (changes if y.weights is None else changes * y.weights).sum()
        rows.loss_state = scores, gradients, total
        with np.errstate(over="ignore"):
            rows.gradients[:] = (gradients / self.gradient_units).T
            rows.hessians[:] = np.maximum(hessians, _LEAST_HESSIAN).T
        for name, values in (("gradient", rows.gradients), ("hessian", rows.hessians)):
            if not np.isfinite(values).all():
                raise ValueError(
                    f"The loss function returned a {name} that is NaN, infinite or too large for "
                    "float32. If the scores diverged, lower learning_rate."
                )
        return float(total)

    def for_tuning(self, y: Targets) -> tuple[Loss, Targets]:
        if not self.estimates_targets or (clipped := clip_extreme_targets(y)) is y:
            return self, y
        return self.starting_like(CustomLoss(clipped, self.function, self.default)), clipped

    def _is_least_near_targets(self, y: Targets) -> bool:
        """Return whether nearly every row's loss is least within a typical error of its target.

        That is false where the scores are on another scale, such as a logarithmic one.
        """
        margin = np.abs(y.values - _start_scores(y, self.default.base)).mean(axis=0)
        try:
            below, above = (self._call(y, y.values + side * margin)[0] for side in (-1, 1))
        except (ArithmeticError, ValueError):
            # The function does not accept scores of that size.
            return False
        return bool(((below < 0) & (above > 0)).mean() > 0.99)

    def _set_scales(self, y: Targets, gradients: Floats, hessians: Floats) -> None:
        """Measure a regression loss by its derivatives at the initial scores."""
        slope, curvature = (
            np.average(each, axis=0, weights=y.weights) for each in (np.abs(gradients), hessians)
        )
        typical_steps = slope / curvature
        self.hessian_unit = min(float(curvature.min()) / _USUAL_HESSIAN, 1.0)
        if not self.estimates_targets:
            self.max_step = max(_MAX_TYPICAL_STEPS * float(typical_steps.max()), MAX_LOG_STEP)
        unit = self.error_unit
        self.output_factors = equalize_outputs(slope / unit * (typical_steps / unit))

    def _derive(self, y: Targets, scores: Floats) -> tuple[Floats, Floats]:
        """Return the function's derivatives, with the hessians that fade raised."""
        gradients, hessians = self._call(y, scores)
        if not self.estimates_targets:
            return gradients, hessians
        errors = np.abs(scores - y.values)
        longest_steps = errors + np.median(errors, axis=0)
        with np.errstate(invalid="ignore"):
            least = np.abs(gradients) / np.where(longest_steps > 0, longest_steps, np.inf)
        return gradients, np.where(hessians < least, least, hessians)

    def _call(self, y: Targets, scores: Floats) -> tuple[Floats, Floats]:
        """Return the gradients and hessians, which have the scores' shape (n_rows, n_scores).

        The function itself is given a vector wherever there is only one column.
        """
        values, given = (each[:, 0] if each.shape[1] == 1 else each for each in (y.values, scores))
        result = self.function(values.copy(), given.copy())
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(
                f"The loss function must return (gradients, hessians). Got {show(result)} instead."
            )
        gradients, hessians = (np.array(each, np.float64) for each in result)
        hessians = hessians if hessians.ndim else np.broadcast_to(hessians, given.shape)
        for name, array in (("gradients", gradients), ("hessians", hessians)):
            if array.shape != given.shape:
                raise ValueError(
                    f"The loss function returned {name} of shape {array.shape}, for scores of "
                    f"shape {given.shape}."
                )
        return gradients.reshape(scores.shape), hessians.reshape(scores.shape)


def _start_scores(y: Targets, base: Floats) -> Floats:
    """Return each row's raw scores before any tree is added."""
    return np.tile(base, (len(y.values), 1)) if y.offsets is None else base + y.offsets
