"""Columns as small integers in the order of their values, which is all that split search needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from treelearn._data.ranks.ranking import fill_ranks
from treelearn._data.table import SparseTable, Table
from treelearn._runtime.thread_pool import ThreadPool

# Ranks that take fewer bytes than this stay in the cache, and so need no copy by row.
_CACHED_BYTES = 1 << 21
# The copy by row is transposed in blocks of this many rows.
_COPIED_ROWS = 4096


@dataclass(frozen=True, slots=True)
class Ranks:
    """The rank of every cell of a table.

    The ranks of column ``j`` run from 0, and a missing cell has the rank ``n_ranks[j]``. The rank
    of a category is its code. If a column is binned, its ranks are its bins.

    Attributes
    ----------
    n_categories
        Each column's number of categories, or -1 if it is numeric.
    codes, code_start, code_width
        The ranks of a dense table. Column ``j`` starts at byte ``code_start[j]`` of ``codes``,
        and has ``code_width[j]`` bytes per row.
    by_row
        The ranks of a sparse table, as a CSR array. It is None for a dense table.
    codes_by_row
        An optional second copy of a dense table's ranks, of shape (n_rows, n_columns).
    sorted_keys
        For some columns, optionally, the (rank, row) keys of all rows in order, followed by one
        element of padding.
    common
        The rank of a sparse column's absent entries, or the rank that most rows of a dense column
        have. It is -1 if there is none.
    lowest, highest, value_start
        Rank ``r`` of numeric column ``j`` covers the values from ``lowest[value_start[j] + r]`` to
        the same element of ``highest``. Without bins the two are one array.
    """

    n_rows: int
    n_categories: NDArray[np.int32]
    n_ranks: NDArray[np.int32]
    common: NDArray[np.int32]
    codes: NDArray[np.uint8]
    code_start: NDArray[np.int64]
    code_width: NDArray[np.uint8]
    value_start: NDArray[np.int64]
    lowest: NDArray[np.float64]
    highest: NDArray[np.float64]
    by_row: Any = None
    codes_by_row: NDArray[np.unsignedinteger] | None = None
    sorted_keys: Mapping[int, NDArray[np.uint64]] | None = None

    def dense_codes(self, column: int) -> NDArray[np.unsignedinteger]:
        """Return a view of one column's ranks in a dense table."""
        start, width = self.code_start[column], int(self.code_width[column])
        return self.codes[start : start + width * self.n_rows].view(f"u{width}")


