"""Cost-complexity pruning, and the choice of its alpha by cross-validation."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import kl_div

from treelearn._data.training import TrainingData
from treelearn._model.forest import Forest
from treelearn._model.predict.tree_predictor import TreePredictor
from treelearn._model.votes import pick_classes
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.cart.folds import Fold, Part
from treelearn._train.cart.settings import CartSettings
from treelearn._train.cart.weakest_links import order_links

Floats = NDArray[np.float64]

# Alphas or losses that differ by less than this fraction differ only by rounding.
_TIE = 1e-10


@dataclass(frozen=True, slots=True)
class PruningPath:
    """The sequence of ever smaller trees that pruning gives.

    Step ``i`` makes a leaf of ``nodes[i]`` once alpha, the cost of a leaf, reaches ``alphas[i]``.
    """

    tree: Forest
    nodes: NDArray[np.int64]
    alphas: Floats
    #: This holds the mean impurity of the leaves, before the first step and after each step.
    impurities: Floats

    @classmethod
    def of(cls, tree: Forest) -> Self:
        """Compute the pruning path of a single tree."""
        nodes, strengths, lost_gains = order_links(tree)
        weight = tree.weight[0]
        unpruned = (tree.weight * tree.impurity)[tree.is_leaf].sum()
        impurities = np.cumsum(np.r_[unpruned, lost_gains]) / weight
        return cls(tree, nodes, np.maximum.accumulate(strengths / weight), impurities)

    def count_steps(self, alphas: Any) -> Any:
        """Return the number of steps taken at each alpha. As in scikit-learn, 0 prunes nothing."""
        return np.searchsorted(self.alphas, alphas * (1 + _TIE), side="right") * (alphas > 0)

    def prune(self, alpha: float) -> Forest:
        """Return the tree pruned at `alpha`."""
        becomes_leaf = np.zeros(len(self.tree.kind), bool)
        becomes_leaf[self.nodes[: self.count_steps(alpha)]] = True
        return self.tree.collapse(becomes_leaf)

    def typical_alphas(self) -> Floats:
        """Return one alpha for each distinct tree: the geometric middle of its range of alphas."""
        steps = self.alphas[self.alphas > 0]
        steps = steps[np.diff(steps, append=np.inf) > 4 * _TIE * steps]
        return np.r_[0, np.sqrt(steps[:-1]) * np.sqrt(steps[1:]), 10 * steps[-1:]]

    def sum_over_leaves(self, amounts: Floats, alphas: Floats) -> Floats:
        """Sum an amount given for each node over the leaves of the tree pruned at each alpha."""
        n_steps, tree = len(self.nodes), self.tree
        # A node becomes a leaf after `first` steps, and is removed after `last` steps.
        first = np.where(tree.is_leaf, 0, n_steps + 1)
        first[self.nodes] = np.arange(1, n_steps + 1)
        last = tree.fold_ancestors(first, np.minimum, n_steps + 1)
        changes = np.bincount(np.minimum(first, last), amounts, n_steps + 2)
        changes -= np.bincount(last, amounts, n_steps + 2)
        return changes.cumsum()[self.count_steps(alphas)]


def cross_validate(
    path: PruningPath,
    grow: Callable[[Part], Forest],
    folds: Iterable[Fold],
    data: TrainingData,
    settings: CartSettings,
) -> dict[str, NDArray[Any]]:
    """Return the held-out loss of each tree on the path, with its standard error over rows."""
    alphas = path.typical_alphas()
    # Losses are measured in this unit so that their squares neither overflow nor underflow.
    unit = float(path.tree.impurity[0]) or 1.0
    size, weight, losses, squares = 0.0, 0.0, np.zeros(len(alphas)), np.zeros(len(alphas))
    for training_part, held_out_part in folds:
        rows = np.flatnonzero(held_out_part)
        fold_path, held_out = PruningPath.of(grow(training_part)), data.take(rows)
        weights, sizes = (
            np.multiply(held_out_part[rows], 1.0 if amounts is None else amounts)
            for amounts in (held_out.weights, held_out.sizes)
        )
        by_node, squares_by_node = _sum_losses(fold_path.tree, held_out, weights, settings, unit)
        losses += fold_path.sum_over_leaves(by_node, alphas)
        squares += fold_path.sum_over_leaves(squares_by_node, alphas)
        size, weight = size + sizes.sum(), weight + weights.sum()
    means = np.maximum(losses / weight, 0)
    return {
        "ccp_alpha": alphas,
        "n_leaves": path.sum_over_leaves(np.ones(len(path.tree.kind)), alphas).astype(np.int64),
        "mean_loss": means * unit,
        "standard_error": np.sqrt(np.maximum(squares / weight - means**2, 0) / size) * unit,
    }


def choose_alpha(results: dict[str, NDArray[Any]], *, within_one_error: bool) -> float:
    """Return the alpha of the smallest tree that ties with the best, or is within its error."""
    losses = results["mean_loss"]
    best = np.flatnonzero(losses <= losses.min() + _TIE * losses.max())[-1]
    if within_one_error:
        best = np.flatnonzero(losses <= losses[best] + results["standard_error"][best])[-1]
    return float(results["ccp_alpha"][best])


def _sum_losses(
    tree: Forest, data: TrainingData, weights: Floats, settings: CartSettings, unit: float
) -> tuple[Floats, Floats]:
    """Return each node's weighted sums of the losses and squared losses, were it a leaf."""
    predictions: NDArray[Any] = tree.value
    if settings.n_classes:
        predictions = pick_classes(tree.value, settings.n_classes)
    loss_of, parents, targets = _LOSSES[settings.criterion], tree.parents(), data.targets
    nodes = TreePredictor(tree, data.table.n_columns).find_leaves(data.table, ThreadPool(1))[:, 0]
    losses, squares = np.zeros(len(parents)), np.zeros(len(parents))
    while len(nodes):
        loss = loss_of(targets, predictions[nodes]).mean(axis=1) / unit
        np.add.at(losses, nodes, weights * loss)
        np.add.at(squares, nodes, weights * loss**2)
        has_parent = nodes > 0
        nodes, targets, weights = (
            parents[nodes[has_parent]],
            targets[has_parent],
            weights[has_parent],
        )
    return losses, squares


_LOSSES: dict[str, Callable[[Any, Any], Any]] = {
    "gini": np.not_equal,
    "entropy": np.not_equal,
    "squared_error": lambda target, mean: (target - mean) ** 2,
    "absolute_error": lambda target, median: np.abs(target - median),
    # The mean is kept positive, or a fold with an all-zero output would make every loss infinite.
    "poisson": lambda target, mean: kl_div(target, np.maximum(mean, np.finfo(float).tiny)),
}
