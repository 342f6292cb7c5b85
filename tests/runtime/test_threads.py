"""The number of threads follows ``n_jobs``, the process's limit and the size of the job."""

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
