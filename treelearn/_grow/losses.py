"""The losses that boosting minimises. Their formulas are in ``derivatives.h``."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.training import TrainingData
from treelearn._grow.derivatives import differentiate
from treelearn._model.model import Link, Model
from treelearn._runtime.team import Team

# The share given to a class that has no weight, so that its score is finite.
_LEAST_SHARE = 1e-15
# A few confident mistakes in a leaf make its Newton step huge, and the next round's larger still.
# No sound step multiplies the odds by more than exp(5), about 150.
_MAX_LOGIT_STEP = 5.0


@dataclass(frozen=True, slots=True)
class Loss:
    """A loss, fitted to some targets."""

    kernel: str
    link: Link
    #: The best constant score for each output.
    base: NDArray[np.float64]
    #: A power of two near the largest gradient.
    gradient_unit: float = 1.0
    #: The most that one tree may add to a score.
    max_step: float = math.inf

    @classmethod
    def squared_error(cls, data: TrainingData) -> Self:
        targets = data.targets[:, 0]
        # Halves cannot overflow, and differences keep the digits under a large offset.
        offsets = targets / 2 - targets[0] / 2
        unit = math.ldexp(1, max(math.frexp(np.abs(offsets).max())[1], -1000))
        mean = targets[0] + np.average(offsets / unit, weights=data.weights) * unit * 2
        return cls("squared_error", "identity", np.array([mean]), unit)

    @classmethod
    def log_loss(cls, data: TrainingData, n_classes: int) -> Self:
        totals = np.bincount(data.targets[:, 0], data.weights, n_classes)
        logs = np.array([math.log(max(share, _LEAST_SHARE)) for share in totals / totals.sum()])
        if n_classes == 2:
            return cls("logistic", "logistic", np.diff(logs), max_step=_MAX_LOGIT_STEP)
        return cls("softmax", "softmax", logs, max_step=_MAX_LOGIT_STEP)


class ScoredRows:
    """Rows with their current scores, and the loss's derivatives there, as (outputs, rows)."""

    def __init__(self, data: TrainingData, loss: Loss, start: Model, team: Team) -> None:
        self.data, self.loss, self.team = data, loss, team
        self.scores = np.ascontiguousarray(start.predict_raw(data.table, team.size).T)
        self.gradients = np.empty(self.scores.shape, np.float32)
        self.hessians = np.empty(self.scores.shape, np.float32)
        self._weight = data.table.n_rows if data.weights is None else float(data.weights.sum())

    def update(self) -> float:
        """Bring the derivatives up to date with the scores, and return the mean loss."""
        total = differentiate(
            self.loss.kernel,
            self.scores,
            self.data.targets,
            self.data.weights,
            self.loss.gradient_unit,
            self.gradients,
            self.hessians,
            self.team,
        )
        return total / self._weight
