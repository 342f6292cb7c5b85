"""Numbers and times keep their order, and stay distinct at any scale."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from estimators import assert_predicts, each_estimator, scores
from numpy.testing import assert_array_equal
from tables import HIGH, LIBRARIES, ODD, STEP, by_step, one_column

pytestmark = each_estimator

EIGHT = np.arange(8)
LARGEST = np.finfo(float).max

CLOSE_VALUES = {
    "1e-50": EIGHT * 1e-50,
    "subnormal": EIGHT * 5e-324,
    "adjacent floats": 1 + EIGHT * np.finfo(float).eps,
    "epoch seconds": 1.8e9 + EIGHT,
    "near the top": LARGEST * (0.93 + EIGHT / 101),
    "whole range": LARGEST * np.array([-1, -0.9, -0.8, -0.7, 0.7, 0.8, 0.9, 1]),
    "infinite ends": np.array([-np.inf, -LARGEST, -1, 0, 1, 2, LARGEST, np.inf]),
    "int64 ids": 2**62 + EIGHT,
    "uint64 ids": np.uint64(2**64 - 8) + EIGHT.astype(np.uint64),
    "nanoseconds": np.datetime64("2025-06-01", "ns") + EIGHT.astype("m8[ns]"),
    "long decimals": np.array([1 + Decimal(step).scaleb(-22) for step in range(8)]),
}


@pytest.mark.parametrize("name", CLOSE_VALUES)
def test_neighbouring_values_stay_apart(make, name):
    X = one_column(CLOSE_VALUES[name][STEP])
    assert_predicts(make().fit(X, ODD), X, ODD)


def test_a_midpoint_is_the_same_for_every_dtype(make):
    # float32 holds these values, but not the points halfway between them.
    values, later = 2**24 - 8 + STEP, one_column(pd.Series(2**24 - 8 + np.arange(0, 8, 0.25)))
    expected = scores(make().fit(one_column(pd.Series(values, dtype="f8")), ODD), later)
    for vector in (pl.Series(values), pd.Series(values, dtype="f4")):
        assert_array_equal(scores(make().fit(one_column(vector), ODD), later), expected)


def test_new_infinities_are_the_extremes(make):
    model = make().fit(one_column(STEP), HIGH)
    assert_array_equal(scores(model, [[-np.inf], [np.inf]]), scores(model, [[0], [7]]))


def test_infinity_is_not_missing(make):
    X = one_column(by_step([-np.inf, np.nan, np.inf, np.nan] * 2))
    assert_predicts(make.learning_absence().fit(X, ODD), X, ODD)


WITH_MISSING = by_step([0, 1, 2, None, 4, 5, 6, 7])
FLAGS = by_step([True, False, True, None] * 2)
CENTS = [None if cell is None else Decimal(cell) / 100 for cell in WITH_MISSING]
TYPED = {
    **{
        dtype: (WITH_MISSING, pd.array(WITH_MISSING, dtype=dtype))
        for dtype in ("Int8", "UInt64", "Float32", "int32[pyarrow]", "double[pyarrow]")
    },
    "boolean": (FLAGS, pd.array(FLAGS, dtype="boolean")),
    "bool[pyarrow]": (FLAGS, pd.array(FLAGS, dtype="bool[pyarrow]")),
    "polars integer": (WITH_MISSING, pl.Series(WITH_MISSING)),
    "polars boolean": (FLAGS, pl.Series(FLAGS)),
    "arrow integer": (WITH_MISSING, pa.array(WITH_MISSING)),
    "pandas decimal": (CENTS, pd.Series(CENTS)),
    "polars decimal": (CENTS, pl.Series(CENTS)),
    "arrow decimal": (CENTS, pa.array(CENTS)),
}


@pytest.mark.parametrize("name", TYPED)
def test_nullable_types_read_as_floats(make, name):
    cells, vector = TYPED[name]
    floats, typed = one_column(pd.Series(cells, dtype=float)), one_column(vector)
    model, expected = make().fit(typed, ODD), scores(make().fit(floats, ODD), floats)
    assert_array_equal(scores(model, typed), expected)
    assert_array_equal(scores(model, floats), expected)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    "start", [dt.date(1969, 12, 28), dt.datetime(2024, 2, 26, 12), dt.timedelta(days=-3)]
)
def test_times_are_ordered(make, library, start):
    def table(days):
        return LIBRARIES[library]({"x": [start + dt.timedelta(days=int(day)) for day in days]})

    assert_predicts(make().fit(table(STEP), HIGH), table([-400, 3, 4, 400]), [0, 0, 1, 1])


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
@pytest.mark.parametrize("start", [pd.Timestamp("2024-01-01"), pd.Timedelta(0)])
def test_the_unit_of_time_may_change(make, unit, start):
    times = pd.Series(start + pd.to_timedelta(STEP, unit="h"))
    model = make().fit(one_column(times.dt.as_unit("us")), ODD)
    assert_predicts(model, one_column(times.dt.as_unit(unit)), ODD)


@pytest.mark.parametrize("wrap", [pd.Series, pl.Series, pa.array])
def test_the_time_zone_may_change(make, wrap):
    times = pd.Series(pd.Timestamp("2024-03-31", tz="UTC") + pd.to_timedelta(STEP, unit="h"))
    model = make().fit(one_column(times.dt.tz_convert("Europe/Oslo")), ODD)
    assert_predicts(model, one_column(wrap(times.dt.tz_convert("Asia/Kolkata"))), ODD)
