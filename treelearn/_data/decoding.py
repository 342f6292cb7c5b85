"""Turn the codes and thresholds that kernels use back into values of the user's own types."""

import datetime as dt
import math
from fractions import Fraction
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from treelearn._data.encodings import (
    CategoricalEncoding,
    Encoding,
    NumericEncoding,
    OrdinalEncoding,
)
from treelearn._data.readers.columns import Kind

_BILLION = 10**9


def decode_category(categories: CategoricalEncoding, code: int) -> Any:
    """Return the category that a code stands for. A whole number is returned as an int."""
    if code == len(categories):
        return categories.make_placeholder("unseen")
    if code >= len(categories.pairs):
        return categories.texts[code - len(categories.pairs)]
    cell = _decode_pair(categories, categories.pairs[code])
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def decode_threshold(
    encoding: NumericEncoding | OrdinalEncoding, threshold: float, *, in_nanoseconds: bool = False
) -> Any:
    """Return the highest value, in the column's own type, that is at most `threshold`.

    A time is given in whole microseconds, unless `in_nanoseconds` is set or nanoseconds are known
    for certain.
    """
    if math.isinf(threshold):
        return threshold
    if isinstance(encoding, OrdinalEncoding):
        code = encoding.order.take(math.floor(threshold), mode="clip")
        return decode_category(encoding.categories, int(code))
    if len(encoding.pairs):
        return _decode_pair(encoding, encoding.pairs[max(math.floor(threshold), 0)])
    if encoding.kind in ("number", "boolean", "empty"):
        return _decode_pair(encoding, complex(threshold))
    if in_nanoseconds:
        # Many nanosecond times may round to the same float64, so take the last of them.
        last = Fraction(threshold) + Fraction(math.ulp(threshold)) / 2
        return _decode_time(
            encoding.kind, _step_back_if_above(threshold, math.floor(last * _BILLION), 1)
        )
    tick = 1 if encoding.kind == "duration" and math.ulp(threshold) < 1 / _BILLION else 1000
    nearest = round(Fraction(threshold) * _BILLION / tick) * tick
    return _decode_time(encoding.kind, _step_back_if_above(threshold, nearest, tick))


def decode_cell(encoding: Encoding, value: float) -> Any:
    """Return the user's value for an encoded cell, or None if the cell is missing."""
    if math.isnan(value):
        return None
    if isinstance(encoding, CategoricalEncoding):
        return decode_category(encoding, int(value))
    if encoding.kind == "hash":
        return f"#{int(value) % 2**32:08x}"
    return decode_threshold(encoding, value)


def _step_back_if_above(threshold: float, nanoseconds: int, tick: int) -> int:
    """Subtract one tick from a time that, once rounded as a cell is, exceeds the threshold."""
    whole, rest = divmod(abs(nanoseconds), _BILLION)
    return nanoseconds - tick * (math.copysign(whole + rest / _BILLION, nanoseconds) > threshold)


def _decode_pair(encoding: NumericEncoding | CategoricalEncoding, pair: complex) -> Any:
    """Return the boolean, number or time that a (value, residual) pair stands for."""
    value, residual, kind = float(pair.real), float(pair.imag), encoding.kind
    if kind == "boolean":
        return value >= 1
    if kind in ("number", "empty"):
        is_large_integer = residual and value.is_integer() and residual.is_integer()
        return int(value) + int(residual) if is_large_integer else value
    return _decode_time(kind, round((Fraction(value) + Fraction(residual)) * _BILLION))


def _decode_time(kind: Kind, nanoseconds: int) -> Any:
    """Return a date, datetime, time or duration, in a type that can hold it."""
    microseconds, rest = divmod(nanoseconds, 1000)
    if rest and kind not in ("date", "time") and abs(nanoseconds) < 2**63 and find_spec("pandas"):
        # The types of pandas extend those of Python, which stop at microseconds.
        pandas = import_module("pandas")
        if kind == "duration":
            return pandas.Timedelta(nanoseconds)
        return pandas.Timestamp(nanoseconds, tz=dt.UTC if kind == "instant" else None)
    if kind == "duration":
        return dt.timedelta(microseconds=microseconds)
    moment = np.datetime64(microseconds, "us")
    cell = moment.astype("datetime64[D]").item() if kind == "date" else moment.item()
    if not isinstance(cell, dt.date):  # Python's years end at 9999.
        return moment
    if isinstance(cell, dt.datetime) and kind != "datetime":
        return cell.time() if kind == "time" else cell.replace(tzinfo=dt.UTC)
    return cell
