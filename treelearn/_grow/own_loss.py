"""A loss that the user gives as a function of the targets and the scores."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.errors import show
from treelearn._data.training import TrainingData
from treelearn._grow.losses import Floats, Loss, ScoredRows, unit_for

_LEAST_HESSIAN = 1e-16
_MAX_BASE_STEPS = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class OwnLoss(Loss):
    """The kernel is that of the usual loss, which scores the rounds if the function does not."""

    function: Callable[[NDArray[Any], Floats], Any]

    @classmethod
    def of(cls, function: Callable[..., Any], usual: Loss, data: TrainingData) -> Self:
        kept = {field.name: getattr(usual, field.name) for field in fields(usual)}
        loss = cls(**kept, function=function)
        base = loss._find_base(data)
        with np.errstate(all="ignore"):
            gradients = loss._call(data, np.tile(base, (data.table.n_rows, 1)))[0]
        return replace(loss, base=base, gradient_units=unit_for(np.abs(gradients).max(axis=0)))

    def differentiate(self, rows: ScoredRows) -> float:
        gradients, hessians, losses = self._call(rows.data, rows.scores.T.copy())
        if losses is None:
            total = Loss.differentiate(self, rows)
        else:
            by_row = losses.reshape(len(losses), -1).mean(axis=1)
            total = by_row.sum() if rows.data.weights is None else by_row @ rows.data.weights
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

    def _call(self, data: TrainingData, scores: Floats) -> tuple[Floats, Floats, Floats | None]:
        """Scores and derivatives are (rows, outputs) here. The function sees one as a vector."""
        y, given = (each[:, 0] if each.shape[1] == 1 else each for each in (data.targets, scores))
        result = self.function(y.copy(), given)
        if not isinstance(result, tuple | list) or len(result) not in (2, 3):
            raise TypeError(
                "The loss function must return (gradients, hessians) or (gradients, hessians, "
                f"losses). Got {show(result)} instead."
            )
        arrays = [np.asarray(each, np.float64) for each in result]
        shapes = [{given.shape}, {given.shape, ()}, {given.shape, given.shape[:1]}]
        for name, array, allowed in zip(("gradients", "hessians", "losses"), arrays, shapes):  # noqa: B905
            if array.shape not in allowed:
                raise ValueError(
                    f"The loss function returned {name} of shape {array.shape}, for scores of "
                    f"shape {given.shape}."
                )
        gradients, hessians = (
            np.broadcast_to(each, given.shape).reshape(scores.shape) for each in arrays[:2]
        )
        return gradients, hessians, arrays[2] if len(arrays) == 3 else None

    def _find_base(self, data: TrainingData) -> Floats:
        """Newton's method from 0. Steps that overshoot are halved, and timid ones doubled."""

        def slopes_at(base: Floats) -> list[Floats]:
            derivatives = self._call(data, np.tile(base, (data.table.n_rows, 1)))[:2]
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
