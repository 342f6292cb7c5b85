"""Run exported queries in each real engine, and compare the results with those of predict."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
import zoo
from engines import run_query
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

import treelearn as tl
from treelearn.export.sql import _sql_tables
from treelearn.export.sql._dialects import DIALECTS

each_dialect = pytest.mark.parametrize("dialect", DIALECTS)


def check(model, X, dialect, table="t"):
    query = tl.export_sql(model, table, dialect, probabilities=is_classifier(model))
    found, expected = run_query(dialect, query, X, table), model.predict(X).reshape(len(X), -1)
    if is_classifier(model):
        assert found.filter(regex="^prediction").to_numpy().tolist() == expected.tolist()
        found, expected = found.filter(regex="^probability"), zoo.exported_probabilities(model, X)
    if hasattr(model, "score_samples"):
        expected = np.c_[expected, model.score_samples(X)]
    assert_allclose(found, expected, rtol=1e-9, atol=1e-15)


@each_dialect
@zoo.each_model(zoo.FLAT)
def test_every_model(model, dialect):
    check(model, zoo.new_rows(model=model), dialect)


@zoo.each_model(["cart", "forest", "hist", "hist-vectors", "hist-derived-three"])
def test_trees_as_tables(model, monkeypatch):
    monkeypatch.setattr(_sql_tables, "_MIN_NODES", 0)
    # The lists of a model with several values in each leaf are parsed while the query runs.
    monkeypatch.setattr(_sql_tables, "_MAX_PLANNED_VALUES", len(model._model.forest.kind))
    assert "list_select" in tl.export_sql(model, "t", "duckdb", probabilities=is_classifier(model))
    check(model, zoo.new_rows(model=model), "duckdb")


@each_dialect
@zoo.each_model(["id3", "cart", "cart-leaf", "c45", "hist"])
def test_labels_alone_beside_kept_columns(model, dialect):
    X, table = zoo.new_rows().assign(id=lambda X: X.index), 'step0"; DROP TABLE t; --'
    found = run_query(dialect, tl.export_sql(model, table, dialect, keep=["id"]), X, table)
    assert list(found) == ["id", "prediction"]
    assert found.prediction.tolist() == model.predict(X.drop(columns="id"))[found.id].tolist()


STEPS = np.arange(12)
MOMENTS = pd.Timestamp("2024-03-31") + pd.to_timedelta(STEPS * 400, unit="us")
COLUMNS = {
    "microseconds": MOMENTS,
    "zoned": MOMENTS.tz_localize("Asia/Tokyo"),
    "dates": [dt.date(1950 + 4 * step, 2, 3) for step in STEPS],
    "times": [dt.time(2 * step, 30, 1, 500) for step in STEPS],
    "durations": pd.to_timedelta(STEPS * 7, unit="h"),
    "large ids": 2**62 + STEPS * 3,
    "neighbours": 0.1 + STEPS * np.spacing(0.1),
    "extremes": [-np.inf, -1e308, -1e-50, 0, 1e-50, 1e-9, 0.3, 1, 1e22, 1e300, 1e308, np.inf],
}


@each_dialect
@pytest.mark.parametrize("categorical", ["from_dtype", "all"])
@pytest.mark.parametrize("name", COLUMNS)
def test_every_value_stays_distinct(name, categorical, dialect):
    X = pd.DataFrame({"x": COLUMNS[name]})
    model = tl.CARTRegressor(categorical_features=categorical).fit(X, STEPS)
    if (name, dialect) == ("durations", "sqlite"):
        with pytest.raises(ValueError, match=r"column 'x'.*no type for durations"):
            tl.export_sql(model)
    else:
        check(model, pd.concat([X, X + 1]) if name == "large ids" else X, dialect, "step0")


@pytest.mark.parametrize("session_zone", ["UTC", "America/St_Johns"])
def test_duckdb_reads_nanoseconds_with_a_time_zone(session_zone):
    pytest.importorskip("duckdb", minversion="2", reason="Older versions drop the nanoseconds.")
    start = pd.Timestamp("1975-03-31", tz="Asia/Kolkata")
    X = pd.DataFrame({"x": start + pd.to_timedelta(STEPS * 400, unit="ns")})
    query = tl.export_sql(tl.CARTRegressor().fit(X, STEPS), dialect="duckdb")
    found = run_query("duckdb", f"SET TimeZone = '{session_zone}'; {query}", X)
    assert found.prediction.tolist() == STEPS.tolist()


@pytest.mark.parametrize("name", ["zoned", "large ids", "neighbours", "extremes"])
def test_tables_keep_every_value_distinct(name, monkeypatch):
    monkeypatch.setattr(_sql_tables, "_MIN_NODES", 0)
    X = pd.DataFrame({"x": COLUMNS[name]})
    check(tl.CARTRegressor().fit(X, STEPS), X, "duckdb")


@each_dialect
@pytest.mark.parametrize("cls", [tl.CARTClassifier, tl.C45Classifier])
def test_a_very_deep_tree(cls, dialect):
    x = np.arange(300.0).repeat(60)
    X = pd.DataFrame({"x": x})
    model = cls().fit(X, x % 2 == 0, sample_weight=1.02**x)
    assert model.get_depth() > 100
    check(model, pd.DataFrame({"x": [*x[::150], np.nan]}), dialect)


@each_dialect
def test_more_trees_than_an_engine_has_columns(dialect):
    X, signal = zoo.make_table(60)
    # DuckDB has no such limit on columns, but it refuses an expression more than 1,000 deep.
    n_trees = 1050 if dialect == "duckdb" else 2100
    model = tl.RandomForestClassifier(n_trees, max_depth=1, random_state=0)
    check(model.fit(X[["size"]], signal > 2), X[["size"]], dialect)


@each_dialect
def test_no_column_takes_the_place_of_a_name_in_the_query(dialect):
    names = "place t k v k0 v0 c0_place raw_c0_place zero true lookup0 step0 step1 step2 step3"
    X = pd.DataFrame({"place": [f"p{at * 7 % 40}" for at in range(80)]})
    X = X.assign(**dict.fromkeys(names.split()[1:], -X.index))
    model = tl.CARTClassifier().fit(X, X.place.str[-1] < "4")
    found = run_query(dialect, tl.export_sql(model, "t", dialect, keep=list(X)), X)
    assert found[list(X)].to_numpy().tolist() == X.to_numpy().tolist()
    assert found.prediction.tolist() == model.predict(X).tolist()


@each_dialect
@pytest.mark.parametrize("n_pairs", [2, 20])
@pytest.mark.parametrize("cls", [tl.CARTRegressor, tl.HistGBDTRegressor])
def test_a_collation_merges_no_categories(cls, n_pairs, dialect):
    X = pd.DataFrame({"c": [f"{text}{at}" for at in range(n_pairs) for text in ("us", "US")] * 20})
    model = cls(**{"n_estimators": 3} if cls is tl.HistGBDTRegressor else {})
    model.fit(X, X.index % (2 * n_pairs) % 3)
    X.loc[0, "c"] = "Us0"
    found = run_query(dialect, tl.export_sql(model, "t", dialect), X, collation="nocase")
    assert_allclose(found.prediction, model.predict(X))


@each_dialect
@pytest.mark.parametrize("n_more", [0, 40])
def test_bytes_are_read_as_their_text(n_more, dialect):
    X = pd.DataFrame({"c": [text.encode() for text in [*zoo.ODD_TEXTS, *map(str, range(n_more))]]})
    check(tl.CARTRegressor().fit(pd.concat([X, X]), [*X.index] * 2), X, dialect)


@each_dialect
def test_a_row_is_divided_among_many_leaves_and_a_subtree(dialect):
    X = pd.DataFrame({"c": [f"k{at % 50}" for at in range(1000)], "z": np.arange(1000) // 500})
    model = tl.C45Classifier().fit(X, np.where(X.c == "k7", X.z, X.index % 50 % 3))
    assert model._model.forest.n_children[0] == 50
    assert model.get_depth() == 2
    X.loc[:1, "c"] = [None, "new"]
    check(model, X[:60], dialect)


def fit_soft(values):
    X = pd.DataFrame({"x": np.repeat(values, 20)})
    y = (X.index >= len(X) // 2) ^ (X.index % 5 == 0)
    model = tl.C50Classifier(soft_thresholds=True).fit(X, y)
    assert (model._model.forest.n_keys == 2).any()
    return model


@each_dialect
@pytest.mark.parametrize(
    "values",
    [
        [-1.7e308, -1e308, 1e308, 1.7e308],
        [-1.7e308, -1.6e308, 1.6e308, 1.7e308],
        [-np.inf, -1e308, 0, 1e308, 1.5e308, np.inf],
        [-1e9, 0, 1e9, 2e9],
        [0.001, 0.002, 0.003, 0.004],
    ],
)
def test_soft_thresholds_neither_overflow_nor_underflow(values, dialect):
    extremes = np.array([0, 5e-324, 1e-300, 0.0024, 1, 1e307, 1.2e308, 1.79e308, np.inf])
    check(fit_soft(values), pd.DataFrame({"x": [*values, *extremes, *-extremes, np.nan]}), dialect)


def test_soft_thresholds_on_ranks_are_refused():
    with pytest.raises(ValueError, match=r"column 'x'.*soft thresholds blend by rank"):
        tl.export_sql(fit_soft(2**60 + np.arange(4)))


@each_dialect
def test_a_bushy_tree_stays_within_the_nesting(dialect):
    # Only SQLite's limit is within reach of a balanced tree, so the others get a smaller one.
    X = pd.DataFrame({"x": np.arange(2.0 ** (14 if dialect == "sqlite" else 11))})
    check(tl.CARTRegressor().fit(X, X.x), X[::97], dialect)


def test_a_column_that_the_table_lacks_is_an_error():
    model = tl.CARTClassifier().fit(pd.DataFrame({"a": ["a", "b"]}), [0, 1])
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        run_query("sqlite", tl.export_sql(model), pd.DataFrame({"b": ["a"]}))


def test_refusals(monkeypatch):
    def refuse(message, X, *arguments, **options):
        model = tl.CARTRegressor(categorical_features="all").fit(X, [0, 1])
        with pytest.raises(ValueError, match=message):
            tl.export_sql(model, *arguments, **options)

    refuse("dialect", [[0], [1]], dialect="oracle")
    refuse("no probabilities", [[0], [1]], probabilities=True)
    refuse("empty name", [[0], [1]], "")
    refuse("one name", [[0], [1]], keep=["Prediction"])
    refuse("'a' and 'A' for one name", pd.DataFrame({"a": [0, 1], "A": [0, 1]}))
    refuse("column 0. It mixes text", [[0], ["a"]])
    refuse("column 0.*NUL", [["a\0"], ["b"]])
    with pytest.raises(ValueError, match="layers feed each other"):
        tl.export_sql(zoo.fitted("deep"))
    for limit, message in (
        ("max_terms", "too large for SQLite"),
        ("max_columns", "columns at once"),
    ):
        with monkeypatch.context() as patch, pytest.raises(ValueError, match=message):
            patch.setattr(DIALECTS["sqlite"], limit, 5)
            tl.export_sql(zoo.fitted("forest"))
