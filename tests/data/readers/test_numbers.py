"""Numbers and times keep their order and stay distinct, whichever library holds them."""

import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from data.reading import cells_of, encoded, few_examples, learn, reread, table_of
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from treelearn._data.ordering import finalize_encodings

NAN = np.nan


def ranks(values):
    order = sorted(set(values))
    return [order.index(value) for value in values]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_float_matrix_is_not_copied(dtype, order):
    X = np.arange(24, dtype=dtype).reshape((6, 4), order=order)[::-1, ::2]
    data = learn(X)
    assert data.table.matrix is X
    assert data.schema.read(X).matrix is X
    assert not data.schema.encodings


@pytest.mark.parametrize("n_rows", [10, 10_000])
def test_float_frame_is_not_copied(n_rows):
    X = np.ones((n_rows, 3), dtype=np.float32)
    table = learn(pd.DataFrame(X, copy=False)).table
    assert np.shares_memory(table.columns.get(0, table.matrix), X)


@pytest.mark.parametrize(
    ("dtype", "expected"),
    {"?": "f4", "u1": "f4", "i2": "f4", "f2": "f4", ">f4": "f4", "i4": "f8", ">i8": "f8"}.items(),
)
def test_other_real_matrices_get_the_smaller_exact_float(dtype, expected):
    matrix = learn(np.eye(2).astype(dtype)).table.matrix
    assert matrix.dtype == expected
    assert_array_equal(matrix, np.eye(2))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("value", "dtype"), [(2**24, "f4"), (2**24 + 1, "f8")])
def test_an_integer_column_is_narrowed_only_if_that_is_exact(sign, value, dtype):
    column = learn(table_of(pl.Series([0, sign * value]))).table.columns[0]
    assert column.dtype == dtype
    assert column.tolist() == [0, sign * value]


def test_unaligned_matrix_is_copied():
    records = np.zeros(3, dtype=[("flag", "u1"), ("x", "f8", 2)])
    records["x"] = [[1, 2], [3, 4], [5, 6]]
    assert_array_equal(cells_of(learn(records["x"]).table), records["x"])


@pytest.mark.parametrize(
    "vector",
    [
        [1, None, 0],
        [True, pd.NA, False],
        [np.float32(1), np.float32("nan"), np.int8(0)],
        [Decimal(1), Decimal("NaN"), Decimal(0)],
        [1.0, pd.NaT, 0.0],
        np.ma.array([1, 7, 0], mask=[0, 1, 0]),
        np.ma.array([1, "junk", 0], mask=[0, 1, 0], dtype=object),
        *(pd.array([1, None, 0], dtype=t) for t in ("Int8", "UInt64", "Float32", "boolean")),
        pd.array([1, None, 0], dtype="int64[pyarrow]"),
        pd.arrays.SparseArray([1, NAN, 0]),
        *(pl.Series([1, None, 0]).cast(t) for t in (pl.UInt8, pl.Int128, pl.Float32, pl.Boolean)),
        pl.Series([1, None, 0]).cast(pl.Decimal(10, 2)),
        *(pa.array([1, None, 0]).cast(t) for t in ("int8", "float", "bool", pa.decimal128(30, 2))),
        pa.chunked_array([[9, 1], [], [None, 0]], type="int64").slice(1),
    ],
)
def test_missing_is_not_zero(vector):
    assert_array_equal(encoded(table_of(vector)), [1, NAN, 0])


near_limits = st.builds(
    int.__add__, st.sampled_from([0, 2**53, -(2**53), 2**63 - 9, 9 - 2**63]), st.integers(-8, 8)
)


@few_examples
@given(st.lists(near_limits, min_size=1, max_size=12))
def test_large_integers_keep_their_order(values):
    expected = encoded(table_of(values))
    assert ranks(expected) == ranks(values)
    assert_array_equal(encoded(table_of(np.array(values))), expected)
    with_missing = [*values, None]
    for vector in (
        pd.array(with_missing, dtype="Int64"),
        pl.Series(with_missing),
        pa.array(with_missing),
    ):
        assert_array_equal(encoded(table_of(vector)), [*expected, NAN])
        assert_array_equal(reread(values, vector), [*expected, NAN])


def test_largest_unsigned_integers_stay_distinct():
    values = np.array([2**64 - 1, 2**64 - 3, 2**64 - 2], dtype=np.uint64)
    assert_array_equal(encoded(table_of(values)), [2, 0, 1])


def test_long_doubles_stay_distinct():
    values = 1 + np.finfo(np.longdouble).eps * np.array([2, 0, 1], dtype=np.longdouble)
    assert ranks(encoded(table_of(values))) == [2, 0, 1]


def test_new_value_in_an_exact_column_goes_with_its_nearest_neighbour():
    big = 2**60
    later = [-np.inf, 0, big + 4, big + 6, big + 99, np.inf, None]
    assert_array_equal(reread([big, big + 1, big + 9], later), [0, 0, 1, 2, 2, 2, NAN])


