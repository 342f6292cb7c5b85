"""Take a booster's offset column out of the training table.

The column keeps its position, but all its cells become missing. No tree, derived column or encoding
can then use it, and none of them needs to know that there is an offset.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import PLAIN, CategoricalEncoding, Encoding, NumericEncoding
from treelearn._data.errors import InputError
from treelearn._data.readers.text import parse_texts
from treelearn._data.table import DenseTable, Table
from treelearn._data.training import TrainingData


def extract_offsets(data: TrainingData, column: int) -> TrainingData:
    """Return the data with the values of a column in `offsets`, and no longer in the table."""
    encodings, label = dict(data.schema.encodings), data.schema.column_label(column)
    encoding, values = _read_as_numbers(encodings.pop(column, PLAIN), data.table.column(column))
    if encoding is None:
        raise InputError(f"offset names column {label}, which does not hold plain numbers.")
    if n_bad := np.count_nonzero(~np.isfinite(values)):
        raise InputError(
            f"The offset column {label} is missing or infinite in {n_bad:,} of {len(values):,} "
            "rows. The logarithm of an exposure of 0 is infinite. Drop those rows, or give them a "
            "sample_weight of 0."
        )
    if encoding is not PLAIN:
        encodings[column] = encoding
    schema, table = replace(data.schema, encodings=encodings), _erase_column(data.table, column)
    return replace(data, schema=schema, table=table, offsets=values[:, None])


def _read_as_numbers(
    encoding: Encoding, cells: NDArray[np.float64]
) -> tuple[NumericEncoding | None, NDArray[np.float64]]:
    """Return an encoding that reads the column as numbers, or None if none can, and its values."""
    if not isinstance(encoding, NumericEncoding | CategoricalEncoding):
        return None, cells
    if encoding.kind not in ("number", "boolean", "empty"):
        return None, cells
    if isinstance(encoding, NumericEncoding):
        return None if len(encoding.pairs) else encoding, cells
    # Numbers become categories under categorical_features="all", and may do so if they are text.
    numbers = np.r_[encoding.pairs.real, parse_texts(encoding.texts, "number", None).values]
    if np.isnan(numbers).any():
        return None, cells
    values = np.append(numbers, np.nan)[np.nan_to_num(cells, nan=-1).astype(np.intp)]
    return NumericEncoding(is_from_text=True) if encoding.texts else PLAIN, values


def _erase_column(table: Table, column: int) -> Table:
    """Return a table in which every cell of one column is missing."""
    if isinstance(table, DenseTable):
        cells = np.full(table.n_rows, np.nan, np.float32)
        return replace(table, columns={**table.columns, column: cells})
    matrix, fill = table.matrix.tocsc(copy=True), table.fill.copy()
    matrix.data[matrix.indptr[column] : matrix.indptr[column + 1]] = fill[column] = np.nan
    return replace(table, matrix=matrix, fill=fill)
