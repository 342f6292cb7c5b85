"""Translate trees into the attributes of ONNX's TreeEnsembleRegressor.

That operator has only binary tests, so each node becomes a chain of tests. It also adds in float32,
which would lose digits. Each tree therefore has a target of its own, to which it gives the number
of its leaf, and the graph looks up the leaves' float64 values afterwards.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._model.forest import STAY, Forest, NodeKind

# The runtime holds the leaves of a whole group for all rows at once, which limits its trees. A
# float32 holds every integer up to 2**24, which limits its nodes.
_MAX_GROUP_TREES, MAX_GROUP_NODES = 64, 2**24
# No number is less than minus infinity, so BRANCH_LT with that threshold tests for missing alone.
_MODES = np.array([b"LEAF", b"BRANCH_LT", b"BRANCH_LEQ", b"BRANCH_EQ"], object)
_LEAF, _IS_MISSING, _AT_MOST, _EQUAL = range(4)


def group_trees(forest: Forest) -> Iterator[Forest]:
    """Yield groups of trees that add to the same outputs and that fit in one operator."""
    trees = list(forest.split(1))
    size = max(1, min(_MAX_GROUP_TREES, MAX_GROUP_NODES // int(forest.n_nodes.max())))
    for output in np.unique(forest.first_output).tolist():
        own = [tree for tree in trees if tree.first_output[0] == output]
        for start in range(0, len(own), size):
            yield Forest.concatenate(own[start : start + size])


def _list_tests(forest: Forest, default: NDArray[np.int32]) -> list[NDArray[Any]]:
    """Return the node, mode, value and child of every binary test, ordered by node."""
    nodes, missing = np.arange(len(default)), forest.missing_child
    is_threshold, owner = forest.kind == NodeKind.THRESHOLD, nodes.repeat(forest.n_keys)
    is_category = forest.kind[owner] == NodeKind.CATEGORIES
    is_listed = ~is_category | (forest.key_child != default[owner])
    has_no_test = ~is_threshold & (np.bincount(owner[is_listed], minlength=len(nodes)) == 0)
    tests_missing = (
        ~forest.is_leaf & (has_no_test | (missing != default)) & ~(is_threshold & (missing == 0))
    )
    kinds = [
        (nodes[tests_missing], _IS_MISSING, -np.inf, missing[tests_missing]),
        (nodes[is_threshold], _AT_MOST, forest.threshold[is_threshold], 0),
        (
            owner[is_listed],
            _AT_MOST + is_category[is_listed],
            forest.key[is_listed],
            forest.key_child[is_listed],
        ),
    ]
    fields = [
        np.concatenate(each) for each in zip(*(np.broadcast_arrays(*k) for k in kinds), strict=True)
    ]
    order = np.argsort(fields[0], kind="stable")
    return [each[order] for each in fields]


def make_tree_attributes(forest: Forest, input_columns: NDArray[np.intp]) -> dict[str, Any]:
    """Return the operator's attributes. `input_columns` gives each node's column in its input."""
    n_nodes = len(forest.kind)
    default = np.where(forest.kind == NodeKind.THRESHOLD, np.int32(1), forest.default_child)
    owner, mode, value, child = _list_tests(forest, default)
    is_first, is_last = np.diff(owner, prepend=-1) > 0, np.diff(owner, append=n_nodes) > 0
    test_ids = np.where(is_first, owner, n_nodes + np.cumsum(~is_first) - 1)
    first = (forest.roots()[:-1].repeat(forest.n_nodes) + forest.first_child)[owner]
    trues = first + child
    falses = np.where(is_last, first + default[owner], np.roll(test_ids, -1))
    # A row that stays at a node needs a leaf for it.
    sources = [np.arange(n_nodes), owner[~is_first]]
    for targets, stays in ((trues, child == STAY), (falses, is_last & (default[owner] == STAY))):
        targets[stays] = sum(map(len, sources)) + np.arange(stays.sum())
        sources.append(owner[stays])
    source = np.concatenate(sources)
    tree = np.arange(forest.n_trees).repeat(forest.n_nodes)[source]
    order = np.argsort(tree, kind="stable")

    def by_id(of_tests: NDArray[Any]) -> NDArray[Any]:
        """Spread a value for each test over all of the operator's nodes, with 0 for leaves."""
        spread = np.zeros(len(source), of_tests.dtype)
        spread[test_ids] = of_tests
        return spread[order]

    missing_is_true = (mode == _IS_MISSING) | (
        (mode == _AT_MOST) & (forest.missing_child[owner] == child) & is_first
    )
    leaves = order[by_id(mode) == _LEAF]
    return {
        "n_targets": forest.n_trees,
        "nodes_treeids": tree[order],
        "nodes_nodeids": order,
        "nodes_featureids": by_id(input_columns[owner]),
        "nodes_modes": _MODES[by_id(mode)],
        "nodes_values_as_tensor": by_id(value),
        "nodes_truenodeids": by_id(trues),
        "nodes_falsenodeids": by_id(falses),
        "nodes_missing_value_tracks_true": by_id(missing_is_true.astype(np.int64)),
        "target_treeids": tree[leaves],
        "target_nodeids": leaves,
        "target_ids": tree[leaves],
        "target_weights": source[leaves].astype(np.float32),
    }
