"""An imported scikit-learn model reaches the original's leaves, and agrees with it."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from foreign_models import as_codes, assert_same, make_table, make_target, near_thresholds
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from treelearn import import_model

X, NEW = make_table()[0], make_table(300, 1)[0]
CODES = as_codes(X)
FILLED = np.nan_to_num(CODES)


@pytest.mark.parametrize(
    ("original", "target"),
    [
        (tree.DecisionTreeClassifier(), "words"),
        (tree.DecisionTreeClassifier(min_samples_split=1000), "three"),
        (tree.DecisionTreeRegressor(max_leaf_nodes=20), "amounts"),
        (tree.ExtraTreeRegressor(), "amount"),
        (ensemble.RandomForestClassifier(5, class_weight="balanced"), "three"),
        (ensemble.RandomForestClassifier(4), "flags"),
        (ensemble.RandomForestRegressor(4, ccp_alpha=0.01), "amount"),
        (ensemble.ExtraTreesClassifier(4), "two"),
        (ensemble.ExtraTreesRegressor(4), "amounts"),
    ],
)
def test_trees_and_forests(original, target):
    model = import_model(original.set_params(random_state=0).fit(CODES, make_target(target)))
    rows = near_thresholds(model, CODES)
    rows[::5, 4] = np.nan
    for each in (rows, scipy.sparse.csr_matrix(np.nan_to_num(rows))):
        assert_same(model, original, each, original.apply(each))
    assert_allclose(model.feature_importances_, original.feature_importances_, atol=1e-12)


@pytest.mark.parametrize(
    ("original", "target"),
    [
        (ensemble.GradientBoostingClassifier(), "words"),
        (ensemble.GradientBoostingClassifier(loss="exponential"), "two"),
        (ensemble.GradientBoostingClassifier(subsample=0.5), "three"),
        (ensemble.GradientBoostingClassifier(init="zero"), "three"),
        (ensemble.GradientBoostingRegressor(), "amount"),
        (ensemble.GradientBoostingRegressor(loss="huber"), "amount"),
        (ensemble.GradientBoostingRegressor(loss="quantile"), "amount"),
    ],
)
def test_gradient_boosting(original, target):
    original.set_params(n_estimators=4, random_state=0).fit(FILLED, make_target(target))
    model = import_model(original)
    rows = near_thresholds(model, FILLED)
    assert_same(model, original, rows, original.apply(rows))
    if hasattr(original, "decision_function"):
        assert_allclose(model.decision_function(rows), original.decision_function(rows), 0, 1e-12)


@pytest.mark.parametrize(
    ("original", "target"),
    [
        (ensemble.HistGradientBoostingClassifier(), "words"),
        (ensemble.HistGradientBoostingClassifier(), "three"),
        (ensemble.HistGradientBoostingRegressor(loss="poisson"), "amount"),
        (ensemble.HistGradientBoostingRegressor(loss="gamma"), "amount"),
        (ensemble.HistGradientBoostingRegressor(loss="absolute_error"), "amount"),
    ],
)
def test_histogram_boosting(original, target):
    original.set_params(max_iter=4, min_samples_leaf=5).fit(X, make_target(target))
    unseen = NEW.assign(
        shop=NEW.shop.cat.rename_categories({"shop 3": "SHOP 3"}),
        floor=NEW.floor.cat.rename_categories({30: 31}),
    )
    assert_same(import_model(original), original, unseen)
    for categorical in (None, [1, 5]):
        original.set_params(categorical_features=categorical).fit(CODES, make_target(target))
        model = import_model(original)
        rows = near_thresholds(model, CODES)
        rows[:40, 1], rows[::7, 4], rows[::9, 0] = np.resize([-1, 2.5, 99, 1], 40), np.nan, 1e300
        assert_same(model, original, rows)


def test_a_search_gives_its_best_model_and_a_pipeline_stays_one():
    y = make_target("three")
    pipeline = make_pipeline(StandardScaler(), tree.DecisionTreeClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"decisiontreeclassifier__max_depth": [1, 4]}, cv=2)
    model = import_model(search.fit(CODES, y), X=CODES)
    assert repr(model[-1]) == "<ImportedClassifier of 1 tree from scikit-learn>"
    assert_array_equal(model.predict_proba(CODES), search.predict_proba(CODES))
    assert isinstance(search.best_estimator_[-1], tree.DecisionTreeClassifier)


def test_what_cannot_be_matched_is_refused_by_name():
    y = make_target("amount")
    booster = ensemble.GradientBoostingRegressor(n_estimators=1, init=LinearRegression())
    with pytest.raises(ValueError, match=r"another estimator \(init\)"):
        import_model(booster.fit(FILLED, y))
    booster = ensemble.HistGradientBoostingRegressor(max_iter=1, categorical_features=[0])
    with pytest.raises(ValueError, match="None as a category"):
        import_model(booster.fit(np.array([["a"], [None]] * 250, object), y))
    with pytest.raises(ValueError, match="not fitted"):
        import_model(ensemble.RandomForestRegressor())
    with pytest.raises(ValueError, match="Got LinearRegression"):
        import_model(LinearRegression())


def test_a_category_with_a_fraction_does_not_match_its_float32():
    rows = np.tile([[0.1], [0.2], [0.2]], (30, 1))
    original = ensemble.HistGradientBoostingRegressor(max_iter=2, categorical_features=[0])
    model = import_model(original.fit(rows, rows[:, 0]))
    narrow = rows.astype(np.float32).astype(float)
    assert (original.predict(narrow) != original.predict(rows)).any()
    for each in (rows, narrow):
        assert_same(model, original, each)


def test_names_that_spell_positions_are_kept():
    table = pd.DataFrame(CODES).rename(columns=str)
    model = import_model(tree.DecisionTreeRegressor(max_depth=2).fit(table, make_target("amount")))
    assert model.feature_names_in_.tolist() == list(table)
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(table.iloc[:, ::-1])


@pytest.mark.parametrize("cls", [tree.DecisionTreeRegressor, ensemble.ExtraTreesRegressor])
def test_trees_with_categorical_splits_are_refused(cls):
    if "categorical_features" not in cls().get_params():
        pytest.skip("These splits need scikit-learn 1.10.")
    codes = np.arange(40).reshape(-1, 1) % 4
    fitted = cls(categorical_features=[0]).fit(codes, codes[:, 0] % 2)
    with pytest.raises(ValueError, match="categorical_features"):
        import_model(fitted)
