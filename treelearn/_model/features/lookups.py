"""Derived columns: what a row's category, in one column or in several, says of the target."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.schema import Schema
from treelearn._data.table import Table
from treelearn._model.features.keys import KeyIndex

Floats = NDArray[np.float64]
Codes = NDArray[np.int32]

MAX_COMBINATIONS = 2**63 - 1


@dataclass(frozen=True, eq=False)
class Part:
    """A column as codes: 0 for missing, and then its categories, or its ranges up to each edge."""

    column: int
    n_codes: int
    edges: Floats | None = None

    def read(self, table: Table) -> NDArray[np.int64]:
        values = table.column(self.column)
        places = values if self.edges is None else self.edges.searchsorted(values)
        return np.where(np.isnan(values), -1, places).astype(np.int64) + 1


class PartReader:
    """Reads each column of a table once, however many combinations it is in."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._codes: dict[tuple[int, bytes], NDArray[np.int64]] = {}

    def join(self, parts: Sequence[Part]) -> NDArray[np.int64]:
        """The parts' codes as the digits of one number."""
        keys = self._read(parts[0])
        for part in parts[1:]:
            keys = keys * part.n_codes + self._read(part)
        return keys

    def _read(self, part: Part) -> NDArray[np.int64]:
        name = part.column, b"" if part.edges is None else part.edges.tobytes()
        if name not in self._codes:
            self._codes[name] = part.read(self.table)
        return self._codes[name]


@dataclass(frozen=True, eq=False)
class Categories:
    """The codes of one part, or those combinations of several that occur in `keys`."""

    parts: tuple[Part, ...]
    keys: NDArray[np.int64] | None

    @classmethod
    def learn(cls, parts: Sequence[Part], reader: PartReader) -> tuple[Self, Codes]:
        keys = reader.join(parts)
        if len(parts) == 1:
            return cls(tuple(parts), None), keys.astype(np.int32)
        index = KeyIndex(min(len(keys), count_combinations(parts)))
        codes = index.add(keys)
        return cls(tuple(parts), index.list_keys()), codes

    @property
    def n_codes(self) -> int:
        return self.parts[0].n_codes if self.keys is None else len(self.keys)

    @property
    def columns(self) -> list[int]:
        return [part.column for part in self.parts]

    def find(self, reader: PartReader) -> NDArray[np.integer]:
        """Each row's code, which is `n_codes` for a combination that is not known."""
        keys = reader.join(self.parts)
        return keys if self.keys is None else self.index.find(keys)

    @cached_property
    def index(self) -> KeyIndex:
        index = KeyIndex(self.n_codes)
        index.add(np.ascontiguousarray(self.keys, np.int64))
        return index


@dataclass(frozen=True, eq=False)
class Lookup:
    """A column for each output's mean, and one for the count if that is kept."""

    categories: Categories
    #: Of shape (outputs, codes + 1).
    means: NDArray[np.floating]
    counts: NDArray[np.floating] | None

    @property
    def n_columns(self) -> int:
        return len(self.means) + (self.counts is not None)

    @property
    def tables(self) -> list[NDArray[np.floating]]:
        """For each of its columns, the value of each code."""
        return [*self.means] if self.counts is None else [*self.means, self.counts]

    def read(self, reader: PartReader) -> Iterator[NDArray[np.floating]]:
        codes = self.categories.find(reader)
        return (values.take(codes) for values in self.tables)

    def equals(self, other: "Lookup") -> bool:
        """Of two that have the same parts."""
        arrays: Any = ((each.categories.keys, each.means, each.counts) for each in (self, other))
        return all(map(np.array_equal, *arrays))

    def to_state(self) -> dict[str, Any]:
        parts = [vars(part).copy() for part in self.categories.parts]
        keys = self.categories.keys
        return {"parts": parts, "keys": keys, "means": self.means, "counts": self.counts}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        parts = tuple(Part(**part) for part in state["parts"])
        return cls(Categories(parts, state["keys"]), state["means"], state["counts"])


@dataclass(frozen=True, eq=False)
class LookupModel:
    """A fitted encoder: a lookup for each categorical column, and then for some combinations."""

    schema: Schema
    lookups: tuple[Lookup, ...]

    def arrange(self, blocks: Sequence[Sequence[Any]]) -> list[Any]:
        """Each lookup's block in its column's place, with the positions of the other columns."""
        waiting, pieces = iter(blocks), list[Any]()
        for index, n_categories in enumerate(self.schema.n_categories.tolist()):
            pieces += next(waiting) if n_categories >= 0 else [index]
        return pieces + [piece for block in waiting for piece in block]

    def to_state(self) -> dict[str, Any]:
        lookups = [lookup.to_state() for lookup in self.lookups]
        return {"type": "lookups", "schema": self.schema.to_state(), "lookups": lookups}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        lookups = tuple(map(Lookup.from_state, state["lookups"]))
        return cls(Schema.from_state(state["schema"]), lookups)


def count_combinations(parts: Sequence[Part]) -> int:
    return math.prod(part.n_codes for part in parts)


def list_derived(lookups: Sequence[Lookup]) -> list[tuple[Lookup, NDArray[np.floating]]]:
    """For each derived column, its lookup and its value for each code."""
    return [(lookup, values) for lookup in lookups for values in lookup.tables]
