"""Grow many binary trees on one ranked table, each on its own sample of the rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from joblib.parallel import get_active_backend
from numpy.typing import NDArray
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from treelearn._data.bags import RowLine
from treelearn._data.identifiers import find_identifiers
from treelearn._data.ranks import Ranks, find_varying, rank_table
from treelearn._data.training import TrainingData
from treelearn._data.weights import balance
from treelearn._grow.cart.grower import grow_tree
from treelearn._grow.cart.pruning import PruningPath
from treelearn._grow.cart.settings import CartSettings
from treelearn._model.forest import Forest
from treelearn._model.packing import shorten
from treelearn._runtime.threads import count_threads, team_for

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True, kw_only=True)
class Nursery:
    """What the trees of a forest have in common. A tree is decided by this and its seed."""

    ranks: Ranks
    line: RowLine
    targets: NDArray[Any]
    sizes: Floats | None
    #: By row, what class weights multiply a size by.
    factors: Floats | None
    balances_each_bag: bool
    #: None gives every tree all the rows.
    n_draws: int | None
    settings: CartSettings
    ccp_alpha: float

    def draw(self, seed: int) -> Floats | None:
        """The size of each row in a tree's bag. None stands for all ones."""
        return (
            self.sizes if self.n_draws is None else self.line.draw(self.sizes, self.n_draws, seed)
        )

    def grow(self, seed: int) -> Forest:
        weights = sizes = self.line.merge(self.draw(seed))
        if self.factors is not None:
            weights = sizes * self.factors
        for classes in self.targets.T if self.balances_each_bag else ():
            weights = weights * balance(np.bincount(classes, sizes))[classes]
        rows = np.flatnonzero(sizes)
        tree = grow_tree(self.ranks, self.targets, weights, sizes, rows, self.settings, seed)
        if self.ccp_alpha:
            tree = PruningPath.of(tree).prune(self.ccp_alpha)
        # These only describe a tree, and six digits of them take half the room when stored.
        return replace(tree, gain=shorten(tree.gain), impurity=shorten(tree.impurity))


def rank_usable(
    data: TrainingData, max_bins: int | None, n_jobs: int | None
) -> tuple[Ranks, NDArray[np.int32]]:
    """A table's ranks, and its columns that are neither constant nor identifiers."""
    with team_for(n_jobs, data.table.n_cells) as team:
        ranks = rank_table(data.table, data.schema.n_levels, team, max_bins, data.sizes)
    is_usable = find_varying(ranks, data.table)
    is_usable[find_identifiers(data)] = False
    return ranks, np.flatnonzero(is_usable).astype(np.int32)


def run_jobs(
    job: Callable[..., Any],
    arguments: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    progress_label: str | None,
) -> Iterator[Any]:
    """The results in order, from joblib's threads or from the backend that the user has set."""
    backend = get_active_backend(prefer="threads")[0]
    if n_jobs is not None and getattr(backend, "uses_threads", False):
        n_jobs = count_threads(n_jobs)
    return_as = "generator" if backend.supports_return_generator else "list"
    parallel = Parallel(n_jobs, prefer="threads", return_as=return_as)
    results: Iterable[Any] = parallel(delayed(job)(*each) for each in arguments)
    label, total = progress_label, len(arguments)
    return iter(tqdm(results, desc=label, total=total, unit="tree", disable=not label))
