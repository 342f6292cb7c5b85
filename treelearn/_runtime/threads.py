"""Decide how many threads a call may use, and run Python functions on them."""

import functools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import copy_context
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from treelearn._runtime.thread_pool import ThreadPool

Item = TypeVar("Item")
Result = TypeVar("Result")

# Starting a thread costs about as much as handling this many cells of a table.
_CELLS_PER_THREAD = 20_000


@functools.cache
def _find_libraries(api: str) -> ThreadpoolController:
    """Return the loaded "openmp" or "blas" libraries. The search takes milliseconds."""
    return ThreadpoolController().select(user_api=api)


@functools.lru_cache(maxsize=1)
def _count_cores(n_allowed: int | None, stated_limit: str | None) -> int:
    """Return joblib's count of usable cores, which takes as long as a small prediction.

    The arguments only key the cache. They are the limits that a running process can change.
    """
    return joblib.cpu_count()


def count_threads(n_jobs: int | None) -> int:
    """Resolve `n_jobs` as joblib does, so that None follows `joblib.parallel_config`.

    A negative value counts from the cores that the process may use at this moment. It also respects
    the limit of a joblib worker and of `threadpool_limits`, which both set OpenMP's thread count.
    """
    if n_jobs is None:
        n_jobs = joblib.parallel.get_active_backend()[1] or 1
    if n_jobs > 0:
        return n_jobs
    n_allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    n_cores, openmp = (
        _count_cores(n_allowed, os.environ.get("LOKY_MAX_CPU_COUNT")),
        _find_libraries("openmp"),
    )
    limits = [runtime.num_threads for runtime in openmp.lib_controllers]
    if (stated := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        limits.append(int(stated))
    return max(1, min([n_cores + 1 + n_jobs, *limits]))


def thread_pool_for(n_jobs: int | None, n_cells: int) -> ThreadPool:
    """Return a pool with no more threads than a job of `n_cells` cells can keep busy."""
    worthwhile = n_cells // _CELLS_PER_THREAD
    return ThreadPool(min(count_threads(n_jobs), worthwhile) if worthwhile > 1 else 1)


def map_on_threads(
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> list[Result]:
    """Return the function's result for each item. It should spend its time without the GIL."""
    if n_threads == 1:
        return list(map(function, items))
    # The context holds NumPy's settings for floating-point errors.
    context = copy_context()
    with ThreadPoolExecutor(n_threads) as executor:
        return list(executor.map(lambda item: context.copy().run(function, item), items))


def single_threaded_blas() -> AbstractContextManager[object]:
    """Return a context in which NumPy's matrix products use one thread, and so repeat exactly."""
    return _find_libraries("blas").limit(limits=1)
