"""List the offsets from UTC of the time zone that a column had at fit."""

import datetime as dt
import re
from bisect import bisect_left
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from treelearn._model.features.calendar_parts import SECONDS_PER_DAY, Zone

NO_ZONE = Zone(None, np.empty(0), np.zeros(1))
# Changes are listed from 1970, or from the first training row but not before 1900, until 2100.
# Beyond those years, the nearest offset holds.
_EARLIEST, _LATEST = -2_208_988_800, 4_102_444_800
# No zone has changed its offset twice within this time.
_STEP = 3 * SECONDS_PER_DAY
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
# These match the text of a fixed offset in Python and Arrow, in pytz, and in dateutil, and give
# the seconds in a unit of each number.
_FIXED_OFFSETS = {
    r"(?:UTC)?([+-])(\d\d):?(\d\d)": (3600, 60),
    r"pytz\.FixedOffset\((-?)(\d+)\)": (60,),
    r"tzoffset\(.*, (-?)(\d+)\)": (1,),
}


def read_zone(name: str | None, first_second: float) -> Zone:
    """Return the zone that has a name. One that is unknown here is taken to be UTC."""
    for pattern, units in _FIXED_OFFSETS.items():
        if match := re.fullmatch(pattern, name or ""):
            sign, *numbers = match.groups()
            size = sum(int(number) * unit for number, unit in zip(numbers, units, strict=True))
            offset = dt.timedelta(seconds=-size if sign == "-" else size)
            return Zone(str(dt.timezone(offset)), np.empty(0), np.array([offset.total_seconds()]))
    # A zone of dateutil is named by the path of its file.
    key = re.sub(r"^tzfile\('(?:.*zoneinfo/)?(.*)'\)$", r"\1", name or "UTC")
    try:
        zone = ZoneInfo(key)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return Zone("UTC", np.empty(0), np.zeros(1))
    return _list_changes(zone, int(np.clip(first_second, _EARLIEST, 0)))


@lru_cache(maxsize=16)
def _list_changes(zone: ZoneInfo, start: int) -> Zone:
    def offset_at(second: int) -> float:
        local = (_EPOCH + dt.timedelta(seconds=second)).astimezone(zone)
        return (local.utcoffset() or dt.timedelta()).total_seconds()

    changes, offsets = [], [offset_at(start)]
    for stop in range(start + _STEP, _LATEST, _STEP):
        if (offset := offset_at(stop)) != offsets[-1]:
            seconds = range(stop - _STEP, stop + 1)
            at = bisect_left(seconds, True, key=lambda second: offset_at(second) == offset)
            changes.append(seconds[at])
            offsets.append(offset)
    return Zone(zone.key, np.array(changes, np.float64), np.array(offsets))
