"""C5.0's choice of columns: a tree from half of the rows is tried on the other half."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from treelearn._model.forest import ALL_CHILDREN, Forest, NodeKind
from treelearn._train.multiway.columns import Columns
from treelearn._train.multiway.fitting import Job, UnprunedTree

# Losses within this of each other differ only by rounding.
_SLACK = 1e-6


def winnow(job: Job) -> Columns:
    """Drop the columns that the tree never tests, and those that it does better without."""
    in_first = _alternate(job)
    settings = replace(
        job.settings,
        min_branch_weight=max(job.settings.min_branch_weight / 2, 2),
        filters_gains=False,
        prunes_globally=False,
        has_soft_thresholds=False,
    )
    first = replace(job, settings=settings, weights=job.weights * in_first)
    second = replace(job, weights=job.weights * (1 - in_first))

    def find_loss(tree: Forest) -> float:
        return second.find_loss(job.as_model(tree))

    unpruned = UnprunedTree(first)
    unused = np.setdiff1d(np.arange(len(job.columns.roles)), unpruned.write().column)
    tree = unpruned.finish()
    loss = find_loss(tree)
    tested = np.unique(tree.column[~tree.is_leaf]).tolist()
    harmful = [column for column in tested if find_loss(_hide(tree, column)) < loss - _SLACK]
    if harmful:
        regrown = UnprunedTree(replace(first, columns=job.columns.without(harmful))).finish()
        if find_loss(regrown) > loss + _SLACK:
            harmful = []
    return job.columns.without(unused).without(harmful)


def _alternate(job: Job) -> NDArray[np.float64]:
    """The part of each row in the first half: every other copy of a class, from its first."""
    order, copies = np.argsort(job.classes, kind="stable"), job.count_copies()
    of_earlier_classes = np.r_[0, np.bincount(job.classes, copies).cumsum()][job.classes[order]]
    is_odd = np.empty(len(order))
    is_odd[order] = (copies[order].cumsum() - copies[order] - of_earlier_classes) % 2
    return (copies + 1 - is_odd) // 2 / copies


def _hide(tree: Forest, column: int) -> Forest:
    """The tree that shares every row among the branches of each test on a column."""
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
