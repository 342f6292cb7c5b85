"""Evaluate each tree of a forest on the rows that are not in its bag."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.table import Table
from treelearn._data.training import TrainingData
from treelearn._model.model import Model
from treelearn._model.votes import pick_classes
from treelearn._train.bagging.bagging import BaggingContext, Floats, run_jobs


@dataclass(frozen=True, slots=True)
class OutOfBag:
    """The out-of-bag estimates of a forest. Bags are not stored, but drawn again from seeds."""

    data: TrainingData
    context: BaggingContext
    model: Model
    seeds: Sequence[int]
    #: This many trees at the start are skipped, because the context cannot draw their bags again.
    #: They come from before a warm start.
    n_unknown: int
    n_jobs: int | None

    def predict(self) -> Floats:
        """Return each row's mean prediction by the trees that left it out, or NaN if none did."""
        sums, n_trees = (
            np.zeros((self.data.table.n_rows, len(self.model.base))),
            np.zeros(self.data.table.n_rows),
        )
        for rows, values in self._run_on_trees(_predict_left_out):
            sums[rows] += values
            n_trees[rows] += 1
        return sums / np.where(n_trees, n_trees, np.nan)[:, None]

    def measure_importances(self) -> Floats:
        """Return the rise in each tree's error when each column's values are shuffled."""
        rises = self._run_on_trees(_shuffle_columns)
        return np.array([rise for rise in rises if rise is not None])

    def _run_on_trees(self, job: Callable[..., Any]) -> Iterator[Any]:
        """Call ``job(data, context, tree, seed)`` for each tree whose bag is known."""
        trees = (replace(self.model, forest=tree) for tree in self.model.forest.split(1))
        jobs = list(zip(trees, self.seeds, strict=True))[self.n_unknown :]
        return run_jobs(job, (self.data, self.context), jobs, self.context.n_cells, self.n_jobs)


def _find_left_out(context: BaggingContext, seed: int) -> NDArray[np.intp]:
    return np.flatnonzero(context.draw(seed) == 0)


def _predict_left_out(
    data: TrainingData, context: BaggingContext, tree: Model, seed: int
) -> tuple[NDArray[np.intp], Floats]:
    """Return the rows that a tree left out, and its predictions for them."""
    rows = _find_left_out(context, seed)
    if not len(rows):
        return rows, np.empty((0, len(tree.base)))
    # A copy of the tree predicts, so that the layout that it builds is freed with the copy.
    return rows, replace(tree).predict_raw(data.table.take(rows), None)


def _shuffle_columns(
    data: TrainingData, context: BaggingContext, tree: Model, seed: int
) -> Floats | None:
    """Return one tree's permutation importances, or None if it left out no row."""
    rows = _find_left_out(context, seed)
    if not len(rows):
        return None
    data, tree, rng = data.take(rows), replace(tree), np.random.default_rng([seed, 1])

    def find_error(table: Table) -> float:
        values = tree.predict_raw(table, None)
        if data.labels is None:
            errors = (values - data.targets) ** 2
        else:
            errors = pick_classes(values, data.labels.n_classes) != data.targets
        return float(np.average(errors.mean(axis=1), weights=data.weights))

    rises, error = np.zeros(data.table.n_columns), find_error(data.table)
    for column in np.unique(tree.forest.column[~tree.forest.is_leaf]).tolist():
        rises[column] = find_error(data.table.shuffle(column, rng.permutation(len(rows)))) - error
    return rises
