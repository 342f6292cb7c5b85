"""Compare SHAP values against a background with predictions for every hybrid of two rows."""

import numpy as np
import pandas as pd
import pytest
import shap
import sklearn.tree
import zoo
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_array, csr_array
from shapley_oracle import explained, interventional

import treelearn as tl
from treelearn._model.features.derived import list_derived
from treelearn.inspection import _background, _enumeration, _explainer


def check_by_definition(model, X, background):
    expected, base = interventional(model, X, background), explained(model, background).mean(axis=0)
    for interactions, values in [(True, expected), (False, expected.sum(axis=2))]:
        result = tl.shap_values(model, X, background=background, interactions=interactions)
        assert (result.values.shape, result.values.dtype) == (values.shape, values.dtype)
        assert_allclose(result.values, values, atol=1e-11)
        assert_allclose(result.base_values - base, 0, atol=1e-11)


def count_tested_sources(model):
    """Return the numbers of sources that the tested derived columns have."""
    trees = model._model
    tested = np.unique(trees.forest.column) - trees.schema.n_columns
    return {len(list_derived(trees.derived)[at][0].sources) for at in tested[tested >= 0]}


@zoo.each_model(zoo.SUMS)
def test_every_model_follows_the_definition(model):
    rows = zoo.new_rows(20, model)
    X, background = rows[-3:].copy(), rows[[at in (0, 1, 25) for at in range(40)]].copy()
    X.iloc[0, :2], background.iloc[0, 1:3] = None, None
    check_by_definition(model, X, background)


@pytest.mark.parametrize("target", ["amount", "three"])
def test_columns_of_several_sources_follow_the_definition(target, monkeypatch):
    monkeypatch.setattr(_explainer, "MAX_ENUMERATED_COLUMNS", 0)
    monkeypatch.setattr(_background, "MAX_HYBRID_CELLS", 1)
    X, signal = zoo.widen_table(*zoo.make_table())
    X = X[["sent", "price", "review", "size", "day", "visits"]]
    make = tl.HistGBDTRegressor if target == "amount" else tl.HistGBDTClassifier
    model = make(**zoo.AVERAGE, random_state=0).fit(X, zoo.make_targets(signal)[target])
    assert {1, 2} < count_tested_sources(model)
    check_by_definition(model, X[:2], X[100:170])


@pytest.mark.parametrize("n_background", [1, 64, 65, 129, 1030])
@pytest.mark.parametrize("make", [tl.CARTClassifier, tl.ID3Classifier, tl.C45Classifier])
def test_a_background_of_any_size_is_used_in_full(make, n_background):
    rng = np.random.default_rng(n_background)
    X = pd.DataFrame(rng.integers(0, 4, (1100, 4)).astype(float))
    y = (X.sum(axis=1) + rng.normal(size=len(X))) // 3 % 3
    X = X.mask(rng.random(X.shape) < 0.1)
    model = make(categorical_features=[0, 1]).fit(X[:300], y[:300])
    # The category 7 is unseen.
    check_by_definition(model, X[:5].replace(0, 7), X[-n_background:].replace(1, 7))


@pytest.mark.parametrize("form", [np.asarray, csr_array, csc_array])
def test_a_deep_tree_gets_the_values_of_the_peer(form):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 9, (3000, 20)).astype(np.float32)
    y, limits = np.sin(X).sum(axis=1, dtype=float), {"min_samples_leaf": 12}
    peer = shap.TreeExplainer(sklearn.tree.DecisionTreeRegressor(**limits).fit(X, y), X[-100:])
    model = tl.CARTRegressor(**limits).fit(X, y)
    result = tl.shap_values(model, form(X[:50]), background=form(X[-100:]))
    assert_allclose(result.values, peer.shap_values(X[:50]), atol=1e-6)


