"""CatBoost's statistics of categories (CTRs), which are looked up by a hash and not by name.

A *projection* is a combination of categorical columns and of two-way tests. A row's key starts at
0, and each part in turn makes it ``M * (key + M * v)`` modulo 2**64. Here v is a category's hash,
or 1 if a test holds and 0 if not.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import PLAIN
from treelearn._data.errors import InputError
from treelearn._data.schema import Schema
from treelearn._data.table import Table
from treelearn._model.features.derived import (
    Columns,
    DerivedColumns,
    Floats,
    register_derived_columns,
)
from treelearn._model.features.key_lookup import look_up
from treelearn._model.features.keys import KeyIndex
from treelearn._model.features.lookups import Lookup
from treelearn._model.terms import InputTerm, Term
from treelearn._model.validation import is_array, is_integer_in, require

Keys = NDArray[np.int64]

_MULTIPLIER = 0x4906BA494954CB65
# No category has this hash, so a missing cell counts as an unseen category.
_MISSING_HASH = 2**32
# For each test of a part, this is the kind of column that it reads.
_KIND_OF_TEST = {"hash": "hash", "equal": "hash", "above": "number", "above_or_missing": "number"}


class HashedPart(NamedTuple):
    """One part of a projection: a column's hash, or a test of the column against `operand`."""

    column: int
    test: str = "hash"
    operand: float = 0.0

    def compile(self, cells: Floats, factor: int) -> tuple[Floats, int, int, int, Floats | None]:
        """Return the part as `look_up` takes it, given the cells of its column."""
        if self.test == "hash":
            return cells, factor, _MISSING_HASH, 0, None
        if self.test == "equal":
            return (cells == self.operand).astype(np.float64), factor, 0, 0, None
        return cells, factor, int(self.test == "above_or_missing"), 0, np.array([self.operand])

    def format(self, name: str) -> str:
        if self.test == "equal":
            return f"{name} = #{int(self.operand) % 2**32:08x}"
        return name if self.test == "hash" else f"{name} > {self.operand:.7g}"


def unhash_keys(keys: Keys) -> Keys:
    """Return the hashes of the categories that have these keys in a projection of one column."""
    return keys * np.uint64(pow(_MULTIPLIER, -2, 2**64)).view(np.int64)


@register_derived_columns
@dataclass(frozen=True, eq=False)
class HashedLookup(DerivedColumns):
    """The statistics of one projection, whose categorical columns are encoded as hashes."""

    kind = "hashed_lookup"
    heading = "category statistics"
    can_be_missing = False

    parts: tuple[HashedPart, ...]
    keys: Keys
    #: The shape is (n_columns, len(keys) + 1). The last entry is for an unknown key.
    statistics: NDArray[np.float32]
    #: Each statistic has a name, such as "Borders" or "Counter".
    names: tuple[str, ...]

    @cached_property
    def sources(self) -> tuple[int, ...]:  # type: ignore[override]
        return tuple(dict.fromkeys(part.column for part in self.parts))

    @cached_property
    def n_columns(self) -> int:  # type: ignore[override]
        return len(self.statistics)

    @cached_property
    def _index(self) -> KeyIndex:
        # With room to spare, few keys collide.
        index = KeyIndex(4 * len(self.keys))
        index.add(np.ascontiguousarray(self.keys))
        return index

    @cached_property
    def _factors(self) -> list[int]:
        """For each part, the power of the multiplier with which it enters the key."""
        return [pow(_MULTIPLIER, power, 2**64) for power in range(len(self.parts) + 1, 1, -1)]

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the hash table, which cannot be pickled."""
        return {name: each for name, each in vars(self).items() if name != "_index"}

    def find(self, table: Table) -> NDArray[np.intp]:
        """Return the position of each row's key, or the number of keys if it is unknown."""
        positions, found = np.arange(len(self.keys) + 1.0), np.empty((1, table.n_rows))
        self._look_up(table.column, positions[None], found)
        return found[0].astype(np.intp)

    def transform(self, table: Table) -> Columns:
        return next(self.transform_each([self], table))

    @classmethod
    def transform_each(cls, items: Sequence[Self], table: Table) -> Iterator[Columns]:
        read = cache(table.column)
        remaining = np.empty((sum(each.n_columns for each in items), table.n_rows), np.float32)
        for each in items:
            columns, remaining = remaining[: each.n_columns], remaining[each.n_columns :]
            each._look_up(read, np.ascontiguousarray(each.statistics), columns)
            yield list(columns)

    def _look_up(self, read: Callable[[int], Floats], table: Any, columns: Any) -> None:
        pairs = zip(self.parts, self._factors, strict=True)
        parts = [part.compile(read(part.column), factor) for part, factor in pairs]
        look_up(parts, self._index, table, columns)

    def terms(self, inputs: Sequence[InputTerm]) -> list[Term]:
        raise InputError(
            "Cannot export this CatBoost model, which knows its categories only by their hashes. "
            "Import it with its training table: import_model(model, X=X_train)."
        )

    def column_name(self, index: int, source_names: Sequence[str]) -> str:
        name_of = dict(zip(self.sources, source_names, strict=True))
        parts = ", ".join(part.format(name_of[part.column]) for part in self.parts)
        return f"{self.names[index]}({parts})"

    def check(self, schema: Schema) -> None:
        for column, test, operand in self.parts:
            kind = schema.encodings.get(column, PLAIN).kind
            require(_KIND_OF_TEST.get(test) == kind, "a projection")
            require(isinstance(operand, float) and operand == operand, "a projection")
            require(test != "equal" or is_integer_in(int(operand), -(2**31), 2**31), "a projection")
        require(is_array(self.keys, "i8", None), "a projection's keys")
        require(self.keys[1:] > self.keys[:-1], "a projection's keys")
        shape = len(self.names), len(self.keys) + 1
        require(is_array(self.statistics, "f4", *shape), "a projection's statistics")
        require([isinstance(name, str) for name in self.names], "a projection's statistics")

    def to_state(self) -> dict[str, Any]:
        return {
            "projection": list(map(list, self.parts)),
            "keys": self.keys,
            "statistics": self.statistics,
            "names": list(self.names),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        parts = tuple(HashedPart(*part) for part in state["projection"])
        return cls(parts, state["keys"], state["statistics"], tuple(state["names"]))


@register_derived_columns
class UnlistedLookup(Lookup):
    """A lookup whose tests are shown as thresholds, and not as the combinations that pass them.

    Text merges the conditions on one group of columns, which is sound only if they number their
    combinations alike. CatBoost may combine the same columns at several different borders.
    """

    kind = "unlisted_lookup"

    def column_name(self, index: int, source_names: Sequence[str]) -> str:
        return f"statistic({', '.join(source_names)})"

    def values_by_category(self, index: int) -> None:  # type: ignore[override]
        return None
