"""Forests that score the patches of a row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.patches import Cutter, Window
from treelearn._data.sampling.duplicates import KnownRows
from treelearn._data.schema import Schema
from treelearn._data.table import Table
from treelearn._model.compact_forest import CompactForest


@dataclass(frozen=True)
class Scan:
    window: Window
    #: Each has the trees of the first fold, then as many of the second, and so on.
    groves: Sequence[CompactForest]


@dataclass(frozen=True)
class Scans:
    schema: Schema
    scans: Sequence[Scan]
    pool_size: int
    known: KnownRows
    #: By fold and known row, whether the fold's trees score it.
    is_held: NDArray[np.bool_]

    def count_pools(self, scan: Scan) -> int:
        return math.prod(-(-length // self.pool_size) for length in scan.window.grid)

    def transform(self, table: Table, dtype: Any, n_jobs: int | None) -> NDArray[np.floating]:
        """By window, place, forest and class. All the trees score a row that is not known."""
        rows, groups = self.known.find(table)
        asks = np.ones((len(self.is_held), table.n_rows), bool)
        asks[:, rows] = self.is_held[:, groups]
        widths = [self.count_pools(s) * len(s.groves) * s.groves[0].n_values for s in self.scans]
        result = np.empty((table.n_rows, sum(widths)), dtype)
        for scan, part in zip(self.scans, np.hsplit(result, np.cumsum(widths)[:-1]), strict=True):
            window, n_trees = scan.window, scan.groves[0].forest.n_trees
            for batch, patches in Cutter(self.schema, window).cut_all(table):
                marks = None
                if not asks[:, batch].all():
                    marks = np.tile(asks[:, batch], window.n_places).repeat(n_trees // len(asks), 0)
                vectors = np.hstack(
                    [grove.predict(patches, n_jobs, marks) for grove in scan.groves]
                )
                n_rows = batch.stop - batch.start
                pooled = self._pool(vectors.reshape(*window.grid, n_rows, -1))
                part[batch] = np.moveaxis(pooled, -2, 0).reshape(n_rows, -1)
        return result

    def importances(self) -> NDArray[np.float64]:
        """A slot's gain is shared among the columns that it shows."""
        totals = np.zeros(self.schema.n_columns)
        for scan in self.scans:
            window = scan.window
            for grove in scan.groves:
                # A slot may have a column for numbers and one for categories.
                shares = grove.forest.gain_fractions(2 * window.n_slots).reshape(2, -1).sum(axis=0)
                amounts = shares.repeat(window.n_places) / window.n_places
                totals += np.bincount(window.columns.ravel(), amounts, len(totals))
        return totals / (totals.sum() or 1)

    def to_state(self) -> dict[str, Any]:
        return {
            "type": "scans",
            "schema": self.schema.to_state(),
            "scans": [
                {
                    "window": scan.window.to_state(),
                    "groves": [each.to_state() for each in scan.groves],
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
        """Average over all axes but the last two. The last pool along an axis may be short."""
        for axis in range(vectors.ndim - 2 if self.pool_size > 1 else 0):
            lines = np.moveaxis(vectors, axis, 0)
            starts = range(0, len(lines), self.pool_size)
            vectors = np.stack([lines[at : at + self.pool_size].mean(0) for at in starts], axis)
        return vectors