@pytest.mark.parametrize("n_columns", [18, 64, 80])
def test_a_path_may_test_any_number_of_columns(n_columns):
    """The tree predicts whether all columns are 0, so that they share the difference equally."""
    X = np.eye(n_columns + 1, n_columns)
    model = tl.CARTRegressor().fit(X, X.sum(axis=1) == 0)
    assert model.get_depth() == n_columns
    ones = np.ones((1, n_columns))
    assert_allclose(tl.shap_values(model, X[-1:], background=ones).values, ones / n_columns)
    pairs = tl.shap_values(model, ones, background=X[-1:], interactions=True).values[0]
    assert_allclose(pairs[~np.eye(n_columns, dtype=bool)], 0.5 / (n_columns - 1))
    assert_allclose(pairs.sum(axis=1), -1 / n_columns)


@zoo.each_model(["hist-derived-three", "c50-soft", "c50-costs"])
def test_values_add_up_where_the_columns_are_too_many_to_enumerate(model, monkeypatch):
    monkeypatch.setattr(_explainer, "MAX_ENUMERATED_COLUMNS", 0)
    X = zoo.new_rows(10, model)
    result = tl.shap_values(model, X, background=X[:7])
    assert_allclose(result.values.sum(axis=1) + result.base_values, explained(model, X), atol=1e-11)
    assert_allclose(result.base_values[0], explained(model, X[:7]).mean(axis=0))
    pairs = tl.shap_values(model, X, background=X[:7], interactions=True).values
    assert_allclose(pairs.sum(axis=2), result.values, atol=1e-11)
    assert_allclose(pairs, pairs.swapaxes(1, 2), atol=1e-11)


def test_a_column_that_equals_the_background_gets_nothing_from_a_wide_linear_score():
    X = np.random.default_rng(0).normal(size=(500, 12))
    model = tl.HistGBDTRegressor(10, derived_features=["linear"]).fit(X, X.sum(axis=1))
    assert count_tested_sources(model) == {12}
    X[:, 3] = 1
    values = tl.shap_values(model, X[:9], background=X[9:30]).values
    assert_allclose(values[:, 3], 0, atol=1e-12)
    assert np.delete(values, 3, axis=1).all()


def test_enumeration_does_not_depend_on_its_blocks(monkeypatch):
    monkeypatch.setattr(_enumeration, "MAX_HYBRID_CELLS", 4000)
    X = zoo.new_rows(4)
    check_by_definition(zoo.fitted("c50-soft"), X[:2], X[3:])


def test_sorted_quantiles_add_up():
    X = np.random.default_rng(0).normal(size=(300, 3))
    model = tl.HistGBDTRegressor(30, loss="quantile", quantile=[0.5, 0.52]).fit(X, X.prod(axis=1))
    result = tl.shap_values(model, X, background=X[:5], interactions=True)
    assert len(np.unique(result.base_values, axis=0)) == 2
    assert_allclose(result.values.sum(axis=(1, 2)) + result.base_values, model.predict(X))


@zoo.each_model(["forest", "gbdt", "c45", "hist-derived"])
def test_a_row_does_not_depend_on_the_others_or_on_threads(model, monkeypatch):
    monkeypatch.setattr(_explainer, "MAX_ENUMERATED_COLUMNS", 0)
    X = zoo.new_rows(600 if isinstance(model, tl.GBDTClassifier) else 50, model)
    expected = tl.shap_values(model, X, background=X[:70], n_jobs=1).values
    assert_array_equal(tl.shap_values(model, X, background=X[:70], n_jobs=3).values, expected)
    assert_allclose(
        tl.shap_values(model, X[-1:], background=X[:70]).values, expected[-1:], 0, 1e-14
    )


def test_a_background_that_is_no_such_table_is_refused():
    model, X = zoo.fitted("cart"), zoo.new_rows(5)
    for background in X[:0], X.drop(columns="size"), X.assign(size="large"), 100:
        with pytest.raises(ValueError, match="background must be a table like X"):
            tl.shap_values(model, X, background=background)
