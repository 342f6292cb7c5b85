"""Test C5.0's subsets, ordered cuts, costs, winnowing, soft thresholds and boosting."""

import pickle

import numpy as np
import pandas as pd
import pytest
from classic_tables import CATEGORICAL, draw_mixed
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_iris, load_wine

from treelearn import C45Classifier, C50Classifier


def make(**options):
    return C50Classifier(categorical_features=CATEGORICAL, **options)


def held_out_problem(n_classes=3, missing=0.05):
    X, y = draw_mixed(0, 4000, missing, n_classes)
    return (X[:1000], y[:1000]), (X[1000:], y[1000:])


@pytest.mark.parametrize("n_categories", [12, 400, 3000])
def test_categories_that_act_alike_take_one_branch(n_categories):
    rng = np.random.default_rng(0)
    category, x = np.arange(24_000) % n_categories, rng.random(24_000)
    y = np.where(category % 3 == 0, 2, (x > 0.5) & (category % 3 == 1))
    model = C50Classifier(categorical_features=[0]).fit(np.c_[category, x], y)
    assert model.score(np.c_[category, x], y) > 0.999
    assert model.get_n_leaves() < 8
    if n_categories == 12:
        assert (
            model.get_n_leaves()
            < model.set_params(subsets=False).fit(np.c_[category, x], y).get_n_leaves()
        )


def test_an_ordered_category_is_cut_in_its_declared_order():
    sizes = ["XS", "S", "M", "L", "XL"]
    X = pd.DataFrame({"size": pd.Categorical(sizes * 20, sizes, ordered=True)})
    y = np.array([0, 0, 1, 0, 0] * 20)
    ordered = C50Classifier().fit(X, y)
    assert (ordered.get_n_leaves(), ordered.score(X, y)) == (3, 1)
    assert C50Classifier().fit(X.astype(str), y).get_n_leaves() == 2
    rules = C50Classifier(rules=True).fit(X, y).rules_
    assert [("size", "in", ["L", "XL"])] in [rule["conditions"] for rule in rules]


def test_global_pruning_trades_a_deviation_of_errors_for_leaves():
    X, y = draw_mixed(1, 3000)
    local, pruned = make(global_pruning=False).fit(X, y), make().fit(X, y)
    before, after = ((model.predict(X) != y).sum() for model in (local, pruned))
    assert before < after <= before + np.sqrt(before * (1 - before / len(y)))
    assert pruned.get_n_leaves() < local.get_n_leaves()
    assert (
        pruned.get_n_leaves()
        < C45Classifier(categorical_features=CATEGORICAL).fit(X, y).get_n_leaves()
    )


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"rules": True}, {"n_estimators": 5}], ids=str)
def test_costs_lower_the_cost(n_classes, options):
    training, (X, y) = held_out_problem(n_classes)
    costs = 1 - np.eye(n_classes)
    costs[1] *= 10
    plain, careful = (make(cost_matrix=c, **options).fit(*training) for c in (None, costs))
    assert costs[y, careful.predict(X)].sum() < 0.9 * costs[y, plain.predict(X)].sum()


def test_costs_leave_the_probabilities_unscaled():
    X, y = np.zeros((100, 1)), np.repeat(["ill", "well"], [20, 80])
    for cost, expected in [(3, "well"), (5, "ill")]:
        model = C50Classifier(cost_matrix={("ill", "well"): cost}).fit(X, y)
        assert model.predict(X[:1]).tolist() == [expected]
        assert_allclose(model.predict_proba(X[:1]), [[0.2, 0.8]])


def test_every_form_of_the_costs_means_the_same():
    X, y = draw_mixed(0)
    costs = np.array([[0, 1, 6], [1, 0, 1], [2, 1, 0]])
    frame = pd.DataFrame(costs).iloc[::-1, [1, 2, 0]]
    expected = make(cost_matrix=costs).fit(X, y).predict(X)
    for form in (costs.tolist(), costs / 7, frame, {(0, 2): 6, (2, 0): 2}):
        assert_array_equal(make(cost_matrix=form).fit(X, y).predict(X), expected)


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        (1 - np.eye(3), r"each of the classes \[0, 1\]"),
        ([[1, 1], [1, 0]], "0 to each right"),
        ([[0, np.nan], [1, 0]], "positive, finite"),
        ([[0, "x"], [1, 0]], "must hold numbers"),
        ({0: 3}, r"\(true, predicted\) pairs"),
        (pd.DataFrame([[0, 5], [1, 0]], columns=["0", "1"]), "columns lacks the class 0"),
    ],
)
def test_bad_costs_are_refused(costs, message):
    with pytest.raises(ValueError, match=message):
        make(cost_matrix=costs).fit(*draw_mixed(0, n_classes=2))


