"""Grow the forests of a cascade or a scanner."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.lookalikes import Lookalikes
from treelearn._grow.bagging import Nursery, run_jobs
from treelearn._model.grove import Grove
from treelearn._runtime.seeds import derive_seed


@dataclass(frozen=True, slots=True)
class Planter:
    n_jobs: int | None
    #: A tqdm bar that counts trees.
    progress: Any

    def plant(
        self, nursery: Nursery, n_trees: int, seed: int, lookalikes: Lookalikes | None = None
    ) -> tuple[Grove, NDArray[np.bool_]]:
        """The trees, and by tree and group of `lookalikes`, whether none of it was drawn."""
        jobs = [(derive_seed(seed, index),) for index in range(n_trees)]
        is_left_out = np.empty((n_trees, len(lookalikes or ())), bool)

        def collect() -> Iterator[Grove]:
            results = run_jobs(_grow, (nursery, lookalikes), jobs, nursery.n_cells, self.n_jobs)
            for index, (tree, groups) in enumerate(results):
                is_left_out[index] = groups
                self.progress.update()
                yield tree

        return Grove.concatenate(collect(), n_trees), is_left_out


def _grow(
    nursery: Nursery, lookalikes: Lookalikes | None, seed: int
) -> tuple[Grove, NDArray[np.bool_] | bool]:
    bag = nursery.draw(seed)
    is_left_out = False if lookalikes is None or bag is None else ~lookalikes.holding(bag > 0)
    return nursery.grow_lean(bag, seed), is_left_out
