"""A table as kernels read it: numbers and category codes, in the user's memory where possible."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack


@dataclass(frozen=True, slots=True)
class DenseTable:
    """Columns of float32 or float64 (NaN is missing), or of int32 category codes (-1 is missing).

    Column ``j`` is ``columns[j]`` if that exists, and ``matrix[:, j]`` if not. Arrays are
    aligned and in native byte order, and may be strided and read-only.

    A column of free text is also in ``texts``, as strings, with an empty one for a missing cell.
    """

    n_rows: int
    n_columns: int
    matrix: NDArray[np.floating] | None = None
    columns: Mapping[int, NDArray[Any]] = field(default_factory=dict)
    texts: Mapping[int, NDArray[np.object_]] = field(default_factory=dict)

    @property
    def n_cells(self) -> int:
        return self.n_rows * self.n_columns

    def column(self, index: int) -> NDArray[np.float64]:
        """Return a float64 copy of one column, with NaN for missing."""
        cells = self._cells(index)
        values = cells.astype(np.float64)
        if cells.dtype.kind == "i":
            values[cells < 0] = np.nan
        return values

    def find_missing_columns(self) -> NDArray[np.bool_]:
        """Return a mask of the columns that have a missing cell."""
        has_missing = np.zeros(self.n_columns, bool)
        # Every fit asks this, and one minimum is far quicker to find than one for each column.
        if self.matrix is not None and np.isnan(self.matrix.min(initial=0)):
            has_missing[: self.matrix.shape[1]] = np.isnan(self.matrix.min(axis=0))
        for index, cells in self.columns.items():
            has_missing[index] = (
                cells.min() < 0 if cells.dtype.kind == "i" else np.isnan(cells.min())
            )
        return has_missing

    def shuffle(self, index: int, order: NDArray[np.integer]) -> Self:
        """Return a table in which the cells of one column are permuted by `order`."""
        texts = {at: cells[order] if at == index else cells for at, cells in self.texts.items()}
        columns = {**self.columns, index: self._cells(index)[order]}
        return replace(self, columns=columns, texts=texts)

    def append(self, columns: Iterable[NDArray[np.floating]]) -> Self:
        """Return a table that has the given columns after those of this one."""
        more = dict(enumerate(map(np.ascontiguousarray, columns), self.n_columns))
        return replace(self, n_columns=self.n_columns + len(more), columns={**self.columns, **more})

    def _cells(self, index: int) -> NDArray[Any]:
        if index in self.columns or self.matrix is None:
            return self.columns[index]
        return self.matrix[:, index]

    def take(self, rows: NDArray[np.integer]) -> Self:
        return replace(
            self,
            n_rows=len(rows),
            matrix=None if self.matrix is None else self.matrix.take(rows, axis=0),
            columns={index: column[rows] for index, column in self.columns.items()},
            texts={index: cells[rows] for index, cells in self.texts.items()},
        )


@dataclass(frozen=True)
class SparseTable:
    """A CSR or CSC array of float32 or float64, with valid, sorted and distinct indices.

    An absent entry of column ``j`` stands for ``fill[j]``, which is normally 0. In a column that
    the schema has recoded, the entries hold codes as floats (NaN is missing), and ``fill[j]`` is
    the code of the value 0.
    """

    matrix: Any
    fill: NDArray[np.float64]

    @property
    def n_rows(self) -> int:
        return self.matrix.shape[0]

    @property
    def n_columns(self) -> int:
        return self.matrix.shape[1]

    @property
    def n_cells(self) -> int:
        """Return a measure of the work of one pass: the stored entries, plus one per row."""
        return self.matrix.nnz + self.n_rows

    def column(self, index: int) -> NDArray[np.float64]:
        """Return a dense float64 copy of one column, with NaN for missing."""
        entries, values = self._by_column, np.full(self.n_rows, self.fill[index])
        stored = slice(entries.indptr[index], entries.indptr[index + 1])
        values[entries.indices[stored]] = entries.data[stored]
        return values

    def find_missing_columns(self) -> NDArray[np.bool_]:
        """Return a mask of the columns that have a missing cell."""
        if not np.isnan([self.fill.min(), self.matrix.data.min(initial=0)]).any():
            return np.zeros(self.n_columns, bool)
        entries = self._by_column
        has_missing = (np.diff(entries.indptr) < self.n_rows) & np.isnan(self.fill)
        missing_entries = np.flatnonzero(np.isnan(entries.data))
        has_missing[entries.indptr.searchsorted(missing_entries, "right") - 1] = True
        return has_missing

    def shuffle(self, index: int, order: NDArray[np.integer]) -> Self:
        """Return a table in which the cells of one column are permuted by `order`."""
        entries = self._by_column.copy()
        stored = slice(entries.indptr[index], entries.indptr[index + 1])
        entries.indices[stored] = order.argsort()[entries.indices[stored]]
        return replace(self, matrix=entries.tocsr())

    def append(self, columns: Iterable[NDArray[np.floating]]) -> Self:
        """Return a table that has the given columns after those of this one."""
        numbers = np.column_stack(list(columns))
        matrix = hstack([self.matrix.tocsr(), csr_array(numbers)], format="csr")
        return replace(self, matrix=matrix, fill=np.pad(self.fill, (0, numbers.shape[1])))

    @cached_property
    def _by_column(self) -> Any:
        return self.matrix.tocsc()

    def take(self, rows: NDArray[np.integer]) -> Self:
        return replace(self, matrix=self.matrix.tocsr()[rows])


Table = DenseTable | SparseTable
