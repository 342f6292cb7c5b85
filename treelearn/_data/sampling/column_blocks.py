"""Read a dense or a sparse table in one layout, for statistics that NumPy computes by column."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from treelearn._data.table import SparseTable, Table

# A block of a dense table has about this many cells, so that it stays in the cache.
_BLOCK_CELLS = 2**14


@dataclass(frozen=True)
class ColumnBlock:
    """Some columns in the CSC layout, each led by an entry that stands for its absent cells."""

    n_rows: int
    columns: slice
    #: This is the position of each column's leading entry.
    starts: NDArray[np.intp]
    #: A leading entry has the row `n_rows`.
    rows: NDArray[np.intp]
    values: NDArray[np.float64]

    @cached_property
    def lengths(self) -> NDArray[np.intp]:
        return np.diff(self.starts, append=len(self.values))

    def count_cells(self) -> NDArray[np.float64]:
        """Return the number of cells that each entry stands for."""
        counts = np.ones(len(self.values))
        counts[self.starts] = self.n_rows + 1 - self.lengths
        return counts


def read_column_blocks(table: Table) -> Iterator[ColumnBlock]:
    """Yield all the columns of a table, in order. A sparse table is one block."""
    n_rows = table.n_rows
    if isinstance(table, SparseTable):
        entries = table.matrix.tocsc()
        starts = entries.indptr[:-1]
        rows = np.insert(entries.indices.astype(np.intp), starts, n_rows)
        values = np.insert(entries.data.astype(np.float64), starts, table.fill)
        yield ColumnBlock(n_rows, slice(None), starts + np.arange(len(starts)), rows, values)
        return
    width = max(_BLOCK_CELLS // n_rows, 1)
    for first in range(0, table.n_columns, width):
        columns = range(first, min(first + width, table.n_columns))
        values = np.concatenate([part for at in columns for part in ([0], table.column(at))])
        rows = np.tile(np.r_[n_rows, :n_rows], len(columns))
        starts = np.arange(len(columns)) * (n_rows + 1)
        yield ColumnBlock(n_rows, slice(first, columns.stop), starts, rows, values)
