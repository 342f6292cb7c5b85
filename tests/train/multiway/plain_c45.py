"""A slow, plain C4.5, which recurses with a fresh list of weighted rows at every node."""

from dataclasses import dataclass, field
from math import log2, sqrt

import numpy as np
from scipy.stats import norm

TOLERANCE = 1e-6


@dataclass
class Node:
    counts: np.ndarray
    column: int = -1
    #: This function maps known values to the positions of their children.
    branch_of: object = None
    children: list = field(default_factory=list)

    def count_nodes(self):
        return 1 + sum(child.count_nodes() for child in self.children)

    def predict(self, row, parent=None):
        if not self.children:
            counts = self.counts if self.counts.any() else parent.counts
            return counts / counts.sum()
        if not np.isnan(value := row[self.column]):
            return self.children[int(self.branch_of(value))].predict(row, self)
        fractions = [child.counts.sum() / self.counts.sum() for child in self.children]
        return sum(s * c.predict(row, self) for s, c in zip(fractions, self.children, strict=True))


def weighted_entropy(weights):
    return sum(weight * log2(sum(weights) / weight) for weight in weights if weight > 1e-12)


def errors(counts):
    return counts.sum() - counts.max()


def pessimistic_error(weight, wrong, confidence=0.25):
    if weight < TOLERANCE:
        return 0
    if wrong < 1 - TOLERANCE:
        without_errors = weight * (1 - confidence ** (1 / weight))
        return without_errors + wrong * (pessimistic_error(weight, 1, confidence) - without_errors)
    if wrong + 0.5 >= weight - TOLERANCE:
        return max(weight, wrong)
    z, rate = norm.isf(confidence), (wrong + 0.5) / weight
    width = z * sqrt(rate * (1 - rate) / weight + (z / weight / 2) ** 2)
    return weight * (rate + z * z / weight / 2 + width) / (1 + z * z / weight)


class PlainC45:
    """The learner. A categorical column holds codes from 0, and a numeric one has 0 categories."""

    def __init__(self, X, y, weights, n_categories, *, min_weight=2, binary=False, raising=True):
        self.X, self.y, self.n_categories, self.n_classes = X, y, n_categories, y.max() + 1
        self.min_weight, self.binary, self.raising = min_weight, binary, raising
        self.everything = np.arange(len(y)), weights
        self.is_many_valued = [n >= 0.3 * weights.sum() - TOLERANCE for n in n_categories]

    def fit(self, *, prunes):
        root = self.grow(*self.everything)
        self.collapse(root)
        if prunes:
            self.prune(root, *self.everything)
        return root

    def count(self, rows, weights):
        return np.bincount(self.y[rows], weights, self.n_classes)

    def grow(self, rows, weights):
        node = Node(self.count(rows, weights))
        if weights.sum() < 2 * self.min_weight - TOLERANCE or errors(node.counts) < TOLERANCE:
            return node
        candidates = [
            self.find_candidate(column, rows, weights) for column in range(self.X.shape[1])
        ]
        candidates = [
            (column, *candidate) for column, candidate in enumerate(candidates) if candidate
        ]
        gains = [candidate[1] for candidate in candidates if not self.is_many_valued[candidate[0]]]
        best_ratio = 0
        for column, gain, split, branch_of, n_children in candidates if gains else []:
            if gain >= np.mean(gains) - 1e-3 and gain / split > best_ratio + TOLERANCE:
                best_ratio, node.column, node.branch_of = gain / split, column, branch_of
                node.children = [None] * n_children
        if node.children:
            node.children = [self.grow(*part) for part in self.divide(node, rows, weights)]
        return node

    def find_candidate(self, column, rows, weights):
        """Return a column's best split as (gain, split information, branch_of, n_children)."""
        is_known = ~np.isnan(self.X[rows, column])
        values, known = self.X[rows[is_known], column], (rows[is_known], weights[is_known])
        total = weights.sum()

        def score(branch_of, n_children, min_weight):
            table = np.zeros((n_children, self.n_classes))
            np.add.at(table, (branch_of(values).astype(int), self.y[known[0]]), known[1])
            if (table.sum(axis=1) > min_weight - TOLERANCE).sum() < 2:
                return None
            gain = (weighted_entropy(table.sum(axis=0)) - sum(map(weighted_entropy, table))) / total
            split = weighted_entropy([*table.sum(axis=1), weights[~is_known].sum()]) / total
            return gain, split, branch_of, n_children

        if n_categories := self.n_categories[column]:
            if not self.binary:
                return score(np.asarray, n_categories, self.min_weight)
            splits = [score(lambda x, v=v: x != v, 2, self.min_weight) for v in range(n_categories)]
            return first_best(
                [found for found in splits if found], lambda found: found[0] / found[1]
            )
        min_weight = max(self.min_weight, min(25, known[1].sum() / 10 / self.n_classes))
        distinct, everywhere = np.unique(values), self.X[:, column]
        middles = (distinct[:-1] + distinct[1:]) / 2
        thresholds = [everywhere[everywhere <= middle].max() for middle in middles]
        splits = [
            found for t in thresholds if (found := score(lambda x, t=t: x > t, 2, min_weight))
        ]
        if not splits:
            return None
        gain, *rest = first_best(splits, lambda found: found[0])
        gain -= log2(len(splits)) / total
        return (gain, *rest) if gain >= TOLERANCE else None

    def divide(self, node, rows, weights):
        """Yield each child's rows and weights, with missing values as fractional cases."""
        values = self.X[rows, node.column]
        is_missing = np.isnan(values)
        for child in range(len(node.children)):
            is_own = ~is_missing & (node.branch_of(values) == child)
            fraction = weights[is_own].sum() / weights[~is_missing].sum()
            goes = is_own | (is_missing & (fraction > TOLERANCE))
            yield rows[goes], (weights * np.where(is_missing, fraction, 1))[goes]

    def leaf_errors(self, node):
        return sum(map(self.leaf_errors, node.children)) if node.children else errors(node.counts)

    def collapse(self, node):
        if self.leaf_errors(node) >= errors(node.counts) - 1e-3:
            node.children = []
        for child in node.children:
            self.collapse(child)

    def estimate(self, node, rows, weights):
        if not node.children:
            return pessimistic_error(weights.sum(), errors(self.count(rows, weights)))
        parts = self.divide(node, rows, weights)
        return sum(self.estimate(c, *part) for c, part in zip(node.children, parts, strict=True))

    def prune(self, node, rows, weights):
        node.counts = self.count(rows, weights)
        if not node.children:
            return
        for child, part in zip(node.children, self.divide(node, rows, weights), strict=True):
            self.prune(child, *part)
        largest = first_best(node.children[::-1], lambda child: child.counts.sum())
        as_leaf = pessimistic_error(weights.sum(), errors(node.counts))
        as_tree = self.estimate(node, rows, weights)
        as_branch = self.estimate(largest, rows, weights) if self.raising else np.inf
        if as_leaf < min(as_tree, as_branch) + 0.1 + TOLERANCE:
            node.children = []
        elif as_branch < as_tree + 0.1 + TOLERANCE:
            node.column, node.branch_of = largest.column, largest.branch_of
            node.children = largest.children
            self.prune(node, rows, weights)


def first_best(items, score):
    """Return the item with the highest score, or the first of those that nearly tie."""
    best = None
    for item in items:
        if best is None or score(item) > score(best) + TOLERANCE:
            best = item
    return best