def starts_of(lengths: NDArray[np.integer | np.bool_]) -> NDArray[np.int64]:
    """Return where each of several consecutive runs starts, and then where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=starts[1:])
    return starts


def rank_table(
    table: Table,
    n_categories: NDArray[np.int32],
    thread_pool: ThreadPool,
    max_bins: int | None = None,
    weights: NDArray[np.float64] | None = None,
    *,
    refines_tails: bool = False,
) -> Ranks:
    """Rank every column. With `max_bins`, merge numeric ranks into bins of about equal weight.

    A likely sentinel, such as -999, gets a bin of its own however rare it is.

    `refines_tails` makes the bins finer toward either end. It is meant for unweighted rows.
    """
    n_columns = table.n_columns
    max_ranks = min(max_bins or table.n_rows, table.n_rows)
    if isinstance(table, SparseTable):
        table = replace(table, matrix=table.matrix.tocsc())
        n_stored = np.diff(table.matrix.indptr).astype(np.int64)
        n_bytes, n_values = 4 * n_stored, np.minimum(n_stored + 1, max_ranks)
    else:
        # Leave room for the widest codes that can occur. Pages that stay untouched cost nothing.
        width = np.min_scalar_type(max(max_ranks, n_categories.max())).itemsize
        n_bytes = np.full(n_columns, (table.n_rows * width + 3) // 4 * 4)
        n_values = np.full(n_columns, max_ranks)
    code_start, value_start = starts_of(n_bytes), starts_of(n_values * (n_categories < 0))
    lowest = np.empty(value_start[-1])
    ranks = Ranks(
        n_rows=table.n_rows,
        n_categories=n_categories,
        n_ranks=np.empty(n_columns, np.int32),
        common=np.empty(n_columns, np.int32),
        codes=np.empty(code_start[-1], np.uint8),
        code_start=code_start,
        code_width=np.empty(n_columns, np.uint8),
        value_start=value_start,
        lowest=lowest,
        highest=lowest if max_bins is None else np.empty_like(lowest),
    )
    fill_ranks(ranks, table, weights, max_ranks, refines_tails, thread_pool)
    if not isinstance(table, SparseTable):
        return ranks
    pattern = table.matrix
    by_column = csc_array(
        (ranks.codes.view(np.uint32), pattern.indices, pattern.indptr), shape=pattern.shape
    )
    return replace(ranks, by_row=by_column.tocsr(), codes=np.empty(0, np.uint8))


def with_codes_by_row(ranks: Ranks) -> Ranks:
    """Return the ranks with `codes_by_row`, if the table is dense and too large for the cache."""
    n_columns, width = len(ranks.n_ranks), int(ranks.code_width.max())
    if ranks.by_row is not None or ranks.n_rows * int(ranks.code_width.sum()) < _CACHED_BYTES:
        return ranks
    by_row = np.empty((ranks.n_rows, n_columns), f"u{width}")
    columns = [ranks.dense_codes(column) for column in range(n_columns)]
    for start in range(0, ranks.n_rows, _COPIED_ROWS):
        block = slice(start, start + _COPIED_ROWS)
        by_row[block] = np.array([codes[block] for codes in columns]).T
    return replace(ranks, codes_by_row=by_row)


def with_sorted_keys(ranks: Ranks) -> Ranks:
    """Return the ranks with `sorted_keys` for each dense numeric column of 256 ranks or more.

    Stumps that are fitted to the same rows then need not sort them again. AdaBoost fits 50 stumps
    to 20,000 rows of 10 columns 1.3 times as fast as without these keys.
    """
    if ranks.by_row is not None:
        return ranks
    rows, keys = np.arange(ranks.n_rows, dtype=np.uint64), {}
    for column in np.flatnonzero((ranks.n_categories < 0) & (ranks.code_width > 1)).tolist():
        keys[column] = np.zeros(ranks.n_rows + 1, np.uint64)
        keys[column][:-1] = np.sort(ranks.dense_codes(column).astype(np.uint64) << 32 | rows)
    return replace(ranks, sorted_keys=keys)


def find_varying(ranks: Ranks, table: Table) -> NDArray[np.bool_]:
    """Return a mask of the columns that have two ranks or more, or one rank and missing cells."""
    is_constant = ranks.n_ranks == 1
    return (ranks.n_ranks > 1) | (is_constant.any() and is_constant & table.find_missing_columns())


def merge_ranks(ranks: Ranks, cuts: Mapping[int, Sequence[int]]) -> Ranks:
    """Merge the ranks of some numeric columns into bins, overwriting the arrays of `ranks`.

    `cuts` gives, for each such column, the last rank of every bin but the highest. For the other
    columns, the result's `highest` is undefined and must not be read.
    """
    highest = np.empty_like(ranks.lowest) if ranks.highest is ranks.lowest else ranks.highest
    by_column = None if ranks.by_row is None else ranks.by_row.tocsc()
    for column, column_cuts in cuts.items():
        start, n_ranks = ranks.value_start[column], ranks.n_ranks[column]
        last_ranks = np.array([*column_cuts, n_ranks - 1])
        highest[start : start + len(last_ranks)] = ranks.highest[start + last_ranks]
        ranks.lowest[start + 1 : start + len(last_ranks)] = ranks.lowest[
            start + last_ranks[:-1] + 1
        ]
        bin_of_rank = np.arange(len(last_ranks) + 1).repeat(
            np.diff(last_ranks, prepend=-1, append=n_ranks)
        )
        if by_column is None:
            codes = ranks.dense_codes(column)
        else:
            codes = by_column.data[by_column.indptr[column] : by_column.indptr[column + 1]]
        codes[:] = bin_of_rank.astype(codes.dtype).take(codes)
        ranks.n_ranks[column] = len(last_ranks)
        if ranks.common[column] >= 0:
            ranks.common[column] = bin_of_rank[ranks.common[column]]
    return replace(ranks, highest=highest, by_row=None if by_column is None else by_column.tocsr())
