"""Kinds of derived column, and a link, that exist only here work in every consumer of a model."""

import functools
import pickle
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from engines import run_graph, run_query
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import treelearn as tl
from treelearn._data.table import DenseTable
from treelearn._model import links
from treelearn._model.features import derived as registry
from treelearn._model.features.derived import (
    DerivedColumns,
    derive_columns,
    list_sources,
    register_derived_columns,
)
from treelearn._model.features.lookups import Categories, Lookup, Part
from treelearn._model.terms import MISSING, apply, case, gather
from treelearn.export.sql._dialects import DIALECTS


@register_derived_columns
@dataclass(frozen=True)
class Product(DerivedColumns):
    """The product of two numeric columns. It defines only what every kind must."""

    kind = "product"
    sources: tuple[int, int]

    def transform(self, table):
        with np.errstate(invalid="ignore"):
            return [table.column(self.sources[0]) * table.column(self.sources[1])]

    def terms(self, inputs):
        return [inputs[0] * inputs[1]]

    def to_state(self):
        return {"sources": list(self.sources)}

    @classmethod
    def from_state(cls, state):
        return cls(tuple(state["sources"]))


@register_derived_columns
class Mixed(Product):
    """Three columns whose operations treat a missing value differently from engine to engine."""

    kind = "mixed"
    n_columns = 3

    def transform(self, table):
        a, b = map(table.column, self.sources)
        return [np.maximum(a, b), np.exp(np.minimum(a, 2.0)), np.where(a > b, a, np.nan)]

    def terms(self, inputs):
        a, b = inputs
        return [
            gather("greatest", inputs),
            apply("exp", gather("least", [a, 2.0])),
            case([(apply("greater", a, b), a)], MISSING),
        ]


SHOP = Part(2, 5)
DERIVED = (
    Product((0, 1)),
    Lookup(Categories((SHOP,), None), np.array([[0.5, 3, 1, 2, 0, 0.5]]), None),
    Mixed((1, 0)),
    Lookup(
        Categories((Part(0, 3, np.array([0.0])), SHOP), np.array([6, 7, 12, 13])),
        np.array([[1.0, 2, 3, 4, 0]]),
        None,
    ),
)


def make_table(seed, n_rows=400):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n_rows))
    X = pd.DataFrame({"a": a, "b": b, "shop": rng.choice(list("pqrs"), n_rows), "unused": 0.0})
    return X.mask(rng.random(X.shape) < 0.15)


def new_rows():
    X = make_table(1, 100)
    X.loc[:2, ["a", "b"]] = [[np.inf, 0], [0, -np.inf], [np.inf, -1]]
    return X


def widen(model, X, derived):
    """Return the derived columns of X as a matrix."""
    table = derive_columns(model._model.schema.read(X), derived)
    return np.column_stack([table.column(at) for at in range(X.shape[1], table.n_columns)])


@functools.cache
def fit(name):
    """Return a model with derived columns, and the plain model from which its trees were taken.

    The plain model is fitted on constant own columns and then on the derived ones, so that its
    trees test only derived columns.
    """
    make = {
        "cart": lambda: tl.CARTRegressor(min_samples_leaf=5, random_state=0),
        "boosted": lambda: tl.GBDTClassifier(6, max_depth=4, random_state=0),
        "c50": lambda: tl.C50Classifier(),
    }[name]
    X = make_table(0)
    model = make().fit(X, X.index % 2)
    columns = widen(model, X, DERIVED)
    y = np.nan_to_num(columns, nan=1.5) @ [2, 1, 1, 1, 1, 1]
    y = y if name == "cart" else (y > np.median(y)).astype(int)
    plain = make().fit(np.c_[np.zeros(X.shape), columns], y)
    model._model = replace(plain._model, schema=model._model.schema, derived=DERIVED)
    return model, plain


def predict(model, X):
    return model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)


each_model = pytest.mark.parametrize("name", ["cart", "boosted", "c50"])


@each_model
def test_predict_gives_the_trees_the_derived_columns(name):
    (model, plain), X = fit(name), new_rows()
    expected = predict(plain, np.c_[np.zeros(X.shape), widen(model, X, DERIVED)])
    assert_array_equal(predict(model, X), expected)
    assert_array_equal(predict(model, X[:5]), expected[:5])


def test_the_trees_test_every_derived_column_and_send_missing_values_both_ways():
    forest = fit("cart")[0]._model.forest
    assert set(forest.column[~forest.is_leaf]) == set(range(4, 10))
    assert set(forest.missing_child[forest.column == 4]) == {0, 1}


def test_a_sparse_table_gets_the_same_columns():
    X = new_rows()[["a", "b"]].to_numpy()
    model = tl.CARTRegressor().fit(X, range(len(X)))
    assert_array_equal(widen(model, csr_array(X), DERIVED[::2]), widen(model, X, DERIVED[::2]))


@each_model
def test_one_row(name):
    model, X = fit(name)[0], new_rows()
    predictor = tl.RowPredictor(model)
    call = predictor.predict if name == "cart" else lambda row: predictor.predict_proba(row)[1]
    assert_allclose(list(map(call, X.to_dict("records"))), predict(model, X), rtol=1e-12)


@each_model
@pytest.mark.parametrize("dialect", DIALECTS)
def test_sql(name, dialect):
    model, X = fit(name)[0], new_rows()
    query = tl.export_sql(model, "t", dialect, probabilities=name != "cart")
    assert_allclose(run_query(dialect, query, X).iloc[:, -1], predict(model, X), rtol=1e-9)


