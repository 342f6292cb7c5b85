"""Compare the partial dependence with predictions for raw tables that were changed by hand."""

import itertools

import numpy as np
import pandas as pd
import pytest
import zoo
from numpy.testing import assert_allclose
from scipy.sparse import csc_array
from sklearn.linear_model import Ridge

import treelearn as tl
from treelearn._model.fitted import Fitted
from treelearn.inspection import _dependence


def dependence(model, X, *columns, max_values=3, max_rows=None):
    positions = [X.columns.get_loc(each) if isinstance(each, str) else each for each in columns]
    return _dependence.partial_dependence(
        Fitted.of(model), model._read_table(X), positions, max_values=max_values, max_rows=max_rows
    )


def mean_prediction(model, X):
    if not hasattr(model, "predict_proba"):
        found = getattr(model, "score_samples", model.predict)(X)
        return found.reshape(len(X), -1).mean(axis=0)
    found = model.predict_proba(X)
    if isinstance(found, list):
        return np.hstack([each[:, 1:] for each in found]).mean(axis=0)
    is_binary = model.predict(X[:1]).ndim == 1 and found.shape[1] == 2
    return found[:, int(is_binary) :].mean(axis=0)


def check_by_hand(model, X, *columns):
    result = dependence(model, X, *columns)
    points = itertools.product(*(grid.values for grid in result.grids))
    changed = (X.assign(**dict(zip(columns, point, strict=True))) for point in points)
    expected = [mean_prediction(model, table) for table in changed]
    assert_allclose(result.means.reshape(len(expected), -1), expected, atol=1e-12)
    assert len(result.output_names) == result.means.shape[-1]


@zoo.each_model(zoo.NAMES)
def test_every_model_gives_its_mean_prediction(model):
    X = zoo.new_rows(30, model)
    check_by_hand(model, X, "day")
    check_by_hand(model, X, "size")


@zoo.each_model(["hist-derived"])
@pytest.mark.parametrize("columns", [("sent", "member"), ("price", "size"), ("shop", "joined")])
def test_derived_columns_follow_a_pair(model, columns, monkeypatch):
    monkeypatch.setattr(_dependence, "_CELLS_PER_CALL", 4000)
    check_by_hand(model, zoo.new_rows(30, model), *columns)


def test_the_words_follow_a_text_that_repeats():
    X = pd.DataFrame(
        {"text": [f"{word} {at} loaf" for word in ("stale", "ok") for at in range(30)]}
    )
    X = pd.concat([X] * 8)
    model = tl.HistGBDTRegressor(5, text_features=["text"]).fit(X, X.text.str.contains("stale"))
    check_by_hand(model, X[::-1], "text")


def test_a_sparse_table_gives_what_a_dense_one_does():
    X = np.random.default_rng(0).poisson(0.7, (200, 4)).astype(float)
    model = tl.CARTRegressor(categorical_features=[1]).fit(X, X[:, 0] * X[:, 1] + X[:, 2])
    dense, sparse = (dependence(model, each, 0, 1, max_rows=50) for each in (X, csc_array(X)))
    assert_allclose(sparse.means, dense.means)
    assert (sparse.n_rows, sparse.n_table_rows) == (50, 200)


def test_grids_hold_the_tables_own_values():
    X = pd.DataFrame(
        {
            "city": ["b", "c", "c", "c", "a", "a", "d", None],
            "size": pd.Categorical([*"SMLSMLSS"], [*"SML"], ordered=True),
            "x": [0, 0, 0, 0, 0, 1, 2, np.inf],
            "none": [1, 2] * 4,
        }
    )
    model = tl.C45Classifier().fit(X, [0, 1] * 4)
    city, size, x, none = dependence(model, X.assign(none=np.nan), *X.columns).grids
    assert (city.values, city.n_left_out, city.is_ordered) == (["c", "a", "b", None], 1, False)
    assert_allclose(city.fractions * 8, [3, 2, 1, 1])
    assert (size.values, size.is_ordered, size.is_numeric) == ([*"SML"], True, False)
    assert (x.values, x.is_numeric, none.values) == ([0, 1, 2], True, [None])
    assert_allclose(x.fractions * 8, [5, 1, 2])


def test_a_column_that_is_mostly_zero_shows_its_other_values():
    X = np.r_[np.zeros(5000), np.arange(1, 41)][:, None]
    (grid,) = dependence(tl.CARTRegressor().fit(X, X[:, 0]), X, 0, max_values=10).grids
    assert grid.values[0] == 0
    assert len(grid.values) > 4


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hist", ["高"]),
        ("gbdt", ["0", "10", "20"]),
        ("cart-flags", ["output 0: True", "output 1: True"]),
        ("hist-labels", ["label 0", "label 1"]),
        ("hist-quantiles", ["quantile 0.6", "quantile 0.4"]),
        ("hist-amounts", ["output 0", "output 1"]),
        ("ranker", [""]),
    ],
)
def test_outputs_are_named(name, expected):
    assert dependence(zoo.fitted(name), zoo.new_rows(5), "size").output_names == expected


def test_refusals_give_the_reason():
    model, X = zoo.fitted("hist-derived"), np.arange(20.0)[:, None]
    for column, reason in [("review", "free text"), ("empty", "empty or ignored")]:
        with pytest.raises(ValueError, match=reason):
            dependence(model, zoo.new_rows(5, model), column)
    with pytest.raises(ValueError, match="estimators of their own"):
        dependence(tl.AdaBoostRegressor(Ridge(), n_estimators=2).fit(X, X[:, 0]), X, 0)
    with pytest.raises(ValueError, match="only infinite values"):
        dependence(tl.CARTRegressor().fit(X, X[:, 0]), X + np.inf, 0)
    with pytest.raises(ValueError, match="only transforms"):
        dependence(tl.CatEncoder().fit(X, X[:, 0]), X, 0)
