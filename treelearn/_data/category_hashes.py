"""Read a column of categories as their hashes, which are all that a CatBoost model stores."""

import numpy as np
from numpy.typing import NDArray

from treelearn._data.city_hash import hash_integers, hash_texts
from treelearn._data.errors import InputError
from treelearn._data.readers.columns import Numbers
from treelearn._data.readers.scalars import KIND_DESCRIPTIONS, DictionaryValues


def hash_cells(cells: Numbers | DictionaryValues) -> NDArray[np.float64]:
    """Return the hash of each cell, with NaN for missing. A whole number counts as its digits."""
    if isinstance(cells, Numbers):
        return hash_numbers(cells)
    hashes = np.r_[hash_texts(cells.texts), hash_numbers(cells.numbers), np.nan]
    n_texts = len(cells.texts)
    return hashes.take(cells.recode_rows(np.arange(n_texts), np.arange(n_texts, len(hashes) - 1)))


def hash_numbers(column: Numbers) -> NDArray[np.float64]:
    """Return the hash of each whole number, with NaN for missing. Refuse any other value."""
    if column.is_empty():
        return np.full(len(column.values), np.nan)
    is_missing = np.isnan(column.values)
    values = np.where(is_missing, 0, column.values)
    is_whole = (values == np.floor(values)) & (values >= -(2.0**63)) & (values <= 2.0**64)
    if (found := KIND_DESCRIPTIONS[column.kind]) != "numbers" or not is_whole.all():
        found = f"the number {values[is_whole.argmin()]:g}" if found == "numbers" else found
        raise InputError(f"CatBoost's categories are texts or whole numbers, but it holds {found}.")
    residuals = np.where(is_missing, 0, 0 if column.residuals is None else column.residuals)
    is_large = values >= 2.0**63
    hashes = hash_integers(
        np.where(is_large, 0, values).astype(np.int64) + residuals.astype(np.int64)
    )
    # Only a uint64 holds these, so Python writes their digits.
    large = zip(values[is_large].tolist(), residuals[is_large].tolist(), strict=True)
    hashes[is_large] = hash_texts([str(int(value) + int(rest)) for value, rest in large])
    return np.where(is_missing, np.nan, hashes)
