"""The three forms in which X is read: a real matrix, a sparse matrix, or separate columns.

All three have the same methods. A schema reads single columns with `column`, encodes them, and
passes them to `assemble`, which returns the table. A matrix reaches the kernels whole, so only
those of its columns that need more than a cast are read singly.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse
from narwhals.dependencies import get_pandas
from numpy.typing import NDArray

from treelearn._data.column_labels import ColumnLabels
from treelearn._data.errors import InputError
from treelearn._data.limits import check_shape
from treelearn._data.readers import containers, sparse
from treelearn._data.readers.columns import (
    LARGEST_EXACT_INTEGER,
    LARGEST_FLOAT32_INTEGER,
    Column,
    as_floats,
    may_round,
    read_array,
)
from treelearn._data.table import DenseTable, SparseTable
from treelearn._data.targets import open_vectors

# Up to this many rows, copying a pandas frame of one dtype into a matrix costs less than reading it
# by column. The copy makes a tree 2.3 times as fast at predicting 100 rows of 50 columns.
_SHORT_FRAME_ROWS = 8192


@dataclass(slots=True)
class MatrixSource:
    """A 2-D NumPy array of numbers or booleans."""

    matrix: NDArray[Any]
    labels: ColumnLabels = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(self, matrix=self.matrix[rows])

    def columns_to_inspect(self) -> Iterable[int]:
        """Return the columns that may need an encoding: those that a cast rounds, or empty ones."""
        matrix = self.matrix
        if matrix.dtype.kind != "f":
            if not may_round(matrix):
                return ()
            return np.flatnonzero(_is_huge(matrix.min(0)) | _is_huge(matrix.max(0))).tolist()
        if may_round(matrix):
            return range(matrix.shape[1])
        empty = np.isnan(matrix[0]).nonzero()[0]
        # Look at ever larger blocks of rows, since most columns soon turn out to have a value.
        start = 1
        while len(empty) and start < len(matrix):
            stop = start + min(16 * start, 4096)
            empty = empty[np.isnan(matrix[start:stop, empty]).all(axis=0)]
            start = stop
        return empty.tolist()

    def column(self, index: int) -> Column:
        return read_array(self.matrix[:, index])

    def assemble(self, encoded: Mapping[int, NDArray[Any]]) -> DenseTable:
        """Return the table, in which the `encoded` columns replace those of the matrix."""
        n_rows, n_columns = self.matrix.shape
        matrix = as_floats(self.matrix) if len(encoded) < n_columns else None
        return DenseTable(n_rows, n_columns, matrix, encoded)


@dataclass(slots=True)
class SparseSource:
    """A scipy array in the form that `sparse.canonical` returns."""

    matrix: Any
    labels: ColumnLabels = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(self, matrix=self.matrix.tocsr()[rows])

    def columns_to_inspect(self) -> Iterable[int]:
        """Return the columns that a cast to float64 may round."""
        if not may_round(self.matrix.data):
            return ()
        entries = self.matrix.tocoo()
        is_rounded = entries.data != as_floats(entries.data)
        return np.unique(entries.col[is_rounded | _is_huge(entries.data)]).tolist()

    def column(self, index: int) -> Column:
        """Return a column's stored entries, followed by one 0 if any entry is absent."""
        self.matrix = self.matrix.tocsc()
        values = self.matrix.data[self.matrix.indptr[index] : self.matrix.indptr[index + 1]]
        if len(values) < self.shape[0]:
            values = np.append(values, values.dtype.type(0))
        return read_array(values)

    def assemble(self, encoded: Mapping[int, NDArray[Any]]) -> SparseTable:
        """Return the table, in which the `encoded` columns replace those of the matrix."""
        values = as_floats(self.matrix.data)
        fill = np.zeros(self.shape[1])
        if encoded:
            is_narrow = all(
                column.dtype != np.float64 and not (column > LARGEST_FLOAT32_INTEGER).any()
                for column in encoded.values()
            )
            values = values.astype(values.dtype if is_narrow else np.float64)
        for index, column in encoded.items():
            if column.dtype.kind == "i":
                column = np.where(column < 0, np.nan, column)
            start, stop = self.matrix.indptr[index : index + 2]
            values[start:stop] = column[: stop - start]
            fill[index] = column[-1] if len(column) > stop - start else np.nan
        return SparseTable(sparse.with_values(self.matrix, values), fill)


@dataclass(slots=True)
class ColumnSource:
    """Separate columns of any library and type. If ``rows`` is set, only those rows are read."""

    vectors: Sequence[Any]
    labels: ColumnLabels = None
    rows: NDArray[np.intp] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.vectors[0] if self.rows is None else self.rows), len(self.vectors)

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def columns_to_inspect(self) -> Iterable[int]:
        return range(len(self.vectors))

    def column(self, index: int) -> Column:
        column = containers.read_vector(self.vectors[index])
        return column if self.rows is None else column.take(self.rows)

    def assemble(self, encoded: Mapping[int, NDArray[Any]]) -> DenseTable:
        n_rows, n_columns = self.shape
        return DenseTable(n_rows, n_columns, None, encoded)


Source = MatrixSource | SparseSource | ColumnSource


def _is_huge(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.abs(values.astype(np.float64)) >= LARGEST_EXACT_INTEGER


def open_source(X: Any) -> Source:
    """Check the shape and the column labels of X, and choose how to read it."""
    if type(X) is not np.ndarray:
        if isinstance(X, ColumnSource):
            return X
        if scipy.sparse.issparse(X):
            return _open_sparse(X)
        frame = containers.as_frame(X)
        if frame is not None:
            return _open_frame(frame)
        X = containers.as_array(X, "X")
    check_shape(X.shape)
    if X.dtype.kind in "biuf" and not np.ma.is_masked(X):
        return MatrixSource(np.asarray(X))
    return ColumnSource(list(X.T))


def open_column(values: Any, name: str) -> ColumnSource:
    """Open a vector as a table of one column."""
    vectors, _ = open_vectors(values, name)
    if len(vectors) > 1:
        raise ValueError(f"{name} must be one column, but it has {len(vectors)}.")
    source = ColumnSource(vectors)
    check_shape(source.shape)
    return source


def _open_sparse(matrix: Any, labels: ColumnLabels = None) -> SparseSource:
    check_shape(matrix.shape)
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"Complex data not supported: X is a sparse matrix of {matrix.dtype}.")
    return SparseSource(sparse.canonical(matrix), labels)


def _open_frame(frame: Any) -> Source:
    check_shape(frame.shape)
    labels = containers.frame_labels(frame)
    if containers.is_pandas_frame(frame):
        dtype, *other_dtypes = set(frame.dtypes.tolist())
        if not other_dtypes and dtype.kind in "biuf":
            if isinstance(dtype, get_pandas().SparseDtype) and _is_zero(dtype.fill_value):
                return _open_sparse(frame.sparse.to_coo(), labels)
            has_numpy_dtype = isinstance(dtype, np.dtype) and dtype.kind != "b"
            if has_numpy_dtype and len(frame) <= _SHORT_FRAME_ROWS:
                return MatrixSource(frame.to_numpy(), labels)
    return ColumnSource(containers.frame_vectors(frame), labels)


def _is_zero(value: Any) -> bool:
    return isinstance(value, int | float | np.number | np.bool_) and bool(value == 0)
