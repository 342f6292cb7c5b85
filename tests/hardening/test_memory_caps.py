"""Too little memory gives a MemoryError, and then the same model once there is enough."""

import ctypes
import threading
from functools import partial

import pytest
from mixed_tables import MAKERS, answer, draw_fixed_problem, make_small
from numpy.testing import assert_array_equal
from own_process import GIB, KIB, MIB, in_own_process, room_for
from thread_use import must_use_threads


def retry_with_more_memory(work):
    """Raise the cap until the work is done. Return its result and the number of failures."""
    room, n_failures = 0, 0
    while True:
        try:
            with room_for(room):
                return work(), n_failures
        except MemoryError:
            room, n_failures = room + max(room // 4, 80 * KIB), n_failures + 1


@in_own_process
def test_fit_and_predict_under_each_cap():
    # The other regressors allocate as their classifiers do.
    for name in ["CARTRegressor", *(name for name in MAKERS if "Regressor" not in name)]:
        print(name)
        model = make_small(name)
        (X, y, weights), _ = draw_fixed_problem(model, 10_000)
        expected = answer(make_small(name).fit(X, y, weights), X)
        _, n_failed_fits = retry_with_more_memory(partial(model.fit, X, y, weights))
        found, n_failed_answers = retry_with_more_memory(partial(answer, model, X))
        assert min(n_failed_fits, n_failed_answers) > 0
        assert_array_equal(found, expected)


def set_default_stack(n_bytes):
    libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(256)
    libc.pthread_attr_init(attributes)
    libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(n_bytes))
    libc.pthread_setattr_default_np(attributes)


@in_own_process
def test_the_caller_does_the_work_of_threads_that_cannot_start():
    set_default_stack(GIB)
    for name in ("HistGBDTClassifier", "GBDTRegressor", "RGFRegressor"):
        model = make_small(name)
        (X, y, weights), _ = draw_fixed_problem(model, 12_000)
        expected = answer(model.fit(X, y, weights), X)
        with room_for(500 * MIB), must_use_threads(4):
            with pytest.raises(RuntimeError, match="can't start new thread"):
                threading.Thread().start()
            found = answer(model.set_params(n_jobs=4).fit(X, y, weights), X)
        assert_array_equal(found, expected)
