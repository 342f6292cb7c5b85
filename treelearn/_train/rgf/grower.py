"""Grow one output's forest, a split at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from treelearn._model.forest import Forest
from treelearn._train.hist.leaf_splitter import LeafSplitter
from treelearn._train.losses.losses import ScoredRows
from treelearn._train.rgf.sweeps import correct_leaves
from treelearn._train.rgf.trees import OpenTree, Penalty

# Below this share of the first gain, rounding would decide how the forest grows.
_NOISE = 1e-13


@dataclass(frozen=True, slots=True, kw_only=True)
class GreedySettings:
    max_leaves: int
    penalty: Penalty
    #: Factors on the penalty, beside a sum of losses.
    strength: float
    search_strength: float
    n_searched_trees: int
    correction_interval: int
    n_sweeps: int
    learning_rate: float
    #: The most that a sweep may change a value.
    max_step: float


class GreedyGrower:
    def __init__(
        self, splitter: LeafSplitter, rows: ScoredRows, settings: GreedySettings, output: int
    ) -> None:
        self.splitter, self.rows, self.settings, self.output = splitter, rows, settings, output
        self.all_rows = np.arange(rows.scores.shape[1], dtype=np.uint32)
        self.trees: list[OpenTree] = []
        self.searched: list[OpenTree] = []

    def grow(self, earlier: Sequence[OpenTree], progress: Any) -> list[Forest]:
        """Add to earlier trees, which keep their shapes. `progress` is a bar that counts leaves."""
        settings, self.trees = self.settings, list(earlier)
        self.rows.needs_loss = not progress.disable
        n_leaves = n_earlier = sum(len(tree.leaves) for tree in earlier)
        progress.update(min(n_leaves, settings.max_leaves))
        self._restore_scores()
        seedling, first_gain = self._search(self._sow(), ()), 0.0
        while n_leaves < settings.max_leaves:
            # Of equal gains, the oldest tree's wins.
            offers = [(t, leaf) for t in (*self.searched, seedling) for leaf in t.offers]
            if not offers:
                break
            tree, leaf = max(offers, key=lambda pair: pair[0].offers[pair[1]].gain)
            first_gain = first_gain or tree.offers[leaf].gain
            if tree.offers[leaf].gain < _NOISE * first_gain:
                break
            n_new = 1 + (tree is seedling)
            if tree is seedling:
                self._plant(seedling)
                seedling = self._sow()
            stale: Iterable[tuple[OpenTree, int]] = self._split(tree, leaf)
            progress.update(min(n_new, settings.max_leaves - n_leaves))
            n_leaves += n_new
            is_due = n_leaves % settings.correction_interval < n_new
            if is_due:
                self._correct()
            if is_due or len(self.searched) > 1 or settings.penalty.kind != "l2":
                stale = [(each, leaf) for each in self.searched for leaf in each.leaves]
            self._search(seedling, stale)
            progress.set_postfix_str(f"loss={self.loss:.3g}", refresh=False)
        progress.update(max(settings.max_leaves - n_leaves, 0))
        if not self.trees:
            # With no split at all, one leaf can still learn the mean.
            self._plant(seedling)
        if n_leaves == n_earlier or any(tree.n_corrected < len(tree.values) for tree in self.trees):
            self._correct()
        return [tree.finish(self._close(tree), self.rows.data.weights) for tree in self.trees]

    def _sow(self) -> OpenTree:
        tree = OpenTree(self.settings.penalty, len(self.all_rows))
        tree.rows[0] = self.all_rows
        return tree

    def _plant(self, tree: OpenTree) -> None:
        self.trees.append(tree)
        self.searched.append(tree)
        if len(self.searched) > self.settings.n_searched_trees:
            self._close(self.searched.pop(0))

    def _close(self, tree: OpenTree) -> Forest:
        if tree.shape is None:
            tree.shape = self.splitter.write(tree.taken, self.output)
            tree.rows, tree.offers, tree.taken = {}, {}, []
        return tree.shape

    def _split(self, tree: OpenTree, leaf: int) -> list[tuple[OpenTree, int]]:
        offer = tree.offers[leaf]
        sides = self.splitter.divide(tree.rows[leaf], offer)
        for rows, step in zip(sides, offer.steps, strict=True):
            self.rows.scores[0][rows] += step
        return [(tree, child) for child in tree.split(leaf, sides)]

    def _search(self, seedling: OpenTree, stale: Iterable[tuple[OpenTree, int]]) -> OpenTree:
        self.loss = self.rows.update()
        self.splitter.load(self.rows.gradients[0], self.rows.hessians[0])
        for tree, leaf in (*stale, (seedling, 0)):
            terms = (self.settings.search_strength * term for term in tree.find_terms(leaf))
            tree.offers.pop(leaf, None)
            if offer := self.splitter.offer(tree.rows[leaf], *terms):
                tree.offers[leaf] = offer
        return seedling

    def _correct(self) -> None:
        """New leaves start again from 0. The sweeps are too few to converge, so that matters."""
        for tree in self.trees:
            tree.values[tree.n_corrected :], tree.n_corrected = 0, len(tree.values)
        self._restore_scores()
        leaves = [np.array(tree.leaves, np.intp) for tree in self.trees]
        for _ in range(self.settings.n_sweeps):
            for tree, own in zip(self.trees, leaves, strict=True):
                self.rows.update()
                correct_leaves(
                    tree.leaf_of, own, tree.values, tree.matrix.ravel(), self.rows, self.settings
                )

    def _restore_scores(self) -> None:
        self.rows.scores[:] = 0
        for tree in self.trees:
            self.rows.scores[0] += tree.values.take(tree.leaf_of)
