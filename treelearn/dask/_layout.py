"""Decide from the summary of a whole table how its weights and columns are read, and bin them.

The rules are those of one machine. Where one needs more than the summary has, such as the mean
target of each value, the partitions are read once more.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import PLAIN, CategoricalEncoding, NumericEncoding
from treelearn._data.group_by import is_group_by
from treelearn._data.group_names import find_group_names
from treelearn._data.order_usefulness import TargetMoments
from treelearn._data.ordering import choose_encoding
from treelearn._data.ranks.ranks import rank_table
from treelearn._data.schema import Schema
from treelearn._data.table import DenseTable
from treelearn._data.training import TrainingData
from treelearn._data.weights import class_factors
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.hist.binning import place_edges
from treelearn._train.hist.bins import BinScheme, lay_out_bins
from treelearn._train.losses.base import Floats
from treelearn.dask._categories import CategorySummary
from treelearn.dask._dataset import Dataset
from treelearn.dask._numbers import NumberSummary
from treelearn.dask._partitions import PartitionReader
from treelearn.dask._samples import examine_sample
from treelearn.dask._summary import TableSummary

#: For each of some columns, the codes that some rows have, and the moments of their targets.
MomentsByColumn = dict[int, tuple[NDArray[Any], TargetMoments]]


@dataclass(frozen=True)
class Layout:
    """A table's summary, with all that was decided from it."""

    summary: TableSummary
    #: This reads a partition with the final schema, the labels and the unit of the weights.
    reader: PartitionReader
    schema: Schema
    #: This has the encoded value of each category, for the columns that were found to be ordered.
    category_values: dict[int, NDArray[np.floating]]
    #: No tree may split on these columns, which are missing in every row that is binned.
    ignored: frozenset[int] = frozenset()

    @classmethod
    def learn(cls, summary: TableSummary, dataset: Dataset, constrained: Collection[int]) -> Self:
        """Make the decisions. The `constrained` columns are ordered if they can be."""
        schema = summary.schema
        reader = replace(dataset.reader, schema=schema, labels=summary.labels)
        reader = replace(reader, unit=_choose_unit(summary, replace(dataset, reader=reader)))
        undecided = {
            index: encoding
            for index, encoding in schema.encodings.items()
            if isinstance(encoding, CategoricalEncoding) and encoding.is_undecided
        }
        find_moments = cache(partial(_find_moments, replace(dataset, reader=reader), [*undecided]))
        encodings, category_values = dict(schema.encodings), {}
        for index, categories in undecided.items():
            column = summary.columns[index]
            assert isinstance(column, CategorySummary)
            with schema.naming_column(index):
                encodings[index], values = choose_encoding(
                    categories,
                    partial(_count_rows, column, categories, reader.unit is None),
                    lambda index=index: find_moments()[index],  # type: ignore[misc]
                    is_constrained=index in constrained,
                )
            if values is not None:
                category_values[index] = values
        schema = replace(schema, encodings=encodings)
        names: list[int] = []
        if dataset.has_groups:
            dataset = replace(dataset, reader=replace(reader, schema=schema))
            find = partial(find_group_names, constrained=constrained)
            names = examine_sample(dataset, summary.sample_fraction, find) or []
            encodings |= dict.fromkeys(names, NumericEncoding("empty"))
            schema = replace(schema, encodings=encodings)
        return cls(
            summary, replace(reader, schema=schema), schema, category_values, frozenset(names)
        )

    def with_offset(self, column: int, schema: Schema) -> Self:
        """Return the layout in which a column, that `schema` reads as numbers, is the offset."""
        reader, ignored = replace(self.reader, schema=schema), self.ignored | {column}
        return replace(self, reader=reader, schema=schema, ignored=ignored)

    def find_outlier_size(self) -> float:
        """Return the size above which a row's weight is an outlier."""
        weights = self.summary.weights
        return np.inf if weights is None else weights.ceiling / (self.reader.unit or 1)

    def compute_class_weights(self, class_weight: Any) -> Floats | None:
        """Return the weight of each class, or None if classes are not weighted."""
        summary = self.summary
        if summary.labels is None or class_weight is None:
            return None
        sizes = self.reader.as_sizes(summary.target_weights)
        return class_factors(class_weight, summary.labels, summary.targets, sizes)

    def make_placeholder_data(self, class_weights: Floats | None) -> TrainingData:
        """Return training data that has the summary's targets and no values of X.

        It is enough to set up a loss and the settings of the trees.
        """
        summary, n_rows = self.summary, len(self.summary.targets)
        sizes = self.reader.as_sizes(summary.target_weights)
        if class_weights is not None:
            sizes = sizes * (class_weights > 0)
        weights = sizes if class_weights is None else sizes * class_weights
        table = DenseTable(n_rows, self.schema.n_columns)
        schema = self.schema.with_missing(np.flatnonzero(self.list_missing_columns()))
        return TrainingData(
            table, schema, summary.targets, summary.labels, sizes, weights, None, n_rows
        )

    def list_missing_columns(self) -> list[bool]:
        """Return whether each column may have missing values, once it is encoded."""
        has_missing = []
        for index, column in enumerate(self.summary.columns):
            assert column is not None
            is_sample = isinstance(column, CategorySummary) and column.threshold > 0
            has_strays = bool(np.isnan(self.category_values.get(index, 0)).any())
            has_missing.append(
                column.has_missing or is_sample or has_strays or index in self.ignored
            )
        return has_missing

    def choose_bins(self, max_bins: int, min_category_size: float) -> BinScheme:
        """Choose the bins of every column, which all the workers then use."""
        ranks, category_sizes = {}, [np.empty(0)]
        n_ranks = np.zeros(self.schema.n_columns, np.int32)
        for index, column in enumerate(self.summary.columns):
            encoding = self.schema.encodings.get(index)
            if isinstance(encoding, CategoricalEncoding):
                assert isinstance(column, CategorySummary)
                with self.schema.naming_column(index):
                    category_sizes.append(column.list_sizes(encoding))
            elif column and not column.is_empty and index not in self.ignored:
                values, weights = self._list_values(index)
                table = DenseTable(len(values), 1, values[:, None])
                ordered = np.full(1, -1, np.int32)
                sizes = self.reader.as_sizes(weights)
                ranks[index] = rank_table(table, ordered, ThreadPool(1), max_bins, sizes)
                n_ranks[index] = ranks[index].n_ranks[0]
        sizes = np.concatenate(category_sizes)
        sizes = self.reader.as_sizes(sizes) * (sizes > 0)
        scheme = lay_out_bins(self.schema.n_categories, n_ranks, sizes, min_category_size)
        for index, own in ranks.items():
            place_edges(own, scheme.bin_start[index:], scheme.edges)
        return scheme

    def _list_values(self, index: int) -> tuple[NDArray[Any], Floats]:
        """Return the encoded values that the summary has of an ordered column, with weights."""
        column, encoding = self.summary.columns[index], self.summary.schema.encodings.get(index)
        if isinstance(column, NumberSummary):
            return (encoding or PLAIN).encode(column.numbers), column.weights
        assert isinstance(column, CategorySummary) and isinstance(encoding, CategoricalEncoding)
        return self.category_values[index], column.list_stats(encoding)[0]


