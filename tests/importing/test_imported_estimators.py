"""An imported model explains, saves and exports as treelearn's own models do."""

import copy
import pickle

import engines
import imported_zoo
import numpy as np
import polars as pl
import pytest
from foreign_models import make_target
from imported_zoo import NAMED, NAMES, imported, new_rows
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator

import treelearn as tl


def predict_numbers(model, X):
    """Return a matrix of predictions or probabilities, with two columns for each label."""
    if not is_classifier(model):
        return model.predict(X).reshape(len(X), -1)
    found = model.predict_proba(X)
    return (
        found if model.predict(X).ndim == 1 else np.dstack([1 - found, found]).reshape(len(X), -1)
    )


@pytest.mark.parametrize("name", NAMES)
def test_a_stored_model_predicts_the_same(name, tmp_path):
    model = imported(name)
    X = new_rows(model)
    expected = predict_numbers(model, X)
    tl.save(model, tmp_path / "model")
    pickled = pickle.dumps(model)
    assert b"importing" not in pickled
    for restored in (tl.load(tmp_path / "model"), pickle.loads(pickled), copy.deepcopy(model)):
        assert_array_equal(predict_numbers(restored, X), expected)
        assert_array_equal(restored.apply(X), model.apply(X))
        assert repr(restored) == repr(model)


@pytest.mark.parametrize("name", NAMES)
def test_one_row_and_other_tables_give_the_same(name):
    model = imported(name)
    X, predictor = new_rows(model), tl.RowPredictor(model)
    method = "predict_proba" if is_classifier(model) else "predict"
    expected, rows = getattr(model, method)(X), X.to_dict("records")
    assert_allclose(list(map(getattr(predictor, method), rows)), expected, 1e-12)
    assert_array_equal(getattr(model, method)(pl.from_pandas(X)), expected)
    if is_classifier(model):
        assert_array_equal(list(map(predictor.predict, rows)), model.predict(X))


@pytest.mark.parametrize("name", NAMES)
def test_many_rows_on_several_threads_give_the_same(name):
    model = copy.copy(imported(name)).set_params(n_jobs=2)
    X = new_rows(model)
    rows = np.arange(20_000) % len(X)
    assert_array_equal(predict_numbers(model, X.iloc[rows]), predict_numbers(model, X)[rows])


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgresql"])
@pytest.mark.parametrize("name", NAMED)
def test_sql(name, dialect):
    model = imported(name)
    X = new_rows(model)
    query = tl.export_sql(model, table="t", dialect=dialect, probabilities=is_classifier(model))
    found = engines.run_query(dialect, query, X)
    is_probability = found.columns.str.startswith("prob")
    numbers = found.loc[:, is_probability] if is_classifier(model) else found
    assert_allclose(numbers.to_numpy(float), predict_numbers(model, X), 1e-9, 1e-12)
    if is_classifier(model):
        assert_array_equal(found.loc[:, ~is_probability].squeeze(), model.predict(X))


@pytest.mark.parametrize("name", NAMED)
def test_onnx(name):
    model = imported(name)
    X = new_rows(model)
    graph = tl.export_onnx(model)
    found = engines.run_graph(graph, tl.onnx_inputs(model, X))
    numbers = [each for key, each in found.items() if "prob" in key or not is_classifier(model)]
    assert_allclose(np.column_stack(numbers), predict_numbers(model, X), 1e-9, 1e-12)


@pytest.mark.parametrize("name", NAMES)
def test_shap_values_add_up_to_the_raw_scores(name):
    model = imported(name)
    X = new_rows(model)
    found = tl.shap_values(model, X)
    totals = (found.values.sum(axis=1) + found.base_values).reshape(len(X), -1)
    assert_allclose(totals, model._predict_raw(X), atol=1e-9)
    assert found.values.shape[1] == len(model.feature_importances_) == X.shape[1]


