"""Keep a cluster's workers during a fit, and never wait without limit for workers that are gone.

Dask itself lets a task wait for a worker forever. An adaptive cluster also retires any worker that
runs no task, even if it holds an actor.
"""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

import dask
from dask.utils import parse_timedelta
from distributed import Client, SchedulerPlugin

#: While it waits, the client checks this often that its workers live.
LIVENESS_SECONDS = 1.0
# A fit waits this long for a worker. The first that a cluster has requested may take much longer,
# since a machine may have to boot for it.
_WAIT_SECONDS, _STARTUP_SECONDS = 45, 600
_WAIT_SETTING = "distributed.scheduler.no-workers-timeout"


class Cluster:
    """The cluster of a client, as one fit uses it."""

    def __init__(self, client: Client) -> None:
        self.client, self.has_had_workers = client, bool(client.nthreads())

    def compute(self, tasks: Sequence[Any]) -> list[Any]:
        """Return the results of delayed tasks. Raise if the cluster stays without workers."""
        futures, pool = self.client.compute(list(tasks)), ThreadPoolExecutor(1)
        try:
            # Fetching a finished result waits too, if the worker that holds it is lost meanwhile.
            results, last_seen = pool.submit(self.client.gather, futures), time.monotonic()
            while not wait([results], LIVENESS_SECONDS).done:
                if self.client.nthreads():
                    self.has_had_workers, last_seen = True, time.monotonic()
                else:
                    self._check_wait(time.monotonic() - last_seen)
            self.has_had_workers = True
            return results.result()
        finally:
            # The traceback of an error would otherwise keep the tasks alive on the cluster.
            self.client.cancel(futures)
            pool.shutdown(wait=False)

    def find_workers(self) -> dict[str, int]:
        """Return the thread count of each worker, after waiting until there is at least one."""
        while not (threads := self.client.nthreads()):
            # Only a waiting task makes an adaptive cluster start a worker.
            self.compute([dask.delayed(int, pure=False)()])
        return threads

    def _check_wait(self, seconds: float) -> None:
        is_starting = not self.has_had_workers and getattr(self.client.cluster, "plan", None)
        limit = parse_timedelta(dask.config.get(_WAIT_SETTING, None))
        if seconds > (limit := limit or (_STARTUP_SECONDS if is_starting else _WAIT_SECONDS)):
            raise RuntimeError(
                f"The cluster has had no workers for {limit:g} seconds, so the fit cannot go on. "
                f"Start some, or raise the Dask setting {_WAIT_SETTING!r} to wait longer."
            )


@contextmanager
def use_cluster() -> Iterator[Cluster]:
    """Yield the cluster of the current client, which keeps the workers that the fit needs."""
    try:
        client = Client.current()
    except ValueError:
        raise ValueError(
            "A Dask collection is fitted on the current Client, but there is none. Start one with "
            "distributed.Client()."
        ) from None
    name = f"treelearn-fit-{uuid4().hex}"
    client.register_plugin(_KeepWorkers(client.id), name)
    try:
        yield Cluster(client)
    finally:
        if client.status == "running":
            client.unregister_scheduler_plugin(name)


class _KeepWorkers(SchedulerPlugin):
    """Tells an adaptive cluster which workers it may retire during a fit."""

    def __init__(self, client_id: str) -> None:
        self.client_id = client_id

    def valid_workers_downscaling(self, scheduler: Any, workers: list[Any]) -> list[Any]:
        """Keep all the workers until the rows have been placed, and then those with an actor."""
        if self.client_id not in scheduler.clients:
            return workers
        if not any(worker.actors for worker in scheduler.workers.values()):
            return []
        return [worker for worker in workers if not worker.actors]
