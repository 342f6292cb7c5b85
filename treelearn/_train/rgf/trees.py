"""A tree whose leaves' values are still open, and their penalty.

The penalty is w'Qw / 2 in the leaves' values w. With c = depth_penalty ** depth:

l2
    The sum of c w**2 / 2 over leaves. Q is diagonal, and is kept as a vector.
min_penalty
    The sum of c (b - b_parent)**2 / 2 over nodes. b is w at a leaf, 0 above the root, and elsewhere
    whatever makes the sum least.
sum_to_zero
    The same sum, where an inner node's b is the mean of its children's.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treelearn._model.forest import Forest
from treelearn._train.hist.leaf_splitter import Offer

Floats = NDArray[np.float64]
Rows = NDArray[np.uint32]

# A deeper leaf is as good as forbidden, and its penalty would overflow.
_MAX_EXPONENT = 100


class Terms(NamedTuple):
    """What a split adds to the penalty, as `LeafSplitter.offer` takes it."""

    slope: float
    curvature: float
    cross: float
    cost: float


class _Sharing(NamedTuple):
    #: The part of its parent's row of Q that a child inherits.
    share: float
    #: How far the parent, now free to move, eases the other leaves.
    ease: float
    curvature: float
    cross: float


@dataclass(frozen=True, slots=True)
class Penalty:
    kind: str
    depth_factor: float

    def share_out(self, curvature: float, depth: int) -> _Sharing:
        c = self.depth_factor ** min(
            depth + 1, _MAX_EXPONENT / (math.log(self.depth_factor) or 1e-9)
        )
        if self.kind == "l2":
            return _Sharing(0, 0, c, 0)
        if self.kind == "sum_to_zero":
            return _Sharing(1 / 2, 0, curvature / 4 + c / 2, curvature / 4 - c / 2)
        share = c / (curvature + 2 * c)
        return _Sharing(share, share / c, c - c * share, -c * share)


class OpenTree:
    """Nodes are numbered as they are made, and `leaves` is in that order."""

    def __init__(self, penalty: Penalty, n_rows: int) -> None:
        self.penalty, self.depths, self.leaves = penalty, [0], [0]
        self.values, self.matrix = np.zeros(1), np.ones(1 if penalty.kind == "l2" else (1, 1))
        self.leaf_of: NDArray[np.unsignedinteger] = np.zeros(n_rows, np.uint8)
        #: The nodes before this one have had their values corrected.
        self.n_corrected = 0
        #: While it grows: each leaf's rows and best split, and the splits that were made.
        self.rows: dict[int, Rows] = {}
        self.offers: dict[int, Offer] = {}
        self.taken: list[tuple[int, Offer]] = []
        #: Its tests, once it grows no more.
        self.shape: Forest | None = None

    @classmethod
    def of(cls, shape: Forest, leaf_of: NDArray[np.int64], penalty: Penalty) -> "OpenTree":
        """A finished tree, whose values may change again."""
        tree, inner = cls(penalty, 0), np.flatnonzero(~shape.is_leaf)
        for node in inner[np.argsort(shape.first_child[inner])].tolist():
            tree._branch(node)
        tree.values, tree.leaf_of = shape.value[:, 0].copy(), leaf_of.astype(tree.leaf_of.dtype)
        tree.shape, tree.n_corrected = shape, len(tree.values)
        return tree

    def find_terms(self, leaf: int) -> Terms:
        at, value = self.leaves.index(leaf), float(self.values[leaf])
        if self.matrix.ndim == 1:
            curvature = self.penalty.share_out(0, self.depths[leaf]).curvature
            cost = (curvature - self.matrix[at] / 2) * value * value
            return Terms(curvature * value, curvature, 0, cost)
        sharing = self.penalty.share_out(self.matrix[at, at], self.depths[leaf])
        slope = float((self.matrix[at] * self.values[self.leaves]).sum())
        cost = -sharing.ease * slope * slope / 2
        return Terms(sharing.share * slope, sharing.curvature, sharing.cross, cost)

    def split(self, leaf: int, sides: tuple[Rows, Rows]) -> tuple[int, int]:
        """Take a leaf's offer, and return its children."""
        offer, left = self.offers.pop(leaf), len(self.depths)
        self._branch(leaf)
        self.values = np.append(self.values, self.values[leaf] + np.array(offer.steps))
        self.taken.append((leaf, offer))
        del self.rows[leaf]
        for child, rows in enumerate(sides, left):
            self.rows[child], self.leaf_of[rows] = rows, child
        return left, left + 1

    def finish(self, shape: Forest, weights: Floats | None) -> Forest:
        """The tree, in which an inner node has the mean value of its rows."""
        weight = np.bincount(self.leaf_of, weights, len(self.values)).astype(float)
        value = self.values.copy()
        for node in np.flatnonzero(~shape.is_leaf)[::-1].tolist():
            children = slice(shape.first_child[node], shape.first_child[node] + 2)
            weight[node] = weight[children].sum()
            value[node] = (value[children] * weight[children] / (weight[node] or 1)).sum()
        return replace(shape, weight=weight, value=value[:, None])

    def _branch(self, leaf: int) -> None:
        at, n_nodes = self.leaves.index(leaf), len(self.depths)
        sharing = self.penalty.share_out(self.matrix[(at,) * self.matrix.ndim], self.depths[leaf])
        order = [*range(at), *range(at + 1, len(self.leaves)), at, at]
        if self.matrix.ndim == 1:
            self.matrix = self.matrix[order]
            self.matrix[-2:] = sharing.curvature
        else:
            matrix = self.matrix[np.ix_(order, order)]
            matrix[:-2, :-2] -= sharing.ease * np.outer(matrix[-1, :-2], matrix[-1, :-2])
            matrix[-2:, :-2] *= sharing.share
            matrix[:-2, -2:] *= sharing.share
            matrix[-2:, -2:] = np.where(np.eye(2), sharing.curvature, sharing.cross)
            self.matrix = matrix
        self.leaves = [*self.leaves[:at], *self.leaves[at + 1 :], n_nodes, n_nodes + 1]
        self.depths += [self.depths[leaf] + 1] * 2
        self.leaf_of = self.leaf_of.astype(np.min_scalar_type(n_nodes + 1), copy=False)
