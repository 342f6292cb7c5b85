"""Translate trees into operators that find the node at which each row ends.

onnxruntime loads ``TreeEnsemble`` by recursion. It turns a set of categories into a chain of tests,
and copies the subtree for each, so a deep tree or a large set would overflow its stack. That
operator therefore gets only shallow, binary trees, and only thresholds: each split on categories
becomes a column of zeros and ones. `_onnx_loop` takes all other trees.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from treelearn._model.forest import Forest, NodeKind
from treelearn.export.onnx._onnx_loop import descend_in_loop
from treelearn.export.onnx._operators import Operators

# The runtime holds the leaves of a whole group for all rows at once, which limits its trees.
_MAX_GROUP_TREES = 64
_MAX_ENSEMBLE_DEPTH = 100
# The columns for splits on categories are computed for every row, from a table of all categories.
# They make a booster of 200 trees with 1,700 such splits over twice as fast as the loop does.
_MAX_TREE_SUBSETS, _MAX_GROUP_SUBSETS, _MAX_SUBSET_CODE = 64, 192, 1024
_BRANCH_LEQ = 0


def group_trees(forest: Forest) -> Iterator[Forest]:
    """Yield groups of trees that add to the same outputs and that take the same operator."""
    trees, fits = list(forest.split(1)), _fit_ensemble(forest)
    kinds = 2 * forest.first_output + fits
    loads = np.maximum(fits * _count_subsets(forest), _MAX_GROUP_SUBSETS // _MAX_GROUP_TREES)
    for kind in np.unique(kinds):
        own = np.flatnonzero(kinds == kind)
        groups = (loads[own].cumsum() - 1) // _MAX_GROUP_SUBSETS
        for group in np.unique(groups):
            yield Forest.concatenate(trees[at] for at in own[groups == group])


def sum_trees(graph: Operators, group: Forest, used: NDArray[np.int32], matrix: str) -> str:
    """Add a group of trees, and return the matrix of each row's summed values.

    `matrix` has the columns that `used` lists.
    """
    descend = _descend_in_ensemble if _fit_ensemble(group).all() else descend_in_loop
    ends = descend(graph, group, used.searchsorted(group.column), matrix)
    values = graph.pick(group.value * group.can_end[:, None], ends)
    return graph.add("ReduceSum", values, graph.integers([1]), keepdims=0)


def _count_subsets(forest: Forest) -> NDArray[np.int64]:
    """Return each tree's number of splits on categories."""
    return np.add.reduceat(forest.kind == NodeKind.CATEGORIES, forest.roots()[:-1], dtype=np.int64)


def _fit_ensemble(forest: Forest) -> NDArray[np.bool_]:
    """Return a mask of the trees that ``TreeEnsemble`` can take."""
    is_pair = (forest.n_children == 2) & (forest.missing_child >= 0) & ~forest.can_end
    is_pair[np.arange(len(is_pair)).repeat(forest.n_keys)[forest.key > _MAX_SUBSET_CODE]] = False
    is_binary_test = is_pair & np.isin(forest.kind, (NodeKind.THRESHOLD, NodeKind.CATEGORIES))
    fits = (is_binary_test | forest.is_leaf) & (forest.depths() <= _MAX_ENSEMBLE_DEPTH)
    is_small = (forest.n_nodes > 1) & (_count_subsets(forest) <= _MAX_TREE_SUBSETS)
    return np.logical_and.reduceat(fits, forest.roots()[:-1]) & is_small


def _choose_children(graph: Operators, forest: Forest, nodes: NDArray[np.intp], codes: str) -> str:
    """Return a matrix of the child that each row takes at each of some splits on one column."""
    owner = np.arange(len(forest.kind)).repeat(forest.n_keys)
    is_own = np.isin(owner, nodes)
    keys = forest.key[is_own].astype(np.intp)
    # The last two rows are for all higher codes, and for a missing value.
    highest = keys.max(initial=0) + 1
    children = np.tile(forest.default_child[nodes].astype(np.uint8), (highest + 2, 1))
    children[keys, nodes.searchsorted(owner[is_own])] = forest.key_child[is_own]
    children[-1] = forest.missing_child[nodes]
    rows = graph.add("Min", codes, graph.constant(highest))
    rows = graph.add("Where", graph.add("IsNaN", codes), graph.constant(highest + 1), rows)
    return graph.as_doubles(graph.pick(children, rows))


def _descend_in_ensemble(
    graph: Operators, forest: Forest, columns: NDArray[np.intp], matrix: str
) -> str:
    """Return each row's leaf in each tree. Each tree adds its leaf's number to its own target."""
    is_subset, blocks = forest.kind == NodeKind.CATEGORIES, [matrix]
    features, n_features = columns.copy(), columns.max() + 1
    for column in np.unique(columns[is_subset]):
        nodes = np.flatnonzero(is_subset & (columns == column))
        codes = graph.add("Gather", matrix, graph.integers(column), axis=1)
        blocks.append(_choose_children(graph, forest, nodes, codes))
        features[nodes], n_features = n_features + np.arange(len(nodes)), n_features + len(nodes)
    is_leaf, roots = forest.is_leaf, forest.roots()[:-1]
    # The operator numbers the leaves and the inner nodes separately.
    position = np.where(is_leaf, is_leaf.cumsum(), (~is_leaf).cumsum()) - 1
    left = (roots.repeat(forest.n_nodes) + forest.first_child)[~is_leaf]
    lists = {
        "tree_roots": position[roots],
        "nodes_featureids": features[~is_leaf],
        "nodes_missing_value_tracks_true": 1 - forest.missing_child[~is_leaf],
        "nodes_truenodeids": position[left],
        "nodes_trueleafs": is_leaf[left],
        "nodes_falsenodeids": position[left + 1],
        "nodes_falseleafs": is_leaf[left + 1],
        "leaf_targetids": np.arange(forest.n_trees).repeat(forest.n_nodes)[is_leaf],
    }
    return graph.add(
        "TreeEnsemble",
        graph.add("Concat", *blocks, axis=1) if blocks[1:] else matrix,
        n_targets=forest.n_trees,
        nodes_modes=np.full(len(left), _BRANCH_LEQ, np.uint8),
        nodes_splits=np.where(is_subset, 0.5, forest.threshold)[~is_leaf],
        leaf_weights=np.flatnonzero(is_leaf).astype(np.float64),
        **{name: array.astype(np.int64).tolist() for name, array in lists.items()},
    )
