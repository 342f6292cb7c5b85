"""Improve the greedy tree by ever deeper searches, of which the last is exact.

A search of one more depth takes many times as long, so the earlier ones cost little. They give it a
low upper bound, and they leave a good tree if the budget ends before it does.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from treelearn._data.ranks.ranks import rank_table, starts_of
from treelearn._data.training import TrainingData
from treelearn._model.forest import Forest, NodeKind
from treelearn._runtime.threads import thread_pool_for
from treelearn._train.cart.grower import grow_tree
from treelearn._train.cart.settings import CartSettings
from treelearn._train.optimal.data_view import DataView
from treelearn._train.optimal.features import Features
from treelearn._train.optimal.flattening import flatten_tree
from treelearn._train.optimal.objective import Objective
from treelearn._train.optimal.search import Budget, OutOfWork, Searcher
from treelearn._train.optimal.solver import LEAF_ID, STUMP_ID
from treelearn._train.optimal.trees import RankedColumns, Split, Tree, cheapest

# An entry takes up to 40 bytes. A table with more than this many is not searched, and threads are
# left idle whose copies of the entries would together be more.
_MAX_ENTRIES = 2**26
# This is the work of listing a column, a feature and an entry, and of dividing a node, in Python.
_WORK_PER_COLUMN, _WORK_PER_FEATURE, _WORK_PER_ENTRY, _WORK_PER_NODE = 20_000, 8000, 60, 40_000
# Once a tree has only unavoidable errors, the search for one with fewer splits may add this
# fraction to the work so far, and this much more.
_TIE_FRACTION, _TIE_WORK = 0.25, 3_000_000


def fit_optimal_tree(
    data: TrainingData,
    *,
    max_depth: int,
    complexity_cost: float,
    min_leaf_size: float,
    min_leaf_fraction: float,
    max_work: float,
    n_threads: int,
    report: Callable[[float, float], object],
) -> tuple[Forest, bool]:
    """Return the best tree that was found, and whether it was proved to be optimal.

    `report` is called now and then, from any thread, with the work done and the least cost so far,
    as a fraction of the total weight.
    """
    with thread_pool_for(n_threads, data.table.n_rows * data.table.n_columns) as thread_pool:
        ranks = rank_table(data.table, data.schema.n_categories, thread_pool)
    settings = CartSettings(
        criterion="gini",
        n_classes=data.labels.n_classes if data.labels else (),
        max_features=data.schema.n_columns,
        max_depth=max_depth,
        min_leaf_size=min_leaf_size,
        min_leaf_fraction=min_leaf_fraction,
    )
    rows, counts = np.arange(data.table.n_rows), data.counts
    greedy = grow_tree(ranks, data.targets, data.weights, data.sizes, rows, settings, 0, counts)
    objective = Objective.of(data, complexity_cost, settings)
    columns = RankedColumns(ranks)
    fit = _Fit(objective, columns, max_depth, max_work, report)
    is_optimal = fit.run(greedy, n_threads)
    return flatten_tree(fit.best, columns, data), is_optimal


class _Node:
    """Some of the distinct rows. Their view is taken from the parent's only if it is searched."""

    def __init__(
        self, positions: NDArray[np.intp], origin: tuple["_Node", NDArray[np.bool_]] | None = None
    ) -> None:
        #: The origin is the parent, and the mask of these rows among its own. The root has none.
        self.positions, self.origin = positions, origin
        self.view: DataView | None = None


