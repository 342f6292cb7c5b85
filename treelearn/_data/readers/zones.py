"""Find the time zone of dates that were written with only their offsets from UTC."""

import datetime as dt
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from numpy.typing import NDArray

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_MAX_TESTED_DATES = 1000
# No zone had daylight saving before 1900, and Python's years end at 9999.
_EARLIEST, _LATEST = -2.2e9, 2.5e11


def name_zone(seconds: NDArray[np.floating], offsets: NDArray[np.float64]) -> str:
    """Return the name of a zone in which these instants have these offsets.

    Offsets that vary are usually those of one place with daylight saving, and the first zone that
    fits is as good as any other. If none fits, the zone is the commonest offset.
    """
    distinct, counts = np.unique(offsets, return_counts=True)
    rows = np.flatnonzero((seconds > _EARLIEST) & (seconds < _LATEST))
    if len(np.unique(offsets[rows])) > 1:
        rows = rows[np.argsort(seconds[rows])]
        # The dates on either side of a change of offset tell zones apart best.
        changes = np.flatnonzero(np.diff(offsets[rows]))[:_MAX_TESTED_DATES]
        tested = [
            (_EPOCH + dt.timedelta(seconds=int(seconds[at])), dt.timedelta(seconds=offsets[at]))
            for at in np.r_[rows[changes], rows[changes + 1], rows[[0, -1]]]
        ]
        # Names without a slash are old aliases, or the machine's own zone.
        for name in sorted(name for name in available_timezones() if "/" in name):
            zone = ZoneInfo(name)
            if all(moment.astimezone(zone).utcoffset() == offset for moment, offset in tested):
                return name
    commonest = dt.timedelta(seconds=distinct[counts.argmax()])
    # The name "UTC" would mean that a date without an offset is allowed too.
    return str(dt.timezone(commonest)) if commonest else "+00:00"
