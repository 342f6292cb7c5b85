"""What boosting needs from a loss, and the rows on which a loss is evaluated."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.training import Targets, TrainingData
from treelearn._model.links import IDENTITY, Link
from treelearn._model.model import Model
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.losses.derivatives import Kernel, differentiate

Floats = NDArray[np.float64]

# A few confident mistakes in a leaf make its Newton step huge, and the next round's larger still.
# No sound step multiplies the odds, or a mean, by more than exp(5), which is about 150.
MAX_LOG_STEP = 5.0
# Outputs whose initial losses differ by more than this factor are taken to be in different units.
_MAX_OUTPUT_RATIO = 4


class Loss(ABC):
    """The base of all losses. An instance belongs to the training targets that it was made with.

    A new loss needs only `initial_scores` and `differentiate`. The number of its raw scores is
    independent of the number of columns in the targets.
    """

    #: The link turns raw scores into predictions.
    link: Link = IDENTITY
    #: One tree may add at most this much to a score.
    max_step: float = math.inf
    #: A typical row has about this hessian. Default penalties are given in multiples of it.
    hessian_unit: float = 1.0
    #: This is true of a loss whose value is known only up to a constant, and so starts at 0.
    starts_at_zero: bool = False
    #: This is true of a loss that compares the rows of a group, so a sample takes whole groups.
    has_queries: bool = False
    #: This is false of a loss that must not be evaluated by two threads at once.
    is_thread_safe: bool = True
    #: A table of fewer rows than this is too small to tune on.
    min_tuned_rows: int = 100

    def __init__(self, y: Targets) -> None:
        self.check_targets(y)
        #: Boosting starts from these scores.
        self.base = self.initial_scores(y)
        if not np.isfinite(self.base).all():
            raise ValueError(f"The loss has no finite initial score for this y. Got {self.base}.")
        #: The gradients of each score are stored in multiples of a power of two, so that float32
        #: holds them whatever the scale of the targets.
        self.gradient_units = np.ones_like(self.base)
        #: The losses of several outputs are multiplied by these factors before they are averaged.
        #: That changes no tree, but it lets every output count when rounds are compared.
        self.output_factors = np.ones_like(self.base)

    @abstractmethod
    def initial_scores(self, y: Targets) -> Floats:
        """Return the constant raw scores that minimise the loss, once any offsets are added."""

    @abstractmethod
    def differentiate(self, y: Targets, rows: "ScoredRows") -> float:
        """Fill in the rows' unweighted derivatives, and return the weighted sum of their losses."""

    def leaf_quantile(self, score: int) -> float | None:
        """Return the quantile of its residuals that a leaf takes, or None for a Newton step."""
        return None

    def min_step_for_quantile(self, score: int) -> float:
        """Return the size of Newton step from which a leaf takes `leaf_quantile` in its place."""
        return 0.0

    def check_targets(self, y: Targets) -> None:  # noqa: B027
        """Raise a ValueError if the loss is not defined for some of these targets."""

    def absorb_offsets(self, y: Targets) -> Targets:
        """Return targets and weights with the same loss, whose offsets do not vary if possible.

        Target statistics, folds and outliers then concern what the trees have left to explain.
        """
        return y

    def least_loss(self, y: Targets) -> float:
        """Return the mean loss of perfect predictions, which reported losses leave out."""
        return 0.0

    def for_tuning(self, y: Targets) -> tuple["Loss", Targets]:
        """Return the loss and the targets by which cross-validation compares settings."""
        return self, y

    def starting_like(self, other: "Loss") -> Self:
        """Return a copy with another's initial scores and output factors.

        The copy keeps its own units, on which the growers that were built for it rely.
        """
        loss = copy.copy(self)
        loss.base, loss.output_factors = other.base, other.output_factors
        return loss

    @property
    def n_scores(self) -> int:
        return len(self.base)

    @property
    def error_unit(self) -> float:
        """Losses and gains measure errors in this unit, so that their squares fit in float64.

        It is 1 unless the gradients are beyond about 1e100 or below 1e-100.
        """
        unit = max(self.gradient_units.tolist())
        return 1.0 if 1e-100 < unit < 1e100 else unit


