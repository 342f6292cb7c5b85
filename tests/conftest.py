import os

import matplotlib
import pytest
import zoo

matplotlib.use("agg")
if "PYTEST_XDIST_WORKER" in os.environ:
    # Each xdist worker uses one thread, because the other cores are running tests too.
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture
def model(request):
    return zoo.fitted(request.param)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client
