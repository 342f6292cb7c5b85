"""Grow many CART trees on one ranked table, each on its own sample of the rows, or bag."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal, Self

import numpy as np
from joblib.parallel import ThreadingBackend, get_active_backend
from numpy.typing import NDArray
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from treelearn._data.heavy_rows import shrink_heavy_rows
from treelearn._data.identifiers import find_identifiers
from treelearn._data.ranks.ranks import Ranks, find_varying, rank_table, with_codes_by_row
from treelearn._data.training import TrainingData
from treelearn._data.weights import balancing_factors
from treelearn._model.compact_forest import CompactForest
from treelearn._model.forest import Forest
from treelearn._model.packing import shorten
from treelearn._model.sparse_values import SparseValues
from treelearn._runtime.threads import count_threads, thread_pool_for
from treelearn._train.bagging.bags import Bags
from treelearn._train.cart.grower import grow_compact_forest, grow_tree
from treelearn._train.cart.output_units import restore_units
from treelearn._train.cart.pruning import PruningPath
from treelearn._train.cart.settings import CartSettings

Floats = NDArray[np.float64]

# A job takes enough trees to cover this many cells, which outweighs the cost of starting it.
_CELLS_PER_JOB = 100_000
# A tree on fewer cells holds the GIL most of the time, so threads would only take turns.
_MIN_THREADED_CELLS = 5000


@dataclass(frozen=True, slots=True, kw_only=True)
class BaggingContext:
    """The inputs that all the trees of a forest have in common.

    The context and a seed determine a tree.
    """

    ranks: Ranks
    bags: Bags
    targets: NDArray[Any]
    settings: CartSettings
    #: This names the method of `bags` that draws a tree's rows.
    sampling: Literal["bootstrap", "subsample", "take_all"] = "subsample"
    #: This is a forest's parameter, which sets the number of draws of a bootstrap sample.
    max_samples: float | None = None
    #: If true, the classes are reweighted to equal totals within each bag.
    balances_each_bag: bool = False
    ccp_alpha: float = 0
    #: `equalize_units` has multiplied the targets by these factors.
    output_factors: Floats | None = None
    #: The grower gets the distinct rows in this order. None keeps the order of the table.
    row_order: NDArray[np.intp] | None = None

    @classmethod
    def of(cls, data: TrainingData, ranks: Ranks, bags: Bags, settings: CartSettings) -> Self:
        """Return a context that samples without replacement."""
        n_columns = data.schema.n_columns if settings.columns is None else len(settings.columns)
        # `SubtreeCache` needs a row-major copy of the ranks, which pays only if a subtree reads
        # most of its cells. A subtree is about ten deep, and reads `max_features` columns at each
        # depth.
        is_deep = settings.max_depth is None or settings.max_depth > 10
        reads_every_cell = is_deep and 10 * settings.max_features >= n_columns
        return cls(
            ranks=with_codes_by_row(ranks) if reads_every_cell else ranks,
            bags=bags,
            targets=data.targets,
            settings=replace(settings, in_forest=True),
        )

    @property
    def n_cells(self) -> int:
        return self.ranks.n_rows * len(self.ranks.n_ranks)

    def completely_random(self) -> Self:
        """Return a context whose trees split one random column at a random threshold."""
        settings = replace(self.settings, has_random_splits=True, max_features=1)
        return replace(self, ranks=replace(self.ranks, codes_by_row=None), settings=settings)

    def restricted_to(self, is_allowed: NDArray[np.bool_]) -> Self:
        """Return a context whose bags hold only the rows that a mask allows."""
        return replace(self, bags=self.bags.restricted_to(is_allowed))

    def draw(self, seed: int) -> Floats | None:
        """Return the size of each row in a tree's bag. None stands for all ones."""
        if self.sampling == "bootstrap":
            return self.bags.bootstrap(self.max_samples, seed)
        if self.sampling == "subsample":
            return self.bags.subsample(seed)
        return self.bags.take_all(seed)

    def digest_draws(self) -> str:
        """Return a digest that is equal for contexts that leave out the same rows for a seed."""
        return self.bags.digest(self.max_samples) if self.sampling == "bootstrap" else ""

    def grow(self, seed: int) -> Forest:
        """Draw a bag, and grow and prune a tree on it."""
        bag = self.draw(seed)
        # Without a bootstrap, equal rows are kept or left out together.
        n_merged = self.bags.sampler.count_merged(bag if self.sampling == "bootstrap" else None)
        weights, sizes, rows = self._weights_and_rows(bag)
        tree = grow_tree(
            self.ranks, self.targets, weights, sizes, rows, self.settings, seed, n_merged=n_merged
        )
        if self.ccp_alpha:
            tree = PruningPath.of(tree).prune(self.ccp_alpha)
            if self.settings.has_sparse_values:
                # A new leaf has the entries of all the leaves that it replaces, which are merged.
                value: Any = SparseValues.of(tree.value[:])
                tree = replace(tree, value=value)
        tree = restore_units(tree, self.output_factors)
        # Gains and impurities only describe a tree, and six digits take half the room in a file.
        tree.gain[:], tree.impurity[:] = shorten(np.array([tree.gain, tree.impurity]))
        return tree

    def grow_compact(self, bag: Floats | None, seed: int) -> CompactForest:
        """Grow a tree that can only predict, on a bag from `draw`."""
        return grow_compact_forest(
            self.ranks, self.targets, *self._weights_and_rows(bag), self.settings, seed
        )

    def _weights_and_rows(self, bag: Floats | None) -> tuple[Floats, Floats, NDArray[np.intp]]:
        """Return every row's weight and size in a bag, and the rows whose size is positive."""
        weights = sizes = self.bags.sampler.merge(bag)
        if self.balances_each_bag:
            for classes in self.targets.T:
                totals = np.bincount(classes, sizes * self.bags.shrinkage)
                weights = weights * balancing_factors(totals)[classes]
        elif self.bags.class_factors is not None:
            weights = sizes * self.bags.class_factors
        order = self.row_order
        rows = np.flatnonzero(sizes > 0) if order is None else order.compress(sizes[order] > 0)
        return weights, sizes, rows


