"""Put a transformer's new columns and the caller's untouched ones into one table."""

from collections.abc import Sequence
from typing import Any

import narwhals
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, hstack

from treelearn._data.readers.columns import Numbers, object_array
from treelearn._data.readers.scalars import infer_cell_types
from treelearn._data.readers.sources import ColumnSource, MatrixSource, Source, SparseSource

#: A column of the result: either the position of one of the caller's columns, or new values.
OutputColumn = int | NDArray[np.floating]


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
        else narwhals.new_series(str(position), piece, backend=wrapped.implementation)
        for position, piece in enumerate(pieces)
    ]
    # The result takes its index from the first series.
    return wrapped.select(wrapped[:, 0].alias("first"), *columns).drop("first").to_native()


def _untouched_column(source: MatrixSource | ColumnSource, index: int) -> NDArray[Any]:
    """Return a column of the input as floats if they hold it exactly, or else as objects."""
    cells = infer_cell_types(source.column(index))
    is_plain = isinstance(cells, Numbers) and cells.kind in ("number", "boolean", "empty")
    if isinstance(cells, Numbers) and is_plain and not np.any(cells.residuals):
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
