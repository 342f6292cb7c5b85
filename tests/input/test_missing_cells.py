"""Missing cells are recognised, and columns that hold nothing to learn from are ignored."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from estimators import assert_central, assert_predicts, each_estimator, scores
from numpy.testing import assert_array_equal
from tables import HIGH, LIBRARIES, N_ROWS, ODD, STEP, by_step, noisy_matrix, one_column

pytestmark = each_estimator

# Each list holds its type's zero, which a missing value must not turn into.
PRESENT = {
    "integer": [-1, 0, 0, 1],
    "float": [-0.5, 0.0, 0.0, 0.5],
    "boolean": [False, True] * 2,
    "decimal": [Decimal(-1), Decimal(0), Decimal(0), Decimal(1)],
    "text": ["", "0", "a", "b"],
    "date": [dt.date(1970, 1, 1) + dt.timedelta(days) for days in (-1, 0, 0, 1)],
    "datetime": [dt.datetime(1970, 1, 1) + dt.timedelta(days) for days in (-1, 0, 0, 1)],
    "duration": [dt.timedelta(days) for days in (-1, 0, 0, 1)],
}


@pytest.mark.parametrize("kind", PRESENT)
def test_every_marker_is_missing_in_every_column(make, kind):
    X = one_column(by_step([*PRESENT[kind], None, np.nan, pd.NA, pd.NaT]))
    assert_predicts(make.learning_absence().fit(X, HIGH), X, HIGH)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("kind", PRESENT)
def test_a_null_is_missing_in_every_library(make, kind, library):
    X = LIBRARIES[library]({"x": by_step(PRESENT[kind] + [None] * 4)})
    assert_predicts(make.learning_absence().fit(X, HIGH), X, HIGH)


@pytest.mark.parametrize("missing_step", [1, 6])
def test_missing_values_learn_their_side(make, missing_step):
    X = one_column(np.where(np.equal(STEP, missing_step), np.nan, STEP))
    assert_predicts(make.learning_absence().fit(X, HIGH), X, HIGH)


@pytest.mark.parametrize(
    ("fitted", "later"), [(None, "new"), (np.nan, 3.5), (7, -1), (7, None), ("same", "new")]
)
def test_an_empty_or_constant_column_is_ignored(make, fitted, later):
    X, y = noisy_matrix()
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = make().fit(frame.assign(idle=fitted), y)
    assert model.feature_importances_[-1] == 0
    assert_array_equal(scores(model, frame.assign(idle=later)), scores(make().fit(X, y), X))


def test_a_table_with_nothing_to_learn_predicts_the_mean(make):
    X = np.column_stack([np.full(N_ROWS, np.nan), np.ones(N_ROWS)])
    assert_central(make, scores(make().fit(X, ODD), [[0, 0], [1, 9]]))


EMPTY = [
    pd.Series([None]),
    pd.Series([np.nan]),
    pd.Series([pd.NaT]),
    pd.array([None], dtype="string"),
    pd.array([None], dtype="boolean"),
    pd.Categorical([None], ["a"]),
    pl.Series([None]),
    pl.Series([None], dtype=pl.String),
    pl.Series([None], dtype=pl.Duration),
    pa.nulls(1),
    pa.nulls(1, pa.timestamp("s", "UTC")),
    pa.nulls(1, pa.list_(pa.int8())),
]


@pytest.mark.parametrize("kind", PRESENT)
def test_an_empty_column_at_predict_is_missing_whatever_its_type(make, kind):
    # The missing values are the rarer class, so sending them to the larger child would be wrong.
    X = one_column(pd.Series(by_step([None, *PRESENT[kind], *PRESENT[kind][:3]])))
    model = make.learning_absence().fit(X, (STEP == 0).astype(int))
    for vector in EMPTY:
        assert_predicts(model, one_column(vector), [1])
