"""Learn a `LinearScore`, and give each training row the score of a model that has not seen it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from treelearn._data.heavy_rows import clip_sizes
from treelearn._data.sampling.folds import Fold, make_cross_fitting_folds
from treelearn._data.table import Table
from treelearn._data.training import TrainingData
from treelearn._model.features.arithmetic import LARGEST, SMALLEST
from treelearn._model.features.linear_score import LinearScore, standardize
from treelearn._runtime.threads import map_on_threads, single_threaded_blas
from treelearn._train.features.derived_features import NO_FEATURES, DerivedFeatures, name_scores
from treelearn._train.features.ridge import RidgeSolver
from treelearn._train.losses.base import Floats, Loss, for_tuning

Scaling = tuple[float, float, float, float]

# Each of these kinds of input has a penalty of its own.
_SLOPE, _SQUARE, _INDICATOR = range(3)
# This fraction of a numeric column is clipped at each end.
_CLIPPED_FRACTION = 0.002
_MAX_INPUTS, _MAX_CATEGORIES, _MAX_SCORES = 200, 32, 30
# The model is fitted on as many rows as allow a Newton step this many multiplications, within
# these limits.
_MAX_WORK, _MIN_SAMPLE, _MAX_SAMPLE = 2e8, 2000, 50_000
# This many rows are scored at a time, so that they stay in the cache.
_BLOCK_ROWS = 32_768


def learn_linear_score(
    data: TrainingData, columns: Sequence[int], loss: Loss, seed: int, n_threads: int = 1
) -> DerivedFeatures:
    """Return the scores of a linear model of the first `columns`, as many as the limits allow."""
    shuffled = np.random.default_rng(seed).permutation(data.table.n_rows)
    scalings = _choose_scalings(data.take(np.sort(shuffled[:_MAX_SAMPLE])), columns)
    if loss.n_scores > _MAX_SCORES or len(scalings) < 2:
        return NO_FEATURES
    n_inputs = np.maximum(data.schema.n_categories[list(scalings)], 2).sum()
    n_rows = int(np.clip(_MAX_WORK / loss.n_scores / n_inputs**2, _MIN_SAMPLE, _MAX_SAMPLE))
    sample = np.sort(shuffled[:n_rows])
    fitted, loss = for_tuning(clip_sizes(data.take(sample)), loss)
    with single_threaded_blas():
        design = _Design(fitted.table, scalings, data.schema.n_categories)
        solver = RidgeSolver(fitted, loss, design.inputs, design.kinds)
        score = design.to_score(weights := solver.fit())
        values = np.zeros((loss.n_scores, data.table.n_rows))

        def score_held_rows(fold: Fold) -> None:
            own = design.to_score(solver.refit(weights, fold.is_training[sample]))
            held = np.flatnonzero(fold.is_held)
            for rows in np.array_split(held, len(held) // _BLOCK_ROWS + 1):
                values[:, rows] = own.transform(data.table.take(rows))

        map_on_threads(score_held_rows, make_cross_fitting_folds(data, seed), n_threads)
    if not (np.isfinite(values).all() and np.isfinite(weights).all()):
        return NO_FEATURES
    score = replace(score, score_names=tuple(name_scores(data, loss.n_scores)))
    return DerivedFeatures((design.with_deviations(score),), tuple(values))


class _Design:
    """The inputs of the linear model that vary among some rows, centred and scaled."""

    def __init__(
        self, table: Table, scalings: dict[int, Scaling], n_categories: NDArray[np.int32]
    ) -> None:
        self.table, self.scalings = table, scalings
        blocks, kinds = [], []
        for column, scaling in scalings.items():
            values = table.column(column)
            if n_categories[column] < 0:
                scaled = np.nan_to_num(standardize(values, *scaling))
                blocks.append(np.array([scaled, scaled * scaled, np.isnan(values)]))
                kinds += [_SLOPE, _SQUARE, _INDICATOR]
            else:
                codes = np.arange(-1, n_categories[column])
                blocks.append(np.nan_to_num(values, nan=-1) == codes[:, None])
                kinds += [_INDICATOR] * len(codes)
        inputs = np.vstack(blocks, dtype=np.float64)
        self.starts = np.cumsum([0] + [len(block) for block in blocks[:-1]])
        self.means, deviations = inputs.mean(axis=1), inputs.std(axis=1)
        self.is_used = deviations > 1e-6
        self.kinds = np.array(kinds)[self.is_used]
        self.scales = np.where(self.kinds == _SQUARE, deviations[self.is_used], 1)
        #: The shape is (n_inputs, n_rows).
        self.inputs = (inputs[self.is_used] - self.means[self.is_used, None]) / self.scales[:, None]

    def to_score(self, weights: Floats) -> LinearScore:
        """Return the score of some weights, scaled to a standard deviation of 1.

        The models of different folds are more or less confident, and trees would take that for a
        difference between their rows.
        """
        deviations = (weights @ self.inputs).std(axis=1, keepdims=True)
        coefficients = np.zeros((len(weights), len(self.is_used)))
        coefficients[:, self.is_used] = weights / self.scales / np.where(deviations, deviations, 1)
        # SQL engines refuse a product that underflows.
        coefficients[np.abs(coefficients) < 1e-12] = 0
        means = np.add.reduceat(coefficients * self.means, self.starts, axis=1)
        by_source = [each.copy() for each in np.split(coefficients, self.starts[1:], axis=1)]
        scalings = np.array(list(self.scalings.values()))
        return LinearScore(tuple(self.scalings), scalings, by_source, means, np.zeros_like(means))

    def with_deviations(self, score: LinearScore) -> LinearScore:
        deviations = [each.std(axis=1) for each in score.contributions(self.table)]
        return replace(score, deviations=np.column_stack(deviations))


def _choose_scalings(data: TrainingData, columns: Sequence[int]) -> dict[int, Scaling]:
    """Return the arguments of `standardize` for each column that the model reads."""
    scalings, n_inputs = dict[int, Scaling](), 0
    for column in columns[:_MAX_INPUTS]:
        if (n_categories := data.schema.n_categories[column]) < 0:
            if scaling := _find_scaling(data.table.column(column)):
                scalings[column], n_inputs = scaling, n_inputs + 2
        elif 0 < n_categories <= _MAX_CATEGORIES:
            scalings[column], n_inputs = (np.nan, np.nan, np.nan, np.nan), n_inputs + n_categories
        if n_inputs >= _MAX_INPUTS:
            break
    return dict(sorted(scalings.items()))


def _find_scaling(values: Floats) -> Scaling | None:
    """Return the range, the mean and the standard deviation of a column that varies."""
    values = np.sort(values[np.abs(values) <= LARGEST])
    n_clipped = int(_CLIPPED_FRACTION * len(values))
    if not len(values) or (high := values[-1 - n_clipped]) - (low := values[n_clipped]) <= SMALLEST:
        return None
    values = values.clip(low, high)
    return low, high, values.mean(), values.std()
