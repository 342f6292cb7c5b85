"""Plan and run the fit of HistGBDT on partitions.

The planner here takes the same configuration as the local one. It runs no probes, since each would
cost several fits over the network, and relies on early stopping instead.
"""

import math
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from treelearn._data.limits import check_limit
from treelearn._data.table import DenseTable
from treelearn._data.targets import warn_if_mostly_distinct
from treelearn._data.training import TrainingData
from treelearn._model.links import LOG
from treelearn._model.model import Model
from treelearn._model.offset import Offset
from treelearn._train.boosting.choices import Choices
from treelearn._train.boosting.config import BoostingConfig, TreeParams
from treelearn._train.boosting.growers import make_settings
from treelearn._train.boosting.loop import Plan
from treelearn._train.boosting.members import Member
from treelearn._train.boosting.planning import (
    PLAIN_PATIENCE,
    PLAIN_RATE,
    PLAIN_ROUNDS,
    FitPlan,
    make_empty_model,
)
from treelearn._train.boosting.presets import choose_trees
from treelearn._train.boosting.training import BoostingResult, Follower, match_totals, train
from treelearn._train.boosting.tuning import MAX_TUNED_ROUNDS
from treelearn._train.hist.bins import BinnedTable, BinScheme, find_code_starts, lay_out_shard
from treelearn._train.hist.gradients import choose_size_scale
from treelearn._train.hist.remote import RemoteGrower
from treelearn._train.hist.settings import HistSettings
from treelearn._train.losses.base import Floats, Loss, power_of_two_above
from treelearn._train.losses.registry import make_loss
from treelearn.dask._coding import WorkerConfig
from treelearn.dask._coordinator import Coordinator
from treelearn.dask._dataset import Dataset
from treelearn.dask._holdout import GroupHoldoutRule, HoldoutRule
from treelearn.dask._layout import Layout
from treelearn.dask._offsets import OffsetSetup
from treelearn.dask._rows import RemoteRows
from treelearn.dask._samples import check_validation_scale

_MIN_DEEP_ROWS, _PATIENCE = 500_000, 30
# A bin's sums have 63 bits for the size and the hessian together.
_MAX_ROWS = 2**33
# The client keeps a histogram for each leaf, so the number of leaves is limited.
_MAX_DEPTH = 16


