"""C4.5 written for clarity: recursive, and with a fresh list of weighted rows at every node."""

from dataclasses import dataclass, field
from math import log2, sqrt

import numpy as np
from scipy.stats import norm

SLACK = 1e-6


@dataclass
class Node:
    counts: np.ndarray
    column: int = -1
    #: From known values to the positions of their children.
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
        shares = [child.counts.sum() / self.counts.sum() for child in self.children]
        return sum(s * c.predict(row, self) for s, c in zip(shares, self.children, strict=True))


def spread(weights):
    return sum(weight * log2(sum(weights) / weight) for weight in weights if weight > 1e-12)


def errors(counts):
    return counts.sum() - counts.max()


def bound(weight, wrong, confidence=0.25):
    if weight < SLACK:
        return 0
    if wrong < 1 - SLACK:
        at_none = weight * (1 - confidence ** (1 / weight))
        return at_none + wrong * (bound(weight, 1, confidence) - at_none)
    if wrong + 0.5 >= weight - SLACK:
        return max(weight, wrong)
    z, rate = norm.isf(confidence), (wrong + 0.5) / weight
    width = z * sqrt(rate * (1 - rate) / weight + (z / weight / 2) ** 2)
    return weight * (rate + z * z / weight / 2 + width) / (1 + z * z / weight)


class PlainC45:
    """Categorical columns hold the codes from 0 to their number of categories."""

    def __init__(self, X, y, weights, n_categories, *, least=2, binary=False, raising=True):
        self.X, self.y, self.n_categories, self.n_classes = X, y, n_categories, y.max() + 1
        self.least, self.binary, self.raising = least, binary, raising
        self.everything = np.arange(len(y)), weights
        self.is_many = [n >= 0.3 * weights.sum() - SLACK for n in n_categories]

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
        if weights.sum() < 2 * self.least - SLACK or errors(node.counts) < SLACK:
            return node
        offers = [self.offer(column, rows, weights) for column in range(self.X.shape[1])]
        offers = [(column, *offer) for column, offer in enumerate(offers) if offer]
        gains = [offer[1] for offer in offers if not self.is_many[offer[0]]]
        best_ratio = 0
        for column, gain, split, branch_of, n_children in offers if gains else []:
            if gain >= np.mean(gains) - 1e-3 and gain / split > best_ratio + SLACK:
                best_ratio, node.column, node.branch_of = gain / split, column, branch_of
                node.children = [None] * n_children
        if node.children:
            node.children = [self.grow(*part) for part in self.divide(node, rows, weights)]
        return node

    def offer(self, column, rows, weights):
        is_known = ~np.isnan(self.X[rows, column])
        values, known = self.X[rows[is_known], column], (rows[is_known], weights[is_known])
        total = weights.sum()

        def score(branch_of, n_children, least):
            table = np.zeros((n_children, self.n_classes))
            np.add.at(table, (branch_of(values).astype(int), self.y[known[0]]), known[1])
            if (table.sum(axis=1) > least - SLACK).sum() < 2:
                return None
            gain = (spread(table.sum(axis=0)) - sum(map(spread, table))) / total
            split = spread([*table.sum(axis=1), weights[~is_known].sum()]) / total
            return gain, split, branch_of, n_children

        if n_categories := self.n_categories[column]:
            if not self.binary:
                return score(np.asarray, n_categories, self.least)
            tests = [score(lambda x, v=v: x != v, 2, self.least) for v in range(n_categories)]
            return first_best([test for test in tests if test], lambda test: test[0] / test[1])
        least = max(self.least, min(25, known[1].sum() / 10 / self.n_classes))
        distinct, everywhere = np.unique(values), self.X[:, column]
        middles = (distinct[:-1] + distinct[1:]) / 2
        thresholds = [everywhere[everywhere <= middle].max() for middle in middles]
        tests = [test for t in thresholds if (test := score(lambda x, t=t: x > t, 2, least))]
        if not tests:
            return None
        gain, *rest = first_best(tests, lambda test: test[0])
        gain -= log2(len(tests)) / total
        return (gain, *rest) if gain >= SLACK else None

    def divide(self, node, rows, weights):
        values = self.X[rows, node.column]
        is_missing = np.isnan(values)
        for child in range(len(node.children)):
            is_own = ~is_missing & (node.branch_of(values) == child)
            share = weights[is_own].sum() / weights[~is_missing].sum()
            goes = is_own | (is_missing & (share > SLACK))
            yield rows[goes], (weights * np.where(is_missing, share, 1))[goes]

    def leaf_errors(self, node):
        return sum(map(self.leaf_errors, node.children)) if node.children else errors(node.counts)

    def collapse(self, node):
        if self.leaf_errors(node) >= errors(node.counts) - 1e-3:
            node.children = []
        for child in node.children:
            self.collapse(child)

    def estimate(self, node, rows, weights):
        if not node.children:
            return bound(weights.sum(), errors(self.count(rows, weights)))
        parts = self.divide(node, rows, weights)
        return sum(self.estimate(c, *part) for c, part in zip(node.children, parts, strict=True))

    def prune(self, node, rows, weights):
        node.counts = self.count(rows, weights)
        if not node.children:
            return
        for child, part in zip(node.children, self.divide(node, rows, weights), strict=True):
            self.prune(child, *part)
        largest = first_best(node.children[::-1], lambda child: child.counts.sum())
        as_leaf = bound(weights.sum(), errors(node.counts))
        as_tree = self.estimate(node, rows, weights)
        as_branch = self.estimate(largest, rows, weights) if self.raising else np.inf
        if as_leaf < min(as_tree, as_branch) + 0.1 + SLACK:
            node.children = []
        elif as_branch < as_tree + 0.1 + SLACK:
            node.column, node.branch_of = largest.column, largest.branch_of
            node.children = largest.children
            self.prune(node, rows, weights)


def first_best(items, score):
    best = None
    for item in items:
        if best is None or score(item) > score(best) + SLACK:
            best = item
    return best
