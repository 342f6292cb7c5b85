"""Check every node of a tree against a brute-force search of all its splits."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import xlogy

from treelearn import CARTClassifier, CARTRegressor

CRITERIA = ["gini", "entropy", "squared_error", "poisson", "absolute_error"]


def total_loss(criterion, y, weights):
    """Return the weight times the impurity, averaged over the outputs."""
    losses = []
    for values in y.T:
        fractions = np.bincount(values.astype(int), weights) / weights.sum()
        fractions, mean = fractions[fractions > 0], weights @ values / weights.sum()
        if criterion == "gini":
            losses.append(weights.sum() * (1 - fractions @ fractions))
        elif criterion == "entropy":
            losses.append(-weights.sum() * fractions @ np.log2(fractions))
        elif criterion == "squared_error":
            losses.append(weights @ (values - mean) ** 2)
        elif criterion == "poisson":
            losses.append(weights @ xlogy(values, values / mean))
        else:
            losses.append(min(weights @ np.abs(values - center) for center in set(values)))
    return np.mean(losses)


def all_splits(column, is_categorical):
    """Yield the mask of the left child for every possible split of a column."""
    missing, values = np.isnan(column), np.unique(column[~np.isnan(column)])
    for count in range(len(values) + 1):
        subsets = itertools.combinations(values, count) if is_categorical else [values[:count]]
        for subset in subsets:
            left = np.isin(column, subset)
            yield from (left, left | missing) if missing.any() else (left,)


def best_gain(criterion, X, y, weights, categorical, min_leaf):
    """Return the highest gain of any valid split, or -1 if there is none."""
    gains = [-1.0]
    for index, column in enumerate(X.T):
        for left in all_splits(column, index in categorical):
            if left.any() and not left.all() and min(weights @ left, weights @ ~left) >= min_leaf:
                children = sum(total_loss(criterion, y[s], weights[s]) for s in (left, ~left))
                gains.append(total_loss(criterion, y, weights) - children)
    return max(gains)


def make_tree(criterion, **parameters):
    cls = CARTClassifier if criterion in ("gini", "entropy") else CARTRegressor
    return cls(criterion=criterion, **parameters)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("form", [np.asarray, csr_array])
@settings(max_examples=12, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6))
def test_every_split_is_a_best_one(criterion, form, seed):
    rng = np.random.default_rng(seed)
    n_rows, n_outputs, min_leaf = rng.integers(2, 90), rng.integers(1, 3), rng.choice([0, 0, 6])
    X = rng.integers([0, -2, -500, 0], [2, 3, 500, 5], (n_rows, 4)).astype(float)
    X[rng.random(X.shape) < rng.choice([0, 0.7], 4)] = 0
    X[rng.random(X.shape) < rng.choice([0, 0.2, 0.7], 4)] = np.nan
    y = 1.0 + rng.integers(0, rng.choice([2, 5]), (n_rows, n_outputs))
    weights = rng.uniform(1, 3, n_rows) if rng.random() < 0.5 else np.ones(n_rows)
    weights /= weights.mean()
    # The order of categories is sure to hold the best subset only without a limit on leaves.
    categorical = [] if min_leaf or criterion == "absolute_error" else [3]
    tree = make_tree(
        criterion, max_depth=3, min_samples_leaf=max(min_leaf, 1), categorical_features=categorical
    ).fit(form(X), y, weights)

    nodes, paths = tree._model.forest, tree.decision_path(X).toarray().astype(bool)
    for node, (rows, depth) in enumerate(zip(paths.T, nodes.depths(), strict=True)):
        loss = total_loss(criterion, y[rows], weights[rows])
        assert nodes.weight[node] == pytest.approx(weights[rows].sum())
        assert nodes.weight[node] * nodes.impurity[node] == pytest.approx(loss, abs=1e-9)
        if depth < 3 and loss > 1e-9:
            gain = best_gain(criterion, X[rows], y[rows], weights[rows], categorical, min_leaf)
            assert (-1 if nodes.is_leaf[node] else nodes.gain[node]) == pytest.approx(
                gain, abs=1e-9
            )
        else:
            assert nodes.is_leaf[node]


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("n_categories", [11, 700])
def test_many_categories_are_grouped_by_their_target(criterion, n_categories):
    rng = np.random.default_rng(0)
    categories = rng.permutation(n_categories * 8) % n_categories
    y = 1 + rng.permutation(n_categories)[categories] % 5
    tree = make_tree(criterion, categorical_features="all").fit(categories[:, None], y)
    assert (tree.predict(categories[:, None]) == y).all()
    assert tree.get_n_leaves() <= (7 if criterion == "absolute_error" else 5)


def test_principal_component_comes_near_the_best_subset():
    rng = np.random.default_rng(0)
    ratios = []
    for _ in range(4):
        X = rng.integers(0, 11, (400, 1)).astype(float)
        fractions = rng.dirichlet(np.ones(4), 11).cumsum(axis=1)[X[:, 0].astype(int)]
        y = (rng.random((400, 1)) > fractions).sum(axis=1, keepdims=True)
        tree = CARTClassifier(max_depth=1, categorical_features="all").fit(X, y)
        ratios.append(tree._model.forest.gain[0] / best_gain("gini", X, y, np.ones(400), [0], 0))
    assert 0.97 < np.mean(ratios) <= 1 + 1e-9


def test_thousands_of_classes_and_categories():
    categories = np.arange(6000)[:, None] % 2000
    tree = CARTClassifier(max_depth=2, categorical_features="all").fit(
        categories, categories[:, 0] // 2
    )
    assert tree._model.forest.gain[0] == pytest.approx(6)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("options", [{}, {"splitter": "random"}, {"max_features": 2}], ids=str)
def test_full_tree_fits_distinct_rows_and_ignores_sparsity(criterion, options):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(700, 5)) * (rng.random((700, 5)) < [1, 0.3, 0.1, 0.8, 0.3])
    X[:, 3:] = np.round(X[:, 3:] * 4)
    X[:, 1:][rng.random((700, 4)) < 0.1] = np.nan
    X[:2, 0] = -np.inf, np.inf
    y, weights = rng.integers(1, 4, 700), rng.uniform(0.5, 2, 700)
    tree = make_tree(criterion, categorical_features=[3, 4], random_state=0, **options)
    leaves = tree.fit(X, y, weights).apply(X)
    assert (tree.predict(X) == y).all()
    assert (tree.fit(csr_array(X), y, weights).apply(X) == leaves).all()