@dataclass(frozen=True)
class Training:
    """One fit on a cluster, given the summary of its table."""

    config: BoostingConfig
    layout: Layout
    training: Dataset
    validation: Dataset

    def run(self, offset_column: int | None, follow: Follower) -> BoostingResult:
        config, layout = self.config, self.layout
        check_limit(layout.summary.n_rows, _MAX_ROWS, "X", "rows")
        class_weights = layout.compute_class_weights(config.class_weight)
        if self.validation.partitions:
            check_validation_scale(self.training, self.validation)
        try:
            loss = make_loss(layout.make_placeholder_data(class_weights).y, config.loss_params)
        except ValueError as error:
            raise ValueError(f"{error} The counts are those of a summary of y.") from None
        if offset_column is None:
            return self._boost(loss, class_weights, None, follow)
        setup = OffsetSetup.learn(self.training, offset_column, config.loss_params, class_weights)
        layout = layout.with_offset(offset_column, setup.schema)
        training = replace(self.training, reader=layout.reader)
        fit = replace(self, layout=layout, training=training)
        return fit._boost(setup.loss, class_weights, setup.offset, follow)

    def _boost(
        self, loss: Loss, class_weights: Floats | None, offset: Offset | None, follow: Follower
    ) -> BoostingResult:
        config, data = self.config, self.layout.make_placeholder_data(class_weights)
        if data.labels is not None:
            warn_if_mostly_distinct(max(data.labels.n_classes), data.total_size)
        choices = self._choose(data, loss)
        settings = {
            tree: self._make_settings(tree, choices.learning_rate, data, loss)
            for tree in choices.trees
        }
        worker_config = self._make_worker_config(
            data, loss, class_weights, list(settings.values()), choices.preset, offset
        )
        with closing(
            Coordinator(self.training, self.validation, worker_config, config.n_jobs)
        ) as coordinator:
            rows = RemoteRows(coordinator)
            if not rows.validates and (self.validation.partitions or config.early_stopping is True):
                raise ValueError("There are no validation rows. Give more, or a larger fraction.")
            table, one_row = self._make_blank(worker_config.scheme, data)
            growers = {
                tree: RemoteGrower(table, one_row, each, loss, rows)
                for tree, each in settings.items()
            }
            # The plan has no sampler, because each shard draws its own rows.
            plan = Plan([growers[tree] for tree in choices.trees], choices.n_rounds)
            patience = _PATIENCE if choices.preset else PLAIN_PATIENCE
            model = replace(make_empty_model(data, loss), offset=offset)
            fit_plan = FitPlan(plan, model, choices, patience)
            validator = rows.score if rows.validates else None
            result = train(config, fit_plan, rows, validator, follow=follow)
        return self._match_totals(result) if loss.link is LOG else result

    def _match_totals(self, result: BoostingResult) -> BoostingResult:
        """Shift a model with a log link, so that it predicts the total of all the given rows."""
        parts = self.training.map(partial(_sum_targets_and_predictions, result.model))
        totals = self.training.merge(parts, np.add)
        assert totals is not None
        return replace(result, model=match_totals(result.model, *totals))

    def _choose(self, data: TrainingData, loss: Loss) -> Choices:
        """Resolve the parameters that are "auto" from the number of rows alone."""
        config, n_rows = self.config, self.layout.summary.n_rows
        preset, n_rounds = None, config.n_estimators
        if config.preset != "auto":
            preset = config.preset
        elif n_rounds == "auto" and n_rows >= loss.min_tuned_rows:
            preset = "deep" if n_rows >= _MIN_DEEP_ROWS else "usual"
        if n_rounds == "auto":
            n_rounds = MAX_TUNED_ROUNDS if preset and config.early_stopping else PLAIN_ROUNDS
        rate = PLAIN_RATE if config.learning_rate == "auto" else config.learning_rate
        trees = choose_trees(preset, config.tree, data, loss)
        return Choices(
            members=[Member(preset, ())], trees=trees, learning_rate=rate, n_rounds=n_rounds
        )

    def _make_settings(
        self, tree: TreeParams, rate: float, data: TrainingData, loss: Loss
    ) -> HistSettings:
        depth = min(tree.max_depth or _MAX_DEPTH + 1, _MAX_DEPTH + 1)
        n_leaves = min(tree.max_leaf_nodes or 2**depth, 2**depth)
        if n_leaves > 2**_MAX_DEPTH:
            raise ValueError(
                f"On a cluster, max_leaf_nodes must be at most {2**_MAX_DEPTH:,}, or max_depth at "
                f"most {_MAX_DEPTH}."
            )
        settings = make_settings(self.config, tree, rate, data, loss)
        return replace(settings, max_leaves=n_leaves, max_histogram_bytes=1 << 60)

    def _make_worker_config(
        self,
        data: TrainingData,
        loss: Loss,
        class_weights: Floats | None,
        settings: list[HistSettings],
        preset: str | None,
        offset: Offset | None,
    ) -> WorkerConfig:
        config, summary = self.config, self.layout.summary
        is_weighted = class_weights is not None or summary.weights is not None
        max_size = math.ceil(max(1, *(each.min_leaf_size for each in settings)))
        has_fractions = self.layout.reader.unit is not None
        total = min(data.total_size, max_size * summary.n_rows)
        stops = config.early_stopping and (config.early_stopping != "auto" or preset)
        scheme = self.layout.choose_bins(config.bin_limit, settings[-1].min_category_size)
        holdout = None
        if stops and not self.validation.partitions:
            rule = GroupHoldoutRule if self.training.has_groups else HoldoutRule
            holdout = rule.learn(
                self.training, summary.sample_fraction, config.validation_fraction, config.seed
            )
        return WorkerConfig(
            reader=self.layout.reader,
            schema=data.schema,
            scheme=scheme,
            loss=loss,
            n_outputs=data.targets.shape[1],
            offset=offset,
            sampler=config.sampler,
            seed=config.seed,
            holdout=holdout,
            max_held_size=self.layout.find_outlier_size(),
            is_weighted=is_weighted,
            class_weights=class_weights,
            max_size=max_size,
            size_scale=choose_size_scale(total, has_fractions) if is_weighted else 1,
            weight_scale=2.0**60 / float(power_of_two_above(np.sum(np.asarray(data.weights)))),
        )

    def _make_blank(
        self, scheme: BinScheme, data: TrainingData
    ) -> tuple[BinnedTable, TrainingData]:
        """Return a table of one row for the growers. It is missing in each column where any is."""
        codes = np.zeros(find_code_starts(scheme, 1)[-1], np.uint8)
        cells = np.where([self.layout.list_missing_columns()], np.nan, 0)
        table = DenseTable(1, len(scheme.n_bins), cells)
        one_row = replace(data, table=table, targets=data.targets[:1], sizes=None, weights=None)
        return lay_out_shard(scheme, codes, 1, has_panels=False), one_row


def _sum_targets_and_predictions(model: Model, data: TrainingData) -> Floats:
    weights = np.ones(data.table.n_rows) if data.weights is None else data.weights
    predictions = model.link.apply(model.predict_raw(data.table, 1))
    return np.array([weights @ data.targets, weights @ predictions])
