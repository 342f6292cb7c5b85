"""The byte-wise predictor gives the sums of the general one, on large and on oblivious trees."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from treelearn._data.table import DenseTable
from treelearn._model.forest import Forest, NodeKind
from treelearn._model.predict import byte_layout
from treelearn._model.predict.byte_layout import make_byte_layout
from treelearn._model.predict.bytewise import BytewisePredictor
from treelearn._model.predict.tree_predictor import TreePredictor
from treelearn._runtime.thread_pool import ThreadPool

N_COLUMNS = 12


def make_tree(rng, parents, n_values=1, output=0):
    """Return a tree in which these nodes are split in turn. Column 0 has four categories."""
    n_nodes = 2 * len(parents) + 1
    first_child, column = np.zeros(n_nodes, np.int32), np.full(n_nodes, -1, np.int32)
    first_child[parents] = np.arange(1, n_nodes, 2)
    column[parents] = rng.integers(0, N_COLUMNS, len(parents))
    is_inner, n_keys = column >= 0, (column == 0).astype(np.int32)
    return Forest(
        n_nodes=np.array([n_nodes]),
        first_output=np.array([output], np.int32),
        kind=np.where(column == 0, NodeKind.CATEGORIES, is_inner).astype(np.uint8),
        column=column,
        threshold=np.where(column > 0, rng.normal(0, 0.5, n_nodes), np.nan),
        first_child=first_child,
        n_children=2 * is_inner.astype(np.int32),
        missing_child=rng.integers(0, 2, n_nodes, np.int32) * is_inner,
        default_child=np.zeros(n_nodes, np.int32),
        n_keys=n_keys,
        key=rng.integers(0, 4, n_keys.sum()).astype(float),
        key_child=np.ones(n_keys.sum(), np.int32),
        weight=np.ones(n_nodes),
        impurity=np.zeros(n_nodes),
        gain=np.zeros(n_nodes),
        value=rng.normal(size=(n_nodes, n_values)),
    )


def choose_parents(rng, n_splits):
    leaves, parents = [0], []
    for split in range(n_splits):
        parents.append(leaves.pop(rng.integers(len(leaves))))
        leaves += [2 * split + 1, 2 * split + 2]
    return np.array(parents, int)


def make_oblivious_tree(rng, depth, n_values):
    tree = make_tree(rng, np.arange(2**depth - 1), n_values)
    depths, is_inner = tree.depths(), ~tree.is_leaf
    return replace(
        tree,
        kind=is_inner.astype(np.uint8),
        column=np.where(is_inner, depths + 1, -1).astype(np.int32),
        threshold=np.where(is_inner, rng.normal(0, 0.3, depth + 1)[depths], np.nan),
        missing_child=(depths % 2 * is_inner).astype(np.int32),
        n_keys=tree.n_keys * 0,
        key=tree.key[:0],
        key_child=tree.key_child[:0],
    )


def make_rows(rng, n_rows):
    X = np.c_[rng.integers(0, 4, n_rows), rng.normal(size=(n_rows, N_COLUMNS - 1))]
    return np.where(rng.random(X.shape) < 0.05, np.nan, X)


def compare(trees, X, n_outputs=1):
    """Check that both predictors give the same bits, and return the byte layout."""
    forest = Forest.concatenate(trees)
    layout, sums = make_byte_layout(forest), np.ones((2, len(X), n_outputs))
    predictors = BytewisePredictor(forest, layout), TreePredictor(forest, N_COLUMNS)
    for predictor, each in zip(predictors, sums, strict=True):
        predictor.add_values(DenseTable(*X.shape, X), each, ThreadPool(1))
    assert_array_equal(*sums)
    return layout


@pytest.mark.parametrize(("n_values", "n_outputs"), [(1, 1), (1, 3), (3, 3)])
def test_large_trees_are_cut_into_pieces(n_values, n_outputs, monkeypatch):
    monkeypatch.setattr(byte_layout, "_MAX_MEAN_TESTS", 512)
    rng = np.random.default_rng(n_values + n_outputs)
    trees = [
        make_tree(rng, choose_parents(rng, size), n_values, at % (n_outputs - n_values + 1))
        for at, size in enumerate([255, 256, 0, 900, 5, 20, 400, 3])
    ]
    layout = compare(trees, make_rows(rng, 3001), n_outputs)
    n_pieces = np.bincount(layout.tree)
    assert n_pieces[:3].tolist() == [1, 2, 1]
    assert n_pieces[3] == 4


def test_trees_that_are_too_deep_or_too_large_have_no_layout():
    rng = np.random.default_rng(0)
    for parents in (2 * np.arange(260), choose_parents(rng, 600), np.arange(1023)):
        assert make_byte_layout(make_tree(rng, parents)) is None


@pytest.mark.parametrize("n_values", [1, 5])
def test_deep_oblivious_trees_have_patterns_of_two_bytes(n_values):
    rng = np.random.default_rng(n_values)
    trees = [make_oblivious_tree(rng, depth, n_values) for depth in (3, 9, 8, 8, 2, 8, 11)]
    layout = compare(trees, make_rows(rng, 700), n_values)
    assert layout.is_oblivious.all()
    assert np.diff(layout.test_start).tolist() == [3, 9, 8, 8, 2, 8, 11]


@pytest.mark.parametrize("n_thresholds", [1, 2, 15, 16, 33, 64, 127, 128, 254, 255])
@pytest.mark.parametrize("scale", [1, 1e-42, 1e-60, 1e38, "close"])
def test_a_value_beside_a_threshold_takes_the_right_side(n_thresholds, scale):
    rng = np.random.default_rng(n_thresholds)
    edges = rng.normal(size=n_thresholds)
    edges = 1 + edges * 1e-7 if scale == "close" else edges * scale
    stump = make_oblivious_tree(rng, 1, 1)
    trees = [replace(stump, threshold=np.array([each, np.nan, np.nan])) for each in edges]
    with np.errstate(over="ignore"):
        near = [np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf), edges.astype(np.float32)]
    values = np.concatenate([edges, *near, [0, np.nan, np.inf, -np.inf, 1e300, -1e300, 1e-50]])
    layout = compare(trees, np.tile(values[:, None], N_COLUMNS))
    assert scale != 1 or layout.float32_start[0] == 0
