"""Read a pandas column."""

from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas

from treelearn._data.readers.columns import CodedColumn, Column, read_array, read_times
from treelearn._data.readers.from_arrow import read_arrow


def read_pandas(array: Any) -> Column:
    """Read the extension array behind a Series or an Index."""
    pandas = get_pandas()
    dtype = array.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        categories = dtype.categories.to_numpy(dtype=object)
        return CodedColumn(
            array.codes, categories, is_declared=True, is_ordered=bool(dtype.ordered)
        )
    if isinstance(array, pandas.arrays.ArrowExtensionArray):
        return read_arrow(array.__arrow_array__())
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return read_times(array.tz_convert(None).to_numpy(), str(dtype.tz))
    if isinstance(dtype, pandas.PeriodDtype):
        return read_times(array.to_timestamp().to_numpy())
    arrays = pandas.arrays
    if isinstance(array, arrays.IntegerArray | arrays.FloatingArray | arrays.BooleanArray):
        values = array.to_numpy(dtype=dtype.numpy_dtype, na_value=0)
        return read_array(values).with_missing(array.isna())
    return read_array(np.asarray(array))
