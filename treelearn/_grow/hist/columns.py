"""Which columns a tree, and each of its nodes, may test."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Columns = NDArray[np.int32]


@dataclass(frozen=True, slots=True)
class ColumnRules:
    n_columns: int
    n_per_tree: int
    #: The columns on a path must all be in one of these groups, or be at most this many.
    interactions: Sequence[frozenset[int]] | int | None = None

    def draw(self, seed: int) -> Columns:
        """A tree's columns, in order."""
        if self.n_per_tree == self.n_columns:
            return np.arange(self.n_columns, dtype=np.int32)
        drawn = np.random.default_rng(seed).choice(self.n_columns, self.n_per_tree, replace=False)
        return np.sort(drawn).astype(np.int32)

    def narrow(self, columns: Columns, path: set[int]) -> Columns:
        """Those of a tree's columns that may be tested below some others."""
        if isinstance(self.interactions, int):
            return columns if len(path) < self.interactions else np.array(sorted(path), np.int32)
        is_allowed = np.zeros(self.n_columns, bool)
        for group in self.interactions or ():
            if path <= group:
                is_allowed[list(group)] = True
        return columns[is_allowed[columns]]
