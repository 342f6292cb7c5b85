"""From what kernels read back to the table's own values."""

import datetime as dt
import math
from typing import Any

import numpy as np

from treelearn._data.encodings import Encoding, Levels, Ordered


def decode_level(levels: Levels, code: int) -> Any:
    if code >= len(levels.pairs):
        return levels.texts[code - len(levels.pairs)]
    cell = _as_cell(levels, levels.pairs[code])
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def decode_threshold(encoding: Ordered, threshold: float) -> Any:
    """The highest value that passes a threshold, to the microsecond if it is a time."""
    if math.isinf(threshold):
        return threshold
    if len(encoding.pairs):
        return _as_cell(encoding, encoding.pairs[max(math.floor(threshold), 0)])
    return _as_cell(encoding, complex(threshold))


def decode_cell(encoding: Encoding, value: float) -> Any:
    if math.isnan(value):
        return None
    if isinstance(encoding, Levels):
        return decode_level(encoding, int(value))
    return decode_threshold(encoding, value)


def _as_cell(encoding: Encoding, pair: complex) -> Any:
    value, residual, kind = float(pair.real), float(pair.imag), encoding.kind
    if kind == "boolean":
        return value >= 1
    if kind == "number":
        is_large_integer = residual and value.is_integer() and residual.is_integer()
        return int(value) + int(residual) if is_large_integer else value
    whole = math.floor(value)
    microseconds = whole * 10**6 + round((value - whole + residual) * 10**6)
    if kind == "duration":
        return dt.timedelta(microseconds=microseconds)
    moment = np.datetime64(microseconds, "us")
    cell = moment.astype("datetime64[D]").item() if kind == "date" else moment.item()
    if not isinstance(cell, dt.date):  # Python's years end at 9999.
        return moment
    if isinstance(cell, dt.datetime) and kind != "datetime":
        return cell.time() if kind == "time" else cell.replace(tzinfo=dt.UTC)
    return cell
