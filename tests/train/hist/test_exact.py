"""Compare exact boosting with a search of every cut, and with XGBoost."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from treelearn import GBDTClassifier, GBDTRegressor, HistGBDTRegressor


def make_table(n_rows, has_missing, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6)).astype(np.float32)
    X[:, 5] = rng.integers(0, 9, n_rows)
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 5] / 5 + rng.normal(size=n_rows)
    X[rng.random(X.shape) < np.multiply(has_missing, [0.2, 0, 0.1, 0, 0.5, 0.1])] = np.nan
    return rng, X, signal


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize(
    "has_missing_and_weights", [False, True], ids=["complete", "missing-and-weights"]
)
@pytest.mark.parametrize(("l1", "gamma"), [(0, 0), (0.5, 1)])
def test_it_predicts_as_xgboost(n_classes, has_missing_and_weights, l1, gamma):
    xgboost = pytest.importorskip("xgboost")
    rng, X, signal = make_table(4000, has_missing_and_weights)
    y = np.digitize(signal, [1] if n_classes == 2 else [0, 1, 2]) if n_classes else signal
    # These weights have a mean of 1, so they are not rescaled.
    weights = rng.permutation(np.linspace(0.4, 1.6, 3000)) if has_missing_and_weights else None
    ours = (GBDTClassifier if n_classes else GBDTRegressor)(
        12, l1_regularization=l1, min_split_gain=gamma
    ).fit(X[:3000], y[:3000], weights)
    peer = (xgboost.XGBClassifier if n_classes else xgboost.XGBRegressor)(
        n_estimators=12, tree_method="exact", learning_rate=0.1, reg_alpha=l1, gamma=gamma, n_jobs=1
    ).fit(X[:3000], y[:3000], sample_weight=weights)
    found = ours.decision_function(X) if n_classes else ours.predict(X)
    assert_allclose(found, peer.predict(X, output_margin=True), atol=1e-5)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.sampled_from([np.asarray, csr_array]))
def test_bounds_never_hide_the_best_cut(seed, form):
    """With a bin for every value, the histogram grower tries all cuts."""
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(300, 9000)
    X = rng.standard_t(2, (n_rows, 3)) * (rng.random((n_rows, 3)) > rng.choice([0, 0.002, 0.5], 3))
    y = rng.random() * np.sin(X[:, 0]) + rng.standard_t(3, n_rows)
    X[rng.random(X.shape) < rng.choice([0, 0.1], 3)] = rng.choice([np.nan, np.inf])
    weights = rng.integers(1, 4, n_rows) if seed % 2 else None
    shared = {
        "max_depth": 4,
        "max_leaf_nodes": None,
        "min_samples_leaf": int(rng.choice([1, 30])),
        "min_child_weight": rng.choice([0, 8]),
        "l1_regularization": rng.choice([0, 3]),
        "l2_regularization": 1,
        "monotonic_cst": rng.choice([0, 0, 0, 1, -1], 3),
    }
    exact = GBDTRegressor(2, **shared).fit(form(X), y, weights)
    binned = HistGBDTRegressor(2, max_bins=10_000, **shared).fit(X, y, weights)
    assert_allclose(exact.predict(X), binned.predict(X), atol=1e-9)


def test_pruning_keeps_a_weak_split_above_a_strong_one():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 25)
    y = (X[:, 0] ^ X[:, 1]) + 0.01 * X[:, 0]
    make = lambda gain: GBDTRegressor(1, learning_rate=1, l2_regularization=0, min_split_gain=gain)  # noqa: E731
    assert_allclose(make(12).fit(X, y).predict(X), y, atol=1e-6)
    pruned = make(13).fit(X, y)
    assert_allclose(pruned.predict(X), y.mean())
    assert_array_equal(pruned.apply(X), 0)
    assert pruned.train_score_[1] == pytest.approx(pruned.train_score_[0])


@pytest.mark.parametrize("method", ["uniform", "gradient"])
def test_threads_change_no_bit_and_all_rows_get_their_scores(method):
    _, X, y = make_table(30_000, True)
    options = {"subsample": 0.5, "sampling_method": method, "max_features": 0.7, "random_state": 0}
    alone, threaded = (
        GBDTRegressor(4, n_jobs=n, min_split_gain=5, **options).fit(X, y) for n in (1, 3)
    )
    assert_array_equal(alone.predict(X), threaded.predict(X))
    assert -alone.train_score_[-1] == pytest.approx(np.mean((alone.predict(X) - y) ** 2) / 2)


@pytest.mark.parametrize("n_flags", [9, 70])
def test_one_column_of_many_values_among_flags(n_flags):
    rng = np.random.default_rng(0)
    X = np.c_[rng.random((9000, n_flags)) < 0.4, rng.normal(size=9000)]
    y = X[:, 0] + np.sin(9 * X[:, -1]) + rng.normal(size=9000)
    shared = {"max_depth": 5, "max_leaf_nodes": None, "min_samples_leaf": 5, "l2_regularization": 1}
    binned = HistGBDTRegressor(2, max_bins=10_000, **shared).fit(X, y)
    for n_jobs in (1, 3):
        exact = GBDTRegressor(2, n_jobs=n_jobs, **shared).fit(X, y)
        assert_allclose(exact.predict(X), binned.predict(X), atol=1e-9)


def test_values_closer_than_float32_are_separated():
    x = 1 + np.arange(600)[:, None] * 2.0**-52
    model = GBDTRegressor(1, learning_rate=1, l2_regularization=0).fit(x, np.arange(600) >= 301)
    assert_allclose(model.predict(x), np.arange(600) >= 301, atol=1e-6)


def test_the_default_penalties_follow_the_units_of_a_poisson_rate():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = rng.poisson(3 * np.exp(X[:, 0] / 2)) / 1e6
    make = lambda **given: GBDTRegressor(30, loss="poisson", **given)  # noqa: E731
    assert make().fit(X, y).score(X, 3e-6 * np.exp(X[:, 0] / 2)) > 0.8
    # A penalty that is given keeps its units, and rare events keep the default of 1.
    assert np.ptp(make(min_child_weight=1).fit(X, y).predict(X)) == 0
    events = rng.poisson(0.02, 600)
    assert_array_equal(
        make().fit(X, events).predict(X),
        make(min_child_weight=1, l2_regularization=1).fit(X, events).predict(X),
    )
