"""Compare the search with one that tries every tree, and with ConTree."""

from functools import cache
from itertools import combinations

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.utils.class_weight import compute_sample_weight

from treelearn import OptimalTreeClassifier
from treelearn._train.optimal import search


def list_splits(column, is_categorical):
    """Return the mask of the left side of every split of a column."""
    is_missing, values = np.isnan(column), np.unique(column[~np.isnan(column)])
    if is_categorical:
        sizes = range(len(values) + 1)
        sides = [np.isin(column, side) for size in sizes for side in combinations(values, size)]
    else:
        sides = [column <= value for value in values]
    return sides + [side | is_missing for side in sides]


def try_every_tree(masks, y, weights, depth, penalty=0, min_fraction=0, is_large=None):
    """Return the least cost, and the fewest splits of a tree that has it. Sets of rows are bits."""
    splits = {sum(1 << int(row) for row in np.flatnonzero(mask)) for mask in masks}
    cells = list(enumerate(zip(y.tolist(), (weights / weights.sum()).tolist(), strict=True)))

    @cache
    def weigh_classes(rows):
        by_class = [0] * 6
        for row, (label, weight) in cells:
            by_class[label] += weight * (rows >> row & 1)
        return by_class

    @cache
    def solve(rows, depth):
        if depth == 0:
            weight, correct = sum(weigh_classes(rows)), max(weigh_classes(rows))
            is_allowed = weight > min_fraction - 1e-13 and (is_large is None or is_large(rows))
            return (weight - correct if is_allowed else np.inf), 0
        trees = [solve(rows, 0)]
        for side in {rows & split for split in splits} - {0, rows}:
            left, right = solve(side, depth - 1), solve(rows ^ side, depth - 1)
            trees.append((left[0] + right[0] + penalty, left[1] + right[1] + 1))
        least = min(trees)[0]
        return least, min(n_splits for cost, n_splits in trees if cost <= least + 1e-13)

    return solve((1 << len(y)) - 1, depth)


def assert_is_optimal(model, X, y, sizes, categorical=()):
    @cache
    def is_large(rows):
        size = sum(size for row, size in enumerate(sizes) if rows >> row & 1)
        return model.min_samples_leaf == 1 or size > model.min_samples_leaf - 1e-9

    weights = sizes * compute_sample_weight(model.class_weight, y)
    masks = [side for at, cells in enumerate(X.T) for side in list_splits(cells, at in categorical)]
    settings = model.max_depth, model.complexity_cost, model.min_weight_fraction_leaf
    least, fewest = try_every_tree(masks, y, weights, *settings, is_large)
    n_splits = model.get_n_leaves() - 1
    cost = 1 - model.score(X, y, weights) + model.complexity_cost * n_splits
    assert cost == pytest.approx(least, abs=1e-10)
    assert n_splits == fewest
    assert model.is_optimal_
    assert model.get_depth() <= model.max_depth


def draw_table(rng):
    """Return a tiny table with ties, common values, missing values and a categorical column."""
    n_rows = rng.integers(2, 26)
    X = rng.integers(0, [*rng.choice([2, 4, 30], 2), rng.integers(2, 6)], (n_rows, 3)) - 1.0
    X[rng.random(X.shape) < rng.choice([0, 0.6], 3)] = 0
    X[rng.random(X.shape) < rng.choice([0, 0, 0.2, 0.6], 3)] = np.nan
    return X, rng.integers(0, rng.integers(2, 6), n_rows)


# The total weight decides among the kernels for 16, 32 and 64 bits.
WEIGHTS = {
    "none": lambda rng, n: np.ones(n),
    "counts": lambda rng, n: rng.integers(1, 6, n),
    "large counts": lambda rng, n: np.where(np.arange(n) % 4 == 3, rng.integers(1, 50_000, n), 1),
    "relative": lambda rng, n: rng.lognormal(size=n),
}


@pytest.mark.parametrize("weighting", WEIGHTS)
@pytest.mark.parametrize(("depth", "n_tables"), [(1, 15), (2, 20), (3, 20), (4, 6)])
def test_no_tree_costs_less_or_ties_with_fewer_splits(depth, n_tables, weighting):
    for seed in range(n_tables):
        rng = np.random.default_rng([depth, seed, len(weighting)])
        X, y = draw_table(rng)
        weights = WEIGHTS[weighting](rng, len(y))
        penalty, categorical = rng.choice([0, 0, 0.02, 1 / len(y)]), [2] * (seed % 2)
        model = OptimalTreeClassifier(
            max_depth=depth,
            complexity_cost=penalty,
            categorical_features=categorical,
            min_weight_fraction_leaf=rng.choice([0, 0, 0.1, 0.25]),
        ).fit(csr_array(X) if seed % 3 == 0 else X, y, weights)
        assert_is_optimal(model, X, y, weights, categorical)


