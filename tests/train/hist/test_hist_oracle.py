"""Compare integer histograms with float sums, and with scikit-learn's booster."""

import numpy as np
import pytest
from float_boosting import boost
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from treelearn import HistGBDTClassifier, HistGBDTRegressor


def make_table(n_rows, n_columns=5, seed=0):
    """Return a table in which every value gets its own bin, so that binning changes nothing."""
    rng = np.random.default_rng(seed)
    X = np.round(rng.normal(size=(n_rows, n_columns)) * 8) / 8
    return rng, X, X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, -1]


def fit_both(X, y, weights=None, *, form=np.asarray, max_bins=255, l1=0.0, l2=0.0):
    is_logistic = y.dtype == bool
    model = (HistGBDTClassifier if is_logistic else HistGBDTRegressor)(
        6,
        max_leaf_nodes=10,
        min_samples_leaf=20,
        max_bins=max_bins,
        l1_regularization=l1,
        l2_regularization=l2,
    ).fit(form(X), y, weights)
    weights = np.ones(len(y)) if weights is None else weights
    expected = boost(
        X, y, weights, is_logistic=is_logistic, n_rounds=6, max_leaves=10, l1=l1, l2=l2
    )
    return model.decision_function(X) if is_logistic else model.predict(X), expected


@pytest.mark.parametrize("is_logistic", [False, True])
@pytest.mark.parametrize(("l1", "l2"), [(0, 0), (3, 0), (0, 20), (2, 5)])
def test_penalties_weights_and_missing_values(is_logistic, l1, l2):
    rng, X, signal = make_table(3000)
    y = signal + rng.normal(size=3000)
    X[rng.random(X.shape) < [0.2, 0, 0.05, 0.6, 0]] = np.nan
    weights = rng.integers(1, 5, 3000).astype(float)
    assert_allclose(*fit_both(X, y > 0 if is_logistic else y, weights, l1=l1, l2=l2), atol=1e-6)


@pytest.mark.parametrize("n_columns", [3, 8, 9, 14, 23, 28, 32, 39, 66])
def test_every_panel_width(n_columns):
    rng, X, _ = make_table(2500, n_columns)
    assert_allclose(*fit_both(X, np.sin(X) @ rng.uniform(0.8, 1, n_columns)), atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_sparse_columns_and_wide_bins(form):
    rng, X, _ = make_table(3000, 20)
    X[:, 0] = rng.integers(-300, 300, 3000)
    X[:, 3:] *= rng.random((3000, 17)) < 0.06
    y = np.sin(X[:, 0] / 90) + X[:, 1] + 3 * X[:, 3:].sum(axis=1) + rng.normal(size=3000)
    X[rng.random(X.shape) < 0.01] = np.nan
    assert_allclose(*fit_both(X, y, form=form, max_bins=1000), atol=1e-6)


def test_rare_positives_cost_no_accuracy():
    rng, X, signal = make_table(100_000)
    y = rng.random(100_000) < expit(signal - 8.8)
    assert 0.0005 < y.mean() < 0.002
    assert_allclose(*fit_both(X, y), atol=1e-4)


def test_heavy_tails_cost_no_accuracy():
    rng, X, signal = make_table(30_000)
    y = signal + rng.standard_cauchy(30_000) ** 3
    found, expected = fit_both(X, y)
    assert np.abs(y).max() > 1e10
    assert_allclose(found, expected, rtol=1e-5, atol=1e-8 * np.abs(expected).mean())


@pytest.mark.parametrize("is_logistic", [False, True])
def test_uneven_weights_cost_no_accuracy(is_logistic):
    rng, X, signal = make_table(30_000)
    y, weights = signal + rng.normal(size=30_000), np.exp(rng.normal(0, 4, 30_000))
    assert weights.max() / weights.min() > 1e12
    found, expected = fit_both(X, y > 0 if is_logistic else y, weights)
    assert np.average(np.abs(found - expected), weights=weights) < 1e-4


def test_light_rows_are_learned_beside_a_very_heavy_one():
    rng, X, signal = make_table(5000)
    weights = np.r_[1e8, np.ones(4999)]
    assert_allclose(*fit_both(X, signal + rng.normal(size=5000), weights), atol=1e-5)


@pytest.mark.parametrize("limits", [{"max_leaf_nodes": 12}, {"max_depth": 3}], ids=str)
@pytest.mark.parametrize("is_logistic", [False, True])
def test_scores_equal_the_peer(is_logistic, limits):
    rng, X, signal = make_table(4000)
    y = signal + rng.normal(size=4000)
    shared = {"min_samples_leaf": 40, "l2_regularization": 2.0, **limits}
    if is_logistic:
        y, ours, peer = y > 0, HistGBDTClassifier, HistGradientBoostingClassifier
    else:
        ours, peer = HistGBDTRegressor, HistGradientBoostingRegressor
    ours, peer = ours(15, **shared).fit(X, y), peer(max_iter=15, **shared).fit(X, y)
    method = "decision_function" if is_logistic else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(peer, method)(X), atol=1e-5)


def test_multiclass_equals_the_peer_with_its_step_scaled():
    rng, X, signal = make_table(4000)
    y = np.digitize(signal + rng.logistic(size=4000), [-1, 0, 1])
    ours = HistGBDTClassifier(8, max_leaf_nodes=4, min_samples_leaf=100).fit(X, y)
    peer = HistGradientBoostingClassifier(
        max_iter=8, max_leaf_nodes=4, min_samples_leaf=100, learning_rate=0.1 * 3 / 4
    ).fit(X, y)
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-6)
