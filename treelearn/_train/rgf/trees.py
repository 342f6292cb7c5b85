"""A tree whose leaf values can still change, and the penalty on those values.

The penalty is the quadratic form w'Qw / 2 of the leaf values w. With ``c = depth_penalty ** depth``
at each node, the three kinds are as follows.

l2
    The penalty is the sum of c w**2 / 2 over the leaves. Q is diagonal, and is stored as a vector.
min_penalty
    The penalty is the sum of c (b - b_parent)**2 / 2 over all nodes. Here b is w at a leaf and 0
    above the root, and at an inner node it is whatever makes the sum least.
sum_to_zero
    The penalty is the same sum, but an inner node's b is the mean of its children's.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treelearn._model.forest import Forest
from treelearn._train.hist.leaf_splitter import LeafRows, SplitCandidate
from treelearn._train.rgf.sweeps import move_rows

Floats = NDArray[np.float64]

# The logarithm of c is capped here. A deeper leaf is as good as forbidden, and c would overflow.
_MAX_EXPONENT = 100


class PenaltyTerms(NamedTuple):
    """The coefficients of what a split adds to the penalty, for `LeafSplitter.find_split`."""

    slope: float
    curvature: float
    cross: float
    cost: float


class _PenaltyChange(NamedTuple):
    """The change in Q when a leaf is replaced by two children."""

    #: Each child inherits this fraction of its parent's row of Q.
    fraction: float
    #: The parent's b becomes free to move, so the other leaves' block of Q loses this multiple of
    #: the outer product of the parent's row.
    relaxation: float
    curvature: float
    cross: float


@dataclass(frozen=True, slots=True)
class Penalty:
    """One of the three kinds of penalty, with the factor by which it grows at each depth."""

    kind: str
    depth_factor: float

    def for_children(self, curvature: float, depth: int) -> _PenaltyChange:
        """Return how Q changes when a leaf at `depth` is split. `curvature` is its item of Q."""
        c = self.depth_factor ** min(
            depth + 1, _MAX_EXPONENT / (math.log(self.depth_factor) or 1e-9)
        )
        if self.kind == "l2":
            return _PenaltyChange(0, 0, c, 0)
        if self.kind == "sum_to_zero":
            return _PenaltyChange(1 / 2, 0, curvature / 4 + c / 2, curvature / 4 - c / 2)
        fraction = c / (curvature + 2 * c)
        return _PenaltyChange(fraction, fraction / c, c - c * fraction, -c * fraction)


class GrowingTree:
    """A tree whose leaf values can still change, with its penalty matrix Q.

    Nodes are numbered in order of creation. `leaves` lists the current leaves in that order, which
    is also the order of the rows of Q, the `matrix`. `values` and `depths` are indexed by node.
    """

    def __init__(self, penalty: Penalty, n_rows: int) -> None:
        self.penalty, self.depths, self.leaves = penalty, [0], [0]
        self.values, self.matrix = np.zeros(1), np.ones(1 if penalty.kind == "l2" else (1, 1))
        self.leaf_of: NDArray[np.unsignedinteger] = np.zeros(n_rows, np.uint8)
        #: The nodes before this one have had their values corrected.
        self.n_corrected = 0
        #: While the tree grows, these hold each leaf's rows and best split, and the splits so far.
        self.rows: dict[int, LeafRows] = {}
        self.candidates: dict[int, SplitCandidate] = {}
        self.splits: list[tuple[int, SplitCandidate]] = []
        #: Once the tree has stopped growing, this holds its nodes and splits.
        self.structure: Forest | None = None

    @classmethod
    def of(cls, structure: Forest, leaf_of: NDArray[np.int64], penalty: Penalty) -> "GrowingTree":
        """Reopen a finished tree for a warm start, so that its values can change again."""
        tree, inner = cls(penalty, 0), np.flatnonzero(~structure.is_leaf)
        for node in inner[np.argsort(structure.first_child[inner])].tolist():
            tree._add_children(node)
        tree.values, tree.leaf_of = structure.value[:, 0].copy(), leaf_of.astype(tree.leaf_of.dtype)
        tree.structure, tree.n_corrected = structure, len(tree.values)
        return tree

    def find_terms(self, leaf: int) -> PenaltyTerms:
        """Return what a split of this leaf would add to the penalty."""
        at, value = self.leaves.index(leaf), float(self.values[leaf])
        if self.matrix.ndim == 1:
            curvature = self.penalty.for_children(0, self.depths[leaf]).curvature
            cost = (curvature - self.matrix.item(at) / 2) * value * value
            return PenaltyTerms(curvature * value, curvature, 0, cost)
        change = self.penalty.for_children(self.matrix[at, at], self.depths[leaf])
        slope = float((self.matrix[at] * self.values[self.leaves]).sum())
        cost = -change.relaxation * slope * slope / 2
        return PenaltyTerms(change.fraction * slope, change.curvature, change.cross, cost)

    def split(self, leaf: int, sides: tuple[LeafRows, LeafRows], scores: Floats) -> tuple[int, int]:
        """Apply a leaf's best split to the tree and to the raw scores. Return the two children."""
        candidate, left = self.candidates.pop(leaf), len(self.depths)
        self._add_children(leaf)
        values = self.values.tolist()
        self.values = np.array(values + [values[leaf] + step for step in candidate.steps])
        self.splits.append((leaf, candidate))
        del self.rows[leaf]
        for child, rows, step in zip((left, left + 1), sides, candidate.steps, strict=True):
            self.rows[child] = rows
            move_rows(rows.indices, child, step, self.leaf_of, scores)
        return left, left + 1

    def finish(self, structure: Forest, weights: Floats | None) -> Forest:
        """Return the finished tree, in which an inner node has the mean value of its rows."""
        weight = np.bincount(self.leaf_of, weights, len(self.values)).astype(float).tolist()
        value = self.values.tolist()
        for node, left in reversed(list(enumerate(structure.first_child.tolist()))):
            if left:
                weight[node] = weight[left] + weight[left + 1]
                parts = (value[at] * weight[at] / (weight[node] or 1) for at in (left, left + 1))
                value[node] = sum(parts)
        return replace(structure, weight=np.array(weight), value=np.array(value)[:, None])

    def _add_children(self, leaf: int) -> None:
        """Replace a leaf by two children in `leaves` and in the penalty matrix."""
        at, n_nodes = self.leaves.index(leaf), len(self.depths)
        change = self.penalty.for_children(self.matrix[(at,) * self.matrix.ndim], self.depths[leaf])
        if self.matrix.ndim == 1:
            diagonal = self.matrix.tolist()
            self.matrix = np.array(diagonal[:at] + diagonal[at + 1 :] + [change.curvature] * 2)
        else:
            order = [*range(at), *range(at + 1, len(self.leaves)), at, at]
            matrix = self.matrix[np.ix_(order, order)]
            matrix[:-2, :-2] -= change.relaxation * np.outer(matrix[-1, :-2], matrix[-1, :-2])
            matrix[-2:, :-2] *= change.fraction
            matrix[:-2, -2:] *= change.fraction
            matrix[-2:, -2:] = np.where(np.eye(2), change.curvature, change.cross)
            self.matrix = matrix
        self.leaves = [*self.leaves[:at], *self.leaves[at + 1 :], n_nodes, n_nodes + 1]
        self.depths += [self.depths[leaf] + 1] * 2
        if n_nodes + 1 >= 256**self.leaf_of.itemsize:
            self.leaf_of = self.leaf_of.astype(np.min_scalar_type(n_nodes + 1))
