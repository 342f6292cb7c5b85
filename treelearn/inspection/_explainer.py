"""Choose how to compute SHAP values, and account for offsets, smoothing and sorted quantiles."""

import functools
import operator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from treelearn._data.table import Table
from treelearn._model.features.derived import Floats, derive_columns
from treelearn._model.fitted import Fitted
from treelearn._model.forest import Forest, NodeKind
from treelearn._model.links import SortingLink
from treelearn._model.model import Model
from treelearn._runtime.threads import count_threads, thread_pool_for
from treelearn.inspection._background import MAX_SOURCES, BackgroundExplainer, is_binary
from treelearn.inspection._enumeration import MAX_ENUMERATED_COLUMNS, explain_by_enumeration
from treelearn.inspection._features import Features, list_groups
from treelearn.inspection.shapley import explain_features

# The results and the cells of a block of rows are about this many numbers.
_VALUES_PER_BLOCK = 2_000_000
# A block has a multiple of this many rows for each thread, which is a tile of `shapley`.
_TILE_ROWS = 32
# Where that would be more than this many numbers, a block has fewer rows, and uses fewer threads.
_MAX_VALUES_PER_BLOCK = 32_000_000
# For interactions, `shapley` gets about this many nodes at a time, so that Ctrl-C is prompt.
_NODES_PER_CALL = 50_000


