"""Test both predictors against a recursive one, on random binary and multiway trees."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from treelearn import RandomForestRegressor
from treelearn._data.schema import Schema
from treelearn._data.table import DenseTable, SparseTable
from treelearn._model.forest import ALL_CHILDREN, Forest, NodeKind
from treelearn._model.model import Model
from treelearn._runtime import threads
from treelearn._runtime.thread_pool import ThreadPool

# Columns 0 and 1 are numeric. The others have this many categories.
N_CATEGORIES = {2: 6, 3: 200}
SCHEMA = Schema(4, None, {})
seeds = given(seed=st.integers(0, 10**6))
quickly = settings(max_examples=12, deadline=None, derandomize=True)


def random_tree(rng, n_values, first_output, is_binary):
    """Return a random tree. Unless it is binary, it has multiway splits and fractional rows."""
    nodes, keys = [{}], []
    for node in nodes:
        node.update(kind=NodeKind.LEAF, column=-1, threshold=np.nan, first_child=0, n_children=0)
        node.update(missing_child=0, default_child=0, n_keys=0)
        if len(nodes) > 40 or rng.random() < 0.15:
            continue
        column, lowest = rng.integers(4), 0 if is_binary else ALL_CHILDREN
        is_two_way = is_binary or rng.random() < 0.5
        count = 2 if is_two_way else rng.integers(2, 5)
        node.update(column=column, first_child=len(nodes), n_children=count)
        node.update(missing_child=rng.integers(lowest, count))
        if column < 2 and is_two_way:
            threshold = rng.choice([rng.normal(), 0.5, np.inf, -np.inf], p=[0.8, 0.1, 0.05, 0.05])
            node.update(kind=NodeKind.THRESHOLD, threshold=threshold)
        else:
            listed = np.linspace(-1, 1, 5) if column < 2 else np.arange(N_CATEGORIES[column])
            listed = listed[rng.random(len(listed)) < 0.5]
            keys += [(key, rng.integers(count)) for key in listed]
            node.update(
                kind=NodeKind.CUTS if column < 2 else NodeKind.CATEGORIES, n_keys=len(listed)
            )
            node.update(default_child=rng.integers(lowest, count))
        nodes += [{} for _ in range(count)]
    types = {"kind": np.uint8, "threshold": float}
    value, is_pure = rng.normal(size=(len(nodes), n_values)), rng.random(len(nodes)) < 0.4
    value[is_pure] = np.eye(n_values)[rng.integers(n_values, size=is_pure.sum())]
    return Forest(
        n_nodes=np.array([len(nodes)]),
        first_output=np.array([first_output], np.int32),
        key=np.array([key for key, _ in keys], float),
        key_child=np.array([child for _, child in keys], np.int32),
        weight=rng.uniform(1, 2, len(nodes)),
        impurity=np.zeros(len(nodes)),
        gain=np.zeros(len(nodes)),
        value=value,
        **{
            name: np.array([n[name] for n in nodes], types.get(name, np.int32)) for name in nodes[0]
        },
    )


def random_rows(rng, n_rows):
    X = np.c_[
        rng.normal(size=n_rows),
        rng.choice([-np.inf, -1, 0, 0.5, 2, np.inf], n_rows),
        rng.integers(0, list(N_CATEGORIES.values()), (n_rows, 2)),
    ]
    return np.where(rng.random(X.shape) < 0.1, np.nan, X)


def predict_recursively(tree, row, node=0):
    """Return a row's prediction from a node down, and the path of its largest fraction."""
    if tree.is_leaf[node]:
        return tree.value[node], [node]
    value, first_key = row[tree.column[node]], tree.n_keys[:node].sum()
    table = [(tree.key[at], tree.key_child[at]) for at in first_key + np.arange(tree.n_keys[node])]
    if np.isnan(value):
        child = tree.missing_child[node]
    elif tree.kind[node] == NodeKind.THRESHOLD:
        child = int(value > tree.threshold[node])
    elif tree.kind[node] == NodeKind.CATEGORIES:
        child = dict(table).get(value, tree.default_child[node])
    else:
        child = next((child for key, child in table if value <= key), tree.default_child[node])
    children = tree.first_child[node] + np.arange(tree.n_children[node])
    children = children if child == ALL_CHILDREN else children[[child]]
    values, paths = zip(*(predict_recursively(tree, row, each) for each in children), strict=True)
    weights = tree.weight[children]
    return np.average(values, axis=0, weights=weights), [node, *paths[weights.argmax()]]


@pytest.mark.parametrize("is_binary", [True, False])
@quickly
@seeds
def test_sums_leaves_and_paths(is_binary, seed):
    rng = np.random.default_rng(seed)
    n_values, n_starts = rng.integers(1, 3, 2)
    trees = [random_tree(rng, n_values, rng.integers(n_starts), is_binary) for _ in range(6)]
    model = Model(SCHEMA, Forest.concatenate(trees), rng.normal(size=n_values + n_starts - 1))
    X = random_rows(rng, 60)
    expected, paths = np.tile(model.base, (60, 1)), np.zeros((60, len(model.forest.kind)), int)
    leaves = np.empty((60, 6), int)
    for index, tree in enumerate(trees):
        for row in range(60):
            value, path = predict_recursively(tree, X[row])
            expected[row, tree.first_output[0] :][:n_values] += value
            paths[row, model.forest.roots()[index] + np.array(path)] = 1
            leaves[row, index] = path[-1]
    fits_byte_layout = n_values == 1 or not model.forest.first_output.any()
    assert (model._bytewise is not None) == (is_binary and fits_byte_layout)
    for table in (DenseTable(60, 4, X), SparseTable(csr_array(X), np.zeros(4))):
        assert_allclose(model.predict_raw(table, None), expected, atol=1e-12)
        assert_array_equal(model.find_leaves(table, None), leaves)
        assert_array_equal(model.trace_paths(table, None).toarray(), paths)


