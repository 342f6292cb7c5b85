"""An imported XGBoost model reaches the original's leaves, and agrees with it within float32."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from foreign_models import SHOPS, as_codes, assert_same, make_table, make_target, near_thresholds
from numpy.testing import assert_allclose, assert_array_equal

from treelearn import import_model, shap_values

xgboost = pytest.importorskip("xgboost")
SMALL = {"n_estimators": 6, "max_depth": 4, "n_jobs": 1, "enable_categorical": True}
Classifier = functools.partial(xgboost.XGBClassifier, **SMALL)
Regressor = functools.partial(xgboost.XGBRegressor, **SMALL)
X, NEW = make_table()[0], make_table(300, 1)[0]
CODES = as_codes(X)
TYPES = ["q", "c", "q", "c", "q", "c"]
TOLERANCE = 1e-5


def each_form(original, folder):
    yield import_model(original)
    for name in ("model.json", "model.ubj"):
        original.save_model(folder / name)
        yield import_model(folder / name)


@pytest.mark.parametrize(
    ("make", "target", "options"),
    [
        (Classifier, "two", {}),
        (Classifier, "three", {"max_cat_to_onehot": 10}),
        (Classifier, "three", {"objective": "multi:softmax", "num_parallel_tree": 2}),
        (Classifier, "flags", {}),
        (Classifier, "two", {"objective": "binary:hinge"}),
        (Classifier, "two", {"booster": "dart", "rate_drop": 0.5}),
        (Regressor, "amounts", {}),
        (Regressor, "fraction", {"objective": "reg:logistic"}),
        (Regressor, "two", {"objective": "binary:logistic"}),
        (Regressor, "two", {"objective": "binary:logitraw"}),
        (Regressor, "amount", {"objective": "count:poisson"}),
        (Regressor, "amount", {"objective": "reg:gamma", "grow_policy": "lossguide"}),
        (Regressor, "amount", {"objective": "reg:tweedie"}),
        (Regressor, "amount", {"objective": "survival:cox"}),
        (Regressor, "amount", {"objective": "reg:absoluteerror"}),
        (Regressor, "amount", {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}),
    ],
)
def test_objectives_and_boosters(make, target, options, tmp_path):
    original = make(**options).fit(X, make_target(target))
    for model in each_form(original, tmp_path):
        assert_same(model, original, NEW, original.apply(NEW), TOLERANCE)


@pytest.mark.parametrize(
    ("make", "target", "options"),
    [
        (Regressor, "signed", {"feature_types": TYPES}),
        (Regressor, "signed", {"tree_method": "exact", "gamma": 20, "enable_categorical": False}),
        (Regressor, "amounts", {"multi_strategy": "multi_output_tree"}),
        (Classifier, "three", {"multi_strategy": "multi_output_tree"}),
    ],
)
def test_thresholds_and_odd_codes(make, target, options, tmp_path):
    original = make(**options).fit(CODES, make_target(target))
    rows = near_thresholds(import_model(original), CODES)
    rows[:70, 1] = np.resize([-1, -0.5, 2.7, 8, 100, 3e9, 2 - 1e-12], 70)
    for model in each_form(original, tmp_path):
        assert_same(model, original, rows, original.apply(rows), TOLERANCE)


def test_an_absent_sparse_entry_is_missing():
    matrix = scipy.sparse.csr_matrix(np.nan_to_num(CODES))
    original = Regressor(feature_types=TYPES).fit(matrix, make_target("signed"))
    model = import_model(original)
    for rows in (matrix, matrix.toarray()):
        assert_same(model, original, rows, original.apply(rows), TOLERANCE)
    assert (model.apply(matrix) != model.apply(matrix.toarray())).any()


@pytest.mark.parametrize("marker", [0, 0.1, -999])
def test_the_wrappers_number_for_missing(marker):
    rows = np.nan_to_num(CODES, nan=marker)
    original = Regressor(missing=marker).fit(rows, make_target("signed"))
    assert_same(import_model(original), original, rows, original.apply(rows), TOLERANCE)


def test_categories_are_matched_by_name_and_an_array_holds_their_codes():
    original = Classifier().fit(X, make_target("two"))
    model, expected = import_model(original), original.apply(NEW)
    assert_array_equal(model.apply(NEW.astype({"shop": object, "floor": int})), expected)
    assert_array_equal(
        model.apply(NEW.assign(shop=NEW.shop.cat.reorder_categories(sorted(SHOPS)))), expected
    )
    codes = as_codes(NEW)
    with pytest.warns(UserWarning, match="feature names"):
        assert_array_equal(model.apply(codes), expected)
    # An unseen category goes where a code that no test lists does, which is not where NaN goes.
    codes[:, 1] = 99
    matrix = xgboost.DMatrix(codes, feature_names=list(X))
    unseen = model.apply(NEW.assign(shop="new"))
    assert_array_equal(unseen, original.get_booster().predict(matrix, pred_leaf=True))
    assert (unseen != model.apply(NEW.assign(shop=None))).any()


def test_names_that_xgboost_cuts_short_come_from_the_table():
    table = X.assign(side=X.side.cat.rename_categories(["höger", "vänster"]))
    original = Regressor().fit(table, make_target("signed"))
    with pytest.raises(ValueError, match=r"column 3.*not ASCII.*as X"):
        import_model(original)
    model = import_model(original, X=table[:1])
    assert_array_equal(model.apply(table.astype({"side": object})), original.apply(table))


def test_early_stopping_is_kept_as_each_object_keeps_it(tmp_path):
    y = make_target("three")
    original = Classifier(n_estimators=30, learning_rate=1, early_stopping_rounds=2)
    original.fit(X[:300], y[:300], eval_set=[(X[300:], y[300:])], verbose=False)
    for model in each_form(original, tmp_path):
        assert_same(model, original, NEW, original.apply(NEW), TOLERANCE)
    booster = original.get_booster()
    assert booster.num_boosted_rounds() > original.best_iteration + 1
    expected = booster.predict(xgboost.DMatrix(NEW, enable_categorical=True))
    for model in (import_model(booster), import_model(booster.save_raw())):
        assert_allclose(model.predict_proba(NEW), expected, atol=TOLERANCE)


def test_a_ranker_and_a_model_of_failure_times():
    y, matrix = make_target("three"), xgboost.DMatrix(CODES)
    ranker = xgboost.XGBRanker(**SMALL).fit(X, y, qid=np.arange(len(X)) // 10)
    assert_same(import_model(ranker), ranker, NEW, ranker.apply(NEW), TOLERANCE)
    matrix.set_info(label_lower_bound=y + 1, label_upper_bound=y + 2)
    booster = xgboost.train({"objective": "survival:aft", "nthread": 1}, matrix, 3)
    assert_allclose(import_model(booster).predict(CODES), booster.predict(matrix), TOLERANCE)


def test_shap_values_are_the_original_ones():
    original = Classifier().fit(X, make_target("two"))
    matrix = xgboost.DMatrix(NEW[:30], enable_categorical=True)
    found = shap_values(import_model(original), NEW[:30])
    expected = original.get_booster().predict(matrix, pred_contribs=True)
    assert_allclose(np.c_[found.values, found.base_values], expected, atol=TOLERANCE)


def test_labels_of_columns_that_are_not_text():
    table = pd.DataFrame(CODES, columns=range(10, 16))
    original = Regressor().fit(table, make_target("signed"))
    model = import_model(original)
    assert_same(model, original, table, tolerance=TOLERANCE)
    with pytest.raises(ValueError, match="feature names should match"), pytest.warns(UserWarning):
        model.predict(table.iloc[:, ::-1])


def test_what_cannot_be_matched_is_refused_by_name():
    y = make_target("two")
    with pytest.raises(ValueError, match="gblinear"):
        import_model(xgboost.XGBRegressor(n_estimators=1, booster="gblinear").fit(CODES, y))
    with pytest.raises(ValueError, match="binary:logitraw"):
        import_model(Classifier(objective="binary:logitraw").fit(X, y))
    with pytest.raises(ValueError, match="categories and missing=0"):
        import_model(Classifier(missing=0).fit(X, y))
    vectors = Regressor(multi_strategy="multi_output_tree").fit(CODES, make_target("amounts"))
    with pytest.raises(ValueError, match="multi_output_tree leaves in an older form"):
        import_model(vectors.get_booster().save_raw("json").replace(b"leaf_weights", b"other"))
    with pytest.raises(ValueError, match="not fitted"):
        import_model(Classifier())


def test_columns_that_are_labelled_by_position_must_keep_their_order():
    table = pd.DataFrame(CODES)
    original = Regressor().fit(table, make_target("signed"))
    model = pickle.loads(pickle.dumps(import_model(original)))
    for rows in (table, CODES):
        assert_same(model, original, rows, tolerance=TOLERANCE)
    with pytest.raises(ValueError, match="Got 5 in place of 0"):
        model.predict(table.iloc[:, ::-1])


def test_labels_of_several_levels():
    table = X.set_axis(pd.MultiIndex.from_product([["mean", "max"], [1, 2, 3]]), axis=1)
    original = Regressor().fit(table, make_target("signed"))
    assert_same(import_model(original), original, table, tolerance=TOLERANCE)


def test_a_model_without_trees_is_refused():
    with pytest.raises(ValueError, match="Cannot import this XGBRegressor: it has no trees"):
        import_model(Regressor(n_estimators=0).fit(X, make_target("signed")))
