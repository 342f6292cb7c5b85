"""Calendar parts, words, arithmetic and linear scores read plainly, and every engine agrees."""

import functools
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from engines import REFUSALS, run_graph, run_query
from numpy.testing import assert_allclose, assert_array_equal

import treelearn as tl
from treelearn._model.branches import Region
from treelearn._model.features.arithmetic import Arithmetic
from treelearn._model.features.derived import derive_columns
from treelearn._model.features.linear_score import LinearScore
from treelearn._model.features.words import quote_phrase
from treelearn.export.expression._formula import Output
from treelearn.export.expression._tree_terms import list_columns
from treelearn.export.onnx import _onnx_graph
from treelearn.export.sql import _sql
from treelearn.export.sql._dialects import DIALECTS
from treelearn.export.text._formatting import ConditionFormatter

ENGINES = [*DIALECTS, "onnx"]
N_NUMBERS = 25
PIECES = [
    *[
        " stale ",
        "Fresh",
        "NOT good",
        "café",
        "ÉCLAIR",
        "İz",
        "K",
        "хлеб",
        "很好",
        "😀",
        "it's",
        "42",
    ],
    *'"\\%_,:?[]$\t\n\x01\x02\x7f\u00a0\u3000\u2028\u0301\ufeff',
    *[" "] * 25,
]


