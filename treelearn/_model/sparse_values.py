"""The class probabilities of a forest of many classes, without the classes that a node lacks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import starts_of
from treelearn._model.packing import pack, unpack
from treelearn._model.validation import is_array, is_integer_in, require

#: A forest of at least this many classes has sparse values.
MIN_SPARSE_CLASSES = 16
_ARRAYS = "start", "n_entries", "total", "classes", "weights"


@dataclass(frozen=True, eq=False)
class SparseValues(NDArrayOperatorsMixin):
    """A stand-in for `Forest.value`, which reads like that array but cannot be written to.

    An *entry* is a class and its weight in one leaf. The entries are listed from the leftmost leaf
    of a tree to the rightmost, so those below any node are consecutive, and an inner node needs
    none of its own. A node's values are the sums of its entries by class, divided by its `total`.

    Indexing by nodes computes only those rows. Any other use computes the whole array, which is not
    kept.
    """

    n_values: int
    #: These three have an element for each node.
    start: NDArray[np.int64]
    n_entries: NDArray[np.int32]
    total: NDArray[np.float64]
    #: These two have an element for each entry.
    classes: NDArray[np.int32]
    weights: NDArray[np.float64]

    ndim = 2
    dtype = np.dtype(np.float64)

    @classmethod
    def of(cls, value: Any) -> Self:
        """Return dense values as sparse ones, in which each node has entries of its own."""
        if isinstance(value, cls):
            return value
        nodes, classes = value.nonzero()
        n_entries = np.bincount(nodes, minlength=len(value)).astype(np.int32)
        start, total = starts_of(n_entries)[:-1], np.ones(len(value))
        weights = value[nodes, classes]
        return cls(value.shape[1], start, n_entries, total, classes.astype(np.int32), weights)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        arrays = {name: np.concatenate([vars(part)[name] for part in parts]) for name in _ARRAYS}
        first_entries = starts_of(np.array([len(part.classes) for part in parts]))[:-1]
        arrays["start"] += first_entries.repeat([len(part) for part in parts])
        return cls(parts[0].n_values, **arrays)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_values

    @property
    def size(self) -> int:
        return len(self) * self.n_values

    def __len__(self) -> int:
        return len(self.start)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self[:].astype(dtype or self.dtype, copy=False)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        dense = (each[:] if isinstance(each, SparseValues) else each for each in inputs)
        return getattr(ufunc, method)(*dense, **options)

    def __getattr__(self, name: str) -> Any:
        """Return an attribute of the dense array, such as its ``sum`` or ``tolist``."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self[:], name)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            is_one_node = isinstance(index[0], int | np.integer)
            return self[index[0]][index[1:]] if is_one_node else self[:][index]
        start, n_entries = np.ravel(self.start[index]), np.ravel(self.n_entries[index])
        entries = (start - starts_of(n_entries)[:-1]).repeat(n_entries)
        entries += np.arange(len(entries))
        cells = (np.arange(len(start)) * self.n_values).repeat(n_entries) + self.classes[entries]
        sums = np.bincount(cells, self.weights[entries], len(start) * self.n_values)
        total = np.expand_dims(self.total[index], -1)
        return sums.reshape(*total.shape[:-1], self.n_values) / total

    def select(self, nodes: Any) -> Self:
        """Return the sparse values of some nodes, given as a slice or a mask."""
        start, n_entries = self.start[nodes], self.n_entries[nodes]
        first = start.min(initial=len(self.classes))
        entries = slice(first, (start + n_entries).max(initial=0))
        return replace(
            self,
            start=start - first,
            n_entries=n_entries,
            total=self.total[nodes],
            classes=self.classes[entries],
            weights=self.weights[entries],
        )

    def to_state(self) -> dict[str, Any]:
        return {"n_values": self.n_values} | {name: pack(vars(self)[name]) for name in _ARRAYS}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(state["n_values"], **{name: unpack(state[name]) for name in _ARRAYS})

    def check(self, n_nodes: int) -> None:
        """Raise a ValueError unless values from a file are sound, and suit this many nodes."""
        what, n_entries = "the classes of the leaves", len(self.classes)
        require(is_integer_in(self.n_values, 1, 2**31), what)
        for array, dtype in (self.start, "i8"), (self.n_entries, "i4"), (self.total, "f8"):
            require(is_array(array, dtype, n_nodes), what)
        require(
            is_array(self.classes, "i4", None) and is_array(self.weights, "f8", n_entries), what
        )
        require((self.start >= 0) & (self.n_entries >= 0) & (self.total > 0), what)
        require(self.start <= n_entries - self.n_entries.astype(np.int64), what)
        require((self.classes >= 0) & (self.classes < self.n_values), what)
