"""Read text that spells numbers, dates or times of day.

The patterns here say which spellings are read, because NumPy's parsers accept more, such as "1_000"
and "today". NumPy then converts the texts that match. Any text may have spaces around it. A text
that matches no pattern is called a *stray*, and is returned as NaN.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from treelearn._data.errors import InputError, show
from treelearn._data.readers.columns import EXACT_DECIMAL_DIGITS, Kind, Numbers, add_exactly
from treelearn._data.readers.zones import name_zone


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(f" *(?:{pattern}) *", re.ASCII | re.IGNORECASE)


_HOUR = r"(?:[01]\d|2[0-3])"
_CLOCK = rf"{_HOUR}:[0-5]\d(?::[0-5]\d(?:\.\d{{1,9}})?)?"
#: A plain number. Whole numbers of over 30 digits are left out, since they could not stay distinct.
NUMBER = _compile(r"[+-]?(?:(?:\d+\.\d*|\.\d+|\d{1,30})(?:e[+-]?\d{1,3})?|inf|infinity)")
#: An ISO 8601 date with an optional time, which may have an offset from UTC. A month by itself
#: must lie from 1800 to 2199, since "4821-01" is more likely a product code.
DATE = _compile(
    r"(?=1[89]|2[01]|.{7}-)"
    r"(\d{4}-(?:0[1-9]|1[0-2]))(?:-(0[1-9]|[12]\d|3[01])"
    rf"(?:[T ]({_CLOCK}) ?(Z|[+-]{_HOUR}(?::?[0-5]\d)?)?)?)?"
)
#: An ISO 8601 time of day.
TIME = _compile(f"({_CLOCK})")
#: An empty text, or what ``str`` makes of a missing number or date.
MISSING = _compile("|nan|nat")

_NANOSECONDS = 10**9
# The kind of a column's text is guessed from about this many of its distinct values.
_SAMPLE_SIZE = 64


def sample_texts(texts: Sequence[str]) -> Sequence[str]:
    """Return a few evenly spaced texts, which suffice to dismiss a column of ordinary words."""
    return texts[:: len(texts) // _SAMPLE_SIZE + 1]


def parse_commonest_kind(texts: Sequence[str]) -> Numbers | None:
    """Read the texts as the kind that most of them spell, or return None if they spell none.

    Dates are instants if any has an offset, and those without one are then taken to be in UTC.
    """
    sample = sample_texts(texts)
    n_numbers, n_dates, n_times = (_match(each, sample).sum() for each in (NUMBER, DATE, TIME))
    if n_numbers > max(n_dates, n_times):
        return _parse_numbers(texts)
    if n_dates > n_times:
        dates, offsets = _parse_dates(texts)
        if dates.kind == "instant" and dates.time_zone is None:
            is_date = ~np.isnan(offsets)
            dates.time_zone = name_zone(dates.values[is_date], offsets[is_date])
        return dates
    return _parse_times(texts) if n_times else None


def parse_texts(texts: Sequence[str], kind: Kind, time_zone: str | None) -> Numbers:
    """Read the texts as cells of a column of a known kind and time zone.

    A date must have an offset if the column has a time zone, and none if it has not. UTC is the
    exception: a column in UTC takes dates without an offset, and one without a zone takes "Z".
    """
    if kind in ("number", "boolean"):
        return _parse_numbers(texts)
    if kind == "time":
        return _parse_times(texts)
    if kind in ("duration", "empty"):
        return Numbers(np.full(len(texts), np.nan), kind)
    dates, offsets = _parse_dates(texts)
    if kind == "instant":
        is_unclear = np.isnan(offsets) & ~np.isnan(dates.values) & (time_zone != "UTC")
        problem = "had a time zone at fit, but {} has no offset from UTC. Add its offset."
    else:
        is_unclear = np.abs(offsets) > 0
        problem = "had no time zone at fit, but {} has an offset. Give the time on the same clock."
    if is_unclear.any():
        raise InputError("It " + problem.format(show(texts[is_unclear.argmax()])))
    return replace(dates, kind=kind, time_zone=time_zone)


def list_strays(texts: Sequence[str], parsed: Numbers) -> list[str]:
    """Return the texts that were not read, except those that spell a missing value."""
    unread = (texts[at] for at in np.flatnonzero(np.isnan(parsed.values)).tolist())
    return [text for text in unread if not MISSING.fullmatch(text)]


def _match(pattern: re.Pattern[str], texts: Sequence[str]) -> NDArray[np.bool_]:
    return np.fromiter(map(bool, map(pattern.fullmatch, texts)), bool, len(texts))


def _parse_numbers(texts: Sequence[str]) -> Numbers:
    """Return the nearest floats, with residuals for the whole numbers that they round."""
    values = np.array([text if NUMBER.fullmatch(text) else "nan" for text in texts], np.float64)
    residuals = np.zeros(len(values))
    for at in np.flatnonzero(np.abs(values) >= 10.0**EXACT_DECIMAL_DIGITS).tolist():
        if texts[at].strip(" +-").isdigit():
            residuals[at] = int(texts[at]) - int(values[at])
    return Numbers(values, residuals=residuals if residuals.any() else None)


def _parse_times(texts: Sequence[str]) -> Numbers:
    matches = list(map(TIME.fullmatch, texts))
    nanoseconds = _parse_clocks([match[1] if match else "" for match in matches])
    times = _join_seconds(*np.divmod(nanoseconds, _NANOSECONDS), "time")
    return times.with_missing(np.array([match is None for match in matches]))


def _parse_dates(texts: Sequence[str]) -> tuple[Numbers, NDArray[np.float64]]:
    """Return the dates, and each one's offset from UTC in seconds, or NaN if it has none."""
    no_date = ("NaT", "", "", "")
    parts = [match.groups("") if match else no_date for match in map(DATE.fullmatch, texts)]
    month_texts, day_texts, clock_texts, offset_texts = zip(*parts, strict=True)
    # NumPy would refuse the whole array for one 30th of February, so the days are added afterwards.
    months = np.array(month_texts, "M8[M]")
    days = months + np.array([int(day or 1) - 1 for day in day_texts], "m8[D]")
    is_date = days.astype("M8[M]") == months
    seconds_of = {offset: _parse_offset(offset) for offset in set(offset_texts)}
    offsets = np.where(is_date, [seconds_of[offset] for offset in offset_texts], np.nan)
    seconds, nanoseconds = np.divmod(_parse_clocks(clock_texts), _NANOSECONDS)
    seconds += np.where(is_date, days.astype("M8[s]").view(np.int64), 0)
    seconds -= np.nan_to_num(offsets).astype(np.int64)
    dates = _join_seconds(seconds, nanoseconds, "datetime" if any(clock_texts) else "date")
    if not np.isnan(offsets).all():
        is_utc = np.isnan(offsets[is_date]).any() or not offsets[is_date].any()
        dates.kind, dates.time_zone = "instant", "UTC" if is_utc else None
    return dates.with_missing(~is_date), offsets


def _parse_clocks(clocks: Sequence[str]) -> NDArray[np.int64]:
    """Return the nanoseconds since midnight, which are 0 for an empty text."""
    return np.array([f"1970-01-01T{clock or '00'}" for clock in clocks], "M8[ns]").view(np.int64)


def _parse_offset(offset: str) -> float:
    if not offset:
        return np.nan
    hours, minutes = divmod(int(offset[1:].replace(":", "").ljust(4, "0")), 100)
    return (hours * 3600 + minutes * 60) * (-1 if offset[0] == "-" else 1)


def _join_seconds(whole: NDArray[np.int64], nanoseconds: NDArray[np.int64], kind: Kind) -> Numbers:
    """Add nanoseconds to whole seconds, rounding exactly as `read_times` does."""
    carry = (whole < 0) & (nanoseconds > 0)
    fractions = (nanoseconds - carry * _NANOSECONDS) / _NANOSECONDS
    values, residuals = add_exactly((whole + carry) * 1.0, fractions)
    return Numbers(values, kind, residuals if residuals.any() else None)