def make_table(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({f"x{at}": rng.normal(size=n_rows).round(at % 9) for at in range(N_NUMBERS)})
    hours = pd.to_timedelta(rng.integers(0, 24 * 365 * (3 + 40 * seed), n_rows), "h")
    X["start"] = (pd.Timestamp("2001-01-01", tz="UTC") + hours).tz_convert("America/Chicago")
    X["ordered"] = pd.Timestamp("1969-01-01") + pd.to_timedelta(rng.integers(0, 700, n_rows), "D")
    X["shipped"] = X.ordered + pd.to_timedelta(rng.integers(0, 9, n_rows), "D")
    X["due"] = X.shipped.dt.strftime("%Y-%m-%d")
    X["shop"] = rng.choice(list("abc"), n_rows)
    X["review"] = ["".join(rng.choice(PIECES, rng.integers(0, 25))) for _ in range(n_rows)]
    return X.mask(rng.random(X.shape) < 0.03)


def make_target(X):
    is_early, is_stale = X.start.dt.hour < 7, X.review.str.contains(r"(?:^| )stale(?: |$)") == 1
    return 1.0 * is_early + is_stale + (X.due.astype("M8[s]").dt.day_of_week > 4)


@functools.cache
def fitted():
    """Return a booster with every kind of derived column, of which it tests the first two."""
    X, rng = make_table(1500, 0), np.random.default_rng(0)
    kinds = {"derived_features": ["calendar", "text"], "text_features": ["review"]}
    estimator = tl.HistGBDTRegressor(8, learning_rate=0.5, **kinds).fit(X, make_target(X))
    at = X.columns.get_loc
    linear = LinearScore(
        (*range(N_NUMBERS), at("shop")),
        np.array([*([-2.1, 1.9, at % 2 / 7, 0.93] for at in range(N_NUMBERS)), [np.nan] * 4]),
        [rng.normal(size=(2, 3 + (at == N_NUMBERS))) for at in range(N_NUMBERS + 1)],
        *rng.random((2, 2, N_NUMBERS + 1)),
        ("output 0", "output 1"),
    )
    more = [Arithmetic((1, 2), operator) for operator in "+*/"]
    more += [Arithmetic((3, 4), "+", -0.37), Arithmetic((at("shipped"), at("ordered")), "+", -1.0)]
    estimator._model = replace(estimator._model, derived=(*estimator._model.derived, *more, linear))
    return estimator


def run(engine, estimator, X):
    if engine == "onnx":
        outputs = run_graph(tl.export_onnx(estimator), tl.onnx_inputs(estimator, X))
        return np.column_stack(list(outputs.values()))
    return run_query(engine, tl.export_sql(estimator, dialect=engine), X).to_numpy(float)


@pytest.mark.parametrize("engine", ENGINES)
def test_engines_compute_every_derived_column_to_the_last_bit(engine, monkeypatch):
    estimator, X = fitted(), make_table(300, 1)
    X.iloc[:5, :5] = np.tile([0, 1e-200, 1e200, np.inf, -np.inf], (5, 1)).T
    model, own = estimator._model, X.shape[1]
    table = derive_columns(estimator._read_table(X), model.derived)
    columns = list_columns(model.schema, model.derived)
    formula = [Output(columns(at)) for at in range(own, table.n_columns)]
    for module in (_sql, _onnx_graph):
        monkeypatch.setattr(module, "build_formula", lambda *_, **__: formula)
    expected = np.column_stack([table.column(at) for at in range(own, table.n_columns)])
    assert {each.kind for each in model.derived} >= {"calendar", "day_means", "words"}
    assert_array_equal(run(engine, estimator, X), expected)


@pytest.mark.parametrize("engine", ENGINES)
def test_engines_predict_the_same(engine):
    X = make_table(100, 1)
    assert_allclose(run(engine, fitted(), X)[:, 0], fitted().predict(X), atol=1e-12)


def test_one_row_and_a_graph_of_blank_texts_predict_the_same():
    X, predictor = make_table(30, 1), tl.RowPredictor(fitted())
    assert_allclose(list(map(predictor.predict, X.to_dict("records"))), fitted().predict(X))
    X["review"] = ""
    assert_allclose(run("onnx", fitted(), X)[:, 0], fitted().predict(X), atol=1e-12)
    feed = {name: cells[:0] for name, cells in tl.onnx_inputs(fitted(), X).items()}
    assert run_graph(tl.export_onnx(fitted()), feed)["prediction"].shape == (0,)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_query_refuses_numbers_in_place_of_free_text(dialect):
    with pytest.raises((*REFUSALS, pd.errors.DatabaseError), match=r"cannot read column .*review"):
        run(dialect, fitted(), make_table(3, 1).assign(review=1.5))


def test_sqlite_builds_an_index_on_a_long_table_of_constants():
    pairs = DIALECTS["sqlite"].pairs(np.arange(40_000), np.arange(40_000))
    query = f"WITH p(k, v) AS MATERIALIZED ({pairs}) SELECT v FROM t LEFT JOIN p ON k = +x"
    plan = run_query("sqlite", f"EXPLAIN QUERY PLAN {query}", pd.DataFrame({"x": [1]}))
    assert plan.detail.str.contains("AUTOMATIC").any()


def test_a_query_leaves_out_the_derived_columns_that_no_tree_tests():
    X = make_table(300, 0)
    kinds = {"derived_features": ["calendar", "text"], "text_features": ["review"]}
    estimator = tl.HistGBDTRegressor(1, max_leaf_nodes=2, **kinds).fit(X, X.x0 > 0)
    assert estimator._model.derived
    assert set(re.findall(r't\."(\w+)"', tl.export_sql(estimator))) == {"x0"}
    assert "com.microsoft" not in str(tl.export_onnx(estimator))


@pytest.mark.parametrize(
    ("name", "above", "at_most", "expected"),
    [
        ("weekday of due", 4.5, np.inf, "due is a Saturday or Sunday"),
        ("weekday of due", None, 4.5, "due is a Monday to Friday"),
        ("month of due", 5.5, 8.5, "due is in June to August"),
        ("day of due", None, 1.5, "due is on day 1 of the month"),
        ("day of year of due", 59, 359.5, "due is on 29 February to 24 December"),
        ("season of due", None, 30.5, "due is 0 to 30 days from 15 January"),
        ("time of day of start", None, 390, "time of day of start is before 07:00"),
        ("time of day of start", 390, np.inf, "time of day of start is 07:00 or later"),
        ("time of day of start", 390, 510, "time of day of start is 07:00 to 08:59"),
        ("x1 / x2", 0.4, np.inf, "x1 / x2 > 0.4"),
        ("shipped - ordered", 3.5 * 86400, np.inf, "shipped - ordered > 3 days, 12:00:00"),
        ('review has "stale"', 0.5, np.inf, 'review has "stale"'),
        ('review has "stale"', None, 0.5, 'review does not have "stale"'),
    ],
)
def test_conditions_are_in_plain_words(name, above, at_most, expected):
    model = fitted()._model
    formatter = ConditionFormatter(model.schema, model.derived, 10)
    column = next(at for at in formatter.derived if formatter.name((at,)) == name)
    region = Region(name.startswith("review"), above, at_most)
    assert formatter.format_condition(*formatter.translate(column, region)) == expected


def test_text_names_holidays_and_the_time_zone():
    dates = pd.date_range("2001-01-01", "2012-12-31", tz="Europe/Paris")
    is_holiday = (dates.month == 11) & (dates.day_of_week == 3) & ((dates.day - 1) // 7 == 3)
    estimator = tl.HistGBDTRegressor(1, min_samples_leaf=1, derived_features=["calendar"])
    text = tl.export_text(estimator.fit(pd.DataFrame({"date": dates}), is_holiday))
    assert "date is on {4th Thursday of November}" in text
    assert "date is not on {4th Thursday of November}" in text
    assert "those in Europe/Paris" in text


def test_phrases_are_quoted_as_they_were_written():
    phrases = ["很 好", '" stale', "\u202e a"]
    assert list(map(quote_phrase, phrases)) == ['"很好"', r'"\" stale"', r'"\u202e a"']


def test_shap_values_add_up_and_a_linear_score_credits_the_columns_that_move_it():
    estimator, X = fitted(), make_table(50, 1)
    result = tl.shap_values(estimator, X)
    assert_allclose(result.values.sum(axis=1) + result.base_values, estimator.predict(X), atol=1e-9)
    assert "free text" in str(tl.describe(estimator))

    X = np.random.default_rng(0).normal(size=(200, 3))
    slopes = np.array([3.0, 1.0, 0.0])
    coefficients = [np.array([[slope, 0, 0]]) for slope in slopes]
    scalings = np.tile([-9.0, 9, 0, 1], (3, 1))
    score = LinearScore((0, 1, 2), scalings, coefficients, np.zeros((1, 3)), slopes[None])
    wide = tl.HistGBDTRegressor(30, learning_rate=0.3).fit(np.c_[X * 0, X @ slopes], X @ slopes)
    estimator = tl.HistGBDTRegressor(1).fit(X, X @ slopes)
    estimator._model = replace(wide._model, schema=estimator._model.schema, derived=(score,))
    result = tl.shap_values(estimator, X)
    assert_allclose(result.values.sum(axis=1) + result.base_values, estimator.predict(X), atol=1e-9)
    assert np.abs(result.values - X * slopes).mean() < 0.25
    assert_array_equal(result.values[:, 2], 0)
    assert_allclose(estimator.feature_importances_, [0.75, 0.25, 0])
