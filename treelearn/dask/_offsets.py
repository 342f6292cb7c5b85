"""Set up a fit that has an ``offset``.

The initial scores depend on each row's target and offset together, and a summary has only the
targets. The loss is therefore made from a sample, which is all the rows unless there are very many.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import dask
import numpy as np

from treelearn._data.offsets import extract_offsets
from treelearn._data.scale_check import spread_evenly
from treelearn._data.schema import Schema
from treelearn._data.table import DenseTable
from treelearn._data.training import Targets, TrainingData
from treelearn._model.offset import Offset
from treelearn._train.losses.base import Floats, Loss
from treelearn._train.losses.registry import LossParams, make_loss
from treelearn.dask._dataset import Dataset

_MAX_SAMPLE_ROWS = 1_000_000


@dataclass(frozen=True)
class OffsetSetup:
    """What the offset column changes in a fit."""

    offset: Offset
    loss: Loss
    #: This schema reads the offset column as numbers, whatever it was given as.
    schema: Schema

    @classmethod
    def learn(
        cls, dataset: Dataset, column: int, params: LossParams, class_weights: Floats | None
    ) -> Self:
        n_rows = _MAX_SAMPLE_ROWS // len(dataset.partitions) + 1
        parts = dataset.map(partial(_draw_rows, column, n_rows))
        learn = partial(cls._of, column, params, class_weights)
        return dataset.cluster.compute([dask.delayed(learn)(*parts)])[0]

    @classmethod
    def _of(
        cls,
        column: int,
        params: LossParams,
        class_weights: Floats | None,
        *parts: TrainingData | None,
    ) -> Self:
        known = [part for part in parts if part]
        targets, sizes, offsets = (
            np.concatenate([getattr(part, name) for part in known])
            for name in ("targets", "sizes", "offsets")
        )
        weights = sizes if class_weights is None else sizes * class_weights[targets[:, 0]]
        loss = make_loss(Targets(targets, weights, None, offsets, known[0].y.n_classes), params)
        mean = float(np.average(offsets[:, 0], weights=sizes))
        return cls(Offset(column, mean), loss, known[0].schema)


def _draw_rows(column: int, n_rows: int, data: TrainingData) -> TrainingData:
    """Return about `n_rows` rows without their cells, and with sizes that stand for all rows.

    The row of the highest target is always drawn, so that the sample has even a rare event.
    """
    data = extract_offsets(data, column)
    rows = np.union1d(spread_evenly(data.table.n_rows, n_rows), data.targets.argmax(axis=0))
    sample = replace(data, table=DenseTable(data.table.n_rows, 0)).take(rows)
    return replace(sample, sizes=sample.sizes_or_ones() * (data.table.n_rows / len(rows)))
