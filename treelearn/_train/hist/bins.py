"""A table as bin numbers, laid out for summing histograms and for partitioning rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from treelearn._data.identifiers import find_identifiers
from treelearn._data.limits import MAX_BINS, check_limit
from treelearn._data.ranks.ranks import Ranks, rank_table, starts_of
from treelearn._data.table import DenseTable, SparseTable, Table
from treelearn._data.training import TrainingData
from treelearn._runtime.thread_pool import ThreadPool
from treelearn._train.hist import binning
from treelearn._train.hist.bundles import ENTRY_COST, Bundles, Listing, bundle_columns
from treelearn._train.hist.sampling import rank_sample

_BYTE_VALUES = 256
# The cost of a row's list of uncertain length, in updates of a panel.
_LIST_COST = 8
MIN_IDENTIFIER_ROWS = 10


@dataclass(frozen=True, slots=True)
class BinScheme:
    """Column ``j`` has ``n_bins[j]`` bins for known values, and then one for missing.

    Attributes
    ----------
    bin_start
        Where each column's bins start in a histogram.
    edges
        Each numeric bin's highest value, or each categorical bin's category. A categorical column's
        bin 0 holds the categories that are too rare to learn from.
    bin_of_category, category_start
        The inverse, for categorical columns.
    """

    n_categories: NDArray[np.int32]
    n_bins: NDArray[np.int32]
    bin_start: NDArray[np.int64]
    edges: NDArray[np.float64]
    bin_of_category: NDArray[np.uint32]
    category_start: NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class RawValues:
    """What an exact search needs in order to look inside bins.

    Attributes
    ----------
    table
        Dense, or CSC.
    ranks
        They give each numeric bin's lowest and highest value.
    is_mixed, has_missing
        By column: whether some bin holds several values, and whether some value is missing.
    """

    table: Table
    ranks: Ranks
    is_mixed: NDArray[np.bool_]
    has_missing: NDArray[np.bool_]


@dataclass(frozen=True, slots=True, kw_only=True)
class BinnedTable:
    """Each column is summed from a panel, from a bundle or from lists.

    Attributes
    ----------
    panels, panel_columns
        Columns whose bins fit a byte, row by row, in panels of up to 32 columns.
    common
        For each other column, the bin of the rows that have no entry. Otherwise -1.
    by_row
        The entries of the columns that are in no panel and no bundle.
    codes, code_start
        A dense table column by column, in one byte a row, or in four if the bins need it.
    by_column
        All the entries of a sparse table.
    """

    n_rows: int
    scheme: BinScheme
    panels: NDArray[np.uint8]
    panel_columns: NDArray[np.int32]
    common: NDArray[np.int32]
    bundles: Bundles
    by_row: Listing | None
    codes: NDArray[np.uint8] | None = None
    code_start: NDArray[np.int64] | None = None
    by_column: Listing | None = None
    raw: RawValues | None = None


def bin_table(
    data: TrainingData,
    max_bins: int | None,
    min_category_size: float,
    thread_pool: ThreadPool,
    unused: Sequence[int] = (),
) -> BinnedTable:
    """Without `max_bins`, the bins only guide an exact search. Unused categories get no bins."""
    table = data.table
    if isinstance(table, SparseTable):
        table = replace(table, matrix=table.matrix.tocsc())
        data = replace(data, table=table)
    if max_bins is None:
        ranks = rank_table(
            table, data.schema.n_categories, thread_pool, _BYTE_VALUES - 1, refines_tails=True
        )
    else:
        ranks = rank_sample(data, max_bins, thread_pool)
    # Only the values are needed from here on.
    ranks = replace(ranks, codes=np.empty(0, np.uint8), by_row=None)
    scheme = _choose_bins(data, ranks, min_category_size, unused)
    if isinstance(table, DenseTable):
        binned = _lay_out_dense(table, scheme, thread_pool)
    else:
        binned = _lay_out_sparse(table, scheme, thread_pool)
    return binned if max_bins else replace(binned, raw=_keep_raw(table, ranks))


def _keep_raw(table: Table, ranks: Ranks) -> RawValues:
    n_bins = np.where(ranks.n_categories < 0, ranks.n_ranks, 0)
    columns = np.arange(table.n_columns).repeat(n_bins)
    places = np.arange(len(columns)) + (ranks.value_start - starts_of(n_bins))[columns]
    is_mixed = np.zeros(table.n_columns, bool)
    is_mixed[columns[ranks.lowest[places] < ranks.highest[places]]] = True
    if isinstance(table, DenseTable) and table.matrix is not None:
        # Values are read a column at a time.
        shared = [each for each in np.flatnonzero(is_mixed).tolist() if each not in table.columns]
        copies = dict(zip(shared, np.ascontiguousarray(table.matrix.T[shared]), strict=True))
        table = replace(table, columns={**table.columns, **copies})
    return RawValues(table, ranks, is_mixed, table.find_missing_columns())


def _choose_bins(
    data: TrainingData, ranks: Ranks, min_category_size: float, unused: Sequence[int]
) -> BinScheme:
    table, n_categories = data.table, data.schema.n_categories
    category_start = starts_of(np.maximum(n_categories, 0))
    category_sizes = _sum_categories(table, n_categories, category_start, data.sizes)
    # A few rows, however heavy, are no evidence about their identifier.
    is_safe = data.sizes is None and min_category_size >= MIN_IDENTIFIER_ROWS
    for column in [] if is_safe else find_identifiers(data):
        codes = table.column(column)
        n_rows = np.bincount(codes[codes >= 0].astype(np.intp), minlength=n_categories[column])
        category_sizes[category_start[column] : category_start[column + 1]] *= (
            n_rows >= MIN_IDENTIFIER_ROWS
        )
    for column in unused:
        category_sizes[category_start[column] : category_start[column + 1]] = 0
    scheme = lay_out_bins(n_categories, ranks.n_ranks, category_sizes, min_category_size)
    binning.place_edges(ranks, scheme.bin_start, scheme.edges)
    return scheme


def lay_out_bins(
    n_categories: NDArray[np.int32],
    n_ranks: NDArray[np.int32],
    category_sizes: NDArray[np.float64],
    min_category_size: float,
) -> BinScheme:
    """The edges of numeric columns are left to be placed."""
    category_start = starts_of(np.maximum(n_categories, 0))
    is_kept = (category_sizes >= min_category_size) & (category_sizes > 0)
    n_kept_before = starts_of(is_kept)
    column_of_category = np.arange(len(n_categories)).repeat(np.diff(category_start))
    bin_of_category = is_kept * (
        n_kept_before[1:] - n_kept_before[category_start[column_of_category]]
    )

    n_bins = np.where(
        n_categories < 0, np.maximum(n_ranks, 1), 1 + np.diff(n_kept_before[category_start])
    ).astype(np.int32)
    bin_start = starts_of(n_bins + 1)
    check_limit(bin_start[-1], MAX_BINS, "X", "bins")
    edges = np.full(bin_start[-1], np.inf)
    categories = np.arange(len(is_kept)) - category_start[column_of_category]
    edges[(bin_start[column_of_category] + bin_of_category)[is_kept]] = categories[is_kept]
    return BinScheme(
        n_categories,
        n_bins,
        bin_start,
        edges,
        bin_of_category.astype(np.uint32),
        category_start,
    )


def _sum_categories(
    table: Table,
    n_categories: NDArray[np.int32],
    category_start: NDArray[np.int64],
    sizes: NDArray[np.float64] | None,
) -> NDArray[np.float64]:
    """The size of each category of each categorical column."""
    sums, columns = np.zeros(category_start[-1]), np.flatnonzero(n_categories > 0)
    if isinstance(table, DenseTable):
        for column in columns.tolist():
            counts = np.bincount(table.columns[column] + 1, sizes, n_categories[column] + 1)
            sums[category_start[column] : category_start[column + 1]] = counts[1:]
    elif len(columns):
        sizes = np.ones(table.n_rows) if sizes is None else sizes
        entries, fill = table.matrix[:, columns].tocoo(), table.fill[columns]
        absent = sizes.sum() - np.bincount(entries.col, sizes[entries.row], len(columns))
        places = np.r_[
            category_start[columns][entries.col] + entries.data, category_start[columns] + fill
        ]
        is_known = ~np.isnan(places)
        np.add.at(sums, places[is_known].astype(int), np.r_[sizes[entries.row], absent][is_known])
    return sums


def place_codes(scheme: BinScheme, n_rows: int) -> NDArray[np.int64]:
    return starts_of(np.where(scheme.n_bins >= _BYTE_VALUES, 4 * n_rows, (n_rows + 3) // 4 * 4))


def lay_out_plainly(
    scheme: BinScheme, codes: NDArray[np.uint8], n_rows: int, *, has_panels: bool
) -> BinnedTable:
    """With no lists or bundles, which would differ from one piece of a table to the next."""
    code_start, n_columns = place_codes(scheme, n_rows), len(scheme.n_bins)
    panel_columns = np.flatnonzero((scheme.n_bins < _BYTE_VALUES) & has_panels).astype(np.int32)
    nothing = np.empty(0, np.uint8), np.zeros(1, np.int64), np.empty(0, np.uint32)
    return BinnedTable(
        n_rows=n_rows,
        scheme=scheme,
        panels=binning.pack_panels(codes, code_start[panel_columns], n_rows, ThreadPool(1)),
        panel_columns=panel_columns,
        common=np.full(n_columns, -1, np.int32),
        bundles=Bundles(*nothing, np.zeros(n_columns, bool)),
        by_row=None,
        codes=codes,
        code_start=code_start,
    )


def _lay_out_dense(table: DenseTable, scheme: BinScheme, thread_pool: ThreadPool) -> BinnedTable:
    n_rows, is_wide = table.n_rows, scheme.n_bins >= _BYTE_VALUES
    code_start = place_codes(scheme, n_rows)
    codes = np.empty(code_start[-1], np.uint8)
    common, uncommon_share = binning.code_columns(scheme, table, codes, code_start, thread_pool)
    # A column that is nearly all one bin is quicker to sum from a list of its other rows.
    saving = np.where(is_wide, 0, np.maximum(1 - ENTRY_COST * uncommon_share, 0))
    is_listed = is_wide | ((saving > 0.5) & (saving.sum() > _LIST_COST))
    common = np.where(is_listed, common, np.int32(-1))
    panel_columns = np.flatnonzero(~is_listed).astype(np.int32)
    panels = binning.pack_panels(codes, code_start[panel_columns], n_rows, thread_pool)
    entries = Listing(*binning.list_entries(scheme, codes, code_start, common, n_rows))
    bundles, by_row = bundle_columns(entries, scheme.bin_start, common, n_rows, thread_pool)
    return BinnedTable(
        n_rows=n_rows,
        scheme=scheme,
        panels=panels,
        panel_columns=panel_columns,
        common=common,
        bundles=bundles,
        by_row=by_row,
        codes=codes,
        code_start=code_start,
    )


def _lay_out_sparse(table: SparseTable, scheme: BinScheme, thread_pool: ThreadPool) -> BinnedTable:
    places, common = binning.code_entries(scheme, table, thread_pool)
    entries = Listing.of(table.matrix, places)
    bundles, by_row = bundle_columns(entries, scheme.bin_start, common, table.n_rows, thread_pool)
    return BinnedTable(
        n_rows=table.n_rows,
        scheme=scheme,
        panels=np.empty(0, np.uint8),
        panel_columns=np.empty(0, np.int32),
        common=common,
        bundles=bundles,
        by_row=by_row,
        by_column=entries,
    )
