"""Each fast path of the CART grower finds the splits that the general path finds."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from treelearn import CARTClassifier, CARTRegressor
from treelearn._data.ranks.ranks import rank_table
from treelearn._data.table import DenseTable
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.cart.grower import grow_tree
from treelearn._train.cart.settings import CartSettings


def make_data(seed, cls):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(2, (3000, 4)) + 50
    signal = np.sin(X[:, 0]) + (X[:, 1] > 58) * 3 + (X[:, 2] < 40) * 9
    y = seed % 2 * signal + rng.standard_t(2, len(X))
    weights = rng.choice([0.5, 1, 30], len(X)) if seed % 3 else None
    return X, y > 1 if cls is CARTClassifier else y + 1e6, weights


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("min_leaf", [1, 40])
@pytest.mark.parametrize("cls", [CARTClassifier, CARTRegressor])
def test_the_fast_paths_do_not_change_the_tree(cls, min_leaf, seed):
    X, y, weights = make_data(seed, cls)
    X[:: 7 if seed > 3 else len(X), 3] = np.nan
    # A sparse table is never presorted, so its large nodes use the bounded search. A monotonic
    # constraint, even on a constant column, switches both fast paths off.
    fast = cls(min_samples_leaf=min_leaf).fit(sp.csr_array(X), y, weights)._model.forest
    general = cls(min_samples_leaf=min_leaf, monotonic_cst=[0, 0, 0, 0, 1])
    general = general.fit(np.c_[X, np.zeros(len(X))], y, weights)._model.forest
    assert len(general.kind) > 50
    for field in ("column", "threshold", "missing_child"):
        assert_array_equal(getattr(fast, field), getattr(general, field))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("cls", [CARTClassifier, CARTRegressor])
def test_the_early_exit_skips_no_column_that_would_win(cls, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, rng.choice([2, 3, 30], 60), (300, 60)).astype(float)
    X[:, ::7][rng.random((300, 9)) < 0.2] = np.nan
    y = rng.integers(0, 2, 300) if cls is CARTClassifier else rng.normal(size=300)
    weights = rng.uniform(1, 9, 300) if seed % 2 else None
    fast = cls().fit(X, y, weights)._model.forest
    general = (
        cls(monotonic_cst=[0] * 60 + [1]).fit(np.c_[X, np.zeros(300)], y, weights)._model.forest
    )
    for field in ("column", "threshold", "missing_child"):
        assert_array_equal(getattr(fast, field), getattr(general, field))


@pytest.mark.parametrize("n_classes", [2, 3, 30])
@pytest.mark.parametrize("is_random", [False, True])
def test_packed_weights_give_the_tree_of_other_weights(n_classes, is_random):
    rng = np.random.default_rng(n_classes)
    X = np.c_[rng.integers(0, [2, 6, 9, 300], (3000, 4)), rng.normal(size=3000)]
    y = (X[:, 1] + X[:, 2] * X[:, 0] + rng.integers(0, n_classes // 2 + 1, 3000)) % n_classes
    weights = rng.choice([1.0, 2, 3, 32767], 3000, p=[0.6, 0.3, 0.095, 0.005])
    n_categories = np.array([-1, -1, 9, -1, -1], np.int32)
    ranks = rank_table(DenseTable(3000, 5, X), n_categories, ThreadPool(1))
    settings = CartSettings(
        criterion="gini", n_classes=(n_classes,), max_features=3, has_random_splits=is_random
    )
    # Doubling the weights is exact, and makes the largest too large to pack.
    packed, general = (
        grow_tree(ranks, y[:, None].astype(np.int32), each, each, np.arange(3000), settings, 0)
        for each in (weights, 2 * weights)
    )
    assert weights.max() == 32767
    for field in ("column", "threshold", "key", "default_child", "value"):
        assert_array_equal(getattr(packed, field), getattr(general, field))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("max_features", [1, 3, None])
def test_sampled_values_give_the_random_splits_of_a_full_search(n_classes, max_features):
    rng = np.random.default_rng(0)
    X = np.c_[rng.standard_t(2, (12_000, 9)), rng.integers(0, 5, 12_000)]
    X[::9, 0], X[:7000, 1], X[:2, 2] = np.nan, 0, (np.inf, -np.inf)
    y = rng.integers(0, n_classes, len(X)) if n_classes else rng.normal(size=len(X))
    tree = (CARTClassifier if n_classes else CARTRegressor)(
        splitter="random", max_features=max_features, categorical_features=[9], random_state=0
    )
    # With a bin for each value the ranks are the same, but the values are not sampled.
    sampled, full = (
        tree.set_params(max_bins=bins).fit(X, y)._model.forest for bins in (None, 20_000)
    )
    for field in ("column", "threshold", "weight"):
        assert_array_equal(getattr(sampled, field), getattr(full, field))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("weighting", ["none", "counts", "relative"])
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_the_held_out_histogram_finds_the_splits_of_sorted_rows(criterion, weighting, seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=1501), rng.zipf(1.3, (1501, 3)) % [15, 90, 2000]]
    X[:, 1:][rng.random((1501, 3)) < 0.05] = np.nan
    y = np.exp((X[:, 0] + np.nan_to_num(X[:, 1:] % 2).sum(axis=1) + rng.normal(size=1501)) / 3)
    cls, y = (CARTClassifier, y > 1.8) if criterion in ("gini", "entropy") else (CARTRegressor, y)
    weights = {"counts": rng.integers(1, 4, 1501), "relative": rng.uniform(1, 3, 1501)}
    tree = cls(criterion=criterion, max_leaf_nodes=12, categorical_features=[1, 2, 3])
    # Two equal outputs have the gains of one, and take the general path.
    fast, general = (
        tree.fit(X, each, weights.get(weighting))._model.forest for each in (y, np.c_[y, y])
    )
    assert (fast.column > 0).any()
    # Either path may mirror a split, but both split the leaves in order of held-out gain.
    gains = (each.gain[each.first_child.argsort()][-11:] for each in (fast, general))
    assert_allclose(*gains)


@pytest.mark.parametrize("cls", [CARTClassifier, CARTRegressor])
def test_the_subtree_cache_does_not_change_a_single_tree(monkeypatch, cls):
    rng = np.random.default_rng(0)
    X = rng.integers(0, [2, 30, 300, 5000], (110_000, 4)).astype(float)
    y = (X[:, 0] + X[:, 1] % 3 + X[:, 2] / 100 + X[:, 3] / 2000 + rng.normal(size=len(X))) // 4
    tree, forests = cls(min_samples_split=50, categorical_features=[1]), []
    for limit in 0, np.inf:
        monkeypatch.setattr("treelearn._data.ranks.ranks._CACHED_BYTES", limit)
        forests.append(tree.fit(X, y.clip(0, 1))._model.forest)
    for field in ("column", "threshold", "key", "value", "n_rows"):
        assert_array_equal(*(getattr(forest, field) for forest in forests))
