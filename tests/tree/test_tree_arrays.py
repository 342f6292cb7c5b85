"""``tree_``, against scikit-learn's own and against counts of the training rows."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as sklearn_tree
from sklearn.exceptions import NotFittedError

import treelearn as tl

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 4)).astype(np.float32)
Y = X[:, 0] + X[:, 1] * X[:, 2] + RNG.normal(size=400) / 3
CLASSES = np.digitize(Y, [-0.7, 0.7])
X_HOLES = np.where(RNG.random(X.shape) < 0.1, np.float32("nan"), X)
ARRAYS = """
    feature threshold missing_go_to_left impurity n_node_samples weighted_n_node_samples value
""".split()  # noqa: SIM905
SIZES = "node_count", "max_depth", "n_leaves", "n_features", "n_outputs", "max_n_classes"


def walk(tree, row):
    """Return the nodes on a row's path, found as scikit-learn's manual describes."""
    path = [0]
    while tree.children_left[node := path[-1]] != -1:
        value = row[tree.feature[node]]
        is_left = (
            tree.missing_go_to_left[node] if np.isnan(value) else value <= tree.threshold[node]
        )
        path.append(tree.children_left[node] if is_left else tree.children_right[node])
    return path


def list_in_preorder(tree):
    nodes, stack = [], [0]
    while stack:
        nodes.append(node := stack.pop())
        if tree.children_left[node] != -1:
            stack += [tree.children_right[node], tree.children_left[node]]
    return nodes


@pytest.mark.parametrize(
    ("task", "y", "options"),
    [
        ("Classifier", CLASSES, {}),
        ("Classifier", CLASSES, {"criterion": "entropy", "class_weight": {0: 1, 1: 2, 2: 3}}),
        ("Classifier", np.c_[CLASSES, X[:, 3] > 0], {}),
        ("Regressor", Y, {"ccp_alpha": 0.1}),
        ("Regressor", np.c_[Y, X[:, 3]], {}),
    ],
)
def test_the_arrays_are_those_of_scikit_learn(task, y, options):
    weights, options = np.arange(400) % 3, {"max_depth": 2, **options}
    ours = getattr(tl, "CART" + task)(**options).fit(X, y, weights).tree_
    theirs = getattr(sklearn_tree, "DecisionTree" + task)(**options).fit(X, y, weights).tree_
    for name in set(ARRAYS) - {"missing_go_to_left"}:
        mine, expected = getattr(ours, name), getattr(theirs, name)
        assert (mine.dtype, mine.shape) == (expected.dtype, expected.shape)
        assert_allclose(
            mine[list_in_preorder(ours)], expected[list_in_preorder(theirs)], 1e-7, 1e-12, name
        )
    for name in (*SIZES, "n_classes"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_array_equal(np.sort(ours.compute_node_depths()), np.sort(theirs.compute_node_depths()))
    for normalize in (True, False):
        expected = theirs.compute_feature_importances(normalize)
        assert_allclose(ours.compute_feature_importances(normalize), expected)


@pytest.mark.parametrize(
    "options", [{}, {"max_leaf_nodes": 20}, {"ccp_alpha": "cv"}, {"splitter": "random"}]
)
def test_the_arrays_route_and_count_the_rows_as_the_model_does(options):
    model = tl.CARTRegressor(random_state=0, **options).fit(X_HOLES, Y, np.linspace(1, 2, 400))
    paths = [walk(model.tree_, row) for row in X_HOLES]
    assert_array_equal([path[-1] for path in paths], model.apply(X_HOLES))
    assert_array_equal(model.tree_.apply(X_HOLES), model.apply(X_HOLES))
    assert_array_equal(model.tree_.decision_path(X_HOLES).indices, np.concatenate(paths))
    assert_array_equal(model.tree_.n_node_samples, np.bincount(np.concatenate(paths)))


@pytest.mark.parametrize(
    "forest",
    [
        tl.RandomForestClassifier(),
        tl.RandomForestClassifier(ccp_alpha=0.01, max_samples=0.5, class_weight="balanced"),
        tl.ExtraTreesClassifier(),
        tl.ExtraTreesClassifier(class_weight={0: 5}),
        tl.RandomForestRegressor(max_leaf_nodes=30),
        tl.QuantileForestRegressor(),
    ],
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_member_counts_the_rows_that_it_drew(forest, is_weighted):
    # Rounding makes many rows equal, and the forest merges those.
    table, weights = X_HOLES.round(), np.arange(400) % 4 / 3 if is_weighted else None
    forest.set_params(n_estimators=3, random_state=0, n_jobs=1).fit(table, CLASSES, weights)
    stored = pickle.loads(pickle.dumps(forest))
    for member, rows in zip(forest, stored.estimators_samples_, strict=True):
        counts = member.decision_path(table[np.unique(rows)]).sum(axis=0).A1
        assert_array_equal(member.tree_.n_node_samples, counts)
        assert weights is None or weights[rows].all()


def test_a_member_of_a_forest_of_many_classes():
    y = Y.argsort().argsort() // 20
    member = tl.RandomForestClassifier(1, max_depth=4, random_state=0).fit(X, y)[0]
    assert_array_equal(member.tree_.predict(X), member.predict_proba(X))
    assert_allclose(member.tree_.value.sum(axis=2), 1)


@pytest.mark.parametrize("cls", [tl.AdaBoostClassifier, tl.AdaBoostRegressor])
def test_a_member_of_adaboost(cls):
    member = cls(n_estimators=3, random_state=0).fit(X, CLASSES)[2]
    assert_array_equal([walk(member.tree_, row)[-1] for row in X], member.apply(X))
    assert 150 < member.tree_.n_node_samples[0] <= 400


def test_a_tree_without_a_record_of_its_rows_counts_its_weight():
    model = tl.CARTRegressor(max_depth=3).fit(X, Y)
    expected, forest = model.tree_.n_node_samples, model._model.forest
    model._model = replace(model._model, forest=replace(forest, n_rows=None, needs_float64=None))
    assert_array_equal(model.tree_.n_node_samples, expected)


def test_it_is_read_only_and_follows_the_latest_fit():
    model = tl.CARTRegressor(max_depth=1)
    with pytest.raises(NotFittedError):
        model.tree_  # noqa: B018
    stored = pickle.dumps(model.fit(X, Y))
    for name in (*ARRAYS, "children_left", "children_right", "n_classes"):
        with pytest.raises(ValueError, match="read-only"):
            getattr(model.tree_, name)[0] = 0
    for owner, name in ((model, "tree_"), (model.tree_, "threshold")):
        with pytest.raises(AttributeError):
            setattr(owner, name, None)
    assert model.tree_ is model.tree_ and pickle.dumps(model) == stored
    assert not pickle.loads(pickle.dumps(model.tree_)).value.flags.writeable
    assert model.set_params(max_depth=2).fit(X, Y).tree_.max_depth == 2


def test_scikit_learns_export_graphviz_takes_it():
    model = tl.CARTClassifier(max_depth=1).fit(X, CLASSES)
    peer = sklearn_tree.DecisionTreeClassifier(max_depth=1).fit(X, CLASSES)
    assert sklearn_tree.export_graphviz(model) == sklearn_tree.export_graphviz(peer)


@pytest.mark.parametrize(
    ("model", "column", "cause"),
    [
        (tl.CARTClassifier(), ["a", "a", "b", "b"], "column 'c' by its categories"),
        (tl.CARTClassifier(), pd.date_range("2020", periods=4), "'c', which holds dates"),
        (tl.CARTClassifier(), 2**60 + np.arange(4), "more digits than float64"),
        (
            tl.CARTClassifier(monotonic_cst=[1]),
            pd.Categorical(list("aabb"), ordered=True),
            "order of its categories",
        ),
        (tl.C45Classifier(), [0, 1, 2, 3], "missing value in column 'c'"),
        (tl.C50Classifier(rules=True), [0, 1, 2, 3], "set of rules"),
    ],
)
def test_a_tree_that_the_arrays_cannot_express_says_why(model, column, cause):
    model.fit(pd.DataFrame({"c": column}).iloc[[0, 1, 2, 3] * 5], [0, 0, 1, 1] * 5)
    with pytest.raises(AttributeError, match=rf"{cause}.*export_rules\(\.\.\., as_records=True\)"):
        model.tree_  # noqa: B018


def test_columns_that_are_never_split_may_hold_anything():
    table = pd.DataFrame({"town": ["Oslo", "Lima"] * 2, "is_new": [False, False, True, True]})
    tree = tl.CARTClassifier().fit(table, [0, 0, 1, 1]).tree_
    assert (tree.feature.tolist(), tree.threshold.tolist()) == ([1, -2, -2], [0.5, -2, -2])
