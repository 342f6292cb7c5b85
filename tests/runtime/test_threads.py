"""The number of threads follows ``n_jobs``, the process's limit and the size of the job."""

import os

import joblib
import pytest
import sklearn.tree  # noqa: F401  (loads the OpenMP runtime whose limit is read)
from threadpoolctl import threadpool_limits

from treelearn._runtime.threads import count_threads, thread_pool_for


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 1), (1, 1), (7, 7), (-10_000, 1)])
def test_n_jobs_means_what_it_means_in_joblib(n_jobs, expected):
    assert count_threads(n_jobs) == expected


def test_all_cores_means_no_more_than_the_process_is_allowed(monkeypatch):
    assert 1 <= count_threads(-1) <= joblib.cpu_count()
    with threadpool_limits(1, user_api="openmp"):
        assert count_threads(-1) == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert count_threads(-1) == 1


def test_a_small_job_gets_one_thread():
    assert thread_pool_for(8, n_cells=5_000).size == 1
    assert thread_pool_for(8, n_cells=5_000_000).size == 8


def test_none_follows_joblibs_configuration():
    with joblib.parallel_config(n_jobs=3):
        assert (count_threads(None), count_threads(1)) == (3, 1)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs processor affinity")
def test_all_cores_means_those_that_the_process_has_now(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    allowed = os.sched_getaffinity(0)
    with threadpool_limits(64, user_api="openmp"):
        assert count_threads(-1) == min(joblib.cpu_count(), 64)
        try:
            os.sched_setaffinity(0, {min(allowed)})
            assert count_threads(-1) == 1
        finally:
            os.sched_setaffinity(0, allowed)
