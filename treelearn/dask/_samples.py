"""Bring a sample of rows to one worker, and apply there the rules that compare rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import numpy as np
from numpy.typing import NDArray

from treelearn._data.errors import naming_validation_data
from treelearn._data.sampling.fingerprints import fingerprint_cells
from treelearn._data.scale_check import check_same_scale, spread_evenly
from treelearn._data.table import DenseTable
from treelearn._data.training import TrainingData
from treelearn.dask._dataset import Dataset

# A sample has about this many cells at most.
MAX_SAMPLE_CELLS = 10_000_000
# Scales are compared on this many rows from each of this many partitions.
_N_SCALE_ROWS, _N_SCALE_PARTITIONS = 500, 16


def choose_sample_fraction(n_rows: int, n_columns: int) -> float:
    return min(MAX_SAMPLE_CELLS / (n_rows * n_columns), 1)


def examine_sample(
    dataset: Dataset, fraction: float, function: Callable[[TrainingData], Any]
) -> Any:
    """Return the result of a function on a fraction of the rows, or None if no row is drawn.

    Rows are drawn by their fingerprints, so a sample has a row's copies from all partitions.
    """
    parts = dataset.map(partial(_draw_rows, fraction))
    return dataset.cluster.compute([dask.delayed(_call_on_rows)(function, *parts)])[0]


def fingerprint_rows(data: TrainingData) -> NDArray[np.uint64]:
    return fingerprint_cells(data.table, np.arange(data.table.n_columns, dtype=np.int32))


def check_validation_scale(training: Dataset, validation: Dataset) -> None:
    """Raise a ValueError if most numeric columns are on another scale in the validation rows."""
    samples = []
    for dataset in (training, validation):
        parts = dataset.map(_take_spread_rows)
        chosen = [parts[at] for at in spread_evenly(len(parts), _N_SCALE_PARTITIONS)]
        samples.append(dask.delayed(_concatenate)(*chosen))
    with naming_validation_data():
        training.cluster.compute([dask.delayed(_compare_scales)(*samples)])


def _draw_rows(fraction: float, data: TrainingData) -> TrainingData | None:
    rows = np.flatnonzero(fingerprint_rows(data) <= fraction * 2.0**64)
    # The copies of one drawn row could otherwise fill the worker's memory.
    rows = rows[: int(2 * fraction * data.table.n_rows) + 100]
    return data.take(rows) if len(rows) else None


def _take_spread_rows(data: TrainingData) -> TrainingData:
    return data.take(spread_evenly(data.table.n_rows, _N_SCALE_ROWS))


def _call_on_rows(function: Callable[[TrainingData], Any], *parts: TrainingData | None) -> Any:
    data = _concatenate(*parts)
    return None if data is None else function(data)


def _compare_scales(training: TrainingData | None, validation: TrainingData | None) -> None:
    if training and validation:
        check_same_scale(training.table, validation.table, training.schema)


def _concatenate(*parts: TrainingData | None) -> TrainingData | None:
    """Join the rows, targets and groups of partitions that have one schema, without weights."""
    if not (known := [part for part in parts if part]):
        return None
    schema, targets = known[0].schema, np.concatenate([part.targets for part in known])
    columns = {}
    for index, n_categories in enumerate(schema.n_categories):
        cells = np.concatenate([part.table.column(index) for part in known])
        is_coded = n_categories >= 0
        columns[index] = np.nan_to_num(cells, nan=-1).astype(np.int32) if is_coded else cells
    table = DenseTable(len(targets), schema.n_columns, None, columns)
    data = TrainingData(table, schema, targets, known[0].labels, None, None, None, len(targets))
    keys = [part.groups for part in known if part.groups is not None]
    return replace(data, groups=np.concatenate(keys) if keys else None)
