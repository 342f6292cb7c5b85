"""Choose the calendar parts that the dates of a training table can support."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from treelearn._data.encodings import NumericEncoding
from treelearn._data.sampling.duplicates import with_copies_grouped
from treelearn._data.table import DenseTable
from treelearn._data.training import TrainingData
from treelearn._model.features.calendar_parts import (
    DATE_KINDS,
    MAX_SECONDS,
    PARTS,
    RECURRING_DAYS,
    SECONDS_PER_DAY,
    Calendar,
    CalendarParts,
    DayMeans,
)
from treelearn._model.features.derived import Floats
from treelearn._model.features.lookups import Lookup, Part
from treelearn._train.features.derived_features import NO_FEATURES, DerivedFeatures
from treelearn._train.features.ordered_statistics import learn_statistics
from treelearn._train.features.time_zones import NO_ZONE, read_zone

if TYPE_CHECKING:
    from treelearn._train.features.selection import DerivationInput

# Each part has two limits in days. The dates must span more than the first, or the part would only
# repeat their order and mislead about later dates. Two of them must lie closer than the second, or
# it would be an accident of the calendar, as the weekday of monthly figures is.
_LIMITS = {
    "weekday": (7, 7),
    "month": (365, 365),
    "day": (61, 28),
    "day_of_year": (365, 28),
    "season": (365, 28),
    "time_of_day": (1, np.inf),
}
# Holidays are learned from this many distinct days, among which most days of the year recur.
_MIN_DAYS_FOR_MEANS = 2 * 365


def derive_calendar_parts(derivation: "DerivationInput") -> DerivedFeatures:
    """Derive the parts of each column of dates that has no monotonic constraint."""
    data, features = derivation.data, NO_FEATURES
    for column, encoding in _list_date_columns(data):
        if derivation.is_monotonic[column] or len(encoding.pairs):
            continue
        if parts := choose_parts(column, encoding, data.table.column(column)):
            features += DerivedFeatures.apply([parts], data.table)
            features += _learn_day_means(data, parts, derivation.seed)
    return features


def _learn_day_means(data: TrainingData, parts: CalendarParts, seed: int) -> DerivedFeatures:
    """Return ordered statistics of each kind of recurring day, if the days are enough."""
    dates = replace(parts, parts=("days",)).transform(data.table)[0]
    distinct, clusters = np.unique(dates, return_inverse=True)
    if len(distinct) < _MIN_DAYS_FOR_MEANS or "weekday" not in parts.parts:
        return NO_FEATURES
    # The rows of one day have much in common, so they must not see each other's targets.
    data = replace(data, clusters=clusters) if data.groups is None else with_copies_grouped(data)
    keys = replace(parts, parts=tuple(RECURRING_DAYS)).transform(data.table)
    table, features = DenseTable(len(dates), len(keys), None, dict(enumerate(keys))), NO_FEATURES
    for at, (name, n_days) in enumerate(RECURRING_DAYS.items()):
        learned = learn_statistics(replace(data, table=table), [[Part(at, n_days + 1)]], seed)
        lookup = cast(Lookup, learned.definitions[0])
        # A lookup's first code is for a missing value, and its last column is a count.
        means = lookup.means[:, np.r_[1 : n_days + 1, 0]].astype(np.float32)
        day_means = DayMeans(replace(parts, parts=(name,)), means)
        features += DerivedFeatures((day_means,), learned.columns[:-1])
    return features


def choose_parts(column: int, encoding: NumericEncoding, seconds: Floats) -> CalendarParts | None:
    """Return the parts that vary among some times and that they support, if there are any."""
    seconds = np.unique(seconds[np.abs(seconds) < MAX_SECONDS])
    if len(seconds) < 2:
        return None
    zone = read_zone(encoding.time_zone, seconds[0]) if encoding.kind == "instant" else NO_ZONE
    calendar = Calendar(zone.to_wall_clock(seconds), np.floor)
    span = np.ptp(calendar.seconds) / SECONDS_PER_DAY
    days, minutes = np.unique(calendar.days), np.unique(calendar.time_of_day).astype(np.int64)
    gap, by_day = np.diff(days).min(initial=365), Calendar(days * SECONDS_PER_DAY, np.floor)
    parts = tuple(
        part
        for part in PARTS
        if span > _LIMITS[part][0]
        and gap < _LIMITS[part][1]
        and np.ptp(minutes if part == "time_of_day" else getattr(by_day, part))
    )
    # If all times are whole hours, 06:45 later counts as 06:00, and rules name whole hours.
    step = int(np.gcd.reduce(minutes, initial=60))
    return CalendarParts(column, parts, zone, step) if parts else None


def with_rounded_times(data: TrainingData) -> TrainingData:
    """Return the data with seconds in place of ranks in each column that has calendar parts.

    A column holds ranks if float64 merges some of its times, which then differ by less than a
    microsecond. A later date would get the last rank, and so lose its own calendar parts.
    """
    for column, encoding in _list_date_columns(data):
        if len(encoding.pairs) and isinstance(data.table, DenseTable):
            ranks = np.nan_to_num(data.table.column(column), nan=-1).astype(np.intp)
            seconds = np.append(encoding.pairs.real, np.nan)[ranks]
            if choose_parts(column, encoding, seconds):
                rounded = replace(encoding, pairs=encoding.pairs[:0])
                schema = replace(data.schema, encodings={**data.schema.encodings, column: rounded})
                table = replace(data.table, columns={**data.table.columns, column: seconds})
                data = replace(data, table=table, schema=schema)
    return data


def _list_date_columns(data: TrainingData) -> Iterator[tuple[int, NumericEncoding]]:
    for column, encoding in sorted(data.schema.encodings.items()):
        if isinstance(encoding, NumericEncoding) and encoding.kind in DATE_KINDS:
            yield column, encoding
