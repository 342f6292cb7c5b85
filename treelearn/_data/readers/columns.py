"""One column in a form that depends on no library: numbers, or codes into a dictionary of cells."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from narwhals.dependencies import get_pandas
from numpy.typing import NDArray

from treelearn._data.errors import InputError, show
from treelearn._data.readers.object_reader import factorize, read_floats

# A kind says what the numbers of a column stand for. The last five kinds are in seconds. A "date"
# or a "datetime" counts from 1970 on the wall clock, an "instant" from 1970 in UTC, and a "time"
# from midnight. Only an encoding has the kind "hash", for the categories of a CatBoost model.
Kind = Literal[
    "empty", "hash", "number", "boolean", "date", "datetime", "instant", "duration", "time"
]

LARGEST_EXACT_INTEGER = 2**53
LARGEST_FLOAT32_INTEGER = 2**24
# Decimals with no more digits than this all have different nearest floats.
EXACT_DECIMAL_DIGITS = 15
_TICKS_PER_SECOND = {
    unit: 1000**power for power, unit in enumerate(["s", "ms", "us", "ns", "ps", "fs", "as"])
}


@dataclass(slots=True)
class Numbers:
    """A column of numbers, booleans or times, as floats with NaN for missing.

    If the floats round the input, ``residuals`` holds what was lost, so that the pairs (value,
    residual) are as distinct as the input and in the same order.
    """

    values: NDArray[np.floating]
    kind: Kind = "number"
    residuals: NDArray[np.float64] | None = None
    time_zone: str | None = None

    def take(self, rows: NDArray[Any]) -> Self:
        residuals = None if self.residuals is None else self.residuals[rows]
        return replace(self, values=self.values[rows], residuals=residuals)

    def with_missing(self, is_missing: NDArray[np.bool_]) -> Self:
        if not is_missing.any():
            return self
        return replace(self, values=np.where(is_missing, np.nan, self.values))

    def append(self, other: "Numbers") -> Self:
        """Return this column followed by the rows of another."""
        pairs = np.concatenate([self.pairs(), other.pairs()])
        return replace(self, values=pairs.real, residuals=pairs.imag if pairs.imag.any() else None)

    def is_empty(self) -> bool:
        """Return whether no row has a value."""
        values = self.values
        return len(values) == 0 or bool(values[0] != values[0] and np.isnan(values).all())

    def pairs(self) -> NDArray[np.complex128]:
        """Return value + residual * 1j, which NumPy sorts by value and then by residual."""
        pairs = self.values.astype(np.complex128)
        if self.residuals is not None:
            pairs.imag = self.residuals
        return pairs


@dataclass(slots=True)
class CodedColumn:
    """A column whose row ``i`` holds ``dictionary[codes[i]]``, or is missing if the code is < 0.

    The dictionary may have repeated, unused and missing cells. ``is_declared`` means that the
    column's own type is categorical, and ``is_ordered`` that the dictionary's order has meaning.
    """

    codes: NDArray[np.signedinteger]
    dictionary: NDArray[np.object_]
    is_declared: bool = False
    is_ordered: bool = False

    def take(self, rows: NDArray[Any]) -> Self:
        return replace(self, codes=self.codes[rows])

    def with_missing(self, is_missing: NDArray[np.bool_]) -> Self:
        return replace(self, codes=np.where(is_missing, -1, self.codes))


Column = Numbers | CodedColumn


def object_array(cells: Collection[Any]) -> NDArray[np.object_]:
    """Return a 1-D array of the cells, even if they are lists."""
    return np.fromiter(cells, dtype=object, count=len(cells))


def as_floats(array: NDArray[Any]) -> NDArray[np.floating]:
    """Return real numbers as float32 if it holds their dtype, or else as float64.

    The result is aligned, and is a copy only if it has to be.
    """
    fits_float32 = array.itemsize <= (4 if array.dtype.kind == "f" else 2)
    floats: NDArray[Any] = array.astype(np.float32 if fits_float32 else np.float64, copy=False)
    return floats if floats.flags.aligned else floats.copy()


def may_round(array: NDArray[Any]) -> bool:
    """Return whether float64 may fail to hold some value of a real array exactly."""
    if array.dtype.kind == "f":
        return array.itemsize > 8
    return array.itemsize >= 8 and _exceeds(array, LARGEST_EXACT_INTEGER)


def _exceeds(integers: NDArray[Any], limit: int) -> bool:
    return integers.size > 0 and (int(integers.max()) > limit or int(integers.min()) < -limit)


def add_exactly(large: Any, small: Any) -> tuple[Any, Any]:
    """Return the rounded sum of two floats or float arrays, and what the rounding lost."""
    total = large + small
    return total, (large - total) + small


def read_array(array: NDArray[Any]) -> Column:
    """Read a 1-D NumPy array of any dtype."""
    if isinstance(array, np.ma.MaskedArray):
        return read_array(array.data).with_missing(np.ma.getmaskarray(array))
    kind = array.dtype.kind
    if kind in "biuf":
        return _read_reals(array)
    if kind in "mM":
        return read_times(array)
    if kind == "c":
        raise InputError(f"Complex data not supported, such as {show(array[0])}.")
    cells = array.astype(object, copy=False)
    floats = read_floats(cells, getattr(get_pandas(), "NA", None))
    if floats is None:
        return read_cells(cells)
    values, is_boolean = floats
    return Numbers(values, "boolean" if is_boolean else "number")


def read_cells(cells: NDArray[np.object_]) -> CodedColumn:
    """Return an array of Python objects as codes into a dictionary of its distinct cells."""
    codes, distinct = factorize(cells)
    return CodedColumn(codes, object_array(distinct))


def _read_reals(array: NDArray[Any]) -> Numbers:
    # Most of the cost of a cast is in the new memory, and float32 needs half as much.
    if array.dtype.kind in "iu" and not _exceeds(array, LARGEST_FLOAT32_INTEGER):
        return Numbers(array.astype(np.float32))
    if not may_round(array):
        return Numbers(as_floats(array), "boolean" if array.dtype.kind == "b" else "number")
    if array.dtype.kind == "f":
        values = as_floats(array)
        lost = np.subtract(array, values, where=np.isfinite(values), out=np.zeros_like(array))
        return Numbers(values, residuals=lost.astype(np.float64))
    # Each half of a 64-bit integer is exact as a float.
    values, residuals = add_exactly((array >> 32) * 2.0**32, (array & 0xFFFFFFFF) * 1.0)
    return Numbers(values, residuals=residuals)


def read_times(array: NDArray[Any], time_zone: str | None = None) -> Numbers:
    """Read datetime64 (in UTC, if there is a time zone) or timedelta64 as seconds."""
    unit, _ = np.datetime_data(array.dtype)
    kind: Kind
    if array.dtype.kind == "m":
        if unit in ("Y", "M"):
            raise InputError(f"Months and years have no fixed length, so {array[0]} is not read.")
        kind = "duration"
    elif time_zone is not None:
        kind = "instant"
    else:
        kind = "date" if unit in ("Y", "M", "W", "D") else "datetime"
    if unit not in _TICKS_PER_SECOND:
        unit = "s"
    ticks = array.astype(f"{array.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    is_missing = np.isnat(array)
    ticks = np.where(is_missing, 0, ticks)
    per_second = _TICKS_PER_SECOND[unit]
    # Splitting off whole seconds makes the result the same in every unit.
    whole = np.sign(ticks) * (np.abs(ticks) // per_second)
    values, residuals = add_exactly(whole * 1.0, (ticks - whole * per_second) / per_second)
    values[is_missing] = np.nan
    return Numbers(values, kind, residuals if residuals.any() else None, time_zone)
