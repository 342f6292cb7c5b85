"""Lookups: derived columns that hold statistics of the target for each category.

A lookup reads one column of the table, or a combination of columns. Each column that it reads is a
*part*, and gives every row a small integer *code*. A combination joins its parts' codes into one
*key*, as the digits of a mixed-radix number, and numbers the keys that occurred in training. The
resulting code indexes the lookup's arrays of statistics.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.schema import Schema
from treelearn._data.table import Table
from treelearn._model.features.derived import (
    DEFAULT_KIND,
    Columns,
    DerivedColumns,
    register_derived_columns,
)
from treelearn._model.features.key_lookup import look_up
from treelearn._model.features.keys import KeyIndex
from treelearn._model.terms import InputTerm, Term, case, predicate
from treelearn._model.validation import count_categories, is_array, is_integer_in, require

Floats = NDArray[np.float64]
Codes = NDArray[np.int32]

#: A key must fit in an int64.
MAX_COMBINATIONS = 2**63 - 1


@dataclass(frozen=True, eq=False)
class Part:
    """One column that a lookup reads, and how its values become codes.

    Code 0 means missing. The other codes number the categories of a categorical column, or the
    ranges of a numeric one.
    """

    column: int
    n_codes: int
    #: The inclusive upper edge of each range but the last, or None for a categorical column.
    edges: Floats | None = None

    def read(self, table: Table) -> NDArray[np.int64]:
        """Return each row's code."""
        values = table.column(self.column)
        positions = values if self.edges is None else self.edges.searchsorted(values)
        return np.where(np.isnan(values), -1, positions).astype(np.int64) + 1

    def term(self, column: InputTerm) -> Term:
        """Return the result of `read` for one row, given the term of the column."""
        if self.edges is None:
            return column.code
        edges = enumerate(self.edges.tolist(), 1)
        ranges = ((predicate("at_most", column, edge), code) for code, edge in edges)
        return case([(predicate("missing", column), 0), *ranges], self.n_codes - 1)


class PartReader:
    """A reader that codes each part of a table once, however many lookups use it."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._codes: dict[tuple[int, bytes], NDArray[np.int64]] = {}

    def join(self, parts: Sequence[Part]) -> NDArray[np.int64]:
        """Return each row's key, which has the parts' codes as its digits."""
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
    """The categories of a lookup: the codes of one part, or the known combinations of several.

    `keys` lists the known combinations in the order of their codes. It is None for one part.
    """

    parts: tuple[Part, ...]
    keys: NDArray[np.int64] | None

    @classmethod
    def learn(cls, parts: Sequence[Part], reader: PartReader) -> tuple[Self, Codes]:
        """Return the categories that occur in the reader's table, and each row's code."""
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
        """Return each row's code, which is `n_codes` for an unknown combination."""
        keys = reader.join(self.parts)
        return keys if self.keys is None else self.index.find(keys)

    @cached_property
    def index(self) -> KeyIndex:
        """The hash table from a key to its code."""
        index = KeyIndex(self.n_codes)
        index.add(np.ascontiguousarray(self.keys, np.int64))
        return index


