"""Compare SHAP values with their definition, and with those of the package shap."""

import numpy as np
import pytest
import shap
import sklearn.tree
import zoo
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from shapley_oracle import explained, path_dependent

import treelearn as tl
from treelearn._model.fitted import Fitted
from treelearn.inspection import _explainer, _shap


@zoo.each_model(zoo.SUMS)
def test_values_add_up_to_the_prediction(model):
    X = zoo.new_rows(model=model)
    result = tl.shap_values(model, X)
    assert result.values.shape[:2] == X.shape
    assert_allclose(result.values.sum(axis=1) + result.base_values, explained(model, X), atol=1e-10)
    assert not result.values[:, -1].any()
    assert_array_equal(tl.shap_values(model, X[:33], n_jobs=1).values, result.values[:33])


@zoo.each_model(zoo.SUMS)
def test_values_and_interactions_follow_the_definition(model):
    X, trees = zoo.new_rows(10, model)[-4:], _shap._as_explained_sum(Fitted.of(model))
    X.iloc[0], X.iloc[1, :2] = None, None
    values, result = tl.shap_values(model, X).values, tl.shap_values(model, X, interactions=True)
    assert_allclose(result.values.sum(axis=2), values, atol=1e-12)
    errors = result.values - path_dependent(trees, X).reshape(result.values.shape)
    if trees.offset or trees.smoothing == "prior":
        # These are no part of the trees, and change only the main effects.
        errors = errors[:, ~np.eye(X.shape[1], dtype=bool)]
    assert_allclose(errors, 0, atol=1e-12)


def test_soft_thresholds_follow_the_definition():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    model = tl.C50Classifier(soft_thresholds=True, max_depth=3)
    model.fit(X, X.sum(axis=1) + rng.normal(size=600) > 0)._model.__dict__["smoothing"] = None
    assert (model._model.forest.n_keys == 2).any()
    expected = path_dependent(model._model, X[:40])
    assert_allclose(tl.shap_values(model, X[:40]).values, expected.sum(axis=2), atol=1e-12)
    assert_allclose(tl.shap_values(model, X[:40], interactions=True).values, expected, atol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_a_deep_tree_gets_the_values_of_the_peer(form):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 9, (3000, 20)).astype(np.float32)
    y, limits = np.sin(X).sum(axis=1, dtype=float), {"min_samples_leaf": 12}
    peer = shap.TreeExplainer(sklearn.tree.DecisionTreeRegressor(**limits).fit(X, y))
    model = tl.CARTRegressor(**limits).fit(X, y)
    assert_allclose(tl.shap_values(model, form(X[:50])).values, peer.shap_values(X[:50]), atol=1e-9)
    result = tl.shap_values(model, form(X[:35]), interactions=True)
    assert_allclose(result.values, peer.shap_interaction_values(X[:35]), atol=1e-9)


@zoo.each_model(["gbdt", "c50-soft"])
def test_interactions_do_not_depend_on_blocks_or_threads(model, monkeypatch):
    X = zoo.new_rows(50)
    expected = tl.shap_values(model, X, interactions=True, n_jobs=1).values
    monkeypatch.setattr(_explainer, "_VALUES_PER_BLOCK", 1)
    assert_array_equal(tl.shap_values(model, X, interactions=True, n_jobs=2).values, expected)
    monkeypatch.setattr(_explainer, "_MAX_VALUES_PER_BLOCK", 1500)
    monkeypatch.setattr(_explainer, "_NODES_PER_CALL", 100)
    assert_allclose(tl.shap_values(model, X, interactions=True).values, expected, atol=1e-13)


def test_too_many_interactions_are_refused_with_advice():
    model = tl.CARTRegressor().fit(csr_array(np.eye(2, 10_000)), [0, 1])
    with pytest.raises(ValueError, match="Explain 5 rows at a time"):
        tl.shap_values(model, csr_array((6, 10_000)), interactions=True)
    with pytest.raises(ValueError, match="'interactions' parameter must be True or False"):
        tl.shap_values(model, csr_array((1, 10_000)), interactions="yes")


@zoo.each_model(sorted(set(zoo.NAMES) - set(zoo.SUMS)))
def test_what_is_no_sum_of_trees_is_refused(model):
    with pytest.raises(ValueError, match="sum of trees"):
        tl.shap_values(model, zoo.new_rows())


@pytest.mark.filterwarnings("ignore:Glyph", "ignore:Tight layout")
@zoo.each_model(["hist", "gbdt"])
def test_the_plots_of_shap_work(model):
    explanation = tl.shap_values(model, zoo.new_rows()).to_explanation()
    explanation = explanation[:, :, 1] if explanation.values.ndim == 3 else explanation
    shap.plots.waterfall(explanation[0], show=False)
    labels = [label.get_text() for label in pyplot.gcf().axes[0].get_yticklabels()]
    assert f"{zoo.new_rows().shop[0]} = shop" in labels
    for plot in (shap.plots.beeswarm, shap.plots.bar):
        pyplot.close("all")
        plot(explanation, show=False)
    shap.plots.scatter(explanation[:, "size"], show=False)
    pyplot.close("all")


@zoo.each_model(["hist", "gbdt"])
def test_interactions_convert_for_shap(model):
    result = tl.shap_values(model, zoo.new_rows(5), interactions=True)
    assert_array_equal(result.to_explanation()[:, "shop"].values, result.values[:, 1])


def test_one_class_keeps_the_shape_of_the_decision():
    X = [[0], [1]]
    model = tl.AdaBoostClassifier().fit(X, ["a", "a"])
    result = tl.shap_values(model, X)
    found, expected = result.values.sum(1) + result.base_values, model.decision_function(X)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_allclose(found, expected)
