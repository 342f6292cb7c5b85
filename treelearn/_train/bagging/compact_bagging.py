"""Grow forests that only predict, for a deep forest's cascade or a scanner."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.sampling.duplicates import DuplicateGroups
from treelearn._model.compact_forest import CompactForest
from treelearn._runtime.seeds import derive_seed
from treelearn._train.bagging.bagging import BaggingContext, run_jobs


@dataclass(frozen=True, slots=True)
class ForestTrainer:
    """A grower of compact forests, which runs in parallel and reports its progress."""

    n_jobs: int | None
    #: This tqdm bar counts the trees.
    progress: Any

    def grow_forest(
        self,
        context: BaggingContext,
        n_trees: int,
        seed: int,
        duplicates: DuplicateGroups | None = None,
    ) -> tuple[CompactForest, NDArray[np.bool_]]:
        """Grow a forest, and return it with a mask of the rows that each tree left out.

        The mask has a row for each tree and a column for each group of `duplicates`. It is true
        where the tree drew no row of the group.
        """
        jobs = [(derive_seed(seed, index),) for index in range(n_trees)]
        is_left_out = np.empty((n_trees, len(duplicates or ())), bool)

        def collect() -> Iterator[CompactForest]:
            results = run_jobs(_grow, (context, duplicates), jobs, context.n_cells, self.n_jobs)
            for index, (tree, groups) in enumerate(results):
                is_left_out[index] = groups
                self.progress.update()
                yield tree

        return CompactForest.concatenate(collect(), n_trees), is_left_out


def _grow(
    context: BaggingContext, duplicates: DuplicateGroups | None, seed: int
) -> tuple[CompactForest, NDArray[np.bool_] | bool]:
    bag = context.draw(seed)
    is_left_out = False if duplicates is None or bag is None else ~duplicates.containing(bag > 0)
    return context.grow_compact(bag, seed), is_left_out
