"""Place the partitions on the workers, send them the steps of a fit, and replace lost actors.

Dask cannot rebuild the state of an actor, so the client keeps a log of every step. When a worker
is lost, new actors receive its partitions and replay the log. They sum no histograms while they
replay, because only the last step needs a reply.
"""

import pickle
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle
from typing import Any
from uuid import uuid4

import dask
from distributed import Future, LocalCluster

from treelearn.dask._actor import LostStateError, ShardActor, Step, add_partition
from treelearn.dask._cluster import LIVENESS_SECONDS
from treelearn.dask._coding import WorkerConfig
from treelearn.dask._dataset import Dataset
from treelearn.dask._shards import Reply

_POLL_SECONDS = 0.02
# Dask restarts a lost worker within this time. Waiting for that worker keeps the load even.
_RESTART_SECONDS = 10
_MAX_ATTEMPTS = 4


@dataclass
class _ActorHandle:
    """What the client knows about one `ShardActor`."""

    #: This is the address of the actor's worker.
    address: str
    #: These are the indices of the partitions that the actor holds.
    partitions: list[int]
    #: The first future creates the actor, and each later one gives it a partition.
    futures: list[Future]
    #: This is Dask's proxy for the actor, or None if the actor has not started or is lost.
    actor: Any = None
    n_steps_sent: int = 0


