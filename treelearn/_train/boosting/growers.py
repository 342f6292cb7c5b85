"""Turn a booster's configuration into binned tables and histogram growers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from treelearn import _settings
from treelearn._data.errors import InputError
from treelearn._data.training import TrainingData
from treelearn._model.features.derived import DerivedColumns, list_sources
from treelearn._model.links import LOG, SOFTMAX
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._runtime.threads import count_threads
from treelearn._train.boosting.config import BoostingConfig, TreeParams
from treelearn._train.boosting.loop import Grower
from treelearn._train.boosting.presets import choose_sampler, choose_trees
from treelearn._train.boosting.row_sampling import RowSampler
from treelearn._train.boosting.vector_leaves import VectorGrower
from treelearn._train.features.derived_features import NO_FEATURES, DerivedFeatures
from treelearn._train.hist.bins import BinnedTable, bin_table
from treelearn._train.hist.columns import ColumnConstraints
from treelearn._train.hist.grower import HistGrower
from treelearn._train.hist.settings import HistSettings
from treelearn._train.losses.base import Loss

# The noise in split scores is this number over the square root of the number of rows, up to a
# limit. It plays the part of CatBoost's random_strength.
_NOISE, _MAX_NOISE = 30, 1.5
_MIN_VECTOR_CLASSES = 3
# A class says too little about a row to place a fine cut, so a tuned classifier of a small table
# has a bin for each so many rows. That makes its trees a sixth quicker to grow.
_ROWS_PER_BIN, _MIN_PRESET_BINS = 30, 63
# GBDT's default penalties are at most the hessian of this many typical rows.
_MAX_DEFAULT_ROWS = 10
# Within these limits, folds and members run side by side. Each then has histograms of its own.
_MAX_SMALL_ROWS, _MAX_SMALL_COLUMNS = 10_000, 100


def make_settings(
    config: BoostingConfig,
    tree: TreeParams,
    learning_rate: float,
    data: TrainingData,
    loss: Loss,
    derived: Sequence[DerivedColumns] = (),
    unused: Sequence[int] = (),
) -> HistSettings:
    """Return the settings of one grower. `data` has only the user's own columns."""
    schema, is_exact = data.schema, config.is_exact
    sources = list_sources(schema, derived)
    directions = _settings.read_directions(config.monotonic_cst, schema)
    if directions is not None and loss.link is SOFTMAX and loss.n_scores > 1:
        raise InputError(
            f"monotonic_cst needs a regression or two classes, but y has {loss.n_scores}."
        )
    usable = np.delete(np.arange(len(sources), dtype=np.int32), list(unused))
    n_per_tree = _settings.count_features(config.max_features_per_tree, len(usable))
    interactions = _settings.read_interactions(config.interaction_cst, schema)
    return HistSettings(
        learning_rate=learning_rate,
        columns=ColumnConstraints(usable, n_per_tree, sources, interactions),
        grow_policy=tree.grow_policy,
        max_features=_settings.count_features(tree.max_features, n_per_tree),
        max_leaves=tree.max_leaf_nodes,
        max_depth=tree.max_depth,
        min_leaf_size=_settings.resolve_min_samples(tree.min_samples_leaf, data, unlimited=1),
        leaf_sizes=[
            _settings.resolve_min_samples(each, data, unlimited=1) for each in tree.leaf_sizes
        ],
        min_leaf_hessian=_resolve_hessians(tree.min_child_weight, data, loss),
        l1=config.l1_regularization,
        l2=_resolve_hessians(tree.l2_regularization, data, loss),
        # GBDT prunes weak splits after growth, as XGBoost does. HistGBDT never makes them.
        min_gain=0.0 if is_exact else config.min_split_gain,
        min_kept_gain=config.min_split_gain if is_exact else 0.0,
        directions=None if directions is None else directions[sources],
        follows_xgboost=is_exact,
    )