class CompiledLoss(Loss):
    """A loss whose formula is in ``derivatives.h``. Each score belongs to one target column.

    If there is only one column, all the scores belong to it.
    """

    kernel: Kernel

    def kernel_parameter(self, score: int) -> float:
        """Return the one number that the kernel takes, such as a quantile or a power."""
        return 0.0

    def differentiate(self, y: Targets, rows: "ScoredRows") -> float:
        total = 0.0
        for score in range(self.n_scores):
            loss = self._run_kernel(y, rows, score, slice(score, score + 1))
            total += loss * self.output_factors[score]
        return float(total / self.n_scores)

    def _run_kernel(self, y: Targets, rows: "ScoredRows", column: int, scores: slice) -> float:
        return differentiate(
            self.kernel,
            self.kernel_parameter(column),
            rows.scores[scores],
            rows.targets[column % len(rows.targets)],
            y.weights,
            self.gradient_units[column],
            rows.gradients[scores],
            rows.hessians[scores],
            rows.thread_pool,
            rows.needs_loss,
            self.error_unit,
        )


class ScoredRows:
    """Rows with their current raw scores, and the derivatives of a loss at those scores.

    `scores`, `gradients` and `hessians` have the shape (n_scores, n_rows), and `targets` has the
    shape (n_target_columns, n_rows), so that a kernel reads each as one contiguous run.
    """

    def __init__(
        self, data: TrainingData, loss: Loss, scores: Floats, thread_pool: ThreadPool
    ) -> None:
        """Take scores of the shape (n_rows, n_scores), without the rows' offsets."""
        self.data, self.loss, self.thread_pool = data, loss, thread_pool
        #: The value of the loss is measured on these targets, with these weights.
        self.y = data.y
        self.targets = np.ascontiguousarray(data.targets.T)
        scores = scores if data.offsets is None else scores + data.offsets
        self.scores = np.ascontiguousarray(scores.T)
        self.gradients = np.empty(self.scores.shape, np.float32)
        self.hessians = np.empty(self.scores.shape, np.float32)
        #: In cross-validation, only the rows marked here train the model. A loss in which a row's
        #: derivatives depend on other rows must compute them from these rows alone.
        self.is_training: NDArray[np.bool_] | None = None
        #: If a model averages several members, these iterators boost them on rows of their own.
        self.member_rounds: list[Iterator[Any]] = []
        #: A loss may keep what it needs here from one round to the next.
        self.loss_state: Any = None
        #: If this is false, `update` is quicker, and returns NaN.
        self.needs_loss = True
        self._weight = data.table.n_rows if data.weights is None else float(data.weights.sum())
        self._least_loss = loss.least_loss(self.y)

    @classmethod
    def from_model(
        cls, model: Model, data: TrainingData, loss: Loss, thread_pool: ThreadPool
    ) -> Self:
        """Start from the raw predictions of a model."""
        return cls(data, loss, model.predict_raw(data.table, thread_pool.size), thread_pool)

    @classmethod
    def from_base(cls, data: TrainingData, loss: Loss, thread_pool: ThreadPool) -> Self:
        """Start from the initial scores of the loss."""
        return cls(data, loss, np.tile(loss.base, (data.table.n_rows, 1)), thread_pool)

    def branch(self) -> Self:
        """Return a copy with arrays of its own, which does not measure the loss."""
        rows = copy.copy(self)
        rows.scores = self.scores.copy()
        rows.gradients, rows.hessians = np.empty((2, *self.scores.shape), np.float32)
        rows.member_rounds, rows.loss_state, rows.needs_loss = [], None, False
        return rows

    def update(self) -> float:
        """Bring the derivatives up to date with the scores, and return the mean loss."""
        return self.loss.differentiate(self.y, self) / self._weight - self._least_loss


def absorb_offsets(data: TrainingData, loss: Loss) -> TrainingData:
    """Return the data with the targets, weights and offsets of `Loss.absorb_offsets`."""
    if data.offsets is None:
        return data
    y = loss.absorb_offsets(data.y)
    return replace(data, targets=y.values, weights=y.weights, offsets=y.offsets)


def for_tuning(data: TrainingData, loss: Loss) -> tuple[TrainingData, Loss]:
    """Return the data and the loss of `Loss.for_tuning`."""
    y = data.y
    loss, changed = loss.for_tuning(y)
    return data if changed is y else replace(data, targets=changed.values), loss


def equalize_outputs(losses: Floats) -> Floats:
    """Return factors that give each output the mean of the initial losses, if they differ much."""
    is_positive = np.isfinite(losses) & (losses > 1e-280 * losses.max())
    if not is_positive.any() or losses.max() <= _MAX_OUTPUT_RATIO * losses[is_positive].min():
        return np.ones_like(losses)
    return np.divide(losses[is_positive].mean(), losses, np.ones_like(losses), where=is_positive)


def power_of_two_above(magnitudes: Floats) -> Floats:
    """Return the least power of two above each magnitude, or 1 for a magnitude of 0."""
    return np.ldexp(1.0, np.frexp(magnitudes)[1].clip(-1000, 1023))
