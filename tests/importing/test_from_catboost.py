"""An imported CatBoost model reaches the original's leaves, with or without names of categories."""

import functools
import json

import numpy as np
import pandas as pd
import pytest
from foreign_models import (
    CATEGORICAL,
    as_codes,
    as_words,
    assert_same,
    make_table,
    make_target,
    near_thresholds,
)
from numpy.testing import assert_allclose, assert_array_equal

from treelearn import export_sql, export_text, import_model, shap_values
from treelearn._data.city_hash import hash_integers, hash_texts

catboost = pytest.importorskip("catboost")
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
Classifier = functools.partial(catboost.CatBoostClassifier, 12, 0.5, **QUIET)
Regressor = functools.partial(catboost.CatBoostRegressor, 12, 0.5, **QUIET)
X = as_words(make_table()[0])
NEW = as_words(make_table(300, 1)[0])
NEW.loc[::7, "shop"], NEW.loc[::11, "side"], NEW.loc[::13, "floor"] = "SHOP 3", "", 7
NEW.loc[::9, "price"] = np.nan


def each_form(original, folder, table=X):
    """Yield the model as it is imported from the object and from each kind of file."""
    pool = catboost.Pool(table, cat_features=original.get_cat_feature_indices())
    original.save_model(folder / "model.cbm")
    original.save_model(folder / "hashes.json", format="json")
    original.save_model(folder / "names.json", format="json", pool=pool)
    yield import_model(original)
    yield import_model(original, X=table)
    for name in ("model.cbm", "hashes.json", "names.json"):
        yield import_model(folder / name)


@pytest.mark.parametrize(
    ("make", "target", "options"),
    [
        (Classifier, "words", {}),
        (Classifier, "three", {"nan_mode": "Max"}),
        (Classifier, "two", {"one_hot_max_size": 6, "depth": 3}),
        (Classifier, "two", {"grow_policy": "Depthwise", "min_data_in_leaf": 60}),
        (Classifier, "three", {"grow_policy": "Lossguide", "max_leaves": 7}),
        (Regressor, "signed", {"nan_mode": "Max", "depth": 9}),
        (Regressor, "signed", {"simple_ctr": ["Counter:Prior=0.5"], "one_hot_max_size": 0}),
        (Regressor, "signed", {"simple_ctr": "Buckets:TargetBorderCount=3"}),
        (Regressor, "signed", {"simple_ctr": "Borders:TargetBorderCount=4"}),
        (Regressor, "signed", {"simple_ctr": "BinarizedTargetMeanValue:TargetBorderCount=4"}),
    ],
)
def test_categories_are_exact(make, target, options, tmp_path):
    original = make(cat_features=CATEGORICAL, **options).fit(X, make_target(target))
    rows = pd.concat([X[:200], NEW], ignore_index=True)
    leaves = original.calc_leaf_indexes(rows, thread_count=1)
    for at, model in enumerate(each_form(original, tmp_path)):
        # CatBoost itself numbers the leaves anew when it reads nested trees from JSON.
        assert_same(model, original, rows, None if at > 2 and "grow_policy" in options else leaves)


def test_combinations_with_tests_are_exact(tmp_path):
    original = Regressor(cat_features=CATEGORICAL).set_params(iterations=200, learning_rate=0.1)
    original.fit(X, make_target("signed"))
    derived = import_model(original)._model.derived
    assert {part.test for each in derived for part in each.parts} >= {"hash", "equal", "above"}
    assert max(sum(part.test == "hash" for part in each.parts) for each in derived) > 1
    leaves = original.calc_leaf_indexes(NEW, thread_count=1)
    kinds = []
    for model in each_form(original, tmp_path):
        assert_same(model, original, NEW, leaves)
        kinds.append({each.kind for each in model._model.derived})
    assert kinds[1] == kinds[4] == {"lookup", "unlisted_lookup"}


@pytest.mark.parametrize(
    ("make", "target", "loss"),
    [
        (Classifier, "fraction", "CrossEntropy"),
        (Classifier, "three", "MultiClassOneVsAll"),
        (Classifier, "two", "MultiClass"),
        (Classifier, "flags", "MultiLogloss"),
        (Regressor, "amount", "Poisson"),
        (Regressor, "amount", "Tweedie:variance_power=1.5"),
        (Regressor, "amount", "RMSEWithUncertainty"),
        (Regressor, "amount", "MultiQuantile:alpha=0.2,0.8"),
        (Regressor, "amounts", "MultiRMSE"),
    ],
)
def test_losses_and_thresholds(make, target, loss, tmp_path):
    numbers = as_codes(make_table()[0])
    original = make(loss_function=loss, depth=3).set_params(learning_rate=0.1)
    original.fit(numbers, make_target(target))
    rows = near_thresholds(import_model(original), numbers)
    rows[::17, 0], rows[::19, 0], rows[::23, 2] = np.inf, -np.inf, np.nan
    for model in each_form(original, tmp_path, numbers):
        # CatBoost's exponential is an approximation.
        assert_same(model, original, rows, original.calc_leaf_indexes(rows, thread_count=1), 1e-7)


@pytest.mark.parametrize("labels", [[True, False], [2.5, -1.0], [7, 3], ["b", "a"]])
def test_labels_keep_their_type_and_order(labels, tmp_path):
    y = np.array(labels)[make_target("two")]
    names = {"class_names": labels} if labels[0] in (7, "b") else {}
    original = Classifier(depth=2, **names).fit(X[["size", "price"]], y)
    for model in each_form(original, tmp_path, X[["size", "price"]]):
        assert repr(model.classes_.tolist()) == repr(original.classes_.tolist())
        assert_array_equal(
            model.predict(NEW[["size", "price"]]), original.predict(NEW[["size", "price"]])
        )


