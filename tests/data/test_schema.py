"""A schema checks a table's shape and names, handles empty columns, and survives being stored."""

import datetime as dt
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from data.reading import cells_of, is_plain, learn, reread, table_of
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator

from treelearn import CARTRegressor
from treelearn._data.identifiers import warn_about_identifiers
from treelearn._data.names import check_input_names
from treelearn._data.schema import Schema

FILLED = [[1.5], ["a"], [dt.date(2020, 1, 1)], [2**60, 2**60 + 1], pd.Categorical([1]), [True]]
EMPTY = [
    [None],
    np.array([np.nan]),
    np.array(["NaT"], "M8[s]"),
    pd.array([None], dtype="string"),
    pd.Categorical([None], ["a"]),
    pl.Series([None]),
    pl.Series([None], dtype=pl.Categorical),
    pl.Series([None], dtype=pl.List(pl.Int8)),
    pl.Series([None], dtype=pl.Decimal(30, 2)),
    pa.array([None]),
    pa.array([None], "string"),
    pa.array([None], pa.decimal128(30, 2)),
]


@pytest.mark.parametrize("empty", EMPTY)
def test_an_empty_column_has_no_type(empty):
    for filled in FILLED:
        assert np.isnan(reread(filled, empty)).all()
        assert np.isnan(reread(empty, filled)).all()


def test_a_matrix_column_with_one_late_value_is_not_empty():
    X = np.full((10_000, 3), np.nan)
    X[-1, 0] = X[17, 2] = 1
    assert list(learn(X).schema.encodings) == [1]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones(3), "Reshape your data"),
        (pd.Series([1, 2]), "Reshape your data"),
        (["a", "b"], "Reshape your data"),
        (np.ones((2, 2, 2)), "got 3D"),
        (np.ones((0, 2)), "no rows"),
        (pd.DataFrame(index=[0]), r"0 feature\(s\)"),
        ([[1, 2], [3]], "row 1 has 1"),
        ({"a": [1]}, "must be an array"),
        (None, "must be an array"),
        (pl.LazyFrame({"a": [1]}), "Collect it"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), r"repeats \['a'\]"),
        (pa.table([[1], [2]], names=["a", "a"]), r"repeats \['a'\]"),
        (pd.DataFrame([[1, 2]], columns=["a", 0]), "0 in place of 'b'"),
        (np.ones((1, 3)), "X has 3 features"),
        (pd.DataFrame({"b": [1], "a": [2]}), "'b' in place of 'a'"),
        (np.array([[1j, 1]]), "column 'a'.*Complex data not supported"),
        (sp.csr_array([[1j, 1]]), "Complex data not supported"),
        ([[1, {"k": 2}]], "column 'b'.*{'k': 2}.*argument must be .* string.* number"),
        (pl.DataFrame({"a": [1], "b": [[4, 5]]}), r"column 'b'.*\[4, 5\]"),
        (pa.table({"a": [{"k": 2}], "b": [1]}), "column 'a'.*{'k': 2}"),
    ],
)
def test_unreadable_tables_are_refused(X, message):
    with pytest.raises(ValueError, match=message):
        learn(pd.DataFrame({"a": [1], "b": [2]})).schema.read(X)


def test_state_is_plain_and_reads_as_the_original():
    X = pd.DataFrame(
        {
            "number": [0.5, np.inf],
            "id": [2**60 + 1, 2**60],
            "flag": [True, False],
            "when": pd.to_datetime(["2020-01-01", None]).tz_localize("Asia/Tokyo"),
            "text": ["a\0", "a"],
            "mixed": pd.Categorical(["z", np.inf], ["z", np.inf], ordered=True),
            "empty": [None, None],
        }
    )
    data = learn(X, categorical_features=np.array([2]))
    state = data.schema.to_state()
    assert is_plain(state)
    restored = Schema.from_state(state)
    np.testing.assert_equal(restored.to_state(), state)
    assert_array_equal(cells_of(restored.read(X)), cells_of(data.table))
    assert restored.n_categories.tolist() == [-1, -1, 2, -1, 2, 2, -1]
    assert restored.column_label(1) == "'id'"


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_names_are_recorded_and_compared(frame):
    estimator = BaseEstimator()
    check_input_names(estimator, frame({"a": [1], "b": ["x"]}), reset=True)
    assert estimator.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        check_input_names(estimator, frame({"b": ["x"], "a": [1]}), reset=False)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        check_input_names(estimator, [[1, "x"]], reset=False)
    check_input_names(estimator, np.ones((1, 3)), reset=True)
    assert vars(estimator) == {"n_features_in_": 3}
    with pytest.raises(ValueError, match="X has 2 features, but BaseEstimator is expecting 3"):
        check_input_names(estimator, np.ones((1, 2)), reset=False)


def test_identifier_warning_names_only_the_identifier():
    row = np.arange(100)
    X = pd.DataFrame({"id": row.astype(str), "group": (row % 40).astype(str), "number": row})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warn_about_identifiers(learn(X))
        warn_about_identifiers(learn(table_of(["a", "b", "c"])))
    assert [str(warning.message)[:11] for warning in caught] == ["Column 'id'"]


def test_polars_is_read_without_pandas_or_pyarrow():
    script = """
import sys, datetime as dt, decimal

class Absent:
    def find_spec(self, name, path=None, target=None):
        if name in ("pandas", "pyarrow"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent())
import polars as pl
from treelearn._data.training import read_training_data

cells = ["a", 1, True, dt.date.min, dt.time(1), dt.timedelta(1), decimal.Decimal(1)]
X = pl.DataFrame([[cell, None] for cell in cells], orient="col")
X = X.with_columns(category=pl.nth(0).cast(pl.Categorical))
y = pl.Series(["p", "q"])
data = read_training_data(X, y, None, categorical_features="from_dtype", is_classifier=True)
assert data.schema.n_categories.tolist() == [1, -1, -1, -1, -1, -1, -1, 1]
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_pandas_is_read_alike_without_its_private_shortcut(monkeypatch):
    X = pd.DataFrame({"n": [1, 2], "c": ["b", None], "t": pd.to_datetime(["2020-01-01", None])})
    expected = cells_of(learn(X).table)
    monkeypatch.delattr(pd.DataFrame, "_iter_column_arrays", raising=False)
    assert_array_equal(cells_of(learn(X).table), expected)


def test_the_index_that_pandas_stores_in_an_arrow_table_is_no_feature():
    frame = pd.DataFrame({"x": np.arange(40) % 2, "y": np.arange(40.0)}).sample(30, random_state=0)
    table = pa.Table.from_pandas(frame[["x"]])
    model = CARTRegressor().fit(table, frame["y"])
    assert table.column_names == ["x", "__index_level_0__"]
    assert model.feature_importances_.tolist() == [1, 0]
    assert len(set(model.predict(table))) == 2
