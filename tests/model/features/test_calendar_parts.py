"""Calendar parts agree with pandas, in every zone, and only supported ones are derived."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import treelearn as tl
from treelearn._data.table import DenseTable
from treelearn._model.features.calendar_parts import PARTS, CalendarParts, DayMeans
from treelearn._train.features.time_zones import NO_ZONE, read_zone


def fit(X, y, **params):
    params = {"derived_features": ["calendar"], "min_samples_leaf": 1} | params
    return tl.HistGBDTRegressor(30, learning_rate=0.5, **params).fit(X, y)


def parts_of(dates, **params):
    model = fit(pd.DataFrame({"date": dates}), np.arange(len(dates)), **params)
    return [part for each in model._model.derived for part in each.parts]


def assert_agrees_with_pandas(times, zone):
    seconds = times.as_unit("s").asi8.astype(float)
    calendar = CalendarParts(0, PARTS, zone)
    found = np.array(calendar.transform(DenseTable(len(times), 1, seconds[:, None])))
    day_of_year = times.day_of_year + ((times.month > 2) & ~times.is_leap_year)
    minutes = times.hour * 60 + times.minute
    season = np.minimum(abs(day_of_year - 15), 366 + 15 - day_of_year)
    expected = [times.day_of_week, times.month, times.day, day_of_year, season, minutes]
    assert_array_equal(found, expected)
    for at in range(0, len(times), len(times) // 20):
        assert_array_equal(calendar.transform_row(seconds[at : at + 1]), found[:, at])


def test_parts_of_every_day_in_nine_centuries():
    times = pd.date_range("1550-01-01", "2450-01-01", freq="1433min", unit="s")
    assert_agrees_with_pandas(times, NO_ZONE)


@pytest.mark.parametrize(
    "zone",
    [
        "America/Chicago",
        "Australia/Lord_Howe",
        "Africa/Casablanca",
        "dateutil/Europe/Paris",
        dt.timezone(-dt.timedelta(hours=3, minutes=30)),
        "UTC",
    ],
    ids=str,
)
def test_parts_are_on_the_clock_of_the_zone(zone):
    times = pd.date_range("1965-01-01", "2037-01-01", freq="317min", tz="UTC", unit="s")
    found = read_zone(str(times.tz_convert(zone).tz), times.asi8[0])
    edges = pd.to_datetime(np.r_[found.changes - 1, found.changes], unit="s", utc=True)
    assert_agrees_with_pandas(times.append(edges[edges < times[-1]]).tz_convert(zone), found)


@pytest.mark.parametrize(
    ("name", "offset"),
    [("+05:30", 19800), ("pytz.FixedOffset(-90)", -5400), ("tzoffset(None, 60)", 60), ("?", 0)],
)
def test_fixed_offsets_of_other_libraries(name, offset):
    assert read_zone(name, 0).offsets.tolist() == [offset]


@pytest.mark.parametrize(
    ("frequency", "n_rows", "expected"),
    [
        ("min", 600, []),
        ("h", 100, ["time_of_day"]),
        ("D", 40, ["weekday"]),
        ("D", 300, ["weekday", "day"]),
        ("D", 500, ["weekday", "month", "day", "day_of_year", "season"]),
        ("W", 150, ["month", "day", "day_of_year", "season"]),
        ("ME", 100, ["month"]),
        ("YS", 50, []),
    ],
)
def test_only_supported_parts_are_derived(frequency, n_rows, expected):
    assert parts_of(pd.date_range("2001-01-01", periods=n_rows, freq=frequency)) == expected


def test_parameters_decide_whether_there_are_parts():
    dates = pd.date_range("2001-01-01", periods=40)
    assert parts_of(dates.astype(str)) == parts_of(dates, interaction_cst=[[0]]) == ["weekday"]
    assert parts_of(dates, monotonic_cst=[1]) == parts_of(dates, derived_features="auto") == []


def test_a_part_counts_as_its_column_under_interaction_constraints():
    X = pd.DataFrame({"date": pd.date_range("2001-01-01", periods=200), "x": np.arange(200) % 3})
    model = fit(X, (X.date.dt.day_of_week > 4) * X.x, interaction_cst=[["date"], ["x"]])
    effect = model.predict(X.assign(x=2)) - model.predict(X.assign(x=0))
    assert np.ptp(effect) < 1e-9


def test_later_rows_get_their_parts_in_whatever_zone_they_come(tmp_path):
    times = pd.date_range("2021-01-01", periods=5000, freq="h", tz="Europe/Paris")
    X, y = pd.DataFrame({"start": times}), (times.hour >= 7) * 1.0
    tl.save(fit(X[:1000], y[:1000]), tmp_path / "model")
    model = tl.load(tmp_path / "model")
    for zone in ("Europe/Paris", "Asia/Tokyo"):
        assert_array_equal(model.predict(X.apply(lambda c, z=zone: c.dt.tz_convert(z))).round(), y)


@pytest.mark.parametrize("zone", ["America/Chicago", "Asia/Kolkata"])
def test_text_with_offsets_has_the_parts_of_its_own_clock(zone):
    times = pd.date_range("2021-01-01", periods=3000, freq="5h", tz=zone)
    X, y = pd.DataFrame({"start": times.astype(str)}), (times.hour >= 7) * 1.0
    assert_array_equal(fit(X[:1000], y[:1000]).predict(X).round(), y)


def test_recurring_holidays_are_learned_without_a_day_seeing_its_own_target():
    dates = pd.date_range("2001-01-01", "2012-12-31").repeat(2)
    X = pd.DataFrame({"date": dates})
    is_holiday = (dates.month == 11) & (dates.day_of_week == 3) & ((dates.day - 1) // 7 == 3)
    model = fit(X[:6000], is_holiday[:6000] * 1.0, max_leaf_nodes=2)
    assert_array_equal(model.predict(X[6000:]) > 0.5, is_holiday[6000:])
    noise = np.random.default_rng(0).normal(size=3000).repeat(2)
    assert fit(X[:6000], noise, max_leaf_nodes=2).score(X[:6000], noise) < 0.1
    means = model._model.derived[-1]
    with pytest.raises(ValueError, match="fault"):
        DayMeans(means.days, means.means[:, 1:]).check(model._model.schema)


def test_times_that_float64_merges_have_parts():
    times = pd.date_range("2021-01-01", periods=200, unit="ns").repeat(2)
    times += pd.to_timedelta(np.arange(400) % 2, "ns")
    X, y = pd.DataFrame({"start": times}), (times.day_of_week > 4) * 1.0
    assert_array_equal(fit(X[:200], y[:200]).predict(X).round(), y)


@pytest.mark.parametrize(
    "change",
    [
        {"column": 1},
        {"parts": ["days"]},
        {"minute_step": 0},
        {"offsets": np.zeros(3)},
        {"changes": np.array([np.nan]), "offsets": np.zeros(2)},
    ],
)
def test_a_forged_state_is_refused(change):
    X = pd.DataFrame({"date": pd.date_range("2001-01-01", periods=40), "x": 1.0})
    model = fit(X, np.arange(40))._model
    with pytest.raises(ValueError, match="fault"):
        CalendarParts.from_state(model.derived[0].to_state() | change).check(model.schema)
