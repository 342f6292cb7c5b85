"""Work out what the Python object in a cell stands for: text, a number, a time, or missing."""

import datetime as dt
import math
import numbers
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from narwhals.dependencies import get_pandas
from numpy.typing import NDArray

from treelearn._data.errors import InputError, show
from treelearn._data.readers.columns import (
    LARGEST_EXACT_INTEGER,
    CodedColumn,
    Column,
    Kind,
    Numbers,
    add_exactly,
    read_times,
)
from treelearn._data.readers.object_reader import recode, used_codes

_NANOSECONDS = 10**9
_EPOCH = dt.date(1970, 1, 1).toordinal()

# Messages describe each kind in these words. Kinds with the same description are comparable.
KIND_DESCRIPTIONS: dict[Kind, str] = {
    "number": "numbers",
    "boolean": "numbers",
    "date": "dates or datetimes without a time zone",
    "datetime": "dates or datetimes without a time zone",
    "instant": "datetimes with a time zone",
    "duration": "durations",
    "time": "times of day",
}


class Quantity(NamedTuple):
    """A single number, boolean or time. Its fields mean what those of `Numbers` do."""

    kind: Kind
    value: float
    residual: float = 0.0
    time_zone: str | None = None


@dataclass(slots=True)
class DictionaryValues:
    """The values that a coded column uses, divided into texts and numbers.

    ``text_positions`` and ``number_positions`` give their positions in the column's dictionary.
    """

    column: CodedColumn
    texts: list[str]
    text_positions: NDArray[np.intp]
    numbers: Numbers
    number_positions: NDArray[np.intp]

    def is_empty(self) -> bool:
        return not self.texts and self.numbers.is_empty()

    def recode_rows(self, text_codes: Any, number_codes: Any) -> NDArray[np.int32]:
        """Return for each row the code given to its text or number, or -1 if it is missing."""
        new_codes = np.full(len(self.column.dictionary), -1, dtype=np.int32)
        new_codes[self.text_positions] = text_codes
        new_codes[self.number_positions] = number_codes
        return recode(self.column.codes, new_codes)

    def as_numbers(self, parsed_texts: Numbers | None = None) -> Numbers:
        """Return the number in each row. Text is missing, unless `parsed_texts` has its value."""
        numbers, text_codes = self.numbers, np.full(len(self.texts), -1)
        if parsed_texts is not None:
            numbers = numbers.append(parsed_texts)
            text_codes = len(self.number_positions) + np.arange(len(self.texts))
        positions = self.recode_rows(text_codes, np.arange(len(self.number_positions)))
        if numbers.is_empty():
            return Numbers(np.full(len(positions), np.nan))
        return numbers.take(positions).with_missing(positions < 0)


def infer_cell_types(column: Column) -> Numbers | DictionaryValues:
    """Find out what a column's cells hold. Only text and declared categories stay coded."""
    if isinstance(column, Numbers):
        return column
    used = used_codes(column.codes, len(column.dictionary))
    cells = column.dictionary[used].tolist()
    # Plain strings need no parsing. Skipping it reads 100,000 rows of 10,000 distinct strings 1.5
    # times as fast.
    if set(map(type, cells)) == {str}:
        return DictionaryValues(column, cells, used, Numbers(np.empty(0), "empty"), used[:0])
    parsed = [parse_cell(cell) for cell in cells]
    texts = [i for i, item in enumerate(parsed) if isinstance(item, str)]
    others = [i for i, item in enumerate(parsed) if isinstance(item, Quantity)]
    values = DictionaryValues(
        column,
        [item for item in parsed if isinstance(item, str)],
        used[texts],
        _join_quantities(
            [m for m in parsed if isinstance(m, Quantity)], [cells[i] for i in others]
        ),
        used[others],
    )
    return values if texts or column.is_declared else values.as_numbers()


def _join_quantities(quantities: list[Quantity], cells: list[Any]) -> Numbers:
    """Return the parsed `cells` as one column. Refuse kinds that cannot be compared."""
    if not quantities:
        return Numbers(np.empty(0), "empty")
    kinds, values, residuals, time_zones = zip(*quantities, strict=True)
    examples = {KIND_DESCRIPTIONS[kind]: cells[kinds.index(kind)] for kind in sorted(set(kinds))}
    if len(examples) > 1:
        mixed = [f"{description} ({show(cell)})" for description, cell in examples.items()]
        raise InputError(f"It mixes {' and '.join(mixed)}. Convert it to one type.")
    kind: Kind = "number" if "number" in kinds else "datetime" if "datetime" in kinds else kinds[0]
    time_zone = time_zones[0] if len(set(time_zones)) == 1 else "UTC"
    column = Numbers(np.array(values), kind, None, time_zone)
    if any(residuals):
        column.residuals = np.array(residuals)
        if kind == "number":
            _check_still_distinct(column, cells)
    return column


def _check_still_distinct(column: Numbers, cells: list[Any]) -> None:
    """Refuse different numbers that have the same value and the same residual."""
    first_with: dict[complex, Any] = {}
    for pair, cell in zip(column.pairs().tolist(), cells, strict=True):
        if pair.imag and first_with.setdefault(pair, cell) != cell:
            raise InputError(
                f"{show(cell)} and {show(first_with[pair])} have too many digits to be told "
                "apart as numbers. Convert them to text if they are identifiers."
            )


