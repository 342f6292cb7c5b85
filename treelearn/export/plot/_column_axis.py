"""Lay out the values of a column along an axis: as numbers, as times, or by their names."""

import datetime as dt
import math
import textwrap
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from treelearn.export.text._formatting import format_value
from treelearn.inspection._dependence import Floats, Grid

_Scale = Literal["names", "number", "date", "time of day"]

_SECONDS_PER_UNIT = {
    "days": 86_400,
    "hours": 3600,
    "minutes": 60,
    "seconds": 1,
    "milliseconds": 1e-3,
}
_MAX_NAMES, _MAX_NAME_LENGTH = 32, 32
# This many characters of names fit side by side on one inch of an axis.
_CHARACTERS_PER_INCH = 12
# A missing value stands this fraction of the axis's range beyond the other values.
_MISSING_DISTANCE = 0.13


@dataclass(frozen=True)
class ColumnAxis:
    """The position of each value of a `Grid`. A missing value comes after all the others."""

    grid: Grid
    scale: _Scale
    #: These are the positions of the values that are not missing, in ascending order.
    known: Floats
    title: str

    @classmethod
    def of(cls, grid: Grid) -> Self:
        """Place numbers and times to scale where matplotlib can, and other values evenly."""
        values, title = [each for each in grid.values if each is not None], shorten(grid.name, 60)
        if grid.is_numeric and len(values) > 1:
            scale, positions, unit = _place_to_scale(values)
            if _can_draw(scale, positions):
                return cls(grid, scale, positions, title + f" ({unit})" * bool(unit))
        return cls(grid, "names", np.arange(len(values), dtype=float), title)

    @property
    def has_missing(self) -> bool:
        return len(self.known) < len(self.grid.values)

    @property
    def positions(self) -> Floats:
        """The position of each value, including a missing one."""
        if self.scale == "names":
            return np.arange(len(self.grid.values), dtype=float)
        missing = self.known[-1] + _MISSING_DISTANCE * np.ptp(self.known)
        return np.append(self.known, [missing] * self.has_missing)

    @property
    def limits(self) -> tuple[float, float]:
        """The two outer edges of the cells of a heat map."""
        runs = self.list_cells()
        return runs[0][1][0], runs[-1][1][-1]

    def list_cells(self) -> list[tuple[slice, Floats]]:
        """Return each run of values whose cells touch in a heat map, and the cells' edges."""
        if self.scale == "names":
            return [(slice(None), np.arange(-0.5, len(self.grid.values), dtype=np.float64))]
        span, steps = np.ptp(self.known), np.diff(self.known)
        most = span * (0.04 if self.has_missing else 0.25)
        first, last = np.minimum(steps[[0, -1]] / 2, most)
        edges = np.r_[self.known[0] - first, self.known[:-1] + steps / 2, self.known[-1] + last]
        runs = [(slice(len(self.known)), edges)]
        if self.has_missing:
            runs.append((slice(-1, None), self.positions[-1] + span * np.array([-0.04, 0.04])))
        return runs

    def label(self, axis: Any, style: dict[str, Any]) -> None:
        """Set the title and the ticks of a matplotlib axis, whose limits are final."""
        axis.set_label_text(self.title, **style | {"size": None})
        axis.set_tick_params(which="both", labelsize=style["size"])
        if self.scale == "names":
            self._label_names(axis, style)
            return
        self._choose_ticks(axis)
        if self.has_missing:
            low, high = min(axis.get_view_interval()), self.known[-1] + np.ptp(self.known) / 100
            axis.set_ticks([each for each in axis.get_majorticklocs() if low <= each <= high])
            axis.set_ticks(self.positions[-1:], ["missing"], minor=True, **style)
            axis.set_tick_params(which="minor", length=3.5)

    def _label_names(self, axis: Any, style: dict[str, Any]) -> None:
        count = len(self.grid.values)
        # Only values that are in order can be found without their names.
        step = math.ceil(count / _MAX_NAMES) if self.grid.is_ordered else 1
        shown = range(count - 1, -1, -step)[::-1]
        names = [shorten(self.grid.values[at]) for at in shown]
        inches = axis.axes.get_window_extent().width / axis.figure.dpi
        room = max(int(inches * _CHARACTERS_PER_INCH / len(names)) - 1, 1)
        if axis.axis_name == "x" and max(map(len, names)) > room:
            longest_word = max(len(word) for name in names for word in name.split())
            if room >= max(longest_word, 10):
                names = [textwrap.fill(name, room) for name in names]
            elif room > 2:
                style = style | {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
            else:
                style = style | {"rotation": 90}
        axis.set_ticks(shown, names, **style)

    def _choose_ticks(self, axis: Any) -> None:
        from matplotlib import dates, ticker

        if self.scale == "number":
            is_whole = (self.known % 1 == 0).all()
            axis.set_major_locator(ticker.MaxNLocator(7, steps=[1, 2, 5], integer=is_whole))
            axis.set_major_formatter(ticker.ScalarFormatter(useOffset=False))
            return
        locator = dates.AutoDateLocator(dt.UTC, minticks=3, maxticks=8)
        formatter: Any = dates.ConciseDateFormatter(locator, dt.UTC)
        if self.scale == "time of day":
            has_seconds = np.ptp(self.known) < 10 / (24 * 60)
            formatter = dates.DateFormatter("%H:%M" + ":%S" * int(has_seconds), dt.UTC)
        axis.axis_date(dt.UTC)
        axis.set_major_locator(locator)
        axis.set_major_formatter(formatter)


def shorten(value: Any, length: int = _MAX_NAME_LENGTH) -> str:
    """Return a value as one line. A long one loses its middle, since names often differ at the end.

    Text is quoted only if it would be invisible, or be mistaken for another value.
    """
    is_readable = isinstance(value, str) and value.isprintable() and value == value.strip()
    text = value if is_readable and value not in ("", "missing") else format_value(value, 12)
    half = length // 2 - 1
    return text if len(text) <= length else f"{text[:half]}...{text[-half:]}"


def _place_to_scale(values: list[Any]) -> tuple[_Scale, Floats, str]:
    """Return the scale of ascending numbers or times, their positions, and any unit."""
    from matplotlib import dates

    if any(isinstance(each, np.datetime64) for each in values):
        return "date", dates.date2num([np.datetime64(each, "us") for each in values]), ""
    if isinstance(values[0], dt.date):
        return "date", dates.date2num(values), "UTC" * bool(getattr(values[0], "tzinfo", None))
    if isinstance(values[0], dt.time):
        moments = [dt.datetime.combine(dt.date(2000, 1, 1), each) for each in values]
        return "time of day", dates.date2num(moments), ""
    if isinstance(values[0], dt.timedelta):
        seconds = np.array([each.total_seconds() for each in values])
        fitting = (
            name for name, size in _SECONDS_PER_UNIT.items() if abs(seconds).max() > 3 * size
        )
        unit = next(fitting, "milliseconds")
        return "number", seconds / _SECONDS_PER_UNIT[unit], unit
    return "number", np.array(values, float), ""


def _can_draw(scale: _Scale, positions: Floats) -> bool:
    """Return whether the positions differ enough, and with a margin are in matplotlib's range."""
    from matplotlib import dates

    largest = abs(positions).max()
    if largest > 1e300 or np.ptp(positions) < 1e-10 * largest or not np.diff(positions).all():
        return False
    first, last = dates.date2num([dt.date.min, dt.date.max])
    margin = np.ptp(positions) / 4
    return scale != "date" or first < positions[0] - margin < positions[-1] + margin < last
