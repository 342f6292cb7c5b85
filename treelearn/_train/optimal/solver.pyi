from collections.abc import Callable
from typing import TypeAlias

from treelearn._train.optimal.cache import Cache
from treelearn._train.optimal.data_view import DataView
from treelearn._train.optimal.objective import Objective

_Poll: TypeAlias = Callable[[int], object]
_Result: TypeAlias = tuple[int, int, list[int]]

LEAF_ID: int
STUMP_ID: int

class Workspace:
    def __init__(self, objective: Objective, shared_cache: Cache) -> None: ...

class Solver:
    def __init__(
        self, space: Workspace, shallower: Solver | None, is_relaxed: bool = False
    ) -> None: ...
    def solve_alone(self, view: DataView, cache: Cache | None, poll: _Poll) -> _Result: ...
    def solve_batch(
        self, rounds: Rounds, batch: int, upper_bound: int, cache: Cache, poll: _Poll
    ) -> _Result: ...

class Rounds:
    def __init__(
        self, solver: Solver, view: DataView, shallower_cost: int, poll: _Poll
    ) -> None: ...
    def advance(self, upper_bound: int, max_batches: int) -> int: ...
