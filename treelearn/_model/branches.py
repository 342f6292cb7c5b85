"""Describe each split of a tree by the set of values that takes each branch.

Exports read trees in this form, in which every `NodeKind` looks alike.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Self

from treelearn._data.ranks.ranks import starts_of
from treelearn._model.forest import Forest, NodeKind


@dataclass(frozen=True, slots=True)
class Region:
    """A range of numbers or a set of categories in one column, with or without missing values."""

    has_missing: bool = True
    #: A range holds the numbers in (above, at_most]. It has no lower bound if `above` is None.
    above: float | None = None
    at_most: float = math.inf
    #: These are the codes of the categories, or None for a range of numbers.
    categories: frozenset[int] | None = None
    #: If this is set, the region holds every category except the listed ones.
    is_inverse: bool = False

    @property
    def has_values(self) -> bool:
        """Whether the region holds anything besides missing values."""
        if self.categories is not None:
            return self.is_inverse or bool(self.categories)
        return self.above is None or self.above < self.at_most

    def __and__(self, other: Self) -> Self:
        """Return the intersection of two regions of the same column."""
        both = replace(self, has_missing=self.has_missing and other.has_missing)
        if self.categories is None or other.categories is None:
            lows = [low for low in (self.above, other.above) if low is not None]
            return replace(
                both, above=max(lows, default=None), at_most=min(self.at_most, other.at_most)
            )
        if self.is_inverse and other.is_inverse:
            return replace(both, categories=self.categories | other.categories)
        if self.is_inverse:
            return replace(both, categories=other.categories - self.categories, is_inverse=False)
        categories = (
            self.categories - other.categories
            if other.is_inverse
            else self.categories & other.categories
        )
        return replace(both, categories=categories)


#: A branch pairs a child's position, `ALL_CHILDREN` or `STAY` with the values that go there.
Branch = tuple[int, Region]


class Branches:
    """The branches of one tree. It keeps lists, which Python indexes faster than arrays."""

    def __init__(self, tree: Forest) -> None:
        self.tree = tree
        self.column: list[int] = tree.column.tolist()
        self.first_child: list[int] = tree.first_child.tolist()
        self.n_children: list[int] = tree.n_children.tolist()
        self._kind, self._threshold = tree.kind.tolist(), tree.threshold.tolist()
        self._missing, self._default = tree.missing_child.tolist(), tree.default_child.tolist()
        self._key_start = starts_of(tree.n_keys).tolist()
        self._key, self._key_child = tree.key.tolist(), tree.key_child.tolist()

    def children(self, node: int) -> range:
        return range(self.first_child[node], self.first_child[node] + self.n_children[node])

    def count_leaves(self) -> list[int]:
        """Return the number of leaves in each node's subtree."""
        counts = [1] * len(self.column)
        for node in reversed(range(len(counts))):
            counts[node] = sum(counts[child] for child in self.children(node)) or 1
        return counts

    def soft_range(self, node: int) -> tuple[float, float, float] | None:
        """Return a soft threshold's lower end, centre and upper end, or None for another node."""
        if self._kind[node] != NodeKind.SOFT:
            return None
        at = self._key_start[node]
        return self._key[at], self._threshold[node], self._key[at + 1]

    def of(self, node: int) -> list[Branch]:
        """Return a node's branches, of which every value takes exactly one.

        A soft threshold is treated as a hard one at its centre.
        """
        span, default = slice(*self._key_start[node : node + 2]), self._default[node]
        keys, children = self._key[span], self._key_child[span]
        if self._kind[node] == NodeKind.CATEGORIES:
            branches = _group_categories(keys, children, default)
            only_missing = Region(categories=frozenset())
        else:
            if self._kind[node] != NodeKind.CUTS:
                keys, children, default = [self._threshold[node]], [0], 1
            ranges = zip([*children, default], [None, *keys], [*keys, math.inf], strict=True)
            branches = [(to, Region(False, low, high)) for to, low, high in ranges if low != high]
            only_missing = Region(above=math.inf)
        # Missing values join the first branch to their child, or else get a branch of their own.
        for at, (child, region) in enumerate(branches):
            if child == self._missing[node]:
                branches[at] = (
                    child,
                    Region(
                        True, region.above, region.at_most, region.categories, region.is_inverse
                    ),
                )
                return branches
        return [*branches, (self._missing[node], only_missing)]


def _group_categories(keys: list[float], children: list[int], default: int) -> list[Branch]:
    """Return a branch for each child. The default child takes all that no other child lists."""
    listed = defaultdict(list)
    for key, child in zip(keys, children, strict=True):
        if child != default:
            listed[child].append(int(key))
    others = frozenset().union(*listed.values())
    branches = [
        (child, Region(False, categories=frozenset(each))) for child, each in listed.items()
    ]
    return [*branches, (default, Region(False, categories=others, is_inverse=True))]
