"""Offsets and lists of quantiles work as on one machine, and several labels are refused."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from treelearn import HistGBDTClassifier, HistGBDTRegressor
from treelearn.dask import DaskHistGBDTClassifier, DaskHistGBDTRegressor, _offsets

RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.normal(size=900).round(1), "shift": RNG.normal(1, size=900).round(1)})
Y = pd.Series(RNG.poisson(np.exp(X["shift"] + np.sign(X["x"]) / 2)) + RNG.random(900))
WEIGHTS = RNG.integers(0, 3, 900)


@pytest.fixture(scope="module", autouse=True)
def client(start_cluster):
    with start_cluster(1) as client:
        yield client


def lazy(data):
    return dd.from_pandas(data, npartitions=2)


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "poisson"},
        {"categorical_features": "all", "categorical_method": "partition"},
    ],
    ids=str,
)
def test_a_regressor_with_an_offset(settings):
    held = {"X_val": X[:200], "y_val": Y[:200]}
    local, model = (
        kind(3, offset="shift", early_stopping=False, **settings).fit(table, Y, WEIGHTS, **held)
        for kind, table in ((HistGBDTRegressor, X), (DaskHistGBDTRegressor, lazy(X)))
    )
    new = X.assign(shift=X["shift"].where(X["x"] > -1) + 0.03)
    assert_allclose(model.predict(lazy(new)).compute(), local.predict(new), rtol=1e-4, atol=1e-4)
    assert_allclose(model.validation_score_, local.validation_score_, rtol=1e-4)


def test_a_list_of_quantiles_does_as_well_as_on_one_machine():
    settings = {"loss": "quantile", "quantile": [0.9, 0.2], "offset": "shift"}
    local = HistGBDTRegressor(3, **settings).fit(X, Y)
    model = DaskHistGBDTRegressor(3, **settings).fit(lazy(X), lazy(Y))
    assert_allclose(model.train_score_, local.train_score_, rtol=0.02)
    assert_allclose(
        (Y.to_numpy()[:, None] < model.predict(lazy(X)).compute()).mean(0), [0.9, 0.2], atol=0.03
    )


def test_a_classifier_with_an_offset():
    settings = {"offset": 1, "class_weight": "balanced"}
    local = HistGBDTClassifier(3, **settings).fit(X, Y > 4)
    model = DaskHistGBDTClassifier(3, **settings).fit(lazy(X), lazy(Y > 4))
    assert_allclose(model.predict_proba(X), local.predict_proba(X), atol=1e-4)


def test_a_large_table_starts_from_a_sample_and_still_matches_its_total(monkeypatch):
    monkeypatch.setattr(_offsets, "_MAX_SAMPLE_ROWS", 100)
    model = DaskHistGBDTRegressor(3, loss="poisson", offset="shift", early_stopping=True)
    assert_allclose(model.fit(lazy(X), lazy(Y)).predict(X).sum(), Y.sum())


def test_a_missing_offset_and_several_labels_are_refused():
    with pytest.raises(ValueError, match="offset column 'shift' is missing"):
        DaskHistGBDTRegressor(offset="shift").fit(lazy(X.where(X["x"] > -1)), lazy(Y))
    with pytest.raises(ValueError, match="multi-label y cannot be distributed"):
        DaskHistGBDTClassifier().fit(lazy(X), lazy(X > 0))
