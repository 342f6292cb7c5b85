"""A few rows of enormous weight are fitted, and so are all the others."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from treelearn import (
    GBDTClassifier,
    GBDTRegressor,
    HistGBDTClassifier,
    HistGBDTRegressor,
    RGFClassifier,
    RGFRegressor,
)

LEARNERS = {
    "rgf": partial(RGFRegressor, 200),
    "rgf-classes": partial(RGFClassifier, 200),
    "tuned": partial(HistGBDTRegressor, random_state=0),
    "tuned-classes": partial(HistGBDTClassifier, random_state=0),
    "exact": partial(GBDTRegressor, 50),
    "exact-classes": partial(GBDTClassifier, 50),
    "huber": partial(HistGBDTRegressor, 50, loss="huber"),
}


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("heavy", [[1e18], [1e9, 1e15, 1e9]], ids=["one", "three"])
def test_the_other_rows_are_learned(name, heavy):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3))
    y = X[:, 0] - np.abs(X[:, 1]) + 1 + rng.normal(0, 0.1, 1500)
    y = y > 0 if "classes" in name else y
    model = LEARNERS[name]().fit(X[:500], y[:500], np.r_[heavy, np.ones(500 - len(heavy))])
    assert model.score(X[500:], y[500:]) > 0.9
    assert_allclose(model.predict(X[: len(heavy)]), y[: len(heavy)], atol=0.1)


def test_a_small_table_keeps_its_small_leaves():
    x = np.arange(30.0)[:, None]
    model = HistGBDTRegressor().fit(x, x[:, 0], np.r_[1e9, np.ones(29)])
    assert model.score(x, x[:, 0]) > 0.99


def test_the_sample_for_bins_is_not_spent_on_a_heavy_row():
    x = np.linspace(0, 1, 250_000)[:, None]
    model = HistGBDTRegressor(1, learning_rate=1, max_leaf_nodes=255)
    model.fit(x, x[:, 0], np.r_[1e15, np.ones(249_999)])
    assert np.abs(model.predict(x[1000:]) - x[1000:, 0]).max() < 0.005


@pytest.mark.parametrize(
    "model", [GBDTRegressor(loss="huber"), HistGBDTClassifier(50, class_weight="balanced")], ids=str
)
def test_a_heavy_row_sets_neither_the_huber_delta_nor_the_balance_of_classes(model):
    X, X_new = np.random.default_rng(1).normal(size=(2, 1000, 3))
    y, y_new = (2 * each[:, 0] + np.sin(2 * each[:, 1]) for each in (X, X_new))
    y, y_new = (y > 0, y_new > 0) if hasattr(model, "predict_proba") else (y, y_new)
    plain = model.fit(X, y).score(X_new, y_new)
    assert model.fit(X, y, np.r_[1e9, np.ones(999)]).score(X_new, y_new) > plain - 0.02
