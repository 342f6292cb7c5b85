"""Layers of forests, each of which reads the table and the vectors of the layer before."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.sampling.duplicates import KnownRows
from treelearn._data.schema import Schema
from treelearn._data.table import Table
from treelearn._model.compact_forest import CompactForest

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Layer:
    groves: Sequence[CompactForest]
    #: For each known row, the vectors from trees that did not see it.
    held_out: NDArray[np.floating]

    def predict(self, table: Table, n_jobs: int | None) -> list[Floats]:
        return [grove.predict(table, n_jobs) for grove in self.groves]


@dataclass(frozen=True)
class Cascade:
    """Vectors are multiples of `step`, so that the order in which sums round decides no split."""

    schema: Schema
    layers: Sequence[Layer]
    known: KnownRows
    step: float
    shares_of_gain: Floats

    def predict_raw(self, table: Table, n_jobs: int | None) -> Floats:
        """The mean over all the trees of the last layer."""
        if len(self.layers) > 1:
            table = table.append(self._pass_through(self.layers[:-1], table, n_jobs).T)
        return np.mean(self.layers[-1].predict(table, n_jobs), axis=0)

    def transform(self, table: Table, n_jobs: int | None) -> Floats:
        return self._pass_through(self.layers, table, n_jobs)

    def importances(self) -> Floats:
        return self.shares_of_gain.copy()

    def to_state(self) -> dict[str, Any]:
        return {
            "type": "cascade",
            "schema": self.schema.to_state(),
            "layers": [
                {"groves": [grove.to_state() for grove in layer.groves], "held_out": layer.held_out}
                for layer in self.layers
            ],
            "known": self.known.to_state(),
            "step": self.step,
            "shares_of_gain": self.shares_of_gain,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        layers = [
            Layer([CompactForest.from_state(grove) for grove in layer["groves"]], layer["held_out"])
            for layer in state["layers"]
        ]
        schema, known = Schema.from_state(state["schema"]), KnownRows.from_state(state["known"])
        return cls(schema, layers, known, state["step"], state["shares_of_gain"])

    def _pass_through(self, layers: Sequence[Layer], table: Table, n_jobs: int | None) -> Floats:
        """The vectors of the last of some layers. A known row has those that it had in training."""
        vectors = np.empty((table.n_rows, layers[-1].held_out.shape[1]))
        rows, groups = self.known.find(table)
        vectors[rows] = layers[-1].held_out[groups]
        new_rows = np.delete(np.arange(table.n_rows), rows)
        if len(new_rows):
            widened = table = table.take(new_rows) if len(rows) else table
            for layer in layers:
                found = round_to(np.hstack(layer.predict(widened, n_jobs)), self.step)
                widened = table.append(found.T)
            vectors[new_rows] = found
        return vectors


def round_to(values: Floats, step: float) -> Floats:
    return np.round(values / step) * step
