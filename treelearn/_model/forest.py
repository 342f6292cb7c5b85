"""The one tree record: any number of trees as flat arrays."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import starts_of
from treelearn._model.packing import pack, unpack

# In place of a child: the row goes to every child, in proportion to the children's weights.
ALL_CHILDREN = -1
# In place of a child: the row ends at this node, and takes its value.
STAY = -2
_MIN_PACKED_NODES = 1000


class NodeKind(IntEnum):
    """How a node picks a child for a value that is not missing."""

    LEAF = 0
    THRESHOLD = 1  # child 0 if the value is at most `threshold`, else child 1
    CATEGORIES = 2  # the child listed for the category in the node's table, else `default_child`
    CUTS = 3  # the child listed for the first key that is at least the value, else the default
    # Child 0's share of the row falls linearly from all at the first of two keys to half at
    # `threshold`, and on to none at the second. Child 1 takes the rest.
    SOFT = 4


@dataclass(frozen=True)
class Forest:
    """Trees one after another, each with its root first and every parent before its children.

    Attributes
    ----------
    n_nodes, first_output
        Per tree: its size, and the output to which the first element of its values is added.
    first_child, n_children
        Siblings are adjacent. `first_child` counts from the tree's root.
    missing_child, default_child
        A position among the node's children, `ALL_CHILDREN` or `STAY`.
    n_keys, key, key_child
        Each node's table, in order of node and then of key.
    weight, impurity, gain
        The training weight that reached the node, its impurity per unit of weight (NaN where the
        learner has none), and the fall in total impurity or loss that its split brought.
    value
        Of shape (nodes, values): what the node would predict as a leaf.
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

    @property
    def n_trees(self) -> int:
        return len(self.n_nodes)

    @property
    def is_leaf(self) -> NDArray[np.bool_]:
        return self.kind == NodeKind.LEAF

    @property
    def can_end(self) -> NDArray[np.bool_]:
        """The nodes whose values a row may take."""
        marks = self.is_leaf | (self.missing_child == STAY) | (self.default_child == STAY)
        marks[np.arange(len(marks)).repeat(self.n_keys)[self.key_child == STAY]] = True
        return marks

    @property
    def has_fractional_rows(self) -> bool:
        """Whether a row may reach several leaves of one tree."""
        children = np.r_[self.missing_child, self.default_child]
        return bool((children == ALL_CHILDREN).any() or (self.kind == NodeKind.SOFT).any())

    def roots(self) -> NDArray[np.int64]:
        """Where each tree starts, and where the last one ends."""
        return starts_of(self.n_nodes)

    def parents(self) -> NDArray[np.int64]:
        """Each node's parent, or -1 for a root."""
        nodes = np.arange(len(self.kind))
        owner = nodes.repeat(self.n_children)
        position = np.arange(len(owner)) - starts_of(self.n_children)[owner]
        parents = np.full(len(nodes), -1)
        parents[(self._root_of_node() + self.first_child)[owner] + position] = owner
        return parents

    def effective_nodes(self) -> NDArray[np.int64]:
        """Each node itself, or for an empty branch its parent."""
        return np.where(self.weight > 0, np.arange(len(self.kind)), self.parents())

    def depths(self) -> NDArray[np.int64]:
        return self.fold_ancestors(np.ones(len(self.kind), np.int64), np.add, 0)

    def branch_fractions(self) -> NDArray[np.float64]:
        """Each node's share of its own and its siblings' weight."""
        parents = self.parents()
        totals = np.bincount(parents + 1, self.weight)[parents + 1]
        return np.where(parents < 0, 1, self.weight / np.where(totals, totals, 1))

    def tree(self, index: int) -> Self:
        roots = self.roots()[index : index + 2]
        return self._take(
            slice(index, index + 1), slice(*roots), slice(*starts_of(self.n_keys)[roots])
        )

    def fold_ancestors(self, amounts: NDArray[Any], combine: np.ufunc, empty: Any) -> NDArray[Any]:
        """For each node, combine the amounts of all those above it.

        Each pass doubles the reach, so a very deep tree takes few.
        """
        ancestor = np.append(self.parents(), -1)  # the roots' parent is a spare last element
        totals = np.append(amounts, empty)[ancestor]
        while (ancestor >= 0).any():
            totals, ancestor = combine(totals, totals[ancestor]), ancestor[ancestor]
        return totals[:-1]

    def gain_fractions(
        self, n_columns: int, tree_weights: NDArray[np.float64] | None = None
    ) -> NDArray[np.float64]:
        """Each column's share of the gain. With weights, trees count by those, not by gains."""
        gains = self.gain
        if tree_weights is not None:
            totals = np.add.reduceat(gains, self.roots()[:-1])
            gains = gains / np.where(totals, totals, 1).repeat(self.n_nodes)
            gains *= tree_weights.repeat(self.n_nodes)
        by_column = np.bincount(self.column + 1, gains, n_columns + 1)[1:]
        return by_column / (by_column.sum() or 1.0)

    def split(self, n_trees: int) -> Iterator[Self]:
        """Views of so many trees at a time."""
        roots = self.roots()
        first_keys = starts_of(self.n_keys)[roots]
        for start in range(0, self.n_trees, n_trees):
            ends = [start, min(start + n_trees, self.n_trees)]
            yield self._take(slice(*ends), slice(*roots[ends]), slice(*first_keys[ends]))

    def collapse(self, becomes_leaf: NDArray[np.bool_]) -> Self:
        """Make leaves of the marked nodes, and drop all that lies below them."""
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
        return pruned._take(slice(None), is_kept, is_inner.repeat(self.n_keys))

    @classmethod
    def concatenate(cls, forests: Iterable[Self], n_forests: int | None = None) -> Self:
        """Given their number, they are copied as they come, so that each can be freed at once."""
        if n_forests is None:
            parts = [forest._arrays() for forest in forests]
            return cls(**{name: np.concatenate([one[name] for one in parts]) for name in parts[0]})
        buffers: dict[str, NDArray[Any]] = {}
        n_filled: dict[str, int] = defaultdict(int)
        for n_copied, forest in enumerate(forests, 1):
            for name, array in forest._arrays().items():
                start, stop = n_filled[name], n_filled[name] + len(array)
                if name not in buffers or stop > len(buffers[name]):
                    # Pages that stay untouched cost nothing.
                    room = stop + int(1.25 * stop / n_copied * (n_forests - n_copied))
                    larger = np.empty((room, *array.shape[1:]), array.dtype)
                    larger[:start] = buffers.get(name, array)[:start]
                    buffers[name] = larger
                buffers[name][start:stop], n_filled[name] = array, stop
        return cls(**{name: buffer[: n_filled[name]] for name, buffer in buffers.items()})

    def to_state(self) -> dict[str, Any]:
        """A large forest is packed: its leaves apart from its tests, since they differ so much."""
        state: dict[str, Any] = self._arrays()
        if len(self.kind) >= _MIN_PACKED_NODES:
            is_leaf = self.is_leaf
            for name in state.keys() - {"kind", "n_nodes", "first_output", "key", "key_child"}:
                state[name] = [pack(state[name].compress(rows, 0)) for rows in (is_leaf, ~is_leaf)]
            state["key"], state["key_child"] = pack(self.key), pack(self.key_child)
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        is_leaf, arrays = state["kind"] == NodeKind.LEAF, {}
        for name, stored in state.items():
            if isinstance(stored, list):
                of_leaves, of_tests = map(unpack, stored)
                stored = np.empty((len(is_leaf), *of_leaves.shape[1:]), of_leaves.dtype)
                stored[is_leaf], stored[~is_leaf] = of_leaves, of_tests
            arrays[name] = unpack(stored)
        return cls(**arrays)

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _take(self, trees: Any, nodes: Any, keys: Any) -> Self:
        index = {"n_nodes": trees, "first_output": trees, "key": keys, "key_child": keys}
        arrays = self._arrays()
        return type(self)(**{name: arrays[name][index.get(name, nodes)] for name in arrays})

    def _root_of_node(self) -> NDArray[np.int64]:
        return self.roots()[:-1].repeat(self.n_nodes)


_ZERO_AT_LEAVES = ("kind", "n_children", "missing_child", "default_child", "n_keys", "gain")
