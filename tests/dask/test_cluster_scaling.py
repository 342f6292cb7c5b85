"""A fit survives a cluster that scales, and gives up on one that stays without workers."""

import time

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from treelearn.dask import DaskHistGBDTRegressor, _cluster, _coordinator

X = np.random.default_rng(0).normal(size=(900, 3))
Y = X[:, 0] * X[:, 1]
#: For each phase of a fit, a method that it calls, and which of the calls to interrupt.
PHASES = {
    "summary": (_cluster.Cluster, "compute", 1),
    "placing": (_coordinator.Coordinator, "_start_actor", 1),
    "binning": (_coordinator.Coordinator, "_load_partitions", 1),
    "boosting": (_coordinator.Coordinator, "run_step", 6),
}


def fit():
    return DaskHistGBDTRegressor(3, max_depth=3).fit(da.from_array(X, 300), Y).predict(X)


def interrupt(monkeypatch, phase, action):
    """Run an action once in a phase of the fit. Return a list that then holds its result."""
    owner, name, number = PHASES[phase]
    method, calls, results = getattr(owner, name), [], []

    def run_after_action(*arguments):
        calls.append(name)
        if len(calls) == number:
            results.append(action())
        return method(*arguments)

    monkeypatch.setattr(owner, name, run_after_action)
    return results


def remove_workers(client):
    client.cluster.scale(0)
    client.cluster.sync(client.cluster._correct_state)


@pytest.fixture(autouse=True)
def check_often(monkeypatch):
    for module in (_cluster, _coordinator):
        monkeypatch.setattr(module, "LIVENESS_SECONDS", 0.1)


def test_an_adaptive_cluster_starts_workers_keeps_them_and_replaces_them(start_cluster):
    def list_workers_after_a_pause():
        before = set(client.nthreads())
        time.sleep(0.5)
        return before, set(client.nthreads())

    with start_cluster(0) as client:
        client.cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=2)
        with pytest.MonkeyPatch.context() as patch:
            pauses = [interrupt(patch, each, list_workers_after_a_pause) for each in PHASES]
            expected = fit()
        assert all(before == after != set() for ((before, after),) in pauses[1:])
        for phase in PHASES:
            with pytest.MonkeyPatch.context() as patch:
                removals = interrupt(patch, phase, lambda: remove_workers(client))
                assert_array_equal(fit(), expected)
            assert removals
        assert not any("treelearn" in name for name in client.cluster.scheduler.plugins)


@pytest.mark.parametrize("phase", PHASES)
def test_a_cluster_that_stays_without_workers_is_an_error(start_cluster, monkeypatch, phase):
    limit = {"distributed.scheduler.no-workers-timeout": "200ms"}
    with start_cluster(1) as client, dask.config.set(limit):
        interrupt(monkeypatch, phase, lambda: remove_workers(client))
        with pytest.raises(RuntimeError, match=r"no workers for 0\.2 seconds"):
            fit()