def test_only_columns_whose_values_float64_merges_are_recorded():
    X = np.array([[2**60, 2**60, 1], [2**61, 2**60 + 1, 2]])
    assert list(learn(X).schema.encodings) == [1]


@pytest.mark.parametrize("wrap", [list, pl.Series, pa.array])
def test_decimals_are_read_as_the_nearest_floats_and_stay_distinct(wrap):
    short = wrap([Decimal("0.1"), Decimal("1234.56"), Decimal("-0.07")])
    assert_array_equal(encoded(table_of(short)), [0.1, 1234.56, -0.07])
    long = wrap([Decimal(f"0.1000000000000000000000{digit}") for digit in "201"])
    assert_array_equal(encoded(table_of(long)), [2, 0, 1])
    assert_array_equal(reread(long, [0.1]), [0])


@pytest.mark.parametrize(
    ("values", "message"),
    [([2**127 + 2**70, 2**127 + 2**70 + 1], "too many digits"), ([10**400], "range of float64")],
)
def test_numbers_too_long_or_too_large_are_refused(values, message):
    with pytest.raises(ValueError, match=f"column 0.*{message}"):
        learn(table_of(values))


@few_examples
@given(st.lists(st.integers(-(4 * 10**12), 4 * 10**12), min_size=1, max_size=6))
def test_times_are_the_same_in_every_unit_and_library(milliseconds):
    for code in "Mm":
        array = np.array([*milliseconds, "NaT"], dtype=f"{code}8[ms]")
        expected = encoded(table_of(array))
        np.testing.assert_allclose(expected[:-1], np.array(milliseconds) / 1000, rtol=1e-15)
        nanoseconds = array.astype(f"{code}8[ns]")
        series = pd.Series(nanoseconds)
        forms = [nanoseconds, array.tolist(), list(nanoseconds), series, series.astype(object)]
        for vector in (*forms, pl.Series(array), pa.array(nanoseconds)):
            assert_array_equal(encoded(table_of(vector)), expected)


def test_time_zone_changes_nothing_but_the_record():
    utc = pd.Series(pd.to_datetime(["2021-10-31 00:30", "2021-10-31 01:30", None], utc=True))
    paris = utc.dt.tz_convert("Europe/Paris")
    clocks = [
        dt.datetime(2021, 10, 31, 2, 30, fold=fold, tzinfo=ZoneInfo("Europe/Paris"))
        for fold in (0, 1)
    ]
    for vector in (paris, paris.astype(object), pl.Series(paris), pa.array(paris), [*clocks, None]):
        assert_array_equal(reread(utc, vector), [1635640200, 1635643800, NAN])
        encoding = learn(table_of(vector)).schema.encodings[0]
        assert (encoding.kind, encoding.time_zone) == ("instant", "Europe/Paris")


def test_nanoseconds_stay_distinct():
    stamps = np.datetime64("2024-05-01", "ns") + np.array([2, 0, 1], "m8[ns]")
    for vector in (stamps, pl.Series(stamps), pa.array(stamps), list(pd.Series(stamps))):
        assert_array_equal(reread(stamps, vector), [2, 0, 1])


@pytest.mark.parametrize("wrap", [list, pl.Series, pa.array])
@pytest.mark.parametrize(
    ("cell", "kind", "value"),
    [
        (dt.date(1970, 1, 3), "date", 172_800),
        (dt.datetime(1969, 12, 31, 23, 59), "datetime", -60),
        (dt.timedelta(milliseconds=-100), "duration", -0.1),
        (dt.time(1, 0, 30), "time", 3630),
        (True, "boolean", 1),
    ],
)
def test_kind_is_recorded(wrap, cell, kind, value):
    data = learn(table_of(wrap([cell, None])))
    assert data.schema.encodings[0].kind == kind
    assert_array_equal(cells_of(data.table)[:, 0], [value, NAN])


def test_dates_datetimes_and_periods_are_comparable():
    months = pd.period_range("1970-02", periods=1, freq="M")
    for later in (months, list(months), np.array(["1970-02"], "M8[M]"), [dt.datetime(1970, 2, 1)]):
        assert_array_equal(reread([dt.date(2000, 1, 1)], later), [31 * 86_400])


NAIVE, AWARE = dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 1, tzinfo=dt.UTC)


@pytest.mark.parametrize(
    "cells", [(NAIVE, AWARE), (NAIVE, 5), (dt.timedelta(1), 5), (dt.timedelta(1), NAIVE), (5, "a")]
)
@pytest.mark.parametrize("step", [1, -1])
def test_types_that_cannot_be_compared_are_refused(cells, step):
    first, second = cells[::step]
    with pytest.raises(ValueError, match=r"column 'x'.* at fit, but now holds .* such as"):
        reread(pd.Series([first]), pd.Series([second]))
    with pytest.raises(ValueError, match=r"column 'x'.* mixes"):
        finalize_encodings(learn(table_of(pd.Series([first, second], dtype=object))))


def test_error_shows_the_word_that_made_a_column_text():
    with pytest.raises(ValueError, match="'n/a'"):
        reread([1.5], ["1.5", "n/a", "2"])
