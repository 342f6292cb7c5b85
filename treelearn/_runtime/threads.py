"""Decide how many threads a call may use."""

import functools
import os

import joblib
from threadpoolctl import ThreadpoolController

from treelearn._runtime.thread_pool import ThreadPool

# Starting a thread costs about as much as handling this many cells of a table.
_CELLS_PER_THREAD = 20_000


@functools.cache
def _inspect_machine() -> tuple[int, ThreadpoolController]:
    """Return the number of usable cores and the loaded OpenMP runtimes.

    The result is cached because both take milliseconds to find.
    """
    return joblib.cpu_count(), ThreadpoolController().select(user_api="openmp")


def count_threads(n_jobs: int | None) -> int:
    """Resolve `n_jobs` as joblib does. A negative value respects the limit set for this process.

    Both joblib's workers and `threadpool_limits` express that limit as OpenMP's number of threads.
    """
    if n_jobs is None:
        return 1
    if n_jobs > 0:
        return n_jobs
    n_cores, openmp = _inspect_machine()
    limits = [runtime.num_threads for runtime in openmp.lib_controllers]
    if (stated := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        limits.append(int(stated))
    return max(1, min([n_cores + 1 + n_jobs, *limits]))


def thread_pool_for(n_jobs: int | None, n_cells: int) -> ThreadPool:
    """Return a pool with no more threads than a job of `n_cells` cells can keep busy."""
    worthwhile = n_cells // _CELLS_PER_THREAD
    return ThreadPool(min(count_threads(n_jobs), worthwhile) if worthwhile > 1 else 1)
