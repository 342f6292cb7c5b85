"""Test the histogram grower's growth policies, limits, sampling, categories and threads."""

import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_squared_error

from treelearn import HistGBDTClassifier, HistGBDTRegressor
from treelearn._train.boosting import growers


def make_table(n_rows):
    """Return dense and mostly zero columns with missing values. The last two are categorical."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 26))
    X[:, 10:24] *= rng.random((n_rows, 14)) < 0.04
    X[:, 24:] = rng.integers(0, [6, 400], (n_rows, 2))
    y = X[:, 0] * X[:, 1] + X[:, 9:24].sum(axis=1) + np.sin(X[:, 24:] ** 2).sum(axis=1)
    X[rng.random(X.shape) < 0.02] = np.nan
    return X, y + rng.normal(size=n_rows)


def assert_identical(first, second):
    for name, array in vars(first._model.forest).items():
        assert_array_equal(array, getattr(second._model.forest, name), err_msg=name)
    assert_array_equal(first.train_score_, second.train_score_)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("is_sampled", [False, True])
def test_threads_change_no_bit(n_classes, is_sampled):
    X, y = make_table(40_000)
    cls = HistGBDTClassifier if n_classes else HistGBDTRegressor
    y = np.digitize(y, [0, 1.5][: n_classes - 1]) if n_classes else y
    options = {"subsample": 0.7, "max_features": 0.5} if is_sampled else {}
    weights = np.random.default_rng(0).exponential(size=len(y)) if is_sampled else None
    alone, *threaded = (
        cls(4, categorical_features=[24, 25], n_jobs=n_jobs, random_state=0, **options).fit(
            X, y, weights
        )
        for n_jobs in (1, 2, 5)
    )
    for model in threaded:
        assert_identical(model, alone)
        assert_array_equal(model.predict(X), alone.predict(X))


@pytest.mark.parametrize("options", [{}, {"subsample": 0.5, "max_features": 0.4}], ids=str)
def test_layout_and_histogram_memory_change_no_bit(options, monkeypatch):
    X, y = make_table(8000)
    make = functools.partial(
        HistGBDTRegressor, 5, categorical_features=[24, 25], random_state=0, **options
    )
    dense = make().fit(X, y)
    assert_identical(make().fit(csr_array(X), y), dense)
    tight = functools.partial(growers.HistSettings, max_histogram_bytes=1)
    monkeypatch.setattr(growers, "HistSettings", tight)
    assert_identical(make().fit(X, y), dense)
    # The raw scores kept during training are those that the trees predict.
    plain = make(categorical_method="partition").fit(X, y)
    assert -plain.train_score_[-1] == pytest.approx(mean_squared_error(y, plain.predict(X)) / 2)


def test_a_table_larger_than_the_sample_for_bins():
    x = np.random.default_rng(0).lognormal(size=(230_000, 1))
    model = HistGBDTRegressor(1, learning_rate=1, max_bins=10).fit(x, np.log(x[:, 0]))
    assert_allclose(np.unique(model.apply(x), return_counts=True)[1], [23_000] * 10, rtol=0.02)


def test_growth_policies():
    x = np.linspace(0, 1, 2000)[:, None]
    depths = {}
    for policy in ("leafwise", "depthwise"):
        model = HistGBDTRegressor(1, max_leaf_nodes=8, min_samples_leaf=1, grow_policy=policy)
        nodes = model.fit(x, np.where(x[:, 0] < 0.5, x[:, 0], 1000 + 100 * x[:, 0]))._model.forest
        depths[policy] = nodes.depths()[nodes.is_leaf]
    assert_array_equal(depths["depthwise"], [3] * 8)
    assert len(depths["leafwise"]) == 8
    assert depths["leafwise"].max() > 3


def test_limits_on_leaves_and_splits_are_tight():
    X, y = make_table(3000)
    fit = lambda **limit: HistGBDTRegressor(3, max_leaf_nodes=None, **limit).fit(X, y)._model.forest  # noqa: E731
    assert fit(min_samples_leaf=37).weight.min() == 37
    assert fit(min_samples_leaf=0.02).weight.min() == 60
    assert fit(min_samples_leaf=1, min_child_weight=44.5).weight.min() == 45
    assert fit(max_depth=4).depths().max() == 4
    nodes = fit(min_split_gain=30)
    assert 30 < nodes.gain[~nodes.is_leaf].min() < 33


def test_gain_is_the_decrease_in_squared_error():
    X, y = make_table(1000)
    model = HistGBDTRegressor(1, learning_rate=1).fit(X, 1e6 * y)
    decrease = 2 * len(y) * np.diff(model.train_score_)[0]
    assert model._model.forest.gain.sum() == pytest.approx(decrease)


def test_sampling_takes_its_fraction_and_follows_the_seed():
    X, y = make_table(4000)
    first, again, other = (
        HistGBDTRegressor(20, subsample=0.3, random_state=seed).fit(X, y) for seed in (0, 0, 1)
    )
    assert_identical(first, again)
    # The minimum counts only in-bag rows, but the weight of a leaf counts all its rows.
    nodes = (
        clone(first).set_params(max_leaf_nodes=None, min_samples_leaf=200).fit(X, y)._model.forest
    )
    assert_array_equal(nodes.weight[nodes.roots()[:-1]], 4000)
    assert nodes.weight.min() == pytest.approx(200 / 0.3, rel=0.15)
    assert (first.predict(X) != other.predict(X)).all()

    nodes = HistGBDTRegressor(400, learning_rate=1e-6, max_depth=1, max_features=0.25)
    nodes = nodes.set_params(random_state=0).fit(X[:, :4], X[:, 0] > 0)._model.forest
    assert np.mean(nodes.column[nodes.roots()[:-1]] == 0) == pytest.approx(0.25, abs=0.07)


@pytest.mark.parametrize("n_categories", [3, 20, 300, 70_000])
def test_any_number_of_categories(n_categories):
    rng = np.random.default_rng(0)
    categories = rng.permutation(max(2 * n_categories, 6000))[:, None] % n_categories
    y = np.isin(
        categories[:, 0], rng.choice(n_categories, min(n_categories // 2, 90), replace=False)
    )
    model = HistGBDTClassifier(30, min_samples_leaf=2, l2_regularization=0.01)
    assert (
        model.set_params(categorical_features="all").fit(categories, y).predict(categories) == y
    ).all()


def test_one_split_finds_a_subset_with_missing_values_in_it():
    kinds = pd.Series([*"abcdefg", None] * 50)
    y = kinds.isin([*"be"]) | kinds.isna()
    model = HistGBDTRegressor(1, learning_rate=1, max_depth=1).fit(kinds.to_frame("kind"), y)
    assert_allclose(model.predict(kinds.to_frame("kind")), y, atol=1e-7)


def test_a_threshold_lies_midway_across_empty_bins():
    x = np.r_[0:10, 90:100, 10:90].repeat(5)
    X, y = np.c_[np.arange(500) >= 100, x], np.where(np.arange(500) >= 100, 50, x >= 90)
    model = HistGBDTRegressor(1, learning_rate=1).fit(X, y)
    assert_allclose(model.predict([[0, 48], [0, 51]]), [0, 1], atol=1e-5)


def test_rare_positives_do_not_blow_up():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 4))
    y = rng.random(60_000) < 1 / (1 + np.exp(8 - 1.5 * X[:, 0]))
    model = HistGBDTClassifier(30, min_samples_leaf=20).fit(X[:30_000], y[:30_000])
    constant = log_loss(y[30_000:], np.full(30_000, y.mean()))
    assert log_loss(y[30_000:], model.predict_proba(X[30_000:])) < 2 * constant


def test_a_few_heavy_rows_get_their_own_bins():
    x, weights = np.linspace(0, 1, 600_000), np.ones(600_000)
    x[:4], weights[:4] = [2, 3, 4, 5], 1e5
    y = np.floor(x) * (x > 1)
    model = HistGBDTRegressor(n_estimators=1, learning_rate=1).fit(x[:, None], y, weights)
    assert_allclose(model.predict(x[:5, None]), y[:5], atol=1e-5)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("usual", [0, 1, np.nan])
def test_a_flag_that_the_sample_misses_is_still_used(form, usual):
    X = np.full((600_000, 8), float(usual))
    X[np.arange(8), np.arange(8)] = 1 - np.nan_to_num(usual)
    y = np.r_[2.0 ** np.arange(8), np.zeros(len(X) - 8)]
    model = HistGBDTRegressor(n_estimators=1, learning_rate=1, min_samples_leaf=1).fit(form(X), y)
    assert_allclose(model.predict(X[:9]), y[:9], atol=1e-4)


def test_warm_start_refuses_other_categorical_features():
    X, y = make_table(200)
    model = HistGBDTRegressor(n_estimators=2, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match=r"categorical_features must stay.*'from_dtype'"):
        model.set_params(n_estimators=4, categorical_features=[24]).fit(X, y)
