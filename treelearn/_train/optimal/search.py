"""Search a node for its best tree, on threads and within a budget of work.

The candidates at the top of a search are evaluated in rounds of several batches. Every batch of a
round has the same upper bound and reads the same cache, so its result and its work do not depend on
which thread runs it, or when. The results are then taken in order, up to the first that exceeds the
budget. Any number of threads therefore finds the same tree.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import local

from treelearn._train.optimal.cache import Cache
from treelearn._train.optimal.data_view import DataView
from treelearn._train.optimal.objective import Objective
from treelearn._train.optimal.solver import Rounds, Solver, Workspace

# A round has a batch for every two that came before it, up to this many. The first ones lower the
# upper bound most, and the others in their round do not gain from that.
_MAX_BATCHES = 32
# This is the work of starting a batch from Python. Handing it to a thread pays only for far more.
_WORK_PER_BATCH, _MIN_THREADED_WORK = 3000, 300_000
# The shared cache holds this many results in at most 128 MB, and so do a round's caches together.
_MAX_CACHED = 2**20
_WORK_PER_CACHED = 150

#: A cost, and a tree of that cost in preorder.
Solution = tuple[int, list[int]]


class OutOfWork(Exception):
    """The budget does not cover the work."""


class Budget:
    """The work that may be done, and the work that has been."""

    def __init__(self, limit: float, report: Callable[[float], object]) -> None:
        self.limit, self.spent, self.report = limit, 0, report
        #: Once some work has not fitted, none is started.
        self.is_spent = False

    def spend(self, work: int) -> None:
        self.spent += work
        self.check(0)

    def check(self, pending: int) -> None:
        """Report the progress, and raise if some pending work does not fit."""
        self.report(self.spent + pending)
        if self.spent + pending > self.limit:
            self.is_spent = True
            raise OutOfWork


class Searcher:
    """The solvers of all threads, and the cache that they share."""

    def __init__(self, objective: Objective, budget: Budget) -> None:
        self.objective, self.budget = objective, budget
        self._cache = Cache(_MAX_CACHED)
        self._threads: ThreadPoolExecutor | None = None
        self._own = local()

    @contextmanager
    def using_threads(self, n_threads: int) -> Iterator[None]:
        """Provide threads, and stop what they are doing at the end, which may be Ctrl-C."""
        self._threads = ThreadPoolExecutor(n_threads) if n_threads > 1 else None
        try:
            yield
        finally:
            self.budget.limit = 0
            if self._threads:
                self._threads.shutdown(cancel_futures=True)

    def find_stump(self, view: DataView) -> list[int]:
        """Return the best stump in preorder. It completes a tree, so no budget stops it."""
        work, _, ids = self._solver(1).solve_alone(view, None, lambda work: None)
        self.budget.spent += work
        return ids

    def improve(self, view: DataView, depth: int, upper_bound: int) -> Iterator[Solution]:
        """Yield ever better trees that cost less than `upper_bound`. The last is optimal."""
        # No other thread runs yet, so this search can write to the shared cache.
        shallower = self._solver(max(depth - 1, 1))
        work, cost, ids = shallower.solve_alone(view, self._cache, self.budget.check)
        self.budget.spend(work)
        if cost < upper_bound:
            yield (upper_bound := cost), ids
        if depth == 1:
            return
        rounds = Rounds(self._solver(depth), view, cost, self.budget.check)
        n_done = 0
        while n_batches := rounds.advance(upper_bound, min(1 + n_done // 2, _MAX_BATCHES)):
            is_threaded = n_batches > 1 and work > _MIN_THREADED_WORK
            spent = self.budget.spent
            for cost, ids in self._run_round(rounds, depth, upper_bound, n_batches, is_threaded):
                if cost < upper_bound:
                    yield (upper_bound := cost), ids
            work, n_done = (self.budget.spent - spent) // n_batches, n_done + n_batches

    def _run_round(
        self, rounds: Rounds, depth: int, upper_bound: int, n_batches: int, is_threaded: bool
    ) -> Iterator[Solution]:
        """Yield the result of each batch in order, and charge its work to the budget."""
        spent, progress = self.budget.spent, [0] * n_batches
        caches = [Cache(_MAX_CACHED // n_batches) for _ in range(n_batches)]

        def poll(batch: int, work: int) -> None:
            # The batches before this one only add work, so it would be discarded in any case.
            progress[batch] = work
            if spent + sum(progress[: batch + 1]) > self.budget.limit:
                raise OutOfWork
            self.budget.report(spent + sum(progress))

        def run(batch: int) -> tuple[int, int, list[int]]:
            result = self._solver(depth).solve_batch(
                rounds, batch, upper_bound, caches[batch], partial(poll, batch)
            )
            progress[batch] = result[0]
            return result

        run_all = self._threads.map if self._threads and is_threaded else map
        try:
            for work, cost, ids in run_all(run, range(n_batches)):
                self.budget.spend(work + _WORK_PER_BATCH)
                yield cost, ids
        except OutOfWork:
            self.budget.is_spent = True
            raise
        for cache in caches:
            self._cache.update(cache)
            self.budget.spent += _WORK_PER_CACHED * cache.n_entries

    def _solver(self, depth: int) -> Solver:
        """Return the calling thread's own solver of a depth."""
        if not hasattr(self._own, "solvers"):
            self._own.space, self._own.solvers = Workspace(self.objective, self._cache), [None]
        while len(self._own.solvers) <= depth:
            self._own.solvers.append(Solver(self._own.space, self._own.solvers[-1]))
        return self._own.solvers[depth]
