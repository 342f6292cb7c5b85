"""Categories are matched by value, whichever library holds them."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from data.reading import encoded, few_examples, learn, reread, table_of
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from treelearn._data import encodings

NAN = np.nan
SIZE = pl.Enum(["tiny", "small", "medium", "large"])

words = st.lists(st.none() | st.text("ab_\0é1", max_size=2), min_size=1, max_size=10)


def text_forms(cells):
    """Return the same cells in every container of text that the libraries have."""
    declared = sorted({cell for cell in cells if cell is not None} | {"unused"}, reverse=True)
    codes = [-1 if cell is None else declared.index(cell) for cell in cells]
    chunks = [pa.array(part, "string").dictionary_encode() for part in (cells[:2], cells[2:])]
    return [
        cells,
        pd.Series(cells, dtype=object),
        pd.array(cells, dtype="string[python]"),
        pd.array(cells, dtype="string[pyarrow]"),
        pd.Categorical.from_codes(codes, declared),
        pl.Series(cells, dtype=pl.String),
        pl.Series(cells, dtype=pl.Categorical),
        pl.Series(cells, dtype=pl.Enum(declared)),
        pa.chunked_array([cells[:2], cells[2:]], type="large_string"),
        pa.array(cells, "string_view"),
        pa.array(cells, "binary"),
        pa.array(cells, "string").dictionary_encode(null_encoding="encode"),
        pa.chunked_array(chunks),
    ]


@few_examples
@given(words, words)
def test_codes_are_positions_among_the_sorted_training_values(fitted, later):
    categories = sorted({cell for cell in fitted if cell is not None})

    def expected(cells):
        return [categories.index(cell) if cell in categories else NAN for cell in cells]

    for vector in text_forms(fitted):
        assert_array_equal(encoded(table_of(vector)), expected(fitted))
    for vector in text_forms(later):
        assert_array_equal(reread(fitted, vector), expected(later))


@pytest.mark.parametrize("dtype", ["U", "S", "O"])
def test_numpy_text_is_sorted_as_text(dtype):
    X = np.array([["10"], ["9"], ["nan"], [""]], dtype=dtype)
    X.flags.writeable = False
    assert_array_equal(encoded(X), [1, 2, 3, 0])


def test_polars_categorical_with_a_large_shared_pool():
    pool = pl.Series(np.arange(30_000)).cast(pl.String).cast(pl.Categorical)
    assert_array_equal(encoded(table_of(pool.gather([29_999, 29_998]))), [1, 0])


@pytest.mark.parametrize(
    "later",
    [
        np.array([3.0, 1.0, 2.0, NAN]),
        [3, True, 1.5, None],
        pd.Categorical([3.0, 1.0, 2.5, None]),
        pa.array([3, 1, 4, None]).dictionary_encode(),
    ],
)
def test_numeric_categories_match_by_value(later):
    assert_array_equal(reread(pd.Categorical([1, 3], [3, 2, 1]), later), [1, 0, NAN, NAN])


def test_large_integer_categories_stay_distinct():
    big = 2**60
    later = np.array([big + 2, big + 1, big])
    assert_array_equal(reread([big, big + 2], later, categorical_features="all"), [1, NAN, 0])


def test_dates_as_categories():
    fitted = pd.Categorical(pd.to_datetime(["2020-01-02", "2020-01-01"]))
    assert_array_equal(reread(fitted, [dt.date(2020, 1, 2), dt.date(2020, 1, 3)]), [1, NAN])


def test_declared_mixture_sorts_numbers_before_text():
    X = table_of(["1", 10, 1.0, "a", 1, -0.0, 0])
    assert_array_equal(encoded(X, categorical_features=[0]), [3, 2, 1, 4, 1, 0, 0])


def test_intervals_become_text():
    schema = learn(table_of(pd.cut([1, 7], [0, 5, 10, 20]))).schema
    assert schema.encodings[0].texts == ("(0, 5]", "(5, 10]")


@pytest.mark.parametrize("wrap", [pd.Series, pa.array, lambda c: pl.Series(c.tolist(), dtype=SIZE)])
def test_declared_order_is_kept_for_the_categories_in_use(wrap):
    sizes = pd.Categorical(["large", "small", "medium"], list(SIZE.categories), ordered=True)
    categories = learn(table_of(wrap(sizes))).schema.encodings[0]
    assert [categories.texts[code] for code in categories.declared_order] == [
        "small",
        "medium",
        "large",
    ]


@pytest.mark.parametrize(
    "choice",
    [["b"], [1], np.array([1]), [False, True, False], pd.Index(["b"]), pl.Series([1]), (1, 1)],
)
def test_categorical_features_adds_to_the_text_columns(choice):
    X = pd.DataFrame({"a": [1, 2], "b": [5, 6], "c": ["x", "x"]})
    assert learn(X, categorical_features=choice).schema.n_categories.tolist() == [-1, 2, 1]


@pytest.mark.parametrize(
    ("choice", "problem"),
    [
        (["z"], "'z', which is not a column"),
        ([2], "from 0 to 1"),
        ([-1], "from 0 to 1"),
        ([True], "each of the 2 columns"),
        ([0.0], "not a column"),
        ([[0]], "flat list"),
        (0.5, "flat list"),
    ],
)
def test_bad_categorical_features_are_refused(choice, problem):
    with pytest.raises(ValueError, match=f"categorical_features.*{problem}"):
        learn(pd.DataFrame({"a": [1], "b": [2]}), categorical_features=choice)


def test_text_categories_and_numbers_do_not_mix():
    with pytest.raises(ValueError, match="held text at fit, but now holds numbers, such as 1"):
        reread(["1", "a", "b"], [1])
    with pytest.raises(ValueError, match="held numbers at fit, but now holds text, such as 'a'"):
        reread(pd.Categorical([1]), ["1", "a"])


@pytest.mark.parametrize("wrap", [list, pd.Categorical, pl.Series, pa.array])
def test_case_and_outer_spaces_are_ignored_if_one_category_fits(wrap):
    fitted = ["MW", "Oslo", "San Jose", "mw", "Ås"]
    later = [" OSLO ", "mw", "Mw", "san jose", "sanjose", "Oslo\t", "ÅS", "ås"]
    assert_array_equal(reread(fitted, wrap(later)), [1, 3, NAN, 2, NAN, NAN, 4, NAN])


@pytest.mark.parametrize(("first", "second"), [("f8", "f4"), ("f4", "f8")])
def test_a_fraction_matches_in_either_precision(first, second):
    fitted, later = np.array([0.1, 1 / 3], first), np.array([1 / 3, 0.1, 0.2, NAN], second)
    assert_array_equal(reread(fitted, later, categorical_features="all"), [1, 0, NAN, NAN])


@pytest.mark.parametrize(
    ("fitted", "later"),
    [([0.1, 0.1 + 1e-12], np.float32([0.1])), ([0.1], [0.1 + 1e-12]), ([2**24 + 1], [2**24])],
)
def test_precision_does_not_merge_different_numbers(fitted, later):
    assert np.isnan(reread(fitted, later, categorical_features="all")).all()


def test_a_number_and_the_text_that_spells_it_match():
    assert_array_equal(reread(pd.Categorical([1, 3]), ["3", "1.0", "2", ""]), [1, 0, NAN, NAN])
    assert_array_equal(reread(["01", "02134", "1", "?"], [2134, 1, 7, None]), [1, NAN, NAN, NAN])
    assert_array_equal(reread(pd.Categorical([dt.date(2020, 1, 2)]), ["2020-01-02"]), [0])


def test_too_many_categories_are_refused(monkeypatch):
    monkeypatch.setattr(encodings, "MAX_CATEGORIES", 2)
    with pytest.raises(ValueError, match=r"column 0.*3 categories, but the limit is 2"):
        learn(table_of(["a", "b", "c"]))
