"""The coverage of intervals, as a function and as a scorer."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

from treelearn import GBDTRegressor
from treelearn.metrics import interval_coverage, interval_coverage_scorer


def test_the_ends_count_and_may_come_in_any_order():
    intervals = [[1, 2, 3], [3, 5, 4], [6, 8, 7], [-np.inf, 0, 9]]
    assert interval_coverage([1, 5, 9, 4], intervals) == 0.75
    weighted = interval_coverage(
        pd.Series([1, 5, 9, 4]), pd.DataFrame(intervals), sample_weight=[1, 0, 3, 1]
    )
    assert weighted == 0.4


@pytest.mark.parametrize(
    ("y", "intervals", "message"),
    [
        ([1, 2], [1, 2], "two or more columns"),
        ([1, 2], [[1], [2]], "two or more columns"),
        ([1, 2], [[1, 2]], "each of the 2 rows"),
        ([1, 2], [[1, 2], [np.nan, 3]], "y_intervals contains NaN"),
        ([1, np.nan], [[1, 2], [1, 3]], "y_true contains NaN"),
        ([[1, 2], [1, 3]], [[1, 2], [1, 3]], "one column"),
    ],
)
def test_bad_input_is_refused(y, intervals, message):
    with pytest.raises(ValueError, match=message):
        interval_coverage(y, intervals)


def test_the_scorer_works_in_a_search():
    X, y = np.random.default_rng(0).normal(size=(2, 300, 1))
    grid = {"quantile": [[0.25, 0.75], [0.05, 0.5, 0.95]]}
    model = GBDTRegressor(2, loss="quantile", max_depth=1)
    search = GridSearchCV(model, grid, scoring=interval_coverage_scorer, cv=3).fit(X, y[:, 0])
    assert search.cv_results_["mean_test_score"] == pytest.approx([0.5, 0.9], abs=0.04)


def test_intervals_may_have_a_third_axis_of_length_one():
    assert interval_coverage([3, 9], [[[2], [4]], [[6], [8]]]) == 0.5
