"""Fit a linear model with ridge penalties that it chooses itself.

A classifier's model minimises its loss by Newton's method. Any other model is a regression on the
first Newton step from the initial scores, which is the target itself under the squared error. Each
kind of input has a penalty of its own, which maximises the evidence (MacKay, 1992), so that a kind
that explains nothing gets no weight.
"""

import numpy as np
from numpy.typing import NDArray

from treelearn._data.training import TrainingData
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.losses.base import Floats, Loss, ScoredRows

# A refit starts from weights that have seen its held-out rows, and needs a few steps to lose that.
_N_STEPS, _N_REFIT_STEPS = 8, 6
# Penalties are given in multiples of a typical row's hessian.
_INITIAL_PENALTY, _LEAST_PENALTY, _MAX_PENALTY, _INTERCEPT_PENALTY = 10.0, 0.5, 1e8, 1e-6
# A classifier's step is shortened at most this many times, until the slope at its end is at most
# this fraction of that at its start, in the other direction.
_MAX_SHORTENINGS, _MAX_OVERSHOOT = 5, 0.2


class RidgeSolver:
    """Finds weights of the shape (n_scores, n_inputs), for inputs of the shape (n_inputs, n_rows).

    `kinds` gives each input's kind, as a number from 0. The intercepts are fitted but not returned.
    """

    def __init__(
        self, data: TrainingData, loss: Loss, inputs: Floats, kinds: NDArray[np.intp]
    ) -> None:
        self.inputs, self.kinds = np.vstack([inputs, np.ones(data.table.n_rows)]), kinds
        self.inputs_float32 = self.inputs.astype(np.float32)
        self.rows = ScoredRows.from_base(data, loss, ThreadPool(1))
        self.rows.needs_loss = False
        self.rows.update()
        self.is_quadratic = data.labels is None
        weights = np.ones(data.table.n_rows) if data.weights is None else data.weights
        self.row_weights = weights / weights.mean()
        self.unit = loss.hessian_unit
        self.penalties = (
            self.unit * np.r_[np.full(len(kinds), _INITIAL_PENALTY), _INTERCEPT_PENALTY]
        )
        self.intercepts = np.zeros(loss.n_scores)

    def fit(self) -> Floats:
        """Return the weights for all the rows, and choose the penalties on the way."""
        weights, grams = np.zeros((len(self.intercepts), len(self.inputs))), np.empty(0)
        for step in range(_N_STEPS):
            gradients, hessians = self._differentiate(weights, self.row_weights)
            grams = grams if step and self.is_quadratic else self._compute_grams(hessians)
            inverses = np.linalg.inv(grams + np.diag(self.penalties))
            weights = self._advance(weights, gradients, inverses, self.row_weights)
            if step < _N_STEPS - 1:
                self._update_penalties(weights, inverses)
        self.intercepts = weights[:, -1]
        return weights[:, :-1]

    def refit(self, weights: Floats, is_training: NDArray[np.bool_]) -> Floats:
        """Return the weights for some of the rows, starting from the result of `fit`."""
        weights, inverses = np.column_stack([weights, self.intercepts]), np.empty(0)
        row_weights = self.row_weights * is_training
        for step in range(1 if self.is_quadratic else _N_REFIT_STEPS):
            gradients, hessians = self._differentiate(weights, row_weights)
            if step == 0:
                inverses = np.linalg.inv(self._compute_grams(hessians) + np.diag(self.penalties))
            weights = self._advance(weights, gradients, inverses, row_weights)
        return weights[:, :-1]

    def _update_penalties(self, weights: Floats, inverses: Floats) -> None:
        # For each input, this is the number of its weights that the rows determine.
        determined = (1 - np.einsum("kii->ki", inverses) * self.penalties).sum(axis=0)[:-1]
        noise = 1.0
        if self.is_quadratic:
            gradients, hessians = self._differentiate(weights, self.row_weights)
            noise = np.square(gradients).sum() / (hessians.mean() + 1e-30)
            noise /= max(gradients.size - determined.sum(), 1)
        squares = np.bincount(self.kinds, np.square(weights[:, :-1]).sum(axis=0)) + 1e-30
        by_kind = noise * np.bincount(self.kinds, determined) / squares / self.unit
        self.penalties[:-1] = self.unit * by_kind.clip(_LEAST_PENALTY, _MAX_PENALTY)[self.kinds]

    def _advance(
        self, weights: Floats, gradients: Floats, inverses: Floats, row_weights: Floats
    ) -> Floats:
        """Take a Newton step, but shorten it by the secant method if it overshoots the minimum."""
        slopes = gradients @ self.inputs.T + self.penalties * weights
        steps = (inverses @ slopes[:, :, None])[:, :, 0]
        for _ in range(0 if self.is_quadratic else _MAX_SHORTENINGS):
            gradients, _ = self._differentiate(weights - steps, row_weights)
            at_end = gradients @ self.inputs.T + self.penalties * (weights - steps)
            start, end = (slopes * steps).sum(), (at_end * steps).sum()
            if not end < -_MAX_OVERSHOOT * abs(start):
                break
            steps *= max(start / (start - end), 0.1)
        return weights - steps

    def _compute_grams(self, hessians: Floats) -> Floats:
        """Return each score's matrix of second derivatives with respect to its weights."""
        roots = (self.inputs_float32 * np.sqrt(each.clip(0), dtype=np.float32) for each in hessians)
        return np.array([each @ each.T for each in roots], np.float64)

    def _differentiate(self, weights: Floats, row_weights: Floats) -> tuple[Floats, Floats]:
        """Return the rows' weighted gradients and hessians."""
        rows, scores = self.rows, weights @ self.inputs
        if self.is_quadratic:
            gradients = rows.gradients + rows.hessians * scores
        else:
            # Several folds may be refitted at once, so each step has rows of its own.
            rows = rows.branch()
            rows.scores += scores
            rows.update()
            gradients = rows.gradients
        return gradients * row_weights, rows.hessians * row_weights
