"""The base of the models whose leaves hold a list each, as quantile and survival forests do."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import starts_of
from treelearn._data.table import Table
from treelearn._model.model import Model
from treelearn._model.packing import pack, unpack
from treelearn._model.validation import is_array, require

# Rows are predicted in blocks that reach about this many leaves, which bounds the memory.
_LEAVES_PER_BLOCK = 1 << 22


@dataclass(frozen=True)
class LeafArrays:
    """Arrays in which each leaf has a run of *entries*. A field's name is also its stored key."""

    #: This is the number of entries of each node of the forest.
    n_entries: NDArray[np.int32]

    def starts(self) -> NDArray[np.int64]:
        """Return where each node's entries start, and where the last ones end."""
        return starts_of(self.n_entries)

    def extend(self, later: Self) -> Self:
        """Return the arrays of these trees followed by those of a warm start."""
        raise NotImplementedError

    def check(self, is_leaf: NDArray[np.bool_]) -> None:
        """Raise a ValueError unless arrays from a file are sound, and suit these nodes."""
        raise NotImplementedError

    def check_entries(
        self, is_leaf: NDArray[np.bool_], indices: Any, stop: int, fractions: Any
    ) -> None:
        """Check each entry's fraction, and its index, which is below `stop` and rises in a leaf."""
        what = "the entries of the leaves"
        require(is_array(self.n_entries, "i4", len(is_leaf)), what)
        require(np.where(is_leaf, self.n_entries >= 0, self.n_entries == 0), what)
        n_entries = int(self.n_entries.sum(dtype=np.int64))
        require(is_array(indices, "i4", n_entries) and is_array(fractions, "f8", n_entries), what)
        require((indices >= 0) & (indices < stop) & (fractions >= 0) & (fractions <= 1), what)
        require(np.isin(np.flatnonzero(np.diff(indices) <= 0) + 1, self.starts()), what)


@dataclass(frozen=True, kw_only=True)
class ModelWithLeafArrays(Model):
    """A `Model` that also has `LeafArrays`."""

    #: These are the "type" of the stored model, and the class of `leaves`.
    stored_type: ClassVar[str]
    leaves_class: ClassVar[Any]
    leaves: LeafArrays

    @classmethod
    def of(cls, model: Model, leaves: LeafArrays, earlier: Self | None = None) -> Self:
        """Add leaves to a model. After a warm start, its first trees are those of `earlier`."""
        leaves = leaves if earlier is None else earlier.leaves.extend(leaves)
        return cls(
            **{each.name: getattr(model, each.name) for each in fields(Model)}, leaves=leaves
        )

    def list_leaves(
        self, table: Table, n_jobs: int | None
    ) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int64]]]:
        """Yield, for each block of rows, where each row's leaves start, and those leaves' nodes."""
        n_trees, roots = self.forest.n_trees, self.forest.roots()[:-1]
        size = max(_LEAVES_PER_BLOCK // n_trees, 1)
        for start in range(0, table.n_rows, size):
            rows = np.arange(start, min(start + size, table.n_rows))
            nodes = self.find_leaves(table.take(rows) if size < table.n_rows else table, n_jobs)
            nodes += roots
            yield np.arange(len(rows) + 1) * n_trees, nodes.ravel()

    def check_leaves(self) -> None:
        """Raise a ValueError if the leaves of a model from a file do not suit its sound forest."""
        is_plain = self.combine == "mean" and len(self.base) == 1
        require(is_plain and (self.forest.can_end == self.forest.is_leaf).all(), "the forest")
        self.leaves.check(self.forest.is_leaf)

    def to_state(self) -> dict[str, Any]:
        leaves = {name: pack(array) for name, array in vars(self.leaves).items()}
        return super().to_state() | {"type": self.stored_type, "leaves": leaves}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        arrays = {name: unpack(packed) for name, packed in state["leaves"].items()}
        return cls.of(Model.from_state(state), cls.leaves_class(**arrays))
