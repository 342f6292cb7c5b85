"""Each column of text or of ordered categories is parsed, ordered, left categorical or refused."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from data.reading import cells_of, is_plain, table_of
from numpy.testing import assert_allclose, assert_array_equal

from treelearn._data.order_usefulness import TargetMoments
from treelearn._data.ordering import finalize_encodings
from treelearn._data.passthrough import pass_through
from treelearn._data.readers.sources import open_source
from treelearn._data.schema import Schema
from treelearn._data.training import read_training_data

NAN = np.nan
AMOUNTS = [f"{each}.5" for each in range(100)]


def decide(cells, y=None, weights=None, categorical_features=None, **options):
    """Read one column. A target of integers or booleans is taken for classes."""
    y = np.zeros(len(cells)) if y is None else y
    data = read_training_data(
        table_of(cells),
        y,
        weights,
        categorical_features=categorical_features,
        is_classifier=y.dtype.kind != "f",
    )
    return finalize_encodings(data, **options)


def is_ordered(cells, *arguments, **options):
    return decide(cells, *arguments, **options).schema.n_categories[0] < 0


def as_ordered(codes):
    names = [f"k{each * 7919 % 10_007}" for each in range(codes.max() + 1)]
    return pd.Categorical.from_codes(codes, names, ordered=True)


def as_digits(codes):
    return codes.astype(str)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", "?", "2", None], [1.5, NAN, 2, NAN]),
        ([1.5, "?", "2", 3], [1.5, NAN, 2, 3]),
        (["1970-01-02", "", "1970-01-01 00:01"], [86_400, NAN, 60]),
        ([dt.date(1970, 1, 2), "-", "1970-01-01"], [86_400, NAN, 0]),
        (["1970-01-01T02:00+01:00", "1970-01-01T00:00Z"], [3600, 0]),
        ([str(2**70 + 1), str(2**70), "5"], [2, 1, 0]),
    ],
)
def test_text_is_parsed_alike_at_fit_and_later(cells, expected):
    data = decide(cells)
    assert_array_equal(cells_of(data.table)[:, 0], expected)
    state = data.schema.to_state()
    assert is_plain(state)
    later = Schema.from_state(state).read(table_of([*cells, "unknown"]))
    assert_array_equal(cells_of(later)[:, 0], [*expected, NAN])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (AMOUNTS + ["n/a"] * 300 + ["?"] * 100, True),
        (AMOUNTS + [f"error {each}" for each in range(8)], True),
        ([*AMOUNTS, "#DIV/0!"], True),
        (AMOUNTS + [f"code {each}" for each in range(30)], False),
        (["0", "1", "2", "3+"] * 20, False),
        (["1", "+", "-"] * 20, False),
        (pd.Categorical(AMOUNTS), False),
    ],
)
def test_nearly_all_cells_must_be_values(cells, expected):
    assert is_ordered(cells) == expected
    assert not is_ordered(cells, categorical_features=[0])


@pytest.mark.parametrize(
    "spell",
    [
        "{:,}".format,
        lambda n: f"{n:,}".replace(",", "."),
        lambda n: f"{n:,}".replace(",", " "),
        lambda n: f"{n:,}".replace(",", ".") + ",56",
        "{},5".format,
        "${:,.2f}".format,
        "{} €".format,
        "{}%".format,
        lambda n: f"{n % 12 + 1:02}/{n % 11 + 1:02}/2021",
        lambda n: f"{n % 28 + 1}.{n % 11 + 1}.2021 9:30",
    ],
)
def test_a_spelling_that_could_be_misread_is_refused(spell):
    cells = pd.Series([spell(each) for each in range(100, 3000, 29)] + ["n/a"])
    with pytest.raises(ValueError, match=r"column 'x'.*such as '.*Parse.*categorical_features"):
        decide(cells)
    assert not is_ordered(cells, categorical_features=["x"])
    assert len(decide(cells[-5:]).schema.encodings) == 1


@pytest.mark.parametrize(
    "pattern",
    ["555-123-{}0", "612 345 {}", "+34 612 345 {}", "192.168.100.{}", "1.2.{}", "AB-{}", "5{}-01"],
)
def test_codes_with_punctuation_are_categories(pattern):
    assert not is_ordered([pattern.format(each) for each in range(100, 250)])


@pytest.mark.parametrize("later", [["1,200"], [f"town {each}" for each in range(10)]])
def test_a_column_in_another_spelling_is_refused_later(later):
    with pytest.raises(ValueError, match=f"column 0.*{later[0]}"):
        decide(AMOUNTS).schema.read(table_of(later))


@pytest.mark.parametrize("wrap", [as_ordered, as_digits])
@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize(("n_values", "skew"), [(20, 0), (300, 0), (300, 1)])
def test_the_target_tells_codes_from_amounts(wrap, n_classes, n_values, skew):
    rng = np.random.default_rng(0)
    odds = rng.permutation(np.arange(1.0, n_values + 1) ** -skew)
    codes, place = rng.choice(n_values, 3000, p=odds / odds.sum()), np.linspace(0, 1, n_values)

    def orders(effects, **options):
        y = effects[codes] + rng.normal(0, 0.3, len(codes))
        if n_classes:
            y = y.argsort().argsort() * n_classes // len(y)
        return is_ordered(wrap(codes), y, **options)

    assert not orders(rng.normal(size=n_values))
    assert orders(rng.normal(size=n_values), constrained=[0])
    for effects in (0 * place, place, np.sin(5 * place), np.exp(12 * place), 3.0 * (place == 0)):
        assert orders(effects)


def test_many_classes_show_codes():
    codes = np.arange(2000) % 500
    assert not is_ordered(as_digits(codes), np.random.default_rng(0).integers(0, 100, 500)[codes])
    assert is_ordered(as_digits(codes), codes // 5)


def test_few_values_stay_ordered_unless_they_alternate():
    codes = np.arange(120) % 6
    assert is_ordered(as_ordered(codes), codes)
    assert is_ordered(as_ordered(codes), codes == 2)
    assert not is_ordered(as_ordered(codes), codes % 2)
    assert not is_ordered(as_ordered(codes), codes, max_kept=6)


@pytest.mark.parametrize(("y", "keeps_order"), [(np.arange(6), True), (np.arange(6) % 2, False)])
def test_kept_categories_lose_an_order_that_means_nothing(y, keeps_order):
    codes = np.arange(120) % 6
    encoding = decide(as_ordered(codes), y[codes], keeps_categories=True).schema.encodings[0]
    assert (encoding.declared_order is not None) == keeps_order


@pytest.mark.parametrize(
    "spell",
    [
        lambda n: f"{n % 50:03}",
        lambda n: str(10_001 + n % 50 * 37),
        str,
        lambda n: str(9**9 + n**3),
    ],
    ids=["leading zeros", "zip codes", "row numbers", "long ids"],
)
def test_what_looks_like_codes_needs_a_trend(spell):
    cells = [spell(each) for each in range(400)]
    noise, values = np.random.default_rng(0).normal(size=400), np.array(cells, float)
    assert not is_ordered(cells, noise)
    assert is_ordered(cells, noise + values / values.std())


def test_counts_decide_as_copies_and_other_weights_do_not_count():
    rng = np.random.default_rng(0)
    cells, y, counts = as_digits(np.arange(200) % 40), rng.normal(size=200), rng.integers(1, 7, 200)
    assert not is_ordered(cells.repeat(counts), y.repeat(counts))
    assert not is_ordered(cells, y, counts)
    assert is_ordered(cells, y, counts * 1.1)


def test_pooled_moments_equal_those_of_the_rows():
    rng = np.random.default_rng(0)
    codes, y = rng.integers(0, 12, 200), rng.normal(1e6, 1, (200, 2))
    groups = np.arange(12) % 4 - 1
    pooled = TargetMoments.of(codes, 12, y, (), None).pool(groups, 3)
    for group in range(3):
        rows = y[groups[codes] == group]
        assert pooled.counts[group] == len(rows)
        assert_allclose(pooled.squares[group], rows.var(axis=0) * len(rows))


def test_text_is_passed_on_as_values():
    def passed(fitted, later):
        return pass_through(decide(fitted).schema, open_source(table_of(later)), 0)

    assert_array_equal(passed(AMOUNTS, ["2", "?"]), [2, NAN])
    assert passed([0.5], [2.0]) == 0
    day = dt.date(2020, 1, 2)
    assert passed([day], ["2020-01-02", None]).tolist() == [day, None]
