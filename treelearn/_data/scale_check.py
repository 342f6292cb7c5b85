"""Recognise validation rows that have not passed through the same transformers as training rows.

Drift moves a column by about its own range, and seldom moves most columns at once. A scaler that
only one of the two tables has passed through changes the location or the spread of nearly every
numeric column by far more.
"""

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import PLAIN
from treelearn._data.schema import Schema
from treelearn._data.table import Table

# This many rows and columns, spread evenly over the table, are enough to tell.
_MAX_ROWS, _MAX_COLUMNS = 2000, 50
# A column is on another scale if its median has moved by this many times its training range, or
# if its spread has changed by this factor.
_MAX_SHIFT, _MAX_SPREAD_FACTOR = 3, 5
# A column needs this many distinct values to have a scale, and this many to have a spread.
_MIN_VALUES, _MIN_SPREAD_VALUES = 3, 10


def check_same_scale(training: Table, validation: Table, schema: Schema) -> None:
    """Raise a ValueError if half or more of the numeric columns are on another scale in X_val."""
    training, validation = _sample_rows(training), _sample_rows(validation)
    n_compared, rescaled = 0, []
    for index in spread_evenly(schema.n_columns, _MAX_COLUMNS).tolist():
        if schema.encodings.get(index, PLAIN).kind != "number" or schema.n_categories[index] >= 0:
            continue
        known, given = (_finite(table.column(index)) for table in (training, validation))
        if len(np.unique(known)) >= _MIN_VALUES and given.any():
            n_compared += 1
            if _is_rescaled(known, given):
                rescaled.append((index, known, given))
    if 2 * len(rescaled) >= n_compared and len(rescaled) >= min(n_compared, 2) > 0:
        index, known, given = rescaled[0]
        raise ValueError(
            f"Half or more of the numeric columns are on another scale than in X. Column "
            f"{schema.column_label(index)} runs from {known.min():.3g} to {known.max():.3g} in X, "
            f"but from {given.min():.3g} to {given.max():.3g} here. Pass X_val through the same "
            "transformers as X. In a Pipeline, transform_input=['X_val'] does that."
        )


def _is_rescaled(known: NDArray[np.float64], given: NDArray[np.float64]) -> bool:
    """Compare the distinct values, so that a column that is mostly zero still has a spread."""
    with np.errstate(all="ignore"):
        is_standardized = abs(known.mean()) < 0.2 and abs(known.std() - 1) < 0.2
        known, given = np.unique(known), np.unique(given)
        (low, center, high), ends = (np.quantile(each, [0.1, 0.5, 0.9]) for each in (known, given))
        span = known[-1] - known[0]
        is_scaled = is_standardized or np.abs(known).max() <= 1
        if not is_scaled and high <= given[0] <= known[-1] + span / 10:
            # The column goes on from where the training rows ended, as one that grows would.
            return False
        if abs(ends[1] - center) > _MAX_SHIFT * span:
            return True
        if len(given) < _MIN_SPREAD_VALUES:
            return False
        factor = (ends[2] - ends[0]) / (high - low)
    # A short period of later rows is narrow too. A narrow column therefore counts only if it lies
    # in the middle of one that was standardized.
    is_narrow = factor < 1 / _MAX_SPREAD_FACTOR and is_standardized and low < ends[1] < high
    return bool(factor > _MAX_SPREAD_FACTOR or is_narrow)


def _sample_rows(table: Table) -> Table:
    return table.take(spread_evenly(table.n_rows, _MAX_ROWS))


def spread_evenly(n_items: int, n_wanted: int) -> NDArray[np.intp]:
    """Return up to `n_wanted` positions at equal distances among `n_items`."""
    return np.linspace(0, n_items - 1, min(n_items, n_wanted)).astype(np.intp)


def _finite(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return values[np.isfinite(values)]
