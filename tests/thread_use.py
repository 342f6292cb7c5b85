"""Make small tables use several threads, and check that they did."""

import threading
from contextlib import contextmanager

import pytest

from treelearn._runtime import threads
from treelearn._train.bagging import bagging


@contextmanager
def _low_thresholds():
    """Lower the sizes at which threads start, and yield the patch that undoes that."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads, "_CELLS_PER_THREAD", 1)
        patch.setattr(bagging, "_CELLS_PER_JOB", 1)
        patch.setattr(bagging, "_MIN_THREADED_CELLS", 1)
        yield patch


@contextmanager
def must_use_threads(n_threads):
    """Lower the sizes at which threads start, and fail unless the block runs on `n_threads`.

    The kernels take their threads from a `ThreadPool`, and forests grow trees on joblib's threads.
    Whichever of the two the block uses must reach that number.
    """
    largest = {}

    def recording(cls):
        def make(size, **options):
            largest[cls] = max(size or 1, largest.get(cls, 1))
            return cls(size, **options)

        return make

    with _low_thresholds() as patch:
        patch.setattr(threads, "ThreadPool", recording(threads.ThreadPool))
        patch.setattr(bagging, "Parallel", recording(bagging.Parallel))
        yield
    assert set(largest.values()) == {n_threads}, largest


@contextmanager
def growing_on_threads():
    """Lower the thresholds for threads, and fail unless two threads grow trees at the same time."""
    run_batch, caller = bagging._run_batch, threading.get_ident()
    seen, has_two = set(), threading.Event()

    def run_once_two_have_started(*arguments):
        if threading.get_ident() != caller:
            seen.add(threading.get_ident())
            if len(seen) > 1:
                has_two.set()
            # The first thread waits, or it could finish every tree before a second one starts.
            assert has_two.wait(60), "No second thread started."
        return run_batch(*arguments)

    with _low_thresholds() as patch:
        patch.setattr(bagging, "_run_batch", run_once_two_have_started)
        yield
    assert len(seen) > 1, "The calling thread grew every tree."
