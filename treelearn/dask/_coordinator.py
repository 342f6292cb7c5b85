"""Place the partitions on the workers, send them steps, and replace the hosts that are lost.

Dask cannot rebuild an actor, so every step is kept in a journal. A new host gets the partitions of
a lost one, and takes them through the journal without summing histograms.
"""

import pickle
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any
from uuid import uuid4

import dask
from distributed import Client, Future, LocalCluster

from treelearn.dask._actor import LostStateError, ShardActor, Step, adopt
from treelearn.dask._coding import Recipe
from treelearn.dask._partitions import Partition
from treelearn.dask._shards import Reply

_POLL_SECONDS, _LOOK_SECONDS = 0.02, 1.0
# A nanny restarts a worker within so long, and waiting for it keeps the load even.
_RESTART_SECONDS = 10
_MAX_ATTEMPTS = 4


@dataclass
class _Post:
    address: str
    partitions: list[int]
    #: The host's future, and while it is loading those of its partitions.
    futures: list[Future]
    actor: Any = None
    n_done: int = 0


class Coordinator:
    def __init__(
        self,
        client: Client,
        training: Sequence[Partition],
        validation: Sequence[Partition],
        recipe: Recipe,
        n_jobs: int | None,
    ) -> None:
        self.client, self.recipe, self.n_jobs = client, recipe, n_jobs
        self.partitions, self.n_training = [*training, *validation], len(training)
        self.posts: list[_Post] = []
        self.journal: list[Step] = []
        self.n_workers, self.was_direct = 1, client.direct_to_workers
        if isinstance(client.cluster, LocalCluster):
            # Its workers are surely within reach, so calls need not go by the scheduler.
            client.direct_to_workers = True

    def close(self) -> None:
        self.client.direct_to_workers = self.was_direct
        self._dismiss(list(self.posts))

    def tell(self, name: str, *arguments: Any) -> None:
        """A step that goes along with the next question."""
        self.journal.append((name, arguments))

    def ask(self, name: str, *arguments: Any) -> Reply:
        self.tell(name, *arguments)
        reply, posts = Reply(), self.posts[:] or self._hire(range(len(self.partitions)))
        for _ in range(_MAX_ATTEMPTS):
            calls, lost = [self._call(post) for post in posts], []
            for post, call in zip(posts, calls, strict=True):
                if (answer := self._hear(post, call)) is None:
                    lost.append(post)
                else:
                    reply += answer
            if not lost:
                return reply
            self._dismiss(lost)
            posts = self._hire([index for post in lost for index in post.partitions])
        raise RuntimeError(
            f"Workers were lost {_MAX_ATTEMPTS} times in one step of the fit. If they ran out of "
            "memory, give them more, or make the partitions smaller."
        )

    def _hire(self, indices: Sequence[int]) -> list[_Post]:
        threads = self._find_workers()
        loads = dict.fromkeys(sorted(threads), 0)
        for post in self.posts:
            if post.address in loads:
                loads[post.address] += len(post.partitions)
        shares: dict[str, list[int]] = {}
        for index in indices:
            address = min(loads, key=lambda each: (loads[each] + 1) / threads[each])
            shares.setdefault(address, []).append(index)
            loads[address] += 1
        posts = [_Post(address, share, []) for address, share in shares.items()]
        self.posts += posts
        names = [self._start(post, threads[post.address]) for post in posts]
        self._load([(post, name) for post, name in zip(posts, names, strict=True) if post.actor])
        return posts

    def _find_workers(self) -> dict[str, int]:
        deadline = time.monotonic() + _RESTART_SECONDS
        while len(threads := self.client.nthreads()) < self.n_workers:
            if threads and time.monotonic() > deadline:
                break
            time.sleep(10 * _POLL_SECONDS)
        self.n_workers = len(threads)
        return threads

    def _start(self, post: _Post, n_threads: int) -> str:
        name, n_jobs = f"treelearn-host-{uuid4().hex}", self.n_jobs or 1
        n_threads = max(min(n_threads, n_jobs if n_jobs > 0 else n_threads + 1 + n_jobs), 1)
        arguments = ShardActor, name, self.recipe, n_threads
        post.futures = [self.client.submit(*arguments, key=name, actor=True, workers=post.address)]
        if self._wait(post):
            post.actor = post.futures[0].result()
        return name

    def _load(self, named: Sequence[tuple[_Post, str]]) -> None:
        """Dask codes the partitions where it likes, and each then moves to its host."""
        recipe = dask.delayed(self.recipe, traverse=False)
        homes = sorted((index, post, name) for post, name in named for index in post.partitions)
        tasks = [
            dask.delayed(Recipe.code)(recipe, at, at >= self.n_training, *self.partitions[at])
            for at, _, _ in homes
        ]
        coded = self.client.compute(tasks)
        try:
            for (index, post, name), pieces in zip(homes, coded, strict=True):
                where = {"workers": post.address, "priority": 10, "pure": False}
                post.futures.append(self.client.submit(adopt, name, index, pieces, **where))
        finally:
            for pieces in coded:
                pieces.release()
        for post, _ in named:
            if not self._wait(post):
                post.actor = None

    def _wait(self, post: _Post) -> bool:
        """For a post's tasks. Returns False if its worker is gone."""
        for is_time_to_look in cycle([False] * int(_LOOK_SECONDS / _POLL_SECONDS) + [True]):
            if all(future.status == "finished" for future in post.futures):
                break
            failed = [each for each in post.futures if each.status in ("error", "cancelled")]
            if (failed or is_time_to_look) and not self._is_alive(post):
                return False
            for future in failed:
                future.result()
            time.sleep(_POLL_SECONDS)
        return True

    def _is_alive(self, post: _Post) -> bool:
        return post.address in self.client.nthreads()

    def _call(self, post: _Post) -> Any:
        n_done, post.n_done = post.n_done, len(self.journal)
        try:
            # Dask would look through a list item by item.
            steps = pickle.dumps(self.journal[n_done:])
            return post.actor and post.actor.run(len(post.partitions), n_done, steps)
        except RuntimeError:  # Dask knows that the worker is lost.
            return None

    def _hear(self, post: _Post, call: Any) -> Reply | None:
        """A call to a lost actor may fail, or may never return."""
        while call is not None:
            try:
                answer = call.result(_LOOK_SECONDS)
            except TimeoutError:
                call = call if self._is_alive(post) else None
                continue
            except (OSError, KeyError):
                break
            if isinstance(answer, LostStateError):
                break
            if isinstance(answer, Exception):
                raise answer
            return answer
        return None

    def _dismiss(self, posts: Sequence[_Post]) -> None:
        self.posts = [each for each in self.posts if not any(each is post for post in posts)]
        futures = [future for post in posts for future in post.futures]
        for post in posts:
            post.actor, post.futures = None, []
        if futures:
            self.client.cancel(futures)
