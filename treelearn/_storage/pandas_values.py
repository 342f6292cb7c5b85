"""Store the scalars of pandas that may be class labels. pandas is imported only to load one."""

import datetime as dt
from collections.abc import Callable
from importlib import import_module
from typing import Any
from zoneinfo import ZoneInfo

from narwhals.dependencies import get_pandas


def encode(value: Any) -> tuple[str | None, Any]:
    """Return the tag and the contents that store a pandas scalar, or two Nones for other values."""
    pandas, cls = get_pandas(), type(value)
    if pandas is None:
        return None, None
    if cls is pandas.Interval:
        return "pandas.Interval", [value.left, value.right, value.closed]
    if cls is pandas.Period:
        return "pandas.Period", [value.ordinal, value.freqstr]
    if cls is pandas.Timedelta:
        return "pandas.Timedelta", value.to_timedelta64()
    if cls is pandas.Timestamp:
        return "pandas.Timestamp", [value.to_datetime64(), _encode_zone(value)]
    return None, None


def _encode_zone(moment: dt.datetime) -> str | float | None:
    """Return the name of the time zone, or else its offset in seconds, or None if there is none."""
    offset, zone = moment.utcoffset(), moment.tzinfo
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return None if offset is None else name or offset.total_seconds()


def _decode_timestamp(parts: list[Any]) -> Any:
    moment, zone = import_module("pandas").Timestamp(parts[0]), parts[1]
    if zone is None:
        return moment
    try:
        # pandas would open some names as file paths. ZoneInfo reads only the time zone database.
        time_zone = (
            ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(dt.timedelta(seconds=zone))
        )
    except (KeyError, OSError):
        raise ValueError(f"this machine does not know the time zone {zone!r}") from None
    return moment.tz_localize(dt.UTC).tz_convert(time_zone)


#: For each tag, the function that rebuilds the scalar from its contents.
DECODERS: dict[str, Callable[[Any], Any]] = {
    "pandas.Interval": lambda parts: import_module("pandas").Interval(*parts),
    "pandas.Period": lambda parts: import_module("pandas").Period(ordinal=parts[0], freq=parts[1]),
    "pandas.Timedelta": lambda span: import_module("pandas").Timedelta(span),
    "pandas.Timestamp": _decode_timestamp,
}
