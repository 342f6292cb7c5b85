"""Put a transformer's new columns and the caller's untouched ones into one table."""

from collections.abc import Sequence
from typing import Any

import narwhals
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, hstack

from treelearn._data.decoding import decode_cell
from treelearn._data.encodings import PLAIN, NumericEncoding
from treelearn._data.readers.columns import Numbers, object_array
from treelearn._data.readers.scalars import infer_cell_types
from treelearn._data.readers.sources import ColumnSource, MatrixSource, Source, SparseSource
from treelearn._data.schema import Schema

#: A column of the result: either the position of one of the caller's columns, or new values.
OutputColumn = int | NDArray[Any]


def pass_through(schema: Schema, source: Source, index: int) -> OutputColumn:
    """Return what the next step of a pipeline gets for a column that is not categorical.

    This is the caller's own column, unless the next step could not read that as it did at fit. A
    column that was empty at fit stays missing. One that was text is handed on as numbers, with
    dates in seconds. Text in any other column is converted to the type that the column had.
    """
    encoding = schema.encodings.get(index, PLAIN)
    assert isinstance(encoding, NumericEncoding)
    if encoding.kind == "empty":
        return np.full(source.shape[0], np.nan)
    if isinstance(source, SparseSource) or not (
        encoding.is_from_text or isinstance(source, ColumnSource)
    ):
        return index
    cells = infer_cell_types(source.column(index))
    if not encoding.is_from_text and (isinstance(cells, Numbers) or not cells.texts):
        return index
    values = encoding.encode(cells).astype(np.float64)
    if encoding.is_from_text and len(encoding.pairs):
        # These values are positions among numbers that float64 cannot tell apart.
        return np.append(encoding.pairs.real, np.nan)[np.nan_to_num(values, nan=-1).astype(np.intp)]
    if encoding.is_from_text or encoding is PLAIN:
        return values
    distinct, positions = np.unique(values, return_inverse=True)
    return object_array([decode_cell(encoding, value) for value in distinct.tolist()])[positions]


def join_as_array(source: Source, pieces: Sequence[OutputColumn]) -> Any:
    """Return the columns as one array, which is sparse if the input is.

    The array holds floats, unless that would change a value such as a date. Then it holds objects.
    """
    if isinstance(source, SparseSource):
        return _join_sparse(source.matrix, pieces)
    columns = [
        _untouched_column(source, piece) if isinstance(piece, int) else piece for piece in pieces
    ]
    has_objects = any(column.dtype == object for column in columns)
    return np.array(columns, object if has_objects else np.float64).T


def join_as_frame(frame: Any, pieces: Sequence[OutputColumn]) -> Any:
    """Return a frame of the same library and index, with columns named by their positions."""
    wrapped = narwhals.from_native(frame, eager_only=True)
    columns = [
        wrapped[:, piece].alias(str(position))
        if isinstance(piece, int)
        else narwhals.new_series(
            str(position),
            piece.tolist() if piece.dtype == object else piece,
            backend=wrapped.implementation,
        )
        for position, piece in enumerate(pieces)
    ]
    # The result takes its index from the first series.
    return wrapped.select(wrapped[:, 0].alias("first"), *columns).drop("first").to_native()


def _untouched_column(source: MatrixSource | ColumnSource, index: int) -> NDArray[Any]:
    """Return a column of the input as floats if they hold it exactly, or else as objects."""
    cells = infer_cell_types(source.column(index))
    is_numeric = isinstance(cells, Numbers) and cells.kind in ("number", "boolean", "empty")
    if isinstance(cells, Numbers) and is_numeric and not np.any(cells.residuals):
        return cells.values
    if isinstance(source, MatrixSource):
        return source.matrix[:, index].astype(object)
    vector = source.vectors[index]
    return object_array(vector.to_pylist() if hasattr(vector, "to_pylist") else list(vector))


def _join_sparse(matrix: Any, pieces: Sequence[OutputColumn]) -> Any:
    new = [csc_array(piece[:, None]) for piece in pieces if not isinstance(piece, int)]
    new_positions = iter(range(matrix.shape[1], matrix.shape[1] + len(new)))
    order = [piece if isinstance(piece, int) else next(new_positions) for piece in pieces]
    return hstack([matrix, *new], format="csc", dtype=np.float64)[:, order].tocsr()