class Explainer:
    """The method for one call of ``shap_values``.

    `trees` is the sum whose raw scores are explained, and `table` has all the rows of the call.
    """

    def __init__(
        self,
        fitted: Fitted,
        trees: Model,
        table: Table,
        background: Table | None,
        interactions: bool,
        n_jobs: int | None,
    ) -> None:
        self.original, self.trees, self.background = fitted.model, trees, background
        self.interactions, self.n_jobs = interactions, n_jobs
        # The trees are walked without the offset, and without smoothing, which their values hold.
        walked = replace(trees, offset=None, smoothing=None)
        if background is None:
            self.base = trees.base + _expected_value(trees.forest, len(trees.base))
        elif trees.offset or trees.smoothing:
            self.base = walked.predict_raw(background, n_jobs).mean(axis=0)
        else:
            # This gives the same, but the fitted model keeps its predictors from call to call.
            scores = self.original.predict_raw(background, n_jobs)
            self.base = trees.link.to_decision_scale(scores.mean(axis=0), scores)[0]
        # One class's probability gains what the other's loses. Explaining only one is 1.13 times
        # as fast (a random forest of 10 trees, with this branch switched off).
        self.skips_first_class = (
            trees.link.has_fraction_scores
            and len(trees.base) == 2
            and list(map(len, fitted.classes)) == [2]
        )
        second = slice(int(self.skips_first_class), None)
        forest = replace(trees.forest, value=trees.forest.value[:, second])
        walked = replace(walked, forest=forest, base=trees.base[second])
        has_hybrids = background is not None and bool(trees.derived) and is_binary(forest)
        self.features = Features.find(walked, table, MAX_SOURCES if has_hybrids else 1)
        self.is_enumerated = False
        self.background_explainer: BackgroundExplainer | None = None
        if background is not None and len(self.features):
            self._choose_background_method(table, background)

    def count_block_rows(self) -> int:
        """Return the number of rows that `explain` should be given at once."""
        width = max(self.trees.schema.n_columns, len(self.features)) ** (1 + self.interactions)
        width = width * len(self.base) + len(self.features.columns)
        most = max(_MAX_VALUES_PER_BLOCK // width, 1)
        step = _TILE_ROWS * min(count_threads(self.n_jobs), most // _TILE_ROWS) or most
        return max(_VALUES_PER_BLOCK // width // step, 1) * step

    def explain(self, table: Table) -> tuple[Floats, Floats]:
        """Return the values and the base values of some rows. Both end in an axis of outputs."""
        values, base = self._explain_trees(table), np.tile(self.base, (table.n_rows, 1))
        # This view holds each column's value, or the part of it that is no interaction.
        main_effects = np.einsum("riik->rik", values) if self.interactions else values
        if offset := self.trees.offset:
            mean = offset.mean if self.background is None else offset.read(self.background).mean()
            main_effects[:, offset.column] += offset.read(table) - mean
            base += mean
        if self.trees.smoothing == "prior":
            means = np.zeros(main_effects.shape[1:])
            if self.background is not None:
                means = self._divide_remainders(self.background).mean(axis=0)
            base += means.sum(axis=0)
            if not self.is_enumerated:
                main_effects += self._divide_remainders(table) - means
        if isinstance(self.trees.link, SortingLink):
            # Where a row's quantiles were put in order, their explanations move with them.
            column_axes = tuple(range(1, values.ndim - 1))
            sources = self.trees.link.find_sources(base + values.sum(axis=column_axes))
            values = np.take_along_axis(values, np.expand_dims(sources, column_axes), axis=-1)
            base = np.take_along_axis(base, sources, axis=1)
        return values, base

    def _choose_background_method(self, table: Table, background: Table) -> None:
        """Enumerate the coalitions if the kernels would not be exact, and the columns are few."""
        is_smoothed = self.trees.smoothing == "prior"
        is_inexact = any(len(group) > 1 for group, _ in self.features.keys) or (
            is_smoothed
            and any(self._find_fractional_cells(each).any() for each in (table, background))
        )
        sources = {source for group, _ in self.features.keys for source in group}
        if is_inexact and len(sources) <= MAX_ENUMERATED_COLUMNS:
            model = self.original if is_smoothed else replace(self.trees, smoothing=None)
            self.features = Features.find(model, table, len(sources))
            self.is_enumerated, self.skips_first_class = True, False
        else:
            self.background_explainer = BackgroundExplainer(self.features, background)

    def _explain_trees(self, table: Table) -> Floats:
        features, background = self.features, self.background
        if not len(features):
            shape = table.n_rows, *[table.n_columns] * (1 + self.interactions), len(self.base)
            return np.zeros(shape)
        if background is not None and self.is_enumerated:
            results = explain_by_enumeration(
                features, table, background, self.interactions, self.n_jobs
            )
        else:
            results = self._walk_trees(table)
        values = features.to_columns(results, table, background)
        return values * [-1, 1] if self.skips_first_class else values

    def _walk_trees(self, table: Table) -> Floats:
        features, model = self.features, self.features.model
        n_nodes, n_trees = len(model.forest.kind), model.forest.n_trees
        with thread_pool_for(self.n_jobs, table.n_rows * n_nodes) as thread_pool:
            if self.background_explainer:
                return self.background_explainer.explain(table, self.interactions, thread_pool)
            table = derive_columns(table, model.derived)
            n_at_once = 1 + _NODES_PER_CALL * n_trees // n_nodes if self.interactions else n_trees
            parts = (
                explain_features(
                    forest,
                    table,
                    features.columns,
                    features.first_of_column,
                    len(model.base),
                    thread_pool,
                    interactions=self.interactions,
                )
                for forest in model.forest.split(n_at_once)
            )
            return functools.reduce(operator.iadd, parts)

    def _divide_remainders(self, table: Table) -> Floats:
        """Return, by row, column and class, the part of each prediction that no leaf explains.

        C5.0 smooths after it has mixed the leaves among which a row is divided, so the prediction
        of such a row is not quite a sum over leaves. The remainder goes in equal parts to the
        columns that can divide the row.
        """
        sums = self.trees.predict_raw(table, self.n_jobs)
        remainders = self.original.predict_probabilities(table) - sums
        causes = self._find_fractional_cells(table)
        shares = causes / causes.sum(axis=1, keepdims=True).clip(min=1)
        return shares[:, :, None] * remainders[:, None]

    def _find_fractional_cells(self, table: Table) -> NDArray[np.bool_]:
        """Return a mask of the tested cells that are missing, or in a column of soft thresholds."""
        forest, columns = self.trees.forest, self.features.columns
        causes = np.zeros((table.n_rows, table.n_columns), bool)
        table = derive_columns(table, self.trees.derived)
        for column, group in zip(columns.tolist(), list_groups(self.trees, columns), strict=True):
            is_soft = (forest.kind[forest.column == column] == NodeKind.SOFT).any()
            causes[:, list(group)] |= (is_soft | np.isnan(table.column(column)))[:, None]
        return causes


def _expected_value(forest: Forest, n_outputs: int) -> Floats:
    """Return the mean of each output over the training weight that reached the leaves."""
    fractions = forest.branch_fractions()
    reach = forest.fold_ancestors(fractions, np.multiply, 1) * fractions * forest.is_leaf
    by_tree = np.add.reduceat(forest.value * reach[:, None], forest.roots()[:-1])
    sums = np.zeros(n_outputs)
    np.add.at(sums, forest.first_output[:, None] + np.arange(by_tree.shape[1]), by_tree)
    return sums
