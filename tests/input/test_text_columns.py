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
