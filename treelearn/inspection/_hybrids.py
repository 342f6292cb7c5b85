"""Compute the tested columns of hybrid rows.

A *hybrid* takes a coalition of features from an explained row, and the others from a background
row. The results have the shape (n_rows, n_coalitions, n_background_rows), where the coalitions are
those of the column's own features, in the order of `list_coalitions`.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from treelearn._data.table import DenseTable, Table
from treelearn._model.features.derived import DerivedColumns, Floats, derive_columns, list_derived
from treelearn.inspection._features import Features

#: The hybrids that are made at once have about this many cells.
MAX_HYBRID_CELLS = 2_000_000


def list_coalitions(n_features: int) -> NDArray[np.bool_]:
    """Return a mask of the features of each coalition, whose number has a bit for each of them."""
    return (np.arange(2**n_features)[:, None] >> np.arange(n_features) & 1).astype(bool)


def compute_all_columns(features: Features, table: Table, background: Table) -> Iterator[Floats]:
    """Yield the values of each tested column, for every coalition."""
    joint, derived = compute_joint_columns(features, table, background), features.model.derived
    table, background = derive_columns(table, derived), derive_columns(background, derived)
    for column in features.columns.tolist():
        empty, full = np.broadcast_arrays(
            background.column(column), table.column(column)[:, None, None]
        )
        yield np.hstack([empty, joint.get(column, empty[:, :0]), full])


def compute_joint_columns(features: Features, table: Table, background: Table) -> dict[int, Floats]:
    """Return each tested column of several features, without the empty and the full coalition."""
    model, columns, computed = features.model, {}, {}
    derived = list_derived(model.derived)
    for column, own in zip(features.columns.tolist(), features.of_column, strict=True):
        if len(own) > 1:
            each, index = derived[column - model.schema.n_columns]
            if id(each) not in computed:
                computed[id(each)] = _transform_hybrids(each, table, background)
            columns[column] = computed[id(each)][index]
    return columns


def _transform_hybrids(derived: DerivedColumns, table: Table, background: Table) -> Floats:
    """Return the values of each of the columns that one object derives."""
    is_known = list_coalitions(len(derived.sources))[1:-1]
    shape = table.n_rows, len(is_known), background.n_rows
    own_texts, other_texts = (getattr(each, "texts", {}) for each in (table, background))
    columns, texts = {}, {}
    for source, mask in zip(derived.sources, is_known.T[:, :, None], strict=True):
        cells = table.column(source)[:, None, None]
        columns[source] = np.where(mask, cells, background.column(source)).ravel()
        if source in own_texts:
            words = own_texts[source][:, None, None]
            texts[source] = np.where(mask, words, other_texts[source]).ravel()
    hybrids = DenseTable(math.prod(shape), table.n_columns, None, columns, texts)
    found = next(derived.transform_each([derived], hybrids))
    return np.array(found, np.float64).reshape(-1, *shape)
