"""A forest that only predicts the mean of its trees, in less room than a `Model` takes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.table import Table
from treelearn._model.forest import Forest
from treelearn._model.predict.tree_predictor import TreePredictor
from treelearn._runtime.threads import thread_pool_for


@dataclass(frozen=True)
class CompactForest:
    """With `shares`, a leaf's value is a class, or `n_values` plus one of their rows.

    Most leaves of a full tree are pure, and need no vector of their own.
    """

    forest: Forest
    shares: NDArray[np.float64] | None = None

    @property
    def n_values(self) -> int:
        return (self.forest.value if self.shares is None else self.shares).shape[1]

    @classmethod
    def concatenate(cls, groves: Iterable[Self], n_groves: int) -> Self:
        tables = []

        def renumber() -> Iterator[Forest]:
            n_listed = 0
            for grove in groves:
                value = grove.forest.value
                if grove.shares is not None:
                    value = value + n_listed * (value >= grove.n_values) if n_listed else value
                    n_listed += len(grove.shares)
                    tables.append(grove.shares)
                yield replace(grove.forest, value=value)

        forest = Forest.concatenate(renumber(), n_groves)
        return cls(forest, np.concatenate(tables) if tables else None)

    def predict(
        self, table: Table, n_jobs: int | None, asks: NDArray[np.bool_] | None = None
    ) -> NDArray[np.float64]:
        """The mean over all trees, or over those that `asks` marks by tree and row. 0 if none."""
        sums = np.zeros((table.n_rows, self.n_values))
        with thread_pool_for(n_jobs, table.n_rows * self.forest.n_trees) as thread_pool:
            self._walker.add_values(table, sums, thread_pool, asks)
        sums /= self.forest.n_trees if asks is None else asks.sum(axis=0).clip(min=1)[:, None]
        return sums

    def rested(self) -> Self:
        """The same grove, without the layout that it has derived for prediction."""
        return replace(self)

    def to_state(self) -> dict[str, Any]:
        return {"forest": self.forest.to_state(), "shares": self.shares}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(Forest.from_state(state["forest"]), state["shares"])

    @cached_property
    def _walker(self) -> TreePredictor:
        return TreePredictor(self.forest, self.forest.column.max(initial=0) + 1, self.shares)
