"""Weights are counts of copies, or else relative."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from estimators import (
    assert_all_alike,
    assert_central,
    assert_predicts,
    each_estimator,
    scores,
    skip_without,
)
from numpy.testing import assert_allclose, assert_array_equal
from tables import HIGH, N_ROWS, STEP, noisy_matrix, one_column

from treelearn import AdaBoostRegressor

pytestmark = each_estimator


@pytest.mark.parametrize("wrap", [np.array, list, pd.Series, pl.Series])
def test_leaf_sizes_count_weight(make, wrap):
    skip_without(make, "min_samples_leaf")
    X, y = one_column(np.arange(4)), [0, 0, 1, 1]
    heavy = make(min_samples_leaf=30).fit(X, y, sample_weight=wrap([25] * 4))
    assert_predicts(heavy, X, y)
    light = make(min_samples_leaf=30).fit(X, y, sample_weight=wrap([10] * 4))
    assert_all_alike(scores(light, X))
    # AdaBoost.R2 predicts the mean of one sample of the rows, not of all.
    if make.cls is not AdaBoostRegressor:
        assert_central(make, scores(light, X))


def test_a_row_of_weight_zero_is_not_there(make):
    X, y = noisy_matrix()
    is_kept = STEP > 1
    spoiled_X = np.where(is_kept[:, None], X, X + 0.25)
    weighted = make().fit(spoiled_X, np.where(is_kept, y, 99), sample_weight=is_kept)
    removed = make().fit(X[is_kept], y[is_kept])
    for later in (X, X + 0.2, X + 0.6):
        assert_array_equal(scores(weighted, later), scores(removed, later))


@pytest.mark.parametrize("scale", [0.3, 1000, 1e-200, 1e200])
def test_the_scale_of_relative_weights_changes_nothing(make, scale):
    X, y = noisy_matrix()
    weights = np.array([0, 0, 0.5, 0.5, 0.5, 0.5, 2, 2])[STEP] / 3
    scaled = make.where_known(min_samples_leaf=10, random_state=0).fit(
        X, y, sample_weight=weights * scale
    )
    plain = make.where_known(min_samples_leaf=10, random_state=0).fit(X, y, sample_weight=weights)
    assert_allclose(scores(scaled, X), scores(plain, X), atol=1e-9)


def test_a_leaf_size_of_one_blocks_no_split(make):
    skip_without(make, "min_samples_leaf")
    X, y = one_column(np.arange(2)), [0, 1]
    model = make(min_samples_leaf=1, **make.family.unpruned).fit(X, y, sample_weight=[1.5, 0.5])
    first, second = scores(model, X)
    assert not np.allclose(first, second)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (STEP - 1, "Negative values.*sample_weight"),
        (np.where(HIGH, np.nan, 1), "sample_weight contains NaN"),
        (np.where(HIGH, np.inf, 1), "sample_weight contains infinity"),
        (np.zeros(N_ROWS), "sample_weight is zero"),
        (np.ones(5), "sample_weight has 5"),
    ],
)
def test_bad_weights_raise(make, weights, message):
    with pytest.raises(ValueError, match=message):
        make().fit(one_column(STEP), HIGH, sample_weight=weights)
