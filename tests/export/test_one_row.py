"""Compare the results of RowPredictor with those of predict."""

import datetime as dt
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import zoo
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

import treelearn as tl
from treelearn import RowPredictor


def check(model, X):
    predictor, rows = RowPredictor(model), X.to_dict("records")
    found = np.array([predictor.predict(dict(reversed(row.items()))) for row in rows])
    expected = model.predict(X)
    if is_classifier(model):
        assert found.tolist() == expected.tolist()
        found = [np.hstack(predictor.predict_proba(row)) for row in rows]
        expected = zoo.probabilities(model, X)
    assert_allclose(found, expected, rtol=1e-12)


@zoo.each_model([*zoo.FLAT, "quantile-forest"])
def test_every_model(model):
    check(model, zoo.new_rows(60, model))


def test_adaboost_of_other_learners():
    X, signal = zoo.make_table()
    check(tl.AdaBoostClassifier(tl.C45Classifier(), n_estimators=3).fit(X, signal > 2), X[:20])


CELLS = [None, np.nan, pd.NA, pd.NaT, 1, 1.0, True, np.int8(2), np.float32(0.5), Decimal(2), -0.0]
CELLS += [2**62 + 1, np.inf, "a", "1", np.str_("b"), b"a", dt.date(2020, 1, 2), [1], 1j, 10**400]
CELLS += [np.datetime64("2020-01-02"), pd.Timestamp("2020-01-02", tz="UTC"), dt.timedelta(1)]
CELLS += [" A", "", "?", " 1.5 ", "1_0", "1,200", str(2**62 + 1), "2020-01-02", "2020-01-02T01:00Z"]


@pytest.mark.parametrize("categorical", ["from_dtype", "all"])
@pytest.mark.parametrize(
    "column",
    [
        [0, 1, 2],
        [False, True, True],
        ["a", "b", "1"],
        [2**62, 2**62 + 1, 2],
        [dt.date(2020, 1, day) for day in (1, 2, 3)],
        [None] * 3,
        ["0.5", "1.5", "?"],
        ["2020-01-01", "2020-01-02", "2020-01-03"],
    ],
    ids=repr,
)
def test_any_cell_is_read_as_predict_reads_it(column, categorical):
    def outcome(call, argument):
        try:
            return float(np.ravel(call(argument))[0])
        except ValueError as error:
            return str(error)

    model = tl.CARTRegressor(categorical_features=categorical)
    predictor = RowPredictor(model.fit([[cell] for cell in [*column, None]], range(4)))
    for cell in CELLS:
        table = np.empty((1, 1), object)
        table[0, 0] = cell
        assert outcome(predictor.predict, [cell]) == outcome(model.predict, table), cell


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo"])
def test_rows_straight_from_json(zone):
    sizes = pd.Categorical(["S", "M", "L"] * 8, ["S", "M", "L"], ordered=True)
    X = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=24, freq="h", tz=zone)})
    X = X.assign(size=sizes, price=np.arange(24) % 5 / 2)
    y = np.arange(24) // 6 + 10 * sizes.codes + 100 * X["price"]
    predictor = RowPredictor(tl.CARTRegressor().fit(X, y))
    sent = X.astype({"price": str}).assign(request="r").to_json(orient="records", date_format="iso")
    assert list(map(predictor.predict, json.loads(sent))) == y.tolist()


def test_integer_labels_are_keys():
    X = pd.DataFrame([[0, 5], [1, 5]], columns=[1, 0])
    predictor = RowPredictor(tl.CARTRegressor().fit(X, [0, 1]))
    assert [predictor.predict(row) for row in ({0: 0, 1: 1}, {"0": 0, "1": 1}, [1, 0])] == [1] * 3
    with pytest.raises(ValueError, match="3 cells"):
        predictor.predict([1, 0, 0])


def test_bad_rows_are_refused():
    predictor = RowPredictor(tl.CARTRegressor().fit(pd.DataFrame({"a": [0, 1], "b": 0}), [0, 1]))
    for row, message in [
        ({"a": 1}, r"lacks \['b'\]"),
        ({"a": 1, "c": 1}, r"lacks \['b'\]"),
        ({"a": "one", "b": 1}, "column 'a'"),
        ([1, 1], "must be a dict"),
    ]:
        with pytest.raises(ValueError, match=message):
            predictor.predict(row)
    with pytest.raises(ValueError, match="no probabilities"):
        predictor.predict_proba({"a": 1, "b": 1})
    with pytest.raises(ValueError, match="DeepForest"):
        RowPredictor(zoo.fitted("deep"))


def test_it_outlives_a_refit_and_serves_threads():
    model, X = pickle.loads(pickle.dumps(zoo.fitted("hist"))), zoo.new_rows()
    predictor, expected = RowPredictor(model), model.predict_proba(X)
    model.fit([[0], [1]], [0, 1])
    for each in (predictor, pickle.loads(pickle.dumps(predictor))):
        with ThreadPoolExecutor(4) as pool:
            assert_allclose(list(pool.map(each.predict_proba, X.to_dict("records"))), expected)
