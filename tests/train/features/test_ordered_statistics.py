"""The booster's statistics with near-copies, with many classes, and with new categories."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import log_loss

from treelearn import HistGBDTClassifier, HistGBDTRegressor


def test_near_copies_fool_neither_the_tuning_nor_the_statistics():
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(3000, 6))).add_prefix("x")
    y = X.x0.to_numpy() + rng.logistic(size=3000) > 0
    rows, junk = np.arange(300).repeat(5), pd.Categorical(rng.integers(0, 200, 3000))
    visits = (X.iloc[rows] + rng.normal(0, 0.05, (1500, 6))).assign(junk=junk[rows])
    model = HistGBDTClassifier(random_state=0).fit(visits, y[rows])
    assert log_loss(y[300:], model.predict_proba(X.assign(junk=junk)[300:])) < 0.66


def make_products(n_products):
    products = np.arange(2 * n_products) % n_products
    noise = np.random.default_rng(0).normal(size=(2, len(products)))
    tables = (pd.DataFrame({"product": pd.Categorical(products), "x": x}) for x in noise)
    return *tables, products


@pytest.mark.parametrize("n_classes", [11, 22])
def test_small_categories_decide_many_classes_through_ten_means(n_classes):
    X, X_new, products = make_products(440)
    model = HistGBDTClassifier(random_state=0).fit(X, products % n_classes)
    assert model.score(X_new, products % n_classes) > 0.95
    assert {len(lookup.means) for lookup in model._model.derived} == {10}


def test_small_categories_decide_many_outputs():
    X, X_new, products = make_products(300)
    Y = np.random.default_rng(1).normal(size=(300, 12))[products]
    model = HistGBDTRegressor(40, random_state=0).fit(X, Y)
    assert model.score(X_new, Y) > 0.7
    assert model.settings_["ordered"] == [["product"]]


@pytest.mark.parametrize("method", ["auto", "ordered"])
def test_a_new_category_predicts_like_the_majority(method):
    rng = np.random.default_rng(0)
    shops = np.repeat(np.arange(6), [700, 150, 80, 40, 20, 10])
    X, y = pd.DataFrame({"shop": np.array(list("abcdef"))[shops]}), 5.0 * shops + rng.random(1000)
    model = HistGBDTRegressor(50, categorical_method=method, random_state=0).fit(X, y)
    new, missing, majority = model.predict(pd.DataFrame({"shop": ["new", None, "a"]}))
    assert_array_equal(new, missing)
    assert new == pytest.approx(majority, abs=0.5)


def test_a_new_category_predicts_like_the_lone_ones_if_there_are_many():
    shops = np.r_[np.arange(900) % 9, 9:109]
    X, y = pd.DataFrame({"shop": pd.Categorical(shops)}), 10.0 * (shops >= 9)
    model = HistGBDTRegressor(50, categorical_method="ordered", random_state=0).fit(X, y)
    assert model.predict(pd.DataFrame({"shop": pd.Categorical([500])}))[0] > 9
