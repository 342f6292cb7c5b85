"""Read the direction that ``monotonic_cst`` gives to each column."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.column_labels import column_locator
from treelearn._data.errors import InputError, show
from treelearn._data.schema import Schema


def find_constrained(monotonic_cst: Any, schema: Schema) -> set[int]:
    """Return the columns to which ``monotonic_cst`` gives a direction."""
    if monotonic_cst is None:
        return set()
    return set(np.flatnonzero(list_directions(monotonic_cst, schema)).tolist())


def list_directions(monotonic_cst: Any, schema: Schema) -> NDArray[np.int8]:
    """Return -1, 0 or 1 for each column, given a list of those or a dict by column."""
    if isinstance(monotonic_cst, Mapping):
        given, monotonic_cst = monotonic_cst, [0] * schema.n_columns
        locate = column_locator("monotonic_cst", schema.labels, schema.n_columns)
        for column, direction in given.items():
            monotonic_cst[locate(column)] = direction
    items = np.asarray(monotonic_cst, dtype=object)
    if items.shape != (schema.n_columns,) or any(item not in (-1, 0, 1) for item in items.tolist()):
        raise InputError(
            f"monotonic_cst must hold -1, 0 or 1 for each of the {schema.n_columns} columns. "
            f"Got {show(monotonic_cst)} instead."
        )
    return items.astype(np.int8)
