"""Read an Arrow column."""

from typing import Any

import numpy as np
from narwhals.dependencies import get_pyarrow
from numpy.typing import NDArray

from treelearn._data.readers.columns import (
    EXACT_DECIMAL_DIGITS,
    CodedColumn,
    Column,
    object_array,
    read_array,
    read_times,
)


def read_arrow(array: Any) -> Column:
    """Read an Array or a ChunkedArray."""
    arrow = get_pyarrow()
    if not isinstance(array, arrow.ChunkedArray):
        array = arrow.chunked_array([array])
    dtype, types = array.type, arrow.types
    if types.is_dictionary(dtype):
        return CodedColumn(*_join_chunks(array), is_declared=True, is_ordered=dtype.ordered)
    if str(dtype) == "string_view":
        return read_arrow(array.cast("large_string"))
    if _is_text(dtype):
        return CodedColumn(*_join_chunks(array.dictionary_encode()))
    if types.is_decimal(dtype):
        return _read_decimals(array)
    if types.is_temporal(dtype) and not types.is_interval(dtype):
        return _read_temporal(array)
    if types.is_floating(dtype):
        return read_array(array.to_numpy())
    if types.is_integer(dtype) or types.is_boolean(dtype):
        # Nulls are filled first, since NumPy would otherwise get floats or objects.
        if array.null_count:
            filled = array.fill_null(False if types.is_boolean(dtype) else 0)
            return read_array(filled.to_numpy()).with_missing(array.is_null().to_numpy())
        return read_array(array.to_numpy())
    return read_array(object_array(array.to_pylist()))


def _is_text(dtype: Any) -> bool:
    return str(dtype) in ("string", "large_string", "binary", "large_binary")


def _join_chunks(array: Any) -> tuple[NDArray[np.int32], NDArray[np.object_]]:
    """Return the codes and one dictionary for a column whose chunks may each have their own."""
    codes, dictionaries = [], []
    previous, start, end = None, 0, 0
    for chunk in array.chunks:
        if previous is None or not chunk.dictionary.equals(previous):
            previous = chunk.dictionary
            start, end = end, end + len(previous)
            if _is_text(previous.type):
                dictionaries.append(previous.to_numpy(zero_copy_only=False))
            else:
                dictionaries.append(object_array(previous.to_pylist()))
        indices = chunk.indices.cast("int32")
        if indices.null_count:
            indices = indices.fill_null(-1 - start)
        codes.append(indices.to_numpy() + start)
    return np.concatenate(codes), np.concatenate(dictionaries)


def _read_decimals(array: Any) -> Column:
    """Read decimals as floats if they are short enough to stay distinct, or else as objects.

    Reading 10,000 short decimals as floats is 44 times as fast as reading them as objects.
    """
    import pyarrow.compute

    # Arrow's direct cast does not always give the nearest float, but its parser of text does.
    text = array.cast("large_string")
    longest = pyarrow.compute.max(pyarrow.compute.binary_length(text)).as_py() or 0
    if min(array.type.precision, longest) <= EXACT_DECIMAL_DIGITS:
        return read_array(text.cast("float64").to_numpy())
    return read_array(object_array(array.to_pylist()))


def _read_temporal(array: Any) -> Column:
    types = get_pyarrow().types
    if types.is_time(array.type):
        column = read_times(array.cast("time64[ns]").cast("int64").cast("duration[ns]").to_numpy())
        column.kind = "time"
        return column
    column = read_times(array.to_numpy(), getattr(array.type, "tz", None))
    if types.is_date(array.type):
        column.kind = "date"
    return column
