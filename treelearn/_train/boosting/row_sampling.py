"""Draw the rows from which a round's trees are grown."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from treelearn._train.losses.base import ScoredRows

# The threshold only sets how many rows are drawn, so this many rows are enough to estimate it.
_N_THRESHOLD_ROWS = 8192
# A leaf's step is taken to be this fraction of a single row's. Values from 0.1 to 1 measure alike.
_STEP_FRACTION = 0.5
# Each row has at least this fraction of the mean probability, so none is scaled up without limit.
_LEAST_PROBABILITY = 0.01


class Sampler(Protocol):
    def leave_out(self, rows: ScoredRows, seed: int) -> NDArray[np.uint8] | None:
        """Return a 1 for each row that is not drawn, or None if all rows are drawn."""


@dataclass(frozen=True, slots=True)
class RowSampler:
    """Draws a fraction of the rows, with equal probabilities or with ones that follow gradients.

    In the second case, the derivatives are divided by the probabilities, to keep sums unbiased.
    Under a ranking loss, the rows of a query are drawn together.
    """

    fraction: float
    by_gradient: bool

    def leave_out(self, rows: ScoredRows, seed: int) -> NDArray[np.uint8] | None:
        if self.fraction >= 1:
            return None
        queries = rows.data.groups if rows.loss.has_queries else None
        n_draws = rows.scores.shape[1] if queries is None else queries.max() + 1
        draws = np.random.default_rng(seed).random(int(n_draws), np.float32)
        if queries is not None:
            # However few the queries are, one of them is always drawn.
            draws = draws[queries]
            draws[draws == draws.min()] = 0
        if not self.by_gradient:
            return np.greater_equal(draws, self.fraction).view(np.uint8)
        probabilities = _find_probabilities(rows, self.fraction)
        if queries is not None:
            means = np.bincount(queries, probabilities) / np.bincount(queries).clip(min=1)
            probabilities = means.astype(np.float32)[queries]
        rows.gradients /= probabilities
        rows.hessians /= probabilities
        return (draws >= probabilities).view(np.uint8)


ALL_ROWS = RowSampler(1, by_gradient=False)


@dataclass(frozen=True, slots=True)
class FoldSampler:
    """Draws as another sampler does, but never a row that cross-validation holds out."""

    sampler: Sampler
    is_held: NDArray[np.uint8]

    def leave_out(self, rows: ScoredRows, seed: int) -> NDArray[np.uint8]:
        is_left_out = self.sampler.leave_out(rows, seed)
        if rows.loss.leaf_quantile(0) is not None:
            # A leaf's quantile is taken over all its rows with a hessian, drawn or not.
            rows.hessians *= 1 - self.is_held
        return self.is_held if is_left_out is None else self.is_held | is_left_out


def _find_probabilities(rows: ScoredRows, fraction: float) -> NDArray[np.float32]:
    """Return each row's probability under minimal variance sampling (Ibragimov and Gusev, 2019).

    A row's importance is sqrt(g**2 + (s h)**2), where s is the size of a typical step. Its
    probability is its importance over a threshold, or 1 if that is less.
    """
    n_rows, weights = rows.scores.shape[1], rows.data.weights
    sample = np.linspace(0, n_rows - 1, min(n_rows, _N_THRESHOLD_ROWS)).astype(np.intp)
    importances = np.zeros(n_rows, np.float32)
    for gradients, hessians in zip(rows.gradients, rows.hessians, strict=True):
        slope, curvature = (
            np.abs(each[sample]).mean(dtype=float) + 1e-30 for each in (gradients, hessians)
        )
        importances += np.square(gradients)
        importances += np.square(hessians * np.float32(_STEP_FRACTION * slope / curvature))
    np.sqrt(importances, out=importances)
    if weights is not None:
        importances *= weights / weights.max()
    # If the k most important rows are always drawn, the others divide the remaining draws.
    ordered = np.sort(importances[sample]).astype(float)
    n_left = fraction * len(ordered) - np.arange(len(ordered))[::-1]
    threshold = (ordered.cumsum()[n_left > 0] / n_left[n_left > 0]).min()
    if not threshold > 1e-30:
        return np.where(importances > 0, np.float32(1), np.float32(fraction))
    least = _LEAST_PROBABILITY * fraction
    return np.clip(importances / np.float32(threshold), least, 1, out=importances)
