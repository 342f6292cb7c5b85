"""A loss that the user gives as a function of the targets and the raw scores."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.errors import show
from treelearn._data.training import Targets
from treelearn._train.losses.base import MAX_LOG_STEP, Floats, Loss, ScoredRows, power_of_two_above

_LEAST_HESSIAN = 1e-16
_MAX_BASE_STEPS = 100


class CustomLoss(Loss):
    """A user's function that returns gradients and hessians.

    The function does not return the loss itself. Its value is therefore the integral of the
    gradients along the rounds, by the trapezoid rule. The link and the number of scores are those
    of `default`, the estimator's default loss.
    """

    is_relative = True

    def __init__(
        self, y: Targets, function: Callable[[NDArray[Any], Floats], Any], default: Loss
    ) -> None:
        self.function, self.default, self.link = function, default, default.link
        super().__init__(y)
        with np.errstate(all="ignore"):
            gradients, hessians = self._call(y, np.tile(self.base, (len(y.values), 1)))
        if (hessians <= 0).all():
            raise ValueError(
                "The loss function returned no hessian above 0. Where a loss has no curvature, "
                "return 1."
            )
        # A robust loss has almost no curvature at large errors, where a Newton step would be huge.
        self.max_step = min(default.max_step, max(float(np.ptp(y.values)), MAX_LOG_STEP))
        self.gradient_units = power_of_two_above(np.abs(gradients).max(axis=0))

    def initial_scores(self, y: Targets) -> Floats:
        """Run Newton's method from 0. Steps that overshoot are halved, and short ones doubled."""

        def mean_derivatives(base: Floats) -> list[Floats]:
            derivatives = self._call(y, np.tile(base, (len(y.values), 1)))
            return [np.average(each, axis=0, weights=y.weights) for each in derivatives]

        base, step_size = np.zeros_like(self.default.base), 1.0
        with np.errstate(all="ignore"):
            gradient, hessian = mean_derivatives(base)
            for _ in range(_MAX_BASE_STEPS):
                step = -step_size * gradient / np.where(hessian > 0, hessian, 1)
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
        gradients, hessians = self._call(y, scores)
        last_scores, last_gradients, total = rows.loss_state or (scores, gradients, 0.0)
        with np.errstate(all="ignore"):
            steps, slopes = scores - last_scores, gradients + last_gradients
            changes = (steps / self.error_unit * (slopes / self.error_unit)).sum(axis=1) / 2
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
        default, y = self.default.for_tuning(y)
        return (self if default is self.default else self.with_base(default.base)), y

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
