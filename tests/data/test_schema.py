"""Whole tables: their shape, names, empty columns, sparse forms and stored state."""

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
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from reading import cells_of, is_plain, learn, quick, reread, table_of
from sklearn.base import BaseEstimator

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
        (pd.DataFrame([[1, 2]], columns=["a", 0]), "string names"),
        (np.ones((1, 3)), "X has 3 features"),
        (pd.DataFrame({"b": [1], "a": [2]}), "'b' in place of 'a'"),
        (np.array([[1j, 1]]), "column 'a'.*Complex data not supported"),
        (sp.csr_array([[1j, 1]]), "Complex data not supported"),
        ([[1, {"k": 2}]], "column 'b'.*{'k': 2}.*argument must be .* string.* number"),
        (pl.DataFrame({"a": [1], "b": [[4, 5]]}), r"column 'b'.*\[4, 5\]"),
        (pa.table({"a": [{"k": 2}], "b": [1]}), "column 'a'.*{'k': 2}"),
    ],
)
def test_unreadable_tables(X, message):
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


SPARSE_FORMS = [sp.csr_array, sp.csc_matrix, sp.coo_array, sp.lil_array, sp.dok_array, sp.bsr_array]


@quick
@given(
    arrays(np.int64, (2, 6, 3), elements=st.sampled_from([0, 0, 1, -2, 2**60, 2**60 + 1])),
    st.sampled_from([np.int64, np.float32, bool]),
    st.sampled_from(SPARSE_FORMS),
    st.sampled_from(["from_dtype", "all", [1]]),
)
def test_sparse_reads_as_dense(tables, dtype, form, choice):
    fitted, later = tables.astype(dtype)
    weights = [1, 0, 1, 1, 2, 1]
    dense, sparse = learn(fitted, weights, choice), learn(form(fitted), weights, choice)
    np.testing.assert_equal(sparse.schema.to_state(), dense.schema.to_state())
    assert_array_equal(cells_of(sparse.table), cells_of(dense.table))
    expected = cells_of(dense.schema.read(later))
    assert_array_equal(cells_of(dense.schema.read(form(later))), expected)


def test_sparse_duplicates_are_summed_in_a_copy():
    X = sp.csr_matrix(([1.0, 2.0, 4.0], [1, 0, 1], [0, 3]), shape=(1, 2))
    X.has_canonical_format = True
    matrix = learn(X).table.matrix
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([0, 1], [2, 5])
    assert (X.indices.tolist(), X.data.tolist()) == ([1, 0, 1], [1, 2, 4])


def test_recoding_leaves_sparse_input_alone():
    X = sp.csc_array([[5.0], [0.0], [np.nan]])
    assert_array_equal(cells_of(learn(X, None, "all").table)[:, 0], [1, 0, np.nan])
    assert_array_equal(X.data, [5, np.nan])


@pytest.mark.parametrize(
    ("form", "part", "values"),
    [
        (sp.csr_array, "indices", [0, 2]),
        (sp.csc_array, "indices", [-1, 1]),
        (sp.csr_array, "indptr", [0, 2, 0]),
        (sp.csr_array, "indptr", [0, 1, 9]),
        (sp.coo_array, "row", [0, 7]),
    ],
)
def test_broken_sparse_indices_are_refused(form, part, values):
    X = form(np.eye(2))
    getattr(X, part)[:] = values
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        learn(X)


def test_wide_sparse_input_is_shared_and_leaves_no_records():
    X = sp.csr_array(([1.0], [999_999], [0, 1, 1]), shape=(2, 1_000_000))
    data = learn(X)
    assert np.shares_memory(data.table.matrix.data, X.data)
    assert data.schema.to_state()["columns"] == []


def test_sparse_pandas_frame_stays_sparse():
    X = pd.DataFrame({name: pd.arrays.SparseArray([0.0, 2.0], fill_value=0) for name in "ab"})
    data = learn(X)
    assert data.table.matrix.nnz == 2
    assert data.schema.names == ("a", "b")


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