def test_predictors_agree_bit_for_bit_across_tiles_byte_columns_and_threads(monkeypatch):
    rng = np.random.default_rng(0)
    forest = Forest.concatenate([random_tree(rng, 1, 0, True) for _ in range(150)])
    assert len(np.unique(forest.threshold[forest.column == 0])) > 255
    model, X = Model(SCHEMA, forest, np.ones(1)), random_rows(rng, 1111)
    one_by_one = [model.predict_raw(DenseTable(1, 4, row[None]), None)[0] for row in X]
    sizes = []
    monkeypatch.setattr(threads, "ThreadPool", lambda size: sizes.append(size) or ThreadPool(size))
    for n_jobs in (1, 3):
        assert_array_equal(model.predict_raw(DenseTable(1111, 4, X), n_jobs), one_by_one)
    # A pool starts as many threads as it has tasks for, and these rows make five tiles.
    assert sizes == [1, 3]


@pytest.mark.parametrize("n_rows", [15, 16, 17, 23, 1024, 1025, 2500])
@pytest.mark.parametrize("is_binary", [True, False])
def test_rows_that_are_partitioned_reach_the_leaves_of_single_rows(is_binary, n_rows):
    rng = np.random.default_rng(n_rows)
    forest = Forest.concatenate([random_tree(rng, 2, 0, is_binary) for _ in range(12)])
    predictor, X = Model(SCHEMA, forest, np.zeros(2)).tree_predictor, random_rows(rng, n_rows)
    mask = rng.random((12, n_rows)) < 0.7

    def predict(rows, n_threads):
        table, sums = DenseTable(len(rows), 4, X[rows]), np.zeros((len(rows), 2))
        with ThreadPool(n_threads) as thread_pool:
            predictor.add_values(table, sums, thread_pool, mask[:, rows])
            return np.c_[sums, predictor.find_leaves(table, thread_pool)]

    expected = np.vstack([predict([row], 1) for row in range(n_rows)])
    for n_threads in (1, 3):
        assert_array_equal(predict(np.arange(n_rows), n_threads), expected)


def test_a_few_trees_of_256_leaves_fit_the_byte_layout():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 4)), rng.normal(size=600)
    sized = [
        RandomForestRegressor(n, max_leaf_nodes=n_leaves) for n, n_leaves in [(1, 256), (4, 9)]
    ]
    forest = Forest.concatenate([each.fit(X, y)._model.forest for each in sized])
    model = Model(SCHEMA, forest, np.zeros(1))
    assert forest.n_nodes[0] == 511
    assert model._bytewise is not None
    leaves = model.find_leaves(DenseTable(600, 4, X), 1) + forest.roots()[:-1]
    assert_allclose(model.predict_raw(DenseTable(600, 4, X), 1), forest.value[leaves].sum(axis=1))


@quickly
@seeds
def test_a_collapsed_tree_stops_at_the_first_marked_node(seed):
    rng = np.random.default_rng(seed)
    trees = [random_tree(rng, 1, 0, True) for _ in range(2)]
    forest, X = Forest.concatenate(trees), random_rows(rng, 30)
    is_marked = rng.random(len(forest.kind)) < 0.2
    marks = np.split(is_marked | forest.is_leaf, forest.roots()[1:-1])
    for tree, pruned, stops in zip(trees, forest.collapse(is_marked).split(1), marks, strict=True):
        for row in X:
            stop = next(node for node in predict_recursively(tree, row)[1] if stops[node])
            assert predict_recursively(pruned, row)[0] == pytest.approx(tree.value[stop])
        assert pruned.n_children.sum() == pruned.n_nodes[0] - 1


@pytest.mark.parametrize("spacing", [1, 31, 32, 1 << 10, 1 << 20])
@pytest.mark.parametrize("default", [0, 1])
def test_categories_that_would_collide_in_a_hash_table(spacing, default):
    listed = 70 + spacing * np.arange(3)
    tree = random_tree(np.random.default_rng(0), 1, 0, True)
    tree = replace(
        tree.collapse(np.arange(len(tree.kind)) > 0),
        kind=np.array([NodeKind.CATEGORIES, 0, 0], np.uint8),
        column=np.array([3, -1, -1], np.int32),
        default_child=np.array([default, 0, 0], np.int32),
        n_keys=np.array([3, 0, 0], np.int32),
        key=listed.astype(float),
        key_child=np.full(3, 1 - default, np.int32),
    )
    X = np.zeros((56, 4))
    X[:, 3] = np.add.outer(70 + spacing * np.arange(8), [-64, -32, -1, 0, 1, 32, 128]).ravel()
    found = Model(SCHEMA, tree, np.zeros(1)).find_leaves(DenseTable(56, 4, X), 1)[:, 0]
    assert_array_equal(found, 1 + (np.isin(X[:, 3], listed) ^ default))


def test_a_root_that_lists_categories_differs_from_a_node_that_lists_none():
    rng = np.random.default_rng(2)
    codes = rng.integers(0, 7, 600)
    X, y = np.array([*"abcdef", None])[codes, None], rng.normal(size=7)[codes]
    forest = RandomForestRegressor(4, max_depth=2, random_state=0).fit(X, y)
    assert forest._model.forest.n_keys[:3].tolist() == [3, 1, 0]
    assert_array_equal(forest.predict(X[:60]), [forest.predict([row])[0] for row in X[:60]])
