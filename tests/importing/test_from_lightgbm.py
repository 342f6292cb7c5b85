"""An imported LightGBM model reaches the original's leaves, and agrees with it."""

import functools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from foreign_models import as_codes, assert_same, make_table, make_target, near_thresholds
from numpy.testing import assert_allclose, assert_array_equal

from treelearn import import_model, shap_values

lightgbm = pytest.importorskip("lightgbm")
SMALL = {"n_estimators": 6, "num_leaves": 12, "min_child_samples": 5, "min_data_per_group": 5}
Classifier = functools.partial(lightgbm.LGBMClassifier, **SMALL, n_jobs=1, verbose=-1)
Regressor = functools.partial(lightgbm.LGBMRegressor, **SMALL, n_jobs=1, verbose=-1)
X, NEW = make_table()[0], make_table(300, 1)[0]
NEW = NEW.assign(
    shop=NEW.shop.cat.rename_categories({"shop 3": "SHOP 3"}), price=NEW.price.mask(NEW.visits == 1)
)
CODES = as_codes(X)

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")


def compare(original, rows, **options):
    model = import_model(original, **options)
    assert_same(model, original, rows, original.predict(rows, pred_leaf=True))
    return model


@pytest.mark.parametrize(
    ("make", "target", "options"),
    [
        (Classifier, "two", {"is_unbalance": True}),
        (Classifier, "two", {"sigmoid": 0.7, "boosting_type": "dart"}),
        (Classifier, "three", {"max_cat_to_onehot": 10}),
        (Classifier, "three", {"objective": "multiclassova", "sigmoid": 2}),
        (Classifier, "three", {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}),
        (Regressor, "signed", {"reg_sqrt": True}),
        (Regressor, "signed", {"min_child_samples": 400}),
        (Regressor, "signed", {"objective": "quantile", "use_missing": False}),
        (Regressor, "amount", {"objective": "poisson"}),
        (Regressor, "amount", {"objective": "tweedie"}),
        (Regressor, "fraction", {"objective": "cross_entropy"}),
        (Regressor, "fraction", {"objective": "cross_entropy_lambda"}),
        (Regressor, "signed", {"objective": lambda y, raw: (raw - y, np.ones(len(y)))}),
    ],
)
def test_objectives_and_boosters(make, target, options, tmp_path):
    original = make(**options).fit(X, make_target(target))
    compare(original, NEW)
    original.booster_.save_model(tmp_path / "model.txt")
    windows = (tmp_path / "model.txt").read_bytes().replace(b"\n", b"\r\n")
    for source in (original.booster_, tmp_path / "model.txt", windows):
        assert_same(import_model(source), original, NEW)


@pytest.mark.parametrize("options", [{}, {"zero_as_missing": True}, {"use_missing": False}])
def test_thresholds_zeros_and_odd_codes(options):
    original = Regressor(**options).fit(CODES, make_target("signed"), categorical_feature=[1, 5])
    rows = near_thresholds(import_model(original), CODES)
    rows[:70, 1] = np.resize([-1, -0.5, 2.7, 8, 100, 1e6, 2 - 1e-12], 70)
    odd = [0, 1e-36, -1e-36, 1e-34, -1e-34, np.nan, np.inf, -np.inf]
    rows[100:300, ::2] = np.random.default_rng(0).choice(odd, (200, 3))
    compare(original, rows)
    # LightGBM takes a tiny number as 0 only in a dense table.
    compare(original, scipy.sparse.csr_matrix(np.where(np.abs(rows) < 2e-35, 0, rows)))


def test_an_array_of_integers_is_rounded_to_float32():
    rows = 2**24 + np.arange(400)[:, None] % 8
    original = Regressor().fit(rows.astype(float), rows[:, 0] % 2)
    model = compare(original, rows)
    assert (model.predict(rows) != model.predict(rows.astype(float))).any()


def test_only_the_wrapper_has_the_labels():
    original = Classifier().fit(X, make_target("words"))
    assert compare(original, NEW).classes_.tolist() == ["it's high", "低"]
    assert import_model(original.booster_).classes_.tolist() == [0, 1]


