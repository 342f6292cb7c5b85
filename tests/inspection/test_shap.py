"""Compare SHAP values with their definition, and with those of the package shap."""

import functools
import itertools
import math

import numpy as np
import pytest
import shap
import sklearn.tree
import zoo
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import treelearn as tl
from treelearn._model.branches import Branches
from treelearn._model.features.derived import derive_columns, list_derived
from treelearn._model.forest import ALL_CHILDREN, STAY


def explained(model, X):
    """Return the quantity that the SHAP values of this model add up to."""
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    if hasattr(model, "predict_proba"):
        return zoo.probabilities(model, X)
    return np.log(model.predict(X)) if getattr(model, "loss", "") == "gamma" else model.predict(X)


@zoo.each_model(zoo.SUMS)
def test_values_add_up_to_the_prediction(model):
    X = zoo.new_rows(model=model)
    result = tl.shap_values(model, X)
    assert result.values.shape[:2] == X.shape
    assert_allclose(result.values.sum(axis=1) + result.base_values, explained(model, X), atol=1e-10)
    assert not result.values[:, -1].any()
    assert_array_equal(tl.shap_values(model, X[:33], n_jobs=1).values, result.values[:33])


def passes(region, value):
    if np.isnan(value):
        return region.has_missing
    if region.categories is not None:
        return (value in region.categories) != region.is_inverse
    return (region.above is None or value > region.above) and value <= region.at_most


def expected_value(branches, row, is_known, node=0):
    """Return a tree's mean prediction for a row of which only some columns are known."""
    tree, children, column = branches.tree, list(branches.children(node)), branches.column[node]
    if not children:
        return tree.value[node]
    to = ALL_CHILDREN
    if is_known(column):
        (to,) = [to for to, region in branches.of(node) if passes(region, row[column])]
    if to == STAY:
        return tree.value[node]
    weights, soft = tree.weight[children], branches.soft_range(node)
    if to != ALL_CHILDREN and soft and soft[0] < row[column] < soft[2]:
        high = np.interp(row[column], soft, [0, 0.5, 1])
        children, weights = children[:2], [1 - high, high]
    elif to != ALL_CHILDREN:
        children, weights = [children[to]], None
    found = [expected_value(branches, row, is_known, each) for each in children]
    return found[0] if weights is None else np.dot(weights, found) / sum(weights)


def by_definition(trees, row):
    """Return a row's SHAP values by enumerating every coalition of features."""
    groups = [(column,) for column in range(trees.schema.n_columns)]
    groups += [derived.sources for derived, _ in list_derived(trees.derived)]
    values = np.zeros((trees.schema.n_columns, len(trees.base)))
    for tree in trees.forest.split(1):
        features, branches = {groups[each] for each in tree.column[~tree.is_leaf]}, Branches(tree)
        branches.of = functools.cache(branches.of)
        sizes = range(len(features) + 1)
        coalitions = [
            frozenset(coalition) for n in sizes for coalition in itertools.combinations(features, n)
        ]
        value_of = {
            coalition: expected_value(branches, row, lambda at, t=coalition: groups[at] in t)
            for coalition in coalitions
        }
        outputs = slice(tree.first_output[0], tree.first_output[0] + tree.value.shape[1])
        for feature, coalition in itertools.product(features, coalitions):
            if feature not in coalition:
                n_orders = len(features) * math.comb(len(features) - 1, len(coalition))
                gain = value_of[coalition | {feature}] - value_of[coalition]
                values[list(feature), outputs] += gain / n_orders / len(feature)
    return values


@zoo.each_model(["id3-binned", "c45", "c45-branch", "cart-flags", "rgf", "hist-amounts"])
def test_values_follow_the_definition(model):
    X, trees = zoo.new_rows()[-4:], model._model.as_sum()
    X.iloc[0], X.iloc[1, :2] = None, None
    table = derive_columns(trees.schema.read(X), trees.derived)
    rows = np.array([table.column(index) for index in range(table.n_columns)]).T
    expected = [by_definition(trees, row) for row in rows]
    assert_allclose(tl.shap_values(model, X).values, expected, atol=1e-12)


def test_soft_thresholds_follow_the_definition():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    model = tl.C50Classifier(soft_thresholds=True, max_depth=3)
    model.fit(X, X.sum(axis=1) + rng.normal(size=600) > 0)._model.__dict__["smoothing"] = None
    assert (model._model.forest.n_keys == 2).any()
    expected = [by_definition(model._model, row) for row in X[:40]]
    assert_allclose(tl.shap_values(model, X[:40]).values, expected, atol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_a_deep_tree_gets_the_values_of_the_peer(form):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 9, (3000, 20)).astype(np.float32)
    y, limits = np.sin(X).sum(axis=1, dtype=float), {"min_samples_leaf": 12}
    peer = shap.TreeExplainer(sklearn.tree.DecisionTreeRegressor(**limits).fit(X, y))
    result = tl.shap_values(tl.CARTRegressor(**limits).fit(X, y), form(X[:50]))
    assert_allclose(result.values, peer.shap_values(X[:50]), atol=1e-9)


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


def test_one_class_keeps_the_shape_of_the_decision():
    X = [[0], [1]]
    model = tl.AdaBoostClassifier().fit(X, ["a", "a"])
    result = tl.shap_values(model, X)
    assert_allclose(
        result.values.sum(1) + result.base_values, model.decision_function(X), strict=True
    )
