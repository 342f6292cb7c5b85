"""Draw the rows and the columns of each tree of an isolation forest.

The rows are laid end to end on a line, each as long as its size (its sample weight), and the line
is cut into units. A tree draws units, so a row of weight k is drawn just as k copies of it are.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Subsamples:
    """All that decides the draws of the trees of one fit, which can therefore be repeated."""

    seed: int
    #: These are the positions of the fit's trees in the forest. A warm start has a later `start`.
    start: int
    stop: int
    #: This is the number of units, and the number of them that a tree draws.
    n_units: int
    n_samples: int
    bootstrap: bool
    #: This is the number of columns, and the number of them that a tree draws.
    n_columns: int
    n_features: int
    #: These are the sizes of the rows, or None if all are 1.
    sizes: NDArray[np.float64] | None
    #: These are the rows' positions in the input, or None if no row was left out.
    kept_rows: NDArray[np.int64] | None

    def draw(self, tree: int) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """Return the rows of a tree, and its columns in ascending order."""
        rng, columns = np.random.default_rng([self.seed, tree]), self._all_columns
        rows = rng.choice(self.n_units, self.n_samples, replace=self.bootstrap, shuffle=False)
        if self.n_features < self.n_columns:
            columns = np.sort(rng.choice(columns, self.n_features, replace=False))
        if self.sizes is not None:
            points = (rows + rng.random(len(rows))) * (self._ends[-1] / self.n_units)
            rows = self._ends[:-1].searchsorted(points, "right")
        return rows.astype(np.int64, copy=False), columns

    def draw_input_rows(self, tree: int) -> NDArray[np.int64]:
        """Return the positions of a tree's rows in the table that was given to ``fit``."""
        rows = self.draw(tree)[0]
        return rows if self.kept_rows is None else self.kept_rows[rows]

    @cached_property
    def _all_columns(self) -> NDArray[np.int32]:
        return np.arange(self.n_columns, dtype=np.int32)

    @cached_property
    def _ends(self) -> NDArray[np.float64]:
        assert self.sizes is not None
        return self.sizes.cumsum()