class Coordinator:
    """The client's side of a fit, which runs each step on all the shards of the cluster."""

    def __init__(
        self,
        training: Dataset,
        validation: Dataset,
        worker_config: WorkerConfig,
        n_jobs: int | None,
    ) -> None:
        self.cluster, self.client = training.cluster, training.cluster.client
        self.worker_config, self.n_jobs = worker_config, n_jobs
        self.partitions = [*training.partitions, *validation.partitions]
        self.n_training = len(training.partitions)
        self.handles: list[_ActorHandle] = []
        self.step_log: list[Step] = []
        self.n_workers, self.was_direct = 1, self.client.direct_to_workers
        if isinstance(self.client.cluster, LocalCluster):
            # The client can always reach local workers, so calls can bypass the scheduler.
            self.client.direct_to_workers = True

    def close(self) -> None:
        """Free the actors, and restore the client's settings."""
        self.client.direct_to_workers = self.was_direct
        self._release(list(self.handles))

    def queue_step(self, name: str, *arguments: Any) -> None:
        """Queue a step that needs no reply. It is sent together with the next one that does."""
        self.step_log.append((name, arguments))

    def run_step(self, name: str, *arguments: Any) -> Reply:
        """Run the queued steps and then this one on every shard, and return the summed reply."""
        self.queue_step(name, *arguments)
        reply = Reply()
        handles = self.handles[:] or self._place_partitions(range(len(self.partitions)))
        for _ in range(_MAX_ATTEMPTS):
            calls, lost = [self._send_steps(handle) for handle in handles], []
            for handle, call in zip(handles, calls, strict=True):
                if (result := self._receive_reply(handle, call)) is None:
                    lost.append(handle)
                else:
                    reply += result
            if not lost:
                return reply
            self._release(lost)
            handles = self._place_partitions(
                [index for handle in lost for index in handle.partitions]
            )
        raise RuntimeError(
            f"Workers were lost {_MAX_ATTEMPTS} times in one step of the fit. If they ran out of "
            "memory, give them more, or make the partitions smaller."
        )

    def _place_partitions(self, indices: Sequence[int]) -> list[_ActorHandle]:
        """Start actors for these partitions, and balance the partitions per worker thread."""
        threads = self._find_workers()
        loads = dict.fromkeys(sorted(threads), 0)
        for handle in self.handles:
            if handle.address in loads:
                loads[handle.address] += len(handle.partitions)
        assigned: dict[str, list[int]] = {}
        for index in indices:
            address = min(loads, key=lambda each: (loads[each] + 1) / threads[each])
            assigned.setdefault(address, []).append(index)
            loads[address] += 1
        handles = [_ActorHandle(address, own, []) for address, own in assigned.items()]
        self.handles += handles
        names = [self._start_actor(handle, threads[handle.address]) for handle in handles]
        self._load_partitions(
            [(handle, name) for handle, name in zip(handles, names, strict=True) if handle.actor]
        )
        return handles

    def _find_workers(self) -> dict[str, int]:
        """Return the thread count of each worker, after waiting for lost workers to restart."""
        deadline = time.monotonic() + _RESTART_SECONDS
        while len(threads := self.cluster.find_workers()) < self.n_workers:
            if time.monotonic() > deadline:
                break
            time.sleep(10 * _POLL_SECONDS)
        self.n_workers = len(threads)
        return threads

    def _start_actor(self, handle: _ActorHandle, n_threads: int) -> str:
        """Create an actor on a worker that has `n_threads` threads, and return its name."""
        name, n_jobs = f"treelearn-actor-{uuid4().hex}", self.n_jobs or 1
        n_threads = max(min(n_threads, n_jobs if n_jobs > 0 else n_threads + 1 + n_jobs), 1)
        arguments = ShardActor, name, self.worker_config, n_threads
        handle.futures = [
            self.client.submit(*arguments, key=name, actor=True, workers=handle.address)
        ]
        while handle.actor is None and self._wait_for_setup(handle):
            # If this fails because the worker is lost, the next wait finds that out.
            with suppress(TimeoutError, RuntimeError):
                handle.actor = handle.futures[0].result(_RESTART_SECONDS)
        return name

    def _load_partitions(self, named: Sequence[tuple[_ActorHandle, str]]) -> None:
        """Bin the partitions on any workers that Dask chooses, and move each to its actor."""
        worker_config = dask.delayed(self.worker_config, traverse=False)
        placements = sorted(
            (index, handle, name) for handle, name in named for index in handle.partitions
        )
        tasks = [
            dask.delayed(WorkerConfig.code)(
                worker_config, at, at >= self.n_training, *self.partitions[at]
            )
            for at, _, _ in placements
        ]
        binned = self.client.compute(tasks)
        try:
            for (index, handle, name), pieces in zip(placements, binned, strict=True):
                options = {"workers": handle.address, "priority": 10, "pure": False}
                handle.futures.append(
                    self.client.submit(add_partition, name, index, pieces, **options)
                )
        finally:
            for pieces in binned:
                pieces.release()
        for handle, _ in named:
            if not self._wait_for_setup(handle):
                handle.actor = None

    def _wait_for_setup(self, handle: _ActorHandle) -> bool:
        """Wait for the tasks that set up an actor. Return False if its worker is lost."""
        for checks_liveness in cycle([False] * int(LIVENESS_SECONDS / _POLL_SECONDS) + [True]):
            if all(future.status == "finished" for future in handle.futures):
                break
            failed = [each for each in handle.futures if each.status in ("error", "cancelled")]
            if (failed or checks_liveness) and not self._is_alive(handle):
                return False
            for future in failed:
                future.result()
            time.sleep(_POLL_SECONDS)
        return True

    def _is_alive(self, handle: _ActorHandle) -> bool:
        return handle.address in self.client.nthreads()

    def _send_steps(self, handle: _ActorHandle) -> Any:
        """Send an actor the steps that it lacks. Return a future, or None if it is lost."""
        first, handle.n_steps_sent = handle.n_steps_sent, len(self.step_log)
        try:
            # Dask would serialize each argument separately, and inspect a list item by item.
            message = pickle.dumps((len(handle.partitions), first, self.step_log[first:]))
            return handle.actor and handle.actor.run(message)
        except (RuntimeError, ValueError):
            # Dask knows that the worker is lost. The type of the error depends on its version.
            return None

    def _receive_reply(self, handle: _ActorHandle, call: Any) -> Reply | None:
        """Wait for an actor's reply, and return None if the actor is lost.

        A call to a lost actor may fail, or it may never return. The actor's own errors are
        returned, so any that is raised comes from Dask.
        """
        while call is not None:
            try:
                result = call.result(LIVENESS_SECONDS)
            except TimeoutError:
                call = call if self._is_alive(handle) else None
                continue
            except (OSError, KeyError, RuntimeError):
                break
            if isinstance(result, LostStateError):
                break
            if isinstance(result, Exception):
                raise result
            return result
        return None

    def _release(self, handles: Sequence[_ActorHandle]) -> None:
        """Forget these actors, and let Dask free their memory."""
        self.handles = [
            each for each in self.handles if not any(each is handle for handle in handles)
        ]
        futures = [future for handle in handles for future in handle.futures]
        for handle in handles:
            handle.actor, handle.futures = None, []
        if futures:
            self.client.cancel(futures)
