"""Grow the trees of an isolation forest, several to a job."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

from treelearn._data.encodings import CategoricalEncoding
from treelearn._data.identifiers import find_identifiers
from treelearn._data.table import SparseTable, Table
from treelearn._data.training import TrainingData
from treelearn._model.features.derived import DerivedColumns, derive_columns
from treelearn._model.forest import Forest
from treelearn._model.isolation import expected_path_length
from treelearn._train.bagging.bagging import run_jobs
from treelearn._train.isolation.grower import IsolationGrower
from treelearn._train.isolation.rarity import choose_rarity_threshold
from treelearn._train.isolation.subsamples import Subsamples

# A job takes enough trees to cover this many rows, which outweighs the cost of starting it.
_ROWS_PER_JOB = 50_000
# These are the square roots of the first 31 primes, one for each depth that a tree can have.
_STEPS = np.sqrt([n for n in range(2, 128) if all(n % k for k in range(2, n))])


@dataclass(frozen=True, slots=True)
class IsolationContext:
    """What all the trees of a fit need, apart from the table. Arrays omit derived columns."""

    subsamples: Subsamples
    #: This is false for a column of identifiers, which no tree splits.
    is_usable: NDArray[np.bool_]
    #: This is the number of category codes, or 0 for a numeric column.
    n_codes: NDArray[np.int32]
    #: For a column of ordered categories, `positions` has the position of each code from this index
    #: on. For any other column it is -1.
    position_start: NDArray[np.int64]
    positions: NDArray[np.float64]
    had_missing: NDArray[np.bool_]
    #: This is `expected_path_length` for each number of rows that a node can have.
    expected_paths: NDArray[np.float64]
    #: This is the derived column that the roots split, or -1 if there is none.
    rarity_column: int
    max_depth: int

    @classmethod
    def of(cls, data: TrainingData, subsamples: Subsamples, rarity_column: int) -> Self:
        schema = data.schema
        is_usable, had_missing = np.ones(schema.n_columns, bool), np.zeros(schema.n_columns, bool)
        is_usable[find_identifiers(data)] = False
        had_missing[schema.missing_columns] = True
        position_start, positions = np.full(schema.n_columns, -1, np.int64), list[int]()
        for index, encoding in schema.encodings.items():
            if isinstance(encoding, CategoricalEncoding) and encoding.declared_order is not None:
                position_start[index] = len(positions)
                positions += [*encoding.declared_order.argsort().tolist(), len(encoding)]
        return cls(
            subsamples,
            is_usable,
            schema.n_categories.clip(min=0),
            position_start,
            np.array(positions, np.float64),
            had_missing,
            expected_path_length(np.arange(subsamples.n_samples + 1)),
            rarity_column,
            max_depth=max(subsamples.n_samples - 1, 1).bit_length(),
        )

    def grow(self, table: Table, trees: range) -> Forest:
        """Grow the trees that have these positions in the forest."""
        grower = IsolationGrower(table, self)
        for tree, choices in zip(trees, self._spread_choices(trees), strict=True):
            rows, columns = self.subsamples.draw(tree)
            columns, seed = columns[self.is_usable[columns]], self.subsamples.seed << 32 | tree
            grower.grow(rows, columns, choices, choose_rarity_threshold(tree), seed)
        return grower.to_forest()

    def _spread_choices(self, trees: range) -> NDArray[np.float64]:
        """Return a number in [0, 1) for each tree and depth, which chooses the splits there.

        The numbers of one tree are uniform and independent, so a row's path is as random as in the
        original algorithm. But those of one depth are spread evenly over the trees (a randomly
        shifted Kronecker sequence), so no column is tested more often than another by chance.

        Against independent draws, the AUC of 100 trees rises by 0.003 to 0.004 on the sets cardio,
        vowels and satellite, and its deviation between seeds is a fifth to a third less (60 seeds).
        """
        shifts = np.random.default_rng(self.subsamples.seed).random(self.max_depth)
        return (shifts + np.outer(trees, _STEPS[: self.max_depth])) % 1


def grow_isolation_trees(
    data: TrainingData,
    derived: tuple[DerivedColumns, ...],
    subsamples: Subsamples,
    n_jobs: int | None,
    progress_label: str | None,
) -> Forest:
    """Grow a tree on each subsample. The roots split the last of the `derived` columns."""
    table = derive_columns(data.table, derived)
    if isinstance(table, SparseTable):
        table = SparseTable(table.matrix.tocsr(), table.fill)
    context = IsolationContext.of(data, subsamples, table.n_columns - 1 if derived else -1)
    trees = range(subsamples.start, subsamples.stop)
    size = math.ceil(_ROWS_PER_JOB / subsamples.n_samples)
    jobs = [(trees[start : start + size],) for start in range(0, len(trees), size)]
    n_cells, forests = size * subsamples.n_samples * context.max_depth, []
    with tqdm(
        desc=progress_label, total=len(trees), unit="tree", disable=not progress_label
    ) as bar:
        for forest in run_jobs(IsolationContext.grow, (context, table), jobs, n_cells, n_jobs):
            forests.append(forest)
            bar.update(forest.n_trees)
    return Forest.concatenate(forests)