def test_early_stopping_and_spaces_in_names():
    table, y = X.rename(columns={"size": "room size"}), make_target("two")
    original = Classifier(n_estimators=40, learning_rate=1)
    stopping = [lightgbm.early_stopping(2, verbose=False)]
    original.fit(table[:300], y[:300], eval_X=table[300:], eval_y=y[300:], callbacks=stopping)
    assert compare(original, table).feature_names_in_[0] == "room_size"
    assert compare(original, table, X=table).feature_names_in_[0] == "room size"


def test_each_list_of_categories_finds_its_column():
    grade = pd.Categorical.from_codes(X.visits, list("edcba"), ordered=True)
    unused = pd.Categorical(["a"] * len(X), ["a", "b"])
    change = (X.price > 0.5) * 2 - 1
    table = X.assign(visits=grade, price=change).assign(unused=unused)[
        ["unused", "price", *X.columns.drop("price")]
    ]
    original = Regressor().fit(table, make_target("signed"))
    model = compare(original, table)
    assert_array_equal(model.apply(table.astype(object)), model.apply(table))


def test_an_ambiguous_list_needs_the_table():
    grade = pd.Categorical.from_codes(X.visits[::-1], list("edcba"), ordered=True)
    table = pd.DataFrame({"visits": X.visits, "grade": grade})
    original = Regressor().fit(table, make_target("signed"))
    with pytest.raises(ValueError, match="which of its columns had a categorical type"):
        import_model(original)
    compare(original, table, X=table[:1])
    with pytest.raises(ValueError, match="1 columns of a categorical type, and X has 0"):
        import_model(original, X=table.astype(str))
    with pytest.raises(ValueError, match="2 columns, but X has 6"):
        import_model(original, X=X)


def test_a_categorical_type_in_a_numeric_column_is_refused():
    model = import_model(Regressor().fit(X, make_target("signed")))
    with pytest.raises(ValueError, match=r"'visits'.*categorical type"):
        model.predict(X.astype({"visits": "category"}))


def test_shap_values_and_importances_are_the_original_ones():
    original = Classifier(importance_type="gain").fit(X, make_target("two"))
    model = import_model(original)
    found, expected = shap_values(model, NEW[:30]), original.predict(NEW[:30], pred_contrib=True)
    assert_allclose(np.c_[found.values, found.base_values], expected, atol=1e-12)
    gains = original.feature_importances_
    assert_allclose(model.feature_importances_, gains / gains.sum(), 1e-5)


def test_a_ranker():
    ranker = lightgbm.LGBMRanker(**SMALL, n_jobs=1, verbose=-1)
    compare(ranker.fit(X, make_target("three"), group=[10] * 50), NEW)


def test_what_cannot_be_matched_is_refused_by_name():
    with pytest.raises(ValueError, match="linear_tree"):
        import_model(Regressor(linear_tree=True).fit(X, make_target("signed")))
    custom = Classifier(objective=lambda y, raw: (raw - y, np.ones(len(y))))
    with pytest.raises(ValueError, match="no probabilities"):
        import_model(custom.fit(X, make_target("two")))


def test_a_list_is_not_given_to_a_column_only_because_its_codes_fill_the_list():
    floor = X.floor.cat.remove_categories(0)
    table = pd.DataFrame({"visits": X.visits, "floor": floor.cat.add_categories(99)})
    original = Regressor().fit(table, make_target("signed"), categorical_feature=[0, 1])
    with pytest.raises(ValueError, match="which of its columns had a categorical type"):
        import_model(original)
    compare(original, table, X=table[:1])


def test_a_categorical_type_in_a_column_of_codes_is_refused():
    table = X.assign(visits=X.visits * 10)
    names = ["shop", "visits", "side", "floor"]
    original = Regressor().fit(table, make_target("signed"), categorical_feature=names)
    model = compare(original, table, X=table)
    with pytest.raises(ValueError, match=r"'visits'.*categorical type"):
        model.predict(table.astype({"visits": "category"}))


def test_a_model_in_a_str_is_not_taken_for_a_path():
    text = Regressor().fit(CODES, make_target("signed")).booster_.model_to_string()
    with pytest.raises(ValueError, match=r"^A str is taken as a path.*encode\(\)\.$"):
        import_model(text)
    assert import_model(text.encode()).library_ == "LightGBM"
