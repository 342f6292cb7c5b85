"""Summarise a distributed table in one pass over its partitions.

The client never sees the rows. From the summary, `_layout` chooses the schema and the bins, and the
loss chooses its initial raw scores.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from treelearn._data.encodings import PLAIN
from treelearn._data.heavy_rows import find_limit
from treelearn._data.labels import Labels
from treelearn._data.readers.columns import object_array
from treelearn._data.readers.sources import open_source
from treelearn._data.schema import Schema
from treelearn._data.targets import check_outputs
from treelearn._data.weights import WeightSummary, check_total
from treelearn._train.losses.base import Floats
from treelearn.dask._columns import ColumnSummary, merge_columns, summarise_column
from treelearn.dask._dataset import Dataset
from treelearn.dask._numbers import count_points
from treelearn.dask._partitions import PartitionReader
from treelearn.dask._samples import choose_sample_fraction

# A regression target is summarised by this many values, apart from its two extremes.
_N_TARGET_POINTS = 2048


@dataclass(frozen=True)
class TableSummary:
    """A description, of bounded size, of the columns and the target of some partitions."""

    #: This schema gives only the number of columns and their names.
    header: Schema
    columns: list[ColumnSummary]
    labels: Labels | None
    #: For regression, these are a few weighted rows that keep the mean and the quantiles of each
    #: output. For classification, there is one row for each class.
    targets: Any
    target_weights: Floats
    n_rows: int
    #: This is None if there are no sample weights.
    weights: WeightSummary | None

    @classmethod
    def of(
        cls, max_bins: int, mixed: Collection[int], reader: PartitionReader, *partition: Any
    ) -> Self | None:
        """Summarise one partition, or return None if it has no rows of positive weight."""
        if (data := reader.read(*partition)) is None:
            return None
        source, n_points = open_source(partition[0]), count_points(data.table.n_columns, max_bins)
        source = source if data.kept_rows is None else source.take(data.kept_rows.astype(np.intp))
        columns = [
            summarise_column(source, data, index, n_points, is_mixed=index in mixed)
            for index in range(data.table.n_columns)
        ]
        return cls(
            replace(data.schema, encodings={}),
            columns,
            data.labels,
            *_compress_targets(data.targets, data.weights, data.labels),
            data.table.n_rows,
            None if data.weights is None else WeightSummary.of(data.weights),
        )

    def merge(self, other: Self) -> Self:
        header, columns = self.header, []
        if (header.n_columns, header.labels) != (other.header.n_columns, other.header.labels):
            raise ValueError("The partitions of X do not all have the same columns in one order.")
        check_outputs(other.targets.shape[1], self.targets.shape[1])
        for index, pair in enumerate(zip(self.columns, other.columns, strict=True)):
            with header.naming_column(index):
                columns.append(merge_columns(*pair))
        labels, targets = None, np.r_[self.targets, other.targets]
        if self.labels and other.labels:
            labels, targets = Labels.learn(
                [_concatenate_labels(self.labels.classes[0], other.labels.classes[0])]
            )
        check_total(target_weights := np.r_[self.target_weights, other.target_weights])
        return type(self)(
            header,
            columns,
            labels,
            *_compress_targets(targets, target_weights, labels),
            self.n_rows + other.n_rows,
            self.weights and other.weights and self.weights.merge(other.weights),
        )

    @cached_property
    def schema(self) -> Schema:
        """Return the schema in which all text is still categorical, as `Schema.learn` does."""
        found = {index: each.to_encoding() for index, each in enumerate(self.columns) if each}
        encodings = {index: each for index, each in found.items() if each is not PLAIN}
        return replace(self.header, encodings=encodings)

    @property
    def sample_fraction(self) -> float:
        """Return the fraction of the rows that one worker can examine together."""
        return choose_sample_fraction(self.n_rows, self.header.n_columns)


def summarise(dataset: Dataset, max_bins: int, mixed: Collection[int] = ()) -> TableSummary:
    """Return the summary of all the partitions. It takes a second pass if a column is mixed."""
    parts = dataset.map_unread(partial(TableSummary.of, max_bins, mixed))
    if (summary := dataset.merge(parts, TableSummary.merge)) is None:
        raise ValueError("X has no rows, or every sample_weight is zero.")
    if found := [index for index, column in enumerate(summary.columns) if column is None]:
        return summarise(dataset, max_bins, {*mixed, *found})
    return summary


def limit_weights(
    dataset: Dataset, summary: TableSummary, max_bins: int, loss: object
) -> tuple[Dataset, TableSummary]:
    """Lower any weights above the limit for this ``loss`` parameter, as one machine does.

    The summary then has to be made again. It keeps its record of the weights as they were given.
    """
    if (weights := summary.weights) is None or weights.heaviest[0] <= find_limit(weights, loss):
        return dataset, summary
    reader = replace(dataset.reader, max_weight=find_limit(weights, loss))
    dataset = replace(dataset, reader=reader)
    return dataset, replace(summarise(dataset, max_bins), weights=weights)


def _concatenate_labels(first: Any, second: Any) -> Any:
    """Concatenate two arrays of class labels, without turning numbers into text."""
    kinds = {first.dtype.kind, second.dtype.kind}
    if len(kinds) == 1 or kinds <= set("iuf"):
        return np.concatenate([first, second])
    return object_array([*first, *second])


def _compress_targets(
    targets: Any, weights: Floats | None, labels: Labels | None
) -> tuple[Any, Floats]:
    """Return the `targets` and the `target_weights` of a summary."""
    if labels is not None:
        codes = np.arange(labels.n_classes[0], dtype=np.int32)
        return codes[:, None], np.bincount(targets[:, 0], weights, len(codes)).astype(np.float64)
    weights = np.ones(len(targets)) if weights is None else weights
    if len(targets) <= _N_TARGET_POINTS + 2:
        return targets, weights
    fractions = np.r_[1e-15, np.ones(_N_TARGET_POINTS), 1e-15] / _N_TARGET_POINTS
    points = [_average_runs(values, weights / weights.sum()) for values in targets.T]
    return np.column_stack(points), fractions * weights.sum()


def _average_runs(values: Floats, fractions: Floats) -> Floats:
    """Sort the values, divide them into runs of equal weight, and return the mean of each run.

    The minimum and the maximum are added at the ends. `fractions` are weights that sum to 1.
    """
    order = values.argsort()
    values, fractions = values[order], fractions[order]
    middle = values[len(values) // 2]
    areas = np.r_[0, ((values - middle) * fractions).cumsum()]
    cuts = np.linspace(0, 1, _N_TARGET_POINTS + 1)
    means = (
        middle + np.diff(np.interp(cuts, np.r_[0, fractions.cumsum()], areas)) * _N_TARGET_POINTS
    )
    return np.r_[values[0], means.clip(values[0], values[-1]), values[-1]]
