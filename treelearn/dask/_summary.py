"""Summarise a distributed table in one pass over its partitions.

The client never sees the rows. The summary is enough for it to choose the schema, the bins and the
initial raw scores.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Self

import dask
import numpy as np
from dask.delayed import Delayed

from treelearn._data.encodings import PLAIN, CategoricalEncoding
from treelearn._data.labels import Labels
from treelearn._data.ranks.ranks import rank_table
from treelearn._data.readers.columns import object_array
from treelearn._data.schema import Schema
from treelearn._data.table import DenseTable
from treelearn._data.targets import check_outputs
from treelearn._data.training import TrainingData
from treelearn._data.weights import check_total, class_factors
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.hist.binning import place_edges
from treelearn._train.hist.bins import BinScheme, lay_out_bins
from treelearn.dask._columns import (
    MAX_CATEGORIES,
    CategorySummary,
    ColumnSummary,
    Floats,
    NumberSummary,
    merge_columns,
    summarise_column,
)
from treelearn.dask._partitions import Partition, PartitionReader

# A regression target is summarised by this many values, apart from its two extremes.
_N_TARGET_POINTS = 2048
# One task merges this many summaries.
_MERGED_AT_ONCE = 8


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
    #: This is true if some sample weight is not a whole number.
    has_fractions: bool

    @classmethod
    def of(cls, reader: PartitionReader, max_bins: int, *partition: Any) -> Self | None:
        """Summarise one partition, or return None if it has no rows of positive weight."""
        if (data := reader.read(*partition)) is None:
            return None
        schema, weights = data.schema, data.weights
        columns = [
            summarise_column(
                schema.encodings.get(at, PLAIN), data.table.column(at), weights, max_bins
            )
            for at in range(schema.n_columns)
        ]
        return cls(
            Schema(schema.n_columns, schema.names, {}),
            columns,
            data.labels,
            *_compress_targets(data.targets, weights, data.labels),
            data.table.n_rows,
            weights is not None and bool((weights % 1).any()),
        )

    def merge(self, other: Self) -> Self:
        header = self.header
        if (header.n_columns, header.names) != (other.header.n_columns, other.header.names):
            raise ValueError("The partitions of X do not all have the same columns in one order.")
        check_outputs(other.targets.shape[1], self.targets.shape[1])
        pairs = enumerate(zip(self.columns, other.columns, strict=True))
        labels, targets = None, np.r_[self.targets, other.targets]
        if self.labels and other.labels:
            labels, targets = Labels.learn(
                [_concatenate_labels(self.labels.classes[0], other.labels.classes[0])]
            )
        return type(self)(
            header,
            [merge_columns(*pair, header.column_label(at)) for at, pair in pairs],
            labels,
            *_compress_targets(targets, np.r_[self.target_weights, other.target_weights], labels),
            self.n_rows + other.n_rows,
            self.has_fractions or other.has_fractions,
        )

    @property
    def size_factor(self) -> float:
        """Return the factor that raises the mean sample weight to 1, or 1 if it is that high."""
        check_total(self.target_weights)
        factor = self.n_rows / self.target_weights.sum()
        return factor if factor > 1 + 1e-9 else 1.0

    @cached_property
    def schema(self) -> Schema:
        encodings = {
            at: column.to_encoding()
            for at, column in enumerate(self.columns)
            if isinstance(column, CategorySummary) or column.kind != "number"
        }
        return Schema(self.header.n_columns, self.header.names, encodings)

    def compute_class_weights(self, class_weight: Any) -> Floats | None:
        """Return the weight of each class, or None if classes are not weighted."""
        if self.labels is None or class_weight is None:
            return None
        return class_factors(class_weight, self.labels, self.targets, self.target_weights)

    def make_placeholder_data(self, class_weights: Floats | None) -> TrainingData:
        """Return training data that has the summary's targets and no values of X.

        It is enough to set up a loss and the settings of the trees. `class_weights` holds the class
        weights, and `sizes` are the sample weights without them.
        """
        n_rows, sizes = len(self.targets), self.target_weights * self.size_factor
        if class_weights is not None:
            sizes = sizes * (class_weights > 0)
        weights = sizes if class_weights is None else sizes * class_weights
        table = DenseTable(n_rows, self.header.n_columns)
        return TrainingData(
            table, self.schema, self.targets, self.labels, sizes, weights, None, n_rows
        )

    def list_missing_columns(self) -> list[bool]:
        """Return whether each column has missing values.

        Categories past `MAX_CATEGORIES` are left out of the schema, and so are read as missing.
        """
        return [
            each.has_missing
            or (isinstance(each, CategorySummary) and len(each.categories) > MAX_CATEGORIES)
            for each in self.columns
        ]

    def choose_bins(self, max_bins: int, min_category_size: float) -> BinScheme:
        """Choose the bins of every column, which all the workers then use."""
        ranks, category_sizes = {}, [np.empty(0)]
        n_ranks = np.zeros(len(self.columns), np.int32)
        for at, column in enumerate(self.columns):
            if isinstance(column, CategorySummary):
                categories = self.schema.encodings[at]
                assert isinstance(categories, CategoricalEncoding)
                category_sizes.append(column.list_sizes(categories) * self.size_factor)
            elif not column.is_empty:
                self._warn_if_rounded(at, column, max_bins)
                table = DenseTable(len(column.values), 1, column.values[:, None])
                ordered = np.full(1, -1, np.int32)
                ranks[at] = rank_table(table, ordered, ThreadPool(1), max_bins, column.weights)
                n_ranks[at] = ranks[at].n_ranks[0]
        sizes = np.concatenate(category_sizes)
        scheme = lay_out_bins(self.schema.n_categories, n_ranks, sizes, min_category_size)
        for at, own in ranks.items():
            place_edges(own, scheme.bin_start[at:], scheme.edges)
        return scheme

    def _warn_if_rounded(self, at: int, column: NumberSummary, max_bins: int) -> None:
        if column.is_rounded and len(column.values) < max_bins:
            warnings.warn(
                f"Column {self.header.column_label(at)} has values that float64 cannot tell apart, "
                "and on a cluster they are read as equal. Subtract an offset, or list the column "
                "in categorical_features.",
                UserWarning,
                stacklevel=2,
            )


def summarise(partitions: Sequence[Partition], reader: PartitionReader, max_bins: int) -> Delayed:
    """Return the delayed summary of all the partitions, which is None if they have no rows.

    The order of the merges depends only on the partitions, so the workers cannot affect the result.
    """
    parts = [dask.delayed(TableSummary.of)(reader, max_bins, *each) for each in partitions]
    while len(parts) > 1:
        starts = range(0, len(parts), _MERGED_AT_ONCE)
        parts = [dask.delayed(_merge)(*parts[at : at + _MERGED_AT_ONCE]) for at in starts]
    return parts[0]


def _merge(*parts: TableSummary | None) -> TableSummary | None:
    known = [part for part in parts if part]
    return reduce(TableSummary.merge, known) if known else None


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
