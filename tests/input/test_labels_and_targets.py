"""Labels of any type come back as they were given, and invalid targets are refused."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from estimators import assert_predicts, each_classifier, each_estimator, each_regressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold, cross_val_predict
from tables import HIGH, N_ROWS, STEP, one_column

X = one_column(STEP)
THIRD = STEP // 3

LABELS = {
    "bool": (np.array([True, False])[HIGH], "?"),
    "int8": (np.array([5, -5, 0], "i1")[THIRD], "i1"),
    "large integers": (2**62 + THIRD, "i8"),
    "whole floats": (THIRD.astype("f4"), "f4"),
    "text": (np.array(["low", "", "high"])[THIRD], "U4"),
    "bytes": (np.array([b"no", b"yes"])[HIGH], "S3"),
    "datetime64": (np.datetime64("2020-01-01") + THIRD.astype("m8[D]"), "M8[D]"),
    "list of dates": ([dt.date(2020, 1, 1 + third) for third in THIRD], "O"),
    "list of integers": (THIRD.tolist(), "i8"),
    "numbers and text": ([[1, "1", "one"][third] for third in THIRD], "O"),
    "pandas text": (pd.Series(THIRD).astype(str), "O"),
    "pandas nullable": (pd.Series(THIRD, dtype="Int16"), "i2"),
    "pandas category": (pd.Series(pd.Categorical.from_codes(THIRD, list("zyxw"))), "O"),
    "polars text": (pl.Series(THIRD).cast(pl.String), "O"),
    "arrow bool": (pa.array(HIGH > 0), "?"),
}


@each_classifier
@pytest.mark.parametrize("name", LABELS)
def test_labels_come_back_as_given(make, name):
    y, dtype = LABELS[name]
    model = make().fit(X, y)
    predicted = model.predict(X)
    assert predicted.dtype == model.classes_.dtype == dtype
    assert predicted.tolist() == np.asarray(y, dtype=object).tolist()
    assert_array_equal(model.classes_[model.predict_proba(X).argmax(axis=1)], predicted)


@each_classifier
@pytest.mark.parametrize("n_rows", [1, N_ROWS])
def test_one_class(make, n_rows):
    model = make().fit(X[:n_rows], ["only"] * n_rows)
    assert set(model.predict(X)) == {"only"}
    assert_array_equal(model.predict_proba(X), np.ones((N_ROWS, 1)))


@each_classifier
@pytest.mark.filterwarnings("ignore:Number of classes in training fold")
def test_a_class_absent_from_a_fold(make):
    y = np.concatenate([[1], 2 * HIGH[1:]])
    probabilities = cross_val_predict(make(), X, y, cv=KFold(3), method="predict_proba")
    assert probabilities[0, 1] == 0
    assert_array_equal(probabilities.argmax(axis=1)[1:], y[1:])


@each_regressor
@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (-1e9, 1), (0, 1e-9), (0, 1e12)])
def test_the_units_of_a_target_do_not_matter(make, offset, unit):
    y = np.array([0, 3, 1, 7, 2, 9, 4, 5.5])[STEP]
    plain = make().fit(X, y).predict(X)
    assert_allclose(plain, y, atol=0.5)
    predicted = make().fit(X, offset + unit * y).predict(X)
    assert_allclose((predicted - offset) / unit, plain, atol=1e-3)


@each_regressor
def test_a_constant_target(make):
    assert_allclose(make().fit(X, np.full(N_ROWS, -0.3)).predict(X), -0.3, rtol=1e-12)


@each_estimator
@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize(
    ("bad", "message"),
    [(None, "missing"), (np.nan, "missing"), (np.inf, "infinity"), (-np.inf, "infinity")],
)
def test_a_missing_or_infinite_target_raises(make, wrap, bad, message):
    with pytest.raises(ValueError, match=f"y contains.*{message}"):
        make().fit(X[:3], wrap([0.0, 1.0, bad]))


@each_classifier
def test_a_missing_text_label_raises(make):
    with pytest.raises(ValueError, match="missing value in 1 of 3 rows"):
        make().fit(X[:3], pd.Series(["a", None, "b"]))


@each_estimator
def test_pandas_indexes_are_not_aligned(make):
    rows = np.arange(N_ROWS)
    frame = pd.DataFrame(X, index=rows[::-1])
    # Only weights paired by position remove the wrong labels.
    is_right = rows % 3 > 0
    y = pd.Series(np.where(is_right, HIGH, 1 - HIGH), index=np.roll(rows, 7))
    weights = pd.Series(is_right * 1.0, index=np.roll(rows, 1))
    assert_predicts(make().fit(frame, y, sample_weight=weights), frame, HIGH)
