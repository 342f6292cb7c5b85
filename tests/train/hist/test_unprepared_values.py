"""Missing values and categories that training did not see, and sentinels among real values."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from treelearn import (
    CARTRegressor,
    GBDTClassifier,
    GBDTRegressor,
    HistGBDTClassifier,
    HistGBDTRegressor,
    RGFRegressor,
)

PLAIN = partial(HistGBDTRegressor, 30, learning_rate=0.3, categorical_method="partition")
RGF = partial(RGFRegressor, 60, l2_regularization=1e-3)
each_learner = pytest.mark.parametrize(
    "make",
    [
        partial(GBDTRegressor, 30, learning_rate=0.3),
        RGF,
        PLAIN,
        partial(PLAIN, grow_policy="oblivious"),
    ],
    ids=["exact", "rgf", "leafwise", "oblivious"],
)


@each_learner
@pytest.mark.parametrize("heavy", [0, 1, 2])
@pytest.mark.parametrize("values", [[1.0, 2.0, 3.0], ["a", "b", "c"]], ids=["numbers", "text"])
def test_a_first_missing_value_follows_the_majority_by_weight(make, values, heavy):
    groups = np.arange(3).repeat(np.where(np.arange(3) == heavy, 40, 60))
    X = pd.DataFrame({"x": np.take(values, groups)})
    model = make().fit(X, 10.0 * groups, np.where(groups == heavy, 9, 1))
    assert_allclose(model.predict(pd.DataFrame({"x": [None]})), 10 * heavy, atol=0.5)


@pytest.mark.parametrize("cls", [GBDTClassifier, HistGBDTClassifier])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_majority_is_of_rows_and_not_of_hessians(cls, sign):
    x = np.arange(1000) < 300
    y = x & (np.arange(1000) % 2 == 0)
    model = cls(40).fit(sign * x[:, None], y)
    assert_allclose(model.predict_proba([[np.nan]]), model.predict_proba([[0]]))


@pytest.mark.parametrize("make", [GBDTRegressor, RGF, PLAIN])
def test_missing_values_elsewhere_do_not_send_one_to_an_extreme(make):
    rng = np.random.default_rng(0)
    x, flag = rng.uniform(-1, 1, 900), np.arange(900) < 300
    y = np.where(flag, 50, 10 * (x > 0.6))
    model = make().fit(np.c_[np.where(np.arange(900) < 100, np.nan, x), flag], y)
    assert model.predict([[np.nan, 0]])[0] < 3


@pytest.mark.parametrize("make", [PLAIN, RGF])
def test_categories_too_rare_for_a_bin_follow_the_majority(make):
    names = np.repeat(["usual", "a", "b", "rare", None], [400, 100, 100, 2, 1])
    y = np.repeat([0.0, 9, 10, 0, 0], [400, 100, 100, 2, 1])
    model = make().fit(pd.DataFrame({"x": names}), y)
    found = model.predict(pd.DataFrame({"x": ["usual", "rare", None, "new"]}))
    assert_array_equal(found, found[0])


@pytest.mark.parametrize(
    "make",
    [
        partial(HistGBDTRegressor, 1, learning_rate=1, min_samples_leaf=1),
        partial(HistGBDTRegressor, 1, learning_rate=1, min_samples_leaf=1, max_bins=31),
        partial(CARTRegressor, max_bins=32),
    ],
    ids=["fine", "coarse", "cart"],
)
@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize(
    ("sentinels", "n_each", "is_whole"),
    [
        ([-999], 1, False),
        ([-999, -998, 9999], 2, False),
        ([-3, -2, -1, 450.5], 8, False),
        ([-99_999, -1], 5, True),
        ([0], 8, False),
    ],
    ids=str,
)
def test_each_sentinel_has_a_bin_of_its_own(make, form, sentinels, n_each, is_whole):
    real = np.random.default_rng(0).uniform(1e-3, 900, 6000)
    x = np.r_[np.repeat(sentinels, n_each), real.round() if is_whole else real]
    y = np.r_[np.repeat(1.0 + np.arange(len(sentinels)), n_each), np.zeros(6000)]
    assert_allclose(make().fit(form(x[:, None]), y).predict(x[:, None]), y, atol=1e-5)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_a_sentinel_that_the_sample_misses_has_a_bin(form):
    X = np.random.default_rng(0).uniform(1, 2, (700_000, 3))
    X[[0, 1, 2], [0, 1, 2]] = -999, 9999, 0
    y = np.r_[1.0, 2, 3, np.zeros(len(X) - 3)]
    model = HistGBDTRegressor(1, learning_rate=1, min_samples_leaf=1, max_leaf_nodes=4)
    assert_allclose(model.fit(form(X), y).predict(X[:50]), y[:50], atol=1e-4)


@pytest.mark.parametrize("sign", [1, -1])
def test_values_that_a_node_lacks_do_not_join_its_sentinel(sign):
    x = np.r_[np.linspace(0, 1, 1000), np.full(30, -999)]
    flag = (x < 0) | (x > 0.8)
    y = 100 * flag + 10 * (x < 0)
    model = HistGBDTRegressor(1, learning_rate=1).fit(np.c_[flag, sign * x], y)
    assert_allclose(model.predict([[1, sign * 0.1], [1, sign * -5]]), 100, atol=1e-4)
