"""Test the options that CART has beyond those of scikit-learn's trees."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold

from treelearn import CARTClassifier, CARTRegressor, ExtraTreesRegressor, RandomForestRegressor


@pytest.fixture
def noisy_steps():
    """Return a target with four regions, and noise that a full tree would memorise."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (400, 3))
    return X, 5 + 2.0 * (X[:, 0] > 0) + (X[:, 1] > 0) + rng.normal(0, 0.4, 400)


LOSSES = {
    "gini": lambda y, prediction: y != prediction,
    "squared_error": lambda y, prediction: (y - prediction) ** 2,
    "absolute_error": lambda y, prediction: np.abs(y - prediction),
    "poisson": lambda y, prediction: y * np.log(y / prediction) - y + prediction,
}


@pytest.mark.parametrize("criterion", LOSSES)
def test_cv_table_equals_refitting_at_each_alpha(noisy_steps, criterion):
    X, y = noisy_steps
    cls, y = (CARTClassifier, y.round()) if criterion == "gini" else (CARTRegressor, y)
    weights = np.random.default_rng(1).choice([0, 1, 2, 4], len(y))
    folds = KFold(3, shuffle=True, random_state=0)
    tree = cls(criterion=criterion, max_depth=4, ccp_alpha="cv", cv=folds).fit(X, y, weights)
    table = pd.DataFrame(tree.cv_results_)
    for row in table.itertuples():
        fixed, losses = clone(tree).set_params(ccp_alpha=row.ccp_alpha), np.empty(len(y))
        for train, test in folds.split(X):
            prediction = fixed.fit(X[train], y[train], weights[train]).predict(X[test])
            losses[test] = LOSSES[criterion](y[test], prediction)
        mean = np.average(losses, weights=weights)
        error = np.sqrt(np.average((losses - mean) ** 2, weights=weights) / weights.sum())
        assert (row.mean_loss, row.standard_error) == pytest.approx((mean, error))
        assert row.n_leaves == fixed.fit(X, y, weights).get_n_leaves()
    assert table.n_leaves.is_unique
    assert table.n_leaves.iloc[-1] == 1
    chosen = table[table.ccp_alpha == tree.ccp_alpha_].iloc[0]
    assert chosen.mean_loss == pytest.approx(table.mean_loss.min())
    assert chosen.n_leaves == tree.get_n_leaves()


def test_one_standard_error_rule_finds_the_true_tree(noisy_steps):
    tree = CARTRegressor(ccp_alpha="cv_1se", random_state=0).fit(*noisy_steps)
    table = pd.DataFrame(tree.cv_results_)
    best = table.loc[table.mean_loss.idxmin()]
    close = table[table.mean_loss <= best.mean_loss + best.standard_error]
    assert tree.get_n_leaves() == close.n_leaves.min() == 4
    assert not hasattr(tree.set_params(ccp_alpha=0.1).fit(*noisy_steps), "cv_results_")


def test_cv_on_a_constant_target_and_on_one_row():
    assert CARTRegressor(ccp_alpha="cv").fit([[0], [1], [2]], [3, 3, 3]).get_n_leaves() == 1
    with pytest.raises(ValueError, match="needs a split in cv"):
        CARTRegressor(ccp_alpha="cv").fit([[0]], [3])
    with pytest.raises(ValueError, match="does not fit the rows"):
        CARTRegressor(ccp_alpha="cv", cv=[([0], [5])]).fit([[0], [1]], [3, 4])


def test_pruning_at_each_alpha_of_the_path_gives_its_impurity(noisy_steps):
    X, y = noisy_steps
    path = CARTRegressor(max_depth=5).cost_complexity_pruning_path(X, y)
    for alpha, impurity in zip(path.ccp_alphas, path.impurities, strict=True):
        prediction = CARTRegressor(max_depth=5, ccp_alpha=alpha).fit(X, y).predict(X)
        assert np.mean((prediction - y) ** 2) == pytest.approx(impurity)


def test_min_impurity_makes_leaves_of_exactly_the_nodes_at_or_below_it(noisy_steps):
    nodes = CARTRegressor(min_impurity=0.25).fit(*noisy_steps)._model.forest
    assert_array_equal(nodes.is_leaf, nodes.impurity <= 0.25)
    assert CARTClassifier(min_impurity=0.5).fit([[0], [1]], [0, 1]).get_n_leaves() == 1


