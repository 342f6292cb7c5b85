"""Fit HistGBDT to partitions: choose what is left to it, and run the boosting loop."""

import math
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from distributed import Client

from treelearn._data.limits import check_limit
from treelearn._data.table import DenseTable
from treelearn._data.training import TrainingData
from treelearn._model.model import Model
from treelearn._model.nodes import ForestBuilder
from treelearn._train.boosting.loop import Boosted, Plan, run_rounds
from treelearn._train.boosting.presets import TreeParams, choose_shapes
from treelearn._train.boosting.row_sampling import RowSampler
from treelearn._train.hist.bins import BinScheme, lay_out_plainly, place_codes
from treelearn._train.hist.gradients import choose_size_scale
from treelearn._train.hist.remote import RemoteGrower
from treelearn._train.hist.settings import HistSettings
from treelearn._train.losses.custom_loss import CustomLoss
from treelearn._train.losses.losses import Floats, Loss, unit_for
from treelearn.dask._coding import Recipe
from treelearn.dask._coordinator import Coordinator
from treelearn.dask._partitions import Partition, Reader
from treelearn.dask._rows import RemoteRows
from treelearn.dask._summary import Summary
from treelearn.ensemble._hist_planning import (
    MAX_TUNED_ROUNDS,
    MIN_TUNED_ROWS,
    PLAIN_RATE,
    PLAIN_ROUNDS,
    HistBooster,
)

_MIN_DEEP_ROWS, _PATIENCE = 500_000, 30
# A cell has 63 bits for the size and the hessian.
_MAX_ROWS = 2**33
# The client keeps a histogram for each leaf.
_MAX_DEPTH = 16


@dataclass(frozen=True)
class Training:
    booster: HistBooster
    summary: Summary
    reader: Reader
    training: list[Partition]
    validation: list[Partition]

    def run(self, client: Client) -> Boosted:
        booster, summary = self.booster, self.summary
        check_limit(summary.n_rows, _MAX_ROWS, "X", "rows")
        by_class = summary.weigh_classes(booster._row_class_weight())
        data = summary.stand_in(by_class)
        loss = self._make_loss(data)
        mix, rate, n_rounds = self._choose()
        shapes = choose_shapes(mix, vars(booster), data, loss)
        settings = {shape: self._read(shape, rate, data, loss) for shape in shapes}
        booster._mix, booster._n_lookups = mix, 0
        booster._show_settings(shapes, rate, n_rounds, has_vectors=False, ordered=[])
        recipe = self._write_recipe(data, loss, by_class, list(settings.values()), mix)
        with closing(
            Coordinator(client, self.training, self.validation, recipe, booster.n_jobs)
        ) as coordinator:
            rows = RemoteRows(coordinator)
            if not rows.validates and (self.validation or booster.early_stopping is True):
                raise ValueError("There are no validation rows. Give more, or a larger fraction.")
            table, one_row = self._make_blank(recipe.scheme, data)
            growers = {
                shape: RemoteGrower(table, one_row, each, loss, rows)
                for shape, each in settings.items()
            }
            plan = Plan(growers=[growers[shape] for shape in shapes], n_rounds=n_rounds)
            plan = replace(plan, patience=_PATIENCE) if mix else plan
            # The shards draw their own rows.
            schedule = replace(
                booster._make_schedule(plan, None, None), sampler=RowSampler(1, False)
            )
            start = Model(data.schema, ForestBuilder(1).to_forest(), loss.base, loss.link)
            return run_rounds(start, plan, rows, rows.score if rows.validates else None, schedule)

    def _make_loss(self, data: TrainingData) -> Loss:
        booster = self.booster
        try:
            loss = booster._make_loss(data)
        except ValueError as error:
            raise ValueError(f"{error} The counts are those of a summary of y.") from None
        return CustomLoss.of(booster.loss, loss, data) if callable(booster.loss) else loss

    def _choose(self) -> tuple[str | None, float, int]:
        """Early stopping takes the place of the probes, which would cost several fits."""
        booster, n_rows = self.booster, self.summary.n_rows
        mix, n_rounds = None, booster.n_estimators
        if n_rounds == "auto" and n_rows >= MIN_TUNED_ROWS:
            mix = "deep" if n_rows >= _MIN_DEEP_ROWS else "usual"
        if n_rounds == "auto":
            n_rounds = MAX_TUNED_ROUNDS if mix and booster.early_stopping else PLAIN_ROUNDS
        rate = PLAIN_RATE if booster.learning_rate == "auto" else booster.learning_rate
        return mix, rate, n_rounds

    def _read(self, shape: TreeParams, rate: float, data: TrainingData, loss: Loss) -> HistSettings:
        depth = min(shape.max_depth or _MAX_DEPTH + 1, _MAX_DEPTH + 1)
        n_leaves = shape.max_leaf_nodes or 2**depth
        if min(n_leaves, 2**depth) > 2**_MAX_DEPTH:
            raise ValueError(
                f"On a cluster, max_leaf_nodes must be at most {2**_MAX_DEPTH:,}, or max_depth at "
                f"most {_MAX_DEPTH}."
            )
        return replace(
            self.booster._read_settings(shape, rate, data, loss),
            shape=shape.grow_policy,
            min_gain=self.booster.min_split_gain,
            max_leaves=min(n_leaves, 2**depth),
            max_histogram_bytes=1 << 60,
        )

    def _write_recipe(
        self,
        data: TrainingData,
        loss: Loss,
        by_class: Floats | None,
        settings: list[HistSettings],
        mix: str | None,
    ) -> Recipe:
        booster, summary = self.booster, self.summary
        is_weighted = by_class is not None or self.training[0][2] is not None
        enough = math.ceil(max(1, *(each.min_leaf_size for each in settings)))
        has_fractions = summary.has_fractions or summary.size_factor != 1
        total = min(data.total_size, enough * summary.n_rows)
        stops = booster.early_stopping and (booster.early_stopping != "auto" or mix)
        return Recipe(
            reader=self.reader,
            schema=data.schema,
            labels=data.labels,
            scheme=summary.choose_bins(booster.max_bins, settings[-1].min_category_size),
            loss=loss,
            sampler=booster._make_sampler(),
            seed=booster._seed,
            held_share=booster.validation_fraction if stops and not self.validation else 0,
            is_weighted=is_weighted,
            by_class=by_class,
            size_factor=summary.size_factor,
            enough=enough,
            size_scale=choose_size_scale(total, has_fractions) if is_weighted else 1,
            weight_scale=2.0**60 / float(unit_for(np.sum(np.asarray(data.weights)))),
        )

    def _make_blank(self, scheme: BinScheme, data: TrainingData) -> tuple[Any, TrainingData]:
        """A table of one row, which is missing wherever some row is."""
        codes = np.zeros(place_codes(scheme, 1)[-1], np.uint8)
        cells = np.where([self.summary.list_missing_columns()], np.nan, 0)
        table = DenseTable(1, len(scheme.n_bins), cells)
        one_row = replace(data, table=table, targets=data.targets[:1], sizes=None, weights=None)
        return lay_out_plainly(scheme, codes, 1, has_panels=False), one_row