@register_derived_columns
@dataclass(frozen=True, eq=False)
class Lookup(DerivedColumns):
    """A derived column for each output's mean target, and one for the count if that is kept."""

    kind = DEFAULT_KIND
    heading = "mean targets of"
    can_be_missing = False

    categories: Categories
    #: The shape is (n_outputs, n_codes + 1). The last entry is for an unknown combination.
    means: NDArray[np.floating]
    counts: NDArray[np.floating] | None

    @cached_property
    def sources(self) -> tuple[int, ...]:  # type: ignore[override]
        return tuple(self.categories.columns)

    @cached_property
    def n_columns(self) -> int:  # type: ignore[override]
        return len(self.means) + (self.counts is not None)

    @cached_property
    def tables(self) -> list[NDArray[np.floating]]:
        """For each derived column, the array that gives the value of each code."""
        return [*self.means] if self.counts is None else [*self.means, self.counts]

    @cached_property
    def _table(self) -> NDArray[np.floating]:
        """The `tables` as one array."""
        return np.ascontiguousarray(self.means if self.counts is None else self.tables)

    def read(self, reader: PartReader) -> Columns:
        """Return the derived columns of the reader's table."""
        codes = self.categories.find(reader)
        return [values.take(codes) for values in self.tables]

    def transform(self, table: Table) -> Columns:
        return self.read(PartReader(table))

    @classmethod
    def transform_each(cls, items: Sequence[Self], table: Table) -> Iterator[Columns]:
        """Yield each lookup's columns, reading a column only once however many of them use it."""
        read, dtype = cache(table.column), np.result_type(*{each._table.dtype for each in items})
        remaining = np.empty((sum(each.n_columns for each in items), table.n_rows), dtype)
        for each in items:
            columns, remaining = remaining[: each.n_columns], remaining[each.n_columns :]
            categories, parts, factor = each.categories, [], 1
            for part in reversed(categories.parts):
                edges = None if part.edges is None else np.ascontiguousarray(part.edges, "f8")
                parts.append((read(part.column), factor, 0, 1, edges))
                factor *= part.n_codes
            index = None if categories.keys is None else categories.index
            look_up(parts, index, each._table, columns)
            yield list(columns)

    def terms(self, inputs: Sequence[InputTerm]) -> list[Term]:
        parts, keys = self.categories.parts, self.categories.keys
        codes = tuple(map(Part.term, parts, inputs))
        table, position = np.array(self.tables, np.float64), codes[0]
        if keys is not None:
            # Statistics are rounded, so most combinations have the same values as some other.
            table, entries = np.unique(table, axis=1, return_inverse=True)
            entries = entries.ravel()
            key = Term("key", codes, [part.n_codes for part in parts])
            position = Term("find", (key,), (keys, entries[:-1], int(entries[-1])))
        return [Term("pick", (position,), values, is_kept=True) for values in table]

    def column_name(self, index: int, source_names: Sequence[str]) -> str:
        return " + ".join(source_names)

    def values_by_category(self, index: int) -> tuple[Categories, NDArray[np.floating]]:
        return self.categories, self.tables[index]

    def check(self, schema: Schema) -> None:
        parts, keys = self.categories.parts, self.categories.keys
        for part in parts:
            n_values = int(count_categories(schema, part.column))
            if part.edges is not None:
                require(n_values < 0 and is_array(part.edges, "f8", None), "a lookup's ranges")
                n_values = len(part.edges) + 1
            require(
                is_integer_in(part.n_codes, 1, 2**31) and part.n_codes == n_values + 1, "a lookup"
            )
        require(count_combinations(parts) <= MAX_COMBINATIONS, "a lookup's size")
        if keys is None:
            require(len(parts) == 1, "a lookup's keys")
        else:
            require(len(parts) > 1 and is_array(keys, "i8", None), "a lookup")
        n_entries = self.categories.n_codes + 1
        require(is_array(self.means, "f4 f8", None, n_entries), "a lookup's means")
        require(self.counts is None or is_array(self.counts, "f4 f8", n_entries), "its counts")

    def to_state(self) -> dict[str, Any]:
        parts = [
            {"column": part.column, "n_codes": part.n_codes, "edges": part.edges}
            for part in self.categories.parts
        ]
        keys = self.categories.keys
        return {"parts": parts, "keys": keys, "means": self.means, "counts": self.counts}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        parts = tuple(
            Part(part["column"], part["n_codes"], part["edges"]) for part in state["parts"]
        )
        return cls(Categories(parts, state["keys"]), state["means"], state["counts"])


@dataclass(frozen=True, eq=False)
class LookupModel:
    """A fitted encoder: a lookup for each categorical column, and then one for each combination."""

    schema: Schema
    lookups: tuple[Lookup, ...]

    def arrange(self, blocks: Sequence[Sequence[Any]]) -> list[Any]:
        """Return the encoder's output columns in order, given a block of columns for each lookup.

        A categorical column is replaced by its block, any other column is represented by its index,
        and the blocks of combinations come last.
        """
        remaining, pieces = iter(blocks), list[Any]()
        for index, n_categories in enumerate(self.schema.n_categories.tolist()):
            pieces += next(remaining) if n_categories >= 0 else [index]
        return pieces + [piece for block in remaining for piece in block]

    def to_state(self) -> dict[str, Any]:
        lookups = [lookup.to_state() for lookup in self.lookups]
        return {"type": "lookups", "schema": self.schema.to_state(), "lookups": lookups}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        lookups = tuple(map(Lookup.from_state, state["lookups"]))
        return cls(Schema.from_state(state["schema"]), lookups)


def count_combinations(parts: Sequence[Part]) -> int:
    """Return the number of keys that these parts can form."""
    return math.prod(part.n_codes for part in parts)
