"""Useless columns of many categories cost little, and useful ones are not discounted."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from treelearn import GBDTRegressor, RGFClassifier, RGFRegressor
from treelearn._data.training import read_training_data
from treelearn._train.hist.unrelated_columns import find_unrelated


def make_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(5000, 3)), columns=list("abc"))
    junk = {name: pd.Categorical(rng.integers(0, 90, 5000)) for name in "uvwx"}
    return rng, X.assign(**junk), X.sum(axis=1).to_numpy() + rng.normal(size=5000)


@pytest.mark.parametrize("make", [GBDTRegressor, RGFRegressor, partial(RGFClassifier, 500)])
def test_useless_categories_cost_little(make):
    _, X, y = make_table()
    y = y > 0 if hasattr(make(), "predict_proba") else y
    without, beside = (
        make().fit(each[:1000], y[:1000]).score(each[1000:], y[1000:]) for each in (X[[*"abc"]], X)
    )
    assert beside > without - 0.025


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_only_columns_without_an_effect_are_marked(n_classes):
    rng, X, y = make_table()
    y = y + rng.normal(0, 0.7, 90)[X.v.cat.codes]
    y = np.digitize(y, np.linspace(-2, 2, n_classes + 1)[1:-1]) if n_classes else 1e200 * y
    data = read_training_data(
        X, y, rng.lognormal(size=5000), categorical_features=(), is_classifier=n_classes > 0
    )
    assert X.columns[find_unrelated(data)].tolist() == ["u", "w", "x"]


def test_a_column_that_matters_only_with_another_is_still_used():
    rng, X, _ = make_table()
    X = X.assign(a=np.arange(5000) // 20 % 2, u=pd.Categorical(np.arange(5000) % 20))
    y = 3 * X.a + (2 * X.a - 1) * rng.normal(size=20)[X.u.cat.codes]
    assert GBDTRegressor().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.98


def test_counts_equal_copies():
    rng, X, y = make_table()
    counts = rng.integers(1, 3, 400)
    rows = np.arange(400).repeat(counts)
    weighted = GBDTRegressor(5).fit(X[:400], y[:400], counts)
    copied = GBDTRegressor(5).fit(X.iloc[rows], y[rows])
    assert_allclose(weighted.predict(X[:400]), copied.predict(X[:400]), atol=1e-6)
