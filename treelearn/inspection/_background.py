"""Compute interventional SHAP values, with the fastest kernel that is exact for each tree.

A feature that is left out takes its value from a background row, and the results are averaged over
all of those. A row that is mixed from the two in this way is a *hybrid*. Shapley values are linear
in the model, so each tree can have its own kernel:

- `interventional` takes a tree in which each tested column depends on one feature.
- `interventional_derived` takes a binary tree that tests a column of several features, or whose
  paths may have too many features for the first.
- `shapley` takes the trees that divide a row among children, and all else that is left.
"""

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from treelearn._data.table import Table
from treelearn._model.features.derived import Floats, derive_columns
from treelearn._model.forest import Forest
from treelearn._runtime.thread_pool import ThreadPool
from treelearn.inspection import interventional, interventional_derived
from treelearn.inspection._features import Features
from treelearn.inspection._hybrids import MAX_HYBRID_CELLS, compute_joint_columns
from treelearn.inspection.shapley import explain_features

#: `interventional_derived` is given the columns that are derived from up to this many others.
MAX_SOURCES = 6
# One call of `shapley` visits about this many nodes for each row, so that Ctrl-C is prompt.
_NODES_PER_CALL = 30_000


def is_binary(forest: Forest) -> bool:
    """Return whether every inner node sends each row to one of two children."""
    is_inner = ~forest.is_leaf
    has_two = (forest.n_children[is_inner] == 2).all() and not forest.can_end[is_inner].any()
    return bool(has_two) and not forest.has_fractional_rows


class BackgroundExplainer:
    """An explainer of a sum of trees, which gives each tree to one of the three kernels."""

    def __init__(self, features: Features, background: Table) -> None:
        self.features, self.background = features, background
        self.derived_background = derive_columns(background, features.model.derived)
        forest, columns = features.model.forest, features.columns
        roots = forest.roots()[:-1]
        depths = np.maximum.reduceat(forest.depths(), roots)
        joint_columns = columns[[len(each) > 1 for each in features.of_column]]
        needs_hybrids = np.logical_or.reduceat(np.isin(forest.column, joint_columns), roots)
        needs_hybrids |= depths.clip(max=len(features)) > interventional.MAX_PATH_FEATURES
        self.is_general = forest.has_fractional_rows or (
            needs_hybrids.any() and not is_binary(forest)
        )
        self.by_patterns = self.by_hybrids = None
        if self.is_general:
            return
        if len(trees := np.flatnonzero(~needs_hybrids & (depths > 0))):
            self.by_patterns = interventional.PatternExplainer(
                forest, trees, depths[trees].max(), columns, features.first_of_column
            )
        if len(trees := np.flatnonzero(needs_hybrids)):
            self.by_hybrids = interventional_derived.HybridExplainer(
                forest, trees, depths[trees].max(), columns, features.of_column
            )

    def explain(self, table: Table, interactions: bool, thread_pool: ThreadPool) -> Floats:
        """Return the results for a table of own columns, as the package's docstring lays out."""
        features, model = self.features, self.features.model
        results = np.zeros((table.n_rows, *[len(features)] * (1 + interactions), len(model.base)))
        derived = derive_columns(table, model.derived)
        if self.is_general:
            self._add_general(derived, results, thread_pool)
        else:
            cells = _read_cells(derived, features.columns)
            for block in gen_batches(self.background.n_rows, interventional.MAX_BACKGROUND_ROWS):
                others = self._read_background(block)
                if self.by_patterns:
                    self.by_patterns.add(cells, others, results, thread_pool)
                if self.by_hybrids:
                    background = self.background.take(np.r_[block])
                    self._add_hybrids(table, cells, background, others, results, thread_pool)
        results /= self.background.n_rows
        return results

    def _read_background(self, rows: slice) -> Floats:
        return _read_cells(self.derived_background.take(np.r_[rows]), self.features.columns)

    def _add_general(self, table: Table, results: Floats, thread_pool: ThreadPool) -> None:
        features, forest = self.features, self.features.model.forest
        for block in gen_batches(self.background.n_rows, 1 + _NODES_PER_CALL // len(forest.kind)):
            results += explain_features(
                forest,
                table,
                features.columns,
                features.first_of_column,
                results.shape[-1],
                thread_pool,
                interactions=results.ndim == 4,
                background=self._read_background(block).T,
            )

    def _add_hybrids(
        self,
        table: Table,
        cells: Floats,
        background: Table,
        others: Floats,
        results: Floats,
        thread_pool: ThreadPool,
    ) -> None:
        """`cells` and `others` are the tested cells of `table` and of `background`."""
        assert self.by_hybrids
        block_size = interventional_derived.MAX_BACKGROUND_ROWS
        n_hybrids = sum(2 ** len(each) - 2 for each in self.features.of_column)
        n_rows = max(MAX_HYBRID_CELLS // (1 + n_hybrids * block_size), thread_pool.size)
        for rows in gen_batches(table.n_rows, n_rows):
            explained, own_cells = table.take(np.r_[rows]), cells[:, rows].copy()
            for block in gen_batches(background.n_rows, block_size):
                part = background.take(np.r_[block])
                joint = compute_joint_columns(self.features, explained, part)
                hybrids = np.hstack([np.empty((explained.n_rows, 0, part.n_rows)), *joint.values()])
                self.by_hybrids.add(
                    own_cells, others[:, block].copy(), hybrids, results[rows], thread_pool
                )


def _read_cells(table: Table, columns: NDArray[np.int32]) -> Floats:
    """Return some columns in the shape (n_columns, n_rows)."""
    return np.array([table.column(column) for column in columns.tolist()])