@pytest.mark.parametrize("max_cached", [64, 2**20])
@pytest.mark.parametrize(("depth", "penalty"), [(4, 0), (5, 0), (5, 0.01), (6, 0.008)])
def test_deep_searches_that_meet_the_same_rows_again(depth, penalty, max_cached, monkeypatch):
    monkeypatch.setattr(search, "_MAX_CACHED", max_cached)
    rng = np.random.default_rng(depth)
    X, y = rng.integers(0, [5, 4, 3, 3], (150, 4)).astype(float), rng.integers(0, 3, 150)
    model = OptimalTreeClassifier(max_depth=depth, complexity_cost=penalty).fit(X, y)
    assert_is_optimal(model, X, y, np.ones(len(y)))


@pytest.mark.parametrize("seed", range(8))
def test_a_minimum_leaf_weight_prunes_no_better_tree(seed):
    rng = np.random.default_rng(seed)
    depth, n_rows = (3, 26) if seed % 2 else (2, 70)
    X, weights = rng.random((n_rows, 2)), list(WEIGHTS.values())[seed // 2](rng, n_rows)
    y = (X.sum(axis=1) * 2 + rng.random(n_rows)).astype(int) % 3
    model = OptimalTreeClassifier(max_depth=depth, min_weight_fraction_leaf=0.4 / depth**1.2)
    assert_is_optimal(model.fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("class_weight", [None, {0: 1, 1: 3}, {0: 9000, 1: 1}, {0: 0.3, 1: 1.1}])
@pytest.mark.parametrize("depth", [1, 2, 3, 4])
def test_min_samples_leaf_counts_rows_without_their_class_weights(depth, class_weight):
    for seed in range(9):
        rng = np.random.default_rng([depth, seed])
        X, y = draw_table(rng)
        y[:2] = 0, 1
        sizes = [np.ones(len(y)), rng.integers(1, 4, len(y)), rng.lognormal(size=len(y))][seed % 3]
        sizes = sizes / sizes.mean() if seed % 3 == 2 else sizes
        model = OptimalTreeClassifier(
            max_depth=depth,
            min_samples_leaf=max(len(y) // rng.integers(3, 8), 2),
            min_weight_fraction_leaf=rng.choice([0, 0.15]),
            class_weight=class_weight,
            categorical_features=[2],
        )
        assert_is_optimal(model.fit(X, y, sizes), X, y, sizes, [2])


@pytest.mark.parametrize("to_table", [np.asarray, csr_array])
def test_each_of_many_categories_is_searched_against_the_rest(to_table):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.integers(1, [12, 5], (60, 2)) * (rng.random((60, 2)) < 0.4 + seed % 2).astype(float)
        # Gini sees nothing in either column alone.
        y = np.isin(X[:, 0], [0, 3][seed % 2]) ^ (X[:, 1] > seed % 2 * 2) ^ (rng.random(60) < 0.1)
        masks = [X[:, 0] == value for value in range(12)] + list_splits(X[:, 1], False)
        model = OptimalTreeClassifier(max_depth=2, categorical_features=[0]).fit(to_table(X), y)
        assert 1 - model.score(X, y) < try_every_tree(masks, y, np.ones(60), 2)[0] + 1e-10


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("depth", "n_rows"), [(2, 300), (3, 300), (4, 90)])
def test_errors_equal_those_of_contree(depth, n_rows, seed):
    """These tables are large enough for most thresholds to be pruned."""
    pycontree = pytest.importorskip("pycontree")
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n_rows, 4)) * [1, 3, 10, 100]).round()
    signal = np.sin(X / X.std(axis=0) * 2).sum(axis=1) + rng.normal(size=n_rows) * seed / 2
    y = signal.argsort().argsort() * (2 + seed % 3) // n_rows
    expected = pycontree.ConTree(max_depth=depth).fit(X, y).score(X, y)
    # These weights are too even to change the number of errors, but they need the wider kernels.
    is_odd = np.arange(n_rows) % 2
    for weights in (None, 1 + is_odd / 1024, 1 + is_odd / 1000):
        assert OptimalTreeClassifier(max_depth=depth).fit(X, y, weights).score(X, y) == expected
