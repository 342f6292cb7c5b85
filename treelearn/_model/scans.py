"""The model of the multi-grained scanner: forests that score the patches of a row.

A row is a sequence or an image. A window slides over it, and at each *place* cuts out a *patch*,
whose cells are its *slots*. Forests predict a vector for every patch, and the vectors of
neighbouring places are averaged in *pools*.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.patches import PatchExtractor, Window
from treelearn._data.sampling.duplicates import KnownRows
from treelearn._data.schema import Schema
from treelearn._data.table import Table
from treelearn._model.compact_forest import CompactForest


@dataclass(frozen=True)
class Scan:
    """One window, and the forests that score its patches."""

    window: Window
    #: Each forest has the trees of the first fold, then as many of the second fold, and so on.
    forests: Sequence[CompactForest]


@dataclass(frozen=True)
class Scans:
    """A fitted multi-grained scanner, with a `Scan` for each window size."""

    schema: Schema
    scans: Sequence[Scan]
    #: A pool spans this many places along each axis.
    pool_size: int
    #: These fingerprints recognise the rows of the training table.
    known: KnownRows
    #: For each fold, this marks the known rows that it held out, which its trees score.
    is_held: NDArray[np.bool_]

    def count_pools(self, scan: Scan) -> int:
        """Return the number of pools into which a window's places fall."""
        return math.prod(-(-length // self.pool_size) for length in scan.window.grid)

    def transform(self, table: Table, dtype: Any, n_jobs: int | None) -> NDArray[np.floating]:
        """Return each row's pooled vectors, in order of window, pool, forest and class.

        A known row is scored by the trees of the fold that held it out, and any other by all trees.
        """
        rows, groups = self.known.find(table)
        fold_mask = np.ones((len(self.is_held), table.n_rows), bool)
        fold_mask[:, rows] = self.is_held[:, groups]
        widths = [self.count_pools(s) * len(s.forests) * s.forests[0].n_values for s in self.scans]
        result = np.empty((table.n_rows, sum(widths)), dtype)
        for scan, part in zip(self.scans, np.hsplit(result, np.cumsum(widths)[:-1]), strict=True):
            window, n_trees = scan.window, scan.forests[0].forest.n_trees
            for batch, patches in PatchExtractor(self.schema, window).extract_all(table):
                tree_mask = None
                if not fold_mask[:, batch].all():
                    by_fold = np.tile(fold_mask[:, batch], window.n_places)
                    tree_mask = by_fold.repeat(n_trees // len(fold_mask), 0)
                vectors = np.hstack(
                    [each.predict(patches, n_jobs, tree_mask) for each in scan.forests]
                )
                n_rows = batch.stop - batch.start
                pooled = self._pool(vectors.reshape(*window.grid, n_rows, -1))
                part[batch] = np.moveaxis(pooled, -2, 0).reshape(n_rows, -1)
        return result

    def importances(self) -> NDArray[np.float64]:
        """Return each column's fraction of the gain.

        A slot's gain is divided equally among the columns that fill it as the window slides.
        """
        totals = np.zeros(self.schema.n_columns)
        for scan in self.scans:
            window = scan.window
            for each in scan.forests:
                # A patch may have each slot twice, once for a number and once for a category.
                gains = each.forest.gain_fractions(2 * window.n_slots).reshape(2, -1).sum(axis=0)
                amounts = gains.repeat(window.n_places) / window.n_places
                totals += np.bincount(window.columns.ravel(), amounts, len(totals))
        return totals / (totals.sum() or 1)

    def to_state(self) -> dict[str, Any]:
        return {
            "type": "scans",
            "schema": self.schema.to_state(),
            "scans": [
                {
                    "window": scan.window.to_state(),
                    "groves": [each.to_state() for each in scan.forests],
                }
                for scan in self.scans
            ],
            "pool_size": self.pool_size,
            "known": self.known.to_state(),
            "is_held": self.is_held,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        scans = [
            Scan(
                Window.from_state(scan["window"]),
                [CompactForest.from_state(each) for each in scan["groves"]],
            )
            for scan in state["scans"]
        ]
        schema, known = Schema.from_state(state["schema"]), KnownRows.from_state(state["known"])
        return cls(schema, scans, state["pool_size"], known, state["is_held"])

    def _pool(self, vectors: NDArray[np.float64]) -> NDArray[np.float64]:
        """Average within pools along all axes but the last two. The last pool may be short."""
        for axis in range(vectors.ndim - 2 if self.pool_size > 1 else 0):
            lines = np.moveaxis(vectors, axis, 0)
            starts = range(0, len(lines), self.pool_size)
            vectors = np.stack([lines[at : at + self.pool_size].mean(0) for at in starts], axis)
        return vectors
