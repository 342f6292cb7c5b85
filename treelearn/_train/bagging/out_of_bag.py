"""Evaluate each tree of a forest on the rows that are not in its bag."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.group_by import is_group_by
from treelearn._data.sampling.duplicates import group_equal_cells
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
        n_rows, copies = self.data.table.n_rows, self._count_copies()
        sums, n_trees = np.zeros((n_rows, len(self.model.base))), np.zeros(n_rows)
        for rows, fractions, values in self._run_on_trees(_predict_left_out, copies):
            sums[rows] += fractions[:, None] * values
            n_trees[rows] += fractions
        return sums / np.where(n_trees, n_trees, np.nan)[:, None]

    def measure_importances(self) -> Floats:
        """Return the rise in each tree's error when each column's values are shuffled."""
        rises = self._run_on_trees(_shuffle_columns, self._count_copies())
        return np.array([rise for rise in rises if rise is not None])

    def _count_copies(self) -> Floats:
        """Return the number of copies of each row that are left out one by one.

        A group-by puts the rows of one group into a row for each target. Leaving out one of those
        whole would leave only the other targets to predict it, so they count as their copies. Any
        other row is left out whole.
        """
        table, sizes = self.data.table, self.data.counts
        if sizes is None or not is_group_by(table, self.data.targets):
            return np.ones(table.n_rows)
        group_of = group_equal_cells(table)
        return np.where(np.bincount(group_of)[group_of] > 1, sizes, 1.0)

    def _run_on_trees(self, job: Callable[..., Any], copies: Floats) -> Iterator[Any]:
        """Call ``job(data, context, copies, tree, seed)`` for each tree whose bag is known."""
        trees = (replace(self.model, forest=tree) for tree in self.model.forest.split(1))
        jobs = list(zip(trees, self.seeds, strict=True))[self.n_unknown :]
        shared = self.data, self.context, copies
        return run_jobs(job, shared, jobs, self.context.n_cells, self.n_jobs)


def _find_left_out(
    context: BaggingContext, copies: Floats, seed: int
) -> tuple[NDArray[np.intp], Floats]:
    """Return the rows of which a tree left out some copies, and the expected fraction of those."""
    fractions = (1 - 1 / copies) ** context.bags.draw_rows(context.max_samples, seed)
    rows = np.flatnonzero(fractions)
    return rows, fractions[rows]


def _predict_left_out(
    data: TrainingData, context: BaggingContext, copies: Floats, tree: Model, seed: int
) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Return the result of `_find_left_out`, and the tree's predictions for those rows."""
    rows, fractions = _find_left_out(context, copies, seed)
    if not len(rows):
        return rows, fractions, np.empty((0, len(tree.base)))
    # A copy of the tree predicts, so that the layout that it builds is freed with the copy.
    return rows, fractions, replace(tree).predict_raw(data.table.take(rows), None)


def _shuffle_columns(
    data: TrainingData, context: BaggingContext, copies: Floats, tree: Model, seed: int
) -> Floats | None:
    """Return one tree's permutation importances, or None if it left out no row."""
    rows, fractions = _find_left_out(context, copies, seed)
    if not len(rows):
        return None
    data, tree, rng = data.take(rows), replace(tree), np.random.default_rng([seed, 1])
    weights = context.bags.scoring_weights()[rows] * fractions

    def find_error(table: Table) -> float:
        values = tree.predict_raw(table, None)
        if data.labels is None:
            errors = (values - data.targets) ** 2
        else:
            errors = pick_classes(values, data.labels.n_classes) != data.targets
        return float(np.average(errors.mean(axis=1), weights=weights))

    rises, error = np.zeros(data.table.n_columns), find_error(data.table)
    for column in np.unique(tree.forest.column[~tree.forest.is_leaf]).tolist():
        rises[column] = find_error(data.table.shuffle(column, rng.permutation(len(rows)))) - error
    return rises
