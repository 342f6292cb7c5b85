"""Make small tables use several threads, and check that they did."""

from contextlib import contextmanager

import pytest

from treelearn._runtime import threads
from treelearn._train.bagging import bagging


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

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads, "_CELLS_PER_THREAD", 1)
        patch.setattr(bagging, "_CELLS_PER_JOB", 1)
        patch.setattr(bagging, "_MIN_THREADED_CELLS", 1)
        patch.setattr(threads, "ThreadPool", recording(threads.ThreadPool))
        patch.setattr(bagging, "Parallel", recording(bagging.Parallel))
        yield
    assert set(largest.values()) == {n_threads}, largest