def _resolve_hessians(amount: float | str, data: TrainingData, loss: Loss) -> float:
    """Return a sum of hessians as it was given, or GBDT's default if it is "auto".

    The default is XGBoost's 1, unless the units of the loss make that the hessian of many rows.
    Under a log link only rows with a positive target count, since rare events need large leaves.
    """
    if not isinstance(amount, str):
        return amount
    counted = 1.0
    if loss.link is LOG:
        counted = np.average(data.targets > 0, axis=0, weights=data.weights).min()
    return min(_MAX_DEFAULT_ROWS * loss.hessian_unit / counted, 1.0)


@dataclass(frozen=True, slots=True)
class GrowerFactory:
    """Bins one training table together with its derived columns, and builds growers for it."""

    config: BoostingConfig
    data: TrainingData
    loss: Loss
    thread_pool: ThreadPool
    features: DerivedFeatures = NO_FEATURES
    #: No new tree may split on these columns.
    unused: Sequence[int] = ()
    noise: float = 0.0
    has_vector_leaves: bool = False

    def for_tuned_trees(self) -> Self:
        """Switch on what only a tuned model has: noise in split scores, and vector leaves."""
        noise = min(_NOISE / math.sqrt(self.data.table.n_rows), _MAX_NOISE)
        has_vector_leaves = self.loss.link is SOFTMAX and self.loss.n_scores >= _MIN_VECTOR_CLASSES
        return replace(self, noise=noise, has_vector_leaves=has_vector_leaves)

    def for_side_by_side(self) -> tuple[Self, int]:
        """Return the factory for boosting several models, and how many of them may run at once.

        A small table has too little work in one tree to divide it among threads.
        """
        table = self.data.table
        is_small = table.n_rows < _MAX_SMALL_ROWS and table.n_columns <= _MAX_SMALL_COLUMNS
        if is_small and self.loss.is_thread_safe:
            return replace(self, thread_pool=ThreadPool(1)), count_threads(self.config.n_jobs)
        return self, 1

    def make_preset(
        self, preset: str | None, learning_rate: float, max_bins: int
    ) -> Iterator[list[Grower]]:
        """Bin the table, and yield any number of sets of growers, one for each tree of a preset."""
        trees = choose_trees(preset, self.config.tree, self.data, self.loss)
        table = self.bin(trees[-1], max_bins)
        while True:
            yield self.make_growers(table, trees, learning_rate)

    def count_bins(self, preset: str | None) -> int:
        """Resolve ``max_bins`` for the trees of a preset, or for the plain tree."""
        limit = self.config.bin_limit
        if not (self.config.max_bins == "auto" and preset and self.data.labels):
            return limit
        return min(max(self.data.table.n_rows // _ROWS_PER_BIN, _MIN_PRESET_BINS), limit)

    def make_sampler(self, preset: str | None) -> RowSampler:
        return choose_sampler(preset, self.config, self.data, self.loss)

    def bin(self, tree: TreeParams, max_bins: int | None) -> BinnedTable:
        """Bin the table. The leaf size in `tree` decides which categories are too rare to keep."""
        unused = [column for column in self.unused if column < self.data.schema.n_columns]
        size = self._make_settings(tree, 1).min_category_size
        data = self.features.append_to(self.data)
        return bin_table(data, max_bins, size, self.thread_pool, unused)

    def make_growers(
        self, table: BinnedTable, trees: Sequence[TreeParams], learning_rate: float
    ) -> list[Grower]:
        """Return a grower for each of `trees`. Those with equal parameters use the same one."""
        data, growers = self.features.append_to(self.data), dict[TreeParams, Grower]()
        for tree in dict.fromkeys(trees):
            settings = self._make_settings(tree, learning_rate)
            growers[tree] = grower = HistGrower(table, data, settings, self.loss, self.thread_pool)
            if self.has_vector_leaves:
                growers[tree] = VectorGrower(grower, settings, table.n_rows)
        return [growers[tree] for tree in trees]

    def _make_settings(self, tree: TreeParams, learning_rate: float) -> HistSettings:
        derived = self.features.definitions
        settings = make_settings(
            self.config, tree, learning_rate, self.data, self.loss, derived, self.unused
        )
        return replace(settings, noise=self.noise)
