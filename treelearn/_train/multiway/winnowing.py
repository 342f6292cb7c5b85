"""C5.0's winnowing, which selects columns before the real fit.

A tree is fitted to half of the rows, and each of its columns is evaluated on the other half.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from treelearn._data.sampling.folds import hold_out_groups
from treelearn._model.forest import ALL_CHILDREN, Forest, NodeKind
from treelearn._train.multiway.columns import Columns
from treelearn._train.multiway.fitting import TreeInputs, UnprunedTree

# Losses within this of each other differ only by rounding.
_TOLERANCE = 1e-6


def winnow(inputs: TreeInputs) -> Columns:
    """Drop the columns that the tree never splits on, and those that it does better without."""
    in_first = _alternate(inputs)
    settings = replace(
        inputs.settings,
        min_branch_weight=max(inputs.settings.min_branch_weight / 2, 2),
        filters_gains=False,
        prunes_globally=False,
        has_soft_thresholds=False,
    )
    first = replace(inputs, settings=settings, weights=inputs.weights * in_first)
    second = replace(inputs, weights=inputs.weights * (1 - in_first))

    def find_loss(tree: Forest) -> float:
        return second.find_loss(inputs.as_model(tree))

    unpruned = UnprunedTree(first)
    unused = np.setdiff1d(np.arange(len(inputs.columns.roles)), unpruned.write().column)
    tree = unpruned.finish()
    loss = find_loss(tree)
    tested = np.unique(tree.column[~tree.is_leaf]).tolist()
    harmful = [
        column
        for column in tested
        if find_loss(_treat_as_missing(tree, column)) < loss - _TOLERANCE
    ]
    if harmful:
        regrown = UnprunedTree(replace(first, columns=inputs.columns.without(harmful))).finish()
        if find_loss(regrown) > loss + _TOLERANCE:
            harmful = []
    return inputs.columns.without(unused).without(harmful)


def _alternate(inputs: TreeInputs) -> NDArray[np.float64]:
    """Return the fraction of each row's weight that goes to the first half.

    That half takes every other copy of each class's rows, starting with the first.
    """
    if inputs.data.groups is not None:
        return 1 - hold_out_groups(inputs.data, 0.5)
    order, copies = np.argsort(inputs.classes, kind="stable"), inputs.count_copies()
    of_earlier_classes = np.r_[0, np.bincount(inputs.classes, copies).cumsum()][
        inputs.classes[order]
    ]
    is_odd = np.empty(len(order))
    is_odd[order] = (copies[order].cumsum() - copies[order] - of_earlier_classes) % 2
    return (copies + 1 - is_odd) // 2 / copies


def _treat_as_missing(tree: Forest, column: int) -> Forest:
    """Return a tree that sends every row down all branches of each split on a column."""
    is_hidden = tree.column == column
    keeps_key = ~is_hidden.repeat(tree.n_keys)
    return replace(
        tree,
        kind=np.where(is_hidden, np.uint8(NodeKind.CATEGORIES), tree.kind),
        missing_child=np.where(is_hidden, np.int32(ALL_CHILDREN), tree.missing_child),
        default_child=np.where(is_hidden, np.int32(ALL_CHILDREN), tree.default_child),
        n_keys=tree.n_keys * ~is_hidden,
        key=tree.key[keeps_key],
        key_child=tree.key_child[keeps_key],
    )
