"""IsolationForest behaves as scikit-learn's does, and knows what is abnormal in a raw table."""

import copy
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.ensemble
from engines import run_graph, run_query
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import treelearn as tl
from treelearn._train.isolation import growing


def make(**parameters):
    return tl.IsolationForest(**{"random_state": 0, "n_jobs": 1} | parameters)


def scores(X, new=None, sample_weight=None, **parameters):
    model = make(**parameters).fit(X, sample_weight=sample_weight)
    return model.score_samples(X if new is None else new)


def make_numbers(n_rows=600, n_columns=3, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, n_columns))


def make_table(n_rows=1500, n_numbers=3, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(make_numbers(n_rows, n_numbers, seed + 1)).add_prefix("n")
    return X.assign(
        shop=rng.choice(list("abcd"), n_rows),
        plan=rng.choice(["free", "pro", None], n_rows),
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, n_rows), unit="D"),
    )


@parametrize_with_checks([tl.IsolationForest()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_column_names_are_consistent():
    check_dataframe_column_names_consistency("IsolationForest", make())


def test_it_has_the_parameters_of_scikit_learn():
    ours, theirs = (
        tl.IsolationForest().get_params(),
        sklearn.ensemble.IsolationForest().get_params(),
    )
    assert ours == theirs | {"n_jobs": -1, "categorical_features": "from_dtype"}


def test_it_has_the_fitted_attributes_of_scikit_learn():
    X = make_numbers(20)
    peer, model = sklearn.ensemble.IsolationForest(n_estimators=1).fit(X), make().fit(X)
    names = [name for name in vars(peer) if name.endswith("_")]
    assert [name for name in names if not hasattr(model, name)] == []
    assert not any(hasattr(make(), name) for name in names)


@pytest.mark.parametrize("options", [{}, {"max_samples": 0.1, "max_features": 2}], ids=str)
def test_many_trees_give_the_scores_of_scikit_learn(options):
    X = np.c_[np.exp(make_numbers(400, 2)), np.arange(400) % 9 == 0]
    peer = sklearn.ensemble.IsolationForest(n_estimators=400, random_state=0, **options).fit(X)
    errors = scores(X, n_estimators=1000, **options) - peer.score_samples(X)
    assert abs(errors.mean()) < 0.005
    assert abs(errors).max() < 0.025


@pytest.mark.parametrize("name", ["cardio", "vowels"])
def test_real_anomalies_are_found_as_well_as_by_scikit_learn(name):
    if "TREELEARN_DATA" not in os.environ:
        pytest.skip("TREELEARN_DATA is not set")
    X = pd.read_parquet(Path(os.environ["TREELEARN_DATA"], "tasks", f"anomaly-{name}.parquet"))
    is_normal = X.pop("target") == 0
    peer = sklearn.ensemble.IsolationForest(n_estimators=300, random_state=0).fit(X)
    found = roc_auc_score(is_normal, scores(X, n_estimators=1000))
    assert found > roc_auc_score(is_normal, peer.score_samples(X)) - 0.02


@pytest.mark.parametrize("n_rows", [1, 2, 3, 100, 999])
def test_equal_rows_are_all_normal(n_rows):
    model = make().fit(np.ones((n_rows, 2)))
    assert model.score_samples([[1, 1], [9, -9]]).tolist() == [-0.5, -0.5]
    assert model.predict([[1, 1]]).tolist() == [1]


def test_the_sizes_of_the_draws():
    X = make_numbers()
    for max_samples, expected in [("auto", 256), (0.25, 150), (7, 7), (1e-9, 1)]:
        model = make(n_estimators=2, max_samples=max_samples, max_features=0.7).fit(X)
        assert model.max_samples_ == len(set(model.estimators_samples_[1])) == expected
        assert len(set(model.estimators_features_[1])) == 2
    with pytest.warns(UserWarning, match="max_samples will be set to n_samples"):
        assert make(n_estimators=1, max_samples=601).fit(X).max_samples_ == 600
    assert len(set(make(bootstrap=True).fit(X).estimators_samples_[0])) < 240


@pytest.mark.parametrize(
    "bad",
    [{"max_features": 4}, {"contamination": 0.6}, {"max_samples": 1.5}, {"n_estimators": 0}],
    ids=str,
)
def test_a_bad_parameter_is_named_and_leaves_no_model(bad):
    model = make(**bad)
    with pytest.raises(ValueError, match=next(iter(bad))):
        model.fit(make_numbers())
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("n_numbers", [2, 60])
@pytest.mark.parametrize(
    "change",
    [{"shop": "new"}, {"plan": "new"}, {"shop": None}, {"n0": np.nan}, {"day": pd.NaT}],
    ids=str,
)
def test_a_cell_that_training_never_had_makes_an_outlier(n_numbers, change):
    model, X = (
        make(contamination=0.01).fit(make_table(1500, n_numbers)),
        make_table(200, n_numbers, 5),
    )
    assert (model.predict(X.assign(**change)) == -1).all()
    result = tl.shap_values(model, X[:20].assign(**change))
    assert set(X.columns[result.values.argmin(axis=1)]) == change.keys()


def test_a_usual_missing_value_is_normal():
    X = make_table().assign(n0=lambda X: X.n0.where(X.index % 3 > 0))
    found = scores(X)
    for column in ("n0", "plan"):
        assert roc_auc_score(X[column].notna(), found) < 0.62


def test_outliers_with_a_first_missing_value_keep_their_order():
    X = make_numbers()
    assert (np.diff(scores(X, [[np.nan, 4, 4], [np.nan, 0, 0], [0, 0, 0]])) > 0.01).all()


@pytest.mark.parametrize("n_shops", [2, 10, 200])
@pytest.mark.parametrize("dtype", ["str", "category", "ordered"])
def test_a_rare_category_is_abnormal(n_shops, dtype):
    X = make_table(8000)
    is_rare = X.index < 6
    X["shop"] = np.where(is_rare, "s1 rare", [f"s{at % n_shops}" for at in X.index])
    if dtype != "str":
        X["shop"] = pd.Categorical(X.shop, ordered=dtype == "ordered")
    assert roc_auc_score(~is_rare, scores(X)) > 0.97


def test_a_new_combination_of_usual_categories_is_abnormal():
    X = make_table(n_numbers=1)[["n0", "shop"]]
    new = X.assign(currency=X.shop.map({"a": "A", "b": "A", "c": "C", "d": "C"}))
    mixed = pd.concat([new, new.assign(currency=new.currency.map({"A": "C", "C": "A"}))])
    assert roc_auc_score(np.arange(3000) < 1500, scores(new, mixed)) > 0.9


@pytest.mark.parametrize("column", ["identifier", "long tail"])
def test_a_column_of_many_new_categories_hides_no_outlier(column):
    X, rng = pd.DataFrame(make_numbers(4000, 4)).add_prefix("n"), np.random.default_rng(1)
    is_outlier = X.index % 50 == 0
    X[is_outlier] = 3 * np.sign(X[is_outlier])
    codes = X.index if column == "identifier" else rng.zipf(1.3, 4000)
    X["customer"] = [f"c{code}" for code in codes]
    assert roc_auc_score(~is_outlier[2000:], scores(X[:2000], X[2000:])) > 0.99


def test_the_scale_and_the_container_do_not_matter():
    X = make_numbers().round(2) * (make_numbers(seed=1) > 0)
    expected = scores(X)
    frozen = np.asfortranarray(X)
    frozen.flags.writeable = False
    for same in (X * 2.0**-200, X * 2.0**1022, frozen, X.tolist(), pl.DataFrame(X), X.astype(str)):
        assert_array_equal(scores(same), expected)
    assert_allclose(scores(X + 1.7e9), expected, atol=1e-3)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("options", [{}, {"max_features": 0.5, "categorical_features": [0, 1]}])
def test_sparse_equals_dense(form, options):
    X = make_numbers(300, 40).round() * (make_numbers(300, 40, 1) > 1.7)
    X[::70, 2] = np.nan
    new = np.r_[X, [np.r_[7, np.nan, np.zeros(38)]]]
    assert_array_equal(scores(form(X), form(new), **options), scores(X, new, **options))


def test_infinities_are_the_most_abnormal_values():
    X = make_numbers(200)
    X[:2, 0] = np.inf, -np.inf
    assert set(scores(X).argsort()[:2]) == {0, 1}


def test_counts_equal_copies():
    X, counts = make_table(400), np.arange(400) % 4
    copies = X.loc[X.index.repeat(counts)]
    weighted = make(contamination=0.1).fit(X, sample_weight=counts)
    repeated = make(contamination=0.1).fit(copies)
    assert_array_equal(
        weighted.decision_function(X).round(12), repeated.decision_function(X).round(12)
    )
    assert_array_equal(
        weighted.estimators_samples_[3], copies.index[repeated.estimators_samples_[3]]
    )


def test_rows_are_drawn_in_proportion_to_relative_weights():
    X, weights = make_numbers(200), np.repeat([0.1, 0.3], 100)
    drawn = np.array(make().fit(X, sample_weight=weights).estimators_samples_)
    assert np.mean(drawn < 100) == pytest.approx(0.25, abs=0.01)
    assert_array_equal(scores(X, sample_weight=weights * 1e-8), scores(X, sample_weight=weights))


def test_threads_and_jobs_change_nothing(monkeypatch, capsys):
    X = make_table()
    expected = scores(X)
    monkeypatch.setattr(growing, "_ROWS_PER_JOB", 7000)
    assert_array_equal(scores(X, n_jobs=3, verbose=1), expected)
    assert "100/100" in capsys.readouterr().err


def test_a_warm_start_equals_one_fit():
    X = make_table()
    model = pickle.loads(pickle.dumps(make(n_estimators=30, warm_start=True).fit(X)))
    assert_array_equal(model.set_params(n_estimators=100).fit(X).score_samples(X), scores(X))
    assert len(model._model.derived) == 1
    with pytest.warns(UserWarning, match="adds no trees"):
        assert np.mean(model.set_params(contamination=0.2).fit_predict(X) == -1) == 0.2
    with pytest.raises(ValueError, match="at least the 100"):
        model.set_params(n_estimators=99).fit(X)


def test_a_warm_start_learns_from_new_rows():
    X, later = make_table(), make_table(60, seed=1).assign(shop="new", n0=np.nan)
    model = make(n_estimators=10, warm_start=True).fit(X)
    before = model.score_samples(later)
    after = model.set_params(n_estimators=200).fit(later).score_samples(later)
    assert before.max() < -0.8 < -0.55 < after.mean()
    assert [len(rows) for rows in model.estimators_samples_[9:11]] == [256, 60]


def test_shap_values_add_up_to_the_mean_path_and_name_the_cause():
    X = make_table()
    model, new = make().fit(X), X[:30].assign(n1=9.0)
    result = tl.shap_values(model, new)
    paths = result.base_values + result.values.sum(axis=1)
    assert_allclose(-(2 ** (-paths / 10.244770920119917)), model.score_samples(new))
    assert (result.values.argmin(axis=1) == 1).all()


def test_the_trees_of_plain_numbers_have_the_arrays_of_scikit_learn():
    X = make_numbers()
    model = make(n_estimators=5).fit(X)
    paths = np.mean([tree.predict(X) for tree in model.estimators_], axis=0)
    assert_allclose(-(2 ** (-paths / 10.244770920119917)), model.score_samples(X))
    assert model[0].tree_.max_depth == 8
    assert model[0].tree_.n_node_samples[0] == 256
    assert make().fit(np.ones((3, 2)))[0].tree_.node_count == 1


def test_importances_favour_a_column_with_outliers():
    X = np.random.default_rng(0).random((600, 3))
    X[::30, 1] *= 100
    assert make().fit(X).feature_importances_.argmax() == 1


@pytest.fixture(scope="module")
def tied():
    """Return a model whose offset is the score of many rows, and rows of every kind."""
    X = make_table(900)[["shop", "plan"]].assign(size=np.arange(900) % 2 * 1.5)
    model = make(n_estimators=9, contamination=0.4).fit(X)
    new = [X[:60], X[:3].assign(shop="new"), X[:3].assign(plan="new"), X[:3].assign(size=np.nan)]
    new = pd.concat(new, ignore_index=True)
    assert (model.decision_function(new) == 0).any()
    return model, new


@pytest.mark.parametrize("export", ["sqlite", "duckdb", "postgresql", "onnx", "row"])
@pytest.mark.parametrize("offset", [None, -0.7, 0])
def test_exports_give_the_score_and_the_decision(tied, export, offset):
    model, X = copy.copy(tied[0]), tied[1]
    model.offset_ = model.offset_ if offset is None else offset
    if export == "onnx":
        found = run_graph(tl.export_onnx(model), tl.onnx_inputs(model, X))
    elif export == "row":
        predictor, rows = tl.RowPredictor(model), X.to_dict("records")
        found = {"prediction": list(map(predictor.predict, rows))}
        found["score"] = list(map(predictor.score_samples, rows))
    else:
        found = run_query(export, tl.export_sql(model, "t", export), X)
    assert np.asarray(found["prediction"]).dtype.kind == "i"
    assert_array_equal(found["prediction"], model.predict(X))
    assert_allclose(found["score"], model.score_samples(X), rtol=1e-12)


def test_a_tree_is_shown_with_its_meaning(tied):
    text = tl.export_text(tied[0])
    assert "rarity of the row > 0.5" in text
    assert "path lengths" in text
    assert "counts as missing" not in text
    assert "(0 rows)" in tl.export_graphviz(tied[0]).replace("\\n", " ")
    assert "offset_" in str(tl.describe(tied[0]))


@pytest.mark.parametrize("key", ["points", "n_codes", "means"])
def test_a_damaged_rarity_is_refused(tied, key, tmp_path):
    model = copy.deepcopy(tied[0])
    (rarity,) = model._model.derived
    object.__setattr__(rarity, key, getattr(rarity, key)[:-1])
    tl.save(model, tmp_path / "model")
    with pytest.raises(ValueError, match="rarity"):
        tl.load(tmp_path / "model")