def is_missing(cell: Any) -> bool:
    """Return whether a cell is None, NaN, NaT, pandas' NA or masked."""
    if cell is None or cell is np.ma.masked:
        return True
    if isinstance(cell, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(cell != cell)
    if isinstance(cell, Decimal):
        return cell.is_nan()
    pandas = get_pandas()
    return pandas is not None and (cell is pandas.NA or cell is pandas.NaT)


def parse_cell(cell: Any) -> str | Quantity | None:
    """Return a cell as text or as a `Quantity`, or None if it is missing."""
    if isinstance(cell, str):
        return str.__str__(cell)
    if is_missing(cell):
        return None
    if isinstance(cell, dt.date | dt.time | dt.timedelta | np.datetime64 | np.timedelta64):
        return _read_time(cell)
    if isinstance(cell, bool | np.bool_):
        return Quantity("boolean", float(cell))
    if isinstance(cell, Decimal | numbers.Real):
        return _read_number(cell)
    return _read_other_type(cell)


def _read_other_type(cell: Any) -> str | Quantity:
    """Read bytes, enums, UUIDs and intervals as text, and periods as times. Refuse the rest."""
    pandas = get_pandas()
    if isinstance(cell, bytes):
        return cell.decode(errors="surrogateescape")
    if isinstance(cell, Enum):
        return cell.name
    if isinstance(cell, UUID):
        return str(cell)
    if pandas and isinstance(cell, pandas.Interval):
        # 1 and 1.0 are the same value, so they must give the same text as ends of an interval.
        left, right = (str(end).removesuffix(".0") for end in (cell.left, cell.right))
        return f"{'(['[cell.closed_left]}{left}, {right}{')]'[cell.closed_right]}"
    if pandas and isinstance(cell, pandas.Period):
        return _read_time(cell.start_time)
    if isinstance(cell, numbers.Complex):
        raise InputError(f"Complex data not supported, such as {show(cell)}.")
    raise InputError(
        f"A cell holds the {type(cell).__name__} {show(cell)}, but each cell of the argument "
        "must be a string, a number, a date or missing."
    )


def _read_number(cell: Any) -> Quantity:
    """Return the nearest float64 to a number, with what the rounding lost as the residual."""
    try:
        value = float(cell)
    except OverflowError:
        value = math.inf
    if math.isinf(value) and value != cell:
        raise InputError("It has a finite number beyond 1.8e308, the range of float64.")
    if isinstance(cell, numbers.Integral):
        return Quantity("number", value, float(int(cell) - int(value)))
    if isinstance(cell, np.longdouble) and math.isfinite(value):
        return Quantity("number", value, float(cell - value))
    if not isinstance(cell, Decimal | Fraction) or math.isinf(value):
        return Quantity("number", value)
    # The residual is measured from the float as it prints, so that Decimal("0.1") equals 0.1.
    printed = Decimal(repr(value) if abs(value) < LARGEST_EXACT_INTEGER else value)
    residual = 0.0 if cell == printed else float(Fraction(cell) - Fraction(printed))
    return Quantity("number", value, residual)


def _read_time(cell: Any) -> Quantity:
    if isinstance(cell, np.generic):
        column = read_times(np.array([cell]))
        pair = column.pairs()[0]
        return Quantity(column.kind, pair.real, pair.imag)
    if isinstance(cell, dt.timedelta):
        return _in_seconds("duration", _duration_nanoseconds(cell))
    if isinstance(cell, dt.time):
        return _in_seconds("time", _nanoseconds_since_midnight(cell))
    midnight = (cell.toordinal() - _EPOCH) * 86_400 * _NANOSECONDS
    if not isinstance(cell, dt.datetime):
        return _in_seconds("date", midnight)
    wall_clock, offset = midnight + _nanoseconds_since_midnight(cell), cell.utcoffset()
    if offset is None:
        return _in_seconds("datetime", wall_clock)
    return _in_seconds("instant", wall_clock - _duration_nanoseconds(offset), str(cell.tzinfo))


def _duration_nanoseconds(span: dt.timedelta) -> int:
    seconds = span.days * 86_400 + span.seconds
    return seconds * _NANOSECONDS + span.microseconds * 1000 + getattr(span, "nanoseconds", 0)


def _nanoseconds_since_midnight(clock: dt.time | dt.datetime) -> int:
    seconds = clock.hour * 3600 + clock.minute * 60 + clock.second
    return seconds * _NANOSECONDS + clock.microsecond * 1000 + getattr(clock, "nanosecond", 0)


def _in_seconds(kind: Kind, nanoseconds: int, time_zone: str | None = None) -> Quantity:
    """Convert nanoseconds to seconds, rounding exactly as `read_times` does."""
    whole, rest = divmod(abs(nanoseconds), _NANOSECONDS)
    value, residual = add_exactly(float(whole), rest / _NANOSECONDS)
    sign = -1 if nanoseconds < 0 else 1
    return Quantity(kind, sign * value, sign * residual, time_zone)
