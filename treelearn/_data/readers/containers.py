"""Recognise the caller's tables and vectors, without importing a library that is not in use."""

from collections import Counter
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

import narwhals
import numpy as np
from narwhals.dependencies import get_pandas, get_polars, get_pyarrow
from numpy.typing import NDArray
from scipy.sparse import issparse

from treelearn._data.column_labels import ColumnLabels
from treelearn._data.errors import InputError, show
from treelearn._data.readers.columns import Column, read_array
from treelearn._data.readers.from_arrow import read_arrow
from treelearn._data.readers.from_pandas import read_pandas
from treelearn._data.readers.from_polars import read_polars


def _is_instance(value: Any, library: Any, *class_names: str) -> bool:
    """Return whether a value is of one of a library's classes. An unimported library is None."""
    return library is not None and isinstance(value, attrgetter(*class_names)(library))


def is_pandas_frame(value: Any) -> bool:
    return _is_instance(value, get_pandas(), "DataFrame")


def _is_arrow_frame(value: Any) -> bool:
    return _is_instance(value, get_pyarrow(), "Table")


def as_frame(value: Any) -> Any | None:
    """Return `value` as a pandas, polars or Arrow table, or None if it is not a data frame."""
    if isinstance(value, np.ndarray | list):
        return None
    if is_pandas_frame(value) or _is_instance(value, get_polars(), "DataFrame"):
        return value
    if _is_arrow_frame(value):
        return value
    if _is_instance(value, get_pyarrow(), "RecordBatch"):
        # scikit-learn sees the column names of a table, but not those of a batch.
        return get_pyarrow().Table.from_batches([value])
    frame = narwhals.from_native(value, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        raise InputError(f"A lazy {type(value).__name__} has no rows yet. Collect it first.")
    return frame.to_arrow() if isinstance(frame, narwhals.DataFrame) else None


def frame_labels(frame: Any) -> ColumnLabels:
    """Return the labels of the columns, which may be of any type in pandas."""
    if is_pandas_frame(frame):
        labels = frame.columns.to_numpy(dtype=object).tolist()
    else:
        labels = frame.schema.names if _is_arrow_frame(frame) else frame.columns
    if len(set(labels)) < len(labels):
        repeated = [label for label, count in Counter(labels).items() if count > 1]
        raise ValueError(f"Column names must be distinct, but X repeats {show(repeated)}.")
    return tuple(labels)


def frame_vectors(frame: Any) -> list[Any]:
    """Return the columns of a frame, each in its own library's type."""
    if is_pandas_frame(frame):
        # This method is private, but the public route makes a Series of each column, which is a
        # third of the cost of reading a short frame.
        if hasattr(frame, "_iter_column_arrays"):
            return list(frame._iter_column_arrays())
        return [series for _, series in frame.items()]
    return frame.columns if _is_arrow_frame(frame) else frame.get_columns()


def as_array(value: Any, name: str) -> NDArray[Any]:
    """Return `value` as an array of any shape.

    The cells of a list keep their own types, where NumPy would convert them to a common one.
    """
    if isinstance(value, np.ndarray):
        return value if isinstance(value, np.ma.MaskedArray) else np.asarray(value)
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return _read_sequence(value, name)
    if isinstance(value, Mapping) or not (hasattr(value, "__array__") or np.isscalar(value)):
        advice = " Pass a dict of columns as pandas.DataFrame(X), and a row as DataFrame([row])."
        raise InputError(
            f"{name} must be an array, a list or a data frame. Got {show(value)} instead."
            + advice * (name == "X" and isinstance(value, Mapping))
        )
    return np.asarray(value)


def _read_sequence(rows: Sequence[Any], name: str) -> NDArray[Any]:
    types = set(map(type, rows))
    if all(issubclass(row_type, list | tuple | np.ndarray) for row_type in types):
        _check_row_lengths(rows, name)
    if types in ({np.ndarray}, {np.ma.MaskedArray}) and len({row.dtype for row in rows}) == 1:
        return np.asarray(rows) if types == {np.ndarray} else np.ma.stack(rows)
    return np.array(rows, dtype=object)


def _check_row_lengths(rows: Sequence[Any], name: str) -> None:
    lengths = [row.size if isinstance(row, np.ndarray) else len(row) for row in rows]
    for position, length in enumerate(lengths):
        if length != lengths[0]:
            raise ValueError(
                f"The rows of {name} differ in length: row 0 has {lengths[0]} cells, "
                f"and row {position} has {length}."
            )


def is_library_vector(value: Any) -> bool:
    """Return whether a value is a single column of pandas, polars or Arrow."""
    if isinstance(value, np.ndarray):
        return False
    pandas = get_pandas()
    return (
        _is_instance(value, pandas, "Series", "Index")
        or _is_instance(value, pandas and pandas.api.extensions, "ExtensionArray")
        or _is_instance(value, get_polars(), "Series")
        or _is_instance(value, get_pyarrow(), "Array", "ChunkedArray")
    )


def take_rows(vector: Any, rows: NDArray[np.intp] | None) -> Any:
    """Select rows of a vector by position, whatever index it has. None selects all."""
    if rows is None:
        return vector
    return (
        vector.gather(rows) if _is_instance(vector, get_polars(), "Series") else vector.take(rows)
    )


def take_table_rows(X: Any, rows: NDArray[np.integer] | None) -> Any:
    """Select rows of X by position, keeping a frame in its own library. None selects all."""
    if rows is None:
        return X
    if issparse(X):
        return X.tocsr()[rows]
    if (frame := as_frame(X)) is None:
        return as_array(X, "X")[rows]
    return narwhals.from_native(frame)[rows].to_native()


def read_vector(vector: Any) -> Column:
    """Read a 1-D NumPy array, or a column of pandas, polars or Arrow."""
    if isinstance(vector, np.ndarray):
        return read_array(vector)
    if _is_instance(vector, get_pandas(), "Series", "Index"):
        if isinstance(vector.dtype, np.dtype):
            return read_array(vector.values)
        return read_pandas(vector.array)
    if _is_instance(vector, get_polars(), "Series"):
        return read_polars(vector)
    if _is_instance(vector, get_pyarrow(), "Array", "ChunkedArray"):
        return read_arrow(vector)
    return read_pandas(vector)
