"""`Forest`, the flat arrays in which every learner keeps its fitted trees."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import starts_of
from treelearn._model.packing import pack, unpack
from treelearn._model.sparse_values import SparseValues
from treelearn._model.votes import pick_classes

# These two stand in place of a child's position. Stored models hold their numbers, and those of
# `NodeKind`, so none of the numbers may change.
#: The row goes to every child, in proportion to the children's weights.
ALL_CHILDREN = -1
#: The row ends at this node, and takes the node's value.
STAY = -2

#: For each stored key, the field of `Forest` that it holds. A key never changes.
_FIELD_OF_KEY = {
    "n_nodes": "n_nodes",
    "first_output": "first_output",
    "kind": "kind",
    "column": "column",
    "threshold": "threshold",
    "first_child": "first_child",
    "n_children": "n_children",
    "missing_child": "missing_child",
    "default_child": "default_child",
    "n_keys": "n_keys",
    "key": "key",
    "key_child": "key_child",
    "weight": "weight",
    "impurity": "impurity",
    "gain": "gain",
    "value": "value",
    "n_rows": "n_rows",
    "needs_float64": "needs_float64",
}
# A forest with fewer nodes than this is stored without packing.
_MIN_PACKED_NODES = 1000
# These fields are 0 at every leaf.
_ZERO_AT_LEAVES = ("kind", "n_children", "missing_child", "default_child", "n_keys", "gain")


class NodeKind(IntEnum):
    """The way in which a node picks a child for a value that is not missing."""

    LEAF = 0
    #: The row goes to child 0 if its value is at most `threshold`, and otherwise to child 1.
    THRESHOLD = 1
    #: The row goes to the child of the key that equals its category, or else to `default_child`.
    CATEGORIES = 2
    #: The row goes to the child of the first key that is at least its value, or else to
    #: `default_child`.
    CUTS = 3
    #: The row is divided between two children. Child 0's fraction falls linearly from 1 at the
    #: node's first key to 1/2 at `threshold`, and on to 0 at its second key.
    SOFT = 4


@dataclass(frozen=True)
class Forest:
    """Any number of trees, laid one after another in flat arrays.

    Each tree starts with its root, and every parent comes before its children. An array has one
    element for each node, unless it says otherwise below.

    Attributes
    ----------
    n_nodes, first_output
        For each tree, its number of nodes, and the output to which its first value is added.
    kind, column, threshold
        These are the node's `NodeKind`, the column that it tests (-1 at a leaf), and its threshold.
    first_child, n_children
        A node's children are adjacent. `first_child` counts from the root of the node's tree.
    missing_child, default_child
        These take a missing value, and a value that no key matches. Each is a position among the
        node's children, `ALL_CHILDREN` or `STAY`.
    n_keys, key, key_child
        A node has a table of `n_keys` ascending keys, which are categories or thresholds, and of
        the child for each. `key` and `key_child` hold the tables of all nodes, one after another.
    weight, impurity, gain
        These are the training weight that reached the node, its impurity per unit of weight (NaN
        if the learner has none), and the fall in total impurity or loss that its split brought.
    value
        Each node has a row of values, which it would predict if it were a leaf. In a forest of many
        classes this is a `SparseValues`, which reads like the array.
    n_rows, needs_float64
        These are the number of training rows in a leaf (0 at an inner node), and whether float32
        would merge the training values next to the node's threshold. Only the CART grower records
        them. They are None for other trees, and for those that were stored in format 1.
    """

    n_nodes: NDArray[np.int64]
    first_output: NDArray[np.int32]
    kind: NDArray[np.uint8]
    column: NDArray[np.int32]
    threshold: NDArray[np.float64]
    first_child: NDArray[np.int32]
    n_children: NDArray[np.int32]
    missing_child: NDArray[np.int32]
    default_child: NDArray[np.int32]
    n_keys: NDArray[np.int32]
    key: NDArray[np.float64]
    key_child: NDArray[np.int32]
    weight: NDArray[np.float64]
    impurity: NDArray[np.float64]
    gain: NDArray[np.float64]
    value: NDArray[np.float64]
    n_rows: NDArray[np.int32] | None = None
    needs_float64: NDArray[np.bool_] | None = None

    @property
    def n_trees(self) -> int:
        return len(self.n_nodes)

    @property
    def is_leaf(self) -> NDArray[np.bool_]:
        return self.kind == NodeKind.LEAF

    @property
    def can_end(self) -> NDArray[np.bool_]:
        """A mask of the nodes at which a row may end: the leaves, and those with a `STAY`."""
        mask = self.is_leaf | (self.missing_child == STAY) | (self.default_child == STAY)
        mask[np.arange(len(mask)).repeat(self.n_keys)[self.key_child == STAY]] = True
        return mask

    @property
    def has_fractional_rows(self) -> bool:
        """Whether a row may reach several leaves of one tree."""
        children = np.r_[self.missing_child, self.default_child]
        return bool((children == ALL_CHILDREN).any() or (self.kind == NodeKind.SOFT).any())

    def roots(self) -> NDArray[np.int64]:
        """Return the node at which each tree starts, followed by the total number of nodes."""
        return starts_of(self.n_nodes)

    def parents(self) -> NDArray[np.int64]:
        """Return each node's parent, or -1 for a root."""
        nodes = np.arange(len(self.kind))
        owner = nodes.repeat(self.n_children)
        position = np.arange(len(owner)) - starts_of(self.n_children)[owner]
        parents = np.full(len(nodes), -1)
        parents[(self._root_of_node() + self.first_child)[owner] + position] = owner
        return parents

    def effective_nodes(self) -> NDArray[np.int64]:
        """Return each node's own index, or its parent's if no training weight reached it."""
        return np.where(self.weight > 0, np.arange(len(self.kind)), self.parents())

    def depths(self) -> NDArray[np.int64]:
        """Return each node's depth, which is 0 for a root."""
        return self.fold_ancestors(np.ones(len(self.kind), np.int64), np.add, 0)

    def branch_fractions(self) -> NDArray[np.float64]:
        """Return each node's weight as a fraction of that of all its parent's children."""
        parents = self.parents()
        totals = np.bincount(parents + 1, self.weight)[parents + 1]
        return np.where(parents < 0, 1, self.weight / np.where(totals, totals, 1))

    def tree(self, index: int) -> Self:
        """Return one tree, as a view of these arrays."""
        nodes, keys = (slice(*starts[index : index + 2]) for starts in self._tree_starts)
        return self._take(slice(index, index + 1), nodes, keys)

    @cached_property
    def _tree_starts(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return where each tree's nodes start and where its keys start, and where the last end."""
        roots = self.roots()
        return roots, starts_of(self.n_keys)[roots]

    def fold_ancestors(self, amounts: NDArray[Any], combine: np.ufunc, empty: Any) -> NDArray[Any]:
        """Return, for each node, the amounts of all its ancestors combined. A root gets `empty`.

        Each pass doubles the number of ancestors covered, so even a very deep tree takes few.
        """
        # A spare last element, at index -1, serves as the parent of the roots and of itself.
        ancestor = np.append(self.parents(), [-1])
        totals = np.append(amounts, [empty])[ancestor]
        while (ancestor >= 0).any():
            totals, ancestor = combine(totals, totals[ancestor]), ancestor[ancestor]
        return totals[:-1]

    def sum_subtrees(self, amounts: NDArray[Any]) -> NDArray[np.float64]:
        """Return, for each node, the sum of its own amount and those of all its descendants."""
        # As in `fold_ancestors`, each pass doubles the depth that is covered.
        ancestor, totals = np.append(self.parents(), [-1]), np.append(amounts, 0.0)
        while (ancestor >= 0).any():
            np.add.at(totals, ancestor, totals.copy())
            ancestor = ancestor[ancestor]
        return totals[:-1]

    def gain_fractions(
        self, n_columns: int, tree_weights: NDArray[np.float64] | None = None
    ) -> NDArray[np.float64]:
        """Return each column's fraction of the gain of all splits.

        With `tree_weights`, each tree's gains are first scaled to add up to that tree's weight.
        """
        gains = self.gain
        if tree_weights is not None:
            totals = np.add.reduceat(gains, self.roots()[:-1])
            gains = gains / np.where(totals, totals, 1).repeat(self.n_nodes)
            gains *= tree_weights.repeat(self.n_nodes)
        by_column = np.bincount(self.column + 1, gains, n_columns + 1)[1:]
        return by_column / (by_column.sum() or 1.0)

    def split(self, n_trees: int) -> Iterator[Self]:
        """Yield the trees in groups of `n_trees`, as views of these arrays."""
        roots = self.roots()
        first_keys = starts_of(self.n_keys)[roots]
        for start in range(0, self.n_trees, n_trees):
            ends = [start, min(start + n_trees, self.n_trees)]
            yield self._take(slice(*ends), slice(*roots[ends]), slice(*first_keys[ends]))

    def collapse(self, becomes_leaf: NDArray[np.bool_]) -> Self:
        """Return a forest in which the marked nodes are leaves, without their descendants."""
        is_kept = ~self.fold_ancestors(becomes_leaf, np.logical_or, False)
        is_inner = is_kept & ~becomes_leaf & ~self.is_leaf
        new_index, root = starts_of(is_kept), self._root_of_node()
        pruned = replace(
            self,
            n_nodes=np.diff(new_index[self.roots()]),
            column=np.where(is_inner, self.column, np.int32(-1)),
            threshold=np.where(is_inner, self.threshold, np.nan),
            first_child=is_inner
            * (new_index[root + self.first_child] - new_index[root]).astype(np.int32),
            **{name: getattr(self, name) * is_inner for name in _ZERO_AT_LEAVES},
        )
        if self.n_rows is not None and self.needs_float64 is not None:
            n_rows = self.sum_subtrees(self.n_rows).astype(np.int32) * ~is_inner
            pruned = replace(pruned, n_rows=n_rows, needs_float64=self.needs_float64 & is_inner)
        return pruned._take(slice(None), is_kept, is_inner.repeat(self.n_keys))

    def one_hot(self, n_classes: Sequence[int], tree_weights: NDArray[np.float64]) -> Self:
        """Return the forest in which each node gives its tree's weight to its likeliest class."""
        first_classes, parts = starts_of(np.array(n_classes))[:-1], []
        for tree, weight in zip(self.split(1), tree_weights, strict=True):
            value = np.zeros(tree.value.shape)
            classes = pick_classes(tree.value[:], n_classes) + first_classes
            np.put_along_axis(value, classes, weight, 1)
            parts.append(SparseValues.of(value) if isinstance(self.value, SparseValues) else value)
        return replace(self, value=_join(parts))

    @classmethod
    def concatenate(cls, forests: Iterable[Self], n_forests: int | None = None) -> Self:
        """Join forests into one.

        If `n_forests` gives their number, each is copied as it arrives and can be freed at once.
        """
        if n_forests is None:
            parts = [forest._arrays() for forest in forests]
            names = [name for name in parts[0] if all(name in one for one in parts)]
            return cls(**{name: _join([one[name] for one in parts]) for name in names})
        sparse_values: list[Any] = []
        buffers: dict[str, NDArray[Any]] = {}
        n_filled: dict[str, int] = defaultdict(int)
        for n_copied, forest in enumerate(forests, 1):
            for name, array in forest._arrays().items():
                if isinstance(array, SparseValues):
                    sparse_values.append(array)
                    continue
                start, stop = n_filled[name], n_filled[name] + len(array)
                if name not in buffers or stop > len(buffers[name]):
                    # The size is a generous estimate, because untouched pages take no memory.
                    capacity = stop + int(1.25 * stop / n_copied * (n_forests - n_copied))
                    larger = np.empty((capacity, *array.shape[1:]), array.dtype)
                    larger[:start] = buffers.get(name, array)[:start]
                    buffers[name] = larger
                buffers[name][start:stop], n_filled[name] = array, stop
        arrays = {name: buffer[: n_filled[name]] for name, buffer in buffers.items()}
        return cls(**arrays, **({"value": _join(sparse_values)} if sparse_values else {}))

    def to_state(self) -> dict[str, Any]:
        """Return the arrays by their stored keys, packed if the forest is large.

        Leaves and inner nodes are packed apart, because most arrays are constant over one of them.
        """
        arrays = self._arrays()
        state: dict[str, Any] = {
            key: arrays[name] for key, name in _FIELD_OF_KEY.items() if name in arrays
        }
        kept_whole = {"kind", "n_nodes", "first_output", "key", "key_child"}
        if isinstance(self.value, SparseValues):
            state["value"] = self.value.to_state()
            kept_whole.add("value")
        if len(self.kind) >= _MIN_PACKED_NODES:
            is_leaf = self.is_leaf
            for key in state.keys() - kept_whole:
                state[key] = [pack(state[key].compress(mask, 0)) for mask in (is_leaf, ~is_leaf)]
            state["key"], state["key_child"] = pack(self.key), pack(self.key_child)
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        is_leaf = state["kind"] == NodeKind.LEAF
        arrays: dict[str, Any] = {}
        for key, stored in state.items():
            if isinstance(stored, list):
                of_leaves, of_inner_nodes = map(unpack, stored)
                stored = np.empty((len(is_leaf), *of_leaves.shape[1:]), of_leaves.dtype)
                stored[is_leaf], stored[~is_leaf] = of_leaves, of_inner_nodes
            is_sparse = key == "value" and isinstance(stored, dict)
            arrays[_FIELD_OF_KEY[key]] = (SparseValues.from_state if is_sparse else unpack)(stored)
        return cls(**arrays)

    def _arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {name: getattr(self, name) for name in _FIELD_OF_KEY.values()}
        return {name: array for name, array in arrays.items() if array is not None}

    def _take(self, trees: Any, nodes: Any, keys: Any) -> Self:
        """Index each array by `trees`, `nodes` or `keys`, whichever it has an element for."""
        index = {"n_nodes": trees, "first_output": trees, "key": keys, "key_child": keys}
        arrays = {
            name: array.select(nodes)
            if isinstance(array, SparseValues)
            else array[index.get(name, nodes)]
            for name, array in self._arrays().items()
        }
        return type(self)(**arrays)

    def _root_of_node(self) -> NDArray[np.int64]:
        return self.roots()[:-1].repeat(self.n_nodes)


def _join(parts: list[Any]) -> Any:
    """Concatenate arrays. The result is sparse if any of them is."""
    if any(isinstance(part, SparseValues) for part in parts):
        return SparseValues.concatenate([SparseValues.of(part) for part in parts])
    return np.concatenate(parts)
