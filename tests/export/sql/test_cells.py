"""A query reads each type of database column as predict reads it, or raises an error."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
import spellings
from engines import REFUSALS, run_query, typed_table

import treelearn as tl
from treelearn._data.encodings import OrdinalEncoding
from treelearn.export.sql._dialects import DIALECTS

each_dialect = pytest.mark.parametrize("dialect", DIALECTS)


def predict_in_engine(model, dialect, sql_type, cells):
    with typed_table(dialect, sql_type, cells) as run:
        return run(tl.export_sql(model, "t", dialect))


def fit_each(cells, cls=tl.CARTClassifier, **parameters):
    """Return a tree that predicts the position of each of the cells."""
    X = pd.DataFrame({"x": cells})
    return cls(**parameters).fit(pd.concat([X] * 8), [*X.index] * 8)


@each_dialect
@pytest.mark.parametrize("name", spellings.COLUMNS)
def test_text_and_categories_follow_the_input_rules(name, dialect):
    model, X = spellings.fit(name)
    assert isinstance(model._model.schema.encodings[0], OrdinalEncoding) == ("ordered" in name)
    found = run_query(dialect, tl.export_sql(model, "t", dialect), X)
    assert found.prediction.tolist() == model.predict(X).tolist()


@each_dialect
@pytest.mark.parametrize("name", ["names", "many names", "float64"])
def test_categories_of_format_1_match_only_exactly(name, dialect):
    model, X = spellings.fit_as_format_1(name)
    found = run_query(dialect, tl.export_sql(model, "t", dialect), X)
    assert found.prediction.tolist() == model.predict(X).tolist()


@each_dialect
def test_a_column_that_was_text_may_have_its_proper_type(dialect):
    model = spellings.fit("numbers")[0]
    assert predict_in_engine(model, dialect, "float8", [-2.0, 0.5, None]) == [0, 25, 48]
    model = spellings.fit("dates")[0]
    assert predict_in_engine(model, dialect, "date", ["1896-03-01", "1904-03-02"]) == [0, 2]


WORDS, FRACTIONS = ["a", "bb", "ccc", "dddd"], ["0.1", "0.3", "0.7", "1.1"]
CLOCKS = ["00:00:01.14", "00:00:01.36", "00:00:01.57", "23:00:00"]
MOMENTS = ["1969-12-30 10:00:00.25", "2024-03-01 00:00:00", "2024-03-01 00:00:00.000001"]
TYPES = {
    "postgresql": {
        **dict.fromkeys(["char(6)", "varchar", "name", "pg_temp.mood", "pg_temp.code"], WORDS),
        **dict.fromkeys(["real", "numeric", "numeric(30, 20)"], (*FRACTIONS, "NaN")),
        "inet": ["192.0.2.1", "192.0.2.1/24", "2001:db8::1"],
        "uuid": ["A" * 32, "b" * 32],
        "boolean": ["t", "f"],
        "time": CLOCKS,
        "interval": ["1.14 s", "-1.36 s", "1 mon", "31 days"],
        "timestamp(6)": MOMENTS,
        "timestamptz": MOMENTS,
    },
    "duckdb": {
        "ENUM('a', 'bb', 'ccc', 'dddd')": WORDS,
        **dict.fromkeys(["REAL", "DECIMAL(4, 2)"], FRACTIONS),
        "DECIMAL(38, 20)": ["1.14", "1.36", "1.57"],
        "UUID": ["A" * 32, "b" * 32],
        "UBIGINT": [2**64 - 3, 2**64 - 2],
        "TIME": CLOCKS,
        "INTERVAL": ["1.14 seconds", "-1.36 seconds", "1 month", "31 days"],
        "TIMESTAMP_MS": MOMENTS[:2],
        "TIMESTAMP_NS": MOMENTS,
    },
}


@pytest.mark.parametrize(
    ("dialect", "sql_type"), [(dialect, each) for dialect in TYPES for each in TYPES[dialect]]
)
def test_a_model_of_what_the_driver_returns_scores_the_same_table(dialect, sql_type):
    cells = [*TYPES[dialect][sql_type], None]
    with typed_table(dialect, sql_type, cells) as run:
        values = run("SELECT x FROM t")
        if sql_type == "inet":
            values = [each and str(each) for each in values]
        # The thresholds of C4.5 are training values, so they show an error in the last digit.
        for model in (
            fit_each(values, categorical_features="all"),
            fit_each(values, tl.C45Classifier, missing="branch"),
        ):
            expected = model.predict(pd.DataFrame({"x": values})).tolist()
            assert run(tl.export_sql(model, "t", dialect)) == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_postgres_real_has_the_precision_that_fit_saw(dtype):
    model = fit_each(np.array(FRACTIONS, dtype), tl.C45Classifier)
    assert predict_in_engine(model, "postgresql", "real", FRACTIONS) == [0, 1, 2, 3]


def test_a_postgres_cast_to_text_may_have_made_the_categories():
    assert predict_in_engine(fit_each(WORDS), "postgresql", "char(6)", WORDS) == [0, 1, 2, 3]
    model = fit_each(["192.0.2.1/32", "192.0.2.2/32"])
    assert predict_in_engine(model, "postgresql", "inet", ["192.0.2.1", "192.0.2.2"]) == [0, 1]


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_an_infinite_date_is_not_missing(dialect):
    model = fit_each(pd.to_datetime(["2024-03-01", "2024-03-02", None]))
    assert predict_in_engine(model, dialect, "date", ["-infinity", "infinity", None]) == [0, 1, 2]


def test_sqlite_reads_numbers_from_text():
    model = fit_each([-1e9, 0.0, 1.5, 1e9, np.nan])
    cells = ["-inf", "0", " 1.5", "Infinity", "NaN", ""]
    assert predict_in_engine(model, "sqlite", "TEXT", cells) == [0, 1, 2, 3, 4, 4]
    ids = 2**62 + np.arange(3)
    assert predict_in_engine(fit_each(ids), "sqlite", "TEXT", ["5", str(ids[1])]) == [0, 1]
    narrow = np.float32(FRACTIONS)
    model = fit_each(pd.Categorical(narrow))
    assert predict_in_engine(model, "sqlite", "TEXT", narrow.tolist()) == [0, 1, 2, 3]


@each_dialect
def test_whole_numbers_match_the_text_that_spells_them(dialect):
    model = fit_each(["7", "12", None], categorical_features="all")
    assert predict_in_engine(model, dialect, "int", [7, 12, 99]) == [0, 1, 2]


DAYS = pd.date_range("2024-03-01", periods=2)
DOUBTS = {
    "a word among numbers": ([0.0, 1.0], "text", "high"),
    "a unit": ([0.0, 1.0], "text", "1 kg"),
    "a thousands separator": (spellings.COLUMNS["numbers"][0], "text", "1,200"),
    "a date in words": (spellings.COLUMNS["dates"][0], "text", "3 May 2021"),
    "a day that does not exist": (DAYS, "text", "2024-02-30"),
    "the name of a zone": (DAYS.tz_localize("UTC"), "text", "2024-03-01 10:00:00 CET"),
    "no offset": (DAYS.tz_localize("Asia/Tokyo"), "timestamp", "2024-03-01 10:00:00"),
    "an offset": (DAYS, "text", "2024-03-01 10:00:00+01:00"),
    "a time with an offset": ([dt.time(1), dt.time(2)], "timetz", "01:00:00+02"),
    "a lost zero": (pd.Categorical(["01", "12"]), "int", 1),
    "one of many lost zeros": (pd.Categorical([f"{at:02}" for at in range(40)]), "int", 1),
    "a number for text": (["a", "b"], "float8", 1.5),
}


@each_dialect
@pytest.mark.parametrize("name", DOUBTS)
def test_a_cell_that_could_be_misread_is_an_error(name, dialect):
    cells, sql_type, cell = DOUBTS[name]
    model = fit_each(cells, tl.CARTRegressor)
    assert len(predict_in_engine(model, dialect, sql_type, [None])) == 1
    with pytest.raises(REFUSALS, match=r"column '+x'|double|DOUBLE"):
        predict_in_engine(model, dialect, sql_type, [cell])


@pytest.mark.parametrize(
    ("dialect", "cells", "sql_type", "cell"),
    [
        # Older versions of SQLite keep only these 15 digits of a number in a column of text.
        ("sqlite", pd.Categorical([1 / 3, 2 / 3]), "TEXT", f"{1 / 3:.15g}"),
        ("duckdb", 2**62 + np.arange(2), "DOUBLE", 2.0**62),
        ("postgresql", 2**62 + np.arange(2), "float8", 2.0**62),
        ("postgresql", pd.to_timedelta([1, 365], "D"), "interval", "1 year"),
        ("postgresql", DAYS, "timestamptz", "2024-03-01"),
    ],
)
def test_what_one_engine_would_misread_is_an_error(dialect, cells, sql_type, cell):
    with pytest.raises(REFUSALS):
        predict_in_engine(fit_each(cells), dialect, sql_type, [cell])


@each_dialect
@pytest.mark.parametrize("labels", [[2**63 + 1, 2**63 + 3], [-1, 2**200 + 1]])
def test_huge_labels_keep_every_digit(labels, dialect):
    model = tl.CARTClassifier().fit(pd.DataFrame({"x": [0, 1]}), np.array(labels, object))
    assert list(map(int, predict_in_engine(model, dialect, "int", [0, 1]))) == labels


@pytest.mark.parametrize("labels", [[2021, 2020], [("a", 1), ("a", 2)]])
def test_columns_are_named_by_the_text_of_their_labels(labels):
    X = pd.DataFrame([[0, 5], [0, 6], [1, 5]], columns=pd.Index(labels))
    query = tl.export_sql(tl.CARTClassifier().fit(X, [0, 1, 2]))
    found = run_query("sqlite", query, X.set_axis(list(map(str, labels)), axis=1))
    assert found.prediction.tolist() == [0, 1, 2]


ODD_CELLS = {
    "numbers": ([-np.inf, 0, 1, 2, np.inf, np.nan], ["1e999", "-1e999", "1e-999", "1\0", "1\0x"]),
    "categories": (["a", "b", None], ["a\0", "a\0b", "\0"]),
    "dates": (
        [*pd.date_range("2024-01-01", periods=3), pd.NaT],
        ["2024-01-02\0", "2024-01-02\0x", "2024-01-02 10:00\0x"],
    ),
}


@each_dialect
@pytest.mark.parametrize("name", ODD_CELLS)
def test_huge_exponents_and_nul_are_read_as_by_predict_or_refused(name, dialect):
    known, cells = ODD_CELLS[name]
    model = fit_each(known)
    for cell in cells:
        try:
            found = predict_in_engine(model, dialect, "TEXT", [cell])
        except REFUSALS:
            # PostgreSQL holds neither a NUL nor a number beyond the range of a double.
            assert dialect == "postgresql" or ("\0" in cell and name != "categories")
        else:
            assert found == model.predict(pd.DataFrame({"x": [cell]})).tolist()
