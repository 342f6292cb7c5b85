"""Fits give back all their memory, whether it came from Python, NumPy or malloc."""

import ctypes
import gc
import sys
from functools import partial

import numpy as np
import pytest
from mixed_tables import MAKERS, answer, draw_problem, make_small
from own_process import in_own_process

LIBC = ctypes.CDLL(None)

# With 22 estimators, that is over a thousand fits.
N_BATCHES, N_FITS = 4, 12


class MallocInfo(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]


def measure_memory():
    """Return the bytes that malloc has handed out, and the number of Python's small blocks."""
    gc.collect()
    # The type cache keeps the names of attributes alive.
    sys._clear_type_cache()
    LIBC.mallinfo2.restype = MallocInfo
    counts = LIBC.mallinfo2().counts
    mapped, in_heap = counts[4], counts[7]
    return mapped + in_heap, sys.getallocatedblocks()


def leaks(work):
    """Return whether repeated calls keep using more memory.

    Caches fill up in the first batch, whereas a leak takes a block or more at every call.
    """
    readings = np.zeros((N_BATCHES, 2))
    for batch in range(N_BATCHES):
        for _ in range(N_FITS):
            work()
        readings[batch] = measure_memory()
    n_bytes, n_blocks = np.median(np.diff(readings, axis=0), axis=0) / N_FITS
    return n_bytes > 24 or n_blocks > 0.75


def fit_and_answer(model, X, y):
    answer(model.fit(X, y), X)


@pytest.mark.skipif(not hasattr(LIBC, "mallinfo2"), reason="needs glibc 2.33")
@in_own_process
def test_a_thousand_fits_leak_nothing():
    # Collections need not walk the imported modules.
    gc.freeze()
    kept = []
    assert leaks(lambda: LIBC.malloc(1))
    assert leaks(lambda: kept.append(object()))
    for name in MAKERS:
        model, rng = make_small(name), np.random.default_rng(0)
        (X, y, _), _ = draw_problem(rng, model, 60, ["real", "word"])
        assert not leaks(partial(fit_and_answer, model, X, y)), name
