"""Fill the leaves of grown trees with the rows of a quantile forest, or with survival curves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

from treelearn._data.ranks.ranks import starts_of
from treelearn._data.sampling.duplicates import group_equal_rows
from treelearn._data.sampling.fingerprints import fingerprint_ranks
from treelearn._data.survival import Outcomes, SurvivalData
from treelearn._data.table import Table
from treelearn._data.training import TrainingData
from treelearn._model.model import Model
from treelearn._model.predict.mixtures import accumulate_runs
from treelearn._model.quantile_forest import LeafRows
from treelearn._model.survival_forest import LeafCurves
from treelearn._train.bagging.bagging import BaggingContext, Floats, run_jobs

# Trees are filled in groups of about this many pairs of a row and a tree, to stay in the cache.
_PAIRS_PER_GROUP = 1 << 18
# A group reads the whole table, which only several trees repay.
_MIN_GROUP_TREES = 8


@dataclass(frozen=True, slots=True)
class GrownTrees:
    """The trees that one call of ``fit`` has grown, and all that they were grown from."""

    data: TrainingData
    context: BaggingContext
    model: Model
    seeds: Sequence[int]
    n_jobs: int | None

    def list_rows(self) -> LeafRows:
        """Return the rows in each leaf, whether its tree drew them or not."""
        data, sampler = self.data, self.context.bags.sampler
        order = sampler.sort_distinct(data.targets[:, 0])
        copies = count_copies(data, self.context, order)
        number = np.empty(data.table.n_rows, np.int32)
        number[order] = np.arange(len(order))
        row_of_input = np.full(data.n_input_rows, -1, np.int32)
        kept_rows = slice(None) if data.kept_rows is None else data.kept_rows
        row_of_input[kept_rows] = number[sampler.first_equal]
        n_entries, rows, left_out = self._run_on_groups(_list_rows, order, copies)
        weights = sampler.merge(data.sizes)[order]
        return LeafRows(
            n_entries, data.targets[order, 0], weights, copies, row_of_input, rows, left_out
        )

    def estimate_curves(self) -> LeafCurves:
        """Return each leaf's survival curve, from the rows that its tree drew."""
        assert isinstance(self.data, SurvivalData) and self.context.row_order is not None
        order = self.context.row_order
        outcomes = self.data.outcomes.take(order)
        times = np.unique(outcomes.times[outcomes.events])
        ranks = times.searchsorted(outcomes.times, "right").astype(np.int32) - 1
        n_entries, *steps = self._run_on_groups(_estimate_curves, order, ranks, outcomes.events)
        return LeafCurves(n_entries, times, *steps)

    def _run_on_groups(
        self, job: Callable[..., Any], order: NDArray[np.intp], *by_row: Any
    ) -> list[NDArray[Any]]:
        """Call a job for each group of trees, and join each of the arrays that it returns."""
        size = max(_PAIRS_PER_GROUP // len(order), _MIN_GROUP_TREES)
        jobs = [
            (replace(self.model, forest=forest), self.seeds[index * size :][:size])
            for index, forest in enumerate(self.model.forest.split(size))
        ]
        shared = self.context, self.data.table.take(order), order, *by_row
        results = run_jobs(job, shared, jobs, size * len(order), self.n_jobs)
        return [np.concatenate(arrays) for arrays in zip(*results, strict=True)]


def count_copies(data: TrainingData, context: BaggingContext, order: NDArray[np.intp]) -> Floats:
    """Return the number of copies that a tree leaves out one by one, for each distinct row.

    Where the same cells occur with several targets, equal rows are separate observations.
    Elsewhere they may be mere copies, which would predict each other, so they are left
    out together.
    """
    counts = context.bags.sampler.merge(data.counts)[order]
    if context.sampling != "bootstrap" or counts.max() == 1:
        return np.ones(len(order))
    # A column that the trees ignore, such as an id, does not tell rows apart.
    assert context.settings.columns is not None
    group_of = group_equal_rows(fingerprint_ranks(context.ranks, context.settings.columns))[2][
        order
    ]
    return np.where(np.bincount(group_of)[group_of] > 1, counts, 1.0)


def encode_outcomes(outcomes: Outcomes) -> Floats:
    """Return the column of targets that the criterion "log_rank" takes; see ``log_rank.pxd``."""
    times = np.unique(outcomes.times[outcomes.events])
    n_times = len(times) + 1.0 - times.searchsorted(outcomes.times, "right")
    return np.where(outcomes.events, n_times, -n_times)[:, None]


def _sort_by_leaf(trees: Model, table: Table, amounts: Floats) -> csc_array:
    """Return a matrix of rows by nodes that has each tree's amount for a row at the row's leaf."""
    roots = trees.forest.roots()
    # A copy of the trees predicts, so that the layout that it builds is freed with the copy.
    nodes = replace(trees).find_leaves(table, 1) + roots[:-1]
    starts = np.arange(table.n_rows + 1) * len(amounts)
    shape = table.n_rows, roots[-1]
    return csr_array((amounts.T.ravel(), nodes.ravel(), starts), shape).tocsc()


def _list_rows(
    context: BaggingContext,
    table: Table,
    order: NDArray[np.intp],
    copies: Floats,
    trees: Model,
    seeds: Sequence[int],
) -> tuple[NDArray[np.int32], NDArray[np.int32], Floats]:
    """Return the `n_entries`, `rows` and `left_out` of some trees' `LeafRows`."""
    bags, left_out = context.bags, np.zeros((len(seeds), len(order)))
    repeated = np.flatnonzero(copies > 1)
    for tree, seed in enumerate(seeds if context.sampling == "bootstrap" else ()):
        n_draws = bags.sampler.merge(bags.draw_rows(context.max_samples, seed))[order]
        left_out[tree] = n_draws == 0
        left_out[tree, repeated] = (1 - 1 / copies[repeated]) ** n_draws[repeated]
    by_leaf = _sort_by_leaf(trees, table, left_out)
    return np.diff(by_leaf.indptr).astype(np.int32), by_leaf.indices.astype(np.int32), by_leaf.data


def _estimate_curves(
    context: BaggingContext,
    table: Table,
    order: NDArray[np.intp],
    ranks: NDArray[np.int32],
    events: NDArray[np.bool_],
    trees: Model,
    seeds: Sequence[int],
) -> tuple[NDArray[np.int32], NDArray[np.int32], Floats]:
    """Return the `n_entries`, `ranks` and `hazards` of some trees' `LeafCurves`.

    The rows are in descending order of time, and at each time the events come last.
    """
    bags = [context.bags.sampler.merge(context.draw(seed))[order] for seed in seeds]
    by_leaf = _sort_by_leaf(trees, table, np.array(bags))
    by_leaf.eliminate_zeros()
    at_risk = accumulate_runs(by_leaf.indptr.astype(np.int64), by_leaf.data)
    entries = np.flatnonzero(events[by_leaf.indices])
    nodes = np.arange(by_leaf.shape[1]).repeat(np.diff(by_leaf.indptr))[entries]
    ranks = ranks[by_leaf.indices[entries]]
    # A step is made of a leaf's events at one time, and the last of them knows the weight at risk.
    is_last = (np.diff(nodes, append=-1) != 0) | (np.diff(ranks, append=-1) != 0)
    hazards = np.bincount(starts_of(is_last)[:-1], by_leaf.data[entries])
    hazards = np.minimum(hazards / at_risk[entries[is_last]], 1)
    nodes, n_entries = nodes[is_last], np.bincount(nodes[is_last], minlength=by_leaf.shape[1])
    starts = starts_of(n_entries)
    ascending = starts[nodes] + starts[nodes + 1] - 1 - np.arange(len(nodes))
    return n_entries.astype(np.int32), ranks[is_last][ascending], hazards[ascending]
