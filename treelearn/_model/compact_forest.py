"""A forest that only predicts the mean of its trees, in less memory than a `Model` takes."""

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
    """A forest of a deep forest or a scanner.

    Most leaves of a fully grown classification tree are pure, and need no vector of probabilities.
    Such a forest therefore keeps one number in each leaf. A number below `n_values` is the class of
    a pure leaf. Any other is `n_values` plus the index of a row in the table of probabilities.
    """

    forest: Forest
    #: This table has the class probabilities of the mixed leaves. If it is None, the leaves hold
    #: their values themselves.
    probabilities: NDArray[np.float64] | None = None

    @property
    def n_values(self) -> int:
        """The length of the vector that the forest predicts for a row."""
        return (self.forest.value if self.probabilities is None else self.probabilities).shape[1]

    @classmethod
    def concatenate(cls, forests: Iterable[Self], n_forests: int) -> Self:
        """Join forests as they arrive, and point their leaves into the joined table."""
        tables = []

        def renumber() -> Iterator[Forest]:
            n_listed = 0
            for each in forests:
                value = each.forest.value
                if each.probabilities is not None:
                    value = value + n_listed * (value >= each.n_values) if n_listed else value
                    n_listed += len(each.probabilities)
                    tables.append(each.probabilities)
                yield replace(each.forest, value=value)

        forest = Forest.concatenate(renumber(), n_forests)
        return cls(forest, np.concatenate(tables) if tables else None)

    def predict(
        self, table: Table, n_jobs: int | None, tree_mask: NDArray[np.bool_] | None = None
    ) -> NDArray[np.float64]:
        """Return each row's mean over the trees.

        `tree_mask`, of shape (trees, rows), limits each row to some trees. A row with none gets 0.
        """
        sums = np.zeros((table.n_rows, self.n_values))
        with thread_pool_for(n_jobs, table.n_rows * self.forest.n_trees) as thread_pool:
            self._predictor.add_values(table, sums, thread_pool, tree_mask)
        sums /= self.forest.n_trees if tree_mask is None else tree_mask.sum(0).clip(min=1)[:, None]
        return sums

    def without_predictor(self) -> Self:
        """Return the same forest without its cached predictor, whose memory can then be freed."""
        return replace(self)

    def to_state(self) -> dict[str, Any]:
        return {"forest": self.forest.to_state(), "shares": self.probabilities}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(Forest.from_state(state["forest"]), state["shares"])

    @cached_property
    def _predictor(self) -> TreePredictor:
        return TreePredictor(self.forest, self.forest.column.max(initial=0) + 1, self.probabilities)
