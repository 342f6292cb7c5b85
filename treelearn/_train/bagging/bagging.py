"""Grow many binary trees on one ranked table, each on its own sample of the rows."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
from joblib.parallel import ThreadingBackend, get_active_backend
from numpy.typing import NDArray
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from treelearn._data.identifiers import find_identifiers
from treelearn._data.ranks.ranks import Ranks, find_varying, rank_table, with_codes_by_row
from treelearn._data.sampling.bootstrap import BootstrapSampler
from treelearn._data.training import TrainingData
from treelearn._data.weights import balance
from treelearn._model.compact_forest import CompactForest
from treelearn._model.forest import Forest
from treelearn._model.packing import shorten
from treelearn._runtime.threads import count_threads, thread_pool_for
from treelearn._train.cart.grower import grow_compact_forest, grow_tree
from treelearn._train.cart.pruning import PruningPath
from treelearn._train.cart.settings import CartSettings

Floats = NDArray[np.float64]

# A thread takes trees of so many cells at a time, which outweighs the cost of a job.
_CELLS_PER_JOB = 100_000
# A smaller tree holds the GIL most of the time, so threads would only take turns.
_MIN_THREADED_CELLS = 5000


@dataclass(frozen=True, slots=True, kw_only=True)
class BaggingContext:
    """What the trees of a forest have in common. A tree is decided by this and its seed."""

    ranks: Ranks
    line: BootstrapSampler
    targets: NDArray[Any]
    sizes: Floats | None
    #: By row, what class weights multiply a size by.
    factors: Floats | None
    #: None gives every tree all the rows.
    n_draws: int | None
    settings: CartSettings
    #: Whether a bag is the rows that a bootstrap would reach, at their own sizes.
    is_flat: bool = False
    balances_each_bag: bool = False
    ccp_alpha: float = 0

    @classmethod
    def of(
        cls, data: TrainingData, ranks: Ranks, line: BootstrapSampler, settings: CartSettings
    ) -> Self:
        """Trees that draw as many rows as the table weighs."""
        n_columns = data.schema.n_columns if settings.columns is None else len(settings.columns)
        # A subtree is has a depth of about ten, and each depth reads `max_features` columns.
        reads_every_cell = (
            settings.max_depth or 99
        ) > 10 and 10 * settings.max_features >= n_columns
        factors = None
        if data.weights is not data.sizes and data.weights is not None:
            factors = data.weights / (1 if data.sizes is None else data.sizes)
        return cls(
            ranks=with_codes_by_row(ranks) if reads_every_cell else ranks,
            line=line,
            targets=data.targets,
            sizes=data.sizes,
            factors=factors,
            n_draws=count_draws(data.total_size),
            settings=replace(settings, is_one_of_many=True),
        )

    @property
    def n_cells(self) -> int:
        return self.ranks.n_rows * len(self.ranks.n_ranks)

    def completely_random(self) -> Self:
        """Trees that cut one random column at a random place."""
        settings = replace(self.settings, has_random_cuts=True, max_features=1)
        return replace(self, ranks=replace(self.ranks, codes_by_row=None), settings=settings)

    def restricted_to(self, is_allowed: NDArray[np.bool_]) -> Self:
        sizes = np.where(is_allowed, 1.0 if self.sizes is None else self.sizes, 0.0)
        return replace(self, sizes=sizes, n_draws=self.n_draws and count_draws(sizes.sum()))

    def draw(self, seed: int) -> Floats | None:
        """The size of each row in a tree's bag. None stands for all ones."""
        if self.n_draws is None:
            return self.sizes
        if not self.is_flat:
            return self.line.draw(self.sizes, self.n_draws, seed)
        bag = self.line.thin(self.sizes, 1 - 1 / math.e, seed)
        return bag if bag.any() else self.sizes

    def digest_draws(self) -> str:
        """Two nurseries with one digest draw the same rows from a seed."""
        digest = hashlib.sha256(self.line.order.data)
        digest.update(b"" if self.sizes is None else self.sizes.tobytes())
        return f"{self.n_draws} {digest.hexdigest()}"

    def grow(self, seed: int) -> Forest:
        tree = grow_tree(
            self.ranks, self.targets, *self._weigh(self.draw(seed)), self.settings, seed
        )
        if self.ccp_alpha:
            tree = PruningPath.of(tree).prune(self.ccp_alpha)
        # These only describe a tree, and six digits of them take half the room when stored.
        return replace(tree, gain=shorten(tree.gain), impurity=shorten(tree.impurity))

    def grow_lean(self, bag: Floats | None, seed: int) -> CompactForest:
        return grow_compact_forest(self.ranks, self.targets, *self._weigh(bag), self.settings, seed)

    def _weigh(self, bag: Floats | None) -> tuple[Floats, Floats, NDArray[np.intp]]:
        """All rows' weights and sizes, and the rows that have any."""
        weights = sizes = self.line.merge(bag)
        if self.factors is not None:
            weights = sizes * self.factors
        for classes in self.targets.T if self.balances_each_bag else ():
            weights = weights * balance(np.bincount(classes, sizes))[classes]
        return weights, sizes, np.flatnonzero(sizes > 0)


def count_draws(size: float) -> int:
    return max(int(size + 1e-6), 1)


def rank_usable(
    data: TrainingData, max_bins: int | None, n_jobs: int | None
) -> tuple[Ranks, NDArray[np.int32]]:
    """A table's ranks, and its columns that are neither constant nor identifiers."""
    with thread_pool_for(n_jobs, data.table.n_cells) as thread_pool:
        ranks = rank_table(data.table, data.schema.n_categories, thread_pool, max_bins, data.sizes)
    is_usable = find_varying(ranks, data.table)
    is_usable[find_identifiers(data)] = False
    return ranks, np.flatnonzero(is_usable).astype(np.int32)


class _Parcel:
    """What all jobs share. Dask's backend sends an argument only once if it seems large."""

    def __init__(self, contents: tuple[Any, ...], n_cells: int) -> None:
        self.contents, self.n_cells = contents, n_cells

    def __sizeof__(self) -> int:
        return self.n_cells


def run_jobs(
    job: Callable[..., Any],
    shared: tuple[Any, ...],
    arguments: Sequence[tuple[Any, ...]],
    n_cells: int,
    n_jobs: int | None,
    progress_label: str | None = None,
) -> Iterator[Any]:
    """The results in order, from joblib's threads or from the backend that the user has set."""
    backend, size = get_active_backend(prefer="threads")[0], 1
    if n_jobs is not None and getattr(backend, "uses_threads", False):
        n_jobs = count_threads(n_jobs)
    if type(backend) is ThreadingBackend:
        size = max(_CELLS_PER_JOB // n_cells, 1)
        n_jobs = 1 if size >= len(arguments) or n_cells < _MIN_THREADED_CELLS else n_jobs
    return_as = "generator" if backend.supports_return_generator else "list"
    parallel = Parallel(n_jobs, prefer="threads", return_as=return_as)
    batches = (arguments[start : start + size] for start in range(0, len(arguments), size))
    parcel = _Parcel(shared, n_cells)
    calls = (delayed(_run_batch)(job, parcel, each) for each in batches)
    results = chain.from_iterable(parallel(calls))
    label, total = progress_label, len(arguments)
    return iter(tqdm(results, desc=label, total=total, unit="tree", disable=not label))


def _run_batch(
    job: Callable[..., Any], parcel: _Parcel, arguments: Iterable[tuple[Any, ...]]
) -> list[Any]:
    return [job(*parcel.contents, *each) for each in arguments]
