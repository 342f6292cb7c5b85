"""``to_sklearn``, and the tools that take only scikit-learn's classes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as sklearn_tree
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GridSearchCV

import treelearn as tl

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(400, 4)).astype(np.float32), columns=list("abcd"))
X, X_NEW = TABLE[:200], TABLE[200:]
Y = (X["a"] + X["b"] * X["c"]).to_numpy(float)
LABELS = np.array(["low", "mid", "top"])[np.digitize(Y, [-0.7, 0.7])]
SMALL = {"n_estimators": 5, "random_state": 0, "n_jobs": 1}
MODELS = {
    "DecisionTreeClassifier": tl.CARTClassifier(ccp_alpha="cv", cv=2, random_state=0),
    "DecisionTreeRegressor": tl.CARTRegressor(criterion="friedman_mse"),
    "ExtraTreeRegressor": tl.CARTRegressor(splitter="random", random_state=0),
    "RandomForestClassifier": tl.RandomForestClassifier(class_weight="balanced", **SMALL),
    "RandomForestRegressor": tl.RandomForestRegressor(max_bins=16, **SMALL),
    "ExtraTreesClassifier": tl.ExtraTreesClassifier(voting="hard", max_depth=4, **SMALL),
    "ExtraTreesRegressor": tl.ExtraTreesRegressor(**SMALL),
    "AdaBoostClassifier": tl.AdaBoostClassifier(tl.CARTClassifier(max_depth=2), **SMALL),
    "AdaBoostRegressor": tl.AdaBoostRegressor(**SMALL),
}
AVERAGED = [name for name in MODELS if not name.startswith("AdaBoost")]

pytestmark = pytest.mark.filterwarnings("error::UserWarning:sklearn")


def fit(name, table=X):
    model = clone(MODELS[name])
    return model.fit(table, LABELS if is_classifier(model) else Y)


def respond(model, table):
    return model.predict_proba(table) if is_classifier(model) else model.predict(table)


@pytest.mark.parametrize("name", MODELS)
def test_it_is_scikit_learns_class_and_predicts_the_same(name):
    model = fit(name)
    stored = pickle.dumps(tl.to_sklearn(model))
    converted = pickle.loads(stored)
    assert type(converted).__name__ == name and b"treelearn" not in stored
    assert_allclose(respond(converted, X_NEW), respond(model, X_NEW), atol=1e-14)
    assert not is_classifier(model) or (converted.predict(X_NEW) == model.predict(X_NEW)).all()
    assert_allclose(converted.feature_importances_, model.feature_importances_, atol=1e-5)
    # Its parameters are ones that scikit-learn accepts.
    assert clone(converted).fit(X, model.predict(X)).score(X, model.predict(X)) > 0.6


@pytest.mark.parametrize("name", AVERAGED)
def test_missing_values_and_values_at_a_threshold_reach_the_same_leaves(name):
    def punch(table):
        return table.mask(np.random.default_rng(1).random(table.shape) < 0.15)

    # Whole numbers put many thresholds at halves.
    model, new = fit(name, punch((X * 3).round())), punch((X_NEW * 6).round() / 2)
    assert_array_equal(tl.to_sklearn(model).apply(new), model.apply(new))


@pytest.mark.parametrize("name", AVERAGED)
def test_several_outputs(name):
    model = clone(MODELS[name])
    y = np.c_[np.digitize(Y, [-0.7, 0.7]) + 5, X["d"] > 0]
    converted = tl.to_sklearn(model.fit(X, y))
    assert_allclose(converted.predict(X_NEW), model.predict(X_NEW))
    for theirs, ours in zip(respond(converted, X_NEW), respond(model, X_NEW), strict=True):
        assert_allclose(theirs, ours)


def test_many_classes_one_class_and_constraints_by_name():
    for model, y in [
        (tl.RandomForestClassifier(voting="hard", **SMALL), Y.argsort().argsort() // 10),
        (tl.RandomForestClassifier(**SMALL), np.ones(200)),
        (tl.RandomForestClassifier(monotonic_cst={"b": 1}, **SMALL), Y > 0),
    ]:
        converted = tl.to_sklearn(model.fit(X, y))
        assert_allclose(converted.predict_proba(X_NEW), model.predict_proba(X_NEW))
    assert converted.monotonic_cst == [0, 1, 0, 0]


def test_it_takes_a_search_and_shares_nothing_with_the_model():
    search = GridSearchCV(tl.CARTClassifier(), {"max_depth": [1, 3]}, cv=2).fit(X, LABELS)
    expected, converted = search.predict(X_NEW), tl.to_sklearn(search)
    assert converted.max_depth == 3
    converted.tree_.threshold[0], converted.classes_[0] = 9, "?"
    assert_array_equal(search.predict(X_NEW), expected)


def test_scikit_learns_own_tools():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    model = tl.CARTClassifier(max_depth=2).fit(X, LABELS)
    boxes = sklearn_tree.plot_tree(tl.to_sklearn(model), feature_names=list(X), filled=True)
    pyplot.close()
    assert boxes[0].get_text().startswith("a <= ") and "samples = 200" in boxes[0].get_text()
    stump, table = tl.CARTRegressor(max_depth=1).fit(X, Y), X.astype(float)
    grid = {"grid_resolution": 5}
    fast = partial_dependence(tl.to_sklearn(stump), table, ["a"], method="recursion", **grid)
    assert_allclose(fast.average, partial_dependence(stump, table, ["a"], **grid).average)


@pytest.mark.parametrize("name", AVERAGED)
def test_shap(name):
    shap = pytest.importorskip("shap")
    model, new = fit(name), X_NEW[:20]
    explainer = shap.TreeExplainer(tl.to_sklearn(model))
    values = explainer.shap_values(new)
    assert_allclose(values.sum(axis=1) + explainer.expected_value, respond(model, new), atol=1e-9)
    assert_allclose(values, tl.shap_values(model, new).values, atol=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_skl2onnx(name):
    runtime, skl2onnx = pytest.importorskip("onnxruntime"), pytest.importorskip("skl2onnx")
    model, new = fit(name), X_NEW.to_numpy()
    options = {"zipmap": False} if is_classifier(model) else None
    graph = skl2onnx.to_onnx(tl.to_sklearn(model), new[:1], options=options)
    found = runtime.InferenceSession(graph.SerializeToString()).run(None, {"X": new})[-1]
    assert_allclose(found.squeeze(), respond(model, X_NEW), atol=1e-5)


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "RandomForestRegressor"])
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_dtreeviz(name):
    dtreeviz = pytest.importorskip("dtreeviz")
    y = np.digitize(Y, [-0.7, 0.7])
    model = clone(MODELS[name]).set_params(max_depth=2).fit(X.to_numpy(), y)
    converted = tl.to_sklearn(model)
    ours, theirs = (model[0], converted[0]) if "Forest" in name else (model, converted)
    picture = dtreeviz.model(theirs, X, y, feature_names=list(X), target_name="y")
    reached = {leaf.id: leaf.nsamples() for leaf in picture.shadow_tree.leaves}
    assert reached == dict(
        zip(*np.unique(ours.apply(X.to_numpy()), return_counts=True), strict=True)
    )
    assert "a" in picture.explain_prediction_path(X.to_numpy()[0])


@pytest.mark.parametrize(
    ("model", "column", "message"),
    [
        (tl.CARTClassifier(), list("aabb"), "column 'c' by its categories"),
        (tl.RandomForestClassifier(2), pd.date_range("2020", periods=4), "'c', which holds dates"),
        (tl.CARTClassifier(), 1.7e9 + np.arange(4), "column 'c' at 1700000001.5, .* in float32"),
        (tl.ExtraTreesRegressor(2), 1 + np.arange(4) / 1e9, "equal in float32"),
        (tl.AdaBoostClassifier(), np.arange(1, 5) * 1e40, "equal in float32"),
        (tl.AdaBoostClassifier(), np.zeros(4), "no better than chance"),
        (tl.AdaBoostClassifier(tl.C45Classifier()), np.arange(4), "estimators of their own"),
        (tl.C45Classifier(), np.arange(4), "It converts CART"),
        (tl.GBDTRegressor(1), np.arange(4), "It converts CART"),
        (tl.QuantileForestRegressor(2), np.arange(4), "It converts CART"),
    ],
)
def test_refusals(model, column, message):
    with pytest.raises(NotFittedError):
        tl.to_sklearn(model)
    model.fit(pd.DataFrame({"c": column}).iloc[[0, 1, 2, 3] * 5], [0, 0, 1, 1] * 5)
    with pytest.raises(ValueError, match=message):
        tl.to_sklearn(pickle.loads(pickle.dumps(model)))


def test_a_split_that_pruning_removed_is_no_obstacle():
    table, y = np.array([[0], [1], [1 + 1e-9]]).repeat(9, 0), np.repeat([0, 10, 10.1], 9)
    assert tl.to_sklearn(tl.CARTRegressor(ccp_alpha=1).fit(table, y)).get_n_leaves() == 2
    with pytest.raises(ValueError, match="float32"):
        tl.to_sklearn(tl.CARTRegressor().fit(table, y))
