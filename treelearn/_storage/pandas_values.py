"""The scalars of pandas that may be labels, as plain parts. Only reading one needs pandas."""

import datetime as dt
from collections.abc import Callable
from importlib import import_module
from typing import Any
from zoneinfo import ZoneInfo

from narwhals.dependencies import get_pandas


def take_apart(value: Any) -> tuple[str | None, Any]:
    pandas, kind = get_pandas(), type(value)
    if pandas is None:
        return None, None
    if kind is pandas.Interval:
        return "pandas.Interval", [value.left, value.right, value.closed]
    if kind is pandas.Period:
        return "pandas.Period", [value.ordinal, value.freqstr]
    if kind is pandas.Timedelta:
        return "pandas.Timedelta", value.to_timedelta64()
    if kind is pandas.Timestamp:
        return "pandas.Timestamp", [value.to_datetime64(), _spell_zone(value)]
    return None, None


def _spell_zone(moment: dt.datetime) -> str | float | None:
    """Its name, or else its offset in seconds."""
    offset, zone = moment.utcoffset(), moment.tzinfo
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return None if offset is None else name or offset.total_seconds()


def _make_timestamp(parts: list[Any]) -> Any:
    moment, zone = import_module("pandas").Timestamp(parts[0]), parts[1]
    if zone is None:
        return moment
    try:
        # pandas would take some names for paths. ZoneInfo stays within the database of zones.
        found = ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(dt.timedelta(seconds=zone))
    except (KeyError, OSError):
        raise ValueError(f"this machine does not know the time zone {zone!r}") from None
    return moment.tz_localize(dt.UTC).tz_convert(found)


BUILDERS: dict[str, Callable[[Any], Any]] = {
    "pandas.Interval": lambda parts: import_module("pandas").Interval(*parts),
    "pandas.Period": lambda parts: import_module("pandas").Period(ordinal=parts[0], freq=parts[1]),
    "pandas.Timedelta": lambda span: import_module("pandas").Timedelta(span),
    "pandas.Timestamp": _make_timestamp,
}
