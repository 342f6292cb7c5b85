"""Put a transformer's new columns and the caller's untouched ones into one table."""

from collections.abc import Sequence
from typing import Any

import narwhals
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, hstack

from treelearn._data.readers.columns import Numbers, object_array
from treelearn._data.readers.scalars import interpret
from treelearn._data.readers.sources import ColumnSource, MatrixSource, Source, SparseSource

#: The position of one of the caller's columns, or a new column.
Piece = int | NDArray[np.floating]


def join_as_array(source: Source, pieces: Sequence[Piece]) -> Any:
    """Floats, unless they would change a value, such as a date. Then each cell is an object."""
    if isinstance(source, SparseSource):
        return _join_sparse(source.matrix, pieces)
    columns = [_pass_on(source, piece) if isinstance(piece, int) else piece for piece in pieces]
    has_objects = any(column.dtype == object for column in columns)
    return np.array(columns, object if has_objects else np.float64).T


def join_as_frame(frame: Any, pieces: Sequence[Piece]) -> Any:
    """A frame of the same library and index, whose columns are named by their positions."""
    own = narwhals.from_native(frame, eager_only=True)
    columns = [
        own[:, piece].alias(str(at))
        if isinstance(piece, int)
        else narwhals.new_series(str(at), piece, backend=own.implementation)
        for at, piece in enumerate(pieces)
    ]
    # The result takes its index from the first series.
    return own.select(own[:, 0].alias("first"), *columns).drop("first").to_native()


def _pass_on(source: MatrixSource | ColumnSource, index: int) -> NDArray[Any]:
    cells = interpret(source.column(index))
    is_plain = isinstance(cells, Numbers) and cells.kind in ("number", "boolean", "empty")
    if isinstance(cells, Numbers) and is_plain and not np.any(cells.residuals):
        return cells.values
    if isinstance(source, MatrixSource):
        return source.matrix[:, index].astype(object)
    vector = source.vectors[index]
    return object_array(vector.to_pylist() if hasattr(vector, "to_pylist") else list(vector))


def _join_sparse(matrix: Any, pieces: Sequence[Piece]) -> Any:
    new = [csc_array(piece[:, None]) for piece in pieces if not isinstance(piece, int)]
    places = iter(range(matrix.shape[1], matrix.shape[1] + len(new)))
    order = [piece if isinstance(piece, int) else next(places) for piece in pieces]
    return hstack([matrix, *new], format="csc", dtype=np.float64)[:, order].tocsr()
