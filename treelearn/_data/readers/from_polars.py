"""Read a polars column, without the help of pyarrow or pandas."""

from typing import Any

import numpy as np
from narwhals.dependencies import get_polars
from numpy.typing import NDArray

from treelearn._data.readers.columns import (
    EXACT_DECIMAL_DIGITS,
    CodedColumn,
    Column,
    object_array,
    read_array,
    read_times,
)
from treelearn._data.readers.object_reader import last_rows

# A Categorical whose codes exceed its number of rows by more than this is read as text.
_MAX_EXTRA_CODES = 10_000


def read_polars(series: Any) -> Column:
    polars = get_polars()
    dtype = series.dtype
    if dtype.is_float():
        return read_array(series.to_numpy())
    if dtype == polars.Enum:
        categories = object_array(dtype.categories.to_list())
        return CodedColumn(_codes(series), categories, is_declared=True, is_ordered=True)
    if dtype == polars.Categorical:
        return CodedColumn(*_read_pooled(series), is_declared=True)
    if dtype == polars.String:
        return CodedColumn(*_read_text(series))
    if dtype == polars.Boolean or (dtype.is_integer() and "128" not in str(dtype)):
        # Nulls are filled first, since NumPy would otherwise get floats or objects.
        if series.null_count():
            filled = series.fill_null(False if dtype == polars.Boolean else 0)
            return read_array(filled.to_numpy()).with_missing(series.is_null().to_numpy())
        return read_array(series.to_numpy())
    if dtype == polars.Time:
        column = read_times(series.to_physical().cast(polars.Duration("ns")).to_numpy())
        column.kind = "time"
        return column
    if dtype.is_temporal():
        return read_times(series.to_numpy(), getattr(dtype, "time_zone", None))
    if dtype.is_decimal():
        # The direct cast does not always give the nearest float, but the parser of text does.
        # Reading 10,000 short decimals this way is 59 times as fast as reading them as objects.
        text = series.cast(polars.String)
        if (text.str.len_bytes().max() or 0) <= EXACT_DECIMAL_DIGITS:
            return read_array(text.cast(polars.Float64).to_numpy())
    return read_array(object_array(series.to_list()))


def _codes(series: Any) -> NDArray[np.int32]:
    """Return the codes of an Enum or a Categorical, with -1 for missing."""
    codes = series.to_physical().cast(get_polars().Int32)
    return (codes.fill_null(-1) if codes.null_count() else codes).to_numpy()


def _read_text(series: Any) -> tuple[NDArray[np.int32], NDArray[np.object_]]:
    categories = series.unique().drop_nulls()
    return _codes(series.cast(get_polars().Enum(categories))), object_array(categories.to_list())


def _read_pooled(series: Any) -> tuple[NDArray[np.int32], NDArray[np.object_]]:
    """Return the codes and the dictionary of a Categorical.

    Its codes refer to a pool of any size that other columns also use, so only the categories in use
    are fetched. This reads a million rows of 100 categories 7.4 times as fast as `_read_text`.
    """
    codes = _codes(series)
    n_codes = int(codes.max()) + 1
    if n_codes > len(codes) + _MAX_EXTRA_CODES:
        return _read_text(series.cast(get_polars().String))
    rows = last_rows(codes, n_codes)
    is_used = rows >= 0
    categories = np.empty(n_codes, dtype=object)
    categories[is_used] = series.gather(rows[is_used]).to_list()
    return codes, categories
