"""Every spelling of events and times is read alike, and a doubtful one is refused."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from survival_checks import as_records, make_censored

from treelearn._data.sampling.folds import hold_out, make_validation_folds
from treelearn._data.survival import SurvivalData, read_outcome_matrix, read_outcomes, read_times
from treelearn._data.training import read_training_data

EVENTS, TIMES = np.array([True, False, True, True]), np.array([3, 0, 1, 7])
RECORDS = as_records(EVENTS, TIMES)
SPELLINGS = {
    "records": RECORDS,
    "swapped records": RECORDS[["days", "status"]],
    "list of records": list(RECORDS),
    "pairs": RECORDS.tolist(),
    "swapped pairs": list(zip(TIMES.tolist(), EVENTS.tolist(), strict=True)),
    "matrix": np.c_[EVENTS, TIMES],
    "pandas": pd.DataFrame(RECORDS, index=[9, 2, 5, 1]),
    "nullable pandas": pd.DataFrame(RECORDS).convert_dtypes(),
    "polars with 0 and 1": pl.DataFrame({"time": TIMES, "event": 1 * EVENTS}),
    "arrow": pa.table({"event": EVENTS, "time": TIMES}),
}


def read(X, y, weights=None):
    matrix = read_outcome_matrix(y, weights)
    options = {"categorical_features": "from_dtype", "is_classifier": False, "multi_output": True}
    return SurvivalData.from_data(read_training_data(X, matrix, weights, **options))


@pytest.mark.parametrize("name", SPELLINGS)
@pytest.mark.parametrize("weights", [None, [1, 2, 0, 1]])
def test_spellings(name, weights):
    rows = [0, 1, 3] if weights else slice(None)
    outcomes = read(np.zeros((4, 1)), SPELLINGS[name], weights).outcomes
    assert_array_equal(outcomes.events, EVENTS[rows])
    assert_array_equal(outcomes.times, TIMES[rows])


def test_a_boolean_event_settles_times_of_0_and_1():
    outcomes = read_outcomes([(1, False), (0, True)])[0]
    assert outcomes.events.tolist() == [False, True]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y"),
        ([3, 4], "two columns or fields.*has 1"),
        ([(True, 1, 2)] * 2, "two columns or fields.*has 3"),
        ([(False, 1), (False, 2)], "no events"),
        ([(True, -1), (False, 2)], "Negative values.*time"),
        ([(True, np.nan), (False, 2)], "time in y contains NaN"),
        ([(True, np.inf), (False, 2)], "time in y contains infinity"),
        ([(None, 4), (True, 2)], "event in y contains NaN"),
        ([(1, 30), (2, 40)], "Neither is boolean"),
        ([("dead", 30), ("alive", 40)], "Neither is boolean"),
        ([(1, 0), (0, 1)], "either could be the event"),
        ([(True, "long"), (True, "short")], "time in y must be numbers"),
        (pd.DataFrame({"a": True, "b": pd.to_timedelta([1, 2], "D")}), "Durations.*Divide"),
        (pd.DataFrame({"a": True, "b": pd.to_datetime(["2020", "2021"])}), "must be numbers"),
        ([(True, 1)] * 3, "inconsistent numbers of samples"),
    ],
)
def test_refusals(y, message):
    with pytest.raises(ValueError, match=message):
        read(np.zeros((2, 1)), y)


def test_rows_of_zero_weight_are_not_read():
    X = np.zeros((2, 1))
    assert read(X, [(True, 2), (None, -1)], [1, 0]).outcomes.times.tolist() == [2]
    with pytest.raises(ValueError, match="no events"):
        read(X, [(True, 2), (False, 3)], [0, 1])


@pytest.mark.parametrize("times", [[], [[1, 2]], [-1], [np.nan], "soon", np.timedelta64(1, "D")])
def test_bad_times(times):
    with pytest.raises(ValueError, match="times"):
        read_times(times)


def test_targets_are_martingale_residuals():
    X, y, _ = make_censored(60)
    y["days"], weights = y["days"].round(1), np.arange(60) % 3 + 1
    rates = weights * y["status"] / [weights[y["days"] >= time].sum() for time in y["days"]]
    expected = [event - rates[y["days"] <= time].sum() for event, time in y]
    assert_allclose(read(X, y, weights).targets[:, 0], expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_splits_balance_rare_events(seed):
    X, y, _ = make_censored(300, seed)
    y["status"] = np.arange(300) < 10
    data = read(X, y)
    folds = make_validation_folds(data, seed)
    assert [y["status"][fold.is_held].sum() for fold in folds] == [2] * 5
    assert hold_out(data, 0.2, seed)[1].outcomes.events.sum() == 2