def _choose_unit(summary: TableSummary, dataset: Dataset) -> float | None:
    """Return the sample weight that has a size of 1, or None if the weights are counts."""
    is_from_group_by = partial(examine_sample, dataset, summary.sample_fraction, _is_group_by)
    if summary.weights is None or summary.weights.are_counts(is_from_group_by):
        return None
    return summary.weights.unit


def _is_group_by(data: TrainingData) -> bool:
    return is_group_by(data.table, data.targets)


def _count_rows(column: CategorySummary, encoding: CategoricalEncoding, are_counts: bool) -> Floats:
    sizes, counts = column.list_stats(encoding)
    return sizes if are_counts else counts


def _find_moments(dataset: Dataset, columns: list[int]) -> dict[int, TargetMoments]:
    """Return the moments of the target by category, for each of these columns."""
    summarise = partial(_summarise_target, columns, dataset.reader.unit is None)
    merged, schema = dataset.merge(dataset.map(summarise), _merge_moments), dataset.reader.schema
    assert merged is not None and schema is not None
    return {
        index: moments.pool(codes, schema.n_categories[index])
        for index, (codes, moments) in merged.items()
    }


def _summarise_target(columns: list[int], are_counts: bool, data: TrainingData) -> MomentsByColumn:
    assert isinstance(data.table, DenseTable)
    n_classes, found = data.labels.n_classes if data.labels else (), {}
    copies = data.sizes if are_counts else None
    for index in columns:
        codes, groups = np.unique(data.table.columns[index], return_inverse=True)
        found[index] = codes, TargetMoments.of(groups, len(codes), data.targets, n_classes, copies)
    return found


def _merge_moments(first: MomentsByColumn, second: MomentsByColumn) -> MomentsByColumn:
    merged = {}
    for index, (own_codes, own) in first.items():
        other_codes, other = second[index]
        codes, groups = np.unique(np.r_[own_codes, other_codes], return_inverse=True)
        both = replace(
            own,
            counts=np.r_[own.counts, other.counts],
            means=np.r_[own.means, other.means],
            squares=np.r_[own.squares, other.squares],
        )
        merged[index] = codes, both.pool(groups, len(codes))
    return merged
