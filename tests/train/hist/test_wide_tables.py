"""Bundles, gain bounds and deferred panels change the speed and nothing else."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

from treelearn import GBDTRegressor, HistGBDTRegressor
from treelearn._data.training import read_training_data
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.boosting import growers
from treelearn._train.hist import bins, bundles, packing


def assert_same_trees(first, second):
    for name, array in vars(first._model.forest).items():
        assert_array_equal(array, getattr(second._model.forest, name), err_msg=name)


def one_hot_table(n_rows=4000):
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(n)[rng.integers(0, n, n_rows)] for n in (12, 30, 20)])
    X = np.c_[X * rng.choice([-1, 1, 2], X.shape), rng.random((n_rows, 4)) < 0.02]
    X[(X == 2) & (rng.random(X.shape) < 0.1)] = np.nan
    return X, np.nan_to_num(X, nan=3) @ rng.normal(size=X.shape[1])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_exclusive_columns_share_a_byte_and_give_the_same_trees(form, monkeypatch):
    X, y = one_hot_table()
    data = read_training_data(
        form(X), y, None, categorical_features="from_dtype", is_classifier=False
    )
    found = bins.bin_table(data, 255, 0, ThreadPool(1)).bundles
    assert found.is_bundled.sum() > 40
    assert len(found.start) - 1 <= 5
    bundled = HistGBDTRegressor(5).fit(form(X), y)
    for module in (bundles, packing):
        monkeypatch.setattr(module, "CODE_COST", 10**9)
    assert_same_trees(bundled, HistGBDTRegressor(5).fit(form(X), y))


@pytest.mark.parametrize("cls", [HistGBDTRegressor, GBDTRegressor])
@pytest.mark.parametrize(("n_plain", "n_jobs"), [(1, 1), (29, 3), (70, 1)])
def test_packed_and_wide_columns_give_the_same_trees(cls, n_plain, n_jobs, monkeypatch):
    rng = np.random.default_rng(0)
    few = rng.integers(0, [2, 2, 3, 3, 4, 5, 6, 7, 9, 12], (9000, 10)).astype(float)
    few[rng.random(few.shape) < [0.1, 0, 0, 0.2, 0, 0, 0, 0, 0, 0]] = np.nan
    X = np.c_[rng.integers(0, 400, 9000), few, few[:, -1] // 2, rng.normal(size=(9000, n_plain))]
    y = X[:, 0] % 2 + np.sin(np.nan_to_num(X[:, 1:], nan=9) * 2).sum(axis=1)
    data = read_training_data(X, y, None, categorical_features=[0, 8], is_classifier=False)
    table = bins.bin_table(data, 255, 0, ThreadPool(1))
    assert table.wide_columns.tolist() == [0]
    assert table.bundles.is_bundled[[1, 2, 3, 10, 11]].all() and len(table.bundles.n_codes) <= 5
    model = cls(4, max_depth=None, max_leaf_nodes=60, categorical_features=[0, 8], n_jobs=n_jobs)
    model.set_params(random_state=0)
    packed = clone(model).fit(X, y)
    monkeypatch.setattr(packing, "CODE_COST", 10**9)
    monkeypatch.setattr(bins, "_MAX_WIDE_COLUMNS", 0)
    assert_same_trees(packed, model.fit(X, y))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.sampled_from([HistGBDTRegressor, GBDTRegressor]))
def test_a_sparse_table_gives_the_trees_of_its_dense_form(seed, cls):
    rng = np.random.default_rng(seed)
    n_rows, n_columns = rng.integers(100, 900), rng.choice([30, 400, 3000])
    X = rng.normal(rng.choice([0, 3]), 1, (n_rows, n_columns))
    X *= rng.random(X.shape) < rng.choice([0.005, 0.02, 0.1], n_columns)
    y = X[:, :20].sum(axis=1) + rng.normal(size=n_rows) + 3 * (X[:, 0] > 0)
    X[rng.random(X.shape) < rng.choice([0, 0.003])] = np.nan
    options = {
        "min_samples_leaf": int(rng.choice([1, 5])),
        "l1_regularization": rng.choice([0, 1]),
        "l2_regularization": rng.choice([0, 1, 30]),
        "subsample": rng.choice([1, 0.7]),
        "max_features": rng.choice([1.0, 0.5]),
        "monotonic_cst": rng.integers(-1, 2, n_columns) * (seed % 2),
        "random_state": 0,
    }
    dense = cls(3, n_jobs=1, **options).fit(X, y)
    assert_same_trees(cls(3, n_jobs=3, **options).fit(sparse.csc_array(X), y), dense)


@pytest.mark.parametrize("cls", [HistGBDTRegressor, GBDTRegressor])
def test_threads_and_a_small_pool_change_nothing_on_many_panels(cls, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 400)) * (rng.random((700, 400)) < rng.choice([0.03, 1, 1], 400))
    make = functools.partial(cls, 2, max_leaf_nodes=20, max_depth=None)
    expected = make(n_jobs=1).fit(X, X.sum(axis=1))
    for n_jobs in (2, 6):
        assert_same_trees(make(n_jobs=n_jobs).fit(X, X.sum(axis=1)), expected)
    tight = functools.partial(growers.HistSettings, max_histogram_bytes=6_000_000)
    monkeypatch.setattr(growers, "HistSettings", tight)
    assert_same_trees(make().fit(X, X.sum(axis=1)), expected)
