from contextlib import contextmanager

import pytest


@pytest.fixture(scope="session")
def start_cluster():
    """Return a context manager for a client whose workers are threads of this process."""
    distributed = pytest.importorskip("distributed")

    @contextmanager
    def start(n_workers):
        with (
            distributed.LocalCluster(
                n_workers=n_workers,
                threads_per_worker=1,
                processes=False,
                host="127.0.0.1",
                protocol="tcp://",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            ) as cluster,
            distributed.Client(cluster) as client,
        ):
            yield client

    return start
