"""Make a small forest grow on several threads, and check that it does."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from treelearn._runtime import threads
from treelearn._train.bagging import bagging


@contextmanager
def growing_on_threads() -> Iterator[None]:
    """Lower the thresholds for threads, and fail unless two threads grow trees at the same time."""
    run_batch, caller = bagging._run_batch, threading.get_ident()
    seen, has_two = set(), threading.Event()

    def run_once_two_have_started(*arguments: Any) -> list[Any]:
        if threading.get_ident() != caller:
            seen.add(threading.get_ident())
            if len(seen) > 1:
                has_two.set()
            # The first thread waits, or it could finish every tree before a second one starts.
            assert has_two.wait(60), "No second thread started."
        return run_batch(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads, "_CELLS_PER_THREAD", 1)
        patch.setattr(bagging, "_CELLS_PER_JOB", 1)
        patch.setattr(bagging, "_MIN_THREADED_CELLS", 1)
        patch.setattr(bagging, "_run_batch", run_once_two_have_started)
        yield
    assert len(seen) > 1, "The calling thread grew every tree."
