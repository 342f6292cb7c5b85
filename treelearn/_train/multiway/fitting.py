"""The steps from weighted rows to one finished tree."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from treelearn._data.training import TrainingData
from treelearn._model.forest import Forest
from treelearn._model.model import Model
from treelearn._train.multiway.columns import Columns
from treelearn._train.multiway.flattening import write_tree
from treelearn._train.multiway.global_pruning import (
    count_leaf_errors,
    merge_like_leaves,
    prune_globally,
)
from treelearn._train.multiway.grower import Grower
from treelearn._train.multiway.pruning import Pruner, gather_classes, prune_on_holdout
from treelearn._train.multiway.row_cursor import RowCursor
from treelearn._train.multiway.settings import MultiwaySettings
from treelearn._train.multiway.softening import Softener
from treelearn._train.multiway.tree import WorkingTree

Mask = NDArray[np.bool_]

# Training rows are predicted in about this many batches, so that their copies and probabilities
# take no more memory than growing did.
_N_BATCHES, _MIN_BATCH_ROWS = 40, 256


@dataclass(frozen=True, slots=True)
class Job:
    """Everything that one tree is learned from."""

    data: TrainingData
    columns: Columns
    settings: MultiwaySettings
    #: With `settings.class_scales` applied. Rows of weight 0 are left out.
    weights: NDArray[np.float64]

    @property
    def classes(self) -> NDArray[np.int32]:
        return self.data.targets[:, 0]

    def count_copies(self) -> NDArray[np.float64]:
        """The whole copies that each row stands for when rows are dealt into parts."""
        sizes = self.data.sizes
        return np.ones(len(self.weights)) if sizes is None else np.rint(sizes).clip(1, 2**20)

    def with_costs(self, costs: NDArray[np.float64]) -> Self:
        """Scale the costs to a mean of 1. With two classes, they become the rows' weights."""
        n_classes = len(costs)
        if n_classes == 1:
            return self
        costs = costs / costs.max()
        by_class = costs.sum(axis=1) / (n_classes - 1)
        costs /= np.average(by_class[self.classes], weights=self.weights)
        settings = replace(self.settings, costs=costs)
        if n_classes > 2:
            return replace(self, settings=settings)
        scales = costs.sum(axis=1)
        settings = replace(
            settings,
            class_scales=scales,
            min_branch_weight=settings.min_branch_weight * scales.min(),
        )
        return replace(self, settings=settings, weights=self.weights * scales[self.classes])

    def as_model(self, counted: Forest) -> Model:
        """The model of a tree whose values are class counts."""
        forest, settings = _with_shares(counted), self.settings
        base = np.zeros(settings.n_classes)
        return Model(
            self.data.schema, forest, base, smoothing=settings.smoothing, costs=settings.costs
        )

    def find_loss(self, model: Model) -> float:
        """The weight of the rows that a model gets wrong, each times its cost if there are any."""
        costs = self.settings.error_costs
        loss, size = 0.0, max(len(self.weights) // _N_BATCHES, _MIN_BATCH_ROWS)
        for start in range(0, len(self.weights), size):
            batch = start + np.flatnonzero(self.weights[start : start + size])
            if not len(batch):
                continue
            truth, found = self.classes[batch], model.vote(self.data.table.take(batch))[0]
            misses = truth != found if costs is None else costs[truth, found]
            loss += float((self.weights[batch] * misses).sum())
        return loss


class UnprunedTree:
    """A tree that has been grown, and is yet to be pruned."""

    def __init__(self, job: Job, growing: Mask | None = None) -> None:
        self.job, self.rows = job, job.weights > 0
        settings = job.settings
        self.tree = WorkingTree(settings.n_classes)
        self.descent = RowCursor(self.tree, job.columns, job.classes, settings)
        self.grower = Grower(self.descent, job.columns, settings)
        self.held_out = np.empty(0)
        weights = job.weights
        if settings.pruning == "reduced_error":
            self.held_out = weights * _hold_out(job, settings.holdout_fraction)
            weights = weights - self.held_out
        self.grower.grow(weights > 0 if growing is None else growing, weights)

    def write(self) -> Forest:
        """The tree as it stands, with class counts as its values."""
        return write_tree(self.descent, self.job.columns, self.job.settings)

    def finish(self) -> Forest:
        job, settings = self.job, self.job.settings
        if settings.pruning == "error":
            Pruner(self.grower, settings).prune(self.rows, job.weights)
        elif settings.pruning == "reduced_error":
            prune_on_holdout(self.descent, self.held_out > 0, self.held_out)
        del self.grower
        if settings.prunes_globally:
            errors = self._count_errors()
            # One standard deviation of the number of errors.
            prune_globally(self.tree, math.sqrt(errors * max(1 - errors / job.weights.sum(), 0)))
        if settings.algorithm == "c5.0":
            merge_like_leaves(self.tree, settings.error_costs)
        if settings.has_soft_thresholds:
            Softener(self.descent).soften(self.rows, job.weights)
        return self.write()

    def _count_errors(self) -> float:
        errors = count_leaf_errors(self.tree)
        return self.job.find_loss(self.job.as_model(self.write())) if errors is None else errors


def _hold_out(job: Job, share: float) -> NDArray[np.float64]:
    """The part of each row that is held out: an even share of the copies, class by class."""
    order, copies = gather_classes(job.classes), job.count_copies()
    n_seen = np.r_[0, copies[order].cumsum()]
    n_held = np.empty(len(order))
    n_held[order] = np.diff(np.floor(n_seen * share + 1e-6).clip(max=(n_seen - 1).clip(min=0)))
    return n_held / copies


def _with_shares(counted: Forest) -> Forest:
    spread = (entr(counted.value).sum(axis=1) - entr(counted.weight)).clip(min=0) / math.log(2)
    spread_below = np.bincount(counted.parents()[1:], spread[1:], len(spread))
    effective_nodes = counted.effective_nodes()
    counts = counted.value[effective_nodes]
    return replace(
        counted,
        value=counts / counts.sum(axis=1, keepdims=True),
        impurity=(spread / counted.weight.clip(min=1e-300))[effective_nodes],
        gain=(spread - spread_below).clip(min=0) * ~counted.is_leaf,
    )