@each_model
def test_onnx(name):
    model, X = fit(name)[0], new_rows()
    outputs = run_graph(tl.export_onnx(model), X)
    found = outputs["prediction"] if name == "cart" else outputs["probabilities"][:, 1]
    assert_allclose(found, predict(model, X), rtol=1e-9)


@each_model
def test_shap_values_and_importances_go_to_the_sources(name):
    (model, plain), X = fit(name), new_rows()
    result = tl.shap_values(model, X)
    method = {"cart": "predict", "boosted": "decision_function", "c50": "predict_proba"}[name]
    assert_allclose(result.values.sum(1) + result.base_values, getattr(model, method)(X), atol=1e-9)
    assert result.values[:, 1].any()
    assert not result.values[:, 3].any()
    product, shop, *mixed, pair = plain.feature_importances_[4:]
    half = (product + sum(mixed)) / 2
    assert_allclose(model.feature_importances_, [half + pair / 2, half, shop + pair / 2, 0])


def test_text_and_pictures_name_the_derived_columns():
    model = fit("cart")[0]
    text = tl.export_text(model)
    for expected in ("product(a, b) <= ", "mixed(b, a)[2] ", "shop = ", "(a, shop) "):
        assert expected in text
    assert "product(a, b)" in tl.export_graphviz(model)
    assert any("product(a, b)" in each.get_text() for each in tl.plot_tree(model).texts)
    pyplot.close("all")
    records = tl.export_rules(model, as_records=True)
    assert "product(a, b)" in {each["column"] for rule in records for each in rule["conditions"]}
    report = str(tl.describe(model))
    assert "derived columns  product(a, b), mixed(b, a)[0]," in report
    assert "mean targets of  shop, a + shop" in report


def test_a_stored_model_keeps_its_derived_columns(tmp_path, monkeypatch):
    model, X, path = fit("boosted")[0], new_rows(), tmp_path / "model.treelearn"
    kinds = [entry.get("kind") for entry in model._model.to_state()["lookups"]]
    assert kinds == ["product", None, "mixed", None]
    tl.save(model, path)
    for copy in (tl.load(path), pickle.loads(pickle.dumps(model))):
        assert_array_equal(predict(copy, X), predict(model, X))
    monkeypatch.delitem(registry._KINDS, "product")
    with pytest.raises(ValueError, match="derived column 'product' is unknown"):
        tl.load(path)


def with_model(estimator, **changes):
    copy = pickle.loads(pickle.dumps(estimator))
    copy._model = replace(copy._model, **changes)
    return copy


@pytest.mark.parametrize("sources", [(0, 4), (-1, 0), (1, 1), ()])
def test_unsound_sources_are_refused_on_load(sources, tmp_path):
    tl.save(with_model(fit("cart")[0], derived=(Product(sources), *DERIVED[1:])), tmp_path / "m")
    with pytest.raises(ValueError, match="the sources of a derived column"):
        tl.load(tmp_path / "m")


def test_arithmetic_on_categories_is_not_exported():
    model = with_model(fit("cart")[0], derived=(Product((0, 2)), *DERIVED[1:]))
    with pytest.raises(ValueError, match="arithmetic on column 'shop'"):
        tl.export_sql(model)


def test_columns_of_the_wrong_shape_are_refused(monkeypatch):
    monkeypatch.setattr(Product, "transform", lambda self, table: [np.zeros(1)])
    with pytest.raises(ValueError, match=r"1 column.* of 100 values"):
        fit("cart")[0].predict(new_rows())


def test_a_derived_column_stands_for_its_first_categorical_source_or_its_first():
    sources = list_sources(fit("cart")[0]._model.schema, DERIVED)
    assert sources.tolist() == [0, 1, 2, 3, 0, 2, 1, 1, 1, 2]


def test_lookups_read_a_column_once_even_with_other_kinds_between_them(monkeypatch):
    table, read, reads = fit("cart")[0]._model.schema.read(new_rows()), DenseTable.column, []
    monkeypatch.setattr(DenseTable, "column", lambda self, at: reads.append(at) or read(self, at))
    derive_columns(table, DERIVED)
    assert reads.count(2) == 1


class SquaresLink(links.Link):
    """Each class's probability is in proportion to the square of its score."""

    name = "squares"

    def apply(self, scores):
        return scores**2 / (scores**2).sum(axis=1, keepdims=True)

    def terms(self, scores):
        return links.normalize([score * score for score in scores])


def test_a_new_link_may_have_two_free_scores_for_two_classes(tmp_path, monkeypatch):
    X = make_table(0)
    model = tl.CARTClassifier(max_depth=3).fit(X, X.a > X.b)
    forest = replace(model._model.forest, value=model._model.forest.value * [1, 3])
    model = with_model(model, forest=forest, link=SquaresLink())
    scores = model._model.predict_raw(model._model.schema.read(X), 1)
    result = tl.shap_values(model, X)
    assert_allclose(result.values.sum(axis=1) + result.base_values, scores, atol=1e-12)
    found = run_query("sqlite", tl.export_sql(model, probabilities=True), X)
    assert_allclose(found.iloc[:, 1:], SquaresLink().apply(scores))
    tl.save(model, tmp_path / "m")
    with pytest.raises(ValueError, match="link 'squares' is unknown"):
        tl.load(tmp_path / "m")
    monkeypatch.setitem(links._LINKS, "squares", SquaresLink())
    assert tl.load(tmp_path / "m")._model.link.name == "squares"