@pytest.mark.parametrize("name", NAMES)
def test_every_tree_can_be_read(name):
    model = imported(name)
    trees = range(model._model.forest.n_trees)
    texts = [write(model, tree=at) for at in trees for write in (tl.export_text, tl.export_rules)]
    assert "size" in "".join(texts)
    assert tl.export_graphviz(model).startswith("digraph")
    assert model.library_ in str(tl.describe(model))


def test_only_xgboost_tells_an_unseen_category_from_a_missing_one():
    assert "counts as missing" in tl.export_text(imported("lightgbm"))
    text = tl.export_text(imported("xgboost"))
    assert "(unseen)" in text
    assert "counts as missing" not in text


def test_a_test_of_xgboost_is_printed_as_it_decides():
    xgboost = pytest.importorskip("xgboost")
    original = xgboost.XGBRegressor(n_estimators=1, learning_rate=1, reg_lambda=0)
    text = tl.export_text(tl.import_model(original.fit([[2], [3]], [0, 2])))
    assert "x0 < 3: -1 (50% of the weight)" in text
    assert "x0 >= 3 or missing: +1" in text


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "histogram"])
def test_the_rules_of_a_tree_hold_for_its_rows(name):
    model = imported(name)
    X = imported_zoo.X.astype(object).where(imported_zoo.X.notna(), None)

    def holds(row, column, above, at_most, levels, missing):
        if (cell := row[column]) is None:
            return missing
        if levels is not None:
            return cell in levels
        return (above is None or cell > above) and (at_most is None or cell <= at_most)

    rules = tl.export_rules(model, as_records=True)
    applying = [
        [at for at, rule in enumerate(rules) if all(holds(row, **c) for c in rule["conditions"])]
        for row in X.to_dict("records")
    ]
    leaves = model.apply(X)[:, 0].tolist()
    assert {len(each) for each in applying} == {1}
    assert len(set(zip(map(tuple, applying), leaves, strict=True))) == len(set(leaves)) > 2


@pytest.mark.parametrize(("name", "shown"), [("xgboost", "(unseen)"), ("catboost-hashed", "#")])
def test_the_effect_of_a_column_with_categories_that_have_no_name(name, shown):
    model = imported(name)
    axes = tl.plot_dependence(model, new_rows(model), "shop")
    assert any(each.get_text().startswith(shown) for each in axes.get_xticklabels())


def test_a_model_that_is_not_imported_gets_advice():
    with pytest.raises(ValueError, match=r"import_model\(model\)"):
        tl.export_text(imported_zoo.original("forest"))


def test_an_imported_model_is_used_as_it_is_and_never_trained():
    model, X, y = imported("lightgbm"), imported_zoo.X, make_target("words")
    with pytest.raises(TypeError, match="FrozenEstimator"):
        model.fit(X, y)
    with pytest.raises(NotFittedError, match="import_model"):
        clone(model).predict(X)
    assert model.score(X, y) > 0.7
    assert CalibratedClassifierCV(FrozenEstimator(model)).fit(X, y).score(X, y) > 0.7
    assert not hasattr(imported("forest"), "decision_function")


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "catboost-hashed", "histogram"])
def test_a_table_of_other_columns_is_refused(name):
    model = imported(name)
    X = new_rows(model)
    for wrong in (X.iloc[:, ::-1], X.iloc[:, 1:]):
        with pytest.raises(ValueError, match="feature names should match"):
            model.predict(wrong)
    with pytest.raises(ValueError, match=r"column 'price'.*'cheap'"):
        model.predict(X.assign(price="cheap"))
    with pytest.raises(ValueError, match="n_jobs"):
        copy.copy(model).set_params(n_jobs=0).predict(X)


@pytest.mark.parametrize(
    ("key", "value"), [("_leaf_numbers", np.zeros(2, np.int32)), ("library_", None)]
)
def test_a_damaged_saved_model_is_refused(key, value, tmp_path):
    model = copy.copy(imported("forest"))
    setattr(model, key, value)
    tl.save(model, tmp_path / "model")
    with pytest.raises(ValueError, match="not a valid treelearn model"):
        tl.load(tmp_path / "model")
