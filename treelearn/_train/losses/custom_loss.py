"""A loss that the user gives as a function of the targets and the scores."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.errors import show
from treelearn._data.training import TrainingData
from treelearn._train.losses.losses import MAX_LOG_STEP, Floats, Loss, ScoredRows, unit_for

_LEAST_HESSIAN = 1e-16
_MAX_BASE_STEPS = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class CustomLoss(Loss):
    """Its value is the integral of its gradients along the rounds, by the trapezoid rule."""

    function: Callable[[NDArray[Any], Floats], Any]

    @classmethod
    def of(cls, function: Callable[..., Any], usual: Loss, data: TrainingData) -> Self:
        kept = {field.name: getattr(usual, field.name) for field in fields(usual)}
        loss = cls(**kept, function=function)
        base = loss._find_base(data)
        with np.errstate(all="ignore"):
            gradients, hessians = loss._call(data, np.tile(base, (data.table.n_rows, 1)))
        if (hessians <= 0).all():
            raise ValueError(
                "The loss function returned no hessian above 0. Where a loss has no curvature, "
                "return 1."
            )
        # A robust loss has next to no curvature far out, where a Newton step would be vast.
        max_step = min(usual.max_step, max(float(np.ptp(data.targets)), MAX_LOG_STEP))
        units = unit_for(np.abs(gradients).max(axis=0))
        return replace(loss, base=base, gradient_units=units, max_step=max_step)

    def differentiate(self, rows: ScoredRows) -> float:
        scores = rows.scores.T.copy()
        gradients, hessians = self._call(rows.data, scores)
        last_scores, last_gradients, total = rows.trail or (scores, gradients, 0.0)
        with np.errstate(all="ignore"):
            steps, slopes = scores - last_scores, gradients + last_gradients
            rises = (steps / self.error_unit * (slopes / self.error_unit)).sum(axis=1) / 2
        total += (rises if rows.loss_weights is None else rises * rows.loss_weights).sum()
        rows.trail = scores, gradients, total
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

    def _call(self, data: TrainingData, scores: Floats) -> tuple[Floats, Floats]:
        """Scores and derivatives are (rows, outputs) here. The function sees one as a vector."""
        y, given = (each[:, 0] if each.shape[1] == 1 else each for each in (data.targets, scores))
        result = self.function(y.copy(), given.copy())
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

    def _find_base(self, data: TrainingData) -> Floats:
        """Newton's method from 0. Steps that overshoot are halved, and timid ones doubled."""

        def slopes_at(base: Floats) -> list[Floats]:
            derivatives = self._call(data, np.tile(base, (data.table.n_rows, 1)))
            return [np.average(each, axis=0, weights=data.weights) for each in derivatives]

        base, reach = np.zeros_like(self.base), 1.0
        with np.errstate(all="ignore"):
            gradient, hessian = slopes_at(base)
            for _ in range(_MAX_BASE_STEPS):
                step = -reach * gradient / np.where(hessian > 0, hessian, 1)
                if not (np.abs(step) > 1e-12 * np.abs(base)).any():
                    break
                further = slopes_at(base + step)
                slope_left = (further[0] @ step) / (gradient @ step)
                if slope_left > -0.9:
                    base, (gradient, hessian) = base + step, further
                reach *= 2 if slope_left > 0.5 else 1 if slope_left > -0.9 else 0.5
        return base
