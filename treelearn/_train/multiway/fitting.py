"""Fit one tree: grow it, prune it, and write it as a `Forest`."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from treelearn._data.sampling.folds import hold_out_groups
from treelearn._data.training import TrainingData
from treelearn._model.forest import Forest
from treelearn._model.model import Model
from treelearn._train.multiway.chance import find_dispersion
from treelearn._train.multiway.columns import Columns
from treelearn._train.multiway.flattening import write_gain_details, write_tree
from treelearn._train.multiway.global_pruning import (
    count_leaf_errors,
    merge_equal_leaves,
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
class TreeInputs:
    """Everything that one tree is learned from."""

    data: TrainingData
    columns: Columns
    settings: MultiwaySettings
    #: The rows' weights include `settings.class_scales`. Rows of weight 0 are left out.
    weights: NDArray[np.float64]

    @property
    def classes(self) -> NDArray[np.int32]:
        return self.data.targets[:, 0]

    def count_copies(self) -> NDArray[np.float64]:
        """Return the whole number of copies that each row counts as when the rows are divided."""
        sizes = self.data.sizes
        return np.ones(len(self.weights)) if sizes is None else np.rint(sizes).clip(1, 2**20)

    def with_costs(self, costs: NDArray[np.float64]) -> Self:
        """Return these inputs with a cost matrix, which is scaled to a mean cost of 1 per row.

        With two classes, each row's weight is also multiplied by the cost of misclassifying it.
        """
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

    def as_model(self, tree: Forest) -> Model:
        """Return the model of a tree whose values are class counts."""
        forest, settings = _with_probabilities(tree), self.settings
        base = np.zeros(settings.n_classes)
        return Model(
            self.data.schema, forest, base, smoothing=settings.smoothing, costs=settings.costs
        )

    def find_loss(self, model: Model) -> float:
        """Return the weight of the rows that a model gets wrong, times their costs if any."""
        costs = self.settings.error_costs
        loss, size = 0.0, max(len(self.weights) // _N_BATCHES, _MIN_BATCH_ROWS)
        for start in range(0, len(self.weights), size):
            batch = start + np.flatnonzero(self.weights[start : start + size])
            if not len(batch):
                continue
            truth, predicted = self.classes[batch], model.vote(self.data.table.take(batch))[0]
            row_costs = truth != predicted if costs is None else costs[truth, predicted]
            loss += float((self.weights[batch] * row_costs).sum())
        return loss


class UnprunedTree:
    """A tree that is grown on construction, and that `finish` then prunes.

    The mask `growing` restricts the rows for growing, but not those for pruning.
    """

    def __init__(self, inputs: TreeInputs, growing: Mask | None = None) -> None:
        self.inputs, self.rows = inputs, inputs.weights > 0
        settings = inputs.settings
        self.tree = WorkingTree(settings.n_classes)
        self.cursor = RowCursor(self.tree, inputs.columns, inputs.classes, settings)
        dispersion = find_dispersion(inputs.columns, inputs.weights)
        self.grower = Grower(self.cursor, inputs.columns, settings, dispersion)
        self.held_out = np.empty(0)
        weights = inputs.weights
        if settings.pruning == "reduced_error":
            self.held_out = weights * _hold_out(inputs, settings.holdout_fraction)
            weights = weights - self.held_out
        self.grower.grow(weights > 0 if growing is None else growing, weights)

    def write(self) -> Forest:
        """Return the tree as it stands, with class counts as its values."""
        return write_tree(self.cursor, self.inputs.columns, self.inputs.settings)

    def finish(self) -> Forest:
        """Prune the tree, apply C5.0's last steps, and return the result of `write`."""
        inputs, settings = self.inputs, self.inputs.settings
        if settings.pruning == "error":
            Pruner(self.grower, settings).prune(self.rows, inputs.weights)
        elif settings.pruning == "reduced_error":
            prune_on_holdout(self.cursor, self.held_out > 0, self.held_out)
        del self.grower
        if settings.prunes_globally:
            errors = self._count_errors()
            # The budget is one standard deviation of the number of errors.
            prune_globally(self.tree, math.sqrt(errors * max(1 - errors / inputs.weights.sum(), 0)))
        if settings.algorithm == "c5.0":
            merge_equal_leaves(self.tree, settings.error_costs)
        if settings.has_soft_thresholds:
            Softener(self.cursor).soften(self.rows, inputs.weights)
        return self.write()

    def finish_model(self) -> Model:
        """Return the model of the result of `finish`, with the details of its gains."""
        model = self.inputs.as_model(self.finish())
        return replace(model, gain_details=write_gain_details(self.tree))

    def _count_errors(self) -> float:
        """Return the training errors of the pruned tree.

        Where no row was distributed, summing the leaves' errors is a fast path. It makes a C5.0 fit
        on 50,000 rows and 10 columns of 16 values 1.2 times as fast as predicting the rows.
        """
        inputs, errors = self.inputs, count_leaf_errors(self.tree)
        return inputs.find_loss(inputs.as_model(self.write())) if errors is None else errors


def _hold_out(inputs: TreeInputs, fraction: float) -> NDArray[np.float64]:
    """Return the fraction of each row's weight that reduced-error pruning holds out.

    The copies of the rows are lined up class by class, and are taken at even steps.
    """
    if inputs.data.groups is not None:
        return hold_out_groups(inputs.data, fraction)
    order, copies = gather_classes(inputs.classes), inputs.count_copies()
    n_seen = np.r_[0, copies[order].cumsum()]
    n_held = np.empty(len(order))
    n_held[order] = np.diff(np.floor(n_seen * fraction + 1e-6).clip(max=(n_seen - 1).clip(min=0)))
    return n_held / copies


def _with_probabilities(tree: Forest) -> Forest:
    """Turn a tree's class counts into probabilities, and fill in its entropies and gains."""
    weighted_entropy = (entr(tree.value).sum(axis=1) - entr(tree.weight)).clip(min=0) / math.log(2)
    entropy_below = np.bincount(tree.parents()[1:], weighted_entropy[1:], len(weighted_entropy))
    effective_nodes = tree.effective_nodes()
    counts = tree.value[effective_nodes]
    return replace(
        tree,
        value=counts / counts.sum(axis=1, keepdims=True),
        impurity=(weighted_entropy / tree.weight.clip(min=1e-300))[effective_nodes],
        gain=(weighted_entropy - entropy_below).clip(min=0) * ~tree.is_leaf,
    )