def test_max_bins_splits_only_at_quantiles():
    x = np.arange(1000.0)[:, None] ** 2
    tree = CARTRegressor(max_bins=4).fit(x, x[:, 0])
    assert_array_equal(np.unique(tree.apply(x), return_counts=True)[1], [250] * 4)
    exact = CARTRegressor().fit(x, x[:, 0])
    assert_array_equal(CARTRegressor(max_bins=1000).fit(x, x[:, 0]).apply(x), exact.apply(x))


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_monotonic_constraints_hold_with_missing_values_and_categories(criterion, splitter):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 2)), columns=["up", "down"])
    y = np.exp(np.sin(3 * X.up) + X.up - X.down + rng.normal(size=600))
    X = X.mask(rng.random(X.shape) < 0.1).assign(kind=rng.choice(list("abcd"), 600))
    tree = CARTRegressor(
        criterion=criterion, splitter=splitter, monotonic_cst={"up": 1, "down": -1}, random_state=0
    ).fit(X, y)
    for name, sign in [("up", 1), ("down", -1)]:
        curves = [tree.predict(X.assign(**{name: value})) for value in np.linspace(-3, 3, 25)]
        steps = sign * np.diff(curves, axis=0)
        assert steps.min() >= 0 < steps.max()


@pytest.mark.parametrize(
    ("directions", "y", "message"),
    [
        ([1], [0, 1, 1], "for each of the 2 columns"),
        ([2, 0], [0, 1, 1], "-1, 0 or 1"),
        ({"height": 1}, [0, 1, 1], "'height', which is not a column"),
        ({"kind": 1}, [0, 1, 1], "'kind', which is categorical"),
        ([1, 0], [0, 1, 2], "at most two classes"),
    ],
)
def test_bad_monotonic_constraints_are_refused(directions, y, message):
    X = pd.DataFrame({"size": [1, 2, 3], "kind": list("aba")})
    with pytest.raises(ValueError, match=message):
        CARTClassifier(monotonic_cst=directions).fit(X, y)


def test_poisson_refuses_negative_targets_and_never_predicts_zero():
    X = np.arange(8)[:, None]
    with pytest.raises(ValueError, match="no negative value"):
        CARTRegressor(criterion="poisson").fit(X, X[:, 0] - 1)
    assert CARTRegressor(criterion="poisson").fit(X, [0, 0, 0, 1, 2, 0, 5, 0]).predict(X).min() > 0


def test_ties_go_to_the_first_column_and_the_lowest_threshold():
    X = np.arange(4.0)[:, None].repeat(3, axis=1)
    nodes = CARTClassifier(max_depth=1).fit(X, [0, 1, 1, 0])._model.forest
    assert (nodes.column[0], nodes.threshold[0]) == (0, 0.5)


def test_a_split_without_gain_is_made():
    tree = CARTClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    assert tree.get_n_leaves() == 4
    assert_allclose(tree.feature_importances_, [0, 1])


def test_a_category_that_the_node_never_saw_goes_to_its_larger_child():
    X = [[0, "a"], [0, "b"], [0, "b"], [1, "c"], [1, "a"], [1, "b"]]
    tree = CARTRegressor().fit(X, [1, 2, 2, 50, 50, 50])
    assert tree.predict([[0, "c"]]) == [2]


@pytest.mark.parametrize("factor", [2.0**-10, 2.0**10])
def test_the_standard_error_ignores_the_scale_of_class_weights(noisy_steps, factor):
    X, y = noisy_steps
    plain = CARTClassifier(ccp_alpha="cv_1se", random_state=0)
    scaled = clone(plain).set_params(class_weight={False: factor, True: factor})
    found, expected = (tree.fit(X, y > 6.5).cv_results_ for tree in (scaled, plain))
    assert_allclose(found["standard_error"], expected["standard_error"])


@pytest.mark.parametrize("unit", [2.0**-400, 2.0**400])
def test_cross_validation_ignores_the_units_of_the_target(noisy_steps, unit):
    X, y = noisy_steps
    tree = CARTRegressor(ccp_alpha="cv_1se", random_state=0)
    assert_allclose(clone(tree).fit(X, y * unit).predict(X), tree.fit(X, y).predict(X) * unit)


@pytest.mark.parametrize("cls", [CARTClassifier, CARTRegressor])
@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("max_features", [3, 20])
def test_counts_equal_copies_when_columns_are_drawn(cls, splitter, max_features):
    rng = np.random.default_rng(0)
    X, later = rng.normal(size=(2, 200, 30))
    y, counts = rng.integers(0, 2, 200), rng.integers(1, 4, 200)
    tree = cls(splitter=splitter, max_features=max_features, random_state=0)
    expected = tree.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(later)
    assert_allclose(tree.fit(X, y, counts).predict(later), expected)


@pytest.mark.parametrize(
    "model",
    [
        CARTRegressor(),
        CARTRegressor(splitter="random"),
        RandomForestRegressor(9),
        ExtraTreesRegressor(9),
    ],
    ids=str,
)
def test_a_first_missing_category_follows_the_heaviest_rows(model):
    X, y = [["a"], ["b"], ["c"], ["d"]] * 30, [5.0, 0, 20, 30] * 30
    model = clone(model).set_params(random_state=0).fit(X, y, [7, 1, 1, 1] * 30)
    assert_allclose(model.predict([["new"], [None]]), 5)
