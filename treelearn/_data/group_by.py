"""Recognise a table that a group-by has made, in which whole-number weights count rows.

The *keys* of such a table are its columns, and its targets too if they have few values. A target
with many values is taken for an aggregate, such as each group's mean.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.sampling.fingerprints import add_targets, fingerprint_cells
from treelearn._data.table import SparseTable, Table

# This many values are few in a table of any size.
_FEW_VALUES = 32
# A key may have more values than that, up to this number per row, if the rows hold at least this
# fraction of all the combinations of the keys' values.
_MAX_VALUES_PER_ROW, _MIN_FILLED_FRACTION = 0.75, 0.1


def is_group_by(table: Table, targets: NDArray[Any]) -> bool:
    """Return whether each key has few values, and no two rows are alike in their keys."""
    n_rows, n_values = table.n_rows, []
    for count in _count_values(table):
        if count > _FEW_VALUES and not has_few_values([count], n_rows):
            return False
        n_values.append(count)
    fingerprints = fingerprint_cells(table, np.arange(table.n_columns, dtype=np.int32))
    with_targets = n_values + [len(np.unique(output)) for output in targets.T]
    if has_few_values(with_targets, n_rows):
        fingerprints = add_targets(fingerprints, targets)
    return has_few_values(n_values, n_rows) and bool(np.diff(np.sort(fingerprints)).all())


def has_few_values(n_values: list[int], n_rows: int) -> bool:
    """Return whether keys with these numbers of distinct values suit a group-by of `n_rows`."""
    if max(n_values) <= _FEW_VALUES:
        return True
    fills_combinations = np.log(n_values).sum() <= np.log(n_rows / _MIN_FILLED_FRACTION)
    return max(n_values) <= _MAX_VALUES_PER_ROW * n_rows and bool(fills_combinations)


def _count_values(table: Table) -> Iterator[int]:
    """Yield the number of distinct values in each column. A missing value counts as one."""
    if not isinstance(table, SparseTable):
        yield from (len(np.unique(table.column(index))) for index in range(table.n_columns))
        return
    entries = table.matrix.tocoo()
    with_absent = np.flatnonzero(np.bincount(entries.col, minlength=table.n_columns) < table.n_rows)
    columns, values = np.r_[entries.col, with_absent], np.r_[entries.data, table.fill[with_absent]]
    distinct, codes = np.unique(values, return_inverse=True)
    pairs = np.unique(columns.astype(np.int64) * len(distinct) + codes)
    yield from np.bincount(pairs // len(distinct)).tolist()
