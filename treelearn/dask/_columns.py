"""Summarise one column of a partition, and merge such summaries into one for the whole table.

A summary has a bounded size, however many rows it describes. Nothing is decided about text here,
since one partition may not be typical of its column.
"""

from dataclasses import replace
from typing import Any

from treelearn._data.encodings import PLAIN, CategoricalEncoding
from treelearn._data.errors import InputError
from treelearn._data.readers.columns import CodedColumn, Numbers
from treelearn._data.readers.scalars import KIND_DESCRIPTIONS, infer_cell_types
from treelearn._data.readers.sources import Source
from treelearn._data.table import DenseTable
from treelearn._data.training import TrainingData
from treelearn.dask._categories import CategorySummary, list_declared_order
from treelearn.dask._numbers import NumberSummary

#: None stands for a *mixed* column, which has only numbers in some partitions and text in others.
#: It has to be summarised again, with its numbers as categories.
ColumnSummary = NumberSummary | CategorySummary | None


def summarise_column(
    source: Source, data: TrainingData, index: int, n_points: int, *, is_mixed: bool
) -> ColumnSummary:
    """Summarise a column of `data`, which is what a partition's own schema made of `source`."""
    encoding = data.schema.encodings.get(index, PLAIN)
    if isinstance(encoding, CategoricalEncoding):
        assert isinstance(data.table, DenseTable)
        order = None
        if encoding.declared_order is not None:
            column = source.column(index)
            assert isinstance(column, CodedColumn)
            order = list_declared_order(column)
        return CategorySummary.of(encoding, data.table.columns[index], data.weights, order)
    # The encoded cells would lack the digits that float64 rounds off.
    cells = infer_cell_types(source.column(index))
    assert isinstance(cells, Numbers)
    if is_mixed:
        encoding = replace(CategoricalEncoding.learn(cells), is_undecided=True)
        return CategorySummary.of(encoding, encoding.encode(cells), data.weights)
    return NumberSummary.of(replace(cells, kind=encoding.kind), data.weights, n_points)


def merge_columns(first: Any, second: Any) -> ColumnSummary:
    """Merge two summaries of a column, and raise if their values cannot be compared.

    A summary in which every value is missing is compatible with any type.
    """
    if first is None or second is None:
        return None
    if first.is_empty or second.is_empty:
        return replace(second if first.is_empty else first, has_missing=True)
    kinds = {first.kind, second.kind} - {"empty"}
    if len({KIND_DESCRIPTIONS[kind] for kind in kinds}) > 1:
        raise InputError(
            f"It holds {KIND_DESCRIPTIONS[first.kind]} in one partition and "
            f"{KIND_DESCRIPTIONS[second.kind]} in another. Convert it to one type."
        )
    if type(first) is not type(second):
        return None
    # The later name in the alphabet is the wider kind: numbers over booleans, datetimes over dates.
    kind, zone = max(kinds, default="empty"), first.time_zone or second.time_zone
    has_missing = first.has_missing or second.has_missing
    return replace(first.merge(second), kind=kind, time_zone=zone, has_missing=has_missing)