class _Fit:
    """The state of one fit. `best` is always a whole tree, and never gets worse."""

    def __init__(
        self,
        objective: Objective,
        columns: RankedColumns,
        max_depth: int,
        max_work: float,
        report: Callable[[float, float], object],
    ) -> None:
        self.objective, self.columns, self.max_depth = objective, columns, max_depth
        self.root = _Node(np.arange(len(objective.rows)))
        self.best = self._make_leaf(self.root)
        self.progress = progress = _Progress(report, self.best.cost, objective.total_cost)
        self.budget = Budget(max_work, progress.show)
        self.features = Features(objective, columns)
        self.searcher = Searcher(objective, self.budget)
        #: For each column, these are the subsets of its categories that the greedy tree tests.
        self.greedy_subsets: dict[int, set[tuple[int, ...]]] = defaultdict(set)
        #: This is true once only ties are left to break, so that `best` is known to be optimal.
        self.has_fewest_errors = False

    def run(self, greedy: Forest, n_threads: int) -> bool:
        """Improve the greedy tree until it is optimal or the budget is spent, and return which."""
        root, max_depth = self.root, self.max_depth
        self._keep(self._read_greedy(root, greedy, 0, starts_of(greedy.n_keys)))
        with suppress(OutOfWork):
            n_threads = min(n_threads, _MAX_ENTRIES // (1 + self._get_view(root).n_entries))
            with self.searcher.using_threads(n_threads):
                for depth in range(2, max_depth):
                    self._keep(self._improve(root, self.best, max_depth, depth, False))
                    self._keep(self._improve(root, self._make_leaf(root), max_depth, depth, True))
                self._keep(self._search(root, self.best, max_depth))
        self.progress.show(self.budget.spent)
        return self.has_fewest_errors or not self.budget.is_spent

    def _keep(self, tree: Tree) -> None:
        """Take a tree for the root if it is the best so far."""
        objective, self.best = self.objective, cheapest(self.best, tree)
        self.progress.lower(self.best.cost)
        cost_of_errors = self.best.cost - self.best.n_splits * objective.split_cost
        is_settled = objective.has_complexity_cost or self.has_fewest_errors
        if cost_of_errors == objective.unavoidable_cost and not is_settled:
            self.has_fewest_errors = True
            limit = (1 + _TIE_FRACTION) * self.budget.spent + _TIE_WORK
            self.budget.limit = min(self.budget.limit, limit)

    def _improve(self, node: _Node, tree: Tree, height: int, depth: int, looks_ahead: bool) -> Tree:
        """Return a tree of at most `height` levels that is no worse, by searches of `depth` levels.

        The nodes near the bottom get their optimal subtrees. With `looks_ahead`, each node above
        them takes the first split of its own optimal tree of `depth`.
        """
        if self.budget.is_spent:
            return tree
        if looks_ahead or height <= depth or tree.split is None:
            tree = self._search(node, tree, depth)
        if height <= depth or tree.split is None:
            return tree
        left, right = (
            self._improve(child, subtree, height - 1, depth, looks_ahead)
            for child, subtree in zip(self._divide(node, tree.split), tree.children, strict=True)
        )
        return Tree.join(tree.split, left, right, self.objective.split_cost)

    def _search(self, node: _Node, tree: Tree, depth: int) -> Tree:
        """Return the best tree of a depth that the budget allows, or `tree` if none is better."""
        ids, objective = None, self.objective
        # A tree that costs more than this has errors that some tree could avoid.
        fewest_errors = objective.unavoidable_cost + (objective.split_cost << depth)
        if tree.cost and not self.budget.is_spent:
            with suppress(OutOfWork):
                for cost, ids in self.searcher.improve(self._get_view(node), depth, tree.cost):
                    if node is self.root:
                        self.progress.lower(cost)
                        if cost <= fewest_errors and not objective.has_complexity_cost:
                            self._keep(self._read_preorder(node, iter(ids)))
        return tree if ids is None else self._read_preorder(node, iter(ids))

    def _read_preorder(self, node: _Node, ids: Iterator[int]) -> Tree:
        """Build the tree that a solver has listed."""
        threshold_id = next(ids)
        if threshold_id == LEAF_ID:
            return self._make_leaf(node)
        if threshold_id == STUMP_ID:
            return self._read_preorder(node, iter(self.searcher.find_stump(self._get_view(node))))
        split = self.features.split(threshold_id)
        left, right = (self._read_preorder(child, ids) for child in self._divide(node, split))
        return Tree.join(split, left, right, self.objective.split_cost)

    def _read_greedy(
        self, node: _Node, greedy: Forest, index: int, key_starts: NDArray[np.int64]
    ) -> Tree:
        """Build a subtree of the greedy tree, without the splits that do not lower its cost."""
        leaf = self._make_leaf(node)
        if greedy.kind[index] == NodeKind.LEAF:
            return leaf
        column, side = int(greedy.column[index]), 0
        if greedy.kind[index] == NodeKind.THRESHOLD:
            n_below = self.columns.values(column).searchsorted(greedy.threshold[index], "right")
            split = Split(column, (), range(n_below))
        else:
            keys = greedy.key[key_starts[index] : key_starts[index + 1]]
            split = Split(column, tuple(keys.astype(int).tolist()))
            side = 1 - greedy.default_child[index]
        if greedy.missing_child[index] == side:
            split = split._replace(listed=(*split.listed, int(self.columns.ranks.n_ranks[column])))
        self.greedy_subsets[column].add(split.listed)
        left, right = (
            self._read_greedy(child, greedy, greedy.first_child[index] + at, key_starts)
            for child, at in zip(self._divide(node, split), (side, 1 - side), strict=True)
        )
        return cheapest(leaf, Tree.join(split, left, right, self.objective.split_cost))

    def _make_leaf(self, node: _Node) -> Tree:
        return Tree(self.objective.leaf_cost(node.positions))

    def _divide(self, node: _Node, split: Split) -> Iterator[_Node]:
        """Yield the left and the right child."""
        ranks = self.columns.read(split.column, self.objective.rows[node.positions])
        goes_left = split.sends_left(ranks)
        self.budget.spent += _WORK_PER_NODE + 20 * len(ranks)
        for mask in (goes_left, ~goes_left):
            yield _Node(node.positions[mask], (node, mask))

    def _get_view(self, node: _Node) -> DataView:
        """Return the view of a node, which is made on first use."""
        if node.view is None:
            if node.origin is None:
                node.view = self._view_all_rows()
            else:
                parent = self._get_view(node.origin[0])
                node.view = parent.take(node.origin[1])
                self.budget.spent += 5 * parent.n_entries
        return node.view

    def _view_all_rows(self) -> DataView:
        """Sort the rows by every feature."""
        features, n_entries = [], 0
        for column in range(len(self.columns.ranks.n_ranks)):
            self.budget.spend(_WORK_PER_COLUMN)
            for rows, ids in self.features.add_column(column, self.greedy_subsets.get(column, ())):
                features.append((rows, ids))
                n_entries += len(rows)
                if n_entries > _MAX_ENTRIES:
                    warnings.warn(
                        f"X has over {_MAX_ENTRIES:,} cells to sort, which is too many to search, "
                        "so the tree is the greedy one. Fit fewer rows or columns.",
                        UserWarning,
                        stacklevel=7,
                    )
                    self.budget.limit = 0
                self.budget.spend(_WORK_PER_FEATURE + _WORK_PER_ENTRY * len(rows))
        return DataView.of_features(self.objective, features)


class _Progress:
    """The least cost so far, which is reported with the work done."""

    def __init__(
        self, report: Callable[[float, float], object], cost: int, total_cost: int
    ) -> None:
        self.report, self.cost, self.total_cost = report, cost, total_cost

    def lower(self, cost: int) -> None:
        self.cost = min(self.cost, cost)

    def show(self, work: float) -> None:
        self.report(work, self.cost / self.total_cost)
