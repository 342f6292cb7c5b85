"""Helpers for the tests of reading input."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from hypothesis import settings

from treelearn._data.table import SparseTable
from treelearn._data.training import read_training_data

few_examples = settings(max_examples=60, derandomize=True, database=None, deadline=None)


def learn(X, sample_weight=None, categorical_features="from_dtype"):
    """Read X as the training table of a regressor."""
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    return read_training_data(
        X,
        np.zeros(n_rows),
        sample_weight,
        categorical_features=categorical_features,
        is_classifier=False,
    )


def cells_of(table):
    """Return a table as a float64 matrix, with NaN for missing."""
    if isinstance(table, SparseTable):
        cells = np.tile(table.fill, (table.n_rows, 1))
        entries = table.matrix.tocoo()
        cells[entries.row, entries.col] = entries.data
        return cells
    cells = np.empty((table.n_rows, table.n_columns))
    for index in range(table.n_columns):
        column = table.columns[index] if index in table.columns else table.matrix[:, index]
        assert column.dtype in (np.float32, np.float64, np.int32)
        assert column.flags.aligned
        cells[:, index] = np.where(column < 0, np.nan, column) if column.dtype == "i4" else column
    return cells


def encoded(X, **options):
    """Return the only column of X, encoded by its own schema."""
    return cells_of(learn(X, **options).table)[:, 0]


def table_of(vector):
    """Return a table whose one column is a vector of any library. A frame names it "x"."""
    if isinstance(vector, pl.Series):
        return vector.to_frame("x")
    if isinstance(vector, pa.Array | pa.ChunkedArray):
        return pa.table({"x": vector})
    if isinstance(vector, np.ndarray):
        return vector.reshape(-1, 1)
    if isinstance(vector, list):
        return [[cell] for cell in vector]
    return pd.DataFrame({"x": vector})


def reread(fitted, later, **options):
    """Return the vector `later`, encoded by the schema that is learned from the vector `fitted`."""
    return cells_of(learn(table_of(fitted), **options).schema.read(table_of(later)))[:, 0]


def is_plain(state):
    """Return whether a state consists only of dicts, lists, scalars and arrays without objects."""
    if type(state) is dict:
        return all(type(key) is str and is_plain(value) for key, value in state.items())
    if type(state) is list:
        return all(map(is_plain, state))
    if type(state) is np.ndarray:
        return not state.dtype.hasobject
    return state is None or type(state) in (str, int, float, bool)
