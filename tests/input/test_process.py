"""Estimators survive very deep trees, interrupts, concurrent calls and forks."""

import copy
import multiprocessing
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
from estimators import each_estimator, scores, skip_without
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from tables import noisy_matrix, one_column, raw_table
from thread_use import must_use_threads

from treelearn import C50Classifier, CARTClassifier, CARTRegressor, OptimalTreeClassifier

pytestmark = each_estimator


def staircase(n_steps):
    """Return a table in which each split can separate only two rows of the rarer class."""
    rows = np.arange(2 * n_steps)
    X = csr_array((np.ones(len(rows)), (rows, rows // 2)), shape=(5 * n_steps, n_steps))
    return X, (np.arange(5 * n_steps) < len(rows)).astype(int)


def test_a_tree_of_depth_2000(make):
    skip_without(make, "min_samples_leaf")
    if make.cls is OptimalTreeClassifier:
        pytest.skip("its depth is at most 20")
    X, y = staircase(2010)
    parameters = {"min_samples_leaf": 1, "max_depth": None, "categorical_features": "all"}
    model = make.where_known(**parameters, rules=False, n_estimators=1).fit(X, y, sample_weight=9)
    if hasattr(model, "get_depth"):
        # C5.0 stops at a node that is 99.9% pure.
        assert model.get_depth() == (2007 if make.cls is C50Classifier else 2010)
    for duplicate in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_array_equal(scores(duplicate, X), scores(model, X))
        assert repr(duplicate) == repr(model)


def test_labels_that_alternate_along_a_number(make):
    # The best threshold always cuts off a single row at one end.
    X, y = one_column(np.arange(2000.0)), np.arange(2000) % 2
    model = make().fit(X, y)
    if make.cls in (CARTClassifier, CARTRegressor):
        assert model.get_depth() == 1999
    for duplicate in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_array_equal(scores(duplicate, X), scores(model, X))


@contextmanager
def ctrl_c_at_third_tick():
    """Raise KeyboardInterrupt at the third tick of a CPU timer.

    Each tick schedules the next, so a kernel that never checks for signals lets only one through.
    """
    ticks = []

    def tick(*_):
        ticks.append(None)
        if len(ticks) == 3:
            raise KeyboardInterrupt
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)

    previous = signal.signal(signal.SIGVTALRM, tick)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_ctrl_c_stops_a_refit_and_leaves_the_old_model(make):
    X, y = raw_table()
    model = make().fit(X, y)
    expected = scores(model, X)
    model.set_params(**make.where_known(n_estimators=20_000, random_state=0).get_params())
    noise = np.random.default_rng(0).random((400_000, 30), np.float32)
    with pytest.raises(KeyboardInterrupt), ctrl_c_at_third_tick():
        model.fit(noise, noise[:, 0] % 0.01 > 0.005)
    assert_array_equal(scores(model, X), expected)


def threads_of(model):
    """Return a context in which an ensemble must use two threads. A single tree need not."""
    is_ensemble = getattr(model, "n_jobs", None) == 2 and not hasattr(model, "get_depth")
    return must_use_threads(2) if is_ensemble else nullcontext()


def test_predict_from_several_threads(make):
    X, y = raw_table()
    model = make.where_known(n_jobs=2, random_state=0).fit(X, y)
    batches = [X.sample(size, replace=True, random_state=size) for size in [1, 30, 500, 3000] * 4]
    # A copy has not yet derived its layouts, so the threads race to do that too.
    fresh = copy.deepcopy(model)
    with threads_of(model), ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda batch: scores(fresh, batch), batches))
    np.testing.assert_equal(found, [scores(model, batch) for batch in batches])


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_fit_and_predict_after_fork(make):
    X, y = noisy_matrix(20_000)
    model = make.where_known(n_jobs=2, random_state=0)
    with threads_of(model):
        expected = scores(model.fit(X, y), X)

    def repeat():
        with threads_of(model):
            assert_array_equal(scores(model, X), expected)
            assert_array_equal(scores(model.fit(X, y), X), expected)

    child = multiprocessing.get_context("fork").Process(target=repeat)
    child.start()
    child.join(timeout=120)
    child.kill()
    assert child.exitcode == 0
