"""The Dask actor that keeps shards on a worker and runs each step of a fit on them.

An actor is an object that Dask keeps on one worker, and whose methods the client can call. A shard
is a piece of a partition, binned and small enough for one thread.
"""

import operator
import pickle
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Any
from weakref import WeakValueDictionary

import psutil
from distributed import get_worker

from treelearn._train.hist.shard import Scratch
from treelearn.dask._coding import MAX_SHARD_ROWS, BinnedShard, WorkerConfig
from treelearn.dask._paging import Pager
from treelearn.dask._shards import Reply, Shard, count_bytes

#: A step is the name of a method of `Shard`, and the arguments to call it with.
Step = tuple[str, tuple[Any, ...]]

# Shards go to disk once the worker uses this fraction of its memory limit. Dask pauses a worker at
# 80% of the limit, and the partitions that are being read need memory too.
_MEMORY_FRACTION = 0.55

# Tasks on this worker find its actors here, by name.
_actors: WeakValueDictionary[str, "ShardActor"] = WeakValueDictionary()


class LostStateError(OSError):
    """Dask has recreated the actor without its shards, after its worker restarted."""


class ShardActor:
    """The shards that one worker holds, and a scratch buffer for each of its threads."""

    def __init__(self, name: str, worker_config: WorkerConfig, n_threads: int) -> None:
        self.worker_config, self.n_steps = worker_config, 0
        #: This maps the index of each partition to its shards.
        self.partitions: dict[int, list[Shard]] = {}
        self.scratches = [Scratch(MAX_SHARD_ROWS) for _ in range(n_threads)]
        self.lock = threading.Lock()
        _actors[name] = self

    def run(self, message: bytes) -> Reply | Exception:
        """Run some steps on every shard, and return the sum of the replies to the last step.

        The message is a pickle of how many partitions and steps the client believes this actor has
        received so far, and of the new steps. An error is returned and not raised, so that the
        client can distinguish it from Dask's own errors.
        """
        n_partitions, n_steps_sent, steps = pickle.loads(message)
        if (n_partitions, n_steps_sent) != (len(self.partitions), self.n_steps):
            return LostStateError()
        self.n_steps += len(steps)
        queue = iter([shard for shards in self.partitions.values() for shard in shards])
        try:
            if len(self.scratches) == 1:
                return _run_steps(queue, steps, self.scratches[0])
            with ThreadPoolExecutor(len(self.scratches)) as pool:
                first, *others = pool.map(lambda own: _run_steps(queue, steps, own), self.scratches)
            return reduce(operator.iadd, others, first)
        except Exception as error:
            return error


def _run_steps(queue: Iterator[Shard], steps: Sequence[Step], scratch: Scratch) -> Reply:
    """Take shards from a queue that all the threads share, and run the steps on each."""
    reply = Reply(scratch=scratch)
    for shard in queue:
        for number, (name, arguments) in enumerate(steps, 1):
            getattr(shard, name)(scratch, reply if number == len(steps) else None, *arguments)
        shard.pager.release_pages()
    return Reply(reply.integers, reply.floats)


def add_partition(actor_name: str, index: int, pieces: Sequence[BinnedShard]) -> None:
    """Give the binned pieces of a partition to an actor. This runs as a task on its worker."""
    if (actor := _actors.get(actor_name)) is None:
        return
    worker, shards = get_worker(), []
    limit = worker.memory_manager.memory_limit
    with actor.lock:
        for piece in pieces:
            n_bytes = count_bytes(piece, actor.worker_config)
            n_used = psutil.Process().memory_info().rss
            is_full = limit and n_used + n_bytes > _MEMORY_FRACTION * limit
            pager = Pager(worker.local_directory if is_full else None, n_bytes)
            shards.append(Shard(piece, actor.worker_config, pager))
            pager.release_pages()
        actor.partitions[index] = shards
