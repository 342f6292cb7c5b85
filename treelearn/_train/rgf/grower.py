"""The main loop of RGF, which grows one output's forest one split at a time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from treelearn._model.forest import Forest
from treelearn._train.hist.leaf_splitter import LeafSplitter
from treelearn._train.losses.base import CompiledLoss, ScoredRows
from treelearn._train.losses.derivatives import differentiate
from treelearn._train.rgf.sweeps import correct_leaves, restore_scores
from treelearn._train.rgf.trees import GrowingTree, Penalty

# Growth stops below this fraction of the first gain, where rounding would decide the splits.
_GAIN_TOLERANCE = 1e-13


@dataclass(frozen=True, slots=True, kw_only=True)
class GreedySettings:
    """The parameters for growing one output's forest."""

    #: Growth ends when all the trees together have this many leaves.
    max_leaves: int
    penalty: Penalty
    #: The penalty is multiplied by this factor and added to the sum of the rows' losses.
    strength: float
    #: This factor replaces `strength` while splits are searched.
    search_strength: float
    #: Only this many of the newest trees may still be split.
    n_searched_trees: int
    #: All leaf values are corrected each time that this many leaves have been added.
    correction_interval: int
    #: A correction makes this many passes of coordinate descent over all the leaves.
    n_sweeps: int
    #: Each Newton step of a sweep is multiplied by this factor.
    learning_rate: float
    #: One sweep may change a value by at most this much.
    max_step: float


class GreedyGrower:
    """The grower of one output's forest."""

    def __init__(
        self, splitter: LeafSplitter, rows: ScoredRows, settings: GreedySettings, output: int
    ) -> None:
        self.splitter, self.rows, self.settings, self.output = splitter, rows, settings, output
        self.trees: list[GrowingTree] = []
        self.searched: list[GrowingTree] = []
        self.update_gradients = _bind_kernel(rows)
        self.root_terms = self._find_terms(self._make_root(), 0)

    def grow(self, earlier: Sequence[GrowingTree], progress: Any) -> list[Forest]:
        """Grow the forest, and return each of its trees.

        The `earlier` trees keep their splits, but their values are corrected with the others.
        `progress` is a progress bar that counts leaves.
        """
        settings, self.trees = self.settings, list(earlier)
        n_leaves = n_earlier = sum(len(tree.leaves) for tree in earlier)
        progress.update(min(n_leaves, settings.max_leaves))
        restore_scores(self.trees, self.rows)
        new_tree, first_gain = self._search(self._make_root(), ()), 0.0
        while n_leaves < settings.max_leaves:
            # Among equal gains, `max` takes the first, which belongs to the oldest tree.
            candidates = [(t, leaf) for t in (*self.searched, new_tree) for leaf in t.candidates]
            if not candidates:
                break
            tree, leaf = max(candidates, key=lambda pair: pair[0].candidates[pair[1]].gain)
            first_gain = first_gain or tree.candidates[leaf].gain
            if tree.candidates[leaf].gain < _GAIN_TOLERANCE * first_gain:
                break
            n_new = 1 + (tree is new_tree)
            if tree is new_tree:
                self._add_tree(new_tree)
                new_tree = self._make_root()
            stale: Iterable[tuple[GrowingTree, int]] = self._split(tree, leaf)
            progress.update(min(n_new, settings.max_leaves - n_leaves))
            n_leaves += n_new
            is_due = n_leaves % settings.correction_interval < n_new
            if is_due:
                self._correct()
            # In these cases, the gains of leaves other than the two new ones have changed too.
            if is_due or len(self.searched) > 1 or settings.penalty.kind != "l2":
                stale = [(each, leaf) for each in self.searched for leaf in each.leaves]
            self._search(new_tree, stale)
            if not progress.disable:
                progress.set_postfix_str(f"loss={self.rows.update():.3g}", refresh=False)
        progress.update(max(settings.max_leaves - n_leaves, 0))
        if not self.trees:
            self._add_tree(new_tree)
        if n_leaves == n_earlier or any(tree.n_corrected < len(tree.values) for tree in self.trees):
            self._correct()
        return [tree.finish(self._close(tree), self.rows.data.weights) for tree in self.trees]

    def _make_root(self) -> GrowingTree:
        """Return a tree of one leaf that holds all the rows, and that is not yet in the forest."""
        tree = GrowingTree(self.settings.penalty, self.rows.scores.size)
        tree.rows[0] = self.splitter.all_rows
        return tree

    def _add_tree(self, tree: GrowingTree) -> None:
        """Add a tree to the forest, and close the oldest searched tree if there are too many."""
        self.trees.append(tree)
        self.searched.append(tree)
        if len(self.searched) > self.settings.n_searched_trees:
            self._close(self.searched.pop(0))

    def _close(self, tree: GrowingTree) -> Forest:
        """Fix a tree's splits, free what only its growth needed, and return its structure."""
        if tree.structure is None:
            tree.structure = self.splitter.build_tree(tree.splits, self.output)
            tree.rows, tree.candidates, tree.splits = {}, {}, []
        return tree.structure

    def _split(self, tree: GrowingTree, leaf: int) -> list[tuple[GrowingTree, int]]:
        """Split a leaf and update its rows' raw scores. Return the children, each with the tree."""
        sides = self.splitter.partition_rows(tree.rows[leaf], tree.candidates[leaf])
        return [(tree, child) for child in tree.split(leaf, sides, self.rows.scores)]

    def _search(
        self, new_tree: GrowingTree, stale: Iterable[tuple[GrowingTree, int]]
    ) -> GrowingTree:
        """Update the gradients, and find the best splits of the `stale` leaves and of `new_tree`.

        Return `new_tree`.
        """
        self.update_gradients()
        self.splitter.load(self.rows.gradients[0], self.rows.hessians[0])
        for tree, leaf in (*stale, (new_tree, 0)):
            terms = self.root_terms if tree is new_tree else self._find_terms(tree, leaf)
            tree.candidates.pop(leaf, None)
            if candidate := self.splitter.find_split(tree.rows[leaf], *terms):
                tree.candidates[leaf] = candidate
        return new_tree

    def _find_terms(self, tree: GrowingTree, leaf: int) -> list[float]:
        return [self.settings.search_strength * term for term in tree.find_terms(leaf)]

    def _correct(self) -> None:
        """Improve the values of all leaves by a few sweeps of coordinate descent.

        Leaves that are new since the last correction start from 0. The starting point matters,
        because the sweeps are too few to converge.
        """
        for tree in self.trees:
            tree.values[tree.n_corrected :], tree.n_corrected = 0, len(tree.values)
        restore_scores(self.trees, self.rows)
        correct_leaves(self.trees, self.rows, self.update_gradients, self.settings)


def _bind_kernel(rows: ScoredRows) -> Callable[[], object]:
    """Return a function that updates the rows' gradients, by calling their loss's kernel directly.

    A fit does this thousands of times, and `ScoredRows.update` adds several Python calls to each.
    """
    assert isinstance(rows.loss, CompiledLoss)
    inputs = rows.scores, rows.targets[0], rows.y.weights, float(rows.loss.gradient_units[0])
    outputs = rows.gradients, rows.hessians
    return partial(differentiate, rows.loss.kernel, 0.0, *inputs, *outputs, rows.thread_pool, False)
