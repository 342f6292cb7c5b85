"""The Dask actor that keeps some shards on a worker, and takes them through each step."""

import pickle
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from weakref import WeakValueDictionary

import psutil
from distributed import get_worker

from treelearn._train.hist.shard import Scratch
from treelearn.dask._coding import MAX_SHARD_ROWS, Coded, Recipe
from treelearn.dask._paging import Pager
from treelearn.dask._shards import Reply, Shard, count_bytes

#: The name of a method of `Shard`, and its arguments.
Step = tuple[str, tuple[Any, ...]]

# Dask pauses a worker at 80% of its limit, and the partitions being read need room too.
_MEMORY_SHARE = 0.55

_hosts: WeakValueDictionary[str, "ShardActor"] = WeakValueDictionary()


class LostStateError(OSError):
    """Dask has made the actor anew, on a worker that came back at the same address."""


class ShardActor:
    def __init__(self, name: str, recipe: Recipe, n_threads: int) -> None:
        self.recipe, self.n_steps = recipe, 0
        self.partitions: dict[int, list[Shard]] = {}
        self.scratches = [Scratch(MAX_SHARD_ROWS) for _ in range(n_threads)]
        self.lock = threading.Lock()
        _hosts[name] = self

    def run(self, n_partitions: int, n_done: int, pickled: bytes) -> Reply | Exception:
        """The reply to the last step. An error is returned, so that it is told from Dask's own."""
        if (n_partitions, n_done) != (len(self.partitions), self.n_steps):
            return LostStateError()
        steps: list[Step] = pickle.loads(pickled)
        self.n_steps += len(steps)
        waiting = iter([shard for shards in self.partitions.values() for shard in shards])
        try:
            if len(self.scratches) == 1:
                return _work(waiting, steps, self.scratches[0])
            with ThreadPoolExecutor(len(self.scratches)) as pool:
                reply = Reply()
                for each in pool.map(lambda own: _work(waiting, steps, own), self.scratches):
                    reply += each
                return reply
        except Exception as error:
            return error


def _work(shards: Iterator[Shard], steps: Sequence[Step], scratch: Scratch) -> Reply:
    reply = Reply()
    for shard in shards:
        for number, (name, arguments) in enumerate(steps, 1):
            getattr(shard, name)(scratch, reply if number == len(steps) else None, *arguments)
        shard.pager.rest()
    return reply


def adopt(name: str, index: int, pieces: Sequence[Coded]) -> None:
    """A task, on the worker of the host that has this name."""
    if (host := _hosts.get(name)) is None:
        return
    worker, shards = get_worker(), []
    limit = worker.memory_manager.memory_limit
    with host.lock:
        for coded in pieces:
            n_bytes = count_bytes(coded, host.recipe)
            is_full = limit and psutil.Process().memory_info().rss + n_bytes > _MEMORY_SHARE * limit
            pager = Pager(worker.local_directory if is_full else None, n_bytes)
            shards.append(Shard(coded, host.recipe, pager))
            pager.rest()
        host.partitions[index] = shards