def rank_usable(
    data: TrainingData, max_bins: int | None, n_jobs: int | None
) -> tuple[Ranks, NDArray[np.int32]]:
    """Return a table's ranks, and its columns that are neither constant nor identifiers."""
    sizes = shrink_heavy_rows(data).sizes
    with thread_pool_for(n_jobs, data.table.n_cells) as thread_pool:
        ranks = rank_table(data.table, data.schema.n_categories, thread_pool, max_bins, sizes)
    is_usable = find_varying(ranks, data.table)
    is_usable[find_identifiers(data)] = False
    return ranks, np.flatnonzero(is_usable).astype(np.int32)


class _SharedArguments:
    """The arguments that all jobs have in common.

    Dask's backend sends an argument only once if it seems large, so this reports a large size.
    """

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
    """Call ``job(*shared, *each)`` for each of `arguments`, and iterate over the results in order.

    The jobs run on joblib's threads, or on the backend that the user has set. `n_cells` is the size
    of the table that one job reads.
    """
    backend, size = get_active_backend(prefer="threads")[0], 1
    if getattr(backend, "uses_threads", False):
        n_jobs = count_threads(n_jobs)
    if type(backend) is ThreadingBackend:
        size = max(_CELLS_PER_JOB // n_cells, 1)
        n_jobs = 1 if size >= len(arguments) or n_cells < _MIN_THREADED_CELLS else n_jobs
    return_as = "generator" if backend.supports_return_generator else "list"
    parallel = Parallel(n_jobs, prefer="threads", return_as=return_as)
    batches = (arguments[start : start + size] for start in range(0, len(arguments), size))
    wrapped = _SharedArguments(shared, n_cells)
    is_stopped = False
    calls = (delayed(_run_batch)(job, wrapped, each) for each in batches if not is_stopped)
    finished_batches = parallel(calls)
    results, label = chain.from_iterable(finished_batches), progress_label
    try:
        yield from tqdm(results, desc=label, total=len(arguments), unit="tree", disable=not label)
    except GeneratorExit:
        # The caller wants no more. joblib warns about jobs that are cancelled, so no further job
        # is started, and those that have started are waited for.
        is_stopped = True
        list(finished_batches)
        raise


def _run_batch(
    job: Callable[..., Any], wrapped: _SharedArguments, arguments: Iterable[tuple[Any, ...]]
) -> list[Any]:
    return [job(*wrapped.contents, *each) for each in arguments]
