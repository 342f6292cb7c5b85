"""The model of a deep forest: a cascade of layers of forests (Zhou and Feng, 2017).

A forest's prediction for a row is its *vector*: the class probabilities, or the predicted number.
Each layer reads the table, with the vectors of the layer before appended as further columns.
"""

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
    """The forests of one layer."""

    forests: Sequence[CompactForest]
    #: Each known row has its vectors here, as predicted by the trees that did not train on it.
    held_out: NDArray[np.floating]

    def predict(self, table: Table, n_jobs: int | None) -> list[Floats]:
        """Return each forest's vectors."""
        return [forest.predict(table, n_jobs) for forest in self.forests]


@dataclass(frozen=True)
class Cascade:
    """A fitted deep forest."""

    schema: Schema
    layers: Sequence[Layer]
    #: These fingerprints recognise the rows of the training table.
    known: KnownRows
    #: Vectors are rounded to multiples of this, so that rounding errors in sums decide no split.
    step: float
    #: This is each input column's importance, as a fraction of the gain.
    gain_fractions: Floats

    def predict_raw(self, table: Table, n_jobs: int | None) -> Floats:
        """Return the mean of the vectors of the last layer's forests."""
        if len(self.layers) > 1:
            table = table.append(self._run_layers(self.layers[:-1], table, n_jobs).T)
        return np.mean(self.layers[-1].predict(table, n_jobs), axis=0)

    def transform(self, table: Table, n_jobs: int | None) -> Floats:
        """Return the vectors of the last layer's forests, side by side."""
        return self._run_layers(self.layers, table, n_jobs)

    def importances(self) -> Floats:
        return self.gain_fractions.copy()

    def to_state(self) -> dict[str, Any]:
        return {
            "type": "cascade",
            "schema": self.schema.to_state(),
            "layers": [
                {"groves": [each.to_state() for each in layer.forests], "held_out": layer.held_out}
                for layer in self.layers
            ],
            "known": self.known.to_state(),
            "step": self.step,
            "shares_of_gain": self.gain_fractions,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        layers = [
            Layer([CompactForest.from_state(each) for each in layer["groves"]], layer["held_out"])
            for layer in state["layers"]
        ]
        schema, known = Schema.from_state(state["schema"]), KnownRows.from_state(state["known"])
        return cls(schema, layers, known, state["step"], state["shares_of_gain"])

    def _run_layers(self, layers: Sequence[Layer], table: Table, n_jobs: int | None) -> Floats:
        """Run the rows through some layers, and return the vectors of the last of them.

        A known row gets its held-out vectors, because the trees that saw it would leak its target.
        """
        vectors = np.empty((table.n_rows, layers[-1].held_out.shape[1]))
        rows, groups = self.known.find(table)
        vectors[rows] = layers[-1].held_out[groups]
        new_rows = np.delete(np.arange(table.n_rows), rows)
        if len(new_rows):
            widened = table = table.take(new_rows) if len(rows) else table
            for layer in layers:
                new_vectors = round_to(np.hstack(layer.predict(widened, n_jobs)), self.step)
                widened = table.append(new_vectors.T)
            vectors[new_rows] = new_vectors
        return vectors


def round_to(values: Floats, step: float) -> Floats:
    """Round to the nearest multiples of `step`."""
    return np.round(values / step) * step
