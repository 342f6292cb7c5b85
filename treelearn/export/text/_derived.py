"""Say in plain words which dates or texts pass a test of a derived column."""

import datetime as dt
from collections.abc import Callable, Sequence
from functools import singledispatch

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import PLAIN
from treelearn._data.schema import Schema
from treelearn._model.branches import Region
from treelearn._model.features.arithmetic import Arithmetic
from treelearn._model.features.calendar_parts import DATE_KINDS, CalendarParts, DayMeans
from treelearn._model.features.derived import DerivedColumns
from treelearn._model.features.words import Words, quote_phrase

# The module calendar would give these names in the language of the locale.
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_ORDINALS = "1st", "2nd", "3rd", "4th", "5th"
_MINUTES_PER_DAY = 1440


def _name_day_of_year(day: int) -> str:
    date = dt.date(2000, 1, 1) + dt.timedelta(day - 1)
    return f"{date.day} {_MONTHS[date.month - 1]}"


def _name_nth_weekday(number: int) -> str:
    month, week, weekday = np.unravel_index(number, (12, 5, 7))
    return f"{_ORDINALS[week]} {_WEEKDAYS[weekday]} of {_MONTHS[month]}"


#: Each part has its values, the name of a value, and the condition around one or more such names.
_PARTS: dict[str, tuple[range, Callable[[int], str], str]] = {
    "weekday": (range(7), _WEEKDAYS.__getitem__, "{} is a {}"),
    "month": (range(1, 13), lambda month: _MONTHS[month - 1], "{} is in {}"),
    "day": (range(1, 32), str, "{} is on day {} of the month"),
    "day_of_year": (range(1, 367), _name_day_of_year, "{} is on {}"),
    "season": (range(184), str, "{} is {} days from 15 January"),
    "nth_weekday": (range(12 * 5 * 7), _name_nth_weekday, "{} is on the {}"),
}


@singledispatch
def format_in_words(
    derived: DerivedColumns, index: int, name: str, region: Region, max_listed: int | None
) -> str | None:
    """Return a range of one of the derived columns as a condition on the column called `name`.

    None means that the range is best shown as a comparison of numbers.
    """
    return None


@format_in_words.register
def _format_calendar_part(
    derived: CalendarParts, index: int, name: str, region: Region, max_listed: int | None
) -> str | None:
    if derived.parts[index] == "time_of_day":
        return _format_time_of_day(derived.minute_step, name, region)
    values, name_value, template = _PARTS[derived.parts[index]]
    passing = np.compress(_passes(values, region), values).tolist()
    if len(passing) in (0, len(values)):
        return None
    ends = map(name_value, sorted({passing[0], passing[-1]}))
    return template.format(name, (" or " if len(passing) == 2 else " to ").join(ends))


def _format_time_of_day(step: int, name: str, region: Region) -> str | None:
    values = range(0, _MINUTES_PER_DAY, step)
    passing = np.compress(_passes(values, region), values).tolist()
    if len(passing) in (0, len(values)):
        return None
    start, stop = passing[0], passing[-1] + step

    def clock(minutes: int) -> str:
        return f"{minutes // 60:02}:{minutes % 60:02}"

    if start == 0:
        return f"time of day of {name} is before {clock(stop)}"
    ending = "or later" if stop >= _MINUTES_PER_DAY else f"to {clock(stop - 1)}"
    return f"time of day of {name} is {clock(start)} {ending}"


@format_in_words.register
def _format_day_means(
    derived: DayMeans, index: int, name: str, region: Region, max_listed: int | None
) -> str:
    """List the days that pass, or those that fail if they are fewer."""
    values, name_value, _ = _PARTS[derived.days.parts[0]]
    passes = _passes(derived.means[index, values], region)
    is_inverse = bool(2 * passes.sum() > len(values))
    listed = np.compress(passes != is_inverse, values).tolist()
    texts = list(map(name_value, listed[:max_listed]))
    texts += [f"... {len(listed) - len(texts):,} more"] * (len(listed) > len(texts))
    missing = " or missing" * bool(_passes(derived.means[index, -1:], region)[0])
    if not listed:
        any_day = "anything" if missing else "not missing"
        return f"{name} is {any_day if is_inverse else 'missing'}"
    return f"{name} is {'not ' * is_inverse}on {{{', '.join(texts)}}}{missing}"


@format_in_words.register
def _format_words(
    derived: Words, index: int, name: str, region: Region, max_listed: int | None
) -> str | None:
    phrase, (without, having) = derived.tested_phrase(index), _passes([0, 1], region)
    if phrase is None or without == having:
        return None
    return f"{name} {'has' if having else 'does not have'} {quote_phrase(phrase)}"


def _passes(values: Sequence[int] | NDArray[np.floating], region: Region) -> NDArray[np.bool_]:
    """Return a mask of the values that lie in a range."""
    numbers = np.asarray(values, np.float64)
    return (numbers <= region.at_most) & (region.above is None or numbers > region.above)


def is_duration(derived: DerivedColumns, schema: Schema) -> bool:
    """Return whether a derived column is the seconds between two times, or a sum of durations."""
    if not isinstance(derived, Arithmetic) or derived.operator != "+":
        return False
    kinds = {schema.encodings.get(column, PLAIN).kind for column in derived.sources}
    are_times = kinds <= set(DATE_KINDS) or kinds == {"time"}
    return kinds == {"duration"} or (are_times and derived.factor == -1)


def find_zone(derived: DerivedColumns) -> str | None:
    """Return the name of the time zone on which a derived column depends, if there is one."""
    parts = derived.days if isinstance(derived, DayMeans) else derived
    return parts.zone.name if isinstance(parts, CalendarParts) else None
