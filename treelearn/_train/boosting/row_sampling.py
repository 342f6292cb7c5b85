"""Draw the rows from which a round's trees are grown."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from treelearn._train.boosting.draws import draw_by_gradient, draw_uniformly
from treelearn._train.hist.row_sample import RowSample
from treelearn._train.losses.base import ScoredRows

# The threshold only sets how many rows are drawn, so this many rows are enough to estimate it.
_N_THRESHOLD_ROWS = 4096
# A leaf's step is taken to be this fraction of a single row's. Values from 0.1 to 1 measure alike.
_STEP_FRACTION = 0.5
# Each row has at least this fraction of the mean probability, so none is scaled up without limit.
_LEAST_PROBABILITY = 0.01


@dataclass(frozen=True, slots=True)
class RowSampler:
    """Draws a fraction of the rows, with equal probabilities or with ones that follow gradients.

    Under a ranking loss, the rows of a query are drawn together.
    """

    fraction: float
    by_gradient: bool
    #: Whether the leaves' values come from all the training rows, and not only from the sample.
    refits_leaves: bool = False

    def draw(self, rows: ScoredRows, seed: int) -> RowSample | None:
        """Return the sample of one round, or None if it has every row.

        A row that cross-validation holds out is never drawn.
        """
        sample = self._draw_from_all(rows, seed) if self.fraction < 1 else None
        if rows.is_training is None:
            return sample
        is_held = (~rows.is_training).view(np.uint8)
        if sample is None:
            return RowSample(is_held, is_held=is_held)
        return replace(sample, is_left_out=sample.is_left_out | is_held, is_held=is_held)

    def _draw_from_all(self, rows: ScoredRows, seed: int) -> RowSample:
        if self.by_gradient:
            sample = _draw_by_gradient(rows, self.fraction, seed)
        else:
            n_rows = rows.scores.shape[1]
            sample = RowSample(draw_uniformly(n_rows, self.fraction, seed, rows.thread_pool))
        queries = rows.data.groups if rows.loss.has_queries else None
        sample = sample if queries is None else self._draw_queries(queries, sample, seed)
        return replace(sample, refits_leaves=self.refits_leaves)

    def _draw_queries(self, queries: NDArray[np.intp], by_row: RowSample, seed: int) -> RowSample:
        """Draw whole queries, each with the mean probability of its rows."""
        draws = np.random.default_rng(seed).random(int(queries.max()) + 1, np.float32)[queries]
        # However few the queries are, one of them is always drawn.
        draws[draws == draws.min()] = 0
        if by_row.probabilities is None:
            return RowSample((draws >= self.fraction).view(np.uint8))
        means = np.bincount(queries, by_row.probabilities) / np.bincount(queries).clip(min=1)
        probabilities = means.astype(np.float32)[queries]
        return RowSample((draws >= probabilities).view(np.uint8), probabilities)


ALL_ROWS = RowSampler(1, by_gradient=False)


def _draw_by_gradient(rows: ScoredRows, fraction: float, seed: int) -> RowSample:
    """Draw rows by minimal variance sampling (Ibragimov and Gusev, 2019).

    A row's importance is its weight times sqrt(g**2 + (s h)**2), where s is the size of a typical
    step. Its probability is its importance over a threshold, or 1 if that is less.
    """
    n_rows, weights, thread_pool = rows.scores.shape[1], rows.data.weights, rows.thread_pool
    n_few = min(n_rows, _N_THRESHOLD_ROWS)
    few = np.arange(n_few) * n_rows // n_few
    gradients, hessians = rows.gradients.take(few, axis=1), rows.hessians.take(few, axis=1)
    slope, curvature = (
        np.abs(each).mean(axis=1, dtype=float) + 1e-30 for each in (gradients, hessians)
    )
    steps = (_STEP_FRACTION * slope / curvature).astype(np.float32)
    few_weights = None if weights is None else weights[few]
    # Dividing by the largest weight keeps the importances within float32.
    unit = 1.0 if few_weights is None else 1 / few_weights.max()
    _, importances = draw_by_gradient(
        gradients, hessians, steps, few_weights, unit, (0, math.inf), seed, thread_pool
    )
    # If the k most important rows are always drawn, the others divide the remaining draws.
    ordered = np.sort(importances).astype(float)
    n_left = fraction * n_few - np.arange(n_few)[::-1]
    threshold = (ordered.cumsum()[n_left > 0] / n_left[n_left > 0]).min()
    # If nearly all rows have no importance, the others are always drawn.
    least = _LEAST_PROBABILITY * fraction if threshold > 1e-30 else fraction
    factor = unit / max(threshold, 1e-30)
    return RowSample(
        *draw_by_gradient(
            rows.gradients, rows.hessians, steps, weights, factor, (least, 1), seed, thread_pool
        )
    )
