"""Column sampling for each tree, and interaction constraints for each node."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Columns = NDArray[np.int32]


@dataclass(frozen=True, slots=True)
class ColumnConstraints:
    """The limits on which columns a tree and its nodes may split on."""

    #: Trees sample from these columns, which are in ascending order.
    usable: Columns
    #: Each tree samples this many columns.
    n_per_tree: int
    #: For each column, this is the column of the user's table that it is, or is derived from.
    sources: Columns
    #: The source columns on a path from the root must all lie in one of these groups. An integer
    #: instead limits how many different ones a path may have.
    interactions: Sequence[frozenset[int]] | int | None = None

    def draw(self, seed: int) -> Columns:
        """Return the sampled columns for one tree, in ascending order."""
        if self.n_per_tree >= len(self.usable):
            return self.usable
        return np.sort(np.random.default_rng(seed).choice(self.usable, self.n_per_tree, False))

    def narrow(self, columns: Columns, path: set[int]) -> Columns:
        """Return the tree's columns that are allowed below splits on the columns in `path`."""
        path, groups = set(self.sources[list(path)].tolist()), self.interactions
        if isinstance(groups, int) and len(path) < groups:
            return columns
        is_allowed = np.zeros(len(self.sources), bool)
        for group in [path] if isinstance(groups, int) else groups or ():
            if path <= group:
                is_allowed[list(group)] = True
        return columns[is_allowed[self.sources[columns]]]
