"""Calendar parts of a column of dates or datetimes, such as the weekday and the time of day.

The parts are those on the wall clock of the column's time zone. The model stores that zone's
offsets from UTC, so it predicts the same on any machine, in any engine, and for rows that come in
any zone.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import NumericEncoding
from treelearn._data.schema import Schema
from treelearn._data.table import Table
from treelearn._model.features.derived import (
    Columns,
    DerivedColumns,
    Floats,
    register_derived_columns,
)
from treelearn._model.terms import MISSING, InputTerm, Term, apply, case, gather, predicate
from treelearn._model.validation import is_array, is_integer_in, require

#: The kinds of column that have calendar parts.
DATE_KINDS = ("date", "datetime", "instant")
#: Each part is an attribute of `Calendar`.
PARTS = ("weekday", "month", "day", "day_of_year", "season", "time_of_day")
#: These attributes of `Calendar` tell which days recur each year, and are less than these numbers.
RECURRING_DAYS = {"day_of_year": 367, "nth_weekday": 12 * 5 * 7}
SECONDS_PER_DAY = 86_400
#: A time this many seconds or more from 1970, such as an infinite one, has missing parts.
MAX_SECONDS = 1e15


class Calendar:
    """The parts of wall-clock times, which are given in seconds since 1970.

    The times may be a float, an array or a term, and `floor` is the function for that type. All
    results are whole numbers, which every engine computes exactly. The time of day is rounded down
    to a multiple of `minute_step`.
    """

    def __init__(self, seconds: Any, floor: Callable[[Any], Any], minute_step: int = 1) -> None:
        self.seconds, self.floor, self.minute_step = floor(seconds), floor, float(minute_step)

    @cached_property
    def days(self) -> Any:
        """The number of days since 1 January 1970."""
        return self.floor(self.seconds / float(SECONDS_PER_DAY))

    @cached_property
    def time_of_day(self) -> Any:
        """The minutes since midnight."""
        seconds = self.seconds - self.days * float(SECONDS_PER_DAY)
        return self.floor(seconds / (60 * self.minute_step)) * self.minute_step

    @cached_property
    def weekday(self) -> Any:
        """The day of the week, from 0 for Monday to 6 for Sunday."""
        since_monday = self.days + 3.0
        return since_monday - self.floor(since_monday / 7.0) * 7.0

    @cached_property
    def month(self) -> Any:
        """The month, from 1 to 12."""
        return self._months_since_march + 3.0 - self.floor(self._months_since_march / 10.0) * 12.0

    @cached_property
    def day(self) -> Any:
        """The day of the month, from 1 to 31."""
        first = self.floor((self._months_since_march * 153.0 + 2.0) / 5.0)
        return self._days_since_march - first + 1.0

    @cached_property
    def day_of_year(self) -> Any:
        """The day's number in a leap year, so that a date has the same number in every year."""
        return self._days_since_march + 61.0 - self.floor(self._days_since_march / 306.0) * 366.0

    @cached_property
    def season(self) -> Any:
        """The days to the nearest 15 January, which is midwinter or midsummer in most places."""
        since = self.day_of_year - 15.0
        since = since - self.floor(since / 366.0) * 366.0
        return since + self.floor(since / 183.0) * (since * -2.0 + 366.0)

    @cached_property
    def nth_weekday(self) -> Any:
        """A number for a day such as the fourth Thursday of November: month, week, weekday."""
        week = (self.month - 1.0) * 5.0 + self.floor((self.day - 1.0) / 7.0)
        return week * 7.0 + self.weekday

    @cached_property
    def _days_since_march(self) -> Any:
        """The days since the last 1 March. A year that starts then has its leap day at the end."""
        days = self.days + 719_468.0  # This counts from 1 March of the year 0.
        # Whole centuries are removed, and then whole years. Four of each have this many days.
        for length in (146_097.0, 1461.0):
            n_whole = self.floor((days * 4.0 + 3.0) / length)
            days = days - self.floor(n_whole * length / 4.0)
        return days

    @cached_property
    def _months_since_march(self) -> Any:
        # From March on, the lengths of the months repeat after 5 months, or 153 days.
        return self.floor((self._days_since_march * 5.0 + 2.0) / 153.0)


@dataclass(frozen=True, eq=False)
class Zone:
    """A time zone's offsets from UTC. ``offsets[i]`` holds until the instant ``changes[i]``."""

    #: This is only shown to the user. It is None for times that have no zone.
    name: str | None
    changes: NDArray[np.float64]
    offsets: NDArray[np.float64]

    def to_wall_clock(self, seconds: Any) -> Any:
        """Return the whole seconds on the zone's clock at some instants."""
        return np.floor(seconds) + self.offsets[self.changes.searchsorted(seconds, "right")]

    def to_wall_clock_term(self, seconds: Term) -> Term:
        """Return the result of `to_wall_clock` as a term."""
        if not self.offsets.any():
            return seconds
        whole = _floor_term(seconds)
        pairs = zip(self.changes.tolist(), self.offsets[:-1].tolist(), strict=True)
        choices = ((predicate("at_most", whole, change - 1), offset) for change, offset in pairs)
        return whole + case(choices, float(self.offsets[-1]))


