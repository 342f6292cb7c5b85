"""A table as bin numbers, laid out for summing histograms and for partitioning rows."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from treelearn._data.identifiers import find_identifiers
from treelearn._data.limits import MAX_BINS, check_limit
from treelearn._data.ranks import starts_of
from treelearn._data.table import DenseTable, SparseTable, Table
from treelearn._data.training import TrainingData
from treelearn._grow.hist import binning
from treelearn._grow.hist.sampling import rank_sample
from treelearn._runtime.team import Team

_BYTE_VALUES = 256
# In updates of a panel: the cost of a listed entry, and of a row's list of uncertain length.
_ENTRY_COST, _LIST_COST = 3, 8


@dataclass(frozen=True, slots=True)
class BinScheme:
    """Column ``j`` has ``n_bins[j]`` bins for known values, and then one for missing.

    Attributes
    ----------
    bin_start
        Where each column's bins start in a histogram.
    edges
        Each numeric bin's highest value, or each categorical bin's level. A categorical column's
        bin 0 holds the levels that are too rare to learn from.
    bin_of_level, level_start
        The inverse, for categorical columns.
    """

    n_levels: NDArray[np.int32]
    n_bins: NDArray[np.int32]
    bin_start: NDArray[np.int64]
    edges: NDArray[np.float64]
    bin_of_level: NDArray[np.uint32]
    level_start: NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class BinnedTable:
    """Each column is either in a panel or listed.

    Attributes
    ----------
    panels, panel_columns
        Columns whose bins fit a byte, row by row, in panels of up to 32 columns.
    row_start, listed
        The others as a CSR array of positions in a histogram.
    common
        Per listed column, the bin of the rows that have no entry. Otherwise -1.
    codes, code_start
        A dense table column by column, in one byte a row, or in four if the bins need it.
    """

    n_rows: int
    scheme: BinScheme
    panels: NDArray[np.uint8]
    panel_columns: NDArray[np.int32]
    row_start: NDArray[np.int64] | None
    listed: NDArray[np.uint32] | None
    common: NDArray[np.int32]
    codes: NDArray[np.uint8] | None
    code_start: NDArray[np.int64] | None


def bin_table(data: TrainingData, max_bins: int, min_level_size: float, team: Team) -> BinnedTable:
    table = data.table
    if isinstance(table, SparseTable):
        table = replace(table, matrix=table.matrix.tocsr())
    scheme = _choose_bins(replace(data, table=table), max_bins, min_level_size, team)
    if isinstance(table, DenseTable):
        return _lay_out_dense(table, scheme, team)
    listed, common = binning.code_entries(scheme, table, team)
    row_start, nothing = table.matrix.indptr.astype(np.int64), np.empty(0, np.int32)
    return BinnedTable(
        table.n_rows, scheme, nothing.view(np.uint8), nothing, row_start, listed, common, None, None
    )


def _choose_bins(data: TrainingData, max_bins: int, min_level_size: float, team: Team) -> BinScheme:
    table, n_levels = data.table, data.schema.n_levels
    level_start = starts_of(np.maximum(n_levels, 0))
    level_sizes = _sum_levels(table, n_levels, level_start, data.sizes)
    # One heavy row is no evidence about its identifier.
    for column in [] if data.sizes is None else find_identifiers(data):
        codes = table.column(column)
        n_rows = np.bincount(codes[codes >= 0].astype(np.intp), minlength=n_levels[column])
        level_sizes[level_start[column] : level_start[column + 1]] = n_rows
    is_kept = level_sizes >= min_level_size
    n_kept_before = starts_of(is_kept)
    column_of_level = np.arange(table.n_columns).repeat(np.diff(level_start))
    bin_of_level = is_kept * (n_kept_before[1:] - n_kept_before[level_start[column_of_level]])

    ranks = rank_sample(data, max_bins, team)
    n_bins = np.where(
        n_levels < 0, np.maximum(ranks.n_ranks, 1), 1 + np.diff(n_kept_before[level_start])
    ).astype(np.int32)
    bin_start = starts_of(n_bins + 1)
    check_limit(bin_start[-1], MAX_BINS, "X", "bins")
    edges = np.full(bin_start[-1], np.inf)
    binning.place_edges(ranks, bin_start, edges)
    levels = np.arange(len(is_kept)) - level_start[column_of_level]
    edges[(bin_start[column_of_level] + bin_of_level)[is_kept]] = levels[is_kept]
    return BinScheme(
        n_levels,
        n_bins,
        bin_start,
        edges,
        bin_of_level.astype(np.uint32),
        level_start,
    )


def _sum_levels(
    table: Table,
    n_levels: NDArray[np.int32],
    level_start: NDArray[np.int64],
    sizes: NDArray[np.float64] | None,
) -> NDArray[np.float64]:
    """The size of each level of each categorical column."""
    sums, columns = np.zeros(level_start[-1]), np.flatnonzero(n_levels > 0)
    if isinstance(table, DenseTable):
        for column in columns.tolist():
            counts = np.bincount(table.columns[column] + 1, sizes, n_levels[column] + 1)
            sums[level_start[column] : level_start[column + 1]] = counts[1:]
    elif len(columns):
        sizes = np.ones(table.n_rows) if sizes is None else sizes
        entries, fill = table.matrix[:, columns].tocoo(), table.fill[columns]
        absent = sizes.sum() - np.bincount(entries.col, sizes[entries.row], len(columns))
        places = np.r_[
            level_start[columns][entries.col] + entries.data, level_start[columns] + fill
        ]
        is_known = ~np.isnan(places)
        np.add.at(sums, places[is_known].astype(int), np.r_[sizes[entries.row], absent][is_known])
    return sums


def _lay_out_dense(table: DenseTable, scheme: BinScheme, team: Team) -> BinnedTable:
    n_rows, is_wide = table.n_rows, scheme.n_bins >= _BYTE_VALUES
    code_start = starts_of(np.where(is_wide, 4 * n_rows, (n_rows + 3) // 4 * 4))
    codes = np.empty(code_start[-1], np.uint8)
    common, uncommon_share = binning.code_columns(scheme, table, codes, code_start, team)
    # A column that is nearly all one bin is quicker to sum from a list of its other rows.
    saving = np.where(is_wide, 0, np.maximum(1 - _ENTRY_COST * uncommon_share, 0))
    is_listed = is_wide | ((saving > 0.5) & (saving.sum() > _LIST_COST))
    common = np.where(is_listed, common, np.int32(-1))
    panel_columns = np.flatnonzero(~is_listed).astype(np.int32)
    panels = binning.pack_panels(codes, code_start[panel_columns], n_rows, team)
    row_start, listed = None, None
    if is_listed.any():
        row_start, listed = binning.list_rows(scheme, codes, code_start, common, n_rows)
    return BinnedTable(
        n_rows, scheme, panels, panel_columns, row_start, listed, common, codes, code_start
    )
