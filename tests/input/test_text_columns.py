"""Numbers and dates in text, ordered categories and column labels, in every estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from estimators import assert_predicts, each_estimator, scores
from numpy.testing import assert_array_equal
from tables import HIGH, STEP, by_step, one_column

import treelearn as tl
from treelearn import CARTRegressor

NAMES = ["XXS", "XS", "S", "M", "L", "XL", "XXL", "giant"]
SIZES = pd.Categorical.from_codes(STEP, NAMES, ordered=True)


@each_estimator
def test_text_gives_the_model_of_the_parsed_table(make):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 999, 200), "D")
    X = pd.DataFrame({"price": rng.normal(size=200), "day": days})
    y = (X["price"] > 0) ^ (X["day"] > "2022")
    text = X.astype(str)
    X.loc[3, "price"], text.loc[3, "price"] = np.nan, "?"
    parsed, read = make().fit(X, y), make().fit(text, y)
    for model, table in [(read, text), (read, X), (parsed, text.replace("?", ""))]:
        assert_array_equal(scores(model, table), scores(parsed, X))


@pytest.mark.parametrize(
    "sizes", [pd.Series(SIZES), pa.array(SIZES), pl.Series(by_step(NAMES), dtype=pl.Enum(NAMES))]
)
def test_ordered_categories_are_cut_and_printed_in_their_order(sizes, tmp_path):
    tl.save(tl.CARTClassifier().fit(one_column(sizes), HIGH), tmp_path / "model")
    model = tl.load(tmp_path / "model")
    assert_predicts(model, pd.DataFrame({"x": ["xl", "S"]}), [1, 0])
    assert "x <= M" in tl.export_text(model)
    assert "8 ordered categories: XXS < XS < S < ..." in str(tl.describe(model))


@pytest.mark.parametrize(
    "model",
    [
        tl.CARTRegressor(monotonic_cst=[1]),
        tl.GBDTRegressor(5, monotonic_cst={"x": 1}),
        tl.AdaBoostRegressor(tl.CARTRegressor(monotonic_cst=[1]), n_estimators=3, random_state=0),
    ],
)
def test_a_constraint_follows_the_declared_order(model):
    model.fit(one_column(pd.Series(SIZES)), STEP + 9.0 * (STEP % 2))
    predictions = model.predict(pd.DataFrame({"x": NAMES}))
    assert (np.diff(predictions) >= 0).all()
    assert predictions[-1] > predictions[0]


def test_describe_says_what_was_parsed():
    X = pd.DataFrame({"price": ["1.5", "2", "?"], "day": ["2020-01-01", "2020-01-02", None]})
    report = str(tl.describe(tl.CARTRegressor().fit(X, [0, 1, 2])))
    assert "number, read from text" in report
    assert "date, read from text" in report


@pytest.mark.parametrize(
    "labels",
    [[0, 1], [2020, 2021], [("a", 1), ("a", 2)], ["a", 7], pd.date_range("2020", periods=2)],
    ids=str,
)
def test_labels_of_any_type_are_checked(labels, tmp_path):
    X = pd.DataFrame(np.c_[STEP, 0 * STEP], columns=labels)
    model = tl.CARTClassifier(categorical_features=[X.columns[0]]).fit(X, HIGH)
    assert "8 categories" in str(tl.describe(model))
    assert not hasattr(model, "feature_names_in_")
    tl.save(model, tmp_path / "model")
    model = tl.load(tmp_path / "model")
    assert_predicts(model, X, HIGH)
    for other in (X.iloc[:, ::-1], X.set_axis([8, 9], axis=1)):
        with pytest.raises(ValueError, match="same order"):
            model.predict(other)


def test_labels_are_printed_and_an_array_is_read_with_a_warning():
    model = tl.CARTClassifier().fit(pd.DataFrame({2020: STEP}), HIGH)
    assert "2020 <= 3.5" in tl.export_text(model)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_predicts(model, STEP[:, None], HIGH)


@pytest.mark.parametrize(
    "parameters",
    [{"categorical_features": [1]}, {"monotonic_cst": {1: 1}}, {"interaction_cst": [[1]]}],
)
def test_a_number_that_is_a_label_and_another_position_is_refused(parameters):
    X, model = pd.DataFrame(np.c_[STEP, STEP]), tl.GBDTRegressor(1, **parameters)
    model.fit(X, HIGH)
    with pytest.raises(ValueError, match=f"{next(iter(parameters))} names 1, which is the label"):
        model.fit(X.set_axis([1, 2], axis=1), HIGH)


def test_one_amount_with_a_thousands_separator_is_never_read_as_missing():
    amounts = [str(each) for each in range(0, 900, 3)]
    model = CARTRegressor().fit(pd.DataFrame({"amount": amounts}), range(300))
    spoilt = pd.DataFrame({"amount": [*amounts[1:], "1,200"]})
    for call in (model.predict, lambda X: model.fit(X, range(300))):
        with pytest.raises(ValueError, match=r"'amount'.*'1,200'"):
            call(spoilt)


def test_an_impossible_day_is_missing_in_a_batch_of_any_size():
    days = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=60).strftime("%Y-%m-%d")})
    model = CARTRegressor().fit(days, range(60))
    found, missing = (model.predict(pd.DataFrame({"day": [each]})) for each in ("2021-02-30", None))
    assert found == missing


@pytest.mark.parametrize(
    "spell",
    [
        lambda k: f"{k}.5 kg",
        lambda k: f"USD {k}.25",
        lambda k: f"{k}.5\xa0",
        lambda k: f"\u2212{k}" if k % 2 else str(k),
        lambda k: f"({k}.5)" if k % 2 else f"{k}.5",
        lambda k: f"{k % 28 + 1:02}Apr{2000 + k // 28}",
        lambda k: f"{k % 24}:{k // 24 + 10}",
        lambda k: f"{k} days 00:04:00",
        lambda k: "<20" if k < 20 else ">80" if k > 80 else str(k),
    ],
)
def test_other_spellings_of_amounts_and_times_are_refused(spell):
    with pytest.raises(ValueError, match=r"'reading'.*categorical_features"):
        CARTRegressor().fit(pd.DataFrame({"reading": list(map(spell, range(100)))}), range(100))


def test_codes_with_a_dot_lose_nothing_against_names():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 100, 1000)
    X, y = pd.DataFrame({"code": (250 + codes / 10).astype(str)}), rng.integers(0, 2, 100)[codes]
    assert CARTRegressor(max_depth=1).fit(X, y).score(X, y) == 1
