"""Compare oblivious trees and vector leaves with slow, obvious versions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import softmax

from treelearn import HistGBDTClassifier, HistGBDTRegressor


def make_table(n_rows=1500):
    rng = np.random.default_rng(0)
    X = np.round(rng.normal(size=(n_rows, 5)) * 4) / 4
    y = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] + rng.normal(size=n_rows)
    return rng, X, y


def oblivious(n_rounds=4, **parameters):
    return HistGBDTRegressor(n_rounds, grow_policy="oblivious", **parameters)


def boost_slowly(X, y, weights, depth, n_rounds):
    def score(leaves):
        sizes = np.bincount(leaves, weights)
        return (np.bincount(leaves, residuals) ** 2 / np.where(sizes, sizes, 1)).sum()

    splits = [
        np.where(np.isnan(column), side, column > cut)
        for column in X.T
        for side in (0, 1)
        for cut in np.unique(column[~np.isnan(column)])
    ]
    scores = np.full(len(y), np.average(y, weights=weights))
    for _ in range(n_rounds):
        leaves, residuals = np.zeros(len(y), int), (y - scores) * weights
        for _ in range(depth):
            leaves = max((2 * leaves + split for split in splits), key=score)
        scores += (
            0.1 * np.bincount(leaves, residuals)[leaves] / np.bincount(leaves, weights)[leaves]
        )
    return scores


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("depth", [1, 3, 5])
def test_each_depth_takes_the_best_split_for_all_its_leaves(depth, form):
    rng, X, y = make_table()
    X[rng.random(X.shape) < [0.2, 0, 0.05, 0, 0]] = np.nan
    weights = rng.integers(1, 4, len(y)).astype(float)
    model = oblivious(max_depth=depth).fit(form(X), y, weights)
    assert_allclose(model.predict(X), boost_slowly(X, y, weights, depth, 4), atol=1e-6)


@pytest.mark.parametrize("depth", [2, 6, 8, 10])
def test_a_batch_is_predicted_as_its_rows_are(depth):
    rng, X, y = make_table()
    X[rng.random(X.shape) < 0.1] = np.nan
    frame = pd.DataFrame(X, columns=list("abcde")).assign(f=rng.choice(list("uvwxyz"), len(y)))
    model = oblivious(8, max_depth=depth).fit(frame, y + 2 * (frame.f == "w"))
    one_by_one = [model.predict(frame[at : at + 10]) for at in range(0, 300, 10)]
    assert_allclose(model.predict(frame)[:300], np.concatenate(one_by_one), rtol=1e-12)


def test_limits_hold():
    _, X, y = make_table()
    leaves = oblivious(min_samples_leaf=100, max_depth=8).fit(X, y).apply(X)
    assert min(np.unique(tree, return_counts=True)[1].min() for tree in leaves.T) >= 100
    leaves = oblivious(max_leaf_nodes=11).fit(X, y).apply(X)
    assert max(len(np.unique(tree)) for tree in leaves.T) in range(5, 9)


@pytest.mark.parametrize("rounds", [30, "auto"])
def test_constraints_hold(rounds):
    _, X, y = make_table()
    model = oblivious(rounds, monotonic_cst={1: 1}, interaction_cst=[[1, 2]]).fit(X, y)
    rise = model.predict(X + np.eye(5)[1]) - model.predict(X)
    assert rise.min() >= 0 < rise.max()
    other = X + np.eye(5)[3]
    assert_allclose(model.predict(other + np.eye(5)[1]) - model.predict(other), rise, atol=1e-9)


def test_a_vector_leaf_is_a_newton_step_in_each_class():
    rng, X, signal = make_table()
    y, weights = np.digitize(signal, [-1, 0, 1]), rng.integers(1, 4, len(signal))
    model = HistGBDTClassifier(5, preset="usual", learning_rate=0.3, l2_regularization=2)
    model.set_params(derived_features=None).fit(X, y, weights)
    assert model.settings_["vector_leaves"]
    stages, leaves = list(model.staged_decision_function(X)), model.apply(X)
    assert leaves.shape == (len(y), model.n_estimators_)
    for number in (1, 2, 3):
        probabilities, leaf_of = softmax(stages[number - 1], axis=1), leaves[:, number]
        for label, p in enumerate(probabilities.T):
            residual_sum = np.bincount(leaf_of, weights * ((y == label) - p))[leaf_of]
            hessian_sum = np.bincount(leaf_of, weights * p * (1 - p) * 4 / 3)[leaf_of]
            step = (stages[number] - stages[number - 1])[:, label]
            assert_allclose(step, 0.3 * residual_sum / (hessian_sum + 2), atol=1e-5)
    assert_array_equal(model.predict(X[:5]), model.predict(X)[:5])