def test_a_scaled_sum_of_models():
    fits = [Regressor(depth=at, cat_features=CATEGORICAL) for at in (1, 3)]
    summed = catboost.sum_models([each.fit(X, make_target("amount")) for each in fits], [0.3, 0.7])
    summed.set_scale_and_bias(2, [5])
    assert_same(import_model(summed), summed, NEW, summed.calc_leaf_indexes(NEW))


def test_shap_values_are_the_original_ones():
    numbers = as_codes(make_table()[0])
    original = Regressor().fit(numbers, make_target("signed"))
    expected = original.get_feature_importance(catboost.Pool(numbers[:20]), "ShapValues")
    found = shap_values(import_model(original), numbers[:20])
    assert_allclose(np.c_[found.values, found.base_values], expected, atol=1e-9)


def test_the_hash_is_catboosts_for_every_length(tmp_path):
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("abcxyz"), size)) for size in range(200)] + ["北京", "é" * 40]
    integers = [0, 7, -1, 10, 2**53 + 1, 2**63 - 1, -(2**63)]
    pool = catboost.Pool([[each] for each in texts + integers], np.arange(209), cat_features=[0])
    Regressor(depth=1).fit(pool).save_model(tmp_path / "model", format="json", pool=pool)
    listed = json.loads((tmp_path / "model").read_bytes())["features_info"]["cat_features_hash"]
    found = np.r_[hash_texts(texts), hash_integers(np.array(integers))].view(np.uint32).tolist()
    assert dict(zip(map(str, texts + integers), found, strict=True)) == {
        each["value"]: each["hash"] for each in listed
    }


def test_categories_that_share_a_hash_are_one():
    ids = np.arange(300_000)
    hashes = hash_integers(ids)
    order = np.argsort(hashes)
    at = np.flatnonzero(np.diff(hashes[order]) == 0)[0]
    first, second = order[at : at + 2]
    table = X.assign(
        floor=np.where(X.floor == 30, np.where(X.shop < "shop 4", first, second), X.floor)
    )
    original = Regressor(cat_features=CATEGORICAL).set_params(iterations=200, depth=3)
    original.fit(table, make_target("signed"))
    rows = table.replace({"floor": {first: second, second: first}})
    assert_same(import_model(original, X=table), original, rows, original.calc_leaf_indexes(rows))


@functools.cache
def fit_with_statistics():
    return Classifier(cat_features=CATEGORICAL).fit(X, make_target("two"))


def test_names_are_needed_only_to_show_and_export():
    original = fit_with_statistics()
    hashed, named = import_model(original), import_model(original, X=X)
    assert "CTR(shop" in "".join(export_text(hashed, tree=at) for at in range(12))
    assert "shop 15" in "".join(export_text(named, tree=at) for at in range(12))
    with pytest.raises(ValueError, match=r"only by their hashes.*X=X_train"):
        export_sql(hashed)
    with pytest.raises(ValueError, match="that X lacks"):
        import_model(original, X=X[X.shop != "shop 3"])


def test_a_category_may_have_any_type_that_spells_it():
    model = import_model(fit_with_statistics())
    expected = model.predict_proba(NEW)
    for dtype in (str, float, "category", object, "Int8"):
        assert_array_equal(model.predict_proba(NEW.astype({"floor": dtype})), expected)
    unseen, missing = (model.predict_proba(NEW.assign(shop=each)) for each in ("new", None))
    assert_array_equal(missing, unseen)
    with pytest.raises(ValueError, match=r"'floor'.*whole numbers.*0\.5"):
        model.predict(NEW.assign(floor=0.5))


def test_json_that_mixes_up_two_binnings_of_the_target_is_refused(tmp_path):
    ctrs = [f"Borders:TargetBorderCount={count}:Prior={count}" for count in (1, 4)]
    original = Regressor(cat_features=CATEGORICAL, simple_ctr=ctrs).fit(X, make_target("signed"))
    assert_same(import_model(original), original, NEW)
    original.save_model(tmp_path / "model", format="json")
    with pytest.raises(ValueError, match="format cbm"):
        import_model(tmp_path / "model")


def test_arrays_rankers_and_ignored_columns():
    rows, options = np.nan_to_num(as_codes(make_table()[0])).astype(int), {"ignored_features": [3]}
    original = catboost.CatBoostRanker(8, cat_features=[1, 3, 5], **options, **QUIET)
    original.fit(rows, make_target("three"), group_id=np.arange(len(rows)) // 10)
    for table in (None, rows):
        assert_same(import_model(original, X=table), original, rows + 1)


def test_what_cannot_be_matched_is_refused_by_name():
    y = make_target("two")
    with pytest.raises(ValueError, match="not fitted"):
        import_model(Classifier())
    tuned = fit_with_statistics().copy()
    tuned.set_probability_threshold(0.3)
    with pytest.raises(ValueError, match="probability threshold"):
        import_model(tuned)
    with pytest.raises(ValueError, match="classes_count"):
        import_model(Classifier(classes_count=5, depth=1).fit(X[["size"]], make_target("three")))
    reviews = pd.DataFrame({"review": np.where(y, "very good", "very bad")})
    with pytest.raises(ValueError, match="text_features"):
        import_model(Classifier(depth=1, text_features=["review"]).fit(reviews, y))


def test_categories_beyond_the_range_of_int64():
    table = X.assign(floor=np.uint64(2**64 - 1) - (X.floor + 5).to_numpy(np.uint64))
    original = Regressor(cat_features=CATEGORICAL).fit(table, make_target("signed"))
    for model in (import_model(original), import_model(original, X=table)):
        assert_same(model, original, table)