def test_a_cost_for_an_unknown_class_draws_a_warning():
    with pytest.warns(UserWarning, match="names '1'"):
        make(cost_matrix={(0, "1"): 3, (1, 0): 1}).fit(*draw_mixed(0, n_classes=2))


def test_the_default_class_heeds_costs():
    X, y = np.zeros((100, 1)), np.repeat(["a", "b", "c"], [20, 70, 10])
    model = C50Classifier(rules=True, cost_matrix={("a", "b"): 50, ("a", "c"): 50}).fit(X, y)
    assert model.default_class_ == "a"


def test_winnowing_drops_noise_and_keeps_signal():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 40))
    y = X[:, 0] + X[:, 1] + rng.normal(size=1000) / 3 > 0
    model = C50Classifier(winnow=True).fit(X, y)
    assert model.support_[:2].all()
    assert model.support_.sum() < 15
    assert not model.feature_importances_[~model.support_].any()
    assert C50Classifier().fit(X, y).support_.all()


def test_a_soft_threshold_blends_between_its_bounds():
    x = np.repeat(np.arange(40.0), 4)
    y = np.tile([16, 18, 22, 24], 40) <= x
    hard, soft = (C50Classifier(soft_thresholds=s).fit(x[:, None], y) for s in (False, True))
    tree = soft._model.forest
    assert len(tree.kind) == 3
    (lower, upper), centre = tree.key, tree.threshold[0]
    assert 10 < lower < centre < upper < 30
    assert upper - lower > 1
    grid = np.linspace(0, 39, 157)
    high_fraction = np.interp(grid, [lower, centre, upper], [0, 0.5, 1])
    probabilities, weights = tree.value[1:, 1], tree.weight[1:]
    mixed, weight = (low + high_fraction * (high - low) for low, high in (probabilities, weights))
    expected = (mixed * weight + y.mean()) / (weight + 1)
    assert_allclose(soft.predict_proba(grid[:, None])[:, 1], expected)
    assert_array_equal(soft.apply(x[:, None]), hard.apply(x[:, None]))


def test_soft_thresholds_need_a_tree():
    with pytest.raises(ValueError, match="cannot go with rules"):
        make(rules=True, soft_thresholds=True).fit(*draw_mixed(0))


@pytest.mark.parametrize("rules", [False, True])
def test_boosting_predicts_better(rules):
    training, later = held_out_problem()
    single, boosted = (make(rules=rules, n_estimators=n).fit(*training) for n in (1, 15))
    assert boosted.n_estimators_ == 15
    assert boosted.score(*later) > single.score(*later) + 0.01
    twin = pickle.loads(pickle.dumps(boosted))
    assert_array_equal(twin.predict_proba(later[0]), boosted.predict_proba(later[0]))


@pytest.mark.parametrize(
    ("load", "sizes"),
    [
        (load_iris, [4, 5, 3, 6, 4, 7, 3, 8, 4, 5]),
        (load_wine, [5, 5, 4, 4, 6, 6, 7, 7, 5, 6]),
        (load_breast_cancer, [11, 6, 5, 6, 9, 9, 9, 7, 9, 7]),
    ],
)
def test_each_trial_has_the_size_that_the_original_reports(load, sizes):
    trees = C50Classifier(n_estimators=10).fit(*load(return_X_y=True))._model.forest.split(1)
    assert [tree.is_leaf.sum() for tree in trees] == sizes


def test_boosting_has_no_upper_limit_and_stops_when_done():
    X, y = draw_mixed(0, 80)
    model = make(n_estimators=150, early_stopping=False).fit(X, y)
    assert model.apply(X).shape == (80, 150)
    is_low = X[:, 0] < 100
    assert model.fit(X, is_low).n_estimators_ == 150
    assert model.set_params(early_stopping=True).fit(X, is_low).n_estimators_ == 1


@pytest.mark.parametrize(
    "options",
    [
        {"n_estimators": 5},
        {"rules": True},
        {"soft_thresholds": True},
        {"winnow": True},
        {"cost_matrix": {(0, 1): 3}},
    ],
    ids=str,
)
def test_weights_equal_copies(options):
    X, y = draw_mixed(2, 300, 0.1, 2)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = make(**options).fit(X, y, counts)
    repeated = make(**options).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-8)
