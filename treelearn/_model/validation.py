"""Helpers for checking the parts of a model that came from a file."""

from typing import Any

import numpy as np

from treelearn._data.encodings import CategoricalEncoding
from treelearn._data.schema import Schema


def require(is_sound: Any, what: str) -> None:
    """Raise a ValueError that names `what`, unless every element of `is_sound` is true."""
    if not np.all(is_sound):
        raise ValueError(f"there is a fault in {what}")


def is_array(array: Any, dtypes: str, *shape: int | None) -> bool:
    """Return whether this is an array of one of some space-separated dtypes, and of this shape.

    An axis whose length is given as None may have any length.
    """
    return (
        isinstance(array, np.ndarray)
        and any(array.dtype == dtype for dtype in dtypes.split())
        and array.ndim == len(shape)
        and all(due in (None, side) for due, side in zip(shape, array.shape, strict=True))
    )


def is_integer_in(value: Any, start: int, stop: float) -> bool:
    """Return whether this is an integer with ``start <= value < stop``."""
    return isinstance(value, int | np.integer) and start <= int(value) < stop


def count_categories(schema: Schema, columns: Any) -> Any:
    """Return the number of categories of each of `columns`, or -1 where it is not categorical.

    Unlike `Schema.n_categories`, this accepts any index and allocates nothing in proportion to the
    number of columns, which a damaged file may overstate.
    """
    known = sorted(
        (index, encoding.n_codes)
        for index, encoding in schema.encodings.items()
        if isinstance(encoding, CategoricalEncoding)
    )
    indices, counts = np.array([*known, (2**62, -1)]).T
    found = indices.searchsorted(columns)
    return np.where(indices[found] == columns, counts[found], -1)
