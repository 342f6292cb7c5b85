"""The `estimators_` of an ensemble of CARTs, which makes an estimator of a tree on first use."""

from collections.abc import Iterator, MutableSequence
from typing import Any

from treelearn._model.forest import Forest
from treelearn._runtime.seeds import derive_seed


class LazyTrees(MutableSequence[Any]):
    """A list of the trees that a fitted ensemble has now, as fitted copies of the CART `template`.

    Slices, sums, copies and pickles of it are plain lists.
    """

    def __init__(self, ensemble: Any, template: Any) -> None:
        self._forest, self._template = ensemble._fitted_model().forest, template
        # A later fit of the ensemble must not change these trees. `copy.copy` would store and load
        # the whole model, so only the attributes are copied.
        self._ensemble = object.__new__(type(ensemble))
        vars(self._ensemble).update(vars(ensemble))
        # An item is the number of a tree until that tree is built.
        self._items: list[Any] = list(range(self._forest.n_trees))

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._build_many(index)
        if isinstance(number := self._items[index], int):
            self._items[index] = self._build(number, self._forest.tree(number))
        return self._items[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self[:])

    def __setitem__(self, index: Any, value: Any) -> None:
        self._items[index] = value

    def __delitem__(self, index: Any) -> None:
        del self._items[index]

    def __add__(self, other: Any) -> list[Any]:
        return [*self, *other]

    def __radd__(self, other: Any) -> list[Any]:
        return [*other, *self]

    def __eq__(self, other: object) -> bool:
        return self[:] == other

    def __reduce__(self) -> Any:
        return list, (self[:],)

    def __repr__(self) -> str:
        return repr(self[:])

    def insert(self, index: int, value: Any) -> None:
        self._items.insert(index, value)

    def copy(self) -> list[Any]:
        return self[:]

    def sort(self, *, key: Any, reverse: bool = False) -> None:
        self._items = sorted(self, key=key, reverse=reverse)

    def _build_many(self, positions: slice) -> list[Any]:
        """Build the items of a slice, with one pass over the forest for all of them."""
        trees = list(self._forest.split(1))
        for position in range(len(self))[positions]:
            if isinstance(number := self._items[position], int):
                self._items[position] = self._build(number, trees[number])
        return self._items[positions]

    def _build(self, number: int, tree: Forest) -> Any:
        seed = derive_seed(self._ensemble._seed, number)
        return self._template._wrap_tree(tree, self._ensemble, seed)
