"""Which columns a tree, and each of its nodes, may test."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Columns = NDArray[np.int32]


@dataclass(frozen=True, slots=True)
class ColumnConstraints:
    #: The columns that trees draw from, in order, and how many each draws.
    usable: Columns
    n_per_tree: int
    #: By column, the column of the user's table that it is or comes from.
    sources: Columns
    #: The sources on a path must all be in one of these groups, or be at most this many.
    interactions: Sequence[frozenset[int]] | int | None = None

    def draw(self, seed: int) -> Columns:
        """A tree's columns, in order."""
        if self.n_per_tree >= len(self.usable):
            return self.usable
        return np.sort(np.random.default_rng(seed).choice(self.usable, self.n_per_tree, False))

    def narrow(self, columns: Columns, path: set[int]) -> Columns:
        """Those of a tree's columns that may be tested below some others."""
        path, groups = set(self.sources[list(path)].tolist()), self.interactions
        if isinstance(groups, int) and len(path) < groups:
            return columns
        is_allowed = np.zeros(len(self.sources), bool)
        for group in [path] if isinstance(groups, int) else groups or ():
            if path <= group:
                is_allowed[list(group)] = True
        return columns[is_allowed[self.sources[columns]]]