@register_derived_columns
@dataclass(frozen=True, eq=False)
class CalendarParts(DerivedColumns):
    """A derived column for each of some `PARTS` of one column."""

    kind = "calendar"
    heading = "calendar parts"

    column: int
    parts: tuple[str, ...]
    zone: Zone
    minute_step: int = 1

    @property
    def sources(self) -> tuple[int, ...]:  # type: ignore[override]
        return (self.column,)

    @property
    def n_columns(self) -> int:  # type: ignore[override]
        return len(self.parts)

    def transform(self, table: Table) -> Columns:
        seconds = table.column(self.column)
        seconds[np.abs(seconds) >= MAX_SECONDS] = np.nan
        return self._list_parts(self.zone.to_wall_clock(seconds), np.floor)

    def transform_row(self, row: Floats) -> Floats:
        if not abs(row[self.column]) < MAX_SECONDS:
            return np.full(self.n_columns, np.nan)
        return np.array(self._list_parts(self.zone.to_wall_clock(row[self.column]), math.floor))

    def terms(self, inputs: Sequence[InputTerm]) -> list[Term]:
        bounds = ("above", -MAX_SECONDS), ("at_most", math.nextafter(MAX_SECONDS, 0))
        is_in_range = gather("all", (predicate(op, inputs[0], bound) for op, bound in bounds))
        seconds = case([(is_in_range, inputs[0])], MISSING)
        return self._list_parts(self.zone.to_wall_clock_term(seconds), _floor_term)

    def _list_parts(self, seconds: Any, floor: Callable[[Any], Any]) -> list[Any]:
        calendar = Calendar(seconds, floor, self.minute_step)
        return [getattr(calendar, part) for part in self.parts]

    def column_name(self, index: int, source_names: Sequence[str]) -> str:
        return f"{self.parts[index].replace('_', ' ')} of {source_names[0]}"

    def check(self, schema: Schema) -> None:
        encoding, zone = schema.encodings.get(self.column), self.zone
        holds_dates = (
            isinstance(encoding, NumericEncoding)
            and encoding.kind in DATE_KINDS
            and not len(encoding.pairs)
        )
        require(holds_dates, "the column of calendar parts")
        known = (*PARTS, *RECURRING_DAYS)
        require([part in known for part in self.parts], "the names of calendar parts")
        require(is_integer_in(self.minute_step, 1, 61), "the step of a time of day")
        require(zone.name is None or isinstance(zone.name, str), "the name of a time zone")
        require(is_array(zone.changes, "f8", None), "a time zone")
        require(is_array(zone.offsets, "f8", len(zone.changes) + 1), "a time zone")
        require(np.abs(zone.offsets) < SECONDS_PER_DAY, "the offsets of a time zone")
        require(np.diff(zone.changes, prepend=-MAX_SECONDS) > 0, "the changes of a time zone")

    def to_state(self) -> dict[str, Any]:
        return {
            "column": self.column,
            "parts": list(self.parts),
            "minute_step": self.minute_step,
            "time_zone": self.zone.name,
            "changes": self.zone.changes,
            "offsets": self.zone.offsets,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        zone = Zone(state["time_zone"], state["changes"], state["offsets"])
        return cls(state["column"], tuple(state["parts"]), zone, state["minute_step"])


@register_derived_columns
@dataclass(frozen=True, eq=False)
class DayMeans(DerivedColumns):
    """The mean targets of the days that recur each year, which single out holidays."""

    kind = "day_means"
    heading = "calendar parts"
    can_be_missing = False

    #: Its only part is a key of `RECURRING_DAYS`.
    days: CalendarParts
    #: The shape is (n_outputs, n_days + 1). The last entry is for a missing date.
    means: NDArray[np.float32]

    @property
    def sources(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.days.sources

    @property
    def n_columns(self) -> int:  # type: ignore[override]
        return len(self.means)

    def transform(self, table: Table) -> Columns:
        return list(self._look_up(self.days.transform(table)[0]))

    def transform_row(self, row: Floats) -> Floats:
        return self._look_up(self.days.transform_row(row))[:, 0].astype(np.float64)

    def _look_up(self, days: NDArray[np.floating]) -> NDArray[np.float32]:
        return self.means.take(np.fmin(days, self.means.shape[1] - 1).astype(np.intp), axis=1)

    def terms(self, inputs: Sequence[InputTerm]) -> list[Term]:
        (day,), last = self.days.terms(inputs), self.means.shape[1] - 1
        position = case([(predicate("missing", day), last)], apply("integer", day))
        return [Term("pick", (position,), each.astype(np.float64)) for each in self.means]

    def column_name(self, index: int, source_names: Sequence[str]) -> str:
        number = f" {index}" * (self.n_columns > 1)
        return f"mean target{number} by {self.days.column_name(0, source_names)}"

    def check(self, schema: Schema) -> None:
        self.days.check(schema)
        require(self.days.n_columns == 1 and self.days.parts[0] in RECURRING_DAYS, "a day's means")
        n_days = RECURRING_DAYS[self.days.parts[0]]
        require(is_array(self.means, "f4", None, n_days + 1), "a day's means")

    def to_state(self) -> dict[str, Any]:
        return self.days.to_state() | {"means": self.means}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(CalendarParts.from_state(state), state["means"])


def _floor_term(value: Term) -> Term:
    return apply("floor", value)
