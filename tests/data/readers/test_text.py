"""Plain numbers and ISO 8601 are read from text exactly, and no other spelling is."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from data.reading import few_examples, reread
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from treelearn._data.readers.columns import read_times
from treelearn._data.readers.text import parse_texts

NAN = np.nan
NAIVE = [dt.datetime(2020, 1, 1)]


def test_plain_numbers():
    texts = ["1", " -2.5 ", "+.5", "3.", "1E3", "007", "-inf", "Infinity", "nan", "", None]
    expected = [1, -2.5, 0.5, 3, 1000, 7, -np.inf, np.inf, NAN, NAN, NAN]
    assert_array_equal(reread([0.5], texts), expected)


@pytest.mark.parametrize("text", ["1_000", "\u0661\u0662", "0x10", "1e", "--1", "1,200", "1" * 31])
def test_other_spellings_of_numbers_are_refused(text):
    with pytest.raises(ValueError, match=f"column 0.*{text}"):
        reread([0.5], ["1", text])


@pytest.mark.parametrize(
    "text", ["today", "2021", "2021-02-30", "0000-00-00", "4821-01", "2021-01-01T25:00", "1/2/2021"]
)
def test_other_spellings_of_dates_are_refused(text):
    with pytest.raises(ValueError, match=f"column 0.*{text}"):
        reread(NAIVE, ["2020-01-01", text])


def test_long_whole_numbers_stay_distinct():
    ids = [2**62, 2**62 + 1, 2**62 + 2]
    assert_array_equal(reread(ids, [str(each) for each in reversed(ids)]), [2, 1, 0])


@few_examples
@given(st.integers(-(2**62), 2**62), st.sampled_from(["ns", "us", "s", "m", "D"]))
def test_a_date_as_text_equals_the_date(ticks, unit):
    moments = np.array([ticks], "M8[ns]").astype(f"M8[{unit}]")
    parsed = parse_texts(moments.astype(str).tolist(), "datetime", None)
    assert_array_equal(parsed.pairs(), read_times(moments).pairs())


def test_every_form_of_offset():
    texts = ["00:00Z", "01:00+01", "05:30:00+0530", "05:30:00.0 +05:30"]
    texts = [f"1970-01-01 {text}" for text in texts] + ["1969-12-31T20:30-03:30"]
    fitted = pd.to_datetime(NAIVE).tz_localize("Asia/Tokyo")
    assert_array_equal(reread(fitted, texts), np.zeros(5))


def test_only_utc_needs_no_offset():
    naive = pd.to_datetime(NAIVE)
    assert reread(naive, ["1970-01-01T00:01Z"]) == 60
    assert reread(naive.tz_localize("UTC"), ["1970-01-01T00:01"]) == 60
    with pytest.raises(ValueError, match=r"column 'x'.*no time zone at fit"):
        reread(naive, ["1970-01-01T00:01+02:00"])
    with pytest.raises(ValueError, match=r"column 'x'.*has no offset"):
        reread(naive.tz_localize("Asia/Tokyo"), ["1970-01-01T00:01"])


def test_times_of_day_and_months():
    assert_array_equal(reread([dt.time(1)], ["00:01", "01:00:00.5", "NaT"]), [60, 3600.5, NAN])
    assert reread(NAIVE, ["1970-02"]) == 31 * 86_400
