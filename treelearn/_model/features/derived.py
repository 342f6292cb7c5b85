"""Columns that a model derives from the table's own, and appends to it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from treelearn._data.schema import Schema
from treelearn._data.table import Table
from treelearn._model.features.lookups import Floats, Lookup, PartReader

DerivedColumns = Lookup


def derive_columns(table: Table, lookups: Sequence[Lookup]) -> Table:
    """The table with the lookups' columns after its own."""
    if not lookups:
        return table
    reader = PartReader(table)
    return table.append([column for lookup in lookups for column in lookup.read(reader)])


def widen_schema(schema: Schema, lookups: Sequence[Lookup]) -> Schema:
    n_columns = schema.n_columns + sum(lookup.n_columns for lookup in lookups)
    return Schema(n_columns, None, schema.encodings) if lookups else schema


def list_sources(schema: Schema, lookups: Sequence[Lookup]) -> NDArray[np.int32]:
    """For each column, itself or the first categorical one that it is derived from."""
    sources = [np.arange(schema.n_columns)]
    for lookup in lookups:
        part = next(part for part in lookup.categories.parts if part.edges is None)
        sources.append(np.full(lookup.n_columns, part.column))
    return np.concatenate(sources).astype(np.int32)


def attribute_to_sources(amounts: Floats, lookups: Sequence[Lookup]) -> Floats:
    """Share each derived column's amount equally among the columns that it is made from."""
    start = len(amounts) - sum(lookup.n_columns for lookup in lookups)
    own = amounts[:start].copy()
    for lookup in lookups:
        columns, stop = lookup.categories.columns, start + lookup.n_columns
        own[columns] += amounts[start:stop].sum() / len(columns)
        start = stop
    return own
