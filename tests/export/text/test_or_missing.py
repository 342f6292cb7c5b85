"""Conditions say "or missing" only of the columns that had missing values in training."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csc_array, csr_array

import treelearn as tl
from treelearn._data.schema import Schema

X = np.random.default_rng(0).integers(0, 9, (120, 3)).astype(float)
Y = X.sum(axis=1)
HOLED = np.where((np.arange(120)[:, None] % 7 == 0) & [False, True, False], np.nan, X)


def list_missing(model):
    return model._model.schema.missing_columns.tolist()


def list_named(model, tree=0):
    """Return the columns of which a tree's text says "or missing"."""
    lines = tl.export_text(model, tree=tree).splitlines()
    return {line.strip("| ").split()[0] for line in lines if " or missing" in line}


@pytest.mark.parametrize(
    "container", [np.array, np.ndarray.tolist, pd.DataFrame, csr_array, csc_array]
)
@pytest.mark.parametrize("categorical", ["from_dtype", "all"])
def test_only_a_column_with_missing_values_says_so(container, categorical):
    model = tl.CARTRegressor(categorical_features=categorical)
    assert list_named(model.fit(container(HOLED), Y)) == {"x1"}
    assert list_named(pickle.loads(pickle.dumps(model))) == {"x1"}
    model.fit(container(HOLED), Y, sample_weight=~np.isnan(HOLED[:, 1]))
    for export in (tl.export_text, tl.export_rules, tl.export_graphviz, tl.describe):
        assert "missing" not in str(export(model))


def test_records_still_say_where_a_missing_value_goes():
    model = tl.CARTRegressor(max_depth=3).fit(X, Y)
    records = tl.export_rules(model, as_records=True)
    (rule,) = [each for each in records if all(c["missing"] for c in each["conditions"])]
    assert rule["prediction"] == model.predict([[np.nan] * 3])[0]


def test_text_that_spells_no_number_is_missing():
    cells = [f"{each}.5" for each in range(120)]
    model = tl.CARTRegressor().fit(pd.DataFrame({"a": cells, "b": ["?", *cells[1:]]}), range(120))
    assert list_missing(model) == [1]


@pytest.mark.parametrize("cls", [tl.RandomForestRegressor, tl.GBDTRegressor, tl.HistGBDTRegressor])
def test_a_warm_start_adds_to_the_columns(cls):
    model = cls(1, warm_start=True, random_state=0).fit(X, Y)
    assert list_missing(model) == []
    assert list_missing(model.set_params(n_estimators=2).fit(HOLED, Y)) == [1]
    assert list_missing(model.set_params(n_estimators=3).fit(X, Y)) == [1]


def test_validation_rows_do_not_count():
    assert list_missing(tl.GBDTRegressor(2).fit(X, Y, X_val=HOLED, y_val=Y)) == []


@pytest.mark.parametrize("has_missing", [False, True])
def test_a_derived_column_follows_its_source(has_missing):
    dates = pd.Series(pd.date_range("2024-01-01", periods=280))
    table = dates.mask(has_missing & (dates.index == 0)).to_frame("date")
    model = tl.HistGBDTRegressor(1, derived_features=["calendar"])
    text = tl.export_text(model.fit(table, dates.dt.day_of_week >= 5))
    assert "Saturday" in text
    assert ("or missing" in text) == has_missing


@pytest.mark.parametrize("least", [0, 1])
def test_a_ratio_is_missing_where_its_divisor_is_zero(least):
    rng = np.random.default_rng(0)
    table = np.c_[rng.uniform(1, 9, 900), rng.integers(least, 20, 900)]
    model = tl.HistGBDTRegressor(1, derived_features=["arithmetic"], max_depth=1)
    text = tl.export_text(model.fit(table, table[:, 0] > 0.5 * table[:, 1]))
    assert "x0 / x1" in text
    assert ("or missing" in text) == (least == 0)


def test_a_schema_that_does_not_know_stays_so():
    state = tl.CARTRegressor().fit(X, Y).__getstate__()["model"]["schema"]
    del state["missing_columns"]
    assert not Schema.from_state(state).with_missing([1]).is_complete(0)
