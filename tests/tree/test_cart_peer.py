"""Compare CART with scikit-learn's trees, on float32 data where no two splits tie."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from treelearn import CARTClassifier, CARTRegressor

CLASSIFICATION = ["gini", "entropy", "log_loss"]
CRITERIA = [*CLASSIFICATION, "squared_error", "absolute_error", "poisson"]


def make_case(criterion, n_outputs=1, n_classes=4, missing=0.0, seed=0):
    """Return a training table, its target and weights, and a table of new rows.

    Distinct weights keep the gains distinct. They exceed 1, so that none is rescaled.
    """
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1600, 6)).astype(np.float32)
    X[:, 4] = np.round(X[:, 4] * 2)
    signal = X[:, :n_outputs] + X[:, [3]] * X[:, [4]] / 2 + rng.normal(size=(1600, n_outputs))
    X[rng.random(X.shape) < missing] = np.nan
    if criterion in CLASSIFICATION:
        y = np.digitize(signal, np.quantile(signal, np.linspace(0, 1, n_classes + 1)[1:-1]))
    else:
        y = np.exp(signal / 2)
    return X[:800], y[:800].squeeze(), rng.uniform(1, 3, 800), X[800:]


def make_pair(criterion, **parameters):
    if criterion in CLASSIFICATION:
        classes = CARTClassifier, DecisionTreeClassifier
    else:
        classes = CARTRegressor, DecisionTreeRegressor
    return [cls(criterion=criterion, **{"random_state": 0} | parameters) for cls in classes]


def assert_same_tree(ours, theirs, X):
    assert (ours.get_n_leaves(), ours.get_depth()) == (theirs.get_n_leaves(), theirs.get_depth())
    method = "predict_proba" if hasattr(ours, "predict_proba") else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-10)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-10)
    assert_array_equal(ours.decision_path(X).sum(axis=1), theirs.decision_path(X).sum(axis=1))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    "limit",
    [
        {},
        {"max_depth": 3},
        {"max_leaf_nodes": 9},
        {"min_impurity_decrease": 0.004},
        {"ccp_alpha": 0.006},
    ],
    ids=str,
)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_weighted_tree_equals_peer(criterion, limit, n_outputs):
    X, y, weights, X_new = make_case(criterion, n_outputs)
    ours, theirs = make_pair(criterion, min_weight_fraction_leaf=0.03, **limit)
    assert_same_tree(ours.fit(X, y, weights), theirs.fit(X, y, weights), X_new)
    assert ours.get_n_leaves() > 3


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_missing_values_take_the_same_sides(criterion):
    X, y, weights, _ = make_case(criterion, n_classes=2, missing=0.3)
    ours, theirs = make_pair(criterion, min_weight_fraction_leaf=0.05)
    assert_same_tree(ours.fit(X, y, weights), theirs.fit(X, y, weights), X)


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
@pytest.mark.parametrize(
    "sizes",
    [
        {"min_samples_leaf": 15},
        {"min_samples_leaf": 0.021},
        {"min_samples_leaf": 10, "min_samples_split": 70},
        {"min_samples_leaf": 10, "min_samples_split": 0.101},
    ],
    ids=str,
)
def test_sizes_count_rows_without_weights(criterion, sizes):
    X, y, _, X_new = make_case(criterion)
    X_new[::3, ::2] = np.nan
    ours, theirs = make_pair(criterion, **sizes)
    assert_same_tree(ours.fit(X, y), theirs.fit(X, y), X_new)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("class_weight", ["balanced", {0: 0.173, 1: 3.1, 2: 1.0}], ids=str)
def test_class_weights_do_not_change_sizes(n_classes, class_weight):
    X, y, _, X_new = make_case("gini", n_classes=n_classes)
    ours, theirs = make_pair("gini", class_weight=class_weight, min_samples_leaf=70)
    assert_same_tree(ours.fit(X, y), theirs.fit(X, y), X_new)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_monotonic_tree_equals_peer(criterion):
    X, y, weights, X_new = make_case(criterion, n_classes=2)
    ours, theirs = make_pair(
        criterion, monotonic_cst=[1, -1, 0, 1, 0, -1], min_weight_fraction_leaf=0.03
    )
    assert_same_tree(ours.fit(X, y, weights), theirs.fit(X, y, weights), X_new)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_pruning_path_equals_peer(criterion):
    X, y, weights, _ = make_case(criterion)
    ours, theirs = make_pair(criterion, min_weight_fraction_leaf=0.02)
    path, expected = (tree.cost_complexity_pruning_path(X, y, weights) for tree in (ours, theirs))
    assert_allclose(path.ccp_alphas, expected.ccp_alphas, atol=1e-12)
    assert_allclose(path.impurities, expected.impurities, atol=1e-12)
    assert not hasattr(ours, "n_features_in_")


def test_full_regression_tree_has_the_same_leaves():
    X, y, _, _ = make_case("squared_error")
    ours, theirs = (tree.fit(X, y) for tree in make_pair("squared_error"))
    assert_array_equal(ours.predict(X), y)
    assert_array_equal(ours.decision_path(X).sum(axis=1), theirs.decision_path(X).sum(axis=1))


@pytest.mark.parametrize("cls", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_every_parameter_of_the_peer_has_its_default(cls):
    ours = CARTClassifier() if cls is DecisionTreeClassifier else CARTRegressor()
    theirs = cls().get_params() | {"categorical_features": "from_dtype"}
    assert theirs.items() <= ours.get_params().items()


@pytest.mark.parametrize("drawing", [{"splitter": "random"}, {"max_features": "sqrt"}], ids=str)
def test_random_trees_are_as_good_and_as_large_on_average(drawing):
    X, y, _, _ = make_case("squared_error")
    results = []
    for seed in range(40):
        pair = make_pair("squared_error", min_samples_leaf=5, random_state=seed, **drawing)
        results.append([(tree.fit(X, y).score(X, y), tree.get_n_leaves()) for tree in pair])
    ours, theirs = np.mean(results, axis=0)
    assert_allclose(ours, theirs, rtol=0.12)
    assert len({pair[0] for pair in results}) == 40
