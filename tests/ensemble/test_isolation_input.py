"""IsolationForest reads awkward input rightly. The shared tests of input need a target."""

import multiprocessing
import signal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from treelearn import IsolationForest

X = np.random.default_rng(0).integers(0, 20, (300, 3)).astype(float)


def fit(X, sample_weight=None, **parameters):
    model = IsolationForest(**{"n_estimators": 20, "random_state": 0, "n_jobs": 1} | parameters)
    return model.fit(X, sample_weight=sample_weight)


def scores(X, sample_weight=None):
    return fit(X, sample_weight).score_samples(X)


def test_every_kind_of_missing_value_is_the_same():
    gaps = np.where(X == 7, np.nan, X)
    for same in (pd.DataFrame(gaps).astype("Int64"), pl.DataFrame(gaps).fill_nan(None)):
        assert_array_equal(scores(same), scores(gaps))


def test_columns_that_were_empty_or_constant_are_ignored():
    model = fit(np.c_[X, np.full(300, np.nan), np.ones(300)])
    assert_array_equal(
        model.score_samples(np.c_[X, X[:, :2]]),
        model.score_samples(np.c_[X, np.full(300, np.nan), np.ones(300)]),
    )


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=["a b", "a_b", 'größe,"[<5]"'])
    model = fit(frame)
    assert_array_equal(model.score_samples(frame), scores(X))
    with pytest.raises(ValueError, match="order"):
        model.score_samples(frame.iloc[:, ::-1])


@pytest.mark.parametrize(
    "texts",
    [["", "?", "a,b", "it's", "x", "x ", "1", "1.0", "nan"], [f"k{n:03}" for n in range(300)]],
    ids=["special", "many"],
)
def test_each_category_is_told_from_all_others(texts):
    for rare in texts[-9:]:
        frame = pd.DataFrame({"c": [rare] + [text for text in texts if text != rare] * 20})
        found = scores(frame)
        assert found[0] < found[1:].min()


def test_a_row_of_no_weight_has_no_effect():
    frame, weights = pd.DataFrame(X).assign(c="a").rename(columns=str), np.arange(300) % 3
    changed = frame.copy()
    changed.loc[weights == 0] = [1e9, np.nan, -5, "b"]
    first, second = (fit(each, weights, contamination=0.1) for each in (frame, changed))
    assert_array_equal(first.decision_function(changed), second.decision_function(changed))


@pytest.mark.parametrize("weights", [[np.nan, 1], [-1, 1], [np.inf, 1], [0, 0]], ids=str)
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        fit(X, np.tile(weights, 150))


def test_the_entries_of_a_sparse_row_may_have_any_order():
    columns = np.tile([2, 1, 0], 300)
    table = csr_array((X[:, ::-1].ravel(), columns, np.arange(301) * 3))
    assert_array_equal(scores(table), scores(X))
    assert_array_equal(table.indices, np.tile([2, 1, 0], 300))


def test_memory_maps_are_only_read(tmp_path):
    weights = 1.0 + np.arange(300) % 3
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    np.save(tmp_path / "weights.npy", weights)
    mapped = [np.load(tmp_path / name, mmap_mode="r") for name in ("X.npy", "weights.npy")]
    assert_array_equal(scores(*mapped), scores(X, weights))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_score_and_fit():
    large = np.random.default_rng(0).normal(size=(20_000, 3))
    model = fit(large, max_samples=8000, n_jobs=2)
    expected = model.score_samples(large)

    def work():
        assert_array_equal(model.score_samples(large), expected)
        assert_array_equal(model.fit(large).score_samples(large), expected)

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_fit_and_keeps_the_earlier_model(n_jobs):
    model = fit(X).set_params(n_estimators=20_000, max_samples=1.0, n_jobs=n_jobs)
    large = np.random.default_rng(0).normal(size=(50_000, 3))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            model.fit(large)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert_array_equal(model.score_samples(X), scores(X))
