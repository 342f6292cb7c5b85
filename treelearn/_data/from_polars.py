"""Read a polars column, without the help of pyarrow or pandas."""

from typing import Any

import numpy as np
from narwhals.dependencies import get_polars
from numpy.typing import NDArray

from treelearn._data.columns import (
    EXACT_DECIMAL_DIGITS,
    Coded,
    Column,
    object_array,
    read_array,
    read_times,
)


def read_polars(series: Any) -> Column:
    polars = get_polars()
    dtype = series.dtype
    if dtype.is_float():
        return read_array(series.to_numpy())
    if dtype == polars.Enum:
        return Coded(*_codes_and_levels(series), is_declared=True, is_ordered=True)
    if dtype in (polars.String, polars.Categorical):
        # The codes of a Categorical refer to a pool that other columns share.
        levels = polars.Enum(series.unique().drop_nulls().cast(polars.String))
        coded = series.cast(polars.String).cast(levels)
        return Coded(*_codes_and_levels(coded), is_declared=dtype == polars.Categorical)
    if dtype == polars.Boolean or (dtype.is_integer() and "128" not in str(dtype)):
        # NumPy would get floats or objects from a column with nulls.
        if series.null_count():
            filled = series.fill_null(False if dtype == polars.Boolean else 0)
            return read_array(filled.to_numpy()).without(series.is_null().to_numpy())
        return read_array(series.to_numpy())
    if dtype == polars.Time:
        column = read_times(series.to_physical().cast(polars.Duration("ns")).to_numpy())
        column.kind = "time"
        return column
    if dtype.is_temporal():
        return read_times(series.to_numpy(), getattr(dtype, "time_zone", None))
    if dtype.is_decimal():
        # The direct cast does not always give the nearest float. The parser does.
        text = series.cast(polars.String)
        if (text.str.len_bytes().max() or 0) <= EXACT_DECIMAL_DIGITS:
            return read_array(text.cast(polars.Float64).to_numpy())
    return read_array(object_array(series.to_list()))


def _codes_and_levels(series: Any) -> tuple[NDArray[np.int32], NDArray[np.object_]]:
    codes = series.to_physical().cast(get_polars().Int32).fill_null(-1)
    return codes.to_numpy(), object_array(series.dtype.categories.to_list())
